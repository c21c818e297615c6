"""What the instance network is shown: the image on a grid that gives objects a standard size, and their appearance."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi

from ..grid import Array, Region, corners, region_around
from ..learned.resample import resample

RADIUS = {2: 11.0, 3: 7.0}  # of a usual object, in cells of the grid
REACH = {2: 13.0, 3: 7.0}  # cells; the unit of the filters' widths
BALL = {2: np.pi, 3: 4 / 3 * np.pi}  # the volume of one of radius 1
MOST_ZOOM = 3.0  # cells a voxel, along the finest axis
FEATURES = 7  # four of looks, and three that compare them with the examples
COLOUR_BINS, TEXTURE_BINS = (20, 5, 5), (12, 10)
# What a model keeps of a kind. Its sizes are the radius, volume and spread, and the voxel's finest side.
KIND_SHAPES = {
    "sizes": (4,),
    "colours": (math.prod(COLOUR_BINS),),
    "roughness": (math.prod(TEXTURE_BINS),),
    "quartiles": (3,),
}
OUTLIER_SHARE = 0.001
SAMPLES = 2**16
# The weights were fitted to exactly these features: any change in this file needs new training.


class Contrast(NamedTuple):
    """The map from stored values to brightness and two hues, free of gain, offset and channel count."""

    median: Array  # (channels,)
    unit: Array  # (channels,)
    axes: Array  # (channels, 3)

    @classmethod
    def fit(cls, values: Array) -> "Contrast":
        """From stored values, (channels, ...), or a sample of them."""
        rows = values.reshape(len(values), -1)
        rows = np.ma.masked_invalid(rows[:, np.linspace(0, rows.shape[1] - 1, min(SAMPLES, rows.shape[1]), dtype=int)])
        shares = 0, OUTLIER_SHARE, 0.5, 1 - OUTLIER_SHARE, 1
        known = [row.compressed().astype(float) if row.count() else np.zeros(1) for row in rows]
        least, low, median, high, most = np.transpose([np.quantile(row, shares) for row in known])
        unit = np.where(high > low, high - low, np.where(most > least, most - least, 1))
        scaled = ((rows.astype(float) - median[:, None]) / unit[:, None]).filled(0).clip(-2, 2)
        scaled -= scaled.mean(axis=1, keepdims=True)
        axes = np.linalg.eigh(np.einsum("in,jn->ij", scaled, scaled))[1][:, ::-1][:, :3]
        axes *= np.where(axes.sum(axis=0) < 0, -1, 1) / np.abs(axes[:, 0]).sum()
        return cls(median, unit, np.pad(axes, ((0, 0), (0, 3 - axes.shape[1]))))

    def components(self, values: Array, grid: Sequence[int]) -> Array:
        """(3, *grid) of stored values, (channels, *shape). What is not finite counts as the median."""
        result = np.zeros((3, *grid), np.float32)
        for channel, median, unit, weights in zip(values, self.median, self.unit, self.axes, strict=True):
            scaled = np.nan_to_num((channel - median) / unit, posinf=0, neginf=0).clip(-2, 2)
            result += np.multiply.outer(weights.astype(np.float32), resample(scaled, grid))
        return result


class Appearance(NamedTuple):
    """How examples stand out from their images. It holds no pixels.

    Attributes:
        colours, roughness: log likelihood ratios, over `COLOUR_BINS` and `TEXTURE_BINS`.
        quartiles: of the examples' brightness.
    """

    colours: Array
    roughness: Array
    quartiles: Array


class GridImage(NamedTuple):
    """An image on the grid: (4, *grid) for the network, and each cell's bin of colour and of texture."""

    channels: Array
    colours: Array
    textures: Array


def radius_of(mask: Array, spacing: Array) -> float:
    """Between the radius of a ball of the object's volume and that of the largest ball in it, so thin ones show."""
    equivalent = (np.count_nonzero(mask) * spacing.prod() / BALL[mask.ndim]) ** (1 / mask.ndim)
    return float(np.sqrt(equivalent * ndi.distance_transform_edt(np.pad(mask, 1), spacing).max()))


def zoom_for(radius: float, spacing: Array) -> Array:
    """Cells a voxel along each axis, for objects of this radius. The finest of `spacing` is 1."""
    zoom: Array = min(RADIUS[len(spacing)] / radius, MOST_ZOOM) * spacing
    return zoom


def grid_for(shape: Sequence[int], zoom: Array) -> tuple[int, ...]:
    return tuple(np.rint(zoom * shape).clip(1).astype(int).tolist())


def labels_on(labels: Array, grid: Sequence[int]) -> Array:
    """The label at the middle of each cell."""
    picks = ((2 * np.arange(new) + 1) * old // (2 * new) for old, new in zip(labels.shape, grid, strict=True))
    return labels[np.ix_(*picks)]


def describe(components: Array) -> GridImage:
    """Of the result of `Contrast.components`."""
    grey, hues, reach = components[0], np.tanh(6 * components[1:]), REACH[components.ndim - 1]
    brightness = np.arcsinh(8 * grey) * np.float32(0.7)
    near = _mean(grey, 0.15 * reach)
    roughness = np.sqrt(np.abs(_mean((grey - near) ** 2, 0.25 * reach)))
    detail = grey - _mean(grey, 1.5 * reach)
    # Dim objects beside bright ones, and those in shade, show in this channel.
    relief = detail / (np.sqrt(np.abs(_mean(detail**2, reach))) + np.float32(0.01))
    colours = _bins([brightness / 4 + 0.5, *(hues + 1) / 2], COLOUR_BINS)
    textures = _bins([np.arcsinh(8 * near) / 5.6 + 0.5, np.log(roughness + 0.003) / 4.6 + 1.27], TEXTURE_BINS)
    return GridImage(np.stack([brightness, 0.7 * relief, *(1.5 * hues)]), colours, textures)


def appearance_of(shown: Sequence[tuple[GridImage, Array]]) -> Appearance:
    """From pictures, each with the labels of its examples on its grid, of which there must be some."""
    weights = np.concatenate([_shares(labels) for _, labels in shown])
    pictures = [picture for picture, _ in shown]

    def ratios(bins: list[Array], shape: tuple[int, ...]) -> Array:
        flat, size = np.concatenate(bins, axis=None), int(np.prod(shape))
        counts = np.bincount(flat, weights, size), np.bincount(flat, minlength=size)
        inside, anywhere = (ndi.gaussian_filter(n.reshape(shape) / n.sum(), 0.7, mode="nearest") for n in counts)
        table: Array = np.log((inside + 0.03 * anywhere + 1e-4) / (anywhere + 1e-4)).ravel().astype(np.float32)
        return table

    brightness = np.concatenate([picture.channels[0] for picture in pictures], axis=None)[weights > 0]
    quartiles = np.quantile(brightness, (0.25, 0.5, 0.75), weights=weights[weights > 0], method="inverted_cdf")
    colours = ratios([picture.colours for picture in pictures], COLOUR_BINS)
    return Appearance(colours, ratios([picture.textures for picture in pictures], TEXTURE_BINS), quartiles)


def inputs(picture: GridImage, appearance: Appearance | None) -> Array:
    """The network's input, (FEATURES, *grid). With no appearance, it finds plain cells and nuclei."""
    result = np.zeros((FEATURES, *picture.colours.shape), np.float32)
    result[:4] = picture.channels
    if appearance is not None:
        low, middle, high = appearance.quartiles
        deviation = (picture.channels[0] - middle) / (2 * (high - low) + 0.15)
        result[4], result[5] = 0.5 * appearance.colours[picture.colours], 0.5 * appearance.roughness[picture.textures]
        result[6] = 2 * deviation / (1 + np.abs(deviation))
    return result


def targets(labels: Array) -> Array:
    """What the network should answer, (3, *grid): object, edge, and depth as a share of the object's greatest."""
    result = np.zeros((3, *labels.shape), np.float32)
    result[0] = labels > 0
    for axis in range(labels.ndim):
        differs, edges = np.diff(labels.swapaxes(0, axis), axis=0) != 0, result[1].swapaxes(0, axis)
        edges[1:][differs] = edges[:-1][differs] = 1
    for number, bounds in enumerate(ndi.find_objects(labels.clip(0)), 1):
        if bounds is not None:
            near: Region = region_around(*corners(bounds), 1, labels.shape)
            mask = labels[near] == number
            depth = ndi.distance_transform_edt(mask)[mask] - 0.5
            result[2][near][mask] = depth / depth.max()
    return result


def _shares(labels: Array) -> Array:
    """Flat weights that add up to 1 over each object."""
    flat = labels.ravel()
    return np.where(flat > 0, 1 / np.bincount(flat).clip(1)[flat], 0)


def _mean(values: Array, radius: float) -> Array:
    width = 2 * round(radius / 1.4) + 1
    smooth: Array = ndi.uniform_filter(ndi.uniform_filter(values, width), width)
    return smooth


def _bins(shares: Sequence[Array], shape: tuple[int, ...]) -> Array:
    cells = [(share * size).astype(np.intp) for share, size in zip(shares, shape, strict=True)]
    return np.asarray(np.ravel_multi_index(cells, shape, mode="clip"), np.int16)
