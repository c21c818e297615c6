"""Small images whose right answer is known."""

import numpy as np
from scipy import ndimage as ndi

import napari_graphseg as gs


def ball(shape, centre, radius, spacing=1):
    offsets = (np.moveaxis(np.indices(shape), 0, -1) - centre) * spacing
    return np.linalg.norm(offsets, axis=-1) <= radius


def photograph(truth, noise=0.08, seed=0):
    """A bright object, blurred and noisy."""
    return ndi.gaussian_filter(truth.astype(float), 0.6) + np.random.default_rng(seed).normal(0, noise, truth.shape)


def box_around(truth, margin=3):
    inside = np.argwhere(truth)
    return gs.Box(inside.min(axis=0) - margin, inside.max(axis=0) + 1 + margin)


def dice(found, wanted):
    return 2 * (found & wanted).sum() / (found.sum() + wanted.sum())


class Recording:
    """A lazy array that repeats a tile, and notes how much of it was read."""

    def __init__(self, shape, tile, origin):
        self.shape, self.dtype, self.tile, self.origin, self.voxels_read = shape, tile.dtype, tile, origin, 0

    def __getitem__(self, key):
        axes = [np.arange(*s.indices(n)) for s, n in zip(key, self.shape, strict=True)]
        self.voxels_read += np.prod([len(axis) for axis in axes])
        wrapped = [(axis - o) % n for axis, o, n in zip(axes, self.origin, self.tile.shape, strict=True)]
        return self.tile[np.ix_(*wrapped)]
