"""A window that slides over the frames. All of it is solved, and its first frame is then finished."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..grid import Array
from .cells import Candidates, Cells
from .events import END, START, Events, border_costs, events_among, step_costs
from .habits import MEMORY, Habits, changes, drift, nearest_changes
from .rules import Rules
from .solver import Problem, Solution, solve

FRAMES = 5


class SolvedWindow(NamedTuple):
    """A solved window. Its `cells` are first the finished ones that may go on, then the candidates of each frame."""

    cells: Cells
    events: Events
    solution: Solution


class SlidingWindow:
    """Goes through the frames of `run`, forwards or backwards, and holds the candidates of `FRAMES` at a time."""

    def __init__(self, run: range, detect: Callable[[int], Candidates], rules: Rules) -> None:
        self._run, self._rules = run, rules
        self._coming, self._held = _steadied(map(detect, run)), deque[Candidates]()
        self._moves: Array | None = None

    def advance(self) -> Candidates:
        """Move on by a frame, and give the one that is now first."""
        if self._held:
            self._held.popleft()
        while len(self._held) < FRAMES and (candidates := next(self._coming, None)):
            self._held.append(candidates)
        return self._held[0]

    def solve(self, frame: int, finished: Cells) -> SolvedWindow:
        cells, count = Cells.join([finished, *(own.cells for own in self._held)]), len(finished.ids)
        ndim = cells.places.shape[1]
        if self._moves is None:
            likely = [own.cells.take(own.likely) for own in self._held]
            guess = np.vstack([nearest_changes(*pair) for pair in zip(likely, likely[1:] or likely, strict=False)])
            # Fast cells are often nearer to another than to themselves, so the guess is refined by a first solve.
            self._moves = self._changes(self._plan(frame, cells, count, Habits.of(guess, ndim)), len(cells.ids))
        plan = self._plan(frame, cells, count, Habits.of(self._moves, ndim))
        latest = self._changes(plan, count)
        self._moves = np.vstack([self._moves[max(len(self._moves) + len(latest) - MEMORY, 0) :], latest])
        return plan

    def _changes(self, plan: SolvedWindow, count: int) -> Array:
        """Of the chosen moves, from one frame to the next, of the first `count` cells."""
        rows, frames = plan.events.rows[plan.solution.events], plan.cells.frames
        rows = rows[(rows[:, 2] < 0) & (frames[rows[:, 1]] - frames[rows[:, 0]] == 1)]
        earlier, later = map(plan.cells.take, rows[rows[:, :2].min(axis=1) < count].T[:2])
        return changes(earlier if self._run.step > 0 else earlier._replace(velocities=later.velocities), later)

    def _plan(self, frame: int, cells: Cells, count: int, habits: Habits) -> SolvedWindow:
        way, is_finished = self._run.step, np.arange(len(cells.ids)) < count
        blocks = [sparse.csr_array((0, count)), *(own.overlaps for own in self._held)]
        overlaps = sparse.csr_array(sparse.block_diag(blocks))
        events = events_among(cells, is_finished, overlaps, habits)
        events = events.take(self._rules.allow(cells, events.rows, is_finished))
        self._steer(cells, count, events, habits)
        starts, ends = border_costs(cells, habits, START), border_costs(cells, habits, END)
        behind, ahead = (starts, ends)[::way]
        behind[is_finished | (cells.frames == self._run[0])] = 0
        ahead[cells.frames == frame + way * (len(self._held) - 1)] = 0
        is_forced = cells.ids != 0
        problem = Problem(np.where(is_forced, 0, cells.costs), starts, ends, is_forced, overlaps, events)
        return SolvedWindow(cells, events, solve(problem))

    def _steer(self, cells: Cells, count: int, events: Events, habits: Habits) -> None:
        """Links carry no ids, so a cell that is given again within the window is drawn towards that place."""
        here, there = events.rows.T[:2][:: self._run.step]
        given = count + np.flatnonzero(cells.ids[count:])
        ids, firsts = np.unique(cells.ids[given], return_index=True)
        steered = np.flatnonzero((here < count) & np.isin(cells.ids[here], ids) & (cells.ids[there] == 0))
        goals, there = given[firsts[np.searchsorted(ids, cells.ids[here[steered]])]], there[steered]
        frames = np.abs(cells.frames[goals] - cells.frames[there]).clip(1)
        events.costs[steered] += step_costs(cells.places[goals] - cells.places[there], frames * habits.step + 1)


def _steadied(frames: Iterator[Candidates]) -> Iterator[Candidates]:
    """With the drift of the view taken off their places."""
    last, offset = None, np.zeros(1)
    for candidates in frames:
        places = candidates.cells.places
        if len(likely := places[candidates.likely]):
            offset, last = offset if last is None else offset + drift(last, likely), likely
        yield candidates._replace(cells=candidates.cells._replace(places=places - offset))
