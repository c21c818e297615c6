"""`batch`: many images on dask, one to a worker."""

import logging
import os
import signal
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from distributed import Client, KilledWorker, LocalCluster, get_worker
from distributed.utils import silence_logging_cmgr

from ..errors import InputError
from ..io.images import stem_of
from ..io.project import SUFFIX
from ..io.project.planning import classes_in
from ..io.project.tasks import classes_for
from ..io.segmentation import EXPORT_SUFFIXES
from .files import beside, labels_name, listed_images, make_folder, refuse_namesakes
from .job import Job
from .options import chosen_settings
from .report import Exit, Report, progress_bar

MOST_LOCAL_WORKERS = 4  # By default. Each may hold an image and a cut's memory budget.
CONNECT_SECONDS = 10
POLL_SECONDS = 0.2
NO_WORKERS = "The cluster has no workers. Waiting for one; or press Ctrl+C, and run the same command later to go on."


def batch(options: Namespace) -> Report:
    chosen_settings(options)
    jobs = _with_classes(_jobs(options), options)
    make_folder(options.output)
    reports: list[dict[str, Any]] = [{} for _ in jobs]
    with _client(options, len(jobs)) as client, progress_bar(options, len(jobs), "image") as bar:
        left, has_workers = dict(enumerate(client.map(_work, jobs, pure=False))), True
        while left:
            had_workers, has_workers = has_workers, _has_workers(client)
            if had_workers and not has_workers:
                bar.write(f"napari-graphseg: {NO_WORKERS}", sys.stderr)
            time.sleep(POLL_SECONDS)
            for place in [place for place, future in left.items() if future.done()]:
                reports[place] = _report(jobs[place], left.pop(place))
                bar.update()
    problems = [f"{Path(report['image']).name}: {problem}" for report in reports for problem in report["problems"]]
    done, lines = [report for report in reports if "objects" in report], []
    for report in done:
        earlier = " (done before)" if not report["solved"] else " (resumed)" if report["resumed"] else ""
        lines.append(f"{Path(report['image']).name}: {len(report['objects']):,} objects{earlier}")
        lines += [f"  {note}" for note in report["notes"]]
    lines.append(f"The results for {len(done):,} of {len(reports):,} images are in {options.output}.")
    return Report(Exit.INCOMPLETE if problems else Exit.OK, {"images": reports}, lines, problems)


def _work(job: Job) -> dict[str, Any]:
    """dask cannot stop a task whose client has gone. It marks it as cancelled, which the job asks after each object."""
    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    try:
        return job.run(lambda: task.state != "cancelled")
    except InputError as error:  # Not raised, so that the worker logs no traceback.
        return {"image": str(job.image), "problems": [str(error)]}


def _report(job: Job, future: Any) -> dict[str, Any]:
    try:
        return dict(future.result())
    except KilledWorker:
        problem = "Every worker that tried it died, perhaps for lack of memory. Lower --max-megavoxels or --workers."
    except Exception as error:  # Whatever one image does, the others go on.
        problem = f"{type(error).__name__}: {error}"
    return {"image": str(job.image), "problems": [problem]}


def _has_workers(client: Any) -> bool:
    try:
        return bool(client.nthreads())
    except OSError as error:
        raise InputError(f"The dask scheduler is gone: {error}. Run the same command again to go on.") from error


@contextmanager
def _client(options: Namespace, images: int) -> Iterator[Any]:
    with ExitStack() as stack:
        # dask notes a connection that closes at an interrupt, with a traceback.
        stack.enter_context(silence_logging_cmgr(logging.ERROR))
        cluster = options.scheduler or stack.enter_context(
            LocalCluster(
                n_workers=min(images, options.workers or min(os.cpu_count() or 1, MOST_LOCAL_WORKERS)),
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


def _jobs(options: Namespace) -> list[Job]:
    folder, jobs = options.output.absolute(), []
    for image in listed_images(options.images):
        stem = stem_of(image)
        outputs = {
            "labels": folder / labels_name(image, options.format, suffixes=EXPORT_SUFFIXES),
            "table": folder / f"{stem}_objects.csv",
        }
        outputs |= {"overlay": folder / f"{stem}_overlay.png"} if options.overlay else {}
        outputs |= {"swc": folder / f"{stem}.swc"} if options.trace else {}
        jobs.append(Job(image, beside(options.prompts, image), folder / f"{stem}{SUFFIX}", outputs, options))
    # The results of an earlier run may lie among the images. Those of further label sets are named after the labels.
    results = {path.resolve() for job in jobs for path in job.outputs.values()}
    prefixes = tuple(f"{stem_of(job.outputs['labels'])}_" for job in jobs)
    images = []
    for job in jobs:
        if job.image.resolve() not in results:
            if job.prompts.exists() or not job.image.name.startswith(prefixes):
                images.append(job)
        elif job.prompts.exists():
            raise InputError(f"{job.image} is an image, and the name of a result. Choose another folder.")
    refuse_namesakes(job.image for job in images)
    return images


def _with_classes(jobs: list[Job], options: Namespace) -> list[Job]:
    """The classes are settled before any worker begins, so that each has one value in all images."""
    wanted = [options.label_class] if options.label_class else []
    for path in dict.fromkeys(job.prompts for job in jobs):
        with suppress(InputError):  # The file's job reports it.
            wanted += classes_in(path)
    folders = {job.image.parent: job.image for job in jobs}
    classes = {folder: classes_for(image, wanted, options.classes) for folder, image in folders.items()}
    return [replace(job, classes=classes[job.image.parent]) for job in jobs]
