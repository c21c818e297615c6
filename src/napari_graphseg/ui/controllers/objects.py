"""The accepted objects: listing, selecting, reviewing, classifying and editing them."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
from psygnal import Signal

from ...errors import InputError
from ...grid import Array, corners, extent
from ...io.project import Change, Frame, Mask
from ...io.project.export import rows_of
from ...io.project.review import ReviewItem, ReviewQueue
from ...io.prompts.shapes import rasterise
from ..layers.geometry import viewer_to_image
from ..layers.navigation import axes_on_show, frame_on_show, place_of_cursor, show_middle
from ..layers.own_layers import Use
from ..status import NEST_KEY, REOPEN_KEY, REVIEW_KEY, UNDO_KEY, count
from ..tools import FIRST_TOOLS, Tools
from ..workspace import Workspace
from .base import Controller
from .proofreading import ProofreadingController

if TYPE_CHECKING:
    from ...io.table import Row

MOST_OUTLINES = 200  # Objects. Of a larger selection, only the latest get an outline.
MOST_OUTLINED = 2**25  # Voxels in the boxes of the selected objects. Further ones get no outline.
MASK_STYLES = ("filled", "outlined", "hidden")


class ObjectsController(Controller):
    """The commands work on the workspace's selection. An object is measured when its row is first asked for."""

    listed = Signal()  # When `ids` or any row may differ.
    visited = Signal()  # When the sliders have been put on an object.

    def __init__(self, workspace: Workspace, tools: Tools, proofreading: ProofreadingController) -> None:
        super().__init__(workspace)
        self._tools, self._proofreading = tools, proofreading
        self.ids: list[int] = []
        self.mask_style = MASK_STYLES[0]
        self._rows: dict[int, Row | None] = {}
        self.is_by_estimate = False
        self._queue: ReviewQueue | None = None
        self._under_review: ReviewItem | None = None
        self._outlined: object = None
        self.review_first: Callable[[], bool] = lambda: False  # Tells whether it has found something to show.
        self._connections.add(workspace.edited, self._update)
        self._connections.add(workspace.changed, self._forget_rows)
        self._connections.add(workspace.noted, self._outline)
        self._connections.add(workspace.viewer.dims.events.order, self._outline)
        self._connections.add(tools.picked, self._on_picked)
        self._connections.add(tools.cut, self._on_cut)

    def row(self, id: int) -> "Row | None":
        """Of its first frame, without the columns on shape. None if it cannot be measured."""
        if id not in self._rows and (shown := self.workspace.shown) is not None:
            self._rows[id] = None
            with suppress(InputError):
                self._rows[id] = next(rows_of(shown.project, id, shape=False), None)
        return self._rows.get(id)

    def frame_count(self, id: int) -> int:
        return 0 if self.workspace.shown is None else len(self.workspace.shown.project.frames_of(id))

    def sort(self, by_estimate: bool) -> None:
        self.is_by_estimate = by_estimate
        self.listed.emit()

    def in_order(self) -> list[int]:
        """The ids as they are listed: rising, or by the estimate in each object's first frame."""
        if not self.is_by_estimate or self.workspace.shown is None:
            return list(self.ids)
        queue = self._review_queue()
        return sorted(self.ids, key=lambda id: queue.items(id)[0].rank)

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
        waiting = self._review_queue().waiting(self.ids)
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
        if ids := workspace.selection:
            project.classify(ids, value)
            workspace.select(())
        workspace.choose_class(value)
        workspace.announce(f"Gave {name} to {count(len(ids), 'object')}." if ids else f"New objects get {name}.")

    def rename(self, id: int, name: str) -> None:
        self.workspace.project.rename(id, name)

    def delete(self) -> None:
        self.workspace.project.delete(ids := self._selected())
        self._done(f"Deleted {count(len(ids), 'object')}.")

    def merge(self) -> None:
        """Into the lowest id."""
        if len(ids := sorted(self.workspace.selection)) < 2:
            raise InputError("Select two or more objects to merge: hold Shift and click them, or their rows.")
        self.workspace.project.merge(ids)
        self._done(f"Merged into object {ids[0]}.")

    def split(self) -> None:
        """Into their pieces or, if an object is one piece, at its necks."""
        project, ids = self.workspace.project, self._selected()
        with project.transaction():
            parts = [part for id in ids for part in project.separate(id, self._frame())]
        self._done(f"Split {count(len(ids), 'object')} into {len(parts)}.")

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
        self.workspace.project.grow(ids := self._selected(), voxels, self._frame())
        self._done(f"{'Grew' if voxels > 0 else 'Shrank'} {count(len(ids), 'object')}.")

    def fill_holes(self) -> None:
        self.workspace.project.fill_holes(ids := self._selected(), self._frame())
        self._done(f"Filled the holes of {count(len(ids), 'object')}.")

    def cycle_masks(self) -> None:
        """Show all objects filled, outlined or not at all, in turn."""
        self.mask_style = MASK_STYLES[(MASK_STYLES.index(self.mask_style) + 1) % len(MASK_STYLES)]
        for sync in self.workspace.project_layers().syncs.values():
            sync.layer.contour = int(self.mask_style == "outlined")
            sync.layer.visible = self.mask_style != "hidden"
        self.workspace.announce(f"The objects are {self.mask_style}.")

    def _review_queue(self) -> ReviewQueue:
        if self._queue is None or self._queue.project is not self.workspace.project:
            self._queue = ReviewQueue(self.workspace.project)
        return self._queue

    def _frame(self) -> Frame:
        return frame_on_show(self.workspace.viewer, self.workspace.source())

    def _selected(self) -> tuple[int, ...]:
        if not self.workspace.selection:
            raise InputError("Select an object first: click it, or its row.")
        return self.workspace.selection

    def _done(self, words: str) -> None:
        self.workspace.announce(f"{words} {UNDO_KEY} undoes that.")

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

    def _forget_rows(self) -> None:
        self._rows, self._queue = {}, None
        self.listed.emit()

    def _update(self, change: Change | None) -> None:
        project = None if self.workspace.shown is None else self.workspace.shown.project
        if change is None:
            self._queue = self._under_review = None
        elif self._queue is not None:
            self._queue.update(change)
        if change is None or project is None or change.is_foreign:
            self.ids, self._rows = list(project.names()) if project is not None else [], {}
        elif change.touches("estimate/"):
            self._rows = {}
        elif not (change.ids or change.touches("classes") or change.touches("sets")):
            return
        else:
            for id in change.ids:
                at = bisect_left(self.ids, id)
                if self.ids[at : at + 1] == [id]:
                    del self.ids[at]
                if id in project:
                    self.ids.insert(at, id)
                self._rows.pop(id, None)
            if len(project.label_sets) > 1 or change.touches("classes") or change.touches("sets"):
                self._rows = {}  # Any object's container or class may differ.
        if change is None or change.is_foreign or not change.ids.isdisjoint(self.workspace.selection):
            self._outlined = None
        self.listed.emit()

    def _outline(self, _: object = None) -> None:
        workspace = self.workspace
        wanted = workspace.selection, workspace.viewer.dims.order, workspace.find(Use.PREVIEW)
        if wanted != self._outlined and (workspace.selection or workspace.find(Use.PREVIEW) is not None):
            self._outlined = wanted
            with suppress(InputError):
                workspace.preview().outline(self._rims())

    def _rims(self) -> Iterator[tuple[Array, ...]]:
        """The layer's indices of each selected object's voxels that border on others in the plane on show."""
        if not self.workspace.selection or (shown := self.workspace.shown) is None:
            return
        source, budget = shown.source, MOST_OUTLINED
        plane = axes_on_show(self.workspace.viewer, source)
        for id in self.workspace.selection[-MOST_OUTLINES:]:
            for frame, mask in shown.project.masks(id).items():
                if (budget := budget - math.prod(extent(region := mask.region))) < 0:
                    return
                inside = np.pad(mask.crop(region), 1)
                inner = np.logical_and.reduce([np.roll(inside, by, axis) for axis in plane for by in (1, -1)])
                yield source.indices(frame, np.argwhere(inside & ~inner) + corners(region)[0] - 1)
