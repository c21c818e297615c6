"""How much a proposal looks like a whole object, in numbers that mean the same in 2D and 3D (Vicente, 2011, §5.4.2)."""

import math
from typing import NamedTuple

import numpy as np

from ...energy import BACKGROUND, OBJECT
from ...grid import Array, Region, bounding_region, corners, extent, region_around
from ...terms.bins import Bins
from .sources import Candidate

NEAR = 0.2  # of a proposal's size: how far its neighbourhood reaches


class Looks(NamedTuple):
    """The shipped forests were fitted to exactly these: any change needs new training."""

    source: float
    confidence: float
    size: float  # its side over that of the open cells, as are the spans
    least_span: float
    most_span: float
    off_centre: float  # from the middle of the open cells
    off_click: float  # in its own radii
    rim_share: float  # of the window's rim that it covers
    walled: float  # the share of its boundary that a box or the window dictates
    box_fill: float
    ellipse_fill: float  # a measure of convexity
    roundness: float  # its least axis over its greatest
    raggedness: float  # its boundary over that of its box
    edge: float  # the slope on its boundary, over that of its neighbourhood
    weak_edge: float  # the same for the weakest quarter
    inner_edge: float
    colour_near: float  # χ² distances from its neighbourhood, and from the window's surroundings
    colour_far: float
    texture_near: float
    texture_far: float


def chi_squared(first: Array, second: Array) -> Array:
    """Between histograms along the last axis, from 0 for the same shares to 1 for no bin in common."""
    first, second = (h / np.maximum(h.sum(axis=-1, keepdims=True), 1e-9) for h in (first, second))
    distance: Array = 0.5 * (np.square(first - second) / (first + second + 1e-9)).sum(axis=-1)
    return distance


def boundary_of(cells: Array) -> tuple[Array, Array]:
    """The cells of a mask that have a face to a cell outside it, and those others."""
    touching = np.zeros_like(cells)
    for axis in range(cells.ndim):
        mask, marked = cells.swapaxes(0, axis), touching.swapaxes(0, axis)
        differs = mask[1:] != mask[:-1]
        marked[1:] |= differs
        marked[:-1] |= differs
    return touching & cells, touching & ~cells


def looks_of(candidate: Candidate) -> Looks:
    window, ndim = candidate.window, candidate.cells.ndim
    bounds, is_open = bounding_region(candidate.cells), window.hard != BACKGROUND
    size, (start, stop) = np.array(extent(bounds)), corners(bounding_region(is_open))
    near = region_around(*corners(bounds), NEAR * size + 1, window.grid)
    cells, slope = candidate.cells[near], window.slope[near]
    places = np.array(np.nonzero(cells), float)
    count, centre = places.shape[1], places.mean(axis=1)
    offsets = (places - centre[:, None]) * window.spacing[:, None]
    moments = np.einsum("an,bn->ab", offsets, offsets) / count + np.diag(window.spacing**2 / 12)
    radii = np.sqrt((ndim + 2) * np.linalg.eigvalsh(moments))
    centre += corners(near)[0] + 0.5
    clicks = np.argwhere(window.hard == OBJECT) + 0.5
    inner, outer = boundary_of(cells)
    edge = np.sort(slope[inner | outer]) / (usual := float(slope.mean()) + 1e-6)
    colours, textures = (_distances(bins, candidate, near) for bins in (window.colours, window.textures))
    return Looks(
        candidate.source,
        candidate.confidence(),
        (count / np.count_nonzero(is_open)) ** (1 / ndim),
        (size / (stop - start)).min(),
        (size / (stop - start)).max(),
        float(np.linalg.norm((centre - (start + stop) / 2) / (stop - start))),
        float(np.linalg.norm((clicks.mean(axis=0) - centre) * window.spacing)) / radii[-1] if len(clicks) else -1,
        _mean(candidate.cells[window.surroundings & is_open]),
        _mean(~is_open[near][outer]),
        (count / size.prod()) ** (2 / ndim),
        (count * window.spacing.prod() / (math.pi * (ndim + 1) / 3 * radii.prod())) ** (2 / ndim),
        radii[0] / radii[-1],
        np.count_nonzero(inner) / (2 * size.prod() / size).sum(),
        _mean(edge),
        edge[len(edge) // 4] if len(edge) else 0,
        _mean(slope[cells & ~inner]) / usual,
        *colours,
        *textures,
    )


def _mean(values: Array) -> float:
    return float(values.mean()) if values.size else 0.0


def _distances(bins: Bins, candidate: Candidate, near: Region) -> tuple[float, float]:
    cells, nearby = candidate.cells[near], bins._replace(of_voxel=bins.of_voxel[near])
    others = np.stack([nearby.histogram(~cells), bins.histogram(candidate.window.surroundings)])
    from_near, from_far = chi_squared(nearby.histogram(cells), others)
    return from_near, from_far
