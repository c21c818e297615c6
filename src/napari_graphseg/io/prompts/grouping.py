"""Grouping loose shapes and clicks into the prompts of objects."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ...errors import InputError
from ...grid import Array, corners
from ...prompts import MAX_LABEL, Box, Connect, Prior, Prompt, Seeds
from ...settings import Settings
from ...tracing.growth import TreeClicks
from .shapes import Flat, enclose, group


class Target(NamedTuple):
    """The object that a label of a result becomes. An id of 0 is yet to be chosen."""

    id: int = 0
    name: str = ""
    label_class: str = ""


@dataclass(eq=False)
class Task:
    """One cut of `flats` and `prompts`, or one trace or tree from `clicks`. `where` names it in messages.

    `targets` has the object for each label of the result. An empty `label_set` is the lowest.
    """

    where: str
    time: int
    prompts: list[Prompt] = field(default_factory=list)
    flats: list[Flat] = field(default_factory=list)
    clicks: Array | TreeClicks | None = None
    targets: dict[int, Target] = field(default_factory=lambda: {1: Target()})
    settings: dict[str, Any] = field(default_factory=dict)
    label_set: str = ""
    prior: Prior | None = None

    def all_prompts(self, shape: Sequence[int], deepen: Callable[[Box, int], Box]) -> list[Prompt]:
        """With the prior and the flat shapes, to which `deepen` gives a depth in a volume."""
        most_voxels = Settings(**self.settings).max_megavoxels * 1e6
        enclosures = [enclose(members, shape, deepen, most_voxels)[0] for members in group(self.flats)]
        return [*([self.prior] if self.prior else []), *enclosures, *self.prompts]


@dataclass(frozen=True, eq=False)
class LoosePrompt:
    """A shape or a click whose object is not yet known. Those with the same `label` mark one object."""

    where: str
    time: int
    prompt: Flat | Box | Seeds | Connect
    label: str = ""
    label_class: str = ""

    @property
    def marks_object(self) -> bool:
        return self.prompt.label != 0 if isinstance(self.prompt, Seeds) else not isinstance(self.prompt, Connect)


def target_of(label: str, classes: Sequence[str], where: str) -> Target:
    """A number is the object's id, and other text its name. Of `classes`, those that are not empty must agree."""
    named = list({name.casefold(): name for name in classes if name}.values())
    if len(named) > 1:
        raise InputError(
            f"{where} begins an object with the classes {named[0]} and {named[1]}. "
            "Give it one class, or keep two objects apart with a column label."
        )
    label_class, is_id = "".join(named), label.isdecimal() and len(label) < len(str(MAX_LABEL))
    return Target(int(label), "", label_class) if is_id else Target(0, label, label_class)


def group_prompts(prompts: Sequence[LoosePrompt], as_one: bool = False) -> list[Task]:
    """A task for each object and time point, whose prompts keep their order, so that the later of two wins.

    Shapes are objects as `prompt_shapes.group` says. A click marks the object whose box it lies in, or else one of its
    own. Background and connections go to the nearest object.
    """
    frames, places = defaultdict(list), {loose: place for place, loose in enumerate(prompts)}
    for loose in prompts:
        frames[loose.time].append(loose)
    tasks = []
    for time in sorted(frames):
        for members in [frames[time]] if as_one else _objects(frames[time]):
            first, classes = members[0], [loose.label_class for loose in members if loose.marks_object]
            target = target_of("" if as_one else first.label, classes, first.where)
            given = [loose.prompt for loose in sorted(members, key=places.__getitem__)]
            task = Task(first.where, time, flats=[own for own in given if isinstance(own, Flat)], targets={1: target})
            tasks.append(replace(task, prompts=[own for own in given if not isinstance(own, Flat)]))
    return tasks


def _objects(prompts: list[LoosePrompt]) -> list[list[LoosePrompt]]:
    """The prompts of each object in one frame, led by the one that began it."""
    labelled, boxes, flats, clicks = defaultdict(list), [], {}, []
    for loose in (own for own in prompts if own.marks_object):
        if loose.label:
            labelled[loose.label].append(loose)
        elif isinstance(loose.prompt, Flat):
            flats[loose.prompt] = loose
        elif isinstance(loose.prompt, Box):
            boxes.append([loose])
        else:
            clicks.append(loose)
    places = {flat: place for place, flat in enumerate(flats)}
    shapes = sorted(group(list(flats)), key=lambda members: places[members[0]])
    objects = [*labelled.values(), *boxes, *([flats[flat] for flat in members] for members in shapes)]
    bounds = _bounds(objects)
    for loose in clicks:
        nearest, is_inside = _nearest(bounds, loose) if len(bounds) else (0, False)
        if is_inside:
            objects[nearest].append(loose)
        else:
            objects.append([loose])
    bounds = _bounds(objects)
    for loose in (own for own in prompts if not own.marks_object):
        if not objects:
            raise InputError(f"{loose.where} has no object to belong to. Add a box or a click on the object.")
        objects[_nearest(bounds, loose)[0]].append(loose)
    return objects


def _voxels(prompt: Flat | Box | Seeds | Connect) -> Array:
    """(n, ndim). Of a shape, the first and the last voxel of its box."""
    if isinstance(prompt, Seeds):
        return prompt.points
    if isinstance(prompt, Connect):
        return np.array([prompt.a])
    start, stop = corners(prompt.region) if isinstance(prompt, Flat) else (prompt.start, prompt.stop)
    return np.array([start, np.subtract(stop, 1)])


def _bounds(objects: list[list[LoosePrompt]]) -> Array:
    """(n, 2, ndim): the first and the last voxel of the box around each object's prompts."""
    voxels = (np.concatenate([_voxels(loose.prompt) for loose in members]) for members in objects)
    return np.array([(own.min(axis=0), own.max(axis=0)) for own in voxels])


def _nearest(bounds: Array, loose: LoosePrompt) -> tuple[int, bool]:
    """The nearest box, and whether it holds the prompt. Of several as near, the one whose middle is nearest."""
    point = _voxels(loose.prompt).mean(axis=0)
    outside = np.square(np.clip(point, bounds[:, 0], bounds[:, 1]) - point).sum(axis=1)
    nearest = np.flatnonzero(outside == outside.min())
    best = int(nearest[np.square(bounds[nearest].mean(axis=1) - point).sum(axis=1).argmin()])
    return best, not outside[best]
