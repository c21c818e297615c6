"""Places in an image that look like an example, at any turn and at a few sizes."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi

from ..grid import Array
from ..monitor import Monitor
from .correlation import Correlator

LEAST_CORRELATION = 0.35
SCALES = 0.6, 0.78, 1.0, 1.3
TURNS = 12  # in the plane of the last two axes, for an example that is not round
ROUND_ABOVE = 0.8  # the overlap of a round example with itself after a quarter turn
SURROUNDINGS = 0.35  # of the example's radius
FAINT_SHARE = 0.25  # of the example's contrast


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
    half = np.minimum(np.ceil(max(SCALES) * (1 + SURROUNDINGS) * reach).astype(int) + 1, example.shape)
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
    correlator = Correlator(np.pad(pixels, [(0, 0), *zip(half, half, strict=True)], "symmetric"), FAINT_SHARE)
    best, sizes = np.full(example.shape, -1, np.float32), list[Array]()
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
