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
BLOCK = 192  # voxels whose part of a weight's gradient is summed at once; their inputs stay in the nearest cache


class Convolution:
    """A layer with zero padding. `weight` is (outputs, inputs, *size), where size is 1 or 3 on every axis."""

    def __init__(self, weight: Array, bias: Array) -> None:
        self._outputs, self._border = len(weight), weight.shape[-1] // 2
        self._weight = np.asarray(weight, np.float32)
        # For each ROWS outputs, side by side: their biases, and then their weights for each input.
        self._tiles = np.zeros((-(-len(weight) // ROWS), 1 + weight[0].size, ROWS), np.float32)
        self._tiles[:, 0].flat[: len(weight)] = bias
        for row in range(ROWS):
            rows = self._weight[row::ROWS]
            self._tiles[: len(rows), 1:, row].reshape(rows.shape)[...] = rows

    def __call__(self, x: Array) -> Array:
        """(inputs, *shape) -> (outputs, *shape)"""
        channels, *shape = x.shape
        # One layer of zeros serves as the end of a line and as the start of the next.
        padded = (shape[0], *(size + self._border for size in shape[1:]))
        core, voxels = (slice(None), *map(slice, shape)), math.prod(padded)
        taps, halo = _taps(channels, padded, self._border)
        if len(taps) + 1 != self._tiles.shape[1]:
            raise ValueError(f"Weights of shape {self._weight.shape} do not fit an input of shape {x.shape}.")
        source = np.zeros(channels * (voxels + halo) + halo + LANES, np.float32)
        source[halo:-LANES].reshape(channels, -1)[:, :voxels].reshape(channels, *padded)[core] = x
        result = np.empty((len(self._tiles) * ROWS, voxels + -voxels % LANES), np.float32)
        _convolve(source, taps, self._tiles, result)
        return result[: self._outputs, :voxels].reshape(-1, *padded)[core]

    @functools.cached_property
    def transposed(self) -> "Convolution":
        """The layer that takes the gradient of this one's output to that of its input."""
        weight = np.flip(self._weight.swapaxes(0, 1), tuple(range(2, self._weight.ndim)))
        return Convolution(weight, np.zeros(len(weight)))

    def gradients(self, x: Array, slope: Array) -> tuple[Array, Array]:
        """Those of the weight and the bias, if `slope` is that of the output for the input `x`."""
        (channels, *shape), border = x.shape, self._border
        # With channels last, the inputs of a line of the filter lie side by side, and so can be the lanes of a tile.
        padded = (*(size + 2 * border for size in shape), channels)
        source = np.zeros(math.prod(padded) + LANES, np.float32)
        source[:-LANES].reshape(padded)[tuple(slice(border, border + size) for size in shape)] = np.moveaxis(x, 0, -1)
        places, lines = _places(padded, border)
        weight = np.zeros((self._outputs, len(lines), (2 * border + 1) * channels), np.float32)
        slope = np.ascontiguousarray(slope, np.float32).reshape(self._outputs, len(places))
        _correlate(source, places, lines, slope, weight)
        return np.moveaxis(weight.reshape(self._outputs, *self._weight.shape[2:], channels), -1, 1), slope.sum(axis=1)


@functools.lru_cache(maxsize=64)
def _taps(channels: int, padded: tuple[int, ...], border: int) -> tuple[Array, int]:
    """Where the first voxel's inputs lie in the flat source, and how many zeros part its channels."""
    strides = [math.prod(padded[axis + 1 :]) for axis in range(len(padded))]
    steps = np.array(list(itertools.product(range(2 * border + 1), repeat=len(padded)))) @ strides
    halo = border * sum(strides)
    return np.add.outer(np.arange(channels) * (math.prod(padded) + halo), steps).ravel(), halo


@functools.lru_cache(maxsize=64)
def _places(padded: tuple[int, ...], border: int) -> tuple[Array, Array]:
    """In a flat source with channels last: where each voxel's inputs begin, and each line of them from there."""
    starts = np.arange(0, math.prod(padded), padded[-1]).reshape(padded[:-1])
    voxels = starts[tuple(slice(size - 2 * border) for size in starts.shape)]
    return voxels.flatten(), starts[(slice(2 * border + 1),) * (starts.ndim - 1)][..., 0].flatten()


@kernel
def _correlate(source: Array, places: Array, lines: Array, slope: Array, result: Array) -> None:
    """result[output, line, k] += sum over voxels of slope[output, voxel] * source[places[voxel] + lines[line] + k]"""
    outputs, _, width = result.shape
    tiles = np.zeros((-(-outputs // ROWS), 1 + BLOCK, ROWS), np.float32)
    part = np.empty((len(tiles) * ROWS, width + -width % LANES), np.float32)
    for first in range(0, len(places), BLOCK):
        block = places[first : first + BLOCK]
        for output in range(outputs):
            values, tile = slope[output, first:], tiles[output // ROWS, 1:, output % ROWS]
            for voxel in range(len(block)):
                tile[voxel] = values[voxel]
        for line in range(len(lines)):
            _convolve(source[lines[line] :], block, tiles, part)
            for output in range(outputs):
                for k in range(width):
                    result[output, line, k] += part[output, k]


# result[output, voxel] = its bias + sum over k of its kth weight * source[taps[k] + voxel], a tile at a time.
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
