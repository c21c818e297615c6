"""The cheapest route along a filament: A* over tiles that are read only when the search reaches them."""

import heapq
import math
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..grid import Array
from ..monitor import Monitor
from ..native import kernel, pointers, step
from ..terms.volume import Volume
from .look import Look
from .probes import Probes, contrast_at, directions, in_3d

TILE_BITS = {2: (0, 6, 6), 3: (4, 5, 5)}  # a tile's sides, as powers of two
# A step's toll is 1 + (knee / contrast)⁴, so a faint filament is dearer than a clear one, and background dearer by far.
# In a plane, filaments cross and offer detours, so any clear one costs about its length. In a volume the danger is a
# shortcut between branches that nearly touch, so the clearest way wins.
KNEE = {2: 0.25, 3: 2.0}  # in the contrast at the clicks
KNEE_NOISE = 3.0  # added to that, in noises
# Added to every contrast, so that the toll stays finite and a short gap can be crossed.
LEAST_CONTRAST, LEAST_NOISE = 0.04, 0.3
# Contrast below this many noises counts as none, so that a route crosses a gap straight and does not chase noise.
NOISE_FLOOR = 1.5
STEPS_BETWEEN_CHECKS = 10_000
# Where no filament leads to the goal, the search would flood a ball around the start. After this many pauses, and one
# more for each so many voxels between the clicks, it heads for the goal twice as greedily at each further one.
PATIENCE, VOXELS_A_PAUSE = 30, 10
MAX_SEARCHED_VOXELS = 10**8
ARRIVED, PAUSED = -1, -2


class _Tiles(NamedTuple):
    """`slot` tells where each tile of the image is stored, plus one. The other arrays have a first axis of slots."""

    slot: Array
    bits: Array
    halo: Array
    pixels: Array
    cost: Array
    last_step: Array
    is_settled: Array


class _Walk(NamedTuple):
    """`steps` holds the probes' directions, then their opposites. `haste` weighs the distance left."""

    shape: Array
    spacing: Array
    steps: Array
    lengths: Array
    goal: Array
    steps_left: Array
    knee: float
    least: float
    floor: float
    haste: float = 1.0


class Router:
    """Finds routes for one look. Points have the image's own number of axes."""

    def __init__(self, volume: Volume, look: Look, monitor: Monitor) -> None:
        self._volume, self._look, self._monitor = volume, look, monitor
        self._probes, self._bits = look.probes(volume), np.array(TILE_BITS[volume.ndim])
        self._size, self._shape = 1 << self._bits, in_3d(np.array(volume.shape), 1)

    def route(self, start: Array, goal: Array) -> Array:
        """The voxels, (n, ndim), from `start` to `goal`, each a neighbour of the last."""
        look, ndim, start, goal = self._look, self._volume.ndim, in_3d(start), in_3d(goal)
        steps, spacing = in_3d(np.concatenate([directions(ndim), -directions(ndim)])), in_3d(self._volume.spacing, 1)
        tolls = (
            KNEE[ndim] + KNEE_NOISE * look.noise,
            LEAST_CONTRAST + LEAST_NOISE * look.noise,
            NOISE_FLOOR * look.noise,
        )
        walk = _Walk(
            self._shape, spacing, steps, np.linalg.norm(steps * spacing, axis=1), goal, np.zeros(1, int), *tolls
        )
        self._clear()
        self._load(start)
        self._tiles.cost[self._place(start)] = 0
        probes = self._probes.flat(self._tiles.pixels.shape[1:])
        status, keys, voxels = PAUSED, np.zeros(1), np.array([np.ravel_multi_index(tuple(start), self._shape)])
        patience = PATIENCE + np.linalg.norm((goal - start) * spacing) / VOXELS_A_PAUSE
        while status != ARRIVED:
            self._monitor.check()
            if status == PAUSED:
                walk.steps_left[0] = STEPS_BETWEEN_CHECKS
            status, keys, voxels = _search(self._tiles, walk, probes, keys, voxels)
            if status >= 0:
                self._load(np.array(np.unravel_index(status, tuple(self._shape))))
            elif status == PAUSED and (patience := patience - 1) < 0:
                left = (np.transpose(np.unravel_index(voxels, tuple(self._shape))) - goal) * spacing
                keys = keys + walk.haste * np.linalg.norm(left, axis=1)
                order, walk = np.lexsort((voxels, keys)), walk._replace(haste=2 * walk.haste)
                keys, voxels = keys[order], voxels[order]
        path = [goal]
        while (path[-1] != start).any():
            back = steps[self._tiles.last_step[self._place(path[-1])]]
            path += [path[-1] - back // 2] * int(np.abs(back).max() > 1) + [path[-1] - back]
        return np.array(path[::-1])[:, -ndim:]

    def _clear(self) -> None:
        halo = self._probes.reach + (self._size > 1)
        kinds = [(self._size + 2 * halo, np.float32), (self._size, float), (self._size, np.int8), (self._size, bool)]
        stores = (np.empty((16, *size), kind) for size, kind in kinds)
        self._tiles, self._used = (
            _Tiles(np.zeros(-(-self._shape // self._size), np.int32), self._bits, halo, *stores),
            0,
        )

    def _place(self, voxel: Array) -> tuple[int, ...]:
        return self._tiles.slot[tuple(voxel >> self._bits)] - 1, *(voxel & (self._size - 1))

    def _load(self, voxel: Array) -> None:
        tiles, slot = self._tiles, self._used
        if slot * tiles.pixels[0].size > MAX_SEARCHED_VOXELS:
            raise InputError("No filament was found between two of the clicks. Add a click on it between them.")
        if slot == len(tiles.pixels):
            grown = [np.empty((2 * slot, *store.shape[1:]), store.dtype) for store in tiles[3:]]
            for new, old in zip(grown, tiles[3:], strict=True):
                new[:slot] = old
            tiles = self._tiles = _Tiles(*tiles[:3], *grown)
        corner = voxel >> self._bits << self._bits
        tiles.pixels[slot] = self._look.read(self._volume, corner - tiles.halo, corner + self._size + tiles.halo)
        tiles.cost[slot], tiles.is_settled[slot] = np.inf, False
        tiles.slot[tuple(voxel >> self._bits)] = self._used = slot + 1


@step
def _locate(tiles: _Tiles, z: int, y: int, x: int) -> tuple[int, int, int, int]:
    a, b, c = tiles.bits[0], tiles.bits[1], tiles.bits[2]
    return tiles.slot[z >> a, y >> b, x >> c] - 1, z & ((1 << a) - 1), y & ((1 << b) - 1), x & ((1 << c) - 1)


@step
def _step_from(walk: _Walk, z: int, y: int, x: int, index: int) -> tuple[int, int, int, int]:
    """Where a step leads: the coordinates, and the flat index or -1 beyond the image."""
    z, y, x = z + walk.steps[index, 0], y + walk.steps[index, 1], x + walk.steps[index, 2]
    is_inside = 0 <= z < walk.shape[0] and 0 <= y < walk.shape[1] and 0 <= x < walk.shape[2]
    return z, y, x, (z * walk.shape[1] + y) * walk.shape[2] + x if is_inside else -1


@step
def _toll(tiles: _Tiles, walk: _Walk, probes: Probes, place: tuple[int, int, int, int], direction: int) -> float:
    _, depth, height, width = tiles.pixels.shape
    slot, z, y, x = place
    voxel = ((slot * depth + z + tiles.halo[0]) * height + y + tiles.halo[1]) * width + x + tiles.halo[2]
    contrast = 0.0
    for probe in range(len(probes.gains)):
        contrast = max(contrast, contrast_at(pointers(tiles.pixels), voxel, probes, probe, direction)[0])
    contrast = max(contrast + walk.least, walk.floor)
    return 1 + (walk.knee / contrast) ** 4


@step
def _distance_left(walk: _Walk, z: int, y: int, x: int) -> float:
    goal, spacing = walk.goal, walk.spacing
    return math.sqrt(
        ((z - goal[0]) * spacing[0]) ** 2 + ((y - goal[1]) * spacing[1]) ** 2 + ((x - goal[2]) * spacing[2]) ** 2
    )


@kernel
def _search(tiles: _Tiles, walk: _Walk, probes: Probes, keys: Array, voxels: Array) -> tuple[int, Array, Array]:
    """Go on from a heap. Returns `ARRIVED`, `PAUSED` or a voxel whose tile it needs, and the heap."""
    queue = [(keys[index], voxels[index]) for index in range(keys.size)]
    status, steps = PAUSED, len(walk.steps)
    while walk.steps_left[0] > 0:
        walk.steps_left[0] -= 1
        voxel = queue[0][1]
        z, y, x = (
            voxel // (walk.shape[1] * walk.shape[2]),
            voxel // walk.shape[2] % walk.shape[1],
            voxel % walk.shape[2],
        )
        here = _locate(tiles, z, y, x)
        if tiles.is_settled[here]:
            heapq.heappop(queue)
            continue
        for index in range(steps):
            a, b, c, other = _step_from(walk, z, y, x, index)
            if other >= 0 and _locate(tiles, a, b, c)[0] < 0:
                status = other
        if _distance_left(walk, z, y, x) == 0:
            status = ARRIVED
        if status != PAUSED:
            break
        heapq.heappop(queue)
        tiles.is_settled[here] = True
        for index in range(steps):
            a, b, c, other = _step_from(walk, z, y, x, index)
            there = _locate(tiles, a, b, c) if other >= 0 else here
            if tiles.cost[here] + walk.lengths[index] < tiles.cost[there] and not tiles.is_settled[there]:
                total = tiles.cost[here] + walk.lengths[index] * _toll(tiles, walk, probes, there, index % (steps // 2))
                if total < tiles.cost[there]:
                    tiles.cost[there], tiles.last_step[there] = total, index
                    heapq.heappush(queue, (total + walk.haste * _distance_left(walk, a, b, c), other))
    return status, np.array([key for key, _ in queue]), np.array([voxel for _, voxel in queue])
