"""Transactions, and the one history in which they are undone and redone."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from ....errors import InputError
from .change import Change
from .tables import Tables

UNDO_STEPS = 1000
# Documents that say how the annotation is kept or made, and are no part of it.
_UNRECORDED = ("image", "model/", "note/", "samples")


@dataclass
class _UndoStep:
    name: str
    change: Change
    group: object = None


class History:
    """Every write to a project goes through here.

    A large change can be made in parts, between which a window stays alive. The file gets all of them or none, and
    whatever else would write first finishes them.

    Args:
        ndim: the number of spatial axes.
        before_commit: is given what a transaction has changed, and may write more.
        on_change: hears of each change, or part of one, once it is made.
    """

    def __init__(
        self, tables: Tables, ndim: int, before_commit: Callable[[Change], None], on_change: Callable[[Change], None]
    ) -> None:
        self._tables, self._database, self._ndim = tables, tables.database, ndim
        self._before_commit, self._on_change = before_commit, on_change
        self._done: deque[_UndoStep] = deque(maxlen=UNDO_STEPS)
        self._undone: deque[_UndoStep] = deque()
        self._name: str | None = None  # Set while a transaction is open.
        self._parts: deque[Change] = deque()  # What is left of a change that is made in parts.
        self._made = Change()  # What its parts have changed so far.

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

    @property
    def is_in_parts(self) -> bool:
        """Whether a change is begun, and more parts of it follow."""
        return bool(self._parts)

    def forget(self) -> None:
        self._done.clear()
        self._undone.clear()

    def forget_through(self, is_void: Callable[[Change], bool]) -> None:
        """End the history after the last step whose change `is_void`, and drop what was undone."""
        for kept, step in enumerate(reversed(self._done)):
            if is_void(step.change):
                while len(self._done) > kept:
                    self._done.popleft()
                break
        self._undone.clear()

    # Transactions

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
            self.finish()
            with self._outermost(name) as step:
                yield
                self._before_commit(self._tables.journal)
            if is_recorded and (change := _recorded(step.change)):
                self._undone.clear()
                if group is not None and self._done and self._done[-1].group is group:
                    self._done[-1].change.extend(change)
                else:
                    self._done.append(_UndoStep(step.name or "change the project", change, group))
        if step.change:
            self._on_change(step.change)

    def catch_up(self) -> None:
        """Take in what other programs have written to the file."""
        tables, database = self._tables, self._database
        with database.lock:
            if self._name is not None or not database.is_stale():
                return
            # Only a copy still has what was there before.
            then, ids = (tables.blobs(self._ndim), tables.ids()) if database.is_copy else ({}, set())
            database.catch_up()
            now, new_ids = (tables.blobs(self._ndim), tables.ids() - ids) if database.is_copy else ({}, set())
            self._forget_overwritten(new_ids)
        pairs = {place: (then.get(place), now.get(place)) for place in then.keys() | now.keys()}
        self._on_change(Change({place: pair for place, pair in pairs.items() if pair[0] != pair[1]}, is_foreign=True))

    # Changes that are known beforehand. Each method makes the first part, and returns an iterator that makes the
    # others and yields the share that is done.

    def undo(self, in_parts: bool) -> tuple[str, Iterator[float]]:
        """Also returns the step's name."""
        return self._revert(self._done, self._undone, "undo", in_parts)

    def redo(self, in_parts: bool) -> tuple[str, Iterator[float]]:
        return self._revert(self._undone, self._done, "redo", in_parts)

    def apply(self, name: str, change: Change, is_current: Callable[[], bool]) -> Iterator[float]:
        """Repeat, as one step, what was done to a copy. `is_current` is asked once no other program can write."""

        def choose() -> list[Change]:
            if not (is_current() and self._tables.can_apply(_recorded(change))):
                raise InputError(f"Objects or classes were added or changed meanwhile. Try again to {name}.")
            return change.parts() if self._database.is_in_memory else [change]

        with self._database.lock:
            made = self._begin(name, choose)
            if _recorded(change):
                self._undone.clear()
                self._done.append(_UndoStep(name, self._made))
        return self._go_on(made)

    def finish(self) -> None:
        """Make the parts that are left."""
        while self._parts and self._name is None:
            self._on_change(self._make_part())

    def _revert(
        self, source: deque[_UndoStep], target: deque[_UndoStep], verb: str, in_parts: bool
    ) -> tuple[str, Iterator[float]]:
        def choose() -> list[Change]:
            if not source:
                raise InputError(f"There is nothing to {verb}.")
            if not (in_parts and self._database.is_in_memory):
                return [source[-1].change.inverse()]
            if verb == "undo":
                return [part.inverse() for part in reversed(source[-1].change.parts())]
            return source[-1].change.inverse().parts()

        with self._database.lock:
            made = self._begin(verb, choose)
            target.append(_UndoStep(name := source.pop().name, self._made))
        return name, self._go_on(made)

    def _begin(self, verb: str, choose: Callable[[], list[Change]]) -> Change:
        """Make the first of the parts, which are chosen with the file locked, and return what it changed."""
        if self._name is not None:
            raise InputError(f"A project cannot {verb} in the middle of a transaction.")
        self.finish()
        with self._outermost(verb) as step:
            first, *rest = choose()
            self._tables.apply(first)
            self._database.defers_commit = bool(rest)
        self._parts, self._made = deque(rest), _recorded(step.change)
        return step.change

    def _go_on(self, first: Change) -> Iterator[float]:
        parts, count = self._parts, len(self._parts) + 1
        self._on_change(first)

        def shares() -> Iterator[float]:
            while parts:
                yield 1 - len(parts) / count
                if parts:  # Another command may have finished them.
                    self._on_change(self._make_part())

        return shares()

    def _make_part(self) -> Change:
        with self._database.lock:
            try:
                with self._outermost("") as step:
                    self._tables.apply(self._parts.popleft())
                    self._database.defers_commit = bool(self._parts)
            except BaseException:
                self._parts.clear()
                self.forget()
                self.catch_up()  # The file has none of the parts, and the copy goes back to that.
                raise
            self._made.extend(_recorded(step.change))
        return step.change

    def _forget_overwritten(self, new_ids: set[int]) -> None:
        """After another program's writes, drop the steps that could not be undone without harm to those."""
        keys, ids = set[str](), set[int]()  # What later steps wrote, and will have put back.

        def is_void(change: Change) -> bool:
            if change.documents.keys() & {"classes", "sets"} or change.ids & new_ids:
                return True  # The other program's objects may be in those classes and sets, or have those ids.
            documents = {key: pair for key, pair in change.documents.items() if key not in keys}
            objects = {id: pair for id, pair in change.objects.items() if id not in ids}
            keys.update(documents)
            ids.update(objects)
            return not self._tables.can_apply(Change(documents=documents, objects=objects).inverse())

        self.forget_through(is_void)

    @contextmanager
    def _outermost(self, name: str) -> Iterator[_UndoStep]:
        """Yields a step whose name and change are whole when the block ends."""
        self.catch_up()
        while not self._database.begin():
            self.catch_up()
        step = _UndoStep(name, Change())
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


def _recorded(change: Change) -> Change:
    """A copy, without what undo leaves alone."""
    documents = {key: pair for key, pair in change.documents.items() if not key.startswith(_UNRECORDED)}
    (copy := Change()).extend(replace(change, documents=documents))
    return copy
