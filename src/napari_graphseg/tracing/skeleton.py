"""A mask as trees: the cheapest ways through its middle, from its thickest point to its far ends.

After TEASAR (Sato et al., 2000). It works on the list of voxels, so a filament may cross a volume of any size.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, dijkstra
from scipy.spatial import KDTree

from ..errors import InputError
from ..grid import Array, face_offsets, neighbour_offsets
from .editing import pieces, rerooted
from .tree import Tree

MOST_VOXELS = 2**20  # A larger mask is binned.
# A branch stands out of its trunk by this many of the trunk's radii, and as many voxels. One that ends where the mask
# does not, as half of a loop does, must be longer: otherwise a flat filament would bristle.
SPUR, OPEN_SPUR = 1.0, 4.0
SOMA_WIDTH = 2.0  # times the median radius
CAP = 1.8  # radii from a centreline's end to the corners of a blunt tip
END_NODES = 20  # over which the thickness of a tip is taken
SMOOTHING_ROUNDS = 4


class _Ways(NamedTuple):
    """For each voxel: its place, its depth in the mask, and the next voxel on its way to the root."""

    points: Array
    depths: Array
    onward: Array


def skeletonise(mask: ArrayLike, spacing: ArrayLike = 1) -> list[Tree]:
    """A tree for each piece of a 2D or 3D mask, the largest first, in the unit of `spacing`.

    Loops are opened, and spurs no longer than their trunk's radius left out. The root is the thickest point if that is
    twice as thick as most of the tree, and otherwise the thickest end.
    """
    inside = np.asarray(mask)
    if inside.ndim not in (2, 3):
        raise InputError(f"A mask must have two or three axes, not the shape {inside.shape}.")
    steps = np.asarray(spacing, float)
    if steps.shape not in ((), (inside.ndim,)) or not (np.isfinite(steps) & (steps > 0)).all():
        raise InputError(f"The spacing must be a positive number, or one for each of {inside.ndim} axes.")
    return trees_through(np.argwhere(inside), np.broadcast_to(steps, inside.ndim)) if inside.any() else []


def trees_through(voxels: Array, spacing: Array) -> list[Tree]:
    """As `skeletonise`, for (n, ndim) distinct voxels."""
    corner, bins = voxels.min(axis=0), np.ones(len(spacing), int)
    voxels = voxels - corner
    shape = voxels.max(axis=0) + 3  # With a margin, so that flat offsets do not wrap round.
    flat = np.sort(np.ravel_multi_index(tuple(voxels.T + 1), shape))
    while len(flat) > MOST_VOXELS:
        bins[bins * spacing < 1.5 * (bins * spacing)[shape > 2 + bins].min()] *= 2
        flat = np.unique(np.ravel_multi_index(tuple((voxels // bins).T + 1), shape))
    trees = _trees(flat, shape, bins * spacing)
    return [replace(tree, points=tree.points + (corner - bins + (bins - 1) / 2) * spacing) for tree in trees]


def _trees(flat: Array, shape: Array, spacing: Array) -> list[Tree]:
    """`flat` holds the voxels' rising indices into an array of `shape`."""
    points = np.transpose(np.unravel_index(flat, shape)) * spacing
    strides = np.cumprod([1, *shape[:0:-1]])[::-1]
    # A mask that is one slice thick has its middle within that slice.
    faces = [offset for offset in face_offsets(len(shape)) if np.abs(offset) @ shape > 3 or shape.max() == 3]
    shell = np.setdiff1d(flat[:, None] + faces @ strides, flat)
    depths = KDTree(np.transpose(np.unravel_index(shell, shape)) * spacing).query(points)[0]
    graph = _neighbours(flat, strides, spacing)
    piece_of = connected_components(graph, directed=False)[1]
    by_depth = np.argsort(-depths, kind="stable")
    roots = by_depth[np.unique(piece_of[by_depth], return_index=True)[1]]
    reaches = dijkstra(graph, directed=False, indices=roots, min_only=True)
    here, there = graph.tocoo().coords
    is_end = np.ones(len(flat), bool)
    is_end[here[reaches[here] < reaches[there]]] = is_end[there[reaches[there] < reaches[here]]] = False
    graph.data /= (depths[here] * depths[there] / spacing.min() ** 2) ** 2
    onward = dijkstra(graph, directed=False, indices=roots, min_only=True, return_predecessors=True)[1]
    parent_of = _branches(
        _Ways(points, depths, onward), piece_of, roots, np.lexsort([-reaches, ~is_end]), is_end, spacing
    )
    nodes = np.array(sorted(parent_of))
    above = np.array([parent_of[node] for node in nodes.tolist()])
    parents = np.where(above < 0, -1, nodes.searchsorted(above))
    # The nearest centre of a background voxel lies up to half a voxel beyond the surface.
    forest = Tree(points[nodes], depths[nodes] - spacing.min() / 4, parents, np.zeros(len(nodes), int))
    trees = pieces(_smoothed(forest), nodes.searchsorted(roots))
    largest_first = roots[np.argsort(-np.bincount(piece_of), kind="stable")]
    return [_rooted(trees[root]) for root in nodes.searchsorted(largest_first).tolist()]


def _neighbours(flat: Array, strides: Array, spacing: Array) -> csr_array:
    """The distance between each pair of voxels that touch, once."""
    offsets = np.array(neighbour_offsets(len(strides), len(strides)))
    found = np.empty((len(flat), len(offsets)), np.int32)
    for column, offset in enumerate(offsets @ strides):
        places = flat.searchsorted(flat + offset).clip(max=len(flat) - 1)
        found[:, column] = np.where(flat[places] == flat + offset, places, -1)
    is_there = found >= 0
    lengths = np.broadcast_to(np.linalg.norm(offsets * spacing, axis=1), found.shape)[is_there]
    starts = np.append(0, is_there.sum(axis=1).cumsum()).astype(np.int32)
    return csr_array((lengths, found[is_there], starts), shape=(len(flat), len(flat)))


def _branches(ways: _Ways, piece_of: Array, roots: Array, tips: Array, is_end: Array, spacing: Array) -> dict[int, int]:
    """The parent of each voxel of the skeleton. Each of `tips` in turn is followed until it enters a branch so far."""
    points, depths, onward = ways
    finest, voxels = spacing.min(), KDTree(points, balanced_tree=False)
    parent_of = dict.fromkeys(roots.tolist(), -1)
    holders = np.full(len(points), -1)  # For a voxel within a branch, the nearest node of that.
    is_seen = np.zeros(len(points), bool)

    def cover(path: Array) -> None:
        # Balls a third of their radius apart cover the tube about as well as all would.
        along = np.cumsum(finest / depths[path])
        centres = path[np.append(True, np.diff(np.floor(3 * along)) > 0)]
        near = np.unique(np.concatenate([path, *voxels.query_ball_point(points[centres], depths[centres] + finest)]))
        near = near[(holders[near] < 0) & (piece_of[near] == piece_of[path[0]])]
        holders[near], is_seen[near] = path[KDTree(points[path]).query(points[near])[1]], True
        holders[path] = path

    for root in roots:
        cover(np.array([root]))
    for tip in tips.tolist():
        if is_seen[tip]:
            continue
        way = [tip]
        while holders[entry := onward[way[-1]]] < 0:
            way.append(entry)
        path, fork = np.array(way), holders[entry]
        is_seen[path] = True
        outside = np.linalg.norm(np.diff(points[[*way, entry]], axis=0), axis=1).sum()
        if outside > (SPUR if is_end[tip] else OPEN_SPUR) * depths[fork] + spacing.max():
            path = _without_cap(ways, path)
            parent_of.update(zip(path.tolist(), [*path[1:].tolist(), int(fork)], strict=True))
            cover(path)
    return parent_of


def _without_cap(ways: _Ways, path: Array) -> Array:
    """A way begins on the surface, but a centreline ends in the middle of the tip."""
    depths = ways.depths[path]
    in_cap = depths[np.linalg.norm(ways.points[path] - ways.points[path[0]], axis=1) <= CAP * depths]
    return path[np.argmax(depths >= 0.85 * in_cap.max()) :]


def _smoothed(tree: Tree) -> Tree:
    """Without the staircase of the voxels, and with its ends and forks in place."""
    parents, children = tree.edges.T
    is_inner = (tree.child_counts[parents] == 1) & (tree.parents[parents] >= 0)
    inner, below, points = parents[is_inner], children[is_inner], tree.points.copy()
    for _ in range(SMOOTHING_ROUNDS):
        points[inner] = (points[tree.parents[inner]] + 2 * points[inner] + points[below]) / 4
    return replace(tree, points=points)


def _rooted(tree: Tree) -> Tree:
    """`tree` comes with its root at the thickest point."""
    root = tree.root
    if tree.child_counts[root] < 2 or tree.radii[root] >= SOMA_WIDTH * np.median(tree.radii):
        return rerooted(tree, root)
    tips, upper = tree.tips, tree.upper
    nodes, thickness = tips, np.zeros(len(tips))
    for _ in range(END_NODES):
        thickness += tree.radii[nodes]
        nodes = np.where(tree.child_counts[upper[nodes]] > 1, nodes, upper[nodes])
    return rerooted(tree, int(tips[thickness.argmax()]))
