"""What the network is shown: a view of the image and the prompts on a small fixed grid."""

from typing import NamedTuple

import numpy as np

from ..grid import Array
from .resample import spread

GRID = {2: (80, 80), 3: (32, 32, 32)}
MARGIN = {2: 0.14, 3: 0.1}  # of the box's size, seen on each side of it
CLICK_RADIUS = {2: 1.6, 3: 1.1}  # cells
BINS = (24, 7, 7)  # along the three leading principal components
FEATURES = 10  # four of looks, the box, two of seeds, the last answer, and two that compare colours with it


class Picture(NamedTuple):
    """A view on the grid, free of its gain, offset and channel count."""

    looks: Array  # (4, *grid): the rank of the first principal component, then the three leading ones
    bins: Array  # (*grid): a flat index into BINS


def describe(channels: Array) -> Picture:
    """`channels` is (n, *grid) and finite."""
    grid = channels.shape[1:]
    flat = channels.reshape(len(channels), -1)
    low, middle, high = _quantiles(flat, (0.01, 0.5, 0.99))[..., None]
    flat = np.clip(
        (flat - middle) / np.where(high > low, high - low, np.maximum(np.ptp(flat, axis=1)[:, None], 1e-30)), -1.5, 1.5
    )
    components = np.zeros((3, flat.shape[1]), np.float32)
    components[: len(flat)] = flat if len(flat) == 1 else _principal_components(flat)
    ordered = np.sort(components[0])
    rank = np.interp(
        components[0],
        ordered[np.linspace(0, len(ordered) - 1, 49).astype(int)] + np.arange(49) * 1e-6,
        np.linspace(0, 1, 49),
    )
    scale = max(float(components[0].std()), 1e-3)
    hues = np.tanh(components[1:] / (1.5 * components[1:].std(axis=1, keepdims=True) + 0.1 * scale))
    looks = np.stack([3.4 * (rank - 0.5), components[0] / scale, *(1.5 * hues)]).astype(np.float32)
    cells = [np.minimum((x * n).astype(np.intp), n - 1) for x, n in zip((rank, *(hues + 1) / 2), BINS, strict=True)]
    return Picture(looks.reshape(4, *grid), np.ravel_multi_index(cells, BINS).astype(np.int16).reshape(grid))


def _quantiles(rows: Array, shares: tuple[float, ...]) -> Array:
    return np.sort(rows, axis=1)[:, [int(share * (rows.shape[1] - 1)) for share in shares]].T


def _principal_components(flat: Array) -> Array:
    centred = flat - flat.mean(axis=1, keepdims=True)
    axes = np.linalg.eigh(np.einsum("in,jn->ij", centred, centred, dtype=float))[1][:, ::-1][:, :3]
    axes = axes * np.where(axes.sum(axis=0) < 0, -1, 1)
    components: Array = np.einsum("ck,cn->kn", axes.astype(np.float32), flat)
    return components


def first_guess(box: Array, clicks: Array) -> Array:
    """Where to look for the object's colours before there is a mask: mid-box, or else at the clicks."""
    inside = (box > 0.5).astype(np.float32)
    if not inside.any():
        return clicks
    depth = spread(inside, box.shape[0] / 6)
    guess: Array = inside * (depth / depth.max()) ** 3
    return guess


def inputs(picture: Picture, box: Array, seeds: Array, previous: Array | None) -> Array:
    """The network's input, (FEATURES, *grid).

    `box` is 1 inside the box, -1 outside it and 0 where nothing is known. `seeds` is (2, *grid), true in the
    cells with background and with object seeds. `previous` is the last probability of object, if any.
    """
    result = np.zeros((FEATURES, *box.shape), np.float32)
    result[:4], result[4] = picture.looks, box
    for label, marked in enumerate(seeds):
        if marked.any():
            result[5 + label] = 3 * np.minimum(spread(marked, CLICK_RADIUS[box.ndim]), 1)
    if previous is None:
        weight = first_guess(box, result[6] / 3)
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
