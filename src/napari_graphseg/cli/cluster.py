"""Running tasks on dask: on local processes, or on a cluster."""

import itertools
import logging
import os
import signal
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Any

from distributed import Client, KilledWorker, LocalCluster
from distributed.utils import silence_logging_cmgr

from ..errors import InputError
from ..io.tiled.stages import Stage, Stages

MOST_LOCAL_WORKERS = 4  # By default. Each may hold an image and a cut's memory budget.
CONNECT_SECONDS = 10
POLL_SECONDS = 0.2
TASKS_A_THREAD = 2  # that are submitted at once, so that neither we nor the scheduler hold all tiles' tasks
NO_WORKERS = "The cluster has no workers. Waiting for one; or press Ctrl+C, and run the same command later to go on."


class _Run:
    """How far one job has come. `outcome` is its report, or the problem that ended it."""

    def __init__(self, stages: Stages) -> None:
        self.outcome: dict[str, Any] | str | None = None
        self._stages = stages
        self._begin(next(stages))

    def take(self, place: int, future: Any) -> None:
        """The result of a task."""
        if self.outcome is not None:
            return
        try:
            if isinstance(result := future.result(), InputError):
                raise result
            self.results[place] = result
            if len(self.results) == self.stage.size:
                self._begin(self._stages.send([self.results[n] for n in range(self.stage.size)]))
        except StopIteration as end:
            self.outcome = end.value
        except InputError as error:
            self.outcome = str(error)
        except KilledWorker:
            self.outcome = (
                "Every worker that tried it died, perhaps for lack of memory. Lower --max-megavoxels or --workers."
            )
        except Exception as error:  # Whatever one image does, the others go on.
            self.outcome = f"{type(error).__name__}: {error}"

    def _begin(self, stage: Stage) -> None:
        self.stage, self.waiting, self.results = stage, enumerate(stage.tasks), dict[int, Any]()


def run_jobs(client: Any, jobs: Iterable[Stages], bar: Any) -> list[dict[str, Any] | str]:
    """Each job's report, or its problem. Earlier jobs go first, and later ones fill the workers that are left."""
    runs, active, unopened = list[_Run](), list[_Run](), iter(jobs)
    running, finished, threads = dict[Any, tuple[_Run, int]](), SimpleQueue[Any](), 1

    def ready() -> Iterator[tuple[_Run, int, Callable[[], Any]]]:
        for run in active:
            yield from ((run, *task) for task in run.waiting)
        for stages in unopened:
            runs.append(run := _Run(stages))
            active.append(run)
            yield from ((run, *task) for task in run.waiting)

    while True:
        before, threads = threads, _threads(client)
        if before and not threads:
            bar.write(f"napari-graphseg: {NO_WORKERS}", sys.stderr)
        for run, place, task in itertools.islice(ready(), max(0, TASKS_A_THREAD * max(threads, 1) - len(running))):
            running[future := client.submit(_guarded, task, pure=False)] = run, place
            future.add_done_callback(finished.put)
        if not running:
            return [run.outcome or {} for run in runs]
        with suppress(Empty):
            future = finished.get(timeout=POLL_SECONDS)
            run, place = running.pop(future)
            run.take(place, future)
            if run.outcome is not None and run in active:
                active.remove(run)
                bar.update()
            elif run.stage.size > 1:
                bar.set_postfix_str(f"{run.stage.title} {len(run.results):,}/{run.stage.size:,}")


def _guarded(task: Callable[[], Any]) -> Any:
    try:
        return task()
    except InputError as error:  # Not raised, so that the worker logs no traceback.
        return error


def _threads(client: Any) -> int:
    try:
        return int(sum(client.nthreads().values()))
    except OSError as error:
        raise InputError(f"The dask scheduler is gone: {error}. Run the same command again to go on.") from error


@contextmanager
def connected(options: Namespace, most_workers: int) -> Iterator[Any]:
    """A client of the cluster that the options name, or of local processes."""
    with ExitStack() as stack:
        # dask notes a connection that closes at an interrupt, with a traceback.
        stack.enter_context(silence_logging_cmgr(logging.ERROR))
        cluster = options.scheduler or stack.enter_context(
            LocalCluster(
                n_workers=min(most_workers, options.workers or min(os.cpu_count() or 1, MOST_LOCAL_WORKERS)),
                threads_per_worker=1,
                memory_limit=0,  # dask would pause a worker for good in the middle of a large cut.
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.CRITICAL,
            )
        )
        try:
            client = Client(cluster, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot reach a dask scheduler at {options.scheduler}: {error}") from error
        with client:
            if not options.scheduler:
                # Ctrl+C reaches them too, and each would print a traceback. The cluster's closing stops them.
                client.run(_ignore_interrupts)
            yield client


def _ignore_interrupts() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
