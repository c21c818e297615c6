"""Everything that the Segment widget does, with no window."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from functools import partial

from napari.components import ViewerModel

from ..errors import InputError
from ..monitor import Monitor
from ..result import Result
from ..settings import Settings
from . import warmup
from .edits import apply_edits
from .loop import Loop
from .marks import CONNECT, ENCLOSING, Mark
from .objects import Objects
from .own_layers import Task, Use
from .preview import Preview
from .request import Answer, Options, Request, Solver, interpret
from .source import Source
from .status import ACCEPT_KEY, Status
from .tools import Tool
from .worker import Post

BEGIN = "Drag a box around an object, or click it."
BEGIN_IN_3D = "Click on an object. Boxes are drawn in the 2D view."
CORRECT = f"Click where the yellow preview is wrong, or press {ACCEPT_KEY} to accept it."
EMPTY = "No object was found there. Click on the object."


class SegmentController(Loop[Answer]):
    task, first_tool, preview_use = Task.SEGMENT, Tool.BOX, Use.PREVIEW
    prepared = (Use.OBJECTS, Use.PREVIEW, Use.BOXES, Use.OBJECT_CLICKS, Use.BACKGROUND_CLICKS)
    working = "Finding the object…"

    def __init__(self, viewer: ViewerModel, post: Post) -> None:
        self.settings, self.options = Settings(), Options()
        self._solver = Solver()
        self._request: Request
        self._question: object = None  # What was solved last, apart from edits.
        self._unedited: Answer | None = None  # Its latest answer, so that an edit changes nothing else.
        super().__init__(viewer, post)

    def configure(self, **settings: object) -> None:
        try:
            self.settings = replace(self.settings, **settings)  # type: ignore[arg-type]
        except InputError as error:
            self.complain(error)
        else:
            self.solve()

    def set_width(self, width: float | None) -> None:
        """The least width of connections, in voxels. None estimates it."""
        self.options = replace(self.options, width=width)
        self.solve()

    def set_drawn_axis(self, axis: int | None) -> None:
        """The spatial axis across which only some slices of the refined layer were drawn."""
        self.options = replace(self.options, drawn_axis=axis)
        self.solve()

    def set_depth(self, start: int, stop: int) -> None:
        """Give the latest box or outline the slices from `start` up to `stop`."""
        if shapes := [mark for mark in self.log.marks if mark.kind in ENCLOSING]:
            self.log.set_depth(shapes[-1], (start, max(stop, start + 1)))

    def _check(self, mark: Mark, source: Source) -> object:
        return interpret(mark, source)

    def _needed(self) -> Future[None]:
        plain = self.settings.method == Settings.method and not (self.settings.one_piece or self.settings.tight_box)
        connects = any(mark.label == CONNECT for mark in self.log.marks)
        return warmup.solving if (plain and not connects) or not self.log.marks else warmup.everything

    def _work(self, source: Source) -> Callable[[Monitor], Answer]:
        self._request = request = Request.of(self.log.marks, self.workspace, self.settings, self.options)
        before, self._question = self._question, (request.scene, request.marks[: len(request.parts)], self.options)
        if before != self._question:
            self._unedited = None
        elif self._unedited is not None and (request.edits or self._unedited.request.edits):
            answer = replace(self._unedited, request=request)
            return lambda _: answer
        return partial(self._solver.answer, self._request)

    def _early_answer(self, result: Result, seconds: float) -> Answer:
        return Answer(self._request, None, result=result, seconds=seconds)

    def _show(self, answer: Answer, source: Source, preview: Preview) -> Status:
        mask = apply_edits(answer.result, answer.request.edits)
        preview.show(source.key(answer.request.frame, mask.region), source.spread(mask.labels))
        found = bool(mask.labels.any())
        return Status(CORRECT if found else EMPTY, not found, edited_energy=mask.edited_energy)

    def _keep(self, answer: Answer, source: Source, objects: Objects) -> str:
        request = answer.request
        mask = apply_edits(answer.result, request.edits)
        key = source.key(request.frame, mask.region)
        label = objects.add(key, source.spread(mask.labels))
        self.log.retire(request.marks, on_undo=partial(objects.remove, key, label))
        if self.tools.current in (Tool.BACKGROUND_CLICK, Tool.BACKGROUND_BRUSH, Tool.CONNECT):
            self.tools.choose(Tool.BOX)  # No object begins with these.
        return f"Accepted as object {label}."

    def _set(self, status: Status) -> None:
        self._unedited = self.answer or self._unedited
        super()._set(status)

    def _first_step(self) -> str:
        if (prior := self.workspace.used_as(Use.PRIOR)) is not None:
            return f"Click an object of “{prior.name}”, or drag a box around it, to take it over and correct it."
        return BEGIN_IN_3D if self.workspace.viewer.dims.ndisplay == 3 else BEGIN
