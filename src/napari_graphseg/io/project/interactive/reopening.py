"""Bringing an accepted object back as marks, to correct it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ....grid import Array, corners, extent, region_around
from ....prompts import Box, Connect, Edit, KnownSlice, Occupied, Outline, Prior, Prompt, Reading, Seeds, Star, Template
from ....result import Result
from ....settings import Settings
from ..reader import ProjectReader
from ..records.excerpts import SelectedLabels
from ..records.image import Frame
from ..records.masks import Mask
from ..records.objects import Cut, Record
from .marks import Mark, Reopened
from .prompt_kinds import (
    ADDED_AREAS,
    BACKGROUND_CLICKS,
    BOXES,
    CONNECT_CLICKS,
    ERASED_AREAS,
    KNOWN_SLICES,
    OBJECT_CLICKS,
    STAR_CENTRES,
    STROKES,
    Options,
)

BOX_ROOM, LEAST_ROOM = 0.25, 4  # Around an object that starts from its voxels: a share of its size, and voxels.


class Reopening(NamedTuple):
    marks: tuple[Mark, ...]
    settings: Settings
    options: Options


def reopen(project: ProjectReader, id: int, frame: Frame) -> Reopening:
    """What gives the object again, as it is now in `frame`.

    If its prompts alone do not, as after a correction by hand, it starts from its voxels, in a box that holds them all,
    with those of its clicks and strokes that still agree. The settings are then the defaults, since others, such as
    one piece, could undo what was done by hand.
    """
    record, mask = project.record(id).in_frame(frame), project.mask(id, frame)
    if (cut := _only_cut(project, record, mask)) is not None:
        settings = Settings.known(cut.settings)
        tag = Reopened(id, as_solved=True)
        return Reopening(
            tuple(_marks_for(cut.prompts, frame, tag, project.image.shape)), settings, _options_for(cut.prompts, id)
        )
    margin = np.maximum(BOX_ROOM * np.array(extent(mask.region)), LEAST_ROOM)
    room = Box(*corners(region_around(*corners(mask.region), margin, project.image.shape)))
    cuts = [step for step in record.steps if isinstance(step, Cut)]
    seeds = [
        Seeds(prompt.points, int(prompt.label == cut.label))
        for cut in cuts
        for prompt in cut.prompts
        if isinstance(prompt, Seeds) and np.allclose(cut.scene.spacing, project.image.scene.spacing)
    ]
    agreeing = [own for own in seeds if (mask.holds(own.points) == bool(own.label)).all()]
    marks = _marks_for([room, *agreeing], frame, Reopened(id, room), project.image.shape)
    return Reopening(tuple(marks), Settings(), Options())


def given_for(project: ProjectReader, tag: Reopened, frame: Frame, is_as_solved: bool) -> tuple[Occupied | Prior, ...]:
    """The prompts for the other objects, and for the reopened one's voxels if it starts from those."""
    record = project.record(tag.id).in_frame(frame)
    if is_as_solved and len(record.steps) == 1 and isinstance(cut := record.steps[0], Cut):
        return tuple(prompt for prompt in cut.prompts if isinstance(prompt, Occupied))
    labels = project.labels(frame, record.label_set)
    others = Occupied(SelectedLabels(labels, tag.id, others=True))
    return (others,) if tag.room is None else (others, Prior(SelectedLabels(labels, tag.id)))


def box_mark(box: Box, frame: Frame) -> Mark:
    """The rectangle that shows a box. In a volume it lies on the middle slice, and has a depth."""
    start, stop = np.array(box.start), np.array(box.stop)
    vertices = np.tile((start + stop) // 2, (4, 1)).astype(float)
    vertices[:, -2:] = np.where([(0, 0), (0, 1), (1, 1), (1, 0)], np.maximum(stop - 1, start + 1)[-2:], start[-2:])
    depth = (box.start[0], box.stop[0]) if len(start) == 3 else None
    return Mark(BOXES.name, "rectangle", frame, vertices, depth=depth, stands_for=(box,))


def slice_mark(known: KnownSlice, frame: Frame, shape: Sequence[int]) -> Mark:
    """The line round a slice, which shows that it is marked right."""
    ring = np.array([(0, 0), (0, 1), (1, 1), (1, 0), (0, 0)], float) * (np.delete(shape, known.axis) - 1)
    return Mark(KNOWN_SLICES.name, "path", frame, np.insert(ring, known.axis, known.index, axis=1), stands_for=(known,))


@dataclass(frozen=True)
class Details:
    """The (n, ndim) voxels that any solve would smooth away from a reopened object, or into it."""

    spurs: Array
    holes: Array

    @classmethod
    def lost_in(cls, plain: Result, voxels: Prior) -> "Details":
        """`plain` was solved from `voxels` with no seeds."""
        had, has = np.asarray(voxels.probability[plain.region]), plain.region_labels != 0
        return cls(*(np.argwhere(part) + corners(plain.region)[0] for part in (had & ~has, has & ~had)))

    def as_edits(self, result: Result, prompts: Sequence[Prompt]) -> tuple[Seeds, ...]:
        """Wherever no seed says otherwise. Of several objects, a spur goes to the nearest."""
        from scipy.spatial import KDTree  # Slow to import.

        seeded = [prompt.points for prompt in prompts if isinstance(prompt, Seeds)]
        taken = np.ravel_multi_index(tuple(np.concatenate([self.spurs[:0], *seeded]).T), result.shape)
        spurs, holes = (
            voxels[~np.isin(np.ravel_multi_index(tuple(voxels.T), result.shape), taken)]
            for voxels in (self.spurs, self.holes)
        )
        labels, owners = result.region_labels, np.ones(len(spurs), int)
        if len(spurs) and labels.max() > 1:
            owners = labels[labels != 0][KDTree(np.argwhere(labels) + corners(result.region)[0]).query(spurs)[1]]
        edits = [Seeds(holes, 0), *(Seeds(spurs[owners == label], label) for label in np.unique(owners))]
        return tuple(edit for edit in edits if len(edit.points))


def _only_cut(project: ProjectReader, record: Record, mask: Mask) -> Cut | None:
    """The one cut of one object whose prompts give these voxels, if there is that."""
    if len(record.steps) != 1 or not isinstance(cut := record.steps[0], Cut) or cut.mask != mask:
        return None
    is_alone = all((getattr(prompt, "label", None) or 0) <= 1 for prompt in cut.prompts)
    is_plain = is_alone and not any(isinstance(prompt, Prior) for prompt in cut.prompts)
    scene = project.case.scene(record.frame)
    is_same_scene = cut.scene.channels == scene.channels and np.allclose(cut.scene.spacing, scene.spacing)
    return cut if is_plain and is_same_scene else None


def _options_for(prompts: Sequence[Prompt], id: int) -> Options:
    options = Options()
    for prompt in prompts:
        match prompt:
            case Connect():
                options = replace(options, width=prompt.width)
            case Star():
                options = replace(options, geodesic=prompt.geodesic)
            case Template():
                options = replace(options, shape=(id, prompt))
    return options


def _marks_for(prompts: Sequence[Prompt], frame: Frame, tag: Reopened, shape: Sequence[int]) -> Iterator[Mark]:
    marks: list[Mark] = []
    for prompt in prompts:
        match prompt:
            case Box():
                marks.append(box_mark(prompt, frame))
            case Outline():
                marks.append(_outline_mark(prompt, frame))
            case Seeds(points=points, label=label) if len(points) == 1:
                marks.append(Mark((OBJECT_CLICKS if label else BACKGROUND_CLICKS).name, "click", frame, points, label))
            case Seeds(points=points, label=label) if len(points):
                marks.append(Mark(STROKES.name, "stroke", frame, points, label))
            case Edit(label=label):
                shown, kind = Outline(prompt.mask, prompt.origin), ADDED_AREAS if label else ERASED_AREAS
                marks.append(replace(_outline_mark(shown, frame), use=kind.name, value=label, stands_for=(prompt,)))
            case KnownSlice():
                marks.append(slice_mark(prompt, frame, shape))
            case Connect():
                exact = () if prompt.b is None else (prompt,)
                marks.append(Mark(CONNECT_CLICKS.name, "click", frame, np.array([prompt.a]), stands_for=exact))
            case Star():
                marks += [Mark(STAR_CENTRES.name, "click", frame, centre[None]) for centre in prompt.centres]
            case Reading(rank=rank) if marks:
                marks[-1] = replace(marks[-1], reading=(rank, 0))
    return (replace(mark, reopens=tag) for mark in marks)


def _outline_mark(outline: Outline, frame: Frame) -> Mark:
    """The polygon round the outline's fullest slice."""
    from skimage.measure import approximate_polygon, find_contours  # Slow to import.

    inside, origin = outline.mask, np.array(outline.origin or (0,) * outline.mask.ndim)
    axis = inside.shape.index(1) if inside.ndim == 3 and 1 in inside.shape else 0
    planes = np.moveaxis(inside, axis, 0) if inside.ndim == 3 else inside[None]
    fullest = int(planes.sum(axis=(1, 2)).argmax())
    contour = max(find_contours(np.pad(planes[fullest], 1), 0.5), key=len) - 1
    simple = approximate_polygon(contour, 0.5)
    vertices = (simple if len(simple) > 3 else contour)[:-1]
    if len(vertices) < 3 or np.ptp(vertices, axis=0).min() < 2:
        return replace(box_mark(Box(origin, origin + inside.shape), frame), stands_for=(outline,))
    points = origin + (np.insert(vertices, axis, fullest, axis=1) if inside.ndim == 3 else vertices)
    depth = (int(origin[axis]), int(origin[axis]) + len(planes)) if inside.ndim == 3 else None
    return Mark(BOXES.name, "polygon", frame, points, depth=depth, stands_for=(outline,))
