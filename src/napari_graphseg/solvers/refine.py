"""The energy for correcting another tool's answer: it stands, except where clicks and connections say otherwise."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..energy import Energy, quantise
from ..errors import InputError
from ..grid import Array, Region, bounding_region, corners, extent, region_around, whole_region
from ..prompts import MAX_LABEL, Occupied
from ..result import Result
from ..terms.appearance import histogram_costs
from ..terms.bins import GRID_LEVELS, grid_bins
from ..terms.marks import Marks, local
from ..terms.pieces import pieces_holding
from ..terms.prior import MASK_NATS, PriorMask, PriorObjects, nearest_value
from ..terms.seed_bias import add_seed_bias
from ..terms.shape import signed_distance
from .job import Fit, Job
from .scene import edge_weights, roi_region

MAX_APPEARANCE_NATS = 1.5
EDGE_FLOOR, EDGE_STRENGTH = 0.1, 0.4  # nats
BIAS_NATS = 12.0
# A click on a wrong part is taken to be in its middle, so it sways this many times its distance to the prior's edge.
BIAS_REACH = 3.0
MARGIN_SHARE, MIN_MARGIN = 0.25, 12  # around the prior's object: a share of its size, and finest voxels
MASK_VALUE = 255  # Picture files hold a plain mask as this, so alone it is no id.


def fit(job: Job, unaided: Callable[[Job], Fit]) -> Fit:
    """`unaided` fits with no regard to priors. It answers where they lack the object that is marked."""
    marks, spacing = job.marks, job.volume.spacing
    searched = _searched_region(job)
    priors = [PriorObjects(prior, searched, spacing) for prior in marks.priors]
    choices = [prior.chosen_by(marks) for prior in priors]
    if _is_nothing(choices) and not marks.rois:
        # The click may be on a part that the prior has missed, rather than on an object that it lacks.
        region, energy, _ = unaided(job)
        clicked = pieces_holding(job.minimise(energy).mask, marks.seeded(region), diagonally=True)
        choices = [prior.overlapping(clicked, region) for prior in priors]
    if _is_nothing(choices):
        others = [Occupied(PriorMask(prior)) for prior in marks.priors]
        own = unaided(replace(job, marks=Marks([*marks.prompts, *others], marks.shape)))
        return own._replace(scope=f"{own.scope}, outside the prior's objects")
    chosen = list(zip(priors, choices, strict=True))
    region = searched if marks.rois else _region_around(job, np.any([p.mask(choice) for p, choice in chosen], axis=0))
    costs = np.mean([prior.costs(choice, region) for prior, choice in chosen], axis=0)
    if len(marks.clicks) and not marks.rois:
        _rule_out_islands(costs, marks.seeded(region))
    return _corrected(job, region, costs)


def with_ids(job: Job, result: Result) -> Result:
    """Where nothing picks among a prior's labels, each voxel of the result takes the nearest of them."""
    marks = job.marks
    if len(marks.priors) != 1 or marks.rois or len(marks.object_seeds) or job.settings.one_piece:
        return result
    values = np.asarray(marks.priors[0].probability[result.region])
    if values.dtype.kind not in "iu" or np.isin(values, (0, MASK_VALUE)).all():
        return result
    if int(values.max()) > MAX_LABEL or int(values.min()) < -MAX_LABEL:
        raise InputError(f"The prior has labels beyond {MAX_LABEL:,}. Number its objects from 1, or click one.")
    labels = nearest_value(values, job.volume.spacing) * (result.region_labels != 0)
    return replace(result, draw=lambda: labels)


def _is_nothing(choices: list[Array | None]) -> bool:
    return all(choice is not None and not len(choice) for choice in choices)


def _rule_out_islands(costs: Array, is_seeded: Array) -> None:
    """Appearance could win doubtful places that touch neither a chosen object nor a click. Those are other objects."""
    is_open = (costs < MAX_APPEARANCE_NATS) | is_seeded
    costs[is_open & ~pieces_holding(is_open, (costs < 0) | is_seeded, diagonally=True)] = MASK_NATS


def _corrected(job: Job, region: Region, prior: Array) -> Fit:
    patch, spacing = job.patch(region), job.volume.spacing
    is_object = prior < 0
    bins = job.memo("bins", (region, GRID_LEVELS), lambda: grid_bins(patch.pixels))
    appearance = histogram_costs(bins, is_object, prior > 0).clip(-MAX_APPEARANCE_NATS, MAX_APPEARANCE_NATS)
    costs = prior + (appearance if patch.missing is None else appearance * ~patch.missing)
    distance = None
    for seeds, nats in ((job.marks.clicks, -BIAS_NATS), (job.marks.background_seeds, BIAS_NATS)):
        inside = local(seeds, region)
        contrary = inside[is_object[tuple(inside.T)] == (nats > 0)]
        if len(contrary):
            distance = np.abs(signed_distance(is_object, spacing)) if distance is None else distance
            radius = BIAS_REACH * (1 + float(np.median(distance[tuple(contrary.T)])))
            add_seed_bias(costs, patch.pixels, spacing, contrary, radius, nats)
    weights = edge_weights(job, region, EDGE_FLOOR, EDGE_STRENGTH)
    return Fit(region, Energy(quantise(costs), weights, job.marks.hard(region)), "for the prior and its appearance")


def _searched_region(job: Job) -> Region:
    if job.marks.rois:
        job.check_size(region := roi_region(job))
        return region
    if not job.fits(whole := whole_region(job.volume.shape)):
        raise InputError("The prior is too large to search as a whole. Draw a box around the object.")
    return whole


def _region_around(job: Job, marked: Array) -> Region:
    marked[tuple(job.marks.object_seeds.T)] = True
    if not marked.any():
        raise InputError("The prior marks no object. Choose another, or draw a box or click.")
    bounds = bounding_region(marked)
    margin = np.maximum(MARGIN_SHARE * np.array(extent(bounds)), MIN_MARGIN / job.volume.spacing + 1)
    return region_around(*corners(bounds), margin, job.volume.shape)
