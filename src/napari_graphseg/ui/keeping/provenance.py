"""The annotated image as files see it: its path, its geometry, and what a project says about it."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from napari import layers

from ...errors import InputError
from ...grid import Array, Region
from ...io.image import SPACE, Image
from ...io.project import ImageInfo, Scene
from ..layers.axes import Role
from ..layers.placing import FILE, image_of
from ..layers.source import Frame, Source


def file_of(layer: layers.Image) -> Path | None:
    named = layer.metadata[FILE].path if FILE in layer.metadata else layer.source.path
    return Path(named).absolute() if named and Path(named).exists() else None


def frames_in(source: Source) -> tuple[int, ...]:
    return tuple(source.shape[axis] for axis in source.axes(Role.TIME))


def level_image(source: Source) -> Image:
    """The geometry of the level that is annotated. Its voxels are not the image's."""
    whole = image_of(source.image)
    if not source.level:
        return whole
    coarseness = dict(zip(whole.axes, source.coarseness.tolist(), strict=False))
    corner = whole.affine[:3] @ [*((coarseness.get(letter, 1) - 1) / 2 for letter in SPACE), 1]
    return replace(
        whole,
        data=np.broadcast_to(0, (*source.shape, *whole.data.shape[len(source.shape) :])),
        spacing={**whole.spacing, **{letter: whole.step(letter) * coarseness[letter] for letter in whole.spatial_axes}},
        origin=dict(zip(SPACE, corner.tolist(), strict=True)),
        coarser=(),
        header={},
    )


def measured_image(source: Source) -> Image:
    """The image with the channels that are in use. Only the level that is annotated can be read."""
    whole, has_time = image_of(source.image), frames_in(source) > (1,)
    data, axes = _Frames(source, has_time), "T" * has_time + whole.spatial_axes + "C"
    level = replace(level_image(source), data=data, axes=axes, coarser=())
    return replace(whole, data=data, axes=axes, coarser=(level,) * source.level)


class _Frames:
    """Time if there is any, space, and then the channels of all layers, read only where it is sliced."""

    def __init__(self, source: Source, has_time: bool) -> None:
        self._source, self._has_time = source, has_time
        self.shape = (*frames_in(source) * has_time, *source.spatial_shape, source.channel_count)
        self.dtype = source.pixels((0,) * len(frames_in(source))).dtype

    def __getitem__(self, key: Region) -> Array:
        times = range(self.shape[0])[key[0]] if self._has_time else [0]
        frames = [self._source.pixels((time,) * len(frames_in(self._source))) for time in times]
        crops = [pixels[key[self._has_time :]] for pixels in frames]
        stack = np.stack(crops) if self._has_time else crops[0]
        return stack if self.shape[-1] > 1 else stack[..., None]


def scene_of(source: Source, frame: Frame) -> Scene:
    pixels = source.pixels(frame)
    return Scene.of(pixels, source.spacing, pixels.channel_axis)


def info_of(source: Source, first_scene: Scene) -> ImageInfo:
    info = ImageInfo(file_of(source.image), source.spatial_shape, first_scene, frames_in(source), source.level)
    try:
        level = level_image(source)
    except InputError:  # No file has such axes.
        return info
    axes = None
    if (file := source.image.metadata.get(FILE)) is not None:
        axes = level.axes
        if "C" in file.axes and "C" not in axes and len(axes) < len(file.axes):  # Its channels became layers.
            axes = axes[: file.axes.index("C")] + "C" + axes[file.axes.index("C") :]
        axes = axes if len(axes) == len(file.axes) else None
    return replace(info, axes=axes, unit=level.unit, origin=dict(level.origin), direction=level.direction)
