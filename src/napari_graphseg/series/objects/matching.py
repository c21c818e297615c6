"""How well each proposal of an image is matched in the other images, whatever its place and direction."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi
from scipy.spatial.distance import cdist

from ...grid import Array
from ...solvers.proposals.features import Looks
from ...solvers.proposals.sources import Candidate
from .appearance import WindowAppearance
from .features import likeness, unit_vector

# The shipped scorer was fitted to exactly these features: any change in this file needs new training.
MATCH_FEATURES = 16
# Nats against two proposals being one object, for a unit of difference. From a logistic fit on generated groups.
NATS = {
    "brightness": 1.0,
    "own brightness": 1.5,
    "hue": 1.2,
    "spread": 0.6,
    "slope": 0.5,
    "skew": 1.0,
    "rim": 0.5,
    "halo": 0.5,
    "roundness": 3.8,
    "ellipse_fill": 4.4,
    "size": 1.3,
}
HISTOGRAM_NATS = 3.5
RING_WIDTH = {2: 9, 3: 5}  # cells, of the filter that finds a proposal's core and its surroundings
DARKEST, FAINTEST = 0.15, 0.01  # of the range of intensities: added before a ratio or a logarithm is taken
COLOUR_BLUR = 0.7  # bins
LEAST_SHARE = 0.02  # of the best score, that any proposal is granted
APART = 0.2  # the overlap below which two proposals are rivals


class Descriptors(NamedTuple):
    """One row a proposal.

    Attributes:
        measures: of colour, texture and shape, in nats.
        colours, other_colours: unit vectors, of the proposal and of the rest of its window.
        surroundings: the mean colour near it.
        salience: four measures of how it stands out in its own image.
    """

    measures: Array
    colours: Array
    other_colours: Array
    surroundings: Array
    salience: Array

    def distances(self, other: "Descriptors") -> Array:
        """Of each proposal to each of the other's, in nats."""
        hellinger = np.sqrt((2 - 2 * likeness(self.colours, other.colours)).clip(0))
        distances: Array = cdist(self.measures, other.measures, "cityblock") + HISTOGRAM_NATS * hellinger
        return distances


def match_features(
    own: Descriptors, scores: Array, overlaps: Array, partners: Sequence[tuple[Descriptors, Array]]
) -> Array:
    """(proposals, MATCH_FEATURES). `scores` rate the proposals alone, and each partner image comes with its own."""
    rows, each = np.arange(len(scores)), []
    for other, other_scores in partners:
        distances = own.distances(other)
        supports = _log_shares(other_scores) - distances
        match = supports.argmax(axis=1)
        best = supports[rows, match]
        # A match tells little if the surroundings match too, or if the other image has these colours everywhere.
        context = np.abs(own.surroundings - other.surroundings[match]).mean(axis=1)
        elsewhere = likeness(own.colours, other.other_colours)[rows, match]
        mutual = best - supports.max(axis=0)[match]
        each.append([best, distances.min(axis=1), distances[rows, match], context, elsewhere, mutual])
    means = np.mean(each, axis=0)
    support, nearest = means[:2]
    weakest = np.quantile(np.array(each)[:, 0], 0.2, axis=0)
    rival = np.where(overlaps < APART, support, support.min()).max(axis=1)
    joint = support + _log_shares(scores)
    relative = support - support.max(), nearest - nearest.min(), joint - joint.max(), support - rival
    return np.column_stack([*means, weakest, *relative, _log_shares(scores), own.salience])


def _log_shares(scores: Array) -> Array:
    shares: Array = np.log(scores / max(float(scores.max()), 1e-9) + LEAST_SHARE)
    return shares


def describe(candidates: Sequence[Candidate], features: Array, appearance: WindowAppearance) -> Descriptors:
    """Of candidates in one window. Each has a row of `features`, which begins with its `Looks`."""
    masks = np.array([candidate.cells for candidate in candidates])
    looks = Looks(*features[:, : len(Looks._fields)].T)
    window, ndim = appearance.window, masks.ndim - 1
    colours = appearance.colours[np.minimum(range(3), len(appearance.colours) - 1)]
    grey = colours.mean(axis=0)
    slope = ndi.gaussian_gradient_magnitude(grey, 0.7 / window.spacing, truncate=2)
    red, green, blue = (colours - grey) / (np.abs(grey) + DARKEST)
    hues = np.stack([0.7 * (red - green), 0.4 * (red + green - 2 * blue)])

    inside = masks.astype(np.float32)
    near, far = (ndi.uniform_filter(inside, (1, *[width] * ndim), mode="nearest") for width in (3, RING_WIDTH[ndim]))
    body, core = (inside * np.square(np.square(share)) for share in (near, far))
    rim, halo, ring = inside * (1.001 - near), ~masks * near, (near < 1e-3) * far

    moments = _means(body, np.stack([grey, grey**2, grey**3, window.pixels.mean(axis=0), (colours**2).mean(axis=0)]))
    mean, square, cube, own_mean, colour_square = moments.T
    colour, surroundings = _means(body, colours), _means(ring, colours)
    variance = (square - mean**2).clip(0)
    spread = np.sqrt((colour_square - np.square(colour).mean(axis=1)).clip(0))
    contrast = np.sqrt(np.square(colour - surroundings).mean(axis=1))
    scale = contrast + spread + 5 * FAINTEST
    core_mean, core_slope = _means(core, np.stack([grey, slope])).T
    measures = {
        "brightness": np.log(mean.clip(0) + DARKEST),
        "own brightness": own_mean,
        "hue": _means(body, hues),
        "spread": np.log(spread + FAINTEST),
        "slope": np.log(core_slope + 0.3 * FAINTEST),
        "skew": np.tanh((cube - 3 * mean * variance - mean**3) / (variance + 1e-3) ** 1.5 / 2),
        "rim": (_means(rim, grey[None])[:, 0] - core_mean) / scale,
        "halo": (_means(halo, grey[None])[:, 0] - surroundings.mean(axis=1)) / scale,
        "roundness": looks.roundness,
        "ellipse_fill": looks.ellipse_fill,
        "size": np.log(looks.size),
    }

    bins = appearance.colour_bins
    whole = bins.histogram(np.ones(window.grid, bool))
    counts = np.array([bins.histogram(mask) for mask in masks])
    blurred = ndi.gaussian_filter(
        np.float32(np.vstack([counts, whole])).reshape(-1, *bins.shape), (0, *[COLOUR_BLUR] * len(bins.shape)), radius=1
    ).reshape(len(masks) + 1, -1)
    own, others = (np.array([unit_vector(row) for row in rows]) for rows in (blurred[:-1], blurred[-1] - blurred[:-1]))
    # The share of the cells of its colours that it holds.
    monopoly = (counts * blurred[:-1] / (blurred[-1] + 1e-6)).sum(axis=1) / counts.sum(axis=1)
    return Descriptors(
        np.column_stack([NATS[name] * values for name, values in measures.items()]),
        own,
        others,
        surroundings,
        np.column_stack([monopoly, likeness(own, others).diagonal(), contrast / scale, scale]),
    )


def _means(weights: Array, values: Array) -> Array:
    """(proposals, k), of values (k, *grid) under weights (proposals, *grid). Unlike BLAS, it sums in a fixed order."""
    weights, values = weights.reshape(len(weights), -1), values.reshape(len(values), -1)
    means: Array = np.einsum("nc,kc->nk", weights, values) / (weights.sum(axis=1, keepdims=True) + 1e-6)
    return means
