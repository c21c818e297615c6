"""The voxels of trees. A tree is in the unit of `spacing`, measured from the centre of the first voxel."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from ..errors import InputError
from ..grid import Array
from .editing import pieces, subdivided
from .tree import Tree

MOST_VOXELS = 2**25  # In the tube of one tree.
MOST_ROWS, ROWS_AT_ONCE = 2**28, 2**21  # Rows of voxels in the balls that make it up.
CELL = 16  # Voxels along the side of a cube that is passed over whole, where the offshoot is far.


def densified(tree: Tree, spacing: Array, shape: Sequence[int]) -> tuple[Tree, Array]:
    """With nodes at most a voxel apart wherever the filament reaches the image, and where the former nodes now are."""
    starts = tree.points[tree.upper] / spacing
    along = tree.points / spacing - starts
    margins = 1 + np.minimum(np.maximum(tree.radii, tree.upper_radii)[:, None] / spacing, shape).clip(0)
    crossings = (np.stack([-margins, margins + shape]) - starts) / np.where(along == 0, 1e-30, along)
    first, last = crossings.min(axis=0).max(axis=1).clip(0, 1), crossings.max(axis=0).min(axis=1).clip(0, 1)
    counts = np.ceil((last - first) * np.abs(along).max(axis=1) - 1 - 1e-9).clip(0).astype(int)
    nodes, numbers = _ranges(np.ones_like(counts), counts + 1)
    return subdivided(tree, counts, first[nodes] + (last - first)[nodes] * numbers / (counts[nodes] + 1))


def tube(tree: Tree, spacing: Array, shape: Sequence[int]) -> Array:
    """(m, ndim): the voxels of the image within the tree's radii, and those of its centreline. Some come twice."""
    dense = densified(tree, spacing, shape)[0]
    points, radii = dense.points, dense.radii.clip(0)
    rows = np.minimum(2 * radii[:, None] / spacing + 1, shape)[:, :-1].prod(axis=1).cumsum()
    too_wide = InputError("That tree's radii are too large to draw its mask. They must be in the unit of its points.")
    if rows[-1] > MOST_ROWS:
        raise too_wide
    groups = np.split(np.arange(len(rows)), np.flatnonzero(np.diff(rows // ROWS_AT_ONCE)) + 1)
    runs = _merged(np.hstack([_merged(_ball_runs(points[own], radii[own], spacing, shape)) for own in groups]))
    if (runs[1] - runs[0]).sum() > MOST_VOXELS:
        raise too_wide
    line = np.floor(points / spacing + 0.5)
    line = line[((line >= 0) & (line < shape)).all(axis=1)].astype(int)
    return np.concatenate([np.transpose(np.unravel_index(_ranges(*runs)[1], shape)), line])


def claimed(
    voxels: Array, offshoot: Tree, others: Sequence[Tree], spacing: Array, shape: Sequence[int]
) -> tuple[Array, Array]:
    """The voxels that belong to `offshoot` and not to the others, and for each whether it is within their radii too.

    A voxel belongs to the node with the least power, distance² - radius², so a twig takes no wedge out of its trunk.
    The offshoot's root is a node of the others.
    """
    own, *rest = (densified(tree, spacing, shape)[0] for tree in (offshoot, *others))
    mine = _Balls(own.points[own.parents >= 0], own.radii[own.parents >= 0])
    theirs = _Balls(np.concatenate([tree.points for tree in rest]), np.concatenate([tree.radii for tree in rest]))
    cells, cell_of = np.unique(np.ravel_multi_index(tuple(voxels.T // CELL), shape), return_inverse=True)
    centres = (np.transpose(np.unravel_index(cells, shape)) * CELL + (CELL - 1) / 2) * spacing
    # These are distances in a space with one more axis, so within a cell they change by less than its size.
    lift = max(tree.radii.max() for tree in (own, *rest)) ** 2
    near, far = (np.sqrt((balls.power(centres) + lift).clip(0)) for balls in (mine, theirs))
    voxels = voxels[(near - far <= CELL * np.linalg.norm(spacing))[cell_of]]
    near, far = mine.power(voxels * spacing), theirs.power(voxels * spacing)
    return voxels[near < far], far[near < far] <= 1e-9 * lift


def divided(
    tree: Tree, first: Array, second: Array, spacing: Array, shape: Sequence[int]
) -> tuple[list[Tree], list[Tree]]:
    """The parts of the tree that are nearer to the first voxels, and those nearer to the second."""
    dense, places = densified(tree, spacing, shape)
    voxels = KDTree(np.concatenate([first, second]) * spacing, balanced_tree=False)
    sides = voxels.query(dense.points)[1] >= len(first)
    is_root = sides != sides[dense.upper]
    keep = is_root.copy()
    keep[places] = keep[dense.parents[is_root]] = True
    parts: tuple[list[Tree], list[Tree]] = [], []
    sides = sides[keep]
    for root, piece in pieces(dense.part(keep), np.flatnonzero(is_root[keep])).items():
        if len(piece.parents) > 1 or len(tree.parents) == 1:
            parts[int(sides[root])].append(piece)
    return parts


class _Balls:
    """The ball with the least power is the nearest, once each is lifted along one more axis by what its radius lacks.

    Balls of very different sizes are searched apart, since a high lift makes all of them about equally near.
    """

    def __init__(self, centres: Array, radii: Array) -> None:
        squares, self._groups = radii.clip(0) ** 2, []
        is_wide = squares > 4 * np.median(squares)
        for chosen in filter(np.any, (is_wide, ~is_wide)):
            largest = squares[chosen].max()
            lifted = np.column_stack([centres[chosen], np.sqrt(largest - squares[chosen])])
            self._groups.append((KDTree(lifted, compact_nodes=False, balanced_tree=False), largest))

    def power(self, points: Array) -> Array:
        level = np.column_stack([points, np.zeros(len(points))])
        return np.asarray(np.min([balls.query(level)[0] ** 2 - largest for balls, largest in self._groups], axis=0))


def _ranges(starts: Array, stops: Array) -> tuple[Array, Array]:
    """The numbers of all these ranges in a row, after which range each is from."""
    counts = (stops - starts).clip(0)
    which = np.arange(len(counts)).repeat(counts)
    return which, np.arange(len(which)) + (starts + counts - counts.cumsum())[which]


def _ball_runs(centres: Array, radii: Array, spacing: Array, shape: Sequence[int]) -> Array:
    """(2, m): the start and stop of each ball's rows, as flat indices."""
    rows, slack = np.zeros(len(radii), np.int64), radii**2 * (1 + 1e-9)
    for axis, (size, step) in enumerate(zip(shape, spacing, strict=True)):
        reach = np.sqrt(slack.clip(0))
        starts = np.ceil((centres[:, 0] - reach) / step).clip(0, size).astype(np.int64)
        stops = np.floor((centres[:, 0] + reach) / step + 1).clip(0, size).astype(np.int64)
        if axis < len(shape) - 1:
            which, indices = _ranges(starts, stops)
            rows, slack = rows[which] * size + indices, slack[which] - (indices * step - centres[which, 0]) ** 2
            centres = centres[which, 1:]
    return np.compress(stops > starts, rows * shape[-1] + np.stack([starts, stops]), axis=1)


def _merged(runs: Array) -> Array:
    """Runs that cover the same and do not overlap."""
    starts, stops = np.sort(runs, axis=1)
    is_first = np.ones(len(starts), bool)
    is_first[1:] = starts[1:] > stops[:-1]
    return np.stack([starts[is_first], stops[np.roll(is_first, -1)]])
