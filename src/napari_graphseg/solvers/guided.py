"""Shape guidance (Xia et al., 2013): the proposals in a box vote for a shape, which guides a cut on superpixels."""

import numpy as np
from scipy import ndimage as ndi
from scipy.special import expit, logit

from ..energy import FREE, NAT, Energy, Groups, quantise
from ..grid import Array
from ..learned.resample import resample
from ..learned.view import FINE_GRID, strokes_key
from ..terms.appearance import histogram_costs
from ..terms.bins import grid_bins
from ..terms.superpixels import superpixels
from ..terms.volume import Patch
from . import auto
from .job import Fit, Job
from .proposals.pool import Pool
from .proposals.proposal import SURE_NATS
from .scene import size_of

TEMPERATURE = 0.1  # a proposal's vote falls by a factor of e for this much less score
USUAL_SHARE = 0.45  # of the votes, for the default method's answer
LEVELS = np.linspace(0.3, 0.7, 5)  # shares of the most votes, at which their outlines are compared with the proposals
LEAST_SHAPE = 0.02  # the shape term is clamped this far from 0 and 1
SHAPE_WEIGHT, APPEARANCE_WEIGHT, MAX_APPEARANCE_NATS = 1.5, 0.8, 3.0
BIAS_NATS, BIAS_SHARE = 12.0, 0.1  # of the region's size
SUPERPIXELS = {2: 4000, 3: 20_000}  # in a box; a small one has one a voxel
THICK = 0.5  # of a superpixel's width
MOST_VOXELS = 1_000_000  # finding superpixels is slow, so more are first averaged
SCOPE = "for the voted shape and the fitted appearance, among unions of superpixels"


def fit(job: Job) -> Fit:
    """Without a box, this is the default method."""
    usual = auto.fit(job)
    if not job.marks.rois:
        return usual
    region, hard = usual.region, usual.energy.hard
    patch, spacing = job.patch(region), job.volume.spacing
    key = region, np.packbits(hard == FREE).tobytes(), strokes_key(job.marks.strokes)

    def vote() -> Array:
        pool = Pool(job)
        return job.monitor.wait_for(lambda: _voted_shape(pool, usual))

    shape = job.memo("shape", key, vote)
    costs = job.cancellable(region, lambda: _costs(shape, patch))
    job.bias(costs, patch.pixels, region, BIAS_SHARE * size_of(region, spacing), BIAS_NATS, heeded=0)
    # Superpixels take long in far smaller regions than the other steps.
    labels = job.memo(
        "guided superpixels", region, lambda: job.monitor.wait_for(lambda: _superpixels(patch.pixels, spacing))
    )
    energy = Energy(quantise(costs), usual.energy.weights, hard)
    return Fit(region, job.cancellable(region, lambda: _on_superpixels(energy, labels)), SCOPE)


def _costs(voted: Array, patch: Patch) -> Array:
    """In nats: the voted shape, and histograms of what lies inside and outside it."""
    shape = resample(voted, patch.pixels.shape[1:]).clip(LEAST_SHAPE, 1 - LEAST_SHAPE)
    appearance = histogram_costs(grid_bins(patch.pixels), shape > 0.5, shape < 0.5)
    appearance = appearance.clip(-MAX_APPEARANCE_NATS, MAX_APPEARANCE_NATS)
    if patch.missing is not None:
        appearance[patch.missing] = 0
    costs: Array = APPEARANCE_WEIGHT * appearance - SHAPE_WEIGHT * logit(shape)
    return costs


def _voted_shape(pool: Pool, usual: Fit) -> Array:
    """Each cell's share of the votes, within the proposal that best matches an outline of those shares."""
    region, energy, _ = usual
    grid = np.minimum(energy.hard.shape, FINE_GRID[len(region)]).tolist()
    logits = [resample(np.where(energy.hard == FREE, -energy.unary / NAT, SURE_NATS * energy.hard), grid)]
    logits += [candidate.proposal.on(region, grid) for candidate in pool.candidates]
    votes = pool.copies * np.exp((pool.scores - pool.scores.max(initial=0)) / TEMPERATURE)
    votes = np.append(USUAL_SHARE, (1 - USUAL_SHARE) * votes / votes.sum())
    shares = np.einsum("n,n...->...", votes, expit(logits)) / votes.sum()
    masks, axes = np.greater(logits, 0), tuple(range(1, 1 + len(grid)))
    outlines = (shares >= level * shares.max() for level in LEVELS)
    fits = [(masks & outline).sum(axes) / (masks | outline).sum(axes) for outline in outlines]
    best = masks[np.max(fits, axis=0).argmax()]
    shape: Array = shares * ndi.maximum_filter(best, 3)
    return shape


def _superpixels(pixels: Array, spacing: Array) -> Array:
    """None spans two slices that are nearly as thick as it is wide."""
    count = SUPERPIXELS[len(spacing)]
    if pixels[0].size <= 2 * count:
        return np.arange(pixels[0].size).reshape(pixels[0].shape)
    if pixels[0].size > MOST_VOXELS:
        shape, axis = pixels.shape[1:], int(np.where(np.greater(pixels.shape[1:], 1), spacing, np.inf).argmin())
        is_halved = np.arange(len(shape)) == axis
        halved = resample(pixels, np.where(is_halved, (shape[axis] + 1) // 2, shape).tolist())
        places = np.arange(shape[axis]) * halved.shape[1 + axis] // shape[axis]
        return np.asarray(_superpixels(halved, spacing * (1 + is_halved)).take(places, axis))
    labels = superpixels(pixels, spacing, count)
    width = (labels.size * spacing.prod() / count) ** (1 / labels.ndim)
    for axis in np.flatnonzero(spacing > max(spacing.min(), THICK * width)).tolist():
        labels = labels * labels.shape[axis] + np.indices(labels.shape, sparse=True)[axis]
    return np.unique(labels, return_inverse=True)[1]


def _on_superpixels(energy: Energy, labels: Array) -> Energy:
    """The energy whose minima keep each superpixel's free voxels together, which all get their mean unary.

    A voxel that is parted from the rest costs more than its unary and its edges can gain.
    """
    labels = np.where(energy.hard == FREE, labels + 1, 0)
    sizes = np.bincount(labels.ravel())
    means = np.rint(np.bincount(labels.ravel(), energy.unary.ravel()) / sizes.clip(1)).astype(np.int32)
    price = 1 + int(np.abs(means).max()) + 2 * sum(int(weights.max()) for weights in energy.weights.values())
    return Energy(
        means[labels], energy.weights, energy.hard, (Groups(labels - 1, np.zeros(len(sizes) - 1, int), price),)
    )
