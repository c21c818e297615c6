"""Watching and stopping a solve from another thread."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

from .errors import Cancelled
from .result import Result


@dataclass(frozen=True)
class Progress:
    """Where a solve stands. `best` is the best result so far, for methods that have one before they end."""

    stage: str
    fraction: float | None = None
    best: Result | None = None


class Monitor:
    """Hears of one solve's progress, on the solving thread, and can cancel it from any thread."""

    def __init__(self, on_progress: Callable[[Progress], object] | None = None) -> None:
        self._on_progress = on_progress
        self._cancelled = threading.Event()

    def cancel(self) -> None:
        self._cancelled.set()

    def check(self) -> None:
        """Raise `Cancelled` if the solve should stop."""
        if self._cancelled.is_set():
            raise Cancelled

    def report(self, stage: str, fraction: float | None = None, best: Result | None = None) -> None:
        self.check()
        if self._on_progress is not None:
            self._on_progress(Progress(stage, fraction, best))
