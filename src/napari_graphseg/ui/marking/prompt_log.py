"""The marks of all watched layers in the order they were made, with undo."""

from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from napari.layers import Layer

from ...errors import InputError
from ...grid import Array
from .marks import Mark, Reopened, Turn
from .watchers import Item, Watcher

UNDO_STEPS = 200


class PromptLog:
    """Layers have no order between them, so the order of the gestures is kept here.

    Args:
        locate: takes a layer's points to the image's data coordinates.
        check: raises `InputError` for a mark that cannot be used, which then does not count.
        frame_of: the frame in which a mark lies.
        owns: whether the plugin made a layer. Only those are ever tidied up.
        on_change: called after each gesture that changed the marks.
        keeps_turns: whether a mark that is moved keeps its place in the order, or becomes the latest.
    """

    def __init__(
        self,
        locate: Callable[[Array, Layer], Array],
        check: Callable[[Mark], object],
        frame_of: Callable[[Mark], tuple[int, ...]],
        owns: Callable[[Layer], bool],
        on_change: Callable[[], object],
        on_error: Callable[[InputError], object],
        keeps_turns: bool = False,
    ) -> None:
        self._keeps_turns, self._depth = keeps_turns, 0
        self._locate, self._check, self._frame_of, self._owns = locate, check, frame_of, owns
        self._on_change, self._on_error = on_change, on_error
        self.marks: tuple[Mark, ...] = ()
        self.watchers: dict[Hashable, Watcher] = {}
        self._history: deque[tuple[tuple[Mark, ...], Callable[[], object] | None]] = deque(maxlen=UNDO_STEPS)

    @property
    def can_undo(self) -> bool:
        return bool(self._history)

    @property
    def reopened(self) -> Reopened | None:
        return next((mark.reopens for mark in self.marks if mark.reopens), None)

    @property
    def turn(self) -> Turn | None:
        return next((mark.turn for mark in self.marks if mark.turn), None)

    def watch(self, layer: Layer, watcher_type: type[Watcher], label: int) -> Watcher:
        watcher = self.watchers[layer.unique_id] = watcher_type(layer, label, self._record)
        return watcher

    def unwatch(self, layer: Layer) -> None:
        if watcher := self.watchers.pop(layer.unique_id, None):
            watcher.close()
            self.marks = self._watched(self.marks)

    def reset(self) -> None:
        for watcher in list(self.watchers.values()):
            self.unwatch(watcher.layer)
        self.forget()

    def forget(self) -> None:
        """Nothing that was done so far can be undone any more."""
        self._history.clear()

    def amend(self, mark: Mark, **changes: Any) -> None:
        """Change what a mark says beyond its looks, as one undo step."""
        self._advance(tuple(replace(other, **changes) if other is mark else other for other in self.marks))

    def redraw(self, layer: Layer, item: Item, old: Mark) -> None:
        """Draw a mark that another layer once held."""
        before, watcher = self.marks, self.watchers[layer.unique_id]
        with self.one_step():
            watcher.draw(item)
            watcher.sync()
            if len(self.marks) > len(before):
                *others, new = self.marks
                drawn = {name: getattr(new, name) for name in ("layer_id", "key", "label", "data", "places")}
                self.marks = (*others, replace(old, **drawn))

    @contextmanager
    def one_step(self, on_undo: Callable[[], object] | None = None) -> Iterator[None]:
        """Makes the gestures inside it one change, and one undo step."""
        before = self.marks
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1
            after, self.marks = self.marks, before
            if after != before:
                self._advance(after, on_undo)

    def retire(self, marks: Sequence[Mark], on_undo: Callable[[], object] | None = None) -> None:
        """Stop counting `marks`, as one undo step. Those in the annotator's own layers stay there."""
        for layer_id, watcher in self.watchers.items():
            if self._owns(watcher.layer):
                watcher.remove({mark.key for mark in marks if mark.layer_id == layer_id})
        self._advance(tuple(mark for mark in self.marks if mark not in marks), on_undo)

    def undo(self) -> None:
        earlier, on_undo = self._history.pop()
        for layer_id, watcher in self.watchers.items():
            wanted = [mark for mark in earlier if mark.layer_id == layer_id]
            watcher.remove({mark.key for mark in self.marks if mark.layer_id == layer_id} - {m.key for m in wanted})
            watcher.restore(wanted)
        self.marks = self._watched(earlier)
        if on_undo is not None:
            on_undo()
        self._on_change()

    def _watched(self, marks: Sequence[Mark]) -> tuple[Mark, ...]:
        return tuple(mark for mark in marks if mark.layer_id in self.watchers)

    def _advance(self, marks: tuple[Mark, ...], on_undo: Callable[[], object] | None = None) -> None:
        before, self.marks = self.marks, marks
        if not self._depth:
            self._history.append((before, on_undo))
            self._on_change()

    def _record(self, watcher: Watcher, come: dict[Hashable, Item], gone: set[Hashable]) -> None:
        layer, tag, turn = watcher.layer, self.reopened and replace(self.reopened, neighbours=None), self.turn
        marks = [mark for mark in self.marks if mark.layer_id != layer.unique_id or mark.key not in gone]
        refused: dict[Hashable, InputError] = {}
        for key, item in come.items():
            places = self._locate(item.data, layer)
            mark = Mark(layer.unique_id, key, item.kind, item.label, item.data, places, item.value)
            try:
                self._check(mark)
                if tag and tag.frame == self._frame_of(mark):
                    mark = replace(mark, reopens=tag)
                marks.append(replace(mark, turn=turn) if turn and turn.frame == self._frame_of(mark) else mark)
            except InputError as error:
                refused[key] = error
        if self._keeps_turns and not refused and len(marks) == len(self.marks):
            moved = iter(marks[len(marks) - len(come) :])
            marks = [mark if mark in marks else next(moved) for mark in self.marks]
        if refused and not gone and self._owns(layer):
            watcher.remove(set(refused))
        if tuple(marks) != self.marks:
            self._advance(tuple(marks))
        for reason in refused.values():
            self._on_error(reason)
