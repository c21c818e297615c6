"""The commands that take in another program's labels or tracks."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ....errors import InputError
from ....grid import Array, Region, whole_region
from ...arrays.blocks import blocks
from ...classes import LARGEST_VALUE
from ...image import Image
from ...labels.exchange import read_segmentation
from ...labels.segmentation import Segment, Segmentation, one_line
from ...tracks.files import read_tracks
from ...tracks.lineage import renumbered
from ..records.image import Frame
from ..records.masks import ids_in
from ..storage.change import ObjectRow
from . import class_list
from .base import PathLike
from .lineage import LineageCommands


class ImportCommands(LineageCommands):
    """A part of `Project`."""

    def import_labels(self, source: PathLike | Segmentation) -> list[int]:
        """Add the objects of a mask or segmentation in any format, as one undo step, and return their ids.

        Ids are kept where they are free. Classes are matched by name, and added if need be. No object loses a voxel:
        one that overlaps another goes to a higher label set.

        Args:
            source: a file, or what `read_segmentation` made of one for this project's image and level.
        """
        if isinstance(source, Segmentation):
            found, name = source, "The segmentation"
        else:
            found, name = read_segmentation(source, self.case.image, self.image.level), Path(source).name
        present = [sorted({id for _, _, part in self._parts(layer) for id in ids_in(part)}) for layer in found.layers]
        if not any(present):
            raise InputError(f"{name} has no objects within {self.case.image.name}.")
        described = {(segment.layer, segment.label): segment for segment in found.segments}
        segments = [described.get((n, label), Segment(label, n)) for n, own in enumerate(present) for label in own]
        if any(map(_class_name, segments)):
            self.join_folder()
        with self.transaction("import labels"):
            ids, values = self._free_ids([segment.label for segment in segments]), self._take_classes(segments)
            for id, segment in zip(ids, segments, strict=True):
                value = values.get(_class_name(segment).casefold(), 0)
                self._tables.put_row(id, ObjectRow(segment.name, label_class=value))
            for number, layer in enumerate(found.layers):
                if own := {s.label: id for id, s in zip(ids, segments, strict=True) if s.layer == number}:
                    lowest = self._set_for(number, found.layer_names[number] if found.layer_names else "")
                    self._take_layer(layer, own, lowest)
        return ids

    def import_tracks(self, path: PathLike) -> list[int]:
        """Add the cells and divisions of a GEFF or a Cell Tracking Challenge folder, and return their ids.

        Ids are kept where they are free. The cells go to the first label set that is empty, or to a new one.
        """
        source, image = Path(path).expanduser(), self.image
        lineage, length, labels_at = read_tracks(source)
        if length != (wanted := self.case.image.time_points):
            raise InputError(f"{source.name} has {length} time points, but {self.case.image.name} has {wanted}.")
        with self.transaction("import tracks"):
            empty = (number for number in range(len(self.label_sets)) if not self.places(number))
            label_set = self.add_label_set() if (first := next(empty, None)) is None else first
            ids = dict(zip(cells := sorted(lineage.times), self._free_ids(cells), strict=True))
            for time in range(length):
                if (labels := labels_at(time)).squeeze().shape != tuple(side for side in image.shape if side > 1):
                    raise InputError(f"The masks of {source.name} have shape {labels.shape}, not {image.shape}.")
                labels = renumbered(labels.reshape(image.shape), ids)
                self.paint(image.frame_at(time), whole_region(image.shape), labels, label_set)
            for daughter, mother in lineage.parents.items():
                self.set_mother(ids[daughter], ids[mother], is_confirmed=len(lineage.daughters[mother]) <= 2)
            self.begin_lineage()
        return list(ids.values())

    def _free_ids(self, labels: list[int]) -> list[int]:
        """An id for each label: its own, if that is free."""
        fresh, seen, ids = itertools.count(max(self.next_id, 1 + max(labels, default=0))), set(), []
        for label in labels:
            ids.append(next(fresh) if label in seen or self.is_taken(label) else label)
            seen.add(label)
        self._forget(*ids)  # An object that was erased by hand has left its record.
        return ids

    def _take_classes(self, segments: list[Segment]) -> dict[str, int]:
        """Add those that the project lacks, and return the value of each by its name in lower case."""
        classes = {one_line(own.name).casefold(): own for own in self.classes}
        for segment in segments:
            if (name := _class_name(segment)) and name.casefold() not in classes:
                known = list(classes.values())
                value = segment.class_value if segment.class_name else segment.label
                is_free = 1 <= value <= LARGEST_VALUE and all(own.value != value for own in known)
                classes[name.casefold()] = class_list.new_class(known, name, value if is_free else None, segment.colour)
        if added := [own for own in classes.values() if own not in self.classes]:
            self._set_classes("", [*self.classes, *added], {})
        return {name: own.value for name, own in classes.items()}

    def _set_for(self, layer: int, name: str) -> int:
        """The label set of that name or, for a layer with none, of its number."""
        known = [own.casefold() for own in self.label_sets]
        if not (name := name.strip()):
            return layer if layer < len(known) else self.add_label_set()
        if name.casefold() in known:
            return known.index(name.casefold())
        if len(known) == 1 and not self.places(0):
            self.rename_label_set(0, name)
            return 0
        return self.add_label_set(name)

    def _take_layer(self, layer: Image, ids: dict[int, int], lowest: int) -> None:
        """Put each object in the first set from `lowest` in which its voxels are free. `ids` are by rising label."""
        blocked = defaultdict(set)
        for number in filter(self.places, range(lowest, len(self.label_sets))):
            for frame, region, part in self._parts(layer):
                for label in ids_in(part[self.labels(frame, number)[region] != 0]):
                    blocked[label].add(number)
        sets = np.array([next(n for n in itertools.count(lowest) if n not in blocked[label]) for label in ids])
        if sets.max() == len(self.label_sets):
            self.add_label_set()
        labels = np.array([0, *ids], np.uint64)
        for number in np.unique(sets).tolist():
            lookup = np.array([0, *ids.values()], np.min_scalar_type(max(ids.values())))
            lookup[1:][sets != number] = 0
            for frame, region, part in self._parts(layer):
                values = np.zeros(part.shape, lookup.dtype)
                values[part != 0] = lookup[np.searchsorted(labels, part[part != 0].astype(np.uint64))]
                if values.any():
                    self._chunks(number).write(frame, region, values, values != 0)

    def _parts(self, layer: Image) -> Iterator[tuple[Frame, Region, Array]]:
        """The layer's blocks, with their axes in the project's order."""
        order = [layer.spatial_axes.index(letter) for letter in self.case.image.spatial_axes]
        for region, values in blocks(layer.data):
            times, space = (region[0], region[1:]) if "T" in layer.axes else (slice(0, 1), region)
            for time, part in enumerate(values.reshape(-1, *values.shape[-len(order) :]), times.start):
                yield self.image.frame_at(time), tuple(space[axis] for axis in order), part.transpose(order)


def _class_name(segment: Segment) -> str:
    return one_line(segment.class_name or (segment.name if segment.colour else ""))
