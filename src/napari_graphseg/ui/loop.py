"""The annotator's loop: a gesture is solved, the result previewed, and the preview accepted."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Generic, TypeVar

from napari.components import ViewerModel
from napari.layers import Layer

from ..errors import InputError
from ..monitor import Monitor, Progress
from ..result import Result
from . import rehearsals, warmup
from .base_controller import Controller
from .keeping.ledger import Ledger
from .layers.own_layers import Task, Use
from .layers.preview import Preview
from .layers.source import Source
from .marking.marks import Mark
from .marking.tools import Tool, Tools
from .status import UNDO_KEY, Checkpoint, Status
from .worker import Post, Worker

TIGHTEN_SECONDS = 5
GETTING_READY = "Getting ready…"


@dataclass(frozen=True, kw_only=True)
class Solved:
    result: Result | None
    seconds: float


A = TypeVar("A", bound=Solved)
T = TypeVar("T")


class Loop(Controller, Generic[A]):
    """What the controllers of the Segment and Trace widgets share."""

    task: ClassVar[Task]
    first_tool: ClassVar[Tool]
    preview_use: ClassVar[Use]
    prepared: ClassVar[tuple[Use, ...]]  # The layers that are made ahead of need.
    postponed: ClassVar[tuple[Use, ...]] = ()  # Those that wait until the first result is on show.
    working: ClassVar[str]

    def __init__(self, viewer: ViewerModel, post: Post) -> None:
        super().__init__(viewer, post)
        self.answer: A | None = None  # Set only while it answers the present marks.
        workspace = self.workspace
        self.log = workspace.join(self.task, self._check, self.solve, self.complain)
        self.tools = Tools(workspace, self.task, self.complain)
        self.worker = Worker(post, self._on_progress, self._on_error)
        self._preview: Preview | None = None
        self._early: A | None = None  # The best answer so far of a solve that still runs.
        self._next: Callable[[], object] | None = None  # What waits for the solve that runs.
        self._is_prepared = False
        self._began, self._first_words = 0.0, ""
        self._connections.add(workspace.outdated, self._drop_answer)
        self._connections.add(workspace.changed, self.solve)
        self._connections.add(workspace.refused, self.complain)
        self._connections.add(workspace.made, self._on_made)
        self.tools.changed.connect(self._on_tool)
        if workspace.image is not None:
            self.solve()
        self._start()

    def close(self) -> None:
        self._connections.close()
        self.worker.close()
        self.answer = None
        self.tools.close()
        self.workspace.leave(self.task)

    def solve(self) -> None:
        self._drop_answer()
        try:
            source = self.workspace.source()
            if not self.log.marks:
                self._clear_preview()
                self._set(Status(self._begin()))
                wait = partial(warmup.wait_for, self._needed(source))
                self.worker.submit(wait, lambda _: self._set(replace(self.status, progress=None)))
                return
            work = self._work(source)
        except InputError as error:
            if self.workspace.image is None:
                self._preview = None
            self._set(Status(str(error), is_problem=self.workspace.image is not None))
            return

        self._began = time.perf_counter()
        self.status = replace(self.status, course=())
        self.run(self.working, work, self._on_answer)
        self.worker.linger()

    def run(
        self, words: str, work: Callable[[Monitor], T], on_done: Callable[[T], object], share: float | None = None
    ) -> None:
        """Do `work` on the worker's thread once the solver is loaded. Any change of the marks drops it."""
        self._set(replace(self.status, message=words, is_problem=False, progress=Progress("Solving", share)))
        self.worker.submit(warmup.after(self._needed(self.workspace.source()), work), on_done)

    def cancel(self) -> None:
        """Stop the work that runs, and keep the best that it has found."""
        self.worker.cancel()
        self._next = None
        if self.answer is None and self._early is not None:
            self._present(self._early)
        elif self.answer is None and self.log.marks:
            self._set(Status(f"Stopped. Press {UNDO_KEY} to undo the last prompt, or add another to solve again."))
        else:
            is_unfinished = self.status.message.endswith("…")
            self._set(replace(self.status, progress=None, message="Stopped." if is_unfinished else self.status.message))

    def accept(self) -> None:
        """Move the preview into the objects layer. During a solve, do so when that ends."""
        if self.answer is None:
            self.when_solved(self.accept)
            return
        try:
            said = self._keep(self.answer, self.workspace.source(), self.keeper.ensure_ledger())
        except InputError as error:
            self.complain(error)
        else:
            self.tell(said if self.log.turn else f"{said} {self._begin()}")

    def when_solved(self, action: Callable[[], object]) -> None:
        if self.log.marks:
            if not self.worker.busy:
                self.solve()
            self._next = action if self.worker.busy else None

    def undo(self) -> None:
        """Take back the last gesture, clearing or acceptance."""
        if self.log.can_undo:
            self.log.undo()

    def clear(self) -> None:
        if self.log.marks:
            self.log.retire(self.log.marks)

    def take_better(self) -> None:
        """Preview the mask with a lower energy that tightening the bound came across."""
        if self.answer is not None and self.answer.result is not None and self.answer.result.better is not None:
            self._on_answer(replace(self.answer, result=self.answer.result.better))

    def tell(self, message: str) -> None:
        self._set(replace(self.status, message=message, is_problem=False))

    def complain(self, error: InputError) -> None:
        self._set(replace(self.status, message=str(error), is_problem=True))

    def _check(self, mark: Mark, source: Source) -> object:
        """Raise `InputError` for a mark that cannot be used."""
        raise NotImplementedError

    def _needed(self, source: Source) -> Future[None]:
        """The stage of the warm-up that the next solve waits for."""
        raise NotImplementedError

    def _work(self, source: Source) -> Callable[[Monitor], A]:
        """What answers the present marks on the worker's thread."""
        raise NotImplementedError

    def _early_answer(self, result: Result, seconds: float) -> A | None:
        """The answer that a solve's best result so far would be."""
        return None

    def _show(self, answer: A, source: Source, preview: Preview) -> Status:
        """Draw an answer, and say what to do next."""
        raise NotImplementedError

    def _keep(self, answer: A, source: Source, ledger: Ledger) -> str:
        """Write an answer to the objects, retire its marks, and say what was done."""
        raise NotImplementedError

    def _first_step(self) -> str:
        raise NotImplementedError

    def _begin(self) -> str:
        self._first_words = self._first_step() if self._is_prepared else GETTING_READY
        return self._first_words

    def _prepare(self) -> None:
        self._is_prepared = False
        prepare = partial(self.workspace.prepare, self.task, self.prepared, self._offer_tool)
        if Use.BOXES in self.prepared:
            warmup.stage(rehearsals.draw).add_done_callback(lambda _: prepare())
        else:
            prepare()

    def _make_postponed(self) -> None:
        """A new layer takes the selection for a moment, which would end a gesture. It is also made on demand."""
        if self.answer is not None and self.tools.current is self.first_tool and not self.tools.is_pressed:
            for use in self.postponed:
                self.workspace.layer(use)

    def _offer_tool(self) -> None:
        self._is_prepared = True
        if self.workspace.task is self.task:
            self.tools.choose(self.tools.current or self.first_tool)
        self._on_tool()

    def _on_tool(self) -> None:
        before = self._first_words
        if before and self.status.message.endswith(before) and self._begin() != before:
            self.tell(self._first_words)

    def _on_made(self, layer: Layer) -> None:
        if self.workspace.uses[layer] is self.preview_use:
            self._preview = Preview(layer)

    def _draw(self, answer: A) -> Status:
        self.workspace.layer(self.preview_use)
        assert self._preview is not None
        return self._show(answer, self.workspace.source(), self._preview)

    def _present(self, answer: A) -> None:
        self.answer, self._early = answer, None
        course = self._course_to(answer.result)
        self._set(replace(self._draw(answer), result=answer.result, seconds=answer.seconds, course=course))

    def _on_answer(self, answer: A) -> None:
        self._present(answer)
        result = answer.result
        if not all(map(self.workspace.find, self.postponed)):
            self.workspace.post(partial(self.workspace.post, self._make_postponed))  # After the repaint.
        if self._next is not None:
            action, self._next = self._next, None
            action()
        elif result is not None and result.prover is not None and not result.is_optimal:
            self._on_progress(Progress("Tightening the bound"))
            self.worker.submit(partial(result.tighten, TIGHTEN_SECONDS), partial(self._on_bound, None))

    def _on_bound(self, progress: Progress | None, result: Result) -> None:
        if self.answer is not None:
            self.answer = replace(self.answer, result=result)
        self._set(replace(self.status, progress=progress, result=result, course=self._course_to(result)))

    def _on_progress(self, progress: Progress) -> None:
        if progress.best is None:
            self._set(replace(self.status, progress=progress))
            return
        if self.answer is None:
            seconds = time.perf_counter() - self._began
            before, self._early = self._early, self._early_answer(progress.best, seconds)
            self.status = replace(self.status, seconds=seconds, edited_energy=None)
            if self._early and (before is None or before.result is None or before.result.draw != progress.best.draw):
                self._draw(self._early)
        self._on_bound(progress, progress.best)

    def _course_to(self, result: Result | None) -> tuple[Checkpoint, ...]:
        if result is None:
            return ()
        return (*self.status.course, Checkpoint(time.perf_counter() - self._began, result.energy, result.lower_bound))

    def _on_error(self, error: Exception) -> None:
        self._drop_answer()
        self._report(error)

    def _drop_answer(self) -> None:
        self.worker.cancel()
        self.answer, self._early, self._next = None, None, None

    def _clear_preview(self) -> None:
        if self._preview is not None:
            self._preview.clear()
