"""Tracking the objects on show through frames or slices, and going to the least certain of those."""

from collections.abc import Hashable, Iterator
from contextlib import suppress
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np
from napari.layers import Labels, Layer
from psygnal import Signal

from ...errors import InputError
from ...grid import Array
from ...io.project import Change, FrameIndex, Project
from ...io.project.tracking.cells import CellTracker, tracker_for
from ...io.project.tracking.series import Series
from ...io.project.tracking.shapes import TRACKING, FrameUpdate, Tracker, TrackingLog
from ...monitor import Monitor
from .. import precompile, warmup
from ..layers.axes import Role
from ..layers.navigation import frame_on_show, place_on_show, show_frame
from ..layers.own_layers import is_own
from ..status import DOUBT_KEY, REVIEW_KEY, TRACK_KEY, UNDO_KEY, Status, certified, count
from ..workspace import Workspace
from .base import Background

LISTED = 8  # Of the least certain frames.
CARRY_ON = f"Correct any, and press {TRACK_KEY} to carry on from there."
REVIEW = f"{REVIEW_KEY} goes to the least certain link, and Lineage shows the trees."
NO_SERIES = (
    "This image has no time axis and no slices. Correct that under Axes, or open a time-lapse or a stack: "
    "File ▸ Open Sample ▸ GraphSeg has Moving cells."
)


class TrackingController(Background):
    """`layer` is the annotator's, to take objects from. `doubts` has the least certain frames, the worst first.

    `finds` is as in `Project.track`.
    """

    ended = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.through, self.direction = Role.TIME, "both"
        self.finds: str | None = None
        self.layer: Labels | None = None
        self.doubts: list[tuple[FrameIndex, float]] = []
        self._viewer = workspace.viewer
        self._tracked: TrackingLog | None = None
        self._tracker: Tracker | None = None
        self._monitor = Monitor()
        self._is_writing = False
        self._point: tuple[float, ...] | None = None  # Where the run last put the sliders; None leaves them alone.
        self._copies: WeakKeyDictionary[Project, dict[Hashable, dict[int, int]]] = WeakKeyDictionary()
        self._connections.add(workspace.outdated, self.cancel)
        self._connections.add(workspace.edited, self._on_edited)
        self._connections.add(workspace.changed, self._list_doubts)
        self._viewer.mouse_drag_callbacks.append(self._leave_view_alone)

    def close(self) -> None:
        super().close()
        self._monitor.cancel()
        with suppress(ValueError):
            self._viewer.mouse_drag_callbacks.remove(self._leave_view_alone)

    def ways(self) -> list[Role]:
        """Time, if there are several frames, and space, if there are slices."""
        source = self.workspace.source()
        has = {Role.TIME: max(source.frames, default=1) > 1, Role.SPACE: len(source.spatial_shape) == 3}
        return [way for way in has if has[way]]

    def series(self) -> Series:
        """The one that starts at the frame on show. Slices are those across the plane on show."""
        source, ways = self.workspace.source(), self.ways()
        if not ways:
            raise InputError(NO_SERIES)
        frame = frame_on_show(self._viewer, source)
        if (self.through if self.through in ways else ways[0]) is Role.TIME:
            return Series.of_frames(source.frames, frame)
        shown = np.add(self._viewer.dims.displayed[-2:], source.image.ndim - self._viewer.dims.ndim)
        across, axis = next((at, axis) for at, axis in enumerate(source.axes(Role.SPACE)) if axis not in shown)
        return Series.of_slices(source.spatial_shape, frame, across, int(place_on_show(self._viewer, source)[axis]))

    def layers(self) -> list[Labels]:
        """The annotator's layers that objects could be taken from."""
        series, shown = self.series(), self.workspace.shown
        others = (x for x in reversed(self._viewer.layers) if not is_own(x) and not (shown and x in shown.layers))
        return [layer for layer in others if self._axes_of(layer, series) is not None]

    def advice(self) -> str:
        noun, shown = self.series().noun, self.workspace.shown
        if self.doubts:
            return f"{DOUBT_KEY} goes to the least certain {noun}s. {CARRY_ON}"
        if shown is not None and shown.project.has_lineage:
            return REVIEW
        if self.layer is not None or (shown is not None and not shown.project.is_empty):
            return f"Go to a {noun} that has objects, and press Track."
        layer = ", or choose your Labels layer under “Objects”" if self.layers() else ""
        return f"Segment and accept the objects of one {noun}{layer}. Then press Track."

    def certificate(self) -> str:
        """Of the frame on show."""
        frame_index = self.series().start
        found = None if self._tracked is None else self._tracked.certificate(frame_index, self.workspace.label_set)
        return "" if found is None else f"{frame_index.name}, as it was tracked:\n{certified(found)}"

    def track(self) -> None:
        self.cancel()
        workspace, project, series = self.workspace, self.workspace.project, self.series()
        layer = self.layer if self.layer is not None and self.layer in self._viewer.layers else None
        labels = None if layer is None else self._read(layer, series)
        tracker = tracker_for(project, series, self.direction, workspace.label_set, self.finds, labels)
        if layer is None:
            tracker.begin()
        else:
            ids = self._copies.setdefault(project, {}).setdefault((layer.unique_id, workspace.label_set), {})
            tracker.begin(labels, workspace.label_class, ids)
            if self._axis_of(series) not in (self._axes_of(layer, series) or ()):
                self.layer, layer.visible = None, False  # It would show on every frame, but is of this one.
        if not tracker.ids:
            choose = " or choose your Labels layer under “Objects”," if self.layer is None and self.layers() else ""
            raise InputError(
                f"{series.start.name} has no objects. Go to a {series.noun} that has some,{choose} "
                "or segment and accept some."
            )
        self._tracker, self._monitor, self._point = tracker, Monitor(), self._viewer.dims.point
        self._ask(tracker, tracker.advances(self._monitor), 0)

    def cancel(self) -> None:
        """The frames that are done stay."""
        if (tracker := self._end()) is not None:
            done = count(tracker.written, tracker.series.noun)
            self._set(Status(f"Stopped after {done}. {TRACK_KEY} carries on from any."))

    def show(self, frame_index: FrameIndex) -> None:
        show_frame(self._viewer, self.workspace.source(), frame_index)

    def next_doubt(self) -> None:
        series, frame_indices = self.series(), [frame_index for frame_index, _ in self.doubts]
        if not frame_indices:
            raise InputError(f"No {series.noun} is in doubt. They are listed once objects have been tracked.")
        turn = (frame_indices.index(series.start) + 1) % len(frame_indices) if series.start in frame_indices else 0
        self.show(frame_indices[turn])
        self.tell(
            f"{frame_indices[turn].name} is doubtful {series.noun} {turn + 1} of {len(frame_indices)}. "
            f"If it is wrong, correct it and press {TRACK_KEY}. {DOUBT_KEY} goes on."
        )

    def _ask(self, tracker: Tracker, advances: Iterator[FrameUpdate], share: float) -> None:
        ndim = len(tracker.project.image.shape) if tracker.series.start.axis is None else 2
        is_of_cells = isinstance(tracker, CellTracker)
        stage = warmup.stage(precompile.track, ndim) if is_of_cells else warmup.stage(precompile.segment, ndim, "auto")
        work = warmup.after(stage, lambda _: next(advances, None))
        words = "Tracking the cells…" if is_of_cells else f"Tracking {count(len(tracker.ids), 'object')}…"
        self._run(words, work, partial(self._on_advance, tracker, advances), share)

    def _on_advance(self, tracker: Tracker, advances: Iterator[FrameUpdate], advance: FrameUpdate | None) -> None:
        series = tracker.series
        if advance is None:
            self._end()
            self._show_along(series.start)
            done = f"Tracked through {count(tracker.written, series.noun)}; {UNDO_KEY} undoes that."
            unchanged = f"Nothing was changed: these objects are on the other {series.noun}s already."
            advice = REVIEW if isinstance(tracker, CellTracker) else self.advice() if self.doubts else CARRY_ON
            self._set(Status(f"{done} {advice}" if tracker.written else unchanged))
            return
        self._ask(tracker, advances, advance.share)  # The next is solved while this one is saved and drawn.
        self.workspace.project_layers()  # A stroke that the project has not heard of yet is a change too.
        if self._tracker is tracker:
            self._is_writing = True
            try:
                tracker.write(advance)
            finally:
                self._is_writing = False
            self._show_along(advance.frame_index)

    def _end(self) -> Tracker | None:
        tracker, self._tracker = self._tracker, None
        self._monitor.cancel()
        self.worker.cancel()
        if tracker is not None:
            self.ended.emit()
        return tracker

    def _on_error(self, error: Exception) -> None:
        self._end()
        super()._on_error(error)

    def _show_along(self, frame_index: FrameIndex) -> None:
        if self._point == self._viewer.dims.point:
            self.show(frame_index)
            self._point = self._viewer.dims.point
        else:
            self._point = None

    def _leave_view_alone(self, *_: object) -> None:
        self._point = None

    def _on_edited(self, change: Change | None) -> None:
        shown = self.workspace.shown
        if change is None or shown is None or (not self._is_writing and shown.project.history.next_redo):
            self.cancel()  # Another project, or an undo.
        if change is None or change.is_foreign or self._tracked is None:
            self._tracked = None if shown is None else TrackingLog(shown.project)
        elif change.touches("inferred/"):
            self._tracked.update(change)
        else:
            return
        self._list_doubts()
        if change is not None and shown is not None and shown.project.history.next_redo == TRACKING:
            with suppress(InputError):
                self.advise()  # What the run said holds no more.

    def _list_doubts(self) -> None:
        shown = self.workspace.shown
        if shown is None or (self._tracked is not None and self._tracked.project is not shown.project):
            self._tracked = None
        self.doubts = [] if self._tracked is None else self._tracked.doubts(self.workspace.label_set)[:LISTED]

    # The annotator's own layers

    def _axis_of(self, series: Series) -> int:
        source, across = self.workspace.source(), series.start.axis
        return source.axes(Role.TIME)[series.time_axis] if across is None else source.axes(Role.SPACE)[across]

    def _axes_of(self, layer: Layer, series: Series) -> list[int] | None:
        """The image's axes that a layer has: all, all but the channels, or those of a frame or slice. Else None."""
        if not isinstance(layer, Labels) or layer.multiscale:
            return None
        source = self.workspace.source()
        space, along = source.axes(Role.SPACE), self._axis_of(series)
        every, plane = list(range(len(source.roles))), [axis for axis in space if axis != along]
        forms = every, sorted(space + source.axes(Role.TIME)), space, plane
        return next((axes for axes in forms if layer.data.shape == tuple(source.shape[axis] for axis in axes)), None)

    def _read(self, layer: Labels, series: Series) -> Array:
        """Its labels on the start."""
        if (axes := self._axes_of(layer, series)) is None:
            raise InputError(f"“{layer.name}” has neither the image's shape nor a {series.noun}'s. Choose another.")
        source = self.workspace.source()
        picks = dict(zip(source.axes(Role.TIME), series.start.frame, strict=True))
        picks[self._axis_of(series)] = series.index
        left = [source.roles[axis] for axis in axes if axis not in picks]
        values = np.asarray(layer.data[tuple(picks.get(axis, slice(None)) for axis in axes)])
        labels: Array = values.max(axis=tuple(at for at, role in enumerate(left) if role is Role.CHANNEL))
        return labels
