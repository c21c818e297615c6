"""Keeps the layers of boxes, clicks and strokes equal to the project's marks."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from napari.components import ViewerModel
from napari.layers import Layer
from psygnal import Signal

from ...errors import InputError
from ...grid import Array
from ...io.project import Change, Mark, Project
from ...io.project.interactive.marks import ENCLOSING
from ...io.project.interactive.prompt_kinds import KINDS, KNOWN_SLICES, SEGMENT, TRACE
from ..layers.axes import Role
from ..layers.geometry import layer_to_image
from ..layers.navigation import place_on_show
from ..layers.own_layers import Use, is_own, layer_for
from ..layers.source import Source
from .watchers import ClicksWatcher, CorrectionsWatcher, Item, PointsWatcher, ShapesWatcher, StrokesWatcher, Watcher


class _Home(NamedTuple):
    """Where a mark is drawn."""

    watcher: Watcher
    item: Item
    looks: Hashable


class PromptSync:
    """A gesture in a watched layer becomes a command. Marks that come or go by other means are drawn or erased.

    Args:
        ready: gives the project and its source, or raises `InputError`.
        own_layer: gives the plugin's layer for a use, which is then watched.

    Attributes:
        marks: the project's, by task.
        construe: gives a new mark in the plugin's own layers the meaning that it has after the marks before it.
        checks: by task, what raises `InputError` for a mark that cannot be used, which then does not count.
    """

    drawn = Signal(str)  # With the task of a gesture.
    refused = Signal(InputError)

    def __init__(
        self, viewer: ViewerModel, ready: Callable[[], tuple[Project, Source]], own_layer: Callable[[Use], Layer]
    ) -> None:
        self._viewer, self._ready, self._own_layer = viewer, ready, own_layer
        self.marks: dict[str, tuple[Mark, ...]] = {SEGMENT: (), TRACE: ()}
        self.checks: dict[str, Callable[[Mark, Sequence[int]], object]] = {}
        self.construe: Callable[[Mark, Sequence[Mark]], Mark] = lambda mark, _: mark
        self.watchers: dict[Layer, Watcher] = {}
        self.can_draw = False  # Whether the plugin's layers can be made without a long wait.
        self._homes: dict[str, _Home] = {}  # By uid, also of marks that undo may bring back to the annotator's layers.
        self._shown: set[str] = set()
        self._retired: set[str] = set()
        self._waiting: deque[tuple[Callable[[], object], bool]] = deque()
        self._holders: set[object] = set()

    def watch(self, layer: Layer, use: str) -> Watcher:
        by_layer = {"shapes": ShapesWatcher, "points": PointsWatcher, "labels": StrokesWatcher}
        own = {Use.CLICKS.value: ClicksWatcher, Use.PREVIEW.value: CorrectionsWatcher}
        watcher_type = own.get(use) or by_layer[KINDS[use].layer]
        self.watchers[layer] = watcher_type(layer, str(use), self._on_gesture)
        return self.watchers[layer]

    def unwatch(self, layer: Layer) -> None:
        """Its marks count no more. Undo draws them again, in the plugin's layers."""
        if (watcher := self.watchers.pop(layer, None)) is None:
            return
        watcher.close()
        lost = {uid for uid, home in self._homes.items() if home.watcher is watcher}
        self._homes = {uid: home for uid, home in self._homes.items() if uid not in lost}
        gone, self._shown = self._shown & lost, self._shown - lost
        if gone:
            self.in_turn(partial(self.attempt, partial(self._remove, gone)), is_gesture=True)

    def reset(self) -> None:
        """Let go of every layer. The marks stay in their project, with the gestures that still wait."""
        self._holders = set()
        self._catch_up(only_gestures=True)
        for watcher in self.watchers.values():
            watcher.close()
        self.watchers, self._homes, self._shown, self._retired = {}, {}, set(), set()
        self.marks, self.can_draw = {SEGMENT: (), TRACE: ()}, False

    def retire(self, project: Project, task: str, marks: Sequence[Mark], name: str = "clear the prompts") -> None:
        """Stop counting `marks`. Those in the annotator's own layers stay there."""
        uids = {mark.uid for mark in marks}
        self._retired |= uids
        project.set_marks(task, [mark for mark in project.marks(task) if mark.uid not in uids], name)

    def amend(self, project: Project, name: str, mark: Mark, new: Mark) -> None:
        """Change what a mark says beyond its looks."""
        task = KINDS[mark.use].task
        project.set_marks(task, [new if other.uid == mark.uid else other for other in project.marks(task)], name)

    def show(self, project: Project, change: Change | None = None) -> None:
        """After the project has changed, or with None, is another."""
        if change is not None and not change.touches("marks/"):
            return
        self.marks = {task: project.marks(task) for task in self.marks}
        wanted = {mark.uid: mark for marks in self.marks.values() for mark in marks}
        unwanted: dict[Watcher, list[Hashable]] = defaultdict(list)
        for uid in self._shown - wanted.keys():
            home = self._homes.pop(uid) if is_own(self._homes[uid].watcher.layer) else self._homes[uid]
            if is_own(home.watcher.layer) or uid not in self._retired:
                unwanted[home.watcher].append(home.looks)
        for watcher, looks in unwanted.items():
            watcher.remove(looks)
        self._shown &= wanted.keys()
        if self.can_draw:
            self._draw([mark for uid, mark in wanted.items() if uid not in self._shown])

    # While an object that was accepted is still being solved, or another long action runs

    @property
    def is_held(self) -> bool:
        return bool(self._holders)

    @property
    def has_waiting_gestures(self) -> bool:
        return any(is_gesture for _, is_gesture in self._waiting)

    def hold(self, holder: object) -> None:
        """Later gestures and actions wait until every holder has called `release`."""
        self._holders.add(holder)

    def in_turn(self, action: Callable[[], object], is_gesture: bool = False) -> None:
        if self.is_held:
            self._waiting.append((action, is_gesture))
        else:
            action()

    def release(self, holder: object) -> None:
        self._holders.discard(holder)
        self._catch_up()

    def attempt(self, action: Callable[[], object]) -> None:
        """Run it, and show its refusal if it raises `InputError`."""
        try:
            action()
        except InputError as error:
            self.refused.emit(error)

    def _catch_up(self, only_gestures: bool = False) -> None:
        while self._waiting and not self.is_held:
            action, is_gesture = self._waiting.popleft()
            if is_gesture or not only_gestures:
                action()

    # From the layers to the project

    def _on_gesture(self, watcher: Watcher, come: list[Item], gone: list[Hashable]) -> None:
        def locate() -> None:
            source = self._ready()[1]  # Now, as the sliders may have moved by the gesture's turn.
            places = [layer_to_image(item.data, watcher.layer, self._viewer, source.image) for item in come]
            record = partial(self._record, watcher, list(zip(come, places, strict=True)), gone)
            self.in_turn(partial(self.attempt, record), is_gesture=True)

        self.attempt(locate)

    def _record(self, watcher: Watcher, come: list[tuple[Item, Array]], gone: list[Hashable]) -> None:
        project, source = self._ready()
        owners: dict[Hashable, list[str]] = defaultdict(list)
        for mark in (
            (mark for marks in self.marks.values() for mark in marks if mark.uid in self._shown) if gone else ()
        ):
            if self._homes[mark.uid].watcher is watcher:
                owners[self._homes[mark.uid].looks].append(mark.uid)
        lost = {owners[looks].pop() for looks in gone if owners[looks]}
        self._shown -= lost
        new, refused = [], []
        former = [mark for mark in self.marks[SEGMENT] if mark.uid in lost]
        for item, places in come:
            try:
                new.append(mark := self._mark(watcher, item, places, source, former.pop(0) if former else None))
            except InputError as error:
                refused.append((item, error))
            else:
                self._homes[mark.uid] = _Home(watcher, item, item.looks)
                self._shown.add(mark.uid)
        if refused and not gone and is_own(watcher.layer):
            watcher.remove(item.looks for item, _ in refused)
        if new:
            self.drawn.emit(KINDS[new[-1].use].task)
        verb = "move" if new and lost and new[-1].kind != "stroke" else "draw" if new else "remove"
        with project.transaction(f"{verb} a {new[-1].kind if new else 'prompt'}"):
            for task in self.marks:
                marks, added = project.marks(task), [mark for mark in new if KINDS[mark.use].task == task]
                if task == TRACE and len(added) == sum(mark.uid in lost for mark in marks):
                    moved = iter(added)  # A click of a trace keeps its turn. Any other becomes the latest.
                    project.set_marks(task, [next(moved) if mark.uid in lost else mark for mark in marks])
                else:
                    project.set_marks(task, [*(mark for mark in marks if mark.uid not in lost), *added])
        for _, reason in refused:
            self.refused.emit(reason)

    def _remove(self, uids: set[str]) -> None:
        with (project := self._ready()[0]).transaction("remove a layer's prompts"):
            for task in self.marks:
                project.set_marks(task, [mark for mark in project.marks(task) if mark.uid not in uids])

    def _mark(self, watcher: Watcher, item: Item, places: Array, source: Source, former: Mark | None) -> Mark:
        """`former` is the mark that it takes the place of, as when a shape is moved."""
        kind, frames = KINDS[item.use], source.frames_of(places)
        if ((frames[0] < 0) | (frames[0] >= source.frames)).any():
            raise InputError("The image has no such frame. Move the time slider onto the image.")
        is_in_frame = (frames == frames[0]).all(axis=1)
        if not is_in_frame.all() and (item.kind in ENCLOSING or kind.task == TRACE):
            raise InputError(f"That {item.kind} runs along the time axis. Show two spatial axes and draw it again.")
        value = watcher.value_of(item.paint) if isinstance(watcher, CorrectionsWatcher) else kind.value
        mark = Mark(item.use, item.kind, tuple(frames[0].tolist()), source.in_space(places[is_in_frame]), value)
        others = [other for other in self.marks[kind.task] if other.frame == mark.frame]
        if former is not None and isinstance(watcher, ShapesWatcher) and is_own(watcher.layer):
            kept = former.stands_for if former.use == KNOWN_SLICES.name else ()
            mark = replace(mark, use=former.use, value=former.value, stands_for=kept)
        elif former is None and kind.task == SEGMENT and is_own(watcher.layer):
            mark = self.construe(mark, others)
        if kind.task in self.checks:
            self.checks[kind.task](mark, source.spatial_shape)
        # It is about the same object as the marks before it.
        tag = next((replace(other.reopens, as_solved=False) for other in others if other.reopens), None)
        return replace(mark, reopens=tag)

    # From the project to the layers

    def _draw(self, marks: list[Mark]) -> None:
        if not marks:
            return
        source = self._ready()[1]
        here, items = place_on_show(self._viewer, source), defaultdict[Watcher, list[Item]](list)
        for mark in marks:
            if (home := self._homes.get(mark.uid)) is None:
                watcher = self.watchers[self._own_layer(layer_for(KINDS[mark.use]))]
                item = _item_for(mark, watcher, source, here)
                home = self._homes[mark.uid] = _Home(watcher, item, item.looks)
            if is_own(home.watcher.layer) or not home.watcher.holds(home.looks):
                items[home.watcher].append(home.item)
            self._shown.add(mark.uid)
        for watcher, own in items.items():
            watcher.restore(own)


def _item_for(mark: Mark, watcher: Watcher, source: Source, here: Array) -> Item:
    """The mark for one of the plugin's layers, on the channel that is on show."""
    places = np.tile(here.astype(float), (len(mark.points), 1))
    places[:, source.axes(Role.SPACE)], places[:, source.axes(Role.TIME)] = mark.points, mark.frame
    if isinstance(watcher, CorrectionsWatcher):  # Only strokes lie on the level's own grid.
        voxels = np.rint(places).astype(int)
        voxels = voxels[((voxels >= 0) & (voxels < source.shape)).all(axis=1)]
        return Item(watcher.use, mark.kind, voxels, watcher.paint_for(mark.value))
    use = mark.use if isinstance(watcher, ClicksWatcher) else watcher.use
    colour = KINDS[mark.use].colour if mark.use == KNOWN_SLICES.name else None
    return Item(use, mark.kind, (places + 0.5) * source.coarseness - 0.5, colour=colour)
