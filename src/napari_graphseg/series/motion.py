"""Where the objects of one frame are expected in the next."""

import numpy as np
from scipy import ndimage as ndi

from ..grid import Array, Region, corners, region_around
from ..native import in_parallel
from ..solvers.scene import size_of
from .correlation import Correlator

# As shares of an object's size: the surroundings that are matched with it, how far it may move, and the blur.
SURROUNDINGS, REACH, BLUR = 0.15, 0.5, 0.04
# What a move of the object's whole size costs, in correlation. Without it a look-alike neighbour would often win.
INERTIA = 1.5
FAINT_SHARE = 0.01  # of the object's contrast


def carried(numbers: Array, homes: list[Region], before: Array, after: Array, spacing: Array) -> Array:
    """The objects 1, 2, ... in these regions, each shifted to where its picture in one frame best matches the next."""
    moved = np.zeros_like(numbers)
    shifts = in_parallel(lambda home: _shift(home, before, after, spacing), homes)
    for number, (home, shift) in enumerate(zip(homes, shifts, strict=True), 1):
        voxels = np.argwhere(numbers[home] == number) + corners(home)[0] + shift
        moved[tuple(voxels[((voxels >= 0) & (voxels < moved.shape)).all(axis=1)].T)] = number
    return moved


def _shift(home: Region, before: Array, after: Array, spacing: Array) -> Array:
    size = size_of(home, spacing) / spacing
    picture = region_around(*corners(home), SURROUNDINGS * size, before.shape)
    window = region_around(*corners(picture), REACH * size, before.shape)
    steps = np.maximum(BLUR * size, 1).astype(int)
    new, old = (_downsampled(crop, BLUR * size, steps)[None] for crop in (after[window], before[picture]))
    correlation = Correlator(new, FAINT_SHARE)(old, np.ones(old.shape[1:], bool))
    shifts = np.argwhere(np.ones(correlation.shape, bool)) * steps + corners(window)[0] - corners(picture)[0]
    best: Array = shifts[(correlation.ravel() - INERTIA * np.square(shifts / size).sum(axis=1)).argmax()]
    return best


def _downsampled(crop: Array, blur: Array, steps: Array) -> Array:
    for axis, (sigma, step) in enumerate(zip(blur, steps, strict=True)):
        crop = ndi.gaussian_filter1d(crop, sigma, axis)[*[slice(None)] * axis, ::step]
    return crop
