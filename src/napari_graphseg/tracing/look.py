"""What the clicks tell of a filament: which channels show it, whether it is bright or dark, and how wide it is."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi

from ..grid import Array, corners, region_around
from ..terms.volume import LEVELS, Volume
from .probes import Probes, best_contrasts, in_3d, make_probes

# The distances from a filament's middle to its background that are tried, in finest voxels.
FLANKS = {2: (2.5, 4.0, 6.4, 10.2, 16.4, 26.2), 3: (2.5, 4.0, 6.4, 10.2, 16.4)}
WIDTHS_FOLLOWED = 3
# A filament's width is the narrowest probe's that sees this share of the most that any sees.
WIDTH_SHARE = 0.6
BLUR_SHARE = 0.3  # of the narrowest flank
CLICK_SLIP = 1.5  # finest voxels
SURROUNDINGS = 32  # finest voxels around a click, in which noise and polarity are measured
SAMPLES_AN_AXIS = {2: 16, 3: 6}
# What noise alone scores near a click, in units of its median score.
CHANCE = 2.0
SPECK = 10.0  # contrasts by which a hot voxel exceeds all its neighbours


class Look(NamedTuple):
    """How a filament looks in `weights · (channels - offsets)`, where it is bright and has a contrast of about 1.

    Attributes:
        flanks: the widths of the probes that follow it.
        noise: what those probes see where there is nothing.
    """

    weights: Array
    offsets: Array
    flanks: tuple[float, ...]
    noise: float

    def probes(self, volume: Volume) -> Probes:
        return make_probes(self.flanks, tuple(volume.spacing))

    def mix(self, values: Array) -> Array:
        """Stored values, (channels, ...), as one image. A missing voxel gets the value around the clicks."""
        mixed = np.zeros(values.shape[1:], np.float32)
        for channel, weight, offset in zip(values, self.weights, self.offsets, strict=True):
            if weight:
                mixed += _shift(channel, offset, weight)
        return mixed

    def read(self, volume: Volume, start: Array, stop: Array) -> Array:
        """The mixed and blurred image between two corners in three axes."""
        return blur(despeckle(self.mix(_read_block(volume, start, stop))), BLUR_SHARE * self.flanks[0], volume.spacing)


def despeckle(mixed: Array) -> Array:
    """Bring hot and dead voxels back to the range of their neighbours."""
    if np.ptp(mixed) <= SPECK:
        return mixed
    around = np.ones((3, 3), bool).reshape((1,) * (mixed.ndim - 2) + (3, 3))
    around[..., 1, 1] = False
    low, high = ndi.minimum_filter(mixed, footprint=around), ndi.maximum_filter(mixed, footprint=around)
    return np.where((mixed < low - SPECK) | (mixed > high + SPECK), mixed.clip(low, high), mixed)


def blur(pixels: Array, sigma: float, spacing: Array) -> Array:
    sigmas = in_3d(sigma / spacing)[-pixels.ndim :]
    blurred: Array = ndi.gaussian_filter(pixels, np.where(sigmas > 0.3, sigmas, 0), truncate=2.5)
    return blurred


def _shift(channel: Array, offset: float, scale: float) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):
        shifted = np.subtract(channel, offset, dtype=np.result_type(channel.dtype, np.float32)) * float(scale)
        if channel.dtype.kind == "f":
            shifted = np.where(np.isfinite(shifted), shifted.clip(-LEVELS, LEVELS), 0)
    scaled: Array = shifted.astype(np.float32, copy=False)
    return scaled


def _read_block(volume: Volume, start: Array, stop: Array) -> Array:
    """(channels, z, y, x). Beyond its edge the image is mirrored, so that a filament along the edge has two sides."""
    start, stop = start[-volume.ndim :], stop[-volume.ndim :]
    region = region_around(start, stop, 0, volume.shape)
    low, high = corners(region)
    values = volume.read(region)
    if (low > start).any() or (high < stop).any():
        values = np.pad(values, [(0, 0), *zip(low - start, stop - high, strict=True)], "reflect")
    return values if volume.ndim == 3 else values[:, None]


def _lattice(radius: float, count: int, spacing: Array) -> Array:
    """Up to `count` evenly spread offsets an axis, (n, 3), within `radius` finest voxels along each."""
    axes = [np.unique(np.linspace(-reach, reach, count).round().astype(int)) for reach in np.floor(radius / spacing)]
    return in_3d(np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(spacing)))


class _Survey:
    """The surroundings of the clicks."""

    def __init__(self, volume: Volume, clicks: Array) -> None:
        self._spacing = volume.spacing
        close = _lattice(CLICK_SLIP, 3, volume.spacing)
        far = _lattice(SURROUNDINGS, SAMPLES_AN_AXIS[volume.ndim], volume.spacing)
        reach = make_probes(FLANKS[volume.ndim], tuple(volume.spacing)).reach + far.max(axis=0)
        self._voxels, self._close = np.concatenate([close, far]) + reach, len(close)
        self.blocks = np.stack([_read_block(volume, c - reach, c + reach + 1) for c in in_3d(clicks)], axis=1)

    def range_of(self, channel: int) -> tuple[float, float]:
        """A channel's typical value, and how far others lie from it."""
        values = self.blocks[channel][:, *self._voxels.T].astype(float)
        values = values[np.isfinite(values)]
        middle = float(np.median(values)) if values.size else 0.0
        distances = np.abs(values[values != middle] - middle)
        return middle, float(np.quantile(distances, 0.9)) if distances.size else 1.0

    def contrasts(self, blocks: Array, flanks: tuple[float, ...]) -> tuple[Array, Array]:
        """At the clicks, (bright or dark, widths, clicks), and around them, (bright or dark, widths, samples)."""
        probes = make_probes(flanks, tuple(self._spacing))
        blurred = (blur(block, BLUR_SHARE * flanks[0], self._spacing) for block in blocks)
        seen = np.stack([best_contrasts(block, self._voxels, probes) for block in blurred], axis=2)
        return seen[..., : self._close].max(axis=-1), seen[..., self._close :].reshape(2, len(flanks), -1)


def examine(volume: Volume, clicks: Array) -> Look:
    """The look of the filament under clicks of (n, ndim)."""
    survey, flanks = _Survey(volume, clicks), FLANKS[volume.ndim]
    offsets, spreads = np.transpose([survey.range_of(channel) for channel in range(volume.channels)])
    seen = [survey.contrasts(_shift(*item), flanks) for item in zip(survey.blocks, offsets, 1 / spreads, strict=True)]
    ratios, scores, noises = map(np.array, zip(*(_rate(*contrasts) for contrasts in seen), strict=True))
    best, side = np.unravel_index(scores.argmax(), scores.shape)
    # A matched filter over the channels that agree on the polarity.
    weights = np.maximum(ratios[:, side] - CHANCE, 0) * (scores.argmax(axis=1) == side) / noises
    weights[best] = weights[best] or 1
    look = Look((1 - 2 * side) * weights / weights.sum() / spreads, offsets, flanks, 0)
    mixed = look.mix(survey.blocks)
    profile = seen[best][0][side] if np.count_nonzero(weights) == 1 else survey.contrasts(mixed, flanks)[0][0]
    widths = np.argmax(profile >= WIDTH_SHARE * profile.max(axis=0), axis=0)
    first = max(0, widths.min() - WIDTHS_FOLLOWED + 2)
    flanks = flanks[first : max(widths.max() + 1, first + WIDTHS_FOLLOWED)]
    at_clicks, around = survey.contrasts(mixed, flanks)
    noise = float(np.median(around[:, 0].max(axis=0)))
    contrast = float(np.exp(np.log(np.maximum(at_clicks[0].max(axis=0), noise + 1e-3)).mean()))
    return Look(look.weights / contrast, offsets, flanks, noise / contrast)


def _rate(at_clicks: Array, around: Array) -> tuple[Array, Array, float]:
    """For bright and for dark in one channel: the clicks' contrast over noise, and a score. Then the noise."""
    rough = around[:, 0].max(axis=0)
    # Saturated parts are flat, which says nothing of the noise elsewhere.
    noise = 1e-3 + (float(np.median(rough[rough > 1e-6])) if (rough > 1e-6).any() else 0)
    ratio = np.exp(np.log1p(at_clicks[:, :-2].max(axis=1) / noise).mean(axis=1))
    # The gap between two filaments looks like one of the other polarity, but filaments nearby tell which is which.
    fine = around[:, :2].reshape(2, -1)
    strength = np.sqrt(np.square(np.minimum(fine, np.quantile(fine, 0.99))).mean(axis=1)) + 1e-3
    return ratio - 1, ratio * strength / strength.mean(), noise


def snap(volume: Volume, look: Look, click: Array) -> Array:
    """The voxel near a click that lies most on the filament's ridge."""
    radius, probes = max(2.3, 0.6 * look.flanks[1]), look.probes(volume)
    offsets = _lattice(radius, 2 * int(radius) + 1, volume.spacing)
    distance = np.linalg.norm(offsets * in_3d(volume.spacing, 1), axis=1) / radius
    voxels = click + offsets[:, -volume.ndim :]
    reach = probes.reach + offsets.max(axis=0) + 2 * (probes.reach > 0)
    pixels = look.read(volume, in_3d(click) - reach, in_3d(click) + reach + 1)
    # Nearness counts too, so that a click does not jump to a brighter filament beside it.
    merit = (best_contrasts(pixels, offsets + reach, probes)[0].max(axis=0) + 1e-3) * (1 - 0.5 * distance**2)
    is_allowed = (distance <= 1) & ((voxels >= 0) & (voxels < volume.shape)).all(axis=1)
    snapped: Array = voxels[np.where(is_allowed, merit, -1).argmax()]
    return snapped
