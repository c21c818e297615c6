"""Transactions, and the one history in which they are undone and redone."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from ....errors import InputError
from .tables import Change, Tables

UNDO_STEPS = 1000
# Documents that say how the annotation is kept or made, and are no part of it.
_UNRECORDED = ("image", "model/", "note/", "samples")


@dataclass
class _Step:
    name: str
    change: Change
    group: object = None


class History:
    """`on_change` hears of each change once it is saved. `ndim` is the number of spatial axes."""

    def __init__(self, tables: Tables, ndim: int, on_change: Callable[[Change], None]) -> None:
        self._tables, self._database, self._ndim, self._on_change = tables, tables.database, ndim, on_change
        self._done: deque[_Step] = deque(maxlen=UNDO_STEPS)
        self._undone: deque[_Step] = deque()
        self._name: str | None = None  # Set while a transaction is open.

    @property
    def next_undo(self) -> str | None:
        return self._done[-1].name if self._done else None

    @property
    def next_redo(self) -> str | None:
        return self._undone[-1].name if self._undone else None

    @property
    def latest(self) -> object:
        """Stands for the step that `undo` would take back; None if there is none."""
        return self._done[-1] if self._done else None

    def forget(self) -> None:
        self._done.clear()
        self._undone.clear()

    def forget_through(self, *keys: str) -> None:
        """End the history after the last step that changed one of these documents, and drop what was undone."""
        touching = (count for count, step in enumerate(self._done, 1) if step.change.documents.keys() & keys)
        for _ in range(max(touching, default=0)):
            self._done.popleft()
        self._undone.clear()

    def name_step(self, name: str) -> None:
        """Name the open transaction, unless it has a name."""
        self._name = self._name or name

    @contextmanager
    def transaction(self, name: str = "", group: object = None, is_recorded: bool = True) -> Iterator[None]:
        """Transactions that follow each other with the same `group` are one step."""
        with self._database.lock:
            if self._name is not None:
                self.name_step(name)
                with self._journalled():
                    yield
                return
            with self._outermost(name) as step:
                yield
            recorded = {key: was for key, was in step.change.documents.items() if not key.startswith(_UNRECORDED)}
            if is_recorded and (change := replace(step.change, documents=recorded)):
                self._undone.clear()
                if group is not None and self._done and self._done[-1].group is group:
                    self._done[-1].change.extend(change)
                else:
                    self._done.append(_Step(step.name or "change the project", change, group))
        if step.change:
            self._on_change(step.change)

    def undo(self) -> str:
        return self._revert(self._done, self._undone, "undo")

    def redo(self) -> str:
        return self._revert(self._undone, self._done, "redo")

    def catch_up(self) -> None:
        """Take in what other programs have written to the file."""
        with self._database.lock:
            if self._name is not None or not self._database.is_stale():
                return
            then = self._tables.blobs(self._ndim) if self._database.is_copy else {}
            self._database.catch_up()
            now = self._tables.blobs(self._ndim) if self._database.is_copy else {}
            # The ids of undone objects may have been given to others, and those may be in our classes and sets.
            self.forget_through("classes", "sets")
        pairs = {place: (then.get(place), now.get(place)) for place in then.keys() | now.keys()}
        self._on_change(Change({place: pair for place, pair in pairs.items() if pair[0] != pair[1]}, is_foreign=True))

    def _revert(self, source: deque[_Step], target: deque[_Step], verb: str) -> str:
        with self._database.lock:
            if self._name is not None:
                raise InputError(f"A project cannot {verb} in the middle of a transaction.")
            with self._outermost(verb) as step:
                if not source:
                    raise InputError(f"There is nothing to {verb}.")
                self._tables.revert(source[-1].change)
            step.name = source.pop().name
            target.append(step)
        self._on_change(step.change)
        return step.name

    @contextmanager
    def _outermost(self, name: str) -> Iterator[_Step]:
        """Yields a step whose name and change are whole when the block ends."""
        self.catch_up()
        while not self._database.begin():
            self.catch_up()
        step = _Step(name, Change())
        self._name, self._tables.journal = name, step.change
        try:
            with self._journalled():
                yield step
            step.name = self._name
        finally:
            self._name, self._tables.journal = None, Change()

    @contextmanager
    def _journalled(self) -> Iterator[None]:
        """A block that fails leaves nothing in the journal."""
        outer, self._tables.journal = self._tables.journal, Change()
        try:
            with self._database.transaction():
                yield
            outer.extend(self._tables.journal)
        finally:
            self._tables.journal = outer
