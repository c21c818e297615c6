"""Convolution in any number of dimensions, with the same bits on every processor.

Each output is summed in one fixed order, by separate multiplications and additions. A BLAS promises neither.
"""

import functools
import itertools
import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ..grid import Array
from ..native import kernel

LANES = 16  # voxels in a tile
ROWS = 4  # output channels in a tile; with LANES, this fills half the registers of AVX2 or NEON


class Convolution:
    """A layer with zero padding. `weight` is (outputs, inputs, *size), where size is 1 or 3 on every axis."""

    def __init__(self, weight: Array, bias: Array) -> None:
        self._outputs, self._border = len(weight), weight.shape[-1] // 2
        table = np.column_stack([bias, weight.reshape(len(weight), -1)]).astype(np.float32)
        table = np.pad(table, ((0, -len(table) % ROWS), (0, 0)))
        self._tiles = np.ascontiguousarray(table.reshape(-1, ROWS, table.shape[1]).transpose(0, 2, 1))

    def __call__(self, x: Array) -> Array:
        """(inputs, *shape) -> (outputs, *shape)"""
        channels, *shape = x.shape
        # One layer of zeros serves as the end of a line and as the start of the next.
        padded = (shape[0], *(size + self._border for size in shape[1:]))
        core, voxels = (slice(None), *map(slice, shape)), math.prod(padded)
        taps, halo = _taps(channels, padded, self._border)
        source = np.zeros(channels * (voxels + halo) + halo + LANES, np.float32)
        source[halo:-LANES].reshape(channels, -1)[:, :voxels].reshape(channels, *padded)[core] = x
        result = np.empty((len(self._tiles) * ROWS, voxels + -voxels % LANES), np.float32)
        _convolve(source, taps, self._tiles, result)
        return result[: self._outputs, :voxels].reshape(-1, *padded)[core]


@functools.lru_cache(maxsize=64)
def _taps(channels: int, padded: tuple[int, ...], border: int) -> tuple[Array, int]:
    """Where the first voxel's inputs lie in the flat source, and how many zeros part its channels."""
    strides = [math.prod(padded[axis + 1 :]) for axis in range(len(padded))]
    steps = np.array(list(itertools.product(range(2 * border + 1), repeat=len(padded)))) @ strides
    halo = border * sum(strides)
    return np.add.outer(np.arange(channels) * (math.prod(padded) + halo), steps).ravel(), halo


@kernel
def _convolve(source: Array, taps: Array, tiles: Array, result: Array) -> None:
    for voxel in range(0, result.shape[1], LANES):
        for tile in range(len(tiles)):
            _fill_tile(source[voxel:], taps, tiles[tile], result[tile * ROWS, voxel:], result.shape[1])


@intrinsic  # type: ignore[untyped-decorator]
def _fill_tile(_: Any, source: Any, taps: Any, weights: Any, result: Any, stride: Any) -> Any:
    """result[row * stride + lane] = weights[0, row] + sum over k of weights[1 + k, row] * source[taps[k] + lane]

    Written as vector instructions because numba's own loops do not keep the sums in registers. No bounds are checked.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        source, taps, weights, result = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args[:4], arguments[:4], strict=True)
        )
        vector, index = ir.VectorType(ir.FloatType(), LANES), arguments[4].type

        def lanes(array: Any, start: Any) -> Any:
            return builder.bitcast(builder.gep(array.data, [start]), vector.as_pointer())

        def weight(tap: Any, row: int) -> Any:
            value = builder.load(builder.gep(weights.data, [builder.add(builder.mul(tap, index(ROWS)), index(row))]))
            first = builder.insert_element(vector(None), value, index(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

        sums = [cgutils.alloca_once_value(builder, weight(index(0), row)) for row in range(ROWS)]
        with cgutils.for_range(builder, taps.nitems) as loop:
            values = builder.load(lanes(source, builder.load(builder.gep(taps.data, [loop.index]))), align=4)
            for row, total in enumerate(sums):
                product = builder.fmul(values, weight(builder.add(loop.index, index(1)), row))
                builder.store(builder.fadd(builder.load(total), product), total)
        for row, total in enumerate(sums):
            builder.store(builder.load(total), lanes(result, builder.mul(arguments[4], index(row))), align=4)

    return types.void(source, taps, weights, result, stride), emit
