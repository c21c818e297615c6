"""Cuts with concave terms of counts, each replaced by its chords between knots (Vicente, 2011, §4.4.1).

A bend of -c·max(0, k - t) at the knot t of a bin with n members is a hub with the unary c·(t - n) and an arc of c to
each member. The knots change from cut to cut, so each gets a new graph, which starts from the last one's flow.
"""

from typing import NamedTuple

import numpy as np

from ...energy import FREE, OBJECT
from ...flow.graph import GridGraph
from ...flow.layout import Hubs
from ...grid import Array, Weights
from .model import JointEnergy


class _Flow(NamedTuple):
    """A graph, and its hubs' knots, their first links and the capacity of each link."""

    graph: GridGraph
    knots: Array
    first_link: Array
    capacity: Array


class Chords:
    """Builds those graphs for one joint energy, with the pairwise term times `scale`.

    A knot is `bin * stride + count`. Every bin with members has knots at both ends.
    """

    def __init__(self, energy: JointEnergy, scale: int) -> None:
        self._energy = energy
        self._last: _Flow | None = None
        self.stride = int(energy.sizes.max(initial=0)) + 1
        self.bins = np.flatnonzero(energy.sizes)
        self.ends = np.union1d(self.bins * self.stride, self.bins * self.stride + energy.sizes[self.bins])
        self._first_member = energy.sizes.cumsum() - energy.sizes
        self._weights: Weights = {
            offset: scale * array.astype(np.int64) for offset, array in energy.base.weights.items()
        }
        self._firm = 1 + 2 * sum(int(array.max()) for array in self._weights.values())

    def link_count(self, knots: Array) -> int:
        return int(self._energy.sizes[knots // self.stride].sum()) - 2 * len(self._energy.members)

    def graph(self, unary: Array, knots: Array, values: Array) -> tuple[GridGraph, int]:
        """The graph of `unary` plus chords through `values` at the sorted `knots`, and the constant it leaves out.

        Slopes are rounded down, so the chords lie lower by less than one a member. Each bin's first value is left out.
        """
        energy, hard = self._energy, self._energy.base.hard
        bins, counts = np.divmod(knots, self.stride)
        slopes = np.diff(values) // np.maximum(np.diff(counts), 1)
        inner = np.flatnonzero((counts > 0) & (counts < energy.sizes[bins]))
        inner = inner[slopes[inner - 1] > slopes[inner]]
        bend, size = slopes[inner - 1] - slopes[inner], energy.sizes[bins[inner]]
        hub = np.repeat(np.arange(len(inner)), size)
        first_link = size.cumsum() - size
        rank = np.arange(len(hub)) - first_link[hub]
        voxel, capacity = energy.members[self._first_member[bins[inner]][hub] + rank], bend[hub]
        sent = (self._fullness(knots[inner], hub, rank) * capacity).astype(np.int64).clip(0, capacity)
        costs, hub_costs = unary.copy(), bend * (counts[inner] - size)
        costs.ravel()[energy.members] += np.repeat(slopes[np.flatnonzero(counts == 0)], energy.sizes[self.bins])
        np.subtract.at(costs.ravel(), voxel, sent)
        np.add.at(hub_costs, hub, sent)
        hubs = Hubs(hub_costs, hub, voxel, sent, capacity - sent)
        graph = GridGraph(np.where(hard == FREE, costs, hard * np.int64(-self._firm)), self._weights, hubs=hubs)
        if self._last is not None:
            graph.take_flow_of(self._last.graph)
        self._last = _Flow(graph, knots[inner], first_link, capacity)
        seeded = unary[hard == OBJECT]
        return graph, int(seeded.sum()) + self._firm * len(seeded)

    def _fullness(self, knots: Array, hub: Array, rank: Array) -> Array:
        """How full each link starts: as the last graph's links to that member were, at the knots on either side."""
        old = self.ends
        # At a bin's first knot every link is full, and at its last empty: entries 1 and 0 here.
        fullness, links, is_hub = np.array([0.0, 1.0]), (old % self.stride == 0).astype(int), np.zeros(len(old), int)
        if self._last is not None:
            last = self._last
            order = np.argsort(np.concatenate([old, last.knots]))
            old, links, is_hub = (
                np.concatenate(pair)[order]
                for pair in ((old, last.knots), (links, last.first_link + 2), (is_hub, np.ones_like(last.knots)))
            )
            fullness = np.concatenate([fullness, last.graph.room_to_hubs() / last.capacity])
        above = np.searchsorted(old, knots)
        share = ((knots - old[above - 1]) / (old[above] - old[above - 1]))[hub]
        low, high = (fullness[links[side][hub] + is_hub[side][hub] * rank] for side in (above - 1, above))
        blend: Array = low + share * (high - low)
        return blend
