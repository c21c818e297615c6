"""Watching and stopping a solve from another thread."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from .errors import Cancelled
from .result import Result

Value = TypeVar("Value")
POLL_SECONDS = 0.01


@dataclass(frozen=True)
class Progress:
    """Where a solve stands, as a `Monitor` hears of it.

    Attributes:
        stage: what is being done, in words.
        fraction: from 0 to 1, or None where it is not known.
        best: the best result so far, for methods that have one before they end.

    Example:
        >>> monitor = gs.Monitor(lambda progress: print(progress.stage, progress.fraction))
    """

    stage: str
    fraction: float | None = None
    best: Result | None = None


class Monitor:
    """Hears of one solve's progress, on the solving thread, and can cancel it from any thread.

    Args:
        on_progress: is called with each `Progress`.

    Example:
        >>> monitor = gs.Monitor(print)
        >>> threading.Timer(10, monitor.cancel).start()
        >>> result = gs.Segmenter(image).solve([box], monitor)
    """

    def __init__(self, on_progress: Callable[[Progress], object] | None = None) -> None:
        self._on_progress = on_progress
        self.flag = np.zeros(1, bool)  # an array, so that compiled code can watch it

    def cancel(self) -> None:
        """Make the work raise `Cancelled` at its next check. The monitor stays cancelled."""
        self.flag[0] = True

    def silent(self) -> "Monitor":
        """For a part of the work: it is cancelled with this one, and reports nothing."""
        part = Monitor()
        part.flag = self.flag
        return part

    def without_results(self) -> "Monitor":
        """For work whose early results must not be kept: it reports its stages alone."""
        part = Monitor(lambda progress: self.report(progress.stage, progress.fraction))
        part.flag = self.flag
        return part

    def check(self) -> None:
        """Raise `Cancelled` if the solve should stop."""
        if self.flag[0]:
            raise Cancelled

    def wait_for(self, compute: Callable[[], Value]) -> Value:
        """Run a step that cannot check by itself on a thread of its own, which a cancel leaves behind.

        So the step must change nothing that a later solve relies on.
        """
        self.check()
        pool = ThreadPoolExecutor(1, "graphseg step")
        future = pool.submit(compute)
        pool.shutdown(wait=False)
        while not wait([future], POLL_SECONDS).done:
            if self.flag[0]:
                raise Cancelled
        return future.result()

    def report(self, stage: str, fraction: float | None = None, best: Result | None = None) -> None:
        """Check, then pass on a `Progress` of these."""
        self.check()
        if self._on_progress is not None:
            self._on_progress(Progress(stage, fraction, best))
