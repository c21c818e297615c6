"""Where each voxel, hub and arc lies in a network's arrays."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..grid import Array, Offset
from .network import Links, Network, queues
from .sweeps import group_links

# Voxels in one piece of streaming work: enough to hide Python's overhead, few enough to cancel between them.
CHUNK = 2**20
MIN_PARALLEL_VOXELS = 30_000


class Hubs(NamedTuple):
    """Extra nodes, each tied to many voxels.

    Attributes:
        unary: (hubs,) the cost of a hub being object, less that of it being background.
        hub, voxel: (links,) the two ends of each link; `voxel` is a flat index.
        to_hub: (links,) paid where the voxel is object and the hub is not.
        from_hub: (links,) paid where the hub is object and the voxel is not.
    """

    unary: Array
    hub: Array
    voxel: Array
    to_hub: Array
    from_hub: Array


class Layout:
    def __init__(self, shape: tuple[int, ...], offsets: Iterable[Offset], hub_count: int) -> None:
        self.shape, self.size, self.hub_count = shape, math.prod(shape), hub_count
        forwards = {max(offset, tuple(-step for step in offset)) for offset in offsets}
        # Numba cannot type an empty tuple of slots, so a grid without edges gets an offset with no capacity.
        self.offsets = sorted(forwards, reverse=True) or [(0,) * (len(shape) - 1) + (1,)]
        self.axis_strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        self.strides = [max(1, int(np.dot(offset, self.axis_strides))) for offset in self.offsets]
        self.margin = max(self.strides)
        self.voxels = slice(self.margin, self.margin + self.size)
        self.nodes = slice(self.margin, self.voxels.stop + hub_count)
        self.length = self.nodes.stop + self.margin
        self.grid_arcs = 2 * self.length * len(self.offsets)

    def chunks(self, threads: int) -> list[tuple[int, int]]:
        """Ranges of nodes that cover the voxels."""
        rounds = -(-self.size // (CHUNK * threads))
        count = rounds * threads if self.size >= MIN_PARALLEL_VOXELS else 1
        ends = [self.margin + self.size * index // count for index in range(count + 1)]
        return [(ends[index], ends[index + 1]) for index in range(count)]

    def place(self, offset: Offset) -> tuple[int, bool]:
        """The index of the stored offset that this one lies along, and whether it points the same way."""
        is_forward = offset in self.offsets
        return self.offsets.index(offset if is_forward else tuple(-step for step in offset)), is_forward

    def pairs(self, net: Network, index: int, start: int, stop: int) -> Array:
        """The residuals of the edges that leave nodes `start` to `stop` along the offset with this index."""
        return net.residual[2 * (index * self.length + start) : 2 * (index * self.length + stop)]

    def edges(self, net: Network, index: int) -> Array:
        """The residuals along one offset, in the grid's shape with a last axis of two."""
        return self.pairs(net, index, self.voxels.start, self.voxels.stop).reshape(*self.shape, 2)

    def allocate(self, residual_type: type, excess_type: type, hubs: Hubs | None) -> tuple[Network, Array]:
        """A network without capacities, and the storage of its queues."""
        link_count = 0 if hubs is None else len(hubs.hub)
        rings = np.empty((2, self.size + self.hub_count), np.int32)
        starts = [2 * index * self.length for index in range(len(self.offsets))]
        net = Network(
            residual=np.zeros(self.grid_arcs + 2 * link_count, residual_type),
            excess=np.zeros(self.length, excess_type),
            label=np.zeros(self.length, np.int32),
            parent=np.zeros(self.length, np.int8 if hubs is None else np.int32),
            queued=np.zeros(self.length, np.uint8),
            grid_slots=(0,) * (2 * len(self.offsets)),
            stride=np.array([(stride, -stride) for stride in self.strides], np.int64).ravel(),
            base=np.array([(a, a - 2 * b + 1) for a, b in zip(starts, self.strides, strict=True)], np.int64).ravel(),
            links=None if hubs is None else self._links(hubs),
            **queues(rings),
        )
        return net, rings

    def _links(self, hubs: Hubs) -> Links:
        # Arc 2i of the links goes from the voxel to the hub, and arc 2i + 1 back.
        tails = np.stack([hubs.voxel + self.margin, hubs.hub + self.voxels.stop], axis=1, dtype=np.int32).ravel()
        neighbour, back_slot = np.empty((2, len(tails)), np.int32)
        links = Links(np.zeros(self.length + 1, np.int64), neighbour, np.empty(len(tails), np.int64), back_slot)
        group_links(links, tails, self.grid_arcs, 2 * len(self.offsets))
        return links
