"""The cell body round a root. It has no centreline, so it tells neither a tree's width nor the way out."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi

from ..grid import Array
from ..terms.volume import Volume
from .evidence import BinnedImage
from .features import RADIUS
from .profile import CLEAR, examine, snap

BINNING, WINDOW = 2, {2: 256, 3: 128}  # finest voxels
LEAST_RADIUS = 6.0  # finest voxels; the network leads a route through anything smaller
SURROUND = 1.6, 2.2  # radii from the centre, between which the filaments that leave are sought
RIM = 1.25  # radii; the network is unsure of a filament this near
WIDEST_EXIT = 0.7  # radii; with a wider one, the ball is just a part of a thick filament
MOST_EXITS = 4


class Soma(NamedTuple):
    """A ball in finest voxels, and the voxels on the plainest filaments that leave it, the best first."""

    centre: tuple[float, ...]
    radius: float
    exits: tuple[tuple[int, ...], ...]

    def holds(self, image: BinnedImage, bins: Array) -> Array:
        """For each of the bins, (..., ndim), whether it is in the soma or at its rim."""
        offsets = image.to_voxels(bins) * image.volume.spacing - self.centre
        is_inside: Array = np.linalg.norm(offsets, axis=-1) <= RIM * self.radius
        return is_inside


def find_soma(volume: Volume, root: Array) -> Soma | None:
    """The widest ball round the voxel `root` that looks like it, if that stands out from what surrounds it."""
    image = BinnedImage(volume, BINNING)
    size = np.minimum(np.ceil(WINDOW[volume.ndim] / image.spacing).astype(int), image.shape)
    values, corner = image.window(root // image.factors - size // 2, size)
    here = root // image.factors - corner
    likeness = _likeness(ndi.gaussian_filter(values, [0, *(BINNING / image.spacing)]), here)
    pieces = ndi.label(likeness > 0.5)[0]
    body = (pieces == pieces[*here]) & (pieces > 0)
    if body.all() or not body.any():
        return None
    bins, depths = np.argwhere(body), ndi.distance_transform_edt(body, image.spacing)
    own = depths[body] * (np.linalg.norm((bins - here) * image.spacing, axis=1) <= depths[body])
    centre, radius = bins[own.argmax()], float(own.max())
    if radius < LEAST_RADIUS:
        return None
    bins = np.argwhere(np.ones(size, bool))
    distances = np.linalg.norm((bins - centre) * image.spacing, axis=1) / radius
    bins = bins[(distances >= SURROUND[0]) & (distances <= SURROUND[1])]
    if not len(bins) or depths[*bins.T].max() > WIDEST_EXIT * radius or _filament_radius(volume, root) < radius / 2:
        return None
    exits = image.to_voxels(_peaks(bins, likeness[*bins.T], image.spacing / radius) + corner).astype(int)
    middle = image.to_voxels(centre + corner) * volume.spacing
    return Soma(tuple(middle.tolist()), radius, tuple(map(tuple, exits.tolist())))


def _likeness(values: Array, here: Array) -> Array:
    """From (channels, *size), an image that is 1 at the bin `here` and 0 on the background."""
    values = np.moveaxis(values, 0, -1)
    values = values - np.median(values.reshape(-1, values.shape[-1]), axis=0)
    contrast = values[*here]
    likeness: Array = values @ contrast / (contrast @ contrast or 1)
    return likeness


def _filament_radius(volume: Volume, voxel: Array) -> float:
    """In finest voxels, and infinite if none clearly shows. A thin one may run over a blob that is no part of it."""
    evidence = examine(volume, voxel[None])[0]
    found = snap(evidence, voxel)
    radius = evidence.image.binning * np.exp(evidence.at(found.bin[None])[RADIUS, 0])
    return float(radius) if found.chance >= CLEAR else np.inf


def _peaks(bins: Array, heights: Array, spacing: Array) -> Array:
    """The highest bins that are a unit of `spacing` apart, down to half the height of the first."""
    peaks, is_left = list[Array](), heights >= min(heights.max() / 2, heights.max())
    while is_left.any() and len(peaks) < MOST_EXITS:
        peaks.append(bins[np.where(is_left, heights, -np.inf).argmax()])
        is_left &= np.linalg.norm((bins - peaks[-1]) * spacing, axis=1) > 1
    return np.array(peaks)
