"""Which of a project's objects are learned from: those that a person made, corrected or reviewed."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ....grid import Array, Region, corners, extent, whole_region, within
from ....monitor import Monitor
from ....prompts import Occupied, Prior
from ..reader import ProjectReader
from ..records.image import Frame
from ..records.inferred import PROPOSED, FrameIndex, digest_of
from ..records.masks import Mask
from ..records.objects import Cut, Record
from ..tree_space import TreeSpace

if TYPE_CHECKING:
    from ....learning import Example

CORRECTED = 3.0  # The weight of an object that took a correction, where one that was right at once has 1.
MOST_SEEN = 256  # Of one project. The latest are taken.
WHOLE_VOXELS = 2**24  # A larger frame is given an object at a time.
LARGEST_OBJECT = 2**27  # Voxels in its box.


class Seen(NamedTuple):
    """An object that a person has looked at, in one frame."""

    id: int
    frame: Frame
    mask: Mask
    weight: float


def examples_of(project: ProjectReader, label_class: str | int | None = None) -> list["Example"]:
    """For `gs.learn`: the class's objects that a person made, corrected or reviewed, and its rejected proposals."""
    value = project.find_class(label_class)
    return examples_from(project, value, seen_objects(project, value, Monitor()))


def seen_objects(project: ProjectReader, value: int, monitor: Monitor, first_id: int = 0) -> list[Seen]:
    """Of the class with this value, from `first_id` on, in order."""
    found: list[Seen] = []
    for id in reversed(project.ids_with_history(value, PROPOSED)):
        monitor.report("Reading the examples")
        if id < first_id or len(found) >= MOST_SEEN:
            break
        record = project.record(id)
        for frame in sorted({record.frame, *record.elsewhere, *project.reviewed_frames(id)}, reverse=True):
            mask = project.mask(id, frame)
            weight = _weight(project, record.in_frame(frame), mask) if mask else 0
            if weight and math.prod(extent(mask.region)) <= LARGEST_OBJECT:
                found.append(Seen(id, frame, mask, weight))
    return found[:MOST_SEEN][::-1]


def examples_from(project: ProjectReader, value: int, seen: Sequence[Seen]) -> list["Example"]:
    from ....learning import Example  # Loads numba.

    by_frame, rejected = defaultdict[Frame, list[Seen]](list), defaultdict[Frame, Mask](Mask)
    for own in seen:
        by_frame[own.frame].append(own)
    for frame, mask, _ in project.rejections(value):
        rejected[frame] |= mask
    examples = []
    for frame in sorted({*by_frame, *rejected}):
        pixels, spacing, channel_axis = project.case.pixels(frame)
        # A proposal may have been rejected for its outline alone, so what has become an object since is left out.
        wrong = rejected[frame] - _labelled(project, frame, rejected[frame], value)
        for region, group in _groups(project.image.shape, by_frame[frame]):
            lines = [line for own in group for line in _centrelines(project, own)]
            examples.append(
                Example(
                    pixels,
                    labels_of(group, region),
                    spacing,
                    channel_axis,
                    weights={number: own.weight for number, own in enumerate(group, 1)},
                    origin=corners(region)[0],
                    centrelines=np.concatenate(lines) if lines else None,
                    rejected=wrong.crop(region) if wrong else None,
                )
            )
    return examples


def labels_of(seen: Sequence[Seen], region: Region) -> Array:
    """Over a region, numbered from 1."""
    labels = np.zeros(extent(region), np.uint16)
    for number, own in enumerate(seen, 1):
        if (part := labels[within(bounds := own.mask.region, region)]).size:
            part[own.mask.crop(bounds)[within(region, bounds)]] = number
    return labels


def _weight(project: ProjectReader, record: Record, mask: Mask) -> float:
    """0 if nobody has looked at the object."""
    origin = project.inferred_at(record.id, FrameIndex(record.frame))
    if origin is not None and origin.method == PROPOSED and not record.steps:
        if digest_of(mask.indices(project.image.shape)) != origin.digest:
            return CORRECTED
    elif record.steps and (mask == record.solved or not project.inferred(record.id, record.frame)):
        cuts = [step for step in record.steps if isinstance(step, Cut)]
        return CORRECTED if mask != record.solved or any(map(_is_corrected, cuts)) else 1
    return float(project.is_reviewed(record.id, record.frame))


def _is_corrected(cut: Cut) -> bool:
    own = [prompt for prompt in cut.prompts if not isinstance(prompt, Occupied)]
    objects = max((getattr(prompt, "label", None) or 1 for prompt in own), default=1)
    return len(own) > objects or any(isinstance(prompt, Prior) for prompt in own)


def _labelled(project: ProjectReader, frame: Frame, mask: Mask, value: int) -> Mask:
    """The voxels of `mask` that lie in any object of the label set that the class uses."""
    latest = project.latest_of_class(value)
    return project.occupied(frame, mask, (latest and project.set_of(latest)) or 0)


def _groups(shape: tuple[int, ...], seen: list[Seen]) -> list[tuple[Region, list[Seen]]]:
    if math.prod(shape) <= WHOLE_VOXELS:
        return [(whole_region(shape), seen)]
    return [(own.mask.region, [own]) for own in seen]


def _centrelines(project: ProjectReader, seen: Seen) -> Iterator[Array]:
    """The voxels along each of an object's trees, whose nodes may lie far apart."""
    for tree in (tree for tree in project.trees_of(seen.id) if tree.frame == seen.frame):
        space = TreeSpace.of(project)
        points = space.placed(tree).points / space.spacing
        starts = points[tree.upper]
        counts = np.ceil(np.abs(points - starts).max(axis=1)).astype(int).clip(1)
        shares = np.concatenate([np.arange(1, count + 1) / count for count in counts])[:, None]
        voxels = np.repeat(starts, counts, axis=0) + shares * np.repeat(points - starts, counts, axis=0)
        yield np.rint(voxels).astype(int).clip(0, np.subtract(space.shape, 1))
