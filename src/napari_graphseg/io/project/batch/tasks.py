"""Solving planned tasks in a project, and accepting their objects."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ....errors import InputError
from ....grid import corners
from ....monitor import Monitor
from ....prompts import Occupied, Outline
from ....segmenter import Segmenter
from ....settings import Settings
from ....tracing.growth import TreeClicks
from ....tracing.tree import Tree
from ...classes import LabelClass, read_classes, write_classes
from ...prompts.grouping import Task
from ..commands.class_list import folder_list, new_class, reconciled
from ..project import Project
from ..records.excerpts import watch
from ..records.image import Frame
from ..records.masks import Mask
from ..records.models import digest_of_model, unpacked
from ..records.objects import Candidate


def classes_for(image: Path, wanted: Iterable[LabelClass | str], file: Path | None = None) -> tuple[LabelClass, ...]:
    """The classes that `file` lists, and those `wanted` that it lacks.

    Without a file, the list is that of the image's folder, which gains the new classes. A number stands for a value.
    """
    given, shared = list(dict.fromkeys(wanted)), folder_list(image)
    listed = read_classes(file or shared) if file or (given and shared.exists()) else ()
    known = {own.value: own for own in given if isinstance(own, LabelClass)}
    classes = reconciled(list(known.values()), known, listed)[0]
    for name in (own if isinstance(own, str) else own.name for own in given):
        if _value_of(name, classes) is None:
            classes += (new_class(classes, name, int(name) if name.isdecimal() else None),)
    if file is None and classes != listed:
        with suppress(InputError):  # In a folder that is write-protected, each project keeps its own list.
            write_classes(shared, classes, overwrite=True)
    return classes


def make_label_sets(project: Project, tasks: Sequence[Task]) -> None:
    """Give a new project the sets that the tasks name, in their order."""
    for number, name in enumerate(dict.fromkeys(task.label_set for task in tasks if task.label_set)):
        if number:
            project.add_label_set(name)
        else:
            project.rename_label_set(0, name)


def solve_task(project: Project, task: Task, monitor: Monitor | None = None) -> dict[int, Candidate] | str:
    """A candidate for each label that was found, or else the problem. The project is only read."""
    frame = _frame(project, task)
    pixels, scene = project.case.pixels(frame), project.case.scene(frame)
    value = next((_value_of(target.label_class, project.classes) for target in task.targets.values()), None) or 0
    try:
        if isinstance(task.clicks, TreeClicks):
            return {1: project.tree_candidate(task.clicks, frame, monitor, value)}
        if task.clicks is not None:
            return {1: project.trace_candidate(task.clicks, frame, monitor, value)}
        model = project.model_for("masks", value)
        segmenter = Segmenter(*pixels, model=unpacked(model), **task.settings)
        own = task.all_prompts(project.image.shape, partial(segmenter.deepen, monitor=monitor))
        prompts = watch([Occupied(project.labels(frame, _label_set(project, task))), *own])
        result = segmenter.solve(prompts, monitor)
        return Candidate.each(scene, prompts, Settings(**task.settings), result, digest_of_model(model))
    except InputError as error:
        return str(error)


def accept_task(
    project: Project, task: Task, found: Mapping[int, Candidate] | str, ids: Mapping[int, int] | None = None
) -> list[str]:
    """Add what `solve_task` found to the task's objects, and return the problems.

    `ids` has the id to use for each that the task asks for, if that is another.
    """
    if isinstance(found, str):
        return [f"{task.where}: {found}"]
    problems, frame, label_set = [], _frame(project, task), _label_set(project, task)
    for label, target in task.targets.items():
        id, candidate = (ids or {}).get(target.id, target.id), found.get(label, Candidate())
        mask = candidate.steps[0].mask if candidate.steps else Mask()
        if id in project and project.set_of(id) != label_set:
            problems.append(f"{task.where}: The id {id} is used in another label set. Give each object its own.")
        elif mask - project.occupied(frame, mask, label_set):
            trees = candidate.trees and (*_trees_kept(project, id, task, candidate.trees[0]), *candidate.trees)
            value = _value_of(target.label_class, project.classes)
            project.accept([replace(candidate, id=id, name=target.name, trees=trees)], frame, value, label_set)
        elif id not in project:
            problems.append(f"{task.where}: No object was found there, or all of it lies in earlier objects.")
    return problems


def tasks_like(project: Project, task: Task, count: int, monitor: Monitor | None = None) -> list[Task]:
    """Tasks for up to `count` further objects like the first of this task, which has been accepted."""
    frame, target = _frame(project, task), next(iter(task.targets.values()))
    if not (mask := project.mask(target.id, frame)):
        return []
    example = Outline(mask.crop(mask.region), corners(mask.region)[0])
    occupied = Occupied(project.labels(frame, _label_set(project, task)))
    matches = Segmenter(*project.case.pixels(frame), **task.settings).find_similar(example, occupied, monitor)
    return [
        replace(
            task,
            where=f"The match of likeness {match.likeness:.2f}",
            prompts=[*match.prompts],
            flats=[],
            targets={1: target._replace(id=id, name="")},
        )
        for id, match in enumerate(matches[:count], project.next_id)
    ]


def _trees_kept(project: Project, id: int, task: Task, new: Tree) -> list[Tree]:
    """The object's trees, but for the one that the new tree continues, and so holds already."""
    trees = list(project.record(id).trees) if id in project else []
    rivals = [tree for tree in trees if tree.frame == new.frame]
    if rivals and isinstance(task.clicks, TreeClicks) and task.clicks.base is not None:
        trees.remove(min(rivals, key=lambda tree: np.linalg.norm(tree.points[tree.root] - new.points[new.root])))
    return trees


def _frame(project: Project, task: Task) -> Frame:
    return (task.time,) * len(project.image.frames)


def _label_set(project: Project, task: Task) -> int:
    return project.find_set(task.label_set or 0)


def _value_of(name: str, classes: Sequence[LabelClass]) -> int | None:
    """Of the class with this name, or else with this value."""
    by_name = [own.value for own in classes if own.name.casefold() == " ".join(name.split()).casefold()]
    by_value = [own.value for own in classes if name.isdecimal() and own.value == int(name)]
    return next(iter(by_name + by_value), None)
