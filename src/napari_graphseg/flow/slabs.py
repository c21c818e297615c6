"""A search from fresh roots on all cores: slabs are solved apart, then merged in pairs."""

import itertools
import math

import numpy as np

from ..grid import Array, Region, whole_region
from ..monitor import Monitor
from ..native import in_parallel
from .layout import Layout
from .network import ACTIVE, Network, queues
from .planting import enqueue_marked
from .search import finish

MIN_SLAB_THICKNESS = 8  # voxels
MIN_SHARED_VOXELS = 30_000
MIN_SLAB_ROOTS = 1500  # growing roots that are worth a thread
MAX_SAMPLED = 64  # voxels along each other axis, to find where the work is


def search_in_slabs(net: Network, layout: Layout, threads: int, monitor: Monitor, budget: float = math.inf) -> bool:
    """Work towards the maximum flow in a network that was just planted, and tell whether it is reached.

    It gives up when the search of a slab takes more than its share of `budget` steps. The flow stays valid even then,
    or when cancelled, but the forests do not.
    """
    # A long axis makes small seams, and an early one keeps the slabs apart in memory.
    axis = next(axis for axis, size in enumerate(layout.shape) if 2 * size >= max(layout.shape))
    marks = net.queued[layout.voxels].reshape(layout.shape).swapaxes(axis, 0)
    # Hubs tie all slabs together.
    borders = _borders(marks, threads if net.links is None else 1)
    seams = {border: _open_seam(net, layout, axis, border) for border in borders[1:-1]}
    plane_size, share = layout.size // layout.shape[axis], budget / (len(borders) - 1)

    def planes(start: int, stop: int) -> Region:
        whole = whole_region(layout.shape)
        return *whole[:axis], slice(start, stop), *whole[axis + 1 :]

    def solve_slab(start: int, stop: int, marked: Region) -> bool:
        own = slice(start * plane_size, stop * plane_size + layout.hub_count)
        part = net._replace(**queues(net.active.nodes[own], net.unsettled.nodes[own]))
        enqueue_marked(part, layout, marked, monitor)
        return finish(part, monitor, share)

    def merge(index: int) -> bool:
        start, border, stop = borders[index - 1 : index + 2]
        _close_seam(seams.pop(border))
        marks[border - 1 : border + 1] = ACTIVE
        return solve_slab(start, stop, planes(border - 1, border + 1))

    try:
        solved = in_parallel(lambda ends: solve_slab(*ends, planes(*ends)), itertools.pairwise(borders), threads)
        while all(solved) and len(borders) > 2:
            solved = in_parallel(merge, range(1, len(borders) - 1, 2), threads)
            borders = [*borders[:-1:2], borders[-1]]
        return all(solved)
    finally:
        for seam in seams.values():
            _close_seam(seam)


def _borders(marks: Array, threads: int) -> list[int]:
    """Where to divide the first axis so that each slab gets a like share of the growing roots."""
    length = len(marks)
    if threads == 1 or marks.size < MIN_SHARED_VOXELS:
        return [0, length]
    sample = marks[:, *(slice(None, None, max(1, size // MAX_SAMPLED)) for size in marks.shape[1:])]
    work = sample.reshape(length, -1).sum(axis=1, dtype=np.int64).cumsum()
    count = max(1, min(threads, int(work[-1]) * marks.size // sample.size // MIN_SLAB_ROOTS))
    borders = [0]
    for border in np.searchsorted(work, work[-1] * np.arange(1, count) / count).tolist():
        if min(border - borders[-1], length - border) >= MIN_SLAB_THICKNESS:
            borders.append(border)
    return [*borders, length]


def _open_seam(net: Network, layout: Layout, axis: int, border: int) -> list[tuple[Array, Array]]:
    """Take the capacity from the edges that cross a border, so that no search reaches over it."""
    seam = []
    for index, offset in enumerate(layout.offsets):
        if offset[axis]:
            crossing = layout.edges(net, index).swapaxes(axis, 0)[border - (offset[axis] > 0)]
            seam.append((crossing, crossing.copy()))
            crossing[:] = 0
    return seam


def _close_seam(seam: list[tuple[Array, Array]]) -> None:
    for crossing, residuals in seam:
        crossing[:] = residuals
