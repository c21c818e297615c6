"""Regions and neighbourhoods of a voxel grid, in any number of dimensions."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[Any]
Offset: TypeAlias = tuple[int, ...]
Region: TypeAlias = tuple[slice, ...]
Weights: TypeAlias = dict[Offset, Array]


class Sliceable(Protocol):
    """A NumPy, dask or zarr array, or anything else that a tuple of slices can crop."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, key: Any, /) -> Any: ...


def region_around(start: ArrayLike, stop: ArrayLike, margin: ArrayLike, shape: Sequence[int]) -> Region:
    """The half-open box from `start` to `stop`, grown by `margin` and clipped to `shape`. It may be empty."""
    low = np.clip(np.floor(np.subtract(start, margin)), 0, shape)
    high = np.clip(np.ceil(np.add(stop, margin)), low, shape)
    return tuple(slice(int(a), int(b)) for a, b in zip(low, high, strict=True))


def region_holding(points: Array, margin: ArrayLike, shape: Sequence[int]) -> Region:
    """The smallest region that holds the points, (n, ndim), grown by `margin` and clipped to `shape`."""
    return region_around(points.min(axis=0), points.max(axis=0) + 1, margin, shape)


def whole_region(shape: Sequence[int]) -> Region:
    return tuple(slice(0, size) for size in shape)


def corners(region: Region) -> tuple[Array, Array]:
    """The start and the stop of a region."""
    return np.array([s.start for s in region]), np.array([s.stop for s in region])


def extent(region: Region) -> tuple[int, ...]:
    return tuple(s.stop - s.start for s in region)


def enclosing(regions: Iterable[Region]) -> Region:
    """The smallest region that holds them all."""
    return tuple(slice(min(s.start for s in axis), max(s.stop for s in axis)) for axis in zip(*regions, strict=True))


def within(inner: Region, outer: Region) -> Region:
    """The part of `inner` that lies in `outer`, as slices of an array that was cropped to `outer`."""
    (start, stop), origin = corners(inner), corners(outer)[0]
    return region_around(start - origin, stop - origin, 0, extent(outer))


def placed(inner: Region, outer: Region) -> Region:
    """The inverse of `within`: from slices of an array that was cropped to `outer`, to slices of the whole."""
    return tuple(slice(own.start + span.start, own.stop + span.start) for own, span in zip(inner, outer, strict=True))


def bounding_region(mask: Array) -> Region:
    """The smallest region that holds the true voxels of `mask`, of which there must be one."""
    axes = range(mask.ndim)
    hits = [np.flatnonzero(mask.any(axis=tuple(other for other in axes if other != axis))) for axis in axes]
    return tuple(slice(int(hit[0]), int(hit[-1]) + 1) for hit in hits)


def face_connected(path: Array) -> tuple[Array, Array]:
    """A path of neighbours with its diagonal steps taken an axis at a time, and where its own voxels now are."""
    moves = (np.diff(path, axis=0)[:, :, None] * np.eye(path.shape[1], dtype=int)).reshape(-1, path.shape[1])
    stairs = np.concatenate([path[:1], path[0] + moves[moves.any(axis=1)].cumsum(axis=0)])
    return stairs, np.concatenate([[0], np.count_nonzero(np.diff(path, axis=0), axis=1).cumsum()])


def neighbour_offsets(ndim: int, reach: int) -> list[Offset]:
    """One of each pair of opposite offsets that cross at most `reach` axes."""
    steps = itertools.product((-1, 0, 1), repeat=ndim)
    return [step for step in steps if step > (0,) * ndim and np.count_nonzero(step) <= reach]


def face_offsets(ndim: int) -> list[Offset]:
    """A step forwards along each axis, then a step backwards along each."""
    return [tuple(sign * int(axis == other) for other in range(ndim)) for sign in (1, -1) for axis in range(ndim)]


def edge_ends(offset: Offset, shape: Sequence[int]) -> tuple[Region, Region]:
    """The voxels p that have a neighbour p + offset, and those neighbours."""
    here = tuple(slice(max(0, -step), max(0, size - max(0, step))) for step, size in zip(offset, shape, strict=True))
    there = tuple(slice(max(0, step), max(0, size - max(0, -step))) for step, size in zip(offset, shape, strict=True))
    return here, there
