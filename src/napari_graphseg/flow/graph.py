"""Exact minimum cuts of a grid."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..grid import Array, Offset, edge_ends
from ..monitor import Monitor
from ..native import core_count
from .capacities import MAX_EXCESS, as_numbers, exact, float_scale, positive_sum, to_integers
from .cold_start import solve_afresh
from .hub_loading import checked_hubs
from .layout import Hubs, Layout
from .loading import Term, load
from .network import forests
from .search import finish, nudge_all

MAX_VOXELS = 10**9
# Up to this share of changed voxels, mending the search forests beats planting them anew.
FEW_CHANGES = 0.2


class Cut(NamedTuple):
    """`mask` is the smallest object among those of least energy."""

    mask: Array


class GridGraph:
    """Minimises  Σ unary[p]·x[p] + Σ weights[o][p]·|x[p] - x[p + o]|  over masks x of one to three dimensions.

    Integers are solved exactly. Floats, which may be infinite, are rounded to 2⁻⁴⁴ of the largest weight.

    Args:
        unary: the cost of calling each voxel object, less that of calling it background.
        weights: for each offset, with steps of -1, 0 or 1, an array of the unary's shape or a single number.
            Entries whose neighbour lies outside the grid have no effect.
        one_way: like `weights`, but paid only where p is object and p + o is background.
        hubs: extra nodes, over which the energy is minimised too.
        threads: how many to use; all cores by default. The mask does not depend on it.
        monitor: can cancel the building of a large graph.

    Example:
        >>> graph = gs.GridGraph([[-5, 1, 1, 4]], {(0, 1): [[3, 3, 1, 0]]})
        >>> graph.solve().mask
        array([[ True, False, False, False]])
    """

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
        shape, monitor = np.shape(unary), monitor or Monitor()
        if not (1 <= len(shape) <= 3 and 0 < np.size(unary) <= MAX_VOXELS):
            raise InputError(f"The unary has shape {shape}; give one to three axes and 1 to {MAX_VOXELS:,} voxels.")
        unary = as_numbers(unary, "The unary")
        terms = [Term.checked(*item, shape, True) for item in weights.items()]
        terms += [Term.checked(*item, shape, False) for item in (one_way or {}).items()]
        hubs = None if hubs is None else checked_hubs(hubs)
        counts = (0, 0) if hubs is None else (len(hubs.unary), len(hubs.hub))
        self.layout = Layout(shape, [term.offset for term in terms], *counts)
        self._threads = threads or core_count()
        unaries, capacities = [unary], [term.weights for term in terms]
        if hubs is not None:
            unaries, capacities = [unary, hubs.unary], [*capacities, hubs.to_hub, hubs.from_hub]
        self._scale = float_scale(unaries, capacities, monitor)
        loaded = load(self.layout, unary, terms, hubs, self._scale, self._threads, monitor)
        self.network, self._throughput, self._clipped_excess, self._clipped_terms = loaded

    def solve(self, monitor: Monitor | None = None) -> Cut:
        """Find the minimum cut, starting from whatever flow there is.

        Args:
            monitor: can cancel the work. After `Cancelled`, the next call goes on from the flow so far.

        Returns:
            A `Cut`, whose `mask` has the unary's shape and is the smallest object among those of least energy.

        Raises:
            InputError: if every cut crosses an infinite weight.
        """
        monitor = monitor or Monitor()
        if self._has_forests:
            finish(self.network, monitor)
        else:
            self.network = solve_afresh(self.network, self.layout, self._threads, monitor)
        mask = (self.network.label[self.layout.voxels] > 0).reshape(self.layout.shape)
        for term in self._clipped_terms:
            if term.is_cut_by(mask):
                raise InputError(
                    f"The cheapest cut crosses an infinite or overflowing weight at offset {term.offset}. "
                    "Remove one of the hard constraints that conflict, or scale all the terms down."
                )
        return Cut(mask)

    def lower_bound(self) -> float:
        """What the flow proves: no mask has less energy. After `solve` it is the minimum itself."""
        supply = positive_sum(self.network.excess) + sum(max(0, e) for e in self._clipped_excess.values())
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
        integers, size, _ = to_integers(amounts, self._scale, MAX_EXCESS, Monitor())
        largest = int(np.abs(self.network.excess[nodes]).max()) + size * int(np.unique_counts(nodes).counts.max())
        self._make_room(largest)
        if largest >= MAX_EXCESS or self._clipped_excess:
            nodes, integers = self._clip_changes(nodes, amounts)
        if self._has_forests:
            nudge_all(self.network, nodes, np.negative(integers, dtype=np.int64))
        else:
            np.subtract.at(self.network.excess, nodes, integers.astype(self.network.excess.dtype))

    def add_to_all(self, change: Array) -> None:
        """Add an integer array of the grid's shape to the unary. The flow is kept."""
        excess = self.network.excess[self.layout.voxels]
        largest = sum(max(int(array.max()), -int(array.min())) for array in (excess, change))
        if largest >= MAX_EXCESS or self._scale != 1:
            self.add_unary(np.argwhere(change), change[change != 0])
            return
        self._make_room(largest)
        is_changed = change.ravel() != 0
        if self._has_forests and np.count_nonzero(is_changed) <= FEW_CHANGES * change.size:
            places = np.flatnonzero(is_changed)
            nudge_all(self.network, places + self.layout.margin, np.negative(change.ravel()[places], dtype=np.int64))
        else:
            self.network.excess[self.layout.voxels] -= change.ravel()
            self._drop_forests()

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
        self._drop_forests()

    def room_to_hubs(self) -> Array:
        """What each link's arc to its hub can still carry."""
        return self.network.residual[self.layout.grid_arcs :: 2]

    def pinning_force(self) -> int:
        """An amount that makes any voxel object when a kernel nudges it by that much. `network` gets room for it."""
        force = max(0, -int(self.network.excess.min())) + self._throughput + 1
        self._make_room(int(self.network.excess.max()) + force)
        return force

    @property
    def _has_forests(self) -> bool:
        return self.network.label.size > 0

    def _drop_forests(self) -> None:
        self.network = self.network._replace(**forests(0, has_links=self.network.links is not None))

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
