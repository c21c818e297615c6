"""Model C, whose tie is -first·second: an edge between every two voxels of a bin in different images.

Hubs cannot stand in for those edges, as they give only concave functions of counts. Instead, a bin's whole reward is
shared evenly among its undecided voxels. That is exact if all or none of them are object, and too generous otherwise.
So if a cut with the shares keeps all of them, or none, so does a best mask of the true energy, which is submodular.
Such cuts decide all but a few voxels, and one exact cut with the edges among those decides the rest.
"""

import numpy as np

from ...energy import BACKGROUND, OBJECT
from ...grid import Array
from ...monitor import Monitor
from ...solvers.cut import Minimum
from .model import Pair, between
from .products import exact_minimum, product_count, written_out

MAX_ROUNDS, MAX_PRODUCTS = 20, 2 * 10**6


def reward(first: Array, second: Array) -> Array:
    product: Array = -first * second
    return product


def minimise(pair: Pair, monitor: Monitor) -> Minimum:
    """The best mask or, if too many voxels stay undecided, a good one with a bound."""
    least, most = pair.hard == OBJECT, pair.hard != BACKGROUND
    for _ in range(MAX_ROUNDS):
        undecided = np.count_nonzero(most & ~least)
        monitor.report("Deciding voxels", 1 - undecided / most.size)
        least = _raised(pair, least, most, monitor)
        most = _lowered(pair, least, most, monitor)
        if np.count_nonzero(most & ~least) in (0, undecided):
            break
    hard, is_free = between(least, most), most & ~least
    if product_count(pair, hard) > MAX_PRODUCTS:
        generous = _cut(pair, least, most, True, monitor)
        first, second = pair.histograms(least)
        counted_twice = int(first @ second)
        return Minimum(min(least, most, generous.mask, key=pair.evaluate), generous.lower_bound + counted_twice)
    mask, gain = least.copy(), 0.0
    if is_free.any():
        mask[is_free], gain = exact_minimum(written_out(pair, hard))
    return Minimum(mask, pair.evaluate(least) + gain)


def _raised(pair: Pair, least: Array, most: Array, monitor: Monitor) -> Array:
    while not np.array_equal(most, kept := _cut(pair, least, most, False, monitor).mask):
        most = kept
    return most


def _lowered(pair: Pair, least: Array, most: Array, monitor: Monitor) -> Array:
    while not np.array_equal(least, taken := _cut(pair, least, most, True, monitor).mask):
        least = taken
    return least


def _cut(pair: Pair, least: Array, most: Array, round_up: bool, monitor: Monitor) -> Minimum:
    """Shares are rounded up to prove that no voxel should be added, and down to prove that none should be dropped."""
    first, second = pair.histograms(most & ~least)
    shares = (first * second + round_up * (first + second - 1).clip(min=0)) // np.maximum(first + second, 1)
    rewards = pair.histograms(least)[::-1].ravel()[pair.slots] + shares[pair.bin_of] * ~least
    return pair.minimise(-rewards, monitor, between(least, most))
