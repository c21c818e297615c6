"""How far a traced stretch can be trusted. These are estimates from the network's evidence, and prove nothing."""

import numpy as np
from scipy.special import expit

from ..grid import Array
from .evidence import Evidence
from .features import CENTRE, MASK

STRETCH = 9  # bins


def weakest_stretch(evidence: Evidence, path: Array) -> slice:
    """The part of a path of voxels, (n, ndim), where a filament shows least."""
    chances = expit(evidence.at(path // evidence.image.factors)[[CENTRE, MASK]]).mean(axis=0)
    length = min(STRETCH * evidence.image.binning, len(path))
    start = int(np.convolve(chances, np.ones(length), "valid").argmin())
    return slice(start, start + length)


def expected_dice(evidence: Evidence, path: Array) -> float:
    return float(expit(evidence.at(path // evidence.image.factors)[CENTRE]).mean())
