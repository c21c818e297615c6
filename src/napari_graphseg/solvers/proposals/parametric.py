"""Constrained parametric min cuts: the objects that grow from a seed as the bias towards object rises."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage as ndi

from ...energy import BACKGROUND, FREE, OBJECT, Energy, quantise
from ...grid import Array
from ...terms.appearance import histogram_costs
from ...terms.contrast import contrast_weights
from ...terms.pieces import pieces_holding
from ..cut import Cutter
from .window import Window

EDGE_FLOOR, EDGE_STRENGTH = 0.1, 1.2  # nats
SEED_RADIUS = 0.06  # of the window's side: where the colours of the object are sampled
PEAKS, PEAKS_APART = 3, 0.2  # how many, and how far in sides of the window
DISTANCE_NATS = 1.5  # for a whole side's distance from the seed
COLOUR_NATS, MAX_NATS = 2.0, 3.0  # for a typical difference of colour; and the most for any one cell


def seed_cells(window: Window, side: int) -> list[Array]:
    """In each tile of a lattice, the cell that looks least like the surroundings or, in every other, the middle one."""
    is_free = window.hard == FREE
    oddness = -histogram_costs(window.colours, is_free, window.surroundings)
    oddness = np.where(is_free, ndi.gaussian_filter(oddness, 1.5 / window.spacing), -np.inf)
    seeds = []
    for number, tile in enumerate(window.lattice(side)):
        part = oddness[tile]
        cell = np.array(part.shape) // 2 if number % 2 else np.unravel_index(part.argmax(), part.shape)
        if np.isfinite(part[tuple(cell)]):
            seeds.append(np.add(cell, [s.start for s in tile]))
    return seeds


def peak_cells(window: Window) -> list[Array]:
    """A few cells, well apart, whose colours are furthest from the median: small bright objects slip between tiles."""
    smooth = ndi.gaussian_filter(window.pixels, (0, *(1.5 / window.spacing)))
    median = np.median(smooth, axis=tuple(range(1, smooth.ndim)), keepdims=True)
    heights, peaks = np.linalg.norm(smooth - median, axis=0) * (window.hard == FREE), list[Array]()
    while len(peaks) < PEAKS and heights.any():
        peaks.append(np.array(np.unravel_index(heights.argmax(), window.grid)))
        heights[_distance(window, peaks[-1]) < PEAKS_APART] = 0
    return peaks


def parametric_cuts(window: Window, seeds: list[Array], shares: Array) -> Iterator[Array]:
    """For each seed and each of two models of its colour, a nested series of masks. One flow serves them all.

    The biases are those at which the unary alone favours these rising shares of the open cells. Each mask is the
    pieces of a minimum cut that hold a seed.
    """
    monitor, cutter = window.job.monitor, Cutter()
    weights = contrast_weights(window.pixels, window.spacing, EDGE_FLOOR, EDGE_STRENGTH, monitor)
    is_open = window.hard != BACKGROUND
    for seed in seeds:
        hard = window.hard.copy()
        hard[tuple(seed)] = OBJECT
        for costs in _costs(window, seed):
            for bias in np.quantile(costs[is_open], shares).astype(np.float32):
                mask = cutter.minimise(Energy(quantise(costs - bias), weights, hard), monitor).mask
                yield pieces_holding(mask, hard == OBJECT)


def _distance(window: Window, cell: Array) -> Array:
    """In lengths of the window's longest side."""
    offsets = zip(np.indices(window.grid, np.float32, sparse=True), cell, window.spacing, strict=True)
    distance = np.sqrt(sum(((axis - at) * step) ** 2 for axis, at, step in offsets))
    return np.asarray(distance / (window.spacing * window.grid).max(), np.float32)


def _costs(window: Window, seed: Array) -> tuple[Array, Array]:
    """By the seed's colours against those of the surroundings, and by the difference from its mean colour."""
    distance = _distance(window, seed)
    ratio = histogram_costs(window.colours, distance <= SEED_RADIUS, window.surroundings).clip(-MAX_NATS, MAX_NATS)
    colour = window.pixels[:, distance <= SEED_RADIUS / 2].mean(axis=1).reshape(-1, *(1,) * len(seed))
    difference = np.linalg.norm(window.pixels - colour, axis=0)
    difference = np.minimum(COLOUR_NATS * difference / max(float(difference.mean()), 1e-3), 2 * MAX_NATS)
    return ratio + DISTANCE_NATS * distance, difference + DISTANCE_NATS * distance
