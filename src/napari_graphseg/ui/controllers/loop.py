"""The annotator's loop: a gesture is solved, the result previewed, and the preview accepted."""

import time
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Generic, TypeVar

from ...errors import InputError
from ...io.project import Change, Mark, Project
from ...io.project.interactive.marks import latest_frame
from ...io.project.interactive.prompt_kinds import BACKGROUND_BRUSH, KIND_OF
from ...io.project.interactive.segmenting import Answer
from ...io.project.interactive.tracing import TreeAnswer
from ...monitor import Monitor, Progress
from ...result import Result
from .. import warmup
from ..status import UNDO_KEY, Checkpoint, Status
from ..tools import FIRST_TOOLS, Tools
from ..worker import LINGER_SECONDS, Worker
from ..workspace import Workspace
from .base import Controller

TIGHTEN_SECONDS = 5
GETTING_READY = "Getting ready. Clicks work already."

A = TypeVar("A", Answer, TreeAnswer)
T = TypeVar("T")


class Loop(Controller, Generic[A]):
    """What segmenting and tracing share. Only the workspace's task solves and speaks."""

    task: ClassVar[str]
    working: ClassVar[str]

    def __init__(self, workspace: Workspace, tools: Tools) -> None:
        super().__init__(workspace)
        self.tools = tools
        self.answer: A | None = None  # Set only while it answers the present marks.
        self.worker = Worker(workspace.post, self._on_progress, self._on_error)
        self._reader = Worker(workspace.post, lambda _: None, lambda _: None)  # Accepting would report its errors.
        self._early: A | None = None  # The best answer so far of a solve that still runs.
        self._next: Callable[[], object] | None = None  # What waits for the solve that runs.
        self._is_sealed = False  # Whether the marks were accepted before their answer came.
        self._began = 0.0
        self._last_seconds: dict[Hashable, float] = {}  # Of a solve, by its `_gesture`.
        workspace.prompts.checks[self.task] = self._check
        self._connections.add(workspace.outdated, self._drop_answer)
        self._connections.add(workspace.leaving, self._forget_image)
        self._connections.add(workspace.changed, self.solve)
        self._connections.add(workspace.prepared, self._on_prepared)
        self._connections.add(workspace.edited, self._on_edited)

    def close(self) -> None:
        super().close()
        self.worker.close()
        self._reader.close()
        self.answer = None

    @property
    def marks(self) -> tuple[Mark, ...]:
        return self.workspace.prompts.marks[self.task]

    def solve(self) -> None:
        self._drop_answer()
        if self.workspace.task != self.task:
            return
        try:
            project = self.workspace.project
            if not self.marks:
                self._unseal()
            if not self.marks:
                self._clear_preview()
                self._set(Status(self._begin()))
                self.workspace.post(partial(self._warm_up, project))
                return
            work = self._work(project)
        except InputError as error:
            self._set(Status(str(error), is_problem=self.workspace.image is not None))
            self._unseal()
            return
        self._began = time.perf_counter()
        self.status = replace(self.status, course=())
        self.run(self.working, work, self._on_answer)
        if self._last_seconds.get(self._gesture(), 0) < LINGER_SECONDS:
            self.worker.linger()

    def run(
        self, words: str, work: Callable[[Monitor], T], on_done: Callable[[T], object], share: float | None = None
    ) -> None:
        """Do `work` on the worker's thread once the solver is loaded. Any change of the marks drops it."""
        ready = self._needed(self.workspace.project)
        self._set(replace(self.status, message=words, is_problem=False, progress=Progress("Solving", share)))
        self.worker.submit(warmup.after(ready, work), on_done)

    def cancel(self) -> None:
        """Stop the work that runs, and keep the best that it has found."""
        self.worker.cancel()
        self._next = None
        if self.answer is None and self._early is not None:
            (self._on_answer if self._is_sealed else self._present)(self._early)
        elif self.answer is None and self.marks:
            self._set(Status(f"Stopped. Press {UNDO_KEY} to undo the last prompt, or add another to solve again."))
            self._give_up()
        else:
            is_unfinished = self.status.message.endswith("…")
            self._set(replace(self.status, progress=None, message="Stopped." if is_unfinished else self.status.message))

    def accept(self) -> None:
        """Make an object of the preview. During a solve, the marks so far are sealed, and accepted when it ends."""
        if self.answer is not None:
            keep, on_kept = partial(self.keep, self.answer), partial(self._on_kept, self.answer)
            if is_large := self.is_large(self.answer):
                self.cancel()  # Tightening its bound would take the cores.
            self.workspace.command("accept a large object", keep, on_kept, is_large)
        elif self.marks:
            self.when_solved(lambda: None)
            if self.worker.busy:
                self._is_sealed = True
                self.workspace.prompts.hold(self)

    def when_solved(self, action: Callable[[], object]) -> None:
        if self.marks:
            if not self.worker.busy:
                self.solve()
            self._next = action if self.worker.busy else None

    def clear(self) -> None:
        if self.marks:
            self.retire(self.marks)

    def retire(self, marks: Sequence[Mark]) -> None:
        self.workspace.prompts.retire(self.workspace.project, self.task, marks)

    def take_better(self) -> None:
        """Preview the mask with a lower energy that tightening the bound came across."""
        if self.answer is not None and self.answer.result is not None and self.answer.result.better is not None:
            self._on_answer(_with_result(self.answer, self.answer.result.better))

    def _check(self, mark: Mark, shape: Sequence[int]) -> object:
        """Raise `InputError` for a mark that cannot be used."""
        raise NotImplementedError

    def _needed(self, project: Project, *extras: str) -> Future[None]:
        """The stage of the warm-up that the next solve waits for. `extras` are further ones of its job."""
        raise NotImplementedError

    def _work(self, project: Project) -> Callable[[Monitor], A]:
        """What answers the present marks on the worker's thread."""
        raise NotImplementedError

    def _early_answer(self, result: Result, seconds: float) -> A | None:
        """The answer that a solve's best result so far would be."""
        return None

    def _show(self, answer: A) -> Status:
        """Draw an answer, and say what to do next."""
        raise NotImplementedError

    def keep(self, answer: A, project: Project) -> list[int]:
        """Accept an answer and retire its marks, as one command, on any thread. Returns the objects' ids."""
        raise NotImplementedError

    def is_large(self, answer: A) -> bool:
        """Whether accepting it would hold up the window."""
        return False

    def acknowledge(self, answer: A, ids: list[int]) -> str:
        """What to say when it has become these objects."""
        raise NotImplementedError

    def _on_kept(self, answer: A, ids: list[int]) -> None:
        said, tool = self.acknowledge(answer, ids), self.tools.current
        if tool is BACKGROUND_BRUSH or (tool is not None and tool in KIND_OF and not KIND_OF[tool].begins):
            self.tools.choose(FIRST_TOOLS[self.task])
        self.tell(said if self.marks else f"{said} {self._begin()}")

    def _first_step(self) -> str:
        raise NotImplementedError

    def _begin(self) -> str:
        return self._first_step() if self.workspace.is_prepared else GETTING_READY

    def _forget_image(self) -> None:
        self._is_sealed = False

    def _warm_up(self, project: Project) -> None:
        """It waits its turn, as a dock that opens to trace is for segmenting at first."""
        shown = self.workspace.shown
        if self.workspace.task == self.task and shown is not None and shown.project is project and not self.marks:
            stages = self._needed(project), self.workspace.shapes_compiled
            self.worker.submit(partial(warmup.wait_for_all, stages), self._on_loaded)

    def _on_loaded(self, _: None) -> None:
        if self.status.progress is not None:
            self._set(replace(self.status, progress=None))

    def _on_prepared(self) -> None:
        if self.workspace.task == self.task and self.status.message.endswith(GETTING_READY):
            self.tell(self._begin())

    def _on_edited(self, change: Change | None) -> None:
        if change is not None and (change.touches(f"marks/{self.task}/") or (self.marks and change.ids)):
            if self.marks and not change.is_foreign and change.touches(f"marks/{self.task}/"):
                self.workspace.task, before = self.task, self.workspace.task
                if before != self.task:  # Undo has brought back this task's marks.
                    self.workspace.changed.emit()
                    return
            self.solve()

    def _gesture(self) -> Hashable:
        """Solves after like gestures take about as long. An opening click takes far longer than a correcting one."""
        return len(self.marks) == 1, *((mark.use, mark.kind) for mark in self.marks[-1:])

    def _present(self, answer: A) -> None:
        self.answer, self._early = answer, None
        self._last_seconds[self._gesture()] = answer.seconds
        course = self._course_to(answer.result)
        self._set(replace(self._show(answer), result=answer.result, seconds=answer.seconds, course=course))

    def _on_answer(self, answer: A) -> None:
        self._present(answer)
        if self._is_sealed:
            self._is_sealed = False
            try:
                self.accept()
            except InputError as error:
                self._is_sealed = True
                self._give_up(error)
            else:
                self.workspace.prompts.release(self)
        elif self._next is not None:
            action, self._next = self._next, None
            self.workspace.do(action)
        else:
            self._follow_up(answer)
            self._take_fingerprint()

    def _take_fingerprint(self) -> None:
        """Of the frame, beside the window. The case keeps it for when the answer is accepted."""
        if (shown := self.workspace.shown) is not None and self.marks:
            case, frame = shown.project.case, self.marks[-1].frame
            self._reader.submit(lambda _: case.scene(frame), lambda _: None)

    def _follow_up(self, answer: A) -> None:
        """Use the time until the next gesture."""
        if (result := answer.result) is not None and result.prover is not None and not result.is_optimal:
            self._on_progress(Progress("Tightening the bound"))
            ready, tighten = self._needed(self.workspace.project, "tighten"), partial(result.tighten, TIGHTEN_SECONDS)
            self.worker.submit(warmup.after(ready, tighten), partial(self._on_bound, None))

    def _give_up(self, error: InputError | None = None) -> None:
        """Sealed marks that give no object are cleared if gestures wait, which would otherwise join them."""
        if not self._is_sealed:
            return
        self._is_sealed = False
        if self.workspace.prompts.has_waiting_gestures:
            with suppress(InputError):
                self.retire(latest_frame(self.marks))
        if error is not None:
            self.complain(error)
        self.workspace.prompts.release(self)

    def _unseal(self) -> None:
        if self._is_sealed:
            self._is_sealed = False
            self.workspace.prompts.release(self)

    def _on_bound(self, progress: Progress | None, result: Result) -> None:
        if self.answer is not None:
            self.answer = _with_result(self.answer, result)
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
                self._show(self._early)
        self._on_bound(progress, progress.best)

    def _course_to(self, result: Result | None) -> tuple[Checkpoint, ...]:
        if result is None:
            return ()
        return (*self.status.course, Checkpoint(time.perf_counter() - self._began, result.energy, result.lower_bound))

    def _on_error(self, error: Exception) -> None:
        self._drop_answer()
        self._give_up()
        self._report(error)

    def _drop_answer(self) -> None:
        self.worker.cancel()
        self.answer, self._early, self._next = None, None, None

    def _clear_preview(self) -> None:
        self.workspace.clear_preview()


def _with_result(answer: A, result: Any) -> A:
    """`result` comes from the answer's own, and so is of its kind."""
    return replace(answer, result=result)
