"""How much the lower bounds prove, and how fast.

photo: method "joint" on the GrabCut images at 250 pixels with a box, as in table 4.2 of the thesis;
`error` is wrong pixels over the box's area. Filaments: the traces of filaments.py, each given two
seconds to tighten its bound. `proven` is 1 - relative_gap, and `optimal` the share with no gap.
"""

import itertools
import time

import filaments
import numpy as np
import report
from cases import UNSURE, Case, around, load
from skimage.transform import rescale

import napari_graphseg as gs

LONGEST_SIDE = 250
TRACES_A_CASE = 5


def describe(case: Case, result, began: float, error: float) -> dict:
    elapsed = 1e3 * (time.perf_counter() - began)
    if not np.isclose(result.evaluate(result.mask), result.energy) or result.lower_bound > result.energy:
        raise SystemExit(f"{case.set}/{case.name}: the certificate does not describe the mask")
    figures = {
        "optimal": float(result.is_optimal),
        "proven": 1 - result.relative_gap,
        "error": error,
        "total_ms": elapsed,
    }
    return {"set": case.set, "domain": case.domain} | figures


def joint(case: Case) -> dict:
    factor = LONGEST_SIDE / max(case.truth.shape)
    image = rescale(case.channels_last(), factor, channel_axis=-1, preserve_range=True).round().astype(np.uint8)
    truth = rescale(case.truth, factor, order=0, anti_aliasing=False, preserve_range=True)
    inside = np.argwhere(truth > 0)
    box = around(inside.min(0), inside.max(0) + 1, 8, truth.shape)
    began = time.perf_counter()
    result = gs.segment(image, [gs.Box([s.start for s in box], [s.stop for s in box])], channel_axis=-1, method="joint")
    wrong = (result.mask != (truth > 0)) & (truth != UNSURE)
    return describe(case, result, began, wrong.sum() / truth[box].size)


def traces(case: Case) -> list[dict]:
    points, links = filaments.centreline(case)
    rows = []
    for route in itertools.islice(filaments.routes(case, points, links), TRACES_A_CASE):
        began, ends = time.perf_counter(), np.rint(points[route[[0, -1]]]).astype(int)
        result = gs.trace(case.image, ends, spacing=case.spacing, channel_axis=case.channel_axis)
        rows.append(describe(case, result.tighten(seconds=2), began, float("nan")))
    return rows


def main() -> None:
    args, rows = report.arguments(__doc__, ["graphseg"]), []
    for case in load(args.data, ["photo", "filament-2d", "filament-3d"], args.only):
        rows += [joint(case)] if case.domain == "photo" else traces(case)
    report.summarise(rows, args.json)


if __name__ == "__main__":
    main()
