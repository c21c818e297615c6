"""Fills a network with a caller's terms."""

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..grid import Array, Offset, edge_ends
from ..monitor import Monitor
from ..native import in_parallel, kernel
from .capacities import MAX_EXCESS, MAX_THROUGHPUT, as_numbers, exact, narrowest, to_integers
from .hub_loading import HubLoader
from .layout import Hubs, Layout, streaming_threads
from .network import Network


class Term(NamedTuple):
    """The weights along one offset, of edges or of one-way arcs."""

    offset: Offset
    weights: Array
    both_ways: bool

    @classmethod
    def checked(cls, offset: Offset, weights: ArrayLike, shape: tuple[int, ...], both_ways: bool) -> "Term":
        if np.shape(offset) != (len(shape),) or not set(offset) <= {-1, 0, 1} or not any(offset):
            raise InputError(f"The offset {offset} must have {len(shape)} steps of -1, 0 or 1, not all of them 0.")
        return cls(tuple(map(int, offset)), as_numbers(weights, f"The weights at offset {offset}", shape), both_ways)

    def is_cut_by(self, mask: Array) -> bool:
        here, there = edge_ends(self.offset, mask.shape)
        return bool(self.weights[here][(mask[here] != mask[there]) & (mask[here] | self.both_ways)].any())


class Loaded(NamedTuple):
    """A filled network, and what did not fit into 64 bits.

    Attributes:
        throughput: the most by which flow can change a node's excess.
        clipped_excess: for each node whose excess was clipped, the rest of it.
        clipped_terms: true where a weight was clipped.
    """

    network: Network
    throughput: int
    clipped_excess: dict[int, int]
    clipped_terms: list[Term]


def load(
    layout: Layout, unary: Array, terms: list[Term], hubs: Hubs | None, scale: float, threads: int, monitor: Monitor
) -> Loaded:
    limit = MAX_THROUGHPUT // (4 * max(1, len(terms)))

    def convert(term: Term | None) -> tuple[Array, int, Array]:
        monitor.check()
        if term is None:
            return to_integers(unary, scale, MAX_EXCESS, monitor)
        if term.weights.min() < 0:
            raise InputError(f"The weights at offset {term.offset} hold a negative value. Use 0 or more.")
        return to_integers(term.weights, scale, limit, monitor)

    (costs, largest_cost, clipped), *converted = in_parallel(
        convert, [None, *terms], streaming_threads(layout.size * len(terms), threads)
    )
    clipped_excess = {
        layout.margin + place: int(costs.flat[place]) - exact(unary.flat[place].item(), scale)
        for place in clipped.tolist()
    }
    flat_terms, clipped_terms, edge_totals = [], [], [0] * len(layout.offsets)
    for term, (integers, size, clipped) in zip(terms, converted, strict=True):
        flat_terms.append(term._replace(weights=integers.ravel()))
        clipped_terms += [term._replace(weights=integers == limit)] if len(clipped) else []
        edge_totals[layout.place(term.offset)[0]] += size * (1 + term.both_ways)
    throughput, largest_residual = 2 * sum(edge_totals), max(edge_totals)
    hub_loader = None if hubs is None else HubLoader(hubs, layout, scale, monitor)
    if hub_loader is not None:
        throughput += hub_loader.throughput
        largest_residual = max(largest_residual, hub_loader.largest_residual)
        largest_cost = max(largest_cost, hub_loader.largest_cost)
    net = layout.allocate(*narrowest(largest_residual, largest_cost + throughput))
    layout.for_chunks(functools.partial(_fill, net, layout, costs.ravel(), flat_terms, monitor), threads)
    for index, offset in enumerate(layout.offsets):
        for axis in np.flatnonzero(offset):
            layout.edges(net, index).swapaxes(axis, 0)[-1 if offset[axis] > 0 else 0] = 0
    if hub_loader is not None:
        net = hub_loader.fill(net)
    return Loaded(net, throughput, clipped_excess, clipped_terms)


def _fill(
    net: Network, layout: Layout, costs: Array, terms: list[Term], monitor: Monitor, start: int, stop: int
) -> None:
    first, last = start - layout.margin, stop - layout.margin
    np.negative(costs[first:last], out=net.excess[start:stop], dtype=net.excess.dtype, casting="unsafe")
    for term in terms:
        monitor.check()
        index, is_forward = layout.place(term.offset)
        shift = 0 if is_forward else layout.strides[index]
        weights = term.weights[first + shift : last + shift]
        weights.flags.writeable = False  # so that one compiled version serves both kinds of array
        directions = int(is_forward or term.both_ways), int(not is_forward or term.both_ways)
        _add_capacity(layout.pairs(net, index, start, stop), weights, *directions)


@kernel
def _add_capacity(pairs: Array, weights: Array, forward: int, backward: int) -> None:
    """Add each weight to its edge's forward arc, its backward arc or both; the two factors are 0 or 1."""
    for edge in range(weights.size):
        pairs[2 * edge] += forward * weights[edge]
        pairs[2 * edge + 1] += backward * weights[edge]
