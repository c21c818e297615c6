"""`batch`: many images on dask. With prompts a worker takes an image, and without them a tile."""

import sys
from argparse import Namespace
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..io.cases import CaseFiles, cases_in
from ..io.formats import suffix_of
from ..io.labels.exchange import EXPORT_SUFFIXES
from ..io.project import SUFFIX
from ..io.project.batch.planning import classes_in
from ..io.project.batch.tasks import classes_for
from ..io.reading import is_image, stem_of
from ..io.tiled.job import FindJob
from ..io.tiled.stages import Stage, Stages
from .files import beside, labels_name, listed_images, make_folder, model_of, open_case, refuse_namesakes
from .job import ImageJob
from .job_run import JobRun
from .options import BESIDE_IMAGE, chosen_settings
from .report import Exit, Report, progress_bar


def batch(options: Namespace) -> Report:
    chosen_settings(options)
    is_prompted = not options.all and bool(options.prompts or options.trace or not options.model)
    jobs: Sequence[ImageJob | FindJob] = _with_classes(_jobs(options), options) if is_prompted else _find_jobs(options)
    model_of(options)  # A bad file is refused once, and not for each image.
    make_folder(options.output)
    with progress_bar(options, len(jobs), "image") as bar:
        outcomes = [run.outcome or {} for run in _run(jobs, is_prompted, options, bar)]
    reports: list[dict[str, Any]] = [
        {"image": str(job.image), "problems": [outcome]} if isinstance(outcome, str) else outcome
        for job, outcome in zip(jobs, outcomes, strict=True)
    ]
    problems = [f"{Path(report['image']).name}: {problem}" for report in reports for problem in report["problems"]]
    done, lines = [report for report in reports if "files" in report], []
    for report in done:
        earlier = " (done before)" if not report["solved"] else " (resumed)" if report["resumed"] else ""
        found = f"{len(report['objects']):,} objects" if is_prompted else _summary(report)
        lines.append(f"{Path(report['image']).name}: {found}{earlier}")
        lines += [f"  {note}" for note in report["notes"]]
    lines.append(f"The results for {len(done):,} of {len(reports):,} images are in {options.output}.")
    return Report(Exit.INCOMPLETE if problems else Exit.OK, {"images": reports}, lines, problems)


def _run(jobs: Sequence[ImageJob | FindJob], is_prompted: bool, options: Namespace, bar: Any) -> list[JobRun]:
    """Starting workers takes seconds, so a single image gets them only if it has several tiles, or when asked."""
    runs: Iterable[JobRun] = (JobRun(_stages(job, has_worker=True)) for job in jobs)
    if len(jobs) == 1 and not (options.scheduler or options.workers):
        only = JobRun(_stages(jobs[0], has_worker=False))
        only.work_alone()
        if only.outcome is not None:
            return [only]
        runs = [only]
    from .cluster import connected, run_jobs  # dask is slow to import.

    with connected(options, len(jobs) if is_prompted else sys.maxsize) as client:
        return run_jobs(client, runs, bar)


def _summary(report: dict[str, Any]) -> str:
    if not report["count"]:
        return "0 objects"
    return (
        f"{report['count']:,} objects, estimated Dice {report['expected_dice']:.2f}, {report['to_check']:,} to check, "
        f"gap {report['gap']:,} ({report['relative_gap']:.1%})"
    )


def _stages(job: ImageJob | FindJob, has_worker: bool) -> Stages:
    if isinstance(job, FindJob):
        return (yield from job.stages())
    (report,) = yield Stage("solving", [partial(_on_worker, job) if has_worker else partial(job.run, lambda: True)])
    return dict(report)


def _on_worker(job: ImageJob) -> dict[str, Any]:
    """dask cannot stop a task whose client has gone. It marks it as cancelled, which the job asks after each object."""
    from distributed import get_worker

    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    return job.run(lambda: task.state != "cancelled")


def _find_jobs(options: Namespace) -> list[FindJob]:
    stray = [name for name in ("prompts", "trace", "tree", "classes", "label_set") if getattr(options, name)]
    stray += [*chosen_settings(options), *(["by class"] if options.by == "class" else [])]
    if stray:
        names = ", ".join(f"--{name.replace('_', '-')}" for name in stray)
        raise InputError(f"All objects are found without prompts, so leave out {names}. Or give --prompts, not --all.")
    cases = _listed_cases(options.images)
    suffix = options.format and suffix_of(Path(labels_name(cases[0].files[0], options.format)))
    template = partial(
        FindJob,
        folder=options.output.absolute(),
        model=model_of(options),
        time=options.time,
        suffix=suffix,
        label_class=options.label_class,
        has_overlay=options.overlay,
        overwrite=options.overwrite,
    )
    reading = Namespace(axes=options.axes, spacing=options.spacing, unit=options.unit)
    return [template(case.name, case.files[0], partial(open_case, case, reading)) for case in cases]


def _listed_cases(paths: Sequence[Path]) -> list[CaseFiles]:
    """A folder's cases, whose masks are left out and whose channels may be several files; and each other path."""
    cases: dict[tuple[Path, ...], CaseFiles] = {}
    for path in map(Path.absolute, paths):
        is_folder = path.is_dir() and not is_image(path)
        if not (found := cases_in(path) if is_folder else [CaseFiles(stem_of(path), (path,))]):
            raise InputError(f"{path} holds no images.")
        cases |= {case.files: case for case in found}
    # A shell's *.tif also gives the results of an earlier run.
    results = {f"{case.name}_{word}" for case in cases.values() for word in ("labels", "overlay")}
    listed = [case for case in cases.values() if case.name not in results]
    refuse_namesakes(Path(f"{case.name}.tif") for case in listed)
    return listed


def _jobs(options: Namespace) -> list[ImageJob]:
    folder, jobs = options.output.absolute(), []
    for image in listed_images(options.images):
        stem = stem_of(image)
        outputs = {
            "labels": folder / labels_name(image, options.format, suffixes=EXPORT_SUFFIXES),
            "table": folder / f"{stem}_objects.csv",
        }
        outputs |= {"overlay": folder / f"{stem}_overlay.png"} if options.overlay else {}
        outputs |= {"swc": folder / f"{stem}.swc"} if options.trace else {}
        prompts = beside(options.prompts or BESIDE_IMAGE, image)
        jobs.append(ImageJob(image, prompts, folder / f"{stem}{SUFFIX}", outputs, options))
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


def _with_classes(jobs: list[ImageJob], options: Namespace) -> list[ImageJob]:
    """The classes are settled before any worker begins, so that each has one value in all images."""
    wanted = [options.label_class] if options.label_class else []
    for path in dict.fromkeys(job.prompts for job in jobs):
        with suppress(InputError):  # The file's job reports it.
            wanted += classes_in(path)
    folders = {job.image.parent: job.image for job in jobs}
    classes = {folder: classes_for(image, wanted, options.classes) for folder, image in folders.items()}
    return [replace(job, classes=classes[job.image.parent]) for job in jobs]
