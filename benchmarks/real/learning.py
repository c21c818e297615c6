"""How much the objects that a user has accepted help with the next ones.

Up to ten true objects from the first half of a set's images are the examples; every other voxel of those
images is unlabelled. The annotator of annotate.py then works on the other half, without and with
`gs.learn`'s model. `harm` is the loss in dice@0, where there is one.
"""

import functools
import itertools
import time

import annotate
import annotators
import numpy as np
import report
from cases import Case, load

import napari_graphseg as gs

EXAMPLES = 10
TEST_CASES = 6


def examples(cases: list[Case]) -> list[gs.Example]:
    random, found, wanted = np.random.default_rng(0), [], EXAMPLES
    for case in cases:
        sizes = np.bincount(case.truth[case.truth > 0])
        ids = random.permutation(np.flatnonzero(sizes >= annotate.MIN_VOXELS))[:wanted]
        if len(ids):
            labels = np.where(np.isin(case.truth, ids), case.truth, 0)
            found.append(gs.Example(case.image, labels, spacing=case.spacing, channel_axis=case.channel_axis))
        wanted -= len(ids)
    return found


def score(cases: list[Case], model) -> dict:
    class Taught(annotators.Graphseg):
        @functools.cached_property
        def segmenter(self):
            return gs.Segmenter(self.case.image, self.case.spacing, self.case.channel_axis, model=model)

    rows = []
    for case in cases:
        random = case.random()
        rows += [annotate.annotate(Taught, case, label, random) for label in annotate.objects(case, random)]
    return {column: np.mean([row[column] for row in rows]) for column in ("dice@0", "clicks90")}


def main() -> None:
    args, rows = report.arguments(__doc__, ["graphseg"]), []
    domains = [domain for domain in annotate.DOMAINS if domain != "photo"]
    for name, members in itertools.groupby(load(args.data, domains, args.only), lambda case: case.set):
        cases = list(members)
        if len(cases) < 2:
            continue
        first, rest = cases[: len(cases) // 2], cases[len(cases) // 2 :][-TEST_CASES:]
        shown, began = examples(first), time.perf_counter()
        model = gs.learn(shown)
        elapsed = 1e3 * (time.perf_counter() - began)
        before, after = score(rest, None), score(rest, model)
        rows.append(
            {
                "set": name,
                "domain": cases[0].domain,
                "dice_before": before["dice@0"],
                "dice@0": after["dice@0"],
                "harm": max(0, before["dice@0"] - after["dice@0"]),
                "clk_before": before["clicks90"],
                "clicks90": after["clicks90"],
                "learn_ms": elapsed,
            }
        )
    report.summarise(rows, args.json)


if __name__ == "__main__":
    main()
