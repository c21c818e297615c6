"""From the network's maps to a forest of candidates: basins of depth, merged across the faintest wall first."""

import heapq
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage as ndi

from ..grid import Array, Region, corners, enclosing, extent, face_offsets, region_around
from ..native import kernel

LEAST_OBJECT = 0.15  # the probability below which a cell belongs to no basin
FAINTEST_WALL, SUREST_WALL = 0.14, 0.93  # no candidate ends at a fainter wall, or spans a surer one
FEWEST_CELLS, SWEEPS = 4, 2
CRUMB_SHARE, CRUMB_CELLS = 0.04, {2: 16, 3: 40}  # a crumb is under both

# The columns of `MergeForest.sums`. A merge adds those before PEAK, and takes the greatest of the rest.
CELLS, OBJECT, SURE, DEPTH, EDGE, FACES, FACE_EDGE, FACE_DEPTH, BORDER, PEAK, PEAK_OBJECT, CLEAREST = range(12)


@dataclass(frozen=True, eq=False)
class MergeForest:
    """Nested candidates. The first nodes are the basins, and each later one is the union of two earlier ones.

    Attributes:
        basins: on the grid, each cell's node, or -1.
        inside: on the grid, the probability of object.
        children: (nodes, 2), or -1 for a basin.
        walls: (nodes, 2), the surest wall within each node, and the wall at which it joins its parent, or else 1.
        sums: (nodes, 12), of the maps over each node and its surface.
    """

    basins: Array
    inside: Array
    children: Array
    walls: Array
    sums: Array

    @cached_property
    def candidates(self) -> Array:
        """The nodes that could be objects."""
        mass = self.sums[:, OBJECT]
        is_whole = (self.walls[:, 1] >= FAINTEST_WALL) & (mass >= FEWEST_CELLS)
        pairs = self.children[self.children[:, 0] >= 0]
        # A node that its parent only adds a crumb to would be the same candidate twice.
        is_whole[pairs] &= mass[pairs[:, ::-1]] > np.minimum(CRUMB_SHARE * mass[pairs], CRUMB_CELLS[self.basins.ndim])
        return np.flatnonzero(is_whole)

    def basins_of(self, node: int) -> list[int]:
        waiting, found = [node], []
        while waiting:
            first, second = self.children[node := waiting.pop()]
            if first < 0:
                found.append(node)
            else:
                waiting += first, second
        return found

    def draw(self, node: int, shape: tuple[int, ...]) -> tuple[Region, Array]:
        """A node's voxels in the image of this shape, as a region and a mask. Disjoint nodes get disjoint voxels."""
        own = self.basins_of(node)
        cells = region_around(*corners(enclosing([self._regions[basin] for basin in own])), 2, self.basins.shape)
        basins, zoom = self.basins[cells], np.divide(self.basins.shape, shape)
        is_own = np.isin(basins, own)
        # A smooth vote between this node and all others, so that no steps of the grid show.
        vote = ndi.gaussian_filter(np.where(is_own, 1, -1.0 * (basins >= 0)), 0.7, radius=1, mode="nearest")
        start, stop = corners(cells)
        region = region_around(start / zoom, stop / zoom, 0, shape)
        offset = (corners(region)[0] + 0.5) * zoom - 0.5 - start
        votes, inside = (
            ndi.affine_transform(field, np.diag(zoom), offset, extent(region), order=1, mode="nearest")
            for field in (vote, self.inside[cells])
        )
        return region, (votes > 1e-3) & (inside > 0.5 * self.sums[node, PEAK_OBJECT])

    @cached_property
    def _regions(self) -> list[Region]:
        return list(ndi.find_objects(self.basins + 1))


def grow_forest(maps: Array) -> MergeForest:
    """`maps` is (3, *grid): the probabilities of object and of edge, and the depth."""
    # One cell of nothing all round spares the kernels any test of bounds.
    inside, edge, depth = np.pad(maps, [(0, 0)] + [(1, 1)] * (maps.ndim - 1), constant_values=-1).reshape(3, -1)
    shape = np.add(maps.shape[1:], 2)
    steps = np.array(face_offsets(len(shape))) @ np.append(np.cumprod(shape[:0:-1])[::-1], 1)
    basins = np.full(len(inside), -1, np.int32)
    count = _climb(np.where(inside >= LEAST_OBJECT, depth - np.float32(0.2) * edge, np.float32(-9)), steps, basins)
    faces = np.empty((len(shape) * np.count_nonzero(basins >= 0), 3))
    for turn in range(SWEEPS + 1):
        sums = np.zeros((count, 12))
        keys, *strengths = faces[: _measure(basins, inside, edge, depth, steps, sums, faces)].T
        keys, contacts = np.unique(keys.astype(np.int64), return_inverse=True)
        pairs = np.transpose(np.divmod(keys, max(count, 1)))
        borders = np.transpose([np.bincount(contacts, weights, len(pairs)) for weights in (None, *strengths)])
        if turn < SWEEPS:
            kept, numbers = np.unique(_hosts(pairs, borders, sums), return_inverse=True)
            basins, count = np.append(numbers, -1).astype(np.int32)[basins], len(kept)
    return MergeForest(basins.reshape(shape)[(slice(1, -1),) * len(shape)], maps[0], *_merge(pairs, borders, sums))


def _hosts(pairs: Array, borders: Array, sums: Array) -> Array:
    """For each basin, itself or the larger one that it is plainly part of. This spares `_merge` most of its work."""
    is_turned = sums[pairs[:, 0], OBJECT] > sums[pairs[:, 1], OBJECT]
    small, large = np.where(is_turned, pairs.T[::-1], pairs.T)
    walls = borders[:, 1] / borders[:, 0] * sums[small, CLEAREST]
    order = np.argsort(walls, kind="stable")
    order = order[(walls < np.where(sums[small, OBJECT] < 2 * FEWEST_CELLS, SUREST_WALL, FAINTEST_WALL))[order]]
    guests, faintest = np.unique(small[order], return_index=True)
    hosts = np.arange(len(sums))
    hosts[guests] = large[order[faintest]]
    while (hosts != hosts[hosts]).any():
        hosts = hosts[hosts]
    return hosts


def _merge(pairs: Array, borders: Array, sums: Array) -> tuple[Array, Array, Array]:
    """Average linkage. `borders` has, for each pair of basins, its faces and their sums of edge and of depth."""
    nodes, children, walls = list(sums), [(-1, -1)] * len(sums), [[0.0, 1.0] for _ in sums]
    neighbours: list[dict[int, Array]] = [{} for _ in nodes]
    queue: list[tuple[float, int, int]] = []

    def join(first: int, second: int, border: Array) -> None:
        neighbours[first][second] = neighbours[second][first] = border
        # A basin that is all edge is a crumb of its neighbour, not a thing behind a wall.
        wall = border[1] / border[0] * min(nodes[first][CLEAREST], nodes[second][CLEAREST])
        heapq.heappush(queue, (wall, first, second))

    for (first, second), border in zip(pairs.tolist(), borders, strict=True):
        join(first, second, border)
    while queue and queue[0][0] < SUREST_WALL:
        wall, first, second = heapq.heappop(queue)
        if second not in neighbours[first]:
            continue
        node = np.append(nodes[first][:PEAK] + nodes[second][:PEAK], np.maximum(nodes[first], nodes[second])[PEAK:])
        node[FACES:BORDER] -= 2 * neighbours[first][second]
        nodes.append(node)
        children.append((first, second))
        walls.append([max(wall, walls[first][0], walls[second][0]), 1.0])
        walls[first][1] = walls[second][1] = wall
        shared: dict[int, Array] = {}
        for child in (first, second):
            for other, border in neighbours[child].items():
                del neighbours[other][child]
                shared[other] = shared[other] + border if other in shared else border
            neighbours[child] = {}
        del shared[second]
        neighbours.append({})
        for other, border in shared.items():
            join(other, len(nodes) - 1, border)
    return np.array(children, int).reshape(-1, 2), np.reshape(walls, (-1, 2)), np.reshape(nodes, (-1, 12))


@kernel
def _climb(heights: Array, steps: Array, basins: Array) -> int:
    """Number each cell above -9 by the summit that its steepest ascent reaches. Ties go to the later cell."""
    count, trail = 0, np.empty(len(heights), np.int64)
    for start in range(len(heights)):
        cell, length = start, 0
        while heights[cell] > -9 and basins[cell] < 0:
            trail[length], length, best = cell, length + 1, cell
            for step in steps:
                height = heights[cell + step]
                if height > heights[best] or (height == heights[best] and cell + step > best):
                    best = cell + step
            if best == cell:
                basins[cell], count = count, count + 1
            cell = best
        for passed in range(length):
            basins[trail[passed]] = basins[cell]
    return count


@kernel
def _measure(basins: Array, inside: Array, edge: Array, depth: Array, steps: Array, sums: Array, faces: Array) -> int:
    """Fill `sums`, and count the `faces` between two basins: first * len(sums) + second, the edge and the depth."""
    count = 0
    for cell in range(len(basins)):
        basin = basins[cell]
        if basin < 0:
            continue
        row = sums[basin]
        row[CELLS] += 1
        row[OBJECT] += inside[cell]
        row[SURE] += inside[cell] ** 2
        row[DEPTH] += depth[cell]
        row[EDGE] += edge[cell]
        row[PEAK], row[PEAK_OBJECT] = max(row[PEAK], depth[cell]), max(row[PEAK_OBJECT], inside[cell])
        row[CLEAREST] = max(row[CLEAREST], 1 - edge[cell])
        for step in steps:
            other = cell + step
            if inside[other] < 0:
                row[BORDER] += 1
            elif basins[other] != basin:
                wall = max(0.5 * (edge[cell] + edge[other]), 1 - min(inside[cell], inside[other]))
                level = 0.5 * (depth[cell] + depth[other])
                row[FACES] += 1
                row[FACE_EDGE] += wall
                row[FACE_DEPTH] += level
                if basins[other] > basin:
                    faces[count, 0], faces[count, 1], faces[count, 2] = basin * len(sums) + basins[other], wall, level
                    count += 1
    return count
