"""Measures of a mask's shape."""

import numpy as np
from scipy import ndimage as ndi

from ..grid import Array, Region


def signed_distance(mask: Array, spacing: Array) -> Array:
    """The distance to the mask's boundary in finest voxels, negative inside. Beyond the array is background."""
    padded, inner = np.pad(mask, 1), (slice(1, -1),) * mask.ndim
    outside = ndi.distance_transform_edt(~padded, spacing) - 0.5
    distance: Array = np.where(padded, 0.5 - ndi.distance_transform_edt(padded, spacing), outside)[inner]
    return distance


def deepest_voxel(mask: Array) -> Array:
    """The voxel furthest inside a mask; of several, the middle one."""
    depth = ndi.distance_transform_cdt(np.pad(mask, 1))
    deepest = np.argwhere(depth == depth.max())
    voxel: Array = deepest[np.square(deepest - deepest.mean(axis=0)).sum(axis=1).argmin()] - 1
    return voxel


def middle_half(region: Region) -> Region:
    """The region less a quarter of it on each side."""
    return tuple(slice(s.start + (s.stop - s.start) // 4, s.stop - (s.stop - s.start) // 4) for s in region)
