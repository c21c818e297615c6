"""Segmenting with boxes, clicks and strokes."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
from psygnal import Signal

from ...errors import InputError
from ...grid import corners, extent
from ...io.project import Change, Frame, Mark, Project
from ...io.project.interactive import gestures
from ...io.project.interactive.marks import latest_frame
from ...io.project.interactive.prompt_kinds import BOX, ERASING_LASSO, KINDS, SEGMENT, Options
from ...io.project.interactive.reopening import reopen
from ...io.project.interactive.segmenting import Answer, Request, Solver, footprint, interpret
from ...monitor import Monitor, Progress
from ...prompts import Outline, Template
from ...result import Doubt, Result
from ...settings import Settings
from .. import precompile, warmup
from ..layers.navigation import frame_on_show
from ..layers.own_layers import OUTLINE, Use
from ..long_actions import MOST_VOXELS_AT_ONCE
from ..status import (
    ACCEPT_ALL_KEY,
    ACCEPT_KEY,
    CANDIDATE_KEY,
    CLEAR_KEY,
    NEST_KEY,
    NEXT_OBJECT_KEY,
    RIGHT_KEY,
    UNCERTAINTY_KEY,
    Status,
    count,
)
from ..tools import Tools
from ..workspace import Workspace
from .loop import Loop
from .uncertainty import Tour

BEGIN = "Drag a box around an object, or click it."
BEGIN_IN_3D = "Click on an object. Boxes are drawn in the 2D view."
CORRECT = f"Click where the yellow preview is wrong, or press {ACCEPT_KEY} to accept it."
BEGIN_SEVERAL = "Click each object once, or drag a box around each."
GO_ON = f"Click or box more objects. A right click says background. {ACCEPT_KEY}\xa0accepts them all."
AMONG_PROPOSALS = (
    f"Correct the preview, or go on to the next missed object. {ACCEPT_ALL_KEY}\xa0accepts it and all proposals."
)
EMPTY = "No object was found there. Click on the object."
UNANSWERED = "That click found no clear object. Drag a box around it, or click nearer its middle."
ANOTHER = f"Is that another object? {NEXT_OBJECT_KEY} accepts the preview as it was, and begins the next one there."
CHOICES = "choices"  # A note in the project: the settings, options, label set and class of the prompts under way.
LARGEST_EXAMPLE = 2**25  # Voxels in the object's box.


class SegmentController(Loop[Answer]):
    """`container` is the accepted object that the first prompt lies in, while `nest` could make an object inside it.

    `finished` is the answer before the last marks, while they lie so far from it that `begin_next` is on offer.
    `standing_advice` is set while proposals are on show.
    """

    task, working = SEGMENT, "Finding the object…"

    configured = Signal()  # When the settings or options have changed by other means than their controls.

    def __init__(self, workspace: Workspace, tools: Tools) -> None:
        super().__init__(workspace, tools)
        self.settings, self.options = Settings(), Options()
        self.solver = Solver()
        self.container: int | None = None
        self.finished: Answer | None = None
        self.standing_advice = ""
        self._request: Request | None = None
        self._unedited: Answer | None = None  # The latest answer, so that an edit changes nothing else.
        self._tour: Tour | None = None
        self._connections.add(workspace.edited, self._recall_choices)
        workspace.prompts.construe = self._construe

    def configure(self, **settings: Any) -> None:
        self.settings = replace(self.settings, **settings)
        self.solve()

    def choose(self, **options: Any) -> None:
        """Change some of the `Options`."""
        self.options = replace(self.options, **options)
        self.tools.clicks_flip = not self.options.several
        self.solve()

    def nest(self) -> None:
        """Go on in the label set above, so that the object under way can lie inside another."""
        workspace, project = self.workspace, self.workspace.project
        above = workspace.label_set + 1
        workspace.choose_label_set(above if above < len(project.label_sets) else project.add_label_set())
        workspace.announce(f"New objects go to the label set “{project.label_sets[above]}”.")

    def show_uncertainty(self) -> None:
        """Show the preview's uncertainty, and go to the next of its least certain places."""
        if self._tour is not None:
            self.tell(f"{self._tour.advance()} Click if it is wrong. {UNCERTAINTY_KEY} goes on.")
        elif self.answer is None:
            self.when_solved(self.show_uncertainty)
        elif self.answer.result.doubter is None:
            raise InputError("This result has no uncertainty to show, as with any that is solved coarse to fine.")
        else:
            self._on_progress(Progress("Estimating the uncertainty"))
            self.worker.submit(self.answer.result.doubt, partial(self._on_doubt, self.answer))

    def next_candidate(self) -> None:
        """Preview the next best candidate for the marks and, after the last, the usual one again."""
        if self.options.several:
            raise InputError("Other candidates are for one object at a time. Untick “Several objects at once”.")
        if not self.marks:
            raise InputError(f"Box or click an object first. {CANDIDATE_KEY} then shows its other candidates.")
        if self.answer is None:
            self.when_solved(self.next_candidate)
            return
        request = self.answer.request
        ready = warmup.stage(precompile.segment, len(request.shape), request.settings.method, "reading")
        counting = warmup.after(ready, partial(self.solver.count_readings, request))
        self.run("Looking for other candidates…", counting, partial(self._on_candidates, request))

    def take_shape(self, is_on: bool = True) -> None:
        """Seek the shape of the object that was accepted or selected last in the next boxes and clicks, or no more."""
        try:
            id, _, example = self._example() if is_on else (0, (), None)
            self.choose(shape=example and (id, Template(example.mask)), several=self.options.several and not is_on)
        finally:
            self.configured.emit()

    def reopen(self, id: int) -> None:
        """Bring back an accepted object's prompts and settings, to correct it."""
        self.check_nothing_under_way()
        project = self.workspace.project
        marks, self.settings, options = reopen(project, id, self._nearest_frame(id))
        self.options = replace(options, drawn_axis=self.options.drawn_axis)
        self._take_up()
        self.workspace.select(())
        project.set_marks(self.task, marks, f"reopen object {id}")

    def set_depth(self, start: int, stop: int) -> None:
        """Give the latest box or outline the slices from `start` up to `stop`."""
        if shapes := [mark for mark in self.marks if mark.is_roi]:
            new = replace(shapes[-1], depth=(start, max(stop, start + 1)), reading=None, stands_for=())
            self.workspace.prompts.amend(self.workspace.project, "set the depth", shapes[-1], new)

    def mark_slice(self, axis: int, index: int) -> None:
        """Keep this slice of the preview as it is, whatever comes later; or, if it is kept already, let it go."""
        project = self.workspace.project
        if not self.marks:
            raise InputError(f"Box or click an object first. {RIGHT_KEY} then keeps the slice on show as it is.")
        if (known := gestures.known_slices(latest_frame(self.marks)).get((axis, index))) is not None:
            self.workspace.prompts.retire(project, self.task, [known], "release a slice")
        elif self.answer is None:
            self.when_solved(partial(self.mark_slice, axis, index))
        else:
            marks = (*self.marks, gestures.mark_right(self.answer, axis, index))
            project.set_marks(self.task, marks, "mark a slice right")

    def begin_next(self) -> None:
        """Accept the preview as it was before the last marks, which begin the next object. It is one undo step."""
        if (finished := self.finished) is None:
            raise InputError(f"{NEXT_OBJECT_KEY} is for a box or click far from the preview. {ACCEPT_KEY} accepts.")
        project, done = self.workspace.project, {mark.uid for mark in finished.request.marks}
        first, *later = (mark for mark in latest_frame(self.marks) if mark.uid not in done)
        begun = {mark.uid: replace(mark, reopens=None) for mark in later} | {first.uid: gestures.as_beginning(first)}
        with project.transaction("accept, and begin the next object"):
            ids = self.keep(finished, project)
            project.set_marks(self.task, [begun.get(mark.uid, mark) for mark in project.marks(self.task)])
        self.workspace.announce(self.acknowledge(finished, ids))

    def _example(self) -> tuple[int, Frame, Outline]:
        project, id = self.workspace.project, self.workspace.example
        if id is None or id not in project:
            if not (ids := project.names()):
                raise InputError("Accept one object first, to serve as the example.")
            id = max(ids)
        mask = project.mask(id, frame := self._nearest_frame(id))
        if np.prod(extent(mask.region), dtype=float) > LARGEST_EXAMPLE:
            raise InputError(f"Object {id} spans more than {LARGEST_EXAMPLE:,} voxels. Select a smaller example.")
        return id, frame, Outline(mask.crop(mask.region), corners(mask.region)[0])

    # The loop

    def _note_choices(self, project: Project) -> None:
        workspace = self.workspace
        choices = asdict(self.settings), vars(self.options), workspace.label_set, workspace.label_class
        if project.note(CHOICES) != choices or self.options.shape is not None:
            project.set_note(CHOICES, choices)

    def _recall_choices(self, change: Change | None) -> None:
        """Prompts that come back with their project mean what they did."""
        workspace, shown = self.workspace, self.workspace.shown
        if change is None and self.marks and shown is not None and (choices := shown.project.note(CHOICES)):
            settings, options, label_set, label_class = choices
            self.settings, self.options = Settings.known(settings), Options(**options)
            self.tools.clicks_flip = not self.options.several
            workspace.label_set = min(label_set, len(shown.project.label_sets) - 1)
            if any(own.value == label_class for own in shown.project.classes):
                workspace.label_class = shown.label_class = label_class
            self.configured.emit()

    def _nearest_frame(self, id: int) -> Frame:
        workspace = self.workspace
        return workspace.project.nearest_frame(id, frame_on_show(workspace.viewer, workspace.source()))

    def _take_up(self) -> None:
        self.tools.clicks_flip = not self.options.several
        self.configured.emit()
        self.tools.choose(BOX)

    def check_nothing_under_way(self) -> None:
        if self.marks:
            raise InputError(f"An object is under way. Accept it ({ACCEPT_KEY}) or clear it ({CLEAR_KEY}) first.")

    def _forget_image(self) -> None:
        super()._forget_image()
        self.solver, self._request, self._unedited = Solver(), None, None
        self.options = replace(self.options, shape=None)
        self.configured.emit()

    def _on_candidates(self, request: Request, total: int) -> None:
        mark = request.reread
        if total > 1 or mark.reading:
            new = replace(mark, reading=((mark.reading[0] + 1 if mark.reading else 1) % total, total))
            self.workspace.do(lambda: self.workspace.prompts.amend(self.workspace.project, "next candidate", mark, new))
        else:
            self._set(replace(self.status, progress=None, message=f"There is no other candidate. {CORRECT}"))

    def _on_doubt(self, answer: Answer, doubt: Doubt) -> None:
        self._set(replace(self.status, progress=None))
        if len(doubt.places):
            self._tour = Tour(self.workspace, doubt, answer.request.frame, answer.result.region)
            self.show_uncertainty()
        else:
            self.tell(f"No part of the preview is in doubt. Press {ACCEPT_KEY} to accept it.")

    def _construe(self, mark: Mark, earlier: Sequence[Mark]) -> Mark:
        erases = self.tools.current is ERASING_LASSO
        if mark.kind == "polygon" and erases and not earlier:
            raise InputError("There is no preview to erase from. Box or click an object first.")
        if mark.kind == "polygon" and (erases or (not self.options.several and any(own.value for own in earlier))):
            mark = gestures.as_area(mark, erases)
        if gestures.is_overruled(mark, earlier):
            raise InputError(f"That slice is marked right, so it stays as it is. {RIGHT_KEY} on it lets it change.")
        return mark

    def _check(self, mark: Mark, shape: Sequence[int]) -> object:
        return interpret(mark, shape, self.options)

    def _drop_answer(self) -> None:
        super()._drop_answer()
        self.container = self.finished = None
        if self._tour is not None:
            self._tour = None
            self.workspace.clear_preview(Use.UNCERTAINTY)

    def _needed(self, project: Project, *extras: str) -> Future[None]:
        settings, of_marks = self.settings, {KINDS[mark.use].extra for mark in self.marks}
        wanted = {
            "connect": settings.one_piece or settings.tight_box,
            "template": self.options.shape is not None,
            "reading": any(mark.reading for mark in self.marks),
        }
        needed = {*extras, *of_marks, *filter(wanted.get, wanted)} - {""}
        return warmup.stage(precompile.segment, len(project.image.shape), settings.method, *sorted(needed))

    def _request_for(self, project: Project, marks: tuple[Mark, ...]) -> Request:
        source, prior = self.workspace.source(), self.workspace.used_as(Use.PRIOR)
        if prior is not None and prior.data.shape != source.shape:
            raise InputError(f"“{prior.name}” no longer has the image's shape. Choose another layer to refine.")
        refined = None if prior is None else source.labels(marks[-1].frame, prior.data)
        return Request.of(
            project,
            marks,
            self.settings,
            self.options,
            self.workspace.label_set,
            refined,
            (),
            self.workspace.label_class,
        )

    def _work(self, project: Project) -> Callable[[Monitor], Answer]:
        self._request = request = self._request_for(project, self.marks)
        self._note_choices(project)
        if self.workspace.selection:
            self.workspace.select(())
        if (known := self._unedited) is not None:
            self.finished = known if gestures.may_begin_another(request, known) else None
            then, now = ((own.key, own.prompted, own.options, own.label_set) for own in (known.request, request))
            if then == now and request.marks != known.request.marks:
                return lambda _: replace(known, request=request)
        self._unedited = None
        return partial(self.solver.answer, request)

    def _early_answer(self, result: Result, seconds: float) -> Answer | None:
        return None if self._request is None else Answer(self._request, result, seconds)

    def _show(self, answer: Answer) -> Status:
        request, (region, labels, edited_energy) = answer.request, answer.edited()
        source, project = self.workspace.source(), self.workspace.project
        # Further objects share the preview's colours.
        colours = labels if labels.max(initial=0) < OUTLINE else np.where(labels, (labels - 1) % (OUTLINE - 1) + 1, 0)
        self.workspace.preview().show(source.key(request.frame, region), source.spread(colours))
        advice, found = GO_ON if self.options.several else CORRECT, bool(labels.any())
        if self.standing_advice and not self.options.several:
            advice = AMONG_PROPOSALS
        if request.reopened is None and request.marks[0].value:
            covered = footprint(request.marks[0], request.shape)
            self.container = project.covering(request.frame, covered, request.label_set)
        if (reading := request.reread.reading) and not self.options.several:
            total = f" of {reading[1]}" if reading[1] else ""
            advice = f"Candidate {reading[0] + 1}{total}; {CANDIDATE_KEY} shows the next. {advice}"
        if (reopened := request.reopened) is not None:
            advice = f"Object {reopened.id} is reopened. {advice} {CLEAR_KEY}\xa0leaves it as it was."
        if slices := gestures.known_slices(request.marks):
            advice = f"{advice} {count(len(slices), 'slice')} marked right."
        if self.finished is not None:
            advice = f"{ANOTHER} If it is the same object, just go on."
        elif self.container is None and gestures.is_unanswered(answer):
            return Status(UNANSWERED, True)
        if self.container is not None:
            inside = f"Those voxels belong to {project.title(self.container)}."
            advice = f"{inside} Press {NEST_KEY} to make an object inside it, in the label set above."
        return Status(advice if found or self.container else EMPTY, not found, edited_energy=edited_energy)

    def _accept(self, answer: Answer, project: Project) -> list[int]:
        frame = answer.request.frame
        if not (candidates := answer.candidates(project.case.scene(frame))):
            if self.container is not None:
                raise InputError(self.status.message)
            raise InputError("There is nothing to accept: the preview is empty. Click on the object.")
        return project.accept(candidates, frame, self.workspace.label_class, answer.request.label_set)

    def keep(self, answer: Answer, project: Project) -> list[int]:
        with project.transaction():
            ids = self._accept(answer, project)
            self.workspace.prompts.retire(project, self.task, answer.request.marks)
        return ids

    def is_large(self, answer: Answer) -> bool:
        return math.prod(extent(answer.result.region)) > MOST_VOXELS_AT_ONCE

    def acknowledge(self, answer: Answer, ids: list[int]) -> str:
        self.workspace.choose_example(ids[-1])
        if len(ids) == 1:
            return f"Accepted as {self.workspace.project.title(ids[0])}."
        if ids[1] - ids[0] == 1:
            return f"Accepted as objects {ids[0]} to {ids[-1]}."
        return f"Accepted as object {ids[0]} and {len(ids) - 1} more."

    def _set(self, status: Status) -> None:
        self._unedited = self.answer or self._unedited
        super()._set(status)

    def _first_step(self) -> str:
        if self.standing_advice:
            return self.standing_advice
        if (prior := self.workspace.used_as(Use.PRIOR)) is not None:
            return f"Click an object of “{prior.name}”, or drag a box around it, to take it over and correct it."
        if self.options.several:
            return BEGIN_SEVERAL
        shaped = "" if self.options.shape is None else f" The shape of object {self.options.shape[0]} is sought."
        return (BEGIN_IN_3D if self.workspace.viewer.dims.ndisplay == 3 else BEGIN) + shaped
