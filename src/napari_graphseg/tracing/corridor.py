"""The energy of a filament's mask, in a corridor around its route."""

import math
from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi

from ..energy import BACKGROUND, FREE, NAT, OBJECT, Energy, quantise
from ..grid import Array, Region, corners, edge_ends, extent, neighbour_offsets, region_holding
from ..native import kernel
from ..terms.volume import Volume
from .look import BLUR_SHARE, Look, blur, despeckle

CORRIDOR_SHARE = 1.25  # of the widest flank
RING = 0.5  # the thickness of the rings in which the profile is measured, in finest voxels
STRETCH = 4.0  # how far along the route a measurement is smoothed, in voxels
PROFILE_BLUR = 1.5  # rings
BRANCH_POINT = 31  # voxels along the route; a swelling half as long does not change the radius
# The filament ends where it has fallen to this share of its height above the background.
EDGE_LEVEL = 0.3
# Its height is taken to be at least this share of its median, and this many noises, so that a gap stays a gap.
LEAST_HEIGHT, LEAST_NOISES = 0.3, 2.0
NATS = 8.0  # for a whole height above or below the edge
# Beyond the measured radius, the cost rises by this many heights a voxel, which keeps side branches out.
# Within the radius it falls by half of that, which carries the mask over a single dark voxel.
OVERHANG = 0.5
EDGE_NATS = 0.25
THIN = 2.5  # radius, in finest voxels


class Corridor(NamedTuple):
    """One piece of a trace.

    Attributes:
        territory: the voxels of `region` that this piece decides. Pieces share none, unless the route meets itself.
        radii: for each voxel of the piece's route, in finest voxels.
        shifts: from each voxel of that route to the filament's middle.
    """

    region: Region
    territory: Array
    energy: Energy
    radii: Array
    shifts: Array


def corridor_radius(look: Look) -> float:
    return CORRIDOR_SHARE * look.flanks[-1]


def fit_corridor(volume: Volume, look: Look, path: Array, own: slice) -> Corridor:
    """The energy around the part `own` of a face-connected path. The rest of it claims the voxels nearer to it."""
    spacing, radius = volume.spacing, corridor_radius(look)
    region = region_holding(path[own], radius / spacing + 1, volume.shape)
    context = slice(max(0, own.start - math.ceil(3 * radius)), own.stop + math.ceil(3 * radius))
    route, first = path[context] - corners(region)[0], own.start - context.start
    nearest, distance = _nearest(route, radius, spacing, extent(region))
    pixels = blur(despeckle(look.mix(volume.read(region))), 0.7 * BLUR_SHARE * look.flanks[0], spacing)
    mine = route[first : first + own.stop - own.start]
    territory = (nearest >= first) & (nearest < first + len(mine))
    territory[tuple(mine.T)] = True
    place, distance = (nearest[territory] - first).clip(0, len(mine) - 1), distance[territory]
    level, radii = _profile(pixels[territory], place, distance, len(mine), look.noise)
    offsets = np.argwhere(territory) - mine[place]
    shifts = _shifts(offsets, place, (level > 0.5) & (distance <= 2 * radii[place]), radii)
    # A thick slice holds some of the filament if any part of it is within the radius.
    overhang = np.linalg.norm(np.maximum(np.abs(offsets) * spacing - (spacing - 1) / 2, 0), axis=1) - radii[place]
    unary, hard = np.zeros(territory.shape, np.int32), np.where(territory, np.int8(FREE), np.int8(BACKGROUND))
    brightness = EDGE_LEVEL - level.clip(EDGE_LEVEL - 1, 1)
    unary[territory] = quantise(NATS * (brightness + OVERHANG * overhang.clip(-0.5)))
    hard[tuple(mine[[0, -1]].T)] = OBJECT
    weights = {}
    counted = territory | (nearest < 0)
    for offset in neighbour_offsets(volume.ndim, 1):
        here, there = edge_ends(offset, territory.shape)
        weights[offset] = np.zeros(territory.shape, np.int32)
        weights[offset][here][counted[here] & counted[there]] = round(NAT * EDGE_NATS / np.dot(offset, spacing))
    return Corridor(region, territory, Energy(unary, weights, hard), radii, shifts)


def _shifts(offsets: Array, place: Array, is_inside: Array, radii: Array) -> Array:
    """A route cuts the bends of a wide filament. In a thin one it has no room to, and a shift would only add noise."""
    sums = [np.bincount(place, weights * is_inside, len(radii)) for weights in (1.0, *offsets.T)]
    count, *moments = ndi.gaussian_filter1d(np.array(sums), max(STRETCH, float(np.median(radii))), axis=1)
    shifts: Array = np.transpose(moments / np.maximum(count, 1) * np.clip(radii - THIN, 0, 1))
    return shifts


def _nearest(route: Array, radius: float, spacing: Array, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """For each voxel within `radius` of the route, the index of the nearest route voxel (else -1) and its distance."""
    reach = (radius / spacing).astype(int)
    offsets = np.argwhere(np.ones(2 * reach + 1, bool)) - reach
    lengths = np.linalg.norm(offsets * spacing, axis=1).astype(np.float32)
    nearest, distance = np.full(shape, -1, np.int32), np.full(shape, np.inf, np.float32)
    _stamp(
        route,
        offsets[lengths <= radius],
        lengths[lengths <= radius],
        np.array(shape),
        nearest.ravel(),
        distance.ravel(),
    )
    return nearest, distance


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


def _profile(values: Array, place: Array, distance: Array, length: int, noise: float) -> tuple[Array, Array]:
    """Each voxel's height as a share of the filament's there, and the radius at each place along the route."""
    ring = np.rint(distance / RING).astype(int)
    rings = ring.max() + 2

    def by_ring(weights: Array | None) -> Array:
        sums = np.bincount(place * rings + ring, weights, length * rings).reshape(length, rings).astype(float)
        smoothed: Array = ndi.gaussian_filter(sums, (STRETCH, 0.6), mode=("reflect", "constant"))
        return smoothed

    counts = by_ring(None)
    means = by_ring(values) / np.maximum(counts, 1e-9)
    # A ring that holds no voxel takes the mean of the one inside it.
    seen = np.maximum.accumulate(np.where(counts > 0.05, np.arange(rings), 0), axis=1)
    means = np.take_along_axis(means, seen, axis=1)
    # The edge is where the profile falls fastest, which does not depend on what lies further out.
    fall = -ndi.gaussian_filter1d(means, PROFILE_BLUR, axis=1, order=1, mode="mirror")
    radii = RING * (fall.argmax(axis=1).clip(1) + 0.5)
    radii = ndi.gaussian_filter1d(ndi.median_filter(radii, BRANCH_POINT, mode="reflect"), STRETCH, mode="reflect")
    distances = RING * np.arange(rings)
    background = np.where(distances <= 2 * radii[:, None] + 1, means, np.inf).min(axis=1)
    heights = np.where(distances <= radii[:, None], means, -np.inf).max(axis=1) - background
    heights = np.maximum(heights, max(LEAST_HEIGHT * float(np.median(heights)), LEAST_NOISES * noise, 1e-6))
    return (values - background[place]) / heights[place], radii
