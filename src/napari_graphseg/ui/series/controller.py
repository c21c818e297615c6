"""Everything that the Series widget does, with no window."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar

from napari.components import ViewerModel
from psygnal import Signal

from ...errors import InputError
from ...monitor import Monitor, Progress
from .. import rehearsals, warmup
from ..base_controller import Controller
from ..layers.own_layers import Task, Use
from ..marking.prompt_log import PromptLog
from ..status import Status
from ..worker import Post, Worker
from .course import ways_through
from .finder import Finder
from .follower import Follower

T = TypeVar("T")


class SeriesController(Controller):
    """What the follower and the finder share: the worker, the message, and undo."""

    rearranged = Signal()  # When what can be chosen has changed.

    def __init__(self, viewer: ViewerModel, post: Post) -> None:
        super().__init__(viewer, post)
        workspace, self.is_closed = self.workspace, False
        self._log = workspace.join(Task.SERIES, lambda *_: None, lambda: None, self.complain)  # For undo alone.
        self.worker = Worker(post, self._on_progress, self._on_error)
        self.follower, self.finder = Follower(self), Finder(self)
        self._chosen: Follower | Finder | None = None
        self._advice = ""
        self._connections.add(workspace.outdated, self.stop)
        self._connections.add(workspace.exchanged, self._on_exchanged)
        self._connections.add(workspace.refused, self.complain)
        self._connections.add(workspace.changed, self.advise)
        self._connections.add(workspace.changed, self.finder.realign)
        self._connections.add(workspace.rearranged, self._on_rearranged)
        self._connections.add(self.keeper.objects_changed, self._on_objects)
        viewer.mouse_drag_callbacks.append(self.follower.leave_view_alone)
        self._start()
        self.follower.update()
        self.advise()

    def close(self) -> None:
        self.is_closed = True
        self._connections.close()
        self.follower.stop()
        self.worker.close()
        self.workspace.viewer.mouse_drag_callbacks.remove(self.follower.leave_view_alone)
        self.workspace.leave(Task.SERIES)

    @property
    def job(self) -> Follower | Finder:
        """The one that was chosen or else, of several images that are no series, the finder."""
        source = self.workspace.unchecked_source()
        is_group = source is not None and not ways_through(source) and len(self.workspace.images()) > len(source.layers)
        return self._chosen or (self.finder if is_group else self.follower)

    @property
    def has_objects(self) -> bool:
        with suppress(InputError):
            return bool((ledger := self.keeper.ledger) and ledger.project and ledger.project.names())
        return False

    @property
    def can_undo(self) -> bool:
        return self._log_to_undo().can_undo

    def choose(self, job: Follower | Finder) -> None:
        self._chosen = job
        self.advise()
        self.rearranged.emit()

    def follow(self) -> None:
        self.choose(self.follower)
        self.attempt(self.follower.follow)

    def next_doubt(self) -> None:
        self.attempt(self.follower.next_doubt)

    def find(self) -> None:
        self.choose(self.finder)
        self.attempt(self.finder.find)

    def accept(self) -> None:
        self.attempt(self.finder.accept)

    def certificate(self) -> str:
        with suppress(InputError):
            return self.job.certificate()
        return ""

    def run(
        self, words: str, work: Callable[[Monitor], T], on_done: Callable[[T], object], share: float | None = None
    ) -> None:
        self.worker.submit(work, lambda done: self._deliver(partial(on_done, done)))
        self._set(Status(words, progress=Progress("Solving", share)))

    def stop(self) -> None:
        """Drop the work that runs. The frames that are done stay."""
        said = self.follower.stop() or ("Stopped." if self.worker.busy else None)
        self.worker.cancel()
        if said:
            self._set(Status(said))

    def remember(self, undo: Callable[[], object]) -> None:
        """Add an undo step to the widget in hand, since the undo key goes there."""
        self.workspace.logs[self.workspace.task].retire((), on_undo=undo)

    def undo(self) -> None:
        if (log := self._log_to_undo()).can_undo:
            self.attempt(log.undo)
            self._set(self.status)

    def tell(self, message: str) -> None:
        self._set(Status(message, progress=self.status.progress if self.worker.busy else None))

    def complain(self, error: InputError) -> None:
        self._set(Status(str(error), True, self.status.progress if self.worker.busy else None))

    def advise(self) -> None:
        """Say what to do first."""
        if not self.worker.busy and not self.is_closed:
            try:
                self.workspace.source()
                status = Status(self.job.advice())
            except InputError as error:
                status = Status(str(error), is_problem=self.workspace.image is not None)
            self._advice = status.message
            self._set(status)

    def _log_to_undo(self) -> PromptLog:
        in_hand = self.workspace.logs.get(self.workspace.task, self._log)
        return in_hand if in_hand.can_undo else self._log

    def _prepare(self) -> None:
        warmup.stage(rehearsals.segment, 2, "auto")  # Most of the loading is the same for all work.
        self.workspace.prepare(Task.SERIES, (Use.OBJECTS,), lambda: None)

    def _deliver(self, receive: Callable[[], object]) -> None:
        try:
            receive()
        except Exception as error:
            self._on_error(error)

    def _on_progress(self, progress: Progress) -> None:
        self._set(replace(self.status, progress=progress))

    def _on_error(self, error: Exception) -> None:
        self.stop()
        self._report(error)

    def _on_exchanged(self) -> None:
        if self.follower.is_running:
            self.stop()

    def _on_rearranged(self) -> None:
        self.finder.forget_removed()
        self._refresh_advice()
        self.rearranged.emit()

    def _on_objects(self, _: object) -> None:
        self.follower.update()
        self._refresh_advice()

    def _refresh_advice(self) -> None:
        if self.status.message == self._advice or self.status.is_problem:
            self.advise()
        else:
            self._set(self.status)
