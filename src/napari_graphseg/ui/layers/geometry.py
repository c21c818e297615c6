"""Carrying coordinates between layers whose transforms, units and numbers of axes differ."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Layer
from napari.utils.transforms import CompositeAffine
from numpy.typing import ArrayLike

from ...grid import Array

TRANSFORMS = ("scale", "translate", "rotate", "shear", "affine", "units")


def affine_of(layer: Layer) -> tuple[Array, Array]:
    """The matrix and the shift with which `points @ matrix + shift` is in the world, in the layer's own units."""
    shift = np.array(layer.data_to_world(np.zeros(layer.ndim)), float)
    return np.array([layer.data_to_world(step) for step in np.eye(layer.ndim)]) - shift, shift


def unit_factors(units: Sequence[Any], targets: Sequence[Any]) -> Array:
    """What takes each axis to its target's unit, axes being aligned from the right. 1 where nothing does."""
    factors = np.ones(len(units))
    for axis in range(-min(len(units), len(targets)), 0):
        if units[axis] != targets[axis] and units[axis].dimensionality == targets[axis].dimensionality:
            factors[axis] = (1 * units[axis]).m_as(targets[axis])
    return factors


def viewer_to_image(position: ArrayLike, viewer: ViewerModel, image: Image) -> Array:
    """A position of the cursor or of the sliders, in the image's data coordinates."""
    matrix, shift = affine_of(image)
    found: Array = (_in_image_units(position, viewer, image) - shift) @ np.linalg.inv(matrix)
    return found


def image_to_viewer(place: Array, viewer: ViewerModel, image: Image) -> Array:
    """The way back, for the viewer's last `image.ndim` axes."""
    world, units = np.array(image.data_to_world(place)), viewer.layers.units
    return world if units is None else world * unit_factors(image.units, units[-image.ndim :])


def layer_to_image(points: Array, layer: Layer, viewer: ViewerModel, image: Image) -> Array:
    """A layer's (n, layer.ndim) points in the image's data coordinates. Axes that it lacks follow the sliders."""
    matrix, shift = affine_of(layer)
    own = points @ matrix + shift
    if viewer.layers.units is not None:  # With pixels beside lengths, napari draws every layer without its units.
        own *= unit_factors(layer.units, image.units)
    world = np.tile(_in_image_units(viewer.dims.point, viewer, image), (len(points), 1))
    shared = min(layer.ndim, image.ndim)
    world[:, -shared:] = own[:, -shared:]
    matrix, shift = affine_of(image)
    found: Array = (world - shift) @ np.linalg.inv(matrix)
    return found


def image_to_layer(point: Array, image: Image, viewer: ViewerModel, layer: Layer) -> Array:
    world = np.array(image.data_to_world(point))
    if viewer.layers.units is not None:
        world *= unit_factors(image.units, layer.units)
    return np.asarray(layer.world_to_data(world))


def look_at(place: Array, viewer: ViewerModel, image: Image, keep: Sequence[int] = ()) -> None:
    """`slide_to`, and centre the view there."""
    point = slide_to(place, viewer, image, keep)
    viewer.scene.camera.center = tuple(point[list(viewer.dims.displayed)])


def slide_to(place: Array, viewer: ViewerModel, image: Image, keep: Sequence[int] = ()) -> Array:
    """Move all sliders but `keep` to a place in the image's data coordinates, and return that point of the world."""
    world, point = image_to_viewer(place, viewer, image), np.array(viewer.dims.point)
    moved = [axis for axis in range(image.ndim) if axis not in keep]
    point[-image.ndim :][moved] = world[moved]
    viewer.dims.point = tuple(point)
    return point


def placement(image: Image, coarseness: Array) -> dict[str, Any]:
    """The attributes that lay a layer exactly over `image`, if each of its voxels spans `coarseness` of the image's."""
    to_physical = CompositeAffine(image.scale, image.translate, rotate=image.rotate, shear=image.shear)
    return {
        "scale": image.scale * coarseness,
        "translate": to_physical((coarseness - 1) / 2),
        "rotate": image.rotate,
        "shear": image.shear,
        "affine": image.affine.affine_matrix,
        "units": image.units,
        "axis_labels": image.axis_labels,
    }


def is_straight(layer: Layer) -> bool:
    """Whether each of its axes lies along the same axis of the world."""
    matrix = affine_of(layer)[0]
    return np.allclose(matrix, np.diag(np.diag(matrix)), atol=1e-9 * np.abs(matrix).max())


def coincide(first: Layer, second: Layer) -> bool:
    """Whether equal data coordinates of two layers are the same place."""
    if first.ndim != second.ndim:
        return False
    (matrix, shift), (other_matrix, other_shift) = affine_of(first), affine_of(second)
    factors = unit_factors(first.units, second.units)
    to_voxels = np.linalg.inv(other_matrix)
    return np.allclose(matrix * factors @ to_voxels, np.eye(first.ndim), atol=1e-5) and np.allclose(
        (shift * factors - other_shift) @ to_voxels, 0, atol=1e-2
    )


def _in_image_units(position: ArrayLike, viewer: ViewerModel, image: Image) -> Array:
    world = np.asarray(position, float)[-image.ndim :]
    units = viewer.layers.units
    return world if units is None else world * unit_factors(units[-image.ndim :], image.units)
