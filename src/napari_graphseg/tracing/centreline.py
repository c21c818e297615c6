"""A path of voxels as a smooth line."""

import itertools
import math

import numpy as np
from scipy import ndimage as ndi
from scipy.special import expit

from ..grid import Array
from .evidence import Evidence
from .features import CENTRE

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


def voxel_path(evidence: Evidence, bins: Array) -> tuple[Array, Array]:
    """A route in bins as a path of neighbouring voxels, and where on it each bin lies."""
    return rasterise(bins if evidence.image.binning == 1 else _unbinned(evidence, bins))


def _unbinned(evidence: Evidence, bins: Array) -> Array:
    """A route in bins as a smooth line in voxels, drawn towards the centreline's middle within the bins around it."""
    steps = np.array(list(itertools.product((-1, 0, 1), repeat=bins.shape[1])))
    around = (bins + steps[:, None]).clip(0, evidence.image.shape - 1)
    chances = expit(evidence.at(np.concatenate(around))[CENTRE]).reshape(len(steps), -1, 1) ** 2 + 1e-3
    return evidence.image.to_voxels(smoothed((chances * around).sum(axis=0) / chances.sum(axis=0))).clip(0)


def rasterise(points: Array) -> tuple[Array, Array]:
    """A path of neighbouring voxels through the points, and where on it each of them lies."""
    voxels = np.rint(points).astype(int)
    places = np.concatenate([[0], np.abs(np.diff(voxels, axis=0)).max(axis=1).cumsum()])
    between = [np.interp(np.arange(places[-1] + 1), places, coordinates) for coordinates in voxels.T]
    return np.floor(np.transpose(between) + 0.5).astype(int), places
