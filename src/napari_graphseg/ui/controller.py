"""The annotator's loop: a gesture is solved, the result previewed, and the preview accepted."""

from dataclasses import replace
from functools import partial

from napari.components import ViewerModel
from napari.layers import Layer
from psygnal import Signal

from ..errors import InputError
from ..monitor import Monitor, Progress
from ..result import Result
from ..settings import Settings
from . import warmup
from .marks import ENCLOSING
from .own_layers import Use
from .preview import Preview
from .request import Answer, Request, Solver, interpret
from .status import ACCEPT_KEY, UNDO_KEY, Status
from .tools import Tool, Tools
from .worker import Post, Worker
from .workspace import Workspace

TIGHTEN_SECONDS = 5
BEGIN = "Drag a box around an object, or click it."
BEGIN_IN_3D = "Click on an object. Boxes are drawn in the 2D view."
GETTING_READY = "Getting ready…"
CORRECT = f"Click where the yellow preview is wrong, or press {ACCEPT_KEY} to accept it."
WORKING = "Finding the object…"
EMPTY = "No object was found there. Click on the object."


class SegmentController:
    """Everything that the Segment widget does, with no window. `post` hands calls to the main thread."""

    changed = Signal(Status)

    def __init__(self, viewer: ViewerModel, post: Post) -> None:
        warmup.start()
        self.settings = Settings()
        self.status = Status()
        self.answer: Answer | None = None  # Set only while it answers the present marks.
        self.workspace = Workspace(viewer, post, interpret)
        self.tools = Tools(self.workspace)
        self.worker = Worker(post, self._on_progress, self._on_error)
        self._solver = Solver()
        self._preview: Preview | None = None
        self._accept_when_solved = False
        self.workspace.outdated.connect(self._drop_answer)
        self.workspace.changed.connect(self.solve)
        self.workspace.refused.connect(self._complain)
        self.workspace.made.connect(self._on_made)
        self.workspace.opened.connect(self._prepare_layers)
        self.tools.changed.connect(self._on_tool)
        self.workspace.choose_image(self.workspace.likely_image())

    def close(self) -> None:
        self.worker.close()
        self.tools.close()
        self.workspace.close()

    def configure(self, **settings: object) -> None:
        try:
            self.settings = replace(self.settings, **settings)  # type: ignore[arg-type]
        except InputError as error:
            self._complain(error)
        else:
            self.solve()

    def solve(self) -> None:
        self._drop_answer()
        workspace = self.workspace
        try:
            source = workspace.source()
            if not workspace.log.marks:
                self._clear_preview()
                self._set(Status(self._first_step()))
                self.worker.submit(warmup.wait_until_ready, lambda _: self._set(replace(self.status, progress=None)))
                return
            objects = None if workspace.objects is None else workspace.ensure_objects().layer.data
            request = Request.of(workspace.log.marks, source, objects, self.settings, workspace.revision)
        except InputError as error:
            self._set(Status(str(error), is_problem=workspace.image is not None))
            return
        self._set(replace(self.status, message=WORKING, is_problem=False, progress=Progress("Solving")))
        self.worker.submit(partial(self._answer, request), self._on_answer)

    def cancel(self) -> None:
        self.worker.cancel()
        if self.answer is None and self.workspace.log.marks:
            self._drop_answer()
            self._set(Status(f"Stopped. Press {UNDO_KEY} to undo the last prompt, or add another to solve again."))
        else:
            self._set(replace(self.status, progress=None))

    def accept(self) -> None:
        """Move the preview into the objects layer. During a solve, do so when that ends."""
        if self.answer is None:
            if self.workspace.log.marks:
                if not self.worker.busy:
                    self.solve()
                self._accept_when_solved = self.worker.busy
            return
        request, result = self.answer.request, self.answer.result
        try:
            source, objects = self.workspace.source(), self.workspace.ensure_objects()
            key = source.key(request.frame, result.region)
            label = objects.add(key, source.spread(result.region_labels))
        except InputError as error:
            self._complain(error)
            return
        self.workspace.log.retire(request.marks, on_undo=partial(objects.remove, key, label))
        if self.tools.current in (Tool.BACKGROUND_CLICK, Tool.BACKGROUND_BRUSH):
            self.tools.choose(Tool.BOX)  # No object begins with background.
        self._set(replace(self.status, message=f"Accepted as object {label}. {self._first_step()}"))

    def undo(self) -> None:
        """Take back the last gesture, clearing or acceptance."""
        if self.workspace.log.can_undo:
            self.workspace.log.undo()

    def clear(self) -> None:
        if self.workspace.log.marks:
            self.workspace.log.retire(self.workspace.log.marks)

    def set_depth(self, start: int, stop: int) -> None:
        """Give the latest box or outline the slices from `start` up to `stop`."""
        if shapes := [mark for mark in self.workspace.log.marks if mark.kind in ENCLOSING]:
            self.workspace.log.set_depth(shapes[-1], (start, max(stop, start + 1)))

    def take_better(self) -> None:
        """Preview the mask with a lower energy that tightening the bound came across."""
        if self.answer is not None and self.answer.result.better is not None:
            self._on_answer(replace(self.answer, result=self.answer.result.better))

    def _prepare_layers(self) -> None:
        uses = (Use.PREVIEW, Use.BOXES, Use.OBJECT_CLICKS, Use.BACKGROUND_CLICKS)
        prepare = partial(self.workspace.prepare, uses, then=self._offer_box_tool)
        warmup.drawing.add_done_callback(lambda _: prepare())

    def _offer_box_tool(self) -> None:
        self.tools.choose(self.tools.current or Tool.BOX)

    def _first_step(self) -> str:
        if not warmup.drawing.done():
            return GETTING_READY
        return BEGIN_IN_3D if self.workspace.viewer.dims.ndisplay == 3 else BEGIN

    def _on_tool(self) -> None:
        if self.status.message.endswith((BEGIN, BEGIN_IN_3D, GETTING_READY)) and not self.status.message.endswith(
            self._first_step()
        ):
            self._set(replace(self.status, message=self._first_step()))

    def _on_made(self, layer: Layer) -> None:
        if self.workspace.uses[layer] is Use.PREVIEW:
            self._preview = Preview(layer)

    def _answer(self, request: Request, monitor: Monitor) -> Answer:
        warmup.wait_until_ready(monitor)
        return self._solver.answer(request, monitor)

    def _on_answer(self, answer: Answer) -> None:
        self.answer, result = answer, answer.result
        source = self.workspace.source()
        self.workspace.layer(Use.PREVIEW)
        assert self._preview is not None
        self._preview.show(source.key(answer.request.frame, result.region), source.spread(result.region_labels))
        found = bool(result.region_labels.any())
        self._set(Status(CORRECT if found else EMPTY, not found, None, result, answer.seconds))
        if self._accept_when_solved:
            self.accept()
        elif result.prover is not None and not result.is_optimal:
            self._on_progress(Progress("Tightening the bound"))
            self.worker.submit(partial(result.tighten, TIGHTEN_SECONDS), partial(self._on_tightened, answer))

    def _on_tightened(self, answer: Answer, result: Result) -> None:
        self.answer = replace(answer, result=result)
        self._set(replace(self.status, progress=None, result=result))

    def _on_progress(self, progress: Progress) -> None:
        self._set(replace(self.status, progress=progress))

    def _on_error(self, error: Exception) -> None:
        self._drop_answer()
        if isinstance(error, InputError):
            self._set(Status(str(error), is_problem=True))
        else:
            self._set(Status(f"The solve failed, and no layer was changed: {error!r}", is_problem=True))
            raise error  # napari shows the traceback.

    def _complain(self, error: InputError) -> None:
        self._set(replace(self.status, message=str(error), is_problem=True))

    def _drop_answer(self) -> None:
        self.worker.cancel()
        self.answer, self._accept_when_solved = None, False

    def _clear_preview(self) -> None:
        if self._preview is not None:
            self._preview.clear()

    def _set(self, status: Status) -> None:
        self.status = status
        self.changed.emit(status)
