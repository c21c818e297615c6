"""Dijkstra's search from a root, which serves any number of goals.

It settles states in one order whatever it is asked, so a route never depends on the questions that came before.
"""

import math

import numpy as np

from ..grid import Array
from ..monitor import Monitor
from ..native import kernel
from .evidence import Evidence
from .route import ARRIVED, TOO_DEAR, Reached, RouteSearch, _in_3d, _Queue, _settle, _state, _States
from .soma import Soma

MOST_STATES = 12_000_000  # The flood ends for good when its tiles hold this many.
STEPS_A_TURN = 10_000  # A turn of work is this many states, or one tile.
CLEAR_TOLL = 3.0  # Up to here a state is on a centreline.
SOMA_TOLL = 4.0  # the most within a soma, so that all its filaments are about as near
# `spread` drops a route whose last WINDOW steps cost more than WIDEST_GAP bins of sure centreline.
WINDOW, WIDEST_GAP = 20, 900.0
ROUND = 100.0  # bins of sure centreline between those checks
WIDEST_SOMA = 3000.0  # the same unit: how far it looks for the first centreline
NOWHERE = np.full(3, -1)


class Flood(RouteSearch):
    """The cheapest routes from `start`, in bins."""

    def __init__(self, evidence: Evidence, start: Array, soma: Soma | None = None) -> None:
        self._soma = soma
        super().__init__(evidence, start, Monitor())
        self.is_full = False

    def advance(self, goal: Array | None, ceiling: float, monitor: Monitor, turns: float = math.inf) -> bool:
        """Go on until the goal or the ceiling is reached, or no more can be. False if the turns ran out first."""
        place = NOWHERE if goal is None else _in_3d(goal)
        while not self.is_full and (goal is None or self.cost_of(goal) == math.inf):
            monitor.check()
            if turns <= 0:
                return False
            turns -= 1
            self._make_room(STEPS_A_TURN)
            status = _settle(self._grid, self._states, self._queue, place, 0.0, ceiling, np.array([STEPS_A_TURN]))
            if status in (ARRIVED, TOO_DEAR):
                break
            if status >= 0:
                self.is_full = self._used * self._slot_size >= MOST_STATES
                self._load(np.array(np.unravel_index(status, self._grid.slots.shape)))
        return True

    def cost_of(self, goal: Array) -> float:
        """Infinite until the flood has reached that bin. It loads no tile, which would reorder equal routes."""
        state = self._cheapest(goal)
        return math.inf if state is None else float(self._states.cost[state])

    def path_to(self, goal: Array) -> Array:
        """The bins, (n, ndim), from the start to one that has been reached."""
        state = self._cheapest(goal)
        assert state is not None
        return self._path_to(state)

    def spread(self, monitor: Monitor) -> tuple[Reached, Array]:
        """Follow all filaments that lead on from the start, over short gaps. Returns the states and their tolls."""
        unit, ceiling, free = self._evidence.image.binning, 0.0, None
        while self._queue.size[0] and not self.is_full:
            ceiling = max(ceiling, self._queue.keys[0]) + ROUND * unit
            self.advance(None, ceiling, monitor)
            if free is None:  # The way out of a soma is no gap.
                settled = self._settled()
                costs = self._states.cost[settled[self._states.toll[settled] <= CLEAR_TOLL]]
                if not len(costs) and ceiling < WIDEST_SOMA * unit:
                    continue
                free = float(costs.min(initial=ceiling))
            _drop_strays(self._states, self._queue, free, WIDEST_GAP * unit)
        return self.reached(), self._states.toll[self._settled()]

    def _load(self, index: Array) -> None:
        super()._load(index)
        if self._soma is not None:
            states = np.arange((self._used - 1) * self._slot_size, self._used * self._slot_size)
            states = states[self._soma.holds(self._evidence.image, self._bins(states)[:, -self._ndim :])]
            self._states.toll[states] = np.minimum(self._states.toll[states], SOMA_TOLL)

    def _settled(self) -> Array:
        return np.flatnonzero(self._states.is_settled[: self._used * self._slot_size])

    def _cheapest(self, goal: Array) -> int | None:
        first = _state(self._grid, *_in_3d(goal))
        if first < 0:
            return None
        states = first + np.flatnonzero(self._states.is_settled[first : first + self._grid.layers])
        return int(states[self._states.cost[states].argmin()]) if len(states) else None


@kernel
def _drop_strays(states: _States, queue: _Queue, free: float, limit: float) -> None:
    """Take from the queue the routes that have lately cost more than `limit`. Costs up to `free` do not count."""
    count = 0
    for place in range(queue.size[0]):
        state = earlier = queue.states[place]
        if states.is_settled[state] or queue.keys[place] != states.cost[state]:
            continue
        for _ in range(WINDOW):
            if states.parent[earlier] >= 0:
                earlier = states.parent[earlier]
        if states.cost[state] - max(states.cost[earlier], free) > limit:
            states.cost[state] = np.inf  # Another route may still get there.
        else:
            queue.keys[count], queue.states[count] = queue.keys[place], state
            count += 1
    order = np.argsort(queue.keys[:count], kind="mergesort")
    queue.keys[:count], queue.states[:count], queue.size[0] = queue.keys[order], queue.states[order], count
