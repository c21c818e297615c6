"""What a few example objects tell of all the others: their size, their look, and perhaps a network tuned to them."""

import functools
import itertools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi

from ..grid import Array, Region, corners, extent, region_around, whole_region
from ..learned.network import Level
from ..terms.volume import Volume
from . import features
from .features import Contrast, Look, Picture

MOST_EXAMPLES = 60  # that are measured in one image
USUAL_SPREAD = 0.6  # of the logarithm of objects' sizes, until examples tell otherwise
WHOLE_CELLS, VIEW_RADII = 2**21, 8  # a larger grid is only looked at this far round each example
WHOLE_VOXELS, BLOCKS, BLOCK_VOXELS = 2**26, {2: 5, 3: 3}, 2**18  # a larger image is only sampled, in blocks


class Kind(NamedTuple):
    """A kind of object. Lengths are in voxels along the finest axis.

    Attributes:
        radius: as `features.radius_of`, of a usual object.
        volume: of a usual object.
        spread: the standard deviation of the logarithm of their volumes.
        look: None for plain cells or nuclei.
        network: None for the shipped one.
    """

    radius: float
    volume: float
    spread: float = USUAL_SPREAD
    look: Look | None = None
    network: Level | None = None

    @classmethod
    def plain(cls, radius: float, ndim: int) -> "Kind":
        return cls(radius, 1.2 * features.BALL[ndim] * radius**ndim)


class Shown(NamedTuple):
    """A part of an image on the network's grid, with the labels of the examples in it."""

    picture: Picture
    labels: Array


def contrast_of(volume: Volume) -> Contrast:
    """Of the whole image, so that a part of it is seen alike wherever that part is cut."""
    if (voxels := math.prod(volume.shape)) <= WHOLE_VOXELS:
        stride = math.ceil((voxels / (4 * features.SAMPLES)) ** (1 / volume.ndim))
        return Contrast.fit(volume.read(tuple(slice(0, size, stride) for size in volume.shape)))
    middles = itertools.product((np.arange(BLOCKS[volume.ndim]) + 0.5) / BLOCKS[volume.ndim], repeat=volume.ndim)
    reach = BLOCK_VOXELS ** (1 / volume.ndim) / 2
    regions = (region_around(*[np.multiply(middle, volume.shape)] * 2, reach, volume.shape) for middle in middles)
    return Contrast.fit(np.hstack([volume.read(region).reshape(volume.channels, -1) for region in regions]))


def picture_of(volume: Volume, region: Region, contrast: Contrast, radius: float) -> Picture:
    grid = features.grid_for(extent(region), features.zoom_for(radius, volume.spacing))
    return features.describe(contrast.components(volume.read(region), grid))


def kind_of(examples: Sequence[tuple[Volume, Array]]) -> tuple[Kind, list[Shown]]:
    """From images with labels, in which 0 is unlabelled. There must be an object. Also gives what was looked at."""
    numbered = [(volume, *_numbered(labels)) for volume, labels in examples]
    masks = [(labels[region] == n, v.spacing) for v, labels, regions in numbered for n, region in regions.items()]
    radius = float(np.median([features.radius_of(mask, spacing) for mask, spacing in masks]))
    sizes = np.log([np.count_nonzero(mask) * spacing.prod() for mask, spacing in masks])
    spread = math.sqrt((len(sizes) * sizes.var() + 2 * USUAL_SPREAD**2) / (len(sizes) + 1))
    shown = []
    for volume, labels, regions in numbered:
        views, contrast = [whole_region(volume.shape)], contrast_of(volume)
        if math.prod(features.grid_for(volume.shape, features.zoom_for(radius, volume.spacing))) > WHOLE_CELLS:
            reach = VIEW_RADII * radius / volume.spacing / (volume.ndim - 1) ** 2
            views = [region_around(*corners(region), reach, volume.shape) for region in regions.values()]
        for view in views if regions else ():
            picture = picture_of(volume, view, contrast, radius)
            shown.append(Shown(picture, features.labels_on(labels[view], picture.colours.shape)))
    look = features.look_of(shown) if any(labels.any() for _, labels in shown) else None
    return Kind(radius, math.exp(np.median(sizes)), spread, look), shown


@functools.cache
def shipped_network(ndim: int) -> Level:
    with np.load(Path(__file__).with_name(f"weights_{ndim}d.npz")) as arrays:
        return Level(dict(arrays))


def _numbered(labels: Array) -> tuple[Array, dict[int, Region]]:
    """The labels renumbered from 1, and the regions of evenly picked objects."""
    numbered, is_object = np.zeros(labels.shape, np.int32), labels > 0
    numbered[is_object] = np.unique(labels[is_object], return_inverse=True)[1] + 1
    regions = list(enumerate(ndi.find_objects(numbered), 1))
    return numbered, dict(regions[:: max(1, math.ceil(len(regions) / MOST_EXAMPLES))])
