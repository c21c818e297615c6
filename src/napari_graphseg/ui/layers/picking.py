"""Finding the voxel under the cursor in the 3D view."""

import itertools
from collections.abc import Sequence

import numpy as np
from napari.layers import Image

from ...grid import Array, Sliceable
from .source import level_data

AIM_RINGS = 3
AIM_LOSS = 0.5  # The share of its prominence that a thing loses at the rim of the aim.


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


def rays_around(position: Array, direction: Array, sideways: Array, shape: Sequence[int]) -> list[tuple[Array, float]]:
    """Lines of sight within an ellipse whose half axes are the rows of `sideways`, each with how well it was aimed."""
    steps = np.linspace(-1, 1, 2 * AIM_RINGS + 1)
    offsets = [np.array(offset) for offset in itertools.product(steps, steps) if np.hypot(*offset) <= 1]
    rays = [(ray_through(position + o @ sideways, direction, shape), 1 - AIM_LOSS * float(o @ o)) for o in offsets]
    return [(ray, aim) for ray, aim in rays if len(ray)]


def most_visible(channels: Sequence[Image], rays: Sequence[tuple[Array, float]]) -> Array:
    """The point that a projection shows: the middle of the brightest stretch, or of the darkest, on the best ray."""
    shown = [layer for layer in channels if layer.visible] or channels
    points = np.concatenate([ray for ray, _ in rays])
    values = np.max([_prominence(layer, points) for layer in shown], axis=0)
    profiles = np.split(values, np.cumsum([len(ray) for ray, _ in rays])[:-1])
    best = int(np.argmax([aim * profile.max() for (_, aim), profile in zip(rays, profiles, strict=True)]))
    return middle_of_first_run(rays[best][0], profiles[best] == profiles[best].max())


def middle_of_first_run(ray: Array, hit: Array) -> Array:
    first = int(hit.argmax())
    length = int(np.append(hit[first:], False).argmin())
    point: Array = ray[first + (length - 1) // 2]
    return point


def _prominence(image: Image, ray: Array) -> Array:
    coarseness = image.downsample_factors[-1][: image.ndim]  # The 3D view shows the coarsest level.
    values = sample(level_data(image, -1), (ray + 0.5) / coarseness - 0.5).reshape(len(ray), -1).mean(axis=1)
    low, high = image.contrast_limits
    # Measured from the side of the background, so that a ray which lies mostly in the object still finds it.
    known = values[np.isfinite(values)]
    dark, usual, bright = np.percentile(known, (10, 50, 90)) if known.size else (0, 0, 0)
    if image.rendering in ("mip", "attenuated_mip"):
        excess = values - dark
    else:
        excess = bright - values if image.rendering == "minip" else np.abs(values - usual)
    return np.asarray(np.nan_to_num(excess / (high - low), nan=-np.inf))
