"""Places in an image that look like an example, at any turn and at a few sizes."""

from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy import ndimage as ndi

from ..grid import Array
from ..monitor import Monitor

LEAST_CORRELATION = 0.35
SCALES = 0.6, 0.78, 1.0, 1.3
TURNS = 12  # in the plane of the last two axes, for an example that is not round
ROUND_ABOVE = 0.8  # the overlap of a round example with itself after a quarter turn
SURROUNDINGS = 0.35  # of the example's radius
# Where a picture is fainter than this share of the example, its correlation counts for less.
FAINT_SHARE = 0.25


class Place(NamedTuple):
    """`size` is that of the box around the example as it matched there."""

    centre: Array
    size: Array
    correlation: float


def places_like(pixels: Array, example: Array, spacing: Array, monitor: Monitor) -> list[Place]:
    """The peaks of normalised correlation, the best first. `pixels` is (channels, *shape), and `example` a mask."""
    voxels = np.argwhere(example)
    middle = voxels.mean(axis=0)
    reach = np.abs(voxels - middle).max(axis=0) + 0.5
    reach[-2:] = np.linalg.norm((voxels - middle)[:, -2:] * spacing[-2:], axis=1).max() / spacing[-2:] + 0.5
    half = np.ceil(max(SCALES) * (1 + SURROUNDINGS) * reach).astype(int) + 1
    rim = max(SURROUNDINGS * (len(voxels) * spacing.prod()) ** (1 / example.ndim) * 0.6, 1.5)

    def posed(values: Array, scale: float, angle: float) -> Array:
        matrix = np.eye(example.ndim)
        matrix[-2:, -2:] = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
        matrix *= spacing / spacing[:, None] / scale
        offset, shape = middle - matrix @ half, tuple(2 * half + 1)
        turned: Array = ndi.affine_transform(values, matrix, offset, shape, np.float32, order=1, mode="nearest")
        return turned

    shape = example.astype(np.float32)
    upright, across = (posed(shape, 1, angle) > 0.5 for angle in (0, np.pi / 2))
    is_round = (upright & across).sum() >= ROUND_ABOVE * upright.sum()
    correlator = _Correlator(pixels, half)
    best, sizes = np.full(example.shape, -1, np.float32), []
    chosen = np.zeros(example.shape, np.uint8)
    for done, scale in enumerate(SCALES):
        for angle in np.linspace(0, 2 * np.pi, 1 if is_round else TURNS, endpoint=False):
            monitor.report("Looking for similar places", done / len(SCALES))
            if (mask := posed(shape, scale, angle) > 0.5).any():
                window = ndi.distance_transform_edt(~mask, spacing) <= scale * rim
                found = correlator(np.stack([posed(channel, scale, angle) for channel in pixels]), window)
                chosen[found > best] = len(sizes)
                np.maximum(best, found, out=best)
                sizes.append(np.ptp(np.argwhere(mask), axis=0) + 1)
    apart = 2 * np.maximum(np.rint(np.min(sizes, axis=0) / 2.5), 1).astype(int) + 1
    peaks = np.argwhere((best >= LEAST_CORRELATION) & (best == ndi.maximum_filter(best, apart)))
    places = [Place(peak, sizes[chosen[*peak]], float(best[*peak])) for peak in peaks]
    return sorted(places, key=lambda place: -place.correlation)


class _Correlator:
    """Keeps an image's Fourier transforms, for pictures that reach `half` from their middle."""

    def __init__(self, pixels: Array, half: Array) -> None:
        padded = np.pad(pixels, [(0, 0), *half[:, None].repeat(2, axis=1)], mode="symmetric")
        self._lengths = [fft.next_fast_len(size, real=True) for size in padded.shape[1:]]
        self._crop = (..., *map(slice, pixels.shape[1:]))
        self._values, self._squares = fft.rfftn(padded, self._lengths), fft.rfftn((padded**2).sum(0), self._lengths)

    def __call__(self, picture: Array, window: Array) -> Array:
        """The correlation with `picture` inside `window`, at each voxel."""
        count, axes = int(window.sum()), tuple(range(1, picture.ndim))
        centred = window * (picture - (picture * window).sum(axes, keepdims=True) / count)
        own = float(np.square(centred).sum()) + 1e-9
        pattern, weights = (fft.rfftn(a.astype(np.float32), self._lengths).conj() for a in (centred, window))
        product, sums, squares = (
            fft.irfftn(spectrum, self._lengths)[self._crop]
            for spectrum in ((self._values * pattern).sum(axis=0), self._values * weights, self._squares * weights)
        )
        spread = np.maximum(squares - np.square(sums).sum(axis=0) / count, 0) + FAINT_SHARE**2 * own
        correlation: Array = product * np.sqrt((1 + FAINT_SHARE**2) / (spread * own), dtype=np.float32)
        return correlation
