"""The iterations on a block's voxels and the edges between them."""

import functools
import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from ...grid import Array, Offset, Region, extent
from ...native import in_parallel, kernel, pointers
from ..layout import Layout, flat_strides, streaming_threads
from ..network import Network
from .lanes import LANES, add, fraction, load, maximum, minimum, repeat, store, subtract
from .rounding import HALF_RANGE, Rounding, rounded

# The share of a height's last change that is added to it once more. It damps ripples, but needs a shorter step.
EXTRAPOLATION = 0.04
# At iteration t, the heights lose LEAK / (t + LEAK_DELAY) of themselves.
LEAK, LEAK_DELAY = 0.6, 4
TILE = 2048  # cells that go through several iterations while they are in the cache


class Cells(NamedTuple):
    """A block's voxels in flat order, between two margins. All arrays are int16.

    Attributes:
        base: what the excess would be if no edge had any forward residual left.
        pressure: the height, extrapolated and multiplied by the step.
        forward, total: (offsets, cells) each edge's forward residual, and the sum of its two residuals.
    """

    base: Array
    height: Array
    pressure: Array
    forward: Array
    total: Array
    strides: tuple[int, ...]


class Span(NamedTuple):
    """A range of cells. With each iteration, each of its ends moves by its slope, -1, 0 or 1, times the margin."""

    start: int
    start_slope: int
    stop: int
    stop_slope: int


def bytes_a_voxel(layout: Layout) -> int:
    return 2 * (3 + 2 * len(layout.offsets))


def leak_at(iteration: Any) -> Any:
    return LEAK / (iteration + LEAK_DELAY)


def whole_vectors(cells: int) -> int:
    return -(-cells // LANES) * LANES


class BlockEdges:
    """A rounded copy of a region of the grid, without the edges that leave it."""

    def __init__(self, net: Network, layout: Layout, region: Region, rounding: Rounding, threads: int) -> None:
        self._net, self._layout, self._rounding, self._shape = net, layout, rounding, extent(region)
        self.excess = net.excess[layout.voxels].reshape(layout.shape)[region]
        self.runs = layout.runs(region)
        strides = tuple(flat_strides(layout.offsets, self._shape))
        self.margin = whole_vectors(max(strides))
        self.stop = self.margin + whole_vectors(math.prod(self._shape))
        # Links push on the voxels too, which takes some of the room for a stable step.
        self._step = _stable_step(tuple(layout.offsets), 0.98 if net.links is None else 0.91)
        self._planes = planes = _aligned_zeros(3 + 2 * len(strides), self.stop + self.margin)
        self.cells = Cells(planes[0], planes[1], planes[2], planes[3 : -len(strides)], planes[-len(strides) :], strides)
        in_parallel(self._copy, [None, *range(len(strides))], streaming_threads(self.cells.total.size, threads))
        for forward, stride in zip(self.cells.forward, strides, strict=True):
            self.cells.base[:] -= forward
            self.cells.base[stride:] += forward[:-stride]

    def voxels(self, plane: Array) -> Array:
        """A row of cells in the region's shape."""
        return plane[self.margin :][: self.excess.size].reshape(self._shape)

    def iterate(self, span: Span, leaks: Array) -> None:
        """An iteration for each leak, which is an int16 in units of 2⁻¹⁶."""
        _iterate(self.cells, *span, self.margin, leaks, self._step, int(self._step * EXTRAPOLATION))

    def send_flow(self) -> None:
        """Send the flow that was found through the network itself. The copy is of no use afterwards."""
        length = self._planes.shape[1]
        if self.excess.itemsize == 4:
            inflow = self._planes[1:3].reshape(-1).view(np.int32)
            inflow[:] = 0
        else:
            inflow = np.zeros(length, self.excess.dtype)
        for index, stride in enumerate(self.cells.strides):
            _send_flow(*self._edges(index), self._net.excess, inflow[self.margin + stride :])
        self.excess += self.voxels(inflow)

    def _copy(self, index: int | None) -> None:
        """Copy the edges along one offset or, given None, the excess."""
        if index is None:
            scaled = self.voxels(self._planes[1:3].reshape(-1).view(np.float32))
            np.multiply(self.excess, self._rounding.scale, out=scaled, dtype=np.float32)
            np.rint(
                scaled.clip(-HALF_RANGE, HALF_RANGE, out=scaled), out=self.voxels(self.cells.base), casting="unsafe"
            )
            scaled[...] = 0
            return
        _copy_residuals(*self._edges(index))
        for axis, move in enumerate(self._layout.offsets[index]):
            for plane in (self.cells.forward[index], self.cells.total[index]) if move else ():
                self.voxels(plane).swapaxes(axis, 0)[-1 if move > 0 else 0] = 0

    def _edges(self, index: int) -> tuple[Array, Array, int, Array, Array, np.float32, np.float32]:
        """What both kernels need to know of the edges along one offset."""
        pairs = self._layout.pairs(self._net, index, 0, self._layout.length)
        forward, total = self.cells.forward[index, self.margin :], self.cells.total[index, self.margin :]
        return pairs, *self.runs, forward, total, self._rounding.scale, self._rounding.limits[index]


@functools.cache
def _stable_step(offsets: tuple[Offset, ...], share: float) -> int:
    """A share of the longest step at which no ripple grows, in 2⁻¹⁶. The Laplacian's largest eigenvalue sets that."""
    angles = np.array(list(itertools.product(np.arange(12) * np.pi / 6, repeat=len(offsets[0]))))
    eigenvalue = (2 - 2 * np.cos(angles @ np.transpose(offsets))).sum(axis=1).max()
    return int(min(2**15 - 1, 2**16 * share * 4 / (1 + 2 * EXTRAPOLATION) / eigenvalue))


def _aligned_zeros(rows: int, length: int) -> Array:
    """int16 rows whose vectors do not straddle cache lines."""
    memory = np.zeros(rows * length + LANES, np.int16)
    return memory[-memory.ctypes.data // 2 % LANES :][: rows * length].reshape(rows, length)


@kernel
def _copy_residuals(
    all_pairs: Array, starts: Array, width: int, forwards: Array, totals: Array, scale: np.float32, limit: np.float32
) -> None:
    pairs, forward, total = pointers(all_pairs), pointers(forwards), pointers(totals)
    for run in range(starts.size):
        start = starts[run]
        for column in range(width):
            arc, cell = 2 * (start + column), run * width + column
            ahead, back = rounded(pairs[arc], scale, limit), rounded(pairs[arc + 1], scale, limit)
            forward[cell], total[cell] = ahead, ahead + back


@kernel
def _send_flow(
    all_pairs: Array,
    starts: Array,
    width: int,
    forwards: Array,
    totals: Array,
    scale: np.float32,
    limit: np.float32,
    excesses: Array,
    inflows: Array,
) -> None:
    """Take each edge's flow from its tail, and note it in `inflows`: its head may be in another thread's block."""
    pairs, forward, total = pointers(all_pairs), pointers(forwards), pointers(totals)
    excess, inflow = pointers(excesses), pointers(inflows)
    integer, unit = excesses.dtype.type, np.float32(1) / scale
    for run in range(starts.size):
        start = starts[run]
        for column in range(width):
            arc, cell = 2 * (start + column), run * width + column
            ahead, back = pairs[arc], pairs[arc + 1]
            sent = np.int32((rounded(ahead, scale, limit) - forward[cell]) * (total[cell] > 0))
            amount = max(integer(-back), min(integer(np.rint(np.float32(sent) * unit)), integer(ahead)))
            pairs[arc], pairs[arc + 1] = ahead - amount, back + amount
            excess[start + column] -= amount
            inflow[cell] += amount


@kernel
def _iterate(
    arrays: Cells,
    start: int,
    start_slope: int,
    stop: int,
    stop_slope: int,
    margin: int,
    leaks: Array,
    step_size: int,
    extra_step: int,
) -> None:
    """A tile goes through all the iterations at once, and moves back by a margin with each, to where all is ready."""
    cells, length = pointers(arrays), arrays.height.size
    zero, gain, extra_gain = repeat(0), repeat(step_size), repeat(extra_step)
    for tile in range(start, stop + 2 * leaks.size * margin, TILE):
        for iteration in range(leaks.size):
            leak, lag = repeat(leaks[iteration]), iteration * margin
            first, last = start + start_slope * lag, stop + stop_slope * lag
            for cell in range(max(first, tile - lag), min(last, tile - lag + TILE), LANES):
                excess = load(cells.base, cell)
                for index in range(len(cells.strides)):
                    edge = index * length + cell
                    leaving, arriving = load(cells.forward, edge), load(cells.forward, edge - cells.strides[index])
                    excess = add(excess, subtract(leaving, arriving))
                before = load(cells.height, cell)
                height = add(subtract(before, fraction(before, leak)), excess)
                store(cells.height, cell, height)
                store(cells.pressure, cell, add(fraction(height, gain), fraction(subtract(height, before), extra_gain)))
            # An edge needs the new pressure up to a margin ahead of it.
            first, last, lag = first - margin * (start_slope < 0), last - margin * (stop_slope < 0), lag + margin
            for cell in range(max(first, tile - lag), min(last, tile - lag + TILE), LANES):
                pressure = load(cells.pressure, cell)
                for index in range(len(cells.strides)):
                    edge = index * length + cell
                    rise = subtract(load(cells.pressure, cell + cells.strides[index]), pressure)
                    forward = maximum(add(load(cells.forward, edge), rise), zero)
                    store(cells.forward, edge, minimum(forward, load(cells.total, edge)))
