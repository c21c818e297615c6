"""The commands that make or read one project: `segment`, `trace`, `replay`, `export`, `import` and `proofread`."""

from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import InputError
from ..io.image import Image
from ..io.placement import lies_within, placed_like
from ..io.project import SUFFIX, Project, places, project_of
from ..io.project.batch.planning import Prompting, TaskPlan, classes_in, make_plan
from ..io.project.batch.replay import Replay, find_image
from ..io.project.records.objects import VERSION
from ..io.prompts.napari_csv import Drawing
from ..io.reading import read_image, stem_of
from ..io.tracks.files import holds_tracks
from .cases import export_folder
from .files import Outputs, asked_for, check_outputs, labels_name, model_of, open_image, with_label_sets, write_outputs
from .options import chosen_settings
from .report import Exit, Report, describe, progress_bar, shown_on

if TYPE_CHECKING:
    from ..learning import Model


def segment(options: Namespace) -> Report:
    from ..io.project.batch.tasks import (  # Loads numba.
        accept_task,
        classes_for,
        make_label_sets,
        solve_task,
        tasks_like,
    )

    image, outputs = open_image(options.image, options), asked_for(options)
    prompting = prompting_of(options, options.prompts, image)
    outputs.setdefault("labels", Path(labels_name(options.image)))
    if prompting.is_trace:
        outputs.setdefault("swc", outputs["labels"].with_name(f"{stem_of(outputs['labels'])}.swc"))
    inputs = [file for own in (image, prompting.prior, prompting.template) if own for file in own.files]
    inputs += filter(None, [*options.prompts, options.classes, options.model])
    check_outputs(outputs, inputs, options.overwrite)
    plan, model = make_plan(prompting, image), model_of(options)
    check_classes(plan, options)
    wanted = [*(own for path in options.prompts for own in classes_in(path)), *filter(None, [options.label_class])]
    tasks, problems = plan.tasks, plan.problems
    with Project.create(None, image) as project:
        project.adopt_classes(classes_for(options.image.absolute(), wanted, options.classes))
        make_label_sets(project, tasks)
        plan.notes.extend(give_model(project, model, options.trace))
        with progress_bar(options, len(tasks), "object") as bar:
            last = tasks[-1]
            for task in tasks:
                problems += accept_task(project, task, solve_task(project, task, shown_on(bar)))
                if task is last and options.find_more:
                    tasks += tasks_like(project, last, options.find_more, shown_on(bar))
                    bar.total = len(tasks)
                bar.update()
        if not project.names():
            return Report(Exit.BAD_INPUT, {"error": problems[0], "problems": problems}, problems=problems)
        facts = _write(outputs, project, inputs, options) | {"problems": problems}
    facts["notes"] += plan.notes
    return Report(Exit.INCOMPLETE if problems else Exit.OK, facts, describe(facts), problems)


trace = segment


def replay(options: Namespace) -> Report:
    outputs = asked_for(options)
    with TemporaryDirectory() as folder, Project(options.saved) as project:
        find_image(project, options.image, options.axes)
        inputs = [options.saved, *project.sources()]
        check_outputs(outputs, inputs, options.overwrite)
        project.save_copy(copy := Path(folder, options.saved.name))
        with Project(copy) as again:
            again.attach(project.case.image)
            ids, replayed = again.names(), Replay(again)
            with again.transaction(), progress_bar(options, len(ids), "object") as bar:
                for id in ids:
                    replayed.solve(id, shown_on(bar))
                    bar.update()
            facts = _write(outputs, again, inputs, options)
        solved = sum(bool(project.record(id).by_frame) for id in ids)
        inferred = sorted({id for id, _ in project.inferred()} & ids.keys())
    differences = replayed.differences.items()
    problems = [f"Object {id} differs from the saved one in {count:,} voxels." for id, count in differences]
    problems += [f"Some were solved by version {then}, and this is {VERSION}." for then in sorted(replayed.versions)]
    lines = describe(facts) + ([] if problems else [f"All {solved:,} solved objects are the same, bit for bit."])
    if inferred:
        lines.append(
            f"What was followed, proposed, copied or cosegmented of {len(inferred):,} objects is kept as it was saved."
        )
    facts |= {"not_solved_again": inferred, "differences": [{"id": id, "voxels": count} for id, count in differences]}
    return Report(Exit.DIFFERENT if problems else Exit.OK, facts, lines, problems)


def export(options: Namespace) -> Report:
    if options.saved.is_dir():
        if options.tracks:
            raise InputError("--tracks is for one project, not for a folder of cases.")
        return export_folder(options)
    if options.layout or options.masks or options.channels is not None:
        raise InputError(f"--layout, --channels and --masks are for a folder of cases, and {options.saved} is none.")
    options.by = options.by or "id"
    with Project(options.saved) as project:
        find_image(project, options.image, options.axes)
        outputs = asked_for(options) or {"labels": Path(labels_name(project.sources()[0]))}
        label_set = project.find_set(options.label_set) if options.label_set else None
        facts = _write(outputs, project, [options.saved, *project.sources()], options, label_set)
    empty = outputs.keys() - facts["files"].keys()
    problems = [f"{options.saved.name} holds nothing to write to {outputs[kind]}." for kind in sorted(empty)]
    return Report(Exit.INCOMPLETE if problems else Exit.OK, facts | {"problems": problems}, describe(facts), problems)


def import_labels(options: Namespace) -> Report:
    """All the files are taken in, or none, and a project is begun only for objects."""
    path = options.saved.absolute()
    is_image = path.suffix.lower() != SUFFIX
    saved = project_of(path) if is_image else path
    with Project(saved) if saved else Project.create(None, read_image(path, options.axes)) as project:
        if saved:
            find_image(project, path if is_image else None, options.axes)
        project.adopt_classes(project.folder_classes() or project.classes)
        with project.transaction():
            ids = []
            for labels in options.labels:
                ids += project.import_tracks(labels) if holds_tracks(labels) else project.import_labels(labels)
        if saved is None:
            project.save_as(places.beside(path))
        project.join_folder()
        lines = [f"Took in {project.title(id)}" for id in ids] + [f"Wrote {project.path}"]
        return Report(Exit.OK, {"ids": ids, "files": {"project": str(project.path)}}, lines)


def proofread(options: Namespace) -> Report:
    image = open_image(options.image, options)
    outputs = {kind: path for kind in ("table", "project") if (path := getattr(options, kind))}
    check_outputs(outputs, [*image.files, options.labels], options.overwrite)
    with Project.create(None, image) as project, progress_bar(options, 1, "image") as bar:
        project.import_labels(options.labels)
        suspicions: list[dict[str, Any]] = [
            {
                "error": own.error,
                "ids": own.ids,
                "time": project.image.time_of(own.frame),
                "voxel": own.middle,
                "score": round(own.score, 3),
            }
            for own in project.proofread(shown_on(bar))
        ]
        facts = write_outputs(outputs, project, options.overwrite, "id")
    lines = [*facts["notes"], f"{len(suspicions):,} likely errors among {len(facts['objects']):,} objects."]
    for own in suspicions:
        time = f" at time {own['time']}" if image.time_points > 1 else ""
        place, ids = ",".join(map(str, own["voxel"])), " and ".join(map(str, own["ids"]))
        lines.append(f"{own['score']:.2f} {own['error']:<8} {place}{time}" + (f": object {ids}" if ids else ""))
    lines += [f"Wrote {path}" for path in facts["files"].values()]
    return Report(Exit.OK, facts | {"suspicions": suspicions}, lines)


def prompting_of(options: Namespace, files: Sequence[Path], image: Image) -> Prompting:
    if options.tree and not options.trace:
        raise InputError("--tree is a way to trace. Give --trace too.")
    if options.prune_doubtful and not options.tree:
        raise InputError("--prune-doubtful is for the arbor that --tree proposes from a root. Give --tree too.")
    drawings = []
    for option, points in options.drawn:
        kind, label = ("click", "0") if option == "background" else (option, "")
        where = f"--{option} {','.join(f'{number:g}' for number in points[0])}"
        drawings.append(Drawing(kind, np.array(points), label, where))
    return Prompting(
        files,
        drawings,
        is_trace=options.trace,
        is_tree=options.tree,
        keep_doubtful=not options.prune_doubtful,
        time=options.time,
        settings=chosen_settings(options),
        as_one=options.one_object,
        prior=options.prior and placed_like(read_image(options.prior), image, is_labels=True),
        template=options.template and _template(options.template, image),
        reading=options.reading,
        label_class=options.label_class,
        label_set=options.label_set,
    )


def give_model(project: Project, model: "Model | None", is_trace: bool) -> list[str]:
    """For all classes. Returns a note if it will change nothing."""
    if model is None:
        return []
    for value in (0, *(own.value for own in project.classes)):
        project.use_model(model, value)
    task, ndim = "traces" if is_trace else "masks", len(project.image.shape)
    if any((part.task, part.ndim) == (task, ndim) and part.is_in_use for part in model.parts):
        return []
    return [f"The model has nothing better than the shipped network for {ndim}D {task}, so that is used."]


def check_classes(plan: TaskPlan, options: Namespace) -> None:
    for task in plan.tasks if options.by == "class" else ():
        if not all(target.label_class for target in task.targets.values()):
            raise InputError(f"{task.where} has no class, which --by class needs. Give --class, or a column class.")


def _template(path: Path, image: Image) -> Image:
    """A mask of this image is placed on it. Any other is only a shape, which may come from anywhere."""
    mask = read_image(path)
    with suppress(InputError):
        if lies_within(mask, image):
            return placed_like(mask, image, is_labels=True)
    return mask


def _write(
    outputs: Outputs, project: Project, inputs: Sequence[Path], options: Namespace, label_set: int | None = None
) -> dict[str, Any]:
    outputs = with_label_sets(outputs, project, options.by) if label_set is None else outputs
    check_outputs(outputs, inputs, options.overwrite)
    return write_outputs(outputs, project, options.overwrite, options.by, label_set)
