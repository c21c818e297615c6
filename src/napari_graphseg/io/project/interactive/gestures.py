"""What a gesture means while a preview is on show."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ....errors import InputError
from ....grid import bounding_region, corners, region_around
from ....prompts import Box, KnownSlice, Outline, Prior, Seeds
from .marks import Mark, latest_frame
from .prompt_kinds import ADDED_AREAS, BOXES, ERASED_AREAS, KNOWN_SLICES, OBJECT_CLICKS
from .reopening import slice_mark
from .segmenting import Answer, Request

FLOOD_SHARE = 0.5  # Of the image.
FAR_RADII, FAR_VOXELS = 0.5, 3  # A mark this many of the preview's radii from it, and finest voxels, may be another's.


def as_area(mark: Mark, erases: bool) -> Mark:
    """A lasso that adds to the preview or takes from it, and is no ROI."""
    kind = ERASED_AREAS if erases else ADDED_AREAS
    return replace(mark, use=kind.name, value=kind.value)


def as_beginning(mark: Mark) -> Mark:
    """The mark as the first of a new object."""
    return replace(mark, use=BOXES.name if mark.use == ADDED_AREAS.name else mark.use, reopens=None)


def known_slices(marks: Sequence[Mark]) -> dict[tuple[int, int], Mark]:
    """The marks of slices that are right, by axis and index."""
    own = ((prompt, mark) for mark in marks if mark.use == KNOWN_SLICES.name for prompt in mark.stands_for)
    return {(prompt.axis, prompt.index): mark for prompt, mark in own if isinstance(prompt, KnownSlice)}


def is_overruled(mark: Mark, earlier: Sequence[Mark]) -> bool:
    """Whether a correction lies wholly on a slice that is marked right."""
    voxels = np.rint(mark.points)
    return not mark.is_roi and any((voxels[:, axis] == index).all() for axis, index in known_slices(earlier))


def mark_right(answer: Answer, axis: int, index: int) -> Mark:
    """The mark that keeps one slice as the answer has it."""
    request, (region, labels, _) = answer.request, answer.edited()
    if request.options.several:
        raise InputError("Slices are marked right for one object at a time. Untick “Several objects at once”.")
    if index not in range(request.shape[axis]):
        raise InputError("That slice lies outside the image. Move the slider onto it.")
    known, span = KnownSlice(np.zeros((1, 1)), axis, index, (0, 0)), region[axis]
    if span.start <= index < span.stop and (plane := labels.take(index - span.start, axis) != 0).any():
        crop = bounding_region(plane)
        known = KnownSlice(plane[crop], axis, index, np.delete(corners(region)[0], axis) + corners(crop)[0])
    reopens = request.reopened and replace(request.reopened, as_solved=False)
    return replace(slice_mark(known, request.frame, request.shape), reopens=reopens)


def may_begin_another(request: Request, before: Answer) -> bool:
    """Whether the first mark since `before` is a box, lasso or object click whose middle is far from that preview."""
    earlier = [mark.uid for mark in before.request.marks]
    if [mark.uid for mark in request.marks[:-1]][: len(earlier)] != earlier or request.key != before.request.key:
        return False
    if (mark := request.marks[len(earlier)]).use not in (BOXES.name, ADDED_AREAS.name, OBJECT_CLICKS.name):
        return False
    region, labels, _ = before.edited()
    if request.options.several or not labels.any():
        return False
    spacing = np.ones(labels.ndim) if request.pixels.spacing is None else np.array(request.pixels.spacing, float)
    spacing /= spacing.min()
    radius = (np.count_nonzero(labels) * spacing.prod()) ** (1 / labels.ndim) / 2
    middle = (mark.points.min(axis=0) + mark.points.max(axis=0)) / 2 - corners(region)[0]
    reach = max(FAR_RADII * radius, FAR_VOXELS)
    near = region_around(middle, middle + 1, reach / spacing, labels.shape)
    offsets = (np.argwhere(labels[near]) + corners(near)[0] - middle) * spacing
    return not (np.linalg.norm(offsets, axis=1) <= reach).any()


def surely_begins_another(marks: Sequence[Mark], before: Answer) -> bool:
    """Of marks that `may_begin_another`: a click may yet be a correction, if it follows one or lies in the box."""
    earlier = before.request.marks
    if (mark := latest_frame(tuple(marks))[len(earlier)]).kind != "click":
        return True
    low, high = earlier[0].points.min(axis=0), earlier[0].points.max(axis=0)
    is_in_box = earlier[0].is_roi and (((low <= mark.points) & (mark.points <= high)) | (low == high)).all()
    return len(earlier) == 1 and not is_in_box


def is_unanswered(answer: Answer) -> bool:
    """Whether clicks alone were given, and the mask holds next to nothing but them, or one click flooded."""
    if any(isinstance(prompt, Box | Outline | Prior) for prompt in answer.prompts):
        return False
    seeds = sum(len(prompt.points) for prompt in answer.prompts if isinstance(prompt, Seeds) and prompt.label)
    is_clicked = all(mark.kind == "click" for mark in answer.request.marks)
    voxels = int(np.count_nonzero(answer.result.region_labels))
    shape = answer.request.shape
    is_flood = len(answer.request.marks) == 1 and voxels > FLOOD_SHARE * math.prod(shape)
    return is_clicked and (is_flood or voxels <= seeds * (1 + 2 * len(shape)))
