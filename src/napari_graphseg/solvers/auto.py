"""The default method: a network's coarse answer, sharpened at full resolution by colours and edges."""

import math

import numpy as np

from ..energy import Energy, quantise
from ..grid import Array, Region, corners, extent, region_around
from ..learned.features import GRID, MARGIN
from ..learned.resample import resample
from ..learned.search import search_depth, search_region
from ..learned.view import View, strokes_in
from ..terms.appearance import histogram_costs
from ..terms.bins import grid_bins
from ..terms.marks import local
from ..terms.pull import add_pull
from .graphcut import edge_weights
from .job import Fit, Job

MAX_NATS = 6.0
COLOUR_WEIGHT = 0.5
MAX_COLOUR_NATS = 3.0
EDGE_FLOOR, EDGE_STRENGTH = 0.05, 0.5  # nats a voxel of a cell's side
PULL_NATS, PULL_CELLS = 8.0, 4.0


def fit(job: Job) -> Fit:
    marks = job.marks
    if marks.fences:
        region = region_around(
            *corners(marks.bounds), MARGIN[job.volume.ndim] * np.array(extent(marks.bounds)), marks.shape
        )
    else:
        region = search_region(job.volume, marks, job.monitor, job.fits, job.memo("searches", None, dict))
    patch, size = job.patch(region), extent(region)
    logits = _view(job, region).logits(strokes_in(marks, region), size)
    cell = math.prod(np.maximum(np.divide(size, GRID[len(size)]), 1)) ** (1 / len(size))
    costs = resample(-logits, size)
    if (zoom := max(np.divide(size, GRID[len(size)]))) > 1:
        costs += COLOUR_WEIGHT * (1 - 1 / zoom) * _colour_costs(job, region, costs)
    np.clip(costs, -MAX_NATS, MAX_NATS, out=costs)
    radius = PULL_CELLS * math.prod(np.divide(size, GRID[len(size)]) * job.volume.spacing) ** (1 / len(size))
    for seeds, nats in ((marks.object_seeds, -PULL_NATS), (marks.background_seeds, PULL_NATS)):
        # Where the network has not heeded a seed, the cut would otherwise take that voxel alone.
        inside = local(seeds, region)
        add_pull(costs, patch.pixels, job.volume.spacing, inside[costs[tuple(inside.T)] * nats < 0], radius, nats)
    weights = edge_weights(job, region, EDGE_FLOOR * cell, EDGE_STRENGTH * cell)
    return Fit(region, Energy(quantise(costs), weights, marks.hard(region)))


def deepen(job: Job, axis: int) -> Region:
    """The box of an object whose outline on one slice across `axis` is the job's only fence."""
    return search_depth(job.volume, job.marks.bounds, axis, job.monitor)


def _view(job: Job, region: Region) -> View:
    patch, is_fenced = job.patch(region), bool(job.marks.fences)
    barred = job.marks.occupied(region) | (is_fenced and ~job.marks.inside(region))
    key = region, is_fenced, np.packbits(barred).tobytes()
    return job.memo("view", key, lambda: View(*patch, np.where(barred, np.float32(-1), np.float32(is_fenced))))


def _colour_costs(job: Job, region: Region, costs: Array) -> Array:
    patch = job.patch(region)
    bins = job.memo("bins", region, lambda: grid_bins(patch.pixels))
    colours = histogram_costs(bins, costs < 0, costs > 0).clip(-MAX_COLOUR_NATS, MAX_COLOUR_NATS)
    if patch.missing is not None:
        colours[patch.missing] = 0
    return colours
