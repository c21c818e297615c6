"""How much more a voxel looks like background than like the object."""

import numpy as np
from scipy import ndimage as ndi

from ..energy import quantise
from ..grid import Array
from ..monitor import Monitor
from .bins import Bins, colour_sample, fit_mixture, over_colours

HISTOGRAM_BLUR = 1.0  # bins
# The share of each histogram that is spread evenly over all bins, so that an unseen colour has a finite cost.
UNSEEN_SHARE = 0.01
COMPONENTS = 5


def bin_probabilities(bins: Bins, where: Array) -> Array:
    """The smoothed histogram of the voxels in `where`; an even one if there are none."""
    counts = bins.histogram(where).astype(float)
    if bins.ordered:
        counts = ndi.gaussian_filter(counts.reshape(bins.shape), HISTOGRAM_BLUR, truncate=2).ravel()
    counts += UNSEEN_SHARE * max(counts.sum(), 1) / counts.size
    probabilities: Array = counts / counts.sum()
    return probabilities


def histogram_surprise(bins: Bins, where: Array) -> Array:
    """-log P(colour) at each voxel under the histogram of the voxels in `where`, in steps of energy."""
    surprise: Array = quantise(-np.log(bin_probabilities(bins, where))).take(bins.of_voxel)
    return surprise


def mixture_surprise(pixels: Array, where: Array, monitor: Monitor) -> Array:
    """The same under a Gaussian mixture, as a density over the unit range of colours."""
    if not where.any():
        return np.zeros(where.shape, np.int32)
    density = over_colours(fit_mixture(colour_sample(pixels, where), COMPONENTS).score_samples, pixels, monitor)
    return quantise(-np.logaddexp(density, np.log(UNSEEN_SHARE)))


def histogram_costs(bins: Bins, is_object: Array, is_background: Array) -> Array:
    """-log P(colour | object) + log P(colour | background) at each voxel, in nats, from two sets of samples."""
    ratio = np.log(bin_probabilities(bins, is_background) / bin_probabilities(bins, is_object))
    costs: Array = ratio.astype(np.float32)[bins.of_voxel]
    return costs
