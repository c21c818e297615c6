"""Sorting voxels into bins of like colour."""

import math
from typing import NamedTuple

import numpy as np

from ..grid import Array

# Bins along each colour axis, by the number of axes. More channels are first reduced to three axes.
GRID_LEVELS = {1: 64, 2: 24, 3: 16}
FIT_SAMPLES = 4000


class Bins(NamedTuple):
    """Each voxel's bin, and the shape of the histogram. Neighbouring bins hold like colours if `ordered`."""

    of_voxel: Array
    shape: tuple[int, ...]
    ordered: bool = True

    def histogram(self, where: Array) -> Array:
        return np.bincount(self.of_voxel[where], minlength=math.prod(self.shape))


def colour_sample(pixels: Array, where: Array | None = None) -> Array:
    """Evenly spread colours, (samples, channels), of pixels of (channels, *extent)."""
    colours = pixels.reshape(len(pixels), -1)
    places = np.arange(colours.shape[1]) if where is None else np.flatnonzero(where)
    sample: Array = colours[:, places[:: max(1, len(places) // FIT_SAMPLES) | 1]].T.astype(float)
    return sample


def grid_bins(pixels: Array) -> Bins:
    """A regular grid over the robust range of normalised pixels."""
    axes = _colour_axes(pixels)
    levels = GRID_LEVELS[len(axes)]
    index = np.zeros(pixels.shape[1:], np.int16)
    for axis in axes:
        index *= levels
        index += (axis * levels).clip(0, levels - 1).astype(np.int16)
    return Bins(index, (levels,) * len(axes))


def _colour_axes(pixels: Array) -> Array:
    """At most three axes of colour with a range of about 0 to 1. Grey that is stored as RGB is one axis."""
    if all(np.array_equal(channel, pixels[0]) for channel in pixels[1:]):
        return pixels[:1]
    if len(pixels) in GRID_LEVELS:
        return pixels
    sample = colour_sample(pixels)
    directions = np.linalg.eigh(np.atleast_2d(np.cov(sample.T, bias=True)))[1][:, :-4:-1].T
    low, high = np.quantile(sample @ directions.T, [0.005, 0.995], axis=0)
    # One scale for all axes, so that an axis of little but noise takes few bins.
    scale = max(float((high - low).max()), 1e-6)
    axes: Array = np.einsum("ac,c...->...a", (directions / scale).astype(np.float32), pixels) - (low / scale).astype(
        np.float32
    )
    return np.moveaxis(axes, -1, 0)
