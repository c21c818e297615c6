"""Placing the layers that napari's own reader opened, which ignores a file's geometry."""

from collections.abc import Iterable

import numpy as np
from napari import layers

from ...errors import InputError
from ...io.image import Image
from .contrast import display_for
from .geometry import affine_of
from .placing import FILE, transforms_for
from .source import level_data


def import_file_geometry(layer: layers.Image, others: Iterable[layers.Layer]) -> None:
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
            for name, value in ({} if other.rgb else display_for(image, level_data(other, -1))).items():
                setattr(other, name, value)
        for name, value in transforms_for(image, axes).items():
            setattr(other, name, value)


def _file_behind(layer: layers.Layer) -> tuple[Image, str] | None:
    """The file that napari's own reader opened as this layer, and the layer's axes."""
    is_fresh = isinstance(layer, layers.Image) and FILE not in layer.metadata and _is_unplaced(layer)
    if layer.source.reader_plugin != "napari" or not is_fresh:
        return None
    from ...io.reading import read_image  # The formats' libraries are slow to import.

    try:
        image = read_image(layer.source.path)
    except InputError:
        return None  # napari opens more than this package does.
    if len(layer.data.shape) > len(image.axes):
        image = image.unsqueezed()
    for axes in (image.axes, "".join(letter for letter in image.axes if image.sizes[letter] > 1)):
        if tuple(layer.data.shape) == tuple(image.sizes[letter] for letter in axes):
            return image, axes[: layer.ndim].replace("S", "C")
    return None  # napari has stacked several files, or read one slice of a series.


def _lies_over(other: layers.Layer, image: layers.Image) -> bool:
    if other is image or other.ndim != image.ndim or not _is_unplaced(other):
        return False
    has_voxels = isinstance(other, layers.Image | layers.Labels)
    return not has_voxels or np.array_equal(other.level_shapes[0][: image.ndim], image.level_shapes[0][: image.ndim])


def _is_unplaced(layer: layers.Layer) -> bool:
    matrix, shift = affine_of(layer)
    in_pixels = all(str(unit) == "pixel" for unit in layer.units)
    return in_pixels and np.array_equal(matrix, np.eye(layer.ndim)) and not shift.any()
