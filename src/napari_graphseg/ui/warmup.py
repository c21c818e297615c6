"""Getting the compiled solver ready without stalling the window."""

import subprocess
import sys
import threading
from concurrent.futures import Future, wait
from functools import cache

from ..monitor import Monitor

POLL_SECONDS = 0.05
_COMPILE = "from napari_graphseg.segmenter import warm_up; warm_up()"
_compiling = threading.Event()


class _NotCached(Exception):
    pass


@cache
def start() -> Future[None]:
    """Begin loading the solver, once in a process."""
    ready: Future[None] = Future()

    def run() -> None:
        try:
            _load()
            ready.set_result(None)
        except Exception as error:
            ready.set_exception(error)

    threading.Thread(target=run, name="graphseg warm-up", daemon=True).start()
    return ready


def wait_until_ready(monitor: Monitor) -> None:
    ready = start()
    while wait([ready], POLL_SECONDS).not_done:
        monitor.report("Compiling the solver, which happens only once" if _compiling.is_set() else "Loading the solver")
    ready.result()


def _load() -> None:
    """Load from numba's cache, which another process fills: compiling here would hold the GIL and numba's lock."""
    from numba.core import event

    from ..segmenter import warm_up

    loader = threading.current_thread()

    class RefuseToCompile(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            if threading.current_thread() is loader:
                raise _NotCached

        def on_end(self, _: object) -> None:
            pass

    try:
        with event.install_listener("numba:compile", RefuseToCompile()):
            warm_up()
    except _NotCached:
        _compiling.set()
        subprocess.run([sys.executable, "-P", "-c", _COMPILE], check=True)
        warm_up()
