"""A path of voxels as a smooth line."""

import math

import numpy as np
from scipy import ndimage as ndi

from ..grid import Array

SMOOTHING = 1.5  # voxels along the path; its staircase would add up to 8% to its length


def smoothed(points: Array) -> Array:
    """A path, (n, ndim), without its staircase and with its ends in place."""
    reach = min(len(points) - 1, math.ceil(4 * SMOOTHING))
    extended = np.pad(points.astype(float), ((reach, reach), (0, 0)), "reflect", reflect_type="odd")
    smooth: Array = ndi.gaussian_filter1d(extended, SMOOTHING, axis=0, radius=reach)[reach : reach + len(points)]
    smooth[[0, -1]] = points[[0, -1]]
    return smooth


def path_length(points: Array) -> float:
    return float(np.linalg.norm(np.diff(smoothed(points), axis=0), axis=1).sum())
