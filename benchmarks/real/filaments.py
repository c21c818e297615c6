"""Tracing a filament from two clicks, 60-200 voxels apart along it, each up to a voxel off centre.

`on_track` is the share of traces that stay on the filament: 95% of the path within 2 voxels of the
true mask, or 90% within 3 voxels of the true route where the truth is an SWC tree. A path must join the
two clicks without a jump. `dice` compares the returned mask with the true filament between the clicks,
so a leak into a side branch costs. Peers return a path, which is widened by a
voxel; they are also told whether the filament is bright or dark, and the project is not.
"""

import itertools
import time
from collections.abc import Iterator

import numpy as np
import report
from cases import Case, around, dice, load
from scipy import ndimage as ndi
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree
from skimage.morphology import skeletonize

ROUTES_A_CASE = 20
DARK = ("retina", "cracks")


def centreline(case: Case) -> tuple[np.ndarray, np.ndarray]:
    """Points along the true filaments, and the pairs of them that are linked."""
    if "swc" not in case.entry:
        points = np.argwhere(skeletonize(case.truth > 0)).astype(float)
        return points, KDTree(points).query_pairs(1.8, output_type="ndarray")
    nodes = np.loadtxt(case.folder / case.entry["swc"])
    row = {int(number): i for i, number in enumerate(nodes[:, 0])}
    points, links = list(nodes[:, [4, 3, 2]]), []
    for child, parent in ((i, row[int(p)]) for i, p in enumerate(nodes[:, 6]) if p > 0):
        steps = int(np.linalg.norm(points[child] - points[parent])) + 2
        between = np.linspace(points[child], points[parent], steps)[1:-1]
        chain = [child, *range(len(points), len(points) + len(between)), parent]
        points += list(between)
        links += itertools.pairwise(chain)
    return np.array(points), np.array(links)


def routes(case: Case, points: np.ndarray, links: np.ndarray) -> Iterator[np.ndarray]:
    lengths = np.linalg.norm(points[links[:, 0]] - points[links[:, 1]], axis=1) + 1e-9
    graph = coo_array((lengths, links.T.astype(np.int32)), shape=(len(points),) * 2).tocsr()
    random, count = case.random(), 0
    for start in random.permutation(len(points))[:200]:
        distance, previous = dijkstra(graph, False, start, return_predecessors=True, limit=200)
        ends = np.flatnonzero((distance >= 60) & np.isfinite(distance))
        if len(ends) and count < ROUTES_A_CASE:
            route, count = [random.choice(ends)], count + 1
            while route[-1] != start:
                route.append(previous[route[-1]])
            yield np.array(route)


def graphseg(case: Case, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    import napari_graphseg as gs

    result = gs.trace(case.image, ends, spacing=case.spacing, channel_axis=case.channel_axis)
    return result.path, result.mask


def peer(find_path):
    def trace(case: Case, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        pixels = case.channels_last()
        region = around(ends.min(0), ends.max(0) + 1, np.ceil(100 / case.voxel_size()), pixels.shape[:-1])
        corner = np.array([s.start for s in region])
        bright = 255.0 - pixels[region][..., 1] if case.set.startswith(DARK) else pixels[region][..., 0] * 1.0
        path = np.array(find_path(bright, *(ends - corner), case.voxel_size()), int)
        local, mask = np.zeros(bright.shape, bool), np.zeros(pixels.shape[:-1], bool)
        local[tuple(path.T)] = True
        mask[region] = ndi.binary_dilation(local)
        return path + corner, mask

    return trace


def brightest_path(bright, start, end, voxel_size):
    """The engine of napari-tracing (package brightest-path-lib)."""
    from brightest_path_lib.algorithm import NBAStarSearch

    return NBAStarSearch(bright, start, end).search()


def ridge_path(bright, start, end, voxel_size):
    """The cheapest path over a filtered image: Sato's tubeness in 2D, a blur in 3D, where Sato takes seconds."""
    from skimage.filters import sato
    from skimage.graph import route_through_array

    bright = bright.astype(np.float32)
    if bright.ndim == 2:
        tubeness = sato(bright, sigmas=(1, 2, 3), black_ridges=False)
    else:
        tubeness = ndi.gaussian_filter(bright, 1 / voxel_size)
    cost = 1 / (0.01 + tubeness / tubeness.max()) ** 2
    return route_through_array(cost, tuple(start), tuple(end))[0]


TOOLS = {"graphseg": graphseg, "brightest-path": peer(brightest_path), "ridge-path": peer(ridge_path)}


def score(case: Case, points: np.ndarray, route: np.ndarray, path: np.ndarray, mask: np.ndarray) -> dict:
    ends = KDTree(path[[0, -1]]).query(points[route[[0, -1]]])[0]
    if len(path) < 2 or np.abs(np.diff(path, axis=0)).max() > 2 or ends.max() > 6:
        return {"on_track": 0.0, "dice": float("nan") if case.truth is None else 0.0}
    if case.truth is None:
        on_track = np.mean(KDTree(points[route]).query(path)[0] <= 3) >= 0.9
        return {"on_track": float(on_track), "dice": float("nan")}
    filament = np.argwhere(case.truth > 0)
    on_track = np.mean(KDTree(filament).query(path)[0] <= 2) >= 0.95
    wanted = np.zeros(mask.shape, bool)
    wanted[tuple(filament[np.isin(KDTree(points).query(filament)[1], route)].T)] = True
    return {"on_track": float(on_track), "dice": dice(mask, wanted)}


def main() -> None:
    args = report.arguments(__doc__, list(TOOLS))
    rows = []
    for case in load(args.data, ["filament-2d", "filament-3d"], args.only):
        points, links = centreline(case)
        random, last = case.random(), np.array(case.channels_last().shape[:-1]) - 1
        for route in routes(case, points, links):
            ends = np.rint(points[route[[0, -1]]]).astype(int)
            ends[:, -2:] += random.integers(-1, 2, (2, 2))
            began = time.perf_counter()
            path, mask = TOOLS[args.tool](case, ends.clip(0, last))
            elapsed = 1e3 * (time.perf_counter() - began)
            rows.append(
                {"set": case.set, "domain": case.domain, **score(case, points, route, path, mask), "trace_ms": elapsed}
            )
    report.summarise(rows, args.json)


if __name__ == "__main__":
    main()
