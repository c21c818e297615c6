"""Segmenting from marks: they are frozen into a `Request`, whose `Answer` gives the candidates to accept."""

import math
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from ....errors import InputError
from ....grid import Array, Region, Sliceable, corners, extent, region_holding, within
from ....monitor import Monitor
from ....prompts import Box, Connect, Edit, Occupied, Outline, Prior, Prompt, Reading, Seeds, Star
from ....result import Result
from ....settings import Settings
from ...image import Frame as Pixels
from ...prompts.shapes import Depth, Flat, area_of, enclose, flatten, group, rasterise
from ..reader import ProjectReader
from ..records.excerpts import watch
from ..records.image import Frame, Scene
from ..records.masks import Mask, masks_in
from ..records.models import StoredModel, digest_of_model, unpacked
from ..records.objects import Candidate, Cut
from ..records.proposals import WithProposals
from .marks import ENCLOSING, Mark, Reopened, latest_frame
from .prompt_kinds import BOXES, CORRECTIONS, KINDS, STROKES, Options
from .reopening import Details, given_for

if TYPE_CHECKING:
    from ....segmenter import Segmenter

FOOTPRINT_SIDE = 16  # Voxels along each axis, at which a large shape is sampled.

Part: TypeAlias = Flat | Edit | Seeds | Connect | Star


def interpret(mark: Mark, shape: Sequence[int], options: Options) -> Part:
    """What one mark says. Raises `InputError` if it says nothing about an image of this shape."""
    kind = KINDS[mark.use]
    if options.several and not kind.with_several:
        raise InputError(f"{kind.name.capitalize()} are for one object at a time. Untick “Several objects at once”.")
    if mark.stands_for and isinstance(edit := mark.stands_for[0], Edit):
        return edit
    if mark.kind in ENCLOSING:
        flat = flatten(mark.kind, mark.points, shape, mark.depth)
        return flat if kind is BOXES else area_of(flat, mark.value)
    return kind.prompt(rasterise(mark.kind, mark.points, shape), mark.value, options)


@dataclass(frozen=True, eq=False)
class Request:
    """The marks of one frame, with all that is needed to solve them on any thread.

    Attributes:
        given: the other objects, and any mask to refine.
        key: equal for requests that one segmenter can serve.
    """

    frame: Frame
    marks: tuple[Mark, ...]
    pixels: Pixels
    given: tuple[Occupied | Prior, ...] = ()
    settings: Settings = field(default_factory=Settings)
    options: Options = field(default_factory=Options)
    label_set: int = 0
    key: object = None
    model: StoredModel | None = None

    @classmethod
    def of(
        cls,
        project: ProjectReader,
        marks: tuple[Mark, ...],
        settings: Settings,
        options: Options,
        label_set: int = 0,
        prior: Sliceable | None = None,
        frame: Frame = (),
        label_class: int = 0,
    ) -> "Request":
        """For the marks of the frame that was drawn on last or, if there are none, for `frame`."""
        marks, case = latest_frame(marks), project.case
        frame = marks[-1].frame if marks else frame
        given: tuple[Occupied | Prior, ...] = (Occupied(_neighbours(project, marks, frame, label_set)),)
        model = project.model_for("masks", label_class)
        reopened = next((mark.reopens for mark in marks if mark.reopens), None)
        if reopened is not None and (own := project.set_of(reopened.id)) is not None:
            is_as_solved = all(mark.reopens and mark.reopens.as_solved for mark in _without_edits(marks))
            label_set, given = own, given_for(project, reopened, frame, is_as_solved)
            # With another model, its prompts would give another mask.
            steps = project.record(reopened.id).in_frame(frame).steps
            model = project.stored_model(next((step.model for step in steps if isinstance(step, Cut)), ""))
        elif prior is not None:
            given += (Prior(prior, options.drawn_axis if len(project.image.shape) == 3 else None),)
        key = case, frame, settings, digest_of_model(model)
        return cls(frame, marks, case.pixels(frame), given, settings, options, label_set, key, model)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.pixels.pixels.shape[: self.pixels.channel_axis])

    @cached_property
    def prompted(self) -> tuple[Mark, ...]:
        """The marks that are solved. Paint on the preview that no other mark follows only edits the result."""
        return _without_edits(self.marks)

    @property
    def edits(self) -> tuple[Seeds, ...]:
        painted = self.marks[len(self.prompted) :]
        return tuple(Seeds(mark.points, mark.value if self.options.several else min(mark.value, 1)) for mark in painted)

    @property
    def reopened(self) -> Reopened | None:
        return next((mark.reopens for mark in self.marks if mark.reopens), None)

    @property
    def reread(self) -> Mark:
        """The mark after which a reading is chosen: the one that has it, unless a box came later, or else the last."""
        for mark in reversed(self.prompted):
            if mark.reading and mark.reading[0]:
                return mark
            if mark.is_roi:
                break
        return self.prompted[-1]


class Edited(NamedTuple):
    """`energy` is None without edits, and infinite if they break a prompt or leave the solved region."""

    region: Region
    labels: Array
    energy: float | None = None


@dataclass(frozen=True)
class Answer:
    """`solved` is what `prompts` gave: None if the solve was stopped, and not `result` if a better mask was taken."""

    request: Request
    result: Result
    seconds: float
    depth: Depth | None = None
    prompts: tuple[Prompt, ...] = ()
    solved: Result | None = None
    details: tuple[Seeds, ...] = ()  # Of a reopened object.

    def edited(self) -> Edited:
        """The result with the strokes that were painted on its preview."""
        result, edits = self.result, (*self.details, *self.request.edits)
        if not edits:
            return Edited(result.region, result.region_labels)
        start, stop = corners(result.region)
        region = region_holding(np.concatenate([[start, stop - 1], *(edit.points for edit in edits)]), 0, result.shape)
        labels = np.zeros(extent(region), np.promote_types(result.region_labels.dtype, np.uint8))
        solved = within(result.region, region)
        labels[solved] = result.region_labels
        for edit in edits:
            labels[tuple((edit.points - corners(region)[0]).T)] = edit.label
        # As `Result.evaluate`, but without a mask of the whole image.
        is_within = np.count_nonzero(labels[solved]) == np.count_nonzero(labels)
        return Edited(region, labels, result.score(labels[solved]) if is_within else math.inf)

    def candidates(self, scene: Scene) -> list[Candidate]:
        """For `Project.accept`. Of a reopened object's parts, the first keeps its id."""
        region, labels, edited_energy = self.edited()
        cuts: dict[int, Candidate] = {}
        is_as_solved = self.solved is not None and np.array_equal(self.solved.region_labels, self.result.region_labels)
        if self.solved is not None:  # Only a solve that ran to its end is a step, since only that can be replayed.
            best = self.result if is_as_solved else self.solved  # Its bound may have been tightened.
            cuts = Candidate.each(scene, self.prompts, self.request.settings, best, digest_of_model(self.request.model))
        candidates = list(cuts.values())
        if edited_energy is not None or not is_as_solved:
            masks = masks_in(region, labels)
            candidates = [replace(cuts.get(label, Candidate()), mask=mask) for label, mask in masks.items()]
        if candidates and (reopened := self.request.reopened) is not None:
            candidates[0] = replace(candidates[0], id=reopened.id, replaces=True)
        return candidates


def footprint(mark: Mark, shape: Sequence[int]) -> Mask:
    """The voxels that a mark covers or encloses, on the slice where it was drawn. Of a large shape, an even sample."""
    part = interpret(mark, shape, Options())
    if not isinstance(part, Flat):
        return Mask.of_voxels(rasterise(mark.kind, mark.points, shape))
    spans = [np.unique(np.linspace(span.start, span.stop - 1, FOOTPRINT_SIDE).round()) for span in part.region]
    return Mask.of_voxels(np.stack(np.meshgrid(*spans), axis=-1).reshape(-1, len(shape)))


class Solver:
    """Answers requests on one thread, keeping one segmenter for as long as their key stays the same."""

    def __init__(self) -> None:
        self._segmenter: tuple[object, Segmenter] | None = None
        self._details: tuple[Reopened, Details] | None = None

    def segmenter_for(self, request: Request) -> "Segmenter":
        from ....segmenter import Segmenter  # Loads numba, so not on the window's thread.

        if self._segmenter is None or request.key is None or request.key != self._segmenter[0]:
            segmenter = Segmenter(*request.pixels, model=unpacked(request.model), **asdict(request.settings))
            self._segmenter = request.key, segmenter
        return self._segmenter[1]

    def count_readings(self, request: Request, monitor: Monitor) -> int:
        """How many readings the marks have, with the usual one."""
        return 1 + self.segmenter_for(request).count_readings(self.prompts(request, monitor)[0], monitor)

    def answer(self, request: Request, monitor: Monitor) -> Answer:
        began = time.perf_counter()
        prompts, depth = self.prompts(request, monitor)
        details = self._details_of(request, monitor)
        result = self.segmenter_for(request).solve(prompts, monitor)
        edits = () if details is None else details.as_edits(result, prompts)
        return Answer(request, result, time.perf_counter() - began, depth, prompts, result, edits)

    def prompts(self, request: Request, monitor: Monitor) -> tuple[tuple[Prompt, ...], Depth | None]:
        """With the depth of the last box."""
        segmenter, options, marks = self.segmenter_for(request), request.options, request.prompted
        parts = [interpret(mark, request.shape, options) for mark in marks]
        drawn = [
            part for mark, part in zip(marks, parts, strict=True) if isinstance(part, Flat) and not mark.stands_for
        ]
        groups = {members[-1]: members for members in group(drawn)}
        prompts: list[Prompt] = watch(request.given)
        if options.shape is not None and not options.several:
            prompts.append(options.shape[1])
        depth, numbering, reread = None, _Numbering(), request.reread if marks else None
        for mark, part in zip(marks, parts, strict=True):
            own: Sequence[Prompt] = mark.stands_for
            if isinstance(part, Seeds) and mark.use == STROKES.name and not (own or options.several):
                own = _without_growing(part, prompts)
            elif not isinstance(part, Flat):
                own = own or [part]
            elif own and part.axis is not None and mark.depth is not None:
                depth = Depth(part.axis, *mark.depth, request.shape[part.axis], estimated=False)
            elif part in groups:
                most_voxels = request.settings.max_megavoxels * 1e6
                roi, depth = enclose(
                    groups[part], request.shape, lambda box, axis: segmenter.deepen(box, axis, monitor), most_voxels
                )
                own = [roi]
            if options.several:
                prompts += [numbering.label(prompt, mark) for prompt in own]
            else:
                prompts += [*own, Reading(mark.reading[0])] if mark.reading and mark is reread else own
        return tuple(prompts), depth

    def _details_of(self, request: Request, monitor: Monitor) -> Details | None:
        tag, voxels = request.reopened, request.given[-1:]
        if tag is None or tag.room is None or not isinstance(voxels[0], Prior):
            return None
        if self._details is None or self._details[0].room is not tag.room:
            plain = self.segmenter_for(request).solve([*request.given, tag.room], monitor.silent())
            self._details = tag, Details.lost_in(plain, voxels[0])
        return self._details[1]


class _Numbering:
    """Says which prompt belongs to which of several objects, in the order in which they were made.

    Each box, outline and object click begins an object, except that the first click in a box belongs to that box.
    So one click corrects what a box found, and two part it. A stroke adds to the object that was marked last, and paint
    on the preview to the object of its colour.
    """

    def __init__(self) -> None:
        self._count = self._latest = 0
        self._unclicked: list[Box | Outline] = []

    def label(self, prompt: Prompt, mark: Mark) -> Prompt:
        if isinstance(prompt, Box | Outline):
            roi = replace(prompt, label=self._begin())
            self._unclicked.append(roi)
            return roi
        if not isinstance(prompt, Seeds) or not prompt.label:
            return prompt
        if mark.use == CORRECTIONS.name:
            self._count = max(self._count, mark.value)
            return Seeds(prompt.points, mark.value)
        if mark.kind != "click":
            return Seeds(prompt.points, self._latest or self._begin())
        for roi in reversed(self._unclicked):
            if roi.label is not None and _holds(roi, prompt.points[:1]).all():
                self._unclicked.remove(roi)
                self._latest = roi.label
                return Seeds(prompt.points, roi.label)
        return Seeds(prompt.points, self._begin())

    def _begin(self) -> int:
        self._count = self._latest = self._count + 1
        return self._count


def _neighbours(project: ProjectReader, marks: Sequence[Mark], frame: Frame, label_set: int) -> Sliceable:
    """The other objects, and the proposals that no mark aims at: the new object takes the place of those."""
    labels, proposals = project.labels(frame, label_set), project.proposals
    if proposals is None or (proposals.frame, proposals.label_set) != (frame, label_set):
        return labels
    ids = (project.next_id + np.arange(proposals.count + 1)) * project.standing()
    for mark in (mark for mark in marks if mark.value):
        ids[proposals.number_at((mark.points.min(axis=0) + mark.points.max(axis=0)) / 2)] = 0
    return WithProposals(labels, proposals, ids.astype(np.promote_types(labels.dtype, np.min_scalar_type(ids.max()))))


def _without_growing(stroke: Seeds, earlier: Sequence[Prompt]) -> list[Prompt]:
    """Beyond the boxes, an object stroke adds just its own voxels: a larger box would change the whole mask."""
    rois = [prompt for prompt in earlier if isinstance(prompt, Box | Outline)]
    is_held = np.any([_holds(roi, stroke.points) for roi in rois], axis=0)
    if not (rois and stroke.label) or is_held.all():
        return [stroke]
    beyond = stroke.points[~is_held]
    origin = beyond.min(axis=0)
    mask = np.zeros(np.ptp(beyond, axis=0) + 1, bool)
    mask[tuple((beyond - origin).T)] = True
    return [Seeds(stroke.points[is_held]), Edit(mask, origin)]


def _holds(roi: Box | Outline, voxels: Array) -> Array:
    """Whether each of the (n, ndim) voxels lies in it."""
    if isinstance(roi, Box):
        return np.asarray(((voxels >= roi.start) & (voxels < roi.stop)).all(axis=1))
    local = voxels - np.array(roi.origin or 0)
    is_held = np.asarray(((local >= 0) & (local < roi.mask.shape)).all(axis=1))
    is_held[is_held] = roi.mask[tuple(local[is_held].T)]
    return is_held


def _without_edits(marks: tuple[Mark, ...]) -> tuple[Mark, ...]:
    last = max((index for index, mark in enumerate(marks) if mark.use != CORRECTIONS.name), default=len(marks) - 1)
    return marks[: last + 1]
