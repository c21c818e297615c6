"""Everything that the Segment widget does, with no window."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import fields, replace
from functools import partial
from typing import Any

from napari.components import ViewerModel
from psygnal import Signal

from ...errors import InputError
from ...io.project import Cut
from ...monitor import Monitor, Progress
from ...prompts import Template
from ...result import Doubt, Result
from ...settings import Settings
from .. import rehearsals, warmup
from ..keeping.ledger import Ledger
from ..layers.navigation import id_under_cursor
from ..layers.own_layers import Task, Use
from ..layers.preview import Preview
from ..layers.source import Source
from ..loop import Loop
from ..marking.marks import CONNECT, ENCLOSING, STAR, Mark
from ..marking.tools import Tool
from ..status import ACCEPT_KEY, CLEAR_KEY, LOOK_KEY, READING_KEY, SKIP_KEY, Status
from ..worker import Post
from .accepting import accept
from .doubts import Tour
from .edits import apply_edits
from .lookalikes import LAST, Lookalikes, example_in
from .reopening import marks_of
from .request import Answer, Options, Request, Solver, interpret

BEGIN = "Drag a box around an object, or click it."
BEGIN_IN_3D = "Click on an object. Boxes are drawn in the 2D view."
CORRECT = f"Click where the yellow preview is wrong, or press {ACCEPT_KEY} to accept it."
BEGIN_SEVERAL = "Click each object once, or drag a box around each."
GO_ON = f"Click or box more objects. A right click says background. {ACCEPT_KEY}\xa0accepts them all."
JUDGE = f"{ACCEPT_KEY} accepts it, {SKIP_KEY} skips it, clicks correct it, and {CLEAR_KEY}\xa0stops."
EMPTY = "No object was found there. Click on the object."


class SegmentController(Loop[Answer]):
    task, first_tool, preview_use = Task.SEGMENT, Tool.BOX, Use.PREVIEW
    prepared = (Use.OBJECTS, Use.PREVIEW, Use.BOXES)
    postponed = (Use.OBJECT_CLICKS, Use.BACKGROUND_CLICKS)
    working = "Finding the object…"

    configured = Signal()  # When the settings or options have changed by other means than their controls.

    def __init__(self, viewer: ViewerModel, post: Post) -> None:
        self.settings, self.options = Settings(), Options()
        self.solver = Solver()
        self._request: Request | None = None
        self._question: object = None  # What was solved last, apart from edits.
        self._unedited: Answer | None = None  # Its latest answer, so that an edit changes nothing else.
        self._tour: Tour | None = None
        super().__init__(viewer, post)
        self.lookalikes = Lookalikes(self)
        self._connections.add(self.workspace.leaving, self._forget_image)

    def configure(self, **settings: object) -> None:
        try:
            self.settings = replace(self.settings, **settings)  # type: ignore[arg-type]
        except InputError as error:
            self.complain(error)
        else:
            self.solve()

    def choose(self, **options: Any) -> None:
        """Change some of the `Options`."""
        self.options = replace(self.options, **options)
        self.tools.clicks_flip = not self.options.several
        self.solve()

    def look(self) -> None:
        """Show the preview's uncertainty, and go to the next of its least certain places."""
        if self._tour is not None:
            self.tell(f"{self._tour.advance()} Click if it is wrong. {LOOK_KEY} goes on.")
        elif self.answer is None:
            self.when_solved(self.look)
        elif self.answer.result.doubter is None:
            self.complain(
                InputError("This result has no uncertainty to show, as with any that is solved coarse to fine.")
            )
        else:
            self._on_progress(Progress("Looking for doubt"))
            self.worker.submit(self.answer.result.doubt, partial(self._on_doubt, self.answer))

    def next_reading(self) -> None:
        """Preview the next best reading of the marks and, after the last, the usual one again."""
        if self.options.several:
            self.complain(InputError("Other readings are for one object at a time. Untick “Several objects at once”."))
        elif not self.log.marks:
            self.complain(InputError(f"Box or click an object first. {READING_KEY} then shows its other readings."))
        elif self.answer is None:
            self.when_solved(self.next_reading)
        else:
            request = self.answer.request
            ready = warmup.stage(rehearsals.segment, len(request.spacing), request.settings.method, "reading")
            counting = warmup.after(ready, partial(self.solver.count_readings, request))
            self.run("Looking for other readings…", counting, partial(self._on_readings, request))

    def take_shape(self, is_on: bool = True) -> None:
        """Seek the shape of the object that was accepted or selected last in the next boxes and clicks, or no more."""
        try:
            id, _, example = example_in(self.keeper.ensure_ledger()) if is_on else (0, (), None)
            self.choose(shape=example and (id, Template(example.mask)), several=self.options.several and not is_on)
        except InputError as error:
            self.complain(error)
        self.configured.emit()

    def find_more(self) -> None:
        """Propose objects like the one that was accepted or selected last. Raises `InputError`."""
        self._check_nothing_under_way()
        self.choose(several=False)
        self.configured.emit()
        self.tools.choose(Tool.BOX)
        self.lookalikes.find()

    def reopen(self, id: int) -> None:
        """Bring back an accepted object's prompts and settings, to correct it. Raises `InputError`."""
        self._check_nothing_under_way()
        ledger, workspace = self.keeper.ensure_ledger(), self.workspace
        (frame, mask), record, source = ledger.nearest(id), ledger.record(id), ledger.source
        assert record is not None
        record = record.in_frame(frame)
        tag, marks = marks_of(record, mask, source, ledger.objects.layer)
        if tag.room is not None:
            self.settings = Settings()  # Others, such as one piece, could undo what was done by hand.
        elif isinstance(cut := record.steps[0], Cut):
            known = {setting.name for setting in fields(Settings)}
            self.settings = Settings(**{name: value for name, value in cut.settings.items() if name in known})
        width, geodesic = record.notes.get("options", (None, False))
        shape = record.notes.get("shape") if tag.room is None else None
        self.choose(width=width, geodesic=geodesic, several=False, shape=shape)
        self.configured.emit()
        self.tools.choose(Tool.BOX)
        with self.log.one_step():
            for old in marks:
                self.log.redraw(workspace.layer(old.use), old.item(source), old.mark)

    def reopen_under_cursor(self) -> None:
        workspace = self.workspace
        try:
            self.reopen(id_under_cursor(workspace.viewer, workspace.source(), workspace.ensure_objects().layer))
        except InputError as error:
            self.complain(error)

    def set_depth(self, start: int, stop: int) -> None:
        """Give the latest box or outline the slices from `start` up to `stop`."""
        if shapes := [mark for mark in self.log.marks if mark.kind in ENCLOSING]:
            self.log.amend(shapes[-1], depth=(start, max(stop, start + 1)), reading=None, stands_for=())

    def _check_nothing_under_way(self) -> None:
        if self.log.marks:
            raise InputError(f"An object is under way. Accept it ({ACCEPT_KEY}) or clear it ({CLEAR_KEY}) first.")

    def _forget_image(self) -> None:
        self.solver, self._request, self._question, self._unedited = Solver(), None, None, None
        self.options = replace(self.options, shape=None)
        self.configured.emit()

    def _on_readings(self, request: Request, total: int) -> None:
        mark = request.reread
        if total > 1 or mark.reading:
            self.log.amend(mark, reading=((mark.reading[0] + 1 if mark.reading else 1) % total, total))
        else:
            self._set(replace(self.status, progress=None, message=f"There is no other reading. {CORRECT}"))

    def _check(self, mark: Mark, source: Source) -> object:
        return interpret(mark, source, self.options)

    def _on_doubt(self, answer: Answer, doubt: Doubt) -> None:
        self._set(replace(self.status, progress=None))
        if len(doubt.places):
            self._tour = Tour(self.workspace, doubt, answer.request.frame, answer.result.region)
            self.look()
        else:
            self.tell(f"No part of the preview is in doubt. Press {ACCEPT_KEY} to accept it.")

    def _drop_answer(self) -> None:
        super()._drop_answer()
        if self._tour is not None:
            self._tour.close()
            self._tour = None

    def _needed(self, source: Source) -> Future[None]:
        settings, marks = self.settings, self.log.marks
        extras = {
            "connect": settings.one_piece or settings.tight_box or any(mark.label == CONNECT for mark in marks),
            "star": any(mark.label == STAR for mark in marks),
            "template": self.options.shape is not None,
            "reading": any(mark.reading for mark in marks),
        }
        return warmup.stage(rehearsals.segment, len(source.spatial_shape), settings.method, *filter(extras.get, extras))

    def _work(self, source: Source) -> Callable[[Monitor], Answer]:
        self._request = request = Request.of(self.log.marks, self.workspace, self.settings, self.options)
        before, self._question = self._question, (request.scene, request.marks[: len(request.parts)], self.options)
        if before != self._question:
            self._unedited = None
        elif self._unedited is not None and (request.edits or self._unedited.request.edits):
            answer = replace(self._unedited, request=request)
            return lambda _: answer
        return partial(self.solver.answer, request)

    def _early_answer(self, result: Result, seconds: float) -> Answer | None:
        return None if self._request is None else Answer(self._request, None, result=result, seconds=seconds)

    def _show(self, answer: Answer, source: Source, preview: Preview) -> Status:
        mask = apply_edits(answer.result, answer.edits)
        # The preview has 255 colours, which further objects share.
        colours = mask.labels if mask.labels.itemsize == 1 else ((mask.labels - 1) % 255 + 1) * (mask.labels != 0)
        preview.show(source.key(answer.request.frame, mask.region), source.spread(colours))
        found = bool(mask.labels.any())
        advice = GO_ON if self.options.several else CORRECT
        request = answer.request
        if (turn := request.marks[0].turn) is not None:
            advice = f"Match {turn.index + 1} of {len(turn.matches)} for object {turn.example}. {JUDGE}"
        if (reading := request.reread.reading) and not self.options.several:
            advice = f"Reading {reading[0] + 1} of {reading[1]}; {READING_KEY} shows the next. {advice}"
        if (reopened := request.reopened) is not None:
            advice = f"Object {reopened.id} is reopened. {advice} {CLEAR_KEY}\xa0leaves it as it was."
        return Status(advice if found else EMPTY, not found, edited_energy=mask.edited_energy)

    def _keep(self, answer: Answer, source: Source, ledger: Ledger) -> str:
        ids, undo = accept(answer, ledger, self.workspace)
        ledger.objects.layer.selected_label = ids[-1]
        with self.log.one_step(partial(ledger.apply, undo)):
            self.log.retire(answer.request.marks)
            was_last = (turn := answer.request.marks[0].turn) is not None and not self.lookalikes.show_next(turn)
        if self.tools.current in (Tool.BACKGROUND_CLICK, Tool.BACKGROUND_BRUSH, Tool.CONNECT):
            self.tools.choose(Tool.BOX)  # No object begins with these.
        if len(ids) == 1:
            return f"Accepted as object {ids[0]}." + f" {LAST}" * was_last
        if ids[1] - ids[0] == 1:
            return f"Accepted as objects {ids[0]} to {ids[-1]}."
        return f"Accepted as object {ids[0]} and {len(ids) - 1} more."

    def _set(self, status: Status) -> None:
        self._unedited = self.answer or self._unedited
        super()._set(status)

    def _first_step(self) -> str:
        if (prior := self.workspace.used_as(Use.PRIOR)) is not None:
            return f"Click an object of “{prior.name}”, or drag a box around it, to take it over and correct it."
        if self.options.several:
            return BEGIN_SEVERAL
        shaped = "" if self.options.shape is None else f" The shape of object {self.options.shape[0]} is sought."
        return (BEGIN_IN_3D if self.workspace.viewer.dims.ndisplay == 3 else BEGIN) + shaped
