"""Learning in the background, in the time that the annotator's own work leaves."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from psygnal import Signal

from ...errors import InputError
from ...io.atomic import check_not_source
from ...io.project import Change, Project
from ...io.project.learning.survey import LEAST_OBJECTS, Carried, Survey
from ...io.project.records.models import Learned
from ...monitor import Monitor
from ...result import Result
from .. import precompile, warmup
from ..status import count
from ..worker import Worker
from ..workspace import Workspace
from .base import Controller

PATIENCE_SECONDS = 1.0  # Without a change of the objects, before they are looked at.
POLL_SECONDS = 0.02


class _Yielding(Monitor):
    """Holds the work at its next report, in all its parts, for as long as the cores are needed."""

    def __init__(self, monitor: Monitor, is_needed: Callable[[], bool]) -> None:
        super().__init__()
        self.flag, self._is_needed = monitor.flag, is_needed

    def silent(self) -> Monitor:
        return self

    def report(self, stage: str, fraction: float | None = None, best: Result | None = None) -> None:
        while self._is_needed() and not self.flag[0]:
            time.sleep(POLL_SECONDS)
        self.check()


class _Outcome(NamedTuple):
    learned: Learned
    suits: bool


class LearningController(Controller):
    """Looks after the model of the chosen class. `is_needed` tells, on any thread, whether other work runs.

    A new model waits until no prompts are under way, so that it changes no preview.
    """

    described = Signal()

    def __init__(self, workspace: Workspace, is_needed: Callable[[], bool]) -> None:
        super().__init__(workspace)
        self.worker = Worker(workspace.post, self._on_learning, self._on_error)
        self.is_learning, self._is_needed = False, is_needed
        self._subject: tuple[Project, int] | None = None
        self._waiting: Learned | None = None
        self._suits: bool | None = None
        self._trouble, self._is_stale, self._is_loading = "", False, False
        self._carried: dict[str, Carried] = {}  # By the name of the class.
        self._connections.add(workspace.edited, self._on_edited)
        self._connections.add(workspace.noted, self._follow)
        self._connections.add(workspace.prepared, self._follow)
        self._connections.add(workspace.leaving, self._on_leaving)

    def close(self) -> None:
        super().close()
        self.worker.close()

    @property
    def learned(self) -> Learned:
        return Learned() if self._subject is None else self._subject[0].learned(self._subject[1])

    def summary(self) -> str:
        """What the chosen class has learned from, and whether that is in use."""
        learned = self.learned
        if self.is_learning or self._trouble:
            return self._trouble or "Learning from your objects…"
        if self._waiting is not None:
            return "A new model waits for your next object"
        if learned.model is None:
            return f"Learns once you have made {LEAST_OBJECTS} objects"
        source = "a loaded model" if learned.is_given else f"learned from {count(learned.objects, 'object')}"
        if self._suits is None:
            return source.capitalize()
        state = "Not in use here" if not self._suits else "In use" if learned.model.tasks else "For Find all only"
        return f"{state}: {source}"

    def save(self, path: Path, overwrite: bool = False) -> None:
        self.check_has_model()
        project = self.workspace.project
        check_not_source(path, [*project.sources(), *filter(None, [project.path])])
        if (stored := self.learned.model) is not None:
            stored.model.save(path, overwrite)
        self.workspace.announce(f"Saved the model as {path.name}. It holds no pixels or paths.")

    def check_has_model(self) -> None:
        if self.learned.model is None:
            raise InputError(f"Nothing is learned yet. Accept {LEAST_OBJECTS} or more objects of this class first.")

    def load(self, path: Path) -> None:
        project, value = self.workspace.project, self.workspace.label_class

        def read(_: Monitor) -> Callable[[], None]:
            from ...learning import load_model  # Loads numba.

            return partial(project.use_model, load_model(path), value)

        def use(command: Callable[[], None]) -> None:
            self.workspace.do(partial(self._choose, command, f"This class now uses {path.name}, and learns no more."))

        self._stop()
        self.worker.submit(warmup.after(warmup.stage(precompile.find_all, len(project.image.shape)), read), use)
        self._is_loading = True

    def forget(self) -> None:
        command = partial(self.workspace.project.forget_model, self.workspace.label_class)
        self._choose(command, "Forgot the model. This class now learns from new objects only.")

    def carried(self, project: Project, value: int) -> Carried | None:
        return self._carried.get(_name_of(project, value))

    def offer(self, value: int, learned: Learned) -> None:
        """Take up what was learned elsewhere for the chosen class, unless the annotator has chosen since."""
        is_current = self._subject is not None and value == self._subject[1]
        if is_current and learned is not self.learned and learned.generation >= self.learned.generation:
            self._stop()
            self._waiting, self._suits = learned, None
            self._adopt()

    def _choose(self, command: Callable[[], None], words: str) -> None:
        self._stop()
        command()
        self._suits = None
        self._carry()
        self.workspace.changed.emit()
        self.workspace.announce(words)
        self._renew()

    def _follow(self) -> None:
        workspace = self.workspace
        is_ready = workspace.shown is not None and workspace.is_prepared
        subject = (workspace.shown.project, workspace.label_class) if is_ready and workspace.shown else None
        if subject != self._subject:
            self._on_leaving()
            self._subject = subject
            self._renew()

    def _on_leaving(self) -> None:
        self._stop()
        self._subject = self._suits = None

    def _stop(self) -> None:
        self.worker.cancel()
        self._waiting, self._trouble = None, ""
        self.is_learning = self._is_stale = self._is_loading = False

    def _on_edited(self, change: Change | None) -> None:
        if change is not None and (change.ids or change.is_foreign or change.touches("rejected/")):
            self._renew()
        if self._waiting is not None:
            self.workspace.post(self._adopt)

    def _renew(self) -> None:
        """Learning that has begun goes on to its end, or a steady hand would never let it finish."""
        if self.is_learning or self._is_loading or self._waiting is not None:
            self._is_stale = True
        elif self._subject is not None:
            self._is_stale = False
            self.worker.submit(_wait, self._survey)
        self.described.emit()

    def _survey(self, _: None) -> None:
        if self._subject is None:
            return
        project, value = self._subject
        snapshot, carried = project.snapshot(), self.carried(project, value)

        def work(monitor: Monitor) -> _Outcome:
            yielding = _Yielding(monitor, self._is_needed)
            with snapshot, Survey(snapshot, value, yielding, carried) as survey:
                if survey.learned.model is not None or survey.is_due():
                    warmup.wait_for(warmup.stage(precompile.find_all, len(snapshot.image.shape)), yielding)
                if survey.is_due():
                    monitor.report("Learning")
                    warmup.wait_for(warmup.stage(precompile.learn, len(snapshot.image.shape)), yielding)
                    survey.learn()
                return _Outcome(survey.learned, survey.suits())

        self.worker.submit(work, self._on_outcome)

    def _on_learning(self, _: object) -> None:
        self.is_learning = not self._is_loading
        self.described.emit()

    def _on_outcome(self, outcome: _Outcome) -> None:
        self.is_learning, self._trouble, self._suits = False, "", outcome.suits
        self._waiting = outcome.learned
        self._adopt()

    def _adopt(self) -> None:
        if self._subject is None or self._waiting is None:
            return
        (project, value), learned = self._subject, self._waiting
        if learned is not self.learned:
            if any(self.workspace.prompts.marks.values()):
                self.described.emit()
                return
            self._waiting, self._is_stale = None, self._is_stale or self._suits is None
            try:
                project.set_learned(learned, value, is_saved=project.history.latest is not None)
            except InputError as error:
                self._on_error(error)
        self._waiting = None
        self._carry()
        if self._is_stale:
            self._renew()
        self.described.emit()

    def _carry(self) -> None:
        if self._subject is not None:
            self._carried[_name_of(*self._subject)] = Carried(self._subject[0].image.path, self.learned)

    def _on_error(self, error: Exception) -> None:
        """Nobody asked for the learning, so its trouble interrupts nothing."""
        was_loading = self._is_loading
        self._stop()
        if was_loading or not isinstance(error, InputError):
            self._report(error)
        else:
            self._trouble = f"Cannot learn: {error}"
        self.described.emit()


def _wait(monitor: Monitor) -> None:
    end = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < end:
        monitor.check()
        time.sleep(POLL_SECONDS)


def _name_of(project: Project, value: int) -> str:
    return next((own.name.casefold() for own in project.classes if own.value == value), "")
