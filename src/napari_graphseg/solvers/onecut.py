"""GrabCut in One Cut (Tang et al., 2013): colours should fall wholly on one side, which one exact cut can weigh."""

import numpy as np

from ..energy import NAT, Energy, Groups, quantise
from ..grid import Array
from ..terms.bins import GRID_LEVELS
from .job import Fit, Job
from .scene import ObjectScene, fit_around_marks

# Finer than for histograms, since nothing is estimated from a bin's count; but no more bins than voxels.
LEVELS = 64
# The first is the paper's. Where the colours inside and outside the box overlap, as in grey images, that leaves
# the box all but empty, and the next is tried.
OVERLAP_SHARES = 0.9, 0.6, 0.4
CONTEXT_SHARE = 0.5
MAX_OVERLAP_NATS = 50.0
SEEDED_OVERLAP_NATS = 0.5  # β without a box
EDGE_FLOOR, EDGE_STRENGTH = 0.1, 9.0  # nats; the second is the paper's λ
SCOPE = "over mask and colour separation"


def fit(job: Job) -> Fit:
    return fit_around_marks(job, _fit_in, CONTEXT_SHARE)


def _fit_in(scene: ObjectScene) -> Fit:
    job, has_roi, share = scene.job, bool(scene.job.marks.rois), scene.smoothness_share
    inside = job.marks.inside(scene.context)
    masks = np.packbits(inside).tobytes(), np.packbits(scene.known).tobytes()
    key = scene.context, scene.region, has_roi, scene.centring > 0, masks
    choices = job.memo("colour groups", key, lambda: _colour_groups(scene, inside))
    # The box inflates the object by a nat for each voxel that was measured; without one, the seeds hold it open.
    unary = quantise(
        scene.seed_bias - (has_roi & scene.known[scene.crop]) + scene.border_costs(EDGE_FLOOR + EDGE_STRENGTH)
    )
    weights = scene.weights(share * EDGE_FLOOR, share * EDGE_STRENGTH)
    energies = [Energy(unary, weights, scene.hard, (groups,)) for groups in choices]
    filled = (energy for energy in energies[:-1] if scene.is_filled_by(job.minimise(energy).mask))
    return Fit(scene.region, next(filled, energies[-1]), SCOPE)


def _colour_groups(scene: ObjectScene, inside: Array) -> list[Groups]:
    """The colour-separation term at each weight that may be tried."""
    bins = scene.bins({axes: max(2, min(LEVELS, round(inside.size ** (1 / axes)))) for axes in GRID_LEVELS})
    within = bins.histogram(inside & scene.known)
    # Against a thin rim the weight grows so large that no colour is ever split, however much the middle is favoured.
    outside = scene.around(bins, as_large_as_box=scene.centring > 0)
    adaptive = within.sum() / max(1, np.minimum(within, outside).sum())
    weights = [min(share * adaptive, MAX_OVERLAP_NATS) for share in OVERLAP_SHARES]
    used = np.flatnonzero(within)
    number = np.full(len(within), -1, np.int32)
    number[used] = np.arange(len(used))
    of_voxel = np.where((inside & scene.known)[scene.crop], number[bins.of_voxel[scene.crop]], -1)
    all_nats = weights if scene.job.marks.rois else [SEEDED_OVERLAP_NATS]
    return [Groups(of_voxel, outside[used], round(NAT * nats)) for nats in all_nats]
