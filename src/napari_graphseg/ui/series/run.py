"""One run of following, on the worker's thread: what it finds, and what of that may replace what is there."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ...grid import Array, whole_region
from ...io.project import Certificate, Inferred, Station
from ...io.project.inferred import FOLLOWED, digest_of
from ...monitor import Monitor
from ..layers.source import FrameView
from .course import Course, places_in

if TYPE_CHECKING:
    from ...series.propagation import Step

WAYS = {"both": (1, -1), "forwards": (1,), "backwards": (-1,)}
NOWHERE = np.zeros(0, np.int64)


class Advance(NamedTuple):
    """The labels of one station as they were read and as they should be, and how its objects came about."""

    station: Station
    before: Array
    after: Array
    origins: dict[tuple[int, Station], Inferred | None]
    share: float  # Of the run that is done.


@dataclass(frozen=True)
class _Pictures:
    view: FrameView
    course: Course

    def __len__(self) -> int:
        return self.course.length

    def __getitem__(self, index: int) -> FrameView:
        return self.view.on(self.course.station(range(len(self))[index]))


class Run:
    """Follows the objects `ids` from the course's start.

    It replaces only what an earlier run found and nobody has changed since. Going both ways, it also leaves what was
    followed from the other side: those are the frames before a correction, which the annotator has seen.
    """

    def __init__(
        self,
        course: Course,
        objects: Array,
        ids: set[int],
        origins: Mapping[tuple[int, Station], Inferred],
        direction: str,
    ) -> None:
        source, frame = course.source, course.station(course.start).frame
        self.monitor = Monitor()
        self._course, self._ids, self.origins, self._ways = course, ids, origins, WAYS[direction]
        self._pixels = _Pictures(source.pixels(frame), course)
        self._labels = _Pictures(source.labels(frame, objects), course)
        self._spacing = [size for axis, size in enumerate(source.spacing) if axis != course.across]

    def __iter__(self) -> Iterator[Advance]:
        start, length = self._course.start, self._course.length
        legs = [range(start + way, length if way > 0 else -1, way) for way in self._ways]
        done = 0
        for leg in legs:
            for advance in self._along(leg):
                yield advance._replace(share=(done + advance.share) / sum(map(len, legs)))
            done += len(leg)

    def _along(self, leg: range) -> Iterator[Advance]:
        from ...series.propagation import follow  # Loads numba.

        way, active, steps = leg.step, set(self._ids), None
        carried = _only(self._read(leg.start - way), self._ids)
        present = set(np.unique(carried[carried != 0]).tolist())
        for done, index in enumerate(leg, 1):
            self.monitor.check()
            station, before = self._course.station(index), self._read(index)
            active, free = self._sort(active, station, before, way)
            if not active:
                return
            step = None
            if free & present:
                steps = steps or follow(
                    self._pixels,
                    {index - way: carried},
                    self._spacing,
                    self._pixels[index].channel_axis,
                    direction="forwards" if way > 0 else "backwards",
                    monitor=self.monitor,
                )
                step = next(steps)
            kept = before - _only(before, free)
            after = kept if step is None else np.where(kept != 0, kept, _only(step.labels, free))
            places = places_in(after, station, self._course.shape)
            origins = self._origins_of(free & present, places, station, step, way)
            origins |= {(id, station): None for id in free - present if (id, station) in self.origins}
            if origins:
                yield Advance(station, before, after, origins, done)
            carried, present = _only(after, self._ids), self._ids & places.keys()
            if step is None or not np.array_equal(carried, step.labels):
                steps = None  # It goes on from what the annotator drew here.

    def _read(self, index: int) -> Array:
        view = self._labels[index]
        return np.array(view[whole_region(view.shape)])

    def _sort(self, ids: set[int], station: Station, labels: Array, way: int) -> tuple[set[int], set[int]]:
        """Those of `ids` that the run goes on with, and those of them that it may replace on this station."""
        places, active, free = places_in(labels, station, self._course.shape), set(ids), set()
        for id in ids:
            origin, own = self.origins.get((id, station)), places.get(id, NOWHERE)
            if origin is None:
                free |= set() if len(own) else {id}
            elif origin.method == FOLLOWED and origin.digest == digest_of(own):
                if origin.way == way or len(self._ways) == 1 or not len(own):
                    free.add(id)
                else:
                    active.remove(id)
        return active, free

    def _origins_of(
        self, ids: set[int], places: dict[int, Array], station: Station, step: "Step | None", way: int
    ) -> dict[tuple[int, Station], Inferred | None]:
        if step is None:
            return {}
        found = places_in(step.labels, station, self._course.shape)
        certificate = None if step.result is None else Certificate.of(step.result)
        origins: dict[tuple[int, Station], Inferred | None] = {}
        for id in ids:
            own = places.get(id, NOWHERE)
            is_whole = len(own) == len(found.get(id, NOWHERE))
            origins[id, station] = Inferred(
                FOLLOWED, digest_of(own), certificate if is_whole else None, way, step.doubt
            )
        return origins


def _only(labels: Array, ids: set[int]) -> Array:
    chosen: Array = labels * np.isin(labels, list(ids))
    return chosen
