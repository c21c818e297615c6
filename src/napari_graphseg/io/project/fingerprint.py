"""Recognising an image by its values, whatever file or data type holds them."""

import hashlib
import math
from typing import Any

import numpy as np

from ...grid import Region, region_around, whole_region
from ...terms.volume import Volume

# Part of the file format.
WHOLE_UP_TO = 2**24  # voxels
SAMPLES, SAMPLE_SIDE = 8, {2: 128, 3: 32}


def fingerprint(pixels: Any, channel_axis: int | None = None) -> tuple[str, ...]:
    """A digest of each channel of one frame. Of a large frame, only a few blocks are read."""
    volume = Volume(pixels, None, channel_axis)
    digests = [hashlib.sha256(np.array(volume.shape, "<i8").tobytes()) for _ in range(volume.channels)]
    for region in _sampled(volume.shape):
        for digest, channel in zip(digests, volume.read(region), strict=True):
            with np.errstate(over="ignore"):
                digest.update(np.ascontiguousarray(channel, "<f4").data)
    return tuple(digest.hexdigest()[:16] for digest in digests)


def _sampled(shape: tuple[int, ...]) -> list[Region]:
    if math.prod(shape) <= WHOLE_UP_TO:
        return [whole_region(shape)]
    starts = [np.multiply(shape, 2 * sample + 1) // (2 * SAMPLES) for sample in range(SAMPLES)]
    return [region_around(start, start + SAMPLE_SIDE[len(shape)], 0, shape) for start in starts]
