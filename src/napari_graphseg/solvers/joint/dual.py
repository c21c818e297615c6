"""A lower bound on the joint energy by dual decomposition (Vicente, 2011, §4.4).

A price on each object voxel parts the convex term, which is then a search over one number, from the rest, which is a
cut once each bin's concave term is replaced by chords below it. Each cut adds a line to a model of the dual function
and knots to the chords, and the next price is the model's best, so only prices that matter are tried.
"""

import math
from collections.abc import Generator, Iterator
from typing import NamedTuple

import numpy as np

from ...energy import NAT, Energy
from ...errors import Cancelled
from ...grid import Array
from ...monitor import Monitor
from .chords import Chords
from .model import JointEnergy

PRICES = np.arange(-20 * NAT, 20 * NAT + 1)
# Where a gap must remain, the ascent ends once it could gain no more than this share of that gap.
WORTH_PROVING = 0.5
MAX_LINKS = 2 * 10**7
OVERHEAD = 10_000  # what a step of the ascent costs besides its cut, in voxels and links
QUARTERS = 4


class Subproblem(NamedTuple):
    """A problem to bound: `share` quarters of the joint energy, and the other quarters of `fixed`.

    Only masks whose counts lie from `low` to `high` need be scored exactly; others may be scored higher.
    """

    low: Array
    high: Array
    share: int = QUARTERS
    fixed: Energy | None = None


class Sample(NamedTuple):
    """A mask's counts, and its energy in quarters without the concave and convex terms."""

    counts: Array
    rest: int


class Cuts:
    """What the duals of one joint energy share. `work` counts the voxels and links of all their cuts."""

    def __init__(self, energy: JointEnergy) -> None:
        self.energy, self.work = energy, 0
        # In this fraction of a quarter, rounding the chords' slopes costs less than one in all.
        self.fineness = 2 ** len(energy.members).bit_length()
        self.chords = Chords(energy, QUARTERS * self.fineness)
        counts = np.searchsorted(np.diff(energy.convex), PRICES)
        self.convex_minima: Array = energy.convex[counts] - PRICES * counts


class Dual:
    """`bound` is proven for the subproblem. `samples` are those of the masks met so far."""

    def __init__(self, cuts: Cuts, problem: Subproblem, samples: list[Sample], bound: float = -math.inf) -> None:
        self._cuts, self._energy, self.problem, self.bound = cuts, cuts.energy, problem, bound
        self._all_bins = np.arange(len(problem.low))
        self.samples: list[Sample] = []
        self._lines: list[tuple[int, int]] = []
        for sample in samples:
            self._add(sample)

    def meet(self, mask: Array) -> None:
        rest = self.problem.share * self._energy.base.evaluate(mask)
        if self.problem.fixed is not None:
            rest += (QUARTERS - self.problem.share) * self.problem.fixed.evaluate(mask)
        self._add(Sample(self._energy.counts(mask), int(rest)))

    def ascend(self, upper: float, monitor: Monitor) -> Iterator[Array | None]:
        """Cut until the bound reaches `upper` or stalls. Yields each cut's mask, or None when `monitor` broke in."""
        cuts, share, knots, last = self._cuts, self.problem.share, self._cuts.chords.ends, None
        while True:
            cuts.work += OVERHEAD
            model = self._model()
            lowest = min(value + share * int(self._energy.convex[count]) for value, count in self._lines)
            upper, hope = min(upper, -(-lowest // QUARTERS)), -(-int(model.max()) // QUARTERS)
            if self.bound >= upper or hope - self.bound <= WORTH_PROVING * (upper - hope):
                return
            price = int(np.median(PRICES[model == model.max()]))
            for sample in self.rivals() + (self.samples[-1:] if last else []):
                knots = self._refined(knots, sample.counts)
            if last == (price, len(knots)):
                return
            last = price, len(knots)
            mask = yield from self._cut(price, knots, monitor)
            self.meet(mask)
            yield mask

    def rivals(self) -> list[Sample]:
        """The two masks between which the cut jumps at the best price."""
        price, (values, counts) = PRICES[self._model().argmax()], np.transpose(self._lines)
        return [self.samples[np.argmin(values + self.problem.share * (price + side) * counts)] for side in (-1, 1)]

    def _cut(self, price: int, knots: Array, monitor: Monitor) -> Generator[None, None, Array]:
        cuts, energy, (_, _, share, fixed) = self._cuts, self._energy, self.problem
        unary, constant = share * energy.base.unary.astype(np.int64), share * energy.base.constant
        if fixed is not None:
            unary, constant = unary + (QUARTERS - share) * fixed.unary, constant + (QUARTERS - share) * fixed.constant
        unary.ravel()[energy.members] += share * price
        bins, counts = np.divmod(knots, cuts.chords.stride)
        at_zero = self._concave(self._all_bins, 0 * self._all_bins)
        values = share * cuts.fineness * (self._concave(bins, counts) - at_zero[bins])
        graph, left_out = cuts.chords.graph(cuts.fineness * unary, knots, values)
        cuts.work += unary.size + cuts.chords.link_count(knots)
        while True:
            try:
                mask = graph.solve(monitor).mask
                break
            except Cancelled:
                yield None
        constant += share * int(at_zero.sum() + cuts.convex_minima[price - PRICES[0]])
        total = int(graph.lower_bound()) + left_out + cuts.fineness * constant
        self.bound = max(self.bound, -(-total // (QUARTERS * cuts.fineness)))
        return mask

    def _add(self, sample: Sample) -> None:
        value = sample.rest + self.problem.share * int(self._concave(self._all_bins, sample.counts).sum())
        self.samples.append(sample)
        self._lines.append((value, int(sample.counts.sum())))

    def _model(self) -> Array:
        """At each price, what the dual value can be at most, in quarters."""
        lines = [value + self.problem.share * count * PRICES for value, count in self._lines]
        model: Array = np.min(lines, axis=0) + self.problem.share * self._cuts.convex_minima
        return model

    def _concave(self, bins: Array, counts: Array) -> Array:
        """The bins' terms, continued as tangents beyond the subproblem's limits: the highest that stays concave."""
        energy, within = self._energy, counts.clip(self.problem.low[bins], self.problem.high[bins])
        value, inward = energy.concave(bins, within), within + np.sign(within - counts)
        values: Array = value + np.abs(counts - within) * (value - energy.concave(bins, inward))
        return values

    def _refined(self, knots: Array, counts: Array) -> Array:
        """With knots at these counts too, which makes the chords exact there, unless the graph would be too large."""
        chords = self._cuts.chords
        added = chords.bins * chords.stride + counts.clip(self.problem.low, self.problem.high)[chords.bins]
        more = np.union1d(knots, added)
        return more if chords.link_count(more) <= MAX_LINKS else knots
