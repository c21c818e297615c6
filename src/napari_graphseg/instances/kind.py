"""What a few example objects tell of all the others: their size, their appearance, and perhaps a tuned network."""

import functools
import itertools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi

from ..grid import Array, Region, corners, extent, region_around, whole_region, within
from ..learned.network import UNet, read_weights
from ..terms.volume import Volume
from . import features
from .features import Appearance, Contrast, GridImage

MOST_EXAMPLES = 60  # that are measured in one image
USUAL_SPREAD = 0.6  # of the logarithm of objects' sizes, until examples tell otherwise
VIEW_CELLS = {2: 100, 3: 20}  # how far round each example a large image is looked at
WHOLE_VOXELS, BLOCKS, BLOCK_VOXELS = 2**26, {2: 5, 3: 3}, 2**18  # a larger image is only sampled, in blocks


class Kind(NamedTuple):
    """A kind of object. Lengths are in voxels along the finest axis.

    Attributes:
        radius: as `features.radius_of`, of a usual object.
        volume: of a usual object.
        spread: the standard deviation of the logarithm of their volumes.
        appearance: None for plain cells or nuclei.
        network: None for the shipped one.
    """

    radius: float
    volume: float
    spread: float = USUAL_SPREAD
    appearance: Appearance | None = None
    network: UNet | None = None

    @classmethod
    def plain(cls, radius: float, ndim: int) -> "Kind":
        return cls(radius, 1.2 * features.BALL[ndim] * radius**ndim)


class ExampleView(NamedTuple):
    """A region of an image on the network's grid, with the examples in it, for the sake of the one with `number`."""

    region: Region
    picture: GridImage
    labels: Array
    number: int


def contrast_of(volume: Volume) -> Contrast:
    """Of the whole image, so that a part of it is seen alike wherever that part is cut."""
    if (voxels := math.prod(volume.shape)) <= WHOLE_VOXELS:
        stride = math.ceil((voxels / (4 * features.SAMPLES)) ** (1 / volume.ndim))
        return Contrast.fit(volume.read(tuple(slice(0, size, stride) for size in volume.shape)))
    middles = itertools.product((np.arange(BLOCKS[volume.ndim]) + 0.5) / BLOCKS[volume.ndim], repeat=volume.ndim)
    reach = BLOCK_VOXELS ** (1 / volume.ndim) / 2
    regions = (region_around(at, at, reach, volume.shape) for at in np.multiply([*middles], volume.shape))
    return Contrast.fit(np.hstack([volume.read(region).reshape(volume.channels, -1) for region in regions]))


def picture_of(volume: Volume, region: Region, contrast: Contrast, radius: float) -> GridImage:
    grid = features.grid_for(extent(region), features.zoom_for(radius, volume.spacing))
    return features.describe(contrast.components(volume.read(region), grid))


def kind_of(examples: Sequence[tuple[Volume, Array]]) -> tuple[Kind, list[ExampleView]]:
    """From images with labels, in which 0 is unlabelled. There must be an object."""
    return describe_kind([(volume, _objects(labels)) for volume, labels in examples])


def describe_kind(examples: Sequence[tuple[Volume, Sequence[tuple[Region, Array]]]]) -> tuple[Kind, list[ExampleView]]:
    """From images with objects, each a mask over its bounds. Also gives the view of each object, in their order."""
    masks = [(mask, volume.spacing) for volume, objects in examples for _, mask in objects]
    radius = float(np.median([features.radius_of(mask, spacing) for mask, spacing in masks]))
    sizes = np.log([np.count_nonzero(mask) * spacing.prod() for mask, spacing in masks])
    spread = math.sqrt((len(sizes) * sizes.var() + 2 * USUAL_SPREAD**2) / (len(sizes) + 1))
    shown, distinct = [], []
    for volume, objects in examples:
        reach = VIEW_CELLS[volume.ndim] / features.zoom_for(radius, volume.spacing)
        views = [region_around(*corners(bounds), reach, volume.shape) for bounds, _ in objects]
        is_whole = math.prod(volume.shape) <= 2 * sum(math.prod(extent(view)) for view in views)
        contrast = contrast_of(volume)
        for number, view in enumerate(views, 1):
            if number == 1 or not is_whole:
                view = whole_region(volume.shape) if is_whole else view
                picture, labels = picture_of(volume, view, contrast, radius), np.zeros(extent(view), np.int16)
                for other, (bounds, mask) in enumerate(objects, 1):
                    labels[within(bounds, view)][mask[within(view, bounds)]] = other
                distinct.append(ExampleView(view, picture, features.labels_on(labels, picture.colours.shape), number))
            shown.append(distinct[-1]._replace(number=number))
    pictures = [(own.picture, own.labels) for own in distinct if own.labels.any()]
    return Kind(
        radius, math.exp(np.median(sizes)), spread, features.appearance_of(pictures) if pictures else None
    ), shown


@functools.cache
def shipped_network(ndim: int) -> UNet:
    return UNet(read_weights(Path(__file__).with_name(f"weights_{ndim}d.npz")))


def _objects(labels: Array) -> list[tuple[Region, Array]]:
    """The bounds and masks of evenly picked objects."""
    numbered, is_object = np.zeros(labels.shape, np.int32), labels > 0
    numbered[is_object] = np.unique(labels[is_object], return_inverse=True)[1] + 1
    regions = list(enumerate(ndi.find_objects(numbered), 1))
    picked = regions[:: max(1, math.ceil(len(regions) / MOST_EXAMPLES))]
    return [(bounds, numbered[bounds] == number) for number, bounds in picked]
