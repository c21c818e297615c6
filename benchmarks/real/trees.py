"""Reconstructing a whole neuron, where the truth is an SWC tree.

With the root and every tip clicked, `wired` is the share of tips whose way to the root is the true one: 90%
of each lies within 3 voxels of the other. From the root alone, `recall` and `precision` are the shares of the
true and the found centreline within 3 voxels of the other. `paths` traces each tip to the root by itself, and
`ridge-tree` takes the cheapest paths over a blurred image; neither finds tips.
"""

import time

import filaments
import numpy as np
import report
from cases import Case, around, load
from scipy import ndimage as ndi
from scipy.spatial import KDTree

NEAR = 3


def way_to_root(node: int, parents: np.ndarray) -> list[int]:
    way = [node]
    while parents[way[-1]] >= 0:
        way.append(parents[way[-1]])
    return way


def true_tree(case: Case) -> tuple[np.ndarray, np.ndarray]:
    points, links = filaments.centreline(case)
    parents = np.full(len(points), -1)
    parents[links[:, 0]] = links[:, 1]
    return points, parents


def graphseg(case: Case, root: np.ndarray, tips: np.ndarray | None) -> list[np.ndarray] | np.ndarray:
    import napari_graphseg as gs

    result = gs.trace_tree(case.image, root, tips, spacing=case.spacing, channel_axis=case.channel_axis)
    if tips is None:
        return result.nodes
    return [result.nodes[way_to_root(node, result.parents)] for node in KDTree(result.nodes).query(tips)[1]]


def paths(case: Case, root: np.ndarray, tips: np.ndarray | None) -> list[np.ndarray] | None:
    import napari_graphseg as gs

    return None if tips is None else [gs.trace(case.image, [tip, root], spacing=case.spacing).path for tip in tips]


def ridge_tree(case: Case, root: np.ndarray, tips: np.ndarray | None) -> list[np.ndarray] | None:
    from skimage.graph import MCP_Geometric

    if tips is None:
        return None
    region = around(np.minimum(tips.min(0), root), np.maximum(tips.max(0), root) + 1, 20, case.image.shape)
    corner, blurred = [s.start for s in region], ndi.gaussian_filter(case.image[region] * 1.0, 1 / case.voxel_size())
    search = MCP_Geometric(1 / (0.01 + blurred / blurred.max()) ** 2)
    search.find_costs([root - corner], tips - corner)
    return [np.add(search.traceback(tip - corner), corner) for tip in tips]


TOOLS = {"graphseg": graphseg, "paths": paths, "ridge-tree": ridge_tree}


def near(points: np.ndarray, others: np.ndarray) -> float:
    return float(np.mean(KDTree(others).query(points)[0] <= NEAR))


def main() -> None:
    args, rows = report.arguments(__doc__, list(TOOLS)), []
    for case in (case for case in load(args.data, ["filament-3d"], args.only) if "swc" in case.entry):
        points, parents = true_tree(case)
        voxels = np.rint(points).astype(int).clip(0, np.array(case.image.shape) - 1)
        root, tips = np.flatnonzero(parents < 0)[0], np.setdiff1d(np.arange(len(points)), parents)
        began = time.perf_counter()
        ways = TOOLS[args.tool](case, voxels[root], voxels[tips])
        middle = time.perf_counter()
        found = TOOLS[args.tool](case, voxels[root], None)
        times = {"tips_ms": 1e3 * (middle - began), "root_ms": 1e3 * (time.perf_counter() - middle)}
        pairs = zip(ways, (points[way_to_root(tip, parents)] for tip in tips), strict=True)
        wired = np.mean([min(near(way, wanted), near(wanted, way)) >= 0.9 for way, wanted in pairs])
        recall, precision = (np.nan, np.nan) if found is None else (near(points, found), near(found, points))
        rows.append(
            {"set": case.set, "domain": case.domain, "wired": wired, "recall": recall, "precision": precision} | times
        )
    report.summarise(rows, args.json)


if __name__ == "__main__":
    main()
