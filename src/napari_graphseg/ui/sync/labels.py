"""Keeps a Labels layer equal to one of the project's label sets."""

import itertools
import math
import zlib
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Labels

from ...errors import InputError
from ...grid import Array, Region, corners, extent, region_around
from ...io.project import Change, Frame, Project
from ...io.project.records.masks import BLOCK, block_at, blocks_over, clipped
from ...io.project.storage.change import Place
from ..connections import Connections
from ..layers.axes import Role
from ..layers.source import Source
from ..worker import Post
from .changes import is_sweeping
from .colours import MOST_COLOURS, Pair, class_colours, shades_of, touching

SCANNED_AT_ONCE = 2**24  # Voxels. A larger layer is searched for silent writes only before an export or on leaving.
COMPARED_AT_ONCE = 2**23  # Voxels in one turn of the event loop.
SHADED_AT_ONCE = 2**20  # Voxels that are searched for touching objects in one turn of the event loop.


class LabelSync:
    """The project's changes are drawn at once. The layer's are noted, and become a command in `flush`.

    `on_dirty` is called when there is something to flush.
    """

    def __init__(
        self,
        layer: Labels,
        label_set: int,
        project: Project,
        source: Source,
        viewer: ViewerModel,
        post: Post,
        on_dirty: Callable[[], object],
    ) -> None:
        self.layer, self.label_set = layer, label_set
        self._project, self._source, self._dims, self._on_dirty = project, source, viewer.dims, on_dirty
        self._shape, self._post = source.shape, post
        self._checksums: dict[Place, int] = {}  # Of the project's blocks, which are slower to read than the layer's.
        self._block_size = math.prod(BLOCK[len(source.spatial_shape)])
        self._dirty: set[Place] = set()
        self._is_suspect = self._is_drawing = self._is_uncoloured = False
        self._view = self._dims.point, self._dims.order
        self._plain_colours, self._classes, self._shades = layer.colormap, dict[int, int](), dict[int, int]()
        self._touching: dict[Place, set[Pair]] = {}
        self._unsearched = set(project.places(label_set))  # For objects that touch.
        self._connections = Connections()
        self._connections.add(layer.events.paint, self._on_paint)
        self._connections.add(layer.events.set_data, self._on_redraw)
        self._connections.add(layer.events.data, self._on_new_array)

    def close(self) -> None:
        self._connections.close()
        self._unsearched = set()

    @property
    def fits(self) -> bool:
        return tuple(self.layer.data.shape) == self._shape

    # From the project to the layer

    def fill(self) -> None:
        """Draw the whole set into the layer, which is empty."""
        with self.drawing():
            for frame, region, labels in self._project.chunks(self.label_set):
                self._write(Place(self.label_set, frame, tuple(span.start for span in region)), region, labels)
        self._colour(None)

    def show(self, change: Change) -> None:
        """Only voxels that differ are written, so a stroke under way is not disturbed."""
        blocks = {place: blobs for place, blobs in change.blocks.items() if place.label_set == self.label_set}
        if blocks:
            with self.drawing():
                for place, blobs in blocks.items():
                    region, inside = clipped(place.origin, self._project.image.shape)
                    old, new = (place.block(blob)[inside] for blob in blobs)
                    self._write(place, region, new, old != new)
        if self._project.history.is_in_parts:  # Colouring goes over all objects, so it waits for the last part.
            self._is_uncoloured = True
        elif self._is_uncoloured or change.ids or change.touches("classes"):
            self._colour(None if self._is_uncoloured else change)
            self._is_uncoloured = False

    @contextmanager
    def drawing(self, refresh: bool = True) -> Iterator[None]:
        """What the layer says meanwhile is not taken for an edit."""
        self._is_drawing = True
        try:
            yield
            if refresh:
                self.layer.refresh(extent=False)
        finally:
            self._is_drawing = False

    def _colour(self, change: Change | None) -> None:
        """Give objects the colours of their classes: all, or those that have changed."""
        project, before = self._project, self._classes
        if not before and not project.classes:
            return
        if change is None or is_sweeping(change) or change.touches("classes"):
            values = project.class_values()
        else:
            values = before | {id: project.class_of(id) for id in change.ids}
        self._classes = {id: value for id, value in values.items() if value and id < MOST_COLOURS}
        may_differ = bool(before) and (change is None or change.touches("classes"))
        self._shade(is_outdated=may_differ or self._classes != before)

    def _shade(self, is_outdated: bool = False) -> None:
        """Search some more blocks for objects that touch, and show their shades once all are searched."""
        if self._classes and self._unsearched and self.fits:
            for _ in range(min(SHADED_AT_ONCE // self._block_size, len(self._unsearched))):
                place = self._unsearched.pop()
                around = region_around(*corners(block_at(place.origin)), 1, self._project.image.shape)
                self._touching[place] = touching(self._source.labels(place.frame, self.layer.data)[around])
            if self._unsearched:
                self._post(self._shade_further)
        if is_outdated or not self._unsearched:
            before, self._shades = self._shades, shades_of(self._classes, set().union(*self._touching.values()))
            if is_outdated or self._shades != before:
                self._show_colours()

    def _shade_further(self) -> None:
        if self._unsearched:
            self._shade()

    def _show_colours(self) -> None:
        colours = self._plain_colours
        if self._classes:
            colours = class_colours(colours, self._project.classes, self._classes, self._shades)
        with self.drawing(refresh=False):
            self.layer.colormap = colours

    # From the layer to the project

    def flush(self, label_class: int = 0, everything: bool = False) -> dict[int, int]:
        """Make what was done to the layer one command. Returns the ids that another set had, with their new ones.

        With `everything`, the whole layer is compared, since a script can write to its array unseen.
        """
        if everything or self._is_suspect:
            for _ in self.scan():
                pass
        return self._commit(label_class)

    def scan(self) -> Iterator[float]:
        """Note every block that may differ, and yield the share that is done."""
        from ...io.arrays.blocks import blocks  # Slow to import.

        self._is_suspect = False
        self._dirty.update(self._project.places(self.label_set))
        data, seen = self.layer.data, 0
        for key, values in blocks(data):
            if values.any():
                self._dirty.update(list(self._places_in(key, values, known=self._dirty)))
            seen += values.size
            yield seen / data.size

    def compare(self) -> Iterator[None]:
        """Note the blocks that do differ from the project's. It yields after each part, if there are several."""
        from ...io.arrays.blocks import blocks  # Slow to import.

        held, seen = set(self._project.places(self.label_set)), 0
        for key, values in blocks(self.layer.data):
            if values.any():
                self._dirty.update(self._places_in(key, values, known=held))
            if (seen := seen + values.size) >= COMPARED_AT_ONCE:
                seen = 0
                yield None
        for number, place in enumerate(held, 1):
            if self.fits and self._difference(place) is not None:
                self._dirty.add(place)
            if number % (COMPARED_AT_ONCE // self._block_size) == 0:
                yield None

    def take_in(self) -> Iterator[float]:
        """As `flush` of everything, a part at a time and outside the history, so that undo cannot wipe the layer."""
        renumbered: dict[int, int] = {}
        for share in self.scan():
            self._commit(0, renumbered, is_recorded=False)
            yield share
        self._commit(0, renumbered, is_recorded=False)

    def _commit(
        self, label_class: int, renumbered: dict[int, int] | None = None, is_recorded: bool = True
    ) -> dict[int, int]:
        project, renumbered = self._project, {} if renumbered is None else renumbered
        # They are found first, as the command may bring in another program's changes.
        edits = [edit for place in sorted(self._dirty) if (edit := self._difference(place)) is not None]
        if edits:
            if any(labels[differs].min() < 0 for _, _, labels, differs in edits):
                self._dirty.clear()
                raise InputError(f"“{self.layer.name}” has negative labels. Give objects the labels 1 and up.")
            renumbered[0] = max(int(labels.max()) for _, _, labels, _ in edits)  # Keeps fresh ids above them all.
            with project.history.transaction("paint", is_recorded=is_recorded):
                for frame, region, labels, differs in edits:
                    project.paint(frame, region, labels, self.label_set, differs, label_class, renumbered)
            del renumbered[0]
        self._dirty.clear()
        return renumbered

    def _difference(self, place: Place) -> tuple[Frame, Region, Array, Array] | None:
        source, region = self._source, clipped(place.origin, self._project.image.shape)[0]
        shown = np.ascontiguousarray(self.layer.data[source.key(place.frame, region)])
        if zlib.crc32(shown.data) == self._checksums.get(place):
            return None
        old, space = self._project.labels(place.frame, self.label_set)[region], source.axes(Role.SPACE)
        channels = np.moveaxis(shown, space, range(len(space))).reshape(*old.shape, -1)
        new = channels[..., 0]
        if channels.shape[-1] > 1:  # napari's brush and eraser reach one channel, but an object lies on all.
            new = np.take_along_axis(channels, (channels != old[..., None]).argmax(axis=-1)[..., None], -1)[..., 0]
        return (place.frame, region, new.copy(), differs) if (differs := old != new).any() else None

    def _places_in(self, key: Region, values: Array | None = None, known: Container[Place] = ()) -> Iterator[Place]:
        """The blocks that these slices of the layer reach or, given the values there, that hold any.

        Those that are `known` are left out.
        """
        source = self._source
        times, space = source.axes(Role.TIME), source.axes(Role.SPACE)
        for frame in itertools.product(*(range(key[axis].start, key[axis].stop) for axis in times)):
            for origin in blocks_over(tuple(key[axis] for axis in space)):
                if (place := Place(self.label_set, frame, origin)) in known:
                    continue
                spans = zip(source.key(frame, block_at(origin)), key, strict=True)
                inside = tuple(slice(max(own.start - outer.start, 0), own.stop - outer.start) for own, outer in spans)
                if values is None or values[inside].any():
                    yield place

    def _on_paint(self, event: Any) -> None:
        if not self.fits:
            return
        source = self._source
        for atom in event.value:
            if len(atom) == 3:
                voxels = np.stack(np.broadcast_arrays(*atom[0]), axis=-1).reshape(-1, len(self._shape)) % self._shape
                sides = BLOCK[len(source.spatial_shape)]
                origins = voxels[:, source.axes(Role.SPACE)] // sides * sides
                rows = np.hstack([voxels[:, source.axes(Role.TIME)], origins])
                for row in np.unique(rows[np.append(True, np.diff(rows, axis=0).any(axis=1))], axis=0).tolist():
                    self._dirty.add(Place(self.label_set, tuple(row[: -len(sides)]), tuple(row[-len(sides) :])))
            else:
                self._dirty.update(self._places_in(atom[0]))
        self._on_dirty()

    def _on_redraw(self, _: object) -> None:
        """napari tells nothing else of its own undo, or of a script's `refresh`."""
        before, self._view = self._view, (self._dims.point, self._dims.order)
        if before == self._view and self.layer.data.size <= SCANNED_AT_ONCE:  # Otherwise it is only another slice.
            self._suspect()

    def _on_new_array(self, _: object) -> None:
        self._checksums = {}
        self._suspect()

    def _suspect(self) -> None:
        if not self._is_drawing:
            self._is_suspect = True
            self._on_dirty()

    def _write(self, place: Place, region: Region, labels: Array, where: Array | None = None) -> None:
        """`labels` are the project's for this block, of which the layer takes all, or those `where` it is true."""
        self._make_room(int(labels.max()))
        data, source = self.layer.data, self._source
        key = source.key(place.frame, region)
        values = np.zeros(extent(key), data.dtype) if where is None else np.array(data[key])
        np.copyto(values, source.spread(labels), "unsafe", True if where is None else source.spread(where))
        data[key] = values
        self._checksums[place] = zlib.crc32(np.ascontiguousarray(labels, data.dtype).data)
        self._unsearched.add(place)

    def _make_room(self, label: int) -> None:
        """Widen the layer's type if it cannot hold the label, and copy its array if that is read-only."""
        data = self.layer.data
        is_wide_enough = label <= np.iinfo(data.dtype).max
        if isinstance(data, np.ndarray):
            if not (is_wide_enough and data.flags.writeable):
                self.layer.data = np.array(data, data.dtype if is_wide_enough else np.min_scalar_type(max(label, 2**8)))
        elif not is_wide_enough or getattr(data, "read_only", False):
            reason = "is read-only" if is_wide_enough else f"cannot hold the id {label}"
            raise InputError(f"“{self.layer.name}” {reason}.")
