"""Colour and texture on a scale that all images share, and the places that look like given objects."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi

from ...energy import BACKGROUND
from ...grid import Array
from ...learned.resample import resample
from ...solvers.proposals.sources import LEAST_CELLS, Candidate, cut_candidate
from ...solvers.proposals.window import Window
from ...terms.appearance import bin_probabilities
from ...terms.bins import Bins

COLOUR_LEVELS = {1: 32, 2: 16, 3: 12}  # by the number of colour axes
SHADES, GRAINS = 16, 10  # levels of the histogram of texture
FINEST_GRAIN, COARSEST_GRAIN = 0.003, 0.2  # of the range of intensities
TEXTURE_WEIGHT = 0.5  # against that of colour
MAX_NATS = 4.0
BLUR = 0.8  # cells


class Histograms(NamedTuple):
    """The shares of some cells in each bin."""

    colours: Array
    textures: Array

    @classmethod
    def mixed(cls, parts: Sequence["Histograms"], weights: Sequence[float] | Array) -> "Histograms":
        return cls(*(np.average(kind, axis=0, weights=weights) for kind in zip(*parts, strict=True)))


class WindowAppearance:
    """The cells of a window. `colours` is the whole image on the group's scale, (at most 3, *shape).

    Attributes:
        colours: (axes, *grid).
        colour_bins: of those colours.
    """

    def __init__(self, window: Window, colours: Array) -> None:
        pixels = window.thinned(colours)
        grey = pixels.mean(axis=0)
        self.window, self.colours = window, resample(pixels, window.grid)
        grain = resample(np.abs(grey - ndi.uniform_filter(grey, 3)), window.grid)
        self.colour_bins = _bins(self.colours, (COLOUR_LEVELS[len(colours)],) * len(colours))
        roughness = np.log1p(self._smooth(grain) / FINEST_GRAIN) / np.log1p(COARSEST_GRAIN / FINEST_GRAIN)
        self._texture_bins = _bins(np.stack([self.colours.mean(axis=0), roughness]), (SHADES, GRAINS))

    def histograms(self, cells: Array) -> Histograms:
        return Histograms(bin_probabilities(self.colour_bins, cells), bin_probabilities(self._texture_bins, cells))

    def log_odds(self, wanted: Histograms, others: Histograms) -> Array:
        """For each cell, in nats, how much likelier its look is in the first histograms than in the second."""
        colours, textures = (np.log(a / b).clip(-MAX_NATS, MAX_NATS) for a, b in zip(wanted, others, strict=True))
        odds = colours[self.colour_bins.of_voxel] + TEXTURE_WEIGHT * textures[self._texture_bins.of_voxel]
        return self._smooth(np.asarray(odds / (1 + TEXTURE_WEIGHT), np.float32))

    def pieces(self, gains: Array) -> Iterator[Candidate]:
        """The connected parts where `gains` are positive, those with the greatest sum first."""
        numbers, _ = ndi.label((gains > 0) & (self.window.hard != BACKGROUND))
        sizes, sums = (np.bincount(numbers.ravel(), weights)[1:] for weights in (None, gains.ravel()))
        for index in np.argsort(-sums, kind="stable"):
            if sizes[index] >= LEAST_CELLS:
                yield cut_candidate(self.window, numbers == index + 1)

    def _smooth(self, values: Array) -> Array:
        smooth: Array = ndi.gaussian_filter(values, BLUR / self.window.spacing, truncate=2.5)
        return smooth


def overlap(first: Array, second: Array) -> float:
    """The intersection over the union of two masks, one of which holds something."""
    return float(np.count_nonzero(first & second) / np.count_nonzero(first | second))


def _bins(values: Array, levels: tuple[int, ...]) -> Bins:
    """A regular grid over values, (len(levels), *grid), from 0 to 1."""
    steps = tuple((axis * count).astype(int) for axis, count in zip(values, levels, strict=True))
    return Bins(np.asarray(np.ravel_multi_index(steps, levels, mode="clip")), levels)
