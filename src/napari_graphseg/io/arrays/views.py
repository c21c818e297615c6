"""Picking and arranging the axes of an array without reading it."""

import math
import string
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ...grid import Array, Region, extent

LARGEST_SAMPLED = 2**22  # Voxels that are read at once for a slice with steps.


def loaded(values: Any) -> Array:
    """`np.asarray` for any thread. dask's borrows napari's global cache, which breaks if two threads share it."""
    return np.asarray(values.compute(callbacks=()) if hasattr(values, "__dask_graph__") else values)


def view(data: Any, axes: str, wanted: Sequence[str], picks: Mapping[str, int]) -> Any:
    """`data`, whose axes have the letters `axes`, with the axes `wanted`. A lazy array stays lazy.

    An entry of `wanted` with several letters merges those axes, and one that `axes` lacks has length one.
    `picks` gives an index on each axis that is not wanted, and may give a shorter length for one that is.
    """
    if tuple(wanted) == tuple(axes) and not picks:
        return data
    lazy = _View(data, axes, wanted, picks)
    return lazy[...] if type(data) is np.ndarray else lazy


def reshaped(data: Any, shape: Sequence[int]) -> Any:
    """`data` with more or fewer axes of length one. A lazy array stays lazy."""
    if isinstance(data, np.ndarray):
        return data.reshape(shape)
    names = string.ascii_letters[: len(data.shape)]
    long = (name for name, size in zip(names, data.shape, strict=True) if size > 1)
    picks = {name: 0 for name, size in zip(names, data.shape, strict=True) if size == 1}
    return _View(data, names, [next(long) if size > 1 else "" for size in shape], picks)


def mapped(data: Any, dtype: Any, function: Callable[[Array], Array] = np.asarray) -> Any:
    """A function of each value, as `dtype`. An array on the disk stays there."""
    if type(data) is not np.ndarray:
        return LazyArray(data.shape, dtype, lambda region: function(loaded(data[region])))
    result = np.empty(data.shape, dtype)
    for index in np.ndindex(data.shape[:-2]):  # A plane at a time, as the function may work in a wider type.
        result[index] = function(data[index])
    return result


class LazyArray:
    """An array of which `read` gives any region that is asked for, as slices with a start, a stop and no step."""

    def __init__(self, shape: Sequence[int], dtype: Any, read: Callable[[Region], Array]) -> None:
        self.shape, self.dtype, self._read = tuple(shape), np.dtype(dtype), read
        self.ndim, self.size = len(self.shape), math.prod(self.shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[...], dtype)

    def __getitem__(self, key: Any) -> Array:
        """Takes integers, slices and an ellipsis."""
        chosen = [range(size)[part] for size, part in zip(self.shape, _each_axis(key, self.ndim), strict=True)]
        spans = [range(span, span + 1) if isinstance(span, int) else span for span in chosen]
        if not all(spans):
            return np.empty([len(span) for span in chosen if isinstance(span, range)], self.dtype)
        sample = self._sample(spans)
        return np.asarray(sample[tuple(0 if isinstance(span, int) else slice(None) for span in chosen)], self.dtype)

    def _sample(self, spans: list[range]) -> Array:
        """A thin sample of a large region is read in halves, so that the region is never in memory."""
        region = tuple(slice(min(span[0], span[-1]), max(span[0], span[-1]) + 1) for span in spans)
        if math.prod(extent(region)) <= max(LARGEST_SAMPLED, math.prod(map(len, spans))):
            return self._read(region)[tuple(slice(None, None, span.step) for span in spans)]
        axis = next(axis for axis, span in enumerate(spans) if len(span) > 1)
        span, middle = spans[axis], len(spans[axis]) // 2
        halves = ([*spans[:axis], half, *spans[axis + 1 :]] for half in (span[:middle], span[middle:]))
        return np.concatenate([self._sample(half).copy() for half in halves], axis)


def _each_axis(key: Any, ndim: int) -> list[Any]:
    """An index or a slice for every axis."""
    parts = list(key) if isinstance(key, tuple) else [key]
    gap = next((place for place, part in enumerate(parts) if part is Ellipsis), len(parts))
    parts[gap : gap + 1] = [slice(None)] * (ndim - sum(part is not Ellipsis for part in parts))
    return parts


class _View:
    """The lazy form of `view`. Unlike a `LazyArray`, it hands the steps of slices on to its data."""

    def __init__(self, data: Any, axes: str, wanted: Sequence[str], picks: Mapping[str, int]) -> None:
        self._data, self._axes = data, axes
        self._groups = ["".join(letter for letter in group if letter in axes) for group in wanted]
        self._sizes = dict(zip(axes, data.shape, strict=True)) | dict(picks)
        self.shape = tuple(math.prod(self._sizes[letter] for letter in group) for group in self._groups)
        self.ndim, self.size, self.dtype = len(self.shape), math.prod(self.shape), data.dtype

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[...], dtype)

    def __getitem__(self, key: Any) -> Array:
        """Takes integers, slices and an ellipsis."""
        parts = _each_axis(key, self.ndim)
        kept = "".join(self._groups)
        spans = {a: slice(size) if a in kept else slice(size, size + 1) for a, size in self._sizes.items()}
        for place, (group, part) in enumerate(zip(self._groups, parts, strict=True)):
            if len(group) == 1:
                chosen = range(self.shape[place])[part]
                if isinstance(chosen, int):
                    spans[group], parts[place] = slice(chosen, chosen + 1), 0
                elif chosen.step > 0:
                    spans[group], parts[place] = slice(chosen.start, chosen.stop, chosen.step), slice(None)
        crop = loaded(self._data[tuple(spans[letter] for letter in self._axes)])
        sizes = dict(zip(self._axes, crop.shape, strict=True))
        crop = np.moveaxis(crop, [self._axes.index(letter) for letter in kept], range(len(kept)))
        return np.asarray(crop.reshape([math.prod(sizes[a] for a in group) for group in self._groups])[tuple(parts)])
