"""What the filament network is given, and what it answers. It looks for bright filaments; dark ones are inverted."""

import numpy as np

from ..grid import Array
from ..native import kernel

FEATURES = 3
# The answer's channels: the logits that a voxel is on a centreline and in a filament, and the logarithm of the radius
# in voxels. In a plane four logits follow, for filaments that run at 0, 45, 90 and 135 degrees from the x axis.
CENTRE, MASK, RADIUS, ORIENTATION = 0, 1, 2, slice(3, 7)
OUTPUTS = {2: 7, 3: 3}
OUTLIERS = 12  # voxels of a window that may be hot or dead without setting its scale
BACKGROUND_REACH = 8  # voxels


def features(window: Array) -> Array:
    """(FEATURES, *shape) for a window of finite values, whatever its gain and offset.

    The first is linear, which places the edges of clear filaments. The others are detail over the local background, in
    units of the window's detail and of the detail nearby, compressed so that faint filaments show beside clear ones.
    """
    sample = np.sort(window[..., ::3, ::3], axis=None)
    values = window - sample[sample.size // 2]
    sizes = np.abs(values).ravel()
    scale = np.partition(sizes, -OUTLIERS)[-OUTLIERS] or sizes.max() or 1
    values = (values.clip(-1.5 * scale, 1.5 * scale) / scale).astype(np.float32)
    detail = values - _local_mean(values)
    sizes = np.abs(detail)
    typical = sizes.mean() + np.float32(1e-3)
    units = typical, _local_mean(sizes) + typical / 16
    return np.stack([3 * values, *(detail / np.sqrt(unit * (unit + sizes)) for unit in units)])


def _local_mean(values: Array) -> Array:
    """Over a square in the last two axes. SciPy's filter would take half as long as the network."""
    planes = values.reshape(-1, *values.shape[-2:])
    for _ in range(2):
        planes = _average_rows(np.ascontiguousarray(planes.swapaxes(1, 2)), BACKGROUND_REACH)
    return planes.reshape(values.shape)


@kernel
def _average_rows(planes: Array, reach: int) -> Array:
    depth, height, width = planes.shape
    means, sums = np.empty_like(planes), np.zeros((height + 1, width))
    for z in range(depth):
        for y in range(height):
            for x in range(width):
                sums[y + 1, x] = sums[y, x] + planes[z, y, x]
        for y in range(height):
            first, stop = max(y - reach, 0), min(y + reach + 1, height)
            share = 1 / (stop - first)
            for x in range(width):
                means[z, y, x] = share * (sums[stop, x] - sums[first, x])
    return means
