"""`batch`: many images, on dask."""

import logging
import os
import signal
import threading
from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from distributed import Client, KilledWorker, LocalCluster
from distributed.utils import silence_logging_cmgr

from ..errors import InputError
from ..io.images import stem_of
from ..io.project import SUFFIX
from .errand import Errand
from .files import beside, listed_images, make_folder, refuse_namesakes
from .options import chosen_settings
from .outcome import Exit, Outcome
from .outputs import labels_name
from .plan import Wishes
from .progress import progress_bar
from .source import Source

MOST_LOCAL_WORKERS = 4  # By default. Each may hold an image and a cut's memory budget.
MOST_OPEN_IMAGES = 64
CONNECT_SECONDS = 10


def run(options: Namespace) -> Outcome:
    errands = _errands(options)
    make_folder(options.output)
    # The client closes first, which wakes the threads that wait for it.
    with ExitStack() as threads, _client(options) as client, progress_bar(options, 0, "object") as bar:
        slots = max(1, sum(client.nthreads().values()))
        pool = ThreadPoolExecutor(min(slots, MOST_OPEN_IMAGES))
        threads.callback(pool.shutdown, cancel_futures=True)
        tally = _Tally(bar, len(errands), slots)
        reports = list(pool.map(lambda errand: _attend(errand, client, tally), errands))
    problems = [f"{Path(report['image']).name}: {problem}" for report in reports for problem in report["problems"]]
    done = [report for report in reports if "objects" in report]
    lines = [f"{Path(report['image']).name}: {len(report['objects']):,} objects" + _remarks(report) for report in done]
    lines.append(f"The results for {len(done):,} of {len(reports):,} images are in {options.output}.")
    return Outcome(Exit.INCOMPLETE if problems else Exit.OK, {"images": reports}, lines, problems)


class _Tally:
    """The progress of all images, which their threads report."""

    def __init__(self, bar: Any, images: int, slots: int) -> None:
        self._bar, self._images, self._left, self._slots, self._lock = bar, images, images, slots, threading.Lock()

    def window(self) -> int:
        """Objects of one image run side by side only on workers that no other image would use."""
        return -(-self._slots // max(1, self._left))

    def count(self, found: int = 0, kept: int = 0, finished: int = 0) -> None:
        with self._lock:
            self._left -= finished
            self._bar.total += found
            self._bar.set_postfix_str(f"{self._images - self._left} of {self._images} images", refresh=False)
            self._bar.update(kept)


def _attend(errand: Errand, client: Any, tally: _Tally) -> dict[str, Any]:
    try:
        return errand.run(client, tally.window, tally.count)
    except InputError as error:
        problem = str(error)
    except KilledWorker:
        problem = "Every worker that tried it died, perhaps for lack of memory. Lower --max-megavoxels or --workers."
    except Exception as error:  # Whatever one image does, the others go on.
        problem = f"{type(error).__name__}: {error}"
    finally:
        tally.count(finished=1)
    return {"image": str(errand.source.path), "problems": [problem]}


def _remarks(report: dict[str, Any]) -> str:
    earlier = " (done before)" if not report["solved"] else " (resumed)" if report["resumed"] else ""
    return earlier + "".join(f"\n  {note}" for note in report["notes"])


@contextmanager
def _client(options: Namespace) -> Iterator[Any]:
    with ExitStack() as stack:
        # dask notes a connection that closes at an interrupt, with a traceback.
        stack.enter_context(silence_logging_cmgr(logging.ERROR))
        cluster = options.scheduler or stack.enter_context(
            LocalCluster(
                n_workers=options.workers or min(os.cpu_count() or 1, MOST_LOCAL_WORKERS),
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
            if not client.nthreads():
                logging.getLogger(__name__).warning("The scheduler has no workers yet. Waiting for one.")
                client.wait_for_workers(1)
            yield client


def _ignore_interrupts() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _errands(options: Namespace) -> list[Errand]:
    folder, settings, errands = options.output.absolute(), chosen_settings(options), []
    for image in listed_images(options.images):
        stem, prompts = stem_of(image), beside(options.prompts, image)
        files = {"labels": folder / labels_name(image, options.format), "table": folder / f"{stem}_objects.csv"}
        files |= {"overlay": folder / f"{stem}_overlay.png"} if options.overlay else {}
        files |= {"swc": folder / f"{stem}.swc"} if options.trace else {}
        source = Source(image, options.axes, options.spacing)
        wishes = Wishes([prompts], options.trace, options.time, settings)
        errands.append(Errand(source, wishes, folder / f"{stem}{SUFFIX}", files, options.overwrite))
    # The results of an earlier run may lie among the images.
    results = {path.resolve() for errand in errands for path in errand.files.values()}
    for errand in errands:
        if errand.source.path.resolve() in results and errand.wishes.files[0].exists():
            raise InputError(f"{errand.source.path} is an image, and the name of a result. Choose another folder.")
    errands = [errand for errand in errands if errand.source.path.resolve() not in results]
    refuse_namesakes(errand.source.path for errand in errands)
    return errands
