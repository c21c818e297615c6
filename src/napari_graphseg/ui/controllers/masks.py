"""Masks from other programs: showing them over the image, and taking in their objects."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from napari.layers import Image as ImageLayer
from napari.layers import Labels, Layer
from psygnal import Signal

from ...errors import InputError
from ...io.image import Image
from ...io.labels.exchange import read_segmentation
from ...io.labels.segmentation import Segmentation
from ...io.placement import placed_like
from ...io.project import Project
from ...io.project.staging import Staged
from ...monitor import Monitor
from ..layers.case import file_of
from ..layers.geometry import placement
from ..layers.masks import MASK, colours_of, data_over, is_mask, lay_over, voxels_of
from ..layers.own_layers import Use, add_layer, remove_layers
from ..layers.placing import FILE
from ..layers.source import Source, split_with
from ..status import Status, count
from ..workspace import Workspace
from .base import Background

OPACITY = 0.5


class PlacedMask(NamedTuple):
    """A mask on the image's grid. `arrays` has the data of a layer for each of the segmentation's."""

    path: Path
    segmentation: Segmentation
    arrays: list[Any]
    layers: tuple[Labels, ...] = ()


class MasksController(Background):
    """Reads one mask at a time.

    Attributes:
        idle: gives what the dock says when no file is being read.
        offered: the masks whose objects one click takes in.
    """

    taken_in = Signal()

    def __init__(self, workspace: Workspace, idle: Callable[[], Status]) -> None:
        super().__init__(workspace)
        self.idle = idle
        self.offered: list[PlacedMask] = []
        self._paired: tuple[object, Path] | None = None  # The id of an image, and its mask that has no layer yet.
        self._edited: set[Layer] = set()
        self._seen: set[tuple[object, object]] = set()  # The ids of each layer and image that were tried together.
        workspace.is_claimed = self._claim
        self._connections.add(workspace.changed, self._look)
        self._connections.add(workspace.leaving, self._leave)
        self._connections.add(workspace.viewer.layers.events.removed, self._on_removed)

    @property
    def offer(self) -> str:
        """What to ask the annotator; empty if there is nothing."""
        names = [shown.path.name for shown in self.offered]
        more = f" and {count(len(names) - 1, 'more mask')}" if len(names) > 1 else ""
        return f"Take in the objects of {names[0]}{more}?" if names else ""

    def likely_image(self) -> ImageLayer | None:
        """As the workspace's, but no mask if there is anything else."""
        image, images = self.workspace.likely_image(), self.workspace.images()
        if image is None or len(images) == 1 or not is_mask(image):
            return image
        return split_with(next((other for other in reversed(images) if not is_mask(other)), images[0]), images)[0]

    def show(self, path: Path) -> None:
        """The chosen image's mask, once the image's axes are known."""
        self._paired = self.workspace.image and (self.workspace.image.unique_id, path)
        self._look()

    def take_in(self) -> None:
        """Make objects of all that is on offer, with their ids, names and colours, as one step of the history."""
        masks, found = self.offered, [self._as_painted(shown) for shown in self.offered]
        name = masks[0].path.name if len(masks) == 1 else count(len(masks), "mask")
        self._import(name, lambda copy: [id for own in found for id in copy.import_labels(own)], list(masks))

    def decline(self) -> None:
        self.offered = []
        self.workspace.noted.emit()

    def import_labels(self, path: Path) -> None:
        """Take in a file's objects without showing it first."""
        self._import(path.name, lambda copy: copy.import_labels(path), [])

    def layers_over(self, image: ImageLayer) -> dict[Layer, bool]:
        """The masks' layers, each with whether it holds painting that is in no project."""
        use_of = self.workspace.use_of
        own = [layer for layer in self.workspace.viewer.layers if layer.metadata.get(MASK) == image.unique_id]
        return {x: x in self._edited and use_of(x) != Use.OBJECTS for x in own if use_of(x) != Use.CHANNEL}

    def _claim(self, layer: Layer) -> bool:
        """A mask is no new image to annotate, unless there is no other."""
        if not any(image is not layer for image in self.workspace.images()) or not is_mask(layer):
            return False
        self.workspace.post(self._look)
        return True

    def _look(self) -> None:
        workspace = self.workspace
        if self.worker.busy or self._unfinished is not None or workspace.shown is None:
            return
        source, like = workspace.shown.source, workspace.shown.project.case.image
        if (
            layer := next((layer for layer in workspace.viewer.layers if self._is_new(layer, source)), None)
        ) is not None:
            path = file_of(layer)
        elif self._paired is not None and self._paired[0] == source.image.unique_id:
            path = self._paired[1]
        else:
            return
        assert path is not None
        twins = [other for other in workspace.viewer.layers if layer is not None and _is_twin(other, layer)]
        self._seen |= {(twin.unique_id, source.image.unique_id) for twin in twins}
        if self._paired == (source.image.unique_id, path):
            self._paired = None

        def work(_: Monitor) -> PlacedMask | InputError:
            try:
                return _read(path, like, source, layer if isinstance(layer, Labels) and len(twins) == 1 else None)
            except InputError as error:
                return error

        self._run(f"Reading {path.name}…", work, partial(self._on_read, source, twins))

    def _is_new(self, layer: Layer, source: Source) -> bool:
        """Whether it is a mask that has not been tried, and lies above no other image."""
        if layer in source.layers or MASK in layer.metadata or (layer.unique_id, source.image.unique_id) in self._seen:
            return False
        layers = self.workspace.viewer.layers
        if self.workspace.use_of(layer) != Use.IGNORED or not is_mask(layer):
            return False
        below = (other for other in reversed(layers[: layers.index(layer)]) if isinstance(other, ImageLayer))
        owner = next((other for other in below if other in source.layers or not is_mask(other)), None)
        return owner in source.layers or (owner is None and isinstance(layer, Labels))

    def _on_read(self, source: Source, opened: list[Layer], found: PlacedMask | InputError) -> None:
        workspace, layers = self.workspace, self.workspace.viewer.layers
        workspace.post(self._look)
        self._set(self.idle())
        shown = workspace.shown
        if shown is None or shown.source.shape != source.shape or any(layer not in layers for layer in opened):
            return
        if isinstance(found, InputError):
            for layer in opened:
                layer.visible = False
            self.complain(InputError(f"{found} Its layer is hidden.") if opened else found)
            return
        is_kept = len(opened) == len(found.arrays) == 1 and isinstance(opened[0], Labels)
        remove_layers(workspace.viewer, () if is_kept else opened)
        made = [self._layer(found, n, opened[0] if is_kept else None, source) for n in range(len(found.arrays))]
        if opened or shown.project.next_id == 1:
            self.offered.append(found._replace(layers=tuple(made)))
        else:  # The case has been worked on, and its objects come first.
            for layer in made:
                layer.visible = False
        if remarks := found.segmentation.layers[0].remarks:
            workspace.announce(" ".join(filter(None, [workspace.news, *remarks])))
        workspace.rearranged.emit()
        workspace.noted.emit()

    def _layer(self, found: PlacedMask, number: int, layer: Labels | None, source: Source) -> Labels:
        placed = replace(found.segmentation.layers[number], path=found.path)
        data, names = found.arrays[number], found.segmentation.layer_names
        looks = colours_of(found.segmentation, number)
        if layer is None:
            name = found.path.name.partition(".")[0] + (f" {names[number]}" if len(names) > 1 else "")
            metadata = {FILE: placed, MASK: source.image.unique_id}
            looks |= placement(source.image, source.coarseness)
            layer = add_layer(
                Labels(data, name=name, opacity=OPACITY, metadata=metadata, **looks), self.workspace.viewer
            )
        else:
            lay_over(layer, placed, data, source)
            for key, value in looks.items():
                setattr(layer, key, value)
        self._connections.add(layer.events.paint, self._on_paint)
        return layer

    def _import(self, name: str, command: Callable[[Project], list[int]], masks: list[PlacedMask]) -> None:
        if self.worker.busy or self._unfinished is not None:
            raise InputError("A mask is still being read. Try again when that is done.")
        (project := self.workspace.project).join_folder()
        staged = Staged(project, f"import {name}", command)
        self._run(
            f"Taking in {name}…", lambda _: staged.run(), lambda ids: self._in_turns(self._add(staged, ids, masks))
        )

    def _add(self, staged: Staged[list[int]], ids: list[int], masks: list[PlacedMask]) -> Iterator[object]:
        workspace = self.workspace
        yield from staged.apply()
        self.offered = [shown for shown in self.offered if all(shown is not own for own in masks)]
        layers = [layer for shown in masks for layer in shown.layers]
        remove_layers(workspace.viewer, [layer for layer in layers if workspace.use_of(layer) == Use.IGNORED])
        self._set(Status(f"Took in {count(len(ids), 'object')}."))
        self.taken_in.emit()
        self._look()

    def _as_painted(self, shown: PlacedMask) -> Segmentation:
        if not self._edited.intersection(shown.layers):
            return shown.segmentation
        return replace(shown.segmentation, layers=tuple(map(voxels_of, shown.layers)))

    def _on_paint(self, event: Any) -> None:
        self._edited.add(event.source)

    def _on_removed(self, event: Any) -> None:
        self._edited.discard(event.value)
        if len(kept := [shown for shown in self.offered if event.value not in shown.layers]) < len(self.offered):
            self.offered = kept
            self.workspace.noted.emit()

    def _leave(self) -> None:
        self._finish_turns()
        if self.worker.busy:
            self.worker.cancel()
            self._set(self.idle())
        self.offered, self._seen = [], set()


def _is_twin(other: Layer, layer: Layer) -> bool:
    """Whether both came from one opening of a file."""
    is_labels = isinstance(other, ImageLayer | Labels) and MASK not in other.metadata
    return is_labels and file_of(other) == file_of(layer)


def _read(path: Path, like: Image, source: Source, layer: Labels | None = None) -> PlacedMask:
    """The voxels are those of `layer`, which may have been painted on, unless the file holds more than an image."""
    found = read_segmentation(path, like, source.level)
    if layer is not None and len(found.layers) == 1 and not layer.multiscale:
        with suppress(InputError):
            found = replace(
                found, layers=(placed_like(voxels_of(layer), (like, *like.coarser)[source.level], is_labels=True),)
            )
    return PlacedMask(path, found, [data_over(own, source) for own in found.layers])
