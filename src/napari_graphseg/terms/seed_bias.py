"""The bias that a seed puts on its surroundings. Without it, a cut would shrink to the clicked voxel."""

import numpy as np
from scipy import ndimage as ndi

from ..grid import Array, corners, region_holding
from .geodesic import cheapest_paths

# A change of this share of the intensity range ends the bias, as the whole radius does.
CONTRAST_REACH = 0.35
# The search runs on a downsampled grid with at most this many steps to the radius, so its time does not grow with it.
MAX_STEPS = {2: 32, 3: 10}


def add_seed_bias(unary: Array, pixels: Array, spacing: Array, seeds: Array, radius: float, nats: float) -> None:
    """Add `nats` to `unary` at the seeds, fading to nothing at a geodesic distance of `radius` finest voxels."""
    if not len(seeds):
        return
    window = region_holding(seeds, radius / spacing, unary.shape)
    strides = np.maximum(radius / spacing // MAX_STEPS[unary.ndim], 1).astype(int)
    downsampled = tuple(
        slice(s.start + min(n // 2, s.stop - s.start - 1), s.stop, n) for s, n in zip(window, strides, strict=True)
    )
    heights = ndi.gaussian_filter(pixels[:, *downsampled], (0, *(1 / spacing / strides)), truncate=2)
    heights /= CONTRAST_REACH * np.sqrt(len(pixels))
    sources = np.minimum((seeds - corners(window)[0]) // strides, np.subtract(heights.shape[1:], 1))
    toll = np.full(heights.shape[1:], 1 / radius, np.float32)
    distance = cheapest_paths(toll, sources, spacing * strides, heights=heights, reach=2, limit=1).cost
    bias = (nats * np.maximum(1 - distance, 0)).astype(np.float32)
    for axis, size in enumerate(unary[window].shape):
        bias = bias.take(np.arange(size) // strides[axis], axis, mode="clip")
    unary[window] += bias
