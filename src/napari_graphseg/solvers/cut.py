"""The exact minimum of an energy, from the last one's flow where that helps."""

from typing import NamedTuple

import numpy as np

from ..energy import OBJECT, Energy, Groups
from ..flow.graph import GridGraph
from ..flow.layout import Hubs
from ..grid import Array, Weights
from ..monitor import Monitor

# Up to this share of changed voxels, mending the search forests beats planting them anew.
FEW_CHANGES = 0.02


class Minimum(NamedTuple):
    mask: Array
    lower_bound: float


def _hubs(all_groups: tuple[Groups, ...]) -> Hubs | None:
    """A hub a group: whichever side the hub takes, the cut pays for the members on the other."""
    parts, first = [], 0
    for of_voxel, outside, weight in all_groups:
        members = np.flatnonzero(of_voxel >= 0)
        capacity = np.full(len(members), weight)
        parts.append((weight * outside, first + of_voxel.ravel()[members].astype(int), members, capacity, capacity))
        first += len(outside)
    return Hubs(*map(np.concatenate, zip(*parts, strict=True))) if parts else None


class Cutter:
    """Keeps the graph of the last energy."""

    _unary: Array
    _groups: tuple[Groups, ...]

    def __init__(self) -> None:
        self._weights: Weights | None = None

    def minimise(self, energy: Energy, monitor: Monitor) -> Minimum:
        is_warm = energy.weights is self._weights and list(map(id, energy.groups)) == list(map(id, self._groups))
        if not is_warm:
            self._weights = None
            # No voxel's edges can outweigh this, so it holds as a hard constraint.
            self._firm = 1 + 2 * sum(int(weights.max()) for weights in energy.weights.values())
            self._firm += sum(groups.weight for groups in energy.groups)
        unary = np.where(energy.hard, energy.hard * np.int32(-self._firm), energy.unary)
        if is_warm:
            self._update(unary - self._unary)
        else:
            self.graph = GridGraph(unary, energy.weights, hubs=_hubs(energy.groups), monitor=monitor)
        self._weights, self._groups, self._unary = energy.weights, energy.groups, unary
        mask = self.graph.solve(monitor).mask
        seeded = energy.unary[energy.hard == OBJECT]
        constant = energy.constant + int(seeded.sum(dtype=np.int64)) + self._firm * len(seeded)
        return Minimum(mask, self.graph.lower_bound() + constant)

    def _update(self, change: Array) -> None:
        if np.count_nonzero(change) > FEW_CHANGES * change.size:
            self.graph.add_to_all(change)
        else:
            places = np.flatnonzero(change != 0)
            self.graph.add_unary(np.transpose(np.unravel_index(places, change.shape)), change.ravel()[places])
