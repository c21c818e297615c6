"""How far a traced stretch can be trusted. These are estimates from the network's evidence, and prove nothing."""

import numpy as np
from scipy.special import expit

from ..grid import Array
from .centreline import smoothed
from .evidence import Evidence
from .features import CENTRE, MASK, RADIUS

STRETCH = 9  # bins
BESIDE_RADII, BESIDE_BINS = 1.3, 2.0  # how far from the route other filaments are looked for
# A logistic model of `cues`, as training/fit_confidence.py prints it.
WEIGHTS = (-1.6, 2.57, 0.97, -2.34, -0.31, -0.55, -0.09)


def weakest_stretch(evidence: Evidence, path: Array) -> slice:
    """The part of a path of voxels, (n, ndim), where a filament shows least."""
    chances = expit(evidence.at(path // evidence.image.factors)[[CENTRE, MASK]]).mean(axis=0)
    means = _stretch_means(evidence, chances)
    start = int(means.argmin())
    return slice(start, start + len(path) - len(means) + 1)


def expected_dice(evidence: Evidence, path: Array) -> float:
    """The likely Dice of the mask around a path of voxels, (n, ndim). It errs low where the path may have strayed."""
    return float(expit(cues(evidence, path) @ WEIGHTS))


def cues(evidence: Evidence, path: Array) -> Array:
    """What tells a trace that has strayed: a faint centreline, filaments close beside it, and a swelling."""
    bins = path // evidence.image.factors
    answer = evidence.at(bins)
    centre, log_radius = expit(answer[CENTRE]), np.median(answer[RADIUS])
    beside = _beside(evidence, bins, BESIDE_RADII * np.exp(log_radius) + BESIDE_BINS)
    return np.array(
        [
            1,
            centre.mean(),
            _stretch_means(evidence, centre).min(),
            beside.mean(),
            _stretch_means(evidence, beside.max(axis=0)).max(),
            _stretch_means(evidence, answer[RADIUS]).max() - log_radius,
            evidence.image.ndim == 3,
        ]
    )


def _stretch_means(evidence: Evidence, values: Array) -> Array:
    length = min(STRETCH * evidence.image.binning, len(values))
    return np.convolve(values, np.full(length, 1 / length), "valid")


def _beside(evidence: Evidence, bins: Array, distance: float) -> Array:
    """(2, n): the chance of a filament to the left and to the right of a path, in the plane of the finest two axes."""
    plane, normals = evidence.image.axes[-2:], np.zeros(bins.shape)
    line = np.pad(smoothed(bins)[:, plane], ((1, 1), (0, 0)), "edge")
    turned = (line[2:] - line[:-2])[:, ::-1] * (1, -1)
    normals[:, plane] = turned / (np.linalg.norm(turned, axis=1, keepdims=True) + 1e-6)
    sides = np.rint([bins + distance * normals, bins - distance * normals]).astype(int)
    chances: Array = expit(evidence.at(np.concatenate(sides).clip(0, evidence.image.shape - 1))[MASK])
    return chances.reshape(2, -1)
