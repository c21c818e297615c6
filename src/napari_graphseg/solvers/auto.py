"""The default method: a network's coarse answer, sharpened at full resolution by colours and edges."""

from collections.abc import Callable

import numpy as np

from ..energy import Energy, quantise
from ..grid import Array, Region, corners, extent, region_around
from ..learned.corrections import HEEDED_NATS, Corrections
from ..learned.features import GRID, MARGIN
from ..learned.resample import resample
from ..learned.search import search_depth, search_region
from ..learned.view import NetworkInput, first_logits, strokes_in, strokes_key, trusted
from ..terms.appearance import histogram_costs
from ..terms.bins import grid_bins
from ..terms.volume import Patch
from .job import Fit, Job
from .scene import edge_weights, size_of

MAX_NATS = 6.0
COLOUR_WEIGHT, MAX_COLOUR_NATS = 1.0, 3.0
EDGE_FLOOR, EDGE_STRENGTH = 0.01, 0.1  # nats, for each voxel along a cell's side
PULL_NATS, PULL_CELLS = 8.0, 1.5
EXPECTED_NATS, NEAR_PASSES = 1.0, 3


def fit(job: Job) -> Fit:
    return fit_in(job, _region(job))


def fit_in(job: Job, region: Region) -> Fit:
    patch, box, strokes = job.patch(region), _box(job, region), strokes_in(job.marks, region)
    opening = 0 if job.marks.rois else next((n for n, stroke in enumerate(strokes, 1) if stroke.label), 0)
    key = region, bool(job.marks.rois), np.packbits(box < 0).tobytes(), strokes_key(strokes[:opening])

    def begin() -> Corrections:
        network = trusted(job.network, patch, box, strokes[:opening])
        logits = _coloured(job, region, patch, first_logits(patch, box, strokes[:opening], network))
        return Corrections(patch, box, job.volume.spacing, logits, network)

    corrections = job.memo("corrections", key, lambda: job.cancellable(region, begin))
    return _energy(job, region, corrections.logits(strokes, opening, job.monitor))


def fit_near(job: Job, expected: Callable[[Region], Array]) -> Fit:
    """For an object whose mask in any region is nearly known. That spares most of the network's passes."""
    region = _region(job)
    network_input = NetworkInput(job.patch(region), _box(job, region), GRID[job.volume.ndim], job.network)
    seeds = network_input.seed_maps(strokes_in(job.marks, region), extent(region))
    logits = EXPECTED_NATS * (2 * resample(expected(region), network_input.grid) - 1)
    for turn in range(NEAR_PASSES):
        logits += (network_input.ask(seeds, logits, turn) - logits) / (turn + 1)
    return _energy(job, region, _coloured(job, region, job.patch(region), resample(logits, extent(region))))


def _energy(job: Job, region: Region, logits: Array) -> Fit:
    patch, size, side, spacing = job.patch(region), extent(region), GRID[job.volume.ndim][0], job.volume.spacing
    costs = np.negative(logits)
    np.clip(costs, -MAX_NATS, MAX_NATS, out=costs)
    # Where the network has not heeded a seed, the cut would otherwise take that voxel alone.
    job.bias(costs, patch.pixels, region, PULL_CELLS * size_of(region, spacing) / side, PULL_NATS, HEEDED_NATS)
    cell = float(np.maximum(np.divide(size, side), 1).prod() ** (1 / len(size)))
    weights = edge_weights(job, region, EDGE_FLOOR * cell, EDGE_STRENGTH * cell)
    return Fit(region, Energy(quantise(costs), weights, job.marks.hard(region)))


def deepen(job: Job, axis: int) -> Region:
    """The box of an object whose outline on one slice across `axis` is the job's only ROI."""
    return search_depth(job.volume, job.marks.bounds, axis, job.monitor, job.network)


def _region(job: Job) -> Region:
    if not job.marks.rois:
        return search_region(
            job.volume, job.marks, job.monitor, job.fits, job.memo("searches", None, dict), job.network
        )
    bounds = job.marks.bounds
    return region_around(*corners(bounds), MARGIN[job.volume.ndim] * np.array(extent(bounds)), job.volume.shape)


def _box(job: Job, region: Region) -> Array:
    """-1 where the object cannot lie; elsewhere 1 if it has an ROI, and else 0."""
    barred = job.marks.occupied(region)
    if job.marks.rois:
        barred |= ~job.marks.inside(region)
    return np.where(barred, np.int8(-1), np.int8(bool(job.marks.rois)))


def _coloured(job: Job, region: Region, patch: Patch, logits: Array) -> Array:
    """Add histograms of the network's mask and the rest. They count for more, the more detail its grid has lost."""
    lost = 1 - GRID[logits.ndim][0] / max(logits.shape)
    if lost <= 0:
        return logits
    is_object = (logits > 0) & job.marks.inside(region)
    costs = histogram_costs(grid_bins(patch.pixels), is_object, ~is_object).clip(-MAX_COLOUR_NATS, MAX_COLOUR_NATS)
    costs *= COLOUR_WEIGHT * lost
    if patch.missing is not None:
        costs[patch.missing] = 0
    coloured: Array = np.subtract(logits, costs, dtype=np.float32)
    return coloured
