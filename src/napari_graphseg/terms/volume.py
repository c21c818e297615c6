"""The user's image, read a region at a time."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..grid import Array, Region

MAX_CHANNELS = 128
MAX_ANISOTROPY = 1000
# The share of voxels at either end of a channel's range that may be outliers.
OUTLIER_SHARE = 0.005
RANGE_SAMPLES = 2**16
# Intensities are rounded to this many levels, so that gain and offset cannot change a mask through rounding errors.
LEVELS = 4096


class Patch(NamedTuple):
    """A region's intensities.

    Attributes:
        pixels: float32, (channels, *extent). Each channel's robust range is 0 to 1, and outliers are clipped.
        missing: where a channel was NaN or infinite, and now holds its median; None if nowhere.
    """

    pixels: Array
    missing: Array | None


class Volume:
    """An image with two or three spatial axes and any number of channels. It may be lazy.

    Attributes:
        shape: the spatial shape.
        spacing: the voxel's size along each spatial axis, relative to the finest.
        finest: the size along the finest axis, in the caller's unit.
    """

    def __init__(self, image: Any, spacing: ArrayLike | None = None, channel_axis: int | None = None) -> None:
        self._image = image if hasattr(image, "shape") and hasattr(image, "dtype") else np.asarray(image)
        shape = [int(size) for size in self._image.shape]
        if np.dtype(self._image.dtype).kind not in "biuf":
            raise InputError(f"The image holds {self._image.dtype}; give it as integers or real numbers.")
        if channel_axis is not None and channel_axis not in range(-len(shape), len(shape)):
            raise InputError(f"channel_axis={channel_axis!r} is not an axis of an image of shape {tuple(shape)}.")
        self._channel_axis = None if channel_axis is None else int(channel_axis) % len(shape)
        self.channels = 1 if self._channel_axis is None else shape.pop(self._channel_axis)
        self.shape, self.ndim = tuple(shape), len(shape)
        if self.ndim not in (2, 3):
            raise InputError(
                f"The image has {self.ndim} spatial axes, of shape {self.shape}, and must have 2 or 3. "
                "Pick one time point, and give channel_axis only for an axis of channels."
            )
        if 0 in self.shape or not 0 < self.channels <= MAX_CHANNELS:
            raise InputError(
                f"The image has shape {self.shape} and {self.channels} channels. It must hold voxels, "
                f"and 1 to {MAX_CHANNELS} channels: check channel_axis."
            )
        sizes = _voxel_size(spacing, self.ndim)
        self.finest = float(sizes.min())
        # Rounded, so that the same shape of voxel in another unit gives the same mask.
        self.spacing: Array = (sizes / self.finest).round(6)

    def read(self, region: Region) -> Array:
        """The stored values in `region`, whose slices may have steps, as (channels, *extent)."""
        if self._channel_axis is None:
            return np.asarray(self._image[region])[None]
        key = (*region[: self._channel_axis], slice(None), *region[self._channel_axis :])
        return np.moveaxis(np.asarray(self._image[key]), self._channel_axis, 0)

    def patch(self, region: Region, outlier_share: float = OUTLIER_SHARE) -> Patch:
        return normalise(self.read(region), outlier_share)


def normalise(values: Array, outlier_share: float = OUTLIER_SHARE) -> Patch:
    """Bring stored values, (channels, *extent), to a scale that does not depend on gain, offset or outliers."""
    pixels, missing = np.empty(values.shape, np.float32), None
    for channel, scaled in zip(values, pixels, strict=True):
        finite = np.isfinite(channel) if channel.dtype.kind == "f" else None
        low, median, high = _robust_range(channel, finite, outlier_share)
        if finite is not None and not finite.all():
            channel = np.where(finite, channel, median)
            missing = ~finite if missing is None else missing | ~finite
        if channel.dtype.kind == "u" and channel.itemsize <= 2 and channel.size > 4 * 256**channel.itemsize:
            np.take(_rescale(np.arange(256**channel.itemsize), low, high), channel, out=scaled, mode="clip")
        else:
            scaled[...] = _rescale(channel, low, high)
    return Patch(pixels, missing)


def _rescale(values: Array, low: float, high: float) -> Array:
    levels: Array = np.subtract(values, low, dtype=float)
    with np.errstate(over="ignore"):
        levels /= (high - low) or 1.0
    np.clip(levels, -0.5, 1.5, out=levels)
    levels *= LEVELS
    levels += 0.4871  # not a half: integer images would land on exact ties
    return np.floor(levels, out=levels).astype(np.float32) / np.float32(LEVELS)


def _robust_range(channel: Array, finite: Array | None, outlier_share: float) -> tuple[float, float, float]:
    """The low end, the median and the high end."""
    thinned = (slice(None, None, math.ceil((channel.size / RANGE_SAMPLES) ** (1 / channel.ndim))),) * channel.ndim
    sample = np.sort(channel[thinned] if finite is None else channel[thinned][finite[thinned]], axis=None)
    if not sample.size:
        return 0.0, 0.0, 0.0
    skipped = min(math.ceil(outlier_share * sample.size), sample.size // 20)
    low, median, high = (float(sample[place]) for place in (skipped, sample.size // 2, -1 - skipped))
    if low == high:
        # The object itself is rarer than outliers are.
        values = channel if finite is None else channel[finite]
        low, high = float(values.min()), float(values.max())
    return low, median, high


def _voxel_size(spacing: ArrayLike | None, ndim: int) -> Array:
    try:
        sizes = np.broadcast_to(np.asarray(1.0 if spacing is None else spacing, dtype=float), ndim)
    except (TypeError, ValueError) as error:
        raise InputError(f"spacing must be {ndim} numbers, one for each spatial axis, not {spacing!r}.") from error
    if not (np.isfinite(sizes).all() and sizes.min() > 0 and sizes.max() <= MAX_ANISOTROPY * sizes.min()):
        raise InputError(
            f"spacing must be positive, and differ between axes by a factor of at most {MAX_ANISOTROPY}, "
            f"not {sizes.tolist()}. Give every axis in the same unit."
        )
    return sizes
