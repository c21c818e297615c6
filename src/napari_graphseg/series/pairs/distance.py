"""Models A and B, whose tie is a distance between the histograms: dual decomposition, then trust-region cuts.

A price on each bin's difference parts the tie from the two cuts, and any prices prove a bound (Vicente, 2011, §5.3.2).
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage as ndi

from ...energy import BACKGROUND, OBJECT
from ...grid import Array
from ...monitor import Monitor
from .model import Pair, joined

# A price moves by its recent slope over the recent size of that slope, so that bins of all sizes move alike.
# Each round starts with a stride, in sizes of the ballooning force, which shrinks by a factor at each step.
STRIDES, SHRINKAGE = (1.0, 0.3, 0.1), 0.97
ASCENT_STEPS, DESCENT_STEPS = 100, 110  # in a round
ONE_ROUND_ABOVE = 100_000  # voxels in both images; the later rounds gain about a thousandth
SLOPE_MEMORY, SIZE_MEMORY, MASK_MEMORY = 0.5, 0.7, 0.95
# How far each trust-region cut moves from the prices towards the linear function that can only lower the energy.
CAUTIONS = 0.01, 0.03, 0.08, 0.2, 0.5, 1.0
LEVELS = 0.15, 0.3, 0.5, 0.8  # of the ascent's mean mask, at which descents start
MAX_SWEEPS = 5
NEARNESS = 1.5  # voxels; those this near the object are likelier to join it
MAX_COST = 2**29


@dataclass(frozen=True)
class Distance:
    """weight · |first - second| to the power 1 or 2."""

    weight: int
    power: int

    def __call__(self, first: Array, second: Array | int = 0) -> Array:
        distance: Array = self.weight * np.abs(first - second) ** self.power
        return distance

    def cheapest(self, prices: Array, low: Array, high: Array) -> Array:
        """The whole differences from `low` to `high` at which the distance less their price is least."""
        if self.power == 2:
            free = (prices + self.weight) // (2 * self.weight)
        else:
            free = np.where(prices > self.weight, high, np.where(prices < -self.weight, low, 0))
        differences: Array = free.clip(low, high)
        return differences


class Search:
    """`mask` is the best so far, with energy `least`. `bound` is proven."""

    def __init__(self, pair: Pair, distance: Distance, ballooning: int) -> None:
        self._pair, self._distance, self._ballooning = pair, distance, ballooning
        self._strides = STRIDES[:1] if len(pair.hard) > ONE_ROUND_ABOVE else STRIDES
        self.most_steps = len(self._strides) * (ASCENT_STEPS + DESCENT_STEPS)
        self.least, self.bound = math.inf, -math.inf
        fewest, most = pair.histograms(pair.hard == OBJECT), pair.histograms(pair.hard != BACKGROUND)
        self._low, self._high = fewest[0] - most[1], most[0] - fewest[1]
        self._best_prices = ballooning * np.sign(self._low + self._high)
        self._leaning = (pair.hard == OBJECT).astype(np.float32)
        self._offer(pair.hard == OBJECT)

    def steps(self, monitor: Monitor) -> Iterator[None]:
        """Up to `self.most_steps` steps, until the gap is closed."""
        for stride in self._strides:
            ascent = itertools.islice(self._ascend(stride * self._ballooning, monitor), ASCENT_STEPS)
            for _ in itertools.chain(ascent, itertools.islice(self._descend(monitor), DESCENT_STEPS)):
                if self.bound >= self.least:
                    return
                yield

    def _ascend(self, stride: float, monitor: Monitor) -> Iterator[None]:
        """Raise the bound, a pair of cuts at a step, without end."""
        pair, distance = self._pair, self._distance
        prices, (drift, square) = self._best_prices.astype(float), np.zeros((2, pair.bin_count))
        limit = distance.weight if distance.power == 1 else MAX_COST
        while True:
            whole = np.rint(prices).astype(np.int64)
            mask, value = pair.minimise(self._costs(whole), monitor)
            wanted = distance.cheapest(whole, self._low, self._high)
            value += int((distance(wanted) - whole * wanted).sum())
            if value > self.bound:
                self.bound, self._best_prices = value, whole
            self._offer(mask)
            self._leaning += (1 - MASK_MEMORY) * (mask - self._leaning)
            yield
            slopes = np.subtract(*pair.histograms(mask)) - wanted
            drift += (1 - SLOPE_MEMORY) * (slopes - drift)
            square += (1 - SIZE_MEMORY) * (slopes**2 - square)
            prices = (prices + stride * drift / (np.sqrt(square) + 0.5)).clip(-limit, limit)
            stride *= SHRINKAGE

    def _descend(self, monitor: Monitor) -> Iterator[None]:
        """Lower the energy by trust-region cuts (Rother et al., 2006) from the best mask and from the ascent's mean."""
        starts = {mask.tobytes(): mask for mask in (self.mask, *(self._leaning > level for level in LEVELS))}
        for mask in starts.values():
            yield from self._descend_from(mask, 1, monitor)
        yield from self._descend_from(self.mask, MAX_SWEEPS, monitor)

    def _descend_from(self, mask: Array, sweeps: int, monitor: Monitor) -> Iterator[None]:
        """One image at a time, against the other's histogram."""
        pair, energy = self._pair, self._offer(mask)
        priced = pair.split(self._costs(self._best_prices))
        for _ in range(sweeps):
            last = energy
            for side in (0, 1):
                marginals = None
                for caution in CAUTIONS:
                    marginals = self._marginals(mask, side) if marginals is None else marginals
                    halves = pair.split(mask)
                    linear = np.rint(priced[side] + caution * (marginals - priced[side]))
                    halves[side] = pair.minimise_one(side, linear, monitor).mask
                    if (value := self._offer(joined(halves))) < energy:
                        mask, energy, marginals = joined(halves), value, None
                    yield
            if energy == last:
                return

    def _costs(self, prices: Array) -> Array:
        costs: Array = np.concatenate([prices, -prices])[self._pair.slots]
        return costs

    def _marginals(self, mask: Array, side: int) -> Array:
        """A linear function of one image's mask that equals the tie at this mask, and is nowhere below it.

        Each bin's voxels are put in a row, the object's first and the likelier first. Each is charged what it adds to
        the distance after those before it.
        """
        pair = self._pair
        own, leaning, bins = (pair.split(values)[side] for values in (mask, self._leaning, pair.bin_of))
        likelihood = 2 * own + ndi.gaussian_filter(own.astype(np.float32), NEARNESS) + leaning / 2
        order, sizes = np.lexsort((-likelihood.ravel(), bins.ravel())), np.bincount(bins.ravel(), None, pair.bin_count)
        before = np.empty(len(order), np.int64)
        before[order] = np.arange(len(order)) - (sizes.cumsum() - sizes + pair.histograms(mask)[1 - side]).repeat(sizes)
        marginals: Array = (self._distance(before + 1) - self._distance(before)).clip(-MAX_COST, MAX_COST)
        return marginals.reshape(own.shape)

    def _offer(self, mask: Array) -> float:
        if (value := self._pair.evaluate(mask)) < self.least:
            self.mask, self.least = mask, value
        return value
