"""The residual network and its search forests, as flat arrays.

A node's `excess` is the cost of calling it background, less that of calling it object, after the flow so far. Every
mask's energy is its cut through `residual`, plus the excess that it leaves out and the deficit that it takes in, minus
all the positive excess. So minus the positive excess is a lower bound at any time, and it is the minimum once no
residual path leads from an excess to a deficit.

Nodes are flat voxel indices, then hubs, shifted by a margin so that no neighbour's index needs a check; an arc that
would leave the grid has no capacity. The two arcs of an edge lie side by side: the reverse of `arc` is `arc ^ 1`.
"""

from typing import Any, NamedTuple

import numpy as np

from ..grid import Array
from ..native import step

ACTIVE, UNSETTLED = 1, 2  # bits of `queued`
HEAD, TAIL, COUNT, CAPACITY = range(4)  # a queue's `cursor`
SCANNED, SLOT, SOURCE_CEILING, SINK_CEILING, SUPPLY_CHANGE = range(5)  # `registers`
FOREST_BYTES = 14  # what `forests` takes for each node of a plain grid


class Queue(NamedTuple):
    """A ring of nodes, first in first out."""

    nodes: Array
    cursor: Array


class Links(NamedTuple):
    """The arcs to and from hubs, grouped by node. A node's links take the slots after its grid arcs."""

    first: Array
    neighbour: Array
    arc: Array
    back_slot: Array


class Network(NamedTuple):
    """Everything that a search reads and writes.

    Attributes:
        label: empty while there are no forests. Positive in the forest that grows from excesses, negative in the one
            that grows from deficits, and zero in neither. Its size rises strictly from a root to the leaves.
        parent: the slot of the arc to the parent, plus one. Zero or less without one: negated, it is the last parent's.
        grid_slots: as long as a node has grid arcs. A tuple's length is known when compiling, so loops over it unroll.
        stride, base: a grid slot's neighbour is `node + stride[slot]` and its arc `2 * node + base[slot]`.
        active: nodes whose arcs may lead out of their forest.
        unsettled: nodes that have lost their parent or hold excess that does not suit their forest.
    """

    residual: Array
    excess: Array
    label: Array
    parent: Array
    queued: Array
    grid_slots: tuple[int, ...]
    stride: Array
    base: Array
    links: Links | None
    active: Queue
    unsettled: Queue
    registers: Array


@step
def _link_count(links: Links | None, node: int) -> int:
    if links is not None:
        return int(links.first[node + 1] - links.first[node])
    return 0


@step
def degree(net: Network, node: int) -> int:
    return len(net.grid_slots) + _link_count(net.links, node)


@step
def _arc_at(net: Network, links: Links | None, node: int, slot: int) -> tuple[int, int, int]:
    if links is not None:  # noqa: SIM102  (numba drops this branch from plain grids only if it stands alone)
        if slot >= len(net.grid_slots):
            link = links.first[node] + slot - len(net.grid_slots)
            return np.intp(links.neighbour[link]), links.arc[link], np.intp(links.back_slot[link])  # type: ignore[return-value]
    return node + net.stride[slot], 2 * node + net.base[slot], slot ^ 1


@step
def arc_at(net: Network, node: int, slot: int) -> tuple[int, int, int]:
    """The neighbour in this slot, the arc to it, and the neighbour's slot that leads back."""
    return _arc_at(net, net.links, node, slot)


@step
def _append(net: Network, queue: Queue, bit: int, node: int) -> None:
    if not net.queued[node] & bit:
        net.queued[node] |= bit
        tail = queue.cursor[TAIL]
        queue.nodes[tail] = node
        queue.cursor[TAIL] = tail + 1 if tail + 1 < queue.cursor[CAPACITY] else 0
        queue.cursor[COUNT] += 1


@step
def activate(net: Network, node: int) -> None:
    _append(net, net.active, ACTIVE, node)


@step
def unsettle(net: Network, node: int) -> None:
    _append(net, net.unsettled, UNSETTLED, node)


@step
def take(net: Network, queue: Queue, bit: int) -> int:
    head = queue.cursor[HEAD]
    node: int = np.intp(queue.nodes[head])  # type: ignore[assignment]
    queue.cursor[HEAD] = head + 1 if head + 1 < queue.cursor[CAPACITY] else 0
    queue.cursor[COUNT] -= 1
    net.queued[node] &= ~bit
    return node


@step
def add_excess(net: Network, node: int, amount: int) -> None:
    before = net.excess[node]
    net.excess[node] = before + amount
    net.registers[SUPPLY_CHANGE] += max(before + amount, 0) - max(before, 0)


@step
def nudge(net: Network, node: int, amount: int) -> None:
    """Lower a node's unary by `amount`. The next search mends the flow."""
    add_excess(net, node, amount)
    unsettle(net, node)


def queues(active: Array, unsettled: Array) -> dict[str, Any]:
    """The fields of a `Network` that each concurrent search needs for itself, given the queues' storage."""
    first, second = (Queue(ring, np.array([0, 0, 0, ring.size], np.int64)) for ring in (active, unsettled))
    return {"active": first, "unsettled": second, "registers": np.zeros(SUPPLY_CHANGE + 1, np.int64)}


def forests(length: int, *, has_links: bool) -> dict[str, Any]:
    """The fields of a `Network` that only a search uses, with every node free. Of length 0, they take no memory."""
    return {
        "label": np.zeros(length, np.int32),
        "parent": np.zeros(length, np.int32 if has_links else np.int8),
        "queued": np.zeros(length, np.uint8),
        **queues(*np.empty((2, length), np.int32)),
    }
