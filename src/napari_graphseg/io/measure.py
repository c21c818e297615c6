"""Measuring the size, shape and intensities of objects from their masks.

`masks`, (n, *shape), holds one object each, with at least one voxel. They are measured together, as NumPy takes longer
to begin a call than to go through a nucleus. `edges`, (3, ndim), holds the step in the world along each axis of a mask,
so every spacing and shear is allowed for.
"""

import math
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import combinations
from typing import NamedTuple

import numpy as np
import shapely
from scipy.spatial import ConvexHull, QhullError, SphericalVoronoi

from ..grid import Array, Offset, edge_ends, neighbour_offsets

STEPS_IN_CHORD = 2  # The fewest steps that a test line takes through a typical chord, so that it misses few.
MOST_ANISOTROPY = 1000  # Beyond it, the directions of neighbours are too close to divide a sphere among them.
HULL_ROWS = 512  # Rows of a convex hull whose voxels are counted at once, or else one plane.
FLAT_HULL_MARGIN = 1e-4  # Voxels. Qhull needs points that span every axis.
HULL_TOLERANCE = 1e-8  # Voxels. A centre on the hull is inside it.


class Moments(NamedTuple):
    """Of the voxel indices of n objects.

    Attributes:
        counts: (n,).
        means: (n, ndim).
        scatters: (n, ndim, ndim): the sums of the products of deviations from the mean.
    """

    counts: Array
    means: Array
    scatters: Array


class Intensity(NamedTuple):
    """Of one channel's finite values. `scatter` is the sum of their squared deviations."""

    number: int
    total: float
    scatter: float
    low: float
    high: float

    @property
    def mean(self) -> float:
        return self.total / self.number

    @property
    def sd(self) -> float:
        return math.sqrt(self.scatter / self.number)


def moments_of(masks: Array, starts: Array) -> Moments:
    """`starts`, (n, ndim), are the masks' corners. Projections spare us a list of their voxels."""
    axes = range(masks.ndim - 1)
    planes = {
        pair: masks.sum(axis=tuple(1 + a for a in axes if a not in pair), dtype=np.int32) if len(axes) > 2 else masks
        for pair in combinations(axes, 2)
    }
    profiles = [planes[0, 1].sum(axis=2), *(planes[0, axis].sum(axis=1) for axis in axes[1:])]
    counts = profiles[0].sum(axis=1)
    means = np.column_stack([profile @ np.arange(profile.shape[1]) / counts for profile in profiles])
    offsets = [np.arange(masks.shape[1 + axis]) - means[:, axis, None] for axis in axes]
    scatters = np.empty((len(masks), len(axes), len(axes)))
    for axis in axes:
        scatters[:, axis, axis] = (profiles[axis] * offsets[axis] ** 2).sum(axis=1)
    for (a, b), plane in planes.items():
        scatters[:, a, b] = scatters[:, b, a] = np.einsum("ni,nij,nj->n", offsets[a], plane, offsets[b])
    return Moments(counts, means + starts, scatters)


def pooled_moments(parts: Sequence[Moments]) -> Moments:
    """Of the one object that these are the parts of."""
    counts, means, scatters = map(np.concatenate, zip(*parts, strict=True))
    mean = counts @ means / counts.sum()
    between = (counts * (means - mean).T) @ (means - mean)
    return Moments(counts.sum(keepdims=True), mean[None], (between + scatters.sum(axis=0))[None])


def intensity_of(values: Array) -> Intensity | None:
    """None if no value is finite. Whole numbers have a whole minimum, maximum and sum."""
    if values.dtype.kind == "f":
        values = values[np.isfinite(values)]
    if not values.size:
        return None
    number = float if values.dtype.kind == "f" else int
    total = number(values.sum(dtype=np.int64 if number is int and values.itemsize < 8 else np.float64))
    deviations = np.subtract(values, total / values.size, dtype=np.float64)
    return Intensity(values.size, total, float(deviations @ deviations), number(values.min()), number(values.max()))


def pooled_intensity(parts: Sequence[Intensity | None]) -> Intensity | None:
    known = [part for part in parts if part is not None]
    if not known:
        return None
    numbers, totals, scatters, lows, highs = zip(*known, strict=True)
    mean = sum(totals) / sum(numbers)
    between = sum(part.number * (part.mean - mean) ** 2 for part in known)
    return Intensity(sum(numbers), sum(totals), sum(scatters) + between, min(lows), max(highs))


def voxel_measure(edges: Array) -> float:
    """The area or the volume of one voxel."""
    return math.sqrt(np.linalg.det(edges.T @ edges))


def axis_lengths(moments: Moments, edges: Array) -> Array:
    """(n, ndim): of the ellipses or ellipsoids with these second moments, longest first, and at least a voxel."""
    steps = _in_own_space(edges)
    ties = 1e-9 * np.eye(len(steps))  # Equal axes fall along the voxel's edges.
    variances, directions = np.linalg.eigh(steps @ (moments.scatters / moments.counts[:, None, None] + ties) @ steps.T)
    lengths = 2 * np.sqrt((len(steps) + 2) * variances.clip(0))
    return np.sort(np.maximum(lengths, np.linalg.norm(steps.T @ directions, axis=1)))[:, ::-1]


def boundary_measures(masks: Array, edges: Array) -> Array:
    """The perimeters or the surface areas, holes included, by Crofton's formula over 4 or 13 directions.

    The formula counts how often lines enter the object. Between thick slices, the lines through neighbouring voxels
    nearly all run one way, so diagonal lines take longer steps along the finer axes, as far as the object is wide.
    """
    counts, sides = _counts(masks), np.linalg.norm(edges, axis=0)

    def entries(offset: Offset, own: Array) -> Array:
        here, there = edge_ends((0, *offset), own.shape)
        return np.asarray(_counts(own) - _counts(own[here] & own[there]))

    faces = reversed(neighbour_offsets(len(sides), 1))
    chords = np.column_stack([counts / entries(offset, masks) for offset in faces])
    strides = np.rint(np.minimum(sides.max() / sides, chords / STEPS_IN_CHORD)).clip(1).astype(int)
    measures = np.empty(len(masks))
    for stride in set(map(tuple, strides.tolist())):
        own = masks[chosen := (strides == stride).all(axis=1)]
        weights = _crofton_weights(tuple(edges.ravel().tolist()), stride)
        measures[chosen] = sum(weight * entries(offset, own) for offset, weight in weights.items())
    return measures


def solidities(masks: Array) -> Array:
    """Each object's share of the voxels whose centres lie in the convex hull of its own. No spacing changes it."""
    owners, points = _hull_candidates(masks)
    if masks.ndim == 3:
        return np.asarray(_counts(masks) / _pixels_in_hulls(owners, points))
    each = np.split(points.astype(float), np.flatnonzero(np.diff(owners)) + 1)
    return np.asarray(_counts(masks) / [_voxels_in_hull(_hull_of(own)) for own in each])


def _counts(masks: Array) -> Array:
    return np.array([np.count_nonzero(mask) for mask in masks])  # With an axis, it is ten times slower.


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


def _hull_candidates(masks: Array) -> tuple[Array, Array]:
    """The ends of the masks' rows, but for those midway between two neighbours: their mask, rising, and (m, ndim)."""
    rows = np.nonzero(masks.any(axis=-1))
    filled, padded = masks[rows], np.pad(masks, [(0, 0), *[(1, 1)] * len(rows)])
    ends = filled.argmax(axis=1), masks.shape[-1] - 1 - filled[:, ::-1].argmax(axis=1)
    points = np.stack([np.column_stack([*rows, end]) for end in ends], axis=1).reshape(-1, masks.ndim)
    strides = np.cumprod([1, *padded.shape[:0:-1]])[::-1]
    voxels, places = padded.ravel(), points @ strides + strides[1:].sum()
    for step in _neighbours(len(rows)) @ strides[1:]:
        is_kept = ~(voxels[places + step] & voxels[places - step])
        points, places = points[is_kept], places[is_kept]
    return points[:, 0], points[:, 1:]


@cache
def _neighbours(ndim: int) -> Array:
    return np.array(neighbour_offsets(ndim, ndim))


def _pixels_in_hulls(owners: Array, points: Array) -> Array:
    """By Pick's theorem, from a hull's area and the pixels on its rim. The rim of a line runs there and back."""
    hulls = shapely.convex_hull(shapely.linestrings(points, indices=owners))
    corners, hull = shapely.get_coordinates(hulls, return_index=True)
    firsts, following = np.searchsorted(hull, range(len(hulls))), np.arange(1, len(hull) + 1)
    following[np.roll(firsts, -1) - 1] = firsts
    on_rim = np.bincount(hull, np.gcd(*(corners[following] - corners).astype(int).T))
    return np.asarray(shapely.area(hulls) + on_rim / 2 + 1)


def _hull_of(points: Array) -> ConvexHull:
    try:
        return ConvexHull(points)
    except QhullError:  # They lie in a plane.
        margins = FLAT_HULL_MARGIN * np.concatenate([np.eye(3), -np.eye(3)])
        return ConvexHull((points[:, None] + margins).reshape(-1, 3))


def _voxels_in_hull(hull: ConvexHull) -> int:
    """Each facet bounds each row of voxels from one side. Only the facets that reach a slab can bound its rows."""
    (first, top, left), (last, bottom, right) = np.rint([hull.min_bound, hull.max_bound]).astype(int).tolist()
    heights, count = hull.points[hull.simplices, 0], 0
    depth = max(1, HULL_ROWS // (bottom - top + 1))
    for low in range(first, last + 1, depth):
        high = min(low + depth - 1, last)
        facets = hull.equations[(heights >= low).any(axis=1) & (heights <= high).any(axis=1)]
        rows = np.ones((3, high - low + 1, bottom - top + 1))  # As z, y, 1.
        rows[0], rows[1] = np.arange(low, high + 1)[:, None], np.arange(top, bottom + 1)
        slopes = np.where(np.abs(facets[:, 2]) < 1e-12, 1e-30, facets[:, 2])  # Along a row: it is all in or all out.
        limits = ((0, 0, HULL_TOLERANCE) - facets[:, [0, 1, 3]]) / slopes[:, None]
        starts = np.ceil((limits[slopes < 0] @ rows.reshape(3, -1)).max(axis=0, initial=left))
        ends = np.floor((limits[slopes > 0] @ rows.reshape(3, -1)).min(axis=0, initial=right))
        count += int(np.maximum(ends - starts + 1, 0).sum())
    return count
