"""A picture of the viewer's layers in any plane of the image, made without OpenGL."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from napari.layers import Image, Labels, Layer

from ...grid import Array
from ...io.arrays.views import loaded
from .geometry import affine_of, unit_factors
from .orientation import Plane
from .own_layers import OUTLINE, Use, made_for
from .source import level_data

SHADES = 256


class Viewport(NamedTuple):
    """What a view shows. Pairs are down and to the right, and places are in the image's data coordinates.

    Attributes:
        centre: the place in the view's middle.
        zoom: screen pixels for each voxel, negative where the index falls.
    """

    plane: Plane
    centre: tuple[float, ...]
    zoom: tuple[float, float]
    size: tuple[int, int]

    def pixels(self, places: Array) -> Array:
        offsets = np.subtract(places, self.centre)[..., self.plane.axes]
        pixels: Array = offsets * self.zoom + np.divide(self.size, 2)
        return pixels

    def places(self, pixels: Array) -> Array:
        places = np.tile(self.centre, (*np.shape(pixels)[:-1], 1))
        places[..., self.plane.axes] += (pixels - np.divide(self.size, 2)) / self.zoom
        return places


@dataclass(frozen=True)
class Slice:
    """The part of one array that a viewport shows. It holds no layer, so any thread may `read` it.

    Attributes:
        index: the array's coordinates of the first pixel's centre.
        axes, steps, size: the array's axes down and to the right, its voxels for each pixel, and the pixels.
    """

    data: Any = field(compare=False)
    data_id: int
    index: tuple[float, ...]
    axes: tuple[int, ...]
    steps: tuple[float, ...]
    size: tuple[int, int]
    is_smooth: bool

    def read(self) -> tuple[tuple[slice, ...], Array] | None:
        """The pixels that the array covers and its values there, if any. No more is read than the pixels need."""
        key: list[Any] = [round(at) for at in self.index]
        if any(not 0 <= at < self.data.shape[axis] for axis, at in enumerate(key) if axis not in self.axes):
            return None
        covered, picks = [], []
        for axis, step, pixels in zip(self.axes, self.steps, self.size, strict=True):
            length, along = self.data.shape[axis], self.index[axis] + step * np.arange(pixels)
            if not (inside := np.flatnonzero((along > -0.5) & (along < length - 0.5))).size:
                return None
            along, stride = along[inside].clip(0, length - 1), max(1, int(abs(step)))
            key[axis] = slice(int(along.min()), min(int(along.max()) + 2, length), stride)
            covered.append(slice(inside[0], inside[-1] + 1))
            picks.append((along - key[axis].start) / stride)
        values = loaded(self.data[tuple(key)])
        values = values.swapaxes(0, 1) if self.axes[0] > self.axes[1] else values
        for axis, along in enumerate(picks):
            values = _resample(values, along, axis, self.is_smooth)
        return tuple(covered), values


def slice_of(layer: Image | Labels, image: Image, viewport: Viewport) -> Slice | None:
    """None for a layer whose grid is turned against the image's, or which does not fill the plane."""
    extra = image.ndim - layer.ndim
    if not 0 <= extra <= min(viewport.plane.axes):
        return None
    (matrix, shift), (own_matrix, own_shift) = affine_of(image), affine_of(layer)
    factors = 1 if layer.units == image.units else unit_factors(image.units, layer.units)
    to_layer = np.linalg.inv(own_matrix)
    scales = (matrix * factors)[extra:, extra:] @ to_layer
    if not np.allclose(scales, np.diag(np.diag(scales)), atol=1e-4):
        return None
    index = (((viewport.places(np.full(2, 0.5)) @ matrix + shift) * factors)[extra:] - own_shift) @ to_layer
    axes = [axis - extra for axis in viewport.plane.axes]
    steps, coarseness = np.diag(scales)[axes] / viewport.zoom, np.asarray(layer.downsample_factors)[:, : layer.ndim]
    is_fine_enough = (coarseness[:, axes] <= np.maximum(np.abs(steps), 1)).all(axis=1)
    level = int(np.flatnonzero(is_fine_enough)[-1])
    data, by = level_data(layer, level), coarseness[level]
    is_smooth = isinstance(layer, Image) and layer.interpolation2d != "nearest"
    return Slice(
        data, id(data), tuple((index + 0.5) / by - 0.5), tuple(axes), tuple(steps / by[axes]), viewport.size, is_smooth
    )


def paint(
    size: tuple[int, int],
    parts: Sequence[tuple[Layer, tuple[slice, ...], Array]],
    selected: Mapping[Layer, Collection[int]],
) -> Array:
    """(rows, columns, 3) bytes: what was read of each layer, lowest first. The `selected` labels get a white rim."""
    picture, rims = np.zeros((*size, 3), np.float32), np.zeros(size, bool)
    for layer, covered, values in parts:
        if isinstance(layer, Image):
            _paint_image(picture[covered], layer, values)
        elif values.any():
            _paint_labels(picture[covered], layer, values)
            if ids := selected.get(layer):
                rims[covered] |= rims_of(values) & np.isin(values, list(ids))
    picture[rims] = 1
    return np.asarray(picture.clip(0, 1) * 255 + 0.5, np.uint8)


def _paint_image(picture: Array, layer: Image, values: Array) -> None:
    low, high = layer.contrast_limits
    shades = np.nan_to_num((values.astype(np.float32) - np.float32(low)) / np.float32(high - low)).clip(0, 1)
    if layer.rgb:
        colours = shades[..., :3] ** layer.gamma
    else:
        table = layer.colormap.map(np.linspace(0, 1, SHADES) ** layer.gamma)[:, :3].astype(np.float32)
        colours = table.take((shades * (SHADES - 1) + 0.5).astype(np.uint8), axis=0)
    if layer.blending != "additive":
        picture *= 1 - layer.opacity
    picture += colours * layer.opacity


def _paint_labels(picture: Array, layer: Labels, values: Array) -> None:
    where = values != 0
    if made_for(layer) is Use.PREVIEW:
        where &= values != OUTLINE  # That outline suits only the main plane.
    if layer.contour:
        where &= rims_of(values)
    colours = layer.colormap.map(values[where])
    under = picture[where]
    picture[where] = under + (colours[:, :3] - under) * (colours[:, 3:] * layer.opacity)


def rims_of(labels: Array) -> Array:
    """Where a plane of labels borders on another value."""
    around = np.pad(labels, 1, "edge")
    neighbours = around[:-2, 1:-1], around[2:, 1:-1], around[1:-1, :-2], around[1:-1, 2:]
    rims: Array = np.logical_or.reduce([labels != other for other in neighbours])
    return rims


def _resample(values: Array, along: Array, axis: int, is_smooth: bool) -> Array:
    if not is_smooth:
        return values.take(np.rint(along).astype(int), axis, mode="clip")
    before = along.astype(int)
    first, second = (values.take(at, axis, mode="clip").astype(np.float32) for at in (before, before + 1))
    share = (along - before).astype(np.float32).reshape(-1, *[1] * (values.ndim - axis - 1))
    return np.asarray(first + (second - first) * share)
