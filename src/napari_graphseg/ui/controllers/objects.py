"""The accepted objects: listing, selecting, reviewing, classifying and editing them."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

import numpy as np
from psygnal import Signal

from ...errors import InputError
from ...grid import Array, corners, extent
from ...io.project import Change, Frame, Mask, Project
from ...io.project.review import ReviewItem
from ...io.prompts.shapes import rasterise
from ...monitor import Monitor
from ..layers.geometry import viewer_to_image
from ..layers.navigation import axes_on_show, frame_on_show, place_of_cursor, show_middle
from ..layers.own_layers import Use
from ..layers.source import Source
from ..long_actions import MOST_OBJECTS_AT_ONCE, MOST_VOXELS_AT_ONCE
from ..status import NEST_KEY, REOPEN_KEY, REVIEW_KEY, UNDO_KEY, count
from ..sync.changes import is_sweeping
from ..tools import FIRST_TOOLS, Tools
from ..worker import Worker
from ..workspace import Workspace
from .base import Controller
from .object_list import Measurements, Ranking
from .proofreading import ProofreadingController

T = TypeVar("T")
MOST_OUTLINES = 200  # Objects. Of a larger selection, only the latest get an outline.
MOST_OUTLINED = 2**25  # Voxels in the boxes of the selected objects. Further ones get no outline.
MASK_STYLES = ("filled", "outlined", "hidden")


class ObjectsController(Controller):
    """The commands work on the workspace's selection."""

    listed = Signal()  # When `ids` or any row may differ.
    visited = Signal()  # When the sliders have been put on an object.

    def __init__(self, workspace: Workspace, tools: Tools, proofreading: ProofreadingController) -> None:
        super().__init__(workspace)
        self._tools, self._proofreading = tools, proofreading
        self.ids: list[int] = []
        self.mask_style = MASK_STYLES[0]
        self.measurements = Measurements(workspace, self.listed.emit, self._report)
        self.outliner = Worker(workspace.post, lambda _: None, self._report)
        self.is_by_estimate = False
        self._ranking: Ranking | None = None
        self._under_review: ReviewItem | None = None
        self._outlined: object = None
        self.review_first: Callable[[], bool] = lambda: False  # Tells whether it has found something to show.
        self._connections.add(workspace.edited, self._update)
        self._connections.add(workspace.changed, self._forget_rows)
        self._connections.add(workspace.leaving, self._forget)
        self._connections.add(workspace.noted, self._outline)
        self._connections.add(workspace.viewer.dims.events.order, self._outline)
        self._connections.add(tools.picked, self._on_picked)
        self._connections.add(tools.cut, self._on_cut)

    def close(self) -> None:
        super().close()
        self._forget()
        self.measurements.worker.close()
        self.outliner.close()

    def frame_count(self, id: int) -> int:
        return 0 if self.workspace.shown is None else len(self.workspace.shown.project.frames_of(id))

    def sort(self, by_estimate: bool) -> None:
        self.is_by_estimate = by_estimate
        self.listed.emit()

    def in_order(self) -> list[int]:
        """The ids as they are listed: rising, or by the estimate in each object's first frame."""
        if not self.is_by_estimate or self.workspace.shown is None:
            return list(self.ids)
        if not (ranking := self._current_ranking()).advance():
            self.workspace.post(self.listed.emit)  # The list asks again.
        return ranking.in_order(self.ids)

    def review_next(self) -> None:
        """Mark the object that this last went to as reviewed, and go to the likeliest error or the first that waits."""
        workspace, project, seen = self.workspace, self.workspace.project, self._under_review
        if any(workspace.prompts.marks.values()):
            raise InputError("An object is under way. Accept it or clear it first.")
        if seen is not None and seen.id in project:
            project.mark_reviewed(seen.id, seen.frame)
        self._under_review = None
        self._proofreading.decline()
        if self.review_first() or self._proofreading.show_next():
            return
        if self._proofreading.is_running:
            workspace.announce("Proofreading is still under way. Press again in a moment, or stop it under More.")
            return
        self._review_least_certain(self._current_ranking())

    def _review_least_certain(self, ranking: Ranking) -> None:
        workspace = self.workspace
        if ranking is not self._ranking or any(workspace.prompts.marks.values()):  # The annotator has moved on.
            return
        if not ranking.advance():
            workspace.post(partial(workspace.do, partial(self._review_least_certain, ranking)))
            return
        project, waiting = workspace.project, ranking.queue.waiting(self.ids)
        self._under_review = item = waiting[0] if waiting else None
        workspace.select([] if item is None else [item.id])
        if item is None:
            workspace.announce("Every object has been reviewed." if self.ids else "There are no objects to review.")
            return
        self.go_to(item.id, item.frame)
        estimate = "no estimate" if item.expected_dice is None else f"estimated Dice {item.expected_dice:.2f}"
        workspace.announce(
            f"Reviewing {project.title(item.id)}: {estimate}, {len(waiting) - 1:,} more to go. "
            f"{REOPEN_KEY} corrects it. {REVIEW_KEY} marks it as reviewed and goes on."
        )

    def mark_reviewed(self, is_reviewed: bool = True) -> None:
        self.workspace.project.mark_reviewed(ids := self._selected(), is_reviewed=is_reviewed)
        self._under_review = None
        self._done(f"Marked {count(len(ids), 'object')} as {'reviewed' if is_reviewed else 'not reviewed'}.")

    def go_to(self, id: int, frame: Frame | None = None) -> None:
        """Centre the view on the object's voxel that is nearest its centroid, in the nearest frame that has it."""
        workspace = self.workspace
        frame = workspace.project.nearest_frame(id, self._frame() if frame is None else frame)
        show_middle(workspace.viewer, workspace.source(), frame, workspace.project.mask(id, frame).voxels())
        self.visited.emit()

    def under_cursor(self) -> int:
        workspace, position = self.workspace, place_of_cursor(self.workspace.viewer)
        place = None if position is None else viewer_to_image(position, workspace.viewer, workspace.source().image)
        if place is None or (id := self._tools.object_at(place)) is None:
            raise InputError("Point at an accepted object in the 2D view, and press the key again.")
        return id

    def toggle(self, id: int) -> None:
        """Add an object to the selection, or take it out."""
        chosen = self.workspace.selection
        self.workspace.select([other for other in chosen if other != id] if id in chosen else [*chosen, id])

    def choose_class(self, value: int) -> None:
        """For new objects, and for those that are selected."""
        workspace, project = self.workspace, self.workspace.project
        name = next((f"“{own.name}”" for own in project.classes if own.value == value), "no class")
        ids = workspace.selection

        def choose(_: None) -> None:
            workspace.select(())
            workspace.choose_class(value)
            workspace.announce(f"Gave {name} to {count(len(ids), 'object')}." if ids else f"New objects get {name}.")

        if ids:
            self.edit("classify", ids, lambda own: own.classify(ids, value), choose)
        else:
            choose(None)

    def edit(self, verb: str, ids: Sequence[int], command: Callable[[Project], T], then: Callable[[T], object]) -> None:
        """As `Workspace.command`, which is long if these objects are many, large or in many frames."""
        rows = filter(None, map(self.measurements.rows.get, ids))
        is_long = (
            len(ids) > MOST_OBJECTS_AT_ONCE
            or sum(map(self.frame_count, ids)) > MOST_OBJECTS_AT_ONCE
            or sum(row.voxels for row in rows) > MOST_VOXELS_AT_ONCE
        )
        self.workspace.command(f"{verb} {count(len(ids), 'object')}", command, then, is_long)

    def rename(self, id: int, name: str) -> None:
        self.workspace.project.rename(id, name)

    def delete(self) -> None:
        ids = self._selected()
        self.edit("delete", ids, lambda own: own.delete(ids), self._saying(f"Deleted {count(len(ids), 'object')}."))

    def merge(self) -> None:
        """Into the lowest id."""
        if len(ids := sorted(self.workspace.selection)) < 2:
            raise InputError("Select two or more objects to merge: hold Shift and click them, or their rows.")
        self.edit("merge", ids, lambda own: own.merge(ids), self._saying(f"Merged into object {ids[0]}."))

    def split(self) -> None:
        """Into their pieces or, if an object is one piece, at its necks."""
        ids, frame = self._selected(), self._frame()

        def split(project: Project) -> int:
            with project.transaction():
                return sum(len(project.separate(id, frame)) for id in ids)

        self.edit("split", ids, split, lambda parts: self._done(f"Split {count(len(ids), 'object')} into {parts}."))

    def cut(self, frame: Frame, line: Array) -> None:
        """Part the objects that a line crosses: the selected ones, or else those of the chosen label set."""
        workspace, project = self.workspace, self.workspace.project
        drawn = Mask.of_voxels(rasterise("line", line, project.image.shape))
        labels = project.labels(frame, workspace.label_set)[drawn.region][drawn.crop(drawn.region)]
        crossed = [id for id in workspace.selection if project.mask(id, frame) & drawn]
        refusal, parts = InputError("That line crosses no object. Draw it across an accepted one."), list[int]()
        with project.transaction():
            for id in crossed or np.unique(labels[labels != 0]).tolist():
                try:
                    parts += project.cut(id, line, frame)
                except InputError as error:  # It only grazes this one.
                    refusal = error
        if not parts:
            raise refusal
        self._tools.choose(FIRST_TOOLS[workspace.task])
        self._done(f"Cut into objects {', '.join(map(str, parts))}.")

    def grow(self, voxels: int = 1) -> None:
        ids, frame = self._selected(), self._frame()
        verb, past = ("grow", "Grew") if voxels > 0 else ("shrink", "Shrank")
        done = self._saying(f"{past} {count(len(ids), 'object')}.")
        self.edit(verb, ids, lambda own: own.grow(ids, voxels, frame), done)

    def fill_holes(self) -> None:
        ids, frame = self._selected(), self._frame()
        done = self._saying(f"Filled the holes of {count(len(ids), 'object')}.")
        self.edit("fill the holes of", ids, lambda own: own.fill_holes(ids, frame), done)

    def cycle_masks(self) -> None:
        """Show all objects filled, outlined or not at all, in turn."""
        self.mask_style = MASK_STYLES[(MASK_STYLES.index(self.mask_style) + 1) % len(MASK_STYLES)]
        for sync in self.workspace.project_layers().syncs.values():
            layer, is_visible = sync.layer, self.mask_style != "hidden"
            if layer.visible != is_visible:  # Each of these draws the layer again.
                layer.visible = is_visible
            if layer.contour != (self.mask_style == "outlined"):
                layer.contour = int(self.mask_style == "outlined")
        self.workspace.announce(f"The objects are {self.mask_style}.")

    def _current_ranking(self) -> Ranking:
        if self._ranking is None or self._ranking.queue.project is not self.workspace.project:
            self._ranking = Ranking(self.workspace.project)
        return self._ranking

    def _frame(self) -> Frame:
        return frame_on_show(self.workspace.viewer, self.workspace.source())

    def _selected(self) -> tuple[int, ...]:
        if not self.workspace.selection:
            raise InputError("Select an object first: click it, or its row.")
        return self.workspace.selection

    def _done(self, words: str) -> None:
        self.workspace.announce(f"{words} {UNDO_KEY} undoes that.")

    def _saying(self, words: str) -> Callable[[object], None]:
        return lambda _: self._done(words)

    def _on_picked(self, id: int, adds: bool) -> None:
        workspace = self.workspace
        if adds or workspace.selection == (id,):
            self.toggle(id)
        else:
            workspace.select([id])
        hint = f"Delete removes it, {REOPEN_KEY} corrects it, and after {NEST_KEY} a click makes an object inside it."
        if len(workspace.selection) == 1:
            workspace.announce(f"Selected {workspace.project.title(workspace.selection[0])}. {hint}")
        else:
            workspace.announce(f"Selected {count(len(workspace.selection), 'object')}." if workspace.selection else "")

    def _on_cut(self, frame: Frame, line: Array) -> None:
        # Not inside napari's own handling of the mouse, which a change of tool would upset.
        self.workspace.post(lambda: self.workspace.do(lambda: self.cut(frame, line)))

    def _forget(self) -> None:
        self.measurements.forget()
        self.outliner.cancel()
        self._ranking = self._outlined = None

    def _forget_rows(self) -> None:
        self.measurements.outdate()
        self._ranking = None
        self.listed.emit()

    def _update(self, change: Change | None) -> None:
        if change is None or self.workspace.shown is None:
            self._forget()
            self._under_review = None
            self.ids = [] if self.workspace.shown is None else list(self.workspace.shown.project.names())
            self.listed.emit()
            return
        project = self.workspace.shown.project
        if self._ranking is not None:
            self._ranking.update(change)
        is_general = any(map(change.touches, ("estimate/", "classes", "sets")))
        if not (is_general or change.ids):
            return
        if is_sweeping(change):
            self.ids = list(project.names())
        else:
            for id in change.ids:
                at = bisect_left(self.ids, id)
                self.ids[at : at + (self.ids[at : at + 1] == [id])] = [id] if id in project else []
        # With several label sets, any object's container may differ.
        self.measurements.outdate(None if is_general or len(project.label_sets) > 1 else change.ids)
        if change.is_foreign or not change.ids.isdisjoint(self.workspace.selection):
            self._outlined = None
        self.listed.emit()

    def _outline(self, _: object = None) -> None:
        workspace, shown = self.workspace, self.workspace.shown
        wanted = workspace.selection, workspace.viewer.dims.order, workspace.find(Use.PREVIEW)
        if wanted == self._outlined or (shown is not None and shown.project.history.is_in_parts):
            return
        self._outlined = wanted
        self.outliner.cancel()
        if workspace.selection and shown is not None:
            plane, ids = axes_on_show(workspace.viewer, shown.source), workspace.selection[-MOST_OUTLINES:]
            self.outliner.submit(partial(_rims, shown.project, shown.source, ids, plane), self._show_outline)
        elif workspace.find(Use.PREVIEW) is not None:
            self._show_outline([])

    def _show_outline(self, rims: list[tuple[Array, ...]]) -> None:
        with suppress(InputError):
            self.workspace.preview().outline(rims)


def _rims(
    project: Project, source: Source, ids: Sequence[int], plane: list[int], monitor: Monitor
) -> list[tuple[Array, ...]]:
    """The layer's indices of each object's voxels that border on others along the axes of `plane`."""
    rims, budget = list[tuple[Array, ...]](), MOST_OUTLINED
    for id in ids:
        for frame, mask in project.masks(id).items():
            monitor.check()
            if (budget := budget - math.prod(extent(region := mask.region))) < 0:
                return rims
            inside = np.pad(mask.crop(region), 1)
            inner = np.logical_and.reduce([np.roll(inside, by, axis) for axis in plane for by in (1, -1)])
            rims.append(source.indices(frame, np.argwhere(inside & ~inner) + corners(region)[0] - 1))
    return rims
