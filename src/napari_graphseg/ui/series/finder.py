"""Finding the object that several images or frames have in common, showing it, and accepting it."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from napari.layers import Image, Labels
from napari.utils import CyclicLabelColormap

from ...errors import InputError
from ...grid import extent, whole_region
from ...io.project import Inferred, Station
from ...io.project.inferred import COMMON, digest_of
from ..keeping.ledger import Change
from ..layers.axes import Role
from ..layers.canvases import blank
from ..layers.geometry import placement
from ..layers.navigation import frame_on_show
from ..layers.objects import Move
from ..layers.own_layers import PREVIEW_COLOUR, Task, follow
from ..status import UNDO_KEY
from ..words import certified, count
from ..worker import Turns
from . import group
from .course import show_station, ways_through
from .group import Found, Picture

if TYPE_CHECKING:
    from .controller import SeriesController

SCORED = "objects"  # The method that takes a scorer.
REVIEW = "Click a row to see its result, and Accept to keep it as an object."
TOO_FEW = "It takes two images or more, or a time-lapse. Drop them on the window"


@dataclass(eq=False)
class _Overlay:
    """The layer over one image, and what was found on its frames. A layer that was painted on is never removed."""

    layer: Labels
    found: dict[Picture, Found]
    is_painted: bool = False

    def note_paint(self, _: object) -> None:
        self.is_painted = True


class Finder:
    def __init__(self, series: "SeriesController") -> None:
        self._series, self._workspace, self._viewer = series, series.workspace, series.workspace.viewer
        self.among_frames: bool | None = None  # None: the frames, unless there are several images.
        self.method = "auto"
        self.scorer: Path | None = None
        self.left_out: set[Hashable] = set()
        self._overlays: dict[Image, _Overlay] = {}
        self._turns = Turns(self._workspace.post)  # napari is slow to add a layer.

    @property
    def has_frames(self) -> bool:
        source = self._workspace.unchecked_source()
        return source is not None and Role.TIME in ways_through(source)

    @property
    def uses_frames(self) -> bool:
        wanted = len(group.images_of(self._workspace)) < 2 if self.among_frames is None else self.among_frames
        return wanted and self.has_frames

    def pictures(self) -> list[Picture]:
        return group.frames_of(self._workspace) if self.uses_frames else group.images_of(self._workspace)

    def results(self) -> dict[Hashable, Found]:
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
        frame = frame_on_show(self._viewer, self._workspace.source())
        here = ((picture, found) for picture, found in overlay.found.items() if picture.frame == frame)
        return "".join(f"{picture.name}, as it was found:\n{certified(found.certificate)}" for picture, found in here)

    @property
    def can_accept(self) -> bool:
        return self._overlay() is not None

    def find(self) -> None:
        self._series.stop()
        group.settle_geometry(self._workspace)
        if len(pictures := [picture for picture in self.pictures() if picture.key not in self.left_out]) < 2:
            raise InputError(f"{TOO_FEW}, and tick at least two.")
        work = group.search(pictures, self._workspace, self.method, self.scorer if self.method == SCORED else None)
        arrays = [layer.data for picture in pictures for layer in picture.source.layers]
        self._series.run("Finding the common object…", work, partial(self._on_found, pictures, arrays))

    def show(self, picture: Picture) -> None:
        """Turn to the picture, and hide the other images, which would cover it."""
        workspace, image = self._workspace, picture.source.image
        for other in group.images_of(workspace):
            own, overlay = other.source.image, self._overlays.get(other.source.image)
            for layer in (
                *other.source.layers,
                group.objects_of(own, workspace),
                None if overlay is None else overlay.layer,
            ):
                if layer is not None and layer.visible != (own is image):
                    layer.visible = own is image
        if image is not workspace.image:
            self._viewer.layers.selection.active = image
            workspace.task = Task.SERIES  # Or the Segment widget would take up its tool and come forward.
            workspace.choose_image(image)
            self._series.advise()
        show_station(self._viewer, picture.source, Station(picture.frame))

    def accept(self) -> None:
        """Make what the chosen image's layer shows one object, on all the frames that were searched."""
        if (overlay := self._overlay()) is None:
            raise InputError("Nothing was found on this image yet. Press Find.")
        ledger = self._series.keeper.ensure_ledger()
        source, id, changes = ledger.source, ledger.fresh_id(), []
        shape, whole = source.spatial_shape, whole_region(source.spatial_shape)
        for picture, found in overlay.found.items():
            station, solved = Station(picture.frame), np.zeros(shape, bool)
            solved[found.region] = found.inside
            before, shown = (source.labels(picture.frame, x.data)[whole] for x in (ledger.objects.layer, overlay.layer))
            if (is_new := (shown != 0) & (before == 0)).any():
                origin = Inferred(COMMON, digest_of(np.flatnonzero(solved)), found.certificate)
                move = Move(source.indices_in(picture.frame, whole, is_new), 0, id)
                changes.append(Change([move], {}, {(id, station): origin}, is_in_history=False))
        if not changes:
            raise InputError("There is nothing to accept here: what was found is empty, or lies in accepted objects.")
        take_back, overlay.layer.visible = ledger.apply(Change.of_all(changes)), False

        def undo() -> None:
            ledger.apply(take_back)
            overlay.layer.visible = True
            self._series.advise()

        self._series.remember(undo)
        self._series.tell(f"Accepted as object {id} of “{source.image.name}”. {UNDO_KEY} undoes that.")

    def forget_removed(self) -> None:
        for image in [image for image in self._overlays if image not in self._viewer.layers]:
            del self._overlays[image]

    def realign(self) -> None:
        """After the chosen image has moved, or its spacing was corrected."""
        if (overlay := self._overlay()) is not None:
            follow(overlay.layer, self._workspace.source())

    def _overlay(self) -> _Overlay | None:
        """That of the chosen image, if it still fits."""
        source = self._workspace.unchecked_source()
        if source is None or (overlay := self._overlays.get(source.image)) is None:
            return None
        then = next(iter(overlay.found)).source
        fits = then.roles == source.roles and overlay.layer.data.shape == source.shape
        return overlay if fits and overlay.layer in self._viewer.layers else None

    def _on_found(self, pictures: list[Picture], arrays: list[object], results: list[Found]) -> None:
        layers = [layer for picture in pictures for layer in picture.source.layers]
        if any(x not in self._viewer.layers or x.data is not data for x, data in zip(layers, arrays, strict=True)):
            raise InputError("An image was changed or removed meanwhile, so nothing is shown. Press Find again.")
        by_image: dict[Image, dict[Picture, Found]] = {}
        for picture, found in zip(pictures, results, strict=True):
            by_image.setdefault(picture.source.image, {})[picture] = found
        former, overlays = self._overlays, dict[Image, _Overlay]()
        self._overlays = overlays
        self._remove({image: overlay for image, overlay in former.items() if image not in by_image})
        for image, own in by_image.items():
            self._turns.add(partial(self._add, overlays, own, former.get(image)))
        self._turns.add(partial(self._finish, overlays, pictures, sum(found.was_marked for found in results)))

    def _add(self, overlays: dict[Image, _Overlay], found: dict[Picture, Found], former: _Overlay | None) -> None:
        source = next(iter(found)).source
        if self._series.is_closed or source.image not in self._viewer.layers:
            return
        data = blank(source.shape, np.uint8)
        for picture, own in found.items():
            key = source.key(picture.frame, own.region)
            data[key] = np.broadcast_to(source.spread(own.inside), extent(key))
        if former is not None and not former.is_painted and former.layer in self._viewer.layers:
            if former.layer.data.shape == data.shape:
                overlays[source.image], former.found, former.layer.data = former, found, data
                follow(former.layer, source)
                return
            self._viewer.layers.remove(former.layer)
        colours, name = (
            CyclicLabelColormap(colors=["transparent", PREVIEW_COLOUR]),
            f"{source.image.name} common object",
        )
        layer = Labels(
            data, name=name, colormap=colours, opacity=0.4, visible=False, **placement(source.image, source.coarseness)
        )
        overlays[source.image] = overlay = _Overlay(layer, found)
        layer.events.paint.connect(overlay.note_paint)
        point = self._viewer.dims.point
        self._viewer.layers.append(layer)
        self._viewer.dims.point = point

    def _finish(self, overlays: dict[Image, _Overlay], pictures: list[Picture], marked: int) -> None:
        if self._series.is_closed or not (left := [one for one in pictures if one.source.image in overlays]):
            return
        on_show = self._workspace.image, frame_on_show(self._viewer, left[0].source)
        self.show(max(left, key=lambda one: (one.source.image is on_show[0], one.frame == on_show[1])))

        def undo() -> None:
            self._remove(overlays)
            self._series.advise()

        self._series.remember(undo)
        self._series.rearranged.emit()
        searched = count(len(pictures), "frame" if len(overlays) == 1 else "image") + f", {marked} with a hint" * bool(
            marked
        )
        self._series.tell(f"Searched {searched}. {REVIEW}")

    def _remove(self, overlays: dict[Image, _Overlay]) -> None:
        def remove(overlay: _Overlay) -> None:
            if not overlay.is_painted and overlay.layer in self._viewer.layers:
                self._viewer.layers.remove(overlay.layer)

        for overlay in overlays.values():
            self._turns.add(partial(remove, overlay))
