"""A search from fresh roots on all cores: slabs are solved apart, then merged in pairs."""

import itertools
import math

import numpy as np

from ..grid import Array
from ..monitor import Monitor
from ..native import in_parallel
from .layout import MIN_PARALLEL_VOXELS, Layout
from .network import Network, queues
from .search import search
from .sweeps import activate_links, activate_marked, balance_hubs, balance_lines, mark_frontier, plant_roots

STEPS_BETWEEN_CHECKS = 100_000
MIN_SLAB_THICKNESS = 8  # voxels


def finish(net: Network, monitor: Monitor) -> None:
    while not search(net, STEPS_BETWEEN_CHECKS):
        monitor.check()


def solve_afresh(net: Network, rings: Array, layout: Layout, threads: int, monitor: Monitor) -> None:
    """Reach the maximum flow from the present one, whatever state the forests are in. A cancelled flow stays valid."""
    if net.links is not None:
        balance_hubs(net, layout.voxels.stop, layout.nodes.stop)
    frontier = _plant(net, rings.ravel().view(net.residual.dtype), layout, threads, monitor)
    if net.links is not None:
        # Hubs tie all slabs together.
        activate_marked(net, frontier[None], layout.margin, 0)
        activate_links(net, layout.voxels.stop, layout.nodes.stop)
        finish(net, monitor)
        return
    axis = int(np.argmax(layout.shape))
    planes = frontier.reshape(math.prod(layout.shape[:axis]), layout.shape[axis], -1)
    borders = _borders(planes, threads)
    seams = {border: _open_seam(net, layout, axis, border) for border in borders[1:-1]}

    def solve_slab(ends: tuple[int, int]) -> None:
        plane_size = layout.size // layout.shape[axis]
        part = net._replace(**queues(rings[:, ends[0] * plane_size : ends[1] * plane_size]))
        first_node, row_stride = layout.margin + ends[0] * planes.shape[2], planes[0].size
        activate_marked(part, planes[:, ends[0] : ends[1]].reshape(len(planes), -1), first_node, row_stride)
        finish(part, monitor)

    try:
        in_parallel(solve_slab, itertools.pairwise(borders), threads)
        while len(borders) > 2:
            planes[:] = False
            for border in borders[1:-1:2]:
                _close_seam(seams.pop(border))
                planes[:, border - 1 : border + 1] = True
            borders = [*borders[:-1:2], borders[-1]]
            in_parallel(solve_slab, itertools.pairwise(borders), threads)
    finally:
        for seam in seams.values():
            _close_seam(seam)


def _plant(net: Network, idle: Array, layout: Layout, threads: int, monitor: Monitor) -> Array:
    """Make every node with an excess or a deficit a root. Returns the voxels from which the forests can grow.

    `idle` is memory that may be overwritten, with room for a residual a voxel.
    """
    frontier = np.zeros(layout.size, bool)

    def balance(chunk: tuple[int, int]) -> None:
        start, stop = chunk
        scratch = idle[start - layout.margin : stop - layout.margin]
        for index, stride in enumerate(layout.strides):
            monitor.check()
            balance_lines(layout.pairs(net, index, start, stop), net.excess[start:stop], scratch, stride)
        plant_roots(net.label[start:stop], net.excess[start:stop])
        net.parent[start:stop] = net.queued[start:stop] = 0

    def mark(chunk: tuple[int, int]) -> None:
        start, stop = chunk
        marks, labels = frontier[start - layout.margin : stop - layout.margin], net.label[start:stop]
        monitor.check()
        for index, stride in enumerate(layout.strides):
            ahead, behind = net.label[start + stride : stop + stride], net.label[start - stride : stop - stride]
            mark_frontier(marks, labels, ahead, layout.pairs(net, index, start, stop), False)
            mark_frontier(marks, labels, behind, layout.pairs(net, index, start - stride, stop - stride), True)

    in_parallel(balance, layout.chunks(threads), threads)
    hubs = slice(layout.voxels.stop, layout.nodes.stop)
    net.label[hubs], net.parent[hubs], net.queued[hubs] = np.sign(net.excess[hubs]), 0, 0
    in_parallel(mark, layout.chunks(threads), threads)
    return frontier


def _borders(planes: Array, threads: int) -> list[int]:
    """Where to divide the grid so that each slab gets a like share of the frontier, which is where the work is."""
    length = planes.shape[1]
    if planes.size < MIN_PARALLEL_VOXELS:
        return [0, length]
    work = planes[:: max(1, len(planes) // 64), :, :: max(1, planes.shape[2] // 64)].sum(axis=(0, 2)).cumsum()
    borders = [0]
    for border in np.searchsorted(work, work[-1] * np.arange(1, threads) / threads).tolist():
        if min(border - borders[-1], length - border) >= MIN_SLAB_THICKNESS:
            borders.append(border)
    return [*borders, length]


def _open_seam(net: Network, layout: Layout, axis: int, border: int) -> list[tuple[Array, Array]]:
    """Take the capacity from the edges that cross a border, so that no search reaches over it."""
    seam = []
    for index, offset in enumerate(layout.offsets):
        if offset[axis]:
            crossing = np.moveaxis(layout.edges(net, index), axis, 0)[border - (offset[axis] > 0)]
            seam.append((crossing, crossing.copy()))
            crossing[:] = 0
    return seam


def _close_seam(seam: list[tuple[Array, Array]]) -> None:
    for crossing, residuals in seam:
        crossing[:] = residuals
