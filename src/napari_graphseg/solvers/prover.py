"""Runs a search for better bounds a slice of time at a go, as `Result.tighten` asks."""

import contextlib
import threading
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..errors import Cancelled
from ..grid import Array
from ..monitor import Monitor
from ..result import Result

REPORT_SECONDS = 0.1


class Advance(NamedTuple):
    """A proven lower bound, and perhaps a mask of the region that is worth scoring."""

    lower_bound: float
    offer: Array | None = None


class Prover:
    """Each call goes on where the last one stopped."""

    def __init__(self, advances: Iterator[Advance]) -> None:
        self._advances, self._lock = advances, threading.Lock()
        self._bound, self._is_spent = -np.inf, False
        self._best: tuple[float, Array] | None = None

    def __call__(self, result: Result, seconds: float, monitor: Monitor | None) -> Result:
        monitor = monitor or Monitor()
        began = reported = time.perf_counter()
        with self._lock, contextlib.suppress(Cancelled):
            while not self._is_spent and self._bound < result.energy and time.perf_counter() - began < seconds:
                monitor.check()
                self._advance(result)
                if (now := time.perf_counter()) - reported > REPORT_SECONDS:
                    monitor.report("Tightening the bound", min(1, (now - began) / seconds), self._updated(result))
                    reported = now
        return self._updated(result)

    def _advance(self, result: Result) -> None:
        advance = next(self._advances, None)
        if advance is None:
            self._is_spent = True
            return
        self._bound = max(self._bound, advance.lower_bound)
        if advance.offer is not None:
            energy = result.score(advance.offer)
            if energy < (result.energy if self._best is None else self._best[0]):
                self._best = energy, advance.offer.astype(np.uint8)

    def _updated(self, result: Result) -> Result:
        bound = self._bound if result.lower_bound is None else max(self._bound, result.lower_bound)
        result = replace(result, lower_bound=bound, prover=None if self._is_spent else self, better=None)
        if self._best is None or self._best[0] >= result.energy:
            return result
        return replace(result, better=result.with_labels(self._best[1], self._best[0]))
