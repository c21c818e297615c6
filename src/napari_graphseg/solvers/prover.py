"""Runs a search for better bounds a slice of time at a go, as `Result.tighten` asks."""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterator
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


class _Relay(Monitor):
    """Breaks into a long cut once the present call is cancelled or out of time."""

    def __init__(self) -> None:
        super().__init__()
        self.outer, self.deadline = Monitor(), math.inf

    def check(self) -> None:
        self.outer.check()
        if time.perf_counter() > self.deadline:
            raise Cancelled


class Prover:
    """Each call goes on where the last one stopped.

    `advances` gets a monitor for its long cuts. When that raises `Cancelled`, it must yield and then carry on.
    """

    def __init__(self, advances: Callable[[Monitor], Iterator[Advance]]) -> None:
        self._relay, self._lock = _Relay(), threading.Lock()
        self._advances = advances(self._relay)
        self._bound, self._is_spent = -math.inf, False
        self._best: tuple[float, Array] | None = None

    def __call__(self, result: Result, seconds: float, monitor: Monitor | None) -> Result:
        monitor, offered = monitor or Monitor(), None
        began = reported = time.perf_counter()
        with self._lock, contextlib.suppress(Cancelled):
            while self._bound < result.energy and (advance := self.step(monitor, began + seconds)):
                if advance.offer is not None and advance.offer is not offered:
                    offered, energy = advance.offer, result.score(advance.offer)
                    if energy < (result.energy if self._best is None else self._best[0]):
                        self._best = energy, offered.astype(np.uint8)
                if (now := time.perf_counter()) - reported > REPORT_SECONDS:
                    monitor.report("Tightening the bound", min(1, (now - began) / seconds), self._updated(result))
                    reported = now
        return self._updated(result)

    def step(self, monitor: Monitor, deadline: float = math.inf) -> Advance | None:
        """One advance, or None if there are no more."""
        self._relay.outer, self._relay.deadline = monitor, deadline
        self._relay.check()
        advance = next(self._advances, None)
        self._is_spent = advance is None
        self._bound = max(self._bound, -math.inf if advance is None else advance.lower_bound)
        return advance

    def _updated(self, result: Result) -> Result:
        bound = max(self._bound, -math.inf if result.lower_bound is None else result.lower_bound)
        result = replace(
            result,
            lower_bound=bound if bound > -math.inf else None,
            prover=None if self._is_spent else self,
            better=None,
        )
        if self._best is None or self._best[0] >= result.energy:
            return result
        return replace(result, better=result.with_labels(self._best[1], self._best[0]))
