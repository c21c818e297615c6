"""Tracking a project's objects as shapes, through frames or slices: what a run finds, and what of that it may write."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ....errors import InputError
from ....grid import Array, extent
from ....monitor import Monitor
from ....series.methods import DIRECTIONS
from ..commands.lineage import LineageCommands
from ..reader import ProjectReader, method_text
from ..records.image import Frame, ImageInfo, is_sampled
from ..records.inferred import COPIED, FOLLOWED, FrameIndex, Inferred, digest_of
from ..records.masks import Mask, grouped, ids_in
from ..records.objects import Certificate
from ..storage.change import Change
from ..storage.keys import subject_of
from .series import Series, SeriesPixels

if TYPE_CHECKING:
    from ....series.propagation import Step
    from ....tracking.lineage import TrackedFrame

TRACKING = "track objects"  # The name of a run's undo step.
LARGEST_FRAME = 2**27  # Voxels.
_NOWHERE = np.zeros(0, np.int64)


class FrameLabels(NamedTuple):
    """The labels of a frame, and how the tracked objects came about there."""

    labels: Array
    origins: dict[int, Inferred | None]


class FrameUpdate(NamedTuple):
    """A frame as it was read and as it should be, and the share of the run that is then done.

    `step` is the answer of `gs.track`, if that is what runs.
    """

    frame_index: FrameIndex
    before: FrameLabels
    after: FrameLabels
    share: float
    step: "TrackedFrame | None" = None


class Tracker:
    """One run, which is one undo step: `begin`, and then `write` each of `advances`. Here a frame may also be a slice.

    It replaces only what an earlier run found and nobody has changed since. Going both ways, it also leaves what was
    tracked from the other side: those are the frames before a correction, which the annotator has seen.
    """

    def __init__(self, project: LineageCommands, series: Series, direction: str = "both", label_set: int = 0) -> None:
        _check(project.image, series, direction)
        self.project, self.series, self.label_set = project, series, label_set
        self.ids: set[int] = set()
        self.written = 0  # Frames, besides the start.
        self._ways = {"both": (1, -1), "forwards": (1,), "backwards": (-1,)}[direction]
        self._case = project.case

    def begin(self, labels: ArrayLike | None = None, label_class: int = 0, ids: dict[int, int] | None = None) -> None:
        """Take up the objects of the start or, if `labels` has any, copies of those, which get the class.

        `ids` has the object that each label became when they were last copied, and is brought up to date.
        """
        project, start = self.project, self.series.start
        with project.transaction(TRACKING, group=self):
            there = {id: project.inferred_at(id, start) for id in project.ids()}
            seen = {id: origin for id, origin in there.items() if origin and project.set_of(id) == self.label_set}
            # The annotator has looked at this frame.
            project.set_inferred(start, {id: replace(origin, doubt=0.0) for id, origin in seen.items()})
            if labels is not None:
                self.ids = self._copy(np.asarray(labels), label_class, {} if ids is None else ids)
            # An object that was erased here ends here.
            self.ids = self.ids or ids_in(self._read(start).labels) | seen.keys()

    def advances(self, monitor: Monitor) -> Iterator[FrameUpdate]:
        """This only reads, so it may run on another thread."""
        start, length = self.series.index, self.series.length
        legs = [range(start + way, length if way > 0 else -1, way) for way in self._ways]
        done = 0
        for leg in legs:
            for index, before, after in self._along(leg, monitor):
                share = (done + abs(index - start)) / sum(map(len, legs))
                yield FrameUpdate(self.series.frame_index(index), before, after, share)
            done += len(leg)

    def write(self, update: FrameUpdate) -> None:
        """Raises `InputError` if the frame was changed since it was read, or an object was deleted."""
        at, before, after = update.frame_index, update.before, update.after
        with self.project.transaction(TRACKING, group=self):
            now = self._read(at)
            if now.origins != before.origins or not np.array_equal(now.labels, before.labels):
                raise InputError(f"Stopped, as {at.name.lower()} was changed meanwhile.")
            if gone := [id for id in ids_in(after.labels) & self.ids if self.project.set_of(id) != self.label_set]:
                raise InputError(f"Stopped, as object {gone[0]} was removed meanwhile.")
            self._put(at, before.labels, after)
        self.written += 1

    def _along(self, leg: range, monitor: Monitor) -> Iterator[tuple[int, FrameLabels, FrameLabels]]:
        from ....series.propagation import follow  # Loads numba.

        way, active, steps = leg.step, set(self.ids), None
        pixels = SeriesPixels(self._case, self.series)
        carried = only(self._read(self.series.start).labels, self.ids)
        for index in leg:
            monitor.check()
            before = self._read(at := self.series.frame_index(index))
            active, free = self._sort(active, at, before, way)
            if not active:
                return
            labels = before.labels - only(before.labels, free)
            origins: dict[int, Inferred | None] = {id: None for id in free if before.origins[id]}
            step = None
            if sought := free & ids_in(carried):
                direction, given = "forwards" if way > 0 else "backwards", {index - way: carried}
                steps = steps or follow(pixels, given, *pixels.geometry, direction=direction, monitor=monitor)
                step = next(steps)
                labels = np.where(labels != 0, labels, only(step.labels, free))
                origins |= self._origins(sought, labels, at, step, way)
            if origins:
                yield index, before, FrameLabels(labels, origins)
            carried = only(labels, self.ids)
            if step is None or not np.array_equal(carried, step.labels):
                steps = None  # It goes on from what the annotator drew here.

    def _sort(self, ids: set[int], at: FrameIndex, contents: FrameLabels, way: int) -> tuple[set[int], set[int]]:
        """Those of `ids` that the run goes on with, and those of them that it may replace on this frame."""
        indices, active, free = self._indices(contents.labels, at), set(ids), set()
        for id in ids:
            origin, own = contents.origins[id], indices.get(id, _NOWHERE)
            if origin is None and not len(own):
                if at.axis is None and self._is_outside_life(id, at.frame, way):
                    active.remove(id)
                else:
                    free.add(id)
            elif origin is not None and self._is_loose(id, at, origin, own, self.project):
                if origin.way == way or len(self._ways) == 1 or not len(own):
                    free.add(id)
                else:
                    active.remove(id)
        return active, free

    def _is_outside_life(self, id: int, frame: Frame, way: int) -> bool:
        """Whether the lineage has the cell born after this frame, or divided or ended before it."""
        project = self.project
        if not project.has_lineage or not (frames := project.frames_of(id)):
            return False
        if way < 0:
            return frame < frames[0] and project.mother_of(id) is not None
        return frame > frames[-1] and (project.is_marked("end", id, frames[-1]) or bool(project.daughters_of(id)))

    @staticmethod
    def _is_loose(id: int, at: FrameIndex, origin: Inferred | None, indices: Array, project: LineageCommands) -> bool:
        """Whether a run found these voxels, and nobody has changed, confirmed or reviewed them since."""
        if origin is None or not origin.is_tracked or origin.digest != digest_of(indices):
            return False
        is_held = project.is_marked("confirmed", id, at.frame) or project.is_reviewed(id, at.frame)
        return at.axis is not None or not is_held

    def _origins(self, ids: set[int], labels: Array, at: FrameIndex, step: "Step", way: int) -> dict[int, Inferred]:
        indices, found = self._indices(labels, at), self._indices(step.labels, at)
        scene, origins, numbers = self._case.scene(at.frame), {}, {}
        if step.result is not None:  # It numbers the objects in its own way.
            inside = step.labels != 0
            ids_found, firsts = np.unique(step.labels[inside], return_index=True)
            numbers = dict(zip(ids_found.tolist(), step.result.labels[inside][firsts].tolist(), strict=True))
        for id in ids:
            own = indices.get(id, _NOWHERE)
            proof = None
            if step.result is not None and len(own) == len(found.get(id, _NOWHERE)):  # Others may have kept some.
                proof = Certificate.of(step.result, numbers.get(id, 0))
            seen = scene
            if is_sampled(shape := self.project.image.shape):
                seen = self._case.witnessed(scene, at.frame, Mask.of_indices(own, shape))
            origins[id] = Inferred(FOLLOWED, digest_of(own), proof, way, step.doubt, seen)
        return origins

    def _copy(self, given: Array, label_class: int, known: dict[int, int]) -> set[int]:
        """Returns the ids of the copies. What was made by hand on the start is kept."""
        start = self.series.start
        before = self._read(start).labels
        if given.dtype.kind not in "biu" or given.shape != before.shape:
            wanted = f"integers of a {self.series.noun}'s shape, {before.shape}"
            raise InputError(f"The labels must be {wanted}, not {given.dtype} of shape {given.shape}.")
        if given.min() < 0:
            raise InputError("There are negative labels. Give objects the labels 1 and up.")
        labels = sorted(map(int, ids_in(given)))
        ids, there = self._ids_for(labels, known), self._indices(before, start)
        free = set(ids)
        for id in there.keys() & ids:
            if (origin := self.project.inferred_at(id, start)) is None or origin.digest != digest_of(there[id]):
                free.remove(id)
        kept = (before - only(before, free)).astype(np.int64)
        after = np.where(kept != 0, kept, only(np.array([0, *ids])[np.searchsorted([0, *labels], given)], free))
        indices = self._indices(after, start)
        origins = {id: Inferred(COPIED, digest_of(indices[id])) if id in indices else None for id in free}
        self._put(start, before, FrameLabels(after, origins), label_class)
        return indices.keys() & ids

    def _ids_for(self, labels: list[int], known: dict[int, int]) -> list[int]:
        """A label keeps its number if no other object has that, and is the same object when it is copied again."""
        project, taken = self.project, set(known.values())
        fresh = max([project.next_id, *(id + 1 for id in (*labels, *taken))])
        for label in labels:
            if (id := known.get(label)) is not None:
                is_copy = bool(project.inferred(id, method=COPIED))
                if not project.is_taken(id) or (is_copy and project.set_of(id) == self.label_set):
                    continue
            if label in taken or project.is_taken(label):
                known[label], fresh = fresh, fresh + 1
            else:
                known[label] = label
        return [known[label] for label in labels]

    def _read(self, at: FrameIndex) -> FrameLabels:
        labels = self.project.labels(at.frame, self.label_set)[at.region(self.project.image.shape)]
        origins = {id: self.project.inferred_at(id, at) for id in self.ids}
        return FrameLabels(labels if at.axis is None else labels.squeeze(at.axis), origins)

    def _put(self, at: FrameIndex, before: Array, after: FrameLabels, label_class: int = 0) -> None:
        region = at.region(self.project.image.shape)
        labels, differs = (values.reshape(extent(region)) for values in (after.labels, before != after.labels))
        self.project.paint(at.frame, region, labels, self.label_set, differs, label_class)
        self.project.set_inferred(at, after.origins)

    def _indices(self, labels: Array, at: FrameIndex) -> dict[int, Array]:
        """The voxels of each id in the labels of a frame or slice, as rising flat indices into the whole frame."""
        if at.axis is None:
            indices = np.flatnonzero(labels != 0)
            return grouped(labels.ravel()[indices], indices)
        voxels = list(np.nonzero(labels))
        ids = labels[tuple(voxels)]
        voxels.insert(at.axis, np.full(len(ids), at.slice))
        return grouped(ids, np.ravel_multi_index(voxels, self.project.image.shape))


class TrackingLog:
    """The doubts and certificates of the shapes that were tracked. `update` costs only as much as has changed."""

    def __init__(self, project: ProjectReader) -> None:
        self.project = project
        self._origins: dict[FrameIndex, dict[int, Inferred]] = {}
        for (id, at), origin in project.inferred(method=FOLLOWED).items():
            self._origins.setdefault(at, {})[id] = origin

    def update(self, change: Change) -> None:
        for key, documents in change.documents.items():
            if key.startswith("inferred/") and any(own and method_text(FOLLOWED) in own[0] for own in documents):
                id, at = subject_of(key)
                self._origins.setdefault(at, {}).pop(id, None)
                if (origin := self.project.inferred_at(id, at)) is not None and origin.method == FOLLOWED:
                    self._origins[at][id] = origin

    def doubts(self, label_set: int) -> list[tuple[FrameIndex, float]]:
        """The frames that are in any doubt, the least certain first."""
        ids = {id for id in set[int]().union(*self._origins.values()) if self.project.set_of(id) == label_set}
        doubts = {at: max((own[id].doubt for id in own.keys() & ids), default=0) for at, own in self._origins.items()}
        return sorted((item for item in doubts.items() if item[1]), key=lambda item: -item[1])

    def certificate(self, at: FrameIndex, label_set: int) -> Certificate | None:
        origins = reversed(self._origins.get(at, {}).items())
        found = (own.certificate for id, own in origins if own.certificate and self.project.set_of(id) == label_set)
        return next(found, None)


def _check(image: ImageInfo, series: Series, direction: str) -> None:
    noun = series.noun
    if direction not in DIRECTIONS:
        raise InputError(f"direction must be one of {', '.join(DIRECTIONS)}, not {direction!r}.")
    if series.index not in range(series.length):
        raise InputError(f"There is no {noun} {series.index}. Choose one from 0 to {series.length - 1}.")
    if (direction, series.index) in (("forwards", series.length - 1), ("backwards", 0)):
        raise InputError(f"There is no {noun} to track {direction} to. Choose the other way.")
    if math.prod(extent(series.start.region(image.shape))) > LARGEST_FRAME:
        raise InputError(f"A {noun} has more than {LARGEST_FRAME:,} voxels. Crop it, or use a coarser level.")


def only(labels: Array, ids: set[int]) -> Array:
    chosen: Array = labels * np.isin(labels, list(ids))
    return chosen
