"""The voxels that a project annotates: one image, or several files as its channels."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from ...grid import Array
from ..arrays.views import reshaped, view
from ..image import Frame as Pixels
from ..image import Image
from ..placement import placed_like
from ..reading import read_image
from .records.image import Frame, ImageInfo, Scene, fingerprint, fingerprint_under, is_sampled
from .records.masks import Mask


class Case:
    """`image` has every level and channel, and `level` is the one that is annotated."""

    def __init__(self, image: Image, info: ImageInfo) -> None:
        if info.level > len(image.coarser):
            raise InputError(f"The project was made on level {info.level} of a pyramid, which {image.name} lacks.")
        self.image, self.level, self._ignored = image, (image, *image.coarser)[info.level], info.ignored
        self._time_of = info.time_of
        self._fingerprints: dict[int, tuple[str, ...]] = {}
        self._under: dict[tuple[int, str], tuple[str, ...]] = {}  # By time point and the mask's digest.
        if self.level.spatial_shape != info.shape:
            raise InputError(f"The project was made on a shape of {info.shape}, not {self.level.spatial_shape}.")

    def pixels(self, frame: Frame, channels: Sequence[int] | None = None) -> Pixels:
        """What a solver is given: these channels, or else those that are not ignored."""
        whole = self.level.frame(self._time_of(frame))
        every = range(1 if whole.channel_axis is None else whole.pixels.shape[-1])
        chosen = [channel for channel in every if channel not in self._ignored] if channels is None else [*channels]
        return whole if chosen in ([], list(every)) else whole._replace(pixels=_Channels(whole.pixels, chosen))

    def fingerprints(self, frame: Frame) -> tuple[str, ...]:
        """Of every channel."""
        if (time := self._time_of(frame)) not in self._fingerprints:
            pixels, _, channel_axis = self.level.frame(time)
            self._fingerprints[time] = fingerprint(pixels, channel_axis)
        return self._fingerprints[time]

    def scene(self, frame: Frame) -> Scene:
        """What `pixels` shows."""
        used = tuple(own for channel, own in enumerate(self.fingerprints(frame)) if channel not in self._ignored)
        return Scene(self.level.voxel_size or (1.0,) * len(self.level.spatial_shape), used)

    def under(self, mask: Mask, frame: Frame) -> tuple[str, ...]:
        """The fingerprint of every channel's values at these voxels."""
        if (key := (self._time_of(frame), mask.digest())) not in self._under:
            pixels, _, channel_axis = self.level.frame(key[0])
            self._under[key] = fingerprint_under(mask, pixels, channel_axis)
        return self._under[key]

    def varies(self, mask: Mask, frame: Frame) -> bool:
        """Whether these voxels differ among themselves in some channel, so that their values say something."""
        values = np.asarray(self.level.frame(self._time_of(frame)).pixels[mask.region])[mask.crop(mask.region)]
        return bool((np.nan_to_num(values) != np.nan_to_num(values[0])).any())

    def witnessed(self, scene: Scene, frame: Frame, mask: Mask) -> Scene:
        """`scene`, with what is needed to notice any change of the values under `mask`."""
        if scene.under or not is_sampled(self.level.spatial_shape):
            return scene
        pairs = zip(self.fingerprints(frame), self.under(mask, frame), strict=True)
        return replace(scene, under=tuple(under for channel, under in pairs if channel in scene.channels))

    def shows(self, scene: Scene, frame: Frame, mask: Callable[[], Mask]) -> bool:
        """Whether the frame still has the values on which that mask was found."""
        if not set(scene.channels) <= set(self.fingerprints(frame)):
            return False
        return not scene.under or set(scene.under) <= set(self.under(mask(), frame))


def read_case(info: ImageInfo, project: str) -> Image:
    """The image from its files, with the axes and the spacing that the project has."""
    if info.path is None or not info.path.exists():
        missing = "an image that had no file" if info.path is None else f"{info.path}, which is gone"
        raise InputError(f"{project} was made on {missing}.")
    image = with_values_of(info, as_annotated(info, read_image(info.path)))
    if info.more_files:
        image = stacked([image, *(read_channels(info.path.parent / name, image) for name in info.more_files)])
    if info.level > len(image.coarser):
        return image
    stated = np.array((image, *image.coarser)[info.level].voxel_size or 1.0)
    count = len(image.spatial_axes)
    factors = np.divide(info.scene.spacing, stated) if len(info.scene.spacing) == count else np.ones(count)
    steps = {a: image.step(a) * float(by) for a, by in zip(image.spatial_axes, factors, strict=True)}
    is_unknown = image.lacks_slice_step and not info.has_slice_step and np.isclose(steps["Z"], image.step("Z"))
    if np.allclose(factors, 1) and info.unit == image.unit and is_unknown == image.lacks_slice_step:
        return image
    return image.with_spacing({a: step for a, step in steps.items() if a != "Z" or not is_unknown}, info.unit)


def read_channels(path: Path, first: Image) -> Image:
    """A further file of an image, on the grid of the first."""
    return placed_like(read_image(path), first, is_labels=False)


def as_annotated(info: ImageInfo, image: Image) -> Image:
    """The image as it was annotated. Version 0.1.0 kept axes of length one, and read some files' values otherwise."""
    if (values := image.header.get("former_values")) is not None and info.axes and not info.level:
        former = replace(image, data=reshaped(values, image.data.shape), window=None).with_axes(info.axes)
        if set(Scene.of(*former.frame(0)).channels) <= set(info.scene.channels):
            return former
    if info.axes is None:
        is_longer = len(info.shape) > len(image.spatial_axes) or len(info.frames) > image.axes.count("T")
        return image.unsqueezed() if is_longer else image
    if "S" not in info.axes and image.indices is not None:  # That version took a TIFF's indices for intensities.
        image = image.as_labels()
    if "nrrd" in image.header and image.axes == f"T{info.axes[:-1]}":  # That version took its time for channels.
        axes = image.axes[1:] + "T"
        image = replace(image, data=view(image.data, image.axes, axes, {}), axes=axes)
    return image.with_axes(info.axes)


def with_values_of(info: ImageInfo, image: Image) -> Image:
    """The image with the values that were annotated, which version 0.1.0 turned over in a MONOCHROME1 DICOM."""
    if (total := image.header.get("inversion")) is None or fingerprint(image.frame(0).pixels)[0] in info.scene.channels:
        return image
    window = image.window and (total - image.window[1], total - image.window[0])
    turned = replace(image, data=total - image.data.astype(float), window=window, is_inverted=False, header={})
    return turned if fingerprint(turned.frame(0).pixels)[0] in info.scene.channels else image


def stacked(images: Sequence[Image]) -> Image:
    """One image with the channels of all, in the place of the first."""
    first = images[0]
    for other in images:
        if (other.spatial_shape, other.time_points) != (first.spatial_shape, first.time_points):
            raise InputError(f"{other.name} cannot be a channel of {first.name}, since their shapes differ.")
    names = tuple(name for image in images for name in _channel_names(image))
    files = tuple(file for image in images for file in image.files)
    data = LazyFrames(
        lambda time: [image.frame(time).pixels for image in images], first.time_points, first.spatial_shape
    )
    depth = min(len(image.coarser) for image in images)
    coarser = tuple(stacked([image.coarser[level] for image in images]) for level in range(depth))
    has_time = "T" in first.axes
    axes = f"{'T' if has_time else ''}{first.spatial_axes}C"
    return replace(
        first, data=data if has_time else data.at(0), axes=axes, coarser=coarser, channel_names=names, files=files
    )


def _channel_names(image: Image) -> Sequence[str]:
    pixels, _, channel_axis = image.frame(0)
    stem = Path(image.name).name.partition(".")[0]
    if channel_axis is None:
        return [stem]
    return image.channel_names or [f"{stem} {number + 1}" for number in range(pixels.shape[-1])]


class LazyFrames:
    """A lazy array with the axes time, space and channels.

    `arrays` gives those of one time point, each of `shape` with or without a last axis of channels.
    """

    def __init__(self, arrays: Callable[[int], Sequence[Any]], times: int, shape: tuple[int, ...]) -> None:
        self._arrays, self._space = arrays, shape
        first = self.at(0)
        self.shape, self.dtype = (times, *first.shape), first.dtype

    def at(self, time: int) -> "_Joined":
        return _Joined(self._arrays(time), self._space)

    def __getitem__(self, key: tuple[slice, ...]) -> Array:
        crops = [self.at(time)[key[1:]] for time in range(self.shape[0])[key[0]]]
        return crops[0][None] if len(crops) == 1 else np.stack(crops)


class _Joined:
    def __init__(self, arrays: Sequence[Any], shape: tuple[int, ...]) -> None:
        self._arrays, self._ndim = arrays, len(shape)
        self.shape = (*shape, sum(array.shape[-1] if len(array.shape) > len(shape) else 1 for array in arrays))
        self.dtype = np.result_type(*(array.dtype for array in arrays))

    def __getitem__(self, key: tuple[slice, ...]) -> Array:
        crops = [np.asarray(array[key[: self._ndim]]) for array in self._arrays]
        crops = [crop if crop.ndim > self._ndim else crop[..., None] for crop in crops]
        joined = crops[0] if len(crops) == 1 else np.concatenate(crops, axis=-1)
        return joined[..., key[-1]] if len(key) > self._ndim else joined


class _Channels:
    """Some of the channels on the last axis of an array that may be lazy."""

    def __init__(self, pixels: Any, chosen: list[int]) -> None:
        self._pixels, self._chosen = pixels, chosen
        self.shape, self.dtype = (*pixels.shape[:-1], len(chosen)), pixels.dtype

    def __getitem__(self, key: tuple[slice, ...]) -> Array:
        ndim = len(self.shape) - 1
        chosen = self._chosen[key[-1]] if len(key) > ndim else self._chosen
        return np.asarray(self._pixels[key[:ndim]])[..., chosen]
