"""The user's image, read a region at a time."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage as ndi

from ..errors import InputError
from ..grid import Array, Region

MAX_CHANNELS = 128
MAX_ANISOTROPY = 1000
# The share of voxels at either end of a channel's range that may be outliers.
OUTLIER_SHARE = 0.005
RANGE_SAMPLES = 2**16
# Intensities are rounded to this many levels, so that gain and offset cannot change a mask through rounding errors.
LEVELS = 4096
# A flat area counts as padding if it lies this many times the range of the other values beyond them.
PADDING_GAP = 2.0
# Padding outside these values marks where nothing was measured, as CT's -2000 and -3024 or a float's extremes do.
# Inside them it may be air, a masked background or a saturated object.
MEASURED = -2000, 1e15


class Patch(NamedTuple):
    """A region's intensities.

    Attributes:
        pixels: float32, (channels, *extent). Each channel's robust range is 0 to 1, and outliers are clipped.
        missing: where a channel was NaN, infinite or a fill value, and now holds its median; None if nowhere.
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
        channel, known, sample = _without_padding(channel)
        low, median, high = _robust_range(channel, known, sample, outlier_share)
        if known is not None and not known.all():
            channel = np.where(known, channel, median)
            missing = ~known if missing is None else missing | ~known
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


def _without_padding(channel: Array) -> tuple[Array, Array | None, Array]:
    """The channel, where it has values (None for everywhere), and their sample. Padding would swamp all contrast.

    A fill value becomes missing, unless it surrounds the rest and so is all the background there is. Any other
    padding stays the darkest or brightest, but is brought near.
    """
    known = np.isfinite(channel) if channel.dtype.kind == "f" else None
    sample = _sorted_sample(channel, known)
    for end in (0, -1):
        if not sample.size or np.count_nonzero(sample == sample[end]) <= max(1, OUTLIER_SHARE * sample.size):
            continue
        value, is_flat = float(sample[end]), channel == sample[end]
        is_fill = not MEASURED[0] < value < MEASURED[1]
        # Resampling leaves a ramp beside the fill.
        is_rest = ~(ndi.maximum_filter(is_flat, 3) if is_fill else is_flat) & (known is None or known)
        low, _, high = _robust_range(channel, is_rest, _sorted_sample(channel, is_rest), OUTLIER_SHARE)
        floor, ceiling = low - PADDING_GAP * (high - low), high + PADDING_GAP * (high - low)
        if low == high or floor <= value <= ceiling:
            continue
        if is_fill and not is_flat[np.ix_(*[(0, -1)] * channel.ndim)].all():
            is_beyond = channel > np.float64(ceiling) if end else channel < np.float64(floor)
            known = ~is_beyond & (known is None or known)
        else:
            channel = (np.minimum if end else np.maximum)(channel, ceiling if end else floor, dtype=float)
        sample = _sorted_sample(channel, known)
    return channel, known, sample


def _sorted_sample(channel: Array, where: Array | None) -> Array:
    steps = (slice(None, None, math.ceil((channel.size / RANGE_SAMPLES) ** (1 / channel.ndim))),) * channel.ndim
    return np.sort(channel[steps] if where is None else channel[steps][where[steps]], axis=None)


def _robust_range(
    channel: Array, where: Array | None, sample: Array, outlier_share: float
) -> tuple[float, float, float]:
    """The low end, the median and the high end of the values in `where`, of which `sample` is the sorted sample."""
    if not sample.size:
        return 0.0, 0.0, 0.0
    skipped = min(math.ceil(outlier_share * sample.size), sample.size // 20)
    low, median, high = (float(sample[place]) for place in (skipped, sample.size // 2, -1 - skipped))
    if low == high:
        # The object itself is rarer than outliers are.
        values = channel if where is None else channel[where]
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
