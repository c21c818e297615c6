"""Cheapest paths through a grid."""

import heapq
import math
from typing import NamedTuple

import numpy as np

from ..grid import Array, neighbour_offsets
from ..native import kernel


class Paths(NamedTuple):
    """The cost of the cheapest path to each voxel, infinite if unreached, and that path's last step.

    `last_step` indexes the rows of `steps`, and is -1 at a source. `reached` is the target that ended the search, or
    empty.
    """

    cost: Array
    last_step: Array
    steps: Array
    reached: Array

    def path_to(self, voxel: Array) -> Array:
        """The voxels, (n, ndim), from a source to this one."""
        path = [np.asarray(voxel)]
        while (last := self.last_step[tuple(path[-1])]) >= 0:
            path.append(path[-1] - self.steps[last])
        return np.array(path[::-1])


def cheapest_paths(
    toll: Array,
    sources: Array,
    spacing: Array,
    *,
    heights: Array | None = None,
    reach: int | None = None,
    limit: float = math.inf,
    targets: Array | None = None,
) -> Paths:
    """Dijkstra's search from `sources`, (n, ndim).

    A step costs its length times the mean `toll` of its two voxels, plus the distance between their `heights`, which
    are (channels, *shape). It crosses at most `reach` axes, and avoids infinite tolls. The search ends at costs of
    `limit`, or once one of `targets` is reached; only costs up to there are final.
    """
    half = np.array(neighbour_offsets(toll.ndim, reach or toll.ndim))
    steps, inner = np.concatenate([half, -half]), (slice(1, -1),) * toll.ndim
    padded = np.full(np.add(toll.shape, 2), np.inf, np.float32)
    padded[inner] = toll
    levels = np.zeros((*padded.shape, 0 if heights is None else len(heights)), np.float32)
    if heights is not None:
        levels[inner] = np.moveaxis(heights, 0, -1)
    strides = np.array(padded.strides) // padded.itemsize
    cost, last_step = np.full(padded.shape, np.inf), np.full(padded.shape, -1, np.int8)
    is_target = np.zeros(padded.size, bool)
    if targets is not None:
        is_target[(targets + 1) @ strides] = True
    end = _cheapest_paths(
        padded.ravel(),
        levels.reshape(padded.size, -1),
        (sources + 1) @ strides,
        steps @ strides,
        np.linalg.norm(steps * spacing, axis=1),
        float(limit),
        is_target,
        cost.ravel(),
        last_step.ravel(),
    )
    reached = np.subtract(np.unravel_index(end, padded.shape), 1) if end >= 0 else np.empty(0, int)
    return Paths(cost[inner], last_step[inner], steps, reached)


@kernel
def _cheapest_paths(
    toll: Array,
    levels: Array,
    sources: Array,
    strides: Array,
    lengths: Array,
    limit: float,
    is_target: Array,
    cost: Array,
    last_step: Array,
) -> int:
    queue = [(0.0, source) for source in sources]
    heapq.heapify(queue)
    for source in sources:
        cost[source] = 0
    while queue:
        so_far, voxel = heapq.heappop(queue)
        if is_target[voxel]:
            return int(voxel)
        if so_far > cost[voxel]:
            continue
        for step in range(strides.size):
            neighbour = voxel + strides[step]
            total = so_far + 0.5 * lengths[step] * (toll[voxel] + toll[neighbour])
            if total < cost[neighbour]:
                climb = 0.0
                for channel in range(levels.shape[1]):
                    climb += (levels[voxel, channel] - levels[neighbour, channel]) ** 2
                total += math.sqrt(climb)
                if total < min(cost[neighbour], limit):
                    cost[neighbour], last_step[neighbour] = total, step
                    heapq.heappush(queue, (total, neighbour))
    return -1
