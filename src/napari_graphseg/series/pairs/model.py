"""The energy of two masks: equation 5.1 of Vicente (2011)."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ...energy import BACKGROUND, FREE, OBJECT, Energy
from ...grid import Array
from ...monitor import Monitor
from ...solvers.cut import Cutter, Minimum


class Pair:
    """Each image's own energy, plus `tie` of the objects' two histograms, summed over the bins.

    Arrays over voxels hold the first image's, flattened, and then the second's.

    Attributes:
        slots: each voxel's place in the two histograms, laid end to end.
    """

    def __init__(self, parts: Sequence[Energy], bins: Sequence[Array], tie: Callable[[Array, Array], Array]) -> None:
        self.parts, self.tie = parts, tie
        used, self.bin_of = np.unique(joined(bins), return_inverse=True)
        self.bin_count = len(used)
        self.slots = self.bin_of + self.bin_count * (np.arange(len(self.bin_of)) >= parts[0].hard.size)
        self.hard = joined([part.hard for part in parts])
        self._cutters = Cutter(), Cutter()

    def split(self, values: Array) -> list[Array]:
        halves = np.split(values, [self.parts[0].hard.size])
        return [half.reshape(part.hard.shape) for half, part in zip(halves, self.parts, strict=True)]

    def histograms(self, mask: Array) -> Array:
        """(2, bins)"""
        return np.bincount(self.slots[mask], minlength=2 * self.bin_count).reshape(2, -1)

    def evaluate(self, mask: Array) -> float:
        own = sum(part.evaluate(half) for part, half in zip(self.parts, self.split(mask), strict=True))
        return own + int(self.tie(*self.histograms(mask)).sum())

    def minimise(self, linear: Array, monitor: Monitor, hard: Array | None = None) -> Minimum:
        """The exact minimum with a cost for each object voxel in place of the tie."""
        halves = zip(self.split(linear), self.split(self.hard if hard is None else hard), strict=True)
        first, second = (self.minimise_one(side, costs, monitor, own) for side, (costs, own) in enumerate(halves))
        return Minimum(joined([first.mask, second.mask]), first.lower_bound + second.lower_bound)

    def minimise_one(self, side: int, linear: Array, monitor: Monitor, hard: Array | None = None) -> Minimum:
        part = self.parts[side]
        energy = replace(part, unary=part.unary + linear.astype(np.int32), hard=part.hard if hard is None else hard)
        return self._cutters[side].minimise(energy, monitor)


def joined(halves: Sequence[Array]) -> Array:
    return np.concatenate([half.ravel() for half in halves])


def between(least: Array, most: Array) -> Array:
    """The hard constraints of the masks that hold `least` and lie in `most`."""
    return np.where(least, OBJECT, np.where(most, FREE, BACKGROUND)).astype(np.int8)
