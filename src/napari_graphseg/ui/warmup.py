"""Getting compiled code ready without stalling the window, by doing a tiny job of each kind first."""

import gc
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import nullcontext
from functools import cache
from typing import TypeVar

from numba.core import event

from ..monitor import Monitor
from . import precompile

T = TypeVar("T")
POLL_SECONDS = 0.05
OPENING_SECONDS = 4
PAUSE = "graphseg pause"  # The name of the thread that ends the pause.

_solver_turn = threading.Lock()  # Two processes that compile one kernel could muddle its cache.
_refusing: set[threading.Thread] = set()
_compiling: set[Future[None]] = set()


class _NotCached(Exception):
    pass


class _Refusal(event.Listener):  # type: ignore[misc]
    def on_start(self, _: object) -> None:
        if threading.current_thread() in _refusing:
            raise _NotCached

    def on_end(self, _: object) -> None:
        pass


event.register("numba:compile", _Refusal())


def pause_collection() -> None:
    """Loading makes so many objects that Python would search all of napari's for garbage several times over."""
    if gc.isenabled():
        gc.disable()
        timer = threading.Timer(OPENING_SECONDS, gc.enable)
        timer.name, timer.daemon = PAUSE, True
        timer.start()


@cache
def stage(job: Callable[..., None], *arguments: int | str) -> Future[None]:
    """Begin one of `precompile`, once in a process. napari's code for drawing compiles beside the solver's."""
    ready: Future[None] = Future()

    def run() -> None:
        try:
            with nullcontext() if job is precompile.draw else _solver_turn:
                _load(ready, job, arguments)
        except Exception as error:
            ready.set_exception(error)
        else:
            ready.set_result(None)

    threading.Thread(target=run, name="graphseg warm-up", daemon=True).start()
    return ready


def wait_for(stage: Future[None], monitor: Monitor) -> None:
    while wait([stage], POLL_SECONDS).not_done:
        monitor.report("Compiling, for the first use only" if stage in _compiling else "Loading the solver")
    stage.result()


def after(stage: Future[None], work: Callable[[Monitor], T]) -> Callable[[Monitor], T]:
    def when_ready(monitor: Monitor) -> T:
        wait_for(stage, monitor)
        return work(monitor)

    return when_ready


def _load(ready: Future[None], job: Callable[..., None], arguments: tuple[int | str, ...]) -> None:
    """Load from numba's cache, which another process fills: compiling here would hold the GIL and numba's lock."""
    _refusing.add(threading.current_thread())
    try:
        job(*arguments)
        return
    except _NotCached:
        _compiling.add(ready)
    finally:
        _refusing.remove(threading.current_thread())
    # If that process fails, the line after it compiles here instead, or raises the real error.
    command = f"import {precompile.__name__} as r; r.{job.__name__}(*{arguments})"
    subprocess.run([sys.executable, "-P", "-c", command], check=False)
    job(*arguments)
