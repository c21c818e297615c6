"""How much the lower bounds prove, and how fast.

photo: method "joint" on the GrabCut images at 250 pixels with a box, as in table 4.2 of the thesis;
`error` is wrong pixels over the box's area. Filaments: the traces of filaments.py, each given two
seconds to tighten its bound. `proven` is 1 - relative_gap, and `optimal` the share with no gap.
Most traces need no connection, so `crossing` is `proven` over only those that do. For `mended`, 21 voxels
of each trace's length are cut out of its mask, which is then given as a prior, with a connection of
estimated width across that break.
"""

import itertools
import time

import filaments
import numpy as np
import report
from cases import UNSURE, Case, around, load
from scipy.spatial import KDTree
from skimage.transform import rescale

import napari_graphseg as gs

LONGEST_SIDE = 250
TRACES_A_CASE = 5
HALF_BREAK, HALF_LINK = 10, 15


def proven(case: Case, result) -> float:
    if not np.isclose(result.evaluate(result.mask), result.energy) or result.lower_bound > result.energy:
        raise SystemExit(f"{case.set}/{case.name}: the certificate does not describe the mask")
    return 1 - result.relative_gap


def proven_if_linked(case: Case, result) -> float:
    is_linked = result.unconstrained_energy is not None and result.energy > result.unconstrained_energy
    return proven(case, result) if is_linked else float("nan")


def describe(case: Case, result, began: float, error: float) -> dict:
    elapsed = 1e3 * (time.perf_counter() - began)
    figures = {
        "optimal": float(result.is_optimal),
        "proven": proven(case, result),
        "crossing": proven_if_linked(case, result),
        "mended": float("nan"),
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


def mend(case: Case, trace) -> float:
    path, middle = trace.path, len(trace.path) // 2
    is_kept = np.abs(KDTree(path).query(trace.voxels)[1] - middle) > HALF_BREAK
    broken = np.zeros(trace.shape, bool)
    broken[tuple(trace.voxels[is_kept].T)] = True
    ends = path[np.clip([middle - HALF_LINK, middle + HALF_LINK], 0, len(path) - 1)]
    prompts = [gs.Prior(broken), gs.Connect(*ends)]
    result = gs.segment(case.image, prompts, spacing=case.spacing, channel_axis=case.channel_axis)
    return proven_if_linked(case, result.tighten(seconds=2))


def traces(case: Case) -> list[dict]:
    points, links = filaments.centreline(case)
    rows = []
    for route in itertools.islice(filaments.routes(case, points, links), TRACES_A_CASE):
        began, ends = time.perf_counter(), np.rint(points[route[[0, -1]]]).astype(int)
        result = gs.trace(case.image, ends, spacing=case.spacing, channel_axis=case.channel_axis)
        rows.append(describe(case, result.tighten(seconds=2), began, float("nan")) | {"mended": mend(case, result)})
    return rows


def main() -> None:
    args, rows = report.arguments(__doc__, ["graphseg"]), []
    for case in load(args.data, ["photo", "filament-2d", "filament-3d"], args.only):
        rows += [joint(case)] if case.domain == "photo" else traces(case)
    report.summarise(rows, args.json)


if __name__ == "__main__":
    main()
