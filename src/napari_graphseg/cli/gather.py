"""Sharing out shapes and clicks among objects."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from ..errors import InputError
from ..grid import Array, corners
from ..io.prompt_shapes import Flat, group
from ..prompts import MAX_LABEL, Box, Connect, Seeds
from .tasks import Part, Target, Task, bounds_of

BACKGROUND_LABELS = ("0", "background", "bg")


class Item(NamedTuple):
    """One shape or click. Items with the same `label` mark one object."""

    where: str
    time: int
    label: str
    mark: Flat | Box | Seeds | Connect


def target_of(label: str) -> Target:
    return Target(int(label)) if label.isdecimal() and len(label) < len(str(MAX_LABEL)) else Target(0, label)


def gather(items: Iterable[Item], as_one: bool) -> Iterator[Task]:
    for _, of_frame in itertools.groupby(sorted(items, key=lambda item: item.time), lambda item: item.time):
        together = list(of_frame)
        if as_one:
            yield _task(together, "")
        else:
            yield from _share_out(together)


def _share_out(items: list[Item]) -> list[Task]:
    labelled: dict[str, list[Item]] = defaultdict(list)
    fences, clicks, others = [], [], []
    for item in items:
        if isinstance(item.mark, Connect) or (isinstance(item.mark, Seeds) and item.mark.label == 0):
            others.append(item)
        elif item.label:
            labelled[item.label].append(item)
        elif isinstance(item.mark, Seeds):
            clicks.append(item)
        else:
            fences.append(item)
    tasks = [_task(members, label) for label, members in labelled.items()]
    tasks += [_task(members, "") for members in _by_object(fences)]
    bounds = _bounds(tasks)
    for item in clicks:
        holder = _nearest(bounds, item, only_inside=True)
        if holder is None:
            tasks.append(_task([item], ""))
        else:
            tasks[holder].parts.append(item.mark)  # type: ignore[arg-type]
    bounds = _bounds(tasks)
    for item in others:
        if (holder := _nearest(bounds, item, only_inside=False)) is None:
            raise InputError(f"{item.where} has no object to belong to. Add a box or a click on the object.")
        tasks[holder].parts.append(item.mark)  # type: ignore[arg-type]
    return tasks


def _by_object(fences: list[Item]) -> list[list[Item]]:
    """Shapes in a volume show one object if they lie over each other, or cross. Neighbours merely overlap."""
    flats = {at: f.mark for at, f in enumerate(fences) if isinstance(f.mark, Flat) and f.mark.axis is not None}
    places, axes = np.array(list(flats)), np.array([flat.axis for flat in flats.values()])
    starts, stops = np.reshape([corners(flat.region) for flat in flats.values()], (-1, 2, 3)).swapaxes(0, 1)
    middles, objects = (starts + stops) / 2, DisjointSet(range(len(fences)))
    for place, axis, start, stop, middle in zip(places, axes, starts, stops, middles, strict=True):
        is_central = (start < middles) & (middles < stop) & (starts < middle) & (middle < stops)
        is_met = (start < stops) & (starts < stop)
        is_across = (np.arange(3) == axis) | (np.arange(3) == axes[:, None])
        # Parallel shapes must lie on different slices, and the others must meet.
        is_same = np.where(is_across, is_met != (axes == axis)[:, None], is_central).all(axis=1)
        for other in places[is_same].tolist():
            objects.merge(int(place), other)
    return [[fences[place] for place in members] for members in sorted(map(sorted, objects.subsets()))]


def _task(items: list[Item], label: str) -> Task:
    flats = [item.mark for item in items if isinstance(item.mark, Flat)]
    parts: list[Part] = [*group(flats), *(item.mark for item in items if not isinstance(item.mark, Flat))]
    return Task(items[0].where, items[0].time, parts, targets={1: target_of(label)})


def _bounds(tasks: list[Task]) -> Array:
    return np.array([bounds_of(task.parts) for task in tasks])


def _nearest(bounds: Array, item: Item, only_inside: bool) -> int | None:
    """Of several boxes that are as near, the one whose middle is nearest."""
    if not len(bounds):
        return None
    point = item.mark.points.mean(axis=0) if isinstance(item.mark, Seeds) else item.mark.a  # type: ignore[union-attr]
    outside = np.square(np.clip(point, bounds[:, 0], bounds[:, 1]) - point).sum(axis=1)
    nearest = np.flatnonzero(outside == outside.min())
    best = int(nearest[np.square(bounds[nearest].mean(axis=1) - point).sum(axis=1).argmin()])
    return None if only_inside and outside[best] else best
