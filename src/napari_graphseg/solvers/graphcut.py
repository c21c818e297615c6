"""The seeded model of Boykov and Jolly (2001): appearance from the marks, contrast-sensitive edges, one exact cut."""

import numpy as np
from scipy import ndimage as ndi

from ..energy import BACKGROUND, OBJECT, Energy, quantise
from ..grid import Array, Region, Weights, corners, extent, region_around
from ..terms.appearance import histogram_costs
from ..terms.bins import grid_bins
from ..terms.contrast import contrast_weights
from ..terms.marks import local
from ..terms.pull import add_pull
from .job import Fit, Job

# The rim around a box from which background is sampled, as a share of the box's size, and at least in voxels.
CONTEXT_SHARE, MIN_CONTEXT = 0.15, 3
# How far from the seeds the first window reaches when there is no box, in finest voxels.
FIRST_REACH = 32
EDGE_FLOOR, EDGE_STRENGTH = 1.0, 10.0  # nats; the thesis' λ1 and λ2 for histograms
PULL_NATS = 6.0
PULL_SHARE = 0.25  # of the region's size


def fit(job: Job) -> Fit:
    if job.marks.fences:
        return _fit_in(job, fence_region(job))
    # Nothing says how far the object goes, so the window grows until the object no longer presses on it.
    seeds, reach = job.marks.bounds, FIRST_REACH + 0.25 * size_of(job.marks.bounds, job.volume.spacing)
    region = region_around(*corners(seeds), reach / job.volume.spacing + 1, job.volume.shape)
    while True:
        fitted = _fit_in(job, region)
        reach *= 2
        wider = region_around(*corners(seeds), reach / job.volume.spacing + 1, job.volume.shape)
        rim = ndi.binary_dilation(~job.marks.inside(region))
        if wider == region or not job.fits(wider) or not job.minimise(fitted.energy).mask[rim].any():
            return fitted
        region = wider


def fence_region(job: Job) -> Region:
    """The fences with a rim of background around them."""
    bounds = job.marks.bounds
    margin = np.maximum(CONTEXT_SHARE * np.array(extent(bounds)), np.ceil(MIN_CONTEXT / job.volume.spacing))
    return region_around(*corners(bounds), margin, job.volume.shape)


def size_of(region: Region, spacing: Array) -> float:
    """The geometric mean of a region's sides, in finest voxels."""
    return float(np.exp(np.log(extent(region) * spacing).mean()))


def edge_weights(job: Job, region: Region, floor: float = EDGE_FLOOR, strength: float = EDGE_STRENGTH) -> Weights:
    """Contrast-sensitive weights, times the smoothness setting. The same arguments give the same dictionary."""
    scale = job.settings.smoothness
    return job.memo(
        "weights",
        (region, floor, strength),
        lambda: contrast_weights(
            job.patch(region).pixels, job.volume.spacing, scale * floor, scale * strength, job.monitor
        ),
    )


def _fit_in(job: Job, region: Region) -> Fit:
    patch, hard, inside = job.patch(region), job.marks.hard(region), job.marks.inside(region)
    pull = np.zeros(hard.shape, np.float32)
    radius = PULL_SHARE * size_of(region, job.volume.spacing)
    for seeds, nats in ((job.marks.object_seeds, -PULL_NATS), (job.marks.background_seeds, PULL_NATS)):
        add_pull(pull, patch.pixels, job.volume.spacing, local(seeds, region), radius, nats)
    known = ~job.marks.occupied(region) if patch.missing is None else ~job.marks.occupied(region) & ~patch.missing
    is_object = inside & (hard != BACKGROUND) if job.marks.fences else (hard == OBJECT) | (pull < -PULL_NATS / 2)
    is_background = (hard == BACKGROUND) | (pull > PULL_NATS / 2)
    if not (is_background & known).any():
        is_background = ~ndi.binary_erosion(inside)
    bins = job.memo("bins", region, lambda: grid_bins(patch.pixels))
    costs = histogram_costs(bins, is_object & known, is_background & known)
    if patch.missing is not None:
        costs[patch.missing] = 0
    return Fit(region, Energy(quantise(costs + pull), edge_weights(job, region), hard))
