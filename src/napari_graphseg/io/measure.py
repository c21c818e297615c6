"""Measuring an object's size, shape and intensities from its mask.

`edges`, (3, ndim), holds the step in the world along each axis of the mask, so every spacing and shear is allowed for.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.spatial import ConvexHull, SphericalVoronoi

from ..grid import Array, Offset, edge_ends, neighbour_offsets

STEPS_IN_CHORD = 2  # The fewest steps that a test line takes through a typical chord, so that it misses few.
MOST_ANISOTROPY = 1000  # Beyond it, the directions of neighbours are too close to divide a sphere among them.
HULL_ROWS = 128  # Rows of a convex hull whose voxels are counted at once, or else one plane.
FLAT_HULL_MARGIN = 1e-4  # Voxels. Qhull needs points that span every axis.
HULL_TOLERANCE = 1e-8  # Voxels. A centre on the hull is inside it.


class Moments(NamedTuple):
    """Of voxel indices, or of intensities. `scatter` is the sum of squared deviations; for indices, a matrix."""

    number: int
    mean: Array
    scatter: Array


class Intensity(NamedTuple):
    """Of one channel's finite values."""

    moments: Moments
    low: float
    high: float
    total: float

    @property
    def sd(self) -> float:
        return math.sqrt(self.moments.scatter.item() / self.moments.number)


def moments_of(mask: Array, start: Sequence[int]) -> Moments:
    """Of a mask with at least one voxel, whose corner is at `start`. Projections spare us a list of its voxels."""
    axes = range(mask.ndim)
    planes = {pair: mask.sum(axis=tuple(set(axes) - set(pair)), dtype=np.int32) for pair in combinations(axes, 2)}
    profiles = [planes[0, 1].sum(axis=1), *(planes[0, axis].sum(axis=0) for axis in axes[1:])]
    count = int(profiles[0].sum())
    mean = np.array([profile @ np.arange(len(profile)) / count for profile in profiles])
    offsets = [np.arange(size) - middle for size, middle in zip(mask.shape, mean, strict=True)]
    scatter = np.diag([profile @ offset**2 for profile, offset in zip(profiles, offsets, strict=True)])
    for (first, second), plane in planes.items():
        scatter[first, second] = scatter[second, first] = offsets[first] @ plane @ offsets[second]
    return Moments(count, mean + start, scatter)


def pooled_moments(parts: Sequence[Moments]) -> Moments:
    if len(parts) == 1:
        return parts[0]
    counts, means = np.array([part.number for part in parts]), np.array([part.mean for part in parts])
    mean = counts @ means / counts.sum()
    between = (counts * (means - mean).T) @ (means - mean)
    return Moments(int(counts.sum()), mean, between + sum(part.scatter for part in parts))


def intensity_of(values: Array) -> Intensity | None:
    """None if no value is finite. Whole numbers have a whole minimum, maximum and sum."""
    if values.dtype.kind == "f":
        values = values[np.isfinite(values)]
    if not values.size:
        return None
    number = float if values.dtype.kind == "f" else int
    total = values.sum(dtype=np.int64 if number is int and values.itemsize < 8 else np.float64)
    mean = total / values.size
    deviations = np.subtract(values, mean, dtype=np.float64)
    moments = Moments(values.size, np.asarray(mean), np.asarray(deviations @ deviations))
    return Intensity(moments, number(values.min()), number(values.max()), number(total))


def pooled_intensity(parts: Sequence[Intensity | None]) -> Intensity | None:
    known = [part for part in parts if part is not None]
    if not known:
        return None
    moments, lows, highs, totals = zip(*known, strict=True)
    return Intensity(pooled_moments(moments), min(lows), max(highs), sum(totals))


def voxel_measure(edges: Array) -> float:
    """The area or the volume of one voxel."""
    return math.sqrt(np.linalg.det(edges.T @ edges))


def axis_lengths(moments: Moments, edges: Array) -> tuple[float, ...]:
    """Of the ellipse or ellipsoid with the same second moments, longest first. None is shorter than a voxel."""
    steps = _in_own_space(edges)
    covariance = moments.scatter / moments.number + 1e-9 * np.eye(len(steps))  # Ties fall along the voxel's edges.
    variances, directions = np.linalg.eigh(steps @ covariance @ steps.T)
    lengths = 2 * np.sqrt((len(steps) + 2) * variances.clip(0))
    return tuple(sorted(np.maximum(lengths, np.linalg.norm(steps.T @ directions, axis=0)).tolist(), reverse=True))


def boundary_measure(mask: Array, edges: Array) -> float:
    """The perimeter or the surface area, holes included, by Crofton's formula over 4 or 13 directions.

    The formula counts how often lines enter the object. Between thick slices, the lines through neighbouring voxels
    nearly all run one way, so diagonal lines take longer steps along the finer axes, as far as the object is wide.
    """
    count, sides = np.count_nonzero(mask), np.linalg.norm(edges, axis=0)

    @lru_cache
    def entries(offset: Offset) -> int:
        here, there = edge_ends(offset, mask.shape)
        return int(count - np.count_nonzero(mask[here] & mask[there]))

    chords = [count / entries(offset) for offset in reversed(neighbour_offsets(mask.ndim, 1))]
    strides = np.rint(np.minimum(sides.max() / sides, np.divide(chords, STEPS_IN_CHORD))).clip(1).astype(int)
    weights = _crofton_weights(tuple(edges.ravel().tolist()), tuple(strides.tolist()))
    return sum(weight * entries(offset) for offset, weight in weights.items())


def solidity(mask: Array) -> float:
    """The object's share of the voxels whose centres lie in the convex hull of its own. No spacing changes it."""
    points = _hull_candidates(mask).astype(float)
    if np.linalg.matrix_rank(points - points[0]) < mask.ndim:
        margins = FLAT_HULL_MARGIN * np.concatenate([np.eye(mask.ndim), -np.eye(mask.ndim)])
        points = (points[:, None] + margins).reshape(-1, mask.ndim)
    return float(np.count_nonzero(mask) / _voxels_in_hull(ConvexHull(points), mask.shape))


def _in_own_space(edges: Array) -> Array:
    """(ndim, ndim): the same edges in a world with no more axes than they span."""
    return np.linalg.cholesky(edges.T @ edges).T


@lru_cache
def _crofton_weights(flat_edges: tuple[float, ...], strides: tuple[int, ...]) -> dict[Offset, float]:
    """How much boundary a line's entry stands for, by the line's step."""
    ndim, edges = len(strides), np.reshape(flat_edges, (3, -1))
    offsets = np.multiply(neighbour_offsets(ndim, ndim), strides)
    offsets //= np.gcd.reduce(offsets, axis=1, keepdims=True)
    lengths, sides = np.linalg.norm(offsets @ edges.T, axis=1), np.linalg.norm(edges, axis=0)
    steps = offsets @ _in_own_space(edges * np.maximum(1, sides.max() / sides / MOST_ANISOTROPY)).T
    shares = _direction_shares(steps / np.linalg.norm(steps, axis=1, keepdims=True))
    # A convex body's boundary is π times its mean width in a plane, and 4 times its mean shadow in space.
    weights = (math.pi if ndim == 2 else 4) * shares * voxel_measure(edges) / lengths
    return dict(zip(map(tuple, offsets.tolist()), weights.tolist(), strict=True))


def _direction_shares(directions: Array) -> Array:
    """The share of all lines through a point that lie nearest to each of these unit vectors."""
    if directions.shape[1] == 3:
        areas = SphericalVoronoi(np.concatenate([directions, -directions])).calculate_areas()
        return np.asarray(areas[: len(directions)] / (2 * math.pi))
    # On a circle, SciPy gives the arcs between the points, and not those around them.
    angles = np.arctan2(*directions.T) % math.pi
    order = angles.argsort()
    gaps = np.diff(angles[order], append=angles.min() + math.pi)
    return np.asarray((gaps + np.roll(gaps, 1))[order.argsort()] / (2 * math.pi))


def _hull_candidates(mask: Array) -> Array:
    """(n, ndim): the ends of the mask's rows, but for those that lie midway between two neighbours."""
    rows = np.nonzero(mask.any(axis=-1))
    filled, padded = mask[rows], np.pad(mask, 1)
    ends = filled.argmax(axis=1), mask.shape[-1] - 1 - filled[:, ::-1].argmax(axis=1)
    points: Array = np.concatenate([np.column_stack([*rows, end]) for end in ends])
    voxels = padded.ravel(order="C")
    strides = np.cumprod([1, *padded.shape[:0:-1]])[::-1]
    places, steps = ((points + 1) @ strides)[:, None], _neighbours(mask.ndim) @ strides
    return np.compress(~(voxels[places + steps] & voxels[places - steps]).any(axis=1), points, axis=0)


@lru_cache
def _neighbours(ndim: int) -> Array:
    return np.array(neighbour_offsets(ndim, ndim))


def _voxels_in_hull(hull: ConvexHull, shape: tuple[int, ...]) -> int:
    """Each facet bounds each row of voxels from one side. Only the facets that reach a slab can bound its rows."""
    heights = hull.points[hull.simplices, 0]
    bottoms, tops = heights.min(axis=1), heights.max(axis=1)
    first, stop, count = round(bottoms.min()), round(tops.max()) + 1, 0
    depth = max(1, HULL_ROWS // math.prod(shape[1:-1]))
    for low in range(first, stop, depth):
        high = min(low + depth, stop)
        facets = hull.equations[(tops >= low) & (bottoms <= high - 1)]
        rows = np.indices((high - low, *shape[1:-1])).reshape(len(shape) - 1, -1)
        rows[0] += low
        slopes = np.where(np.abs(facets[:, -2]) < 1e-12, 1e-30, facets[:, -2])  # Along a row: it is all in or all out.
        bounds = (HULL_TOLERANCE - facets[:, -1:] - facets[:, :-2] @ rows) / slopes[:, None]
        starts = np.ceil(bounds[slopes < 0].max(axis=0, initial=0))
        ends = np.floor(bounds[slopes > 0].min(axis=0, initial=shape[-1] - 1))
        count += int((ends - starts + 1).clip(0).sum())
    return count
