"""Reshaping one object's mask: splitting, cutting, growing, shrinking and filling it."""

import itertools
from collections.abc import Sequence

import numpy as np
from scipy import ndimage as ndi
from skimage.draw import line_nd
from skimage.morphology import local_maxima, reconstruction
from skimage.segmentation import watershed

from ...grid import Array

# A neck is thinner than the parts on both sides by this share of the object's largest radius, and by these voxels.
NECK_SHARE, LEAST_NECK = 0.1, 0.75


def parts_of(mask: Array, spacing: Sequence[float]) -> Array:
    """Labels from 1 for the separate pieces of `mask` or, if it is one piece, for what its necks part."""
    pieces: Array
    neighbours = np.ones((3,) * mask.ndim)  # A thin filament holds together by its corners.
    pieces, found = ndi.label(mask, neighbours)
    if found > 1:
        return pieces
    margins = [int(size > 1) for size in mask.shape]  # What is one slice thick has its necks within that slice.
    radii = ndi.distance_transform_edt(np.pad(mask, [(margin, margin) for margin in margins]), spacing)
    domes = reconstruction(radii - max(NECK_SHARE * radii.max(), LEAST_NECK * min(spacing)), radii)
    cores = ndi.label(local_maxima(domes) & (radii > 0), neighbours)[0]
    pieces = watershed(-radii, cores, mask.ndim, mask=radii > 0)
    return pieces[tuple(slice(margin, margin + size) for margin, size in zip(margins, mask.shape, strict=True))]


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
