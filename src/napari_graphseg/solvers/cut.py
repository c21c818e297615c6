"""The exact minimum of an energy, from the last one's flow where that helps."""

from typing import NamedTuple

import numpy as np

from ..energy import OBJECT, Energy
from ..flow.graph import GridGraph
from ..grid import Array, Weights
from ..monitor import Monitor

# Up to this share of changed voxels, mending the search forests beats planting them anew.
FEW_CHANGES = 0.02


class Minimum(NamedTuple):
    mask: Array
    lower_bound: float


class Cutter:
    """Keeps the graph of the last energy."""

    _unary: Array

    def __init__(self) -> None:
        self._weights: Weights | None = None

    def minimise(self, energy: Energy, monitor: Monitor) -> Minimum:
        is_warm = energy.weights is self._weights
        if not is_warm:
            self._weights = None
            # No voxel's edges can outweigh this, so it holds as a hard constraint.
            self._firm = 1 + 2 * sum(int(weights.max()) for weights in energy.weights.values())
        unary = np.where(energy.hard, energy.hard * np.int32(-self._firm), energy.unary)
        if is_warm:
            self._update(unary - self._unary)
        else:
            self.graph = GridGraph(unary, energy.weights, monitor=monitor)
        self._weights, self._unary = energy.weights, unary
        mask = self.graph.solve(monitor).mask
        seeded = energy.unary[energy.hard == OBJECT]
        return Minimum(mask, self.graph.lower_bound() + int(seeded.sum(dtype=np.int64)) + self._firm * len(seeded))

    def _update(self, change: Array) -> None:
        if np.count_nonzero(change) > FEW_CHANGES * change.size:
            self.graph.add_to_all(change)
        else:
            places = np.flatnonzero(change != 0)
            self.graph.add_unary(np.transpose(np.unravel_index(places, change.shape)), change.ravel()[places])
