"""The cheapest routes from one voxel: A* over tiles of evidence that are computed only when the search reaches them.

In a plane, a state is a voxel and one of four orientations. A route that turns off at a crossing must pass through
an orientation in which no filament runs there, so it keeps straight on unless turning saves a real detour.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ..errors import InputError
from ..grid import Array, neighbour_offsets
from ..monitor import Monitor
from ..native import kernel, step
from .evidence import Evidence
from .features import CENTRE, MASK, ORIENTATION

# A step costs its length times a toll of support ** -POWER. Support is 1 on a sure centreline. The rest of a filament
# gives some, since the middle of a fork or a bundle is never sure. So does background, so that a gap can be crossed.
POWER = 2
CENTRE_SUPPORT, MASK_SUPPORT, LEAST_SUPPORT = 0.75, 0.28, 0.08
# The toll is divided by the cubed chance of the state's orientation, which counts as 1 from SURE on.
SURE, LEAST_ALIGNMENT = 0.8, 0.1
# A change of orientation costs a bin of route, and this many for the difference in toll, which a smooth bend has not.
TURN = 5.0
STEPS_BETWEEN_CHECKS = 10_000
# Where no filament leads to the goal, the search would flood a ball around the start. After this many pauses, and one
# more for each so many bins between the clicks, it heads for the goal twice as greedily at each further one.
PATIENCE, BINS_A_PAUSE = 10, 10
MAX_STATES = 5 * 10**7
ARRIVED, PAUSED, TOO_DEAR = -1, -2, -3


class Route(NamedTuple):
    """`path` is (n, ndim) bins, each a neighbour of the last. `cost` is in finest voxels of sure centreline."""

    path: Array
    cost: float


class Reached(NamedTuple):
    """The states that a search has settled, a row each.

    `keys` name them alike in every search of one image. `parents` are rows, and a start is its own.
    """

    keys: Array
    bins: Array
    costs: Array
    parents: Array

    def path_to(self, row: int) -> Array:
        """The bins, (n, ndim), from the start to this state."""
        chain = [row]
        while (parent := self.parents[chain[-1]]) != chain[-1]:
            chain.append(parent)
        return _without_turns(self.bins[chain[::-1]])


class _Grid(NamedTuple):
    """In three axes. `slots` tells where each tile is stored, plus one."""

    shape: Array
    tile: Array
    spacing: Array
    layers: int
    steps: Array
    lengths: Array
    shortest: float
    slots: Array


class _States(NamedTuple):
    """Flat arrays over (slot, z, y, x, orientation), and each slot's first bin."""

    toll: Array
    cost: Array
    parent: Array
    is_settled: Array
    corner: Array


class _Queue(NamedTuple):
    """A binary heap of states. `size` holds one number."""

    keys: Array
    states: Array
    size: Array


def tolls(answer: Array) -> Array:
    """(*shape, orientations) from the network's channels, (channels, *shape)."""
    support = CENTRE_SUPPORT * expit(answer[CENTRE]) + MASK_SUPPORT * expit(answer[MASK]) + LEAST_SUPPORT
    toll: Array = np.minimum(support, 1)[None] ** -POWER
    if len(answer[ORIENTATION]):
        toll = toll / np.minimum((expit(answer[ORIENTATION]) / SURE) ** 3 + LEAST_ALIGNMENT, 1)
    return np.moveaxis(toll, 0, -1)


class RouteSearch:
    """A tree of cheapest routes from `start`, in bins.

    It grows only as far as each goal needs, and keeps what it has found for the next.
    """

    def __init__(self, evidence: Evidence, start: Array, monitor: Monitor) -> None:
        self._evidence, self._monitor, self._start = evidence, monitor, _in_3d(start)
        self._ndim, spacing = len(start), _in_3d(evidence.image.spacing, 1)
        shape, tile = _in_3d(evidence.image.shape, 1), _in_3d(evidence.tile_shape, 1)
        offsets = np.array(neighbour_offsets(self._ndim, self._ndim))
        steps, layers = _in_3d(np.concatenate([offsets, -offsets])), 4 if self._ndim == 2 else 1
        lengths, slots = np.linalg.norm(steps * spacing, axis=1), np.zeros(-(-shape // tile), np.int32)
        self._grid = _Grid(shape, tile, spacing, layers, steps, lengths, float(lengths.min()), slots)
        self._slot_size, self._used = int(tile.prod()) * layers, 0
        toll, cost, parent, is_settled = (
            np.empty(8 * self._slot_size, kind) for kind in (np.float32, float, np.int32, bool)
        )
        self._states = _States(toll, cost, parent, is_settled, np.empty((8, 3), int))
        self._queue = _Queue(np.zeros(layers), np.zeros(layers, np.int64), np.array([layers]))
        self._queue.states[:] = first = self._states_at(self._start)
        self._states.cost[first], self._states.parent[first] = 0, -1

    def route_to(self, goal: Array, ceiling: float = math.inf) -> Route | None:
        """The cheapest route to a bin, or None if that costs more than `ceiling`."""
        goal = _in_3d(goal)
        ends = self._states_at(goal)
        if not self._states.is_settled[ends].any() and not self._grow(goal, ceiling):
            return None
        costs = np.where(self._states.is_settled[ends], self._states.cost[ends], np.inf)
        return Route(self._path_to(ends[costs.argmin()]), float(costs.min())) if costs.min() <= ceiling else None

    def flood(self, goal: Array, ceiling: float) -> Reached:
        """Go on past the goal, over every route that might get there within `ceiling`."""
        while self._grow(_in_3d(goal), ceiling):
            pass
        return self.reached()

    def reached(self) -> Reached:
        states = np.flatnonzero(self._states.is_settled[: self._used * self._slot_size])
        bins, parents, layers = self._bins(states), self._states.parent[states], self._grid.layers
        keys = np.ravel_multi_index(tuple(bins.T), tuple(self._grid.shape)) * layers + states % layers
        rows = np.searchsorted(states, np.where(parents < 0, states, parents))
        return Reached(keys, bins[:, -self._ndim :], self._states.cost[states], rows)

    def _grow(self, goal: Array, ceiling: float) -> bool:
        patience = PATIENCE + np.linalg.norm(goal - self._start) / BINS_A_PAUSE
        haste, steps_left = 1.0, np.array([STEPS_BETWEEN_CHECKS])
        self._aim(goal, haste)
        while True:
            self._monitor.check()
            self._make_room(STEPS_BETWEEN_CHECKS)
            status = _settle(self._grid, self._states, self._queue, goal, haste, ceiling, steps_left)
            if status >= 0:
                self._load(np.array(np.unravel_index(status, self._grid.slots.shape)))
            elif status == PAUSED:
                steps_left[0], patience = STEPS_BETWEEN_CHECKS, patience - 1
                if patience < 0:
                    haste *= 2
                    self._aim(goal, haste)
            else:
                return status == ARRIVED

    def _make_room(self, steps: int) -> None:
        """In the queue, for the neighbours of so many more states."""
        room = self._queue.size[0] + steps * (len(self._grid.steps) + 2)
        if len(self._queue.keys) < room:
            keys, states, size = self._queue
            self._queue = _Queue(_extended(keys, 2 * room), _extended(states, 2 * room), size)

    def _path_to(self, state: int) -> Array:
        chain = [state]
        while (parent := self._states.parent[chain[-1]]) >= 0:
            chain.append(parent)
        return _without_turns(self._bins(np.array(chain[::-1]))[:, -self._ndim :])

    def _aim(self, goal: Array, haste: float) -> None:
        """Order the queue for this goal. `haste` weighs the distance left; above 1, routes may not be the cheapest."""
        states = self._queue.states[: self._queue.size[0]]
        left = np.linalg.norm((self._bins(states) - goal) * self._grid.spacing, axis=1)
        keys = self._states.cost[states] + haste * left
        order = np.argsort(keys, kind="stable")
        self._queue.keys[: len(states)], states[:] = keys[order], states[order]

    def _bins(self, states: Array) -> Array:
        slots, places = np.divmod(states, self._slot_size)
        offsets = np.unravel_index(places // self._grid.layers, tuple(self._grid.tile))
        bins: Array = self._states.corner[slots] + np.transpose(offsets)
        return bins

    def _states_at(self, place: Array) -> Array:
        index = place // self._grid.tile
        if not self._grid.slots[tuple(index)]:
            self._load(index)
        return np.arange(self._grid.layers) + _state(self._grid, *place)

    def _load(self, index: Array) -> None:
        if self._used * self._slot_size > MAX_STATES:
            raise InputError("No filament was found between two of the clicks. Add a click on it between them.")
        if self._used == len(self._states.corner):
            self._states = _States(*(_extended(array, 2 * len(array)) for array in self._states))
        states, own = self._states, slice(self._used * self._slot_size, (self._used + 1) * self._slot_size)
        toll = tolls(self._evidence.tile(tuple(index[-self._ndim :].tolist())))
        states.toll[own].reshape(*self._evidence.tile_shape, -1)[tuple(map(slice, toll.shape))] = toll
        states.cost[own], states.is_settled[own] = np.inf, False
        states.corner[self._used] = index * self._grid.tile
        self._grid.slots[tuple(index)] = self._used = self._used + 1


def _without_turns(path: Array) -> Array:
    """The bins of a chain of states, each once: a change of orientation stays in its bin."""
    moves: Array = path[np.append(True, np.diff(path, axis=0).any(axis=1))]
    return moves


def _in_3d(values: Array, fill: int = 0) -> Array:
    """Coordinates or sizes along the last axis, with `fill` put before those of a plane."""
    return np.concatenate([np.full((*values.shape[:-1], 3 - values.shape[-1]), fill, values.dtype), values], axis=-1)


def _extended(array: Array, length: int) -> Array:
    longer = np.empty((length, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer


@kernel
def _state(grid: _Grid, z: int, y: int, x: int) -> int:
    """The first state of a bin. If its tile is not loaded, -1 less the tile's flat index."""
    depth, height, width = grid.tile[0], grid.tile[1], grid.tile[2]
    a, b, c = z // depth, y // height, x // width
    if grid.slots[a, b, c] == 0:
        return int(-1 - ((a * grid.slots.shape[1] + b) * grid.slots.shape[2] + c))
    plane = (grid.slots[a, b, c] - 1) * depth + z % depth
    return int(((plane * height + y % height) * width + x % width) * grid.layers)


@step
def _push(queue: _Queue, key: float, state: int) -> None:
    place = queue.size[0]
    queue.size[0] += 1
    while place > 0 and queue.keys[(place - 1) >> 1] > key:
        above = (place - 1) >> 1
        queue.keys[place], queue.states[place], place = queue.keys[above], queue.states[above], above
    queue.keys[place], queue.states[place] = key, state


@step
def _pop(queue: _Queue) -> None:
    queue.size[0] -= 1
    size, place = queue.size[0], 0
    while 2 * place + 1 < size:
        below = 2 * place + 1
        below += below + 1 < size and queue.keys[below + 1] < queue.keys[below]
        if queue.keys[below] >= queue.keys[size]:
            break
        queue.keys[place], queue.states[place], place = queue.keys[below], queue.states[below], below
    queue.keys[place], queue.states[place] = queue.keys[size], queue.states[size]


@step
def _distance(grid: _Grid, goal: Array, z: int, y: int, x: int) -> float:
    a, b, c = (z - goal[0]) * grid.spacing[0], (y - goal[1]) * grid.spacing[1], (x - goal[2]) * grid.spacing[2]
    return math.sqrt(a * a + b * b + c * c)


@step
def _relax(states: _States, here: int, there: int, price: float) -> bool:
    cost = states.cost[here] + price
    if cost >= states.cost[there] or states.is_settled[there]:
        return False
    states.cost[there], states.parent[there] = cost, here
    return True


@kernel
def _settle(
    grid: _Grid, states: _States, queue: _Queue, goal: Array, haste: float, ceiling: float, steps_left: Array
) -> int:
    """Go on searching. Returns `ARRIVED`, `PAUSED`, `TOO_DEAR`, or the flat index of a tile that it needs.

    The queue must have room for the neighbours of `steps_left[0]` states.
    """
    depth, height, width, layers = grid.tile[0], grid.tile[1], grid.tile[2], grid.layers
    while steps_left[0] > 0:
        if queue.size[0] == 0:
            return TOO_DEAR
        here = queue.states[0]
        if states.is_settled[here]:
            _pop(queue)
            continue
        if queue.keys[0] > ceiling:
            return TOO_DEAR
        voxel, layer = divmod(here, layers)
        row, x = divmod(voxel, width)
        plane, y = divmod(row, height)
        slot, z = divmod(plane, depth)
        top, back, left = states.corner[slot, 0], states.corner[slot, 1], states.corner[slot, 2]
        key = queue.keys[0]
        _pop(queue)
        for index in range(len(grid.steps)):
            dz, dy, dx = grid.steps[index, 0], grid.steps[index, 1], grid.steps[index, 2]
            a, b, c = top + z + dz, back + y + dy, left + x + dx
            if not (0 <= a < grid.shape[0] and 0 <= b < grid.shape[1] and 0 <= c < grid.shape[2]):
                continue
            if 0 <= z + dz < depth and 0 <= y + dy < height and 0 <= x + dx < width:
                there = here + ((dz * height + dy) * width + dx) * layers
            else:
                there = _state(grid, a, b, c)
                if there < 0:
                    _push(queue, key, here)
                    return -1 - there
                there += layer
            if _relax(states, here, there, 0.5 * grid.lengths[index] * (states.toll[here] + states.toll[there])):
                _push(queue, states.cost[there] + haste * _distance(grid, goal, a, b, c), there)
        ahead = _distance(grid, goal, top + z, back + y, left + x)
        for turn in (1, layers - 1):
            there = here - layer + (layer + turn) % layers
            if _relax(states, here, there, grid.shortest * (1 + TURN * abs(states.toll[there] - states.toll[here]))):
                _push(queue, states.cost[there] + haste * ahead, there)
        states.is_settled[here] = True
        steps_left[0] -= 1
        if ahead == 0:
            return ARRIVED
    return PAUSED
