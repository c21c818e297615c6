"""Where one object falls apart."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage as ndi
from skimage.morphology import local_maxima, reconstruction
from skimage.segmentation import watershed

from ...grid import Array

# A neck is thinner than the parts on both sides by this share of the object's largest radius, and by these voxels.
NECK_SHARE, LEAST_NECK = 0.1, 0.75


def parts_of(mask: Array, spacing: Sequence[float]) -> Array:
    """Labels from 1 for the separate pieces of `mask` or, if it is one piece, for what its necks part."""
    pieces: Array
    pieces, found = ndi.label(mask)
    if found > 1:
        return pieces
    radii = ndi.distance_transform_edt(np.pad(mask, 1), spacing)
    domes = reconstruction(radii - max(NECK_SHARE * radii.max(), LEAST_NECK * min(spacing)), radii)
    cores = ndi.label(local_maxima(domes) & (radii > 0), np.ones((3,) * mask.ndim))[0]
    pieces = watershed(-radii, cores, mask=radii > 0)[(slice(1, -1),) * mask.ndim]
    return pieces
