"""One image of a batch. Its project holds how far the job has come, and which results were written from it."""

import hashlib
import itertools
import shutil
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..io.atomic import atomic
from ..io.classes import LabelClass
from ..io.image import Image
from ..io.project import SUFFIX, ImageInfo, Project
from ..io.project.batch.planning import TaskPlan, make_plan
from ..io.project.batch.tasks import accept_task, make_label_sets, solve_task
from ..io.project.codec import encode
from ..io.prompts.grouping import Task
from .files import Outputs, check_outputs, model_of, open_image, with_label_sets, write_outputs
from .objects import check_classes, give_model, prompting_of
from .options import chosen_settings

# The project's note of the job. A project of format 1 has only the first four keys.
NOTE = "batch"
_FRESH: dict[str, Any] = {
    "job": "",  # A digest of the prompts and options.
    "done": 0,  # tasks
    "problems": (),
    "stale": (),  # The names of the results that may be replaced, whatever they hold.
    "ids": {},  # For each id that a later task asks for again, the one that it got.
    "solved": "",  # The annotation's digest, if it is known to be the job's alone.
    "written": {},  # By a result's name, the digests of what it was written from, and of the file.
}


@dataclass(frozen=True)
class ImageJob:
    image: Path
    prompts: Path
    project: Path
    outputs: Outputs
    options: Namespace
    classes: tuple[LabelClass, ...] = ()

    def run(self, is_wanted: Callable[[], bool]) -> dict[str, Any]:
        """Solve what is left, and bring the results up to date. It may be stopped anywhere, and run again."""
        image = open_image(self.image, self.options)
        plan = make_plan(prompting_of(self.options, [self.prompts], image), image)
        check_classes(plan, self.options)
        with self._open(image, plan) as project:
            resumed, changes = _state(project)["done"], list[bool]()
            project.listeners.append(lambda change: changes.append(change.is_foreign))
            uses = Counter(target.id for task in plan.tasks for target in task.targets.values())
            for place, task in enumerate(plan.tasks[resumed:], resumed):
                if not is_wanted():
                    return {}
                found = solve_task(project, task)
                with _noted(project) as state:
                    if state["done"] == place:  # A worker of an interrupted run may have saved it meanwhile.
                        _accept(project, task, found, uses, state, plan.notes)
            with _noted(project) as state:
                if not resumed and not any(changes):
                    state["solved"] = _annotation_digest(project)
            facts = self._export(project, plan.notes)
        facts |= {"notes": facts["notes"] + plan.notes, "problems": [*plan.problems, *facts["problems"]]}
        return facts | {"solved": len(plan.tasks) - resumed, "resumed": resumed}

    def _open(self, image: Image, plan: TaskPlan) -> Project:
        options, info = self.options, ImageInfo.of(image)
        asked: tuple[object, ...] = (
            options.trace,
            options.time,
            chosen_settings(options),
            info.axes,
            info.scene.spacing,
        )
        asked += tuple(filter(None, (options.unit, options.label_class, options.label_set)))
        asked += ("tree", options.prune_doubtful) if options.tree else ()
        files = [self.prompts, *filter(None, [options.classes, options.model])]
        job = hashlib.sha256(repr(asked).encode() + b"".join(path.read_bytes() for path in files)).hexdigest()
        if self.project.exists() and self._goes_on(job, image, plan):
            project = Project(self.project)
            if project.image.path != image.path:
                project.relink(replace(project.image, path=image.path))
            if self.classes and _state(project)["done"] < len(plan.tasks):
                project.adopt_classes(self.classes)
            return project
        check_outputs(self.outputs | {"project": self.project}, [*image.files, *files], options.overwrite)
        stale = tuple(path.name for path in self.outputs.values() if path.exists())
        project = Project.create(None, info, notes={NOTE: _FRESH | {"job": job, "stale": stale}})
        project.attach(image)
        project.adopt_classes(self.classes)
        make_label_sets(project, plan.tasks)
        plan.notes.extend(give_model(project, model_of(options), options.trace))
        project.save_as(self.project, options.overwrite)
        return project

    def _goes_on(self, job: str, image: Image, plan: TaskPlan) -> bool:
        """Whether the project that exists is kept. One that may hold corrections is never replaced without a copy."""
        try:
            with Project(self.project) as project:
                state, level = _state(project), min(project.image.level, len(image.coarser))
                if self.options.overwrite and (project.is_empty or state["solved"] == _annotation_digest(project)):
                    return False
                if state["job"] != job:
                    raise InputError(
                        f"{self.project} exists, and was made from other prompts or settings, or another model. "
                        "Choose another folder, or give --overwrite, which keeps a copy of it if it was corrected."
                    )
                project.check_image(ImageInfo.of(image, level if state["done"] >= len(plan.tasks) else 0))
        except InputError:
            if not self.options.overwrite:
                raise
            names = (self.project.with_suffix(f".kept-{number}{SUFFIX}") for number in itertools.count(1))
            with atomic(copy := next(path for path in names if not path.exists())) as draft:
                shutil.copy(self.project, draft)
            plan.notes.append(f"The former project may hold corrections, and is kept as {copy.name}.")
            return False
        if self.options.overwrite:
            plan.notes.append(f"{self.project.name} may hold corrections, and is kept. Delete it to solve afresh.")
        return True

    def _export(self, project: Project, notes: list[str]) -> dict[str, Any]:
        """Write the results that are missing or older than the project, unless another program has changed them."""
        outputs, source = with_label_sets(self.outputs, project, self.options.by), _annotation_digest(project)
        source += self.options.by
        due, state = {}, _state(project)
        problems = list(state["problems"])
        for kind, path in outputs.items():
            then, digest = state["written"].get(path.name, (None, None))
            is_free = self.options.overwrite or path.name in state["stale"] or not path.exists()
            if is_free or (then != source and digest == _file_digest(path)):
                due[kind] = path
            elif then is None:
                notes.append(f"{path.name} is kept. If {self.project.name} was corrected since, delete {path.name}.")
            elif then != source:
                problems.append(
                    f"{path.name} and {self.project.name} have both been changed, so neither is replaced. "
                    f"Move {path.name} away to have it written from the project."
                )
        check_outputs(due, [*project.sources(), self.prompts], overwrite=True)
        with _noted(project) as state:
            state["stale"] = tuple(path.name for path in due.values())
        facts = write_outputs(due, project, True, self.options.by)
        for kind in due.keys() - facts["files"].keys():  # It would show objects that are gone.
            due[kind].unlink(missing_ok=True)
        written = {path.name: (source, _file_digest(path)) for path in due.values() if path.exists()}
        with _noted(project) as state:
            state |= {"stale": (), "written": state["written"] | written}
        files = {kind: str(path) for kind, path in (outputs | {"project": self.project}).items() if path.exists()}
        return facts | {"files": files, "problems": problems}


def _state(project: Project) -> dict[str, Any]:
    return _FRESH | dict(project.note(NOTE) or {})


@contextmanager
def _noted(project: Project) -> Iterator[dict[str, Any]]:
    """A transaction in which the job's state is changed."""
    with project.transaction():
        before, state = _state(project), _state(project)
        yield state
        if state != before:
            project.set_note(NOTE, state)


def _accept(
    project: Project, task: Task, found: Any, uses: Counter[int], state: dict[str, Any], notes: list[str]
) -> None:
    """An id that was given to another object meanwhile is replaced by one that neither project nor plan has."""
    ids = dict(state["ids"])
    for wanted in (target.id for target in task.targets.values() if target.id not in ids):
        if wanted in project:
            ids[wanted] = max(project.next_id - 1, *uses, *ids.values()) + 1
            notes.append(f"{task.where} became object {ids[wanted]}, since another has the id {wanted} by now.")
        else:
            ids[wanted] = wanted
    state["problems"] += tuple(accept_task(project, task, found, ids))
    state["ids"] = {wanted: id for wanted, id in ids.items() if uses[wanted] > 1 and id in project}
    state["done"] += 1


def _annotation_digest(project: Project) -> str:
    listed = project.names(), project.class_values(), project.classes, project.label_sets, project.trees()
    scale = project.image.scene, project.image.unit
    digest = hashlib.sha256(encode((*listed, *scale, project.marks("segment"), project.marks("trace")))[0].encode())
    for label_set in range(len(project.label_sets)):
        for frame, region, labels in project.chunks(label_set):
            digest.update(repr((label_set, frame, region)).encode() + labels.tobytes())
    return digest.hexdigest()


def _file_digest(path: Path) -> str:
    """Of a file, or of all in a folder."""
    digest = hashlib.sha256()
    for file in filter(Path.is_file, [path, *sorted(path.rglob("*"))]):
        with file.open("rb") as stream:
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()
