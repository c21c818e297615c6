"""Actions that would hold up the window, spread over turns of its event loop and another thread."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import TypeVar

from ..errors import InputError
from ..io.project import Project
from ..io.project.staging import Staged
from .sync.prompts import PromptSync
from .worker import Post, Worker

T = TypeVar("T")
# A command on more is long. Objects count once for each of their frames.
MOST_VOXELS_AT_ONCE, MOST_OBJECTS_AT_ONCE = 2**20, 50


class LongActions:
    """One at a time: the annotator's later gestures and actions wait for it, so the history keeps their order.

    Attributes:
        notice: what to say while a command is being made.
        is_finishing: whether `finish` is taking the steps that are left.
    """

    def __init__(self, post: Post, prompts: PromptSync) -> None:
        self._post, self._prompts = post, prompts
        self._worker = Worker(post, lambda _: None, self._on_error)
        self.notice, self.is_finishing = "", False
        self._rest: Iterator[object] | None = None  # The steps that are left.

    @property
    def is_busy(self) -> bool:
        return self._rest is not None

    def close(self) -> None:
        self.finish()
        self._worker.close()

    def finish(self) -> None:
        """At once, as when the image is left, so that no command is lost."""
        rest, self._rest = self._rest, None
        self._worker.cancel()
        if rest is not None:
            self.is_finishing = True
            try:
                self._prompts.attempt(partial(_exhaust, rest))
            finally:
                self.is_finishing = False
                self._post(self._release)

    def in_turns(self, steps: Iterator[object]) -> None:
        """The first step is taken now, and each further one on a turn of its own."""
        self.finish()
        if next(steps, steps) is not steps:
            self._begin(steps)
            self._post(partial(self._advance, steps))

    def stage(self, project: Project, name: str, command: Callable[[Project], T], then: Callable[[T], object]) -> None:
        """Make a command on a copy of the project, on another thread, and repeat its outcome in parts."""
        self.finish()
        staged, results = Staged(project, name, command), list[T]()

        def steps() -> Iterator[object]:
            parts, is_applied = staged.apply(), False
            with suppress(InputError):  # The project has changed meanwhile, as while cells are tracked.
                if results:
                    next(parts, None)
                    is_applied = True
            if is_applied:
                yield None
                yield from parts
            then(results[0] if is_applied else command(project))

        def on_done(result: T) -> None:
            results.append(result)
            self._advance(rest)

        self._begin(rest := steps())
        self.notice = f"About to {name}…"
        self._worker.submit(lambda _: staged.run(), on_done)

    def _begin(self, steps: Iterator[object]) -> None:
        self._rest = steps
        self._prompts.hold(self)

    def _advance(self, steps: Iterator[object]) -> None:
        if self._rest is not steps:
            return
        self._rest = None  # A step may itself finish whatever is under way.
        try:
            if next(steps, steps) is not steps:
                self._rest = steps
                self._post(partial(self._advance, steps))
        except InputError as error:
            self._prompts.refused.emit(error)
        finally:
            self._release()

    def _release(self) -> None:
        if self._rest is None:
            self.notice = ""
            self._prompts.release(self)

    def _on_error(self, error: Exception) -> None:
        self._rest = None
        try:
            if not isinstance(error, InputError):
                raise error
            self._prompts.refused.emit(error)
        finally:
            self._release()


def _exhaust(steps: Iterator[object]) -> None:
    for _ in steps:
        pass
