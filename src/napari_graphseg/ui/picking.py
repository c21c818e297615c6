"""Finding the voxel under the cursor in the 3D view."""

from collections.abc import Sequence

import numpy as np
from napari.layers import Image

from ..grid import Array, Sliceable
from .source import level_data


def ray_through(position: Array, direction: Array, shape: Sequence[int]) -> Array:
    """The (n, ndim) points inside `shape` along a line of sight, half a voxel apart and the nearest first."""
    step = direction / np.abs(direction).max() / 2
    moving = np.abs(step) > 1e-9
    ends = (np.array([np.full(len(shape), -0.5), np.subtract(shape, 0.5)]) - position)[:, moving] / step[moving]
    points: Array = position + np.arange(ends.min(axis=0).max() + 0.5, ends.max(axis=0).min())[:, None] * step
    return points[((np.rint(points) >= 0) & (np.rint(points) < shape)).all(axis=1)]


def sample(data: Sliceable, points: Array) -> Array:
    """The values at `points`, reading only the box around them."""
    voxels = np.rint(points).astype(int).clip(0, np.subtract(data.shape[: points.shape[1]], 1))
    low, high = voxels.min(axis=0), voxels.max(axis=0) + 1
    values: Array = np.asarray(data[tuple(map(slice, low.tolist(), high.tolist()))])[tuple((voxels - low).T)]
    return values


def most_visible(channels: Sequence[Image], ray: Array) -> Array:
    """The point of `ray` that a projection shows: the middle of the brightest stretch, or of the darkest."""
    shown = [layer for layer in channels if layer.visible] or channels
    values = np.max([_prominence(layer, ray) for layer in shown], axis=0)
    return middle_of_first_run(ray, values == values.max())


def middle_of_first_run(ray: Array, hit: Array) -> Array:
    first = int(hit.argmax())
    length = int(np.append(hit[first:], False).argmin())
    point: Array = ray[first + (length - 1) // 2]
    return point


def _prominence(image: Image, ray: Array) -> Array:
    coarseness = image.downsample_factors[-1][: image.ndim]  # The 3D view shows the coarsest level.
    values = sample(level_data(image, -1), (ray + 0.5) / coarseness - 0.5).reshape(len(ray), -1).mean(axis=1)
    low, high = image.contrast_limits
    brightness = (values - low) / (high - low)
    return np.asarray(np.nan_to_num(1 - brightness if image.rendering == "minip" else brightness, nan=-np.inf))
