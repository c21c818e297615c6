"""What the list of objects shows and how it is ordered, worked out without holding up the window."""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from ...errors import InputError
from ...io.project import Change, Project
from ...io.project.export import rows_of
from ...io.project.review import ReviewQueue
from ...monitor import Monitor
from ..worker import Worker
from ..workspace import Workspace

if TYPE_CHECKING:
    from ...io.table import Row

RANKED_AT_ONCE = 64  # Objects in one turn of the event loop, each counted once for each of its frames.


class Measurements:
    """Each object's row for its first frame, without the columns on shape. It is None if it cannot be measured.

    `on_measured` is called when rows that `known_row` asked for have come.
    """

    def __init__(
        self, workspace: Workspace, on_measured: Callable[[], object], on_error: Callable[[Exception], object]
    ) -> None:
        self._workspace, self._on_measured = workspace, on_measured
        self.worker = Worker(workspace.post, lambda _: None, on_error)
        self.rows: dict[int, Row | None] = {}
        self._current: set[int] = set()
        self._wanted: set[int] = set()

    def row(self, id: int) -> "Row | None":
        """Measured now, if need be."""
        if id not in self._current and (shown := self._workspace.shown) is not None:
            self.rows[id] = _first_row(shown.project, id)
            self._current.add(id)
        return self.rows.get(id)

    def known_row(self, id: int) -> "Row | None":
        """The latest that there is. If that is out of date, the object is measured on another thread."""
        if id not in self._current and id not in self._wanted:
            if not self._wanted:
                self._workspace.post(self._measure)
            self._wanted.add(id)
        return self.rows.get(id)

    def outdate(self, ids: Iterable[int] | None = None) -> None:
        """These rows, or all. They stay on show until the new ones come."""
        self.worker.cancel()
        self._wanted = set()
        self._current = set() if ids is None else self._current.difference(ids)

    def forget(self) -> None:
        self.outdate()
        self.rows = {}

    def _measure(self) -> None:
        if (shown := self._workspace.shown) is None or not self._wanted or self.worker.busy:
            return
        project, ids = shown.project, list(self._wanted)

        def work(monitor: Monitor) -> "dict[int, Row | None]":
            rows = {}
            for id in ids:
                monitor.check()
                rows[id] = _first_row(project, id)
            return rows

        self.worker.submit(work, self._take)

    def _take(self, rows: "dict[int, Row | None]") -> None:
        self.rows |= rows
        self._current |= rows.keys()
        self._wanted -= rows.keys()
        self._measure()
        self._on_measured()


class Ranking:
    """A project's review queue, which is filled a part at a time."""

    def __init__(self, project: Project) -> None:
        self.queue = ReviewQueue(project)
        self._project, self._unranked = project, project.ids()
        self._ranks: dict[int, float] = {}

    def advance(self) -> bool:
        """Rank some more objects. Returns whether that was all."""
        budget = RANKED_AT_ONCE
        while self._unranked and budget > 0:
            id = self._unranked.pop()
            items = self.queue.items(id) if id in self._project else []
            self._ranks[id] = items[0].rank[0] if items else math.inf
            budget -= max(len(items), 1)
        return not self._unranked

    def in_order(self, ids: Iterable[int]) -> list[int]:
        """By the latest known estimate in each object's first frame."""
        return sorted(ids, key=lambda id: (self._ranks.get(id, math.inf), id))

    def update(self, change: Change) -> None:
        self.queue.update(change)
        self._unranked.update(self._project.ids() if change.touches("estimate/") else change.ids)


def _first_row(project: Project, id: int) -> "Row | None":
    with suppress(InputError):
        return next(rows_of(project, [id], shape=False), None)
    return None
