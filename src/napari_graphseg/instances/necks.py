"""Parting a mask by its shape alone."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage as ndi
from skimage.morphology import local_maxima, reconstruction
from skimage.segmentation import watershed

from ..grid import Array

# A neck is thinner than the parts on both sides by this share of the object's largest radius, and by these voxels.
NECK_SHARE, LEAST_NECK = 0.1, 0.75


def parts_of(mask: Array, spacing: Sequence[float]) -> Array:
    """Labels from 1 for the separate pieces of `mask` or, if it is one piece, for what its necks part."""
    pieces: Array
    neighbours = np.ones((3,) * mask.ndim)  # A thin filament holds together by its corners.
    pieces, found = ndi.label(mask, neighbours)
    if found > 1:
        return pieces
    margins = [int(size > 1) for size in mask.shape]  # What is one slice thick has its necks within that slice.
    radii = ndi.distance_transform_edt(np.pad(mask, [(margin, margin) for margin in margins]), spacing)
    domes = reconstruction(radii - max(NECK_SHARE * radii.max(), LEAST_NECK * min(spacing)), radii)
    cores = ndi.label(local_maxima(domes) & (radii > 0), neighbours)[0]
    pieces = watershed(-radii, cores, mask.ndim, mask=radii > 0)
    return pieces[tuple(slice(margin, margin + size) for margin, size in zip(margins, mask.shape, strict=True))]
