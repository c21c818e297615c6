"""Following the objects on show through the frames or slices, and going to the least certain of those."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from napari.layers import Labels

from ...errors import InputError
from ...grid import Array, extent, whole_region
from ...io.project import Inferred, Station
from ...io.project.inferred import FOLLOWED
from .. import rehearsals, warmup
from ..keeping.ledger import Change, Ledger
from ..layers.axes import Role
from ..layers.own_layers import is_own
from ..status import DOUBT_KEY, FOLLOW_KEY, UNDO_KEY
from ..words import certified, count
from .copying import Copier, axes_of
from .course import Course, moves_between, name_of, show_station
from .run import Advance, Run

if TYPE_CHECKING:
    from .controller import SeriesController

LISTED = 8  # Of the least certain stations.
LARGEST_STATION = 2**27  # Voxels.
CARRY_ON = f"Correct any, and press {FOLLOW_KEY} to carry on from there."


@dataclass(eq=False)
class _Progress:
    """`shown` is where the run last put the sliders, and None once the annotator has taken over the view."""

    run: Run
    course: Course
    ledger: Ledger
    shown: tuple[float, ...] | None
    undone: list[Change] = field(default_factory=list)
    stations: int = 0


class Follower:
    def __init__(self, series: "SeriesController") -> None:
        self._series, self._workspace, self._viewer = series, series.workspace, series.workspace.viewer
        self.through: Role | None = None
        self.direction = "both"
        self.layer: Labels | None = None  # The annotator's layer to take objects from.
        self.doubts: list[tuple[Station, float]] = []  # The least certain first.
        self._origins: dict[Station, Inferred] = {}
        self._progress: _Progress | None = None
        self._copier: Copier | None = None

    @property
    def is_running(self) -> bool:
        return self._progress is not None

    def course(self) -> Course:
        return Course.on_show(self._viewer, self._workspace.source(), self.through)

    def layers(self) -> list[Labels]:
        """The annotator's layers that objects could be taken from."""
        course, objects = self.course(), self._workspace.objects
        layers = (x for x in reversed(self._viewer.layers) if not is_own(x) and not (objects and x is objects.layer))
        return [layer for layer in layers if axes_of(layer, course) is not None]

    def advice(self) -> str:
        noun = self.course().noun
        if self.doubts:
            return f"{DOUBT_KEY} goes to the least certain {noun}s. {CARRY_ON}"
        if self.layer is not None or self._series.has_objects:
            return f"Go to a {noun} that has objects, and press Follow."
        layer = ", or choose your Labels layer under “Objects”" * bool(self.layers())
        return f"Press “Segment…” and accept the objects of one {noun}{layer}. Then press Follow."

    def certificate(self) -> str:
        """Of the station on show."""
        course = self.course()
        if (origin := self._origins.get(station := course.station(course.start))) is None or not origin.certificate:
            return ""
        return f"{name_of(station)}, as it was followed:\n{certified(origin.certificate)}"

    def update(self) -> None:
        """After the objects have changed."""
        ledger, self._origins, doubts = self._series.keeper.ledger, {}, dict[Station, float]()
        for (_, station), origin in (ledger.origins() if ledger else {}).items():
            if origin.method == FOLLOWED:
                doubts[station] = max(doubts.get(station, 0), origin.doubt)
                if origin.certificate is not None:
                    self._origins[station] = origin
        self.doubts = sorted((item for item in doubts.items() if item[1]), key=lambda item: -item[1])[:LISTED]

    def follow(self) -> None:
        self._series.stop()
        course, ledger = self.course(), self._series.keeper.ensure_ledger()
        station = course.station(course.start)
        if math.prod(extent(station.region(course.shape))) > LARGEST_STATION:
            raise InputError(
                f"A {course.noun} has more than {LARGEST_STATION:,} voxels. Crop it, or use a coarser level."
            )
        if self.direction != "both" and course.start == (course.length - 1) * (self.direction == "forwards"):
            raise InputError(f"There is no {course.noun} to follow {self.direction} to. Choose the other way.")
        labels, seen = _labels_on(station, ledger), {k: v for k, v in ledger.origins().items() if k[1] == station}
        ids, copying = self._copy(course, ledger, labels)
        # An object that was erased here ends here.
        if not (ids := ids or {*np.unique(labels[labels != 0]).tolist(), *(id for id, _ in seen)}):
            layer = " or choose your Labels layer under “Objects”," * (self.layer is None and bool(self.layers()))
            raise InputError(
                f"{name_of(station)} has no objects. Go to a {course.noun} that has some,{layer} "
                "or press “Segment…” and accept some."
            )
        checked = Change([], {}, {key: replace(origin, doubt=0.0) for key, origin in seen.items()}, False)
        first = Change.of_all([checked, copying])
        undone = [ledger.apply(first)] if first.origins else []
        run = Run(course, ledger.objects.layer.data, ids, ledger.origins(), self.direction)
        self._progress = progress = _Progress(run, course, ledger, self._viewer.dims.point)
        for change in undone:
            self._note(progress, change)
        self._ask(progress, iter(run), f"Following {count(len(ids), 'object')}…", 0)

    def stop(self) -> str | None:
        """Returns what the run has done, if there was one."""
        progress, self._progress = self._progress, None
        if progress is None:
            return None
        progress.run.monitor.cancel()
        return f"Stopped after {count(progress.stations, progress.course.noun)}. {FOLLOW_KEY} carries on from any."

    def leave_view_alone(self, *_: object) -> None:
        if self._progress is not None:
            self._progress.shown = None

    def show(self, station: Station) -> None:
        show_station(self._viewer, self._workspace.source(), station)

    def next_doubt(self) -> None:
        course, stations = self.course(), [station for station, _ in self.doubts]
        if not stations:
            raise InputError(f"No {course.noun} is in doubt. They are listed once objects have been followed.")
        here = course.station(course.start)
        turn = (stations.index(here) + 1) % len(stations) if here in stations else 0
        self.show(stations[turn])
        self._series.tell(
            f"{name_of(stations[turn])} is doubtful {course.noun} {turn + 1} of {len(stations)}. "
            f"If it is wrong, correct it and press {FOLLOW_KEY}. {DOUBT_KEY} goes on."
        )

    def _copy(self, course: Course, ledger: Ledger, labels: Array) -> tuple[set[int], Change]:
        if (layer := self.layer) is None or layer not in self._viewer.layers:
            return set(), Change([], {}, {}, False)
        if self._copier is None or self._copier.ledger is not ledger:
            self._copier = Copier(ledger)
        copied = self._copier.copy(layer, course, labels)
        if course.axis not in (axes_of(layer, course) or ()):
            self.layer, layer.visible = None, False  # It would show on every station, but is of this one.
            self._series.rearranged.emit()
        return copied

    def _ask(self, progress: _Progress, advances: Iterator[Advance], words: str, share: float) -> None:
        ready = warmup.stage(
            rehearsals.segment, len(progress.course.shape) - (progress.course.across is not None), "auto"
        )
        work = warmup.after(ready, lambda _: next(advances, None))
        self._series.run(words, work, partial(self._on_advance, progress, advances, words), share)

    def _on_advance(
        self, progress: _Progress, advances: Iterator[Advance], words: str, advance: Advance | None
    ) -> None:
        course, ledger = progress.course, progress.ledger
        if advance is None:
            self._finish(progress)
            return
        station = advance.station
        then, now = progress.run.origins, ledger.origins()
        is_as_read = np.array_equal(_labels_on(station, ledger), advance.before)
        if not is_as_read or any(then.get(key) != now.get(key) for key in advance.origins):
            self._series.stop()
            self._series.tell(f"Stopped, as {name_of(station).lower()} was changed meanwhile. {CARRY_ON}")
            return
        self._ask(progress, advances, words, advance.share)
        moves = moves_between(advance.before, advance.after, station, course.source, course.shape)
        progress.stations += 1
        self._note(progress, ledger.apply(Change(moves, {}, advance.origins, is_in_history=False)))
        self._show_along(progress, station)

    def _show_along(self, progress: _Progress, station: Station) -> None:
        if progress.shown == self._viewer.dims.point:
            self.show(station)
            progress.shown = self._viewer.dims.point
        else:
            progress.shown = None

    def _note(self, progress: _Progress, change: Change) -> None:
        """The whole run is one undo step, from its first change."""

        def undo() -> None:
            self._series.stop()
            progress.ledger.apply(Change.of_all(progress.undone[::-1]))
            self._series.advise()

        if not progress.undone:
            self._series.remember(undo)
        progress.undone.append(change)

    def _finish(self, progress: _Progress) -> None:
        self._progress, course = None, progress.course
        self._show_along(progress, course.station(course.start))
        if progress.stations:
            done = f"Followed through {count(progress.stations, course.noun)}; {UNDO_KEY} undoes that."
            self._series.tell(f"{done} {self.advice() if self.doubts else CARRY_ON}")
        else:
            self._series.tell(f"Nothing was changed: these objects are on the other {course.noun}s already.")


def _labels_on(station: Station, ledger: Ledger) -> Array:
    view = ledger.source.labels(station.frame, ledger.objects.layer.data).on(station)
    return view[whole_region(view.shape)]
