"""Choosing the image, opening its project, and following what is done to the viewer's layers."""

from collections.abc import Callable, Sequence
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
from ..io.project import Project, places, project_of
from ..io.project.interactive.prompt_kinds import KINDS
from . import precompile, warmup
from .connections import Connections
from .layer_roles import CHANNELS, LEVEL
from .layers import axes
from .layers.case import describe, file_of, forget_fingerprint
from .layers.file_metadata import import_file_geometry
from .layers.geometry import TRANSFORMS
from .layers.masks import place
from .layers.own_layers import (
    TRANSIENT,
    Use,
    follow,
    is_huge,
    is_own,
    made_for,
    one_removal,
    remove_layers,
)
from .layers.placing import STEP_GIVEN, set_spacing, straighten
from .layers.source import Source, split_with
from .recovery import ProjectOffer, as_annotated, find_autosave, has_single_axes, show_as_annotated, show_single_axes
from .status import count
from .sync.watchers import StrokesWatcher
from .work import Work
from .worker import Post, Turns

FIRST_LAYERS = Use.OBJECTS, Use.PREVIEW, Use.CLICKS, Use.BOXES


class Workspace(Work):
    """What the controllers of one viewer share.

    Attributes:
        offer: a project that the annotator may want to open.
        shapes_compiled: is done once a Shapes layer can be made and drawn in without freezing the window.
        is_prepared: whether the layers for drawing are there.
        is_swapping: whether one case's layers are making way for another's, so that no image is chosen unasked.
        is_claimed: tells whether a new layer is a mask, and so no image to turn to.
    """

    outdated = Signal()  # At once, when what a running solve reads has changed.
    prepared = Signal()
    leaving = Signal()  # Before another image is chosen.
    rearranged = Signal()  # When the image, its axes or the uses of layers have changed.

    def __init__(self, viewer: ViewerModel, post: Post) -> None:
        super().__init__(viewer, post)
        self.shapes_compiled = warmup.stage(precompile.draw)
        self.offer: ProjectOffer | None = None
        self.is_prepared = self.is_swapping = False
        self.is_claimed: Callable[[Layer], bool] = lambda _: False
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
        self.long_actions.close()
        self._connections.close()
        self._release()
        forget_fingerprint(self.image)
        self._is_closed = True
        for image in list(self.projects.by_image):
            self.projects.close(image)

    # Opening a project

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

    def _assign_channel(self, source: Source, layer: Layer, use: str) -> None:
        if source.used == [layer]:
            raise InputError("At least one channel must be used.")
        own = split_with(source.image, self.images())
        added = [other for other in source.layers if other not in own and (other is not layer or use == Use.IGNORED)]
        added += [layer] if use == Use.CHANNEL and layer not in own else []
        self.set_channels(added, source.ignored - {layer} if use == Use.CHANNEL else source.ignored | {layer})

    def _turn_to(self, image: Image | None) -> None:
        self.long_actions.finish()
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

    def _offer_layer(self, layer: Layer) -> None:
        if (use := self.plain_use(layer, self.task)) is not None:
            self.uses[layer] = use
            self.prompts.watch(layer, use)

    def _drop(self, layer: Layer) -> None:
        self.uses.pop(layer, None)
        self.prompts.unwatch(layer)
        for shown in self.projects.by_image.values():
            shown.drop(layer)

    # Following the viewer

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
            is_alike = source is not None and _plane_shape(source.image) == _plane_shape(layer)
            if source is not None and (any(self.prompts.marks.values()) or (has_work and is_alike)):
                self.announce(f"Still on “{source.image.name}”. To annotate “{layer.name}”, choose it under Image.")
                self.post(self._tell_rearranged)
                return
            self._newcomer = layer
        self._disturb()

    def _on_removed(self, event: Any) -> None:
        layer, shown = event.value, self.projects.by_image.get(event.value)
        if layer is self.image:
            self.long_actions.finish()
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
                if isinstance(layer, Labels) and is_own(layer) and (layer.visible or self.viewer.dims.ndisplay == 2):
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
        self.long_actions.finish()  # Other axes or another level would replace the project under it.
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
                self.offer = ProjectOffer(project.path, words, is_of_other_voxels=True)
                self.noted.emit()
            raise

    def _prepare(self, image: Image, uses: Sequence[Use] = FIRST_LAYERS) -> None:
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


def _plane_shape(image: Image) -> list[int]:
    return list(image.level_shapes[0][: image.ndim][-2:])
