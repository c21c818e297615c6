"""Which image is annotated, as layers and widgets come and go."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar

from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer
from napari.utils.events import EventEmitter
from psygnal import Signal

from ..errors import InputError
from .connections import Connections
from .layers import axes
from .layers.adoption import adopt_file_geometry
from .layers.geometry import TRANSFORMS, layer_to_image
from .layers.own_layers import TASK_OF, Task, Use, follow, is_huge, is_own, made_for
from .layers.source import Source, default_level, split_with
from .marking.marks import Mark
from .marking.prompt_log import PromptLog
from .marking.shelf import Shelved, shelve
from .marking.watchers import StrokesWatcher
from .uses import OBJECTS_OF, WATCHERS, LayerUses
from .worker import Post, Turns


class Workspace(LayerUses):
    """Follows the viewer's layers. Its widgets share one workspace, and each has a log of its own marks."""

    _open: ClassVar[dict[int, "Workspace"]] = {}

    outdated = Signal()  # At once, when what a running solve reads has changed.
    changed = Signal()  # When the image has changed, and the layers have settled.
    opened = Signal()  # Once for each chosen image, as soon as its axes are known.
    leaving = Signal()  # Before another image is chosen.
    refused = Signal(InputError)
    closed = Signal()

    def __init__(self, viewer: ViewerModel, post: Post) -> None:
        super().__init__(viewer)
        self.post = post
        self._turns = Turns(post)  # napari is slow to add or remove a layer.
        self.revision = 0  # Rises whenever the image's voxels, axes or spacing may have changed.
        self.is_open = False
        self.shelf: defaultdict[tuple[Hashable, Task], deque[Shelved]] = defaultdict(deque)
        self._spare: list[Layer] = []  # The unused layers of an image that was removed.
        self._newcomer: Image | None = None
        self._moved = self._settling = self._closed = False
        self._connections, self._image_connections = Connections(), Connections()
        self._connections.add(viewer.layers.events.inserted, self._on_inserted)
        self._connections.add(viewer.layers.events.removed, self._on_removed)
        self._connections.add(viewer.layers.events.renamed, self._announce)
        self._connections.add(viewer.layers.selection.events.active, self._on_active, position="first")
        # napari calls its own objects first, so only one of its emitters hears of this before the layers are sliced.
        self._before_slicing = EventEmitter(type_name="ndisplay")
        self._connections.add(viewer.dims.events.ndisplay, self._before_slicing, position="first")
        self._connections.add(self._before_slicing, self._on_ndisplay)

    @classmethod
    def of(cls, viewer: ViewerModel, post: Post) -> "Workspace":
        if id(viewer) not in cls._open:
            cls._open[id(viewer)] = cls(viewer, post)
        return cls._open[id(viewer)]

    def join(
        self,
        task: Task,
        check: Callable[[Mark, Source], object],
        on_change: Callable[[], object],
        on_error: Callable[[InputError], object],
    ) -> PromptLog:
        """Begin to watch the layers of `task`. `check` vets each new mark against the source."""
        for layer in [layer for layer in self.viewer.layers if TASK_OF.get(made_for(layer)) is task]:
            self._turns.add(partial(self._remove, layer))
        if task in TASK_OF.values() or not self.logs:
            self.task = task
        self.logs[task] = PromptLog(
            locate=lambda points, layer: layer_to_image(points, layer, self.viewer, self.image),
            check=lambda mark: check(mark, self.source()),
            frame_of=lambda mark: tuple(self.source().frames_of(mark.places[0]).tolist()),
            owns=is_own,
            on_change=on_change,
            on_error=on_error,
            keeps_turns=task is Task.TRACE,
        )
        for layer in self.viewer.layers:
            self._offer(layer)
        self.post(self._announce)
        return self.logs[task]

    def leave(self, task: Task) -> None:
        """Stop watching the layers of `task`, which stay as they are."""
        for layer in [layer for layer, use in self.uses.items() if TASK_OF.get(use) is task]:
            self._drop(layer)
        del self.logs[task]
        if self.logs:
            self.task = next(other for other in (self.task, *Task) if other in self.logs)
            self.post(self._announce)
            return
        self._closed = True
        self._connections.close()
        self._release()
        del self._open[id(self.viewer)]
        self.closed.emit()

    def choose_image(self, image: Image | None, level: int | None = None, at_once: bool = False) -> None:
        """Turn to `image`. Accepted objects stay in their layer; they and the marks are found again on return.

        The layers that are no longer needed go one to a turn or, with `at_once`, before this returns.
        """
        self.outdated.emit()
        self.leaving.emit()
        spare = [x for x in self.viewer.layers if made_for(x) in TASK_OF or x in self._spare or self._is_unused(x)]
        self._spare = []
        if self.image is not None:
            for task, log in self.logs.items():
                self.shelf[self.image.unique_id, task].extendleft(reversed(shelve(log)))
        self._release()
        for layer in spare:
            layer.metadata.pop(OBJECTS_OF, None)
            if at_once:
                self._remove(layer)
            else:
                self._turns.add(partial(self._remove, layer))
        self.image, self.is_open, self._newcomer = image, False, None
        if image is not None:
            adopt_file_geometry(image, self.viewer.layers)
            self.level = default_level(image) if level is None else level
            self._shape = image.level_shapes[0].tolist()
            for layer in self.viewer.layers:
                self._offer(layer)
        self._settle()

    def choose_roles(self, roles: Sequence[axes.Role]) -> None:
        axes.choose_roles(self.image, roles)
        self._disturb()

    def choose_spacing(self, scale: Sequence[float]) -> None:
        """Correct the image's scale, so that the view is as right as the cut."""
        source, step = self.unchecked_source(), self.viewer.dims.current_step
        for layer in source.layers if source else ():
            layer.scale = scale
        self._settle()
        self.viewer.dims.current_step = step
        self.viewer.fit_to_view()

    def assign(self, layer: Layer, use: Use) -> None:
        """Use one of the annotator's layers in this way, with all that it holds already."""
        self._drop(layer)
        layer.metadata.pop(OBJECTS_OF, None)
        self._take(layer, use)
        self._moved |= use in (Use.OBJECTS, Use.PRIOR)  # Its voxels will be the image's, so it must lie where they do.
        if use in WATCHERS:
            watcher = self.logs[TASK_OF[use]].watchers[layer.unique_id]
            if isinstance(watcher, StrokesWatcher):
                watcher.read_all()
            watcher.sync()
        self._disturb()

    def prepare(self, task: Task, uses: Sequence[Use], then: Callable[[], object]) -> None:
        """From any thread: make layers ahead of need, call `then`, and put back the marks that the image had."""
        image, log = self.image, self.logs.get(task)

        def step(uses: Sequence[Use], then: Callable[[], object] | None) -> None:
            if self.image is not image or self.logs.get(task) is not log or image is None or log is None:
                return
            with suppress(InputError):  # The axes were changed meanwhile; layers are also made on demand.
                source, shelved = self.source(), self.shelf[image.unique_id, task]
                if uses:
                    if uses[0] is not Use.OBJECTS or self.objects is None:
                        self.layer(uses[0])
                elif then is not None:
                    then()
                    self._announce()
                elif shelved:
                    old = shelved.popleft()
                    log.redraw(self.layer(old.use), old.item(source), old.mark)
                else:
                    return
                self._turns.add(partial(step, uses[1:], then if uses else None))

        self.post(partial(self._turns.add, partial(step, uses, then)))

    def _release(self) -> None:
        self._image_connections.close()
        for layer in list(self.uses):
            self._drop(layer)
        for log in self.logs.values():
            log.reset()

    def _remove(self, layer: Layer) -> None:
        if layer in self.viewer.layers:
            self.viewer.layers.remove(layer)

    def _on_active(self, _: object) -> None:
        self.task = TASK_OF.get(self.uses.get(self.viewer.layers.selection.active), self.task)

    def _on_inserted(self, event: Any) -> None:
        layer = event.value
        if not is_own(layer):
            self._offer(layer)
            if isinstance(layer, Image) and layer not in self.uses and not any(log.marks for log in self.logs.values()):
                self._newcomer = layer  # It covers the image, so it is what the annotator will draw on.
                self._disturb()
            elif self.uses.get(layer) in (Use.CHANNEL, Use.OBJECTS):
                self._disturb()
            else:
                self.post(self._announce)

    def _on_removed(self, event: Any) -> None:
        if event.value is self.image:
            self._spare = [layer for layer in self.uses if self._is_unused(layer)]
            self.image = None
            self._release()
        elif event.value not in self.uses:
            if not is_own(event.value):
                self.post(self._announce)
            return
        self._drop(event.value)
        self._disturb()

    def _announce(self, _: object = None) -> None:
        if not self._closed:
            self.rearranged.emit()

    def _on_ndisplay(self, _: object) -> None:
        if (source := self.unchecked_source()) is not None and is_huge(source):
            for layer in self.uses:
                if isinstance(layer, Labels) and is_own(layer):
                    layer.visible = False
                    self.post(partial(self._show_in_2d, layer))
            self._disturb()

    def _show_in_2d(self, layer: Layer) -> None:
        layer.visible = self.viewer.dims.ndisplay == 2

    def _on_moved(self, _: object) -> None:
        self._moved = True
        self._disturb()

    def _disturb(self, _: object = None) -> None:
        """Layers cannot safely be added or removed inside napari's own events, so that waits its turn."""
        self.outdated.emit()
        if not self._settling:
            self._settling = True
            self.post(self._settle_if_needed)

    def _settle_if_needed(self) -> None:
        if not self._settling or self._closed:
            return
        if self._newcomer in self.images():
            self.choose_image(split_with(self._newcomer, self.images())[0])
        elif self.image is None:
            self.choose_image(self.likely_image())
        elif self.image.level_shapes[0].tolist() != self._shape:
            self.choose_image(self.image)
        else:
            self._settle()

    def likely_image(self) -> Image | None:
        active = self.viewer.layers.selection.active
        image = active if isinstance(active, Image) else next(reversed(self.images()), None)
        return None if image is None else split_with(image, self.images())[0]

    def _settle(self) -> None:
        self._settling = False
        self.revision += 1
        self._image_connections.close()
        if (source := self.unchecked_source()) is not None:
            for layer in source.layers:
                self._image_connections.add(layer.events.data, self._disturb)
            if (prior := self.used_as(Use.PRIOR)) is not None:
                for name in ("data", "paint") if isinstance(prior, Labels) else ("data",):
                    self._image_connections.add(getattr(prior.events, name), self._disturb)
            self._image_connections.add(source.image.events.axis_labels, self._disturb)
            for name in TRANSFORMS:
                self._image_connections.add(getattr(source.image.events, name), self._on_moved)
            for layer, use in self.uses.items():
                if self._moved and (is_own(layer) or use in (Use.OBJECTS, Use.PRIOR)):
                    follow(layer, source)
            with suppress(InputError):
                if not self.is_open and self.source():
                    self.is_open = True
                    self.opened.emit()
        self._moved = False
        self.rearranged.emit()
        self.changed.emit()
