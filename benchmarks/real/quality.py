"""Whether `result.expected_dice` tells the bad masks from the good, with no truth at hand.

Each object gets the box of annotate.py, and each trace the two clicks of filaments.py. A mask is bad below a
Dice of 0.8, and a trace if it is off track. `auc` is the chance that a bad result is rated below a good
one, `caught` the share of the bad that are among the lowest quarter, and `bias` the mean of estimate less Dice.
"""

import itertools

import annotate
import filaments
import numpy as np
import report
from cases import UNSURE, Case, dice, load

import napari_graphseg as gs


def masks(case: Case):
    random = case.random()
    for label in annotate.objects(case, random):
        wanted = case.truth == label
        box = gs.Box(*annotate.loose_box(wanted, random))
        result = gs.segment(case.image, [box], spacing=case.spacing, channel_axis=case.channel_axis)
        actual = dice(result.mask & (case.truth != UNSURE), wanted)
        yield result.expected_dice, actual, actual < 0.8


def traces(case: Case):
    points, links = filaments.centreline(case)
    for route in itertools.islice(filaments.routes(case, points, links), 10):
        ends = np.rint(points[route[[0, -1]]]).astype(int)
        result = gs.trace(case.image, ends, spacing=case.spacing, channel_axis=case.channel_axis)
        score = filaments.score(case, points, route, result.path, result.mask)
        yield result.expected_dice, score["dice"], not score["on_track"]


def main() -> None:
    args, rows = report.arguments(__doc__, ["graphseg"]), []
    for name, domains, results in (
        ("masks", annotate.DOMAINS, masks),
        ("traces", ["filament-2d", "filament-3d"], traces),
    ):
        found = [row for case in load(args.data, domains, args.only) for row in results(case)]
        if found:
            estimate, actual, is_bad = map(np.array, zip(*found, strict=True))
            order = np.sign(np.subtract.outer(estimate[~is_bad], estimate[is_bad]))
            rows.append(
                {
                    "set": name,
                    "domain": name,
                    "bad": is_bad.mean(),
                    "auc": (1 + order.mean()) / 2,
                    "caught": is_bad[np.argsort(estimate, kind="stable")[: len(estimate) // 4]].sum()
                    / max(1, is_bad.sum()),
                    "bias": np.nanmean(estimate - actual),
                    "error": np.nanmean(np.abs(estimate - actual)),
                }
            )
    report.summarise(rows, args.json)


if __name__ == "__main__":
    main()
