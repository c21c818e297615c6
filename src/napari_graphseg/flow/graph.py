"""Exact minimum cuts of a grid."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..grid import Array, Offset, edge_ends
from ..monitor import Monitor
from ..native import core_count, in_parallel
from .capacities import MAX_EXCESS, MAX_THROUGHPUT, as_numbers, exact, exact_sum, float_scale, narrowest, to_integers
from .layout import MIN_PARALLEL_VOXELS, Hubs, Layout
from .network import Network, queues
from .slabs import finish, solve_afresh
from .sweeps import add_capacity, nudge_all

MAX_VOXELS = 10**9


class Cut(NamedTuple):
    """`mask` is the smallest object among those of least energy."""

    mask: Array


class _Term(NamedTuple):
    offset: Offset
    weights: Array
    both_ways: bool


class GridGraph:
    """Minimises  Σ unary[p]·x[p] + Σ weights[o][p]·|x[p] - x[p + o]|  over masks x of one to three dimensions.

    Integers are solved exactly. Floats, which may be infinite, are rounded to 2⁻⁴⁴ of the largest weight.

    Args:
        unary: the cost of calling each voxel object, less that of calling it background.
        weights: for each offset, with steps of -1, 0 or 1, an array of the unary's shape or a single number.
            Entries whose neighbour lies outside the grid have no effect.
        one_way: like `weights`, but paid only where p is object and p + o is background.
        hubs: extra nodes with integer terms, over which the energy is minimised too.
        threads: how many to use; all cores by default. The mask does not depend on it.
        monitor: can cancel the building of a large graph.
    """

    network: Network
    _rings: Array

    def __init__(
        self,
        unary: ArrayLike,
        weights: Mapping[Offset, ArrayLike],
        *,
        one_way: Mapping[Offset, ArrayLike] | None = None,
        hubs: Hubs | None = None,
        threads: int | None = None,
        monitor: Monitor | None = None,
    ) -> None:
        shape = np.shape(unary)
        if not (1 <= len(shape) <= 3 and 0 < np.size(unary) <= MAX_VOXELS):
            raise InputError(f"The unary has shape {shape}; give one to three axes and 1 to {MAX_VOXELS:,} voxels.")
        unary = as_numbers(unary, "The unary")
        terms = [_term(*item, shape, True) for item in weights.items()]
        terms += [_term(*item, shape, False) for item in (one_way or {}).items()]
        self.layout = Layout(shape, [term.offset for term in terms], 0 if hubs is None else len(hubs.unary))
        self._threads = (threads or core_count()) if unary.size >= MIN_PARALLEL_VOXELS else 1
        self._scale = float_scale(unary, [term.weights for term in terms])
        self._has_forests = False
        self._load(unary, terms, hubs, monitor or Monitor())

    def solve(self, monitor: Monitor | None = None) -> Cut:
        """Find the minimum cut, from whatever flow there is. After `Cancelled` it can be called again."""
        monitor = monitor or Monitor()
        if self._has_forests:
            finish(self.network, monitor)
        else:
            self.network = self.network._replace(**queues(self._rings))
            solve_afresh(self.network, self._rings, self.layout, self._threads, monitor)
            self._has_forests = True
        mask = (self.network.label[self.layout.voxels] > 0).reshape(self.layout.shape)
        for term in self._clipped_terms:
            here, there = edge_ends(term.offset, mask.shape)
            if (term.weights[here] & (mask[here] != mask[there]) & (mask[here] | term.both_ways)).any():
                raise InputError(
                    f"The cheapest cut crosses an infinite or overflowing weight at offset {term.offset}. "
                    "Remove one of the hard constraints that conflict, or scale all the terms down."
                )
        return Cut(mask)

    def lower_bound(self) -> float:
        """What the flow proves: no mask has less energy. After `solve` it is the minimum itself."""
        supply = exact_sum(np.maximum(self.network.excess, 0)) + sum(max(0, e) for e in self._clipped_excess.values())
        return -supply if self._scale == 1 else -supply / self._scale

    def add_unary(self, points: ArrayLike, amounts: ArrayLike) -> None:
        """Add `amounts`, of either sign, to the unary at `points`, of shape (n, ndim). A point may repeat."""
        points, shape = np.asarray(points), self.layout.shape
        if points.size == 0:
            return
        try:
            nodes = np.ravel_multi_index(tuple(np.atleast_2d(points).T), shape) + self.layout.margin
        except (TypeError, ValueError) as error:
            raise InputError(f"Points must be an (n, {len(shape)}) array of integers inside {shape}.") from error
        amounts = as_numbers(amounts, "The amounts", nodes.shape)
        if self._scale == 1 and amounts.dtype.kind == "f" and (amounts != np.rint(amounts)).any():
            raise InputError("This graph is in integers, so the amounts must be whole. Build it from floats instead.")
        integers, size, _ = to_integers(amounts, self._scale, MAX_EXCESS)
        largest = int(np.abs(self.network.excess[nodes]).max()) + size * int(np.unique_counts(nodes).counts.max())
        self._make_room(largest)
        if largest >= MAX_EXCESS or self._clipped_excess:
            nodes, integers = self._clip_changes(nodes, amounts)
        nudge_all(self.network, nodes, np.negative(integers, dtype=np.int64))

    def add_to_all(self, change: Array) -> None:
        """Add an integer array of the grid's shape to the unary. The flow is kept and the forests are planted anew."""
        excess = self.network.excess[self.layout.voxels]
        largest = sum(max(int(array.max()), -int(array.min())) for array in (excess, change))
        if largest >= MAX_EXCESS or self._scale != 1:
            self.add_unary(np.argwhere(change), change[change != 0])
            return
        self._make_room(largest)
        self.network.excess[self.layout.voxels] -= change.ravel()
        self._has_forests = False

    def take_flow_of(self, other: "GridGraph") -> None:
        """Start from the grid's flow in another graph with the same weights."""
        excess = self.network.excess[self.layout.voxels].reshape(self.layout.shape)
        for index, offset in enumerate(self.layout.offsets):
            here, there = edge_ends(offset, self.layout.shape)
            ours, theirs = self.layout.edges(self.network, index), other.layout.edges(other.network, index)
            flow = (ours[..., 0] - theirs[..., 0])[here]
            excess[here] -= flow
            excess[there] += flow
            ours[...] = theirs
        self._has_forests = False

    def room_to_hubs(self) -> Array:
        """What each link's arc to its hub can still carry."""
        return self.network.residual[self.layout.grid_arcs :: 2]

    def pinning_force(self) -> int:
        """An amount that makes any voxel object when a kernel nudges it by that much. `network` gets room for it."""
        force = max(0, -int(self.network.excess.min())) + self._throughput + 1
        self._make_room(int(self.network.excess.max()) + force)
        return force

    def _make_room(self, largest_excess: int) -> None:
        net = self.network
        if net.excess.itemsize < 8 and largest_excess + self._throughput >= 2**31:
            self.network = net._replace(residual=net.residual.astype(np.int64), excess=net.excess.astype(np.int64))

    def _clip_changes(self, nodes: Array, amounts: Array) -> tuple[Array, Array]:
        """Changes that leave each excess within `MAX_EXCESS`. The rest is remembered, so that it can be taken back."""
        totals = {
            node: int(self.network.excess[node]) + self._clipped_excess.pop(node, 0) for node in set(nodes.tolist())
        }
        for node, amount in zip(nodes.tolist(), amounts.tolist(), strict=True):
            totals[node] -= exact(amount, self._scale)
        kept = {node: max(-MAX_EXCESS, min(total, MAX_EXCESS)) for node, total in totals.items()}
        self._clipped_excess |= {node: totals[node] - excess for node, excess in kept.items() if totals[node] != excess}
        # Two steps, since the difference of two clipped values may not fit.
        changed, excess = np.array(list(kept)), np.array(list(kept.values()))
        return np.tile(changed, 2), np.concatenate([self.network.excess[changed], -excess])

    def _load(self, unary: Array, terms: list[_Term], hubs: Hubs | None, monitor: Monitor) -> None:
        layout, limit = self.layout, MAX_THROUGHPUT // (4 * max(1, len(terms)))

        def convert(index: int) -> tuple[Array, int, Array]:
            monitor.check()
            if index == len(terms):
                return to_integers(unary, self._scale, MAX_EXCESS)
            if terms[index].weights.min() < 0:
                raise InputError(f"The weights at offset {terms[index].offset} hold a negative value. Use 0 or more.")
            return to_integers(terms[index].weights, self._scale, limit)

        *converted, (costs, largest_cost, clipped) = in_parallel(convert, range(len(terms) + 1), self._threads)
        self._clipped_excess = {
            layout.margin + place: int(costs.flat[place]) - exact(unary.flat[place].item(), self._scale)
            for place in clipped.tolist()
        }
        self._clipped_terms = []
        edge_totals = [0] * len(layout.offsets)
        for index, (term, (integers, size, clipped)) in enumerate(zip(terms, converted, strict=True)):
            if len(clipped):
                self._clipped_terms.append(term._replace(weights=integers == limit))
            terms[index] = term._replace(weights=integers.ravel())
            edge_totals[self._place(term.offset)[0]] += size * (1 + term.both_ways)
        # An excess changes by no more than the arcs of its node can carry.
        self._throughput, largest_residual = 2 * sum(edge_totals), max(edge_totals)
        if hubs is not None:
            link_totals = hubs.to_hub.astype(np.int64) + hubs.from_hub
            self._throughput += sum(int(np.bincount(e, link_totals).max(initial=0)) for e in (hubs.hub, hubs.voxel))
            largest_residual = max(largest_residual, int(link_totals.max(initial=0)))
            largest_cost = max(largest_cost, int(np.abs(hubs.unary).max(initial=0)))
        types = narrowest(largest_residual, largest_cost + self._throughput)
        self.network, self._rings = layout.allocate(*types, hubs)
        in_parallel(
            lambda chunk: self._fill(costs.ravel(), terms, *chunk, monitor), layout.chunks(self._threads), self._threads
        )
        for index, offset in enumerate(layout.offsets):
            for axis in np.flatnonzero(offset):
                layout.edges(self.network, index).swapaxes(axis, 0)[-1 if offset[axis] > 0 else 0] = 0
        if hubs is not None:
            self.network.excess[layout.voxels.stop : layout.nodes.stop] = -hubs.unary
            self.network.residual[layout.grid_arcs :] = np.stack([hubs.to_hub, hubs.from_hub], axis=1).ravel()

    def _place(self, offset: Offset) -> tuple[int, bool]:
        """The index of the stored offset that this one lies along, and whether it points the same way."""
        is_forward = offset in self.layout.offsets
        return self.layout.offsets.index(offset if is_forward else tuple(-step for step in offset)), is_forward

    def _fill(self, costs: Array, terms: list[_Term], start: int, stop: int, monitor: Monitor) -> None:
        net, layout = self.network, self.layout
        first, last = start - layout.margin, stop - layout.margin
        np.negative(costs[first:last], out=net.excess[start:stop], dtype=net.excess.dtype, casting="unsafe")
        for term in terms:
            monitor.check()
            index, is_forward = self._place(term.offset)
            shift = 0 if is_forward else layout.strides[index]
            weights = term.weights[first + shift : last + shift].view()
            weights.flags.writeable = False  # so that one compiled version serves both kinds of array
            directions = int(is_forward or term.both_ways), int(not is_forward or term.both_ways)
            add_capacity(layout.pairs(net, index, start, stop), weights, *directions)


def _term(offset: Offset, weights: ArrayLike, shape: tuple[int, ...], both_ways: bool) -> _Term:
    if np.shape(offset) != (len(shape),) or not set(offset) <= {-1, 0, 1} or not any(offset):
        raise InputError(f"The offset {offset} must have {len(shape)} steps of -1, 0 or 1, not all of them 0.")
    return _Term(tuple(map(int, offset)), as_numbers(weights, f"The weights at offset {offset}", shape), both_ways)
