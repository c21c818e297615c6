"""Corrections: each stroke has the network look again at a crop round it, and mends only the error that it touches."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi
from scipy.special import expit

from ..grid import Array, Region, extent, region_around
from ..monitor import Monitor
from ..prompts import Seeds
from ..terms.marks import local
from ..terms.volume import Patch
from .features import GRID
from .network import UNet
from .resample import resample
from .view import NetworkInput, cells_of, grown_from, strokes_key

MOST_STROKES = 100  # later ones are not shown to the network, which bounds the time of a solve from cold
PASSES = 2
# A crop's side is this share of the region's, plus this many depths of the error, and at least this share of the
# grid's side in voxels.
LEAST_SHARE, SIDE_PER_DEPTH, LEAST_VOXEL_SHARE = 0.4, 5.0, 0.28
FADING_SHARE = 0.15  # of the crop, on each side
LEAST_CHANGE = 0.08  # in probability, for a cell to count as part of the error
# The nats by which the network must favour a change: see `_margin`.
TRUST_NATS, FAR_NATS, SHALLOW_NATS, SHALLOW_FAR_NATS = 0.8, 0.3, 3.0, 0.1
KEPT_SHARE, MOST_KEPT_NATS = 0.15, 3.0
SHALLOW_DEPTH = 1.5  # finest voxels: a click that is less deep moves the boundary by one voxel at most
HEEDED_NATS = 1.5  # a seed that the log odds favour by this much needs no bias round it


class _Undo(NamedTuple):
    key: bytes
    crop: Region
    changed: tuple[Array, ...]
    old: Array


class Corrections:
    """The log odds of object at each voxel of a patch, as strokes are added and taken back.

    `box` is as for `features.inputs`, and strokes are in the patch's coordinates. `logits` is the first answer,
    which is changed in place.
    """

    def __init__(self, patch: Patch, box: Array, spacing: Array, logits: Array, network: UNet | None = None) -> None:
        self._patch, self._box, self._spacing, self._logits = patch, box, spacing, logits
        self._grid, self._network = GRID[box.ndim], network
        self._history: list[_Undo] = []

    def logits(self, strokes: Sequence[Seeds], opening: int, monitor: Monitor) -> Array:
        """After these strokes, of which the first `opening` led to the first answer. The next call changes it."""
        keys = [strokes_key([stroke]) for stroke in strokes[opening : opening + MOST_STROKES]]
        while [undo.key for undo in self._history] != keys[: len(self._history)]:
            undo = self._history.pop()
            self._logits[undo.crop][undo.changed] = undo.old
        for key in keys[len(self._history) :]:
            monitor.check()
            crop, change = self._change(strokes[: opening + len(self._history) + 1])
            changed = np.nonzero(change)
            self._history.append(_Undo(key, crop, changed, self._logits[crop][changed]))
            self._logits[crop] += change
        return self._logits

    def _change(self, strokes: Sequence[Seeds]) -> tuple[Region, Array]:
        """A crop, and what the last stroke adds to the log odds there. All of it is in that stroke's favour."""
        points, sign = strokes[-1].points, 1 if strokes[-1].label else -1
        length = float(np.linalg.norm(np.ptp(points, axis=0) * self._spacing))
        depth = max(1, length / 4, self._depth(points[len(points) // 2], sign))
        crop = self._crop(points, depth)
        size, network_input = extent(crop), self._network_input(crop)
        seeds = network_input.seed_maps([Seeds(local(stroke.points, crop), stroke.label) for stroke in strokes], size)
        old = resample(self._logits[crop], self._grid)
        new = np.mean([network_input.ask(seeds, old, len(strokes) + turn) for turn in range(PASSES)], axis=0)
        cells = cells_of(local(points, crop), size, self._grid)
        distance = _distance(cells, self._grid, self._spacing * size / self._grid)
        new -= sign * _margin(distance, depth, -sign * old)
        has_moved = (sign * (expit(new) - expit(old)) > LEAST_CHANGE) & network_input.is_allowed
        share = self._fading(crop) * ndi.maximum_filter(grown_from(has_moved, tuple(cells.T)), 3)
        gain = np.maximum(sign * (resample(new, size) - self._logits[crop]), 0)
        gain *= resample(share, size)
        if depth < SHALLOW_DEPTH:
            favour, marked = sign * self._logits[crop], tuple(local(points, crop).T)
            gain *= ndi.binary_dilation(favour > 0)
            gain[marked] = np.maximum(gain[marked], 2 * HEEDED_NATS - favour[marked])
        return crop, sign * gain

    def _depth(self, point: Array, sign: int) -> float:
        """How far the point lies inside an error, in finest voxels."""
        reach = 4.0
        while True:
            window = region_around(point, point + 1, reach / self._spacing, self._box.shape)
            is_right = ((self._logits[window] > 0) & (self._box[window] >= 0)) == (sign > 0)
            distances = _distance(local(point[None], window), extent(window), self._spacing)
            depth = float(distances[is_right].min(initial=np.inf))
            if depth <= reach or extent(window) == self._box.shape:
                return min(depth, reach)
            reach *= 2

    def _crop(self, points: Array, depth: float) -> Region:
        """A cube of space round the points, moved to lie within the patch."""
        size, low, high = np.array(self._box.shape), points.min(axis=0), points.max(axis=0) + 1
        side = LEAST_SHARE * np.exp(np.log(size * self._spacing).mean()) + SIDE_PER_DEPTH * depth
        half = np.clip(side / self._spacing + high - low, LEAST_VOXEL_SHARE * self._grid[0], size) / 2
        centre = np.clip((low + high) / 2, half, size - half)
        return region_around(centre, centre, half, self._box.shape)

    def _network_input(self, crop: Region) -> NetworkInput:
        pixels, missing = self._patch
        # A part of a box says where the object is not, but nothing of where it is.
        box = self._box if extent(crop) == self._box.shape else np.minimum(self._box[crop], 0)
        return NetworkInput(
            Patch(pixels[:, *crop], None if missing is None else missing[crop]), box, self._grid, self._network
        )

    def _fading(self, crop: Region) -> Array:
        """On the grid: 1 in the middle of the crop, falling to 0 at the sides that lie within the patch."""
        fading = np.ones((), np.float32)
        for span, size, cells in zip(crop, self._box.shape, self._grid, strict=True):
            place = (np.arange(cells, dtype=np.float32) + 0.5) / cells
            inside = np.minimum(place + (span.start == 0), 1 - place + (span.stop == size))
            fading = fading[..., None] * np.minimum(inside / FADING_SHARE, 1)
        return fading


def _margin(distance: Array, depth: float, against: Array) -> Array:
    """The nats by which the network must favour a change, at these distances from a stroke that is `depth` deep.

    It is more far from the stroke, and where the last answer was `against` by many nats. A click on the very boundary
    tells of little but its own voxel.
    """
    far = FAR_NATS * np.log1p(distance / (2 * depth))
    shallow = (SHALLOW_NATS + SHALLOW_FAR_NATS * distance / depth) / depth**2
    margin: Array = far + shallow + KEPT_SHARE * against.clip(0, MOST_KEPT_NATS) - TRUST_NATS
    return margin


def _distance(cells: Array, grid: tuple[int, ...], spacing: Array) -> Array:
    """From each cell of the grid to the nearest of `cells`."""
    if len(cells) == 1:
        axes = zip(np.indices(grid, sparse=True), cells[0], spacing, strict=True)
        return np.asarray(np.sqrt(sum((((axis - at) * step) ** 2).astype(np.float32) for axis, at, step in axes)))
    unmarked = np.ones(grid, bool)
    unmarked[tuple(cells.T)] = False
    return np.asarray(ndi.distance_transform_edt(unmarked, spacing), np.float32)
