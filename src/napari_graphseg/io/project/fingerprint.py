"""Recognising an image by its values, whatever file or data type holds them."""

import hashlib
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from ...grid import Array, Region, corners, extent, region_around, whole_region
from ...terms.volume import Volume
from .masks import Mask, block_at

# Part of the file format.
WHOLE_UP_TO = 2**24  # voxels
SAMPLES, SAMPLE_SIDE = 8, {2: 128, 3: 32}


def fingerprint(pixels: Any, channel_axis: int | None = None) -> tuple[str, ...]:
    """A digest of each channel of one frame. Of a large frame, only a few blocks are read."""
    volume = Volume(pixels, None, channel_axis)
    return _digests(volume, map(volume.read, _sampled(volume.shape)))


def fingerprint_under(mask: Mask, pixels: Any, channel_axis: int | None = None) -> tuple[str, ...]:
    """A digest of each channel's values at the voxels of `mask`."""
    volume = Volume(pixels, None, channel_axis)

    def values(origin: tuple[int, ...]) -> Array:
        region = region_around(*corners(block_at(origin)), 0, volume.shape)
        return volume.read(region)[:, mask.blocks[origin][whole_region(extent(region))]]

    return _digests(volume, map(values, sorted(mask.blocks)))


def are_alike(then: Iterable[str], now: Iterable[str]) -> bool:
    """Whether these are the fingerprints of one image, with perhaps fewer or more channels.

    One channel in common is too little, since it may be blank in both.
    """
    first, second = set(then), set(now)
    return first <= second or second <= first


def is_sampled(shape: tuple[int, ...]) -> bool:
    """Whether the fingerprint of such a frame leaves most of it unread."""
    return math.prod(shape) > WHOLE_UP_TO


def _digests(volume: Volume, parts: Iterable[Array]) -> tuple[str, ...]:
    digests = [hashlib.sha256(np.array(volume.shape, "<i8").tobytes()) for _ in range(volume.channels)]
    for part in parts:
        for digest, channel in zip(digests, part, strict=True):
            with np.errstate(over="ignore"):
                digest.update(np.ascontiguousarray(channel, "<f4").data)
    return tuple(digest.hexdigest()[:16] for digest in digests)


def _sampled(shape: tuple[int, ...]) -> list[Region]:
    if not is_sampled(shape):
        return [whole_region(shape)]
    starts = [np.multiply(shape, 2 * sample + 1) // (2 * SAMPLES) for sample in range(SAMPLES)]
    return [region_around(start, start + SAMPLE_SIDE[len(shape)], 0, shape) for start in starts]
