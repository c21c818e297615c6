"""From prompts in files, or given one by one, to the tasks that make an image's objects."""

import itertools
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

import numpy as np
from scipy.ndimage import find_objects

from ....errors import InputError
from ....grid import corners, enclosing, region_around
from ....prompts import Box, Connect, Occupied, Prior, Prompt, Reading, Seeds, Template
from ....tracing.growth import TreeClicks
from ...arrays.blocks import blocks
from ...classes import LabelClass
from ...image import Image
from ...labels.label_image import read_ids
from ...prompts.grouping import LoosePrompt, Target, Task, group_prompts, target_of
from ...prompts.napari_csv import Drawing, read_drawings
from ...prompts.shapes import flatten, rasterise
from ..codec import encode
from ..interactive.marks import ENCLOSING
from ..project import Project
from ..records.excerpts import SelectedLabels
from ..records.image import ImageInfo
from ..records.objects import Cut, Step
from ..storage.database import SUFFIX

BACKGROUND_LABELS = ("0", "background", "bg")
PRIOR_MARGIN = 8  # Voxels around an object of a prior, in which it is refined.
_JSON_PROMPTS = {kind.__name__.lower(): kind for kind in get_args(Prompt) if kind not in (Occupied, Prior)}


@dataclass(frozen=True)
class Prompting:
    """The prompts for one image, and what holds for all of them.

    Attributes:
        files: CSV files of napari's layers, JSON files and projects.
        drawings: what follows the files. Their kind may also be "box", with its two corners, or "connect".
        is_tree: whether the points of a trace are a root and its tips. A lone root has its arbor proposed.
        time: for the prompts that name no time point.
        as_one: whether all drawings, with those of CSV files, mark one object.
        label_class, label_set: for the objects that have none of their own.
    """

    files: Sequence[Path] = ()
    drawings: Sequence[Drawing] = ()
    is_trace: bool = False
    is_tree: bool = False
    keep_doubtful: bool = True
    time: int | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    as_one: bool = False
    prior: Image | None = None
    template: Image | None = None
    reading: int | None = None
    label_class: str = ""
    label_set: str = ""


@dataclass
class TaskPlan:
    """`tasks` are in the order in which they are solved. `problems` and `notes` tell of what was left out."""

    tasks: list[Task] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def make_plan(prompting: Prompting, image: Image) -> TaskPlan:
    """Each object has the id that its prompts ask for, or else the lowest that none does."""
    plan, drawn = TaskPlan(), list[tuple[int, Drawing]]()
    for path in prompting.files:
        if path.suffix.lower() == SUFFIX:
            _add_project(plan, path, image)
        elif path.suffix.lower() == ".json":
            plan.tasks += _from_json(path, chosen_time(prompting.time, image), prompting.is_trace)
        else:
            drawn += [_in_space(drawing, image, prompting.time) for drawing in read_drawings(path)]
    for drawing in prompting.drawings:
        if "Z" in image.single_axes.values() and drawing.vertices.shape[1] == 3:
            drawing = drawing._replace(vertices=drawing.vertices[:, 1:])
        if drawing.vertices.shape[1] != len(image.spatial_axes):
            form, shape = ",".join(image.spatial_axes.lower()), image.spatial_shape
            raise InputError(f"{drawing.where} must be {form}, since {image.name} has the spatial shape {shape}.")
        drawn.append((chosen_time(prompting.time, image), drawing))
    if prompting.is_trace:
        plan.tasks += _traces(drawn)
    else:
        plan.tasks += group_prompts([_loose(time, drawing, image) for time, drawing in drawn], prompting.as_one)
    if prompting.prior is not None:
        for task in plan.tasks:
            task.prior = Prior(_prior_at(prompting.prior, task.time))
        plan.tasks = plan.tasks or _from_prior(prompting.prior, image, chosen_time(prompting.time, image))
    if not plan.tasks:
        needed = "--click twice or more" if prompting.is_trace else "--box, --click"
        needed = "--click for the root" if prompting.is_tree else needed
        advice = " ".join(plan.problems) or f"Give {needed}, or a file of them with --prompts."
        raise InputError(f"Nothing marks an object. {advice}")
    last: list[Prompt] = [_template(prompting.template)] if prompting.template else []
    last += [Reading(prompting.reading)] if prompting.reading else []
    taken = {target.id for task in plan.tasks for target in task.targets.values()}
    free = (id for id in itertools.count(1) if id not in taken)
    for task in plan.tasks:
        if prompting.is_tree and isinstance(points := task.clicks, np.ndarray):
            task.clicks = TreeClicks.of(points[0], points[1:] if len(points) > 1 else None, prompting.keep_doubtful)
        task.prompts += last
        task.settings = task.settings | prompting.settings
        task.label_set = task.label_set or prompting.label_set
        for label, (id, name, label_class) in task.targets.items():
            task.targets[label] = Target(id or next(free), name, label_class or prompting.label_class)
    return plan


def classes_in(path: Path) -> list[LabelClass | str]:
    """The classes of a project, or the names of those that a CSV file has."""
    if path.suffix.lower() == SUFFIX:
        with Project(path) as project:
            return list(project.classes)
    drawings = [] if path.suffix.lower() == ".json" else read_drawings(path)
    return [own.label_class for own in drawings if own.label_class and own.label.lower() not in BACKGROUND_LABELS]


def chosen_time(time: int | None, image: Image) -> int:
    if (time is None and image.time_points > 1) or (time or 0) not in range(image.time_points):
        raise InputError(
            f"{image.name} has {image.time_points} time point(s). Give --time, from 0 to {image.time_points - 1}."
        )
    return time or 0


def _template(image: Image) -> Template:
    ids = read_ids(image).squeeze()
    if (count := np.count_nonzero(np.unique(ids))) != 1:
        raise InputError(f"The template {image.name} holds {count} objects. Give the mask of one.")
    return Template(ids)


def _in_space(drawing: Drawing, image: Image, time: int | None) -> tuple[int, Drawing]:
    """A layer has the image's axes, with or without its channels, or only the spatial ones."""
    count, shown = drawing.vertices.shape[1], image.axes.replace("S", "")
    filed = image.unsqueezed().axes.replace("S", "")
    known = (image.spatial_axes, shown.replace("C", ""), shown, filed.replace("C", ""), filed)
    layouts = [axes for axes in known if len(axes) == count]
    if not layouts:
        raise InputError(
            f"{drawing.where} has {count} coordinates, but {image.name} has the axes {shown}. "
            "Draw the prompts in a layer with as many axes as the image."
        )
    if "T" in (axes := layouts[0]):
        times = np.unique(np.rint(drawing.vertices[:, axes.index("T")]))
        if len(times) > 1 or not 0 <= times[0] < image.time_points:
            raise InputError(f"{drawing.where} must lie in one time point from 0 to {image.time_points - 1}.")
        time = int(times[0])
    space = [axes.index(letter) for letter in image.spatial_axes]
    return chosen_time(time, image), drawing._replace(vertices=drawing.vertices[:, space])


def _loose(time: int, drawing: Drawing, image: Image) -> LoosePrompt:
    kind, vertices, label, where, label_class = drawing
    if kind in ("box", "connect"):
        return LoosePrompt(where, time, Box(vertices[0], vertices[1]) if kind == "box" else Connect(vertices[0]))
    shape, is_background = image.spatial_shape, label.lower() in BACKGROUND_LABELS
    try:
        if (np.abs(vertices) > 16 * max(shape)).any():
            raise InputError(f"That {kind} reaches far outside the image.")
        if kind not in ENCLOSING:
            seeds = Seeds(rasterise(kind, vertices, shape), int(not is_background))
            return LoosePrompt(where, time, seeds, label, label_class)
        if is_background:
            raise InputError(f"A {kind} encloses an object, so it cannot be background. Use a point or a path.")
        return LoosePrompt(where, time, flatten(kind, vertices, shape), label, label_class)
    except InputError as error:
        raise InputError(f"{where}: {error} Coordinates are voxels of {image.name}, of shape {shape}.") from error


def _traces(drawn: list[tuple[int, Drawing]]) -> Iterator[Task]:
    filaments: dict[tuple[int, int | str], list[Drawing]] = defaultdict(list)
    for number, (time, drawing) in enumerate(drawn):
        if drawing.kind in ENCLOSING:
            raise InputError(f"{drawing.where} is a {drawing.kind}, which cannot be traced. Draw a path or points.")
        filaments[time, drawing.label if drawing.kind == "click" else number].append(drawing)
    for (time, _), members in filaments.items():
        first, clicks = members[0], np.concatenate([drawing.vertices for drawing in members])
        target = target_of(first.label, [drawing.label_class for drawing in members], first.where)
        yield Task(first.where, time, clicks=clicks, targets={1: target})


def _from_json(path: Path, time: int, is_trace: bool) -> Iterator[Task]:
    try:
        listed = [
            [_JSON_PROMPTS[kind.lower()](**given) for prompt in prompts for kind, given in prompt.items()]
            for prompts in json.loads(path.read_bytes())
        ]
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise InputError(
            f"{path.name} cannot be used: {error}. It must hold a list of prompts for each object, such as "
            f'[[{{"box": {{"start": [1, 2], "stop": [9, 9]}}}}]]. The kinds are {", ".join(_JSON_PROMPTS)}.'
        ) from error
    for number, prompts in enumerate(listed, 1):
        where = f"Entry {number} of {path.name}"
        if not is_trace:
            labels = sorted({getattr(prompt, "label", None) or 0 for prompt in prompts} - {0}) or [1]
            yield Task(where, time, prompts, targets=dict.fromkeys(labels, Target()))
        elif len(prompts) == 1 and isinstance(prompts[0], Seeds):
            yield Task(where, time, clicks=prompts[0].points)
        else:
            raise InputError(f"{where} cannot be traced. Give a filament's clicks as the points of one seeds prompt.")


def _add_project(plan: TaskPlan, path: Path, image: Image) -> None:
    with Project(path) as project:
        info, sets, classes = project.image, project.label_sets, {own.value: own.name for own in project.classes}
        records = sorted(map(project.record, project.names()), key=lambda record: record.label_set)
        left = [own.id for own in records if {*project.frames_of(own.id)} - {at.frame for at in own.by_frame}]
    if info.shape != image.spatial_shape:
        raise InputError(
            f"The prompts of {path.name} are for a shape of {info.shape}, but {image.name} has {image.spatial_shape}."
        )
    if left:
        plan.notes.append(f"What was painted or followed of {len(left):,} objects of {path.name} has no prompts.")
    tasks: dict[str, Task] = {}
    for record in (own for whole in records for own in whole.by_frame):
        where, time = f"Object {record.id} of {path.name}", chosen_time(info.time_of(record.frame), image)
        target = Target(record.id, record.name, classes.get(record.label_class, ""))
        for step in record.steps:
            if _is_of_another_level(step, info):
                plan.problems.append(f"{where} was made on another level of the pyramid, so its prompts do not fit.")
                continue
            task = Task(where, time, targets={}, label_set=sets[record.label_set])
            if not isinstance(step, Cut):
                task.clicks, label = step.clicks, 1
            else:
                task.prompts = [prompt for prompt in step.prompts if not isinstance(prompt, Occupied)]
                task.settings, label = step.settings, step.label
            # Objects that were solved together share their prompts, as do the halves of a split.
            key = encode((time, task.prompts, task.clicks, task.settings, task.label_set))[0]
            tasks.setdefault(key, task).targets.setdefault(label, target)
    plan.tasks += tasks.values()


def _is_of_another_level(step: Step, info: ImageInfo) -> bool:
    for prompt in step.prompts if isinstance(step, Cut) else ():
        if isinstance(prompt, Occupied):
            return tuple(prompt.labels.shape) != info.shape
    return step.scene.spacing != info.scene.spacing and not set(step.scene.channels) & set(info.scene.channels)


def _prior_at(prior: Image, time: int) -> Any:
    return prior.frame(time if prior.time_points > 1 else 0).pixels


def _from_prior(prior: Image, image: Image, time: int) -> list[Task]:
    """A task for each id of labels. Probabilities are one object."""
    from ....terms.prior import check_labels  # Slow to import.

    labels, shape = _prior_at(prior, time), image.spatial_shape
    if tuple(labels.shape) != shape:
        raise InputError(f"The prior {prior.name} has shape {tuple(labels.shape)}, but {image.name} has {shape}.")
    parts = defaultdict(list)
    for region, values in blocks(labels) if np.dtype(labels.dtype).kind in "biu" else ():
        check_labels(values)
        ids, ranks = np.unique(values, return_inverse=True)
        for id, crop in zip(ids.tolist(), find_objects(ranks.reshape(values.shape) + 1), strict=True):
            if id > 0:
                start, stop = np.add(corners(crop), corners(region)[0])
                parts[int(id)].append(region_around(start, stop, PRIOR_MARGIN, shape))
    tasks = []
    for id in sorted(parts):
        prompts: list[Prompt] = [Prior(SelectedLabels(labels, id)), Box(*corners(enclosing(parts[id])))]
        tasks.append(Task(f"Object {id} of {prior.name}", time, prompts, targets={1: Target(id)}))
    return tasks or [Task("--prior", time, prior=Prior(labels))]
