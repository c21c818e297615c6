"""Star shapes (Veksler, 2008; Gulshan et al., 2010): each voxel needs the next one on its ray to a centre."""

import numpy as np
from scipy import ndimage as ndi

from ..grid import Array, face_offsets
from .geodesic import cheapest_paths

# On a geodesic ray, a change of the whole intensity range counts as this many times the region's longest side.
DETOUR = 1.0
GOLDEN_RATIO = (5**0.5 - 1) / 2


def star_parents(centres: Array, spacing: Array, is_open: Array, pixels: Array | None) -> Array:
    """The index in `face_offsets` of each voxel's parent, -1 at a centre. With `pixels` the rays are geodesic."""
    straight = _straight(centres, spacing, is_open.shape)
    if pixels is None:
        return straight
    heights = ndi.gaussian_filter(pixels, (0, *(1 / spacing))) * (DETOUR * np.multiply(is_open.shape, spacing).max())
    paths = cheapest_paths(np.where(is_open, 1, np.inf), centres, spacing, heights=heights, reach=1)
    faces = face_offsets(is_open.ndim)
    backwards = np.array([*(faces.index(tuple(-step)) for step in paths.steps), -1], np.int8)
    # On flat ground many paths tie, so the straight ray is kept wherever it is about as cheap.
    parent = _parent_indices(straight)
    climb = np.linalg.norm(heights - heights.reshape(len(heights), -1)[:, parent], axis=0)
    before, length = paths.cost.ravel()[parent], spacing[straight % is_open.ndim]
    is_as_cheap = (before < paths.cost) & (before + climb + length <= paths.cost + 1e-3)
    return np.where(is_as_cheap | np.isinf(paths.cost), straight, backwards[paths.last_step])


def shadowed(parents: Array, is_background: Array) -> Array:
    """The voxels whose ray meets background."""
    hidden, ancestor = is_background.ravel(), _parent_indices(parents).ravel()
    while True:
        hidden, further = hidden | hidden[ancestor], ancestor[ancestor]
        if np.array_equal(further, ancestor):
            return hidden.reshape(parents.shape)
        ancestor = further


def _parent_indices(parents: Array) -> Array:
    strides = np.array(parents.strides) // parents.itemsize
    jumps = np.append(np.array(face_offsets(parents.ndim)) @ strides, 0)
    indices: Array = np.arange(parents.size).reshape(parents.shape) + jumps[parents]
    return indices


def _straight(centres: Array, spacing: Array, shape: tuple[int, ...]) -> Array:
    elsewhere = np.ones(shape, bool)
    elsewhere[tuple(centres.T)] = False
    nearest = ndi.distance_transform_edt(elsewhere, spacing, return_distances=False, return_indices=True)
    ahead = nearest - np.indices(shape, np.int32)
    steps = np.abs(ahead).cumsum(axis=0)
    # Each axis is taken as often as its share of the way. Always taking the longest would bend the rays.
    axis = (steps <= steps[-1] * GOLDEN_RATIO % 1 * steps[-1]).sum(axis=0).clip(0, len(shape) - 1)
    is_backwards = np.take_along_axis(ahead, axis[None], axis=0)[0] < 0
    return np.where(elsewhere, axis + len(shape) * is_backwards, -1).astype(np.int8)
