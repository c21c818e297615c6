"""Passes that stream through a network's arrays, to fill it and to start its search.

`pairs` is always the residuals of one offset: forward and backward for each voxel in turn.
"""

import math

import numpy as np

from ..grid import Array
from ..native import kernel, pointers, step
from .network import Links, Network, activate, arc_at, degree, nudge


@kernel
def add_capacity(pairs: Array, weights: Array, forward: int, backward: int) -> None:
    """Add each weight to its edge's forward arc, its backward arc or both; the two factors are 0 or 1."""
    for edge in range(weights.size):
        pairs[2 * edge] += forward * weights[edge]
        pairs[2 * edge + 1] += backward * weights[edge]


@kernel
def group_links(links: Links, tails: Array, first_arc: int, grid_slots: int) -> None:
    """Sort the arcs by their tails, by counting. `links.first` starts as zeros."""
    rank = np.empty(tails.size, np.int32)
    for arc, tail in enumerate(tails):
        rank[arc] = links.first[tail + 1]
        links.first[tail + 1] += 1
    for node in range(1, links.first.size):
        links.first[node] += links.first[node - 1]
    for arc, tail in enumerate(tails):
        link = links.first[tail] + rank[arc]
        links.neighbour[link], links.arc[link] = tails[arc ^ 1], first_arc + arc
        links.back_slot[link] = grid_slots + rank[arc ^ 1]


@step
def _offer(excess: Array, pairs: Array, offered: Array, edge: int, stride: int) -> None:
    offered[edge] = flow = max(-pairs[2 * edge + 1], min(excess[edge], pairs[2 * edge]))
    excess[edge] -= flow
    excess[edge + stride] += flow


@step
def _take_back(excess: Array, pairs: Array, offered: Array, edge: int, stride: int) -> None:
    flow = offered[edge]
    unused = max(min(flow, 0), min(excess[edge + stride], max(flow, 0)))
    excess[edge + stride] -= unused
    excess[edge] += unused
    pairs[2 * edge] -= flow - unused
    pairs[2 * edge + 1] += flow - unused


@kernel
def balance_lines(all_pairs: Array, all_excess: Array, scratch: Array, stride: int) -> None:
    """Cancel all the excess that straight lines along one offset can, for a few nanoseconds a voxel.

    Each voxel offers what it has to the next; then, from the far end, whatever cancelled nothing is taken back.
    """
    pairs, excess, offered = pointers(all_pairs), pointers(all_excess), pointers(scratch)
    edges = all_excess.size - stride
    if stride == 1:
        for edge in range(edges):
            _offer(excess, pairs, offered, edge, 1)
        for edge in range(edges - 1, -1, -1):
            _take_back(excess, pairs, offered, edge, 1)
        return
    # Edges less than a stride apart are on different lines, so such a run can be vectorised.
    for stop in range(edges % stride, edges + 1, stride):
        for edge in range(max(0, stop - stride), stop):
            _offer(excess, pairs, offered, edge, stride)
    for stop in range(edges, 0, -stride):
        for edge in range(max(0, stop - stride), stop):
            _take_back(excess, pairs, offered, edge, stride)


@step
def _offer_to_hub(net: Network, hub: int, slot: int, side: int) -> int:
    """How much of a member's excess (side 1) or deficit (side -1) its link can carry."""
    member, arc, _ = arc_at(net, hub, slot)
    return int(max(0, min(side * net.excess[member], net.residual[arc ^ int(side > 0)])))


@kernel
def balance_hubs(network: Network, first: int, last: int) -> None:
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
def activate_links(network: Network, first: int, last: int) -> None:
    """Activate the roots whose forest can grow along a link of these hubs."""
    net = pointers(network)
    for hub in range(first, last):
        activate(net, hub)
        for slot in range(len(net.grid_slots), degree(net, hub) if net.label[hub] <= 0 else 0):
            member, arc, _ = arc_at(net, hub, slot)
            side = net.label[member]
            if side != net.label[hub] and net.residual[arc ^ int(side > 0)] > 0:
                activate(net, member)


@kernel
def plant_roots(label: Array, excess: Array) -> None:
    for node in range(label.size):
        label[node] = (excess[node] > 0) - (excess[node] < 0)


@kernel
def mark_frontier(frontier: Array, labels: Array, neighbours: Array, pairs: Array, backwards: bool) -> None:
    """Mark the roots whose forest can grow along one offset, or against it."""
    for node in range(frontier.size):
        forward, backward = pairs[2 * node] > 0, pairs[2 * node + 1] > 0
        leaves, enters = (backward, forward) if backwards else (forward, backward)
        label, other = labels[node], neighbours[node]
        frontier[node] |= ((label > 0) & (other <= 0) & leaves) | ((label < 0) & (other == 0) & enters)


@kernel
def activate_marked(network: Network, marks: Array, first_node: int, row_stride: int) -> None:
    """Activate the nodes marked in a block of rows that begins at `first_node`."""
    net = pointers(network)
    for row in range(marks.shape[0]):
        for column in range(marks.shape[1]):
            if marks[row, column]:
                activate(net, first_node + row * row_stride + column)


@kernel
def nudge_all(network: Network, nodes: Array, amounts: Array) -> None:
    net = pointers(network)
    for index in range(nodes.size):
        nudge(net, nodes[index], amounts[index])
