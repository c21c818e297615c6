"""Solving one task, here or on a worker, and keeping its objects."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from ..errors import InputError
from ..grid import Array, Region, Sliceable, corners
from ..io.project import Cut, Mask, Project, Record, Step, Traced, watch
from ..io.project.records import Frame
from ..io.prompt_shapes import enclose
from ..io.swc import Tree
from ..monitor import Monitor
from ..prompts import Occupied, Outline, Prior, Prompt
from ..segmenter import Segmenter
from ..settings import Settings
from ..tracing.centreline import smoothed
from ..tracing.tracer import trace
from .source import Source, open_image, scene_of
from .tasks import Target, Task


@dataclass
class Attempt:
    """A step for each label of the result, or else a problem. `read` is where other objects were looked for."""

    steps: dict[int, Step] = field(default_factory=dict)
    problem: str | None = None
    read: list[Region] = field(default_factory=list)


@dataclass(frozen=True)
class _Logged:
    array: Sliceable
    regions: list[Region]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    def __getitem__(self, region: Region) -> Array:
        self.regions.append(region)
        return np.asarray(self.array[region])


def frame_of(task: Task, project: Project) -> Frame:
    return (task.time,) * len(project.image.frames)


def solve(source: Source, task: Task, others: Sliceable, monitor: Monitor | None = None) -> Attempt:
    """`others` are the objects so far, which keep their voxels as they do in the viewer."""
    (pixels, spacing, channel_axis), scene = open_image(source).frame(task.time), scene_of(source, task.time)
    attempt = Attempt()
    try:
        if task.clicks is not None:
            traced = trace(pixels, task.clicks, spacing, channel_axis, monitor=monitor)
            return Attempt({1: Traced.of(scene, task.clicks, traced)})
        segmenter, settings = Segmenter(pixels, spacing, channel_axis, **task.settings), Settings(**task.settings)
        prompts: list[Prompt] = [Occupied(_Logged(others, attempt.read))]
        if task.prior is not None:
            prior = open_image(Source(task.prior, run=source.run))
            prompts.append(Prior(prior.frame(task.time if prior.time_points > 1 else 0).pixels))
        prompts = watch([*prompts, *prompts_of(task, segmenter, others.shape, monitor)])
        result = segmenter.solve(prompts, monitor)
        attempt.steps = {label: Cut.of(scene, prompts, settings, result, label) for label in task.targets}
    except InputError as error:
        attempt.problem = str(error)
    return attempt


def prompts_of(task: Task, segmenter: Segmenter, shape: tuple[int, ...], monitor: Monitor | None) -> list[Prompt]:
    """The task's parts, with a depth for the flat shapes in a volume."""
    deepen, most_voxels = partial(segmenter.deepen, monitor=monitor), Settings(**task.settings).max_megavoxels * 1e6
    return [enclose(part, shape, deepen, most_voxels)[0] if isinstance(part, list) else part for part in task.parts]


def tasks_like(source: Source, task: Task, project: Project, count: int, monitor: Monitor) -> list[Task]:
    """Tasks for up to `count` further objects like the first of this task, which has been kept."""
    frame, id = frame_of(task, project), next(iter(task.targets.values())).id
    if not (mask := project.masks(id).get(frame) if id in project else None):
        return []
    example = Outline(mask.crop(mask.region), corners(mask.region)[0])
    segmenter = Segmenter(*open_image(source).frame(task.time), **task.settings)
    matches = segmenter.find_similar(example, Occupied(project.labels(frame)), monitor)[:count]
    return [
        replace(task, where=f"The match of likeness {m.likeness:.2f}", parts=[*m.prompts], targets={1: Target(new)})
        for new, m in enumerate(matches, max(project.names()) + 1)
    ]


def keep(project: Project, task: Task, attempt: Attempt) -> list[str]:
    """Add the objects that were found, and return the problems."""
    problems, frame = [attempt.problem] if attempt.problem else [], frame_of(task, project)
    for label, step in attempt.steps.items():
        id, name = task.targets[label]
        record = project.record(id) if id in project else Record(id, name, frame)
        trees = (_tree(step, frame),) if isinstance(step, Traced) else ()
        free = step.mask - project.occupied(frame, step.mask)
        if not free and id not in project:
            problems.append("No object was found there, or all of it lies in earlier objects.")
            continue
        whole = project.masks(id).get(frame, Mask()) | free
        if record.frame == frame:
            project.put(replace(record, steps=(*record.steps, step), trees=record.trees + trees), whole)
        else:
            problems.append(f"The label {id} is also used at another time point. Give each object its own.")
    return [f"{task.where}: {problem}" for problem in problems]


def _tree(step: Traced, frame: Frame) -> Tree:
    count, radii = len(step.path), step.radii / step.scene.spacing[-1]
    return Tree(smoothed(step.path), radii, np.arange(count) - 1, np.zeros(count, int), frame)
