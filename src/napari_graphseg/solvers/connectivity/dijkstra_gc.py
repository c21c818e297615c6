"""DijkstraGC in its optimised form (Vicente, 2011, fig. 3.7), on a graph's flow.

It is Dijkstra's search in which a voxel's distance is the least energy with the path to it pinned as object. Pinning
only ever grows the smallest minimiser, so a voxel whose brush is object already is reached for free and needs no pin.
A step is evaluated only when it comes to the front of the queue, and estimates of the cost ahead steer that order.
"""

import heapq
from typing import NamedTuple

import numpy as np

from ...flow.graph import GridGraph
from ...flow.network import SUPPLY_CHANGE, Network, nudge
from ...flow.search import search
from ...grid import Array, face_offsets
from ...monitor import Monitor
from ...native import kernel, pointers, step
from .link import Link

BLOCKED, OPEN, TARGET, SETTLED = range(4)
ROOT = 0  # the record of the empty path
STEPS_BETWEEN_CHECKS = 100_000


class _Grid(NamedTuple):
    """Voxels are flat indices; `shape`, `brush` and `faces` always have three axes."""

    shape: Array
    brush: Array
    faces: Array
    state: Array
    pins: Array
    first_node: int
    force: int


class _Paths(NamedTuple):
    """A tree of records, each a pinned voxel after its parent's."""

    voxel: Array
    parent: Array
    depth: Array


def dijkstra_gc(
    graph: GridGraph,
    link: Link,
    passable: Array,
    *,
    ahead: Array,
    toll: Array,
    ceiling: float,
    max_solves: int,
    monitor: Monitor,
) -> Array | None:
    """Voxels, (n, ndim), whose brushes join the link once pinned; None if it finds none that add less than `ceiling`.

    `graph` must be solved, and gets its own unaries back. `ahead` estimates the cost from each voxel to a target, and
    `toll` that of the voxel itself; with both zero this is the algorithm of the thesis.
    """
    shape, pad = passable.shape, ((0, 0), (3 - passable.ndim, 0))
    state = passable.astype(np.uint8)
    state[tuple(link.targets.T)] *= TARGET
    faces = np.array(face_offsets(len(shape)))
    grid = _Grid(
        np.array((1, *shape)[-3:]),
        np.pad(link.brush, pad),
        np.pad(faces, pad),
        state.ravel(),
        np.zeros(passable.size, np.int32),
        graph.layout.margin,
        graph.pinning_force(),
    )
    paths = _Paths(*np.zeros((3, max_solves + 2), np.int64))
    sources = np.ravel_multi_index(tuple(link.sources.T), shape)
    estimates = ahead.astype(float).ravel(), toll.astype(float).ravel()
    record = _dijkstra_gc(graph.network, grid, paths, sources, *estimates, float(ceiling), monitor.flag)
    monitor.check()
    if record < 0:
        return None
    voxels = []
    while record != ROOT:
        voxels.append(paths.voxel[record])
        record = paths.parent[record]
    return np.transpose(np.unravel_index(np.array(voxels, int), shape))


@step
def _shifted(grid: _Grid, voxel: int, offsets: Array, row: int) -> int:
    """The voxel at an offset from this one, or -1 beyond the grid."""
    depth, height, width = grid.shape[0], grid.shape[1], grid.shape[2]
    z = voxel // (height * width) + offsets[row, 0]
    y = voxel // width % height + offsets[row, 1]
    x = voxel % width + offsets[row, 2]
    return int((z * height + y) * width + x) if 0 <= z < depth and 0 <= y < height and 0 <= x < width else -1


@step
def _is_covered(net: Network, grid: _Grid, voxel: int) -> bool:
    for row in range(len(grid.brush)):
        other = _shifted(grid, voxel, grid.brush, row)
        if other >= 0 and net.label[grid.first_node + other] <= 0:
            return False
    return True


@kernel
def _pin(network: Network, grid: _Grid, voxel: int, change: int) -> int:
    """Pin a voxel's brush (`change` 1) or release it (-1). Returns the force that was added."""
    added = 0
    for row in range(len(grid.brush)):
        other = _shifted(grid, voxel, grid.brush, row)
        if other >= 0:
            grid.pins[other] += change
            if grid.pins[other] == (change > 0):
                nudge(pointers(network), grid.first_node + other, change * grid.force)
                added += change * grid.force
    return added


@kernel
def _switch(network: Network, grid: _Grid, paths: _Paths, present: int, wanted: int) -> int:
    """Pin the path of record `wanted` in place of that of `present`. Returns the force that was added."""
    added = 0
    while present != wanted:
        if paths.depth[present] >= paths.depth[wanted]:
            added += _pin(network, grid, paths.voxel[present], -1)
            present = paths.parent[present]
        else:
            added += _pin(network, grid, paths.voxel[wanted], 1)
            wanted = paths.parent[wanted]
    return added


@kernel
def _dijkstra_gc(
    network: Network, grid: _Grid, paths: _Paths, sources: Array, ahead: Array, toll: Array, ceiling: float, stop: Array
) -> int:
    """The record whose path reaches a target, or -1."""
    # An entry is (priority, voxel, record, evaluated). Until it is evaluated, its record is that of the voxel before.
    queue = [(ahead[voxel] + toll[voxel], voxel, ROOT, False) for voxel in sources if grid.state[voxel] != BLOCKED]
    heapq.heapify(queue)
    supply, force, present, records, found = network.registers[SUPPLY_CHANGE], 0, ROOT, 1, -1
    while queue and found < 0 and records < len(paths.voxel) and not stop[0]:
        _, voxel, record, evaluated = heapq.heappop(queue)
        if grid.state[voxel] == SETTLED:
            continue
        if not evaluated:
            paths.voxel[records], paths.parent[records], paths.depth[records] = voxel, record, paths.depth[record] + 1
            record, records = records, records + 1
        force += _switch(network, grid, paths, present, record)
        present = record
        while not search(network, STEPS_BETWEEN_CHECKS) and not stop[0]:
            pass
        cost = force - (network.registers[SUPPLY_CHANGE] - supply)
        if not evaluated:
            if cost < ceiling:
                heapq.heappush(queue, (cost + ahead[voxel], voxel, record, True))
            continue
        free = [voxel]
        while free:
            voxel = free.pop()
            if grid.state[voxel] == TARGET:
                found = record
                break
            if grid.state[voxel] == OPEN:
                grid.state[voxel] = SETTLED
                for row in range(len(grid.faces)):
                    other = _shifted(grid, voxel, grid.faces, row)
                    if other >= 0 and OPEN <= grid.state[other] <= TARGET:
                        if _is_covered(network, grid, other):
                            free.append(other)
                        else:
                            heapq.heappush(queue, (cost + ahead[other] + toll[other], other, record, False))
    _switch(network, grid, paths, present, ROOT)
    return found
