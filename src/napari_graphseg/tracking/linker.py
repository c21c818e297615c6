"""Finishing frames: the choices of each window become ids, masks and links."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np
from scipy.special import expit

from ..grid import Array
from ..monitor import Monitor
from ..series.propagation import advance
from .cells import SIZE, Candidates
from .events import LONGEST_GAP
from .lineage import Link, TrackedFrame
from .rules import Rules
from .window import SlidingWindow, SolvedWindow

SUPPORT = 2.0  # nats that a candidate's odds gain from lying on a track
CARRIED = 0.3  # the probability stated for a cell that no candidate showed
SWELLING = 0.25  # of the logarithm of a cell's size, beyond which it may have taken in a missing neighbour


class Names:
    """Hands out ids: that of an earlier run where it is free, else a new one."""

    def __init__(self, rules: Rules, first: int) -> None:
        self._rules, self._new, self.used = rules, itertools.count(first), set[int]()

    def take(self, former: int, frame: int) -> int:
        first, last = self._rules.span(former)
        # A daughter by correction is born where she is first given, and no sooner.
        is_free = former != 0 and former not in self.used and first <= frame <= last
        self.used.add(name := former if is_free else next(self._new))
        return name


class Linker:
    """Yields the frames of one run, with all their cells."""

    def __init__(
        self, run: range, detect: Callable[[int], Candidates], rules: Rules, names: Names, monitor: Monitor
    ) -> None:
        self._run, self._rules, self._names, self._monitor = run, rules, names, monitor
        self._window = SlidingWindow(run, detect, rules)
        self._seen: dict[int, int] = {}  # the last frame in which each living cell was drawn

    def __iter__(self) -> Iterator[TrackedFrame]:
        living, last = None, None
        for frame in self._run:
            candidates = self._window.advance()
            living = living or candidates.cells.take(np.zeros(0, int))
            plan, count = self._window.solve(frame, living), len(living.ids)
            chosen = np.flatnonzero(plan.solution.cells[count : count + len(candidates.cells.ids)])
            drawn = candidates.draw(chosen)
            sizes = np.bincount(drawn.ravel(), minlength=len(candidates.cells.ids) + 1)[1:]
            chosen = count + chosen[(sizes[chosen] > 0) | (candidates.cells.ids[chosen] != 0)]
            links, waiting, swollen = self._link(frame, plan, count, chosen)
            labels = np.append(0, plan.cells.ids[count:]).astype(np.int32)[drawn] + candidates.given.astype(np.int32)
            recent = [cell for cell in waiting if abs(frame - plan.cells.frames[cell]) <= LONGEST_GAP]
            if last and recent:
                links += self._carry(frame, plan.cells.ids[recent], swollen, labels, candidates, *last)
            living, last = plan.cells.take(np.append(waiting, chosen).astype(int)), (labels.copy(), candidates)
            self._seen = {cell: self._seen[cell] for cell in plan.cells.ids[waiting].tolist()}
            self._seen |= dict.fromkeys(np.unique(labels[labels != 0]).tolist(), frame)
            yield TrackedFrame(frame, labels, links, plan.solution.energy, plan.solution.lower_bound)

    def _link(
        self, frame: int, plan: SolvedWindow, count: int, chosen: Array
    ) -> tuple[list[Link], list[int], list[int]]:
        """Name the chosen cells in `plan.cells`. Gives links, the rows that skip this frame, and ids that swelled."""
        (cells, events, solution), way, rules = plan, self._run.step, self._rules
        unnamed, open_rows, links, swollen = set(chosen.tolist()), set(range(count)), [], []
        is_given, skipping = cells.ids != 0, set[int]()
        trust = np.where(is_given, 1, expit(SUPPORT - cells.costs))
        self._names.used.update(cells.ids[chosen].tolist())

        def name(row: int) -> None:
            cells.ids[row] = cells.ids[row] or self._names.take(int(cells.formers[row]), frame)

        def link(event: str, earlier: int, later: int, probability: float) -> Link:
            at = [frame if row >= count else self._seen[cells.ids[row]] for row in (earlier, later)]
            return Link(event, int(cells.ids[later]), at[1], int(cells.ids[earlier]), at[0], float(probability))

        # A given cell is the living one of its id, however far apart they are.
        rows_of = {cell: row for row, cell in enumerate(cells.ids[:count].tolist())}
        certain = [(rows_of[cells.ids[row]], row)[::way] for row in chosen.tolist() if cells.ids[row] in rows_of]
        picked = [tuple(row for row in own if row >= 0) for own in events.rows[solution.events].tolist()]
        chances = [1.0] * len(certain) + solution.event_chances[solution.events].tolist()
        for own, chance in zip(certain + picked, chances, strict=True):
            old, new = (own[:1], own[1:])[::way]
            if not open_rows.issuperset(old):
                continue
            if not unnamed.issuperset(new):
                skipping.update(old)
                continue
            open_rows.difference_update(old)
            unnamed.difference_update(new)
            if len(own) == 2:
                cells.ids[new[0]] = cells.ids[new[0]] or cells.ids[old[0]]
                cells.births[new[0]] = cells.births[old[0]]
                steps = cells.frames[own[1]] - cells.frames[own[0]]
                cells.velocities[new[0]] = (cells.places[own[1]] - cells.places[own[0]]) / steps
                if not is_given[new[0]] and cells.looks[new[0], SIZE] - cells.looks[old[0], SIZE] > SWELLING:
                    swollen.append(int(cells.ids[new[0]]))
            else:
                cells.births[list(new)] = frame
                for row in new:
                    name(row)
            event = "move" if len(own) == 2 else "division"
            links += [link(event, own[0], later, chance * trust[list(new)].min()) for later in own[1:]]

        arrivals, departures = (("start", solution.start_chances), ("end", solution.end_chances))[::way]
        for row in sorted(unnamed):
            name(row)
            if frame != self._run[0]:
                links += self._loose_end(arrivals[0], int(cells.ids[row]), frame, arrivals[1][row] * trust[row])
        waiting = []
        for row in sorted(open_rows):
            cell = int(cells.ids[row])
            may_skip = row in skipping and abs(frame - cells.frames[row]) <= LONGEST_GAP
            if may_skip or rules.due(cell, frame, way) is not None:
                waiting.append(row)
            else:
                links += self._loose_end(departures[0], cell, self._seen[cell], departures[1][row])
        return links, waiting, swollen

    def _loose_end(self, event: str, cell: int, frame: int, probability: float) -> list[Link]:
        """The link of a cell that starts or ends, which a correction may explain."""
        rules = self._rules
        if event == "start" and cell in rules.parents:
            mother = rules.parents[cell]
            return [Link("division", cell, frame, mother, self._seen.get(mother, rules.frames[mother][-1]), 1.0)]
        if event == "end" and cell in rules.mothers:
            return []
        is_stated = event == "end" and rules.span(cell)[1] == frame
        return [Link(event, cell, frame, 0, frame, 1.0 if is_stated else float(probability))]

    def _carry(
        self, frame: int, ids: Array, swollen: list[int], labels: Array, now: Candidates, old: Array, then: Candidates
    ) -> list[Link]:
        """Cut cells that no candidate shows into `labels`, where there is room."""
        cut = advance(frame, np.where(np.isin(old, ids), old, 0), then.volume, now.volume, self._monitor).labels
        is_room = ~now.taken & ((labels == 0) | (np.isin(labels, swollen) & (labels != old)))
        links = []
        for cell in ids.tolist():
            mask = (cut == cell) & is_room
            size, was = np.count_nonzero(cut == cell), np.count_nonzero(old == cell)
            # A cut that grows has spilled, as it does round a cell that is dividing.
            is_whole = size < 2 * np.count_nonzero(mask) and size < np.exp(SWELLING) * was
            if is_whole and np.isin(labels[mask & (labels != 0)], labels[~mask]).all():
                labels[mask] = cell
                early, late = sorted([self._seen[cell], frame])
                links.append(Link("move", cell, late, cell, early, CARRIED))
        return links
