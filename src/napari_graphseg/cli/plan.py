"""From options and files of prompts to tasks."""

import itertools
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, get_args

import numpy as np

from ..errors import InputError
from ..grid import Array
from ..io.images import Image, read_image
from ..io.labels import ids_in
from ..io.project import SUFFIX, Project, Traced
from ..io.project.codec import encode
from ..io.prompt_csv import Drawing, read_drawings
from ..io.prompt_shapes import flatten, rasterise
from ..prompts import Box, Connect, Occupied, Prior, Prompt, Reading, Seeds, Template
from .gather import BACKGROUND_LABELS, Item, gather, target_of
from .tasks import Target, Task

Point = tuple[float, ...]

_ENCLOSING = ("rectangle", "ellipse", "polygon")
_JSON_PROMPTS = {kind.__name__.lower(): kind for kind in get_args(Prompt) if kind not in (Occupied, Prior)}


@dataclass(frozen=True)
class Wishes:
    """What the options ask of one image."""

    files: Sequence[Path]
    is_trace: bool
    time: int | None
    settings: dict[str, Any] = field(default_factory=dict)
    boxes: Sequence[tuple[Point, ...]] = ()
    clicks: Sequence[Point] = ()
    background: Sequence[Point] = ()
    connects: Sequence[Point] = ()
    as_one: bool = False
    prior: Path | None = None
    template: Path | None = None
    reading: int | None = None


def plan(wishes: Wishes, image: Image) -> list[Task]:
    """In the order in which they are solved, each with the ids of its objects."""
    tasks: list[Task] = []
    drawn: list[tuple[int, Drawing]] = []
    for path in wishes.files:
        if path.suffix.lower() == SUFFIX:
            tasks += _from_project(path, image)
        elif path.suffix.lower() == ".json":
            tasks += _from_json(path, chosen_time(wishes.time, image), wishes.is_trace)
        else:
            drawn += [_in_space(drawing, image, wishes.time) for drawing in read_drawings(path)]
    for label, option, points in (("", "--click", wishes.clicks), ("0", "--background", wishes.background)):
        for point in points:
            where = _checked(option, point, image)
            drawn.append((chosen_time(wishes.time, image), Drawing("click", np.array([point]), label, where)))
    if wishes.is_trace:
        tasks += _traces(drawn)
    else:
        items = [*_options(wishes, image), *(_item(time, drawing, image) for time, drawing in drawn)]
        tasks += gather(items, wishes.as_one)
    if not tasks and wishes.prior:
        tasks.append(Task("--prior", chosen_time(wishes.time, image)))
    if not tasks:
        needed = "--click twice or more" if wishes.is_trace else "--box, --click"
        raise InputError(f"Nothing marks an object. Give {needed}, or a file of them with --prompts.")
    _number(tasks)
    last: list[Prompt] = [_template(wishes.template)] if wishes.template else []
    last += [Reading(wishes.reading)] if wishes.reading else []
    return [replace(t, parts=t.parts + last, settings=t.settings | wishes.settings, prior=wishes.prior) for t in tasks]


def _template(path: Path) -> Template:
    ids = ids_in(read_image(path)).squeeze()
    if (count := np.count_nonzero(np.unique(ids))) != 1:
        raise InputError(f"The template {path.name} holds {count} objects. Give the mask of one.")
    return Template(ids)


def _number(tasks: list[Task]) -> None:
    taken = {target.id for task in tasks for target in task.targets.values()}
    free = (id for id in itertools.count(1) if id not in taken)
    for task in tasks:
        task.targets = {label: Target(id or next(free), name) for label, (id, name) in task.targets.items()}


def chosen_time(time: int | None, image: Image) -> int:
    if (time is None and image.time_points > 1) or (time or 0) not in range(image.time_points):
        raise InputError(
            f"{image.name} has {image.time_points} time point(s). Give --time, from 0 to {image.time_points - 1}."
        )
    return time or 0


def _checked(option: str, point: Point, image: Image) -> str:
    where = f"{option} {','.join(f'{number:g}' for number in point)}"
    if len(point) != len(image.spatial_axes):
        form = ",".join(image.spatial_axes.lower())
        raise InputError(f"{where} must be {form}, since {image.name} has the spatial shape {image.spatial_shape}.")
    return where


def _options(wishes: Wishes, image: Image) -> Iterator[Item]:
    for start, stop in wishes.boxes:
        yield Item(_checked("--box", start, image), chosen_time(wishes.time, image), "", Box(start, stop))
    for point in wishes.connects:
        yield Item(_checked("--connect", point, image), chosen_time(wishes.time, image), "", Connect(point))


def _in_space(drawing: Drawing, image: Image, time: int | None) -> tuple[int, Drawing]:
    """A layer has the image's axes, with or without its channels, or only the spatial ones."""
    count, shown = drawing.vertices.shape[1], image.axes.replace("S", "")
    layouts = [axes for axes in (image.spatial_axes, shown.replace("C", ""), shown) if len(axes) == count]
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


def _item(time: int, drawing: Drawing, image: Image) -> Item:
    kind, vertices, label, where = drawing
    shape, is_background = image.spatial_shape, label.lower() in BACKGROUND_LABELS
    try:
        if (np.abs(vertices) > 16 * max(shape)).any():
            raise InputError(f"That {kind} reaches far outside the image.")
        if kind not in _ENCLOSING:
            return Item(where, time, label, Seeds(rasterise(kind, vertices, shape), int(not is_background)))
        if is_background:
            raise InputError(f"A {kind} encloses an object, so it cannot be background. Use a point or a path.")
        return Item(where, time, label, flatten(kind, vertices, shape))
    except InputError as error:
        raise InputError(f"{where}: {error} Coordinates are voxels of {image.name}, of shape {shape}.") from error


def _traces(drawn: list[tuple[int, Drawing]]) -> list[Task]:
    filaments: dict[object, list[tuple[int, Drawing]]] = defaultdict(list)
    for number, (time, drawing) in enumerate(drawn):
        if drawing.kind in _ENCLOSING:
            raise InputError(f"{drawing.where} is a {drawing.kind}, which cannot be traced. Draw a path or points.")
        filaments[(time, drawing.label) if drawing.kind == "click" else number].append((time, drawing))
    tasks = []
    for members in filaments.values():
        time, first = members[0]
        clicks: Array = np.concatenate([drawing.vertices for _, drawing in members])
        tasks.append(Task(first.where, time, clicks=clicks, targets={1: target_of(first.label)}))
    return tasks


def _from_json(path: Path, time: int, is_trace: bool) -> Iterator[Task]:
    try:
        objects = json.loads(path.read_bytes())
        listed = [
            [_JSON_PROMPTS[kind.lower()](**given) for prompt in prompts for kind, given in prompt.items()]
            for prompts in objects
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


def _from_project(path: Path, image: Image) -> list[Task]:
    tasks: dict[str, Task] = {}
    with Project(path) as project:
        if project.image.shape != image.spatial_shape:
            raise InputError(
                f"The prompts of {path.name} are for a shape of {project.image.shape}, "
                f"but {image.name} has {image.spatial_shape}."
            )
        for record in map(project.record, project.names()):
            where, target = f"Object {record.id} of {path.name}", Target(record.id, record.name)
            time = chosen_time(sum(record.frame), image)
            for step in record.steps:
                if isinstance(step, Traced):
                    task, label = Task(where, time, clicks=step.clicks, targets={}), 1
                else:
                    parts: list[Any] = [prompt for prompt in step.prompts if not isinstance(prompt, Occupied)]
                    task, label = Task(where, time, parts, targets={}, settings=step.settings), step.label
                # Objects that were solved together share their prompts, as do the halves of a split.
                key = encode((time, task.parts, task.clicks, task.settings))[0]
                tasks.setdefault(key, task).targets.setdefault(label, target)
    return list(tasks.values())
