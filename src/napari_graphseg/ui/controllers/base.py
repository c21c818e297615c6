"""What all controllers share."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeVar

from psygnal import Signal

from ...errors import InputError
from ...monitor import Monitor, Progress
from ..connections import Connections
from ..status import Status
from ..worker import Worker
from ..workspace import Workspace

T = TypeVar("T")


class Controller:
    """Its actions raise `InputError`. `Workspace.do` runs one in its turn, and shows that."""

    changed = Signal(Status)

    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.status = workspace, Status()
        self._connections = Connections()

    def close(self) -> None:
        self._connections.close()

    def tell(self, message: str) -> None:
        self._set(replace(self.status, message=message, is_problem=False))

    def complain(self, error: InputError) -> None:
        self._set(replace(self.status, message=str(error), is_problem=True))

    def _report(self, error: Exception) -> None:
        """Say why the worker's job has ended early."""
        if isinstance(error, InputError):
            self._set(Status(str(error), is_problem=True))
        else:
            self._set(Status(f"That failed, and the accepted objects are kept: {error!r}", is_problem=True))
            raise error  # napari shows the traceback.

    def _set(self, status: Status) -> None:
        self.status = status
        self.changed.emit(status)


class Background(Controller):
    """A controller whose long job runs beside the annotator's loop."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.worker = Worker(workspace.post, self._on_progress, self._on_error)
        self._unfinished: Iterator[object] | None = None

    def close(self) -> None:
        self._finish_turns()
        super().close()
        self.worker.close()

    def advice(self) -> str:
        """What to do next."""
        raise NotImplementedError

    def advise(self) -> None:
        self.tell(self.status.message if self.worker.busy else self.advice())

    def cancel(self) -> None:
        if self.worker.busy:
            self.worker.cancel()
            self._set(Status("Stopped."))

    def _run(
        self, words: str, work: Callable[[Monitor], T], on_done: Callable[[T], object], share: float | None = None
    ) -> None:
        def receive(done: T) -> None:
            try:
                on_done(done)
            except Exception as error:
                self._on_error(error)

        self.worker.submit(work, receive)
        self._set(Status(words, progress=Progress("Solving", share)))

    def _in_turns(self, steps: Iterator[object]) -> None:
        """Go through work that must be done on the main thread, and let the window breathe wherever it yields."""

        def advance() -> None:
            if self._unfinished is steps:
                self._unfinished = None
                try:
                    if next(steps, steps) is not steps:
                        self._unfinished = steps
                        self.workspace.post(advance)
                except Exception as error:
                    self._on_error(error)

        self._finish_turns()
        self._unfinished = steps
        advance()

    def _finish_turns(self) -> None:
        steps, self._unfinished = self._unfinished, None
        for _ in steps or ():
            pass

    def _on_progress(self, progress: Progress) -> None:
        self._set(replace(self.status, progress=progress))

    def _on_error(self, error: Exception) -> None:
        self._report(error)
