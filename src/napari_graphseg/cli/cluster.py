"""Running tasks on dask: on local processes, or on a cluster."""

import itertools
import logging
import signal
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

import dask
from distributed import Client, KilledWorker, LocalCluster
from distributed.utils import silence_logging_cmgr

from ..errors import InputError
from ..native import core_count
from .job_run import JobRun

MOST_LOCAL_WORKERS = 4  # By default. Each may hold an image and a cut's memory budget.
CONNECT_SECONDS = 10
POLL_SECONDS = 0.2
TASKS_A_THREAD = 2  # that are submitted at once, so that neither we nor the scheduler hold all tiles' tasks
LOCAL_SETTINGS = {
    # With dask's value, every large array is asked of the system anew, which takes a third of a tile's time.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
    "distributed.worker.profile.enabled": False,
}
ALL_DIED = "Every worker that tried it died, perhaps for lack of memory. Lower --max-megavoxels or --workers."
NO_WORKERS = "The cluster has no workers. Waiting for one; or press Ctrl+C, and run the same command later to go on."


def run_jobs(client: Any, jobs: Iterable[JobRun], bar: Any) -> list[JobRun]:
    """Bring each to its outcome. Earlier jobs go first, and later ones fill the workers that are left."""
    runs, active, unopened = list[JobRun](), list[JobRun](), iter(jobs)
    running, finished, threads = dict[Any, tuple[JobRun, int]](), SimpleQueue[Any](), 1

    def ready() -> Iterator[tuple[JobRun, int, Callable[[], Any]]]:
        for run in active:
            yield from ((run, *task) for task in run.waiting)
        for run in unopened:
            runs.append(run)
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
            return runs
        with suppress(Empty):
            future = finished.get(timeout=POLL_SECONDS)
            run, place = running.pop(future)
            run.take(place, partial(_result, future))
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


def _result(future: Any) -> Any:
    try:
        result = future.result()
    except KilledWorker as error:
        raise InputError(ALL_DIED) from error
    if isinstance(result, InputError):
        raise result
    return result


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
        stack.enter_context(dask.config.set(LOCAL_SETTINGS))
        cluster = options.scheduler or stack.enter_context(
            LocalCluster(
                n_workers=min(most_workers, options.workers or min(core_count(), MOST_LOCAL_WORKERS)),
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
