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


def spoiled_nuclei(ndim):
    """An image, its truth, and labels in which 1 is a merge, 5 and 30 a split, 31 spurious, and 7 missed."""
    radius = 10 if ndim == 2 else 6
    shape, pitch = (3 * radius,) * (ndim - 2) + (13 * radius, 16 * radius), 3 * radius
    centres = [(1.5 * radius,) * (ndim - 2) + tuple(2 * radius + pitch * np.array(at)) for at in np.ndindex(4, 5)]
    centres[0] = (*centres[0][:-1], centres[0][-1] + 0.9 * radius)
    truth = sum(id * ball(shape, centre, radius) for id, centre in enumerate(centres[:-1], 1)).astype(np.uint16)
    labels = np.where(truth == 7, 0, np.where(truth == 2, 1, truth))
    labels[(truth == 5) & (np.indices(shape)[-1] > centres[4][-1])] = 30
    labels[ball(shape, centres[-1], radius)] = 31
    return photograph(truth > 0), truth, labels


def nuclei(shape, radius=10, seed=0):
    """An image of balls on a jittered grid, and their labels."""
    rng, pitch, truth = np.random.default_rng(seed), 3 * radius, np.zeros(shape, np.uint32)
    shell = ball((2 * radius + 1,) * len(shape), radius, radius)
    for label, place in enumerate(np.ndindex(*np.floor_divide(shape, pitch)), 1):
        start = np.multiply(place, pitch) + rng.integers(1, radius - 1, len(shape))
        truth[tuple(map(slice, start, start + 2 * radius + 1))][shell] = label
    return photograph(truth > 0, seed=seed), truth
