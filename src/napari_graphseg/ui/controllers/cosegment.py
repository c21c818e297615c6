"""Finding the object that several images or frames have in common, showing it, and accepting it."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from napari.layers import Image, Labels
from napari.utils import CyclicLabelColormap

from ...errors import InputError
from ...grid import extent, whole_region
from ...io.image import Frame as Pixels
from ...io.project import Change, Frame, FrameIndex, Mask
from ...io.project.interactive.cosegmenting import ACCEPTING, CommonObject, Hints, accept_common, search
from ...io.project.tracking.series import Series
from .. import precompile, warmup
from ..layers.canvases import blank
from ..layers.file_metadata import import_file_geometry
from ..layers.geometry import placement
from ..layers.navigation import frame_on_show, show_frame
from ..layers.own_layers import PREVIEW_COLOUR, add_layer, follow, remove_layers
from ..layers.source import Source
from ..status import UNDO_KEY, Status, certified, count
from ..worker import Turns
from ..workspace import Workspace
from .base import Background

SCORED = "objects"  # The method that takes a scorer.
REVIEW = "Click a row to see its result, and Accept to keep it as an object."
TOO_FEW = "It takes two images or more, or a time-lapse. Drop them on the window"


@dataclass(frozen=True)
class Picture:
    """An image on one frame. `key` stays the same while the sliders move."""

    source: Source
    frame: Frame
    name: str
    key: Hashable


@dataclass(eq=False)
class _Overlay:
    """The layer over one image, what was found on its frames, and the object that this became."""

    layer: Labels
    found: dict[Picture, CommonObject]
    id: int | None = None
    is_painted: bool = False  # It is then never removed.

    def note_paint(self, _: object) -> None:
        self.is_painted = True


class CosegmentController(Background):
    """`left_out` has the keys of the pictures that do not take part."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.among_frames: bool | None = None  # None: the frames, unless there are several images.
        self.method = "auto"
        self.scorer: Path | None = None
        self.left_out: set[Hashable] = set()
        self._viewer, self._is_closed = workspace.viewer, False
        self._overlays: dict[Image, _Overlay] = {}
        self._steps: dict[Image, object] = {}  # The latest in each project's history when the search ended.
        self._turns = Turns(workspace.post)  # napari is slow to add a layer.
        workspace.undo_first = self._undo
        self._connections.add(workspace.changed, self._on_changed)
        self._connections.add(workspace.edited, self._on_edited)

    def close(self) -> None:
        super().close()
        self._is_closed = True

    @property
    def has_frames(self) -> bool:
        source = self.workspace.unchecked_source()
        return source is not None and max(source.frames, default=1) > 1

    @property
    def uses_frames(self) -> bool:
        return self.has_frames and (len(self.workspace.cases()) < 2 if self.among_frames is None else self.among_frames)

    @property
    def can_accept(self) -> bool:
        return self._overlay() is not None

    def pictures(self) -> list[Picture]:
        if not self.uses_frames:
            own = ((source, frame_on_show(self._viewer, source)) for source in self.workspace.cases())
            return [Picture(source, frame, source.image.name, source.image.unique_id) for source, frame in own]
        source = self.workspace.source()
        series, id = Series.of_frames(source.frames, frame_on_show(self._viewer, source)), source.image.unique_id
        return [
            Picture(source, at.frame, at.name, (id, at.frame)) for at in map(series.frame_index, range(series.length))
        ]

    def results(self) -> dict[Hashable, CommonObject]:
        """By the key of their picture, while their layers are there."""
        shown = (overlay for overlay in self._overlays.values() if overlay.layer in self._viewer.layers)
        return {picture.key: found for overlay in shown for picture, found in overlay.found.items()}

    def advice(self) -> str:
        if len(self.pictures()) < 2:
            return f"{TOO_FEW}."
        if self.can_accept:
            return REVIEW
        return "Tick those that show the same kind of object, and press Find. A box or an object on any is a hint."

    def certificate(self) -> str:
        """Of the picture on show."""
        if (overlay := self._overlay()) is None:
            return ""
        frame = frame_on_show(self._viewer, self.workspace.source())
        here = ((picture, found) for picture, found in overlay.found.items() if picture.frame == frame)
        return "".join(f"{picture.name}, as it was found:\n{certified(found.certificate)}" for picture, found in here)

    def find(self) -> None:
        self.cancel()
        for image in self.workspace.images():
            if image.ndim > 2:  # A stack that was never chosen lacks the axes and spacing of its file.
                import_file_geometry(image, self._viewer.layers)
        if len(pictures := [picture for picture in self.pictures() if picture.key not in self.left_out]) < 2:
            raise InputError(f"{TOO_FEW}, and tick at least two.")
        _check(pictures)
        views = [(one.source.pixels(one.frame), one.source.spacing) for one in pictures]
        frames = [Pixels(view, spacing, view.channel_axis) for view, spacing in views]
        hints, names = [self._hints(one) for one in pictures], [f"“{one.name}”" for one in pictures]
        work = partial(search, frames, hints, names, self.method, self.scorer if self.method == SCORED else None)
        ready = warmup.stage(precompile.cosegment, len(pictures[0].source.spatial_shape), self.method)
        arrays = [layer.data for one in pictures for layer in one.source.layers]
        self._run("Finding the common object…", warmup.after(ready, work), partial(self._on_found, pictures, arrays))

    def show(self, picture: Picture) -> None:
        """Turn to the picture, and hide the other images, which would cover it."""
        workspace, image = self.workspace, picture.source.image
        for source in workspace.cases():
            shown, overlay = workspace.projects.by_image.get(source.image), self._overlays.get(source.image)
            for layer in (*source.layers, *(shown.layers if shown else ()), *([overlay.layer] if overlay else ())):
                if layer.visible != (source.image is image):
                    layer.visible = source.image is image
        if image is not workspace.image:
            self._viewer.layers.selection.active = image
            workspace.choose_image(image)
        show_frame(self._viewer, picture.source, FrameIndex(picture.frame))

    def accept(self) -> None:
        """Make what the chosen image's layer shows one object, on all the frames that were searched."""
        if (overlay := self._overlay()) is None:
            raise InputError("Nothing was found on this image yet. Press Find.")
        workspace, project, source = self.workspace, self.workspace.project, self.workspace.source()
        whole = whole_region(source.spatial_shape)
        masks = {
            picture.frame: (Mask.of_crop(whole, source.labels(picture.frame, overlay.layer.data)[whole]), found)
            for picture, found in overlay.found.items()
        }
        overlay.id = accept_common(project, masks, workspace.label_class, workspace.label_set)
        overlay.layer.visible = False
        self.tell(f"Accepted as {project.title(overlay.id)} of “{source.image.name}”. {UNDO_KEY} undoes that.")

    def _hints(self, picture: Picture) -> Hints:
        """Objects count from the label set that has the chosen one's name, or else from the first."""
        workspace = self.workspace
        if (shown := workspace.projects.by_image.get(picture.source.image)) is None:
            return Hints()
        shown.flush()
        project, source, sets = shown.project, picture.source, shown.project.label_sets
        if (project.image.frames, project.image.shape) != (source.frames, source.spatial_shape):
            return Hints()
        name = None if workspace.shown is None else workspace.shown.project.label_sets[workspace.label_set]
        return Hints.of(project, picture.frame, sets.index(name) if name in sets else 0)

    def _overlay(self) -> _Overlay | None:
        """That of the chosen image, if it still fits."""
        source = self.workspace.unchecked_source()
        if source is None or (overlay := self._overlays.get(source.image)) is None:
            return None
        fits = next(iter(overlay.found)).source.roles == source.roles and overlay.layer.data.shape == source.shape
        return overlay if fits and overlay.layer in self._viewer.layers else None

    def _on_found(self, pictures: list[Picture], arrays: list[object], results: list[CommonObject]) -> None:
        layers = [layer for picture in pictures for layer in picture.source.layers]
        if any(x not in self._viewer.layers or x.data is not data for x, data in zip(layers, arrays, strict=True)):
            raise InputError("An image was changed or removed meanwhile, so nothing is shown. Press Find again.")
        by_image: dict[Image, dict[Picture, CommonObject]] = {}
        for picture, found in zip(pictures, results, strict=True):
            by_image.setdefault(picture.source.image, {})[picture] = found
        spare = {image: own.layer for image, own in self._overlays.items() if image in by_image and not own.is_painted}
        self._overlays = {image: own for image, own in self._overlays.items() if image not in spare}
        self._clear()
        for image, own in by_image.items():
            self._turns.add(partial(self._add, own, spare.get(image)))
        self._turns.add(partial(self._finish, pictures, sum(found.had_hint for found in results)))

    def _add(self, found: dict[Picture, CommonObject], former: Labels | None) -> None:
        """`former` is the layer of the search before, which is quicker to fill again than to replace."""
        source = next(iter(found)).source
        if former is not None and (former.data.shape != source.shape or source.image not in self._viewer.layers):
            remove_layers(self._viewer, [former])
        if self._is_closed or source.image not in self._viewer.layers:
            return
        data = blank(source.shape, np.uint8)
        for picture, own in found.items():
            if own.mask:
                key = source.key(picture.frame, region := own.mask.region)
                data[key] = np.broadcast_to(source.spread(own.mask.crop(region)), extent(key))
        if former is not None and former in self._viewer.layers:
            layer, former.data = former, data
            follow(layer, source)
        else:
            looks = {"colormap": CyclicLabelColormap(colors=["transparent", PREVIEW_COLOUR]), "opacity": 0.4}
            name = f"{source.image.name} common object"
            layer = Labels(data, name=name, visible=False, **looks, **placement(source.image, source.coarseness))
            add_layer(layer, self._viewer)
        overlay = self._overlays[source.image] = _Overlay(layer, found)
        layer.events.paint.connect(overlay.note_paint)

    def _finish(self, pictures: list[Picture], hinted: int) -> None:
        if self._is_closed:
            return
        if left := [one for one in pictures if one.source.image in self._overlays]:
            image, frame = self.workspace.image, frame_on_show(self._viewer, left[0].source)
            self.show(max(left, key=lambda one: (one.source.image is image, one.frame == frame)))
        self._steps = {image: own.project.history.latest for image, own in self.workspace.projects.by_image.items()}
        searched = count(len(pictures), "frame" if len(self._overlays) == 1 else "image")
        self._set(Status(f"Searched {searched}{f', {hinted} with a hint' if hinted else ''}. {REVIEW}"))

    def _undo(self) -> str | None:
        """A search is in no project, so it is taken back here if nothing has been done since."""
        latest = self.workspace.project.history.latest
        if not self.results() or (latest is not None and latest is not self._steps.get(self.workspace.image)):
            return None
        self._clear()
        self.tell("The results were removed.")
        return "find the common object"

    def _clear(self) -> None:
        remove_layers(self._viewer, [own.layer for own in self._overlays.values() if not own.is_painted])
        self._overlays, self._steps = {}, {}

    def _on_changed(self) -> None:
        for image in [image for image in self._overlays if image not in self._viewer.layers]:
            del self._overlays[image]
        if (overlay := self._overlay()) is not None:  # The image may have moved.
            follow(overlay.layer, self.workspace.source_of(self.workspace.image))

    def _on_edited(self, change: Change | None) -> None:
        """A result shows again when its acceptance is undone."""
        shown, overlay = self.workspace.shown, self._overlays.get(self.workspace.image)
        if change and shown and overlay and overlay.id is not None and f"object/{overlay.id}" in change.documents:
            overlay.layer.visible = not shown.project.inferred(overlay.id)
            if shown.project.history.next_redo == ACCEPTING:
                self.advise()


def _check(pictures: Sequence[Picture]) -> None:
    first = pictures[0]
    for picture in pictures:
        try:
            picture.source.check()
        except InputError as error:
            raise InputError(f"Choose “{picture.name}” under Image. {error}") from error
        for what, own, usual in (
            ("axes of space", len(picture.source.spatial_shape), len(first.source.spatial_shape)),
            ("channels", picture.source.channel_count, first.source.channel_count),
        ):
            if own != usual:
                raise InputError(
                    f"“{picture.name}” and “{first.name}” have unequal numbers of {what}, {own} and {usual}. "
                    "Untick one of them."
                )
