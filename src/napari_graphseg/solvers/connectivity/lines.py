"""A lower bound on the cost of a link, by dual decomposition into the grid's lines.

After a maximum flow, the energy above its minimum is a sum of deficits and residual arcs, none negative. Split it into
one family of lines for each offset, each with a share of every unary. A line is minimised exactly by passing messages
along it, and they also price making any stretch of it object.

Take the shortest path between the terminals inside any feasible mask. A straight run of the mask meets that path in
one stretch at most, or the run would be a shortcut. So each step enters a new run in every other family, and extends
one in its own, and those prices add up. Dijkstra's search finds the cheapest path at those prices, which bounds every
feasible mask from below. Subgradient steps then move the shares until the families agree.

This takes the place of the cut and path subproblems of Vicente (2011, §3.3.2). Unlike those, it sees the link's side
walls, in a volume too. In a plane, if a gap is left, the planar subproblem then joins in with a share of the arcs.

It bounds the link at width one, with steps along any offset, which only loosens it. The bound of `sharing` knows the
width and the steps, but sees less of walls that cost much more than the voxels between them.
"""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...flow.graph import GridGraph
from ...grid import Array, edge_ends
from ...native import kernel, step
from .contour import Contour, sure_ends
from .link import Link
from .pricing import MAX_TERM, UNREACHED

# Shares are integers in this fraction of a unit of energy, so that the bound is exact.
FINENESS = 256
FIXED = -(2**50)  # the share of a voxel that is object already
# The step is halved after this many without a better bound, and the ascent ends below the least step.
PATIENCE, LEAST_STEP = 25, 1e-4
MOMENTUM = 0.7


class _Lines(NamedTuple):
    """Arrays of (direction, family, voxel), over the voxels that may be object. Direction 0 is along the offset.

    Attributes:
        neighbour: the next voxel that way, or -1.
        exit_cost: paid if the voxel is object and that neighbour is not. Without one, the voxel's share holds it.
        message: what all that lies that way adds to the voxel's cost of being object.
    """

    neighbour: Array
    exit_cost: Array
    message: Array


class _Walls(NamedTuple):
    """The arcs that a contour may cut, as indices into the arrays of `_Lines`, and its share of each one's cost."""

    contour: Contour
    arcs: tuple[Array, ...]
    share: Array


class LineBound:
    """Bounds what a link adds to the minimum of a solved graph, which must have an offset along each axis.

    Args:
        mask: the graph's smallest minimiser. Some optimal mask holds it, since adding voxels never breaks a link.
        is_open: the voxels that are not hard background.

    Attributes:
        best: the best bound so far.
        path: (n, ndim), the path that gave it.
    """

    def __init__(self, graph: GridGraph, mask: Array, is_open: Array, link: Link) -> None:
        self._mask, self._link, self._offsets = mask, link, np.array(graph.layout.offsets)
        self._voxels = np.argwhere(is_open)
        count, families = len(self._voxels), len(self._offsets)
        number = np.full(mask.shape, -1, np.int32)
        number[is_open] = np.arange(count)
        size = (2, families, count)
        self._lines = _Lines(np.full(size, -1, np.int32), np.zeros(size, np.int64), np.zeros(size, np.int64))
        deficit = -graph.network.excess[graph.layout.voxels].reshape(mask.shape)[is_open].astype(np.int64)
        self._shares = np.tile(deficit.clip(0, MAX_TERM) * FINENESS // families, (families, 1))
        for family, offset in enumerate(graph.layout.offsets):
            ends = edge_ends(offset, mask.shape)
            for direction, (tail, head) in enumerate((ends, ends[::-1])):
                leaves = is_open[tail]
                tails, heads = number[tail][leaves], number[head][leaves]
                residual = graph.layout.edges(graph.network, family)[ends[0]][..., direction][leaves].astype(np.int64)
                cost = np.minimum(residual, MAX_TERM) * FINENESS
                self._lines.neighbour[direction, family, tails] = heads
                self._lines.exit_cost[direction, family, tails] = cost
                self._shares[family, tails] += cost * (heads < 0)
        self._is_fixed = mask[is_open]
        self._shares[:, self._is_fixed] = FIXED
        sources, targets = number[tuple(link.sources.T)], number[tuple(link.targets.T)]
        self._sources, self._is_target = sources[sources >= 0].astype(np.int64), np.isin(np.arange(count), targets)
        self.best, self.path = 0, self._voxels[:0]

    def ascend(self, upper: float) -> Iterator[int]:
        """Yield the best bound after each step, given what some feasible mask adds."""
        yield from self._climb(upper, None)
        if self.best < upper and self._mask.ndim == 2 and (ends := sure_ends(self._link, self._mask)):
            yield from self._climb(upper, self._walls(ends))

    def _climb(self, upper: float, walls: _Walls | None) -> Iterator[int]:
        rate, stalled, record, size = 1.0, 0, -UNREACHED, self._shares.size
        heading = np.zeros(size + (0 if walls is None else len(walls.share)), np.float32)
        while rate > LEAST_STEP and self.best < upper:
            chosen = np.zeros(self._shares.shape, np.float32)
            value, path = _price(self._lines, self._shares, self._sources, self._is_target, chosen)
            disagreement = (chosen - chosen.mean(axis=0)).ravel()
            if walls is not None:
                cost, cuts = walls.contour.cheapest(walls.share)
                value, disagreement = value + cost, np.append(disagreement, self._wall_gradient(walls, cuts, chosen))
            stalled += 1
            if value > record:
                record, stalled = value, 0
            elif stalled == PATIENCE:
                rate, stalled = rate / 2, 0
            if value > self.best * FINENESS:
                self.best, self.path = -(-value // FINENESS), self._voxels[path]
            yield self.best
            if not disagreement.any():
                return
            heading = MOMENTUM * heading + disagreement
            # A far target would overshoot: the optimum may lie well below `upper`.
            reach = min(upper * FINENESS - value, upper * FINENESS / 4)
            change = np.rint(heading * (rate * reach / np.square(heading).sum())).astype(np.int64)
            moved = change[:size].reshape(self._shares.shape)
            moved[-1] -= moved.sum(axis=0)
            self._shares += moved
            if walls is not None:
                self._hand_over(walls, change[size:])

    def _walls(self, ends: list[Array]) -> _Walls:
        """The contour begins with half of each arc."""
        neighbour = self._lines.neighbour
        is_across_face = np.abs(self._offsets).sum(axis=1) == 1
        arcs = direction, family, voxel = np.nonzero(
            is_across_face[:, None] & ~((neighbour >= 0) & self._is_fixed[neighbour])
        )
        normals = self._offsets[family] * (1 - 2 * direction[:, None])
        contour = Contour(self._mask.shape, self._voxels[voxel], normals, ends)
        walls = _Walls(contour, arcs, np.zeros(len(voxel), np.int64))
        self._hand_over(walls, self._lines.exit_cost[arcs] // 2)
        return walls

    def _hand_over(self, walls: _Walls, amounts: Array) -> None:
        """Move costs of arcs from the lines to the contour, as far as neither's become negative."""
        amounts = amounts.clip(-walls.share, self._lines.exit_cost[walls.arcs])
        walls.share[:] += amounts
        self._lines.exit_cost[walls.arcs] -= amounts
        _, family, voxel = walls.arcs
        at_end = self._lines.neighbour[walls.arcs] < 0
        np.subtract.at(self._shares, (family[at_end], voxel[at_end]), amounts[at_end])

    def _wall_gradient(self, walls: _Walls, cuts: Array, chosen: Array) -> Array:
        """How much more often the contour cuts each arc than the lines do, unless there is no cost left to move."""
        (_, family, voxel), other = walls.arcs, self._lines.neighbour[walls.arcs]
        gradient = cuts - (chosen[family, voxel] - chosen[family, other] * (other >= 0)).clip(0)
        has_more: Array = np.where(gradient > 0, self._lines.exit_cost[walls.arcs], walls.share) > 0
        movable: Array = gradient * has_more
        return movable


@step
def _beyond(lines: _Lines, shares: Array, direction: int, family: int, voxel: int) -> int:
    """The cost of this voxel being object, with all that lies beyond it in one direction."""
    return int(shares[family, voxel] + lines.message[direction, family, voxel])


@step
def _marginal(lines: _Lines, shares: Array, family: int, voxel: int) -> int:
    return int(_beyond(lines, shares, 0, family, voxel) + lines.message[1, family, voxel])


@step
def _pass_messages(lines: _Lines, shares: Array, family: int) -> None:
    count = shares.shape[1]
    for direction in range(2):
        for turn in range(count):
            voxel = turn if direction else count - 1 - turn
            other = lines.neighbour[direction, family, voxel]
            if other >= 0:
                leave, enter = lines.exit_cost[direction, family, voxel], lines.exit_cost[1 - direction, family, other]
                beyond = _beyond(lines, shares, direction, family, other)
                lines.message[direction, family, voxel] = max(-enter, min(beyond, leave))


@step
def _line_minima(lines: _Lines, shares: Array, family: int, chosen: Array, entry: Array) -> int:
    """Sum the least energy of a family's lines, mark their minimisers, and add the price of entering each voxel."""
    total = 0
    for voxel in range(shares.shape[1]):
        marginal = _marginal(lines, shares, family, voxel)
        entry[voxel] += max(marginal, 0)
        if marginal < 0 and shares[family, voxel] != FIXED:
            chosen[family, voxel] = 1
            total += shares[family, voxel]
            for direction in range(2):
                other = lines.neighbour[direction, family, voxel]
                if other >= 0 and _marginal(lines, shares, family, other) >= 0:
                    total += lines.exit_cost[direction, family, voxel]
    return total


@step
def _mark_run(lines: _Lines, shares: Array, direction: int, family: int, voxel: int, chosen: Array) -> None:
    """Mark how far the cheapest run goes on beyond a voxel of the path."""
    while _marginal(lines, shares, family, voxel) >= 0:
        other = lines.neighbour[direction, family, voxel]
        if other < 0 or _beyond(lines, shares, direction, family, other) >= lines.exit_cost[direction, family, voxel]:
            return
        voxel = other
        chosen[family, voxel] += _marginal(lines, shares, family, voxel) >= 0


@step
def _mark_path(lines: _Lines, shares: Array, path: Array, chosen: Array) -> None:
    for place, voxel in enumerate(path):
        before, after = path[max(place - 1, 0)], path[min(place + 1, len(path) - 1)]
        for family in range(len(shares)):
            chosen[family, voxel] += _marginal(lines, shares, family, voxel) >= 0
            for direction in range(2):
                other = lines.neighbour[direction, family, voxel]
                if other != before and other != after:
                    _mark_run(lines, shares, direction, family, voxel, chosen)


@kernel
def _price(lines: _Lines, shares: Array, sources: Array, is_target: Array, chosen: Array) -> tuple[int, Array]:
    """The dual value and its path. `chosen` gets how often each family makes each free voxel object."""
    families, count = shares.shape
    total, entry = 0, np.zeros(count, np.int64)
    for family in range(families):
        _pass_messages(lines, shares, family)
        total += _line_minima(lines, shares, family, chosen, entry)
    cost, previous = np.full(count, UNREACHED), np.full(count, -1)
    cost[sources] = entry[sources]
    queue = [(cost[source], source) for source in sources]
    heapq.heapify(queue)
    while True:
        so_far, voxel = heapq.heappop(queue)
        if is_target[voxel]:
            break
        for family in range(families if so_far == cost[voxel] else 0):
            for direction in range(2):
                other = lines.neighbour[direction, family, voxel] + 0  # widened, as the queue holds it
                if other >= 0 and so_far < cost[other]:
                    extension = (
                        _beyond(lines, shares, direction, family, other) - lines.exit_cost[direction, family, voxel]
                    )
                    price = entry[other] - max(_marginal(lines, shares, family, other), 0) + max(extension, 0)
                    if so_far + price < cost[other]:
                        cost[other], previous[other] = so_far + price, voxel
                        heapq.heappush(queue, (so_far + price, other))
    backwards = [voxel]
    while previous[backwards[-1]] >= 0:
        backwards.append(previous[backwards[-1]])
    path = np.array(backwards)
    _mark_path(lines, shares, path, chosen)
    return total + so_far, path
