"""From napari's flat shapes to seeds, boxes and outlines, which in a volume need a depth."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.spatial import KDTree
from skimage.draw import line_nd
from skimage.measure import grid_points_in_poly

from ...errors import InputError
from ...grid import Array, Region, corners, extent, region_around
from ...prompts import Box, Edit, Outline

TOLERANCE = 0.01  # Voxels. napari keeps vertices as float32.
ELLIPSE_VERTICES = 96
LONGEST_OVERHANG = 10**6  # Voxels. A line is drawn whole before it is clipped.


@dataclass(frozen=True, eq=False)
class Flat:
    """A polygon in voxel coordinates.

    Attributes:
        region: the voxels of its bounding box that lie in the image.
        axis: in a volume, the axis across which it lies in one slice.
        is_box: whether it is a rectangle along the axes.
        depth: the half-open range of slices that the user has given it, if any.
    """

    vertices: Array
    region: Region
    axis: int | None
    is_box: bool
    depth: tuple[int, int] | None


@dataclass(frozen=True)
class Depth:
    """The half-open range of slices that a shape spans along `axis`, out of `size`."""

    axis: int
    start: int
    stop: int
    size: int
    estimated: bool


def rasterise(kind: str, points: Array, shape: Sequence[int]) -> Array:
    """The voxels of an image of `shape` that a click, stroke, line or path marks."""
    if kind in ("line", "path"):
        if np.abs(points).max() > max(shape) + LONGEST_OVERHANG:
            raise InputError(f"That {kind} reaches far outside the image. Give its vertices in voxels.")
        points = np.hstack([line_nd(a, b, endpoint=True) for a, b in itertools.pairwise(points)]).T
    voxels: Array = np.rint(points)
    voxels = voxels[((voxels >= 0) & (voxels < shape)).all(axis=1)]
    if not len(voxels):
        raise InputError(f"That {kind} lies outside the image. Put it on the image.")
    return voxels


def flatten(kind: str, vertices: Array, shape: Sequence[int], depth: tuple[int, int] | None = None) -> Flat:
    """A rectangle, ellipse or polygon on an image of `shape`."""
    low, high = vertices.min(axis=0), vertices.max(axis=0)
    on_corner = (np.minimum(vertices - low, high - vertices) < TOLERANCE).all()
    if kind == "ellipse":
        vertices = _ellipse_in(vertices)
        low, high = vertices.min(axis=0), vertices.max(axis=0)
    start, stop = np.ceil(low - TOLERANCE), np.floor(high + TOLERANCE) + 1
    axis = int(np.argmin(high - low)) if len(shape) == 3 else None
    if axis is not None:
        if high[axis] - low[axis] >= 1:
            raise InputError("That shape is oblique to the image's slices. Use clicks, or draw it in the boxes layer.")
        start[axis] = np.rint(low[axis])
        stop[axis] = start[axis] + 1
    if any(size < 2 for other, size in enumerate(stop - start) if other != axis):
        raise InputError("That box is too small to hold anything. Drag a box around the object.")
    region = region_around(start, stop, 0, shape)
    if 0 in extent(region):
        raise InputError("That shape lies outside the image. Draw it over the object.")
    return Flat(vertices, region, axis, kind == "rectangle" and bool(on_corner), depth)


def group(flats: Sequence[Flat]) -> list[list[Flat]]:
    """The shapes that show one object, each group in the given order, and the groups ordered by their latest.

    Shapes show one object if they lie on different slices or cross in different planes, and each one's middle is
    within the other. Neighbours merely overlap. In a flat image, each shape is an object.
    """
    objects = DisjointSet(range(len(flats)))
    for first, second in _pairs(flats):
        objects.merge(first, second)
    return [[flats[at] for at in members] for members in sorted(map(sorted, objects.subsets()), key=max)]


def enclose(
    members: Sequence[Flat], shape: Sequence[int], deepen: Callable[[Box, int], Box], most_voxels: float
) -> tuple[Box | Outline, Depth | None]:
    """The prompt that one group of shapes makes, and its depth if it is in a volume."""
    starts, stops = zip(*(corners(member.region) for member in members), strict=True)
    start, stop = np.min(starts, axis=0), np.max(stops, axis=0)
    axis, depth = members[-1].axis, None
    if axis is not None:
        span = members[-1].depth
        estimated = span is None and len(members) == 1
        if estimated:
            deep = deepen(Box(start, stop), axis)
            span = deep.start[axis], deep.stop[axis]
        if span is not None:
            start[axis], stop[axis] = max(span[0], 0), min(span[1], shape[axis])
        depth = Depth(axis, int(start[axis]), int(stop[axis]), shape[axis], estimated)
    if all(member.is_box for member in members):
        return Box(start, stop), depth
    if math.prod((stop - start).tolist()) > most_voxels:
        raise InputError(
            f"That outline spans more than {most_voxels / 1e6:g} megavoxels. "
            "Draw a smaller one, or raise the largest region under Advanced."
        )
    inside = np.ones(stop - start, bool)
    for across in {member.axis for member in members}:
        inside &= np.any([_silhouette(member, start, stop) for member in members if member.axis == across], axis=0)
    return Outline(inside, start), depth


def area_of(flat: Flat, label: int) -> Edit:
    """The edit that gives this label to what a shape encloses, on its own slice."""
    start, stop = corners(flat.region)
    if not (inside := _silhouette(flat, start, stop)).any():
        raise InputError("That shape encloses no voxel. Draw it around what is to change.")
    return Edit(inside, start, label)


def _pairs(flats: Sequence[Flat]) -> Iterator[tuple[int, int]]:
    """The places in `flats` of every two that show one object."""
    if not flats or flats[0].axis is None:
        return
    axes = np.array([flat.axis for flat in flats])
    starts, stops = np.array([corners(flat.region) for flat in flats]).swapaxes(0, 1)
    middles, halves = (starts + stops) / 2, (stops - starts) / 2
    for planes in itertools.combinations_with_replacement(np.unique(axes).tolist(), 2):
        is_across = np.isin(range(3), planes)
        these, those = (np.flatnonzero(axes == axis) for axis in planes)
        reach = halves[these][:, ~is_across].max(axis=1)
        near = KDTree(middles[those][:, ~is_across]).query_ball_point(middles[these][:, ~is_across], reach, np.inf)
        first, second = these.repeat([len(found) for found in near]), those[np.concatenate(near).astype(int)]
        apart = np.abs(middles[first] - middles[second])
        is_central = apart < np.minimum(halves[first], halves[second])
        is_met = apart < halves[first] + halves[second]
        is_same = np.where(is_across, ~is_met if planes[0] == planes[1] else is_met, is_central).all(axis=1)
        yield from zip(first[is_same].tolist(), second[is_same].tolist(), strict=True)


def _silhouette(flat: Flat, start: Array, stop: Array) -> Array:
    plane = [axis for axis in range(len(start)) if axis != flat.axis]
    inside: Array = grid_points_in_poly(tuple((stop - start)[plane]), (flat.vertices - start)[:, plane])
    return inside if flat.axis is None else np.expand_dims(inside, flat.axis)


def _ellipse_in(box: Array) -> Array:
    angles = np.linspace(0, 2 * np.pi, ELLIPSE_VERTICES, endpoint=False)[:, None]
    rim: Array = box.mean(axis=0) + (np.cos(angles) * (box[1] - box[0]) + np.sin(angles) * (box[3] - box[0])) / 2
    return rim
