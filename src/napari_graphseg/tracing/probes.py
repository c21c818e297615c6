"""How much a voxel looks like the middle of a filament that runs in a given direction.

A probe compares the mean along a short line through the voxel with the means along parallel lines on either side.
The side that differs less limits the score, so a step edge, which differs on one side only, scores nothing.

Arrays here always have three axes; a plane's first has length one.
"""

import functools
from typing import NamedTuple

import numpy as np

from ..grid import Array, neighbour_offsets
from ..native import kernel, pointers, step

TAPS_A_LINE = {2: 7, 3: 3}
# Half a line's length is this many voxels plus a share of the flank. Noise needs longer lines in a plane.
LINE_BASE = {2: 2.0, 3: 0.0}
LINE_SHARE = 0.5
# The contrast is at most this many times that of the weaker side. In a volume, a side line often hits a branch.
WEAKER_SIDE = {2: 1.0, 3: 2.5}
# A wider probe's contrast is divided by its width to this power, or it would see a filament beside every bright one.
WIDTH_PENALTY = 0.75


class Probes(NamedTuple):
    """Probes of several widths.

    Attributes:
        taps: (widths, directions, lines, taps, 3) voxel offsets, or without the last axis once flat. Line 0 is the
            middle, and the others come in opposite pairs.
        gains: (widths,)
    """

    taps: Array
    gains: Array
    weaker_side: float

    @property
    def reach(self) -> Array:
        reach: Array = np.abs(self.taps).reshape(-1, 3).max(axis=0)
        return reach

    def flat(self, shape: tuple[int, ...]) -> "Probes":
        """With taps as flat offsets in an array of this shape."""
        return self._replace(taps=self.taps @ np.array([shape[1] * shape[2], shape[2], 1]))


def in_3d(values: Array, fill: float = 0) -> Array:
    """Points, sizes or offsets of a plane, with a first coordinate added. Those of a volume stay as they are."""
    values = np.asarray(values)
    added = np.full((*values.shape[:-1], 3 - values.shape[-1]), fill, values.dtype)
    return np.concatenate([added, values], axis=-1)


def directions(ndim: int) -> Array:
    """The steps that a route can take, without their opposites. Knight's moves refine the angles in a plane."""
    return np.array(neighbour_offsets(ndim, ndim) + ([(1, 2), (2, 1), (1, -2), (2, -1)] if ndim == 2 else []))


@functools.lru_cache
def make_probes(flanks: tuple[float, ...], spacing: tuple[float, ...]) -> Probes:
    """Probes whose side lines lie each of `flanks` finest voxels from the middle."""
    ndim = len(spacing)
    along = _unit(directions(ndim) * spacing)
    if ndim == 2:
        across = (along[:, ::-1] * (1, -1))[:, None]
    else:
        level = _unit(np.cross(along, np.where(np.abs(along[:, :1]) > 0.999, (0, 1, 0), (1, 0, 0))))
        across = np.stack([level, np.cross(along, level)], axis=1)
    pairs = np.stack([across, -across], axis=2).reshape(len(along), -1, ndim)
    sides = np.concatenate([np.zeros((len(along), 1, ndim)), pairs], axis=1) / spacing
    taps = []
    for flank in flanks:
        half = LINE_BASE[ndim] + LINE_SHARE * flank
        line = np.linspace(-half, half, TAPS_A_LINE[ndim])[:, None] * along[:, None, None] / spacing
        # Between thick slices, a side line must still leave the middle's voxel.
        longest = np.abs(flank * sides).max(axis=-1, keepdims=True).clip(1e-9, 1)
        taps.append(np.rint(line + (flank * sides / longest)[:, :, None]))
    gains = (np.array(flanks) / flanks[0]) ** -WIDTH_PENALTY
    return Probes(in_3d(np.array(taps, np.int64)), gains, WEAKER_SIDE[ndim])


def _unit(vectors: Array) -> Array:
    unit: Array = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
    return unit


@step
def _line_sum(pixels: Array, voxel: int, taps: Array, first: int, count: int) -> float:
    total = np.float32(0)
    for tap in range(first, first + count):
        total += pixels[voxel + taps[tap]]
    return float(total)


@step
def contrast_at(pixels: Array, voxel: int, probes: Probes, width: int, direction: int) -> tuple[float, float]:
    """What one flat probe sees of a bright filament and of a dark one. `pixels` is a pointer."""
    _, count_of_directions, lines, count = probes.taps.shape
    taps, first = pointers(probes.taps), (width * count_of_directions + direction) * lines * count
    middle = _line_sum(pixels, voxel, taps, first, count)
    bright = dark = 0.0
    for line in range(1, lines, 2):
        left = _line_sum(pixels, voxel, taps, first + line * count, count)
        right = _line_sum(pixels, voxel, taps, first + (line + 1) * count, count)
        high, low = max(left, right), min(left, right)
        bright += min(middle - 0.5 * (high + low), probes.weaker_side * (middle - high))
        dark += min(0.5 * (high + low) - middle, probes.weaker_side * (low - middle))
    scale = probes.gains[width] / (count * (lines // 2))
    return bright * scale, dark * scale


@kernel
def _best_contrasts(pixels: Array, voxels: Array, probes: Probes, best: Array) -> None:
    for index, voxel in enumerate(voxels):
        for width in range(probes.taps.shape[0]):
            for direction in range(probes.taps.shape[1]):
                bright, dark = contrast_at(pointers(pixels), voxel, probes, width, direction)
                best[0, width, index] = max(best[0, width, index], bright)
                best[1, width, index] = max(best[1, width, index], dark)


def best_contrasts(pixels: Array, voxels: Array, probes: Probes) -> Array:
    """(bright or dark, widths, voxels) in the best direction, at voxels `probes.reach` or more from the rim."""
    best = np.zeros((2, len(probes.taps), len(voxels)))
    _best_contrasts(
        pixels.ravel(), np.ravel_multi_index(tuple(voxels.T), pixels.shape), probes.flat(pixels.shape), best
    )
    return best
