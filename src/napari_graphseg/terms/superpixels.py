"""Small patches of like colour, which a mask should not split (Kohli et al., 2009)."""

import numpy as np

from ..energy import NAT, Groups
from ..grid import Array

VOXELS = {2: 60, 3: 200}  # in a superpixel
COMPACTNESS = 0.15  # the colour difference, in ranges, that counts as much as a superpixel's width


def superpixel_groups(pixels: Array, spacing: Array, nats: float) -> Groups:
    from skimage.segmentation import slic  # slow to import

    count = max(1, pixels[0].size // VOXELS[pixels.ndim - 1])
    labels = slic(pixels, count, COMPACTNESS, 4, spacing=spacing, convert2lab=False, start_label=0, channel_axis=0)
    return Groups(labels, np.zeros(labels.max() + 1, int), round(NAT * nats))
