"""What the controllers of one viewer share: the chosen image, its project, and the layers that show those."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer
from napari.utils.events import EventEmitter
from psygnal import Signal

from ..errors import InputError
from ..io.project import Change, Project, places, project_of
from ..io.project.interactive.prompt_kinds import KINDS, SEGMENT
from . import precompile, warmup
from .connections import Connections
from .layer_roles import CHANNELS, LEVEL, LayerRoles
from .layers import axes
from .layers.case import describe, file_of, forget_fingerprint
from .layers.file_metadata import import_file_geometry
from .layers.geometry import TRANSFORMS
from .layers.masks import place
from .layers.own_layers import (
    TRANSIENT,
    Use,
    add_layer,
    build_layer,
    follow,
    is_huge,
    is_own,
    made_for,
    one_removal,
    remove_layers,
)
from .layers.placing import STEP_GIVEN, set_spacing, straighten
from .layers.preview import Preview
from .layers.source import Source, split_with
from .open_projects import OpenProjects
from .recovery import Offer, as_annotated, find_autosave, has_single_axes, show_as_annotated, show_single_axes
from .status import count
from .sync.changes import is_sweeping
from .sync.project_layers import ProjectLayers
from .sync.prompts import PromptSync
from .sync.watchers import StrokesWatcher
from .worker import Post, Turns


class Workspace(LayerRoles):
    """Follows the viewer's layers. `post` hands calls to the main thread.

    Attributes:
        task: whose prompts the preview answers: "segment" or "trace".
        label_set, label_class: the number of the set that new objects go to, and the value of their class.
        selection: the ids of the selected objects. `example` is the one that was selected or accepted last.
        news: what was last done or found that the annotator did not ask for, or cannot see.
        shapes_compiled: is done once a Shapes layer can be made and drawn in without freezing the window.
        is_prepared: whether the layers for drawing are there.
        is_swapping: whether one case's layers are making way for another's, so that no image is chosen unasked.
        undo_first: takes back and names a step that is in no project, if that is the latest.
        is_claimed: tells whether a new layer is a mask, and so no image to turn to.
    """

    outdated = Signal()  # At once, when what a running solve reads has changed.
    changed = Signal()  # When the image, the task or the label set is another, and the layers have settled.
    prepared = Signal()
    leaving = Signal()  # Before another image is chosen.
    rearranged = Signal()  # When the image, its axes or the uses of layers have changed.
    made = Signal(object)  # One of the plugin's layers for prompts.
    edited = Signal(object)  # A `Change` of the project, or None if that is another.
    noted = Signal()  # When the news, the offer, the class, the set or the selection may differ.
    refused = Signal(InputError)

    def __init__(self, viewer: ViewerModel, post: Post) -> None:
        super().__init__(viewer)
        self.post = post
        self.shapes_compiled = warmup.stage(precompile.draw)
        self.task, self.label_set, self.label_class = SEGMENT, 0, 0
        self.selection: tuple[int, ...] = ()
        self.example: int | None = None
        self.news = ""
        self.offer: Offer | None = None
        self.is_prepared = self.is_swapping = False
        self.undo_first: Callable[[], str | None] = lambda: None
        self.is_claimed: Callable[[Layer], bool] = lambda _: False
        self.projects = OpenProjects(viewer, post, self.announce)
        self.prompts = PromptSync(viewer, lambda: (self.project, self.source()), self.layer)
        self.prompts.drawn.connect(self.choose_task)
        self.prompts.refused.connect(self.refused.emit)
        self._previews: dict[Use, Preview] = {}
        self._heard: Project | None = None
        self._turns = Turns(post)  # napari is slow to add a layer.
        self._newcomer: Image | None = None
        self._has_moved = self._is_settling = self._is_closed = self._is_greeted = False
        self._connections, self._image_connections = Connections(), Connections()
        self._connections.add(viewer.layers.events.inserted, self._on_inserted)
        self._connections.add(viewer.layers.events.removed, self._on_removed)
        self._connections.add(viewer.layers.events.renamed, self._tell_rearranged)
        # napari calls its own objects first, so only one of its emitters hears of this before the layers are sliced.
        self._before_slicing = EventEmitter(type_name="ndisplay")
        self._connections.add(viewer.dims.events.ndisplay, self._before_slicing, position="first")
        self._connections.add(self._before_slicing, self._on_ndisplay)

    def close(self) -> None:
        """The layers stay as they are."""
        self._connections.close()
        self._release()
        forget_fingerprint(self.image)
        self._is_closed = True
        for image in list(self.projects.by_image):
            self.projects.close(image)

    # The project

    @property
    def shown(self) -> ProjectLayers | None:
        return self.projects.by_image.get(self.image)

    @property
    def project(self) -> Project:
        """Up to date with the layers. Raises `InputError` if there is no image, or its axes are not known."""
        return self.project_layers().project

    def project_layers(self, everything: bool = False) -> ProjectLayers:
        """With `everything`, also what a script wrote to a large layer unseen is in the project."""
        self._settle_if_needed()
        self.source()
        if (shown := self.shown) is None:
            raise InputError("The image cannot be read. Open another.")
        shown.flush(everything)
        return shown

    def do(self, action: Callable[[], object]) -> None:
        """Run an action of the annotator's in its turn, which is after any acceptance that still waits for a solve."""

        def attempt() -> None:
            try:
                action()
            except InputError as error:
                self.refused.emit(error)

        self.prompts.after_accepting(attempt)

    def undo(self) -> None:
        self.announce(f"Undid: {self.undo_first() or self.project.undo()}.")

    def redo(self) -> None:
        self.announce(f"Redid: {self.project.redo()}.")

    def announce(self, words: str) -> None:
        self.news = words
        self.noted.emit()

    def load(self, path: Path, despite_changes: bool = False) -> None:
        """Show a project of the chosen image. Objects on show stay in their own project, and in a hidden layer."""
        if (now := self.unchecked_source()) is None:
            raise InputError("Open the project's image first.")
        if self.shown is not None and (own := self.shown.project.path) is not None and own.resolve() == path.resolve():
            return
        project = Project(path, autosave=True)
        try:
            if has_single_axes(now, project):
                self._turn_to(None)
                self.projects.close(now.image, sets_aside=True)
                with self.viewer.layers.events.inserted.blocker(self._on_inserted):
                    now = show_single_axes(self, now, project)
            (source := as_annotated(now, project)).check()
            info = describe(source)[1]
            if not despite_changes:
                self._check_image(project, source)
            if despite_changes or (info.path and info.path != project.image.path):
                project.relink(info if despite_changes else replace(project.image, path=info.path))
        except BaseException:
            project.close()
            raise
        with one_removal(self.viewer):
            self._turn_to(now.image)
            self.projects.close(now.image, sets_aside=True)
        with self.viewer.layers.events.inserted.blocker(self._on_inserted):
            show_as_annotated(self, source, project)
        self.projects.show(project, source := self.source_of(now.image), describe(source)[0])
        self._is_greeted, self.offer = True, None
        self._settle()
        origin = "the autosave" if places.is_autosave(path) else path.name
        self.announce(f"Opened {count(len(project.names()), 'object')} from {origin}.")

    def take_offer(self) -> None:
        if self.offer is not None:
            self.load(self.offer.path, self.offer.is_of_other_voxels)

    def decline_offer(self) -> None:
        if self.offer is not None and places.is_autosave(self.offer.path):
            with suppress(OSError):
                places.dismiss(self.offer.path)
        self.offer = None
        self.announce("")

    # What is worked on

    def choose_task(self, task: str) -> None:
        if task != self.task:
            self.task = task
            if (preview := self.find(Use.PREVIEW)) is not None:
                preview.editable = task == SEGMENT
            self.changed.emit()

    def choose_class(self, value: int) -> None:
        """For new objects, which go to the label set of the class's latest object.

        The first of a class goes to the lowest set, unless the present one was chosen for it.
        """
        project, before = self.project, self.label_class
        self.label_class = self.project_layers().label_class = project.find_class(value)
        label_set = self.label_set
        if value and len(project.label_sets) > 1:
            if (latest := project.latest_of_class(value)) is not None:
                label_set = project.set_of(latest) or 0
            elif before and (former := project.latest_of_class(before)) and project.set_of(former) == label_set:
                label_set = 0
        self.choose_label_set(label_set)

    def choose_label_set(self, label_set: int) -> None:
        before, self.label_set = self.label_set, self.project.find_set(label_set)
        self.noted.emit()
        if before != self.label_set:
            self.changed.emit()

    def select(self, ids: Iterable[int]) -> None:
        """The last becomes the example, and the label that napari's brush paints."""
        self.selection = tuple(dict.fromkeys(ids))
        if self.selection:
            self.choose_example(self.selection[-1])
        self.noted.emit()

    def choose_example(self, id: int) -> None:
        self.example, shown = id, self.project_layers()
        if (label_set := shown.project.set_of(id)) is not None:
            shown.layer(label_set).selected_label = id

    # The image and the layers

    def choose_image(self, image: Image | None, level: int | None = None) -> None:
        """Turn to `image`. Objects, prompts and history are found again on return."""
        with one_removal(self.viewer):
            self._turn_to(image and split_with(image, self.images())[0])
        if self.image is not None and level is not None:
            self.image.metadata[LEVEL] = level
        self._settle()

    def choose_roles(self, roles: Sequence[axes.Role]) -> None:
        image = self.image
        self._turn_to(image)
        axes.choose_roles(image, roles)
        self._settle()

    def choose_spacing(self, scale: Sequence[float], unit: str | None = None) -> None:
        """Correct the image's scale, so that the view is as right as the cut. `unit` is a symbol, or "" for none."""
        if (source := self.unchecked_source()) is not None:
            step = self.viewer.dims.current_step
            set_spacing(source, scale, unit)
            self._has_moved = True
            self._settle()
            self.viewer.dims.current_step = step
            self.viewer.fit_to_view()

    def confirm_slice_step(self) -> None:
        """The image's slice step is the annotator's, even if it equals the one that stood in for it."""
        self.project.relink(replace(self.project.image, has_slice_step=True))
        self.source().image.metadata[STEP_GIVEN] = True
        self._settle()

    def use_of(self, layer: Layer) -> str:
        source, shown = self.unchecked_source(), self.shown
        if source is not None and layer in source.used:
            return Use.CHANNEL
        is_objects = shown is not None and shown.set_of(layer) is not None
        return Use.OBJECTS if is_objects else self.uses.get(layer, Use.IGNORED)

    def assign(self, layer: Layer, use: str) -> None:
        """Use one of the annotator's layers in this way, with all that it holds already."""
        if (source := self.unchecked_source()) is None or use == self.use_of(layer):
            return
        if use in (Use.CHANNEL, Use.PRIOR, Use.OBJECTS) and layer not in source.layers:
            place(layer, source, self.project.case.level, is_labels=use != Use.CHANNEL)
        if use == Use.CHANNEL or layer in source.layers:
            self._assign_channel(source, layer, use)
        self._drop(layer)
        if use == Use.OBJECTS:
            self.choose_label_set(self.project_layers().take_in(layer, self.label_set))
        elif use == Use.PRIOR:
            self.uses = {other: own for other, own in self.uses.items() if own != use} | {layer: use}
            self._has_moved = True  # Its voxels will be the image's, so it must lie where they do.
        elif use in KINDS:
            self.uses[layer] = use
            if isinstance(watcher := self.prompts.watch(layer, use), StrokesWatcher):
                watcher.read_all()
            watcher.sync()
        self._disturb()

    def layer(self, use: Use) -> Layer:
        """The plugin's layer for `use`, which is made if there is none. That for objects is the chosen set's."""
        if use is Use.OBJECTS:
            return self.project_layers().layer(self.label_set)
        if (layer := self.find(use)) is None:
            layer = build_layer(use, self.source())
            self.uses[layer] = use
            if use in (Use.PREVIEW, Use.UNCERTAINTY, Use.PROPOSALS):
                self._previews[use] = Preview(layer)
            if use not in (Use.UNCERTAINTY, Use.PROPOSALS):
                self.prompts.watch(layer, use)
            self.made.emit(add_layer(layer, self.viewer))
        return layer

    def preview(self, use: Use = Use.PREVIEW) -> Preview:
        self.layer(use)
        return self._previews[use]

    def clear_preview(self, use: Use = Use.PREVIEW) -> None:
        if self.find(use) is not None:
            self._previews[use].clear()

    def _assign_channel(self, source: Source, layer: Layer, use: str) -> None:
        if source.used == [layer]:
            raise InputError("At least one channel must be used.")
        own = split_with(source.image, self.images())
        added = [other for other in source.layers if other not in own and (other is not layer or use == Use.IGNORED)]
        added += [layer] if use == Use.CHANNEL and layer not in own else []
        self.set_channels(added, source.ignored - {layer} if use == Use.CHANNEL else source.ignored | {layer})

    def _turn_to(self, image: Image | None) -> None:
        self.outdated.emit()
        self.leaving.emit()
        before, shown = self.image, self.shown
        self._release()
        if shown is not None and before is not None:
            with suppress(InputError):
                shown.flush(everything=True)
            if before is not image and shown.project.is_empty and shown.project.path is None:
                self.projects.close(before, removes=True)
        remove_layers(self.viewer, [layer for layer in self.viewer.layers if made_for(layer) in TRANSIENT])
        self.image, self._newcomer = image, None
        if image is not before:
            forget_fingerprint(before)
            self.label_set, self.example, self.offer, self.news, self._is_greeted = 0, None, None, "", False
        if image is not None:
            import_file_geometry(image, self.viewer.layers)
            straighten(image, self.viewer.layers)
            for layer in self.viewer.layers:
                self._offer_layer(layer)

    def _release(self) -> None:
        self._image_connections.close()
        self.prompts.reset()
        self.uses, self._previews, self.selection, self.is_prepared = {}, {}, (), False
        self._hear(None)

    def _hear(self, project: Project | None) -> None:
        if self._heard is not None and self._on_change in self._heard.listeners:
            self._heard.listeners.remove(self._on_change)
        self._heard = project
        if project is not None:
            project.listeners.append(self._on_change)

    def _on_change(self, change: Change | None) -> None:
        if (project := self._heard) is None or self.shown is None:
            return
        if change is not None and (change.ids or change.touches("marks/") or change.touches("proposals/")):
            self.news = ""
        if self.selection:
            present = project.names() if is_sweeping(change) else project
            unchanged = set() if change is None or change.is_foreign else set(self.selection) - change.ids
            self.selection = tuple(id for id in self.selection if id in unchanged or id in present)
        self.label_set = min(self.label_set, len(project.label_sets) - 1)
        if all(known.value != self.label_class for known in project.classes):
            self.label_class = 0
        self.shown.label_class = self.label_class
        self.prompts.show(project, change)
        self.edited.emit(change)
        self.noted.emit()

    def _offer_layer(self, layer: Layer) -> None:
        if (use := self.plain_use(layer, self.task)) is not None:
            self.uses[layer] = use
            self.prompts.watch(layer, use)

    def _drop(self, layer: Layer) -> None:
        self.uses.pop(layer, None)
        self.prompts.unwatch(layer)
        for shown in self.projects.by_image.values():
            shown.drop(layer)

    def _on_inserted(self, event: Any) -> None:
        layer, source = event.value, self.unchecked_source()
        if is_own(layer):
            return
        self._offer_layer(layer)
        if self.is_claimed(layer) or not isinstance(layer, Image):
            self.post(self._tell_rearranged)
            return
        if source is None or layer not in source.layers:
            # It covers the image, so it is what the annotator will draw on, unless it is a mask or a filtered copy.
            has_work = self.shown is not None and not self.shown.project.is_empty
            is_alike = source is not None and source.image.level_shapes[0][: source.image.ndim][-2:].tolist() == (
                layer.level_shapes[0][: layer.ndim][-2:].tolist()
            )
            if source is not None and (any(self.prompts.marks.values()) or (has_work and is_alike)):
                self.announce(f"Still on “{source.image.name}”. To annotate “{layer.name}”, choose it under Image.")
                self.post(self._tell_rearranged)
                return
            self._newcomer = layer
        self._disturb()

    def _on_removed(self, event: Any) -> None:
        layer, shown = event.value, self.projects.by_image.get(event.value)
        heir = next((x for x in shown.source.layers if x in self.viewer.layers), None) if shown else None
        if (
            shown is not None
            and heir is not None
            and heir not in self.projects.by_image
            and file_of(heir) == file_of(layer)
        ):
            # Another of its channels goes on with the project.
            kept = layer.metadata.keys() & {LEVEL, CHANNELS, axes.CHOSEN_ROLES}
            heir.metadata.update({key: layer.metadata[key] for key in kept})
            self.projects.by_image[heir] = self.projects.by_image.pop(layer)
            self.image = heir if layer is self.image else self.image
        elif layer is self.image:
            self.outdated.emit()
            self.leaving.emit()
            self._release()
            forget_fingerprint(layer)
            self.image = None
        if layer in self.projects.by_image:
            with suppress(InputError):
                self.projects.by_image[layer].flush(everything=True)
            self.post(partial(self._close_removed, layer))
        elif not isinstance(layer, Image) and layer not in self.uses:
            self._drop(layer)
            self.post(self._tell_rearranged)
            return
        self._drop(layer)
        self._disturb()

    def _close_removed(self, image: Image) -> None:
        if image not in self.viewer.layers and (shown := self.projects.by_image.get(image)) is not None:
            self.projects.close(image, removes=shown.project.is_empty)

    def _tell_rearranged(self, _: object = None) -> None:
        if not self._is_closed:
            self.rearranged.emit()

    def _on_ndisplay(self, _: object) -> None:
        if (source := self.unchecked_source()) is not None and is_huge(source):
            for layer in self.viewer.layers:
                if isinstance(layer, Labels) and is_own(layer) and layer.visible | (self.viewer.dims.ndisplay == 2):
                    layer.visible = False
                    self.post(partial(self._show_in_2d, layer))
            self._disturb()

    def _show_in_2d(self, layer: Layer) -> None:
        layer.visible = self.viewer.dims.ndisplay == 2

    def _on_values(self, _: object) -> None:
        forget_fingerprint(self.image)
        self._disturb()

    def _on_moved(self, _: object) -> None:
        self._has_moved = True
        self._disturb()

    def _disturb(self, _: object = None) -> None:
        """Layers cannot safely be added or removed inside napari's own events, so that waits its turn."""
        self.outdated.emit()
        if not self._is_settling:
            self._is_settling = True
            self.post(partial(self._settle_if_needed, may_move=True))

    def _settle_if_needed(self, may_move: bool = False) -> None:
        if not self._is_settling or self._is_closed or self.is_swapping:
            return
        if self._newcomer in self.images() or self.image is None:
            if may_move:
                self.choose_image(self._newcomer if self._newcomer in self.images() else self.likely_image())
        elif self.shown is not None and self.shown.fit[1] != self.image.level_shapes[0].tolist():
            self.choose_image(self.image)
        else:
            self._settle()

    def _settle(self) -> None:
        self._is_settling = False
        self._image_connections.close()
        if (source := self.unchecked_source()) is not None:
            self._listen_to(source)
            if not self._is_greeted:
                self._greet(source)
            try:
                source = self.source_of(source.image)
                source.check()
            except InputError:
                pass  # The controllers ask for the axes.
            else:
                self._follow(source)
        self._has_moved = False
        self.rearranged.emit()
        self.changed.emit()
        if self._heard is None:
            self.edited.emit(None)
        self.noted.emit()

    def _listen_to(self, source: Source) -> None:
        add = self._image_connections.add
        for layer in source.layers:
            add(layer.events.data, self._on_values)
        if (prior := self.used_as(Use.PRIOR)) is not None:
            for name in ("data", "paint") if isinstance(prior, Labels) else ("data",):
                add(getattr(prior.events, name), self._disturb)
        add(source.image.events.axis_labels, self._disturb)
        for name in TRANSFORMS:
            add(getattr(source.image.events, name), self._on_moved)

    def _follow(self, source: Source) -> None:
        for layer, use in self.uses.items() if self._has_moved else ():
            if is_own(layer) or use == Use.PRIOR:
                follow(layer, source)
        try:
            if source.image in self.projects.by_image:
                self.projects.follow(source, self._has_moved)
            else:
                self.projects.begin(source)
        except InputError as error:
            self.announce(str(error))
        if (shown := self.shown) is not None and shown.project is not self._heard:
            self._hear(shown.project)
            self._on_change(None)
            self.post(partial(self._prepare, source.image))

    def _greet(self, source: Source) -> None:
        """Go on with the project that a newly chosen image has, or offer what else there is."""
        self._is_greeted, file = True, file_of(source.image)
        if source.image not in self.projects.by_image:
            with suppress(InputError):
                source.check()
                self.projects.resume(source)
        if self.shown is None and file is not None and (path := project_of(file)) is not None:
            try:
                self.load(path)
            except InputError as error:
                self.announce(str(error))
        self.post(partial(self._offer_autosave, source.image))

    def _offer_autosave(self, image: Image) -> None:
        if image is self.image and self.offer is None and not self._is_closed:
            info = None if self.shown is None else self.shown.project.image
            self.offer = find_autosave(self.source_of(image), info, self.projects.paths)
            self.noted.emit()

    def _check_image(self, project: Project, source: Source) -> None:
        info = describe(source)[1]
        try:
            project.check_image(info)
        except InputError:
            if (project.image.frames, project.image.shape) == (info.frames, info.shape) and project.path is not None:
                words = f"This image's values have changed since {project.name} was made, or it is another image."
                self.offer = Offer(project.path, words, is_of_other_voxels=True)
                self.noted.emit()
            raise

    def _prepare(self, image: Image, uses: Sequence[Use] = (Use.OBJECTS, Use.PREVIEW, Use.BOXES)) -> None:
        """Make layers ahead of need, one to a turn, and then draw the marks that the project has."""
        if self.image is not image or self._is_closed or self._heard is None or self.is_prepared:
            return
        with suppress(InputError):  # The axes were changed meanwhile; layers are also made on demand.
            if uses and uses[0] is Use.BOXES and not self.shapes_compiled.done():
                self.shapes_compiled.add_done_callback(lambda _: self.post(partial(self._prepare, image, uses)))
            elif uses:
                self.layer(uses[0])
                self._turns.add(partial(self._prepare, image, uses[1:]))
            else:
                self.is_prepared = self.prompts.can_draw = True
                self.prompts.show(self.project)
                self.prepared.emit()
                self.rearranged.emit()
