"""What a brush adds to the minimum of a solved graph, in some places or along its cheapest path.

After a maximum flow, the energy above its minimum is a sum of deficits and residual arcs, none negative. A mask that
holds some voxels pays their deficits. It also pays for any flow that they can send to other deficits, since it either
cuts that flow's route or holds its end. So the price of a set of voxels is the amount that it draws from each deficit.

Flow is sent along straight lines only, and each deficit on the way takes the same part whoever sends. So the routes
that end at one voxel have arc capacity of their own, and a share of a voxel's deficit stands for that share of them.
"""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ...flow.graph import GridGraph
from ...grid import Array
from ...native import kernel, pointers, step

MAX_TERM = 2**30  # a star's infinite terms are lowered to this, which can only loosen a bound
UNREACHED = 2**62
LONGEST_ROUTE = 16  # voxels
DEFICIT_PARTS = 3  # a route takes one part of a deficit: beside a flat wall, three of eight directions lead to it
MEMORY = 4  # a step pays only for what this many places before it have not paid
VOXELS_A_TURN = 400_000  # of brushes, priced between two chances to cancel
BLOCKED, OPEN, TARGET = range(3)


class _Meter(NamedTuple):
    """The graph's arrays (see `Network`), a brush, and scratch space.

    Attributes:
        shape, brush: always with three axes. The brush's offsets lie end to end.
        drawn: for each node, how much of its deficit is paid. Like `is_held`, it is all zero between two prices.
        touched: the nodes that have an entry in either.
    """

    residual: Array
    excess: Array
    label: Array
    stride: Array
    base: Array
    slots: int
    first_node: int
    shape: Array
    brush: Array
    brush_size: int
    drawn: Array
    is_held: Array
    touched: Array


class BrushLattice:
    """The places of a brush, as flat indices into the grid with a blocked margin of one voxel all round.

    Args:
        graph: solved. It must not change while this is in use.
        passable: where the brush may go.
        covered: where the graph's smallest minimiser holds it already.

    Attributes:
        faces: what a step along each axis, and back, adds to a place.
    """

    def __init__(self, graph: GridGraph, brush: Array, passable: Array, covered: Array) -> None:
        net, self._shape = graph.network, np.add(passable.shape, 2)
        self._strides = np.append(np.cumprod(self._shape[:0:-1])[::-1], 1)
        self.faces = np.concatenate([self._strides, -self._strides])
        self.brush, self.passable, self.covered = brush, np.pad(passable, 1).ravel(), np.pad(covered, 1).ravel()
        self.meter = _Meter(
            net.residual,
            net.excess,
            net.label,
            net.stride,
            net.base,
            len(net.stride),
            graph.layout.margin,
            np.array((1, 1, *passable.shape)[-3:]),
            # A missing axis has no margin, so its offset makes up for the one that the kernels take off.
            np.pad(brush, ((0, 0), (3 - passable.ndim, 0)), constant_values=1).ravel(),
            len(brush),
            np.zeros(len(net.excess), np.int64),
            np.zeros(len(net.excess), np.uint8),
            np.empty(len(net.excess), np.int64),
        )

    def places(self, voxels: Array) -> Array:
        places: Array = (voxels + 1) @ self._strides
        return places

    def voxels(self, places: Array) -> Array:
        voxels: Array = np.transpose(np.unravel_index(places, tuple(self._shape))) - 1
        return voxels

    def prices(self, stretches: Array) -> csr_array:
        """For each row of places, (n, length), what its brushes together draw from each of the graph's nodes."""
        amounts, nodes, starts = _prices(self.meter, np.ascontiguousarray(stretches))
        return csr_array((amounts, nodes, starts), shape=(len(stretches), len(self.meter.excess)))


class BrushSearch:
    """Dijkstra's search among a lattice's places, in which a step costs what it adds to the last few.

    The costs are estimates: a path that comes back to a voxel after many steps pays for it again.

    Attributes:
        starts: the sources that a path can leave by, or that are targets too.
        cost: of each place. It is final below `radius`, and elsewhere at least that.
        arrived: whether the search has ended at a target.
    """

    def __init__(self, lattice: BrushLattice, sources: Array, targets: Array) -> None:
        self._lattice, self._state = lattice, lattice.passable.astype(np.uint8)
        self._state[targets] *= TARGET
        sources = sources[lattice.passable[sources]]
        ends = sources[self._state[sources] == TARGET]
        self._state[sources] = BLOCKED
        self.starts = np.union1d(ends, sources[self._state[sources[:, None] + lattice.faces].any(axis=1)])
        self._state[ends] = TARGET
        self.cost, self._previous = np.full(len(self._state), UNREACHED), np.zeros(len(self._state), np.int64)
        self.radius, self.arrived, self._last = 0, False, 0

    def run(self, limit: float = UNREACHED, max_places: float = UNREACHED) -> Iterator[int]:
        """Search up to a target, a cost or a number of places, and yield 0 between turns."""
        lattice, turn = self._lattice, 1 + VOXELS_A_TURN // (MEMORY * len(self._lattice.brush) + 20)
        for first in range(0, len(self.starts), turn):
            starts = self.starts[first : first + turn]
            self.cost[starts] = lattice.prices(starts[:, None]).sum(axis=1)
            yield 0
        frontier, tree = self.starts, _Tree(self._state, lattice.covered, lattice.faces, self.cost, self._previous)
        while len(frontier) and not self.arrived and self.radius < limit and max_places > 0:
            count = max(turn, len(frontier) // 8)  # each turn builds its queue anew
            frontier, self._last = _search(lattice.meter, tree, frontier, count, int(min(limit, UNREACHED)))
            self.radius, self.arrived = int(self.cost[self._last]), self._state[self._last] == TARGET
            max_places -= count
            yield 0
        if not len(frontier) and not self.arrived:
            self.radius = UNREACHED

    def path(self) -> Array:
        """The places from a source to where the search ended."""
        backwards = [self._last]
        while self._previous[backwards[-1]]:
            backwards.append(self._previous[backwards[-1]])
        return np.array(backwards[::-1])


class _Tree(NamedTuple):
    state: Array
    covered: Array
    faces: Array
    cost: Array
    previous: Array


@step
def _deficit(meter: _Meter, node: int) -> int:
    return min(max(-int(meter.excess[node]), 0), MAX_TERM)


@step
def _hold(meter: _Meter, place: int, count: int) -> int:
    """Pay the deficits under the brush. Like `_send`, it takes and returns how many nodes are touched."""
    depth, height, width = meter.shape[0], meter.shape[1], meter.shape[2]
    plane, row, column = place // ((height + 2) * (width + 2)), place // (width + 2) % (height + 2), place % (width + 2)
    for index in range(0, 3 * meter.brush_size, 3):
        z, y, x = plane + meter.brush[index] - 1, row + meter.brush[index + 1] - 1, column + meter.brush[index + 2] - 1
        if 0 <= z < depth and 0 <= y < height and 0 <= x < width:
            node = meter.first_node + (z * height + y) * width + x
            if meter.label[node] <= 0 and not meter.is_held[node]:
                meter.is_held[node], meter.drawn[node], meter.touched[count] = 1, _deficit(meter, node), node
                count += 1
    return count


@step
def _send(meter: _Meter, node: int, slot: int, count: int) -> int:
    """Send flow from a held node in one direction, to the nearest deficits first."""
    left = MAX_TERM
    for _ in range(LONGEST_ROUTE):
        left = min(left, meter.residual[2 * node + meter.base[slot]])
        node += meter.stride[slot]
        if left == 0 or meter.is_held[node] or meter.label[node] > 0:
            break
        deficit = _deficit(meter, node)
        taken = min(left, (deficit + DEFICIT_PARTS - 1) // DEFICIT_PARTS)
        if taken > 0:
            if meter.drawn[node] == 0:
                meter.touched[count] = node
                count += 1
            meter.drawn[node], left = min(meter.drawn[node] + taken, deficit), left - taken
    return count


@step
def _draw(meter: _Meter, places: Array) -> int:
    """Fill `drawn` for the brushes at some places, and return how many nodes are touched."""
    held = 0
    for place in places:
        held = _hold(meter, place, held)
    count = held
    for index in range(held):
        for slot in range(meter.slots):
            count = _send(meter, meter.touched[index], slot, count)
    return count


@step
def _collect(meter: _Meter, index: int) -> int:
    """What was drawn from a touched node, whose scratch space is cleared."""
    node = meter.touched[index]
    amount, meter.drawn[node], meter.is_held[node] = meter.drawn[node], 0, 0
    return int(amount)


@step
def _price(meter: _Meter, places: Array) -> int:
    total = 0
    for index in range(_draw(meter, places)):
        total += _collect(meter, index)
    return total


@kernel
def _prices(arrays: _Meter, stretches: Array) -> tuple[Array, Array, Array]:
    amounts, nodes, starts = np.empty(0), np.empty(0, np.int32), np.zeros(len(stretches) + 1, np.int32)
    meter, size = pointers(arrays), 0
    for row in range(len(stretches)):
        count = _draw(meter, stretches[row])
        if size + count > len(nodes):
            amounts = np.concatenate((amounts, np.empty(size + count)))
            nodes = np.concatenate((nodes, np.empty(size + count, np.int32)))
        for index in range(count):
            amounts[size], nodes[size] = _collect(meter, index), meter.touched[index]
            size += amounts[size] > 0
        starts[row + 1] = size
    return amounts[:size], nodes[:size], starts


@kernel
def _search(arrays: _Meter, tree: _Tree, frontier: Array, count: int, limit: int) -> tuple[Array, int]:
    """Settle up to `count` more places. Returns the new frontier, and the last place that it came to."""
    meter, (state, covered, faces, cost, previous) = pointers(arrays), tree
    queue = [(cost[place], place) for place in frontier]
    heapq.heapify(queue)
    recent, last = np.empty(MEMORY + 1, np.int64), frontier[0]
    while queue and count:
        so_far, place = heapq.heappop(queue)
        if so_far > cost[place]:
            continue
        last, count = place, count - 1
        if state[place] == TARGET or so_far >= limit:
            queue.append((so_far, place))
            break
        state[place], recent[0], length, paid = BLOCKED, place, 1, -1
        while length < MEMORY and previous[recent[length - 1]]:
            recent[length] = previous[recent[length - 1]]
            length += 1
        for face in faces:
            other, total = place + face, so_far
            if state[other] == BLOCKED or cost[other] <= so_far:
                continue
            if not covered[other]:
                paid = _price(meter, recent[:length]) if paid < 0 else paid
                recent[length] = other
                total += max(_price(meter, recent[: length + 1]) - paid, 0)
            if total < cost[other]:
                cost[other], previous[other] = total, place
                heapq.heappush(queue, (total, other))
    return np.array([place for so_far, place in queue if so_far == cost[place]]), last
