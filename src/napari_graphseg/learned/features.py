"""What the network is shown: a view of the image and the prompts on a small fixed grid."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..grid import Array
from .resample import spread

GRID = {2: (80, 80), 3: (32, 32, 32)}
MARGIN = {2: 0.14, 3: 0.1}  # of the box's size, seen on each side of it
CLICK_RADIUS = {2: 1.6, 3: 1.1}  # cells
BINS = (24, 7, 7)  # along the three leading principal components
FEATURES = 10  # four of looks, the box, two of seeds, the last answer, and two that compare colours with it


class ImageFeatures(NamedTuple):
    """A view on the grid, free of its gain, offset and channel count."""

    looks: Array  # (4, *grid): the rank of the first principal component, then the three leading ones
    bins: Array  # (*grid): a flat index into BINS


def describe(channels: Array) -> ImageFeatures:
    """`channels` is (n, *grid) and finite."""
    grid = channels.shape[1:]
    flat = _standardised(channels.reshape(len(channels), -1))
    components = np.zeros((3, flat.shape[1]), np.float32)
    components[: len(flat)] = flat if len(flat) == 1 else _principal_components(flat)
    rank = _rank(components[0])
    scale = max(float(components[0].std()), 1e-3)
    hues = np.tanh(components[1:] / (1.5 * components[1:].std(axis=1, keepdims=True) + 0.1 * scale))
    looks = np.stack([3.4 * (rank - 0.5), components[0] / scale, *(1.5 * hues)]).astype(np.float32)
    cells = [np.minimum((x * n).astype(np.intp), n - 1) for x, n in zip((rank, *(hues + 1) / 2), BINS, strict=True)]
    return ImageFeatures(looks.reshape(4, *grid), np.ravel_multi_index(cells, BINS).astype(np.int16).reshape(grid))


def _quantiles(values: Array, shares: ArrayLike) -> Array:
    """Along the last axis. Sorting is quicker than np.quantile on arrays this small."""
    return np.sort(values)[..., np.multiply(shares, values.shape[-1] - 1).astype(int)]


def _standardised(rows: Array) -> Array:
    """Each row about its median, in units of its robust range or, where that is mere rounding, of its full range."""
    least, low, middle, high, most = _quantiles(rows, (0, 0.01, 0.5, 0.99, 1)).T[..., None]
    unit = np.where(high - low > 1e-4 * (most - least), high - low, np.maximum(most - least, 1e-30))
    scaled: Array = np.clip((rows - middle) / unit, -1.5, 1.5)
    return scaled


def _rank(values: Array) -> Array:
    """From 0 to 1. The knots are kept apart, so that rounding errors on a plateau do not become contrast."""
    shares = np.linspace(0, 1, 49)
    return np.asarray(np.interp(values, _quantiles(values, shares) + 48e-6 * shares, shares))


def _principal_components(flat: Array) -> Array:
    centred = flat - flat.mean(axis=1, keepdims=True)
    axes = np.linalg.eigh(np.einsum("in,jn->ij", centred, centred, dtype=float))[1][:, ::-1][:, :3]
    axes = axes * np.where(axes.sum(axis=0) < 0, -1, 1)
    components: Array = np.einsum("ck,cn->kn", axes.astype(np.float32), flat)
    return components


def _first_guess(box: Array, clicks: Array) -> Array:
    """Where to look for the object's colours before there is a mask: mid-box, or else at the clicks."""
    inside = (box > 0.5).astype(np.float32)
    if not inside.any():
        return clicks
    depth = spread(inside, box.shape[0] / 6)
    guess: Array = inside * (depth / depth.max()) ** 3
    return guess


def inputs(picture: ImageFeatures, box: Array, seeds: Array, previous: Array | None) -> Array:
    """The network's input, (FEATURES, *grid).

    `box` is 1 inside the box, -1 outside it and 0 where nothing is known. `seeds` is (2, *grid), true in the
    cells with background and with object seeds. `previous` is the last probability of object, if any.
    """
    # The weights were fitted to exactly these features: any change here needs new training.
    result = np.zeros((FEATURES, *box.shape), np.float32)
    result[:4], result[4] = picture.looks, box
    for label, marked in enumerate(seeds):
        if marked.any():
            result[5 + label] = 3 * np.minimum(spread(marked, CLICK_RADIUS[box.ndim]), 1)
    if previous is None:
        weight = _first_guess(box, result[6] / 3)
        other = np.where(box > 0.5, 0.15, 1) * (1 - weight)
    else:
        weight, other = previous, 1 - previous
        result[7] = 2 * previous - 1
    bins = picture.bins.ravel().astype(np.intp)
    inside, outside = _histogram(bins, weight), _histogram(bins, other)
    result[8] = (0.6 * np.log(inside / outside).clip(-4, 4)).ravel()[bins].reshape(box.shape)
    result[9] = _deviation(picture.looks[1], weight)
    return result


def _histogram(bins: Array, weight: Array) -> Array:
    counts = spread(np.bincount(bins, weight.ravel(), int(np.prod(BINS))).reshape(BINS), 0.6)
    return counts / (float(counts.sum()) + 1e-6) + 1e-4


def _deviation(brightness: Array, weight: Array) -> Array:
    """Brightness in units of the object's own spread, which shows faint organs beside air and bone."""
    values, weights = brightness.ravel()[::7], weight.ravel()[::7]
    order = np.argsort(values, kind="stable")
    total = np.cumsum(weights[order] + 1e-9, dtype=float)
    low, middle, high = values[order[np.searchsorted(total, total[-1] * np.array([0.25, 0.5, 0.75]))]]
    deviation = (brightness - middle) / (2 * (high - low) + 0.02)
    bounded: Array = 2 * deviation / (1 + np.abs(deviation))
    return bounded
