"""Laying the layer of a second file over the image: a mask, or a further channel."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from napari import layers
from napari.utils import CyclicLabelColormap
from napari.utils.colormaps import label_colormap

from ...errors import InputError
from ...io.arrays.blocks import LARGEST_EDITABLE
from ...io.arrays.views import view
from ...io.cases import is_named_as_mask
from ...io.image import Image
from ...io.labels.segmentation import Segmentation
from ...io.placement import placed_like
from ...io.reading import read_image
from .axes import Role
from .case import file_of
from .own_layers import follow, is_own
from .placing import FILE, image_of
from .source import Source

MASK = "graphseg_mask"  # The key in a layer's metadata for the id of the image that it was laid over.
SAMPLED_ROWS = 2048
LEAST_FLAT = 0.75  # The share of a mask's labelled voxels that equal the next in their row. Noise has next to none.
MOST_COLOURS = 2**16


def is_mask(layer: layers.Layer) -> bool:
    """Whether it was opened from a file of labels, as Labels or as an Image."""
    if not isinstance(layer, layers.Image | layers.Labels) or is_own(layer) or (file := file_of(layer)) is None:
        return False
    if isinstance(layer, layers.Labels):
        return True
    if layer.multiscale or not isinstance(layer.data, np.ndarray):
        return is_named_as_mask(file) and np.dtype(layer.dtype).kind in "biu"
    is_channel = FILE in layer.metadata and layer.metadata[FILE].sizes.get("C", 1) > 1
    data = layer.data[..., 0] if layer.rgb else layer.data
    return not is_channel and holds_labels(data, is_named_as_mask(file))


def holds_labels(data: Any, is_likely: bool) -> bool:
    """By some of its rows: whole numbers from 0 that, unless the file's name says so too, lie in flat patches."""
    count = math.prod(data.shape[:-1])
    chosen = np.unique(np.random.default_rng(0).integers(count, size=SAMPLED_ROWS))
    rows = data[np.unravel_index(chosen, data.shape[:-1])][:, :: math.ceil(data.shape[-1] / 2**12)]
    if (
        rows.dtype.kind not in "biuf"
        or not rows.min() >= 0
        or (rows.dtype.kind == "f" and (rows != rows.round()).any())
    ):
        return False
    is_labelled = rows[:, 1:] != 0
    is_flat = (rows[:, 1:] == rows[:, :-1])[is_labelled].sum() >= LEAST_FLAT * is_labelled.sum()
    return bool(is_flat or is_likely) and not rows.all()


def voxels_of(layer: layers.Layer) -> Image:
    """The layer's own, where its file lies. napari's reader drops that, so the file may be read again."""
    if FILE in layer.metadata or (path := file_of(layer)) is None:
        return image_of(layer)
    file = read_image(path)
    if layer.multiscale or layer.data.size != math.prod(file.data.shape):
        raise InputError(f"“{layer.name}” is not all of {path.name}. Open that with the GraphSeg reader.")
    return replace(file, data=layer.data.reshape(file.data.shape), coarser=())


def data_over(placed: Image, source: Source) -> Any:
    """An image on the grid of `source`, as the array of a layer of its shape. Large or lazy data takes long."""
    space = iter(placed.spatial_axes)
    wanted = [next(space) if role is Role.SPACE else "T" if role is Role.TIME else "C" for role in source.roles]
    sizes = dict(zip(wanted, source.shape, strict=True))
    if any(size not in (1, sizes.get(letter, 1)) for letter, size in placed.sizes.items()):
        raise InputError(f"{placed.name} has other time points or channels than “{source.image.name}”.")
    data = view(placed.data, placed.axes, wanted, {letter: 0 for letter in placed.axes if letter not in wanted})
    if math.prod(source.shape) <= LARGEST_EDITABLE:
        return np.require(
            np.broadcast_to(data[...], source.shape) if data.shape != source.shape else data[...], None, "W"
        )
    import dask.array  # Slow to import, and seldom needed.

    return dask.array.broadcast_to(dask.array.from_array(data, name=False), source.shape)


def lay_over(layer: layers.Layer, placed: Image, data: Any, source: Source) -> None:
    """Give the layer the voxels that `data_over` made of `placed`."""
    if not (isinstance(data, np.ndarray) and _is_same_array(layer.data, data)):
        layer.data = data
    layer.metadata.update({FILE: placed, MASK: source.image.unique_id})
    follow(layer, source)


def place(layer: layers.Layer, source: Source, like: Image, is_labels: bool) -> None:
    """Lay a layer that has a file over `source`, whose voxels are `like`. Raises `InputError` if it lies elsewhere."""
    if file_of(layer) is not None and layer.metadata.get(MASK) != source.image.unique_id:
        placed = placed_like(voxels_of(layer), like, is_labels)
        lay_over(layer, placed, data_over(placed, source), source)


def colours_of(segmentation: Segmentation, number: int) -> dict[str, Any]:
    """The attributes that give a Labels layer the names and colours of that layer's segments."""
    own = [segment for segment in segmentation.segments if segment.layer == number and segment.label < MOST_COLOURS]
    if not own:
        return {}
    # A direct colormap would have napari compile for seconds on the window's thread.
    count = 1 << max(255, *(segment.label for segment in own)).bit_length()
    colours = label_colormap().map(np.arange(count).astype(np.uint16))
    for segment in (segment for segment in own if segment.colour):
        colours[segment.label, :3] = np.divide(segment.rgb, 255)
    names = {"index": [segment.label for segment in own], "name": [segment.title for segment in own]}
    return {"colormap": CyclicLabelColormap(colors=colours), "features": names}


def _is_same_array(first: Any, second: Any) -> bool:
    return isinstance(first, np.ndarray) and first.__array_interface__ == second.__array_interface__
