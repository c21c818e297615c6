"""Graphs for concave functions of the bins' counts (Vicente, 2011, §4.4.1).

A bend of -c·max(0, k - t) at the knot t of a bin with n members is a hub with the unary c·(t - n) and an arc of c to
each member. The bends change from cut to cut, so each gets a new graph, which starts from the last one's flow.
"""

from typing import NamedTuple

import numpy as np

from ...energy import FREE, OBJECT
from ...flow.graph import GridGraph
from ...flow.layout import Hubs
from ...grid import Array, Weights
from ...monitor import Monitor
from ...native import kernel
from .model import JointEnergy


class Bends(NamedTuple):
    """Sorted knots, each `bin * stride + count`, and by how much the slope falls at each."""

    knots: Array
    amounts: Array


class HubGraphs:
    """Builds those graphs for one joint energy, with its base energy times `scale`.

    Attributes:
        ends: the knots at both ends of every bin that has members.
    """

    def __init__(self, energy: JointEnergy, scale: int) -> None:
        self._energy, base, bins = energy, energy.base, np.flatnonzero(energy.sizes)
        self.stride = int(energy.sizes.max(initial=0)) + 1
        self.ends = np.union1d(bins * self.stride, bins * self.stride + energy.sizes[bins])
        self._first_member = energy.sizes.cumsum() - energy.sizes
        self._weights: Weights = {offset: np.int64(scale) * array for offset, array in base.weights.items()}
        firm = 1 + 2 * sum(int(array.max()) for array in self._weights.values())
        self._unary = np.where(base.hard == FREE, np.int64(scale) * base.unary, np.int64(-firm) * base.hard)
        seeded = base.unary[base.hard == OBJECT]
        self._left_out = scale * int(seeded.sum(dtype=np.int64)) + firm * len(seeded)
        self._last: GridGraph | None = None
        self._last_bends = Bends(np.empty(0, int), np.empty(0, int))

    def link_count(self, knots: Array) -> int:
        return int(self._energy.sizes[knots // self.stride].sum())

    def build(self, slopes: Array, bends: Bends, monitor: Monitor) -> tuple[GridGraph, int]:
        """The graph of the base energy plus functions with these first slopes and bends, and what it leaves out."""
        energy = self._energy
        bins, counts = np.divmod(bends.knots, self.stride)
        costs = self._unary.copy()
        costs.ravel()[energy.members] += np.repeat(slopes, energy.sizes)
        link_count = self.link_count(bends.knots)
        hubs = Hubs(bends.amounts * (counts - energy.sizes[bins]), *np.empty((4, link_count), np.int64))
        room = np.empty(0, np.int64) if self._last is None else self._last.room_to_hubs().astype(np.int64)
        monitor.check()
        _link(
            hubs,
            costs.ravel(),
            energy.members,
            self._first_member,
            energy.sizes,
            self.stride,
            bends,
            self._last_bends,
            room,
        )
        monitor.check()
        graph = GridGraph(costs, self._weights, hubs=hubs, monitor=monitor)
        if self._last is not None:
            graph.take_flow_of(self._last)
        self._last, self._last_bends = graph, bends
        return graph, self._left_out


@kernel
def _link(
    hubs: Hubs,
    costs: Array,
    members: Array,
    first_member: Array,
    sizes: Array,
    stride: int,
    new: Bends,
    old: Bends,
    room: Array,
) -> None:
    """Fill in the links. Each starts as full as the old links to that member were, at the knots on either side.

    At a bin's first count every link is full, and at its last empty. The flow is taken out of `costs` and the hubs.
    """
    link = above = first_above = 0
    for hub in range(len(new.knots)):
        knot, amount = new.knots[hub], new.amounts[hub]
        b = knot // stride
        size = sizes[b]
        while above < len(old.knots) and old.knots[above] < knot:
            first_above += sizes[old.knots[above] // stride]
            above += 1
        has_below = above > 0 and old.knots[above - 1] // stride == b
        has_above = above < len(old.knots) and old.knots[above] // stride == b
        start = old.knots[above - 1] if has_below else b * stride
        stop = old.knots[above] if has_above else b * stride + size
        share = (knot - start) / (stop - start)
        for rank in range(size):
            low = room[first_above - size + rank] / old.amounts[above - 1] if has_below else 1.0
            high = room[first_above + rank] / old.amounts[above] if has_above else 0.0
            sent = min(max(round((low + share * (high - low)) * amount), 0), amount)
            voxel = members[first_member[b] + rank]
            hubs.hub[link], hubs.voxel[link], hubs.to_hub[link], hubs.from_hub[link] = hub, voxel, sent, amount - sent
            costs[voxel] -= sent
            hubs.unary[hub] += sent
            link += 1
