"""How much more a voxel looks like background than like the object."""

import numpy as np
from scipy import ndimage as ndi

from ..grid import Array
from .bins import Bins

HISTOGRAM_BLUR = 1.0  # bins
# The share of each histogram that is spread evenly over all bins, so that an unseen colour has a finite cost.
UNSEEN_SHARE = 0.01


def bin_probabilities(bins: Bins, where: Array) -> Array:
    """The smoothed histogram of the voxels in `where`; an even one if there are none."""
    counts = bins.histogram(where).astype(float)
    if bins.ordered:
        counts = ndi.gaussian_filter(counts.reshape(bins.shape), HISTOGRAM_BLUR, truncate=2).ravel()
    counts += UNSEEN_SHARE * max(counts.sum(), 1) / counts.size
    probabilities: Array = counts / counts.sum()
    return probabilities


def histogram_costs(bins: Bins, is_object: Array, is_background: Array) -> Array:
    """-log P(colour | object) + log P(colour | background) at each voxel, in nats, from two sets of samples."""
    ratio = np.log(bin_probabilities(bins, is_background) / bin_probabilities(bins, is_object))
    costs: Array = ratio.astype(np.float32)[bins.of_voxel]
    return costs
