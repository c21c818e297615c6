"""One background thread that answers only the latest request."""

import queue
import threading
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias, TypeVar

from ..errors import Cancelled
from ..monitor import Monitor, Progress

T = TypeVar("T")
Post: TypeAlias = Callable[[Callable[[], object]], object]  # From any thread, has the main thread call this later.
LINGER_SECONDS = 0.06


class Turns:
    """Runs steps on the main thread in order, and lets the window breathe between them."""

    def __init__(self, post: Post) -> None:
        self._post = post
        self._steps: deque[Callable[[], object]] = deque()

    def add(self, step: Callable[[], object]) -> None:
        self._steps.append(step)
        if len(self._steps) == 1:
            self._post(self._run)

    def _run(self) -> None:
        try:
            self._steps[0]()
        finally:
            self._steps.popleft()
            if self._steps:
                self._post(self._run)


class Worker:
    """Requests are numbered. A new one cancels the one before, and whatever that still says is dropped."""

    def __init__(self, post: Post, on_progress: Callable[[Progress], object], on_error: Callable[[Exception], object]):
        self._post, self._on_progress, self._on_error = post, on_progress, on_error
        self._number = 0
        self._monitor = Monitor()
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._outbox: deque[Callable[[], None]] = deque()
        self._ended = threading.Event()
        self.busy = False
        # A daemon, so that quitting napari never waits for a compilation.
        threading.Thread(target=self._serve, name="graphseg", daemon=True).start()

    def submit(self, work: Callable[[Monitor], T], on_done: Callable[[T], object]) -> None:
        self.cancel()
        number = self._number
        monitor = self._monitor = Monitor(partial(self._send, number, False, self._on_progress))
        ended = self._ended = threading.Event()
        self.busy = True

        def job() -> None:
            try:
                monitor.check()
                self._send(number, True, on_done, work(monitor))
            except Cancelled:
                pass
            except Exception as error:
                self._send(number, True, self._on_error, error)
            finally:
                ended.set()

        self._jobs.put(job)

    def linger(self) -> None:
        """Hold the next repaint a moment, so that one shows both a gesture and its result if that comes quickly."""
        ended = self._ended

        def wait() -> None:
            if ended is self._ended and self.busy:
                ended.wait(LINGER_SECONDS)
                self._deliver()

        self._post(wait)

    def cancel(self) -> None:
        self._number += 1
        self._monitor.cancel()
        self.busy = False

    def close(self) -> None:
        self.cancel()
        self._jobs.put(None)

    def _serve(self) -> None:
        for job in iter(self._jobs.get, None):
            job()
            del job  # It holds the request, and so the image.

    def _send(self, number: int, is_last: bool, receiver: Callable[[Any], object], value: object) -> None:
        def deliver() -> None:
            if number == self._number:
                self.busy = not is_last
                receiver(value)

        if number == self._number:
            self._outbox.append(deliver)
            self._post(self._deliver)

    def _deliver(self) -> None:
        for _ in range(len(self._outbox)):
            if self._outbox:  # A receiver may have run the event loop.
                self._outbox.popleft()()
