"""Fresh forests for a search: every node with an excess or a deficit is a root."""

import itertools
import math

import numpy as np

from ..grid import Array, Region
from ..monitor import Monitor
from ..native import kernel, pointers, step
from .chunks import CHUNK, chunks
from .layout import Layout
from .network import ACTIVE, Network, activate, arc_at, degree, forests


def planted(bare: Network, layout: Layout, threads: int, monitor: Monitor) -> Network:
    """The network with new forests. The roots that can grow are marked `ACTIVE`, but are not in the queue yet."""
    if bare.links is not None:
        link_starts = bare.links.first[layout.hubs]
        firsts = layout.hubs.start + np.searchsorted(link_starts, np.arange(0, bare.links.first[-1], CHUNK // 2))
        for first, last in itertools.pairwise([*np.unique(firsts).tolist(), layout.hubs.stop]):
            monitor.check()
            _balance_hubs(bare, first, last)
    net = bare._replace(**forests(layout.length, has_links=bare.links is not None))

    def plant(start: int, stop: int) -> None:
        monitor.check()
        excess, marks = net.excess[start:stop], net.queued[start:stop]
        np.sign(excess, out=net.label[start:stop], casting="unsafe")
        for index, stride in enumerate(layout.strides):
            ahead, behind = net.excess[start + stride : stop + stride], net.excess[start - stride : stop - stride]
            pairs, pairs_behind = (layout.pairs(net, index, start - shift, stop - shift) for shift in (0, stride))
            _mark_growing(marks, excess, ahead, pairs, behind, pairs_behind)
        if net.links is not None:
            _mark_growing_to_hubs(net, start, stop)

    layout.for_chunks(plant, threads)
    net.label[layout.hubs], net.queued[layout.hubs] = np.sign(net.excess[layout.hubs]), ACTIVE
    return net


def enqueue_marked(net: Network, layout: Layout, region: Region, monitor: Monitor) -> None:
    """Put the marked voxels of a region, and any marked hubs, into the queue of active nodes."""
    starts, width = layout.runs(region)
    runs_at_once = max(1, CHUNK // width)
    for run in range(0, len(starts), runs_at_once):
        for columns in chunks(width, monitor):
            _enqueue_marked(net, starts[run : run + runs_at_once] + columns.start, columns.stop - columns.start)
    if layout.hub_count:
        _enqueue_marked(net, np.array([layout.hubs.start]), layout.hub_count)


@step
def _offer_to_hub(net: Network, hub: int, slot: int, side: int) -> int:
    """How much of a member's excess (side 1) or deficit (side -1) its link can carry."""
    member, arc, _ = arc_at(net, hub, slot)
    return int(max(0, min(side * net.excess[member], net.residual[arc ^ int(side > 0)])))


@kernel
def _balance_hubs(network: Network, first: int, last: int) -> None:
    """Cancel what each hub and its members can among themselves, taking a like share from each member."""
    net = pointers(network)
    for hub in range(first, last):
        slots = range(len(net.grid_slots), degree(net, hub))
        supply = demand = 0
        for slot in slots:
            supply += _offer_to_hub(net, hub, slot, 1)
            demand += _offer_to_hub(net, hub, slot, -1)
        own = net.excess[hub]
        for side, offered, wanted in ((1, supply, demand - own), (-1, demand, supply + own)):
            share = min(1.0, max(0, wanted) / max(1, offered))
            for slot in slots:
                member, arc, _ = arc_at(net, hub, slot)
                offer = _offer_to_hub(net, hub, slot, side)
                flow = side * min(offer, math.ceil(share * offer))
                net.residual[arc] += flow
                net.residual[arc ^ 1] -= flow
                net.excess[member] -= flow
                net.excess[hub] += flow


@kernel
def _mark_growing(marks: Array, excess: Array, ahead: Array, pairs: Array, behind: Array, pairs_behind: Array) -> None:
    """Mark the roots that can grow along one offset or against it. Where the forests touch, the positive one grows."""
    for node in range(marks.size):
        own, after, before = excess[node], ahead[node], behind[node]
        gives = ((after <= 0) & (pairs[2 * node] > 0)) | ((before <= 0) & (pairs_behind[2 * node + 1] > 0))
        takes = ((after == 0) & (pairs[2 * node + 1] > 0)) | ((before == 0) & (pairs_behind[2 * node] > 0))
        marks[node] |= ACTIVE * (((own > 0) & gives) | ((own < 0) & takes))


@kernel
def _mark_growing_to_hubs(network: Network, start: int, stop: int) -> None:
    """Mark the roots that can grow into a free hub. A hub that is a root grows itself."""
    net = pointers(network)
    for node in range(start, stop):
        for slot in range(len(net.grid_slots), degree(net, node)):
            hub, arc, _ = arc_at(net, node, slot)
            is_open = net.residual[arc ^ int(net.excess[node] < 0)] > 0
            net.queued[node] |= ACTIVE * ((net.excess[node] != 0) & (net.excess[hub] == 0) & is_open)


@kernel
def _enqueue_marked(network: Network, starts: Array, width: int) -> None:
    net = pointers(network)
    for run in range(starts.size):
        for node in range(starts[run], starts[run] + width):
            if net.queued[node]:
                net.queued[node] = 0
                activate(net, node)
