"""Maximum flow by incremental breadth-first search with excesses, after Goldberg et al. (ESA 2015).

One forest grows from the excesses (side +1) and one from the deficits (side -1). Where they touch, flow crosses, and
the debt that this leaves on either side travels to a root. What cannot get there becomes a root of the other forest.

Any change of excess is mended the same way, which is how flow is reused. When both queues are empty, the positive
forest is everything that an excess can still reach: the smallest minimiser.
"""

import math

from ..grid import Array
from ..monitor import Monitor
from ..native import kernel, lowest_bit, pointers, step
from .network import (
    ACTIVE,
    COUNT,
    SCANNED,
    SINK_CEILING,
    SLOT,
    SOURCE_CEILING,
    UNSETTLED,
    Network,
    activate,
    add_excess,
    arc_at,
    degree,
    nudge,
    take,
    unsettle,
)

# A candidate parent is one integer, its level above its slot, so that the best is found without a branch.
SLOT_BITS = 30
NO_PARENT = 1 << 62
STEPS_BETWEEN_CHECKS = 50_000
ARCS_A_STEP = 8  # looking at so many takes about as long as one step along a path


@step
def _side(value: int) -> int:
    return 1 if value > 0 else -1


@step
def _feeding(arc: int, side: int) -> int:
    """Of a node's arc to its parent and the reverse, the one that carries flow between the node and its root."""
    return arc ^ int(side > 0)


@step
def _ceiling(net: Network, side: int) -> int:
    """The level that this forest had reached where flow last crossed."""
    return int(net.registers[SOURCE_CEILING if side > 0 else SINK_CEILING])


@step
def _push(net: Network, arc: int, amount: int) -> None:
    net.residual[arc] -= amount
    net.residual[arc ^ 1] += amount


@step
def _orphan(net: Network, node: int) -> None:
    net.parent[node] = -net.parent[node]
    unsettle(net, node)


@step
def _candidate(net: Network, node: int, slot: int, side: int) -> int:
    neighbour, arc, _ = arc_at(net, node, slot)
    level: int = net.label[neighbour] * side
    usable = (level > 0) & (net.residual[_feeding(arc, side)] > 0)
    return level << SLOT_BITS | slot if usable else NO_PARENT


@step
def _best_parent(net: Network, node: int, side: int) -> int:
    grid, slots, best = len(net.grid_slots), degree(net, node), NO_PARENT
    for slot in range(grid):
        best = min(best, _candidate(net, node, slot, side))
    # A hub has too many links to try each time: go on from the last parent, and stop at the first that will do.
    slot = max(grid, -net.parent[node])
    for _ in range(grid, slots):
        if best >> SLOT_BITS < net.label[node] * side:
            break
        slot = slot if slot < slots else grid
        best = min(best, _candidate(net, node, slot, side))
        slot += 1
    return best


@step
def _is_child(net: Network, node: int, slot: int) -> bool:
    neighbour, _, back_slot = arc_at(net, node, slot)
    return bool(net.parent[neighbour] == back_slot + 1)


@step
def _orphan_children(net: Network, node: int) -> None:
    children = 0
    for slot in range(len(net.grid_slots)):
        children |= _is_child(net, node, slot) << slot
    while children:
        _orphan(net, node + net.stride[lowest_bit(children)])
        children &= children - 1
    for slot in range(len(net.grid_slots), degree(net, node)):
        if _is_child(net, node, slot):
            _orphan(net, arc_at(net, node, slot)[0])


@step
def _adopt(net: Network, node: int, side: int) -> bool:
    """Find an orphan a parent, at a higher level if it must be, or else take it out of its forest."""
    best = _best_parent(net, node, side)
    level = best >> SLOT_BITS
    if level >= net.label[node] * side:
        _orphan_children(net, node)
        # Without a ceiling, a subtree that is cut off from every root would climb for ever.
        if level >= _ceiling(net, side):
            net.label[node] = 0
            for slot in range(degree(net, node) if best != NO_PARENT else 0):
                if _candidate(net, node, slot, side) != NO_PARENT:
                    activate(net, arc_at(net, node, slot)[0])
            return False
        net.label[node] = (level + 1) * side
    net.parent[node] = (best & ((1 << SLOT_BITS) - 1)) + 1
    return True


@step
def _pass_debt(net: Network, node: int, side: int, debt: int) -> int:
    """Move a node's debt towards its root, leaving behind what an arc cannot carry. Returns the steps taken."""
    steps = 0
    add_excess(net, node, debt * side)
    while net.parent[node] > 0:
        neighbour, arc, _ = arc_at(net, node, net.parent[node] - 1)
        arc = _feeding(arc, side)
        if net.residual[arc] <= debt:
            add_excess(net, node, (net.residual[arc] - debt) * side)
            debt = net.residual[arc]
            _orphan(net, node)
        _push(net, arc, debt)
        node = neighbour
        steps += 1
    nudge(net, node, -debt * side)
    return steps


@step
def _settle(net: Network, node: int) -> int:
    """Give a node the place that its excess calls for. Returns the work done."""
    excess = net.excess[node]
    if net.label[node] != 0:
        side = _side(net.label[node])
        if excess * side > 0:
            net.parent[node] = 0
            return 1
        if net.parent[node] > 0:
            return 1 + (_pass_debt(net, node, side, -excess * side) if excess else 0)
        if _adopt(net, node, side):
            return degree(net, node) // ARCS_A_STEP + 1 + (_pass_debt(net, node, side, -excess * side) if excess else 0)
    if excess != 0:
        net.label[node] = _side(excess) * max(1, _ceiling(net, _side(excess)))
        activate(net, node)
    return degree(net, node) // ARCS_A_STEP + 1


@step
def _bottleneck(net: Network, node: int, side: int, amount: int) -> int:
    """How much of `amount` the way from a node to its root can carry."""
    while net.parent[node] > 0:
        node, arc, _ = arc_at(net, node, net.parent[node] - 1)
        amount = min(amount, net.residual[_feeding(arc, side)])
    return int(min(amount, net.excess[node] * side))


@step
def _cross(net: Network, tail: int, head: int, arc: int) -> None:
    """Send flow over an arc from the positive forest to the negative one.

    It sends what the wider side can carry, which saves many small crossings. That side then clears its debt and the
    other clears at least one unit, so the total excess falls and the search ends.
    """
    amount = _bottleneck(net, tail, 1, net.residual[arc])
    if amount < net.residual[arc]:
        amount = max(amount, _bottleneck(net, head, -1, net.residual[arc]))
    _push(net, arc, amount)
    nudge(net, head, amount)
    nudge(net, tail, -amount)
    net.registers[SOURCE_CEILING] = net.label[tail] + 1
    net.registers[SINK_CEILING] = 1 - net.label[head]


@step
def _grow(net: Network, node: int) -> int:
    """Claim the free neighbours of the node being scanned, and return the arcs seen. A crossing pauses the scan."""
    label, first_slot = net.label[node], net.registers[SLOT]
    side = _side(label)
    for slot in range(first_slot, degree(net, node) if label else 0):
        neighbour, arc, back_slot = arc_at(net, node, slot)
        arc = _feeding(arc ^ 1, side)
        if (net.label[neighbour] * side <= 0) & (net.residual[arc] > 0):
            if net.label[neighbour] != 0:
                net.registers[SLOT] = slot
                tail, head = (node, neighbour) if side > 0 else (neighbour, node)
                _cross(net, tail, head, arc)
                return int(slot - first_slot)
            net.label[neighbour] = label + side
            net.parent[neighbour] = back_slot + 1
            activate(net, neighbour)
    net.registers[SCANNED] = 0
    return int(degree(net, node) - first_slot)


@kernel
def search(network: Network, budget: int) -> bool:
    """Work towards the maximum flow for about `budget` steps, and tell whether it is reached. Kernels may call it."""
    net = pointers(network)
    while budget > 0:
        if net.unsettled.cursor[COUNT]:
            budget -= _settle(net, take(net, net.unsettled, UNSETTLED))
            continue
        if not net.registers[SCANNED]:
            if not net.active.cursor[COUNT]:
                return True
            net.registers[SCANNED] = take(net, net.active, ACTIVE)
            net.registers[SLOT] = 0
        budget -= 1 + _grow(net, net.registers[SCANNED]) // (2 * ARCS_A_STEP)
    return False


def finish(net: Network, monitor: Monitor, budget: float = math.inf) -> bool:
    """`search`, with checks for cancelling."""
    while budget > 0:
        if search(net, int(min(budget, STEPS_BETWEEN_CHECKS))):
            return True
        budget -= STEPS_BETWEEN_CHECKS
        monitor.check()
    return False


@kernel
def nudge_all(network: Network, nodes: Array, amounts: Array) -> None:
    net = pointers(network)
    for index in range(nodes.size):
        nudge(net, nodes[index], amounts[index])
