"""The exact minimum of an energy, from the last one's flow where that helps."""

from typing import Any, NamedTuple

import numpy as np

from ..energy import OBJECT, Energy, Groups
from ..flow.graph import GridGraph
from ..flow.layout import Hubs
from ..grid import Array, Weights, face_offsets
from ..monitor import Monitor
from ..native import kernel

UNBREAKABLE = 2**46  # more than all the terms of the largest region together


class Minimum(NamedTuple):
    mask: Array
    lower_bound: float


def _firm(energy: Energy) -> np.signedinteger[Any]:
    """A unary that holds as a hard constraint: it outweighs a voxel's own arcs or, in a star, those of all its rays."""
    if energy.parents is not None:
        return np.int64(UNBREAKABLE)
    edges = 2 * sum(int(weights.max()) for weights in energy.weights.values())
    return np.int32(1 + edges + sum(groups.weight for groups in energy.groups))


def _one_way(parents: Array | None) -> Weights:
    if parents is None:
        return {}
    return {offset: (parents == face) * np.int64(UNBREAKABLE) for face, offset in enumerate(face_offsets(parents.ndim))}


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

    def __init__(self) -> None:
        self._structure: tuple[object, ...] = ()

    def minimise(self, energy: Energy, monitor: Monitor) -> Minimum:
        structure = energy.weights, energy.parents, *energy.groups
        is_warm = list(map(id, structure)) == list(map(id, self._structure))
        if not is_warm:
            self._structure, self._firm = (), _firm(energy)
            self._unary = np.zeros(energy.hard.shape, self._firm.dtype)
        change = np.empty_like(self._unary)
        seeds, left_out = _restate(
            energy.unary.ravel(), energy.hard.ravel(), self._firm, self._unary.ravel(), change.ravel()
        )
        if not is_warm:
            one_way, hubs = _one_way(energy.parents), _hubs(energy.groups)
            self.graph = GridGraph(change, energy.weights, one_way=one_way, hubs=hubs, monitor=monitor)
            self._structure = structure
        else:
            self.graph.add_to_all(change)
        mask = self.graph.solve(monitor).mask
        return Minimum(mask, self.graph.lower_bound() + energy.constant + left_out + int(self._firm) * seeds)


@kernel
def _restate(unary: Array, hard: Array, firm: Any, current: Array, change: Array) -> tuple[int, int]:
    """Bring the graph's unary up to date, in which `firm` stands for a hard constraint.

    Returns how many object seeds there are, and the sum of those seeds' own unaries.
    """
    seeds = left_out = 0
    for voxel in range(unary.size):
        new = -firm * hard[voxel] if hard[voxel] else unary[voxel]
        change[voxel], current[voxel] = new - current[voxel], new
        seeds += hard[voxel] == OBJECT
        left_out += unary[voxel] * (hard[voxel] == OBJECT)
    return seeds, left_out
