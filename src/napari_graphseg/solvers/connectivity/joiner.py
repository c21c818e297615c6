"""Makes links hold, one after another, by pinning voxels as object and cutting again."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi

from ...energy import BACKGROUND, OBJECT, Energy
from ...errors import InputError
from ...flow.graph import GridGraph
from ...grid import Array, bounding_region, corners, region_around
from ...monitor import Monitor
from ...terms.geodesic import Paths, cheapest_paths
from ...terms.marks import local
from ...terms.pieces import pieces_holding
from ..cut import Cutter
from .dijkstra_gc import dijkstra_gc
from .link import Link, room_for, sweep
from .pricing import BrushLattice, BrushSearch

# Pinpointing pins the cheaper half of the missing path this often, letting the cut react each time, then the rest.
PINPOINT_ROUNDS = 3
# DijkstraGC expects the cost ahead to be this share of what pinpointing paid. Lower searches more widely.
STEERING = 0.9
# A voxel on a path cuts about this many of each offset's two edges: those along the path are not cut.
WALL_SHARE = 1.4
FIRM = np.int32(2**24)  # a unary that stands for a hard constraint where only a path is sought


class PinnedCut(NamedTuple):
    """The minimum of an energy whose hard constraints include the pins so far."""

    pinned: Energy
    mask: Array
    value: float


class Joiner:
    """`state` is the best mask so far, and `unconstrained` the minimum that it started from."""

    def __init__(self, energy: Energy, spacing: Array, cutter: Cutter, monitor: Monitor, max_solves: int) -> None:
        self._spacing, self._cutter, self._monitor, self._max_solves = spacing, cutter, monitor, max_solves
        self._open = energy.hard != BACKGROUND
        self.state = self.unconstrained = self._solve(energy)

    def join(self, link: Link, ceiling: float = math.inf) -> bool:
        """Make the link hold, by the best of its searches, if that adds less than `ceiling`."""
        start = self.state
        covered = room_for(link.brush, start.mask)
        here, there = (pieces_holding(covered, tuple(ends.T)) for ends in (link.sources, link.targets))
        if (here & there).any():
            return True
        if here.sum() > there.sum():
            link = replace(link, sources=link.targets, targets=link.sources)
        passable = room_for(link.brush, self._open)
        toll = self.toll(link.brush, covered, passable)
        paths = self._paths(link, toll)
        best = self._pinpoint(link, paths, toll, passable)
        estimate = paths.cost[tuple(paths.reached)]
        scale = STEERING * (best.value - start.value) / estimate if estimate else 0
        self._solve(start.pinned)
        voxels = dijkstra_gc(
            self._cutter.graph,
            link,
            passable,
            ahead=scale * np.minimum(paths.cost, 2 * estimate),
            toll=scale / 2 * np.where(passable, toll, 0),
            ceiling=min(best.value - start.value, ceiling),
            max_solves=self._max_solves,
            monitor=self._monitor,
        )
        if voxels is not None:
            best = self.pin(start, voxels, link.brush)
        if len(link.brush) > 1:
            best = min(best, self._refit(link, best, covered, passable), key=lambda state: state.value)
        if best.value - start.value < ceiling:
            self.state = best
        return self.state is best

    def pin(self, state: PinnedCut, voxels: Array, brush: Array) -> PinnedCut:
        hard = state.pinned.hard.copy()
        hard[tuple(sweep(voxels, brush, hard.shape).T)] = OBJECT
        return self._solve(replace(state.pinned, hard=hard))

    def toll(self, brush: Array, covered: Array, passable: Array) -> Array:
        """A rough cost of leading a path through each voxel, as if the cut did not react."""
        energy = self.unconstrained.pinned
        sides = np.ptp(brush, axis=0) + 1
        width = sides.max()
        walls = sum(weights.astype(np.float32) for weights in energy.weights.values())
        toll = ndi.uniform_filter(np.maximum(energy.unary, 0, dtype=np.float32), sides).clip(0) * np.float32(
            len(brush) / width
        )
        toll += np.float32(WALL_SHARE * width ** (energy.unary.ndim - 2)) * walls + 1
        return np.where(covered, 0, np.where(passable, toll, np.inf))

    def _solve(self, energy: Energy) -> PinnedCut:
        return PinnedCut(energy, *self._cutter.minimise(energy, self._monitor))

    def _paths(self, link: Link, toll: Array) -> Paths:
        """Paths from the targets, as far as the nearest source."""
        self._monitor.check()
        targets = link.targets[np.isfinite(toll[tuple(link.targets.T)])]
        paths = cheapest_paths(toll, targets, np.ones(toll.ndim), reach=1, targets=link.sources)
        if not len(paths.reached):
            raise InputError(
                f"{link.name} is walled off by background seeds, accepted objects or the edge of the box. "
                "Remove one of those, or ask for a smaller width."
            )
        return paths

    def _refit(self, link: Link, rough: PinnedCut, covered: Array, passable: Array) -> PinnedCut:
        """The path near a rough one whose brush has the least price. The toll cannot tell what a wide step adds."""
        start, added, reach = self.state, rough.mask & ~self.state.mask, np.ptp(link.brush, axis=0) + 1
        near = region_around(*corners(bounding_region(added)), 2 * reach + 1, added.shape)
        is_free = covered[near] | (passable[near] & ndi.maximum_filter(added[near], 2 * reach + 1))
        # Prices depend on the flow, and the cutter's depends on its past and its threads. So this graph is a new one.
        unary = np.select([start.mask[near], ~self._open[near]], [-FIRM, FIRM], start.pinned.unary[near])
        graph = GridGraph(unary, {offset: array[near] for offset, array in start.pinned.weights.items()}, threads=1)
        graph.solve(self._monitor)
        lattice = BrushLattice(graph, link.brush, is_free, covered[near])
        search = BrushSearch(lattice, *(lattice.places(local(end, near)) for end in link.ends_within(covered)))
        for _ in search.run():
            self._monitor.check()
        if not search.arrived:
            return rough
        return self.pin(start, lattice.voxels(search.path()) + corners(near)[0], link.brush)

    def _pinpoint(self, link: Link, paths: Paths, toll: Array, passable: Array) -> PinnedCut:
        """Pin the likeliest missing voxels first, and route again once the cut has reacted (Lempitsky et al., 2009)."""
        state = self.state
        for rounds_left in range(PINPOINT_ROUNDS, -1, -1):
            path = paths.path_to(paths.reached)
            missing = path[toll[tuple(path.T)] > 0]
            if not len(missing):
                break
            cheapest_first = missing[np.argsort(toll[tuple(missing.T)], kind="stable")]
            state = self.pin(state, cheapest_first[: (len(missing) + 1) // 2 if rounds_left else None], link.brush)
            if rounds_left:
                toll = np.where(room_for(link.brush, state.mask) & passable, 0, toll)
                paths = self._paths(link, toll)
        return state
