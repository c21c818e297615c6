"""The iterations on a block's links to hubs. They cost more than edges do, so they take fewer and longer steps."""

from typing import NamedTuple

import numpy as np

from ...grid import Array
from ...native import kernel, pointers
from ..layout import Layout
from ..network import Links, Network
from .edges import BlockEdges, Span, leak_at
from .rounding import Rounding, rounded

LINK_PERIOD = 6  # at most so many iterations on the edges for each one on the links
# The step of all a voxel's links together, times the period. Ripples grow above about 1.
LINK_STEP = 0.4
# A hub's height follows its excess as slowly as that of this many voxels would, for each of its links.
HUB_INERTIA = 0.5
MAX_HEIGHT = 2**15 - 1
LINK_COST = 2  # what a link adds to an iteration, in voxels
BATCH = 512  # links
BYTES_A_LINK = 14


class _Copies(NamedTuple):
    """For each link, in the order of the cells: its ends, its step in 2⁻¹⁶, and its residuals as `Cells` has them."""

    cell: Array
    hub: Array
    step: Array
    forward: Array
    total: Array


class BlockLinks:
    """A rounded copy of a block's links. Each hub brings the share of `hub_excess` that the block has of its links."""

    def __init__(
        self, net: Network, links: Links, layout: Layout, edges: BlockEdges, rounding: Rounding, hub_excess: Array
    ) -> None:
        self._edges, self._first_hub = edges, layout.voxels.stop
        starts, width = edges.runs
        count = int((links.first[starts + width] - links.first[starts]).sum())
        self.count = count
        self._copies = _Copies(*np.empty((2, count), np.int32), *np.empty((3, count), np.int16))
        self._arguments = net.residual, links, starts, width, self._copies, rounding.scale, rounding.link_limit
        degrees = np.zeros(layout.hub_count, np.int64)
        _copy_links(*self._arguments, edges.margin, self._first_hub, degrees)
        all_degrees = np.diff(links.first[self._first_hub : layout.hubs.stop + 1])
        self._excess = hub_excess * (rounding.scale * degrees / np.maximum(all_degrees, 1))
        self._gain = 1 / HUB_INERTIA / np.maximum(degrees, 1)
        self._height = np.zeros(layout.hub_count)
        self._all_excess = net.excess

    def iterate(self, span: Span) -> Array:
        """An iteration on the links of the span's cells. Returns what flowed into each hub."""
        first, last = np.searchsorted(self._copies.cell, np.array([span.start, span.stop], np.int32)).tolist()
        cells, inflow = self._edges.cells, np.zeros(len(self._height), np.int64)
        heights, batch = self._height.astype(np.int32), np.empty(BATCH, np.int32)
        _iterate(self._copies, first, last, cells.base, cells.height, heights, inflow, batch)
        return inflow

    def move_hubs(self, inflow: Array | int, iteration: int, count: int) -> None:
        """Catch up with the `count` iterations that ended at this one."""
        self._excess += inflow
        self._height *= 1 - count * leak_at(iteration + count)
        self._height += count * self._gain * self._excess
        self._height.clip(-MAX_HEIGHT, MAX_HEIGHT, out=self._height)

    def send_flow(self) -> Array:
        """Send the flow that was found out of the voxels. Returns what the hubs, which all blocks share, are to get."""
        inflow = np.zeros(len(self._height), self._all_excess.dtype)
        _send_flow(*self._arguments, self._all_excess, inflow)
        return inflow


@kernel
def _copy_links(
    residual: Array,
    links: Links,
    starts: Array,
    width: int,
    copies: _Copies,
    scale: np.float32,
    limit: np.float32,
    first_cell: int,
    first_hub: int,
    degrees: Array,
) -> None:
    cell, copy = first_cell, 0
    for start in starts:
        for node in range(start, start + width):
            first, last = links.first[node], links.first[node + 1]
            for link in range(first, last):
                arc, hub = links.arc[link], links.neighbour[link] - first_hub
                ahead, back = rounded(residual[arc], scale, limit), rounded(residual[arc + 1], scale, limit)
                copies.cell[copy], copies.hub[copy] = cell, hub
                copies.step[copy] = 2**16 * LINK_STEP / LINK_PERIOD / (last - first)
                copies.forward[copy], copies.total[copy] = ahead, ahead + back
                degrees[hub] += 1
                copy += 1
            cell += 1


@kernel
def _iterate(
    arrays: _Copies,
    first: int,
    last: int,
    bases: Array,
    heights: Array,
    hub_heights: Array,
    inflows: Array,
    batch: Array,
) -> None:
    """In three loops over each batch of links, so that the arithmetic is vectorised and nothing branches."""
    copies, base, height = pointers(arrays), pointers(bases), pointers(heights)
    hub_height, inflow, amounts = pointers(hub_heights), pointers(inflows), pointers(batch)
    for start in range(first, last, batch.size):
        count = min(batch.size, last - start)
        for index in range(count):
            amounts[index] = height[copies.cell[start + index]] - hub_height[copies.hub[start + index]]
        for index in range(count):
            forward, total = copies.forward[start + index], copies.total[start + index]
            push = np.int32(np.int32(amounts[index] * copies.step[start + index] + 2**15) >> 16)
            amounts[index] = amount = max(np.int32(forward - total), min(push, np.int32(forward)))
            copies.forward[start + index] = forward - amount
        for index in range(count):
            amount = amounts[index]
            base[copies.cell[start + index]] -= amount
            inflow[copies.hub[start + index]] += amount


@kernel
def _send_flow(
    residual: Array,
    links: Links,
    starts: Array,
    width: int,
    copies: _Copies,
    scale: np.float32,
    limit: np.float32,
    excess: Array,
    inflow: Array,
) -> None:
    copy, unit = 0, 1 / scale
    for start in starts:
        for node in range(start, start + width):
            for link in range(links.first[node], links.first[node + 1]):
                arc = links.arc[link]
                sent = rounded(residual[arc], scale, limit) - copies.forward[copy]
                amount = max(-residual[arc + 1], min(round(sent * unit), residual[arc]))
                residual[arc] -= amount
                residual[arc + 1] += amount
                excess[node] -= amount
                inflow[copies.hub[copy]] += amount
                copy += 1
