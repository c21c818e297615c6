"""Small patches of like colour, which a mask should not split (Kohli et al., 2009)."""

import numpy as np

from ..energy import NAT, Groups
from ..grid import Array

VOXELS = {2: 60, 3: 200}  # in a superpixel
COMPACTNESS = 0.15  # the colour difference, in ranges, that counts as much as a superpixel's width


def superpixels(pixels: Array, spacing: Array, count: int) -> Array:
    """About `count` of them, numbered from 0, for pixels of (channels, *extent)."""
    from skimage.segmentation import slic  # slow to import

    options = {"spacing": spacing, "convert2lab": False, "start_label": 0, "channel_axis": 0}
    labels: Array = slic(pixels, max(1, count), COMPACTNESS, 4, **options)
    return labels


def superpixel_groups(pixels: Array, spacing: Array, nats: float) -> Groups:
    labels = superpixels(pixels, spacing, pixels[0].size // VOXELS[pixels.ndim - 1])
    return Groups(labels, np.zeros(labels.max() + 1, int), round(NAT * nats))
