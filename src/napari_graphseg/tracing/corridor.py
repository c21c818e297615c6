"""The energy of a filament's mask, in a corridor around its route."""

import math
from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi

from ..energy import BACKGROUND, FREE, NAT, OBJECT, Energy, quantise
from ..grid import Array, Region, corners, edge_ends, extent, neighbour_offsets, region_holding
from ..native import kernel
from .evidence import Evidence
from .features import MASK, RADIUS

RADII = 0.5, 12.0  # bins; the network knows no others
STRETCH = 3.0  # how far along the route the radius is smoothed, in bins
BRANCH_POINT = 21  # bins along the route; a swelling half as long does not change the radius
SURE = 4.0  # nats; the network's evidence for or against a voxel counts up to this
# Beyond this many radii, a voxel's cost rises by OVERHANG nats a bin, which keeps side branches out.
REACH, OVERHANG = 1.3, 4.0
EDGE_NATS = 0.25
NEAR_ROUTE = 1.1  # nats for any voxel of the corridor, since the network does not know that a filament was clicked


class Corridor(NamedTuple):
    """One piece of a trace.

    Attributes:
        territory: the voxels of `region` that this piece decides. Pieces share none, unless the route meets itself.
    """

    region: Region
    territory: Array
    energy: Energy


def radii_along(evidence: Evidence, path: Array) -> Array:
    """The filament's radius at each voxel of a path, in finest voxels."""
    binning, radii = evidence.image.binning, np.exp(evidence.at(path // evidence.image.factors)[RADIUS])
    radii = ndi.median_filter(radii.clip(*RADII), BRANCH_POINT * binning, mode="reflect")
    smooth: Array = binning * ndi.gaussian_filter1d(radii.astype(float), STRETCH * binning, mode="reflect")
    return smooth


def corridor_radius(evidence: Evidence, radii: Array) -> float:
    """No voxel farther from the route than this, in finest voxels, is worth having in the mask."""
    return float(REACH * radii.max() + (SURE / OVERHANG + 0.5) * evidence.image.binning)


def fit_corridor(evidence: Evidence, path: Array, radii: Array, own: slice) -> Corridor:
    """The energy around the part `own` of a face-connected path. The rest of it claims the voxels nearer to it."""
    volume, binning = evidence.image.volume, evidence.image.binning
    spacing, radius = volume.spacing, corridor_radius(evidence, radii)
    region = region_holding(path[own], radius / spacing + 1, volume.shape)
    corner = corners(region)[0]
    context = slice(max(0, own.start - math.ceil(3 * radius)), own.stop + math.ceil(3 * radius))
    route, first = path[context] - corner, own.start - context.start
    nearest = _nearest(route, radius, spacing, extent(region))
    mine = route[first : first + own.stop - own.start]
    territory = (nearest >= first) & (nearest < first + len(mine))
    territory[tuple(mine.T)] = True
    voxels, place = np.argwhere(territory), (nearest[territory] - first).clip(0, len(mine) - 1)
    distance = np.linalg.norm(_gaps(voxels - mine[place], spacing), axis=1)
    overhang = (distance - REACH * radii[own][place]).clip(0) / binning
    odds = (evidence.interpolate(voxels + corner, MASK) + NEAR_ROUTE).clip(-SURE, SURE)
    unary, hard = np.zeros(territory.shape, np.int32), np.where(territory, np.int8(FREE), np.int8(BACKGROUND))
    unary[territory] = quantise(OVERHANG * overhang - odds)
    hard[tuple(mine[[0, -1]].T)] = OBJECT
    weights = {}
    counted = territory | (nearest < 0)
    for offset in neighbour_offsets(volume.ndim, 1):
        here, there = edge_ends(offset, territory.shape)
        weights[offset] = np.zeros(territory.shape, np.int32)
        weights[offset][here][counted[here] & counted[there]] = round(NAT * EDGE_NATS / np.dot(offset, spacing))
    return Corridor(region, territory, Energy(unary, weights, hard))


def _gaps(offsets: Array, spacing: Array) -> Array:
    """Offsets in finest voxels. Blur reaches about a slice, so the next one counts as near, however thick."""
    gaps: Array = np.maximum(np.abs(offsets) * spacing - (spacing - 1), 0)
    return gaps


def _nearest(route: Array, radius: float, spacing: Array, shape: tuple[int, ...]) -> Array:
    """For each voxel within `radius` of the route, the index of the nearest route voxel, and -1 for the others."""
    reach = ((radius + (spacing - 1)) / spacing).astype(int)
    offsets = np.argwhere(np.ones(2 * reach + 1, bool)) - reach
    lengths = np.linalg.norm(_gaps(offsets, spacing), axis=1).astype(np.float32)
    nearest, distance = np.full(shape, -1, np.int32), np.full(shape, np.inf, np.float32)
    _stamp(
        route,
        offsets[lengths <= radius],
        lengths[lengths <= radius],
        np.array(shape),
        nearest.ravel(),
        distance.ravel(),
    )
    return nearest


@kernel
def _stamp(route: Array, offsets: Array, lengths: Array, shape: Array, nearest: Array, distance: Array) -> None:
    for index in range(len(route)):
        for row in range(len(offsets)):
            voxel, is_inside = 0, True
            for axis in range(len(shape)):
                coordinate = route[index, axis] + offsets[row, axis]
                is_inside &= 0 <= coordinate < shape[axis]
                voxel = voxel * shape[axis] + coordinate
            if is_inside and lengths[row] < distance[voxel]:
                nearest[voxel], distance[voxel] = index, lengths[row]
