"""Sorting voxels into bins of like colour."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..grid import Array
from ..monitor import Monitor

# Bins along each colour axis, by the number of axes. More channels are first reduced to three axes.
GRID_LEVELS = {1: 64, 2: 24, 3: 16}
FIT_SAMPLES = 4000
MIXTURE_BINS, SAMPLES_A_COMPONENT = 25, 2
LEAST_VARIANCE = 2e-4  # of a component, in squared ranges
BATCH = 20_000  # colours that a mixture scores at once
VOXELS_AT_ONCE = 2**19  # few enough for the cache, and not to hold the GIL for long


class Bins(NamedTuple):
    """Each voxel's bin, and the shape of the histogram. Neighbouring bins hold like colours if `ordered`."""

    of_voxel: Array
    shape: tuple[int, ...]
    ordered: bool = True

    def histogram(self, where: Array) -> Array:
        bins, is_counted, counts = self.of_voxel.ravel(), where.ravel(), np.zeros(math.prod(self.shape), np.int64)
        for start in range(0, bins.size, VOXELS_AT_ONCE):
            part = slice(start, start + VOXELS_AT_ONCE)
            counts += np.bincount(bins[part][is_counted[part]], minlength=len(counts))
        return counts


def colour_sample(pixels: Array, where: Array | None = None) -> Array:
    """Evenly spread colours, (samples, channels), of pixels of (channels, *extent)."""
    colours = pixels.reshape(len(pixels), -1)
    places = np.arange(colours.shape[1]) if where is None else np.flatnonzero(where)
    sample: Array = colours[:, places[:: max(1, len(places) // FIT_SAMPLES) | 1]].T.astype(float)
    return sample


def grid_bins(pixels: Array, levels_by_axes: dict[int, int] = GRID_LEVELS) -> Bins:
    """A regular grid over the robust range of normalised pixels."""
    axes = colour_axes(pixels)
    levels = levels_by_axes[len(axes)]
    index = np.zeros(pixels.shape[1:], np.int32)
    rows = max(1, VOXELS_AT_ONCE * len(index) // max(1, index.size))
    for start in range(0, len(index), rows):
        part = index[start : start + rows]
        for axis in axes[:, start : start + rows]:
            part *= levels
            part += (axis * levels).clip(0, levels - 1).astype(np.int32)
    return Bins(index, (levels,) * len(axes))


def fit_mixture(colours: Array, components: int) -> Any:
    """A Gaussian mixture of colours, (samples, channels), of which there must be one."""
    from sklearn.mixture import GaussianMixture  # slow to import

    count = max(1, min(components, len(np.unique(colours, axis=0)) // SAMPLES_A_COMPONENT))
    # The tolerance ends the fit long before `max_iter`, which would warn.
    mixture = GaussianMixture(count, tol=0.02, reg_covar=LEAST_VARIANCE, init_params="k-means++", random_state=0)
    return mixture.fit(np.repeat(colours, 2, axis=0) if len(colours) == 1 else colours)


def over_colours(function: Callable[[Array], Array], pixels: Array, monitor: Monitor) -> Array:
    """Apply a function of (samples, channels) to each voxel, a batch at a time."""
    colours, parts = pixels.reshape(len(pixels), -1).T, []
    for start in range(0, len(colours), BATCH):
        monitor.check()
        parts.append(function(colours[start : start + BATCH].astype(float)))
    return np.concatenate(parts).reshape(pixels.shape[1:])


def mixture_bins(pixels: Array, monitor: Monitor) -> Bins:
    """Each voxel's likeliest component in a mixture of all the colours (Vicente, 2011, §4.5)."""
    mixture = fit_mixture(colour_sample(pixels), MIXTURE_BINS)
    return Bins(over_colours(mixture.predict, pixels, monitor), (mixture.n_components,), ordered=False)


def colour_axes(pixels: Array) -> Array:
    """At most three axes of colour with a range of about 0 to 1. Grey that is stored as RGB is one axis."""
    if all(np.array_equal(channel, pixels[0]) for channel in pixels[1:]):
        return pixels[:1]
    if len(pixels) in GRID_LEVELS:
        return pixels
    sample = colour_sample(pixels)
    directions = np.linalg.eigh(np.atleast_2d(np.cov(sample.T, bias=True)))[1][:, :-4:-1].T
    low, high = np.quantile(sample @ directions.T, [0.005, 0.995], axis=0)
    # One scale for all axes, so that an axis of little but noise takes few bins.
    scale = max(float((high - low).max()), 1e-6)
    axes: Array = np.einsum("ac,c...->...a", (directions / scale).astype(np.float32), pixels) - (low / scale).astype(
        np.float32
    )
    return np.moveaxis(axes, -1, 0)
