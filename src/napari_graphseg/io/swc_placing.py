"""Laying the trees of an SWC file over an image. The format has no field for its unit."""

from dataclasses import replace
from enum import StrEnum

import numpy as np

from ..errors import InputError
from ..grid import Array
from ..tracing.tree import Tree
from .image import Image
from .swc import MICROMETRE, VOXEL, Swc
from .units import IN_MICROMETRES, conversion

LEAST_INSIDE = 0.5  # The share of a file's nodes that must lie in the image.
NEARLY_ALL = 0.98


class Coordinates(StrEnum):
    AUTOMATIC = "automatic"
    PHYSICAL = "physical units"
    VOXELS = "voxels"


def trees_over(
    image: Image, swc: Swc, frames: tuple[int, ...], frame: tuple[int, ...], coordinates: Coordinates
) -> tuple[list[Tree], Coordinates]:
    """The trees in voxels, and how the file was read.

    `frames` is the length of each time axis. Trees that name no frame go to `frame`.
    """
    shape = image.spatial_shape
    trees = [replace(tree, points=tree.points[:, -len(shape) :], frame=tree.frame or frame) for tree in swc.trees]
    for tree in trees:
        if len(tree.frame) != len(frames) or np.greater_equal(tree.frame, frames).any():
            raise InputError(f"The file has a tree in frame {', '.join(map(str, tree.frame))}, which this image lacks.")
    points = np.concatenate([tree.points for tree in trees])

    def inside(reading: Coordinates) -> float:
        voxels = points / _voxel_size(swc, image, reading)
        return float(((voxels >= -1) & (voxels <= shape)).all(axis=1).mean())

    if coordinates is Coordinates.AUTOMATIC:
        is_physical = swc.unit != VOXEL
        if swc.unit is None and swc.voxel_size is None:
            is_physical = _has_spacing(image) and inside(Coordinates.PHYSICAL) >= NEARLY_ALL * inside(
                Coordinates.VOXELS
            )
        coordinates = Coordinates.PHYSICAL if is_physical else Coordinates.VOXELS
    if inside(coordinates) < LEAST_INSIDE:
        raise InputError(
            f"Read in {coordinates}, most of that file lies outside this image. Check the spacing under Axes, "
            "or open it with File ▸ Open to see it on its own."
        )
    return [tree.scaled(1 / _voxel_size(swc, image, coordinates)) for tree in trees], coordinates


def _has_spacing(image: Image) -> bool:
    return image.unit is not None or not np.allclose(image.voxel_size or 1, 1)


def _voxel_size(swc: Swc, image: Image, coordinates: Coordinates) -> Array:
    """A voxel of the image in the file's unit."""
    ndim = len(image.spatial_shape)
    spacing = np.array(image.voxel_size or (1.0,) * ndim)
    if coordinates is Coordinates.VOXELS:
        return np.ones(ndim)
    if image.unit and swc.unit in IN_MICROMETRES:
        return np.asarray(spacing * conversion(image.unit, swc.unit))
    if swc.voxel_size is not None:
        return np.array(swc.voxel_size[-ndim:])
    if swc.unit in IN_MICROMETRES and not _has_spacing(image):
        raise InputError(f"That file is in {swc.unit}, but the image has no spacing. Enter it under Axes.")
    return np.asarray(spacing * conversion(image.unit, MICROMETRE))
