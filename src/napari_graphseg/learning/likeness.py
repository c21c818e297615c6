"""Whether an image is like those that were learned from, by a few statistics of its texture round a voxel."""

import numpy as np
from scipy import ndimage as ndi

from ..grid import Array
from ..terms.volume import Volume

SIDE = 128  # voxels
PLANES = (-2, 0, 2)  # of a volume, from the voxel's own
SCALES = (0.7, 1.4, 2.8, 5.6, 11.2)  # voxels
SIZE = 2 * len(SCALES) + 3
# An image is alike if it is as near to one example as this, or as this many times the examples' own usual distance.
NEAR, SPREAD = 0.15, 1.5


def texture(volume: Volume, voxel: Array) -> Array:
    """(SIZE,) logarithms and skews, free of gain, offset and orientation. The image cannot be rebuilt from them."""
    start = np.minimum(voxel - SIDE // 2, np.subtract(volume.shape, SIDE)).clip(0).tolist()
    region = [slice(first, min(first + SIDE, size)) for first, size in zip(start, volume.shape, strict=True)]
    across = int(volume.spacing.argmax()) if volume.ndim == 3 else None
    if across is not None:
        first, last = np.clip(voxel[across] + np.array(PLANES)[[0, -1]], 0, volume.shape[across] - 1).tolist()
        region[across] = slice(first, last + 1, PLANES[1] - PLANES[0])
    pixels = volume.patch(tuple(region)).pixels.astype(float)
    pixels = pixels[:, None] if across is None else np.moveaxis(pixels, 1 + across, 1)
    grey = pixels.mean(axis=0)
    whole = grey.std() + 1e-3
    blurs = [grey, *(ndi.gaussian_filter(grey, (0, scale, scale), truncate=2.5) for scale in SCALES)]
    bands = -np.diff(blurs, axis=0).reshape(len(SCALES), -1)
    strengths = np.log(np.abs(bands).mean(axis=1) + 0.003 * whole)
    colour = (pixels - grey).std(axis=(1, 2, 3)).mean() / whole
    skews = [_skew(band) for band in (*bands, grey - grey.mean())]
    return np.array([*(strengths - strengths.mean()), *skews, colour, strengths.mean() - np.log(whole)], np.float32)


def _skew(values: Array) -> float:
    """From -1, where details are dark on an even ground, to 1."""
    return float((values * np.abs(values)).mean() / (np.square(values).mean() + 1e-9))


def is_like(textures: Array, other: Array) -> bool:
    """`textures` is (n, SIZE), a row for each example."""
    distances = np.sqrt(np.square(np.vstack([textures, other])[:, None] - textures).mean(axis=2))
    usual = np.median(np.sort(distances[:-1], axis=1)[:, :2].max(axis=1))
    return bool(distances[-1].min() <= max(NEAR, SPREAD * usual))
