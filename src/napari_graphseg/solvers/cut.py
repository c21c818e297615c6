"""The exact minimum of an energy, from the last one's flow where that helps."""

from typing import Any, NamedTuple

import numpy as np

from ..energy import OBJECT, Energy, Groups
from ..flow.chunks import chunks
from ..flow.graph import GridGraph
from ..flow.layout import Hubs
from ..grid import Array, Weights, face_offsets
from ..monitor import Monitor
from ..native import kernel

UNBREAKABLE = 2**46  # more than all the terms of the largest region together


class Minimum(NamedTuple):
    """The smallest mask of least energy, and that energy as the flow proves it."""

    mask: Array
    lower_bound: float


def _hard_cost(energy: Energy) -> np.signedinteger[Any]:
    """A unary that holds as a hard constraint: it outweighs a voxel's own arcs or, in a star, those of all its rays."""
    if energy.parents is not None:
        return np.int64(UNBREAKABLE)
    edges = 2 * sum(int(weights.max()) for weights in energy.weights.values())
    return np.int32(1 + edges + sum(groups.weight for groups in energy.groups))


def _one_way(parents: Array | None, monitor: Monitor) -> Weights:
    """A star shape as arcs: a voxel cannot be object without its parent."""
    if parents is None:
        return {}
    arcs, flat = {}, parents.ravel()
    for face, offset in enumerate(face_offsets(parents.ndim)):
        arcs[offset] = np.empty(parents.shape, np.int64)
        for part in chunks(parents.size, monitor):
            arcs[offset].ravel()[part] = (flat[part] == face) * np.int64(UNBREAKABLE)
    return arcs


def _hubs(all_groups: tuple[Groups, ...], monitor: Monitor) -> Hubs | None:
    """A hub a group: whichever side the hub takes, the cut pays for the members on the other."""
    if not all_groups:
        return None
    link_count = sum(np.count_nonzero(groups.of_voxel >= 0) for groups in all_groups)
    (hub, voxel, capacity), first_hub, first_link = np.empty((3, link_count), np.int32), 0, 0
    for of_voxel, outside, weight in all_groups:
        flat = of_voxel.ravel()
        for part in chunks(flat.size, monitor):
            members = part.start + np.flatnonzero(flat[part] >= 0)
            links = slice(first_link, first_link + len(members))
            hub[links], voxel[links], capacity[links] = first_hub + flat[members].astype(int), members, weight
            first_link = links.stop
        first_hub += len(outside)
    unary = np.concatenate([groups.weight * groups.outside for groups in all_groups])
    return Hubs(unary, hub, voxel, capacity, capacity)


class Cutter:
    """Minimises one energy after another, and keeps the last one's `graph`.

    Its flow is reused if the next energy has the very same objects as its weights, parents and groups.
    """

    def __init__(self) -> None:
        self._structure: tuple[object, ...] = ()

    def minimise(self, energy: Energy, monitor: Monitor) -> Minimum:
        structure = energy.weights, energy.parents, *energy.groups
        is_warm = list(map(id, structure)) == list(map(id, self._structure))
        if not is_warm:
            self._structure, self._hard_cost = (), _hard_cost(energy)
            self._unary = np.zeros(energy.hard.shape, self._hard_cost.dtype)
        change, seeds, left_out = np.empty_like(self._unary), 0, 0
        unary, hard = energy.unary.ravel(), energy.hard.ravel()
        # A graph that is kept must get the whole of the change, so that is not cancelled halfway.
        for part in chunks(unary.size, Monitor() if is_warm else monitor):
            count, total = _update_unary(
                unary[part], hard[part], self._hard_cost, self._unary.ravel()[part], change.ravel()[part]
            )
            seeds, left_out = seeds + count, left_out + total
        if not is_warm:
            one_way, hubs = _one_way(energy.parents, monitor), _hubs(energy.groups, monitor)
            self.graph = GridGraph(change, energy.weights, one_way=one_way, hubs=hubs, monitor=monitor)
            self._structure = structure
        else:
            self.graph.add_to_all(change)
        mask = self.graph.solve(monitor).mask
        return Minimum(mask, self.graph.lower_bound() + energy.constant + left_out + int(self._hard_cost) * seeds)


@kernel
def _update_unary(unary: Array, hard: Array, hard_cost: Any, current: Array, change: Array) -> tuple[int, int]:
    """Bring the graph's unary up to date, in which `hard_cost` stands for a hard constraint.

    Returns how many object seeds there are, and the sum of those seeds' own unaries.
    """
    seeds = left_out = 0
    for voxel in range(unary.size):
        new = -hard_cost * hard[voxel] if hard[voxel] else unary[voxel]
        change[voxel], current[voxel] = new - current[voxel], new
        seeds += hard[voxel] == OBJECT
        left_out += unary[voxel] * (hard[voxel] == OBJECT)
    return seeds, left_out
