"""The picture that is being annotated: image layers seen as frames of two or three spatial axes."""

import math
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from napari.layers import Image

from ...errors import InputError
from ...grid import Array, Region, Sliceable
from ...io.arrays.views import loaded
from ...io.project import Frame, FrameIndex
from .axes import Role
from .geometry import affine_of, coincide, unit_factors

LARGEST_PLANE = 2**26  # Pixels. napari loads a whole plane of a Labels layer to show it.


def default_level(image: Image) -> int:
    """The finest level of a pyramid whose planes napari can show as labels."""
    planes = [math.prod(map(int, shape[: image.ndim][-2:])) for shape in image.level_shapes]
    return next((level for level, size in enumerate(planes) if size <= LARGEST_PLANE), len(planes) - 1)


def could_be_channels(first: Image, second: Image) -> bool:
    shapes = [np.asarray(image.level_shapes)[:, : image.ndim] for image in (first, second)]
    return np.array_equal(shapes[0], shapes[1]) and coincide(first, second)


def split_with(image: Image, images: list[Image]) -> list[Image]:
    """The layers that are one picture with `image`: napari adds channels in a row, all but the first additive."""
    runs: list[list[Image]] = []
    for layer in images:
        if runs and layer.blending == "additive" and could_be_channels(runs[-1][0], layer):
            runs[-1].append(layer)
        else:
            runs.append([layer])
    return next(run for run in runs if image in run)


def level_data(image: Image, level: int) -> Any:
    return image.data[level] if image.multiscale else image.data


@dataclass(frozen=True)
class Source:
    """`layers` are channels of one shape, the first being the chosen image. `level` is the level of its pyramid.

    Those that are `ignored` are measured, but not segmented on.
    """

    layers: tuple[Image, ...]
    roles: tuple[Role, ...]
    level: int = 0
    ignored: frozenset[Image] = frozenset()

    @property
    def used(self) -> list[Image]:
        return [layer for layer in self.layers if layer not in self.ignored]

    @property
    def frames(self) -> tuple[int, ...]:
        """The length of each time axis."""
        return tuple(self.shape[axis] for axis in self.axes(Role.TIME))

    @property
    def image(self) -> Image:
        return self.layers[0]

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of a Labels layer over the image: all axes but the colours of RGB."""
        return tuple(level_data(self.image, self.level).shape[: self.image.ndim])

    @property
    def spatial_shape(self) -> tuple[int, ...]:
        return tuple(self.shape[axis] for axis in self.axes(Role.SPACE))

    @property
    def coarseness(self) -> Array:
        return np.asarray(self.image.downsample_factors[self.level][: self.image.ndim], float)

    @property
    def channel_count(self) -> int:
        return sum(map(self.channels_in, self.used))

    @property
    def spacing(self) -> tuple[float, ...]:
        """A voxel's size along each spatial axis, in the unit of the last one."""
        space, units = self.axes(Role.SPACE), self.image.units
        steps = affine_of(self.image)[0] * unit_factors(units, [units[space[-1]]] * len(units))
        return tuple((np.linalg.norm(steps, axis=1) * self.coarseness)[space].tolist())

    @property
    def full_spacing(self) -> Array:
        """`spacing` at the finest level."""
        spacing: Array = self.spacing / self.coarseness[self.axes(Role.SPACE)]
        return spacing

    def channels_in(self, layer: Image) -> int:
        return (3 if layer.rgb else 1) * math.prod(self.shape[axis] for axis in self.axes(Role.CHANNEL))

    def axes(self, role: Role) -> list[int]:
        return [axis for axis, found in enumerate(self.roles) if found is role]

    def check(self) -> None:
        """Raise `InputError` unless the axes make two or three dimensions of space."""
        if unknown := self.axes(Role.UNKNOWN):
            raise InputError(
                f"What is the axis of length {self.shape[unknown[0]]}: space, time or channel? Choose under Axes."
            )
        if (count := len(self.axes(Role.SPACE))) not in (2, 3):
            raise InputError(f"Two or three axes must be space, not {count}. Correct them below, under Axes.")

    def on_level(self, places: Array) -> Array:
        """The image's data coordinates as coordinates of this level."""
        found: Array = (places + 0.5) / self.coarseness - 0.5
        return found

    def in_full(self, voxels: Array) -> Array:
        """From this level's voxels, on the spatial axes, to those of the finest."""
        full: Array = (voxels + 0.5) * self.coarseness[self.axes(Role.SPACE)] - 0.5
        return full

    def in_space(self, places: Array) -> Array:
        return self.on_level(places)[..., self.axes(Role.SPACE)]

    def frames_of(self, places: Array) -> Array:
        return np.rint(self.on_level(places)[..., self.axes(Role.TIME)]).astype(int)

    def contains(self, places: Array) -> Array:
        voxels = np.rint(self.on_level(places))
        return np.asarray(((voxels >= 0) & (voxels < self.shape)).all(axis=-1))

    def key(self, frame: Frame, region: Region) -> Region:
        """The slices of a layer of `shape` that hold `region` of `frame`, on every channel."""
        key = [slice(0, size) for size in self.shape]
        for axis, index in zip(self.axes(Role.TIME), frame, strict=True):
            key[axis] = slice(index, index + 1)
        for axis, span in zip(self.axes(Role.SPACE), region, strict=True):
            key[axis] = span
        return tuple(key)

    def embed(self, frame: Frame, points: Array) -> Array:
        """Points of space with coordinates on all axes, once for each channel."""
        channels = self.axes(Role.CHANNEL)
        copies = list(np.ndindex(*(self.shape[axis] for axis in channels)))
        places = np.empty((len(copies), len(points), len(self.roles)), points.dtype)
        places[..., self.axes(Role.SPACE)] = points
        places[..., self.axes(Role.TIME)] = frame
        places[..., channels] = np.array(copies)[:, None]
        return places.reshape(-1, len(self.roles))

    def indices(self, frame: Frame, voxels: Array) -> tuple[Array, ...]:
        """As `key`, for a list of voxels."""
        return tuple(self.embed(frame, np.rint(voxels).astype(int).clip(0, np.subtract(self.spatial_shape, 1))).T)

    def spread(self, values: Array) -> Array:
        """An array over the spatial axes, with an axis of length one for each of the others."""
        return np.expand_dims(values, [axis for axis, role in enumerate(self.roles) if role is not Role.SPACE])

    def pixels(self, frame: Frame) -> "FrameView":
        arrays = [level_data(layer, self.level) for layer in self.used]
        return FrameView(self, frame, arrays, self.channel_count)

    def labels(self, frame: Frame, data: Sliceable) -> "FrameView":
        return FrameView(self, frame, [data], 1)


class FrameView:
    """One frame of some arrays, read only where it is sliced.

    With several `channels` they form the last axis. With one, it is the largest value over the channel axes.
    """

    def __init__(self, source: Source, frame: Frame, arrays: list[Any], channels: int) -> None:
        # Solves read this on another thread, so nothing is asked of a layer later.
        self._space, self._time = source.axes(Role.SPACE), source.axes(Role.TIME)
        self._key = source.key(frame, (slice(None),) * len(self._space))
        self._arrays = arrays
        self.channel_axis = len(self._space) if channels > 1 else None
        self.shape: tuple[int, ...] = (*source.spatial_shape, channels) if channels > 1 else source.spatial_shape
        self.dtype = np.result_type(*(array.dtype for array in arrays))

    def on(self, frame_index: FrameIndex) -> "FrameView":
        """The same arrays in another frame, or one slice of that as a picture with two axes of space."""
        view, key, indices = copy(self), list(self._key), dict(zip(self._time, frame_index.frame, strict=True))
        if (across := frame_index.axis) is not None:
            indices[self._space[across]] = frame_index.slice
            view._space = self._space[:across] + self._space[across + 1 :]
            view.shape = self.shape[:across] + self.shape[across + 1 :]
            view.channel_axis = self.channel_axis and self.channel_axis - 1
        for axis, index in indices.items():
            key[axis] = slice(index, index + 1)
        view._key = tuple(key)
        return view

    def __getitem__(self, region: Region) -> Array:
        crops = [self._read(array, region) for array in self._arrays]
        if self.channel_axis is None:
            return crops[0][..., 0] if crops[0].shape[-1] == 1 else np.asarray(crops[0].max(axis=-1))
        channels = region[-1] if len(region) > self.channel_axis else slice(None)
        return np.concatenate(crops, axis=-1)[..., channels]

    def _read(self, array: Any, region: Region) -> Array:
        key = list(self._key)
        for axis, span in zip(self._space, region, strict=False):
            key[axis] = span
        if len(array.shape) > len(key):
            key.append(slice(0, 3))  # The colours of RGB, without alpha.
        count = len(self._space)
        crop = np.moveaxis(loaded(array[tuple(key)]), self._space, range(count))
        return crop.reshape(*crop.shape[:count], math.prod(crop.shape[count:]))
