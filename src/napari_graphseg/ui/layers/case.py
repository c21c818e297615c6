"""The annotated layers as a project sees them: one image with its geometry, its files and all of their channels."""

import math
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from napari import layers

from ...errors import InputError
from ...io.image import SPACE, Image
from ...io.project import FrameIndex, ImageInfo, Scene
from ...io.project.case import LazyFrames
from .placing import CHANNEL, FILE, levels_shown, placed
from .source import FrameView, Source

# By image: what was read, and the fingerprints of its channels.
_fingerprints: WeakKeyDictionary[layers.Image, tuple[object, tuple[str, ...]]] = WeakKeyDictionary()


class Channels(NamedTuple):
    """Those of one layer. A channel of the file whose layer was removed has none."""

    layer: layers.Image | None
    levels: list[Any]
    names: list[str]


def file_of(layer: layers.Image) -> Path | None:
    named = layer.metadata[FILE].path if FILE in layer.metadata else layer.source.path
    return Path(named).absolute() if named and Path(named).exists() else None


def channels_of(source: Source) -> Iterator[Channels]:
    """Each file's channels together and in its own order, so that they keep their numbers."""
    done: set[layers.Image | None] = set()
    for layer in source.layers:
        file, count = layer.metadata.get(FILE), source.channels_in(layer)
        number = layer.metadata.get(CHANNEL)
        if layer in done:
            continue
        if file is None or number is None or file.sizes["C"] == 1 or _sibling(source, file, number) is not layer:
            stated = file.channel_names if file is not None and len(file.channel_names) == count else ()
            own = [layer.name if count == 1 else f"{layer.name} {n + 1}" for n in range(count)]
            yield Channels(layer, _levels(layer), list(stated or (own if len(source.layers) > 1 else [""] * count)))
            continue
        for number in range(file.sizes["C"]):
            done.add(sibling := _sibling(source, file, number))
            levels = levels_shown(file, {"C": number})[0] if sibling is None else _levels(sibling)
            yield Channels(sibling, levels, list(file.channel_names[number * count :][:count] or [""] * count))


def describe(source: Source) -> tuple[Image, ImageInfo]:
    """The image with every level and channel, and what a project says about it.

    The first call reads up to 16 megavoxels for their fingerprint, which is kept until `forget_fingerprint`.
    """
    channels, geometry = list(channels_of(source)), _geometry(source)
    first, *coarser = (_level(replace(source, level=at), geometry, channels) for at in range(len(channels[0].levels)))
    level, path = (first, *coarser)[source.level], file_of(source.image)
    files = dict.fromkeys(filter(None, map(file_of, source.layers)))
    parts = (part for layer in source.layers if FILE in layer.metadata for part in layer.metadata[FILE].files)
    names = tuple(name for own in channels for name in own.names)
    image = replace(first, coarser=tuple(coarser), path=path, files=tuple({*files, *parts}))
    if any(names):
        image = replace(image, channel_names=names, coarser=tuple(replace(c, channel_names=names) for c in coarser))
    is_ignored = [own.layer not in source.used for own in channels for _ in own.names]
    read = source.roles, source.level, [(layer.unique_id, id(layer.data)) for layer in source.layers]
    if (known := _fingerprints.get(source.image)) is None or known[0] != read:
        pixels, _, channel_axis = level.frame(0)
        known = _fingerprints[source.image] = read, Scene.of(pixels, None, channel_axis).channels
    return image, ImageInfo(
        path,
        source.spatial_shape,
        Scene(source.spacing, known[1]),
        source.frames,
        source.level,
        _file_axes(source, geometry),
        level.unit,
        dict(level.origin),
        level.direction,
        more_files=tuple(_relative(file, path.parent) for file in files if file != path) if path else (),
        ignored=tuple(np.flatnonzero(is_ignored).tolist()),
        has_slice_step="Z" in level.axes and not level.lacks_slice_step,
    )


def forget_fingerprint(image: layers.Image | None) -> None:
    """When the values of its channels have changed, or could change unseen."""
    if image is not None:
        _fingerprints.pop(image, None)


def _sibling(source: Source, file: Image, number: int) -> layers.Image | None:
    own = (x for x in source.layers if x.metadata.get(FILE) is file and x.metadata.get(CHANNEL) == number)
    return next(own, None)


def _levels(layer: layers.Image) -> list[Any]:
    return list(layer.data) if layer.multiscale else [layer.data]


def _relative(file: Path, folder: Path) -> str:
    return (Path(os.path.relpath(file, folder)) if file.drive == folder.drive else file).as_posix()


def _geometry(source: Source) -> Image:
    try:
        return placed(_levels(source.image)[0], source.image, source.roles)
    except InputError:  # No file has such axes.
        letters = SPACE[-len(source.spatial_shape) :]
        return Image(None, f"T{letters}", dict(zip(letters, source.full_spacing.tolist(), strict=True)))


def _level(source: Source, whole: Image, channels: list[Channels]) -> Image:
    frames = source.frames
    views = [FrameView(source, (0,) * len(frames), [own.levels[source.level]], len(own.names)) for own in channels]

    def arrays(time: int) -> list[FrameView]:
        frame_index = FrameIndex(tuple(map(int, np.unravel_index(time, frames))) if frames else ())
        return [view.on(frame_index) for view in views]

    data, has_time = LazyFrames(arrays, math.prod(frames), source.spatial_shape), "T" in whole.axes
    axes = f"{'T' if has_time else ''}{whole.spatial_axes}C"
    level = whole
    if 0 < source.level <= len(whole.coarser):
        level = whole.coarser[source.level - 1]
    elif source.level:
        coarseness = dict(zip(whole.spatial_axes, np.divide(source.spacing, source.full_spacing).tolist(), strict=True))
        corner = whole.affine[:3] @ [*((coarseness.get(letter, 1) - 1) / 2 for letter in SPACE), 1]
        steps = {letter: whole.step(letter) * by for letter, by in coarseness.items()}
        origin = dict(zip(SPACE, corner.tolist(), strict=True))
        level = replace(whole, spacing={**whole.spacing, **steps}, origin=origin, header={})
    return replace(level, data=data if has_time else data.at(0), axes=axes, coarser=(), channel_names=())


def _file_axes(source: Source, geometry: Image) -> str | None:
    """The letters with which the file is read as it is shown now."""
    if (file := source.image.metadata.get(FILE)) is None or geometry.data is None:
        return None
    axes: str = geometry.axes
    if "C" in file.axes and "C" not in axes and len(axes) < len(file.axes):  # Its channels became layers.
        axes = axes[: file.axes.index("C")] + "C" + axes[file.axes.index("C") :]
    return axes if len(axes) == len(file.axes) else None
