"""Divides the grid into blocks, shares them among threads, and iterates on each for as long as that pays."""

import functools
import itertools
import math
import threading

import numpy as np

from ...grid import Array, Region
from ...monitor import Monitor
from ...native import in_parallel
from ..layout import Layout
from ..network import FOREST_BYTES, Network
from .edges import BlockEdges, Span, bytes_a_voxel, leak_at, whole_vectors
from .links import BYTES_A_LINK, LINK_COST, LINK_PERIOD, BlockLinks
from .rounding import Rounding, rounding_for

# No flow passes between blocks, so larger ones leave less to the search. But they should fit the processor's cache.
MAX_BLOCK_BYTES = 24_000_000
# The copies take no more memory than the search's forests will, or than this.
SPARE_BYTES = 10_000_000
# Where a volume's blocks need this many iterations on average, flow travels far: a second set spans their borders.
FAR_ITERATIONS = 50
# A block iterates in rounds that grow by this factor.
FIRST_ROUND, ROUND_GROWTH, MAX_ITERATIONS = 8, 1.4, 2000
# It stops when a smaller share of its voxels changes side in an iteration. In a volume, the search's paths are shorter.
SETTLED_PLANE, SETTLED_VOLUME = 1.3e-4, 7e-4
MAX_DEPTH = 32  # iterations between checks for cancelling
MIN_SLAB_MARGINS, MIN_SLAB_CELLS = 2 * LINK_PERIOD + 1, 40_000  # what is worth a thread


def diffuse(net: Network, layout: Layout, threads: int, monitor: Monitor) -> None:
    """Bring the flow near its maximum. The forests are not kept up. A cancelled flow stays valid."""
    rounding = rounding_for(net, layout)
    if rounding is None:
        return
    copy_bytes = layout.size * bytes_a_voxel(layout) + BYTES_A_LINK * layout.link_count
    spare_bytes = max(SPARE_BYTES, FOREST_BYTES * layout.size)
    borders = _borders(layout.shape, copy_bytes / min(spare_bytes, MAX_BLOCK_BYTES))
    count = math.prod(len(axis) - 1 for axis in borders)
    at_once = max(1, min(threads, count, spare_bytes * count // copy_bytes))
    is_volume = sum(size > 1 for size in layout.shape) == 3
    settled = SETTLED_VOLUME if is_volume else SETTLED_PLANE
    settled *= 1 + LINK_COST * layout.link_count / layout.size
    hub_lock = threading.Lock()

    def settle(hub_excess: Array, region: Region) -> int:
        """Returns the work done, in iterations times voxels."""
        monitor.check()
        block = Block(net, layout, region, rounding, hub_excess, threads // at_once)
        block.settle(settled, monitor)
        block.edges.send_flow()
        if block.links is not None:
            inflow = block.links.send_flow()
            with hub_lock:
                net.excess[layout.hubs] += inflow
        return block.iterations * block.edges.excess.size

    def settle_all(borders: list[list[int]]) -> int:
        regions = itertools.product(*(itertools.starmap(slice, itertools.pairwise(axis)) for axis in borders))
        return sum(in_parallel(functools.partial(settle, net.excess[layout.hubs].copy()), regions, at_once))

    work = settle_all(borders)
    if is_volume and count > 1 and work >= FAR_ITERATIONS * layout.size:
        settle_all([_staggered(axis) for axis in borders])


def _borders(shape: tuple[int, ...], count: float) -> list[list[int]]:
    """Where to divide each axis, its ends included, for at least `count` blocks that are near to cubes."""
    parts = [1] * len(shape)
    while math.prod(parts) < min(count, math.prod(shape)):
        parts[max(range(len(shape)), key=lambda axis: shape[axis] / parts[axis])] += 1
    return [[size * index // n for index in range(n + 1)] for size, n in zip(shape, parts, strict=True)]


def _staggered(borders: list[int]) -> list[int]:
    """Borders halfway between these, so that each inner one of these lies within a block."""
    if len(borders) == 2:
        return borders
    return sorted({0, *((start + stop) // 2 for start, stop in itertools.pairwise(borders)), borders[-1]})


class Block:
    """The iterations on one region. Their outcome does not depend on `threads`.

    Each thread takes a slab. It cannot see its neighbours' progress, so with each iteration it gives up a margin at
    each seam. The wedges that this leaves are filled in afterwards.
    """

    def __init__(
        self, net: Network, layout: Layout, region: Region, rounding: Rounding, hub_excess: Array, threads: int
    ) -> None:
        self.edges = edges = BlockEdges(net, layout, region, rounding, threads)
        self.links = None if net.links is None else BlockLinks(net, net.links, layout, edges, rounding, hub_excess)
        self.iterations = 0
        margin, length = edges.margin, edges.stop - edges.margin
        work = length + (0 if self.links is None else self.links.count)
        count = max(1, min(threads, length // (MIN_SLAB_MARGINS * margin), work // MIN_SLAB_CELLS))
        seams = [margin + whole_vectors(length * index // count) for index in range(1, count)]
        starts = [(margin, 0), *((seam, 1) for seam in seams)]
        stops = [*((seam, -1) for seam in seams), (edges.stop, 0)]
        self._slabs = [Span(*start, *stop) for start, stop in zip(starts, stops, strict=True)]
        self._wedges = [Span(seam, -1, seam, 1) for seam in seams]
        # With fewer wedges than threads, they must stay a small part of the work.
        self._depth = min(MAX_DEPTH, length // count // (3 * margin)) if seams else MAX_DEPTH

    def settle(self, share: float, monitor: Monitor) -> None:
        """Iterate until no more than this share of the voxels changes side in an iteration."""
        before, count = self.edges.excess > 0, FIRST_ROUND
        while self.iterations < MAX_ITERATIONS:
            self.advance(count, monitor)
            after = self.edges.voxels(self.edges.cells.height) > 0
            if np.count_nonzero(np.not_equal(before, after, out=before)) <= share * count * after.size:
                return
            before, count = after, max(FIRST_ROUND, int(self.iterations * (ROUND_GROWTH - 1)))

    def advance(self, count: int, monitor: Monitor) -> None:
        passes = -(-count // (self._depth if self.links is None else LINK_PERIOD))
        leaks = (2**16 * leak_at(self.iterations + np.arange(count))).astype(np.int16)
        for index in range(passes):
            monitor.check()
            self._pass(leaks[count * index // passes : count * (index + 1) // passes])

    def _pass(self, leaks: Array) -> None:
        def iterate_slab(slab: Span) -> Array | int:
            inflow = 0 if self.links is None else self.links.iterate(slab)
            self.edges.iterate(slab, leaks)
            return inflow

        inflows = in_parallel(iterate_slab, self._slabs, len(self._slabs))
        in_parallel(lambda wedge: self.edges.iterate(wedge, leaks), self._wedges, len(self._slabs))
        self.iterations += len(leaks)
        if self.links is not None:
            self.links.move_hubs(sum(inflows), self.iterations, len(leaks))
