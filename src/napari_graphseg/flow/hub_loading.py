"""Checks a caller's hubs and links, and writes them into a network."""

import numpy as np

from ..errors import InputError
from ..grid import Array
from ..monitor import Monitor
from ..native import kernel, pointers
from .capacities import MAX_THROUGHPUT, as_numbers, to_integers
from .chunks import chunks
from .layout import Hubs, Layout
from .network import Links, Network, forests


def checked_hubs(hubs: Hubs) -> Hubs:
    """The same as flat arrays of numbers that match in length."""
    count = (np.size(hubs.hub),)
    unary = as_numbers(hubs.unary, "The hubs' unary", (np.size(hubs.unary),))
    hub, voxel, to_hub, from_hub = (
        as_numbers(getattr(hubs, name), f"The links' `{name}`", count) for name in Hubs._fields[1:]
    )
    if hub.size and "f" in (hub.dtype.kind, voxel.dtype.kind):
        raise InputError("The ends of the links must be integers.")
    return Hubs(unary, hub, voxel, to_hub, from_hub)


class HubLoader:
    """Counts and measures the links, so that the network's types can be chosen, and then writes them into it.

    Attributes:
        largest_cost: of a hub's unary.
        largest_residual: the most that a link's two arcs carry together.
        throughput: the most that all the links of one node carry together.
    """

    def __init__(self, hubs: Hubs, layout: Layout, scale: float, monitor: Monitor) -> None:
        self._hubs, self._layout, self._scale, self._monitor = hubs, layout, scale, monitor
        self._costs, self.largest_cost, clipped = to_integers(hubs.unary, scale, MAX_THROUGHPUT, monitor)
        self._first, carried = np.zeros(layout.length + 1, np.int64), np.zeros(layout.length)
        self.largest_residual = 0
        for part in chunks(len(hubs.hub), monitor):
            largest = _count_links(
                *self._links(part), layout.margin, layout.size, layout.hub_count, self._first, carried
            )
            if largest < 0:
                raise InputError(
                    f"Each link must join one of {layout.hub_count} hubs to one of {layout.size} voxels, "
                    "and cost 0 or more."
                )
            self.largest_residual = max(self.largest_residual, largest)
        monitor.check()
        self.throughput = int(carried.max() * (1 + 1e-6))  # allows for the rounding of the sums
        if len(clipped) or self.throughput >= MAX_THROUGHPUT // 2:
            raise InputError("The hubs' terms are infinite or overflow 64 bits. Scale them down.")

    def fill(self, net: Network) -> Network:
        """The network with its links. Arc 2i after those of the grid leads to link i's hub, and arc 2i + 1 back."""
        layout, count = self._layout, 2 * len(self._hubs.hub)
        net.excess[layout.hubs] = np.negative(self._costs, dtype=np.int64)
        links = Links(self._first, np.empty(count, np.int32), np.empty(count, np.int64), np.empty(count, np.int32))
        placed = np.zeros(layout.length, np.int32)
        # The links are scattered, so a single part could touch all of this memory for the first time.
        for part in chunks(count, self._monitor):
            links.neighbour[part] = links.arc[part] = links.back_slot[part] = 0
        np.cumsum(links.first, out=links.first)
        for part in chunks(len(self._hubs.hub), self._monitor):
            _place_links(
                *self._links(part),
                layout.margin,
                layout.size,
                len(net.grid_slots),
                layout.grid_arcs + 2 * part.start,
                links,
                placed,
                net.residual,
            )
        return net._replace(links=links, **forests(0, has_links=True))

    def _links(self, part: slice) -> tuple[Array, Array, Array, Array]:
        """Some links' ends and capacities, all as int64, so that each kernel is compiled once."""
        hub, voxel, *capacities = (array[part] for array in self._hubs[1:])
        to_hub, from_hub = (to_integers(each, self._scale, MAX_THROUGHPUT, self._monitor)[0] for each in capacities)
        hub, voxel, to_hub, from_hub = (np.require(array, np.int64, "W") for array in (hub, voxel, to_hub, from_hub))
        return hub, voxel, to_hub, from_hub


@kernel
def _count_links(
    hub: Array,
    voxel: Array,
    to_hub: Array,
    from_hub: Array,
    margin: int,
    size: int,
    hub_count: int,
    first: Array,
    carried: Array,
) -> int:
    """Count each node's links in the entry after its own. Returns the largest capacity, or -1 for a faulty link."""
    largest = 0
    for link in range(hub.size):
        if not (0 <= hub[link] < hub_count and 0 <= voxel[link] < size) or min(to_hub[link], from_hub[link]) < 0:
            return -1
        capacity = to_hub[link] + from_hub[link]
        largest = max(largest, capacity)
        for node in (margin + voxel[link], margin + size + hub[link]):
            first[node + 1] += 1
            carried[node] += capacity
    return largest


@kernel
def _place_links(
    hub: Array,
    voxel: Array,
    to_hub: Array,
    from_hub: Array,
    margin: int,
    size: int,
    grid_slots: int,
    first_arc: int,
    arrays: Links,
    placed: Array,
    residual: Array,
) -> None:
    links = pointers(arrays)
    for link in range(hub.size):
        tail, head, arc = margin + voxel[link], margin + size + hub[link], first_arc + 2 * link
        at_tail, at_head = links.first[tail] + placed[tail], links.first[head] + placed[head]
        links.neighbour[at_tail], links.arc[at_tail], links.back_slot[at_tail] = head, arc, grid_slots + placed[head]
        links.neighbour[at_head], links.arc[at_head], links.back_slot[at_head] = (
            tail,
            arc + 1,
            grid_slots + placed[tail],
        )
        placed[tail] += 1
        placed[head] += 1
        residual[arc], residual[arc + 1] = to_hub[link], from_hub[link]
