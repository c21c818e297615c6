"""Getting compiled code ready without stalling the window: first napari's for drawing shapes, then the solver."""

import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import cache
from typing import TypeVar

from ..monitor import Monitor

T = TypeVar("T")

POLL_SECONDS = 0.05

drawing: Future[None] = Future()
solving: Future[None] = Future()
everything: Future[None] = Future()  # Tracing and connecting.
_compiling = threading.Event()


class _NotCached(Exception):
    pass


@cache
def start() -> None:
    """Begin loading, once in a process."""

    def run() -> None:
        for ready, exercise in ((drawing, exercise_shapes), (solving, exercise_solver), (everything, exercise_all)):
            try:
                _load(exercise)
                ready.set_result(None)
            except Exception as error:
                ready.set_exception(error)

    threading.Thread(target=run, name="graphseg warm-up", daemon=True).start()


def wait_for(stage: Future[None], monitor: Monitor) -> None:
    while wait([stage], POLL_SECONDS).not_done:
        monitor.report("Compiling, for the first start only" if _compiling.is_set() else "Loading the solver")
    stage.result()


def after(stage: Future[None], work: Callable[[Monitor], T]) -> Callable[[Monitor], T]:
    def when_ready(monitor: Monitor) -> T:
        wait_for(stage, monitor)
        return work(monitor)

    return when_ready


def exercise_shapes() -> None:
    import numpy as np
    from napari.layers import Shapes

    square = np.array([(0, 0), (0, 9), (9, 9), (9, 0)], float)
    dented = np.array([*square, (5, 5)])
    for flat in (square, dented), tuple(np.pad(shape, ((0, 0), (1, 0))) for shape in (square, dented)):
        layer = Shapes(ndim=flat[0].shape[1])
        layer.add([flat[0], flat[0], flat[1], flat[1]], shape_type=["rectangle", "ellipse", "polygon", "path"])
        layer.selected_data = {0}
        layer.interaction_box(0)
        layer.get_value(flat[0][0])


def exercise_solver() -> None:
    from ..segmenter import warm_up

    warm_up()


def exercise_all() -> None:
    from ..segmenter import warm_up

    warm_up(everything=True)


def _load(exercise: Callable[[], None]) -> None:
    """Load from numba's cache, which another process fills: compiling here would hold the GIL and numba's lock."""
    from numba.core import event

    loader = threading.current_thread()

    class RefuseToCompile(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            if threading.current_thread() is loader:
                raise _NotCached

        def on_end(self, _: object) -> None:
            pass

    try:
        with event.install_listener("numba:compile", RefuseToCompile()):
            exercise()
    except _NotCached:
        _compiling.set()
        # If that process fails, the line after it compiles here instead, or raises the real error.
        subprocess.run([sys.executable, "-P", "-c", f"import {__name__} as w; w.{exercise.__name__}()"], check=False)
        exercise()
