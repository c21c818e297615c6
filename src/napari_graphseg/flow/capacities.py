"""Turns a caller's numbers into the narrowest integers that cannot overflow."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..grid import Array
from ..monitor import Monitor
from ..native import kernel
from .chunks import chunks

# An excess beyond this is clipped. It still outweighs all of its node's arcs, so the cut stays the same.
MAX_EXCESS = 2**62
# What all the arcs of one node may carry together. Larger weights are clipped, which is exact unless one is cut.
MAX_THROUGHPUT = 2**61
INFINITY = 2**200
# Floats are scaled by a power of two, so that the largest ordinary weight has this many bits.
FLOAT_BITS = 44
ORDINARY_FLOAT = 2.0**53


def as_numbers(values: ArrayLike, what: str, shape: tuple[int, ...] | None = None) -> Array:
    numbers = np.asarray(values)
    if numbers.dtype.kind not in "biuf":
        raise InputError(f"{what} must be real numbers of at most 64 bits, not {numbers.dtype}.")
    if numbers.dtype.kind == "f" and np.isnan(numbers).any():
        raise InputError(f"{what} holds NaN. Replace it with 0.")
    if shape is not None and numbers.shape != shape:
        if numbers.ndim:
            raise InputError(f"{what} has shape {numbers.shape}; give a single number or the shape {shape}.")
        numbers = np.full(shape, numbers)
    return np.asarray(numbers, numbers.dtype.newbyteorder("=") if numbers.dtype.kind != "b" else np.uint8, order="C")


def float_scale(unaries: list[Array], weights: list[Array], monitor: Monitor) -> float:
    """What to multiply by before rounding: 1 if all are integers."""
    if all(array.dtype.kind != "f" for array in (*unaries, *weights)):
        return 1.0
    largest = _largest_ordinary(weights, monitor) or _largest_ordinary(unaries, monitor) or 1.0
    return 2.0 ** min(FLOAT_BITS - math.frexp(largest)[1], 900)


def _largest_ordinary(arrays: Iterable[Array], monitor: Monitor) -> float:
    sizes = (np.abs(array.ravel()[part], dtype=float) for array in arrays for part in chunks(array.size, monitor))
    return max((float(size.max(initial=0, where=size < ORDINARY_FLOAT)) for size in sizes), default=0.0)


def exact(value: Any, scale: float) -> int:
    """One scaled number as a Python integer, however large."""
    if isinstance(value, int) and scale == 1:
        return value
    return round(max(-INFINITY, min(value * scale, INFINITY)))


def to_integers(values: Array, scale: float, limit: int, monitor: Monitor) -> tuple[Array, int, Array]:
    """Scale, round and clip to ±`limit`. Returns the integers, their largest size, and the flat places clipped."""
    clipped = [np.empty(0, np.intp)]
    fits_int64 = values.dtype.kind == "i" or (values.dtype.kind == "u" and values.itemsize < 8)
    if scale == 1 and fits_int64 and (size := _largest_size(values)) <= limit:
        return values, size, clipped[0]
    integers, size = np.empty(values.size, np.int64), 0
    for part in chunks(values.size, monitor):
        numbers = values.ravel()[part]
        if scale != 1 or values.dtype.kind == "f":
            with np.errstate(over="ignore"):
                numbers = np.rint(np.multiply(numbers, scale, dtype=float))
        above, below = numbers > limit, numbers < -limit
        integers[part] = np.where(above | below, 0, numbers)
        integers[part][above], integers[part][below] = limit, -limit
        clipped.append(part.start + np.flatnonzero(above | below))
        size = max(size, _largest_size(integers[part]))
    return integers.reshape(values.shape), size, np.concatenate(clipped)


def _largest_size(integers: Array) -> int:
    return max(-int(integers.min(initial=0)), int(integers.max(initial=0)))


def narrowest(largest_residual: int, largest_excess: int) -> tuple[type, type]:
    """The types of residuals and excesses. Less memory to walk through is most of the speed on large grids."""
    if max(largest_residual, largest_excess) >= 2**31:
        return np.int64, np.int64
    return np.int16 if largest_residual < 2**15 else np.int32, np.int32


def positive_sum(values: Array) -> int:
    """The exact sum of the positive values, however large."""
    high, low = _sum_halves(values)
    return (high << 32) + low


@kernel
def _sum_halves(values: Array) -> tuple[int, int]:
    high = low = 0
    for index in range(values.size):
        value = max(values[index], 0)
        high, low = high + (value >> 32), low + (value & 0xFFFFFFFF)
    return high, low
