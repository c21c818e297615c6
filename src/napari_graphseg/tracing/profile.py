"""What the clicks tell of a filament: which channels show it, how wide it is, and whether it is bright or dark."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ..grid import Array, corners, extent, region_holding
from ..learned.network import UNet
from ..terms.volume import Volume
from .evidence import BinnedImage, Evidence
from .features import CENTRE, RADIUS

BINNINGS = (2, 4, 8)  # tried where the image as it is does not suit
# The radii, in bins, at which a binning suits a filament. A thinner one would have shown at a finer binning.
NARROW, WIDE = 2.0, {2: 6.0, 3: 4.0}
THINNEST = 1.2  # bins; a swelling at one click must not make a thin filament at another thinner than this
CLEAR = 0.6  # the chance of a centreline at which a click is taken to show one
RIVAL = 0.3  # the other polarity is traced too if its chance at the clicks is this share of the likelier one's
BLIND = 0.05  # a channel whose chance at the clicks is below this share of the best one's is left out
CLICK_SLIP = 1.5  # bins by which a click may miss a thin filament
LEAST_CHANCE = 0.01
SURVEY_WINDOW = {2: (32, 32), 3: (16, 24, 24)}
CLICKS_EXAMINED = 4


class Snap(NamedTuple):
    """The centreline beside a click: its bin, and the chance that it is one."""

    bin: Array
    chance: float


class _Survey(NamedTuple):
    """`chances` and `radii`, in bins, are (bright or dark, clicks, channels). `noises` is (channels,)."""

    image: BinnedImage
    chances: Array
    radii: Array
    noises: Array

    def clear_radii(self) -> Array:
        """For each click, the radius of the filament that it shows best, or 0 if it shows none clearly."""
        chances, radii = (np.concatenate(values, axis=1) for values in (self.chances, self.radii))
        return np.where(chances.max(axis=1) > CLEAR, radii[np.arange(len(radii)), chances.argmax(axis=1)], 0)


def snap(evidence: Evidence, click: Array) -> Snap:
    """`click` is a voxel of the image."""
    image = evidence.image
    centre = click[None] // image.factors
    reach = CLICK_SLIP + np.exp(evidence.at(centre)[RADIUS, 0]).clip(1, 2 * WIDE[image.ndim])
    region = region_holding(centre, np.floor(reach * image.spacing.min() / image.spacing).clip(1), tuple(image.shape))
    bins = np.argwhere(np.ones(extent(region), bool)) + corners(region)[0]
    chances = _chances(image, evidence.at(bins), bins - centre)
    return Snap(bins[chances.argmax()], float(chances.max()))


def examine(volume: Volume, clicks: Array, network: UNet | None = None) -> list[Evidence]:
    """The evidence in the channels and at the binning that show the filament under the clicks, (n, ndim), best.

    If the clicks leave open whether it is bright or dark, the evidence for the less likely of the two follows.
    """
    clicks = clicks[np.unique(np.linspace(0, len(clicks) - 1, CLICKS_EXAMINED).round().astype(int))]
    survey = _choose_binning(volume, clicks, network)
    chances = np.exp(np.log(survey.chances).mean(axis=1))
    # Each channel counts by how clearly it shows the filament, in units of its own noise.
    shares = (chances / chances.max(axis=1, keepdims=True) - BLIND).clip(0)
    weights = np.array([[1], [-1]]) * np.sqrt(shares) / survey.noises
    best = chances.max(axis=1)
    return [Evidence(survey.image, weights[side]) for side in np.argsort(-best) if best[side] >= RIVAL * best.max()]


def _choose_binning(volume: Volume, clicks: Array, network: UNet | None) -> _Survey:
    """The finest binning that suits the widest filament that a click clearly shows, and does not lose the thinnest."""
    chosen = survey = _survey(BinnedImage(volume, 1, network), clicks)
    unsettled, thinnest = clicks, np.inf
    for binning in BINNINGS:
        radii = survey.clear_radii()
        unsettled = unsettled[(radii == 0) | (radii > WIDE[volume.ndim])]
        thinnest = radii[radii > 0].min(initial=thinnest / survey.image.binning) * survey.image.binning
        if not len(unsettled) or thinnest < THINNEST * binning:
            break
        survey = _survey(BinnedImage(volume, binning, network), unsettled)
        if (survey.clear_radii() > NARROW).any():
            chosen = survey
    return chosen if chosen.chances.shape[1] == len(clicks) else _survey(chosen.image, clicks)


def _survey(image: BinnedImage, clicks: Array) -> _Survey:
    """Look at each click in each channel, as it is and inverted."""
    size, centres = image.in_image_order(SURVEY_WINDOW[image.ndim]), clicks // image.factors
    windows, starts = map(np.array, zip(*(image.window(centre - size // 2, size) for centre in centres), strict=True))
    signed = np.stack([windows, -windows])
    answers = image.answer(signed.reshape(-1, *size)).swapaxes(0, 1).reshape(-1, *signed.shape[:3], size.prod())
    offsets = np.argwhere(np.ones(size, bool)) - (centres - starts)[:, None, None]
    chances = _chances(image, answers, offsets)
    radii = np.exp(np.take_along_axis(answers[RADIUS], chances.argmax(axis=-1, keepdims=True), axis=-1))
    steps = np.abs(np.diff(windows, axis=2 + image.axes[-1])).swapaxes(0, 1)
    noises = np.array([np.median(channel[channel > 0]) if channel.any() else 1.0 for channel in steps])
    return _Survey(image, chances.max(axis=-1), radii[..., 0], noises)


def _chances(image: BinnedImage, answer: Array, offsets: Array) -> Array:
    """That a click meant each bin. Nearness counts, so that it does not jump to a clearer filament beside its own."""
    # A click cannot be placed more finely than a slice, however thick.
    squares = np.square(offsets) @ np.square(image.blurred_spacing)
    slip = CLICK_SLIP + 0.6 * np.exp(answer[RADIUS])
    chances: Array = (expit(answer[CENTRE]) + LEAST_CHANCE) * np.exp(-0.5 * squares / slip**2)
    return chances
