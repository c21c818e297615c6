"""Divides the grid into blocks, shares them among threads, and iterates on each for as long as that pays."""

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
from .links import BYTES_A_LINK, LINK_PERIOD, BlockLinks
from .rounding import Rounding, rounding_for

# No flow passes between blocks, so larger ones leave less to the search. But they should fit the processor's cache.
MAX_BLOCK_BYTES = 24_000_000
# The copies take no more memory than the search's forests will, or than this.
SPARE_BYTES = 10_000_000
# A block iterates in rounds that grow by this factor.
FIRST_ROUND, ROUND_GROWTH, MAX_ITERATIONS = 8, 1.4, 2000
# It stops when a smaller share of its voxels changes side in an iteration. In a volume, the search's paths are shorter.
SETTLED_PLANE, SETTLED_VOLUME = 1.3e-4, 7e-4
LINK_COST = 2  # by this factor, links make an iteration dearer beside the search
MAX_DEPTH = 32  # iterations between checks for cancelling
MIN_SLAB_MARGINS, MIN_SLAB_CELLS = 2 * LINK_PERIOD + 1, 40_000  # what is worth a thread


def diffuse(net: Network, layout: Layout, threads: int, monitor: Monitor) -> None:
    """Bring the flow near its maximum. The forests are not kept up. A cancelled flow stays valid."""
    rounding = rounding_for(net, layout)
    if rounding is None:
        return
    copy_bytes = layout.size * bytes_a_voxel(layout) + BYTES_A_LINK * (net.residual.size - layout.grid_arcs) // 2
    spare_bytes = max(SPARE_BYTES, FOREST_BYTES * layout.size)
    regions = _regions(layout.shape, copy_bytes / min(spare_bytes, MAX_BLOCK_BYTES))
    at_once = max(1, min(threads, len(regions), spare_bytes * len(regions) // copy_bytes))
    settled = SETTLED_VOLUME if sum(size > 1 for size in layout.shape) == 3 else SETTLED_PLANE
    if net.links is not None:
        settled *= LINK_COST
    hub_excess, hub_lock = net.excess[layout.hubs].copy(), threading.Lock()

    def settle(region: Region) -> None:
        monitor.check()
        block = Block(net, layout, region, rounding, hub_excess, threads // at_once)
        block.settle(settled, monitor)
        block.edges.send_flow()
        if block.links is not None:
            inflow = block.links.send_flow()
            with hub_lock:
                net.excess[layout.hubs] += inflow

    in_parallel(settle, regions, at_once)


def _regions(shape: tuple[int, ...], count: float) -> list[Region]:
    """At least `count` regions that tile the grid, as near to cubes as may be."""
    parts = [1] * len(shape)
    while math.prod(parts) < min(count, math.prod(shape)):
        parts[max(range(len(shape)), key=lambda axis: shape[axis] / parts[axis])] += 1
    axes = [[slice(size * i // n, size * (i + 1) // n) for i in range(n)] for size, n in zip(shape, parts, strict=True)]
    return list(itertools.product(*axes))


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
        count = max(1, min(threads, length // max(MIN_SLAB_MARGINS * margin, MIN_SLAB_CELLS)))
        seams = [margin + whole_vectors(length * index // count) for index in range(1, count)]
        starts, stops = (
            [(margin, 0), *((seam, 1) for seam in seams)],
            [*((seam, -1) for seam in seams), (edges.stop, 0)],
        )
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
