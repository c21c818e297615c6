"""Reshaping one object's mask: cutting, growing, shrinking and filling it."""

import itertools
from collections.abc import Sequence

import numpy as np
from scipy import ndimage as ndi
from skimage.draw import line_nd

from ....grid import Array


def sides_of(mask: Array, line: Array) -> Array:
    """Labels from 1 for the parts of `mask` that a line, (n, ndim), parts. No voxel is lost.

    In a volume the line lies in one slice, and cuts through all that are parallel to it. A line that ends inside the
    object is carried straight on.
    """
    across = (int(np.ptp(line, axis=0).argmin()),) if mask.ndim == 3 else ()
    footprint, flat = np.asarray(mask.any(axis=across)), np.delete(line, across, axis=1)
    flat = flat[np.append(True, np.diff(flat, axis=0).any(axis=1))]
    sides = np.zeros(footprint.shape, np.int32)
    if len(flat) > 1:
        sides = _sides(footprint, flat)
        if sides.max() < 2:
            outwards = flat[[0, -1]] - flat[[1, -2]]
            ends = flat[[0, -1]] + outwards * sum(footprint.shape) / np.linalg.norm(outwards, axis=1)[:, None]
            is_met = (_drawn(flat, footprint.shape) & footprint).any()
            sides = _sides(footprint, np.array([ends[0], *flat, ends[1]])) if is_met else sides
    parts: Array = np.expand_dims(sides, across) * mask
    return parts


def grown(mask: Array, distance: float, spacing: Sequence[float]) -> Array:
    """`mask` with all within `distance` of it or, if that is negative, without all so near to what it lacks."""
    if distance < 0:
        return mask if mask.all() else ~grown(~mask, -distance, spacing)
    near: Array = ndi.distance_transform_edt(~mask, spacing) <= distance * (1 + 1e-9)
    return near


def filled(mask: Array) -> Array:
    """`mask` with its holes. A volume that is one slice thick is filled within that slice."""
    is_slice = mask.ndim == 3 and 1 in mask.shape
    whole: Array = ndi.binary_fill_holes(mask.squeeze(mask.shape.index(1)) if is_slice else mask).reshape(mask.shape)
    return whole


def _drawn(vertices: Array, shape: tuple[int, ...]) -> Array:
    voxels = np.hstack([line_nd(a, b, endpoint=True) for a, b in itertools.pairwise(np.rint(vertices))]).T
    drawn = np.zeros(shape, bool)
    drawn[tuple(voxels[((voxels >= 0) & (voxels < shape)).all(axis=1)].T)] = True
    return drawn


def _sides(footprint: Array, vertices: Array) -> Array:
    """The line's own pixels, and pieces that it does not touch, go to the nearest side."""
    drawn = _drawn(vertices, footprint.shape) & footprint
    pieces = ndi.label(footprint & ~drawn)[0]
    touched = np.setdiff1d(pieces[ndi.binary_dilation(drawn)], 0)
    sides: Array = np.searchsorted(touched, pieces, "right") * np.isin(pieces, touched)
    if len(touched):
        sides = sides[tuple(ndi.distance_transform_edt(sides == 0, return_distances=False, return_indices=True))]
    return sides
