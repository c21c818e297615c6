"""Work that spans images: cosegmentation with no prompt, and following objects through time.

`dice` is a mean over a group's images, or over the later frames of each object that lasts through a
time-lapse. `accuracy` is the share of pixels labelled right, as in the thesis.
`baseline` takes each image's best proposal alone, with no joint choice, and copies frame one.
"""

import itertools
import time

import numpy as np
import report
from cases import UNSURE, Case, dice, load

import napari_graphseg as gs


def score_group(cases: list[Case], baseline: bool) -> dict:
    images, channel_axis, spacings = [c.image for c in cases], cases[0].channel_axis, [c.spacing for c in cases]
    if baseline:
        results = [gs.propose(c.image, (), c.spacing, channel_axis, count=1)[0] for c in cases]
    else:
        results = gs.cosegment(images, channel_axis, spacing=dict(enumerate(spacings)))
    masks = [result.mask for result in results]
    pairs = [(mask[c.truth != UNSURE], c.truth[c.truth != UNSURE] > 0) for mask, c in zip(masks, cases, strict=True)]
    return {"dice": np.mean([dice(*pair) for pair in pairs]), "accuracy": np.mean([np.mean(a == b) for a, b in pairs])}


def score_timelapse(case: Case, baseline: bool) -> dict:
    first = case.truth[0].clip(0)
    if baseline:
        labels = np.broadcast_to(first, case.truth.shape)
    else:
        labels = gs.propagate(case.image, first, spacing=case.spacing[1:])
    frames = zip(labels[1:], case.truth[1:], strict=True)
    lasting = [n for n in np.unique(first)[1:] if all(n in frame for frame in case.truth)]
    scores = [dice(found == n, wanted == n) for found, wanted in frames for n in lasting]
    return {"dice": np.mean(scores), "accuracy": float("nan")}


def main() -> None:
    args, rows = report.arguments(__doc__, ["graphseg", "baseline"]), []
    cases = load(args.data, ["group", "timelapse"], args.only)
    for name, grouped in itertools.groupby(cases, lambda case: case.entry.get("group", case.name)):
        members, baseline, began = list(grouped), args.tool == "baseline", time.perf_counter()
        is_group = members[0].domain == "group"
        score = score_group(members, baseline) if is_group else score_timelapse(members[0], baseline)
        each = 1e3 * (time.perf_counter() - began) / len(members if is_group else members[0].image)
        rows.append({"set": name, "domain": members[0].domain, **score, "image_ms": each})
    report.summarise(rows, args.json)


if __name__ == "__main__":
    main()
