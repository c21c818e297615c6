"""The energy for correcting another tool's answer: it stands, except where clicks and connections say otherwise."""

import numpy as np

from ..energy import Energy, quantise
from ..errors import InputError
from ..grid import Array, Region, bounding_region, corners, extent, region_around, whole_region
from ..terms.appearance import histogram_costs
from ..terms.bins import GRID_LEVELS, grid_bins
from ..terms.marks import local
from ..terms.prior import prior_costs
from ..terms.pull import add_pull
from ..terms.shape import signed_distance
from .job import Fit, Job
from .scene import edge_weights, fence_region

MAX_APPEARANCE_NATS = 1.5
EDGE_FLOOR, EDGE_STRENGTH = 0.1, 0.4  # nats
PULL_NATS = 12.0
# A click on a wrong part is taken to be in its middle, so it sways this many times its distance to the prior's edge.
PULL_REACH = 3.0
MARGIN_SHARE, MIN_MARGIN = 0.25, 12  # around the prior's object: a share of its size, and finest voxels


def fit(job: Job) -> Fit:
    region = fence_region(job) if job.marks.fences else _region_of_prior(job)
    patch, spacing = job.patch(region), job.volume.spacing
    prior = _costs(job, region)
    is_object = prior < 0
    bins = job.memo("bins", (region, GRID_LEVELS), lambda: grid_bins(patch.pixels))
    appearance = histogram_costs(bins, is_object, prior > 0).clip(-MAX_APPEARANCE_NATS, MAX_APPEARANCE_NATS)
    costs = prior + (appearance if patch.missing is None else appearance * ~patch.missing)
    ends = {end for _, connect in job.marks.connects for end in (connect.a, connect.b)}
    clicks = job.marks.object_seeds[[tuple(seed) not in ends for seed in job.marks.object_seeds.tolist()]]
    distance = None
    for seeds, nats in ((clicks, -PULL_NATS), (job.marks.background_seeds, PULL_NATS)):
        inside = local(seeds, region)
        contrary = inside[is_object[tuple(inside.T)] == (nats > 0)]
        if len(contrary):
            distance = np.abs(signed_distance(is_object, spacing)) if distance is None else distance
            radius = PULL_REACH * (1 + float(np.median(distance[tuple(contrary.T)])))
            add_pull(costs, patch.pixels, spacing, contrary, radius, nats)
    weights = edge_weights(job, region, EDGE_FLOOR, EDGE_STRENGTH)
    return Fit(region, Energy(quantise(costs), weights, job.marks.hard(region)), "for the prior and its appearance")


def _costs(job: Job, region: Region) -> Array:
    costs: Array = np.mean([prior_costs(p, job.marks, region, job.volume.spacing) for p in job.marks.priors], axis=0)
    return costs


def _region_of_prior(job: Job) -> Region:
    shape = job.volume.shape
    whole = whole_region(shape)
    if not job.fits(whole):
        raise InputError("The prior is too large to search as a whole. Draw a box around the object.")
    marked = _costs(job, whole) < 0
    marked[tuple(job.marks.object_seeds.T)] = True
    if not marked.any():
        raise InputError("The prior marks no object. Choose another, or draw a box or click.")
    bounds = bounding_region(marked)
    margin = np.maximum(MARGIN_SHARE * np.array(extent(bounds)), MIN_MARGIN / job.volume.spacing + 1)
    return region_around(*corners(bounds), margin, shape)
