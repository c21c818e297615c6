"""What a project says of its image, which it recognises by its values, whatever file or data type holds them."""

import hashlib
import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ....grid import Array, Region, region_around, whole_region
from ....terms.volume import Volume
from .masks import Mask, clipped

if TYPE_CHECKING:
    from ...image import Image

Frame: TypeAlias = tuple[int, ...]  # An index on each time axis.

# Part of the file format.
WHOLE_UP_TO = 2**24  # voxels
SAMPLES, SAMPLE_SIDE = 8, {2: 128, 3: 32}


@dataclass(frozen=True)
class Scene:
    """What a solver was shown of one frame: the voxel's size, and the fingerprint of each channel, in their order.

    Where those only sample a large frame, `under` has the fingerprints of the values under the mask that was found.
    """

    spacing: tuple[float, ...]
    channels: tuple[str, ...]
    under: tuple[str, ...] = ()

    @classmethod
    def of(cls, pixels: Any, spacing: ArrayLike | None = None, channel_axis: int | None = None) -> "Scene":
        """Takes a `Segmenter`'s arguments. It reads up to 16 megavoxels, so keep it as long as the segmenter."""
        sizes = np.asarray(1 if spacing is None else spacing, float)
        ndim = len(pixels.shape) - (channel_axis is not None)
        return cls(tuple(np.broadcast_to(sizes, ndim).tolist()), fingerprint(pixels, channel_axis))


@dataclass(frozen=True)
class ImageInfo:
    """The image that a project annotates.

    Attributes:
        path: its file or folder; None if it has none.
        shape: of the spatial axes, at `level`.
        scene: its first frame, with all channels.
        frames: the length of each time axis.
        level: the level of its pyramid that is annotated.
        axes: a letter for each axis of the file, such as "TZYX". None leaves that to the file.
        unit, origin, direction: as in `Image`.
        more_files: files whose channels follow the image's own, as paths from the image's folder.
        ignored: the channels, counted from 0, that are measured but not segmented on.
        has_slice_step: whether the file or the annotator has stated the distance between slices.
    """

    path: Path | None
    shape: tuple[int, ...]
    scene: Scene
    frames: tuple[int, ...] = ()
    level: int = 0
    axes: str | None = None
    unit: str | None = None
    origin: dict[str, float] = field(default_factory=dict)
    direction: Array | None = field(default=None, compare=False)
    more_files: tuple[str, ...] = ()
    ignored: tuple[int, ...] = ()
    has_slice_step: bool = False

    def time_of(self, frame: Frame) -> int:
        """The frame's number, counted through all the time axes."""
        return int(np.ravel_multi_index(frame, self.frames, mode="clip")) if frame and self.frames else 0

    def frame_at(self, time: int) -> Frame:
        """The way back from `time_of`."""
        return tuple(map(int, np.unravel_index(time, self.frames)))

    @classmethod
    def of(cls, image: "Image", level: int = 0) -> "ImageInfo":
        """Of an image that is annotated at this level of its pyramid."""
        seen = (image, *image.coarser)[level]
        frames = (image.time_points,) if "T" in image.axes else ()
        geometry = image.unit, dict(seen.origin), image.direction
        info = cls(image.path, seen.spatial_shape, Scene.of(*seen.frame(0)), frames, level, image.axes, *geometry)
        return replace(info, has_slice_step="Z" in image.axes and not image.lacks_slice_step)


def fingerprint(pixels: Any, channel_axis: int | None = None) -> tuple[str, ...]:
    """A digest of each channel of one frame. Of a large frame, only a few blocks are read."""
    volume = Volume(pixels, None, channel_axis)
    return _digests(volume, map(volume.read, _sampled(volume.shape)))


def fingerprint_under(mask: Mask, pixels: Any, channel_axis: int | None = None) -> tuple[str, ...]:
    """A digest of each channel's values at the voxels of `mask`."""
    volume = Volume(pixels, None, channel_axis)

    def values(origin: tuple[int, ...]) -> Array:
        region, inside = clipped(origin, volume.shape)
        return volume.read(region)[:, mask.blocks[origin][inside]]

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
