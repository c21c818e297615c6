"""The energy that every method builds."""

import math
from dataclasses import dataclass

import numpy as np

from .grid import Array, Weights, edge_ends

# Integer steps in one nat. The quantised energy is the energy: with floats, warm and cold solves would differ.
NAT = 100
OBJECT, FREE, BACKGROUND = 1, 0, -1


def quantise(nats: Array) -> Array:
    steps: Array = np.rint(nats * np.float32(NAT)).astype(np.int32)
    return steps


@dataclass(frozen=True, eq=False)
class Energy:
    """E(x) = Σ unary[p]·x[p] + Σ weights[o][p]·|x[p] - x[p + o]|, over the masks that obey `hard`.

    Attributes:
        unary: int32, the cost of object less the cost of background.
        weights: int32 arrays. Pass the same dictionary again, and the last flow is reused.
        hard: int8, `OBJECT`, `FREE` or `BACKGROUND`.
    """

    unary: Array
    weights: Weights
    hard: Array

    def evaluate(self, labels: Array) -> float:
        mask = labels.astype(bool, copy=False)
        if (self.hard == BACKGROUND)[mask].any() or not mask[self.hard == OBJECT].all():
            return math.inf
        return int(self.unary[mask].sum(dtype=np.int64)) + boundary_cost(mask, self.weights)


def boundary_cost(labels: Array, weights: Weights) -> int:
    total = 0
    for offset, weight in weights.items():
        here, there = edge_ends(offset, labels.shape)
        total += int(weight[here][labels[here] != labels[there]].sum(dtype=np.int64))
    return total
