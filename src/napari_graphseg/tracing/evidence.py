"""The filament network's answer for an image, computed a tile at a time and only where it is asked for."""

import functools
from pathlib import Path

import numpy as np
from scipy import ndimage as ndi

from ..grid import Array, Region, corners, extent, region_around, region_holding, within
from ..learned.network import UNet, read_weights
from ..terms.volume import Volume
from .features import OUTPUTS, features

# A tile, and what the network sees beyond it on each side, with the thickest axis of a volume first.
TILE = {2: (64, 64), 3: (12, 32, 32)}
HALO = {2: (8, 8), 3: (2, 4, 4)}
HUGE = 1e100  # larger values count as missing, like NaN, so that sums of them cannot overflow


@functools.cache
def filament_network(ndim: int) -> UNet:
    return UNet(read_weights(Path(__file__).with_name(f"weights_{ndim}d.npz")))


class BinnedImage:
    """An image whose voxels are averaged into bins about `binning` finest voxels wide.

    Attributes:
        factors: voxels to a bin, along each axis.
        shape: in bins.
        spacing: a bin's size, in the image's finest voxels.
        blurred_spacing: that size in its own finest unit, but at most 2. Blur reaches about a slice, so the next one
            counts as near, however thick.
        axes: the order in which the network wants the axes.
        network: the shipped one by default.
    """

    def __init__(self, volume: Volume, binning: int, network: UNet | None = None) -> None:
        self.volume, self.binning, self.ndim = volume, binning, volume.ndim
        self.network = network or filament_network(volume.ndim)
        self.factors: Array = np.maximum(np.rint(binning / volume.spacing), 1).astype(int)
        self.shape: Array = -(-np.array(volume.shape) // self.factors)
        self.spacing: Array = volume.spacing * self.factors
        self.blurred_spacing: Array = np.minimum(self.spacing / self.spacing.min(), 2)
        self.axes = np.argsort(-self.spacing, kind="stable")

    def window(self, start: Array, size: Array) -> tuple[Array, Array]:
        """Finite values, (channels, *size), and the corner that they start at, which is moved to keep them inside."""
        start = np.minimum(start, self.shape - size).clip(0)
        region = region_around(start * self.factors, (start + size) * self.factors, 0, self.volume.shape)
        values = self.volume.read(region).astype(float)
        for channel in values:
            if not (finite := np.abs(channel) < HUGE).all():
                channel[~finite] = np.median(channel[finite]) if finite.any() else 0
        if (missing := size * self.factors - extent(region)).any():
            values = np.pad(values, [(0, 0), *((0, count) for count in missing)], "edge")
        for axis in np.flatnonzero(self.factors > 1):
            firsts = range(self.factors[axis])
            values = np.mean([values.swapaxes(0, axis + 1)[first :: len(firsts)] for first in firsts], axis=0)
            values = values.swapaxes(0, axis + 1)
        return values, start

    def answer(self, windows: Array) -> Array:
        """The network's channels, (n, channels, *size), for windows of (n, *size), where sizes are multiples of 8."""
        # Small windows go side by side, as each run of the network has a fixed cost.
        inputs = np.concatenate([features(window.transpose(self.axes)) for window in windows], axis=1)
        answer = self.network(inputs)
        return answer.reshape(len(answer), len(windows), -1, *answer.shape[2:]).transpose(
            1, 0, *(2 + np.argsort(self.axes))
        )

    def in_image_order(self, sizes: tuple[int, ...]) -> Array:
        """Sizes that are given with the thickest axis first."""
        return np.array(sizes)[np.argsort(self.axes)]

    def to_voxels(self, bins: Array) -> Array:
        voxels: Array = np.minimum(bins * self.factors + (self.factors - 1) / 2, np.subtract(self.volume.shape, 1))
        return voxels

    def to_bins(self, voxels: Array) -> Array:
        bins: Array = (voxels - (self.factors - 1) / 2) / self.factors
        return bins


class Evidence:
    """The network's channels (see `features`) on the bins of an image, for one weighted sum of its channels.

    The weights make the filament bright, so those of a dark one are negative.
    """

    def __init__(self, image: BinnedImage, weights: Array) -> None:
        self.image, self.weights = image, weights
        self.tile_shape, self._halo = image.in_image_order(TILE[image.ndim]), image.in_image_order(HALO[image.ndim])
        self._tiles: dict[tuple[int, ...], Array] = {}

    def tile(self, index: tuple[int, ...]) -> Array:
        """(channels, *tile_shape), or less of that at the image's far edges."""
        if index not in self._tiles:
            region = self._region(index)
            values, start = self.image.window(corners(region)[0] - self._halo, self.tile_shape + 2 * self._halo)
            answer = self.image.answer(np.einsum("c,c...->...", self.weights, values)[None])[0]
            window = tuple(map(slice, start, start + answer.shape[1:]))
            self._tiles[index] = answer[:, *within(region, window)].copy()
        return self._tiles[index]

    def at(self, bins: Array) -> Array:
        """(channels, n) at whole bins, (n, ndim)."""
        indices, offsets = np.divmod(bins, self.tile_shape)
        keys = np.ravel_multi_index(tuple(indices.T), tuple(self.image.shape))
        values = np.empty((OUTPUTS[self.image.ndim], len(bins)), np.float32)
        for first in np.unique(keys, return_index=True)[1]:
            members = np.flatnonzero(keys == keys[first])
            values[:, members] = self.tile(tuple(indices[first].tolist()))[:, *offsets[members].T]
        return values

    def interpolate(self, voxels: Array, channel: int) -> Array:
        """One channel at voxels of the image, (n, ndim). Memory grows with the box around them."""
        if self.image.binning == 1:
            return self.at(voxels)[channel, :]
        places = self.image.to_bins(voxels).clip(0, self.image.shape - 1)
        region = region_holding(places, 1, tuple(self.image.shape))
        corner, needed = corners(region)[0], np.zeros(extent(region), bool)
        needed[tuple((places - corner).astype(int).T)] = True
        needed = ndi.maximum_filter(needed, 2)  # the bins after those too
        values = np.zeros(needed.shape, np.float32)
        values[needed] = self.at(np.argwhere(needed) + corner)[channel]
        interpolated: Array = ndi.map_coordinates(values, (places - corner).T, order=1)
        return interpolated

    def _region(self, index: tuple[int, ...]) -> Region:
        start = index * self.tile_shape
        return region_around(start, start + self.tile_shape, 0, tuple(self.image.shape))
