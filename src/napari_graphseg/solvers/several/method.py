"""Gives each object its own prompts and energy, solves them across cores, and lets them compete."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import ndimage as ndi

from ...energy import BACKGROUND, OBJECT
from ...errors import InputError
from ...grid import Array, Region, enclosing, extent, region_holding, within
from ...native import in_parallel
from ...prompts import Box, Outline, Prompt, Seeds
from ...result import Result
from ...terms.marks import Marks, latest_seeds
from ..certify import with_shape_terms
from ..connectivity.constraints import is_constrained
from ..estimate import DiceEstimator, is_learned
from ..job import LIMIT_MEGAVOXELS, Fit, Job, Memo, refuse_above
from ..prover import Advance, Prover
from ..uncertainty import doubt
from .potts import Claim, ascend, settle

MAX_OBJECTS = 5000


def is_needed(marks: Marks) -> bool:
    return any((getattr(prompt, "label", None) or 0) > 1 for prompt in marks.prompts)


def solve(job: Job, fit: Callable[[Job], Fit], is_interactive: bool = True) -> Result:
    """Each object's graph is kept for the next solve only if it `is_interactive`."""
    if is_constrained(job) or job.marks.stars:
        raise InputError("Connections, stars, one piece and a tight box are for one object at a time. Use one label.")
    own_prompts, shared = _share_out(job.marks)
    if len(own_prompts) > MAX_OBJECTS:
        raise InputError(f"The prompts mark {len(own_prompts):,} objects. Solve at most {MAX_OBJECTS:,} at a time.")
    marked = [job.marks.bounds, *(region_holding(s.points, 0, job.volume.shape) for s in job.marks.strokes if s.label)]
    refuse_above(LIMIT_MEGAVOXELS, enclosing(marked), "solve objects that lie far apart one at a time")
    memos: dict[int, Memo] = job.memo("objects", None, dict)
    for label in memos.keys() - own_prompts.keys():
        del memos[label]
    done: list[int] = []
    judges: dict[int, DiceEstimator] = {}

    def claim(label: int) -> Claim:
        marks = Marks(own_prompts[label], job.volume.shape)
        memo = memos.setdefault(label, Memo()) if is_interactive else Memo()
        own = replace(job, marks=marks, monitor=job.monitor.silent(), memo=memo)
        fitted = fit(own)
        if is_interactive:
            judges[label] = DiceEstimator.of(own, fitted, is_learned(own, fitted))
        else:  # A tracked object's box and costs come from the mask that was expected, and so are no evidence for it.
            judges[label] = replace(DiceEstimator.of(own, fitted), has_box=False)
        region, energy, _ = with_shape_terms(own, fitted)
        if shared is not None and not marks.rois:
            energy = replace(energy, hard=np.where(shared.inside(region), energy.hard, np.int8(BACKGROUND)))
        alone = own.minimise(energy)
        done.append(label)
        job.monitor.report("Cutting each object", len(done) / len(own_prompts))
        return Claim(label, region, energy, alone, alone.mask.copy())

    claims = in_parallel(claim, sorted(own_prompts))
    job.monitor.report("Parting the objects")
    contested = settle(claims, job.monitor)
    region = enclosing(claim.region for claim in claims)
    return Result(
        shape=job.volume.shape,
        region=region,
        draw=lambda: _paint(claims, [claim.mask for claim in claims], region),
        lower_bound=sum(claim.alone.lower_bound for claim in claims),
        scope="for the fitted appearances, with each object in its own region",
        score=lambda labels: _score(claims, region, labels),
        energy=sum(claim.energy.evaluate(claim.mask) for claim in claims),
        seeds=lambda: _paint(claims, [claim.energy.hard == OBJECT for claim in claims], region),
        prover=Prover(lambda monitor: map(Advance, ascend(claims, contested, monitor))),
        doubter=lambda monitor: doubt([(c.region, c.energy) for c in claims], region, job.volume.spacing, monitor),
        judge=lambda labels: _estimates(judges, region, labels),
    )


def _estimates(judges: dict[int, DiceEstimator], region: Region, labels: Array) -> dict[int, float]:
    crops = {label: labels[within(judge.region, region)] for label, judge in sorted(judges.items())}
    found = [label for label, crop in crops.items() if (crop == label).any()]
    return dict(zip(found, in_parallel(lambda n: judges[n].expected_dice(crops[n], n), found), strict=True))


def _share_out(marks: Marks) -> tuple[dict[int, list[Prompt]], Marks | None]:
    """Each object's prompts, in which the others' seeds are background; and the marks of any box that they share."""
    rois: dict[int | None, list[Prompt]] = defaultdict(list)
    for prompt in marks.prompts:
        if isinstance(prompt, Box | Outline):
            rois[prompt.label].append(prompt)
    points, labels = latest_seeds(marks.strokes, marks.shape)
    is_held = _are_among(points, marks.object_seeds, marks.shape) | (labels == 0)
    points, labels = points[is_held], labels[is_held]
    without_roi, shared = sorted(set(labels.tolist()) - {0, *rois}), None
    if None in rois and len(without_roi) > 1:
        shared = Marks([*rois.pop(None), Seeds(points[np.isin(labels, without_roi)])], marks.shape)
    elif None in rois:
        rois[without_roi[0] if without_roi else 1] += rois.pop(None)
    common = [prompt for prompt in marks.prompts if not isinstance(prompt, Box | Outline | Seeds)]
    strokes: dict[int, list[Prompt]] = defaultdict(list)
    for stroke in marks.strokes:
        if stroke.label:
            kept = _are_among(stroke.points, points[labels == stroke.label], marks.shape)
            strokes[stroke.label].append(Seeds(stroke.points[kept]))
    objects = {label for label in (*rois, *without_roi) if label is not None}
    return {n: [*common, *rois[n], Seeds(points[labels != n], 0), *strokes[n]] for n in objects}, shared


def _are_among(points: Array, others: Array, shape: tuple[int, ...]) -> Array:
    return np.isin(*(np.ravel_multi_index(tuple(voxels.T), shape) for voxels in (points, others)))


def _paint(claims: list[Claim], masks: list[Array], region: Region) -> Array:
    labels = np.zeros(extent(region), np.min_scalar_type(claims[-1].label))
    for claim, mask in zip(claims, masks, strict=True):
        labels[within(claim.region, region)][mask] = claim.label
    return labels


def _score(claims: list[Claim], region: Region, labels: Array) -> float:
    if labels.dtype == bool:
        # A plain mask does not say whose a voxel is, so it goes to the nearest of the objects found.
        found = _paint(claims, [claim.mask for claim in claims], region)
        labels = (
            labels * found[tuple(ndi.distance_transform_edt(found == 0, return_distances=False, return_indices=True))]
        )
    masks = [labels[within(claim.region, region)] == claim.label for claim in claims]
    if sum(map(np.count_nonzero, masks)) != np.count_nonzero(labels):
        return math.inf
    return sum(claim.energy.evaluate(mask) for claim, mask in zip(claims, masks, strict=True))
