"""Linear filters that work on one axis at a time, in a fixed order of summation."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..grid import Array
from ..native import kernel


class _Filter(NamedTuple):
    """Output i is the sum over k of weights[i, k] * input[first[i] + k]."""

    first: Array
    weights: Array


def resample(values: Array, shape: Sequence[int]) -> Array:
    """The last axes of `values` at a new size, as float32: averaged where they shrink, interpolated where they grow."""
    axes = range(-len(shape), 0)
    shrinking = [axis for axis in axes if shape[axis] < values.shape[axis]]
    growing = [axis for axis in axes if shape[axis] > values.shape[axis]]
    # The last axis is the slow one to filter, so its turn comes when the array is smallest.
    for axis in shrinking + growing[::-1]:
        values = _apply(values, axis, _resizing(values.shape[axis], shape[axis]))
    return values.astype(np.float32, copy=False)


def spread(values: Array, sigma: float) -> Array:
    """Each value replaced by a Gaussian bell of that height, as float32."""
    for axis in range(-values.ndim, 0):
        values = _apply(values, axis, _bell(values.shape[axis], sigma))
    return values


def _window(centres: Array, radius: float, size: int) -> tuple[Array, Array]:
    """For each centre, the first of the inputs within `radius` and the distances to them."""
    width = min(math.ceil(2 * radius), size)
    first = (np.floor(centres - radius) + 1).clip(0, size - width).astype(np.intp)
    return first, np.abs(first[:, None] + np.arange(width) - centres[:, None])


@functools.lru_cache(maxsize=512)
def _resizing(old: int, new: int) -> _Filter:
    radius = (max(old / new, 1) + 1) / 2
    first, distances = _window((np.arange(new) + 0.5) * old / new - 0.5, radius, old)
    weights = (radius - distances).clip(0, 1)
    return _Filter(first, (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32))


@functools.lru_cache(maxsize=64)
def _bell(size: int, sigma: float) -> _Filter:
    first, distances = _window(np.arange(size), math.ceil(3 * sigma) + 0.5, size)
    return _Filter(first, np.exp(-0.5 * (distances / sigma) ** 2).astype(np.float32))


def _apply(values: Array, axis: int, along: _Filter) -> Array:
    before, (size, *after) = values.shape[:axis], values.shape[axis:]
    source = np.require(values, np.float32, ["C", "W"]).reshape(-1, size, math.prod(after))
    result = np.zeros((len(source), len(along.first), source.shape[2]), np.float32)
    _filter_middle_axis(source, along.first, along.weights, result)
    return result.reshape(*before, -1, *after)


@kernel
def _filter_middle_axis(source: Array, first: Array, weights: Array, result: Array) -> None:
    for block in range(len(source)):
        for i in range(len(first)):
            start = np.uintp(first[i])
            if source.shape[2] == 1:
                total = np.float32(0)
                for k in range(weights.shape[1]):
                    total += weights[i, k] * source[block, start + np.uintp(k), 0]
                result[block, i, 0] = total
                continue
            for k in range(weights.shape[1]):
                weight, row = weights[i, k], start + np.uintp(k)
                for j in range(source.shape[2]):
                    result[block, i, j] += weight * source[block, row, j]
