"""Where each voxel, hub and arc lies in a network's arrays."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from ..grid import Array, Offset, Region, extent
from ..native import in_parallel
from .chunks import CHUNK
from .network import Network, forests

# Streaming through fewer edges than this takes less time than waking a thread.
MIN_PARALLEL_EDGES = 1_500_000
SAMPLE_SIZE = 1000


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


def streaming_threads(edges: int, threads: int) -> int:
    return threads if edges >= MIN_PARALLEL_EDGES else 1


def spread_sample(count: int) -> Array:
    """Some of the indices below `count`, a large prime apart so that they follow no row or column."""
    return np.arange(min(SAMPLE_SIZE, count)) * 2_654_435_761 % max(1, count)


def flat_strides(offsets: Iterable[Offset], shape: tuple[int, ...]) -> list[int]:
    """How far each forward offset leads in flat order. One that fits nowhere in the grid gets 1."""
    axis_strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    strides = []
    for offset in offsets:
        fits = all(abs(move) < size for move, size in zip(offset, shape, strict=True))
        strides.append(sum(move * stride for move, stride in zip(offset, axis_strides, strict=True)) if fits else 1)
    return strides


class Layout:
    """The nodes are a margin, the voxels in flat order, the hubs and another margin.

    The arcs are a pair for each node along the first offset, likewise along each other offset, and a pair a link.

    Attributes:
        offsets, strides: the forward one of each pair of opposite offsets, and how many nodes ahead it leads.
        voxels, hubs: their nodes.
        length: the number of nodes, with the margins.
        grid_arcs: the number of arcs before those of the links.
    """

    def __init__(self, shape: tuple[int, ...], offsets: Iterable[Offset], hub_count: int, link_count: int) -> None:
        self.shape, self.size, self.hub_count, self.link_count = shape, math.prod(shape), hub_count, link_count
        forwards = {max(offset, tuple(-step for step in offset)) for offset in offsets}
        # Numba cannot type an empty tuple of slots, so a grid without edges gets an offset with no capacity.
        self.offsets = sorted(forwards, reverse=True) or [(0,) * (len(shape) - 1) + (1,)]
        self.strides = flat_strides(self.offsets, shape)
        self.margin = max(self.strides)
        self.voxels = slice(self.margin, self.margin + self.size)
        self.hubs = slice(self.voxels.stop, self.voxels.stop + hub_count)
        self.length = self.hubs.stop + self.margin
        self.grid_arcs = 2 * self.length * len(self.offsets)

    def for_chunks(self, work: Callable[[int, int], None], threads: int) -> None:
        """Call `work` with the start and the stop of ranges of nodes that cover the voxels."""
        threads = streaming_threads(self.size * len(self.offsets), threads)
        count = threads * -(-self.size // (CHUNK * threads))
        ends = [self.margin + self.size * index // count for index in range(count + 1)]
        in_parallel(lambda index: work(ends[index], ends[index + 1]), range(count), threads)

    def runs(self, region: Region) -> tuple[Array, int]:
        """A region as equally long runs of consecutive nodes: the first node of each, and their length."""
        sizes = extent(region)
        # The last axis that the region does not span whole. From there on, its nodes are consecutive.
        last = max((axis for axis, size in enumerate(sizes) if size < self.shape[axis]), default=0)
        starts = np.array([self.margin + region[last].start * math.prod(self.shape[last + 1 :])])
        for axis, part in enumerate(region[:last]):
            starts = np.add.outer(starts, np.arange(part.start, part.stop) * math.prod(self.shape[axis + 1 :])).ravel()
        return starts, math.prod(sizes[last:])

    def place(self, offset: Offset) -> tuple[int, bool]:
        """The index of the stored offset that this one lies along, and whether it points the same way."""
        is_forward = offset in self.offsets
        return self.offsets.index(offset if is_forward else tuple(-step for step in offset)), is_forward

    def pairs(self, net: Network, index: int, start: int, stop: int) -> Array:
        """The residuals of the edges that leave nodes `start` to `stop` along the offset with this index."""
        return net.residual[2 * (index * self.length + start) : 2 * (index * self.length + stop)]

    def all_pairs(self, net: Network) -> Array:
        """The grid's residuals, as (offsets, nodes, 2)."""
        return net.residual[: self.grid_arcs].reshape(len(self.offsets), self.length, 2)

    def edges(self, net: Network, index: int) -> Array:
        """The residuals along one offset, in the grid's shape with a last axis of two."""
        return self.pairs(net, index, self.voxels.start, self.voxels.stop).reshape(*self.shape, 2)

    def allocate(self, residual_type: type, excess_type: type) -> Network:
        """A network without capacities, links or forests."""
        starts = [2 * index * self.length for index in range(len(self.offsets))]
        return Network(
            residual=np.zeros(self.grid_arcs + 2 * self.link_count, residual_type),
            excess=np.zeros(self.length, excess_type),
            grid_slots=(0,) * (2 * len(self.offsets)),
            stride=np.array([(stride, -stride) for stride in self.strides], np.int64).ravel(),
            base=np.array([(a, a - 2 * b + 1) for a, b in zip(starts, self.strides, strict=True)], np.int64).ravel(),
            links=None,
            **forests(0, has_links=False),
        )
