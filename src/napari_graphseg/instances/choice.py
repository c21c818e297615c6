"""How likely each candidate is to be an object, and the best set of candidates that do not overlap."""

import functools
from pathlib import Path

import numpy as np
from scipy.special import expit

from ..grid import Array
from . import candidates as sums
from .candidates import MergeForest

WORTH_PROPOSING = 0.35  # a candidate raises the expected F1 if its probability is above about half of that F1
UNITS = 1000  # of energy, for an object that is certain


def describe_candidates(forest: MergeForest, usual_cells: float, spread: float) -> Array:
    """(candidates, 15) numbers to rate them by. `spread` is that of the logarithm of the objects' size."""
    own, (inner, outer) = forest.sums[forest.candidates].T, forest.walls[forest.candidates].T
    mass, faces, ndim = own[sums.OBJECT], own[sums.FACES] + 1, forest.basins.ndim
    size = np.log(mass / usual_cells)
    return np.column_stack(
        [
            inner,
            outer,
            size / 2,
            np.tanh(size / (3 * spread)),
            np.full(len(size), spread),
            own[sums.SURE] / mass,
            own[sums.PEAK_OBJECT],
            own[sums.PEAK],
            own[sums.CLEAREST],
            2 * own[sums.DEPTH] / mass,
            own[sums.EDGE] / faces / 2,
            own[sums.FACE_EDGE] / faces,
            4 * own[sums.FACE_DEPTH] / faces,
            2 * own[sums.BORDER] / (own[sums.BORDER] + faces),
            np.log(faces / own[sums.CELLS] ** (1 - 1 / ndim)) - 1.8,
        ]
    )


def rate(descriptions: Array, ndim: int) -> Array:
    """(2, candidates): the probability that each is a whole object, and its expected Dice."""
    weights = _weights(ndim)
    hidden = np.maximum(np.einsum("ci,hi->ch", descriptions, weights["hidden"]) + weights["hidden_bias"], 0)
    ratings: Array = expit(np.einsum("ch,oh->co", hidden, weights["output"]) + weights["output_bias"]).T
    return ratings


def costs_of(probabilities: Array) -> Array:
    costs: Array = np.rint(UNITS * (WORTH_PROPOSING - probabilities)).astype(np.int64)
    return costs


def cheapest(children: Array, costs: Array) -> tuple[list[int], int]:
    """The nodes, none within another, whose costs have the least sum, and that sum.

    The best for a subtree is its root alone, or else the best for each child, so one pass upwards proves the minimum.
    """
    least, below = [0] * len(costs), [0] * len(costs)
    for node, ((first, second), cost) in enumerate(zip(children.tolist(), costs.tolist(), strict=True)):
        below[node] = least[first] + least[second] if first >= 0 else 0
        least[node] = min(cost, below[node])
    waiting, chosen = np.setdiff1d(np.arange(len(costs)), children).tolist(), []
    minimum = sum(least[root] for root in waiting)
    while waiting:
        if least[node := waiting.pop()] < below[node]:
            chosen.append(node)
        elif least[node] < 0:
            waiting += children[node].tolist()
    return sorted(chosen), minimum


@functools.cache
def _weights(ndim: int) -> dict[str, Array]:
    with np.load(Path(__file__).with_name(f"rating_{ndim}d.npz")) as arrays:
        return dict(arrays)
