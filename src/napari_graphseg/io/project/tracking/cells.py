"""Tracking a project's cells through their divisions: what `gs.track` is told, and what is written of its answer."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ....errors import InputError
from ....grid import Array, whole_region
from ....monitor import Monitor
from ....tracking.lineage import Corrections, TrackedFrame
from ...tracks.lineage import renumbered
from ..commands.lineage import DoubtfulLink, LineageCommands
from ..records.image import Frame
from ..records.inferred import TRACKED, Inferred, digest_of
from ..records.masks import ids_in
from .series import Series, SeriesPixels
from .shapes import TRACKING, FrameLabels, FrameUpdate, Tracker, only

CELLS, DESCENDANTS, SHAPES = FINDS = "cells", "descendants", "shapes"
LARGEST_CELL = 0.1  # Of a frame. A lone object that fills more is not one cell among others.


def tracker_for(
    project: LineageCommands,
    series: Series,
    direction: str = "both",
    label_set: int = 0,
    finds: str | None = None,
    labels: ArrayLike | None = None,
) -> Tracker:
    """`finds` is as in `Project.track`, and `labels` are those that the run will begin with, if not the project's."""
    if finds not in (None, *FINDS):
        raise InputError(f"finds must be one of {', '.join(FINDS)}, not {finds!r}.")
    follower = Tracker(project, series, direction, label_set)  # It checks the rest.
    if series.start.axis is not None or finds == SHAPES or (finds is None and project.case.image.is_medical):
        return follower
    if finds is None:
        start = np.asarray(project.labels(series.start.frame, label_set) if labels is None else labels)
        finds = DESCENDANTS if len(ids_in(start)) == 1 else CELLS
        if finds == DESCENDANTS and np.count_nonzero(start) > LARGEST_CELL * math.prod(project.image.shape):
            return follower
    return CellTracker(project, series, direction, label_set, finds == DESCENDANTS)


@dataclass
class _Objects:
    """The objects of a set, by the index of their frame.

    Attributes:
        given: those that a person made, changed, confirmed or reviewed.
        loose: those that an earlier run found, and this one replaces.
        erased: those that an earlier run found, and a person has erased.
    """

    given: dict[int, set[int]] = field(default_factory=dict)
    loose: dict[int, set[int]] = field(default_factory=dict)
    erased: dict[int, set[int]] = field(default_factory=dict)


class CellTracker(Tracker):
    """A run of `gs.track`, as one undo step. Both ways, it solves the whole series again under all corrections.

    One way, it takes the start as it is, and leaves the other side alone.
    """

    def __init__(
        self, project: LineageCommands, series: Series, direction: str, label_set: int, only_given: bool
    ) -> None:
        super().__init__(project, series, direction, label_set)
        self._direction, self._only_given = direction, only_given
        self._first_id = self._class = 0
        self._frames: set[Frame] = set()  # Those that are written.
        self._met: dict[int, int] = {}  # The project's id of each cell that was written, by the solver's.

    def advances(self, monitor: Monitor) -> Iterator[FrameUpdate]:
        from ....tracking.tracker import track_frames  # Loads numba.

        start, length = self.series.index, self.series.length
        span = range(
            start if self._direction == "forwards" else 0, start + 1 if self._direction == "backwards" else length
        )
        with self.project.snapshot(catches_up=False) as then:

            def labels_at(index: int) -> Array:
                return np.asarray(then.labels(self.series.frame(index), self.label_set))

            objects, pixels = self._sort_objects(then, span, monitor), SeriesPixels(self._case, self.series)
            self._first_id = then.next_id
            self._class = Counter(map(then.class_of, sorted(self.ids))).most_common(1)[0][0]
            steps = track_frames(
                pixels,
                _Lazy(objects.given, lambda index: only(labels_at(index), objects.given[index])),
                *pixels.geometry,
                corrections=self._corrections(then, objects, span),
                previous=_Lazy(range(length), labels_at) if objects.loose else None,
                only_given=self._only_given,
                direction=self._direction,
                first_id=self._first_id,
                monitor=monitor,
            )
            for done, step in enumerate(steps, 1):
                before, loose = labels_at(step.frame), objects.loose.get(step.frame, set())
                stale = loose | objects.erased.get(step.frame, set())
                kept = FrameLabels(before - only(before, loose), dict.fromkeys(stale))
                yield FrameUpdate(
                    self.series.frame_index(step.frame), FrameLabels(before, {}), kept, done / len(span), step
                )

    def write(self, update: FrameUpdate) -> None:
        """`update.after` has what stays, and the solver's cells are laid around that."""
        project, at, before, kept, step = self.project, update.frame_index, update.before, update.after, update.step
        assert step is not None
        with project.transaction(TRACKING, group=self):
            if not np.array_equal(project.labels(at.frame, self.label_set), before.labels):
                raise InputError(f"Stopped, as {at.name.lower()} was changed meanwhile.")
            staying, cells = ids_in(kept.labels), ids_in(step.labels)
            found = step.labels * (kept.labels == 0) if staying else step.labels
            placed = ids_in(found) - staying
            new = self._meet(placed | (cells & staying))
            found = renumbered(found, {cell: self._met[cell] for cell in placed})
            origins = {id: Inferred(TRACKED, digest_of(own)) for id, own in self._indices(found, at).items()}
            labels = np.where(kept.labels != 0, kept.labels, found)
            self._put(at, before.labels, FrameLabels(labels, kept.origins | origins), self._class)
            project.begin_lineage()
            self._write_links(step, ids_in(before.labels), new)
        self.written += step.frame != self.series.index

    def _meet(self, cells: set[int]) -> set[int]:
        """Give ids to the cells that this run has not written yet, and return those."""
        project = self.project
        if gone := [self._met[cell] for cell in cells & self._met.keys() if self._met[cell] not in project]:
            raise InputError(f"Stopped, as object {gone[0]} was removed meanwhile.")
        fresh, new = project.next_id, set()  # The annotator may have taken ids since the run began.
        for cell in sorted(cells - self._met.keys()):
            self._met[cell] = cell if cell < self._first_id else fresh
            fresh += cell >= self._first_id
            new.add(self._met[cell])
        return new

    def _write_links(self, step: TrackedFrame, former: set[int], new: set[int]) -> None:
        project, met, frame = self.project, self._met, self.series.frame(step.frame)
        is_taken_as_it_is = step.frame == self.series.index and self._direction == "forwards"
        if is_taken_as_it_is:
            new = former = set()
        for id in new:
            if not project.has_confirmed_mother(id):
                project.set_mother(id, None)
        for daughter, mother in step.parents.items():
            if met.keys() >= {daughter, mother} and not project.has_confirmed_mother(met[daughter]):
                project.set_mother(met[daughter], met[mother])
                if daughter >= self._first_id and met[daughter] in project and met[mother] in project:
                    project.classify(met[daughter], project.class_of(met[mother]))
        links = [
            DoubtfulLink(float(link.probability), met[link.cell], self.series.frame(link.frame), link.event)
            for link in step.links
            if link.cell in met
        ]
        project.note_tracked(frame, self.label_set, former, links, step.gap)
        for link in step.links:
            if link.event == "move" and link.source != link.cell and met.keys() >= {link.source, link.cell}:
                found, given = (link.cell, link.source) if self._direction == "backwards" else (link.source, link.cell)
                project.recognise(met.pop(found), met[given], self._frames.__contains__)
        self._frames.add(frame)

    def _sort_objects(self, project: LineageCommands, span: range, monitor: Monitor) -> _Objects:
        objects, origins, start = _Objects(), project.inferred(), self.series.index
        index_of = {self.series.frame_index(index): index for index in span}
        ids = {id for id in project.ids() if project.set_of(id) == self.label_set}
        for (id, at), origin in origins.items():
            if at in index_of and origin.is_tracked and id in ids:
                objects.erased.setdefault(index_of[at], set()).add(id)
        for at, index in index_of.items():
            monitor.check()
            if not project.places(self.label_set, at.frame):
                continue
            voxels = self._indices(np.asarray(project.labels(at.frame, self.label_set)), at)
            objects.erased.get(index, set()).difference_update(voxels)
            for id, own in voxels.items():
                is_loose = self._is_loose(id, at, origins.get((id, at)), own, project)
                is_loose &= index != start or self._direction == "both"
                (objects.loose if is_loose else objects.given).setdefault(index, set()).add(id)
        if not objects.given:
            objects.given[start] = objects.loose.pop(start, set())
        if self._only_given:  # Other families stay as they are.
            founders = project.lineage(self.label_set).founders
            families = {founders[id] for ids in objects.given.values() for id in ids}
            objects.loose = {at: {id for id in ids if founders[id] in families} for at, ids in objects.loose.items()}
        return objects

    def _corrections(self, project: LineageCommands, objects: _Objects, span: range) -> Corrections:
        frames = {index: self.series.frame(index) for index in span}
        last = {id: index for index in sorted(objects.given) for id in objects.given[index]}
        parents = {
            id: mother
            for id, mother in project.confirmed_parents().items()
            if last.keys() >= {id, mother} and project.mother_of(id)
        }
        ends = {id: index for id, index in last.items() if project.is_marked("end", id, frames[index])}
        absent = {index: project.absent(frame, self.label_set) for index, frame in frames.items()}
        for index, ids in objects.erased.items():
            for id in ids:  # Its voxels there are forgotten, but lay about where they do in the nearest frame.
                absent[index] |= project.mask(id, project.nearest_frame(id, frames[index]))
        region = whole_region(project.image.shape)

        def rejected(index: int) -> Array:
            return (absent[index] - project.occupied(frames[index], absent[index], self.label_set)).crop(region)

        return Corrections(parents, ends, _Lazy([index for index in span if absent[index]], rejected))


class _Lazy(Mapping[int, Any]):
    """An array for each of these frames, which is read when it is asked for."""

    def __init__(self, frames: Iterable[int], read: Callable[[int], Array]) -> None:
        self._frames, self._read = dict.fromkeys(sorted(frames)), read

    def __len__(self) -> int:
        return len(self._frames)

    def __iter__(self) -> Iterator[int]:
        return iter(self._frames)

    def __contains__(self, frame: object) -> bool:
        return frame in self._frames

    def __getitem__(self, frame: int) -> Array:
        if frame not in self._frames:
            raise KeyError(frame)
        return self._read(frame)
