"""File ▸ Open for images and labels, with their spacing and axes."""

import math
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import dask.array
import numpy as np
from napari import layers
from napari.utils.notifications import show_info

from ..errors import InputError
from ..io.image import MOST_CHANNELS, Image
from ..io.images import read_image, reader_of, stem_of
from ..io.views import view
from .geometry import affine_of
from .placing import FILE, transforms_for
from .sample_menu import LayerData

LARGEST_EDITABLE = 2**29  # Voxels. Larger labels stay on the disk, and are only shown.
CHANNEL_COLOURS = ("green", "magenta", "cyan", "yellow", "red", "blue", "bop orange", "gray")


def reader_for(path: str | list[str]) -> Callable[[str], LayerData] | None:
    return read if isinstance(path, str) and reader_of(Path(path)) else None


def read(path: str) -> LayerData:
    """A layer for each channel, as long as there are few."""
    image = read_image(path)
    for note in image.notes:
        show_info(note)
    name, channels = stem_of(Path(path)), image.sizes.get("C", 1)
    if image.is_labels and np.dtype(image.data.dtype).kind in "iu":
        is_small = math.prod(image.data.shape) <= LARGEST_EDITABLE
        data = np.array(image.data) if is_small else dask.array.from_array(image.data, name=False)
        return [(data, {"name": name, "metadata": {FILE: image}, **transforms_for(image, image.axes)}, "labels")]
    if channels > MOST_CHANNELS:
        return [_layer(image, {}, name=name)]
    if channels == 1:
        return [_layer(image, {"C": 0} if "C" in image.axes else {}, name=name)]
    return [
        _layer(image, {"C": n}, name=f"{name} [{n + 1}]", colormap=colour, blending="additive" if n else "translucent")
        for n, colour in enumerate(CHANNEL_COLOURS[:channels])
    ]


def adopt_file_geometry(layer: layers.Image, others: Iterable[layers.Layer]) -> None:
    """Give a layer that napari's own reader opened the spacing, units and axes that its file states.

    A layer that the annotator has placed is left alone. Those of `others` that lay over it move with it.
    """
    if (found := _file_behind(layer)) is None:
        return
    for other in [layer, *(x for x in others if found[0].voxel_size and _lies_over(x, layer))]:
        own = found if other is layer else _file_behind(other)
        image, axes = own if own and own[0].voxel_size else found
        if own and image is own[0]:
            other.metadata[FILE] = image
        for name, value in transforms_for(image, axes).items():
            setattr(other, name, value)


def _file_behind(layer: layers.Layer) -> tuple[Image, str] | None:
    """The file that napari's own reader opened as this layer, and the layer's axes."""
    is_fresh = isinstance(layer, layers.Image) and FILE not in layer.metadata and _is_unplaced(layer)
    if layer.source.reader_plugin != "napari" or not is_fresh:
        return None
    try:
        image = read_image(layer.source.path)
    except InputError:
        return None  # napari opens more than this package does.
    for axes in (image.axes, "".join(letter for letter in image.axes if image.sizes[letter] > 1)):
        if tuple(layer.data.shape) == tuple(image.sizes[letter] for letter in axes):
            return image, axes[: layer.ndim].replace("S", "C")
    return None  # napari has stacked several files, or read one slice of a series.


def _lies_over(other: layers.Layer, image: layers.Image) -> bool:
    if other is image or other.ndim != image.ndim or not _is_unplaced(other):
        return False
    has_voxels = isinstance(other, layers.Image | layers.Labels)
    return not has_voxels or np.array_equal(other.level_shapes[0][: image.ndim], image.level_shapes[0][: image.ndim])


def _layer(image: Image, picks: dict[str, int], **options: Any) -> tuple[Any, dict[str, Any], str]:
    is_rgb = image.sizes.get("S") in (3, 4)
    axes = "".join(letter for letter in image.axes if letter not in picks and not (is_rgb and letter == "S"))
    wanted = axes + "S" * is_rgb
    levels = [view(level, image.axes, wanted, picks) if wanted != image.axes else level for level in image.levels]
    options |= {"rgb": is_rgb, "multiscale": len(levels) > 1, "metadata": {FILE: image}}
    options |= transforms_for(image, axes.replace("S", "C"))
    return levels if image.coarser else levels[0], options, "image"


def _is_unplaced(layer: layers.Layer) -> bool:
    matrix, shift = affine_of(layer)
    in_pixels = all(str(unit) == "pixel" for unit in layer.units)
    return in_pixels and np.array_equal(matrix, np.eye(layer.ndim)) and not shift.any()
