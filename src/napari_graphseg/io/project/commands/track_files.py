"""A project's tracks to and from files."""

import itertools
from pathlib import Path

import numpy as np

from ....errors import InputError
from ....grid import Array, whole_region
from ...tracks.files import read_tracks
from ...tracks.lineage import TrackedLabels, renumbered
from .base import PathLike
from .importing import ImportCommands
from .lineage import LineageCommands


class TrackFiles(ImportCommands, LineageCommands):
    """A part of `Project`."""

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
            label_set = self._add_set() if (first := next(empty, None)) is None else first
            fresh = itertools.count(max(self.next_id, 1 + max(lineage.times)))
            ids = {cell: next(fresh) if cell in self else cell for cell in sorted(lineage.times)}
            for id in ids.values():
                self._forget(id)  # An object that was erased by hand has left its record.
            for time in range(length):
                if (labels := labels_at(time)).squeeze().shape != tuple(side for side in image.shape if side > 1):
                    raise InputError(f"The masks of {source.name} have shape {labels.shape}, not {image.shape}.")
                labels = renumbered(labels.reshape(image.shape), ids)
                self.paint(image.frame_at(time), whole_region(image.shape), labels, label_set)
            for daughter, mother in lineage.parents.items():
                self.set_mother(ids[daughter], ids[mother], is_confirmed=len(lineage.daughters[mother]) <= 2)
            self.begin_lineage()
        return list(ids.values())

    def tracked_labels(self, label_set: str | int = 0) -> TrackedLabels:
        """A set's objects as tracks. Raises `InputError` if there are none."""
        number, length = self.find_set(label_set), self.case.image.time_points
        if length < 2:
            raise InputError("The image has only one time point, so it has no tracks. Export its labels instead.")
        if not (lineage := self.lineage(number)).times:
            raise InputError(f"The label set “{self.label_sets[number]}” has no objects, so it has no tracks.")

        def labels_at(time: int) -> Array:
            return np.asarray(self.labels(self.image.frame_at(time), number))

        return TrackedLabels(lineage, length, labels_at)
