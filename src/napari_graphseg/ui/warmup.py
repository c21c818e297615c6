"""Getting compiled code ready without stalling the window, by doing a tiny job of each kind first.

A job runs on a thread, and loads its kernels from numba's cache. If one is missing, another process fills the cache:
compiling here would hold the GIL and numba's lock.
"""

import atexit
import gc
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from statistics import fmean
from typing import TypeAlias, TypeVar

import psutil
from numba.core import event

from ..monitor import Monitor
from . import precompile

T = TypeVar("T")
Job: TypeAlias = Callable[..., None]
Arguments: TypeAlias = tuple[int | str, ...]

LOADING, COMPILING = "Loading the solver", "Compiling, for the first use only"
POLL_SECONDS = 0.1
OPENING_SECONDS = 4
PAUSE = "graphseg pause"  # The name of the thread that ends the pause.
LOW_PRIORITY = getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", 10)  # Windows has classes, and the others niceness.
FEWEST_LEFT = 5  # The functions that are taken to be still to come, when a job has more than were expected.

_shares: dict[Future[None], float] = {}  # How much is done, of each stage that had to be compiled.
_on_compile = ContextVar[Callable[[], object]]("on_compile", default=lambda: None)


class _NotCached(Exception):
    pass


class _CompileListener(event.Listener):  # type: ignore[misc]
    def on_start(self, _: object) -> None:
        _on_compile.get()()

    def on_end(self, _: object) -> None:
        pass


event.register("numba:compile", _CompileListener())


def pause_collection() -> None:
    """Loading makes so many objects that Python would search all of napari's for garbage several times over."""
    if gc.isenabled():
        gc.disable()
        timer = threading.Timer(OPENING_SECONDS, gc.enable)
        timer.name, timer.daemon = PAUSE, True
        timer.start()


@cache
def stage(job: Job, *arguments: int | str) -> Future[None]:
    """Begin one of the jobs of `precompile`, once in a process."""
    ready: Future[None] = Future()

    def run() -> None:
        try:
            _load(ready, job, arguments)
        except Exception as error:
            ready.set_exception(error)
        else:
            ready.set_result(None)

    threading.Thread(target=run, name="graphseg warm-up", daemon=True).start()
    return ready


def wait_for(stage: Future[None], monitor: Monitor) -> None:
    wait_for_all([stage], monitor)


def wait_for_all(stages: Sequence[Future[None]], monitor: Monitor) -> None:
    """Meanwhile `monitor` hears what share of the compiling is done."""
    reported = None
    while wait(stages, POLL_SECONDS).not_done:
        monitor.check()
        shares = [1 if stage.done() else _shares[stage] for stage in stages if stage in _shares]
        progress = (COMPILING, fmean(shares)) if shares else (LOADING, None)
        if progress != reported:
            monitor.report(*progress)
            reported = progress
    for stage in stages:
        stage.result()


def after(stage: Future[None], work: Callable[[Monitor], T]) -> Callable[[Monitor], T]:
    def when_ready(monitor: Monitor) -> T:
        wait_for(stage, monitor)
        return work(monitor)

    return when_ready


def _load(ready: Future[None], job: Job, arguments: Arguments) -> None:
    if _runs_from_cache(job, arguments):
        return
    _shares[ready] = 0
    for done, _ in enumerate(_compile_elsewhere(job, arguments), 1):
        _shares[ready] = done / max(precompile.FUNCTIONS_COMPILED.get(job, 0), done + FEWEST_LEFT)
    if not _runs_from_cache(job, arguments):
        job(*arguments)  # That process failed, or there is no cache. This compiles here, or raises the real error.
    elif job is precompile.segment:
        compile_ahead(arguments[0])


@cache
def compile_ahead(ndim: int) -> None:
    """Fill the cache for the other kinds of work, with the processor time that nothing else wants."""
    compiling = _compile_elsewhere(precompile.the_rest, (ndim,), is_urgent=False)
    threading.Thread(target=list, args=[compiling], name="graphseg compiling ahead", daemon=True).start()


def _runs_from_cache(job: Job, arguments: Arguments) -> bool:
    def refuse() -> None:
        raise _NotCached

    before = _on_compile.set(refuse)
    try:
        job(*arguments)
    except _NotCached:
        return False
    finally:
        _on_compile.reset(before)
    return True


def _compile_elsewhere(job: Job, arguments: Arguments, is_urgent: bool = True) -> Iterator[bytes]:
    """Run a job in another process. Yields once for each function that numba compiles there."""
    command = [sys.executable, "-P", "-c", f"import {__name__} as w; w.compile_here({job.__name__!r}, {arguments})"]
    with (
        suppress(OSError),
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child,
    ):
        if not is_urgent:
            atexit.register(child.kill)
            with suppress(psutil.Error):
                psutil.Process(child.pid).nice(LOW_PRIORITY)
        yield from child.stdout or ()


def compile_here(job: str, arguments: Arguments) -> None:
    """What the other process runs. Once the viewer has gone, writing fails, which ends it."""
    gc.set_threshold(100_000)  # Looking for garbage would take a tenth of the time.
    _on_compile.set(lambda: print(flush=True))
    getattr(precompile, job)(*arguments)
    os._exit(0)  # The viewer waits, and need not do so while Python tidies up.
