"""Branch and bound on the bins' counts.

The masks met so far forecast what a cut could prove of a branch. Only a branch that they find promising is cut, and
any other is split at once, so nearly every cut either closes a branch or finds a mask that improves the forecasts.
"""

import heapq
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...energy import NAT, Energy
from ...grid import Array
from ...monitor import Monitor
from ..cut import Cutter
from .dual import Dual
from .model import JointEnergy
from .relaxation import Limits, MaskPool, MaskSample, Relaxation

MAX_TURNS = 30
PROGRAMME_WORK = 15_000  # what a linear programme costs, in voxels and links of a cut
# Before the first split, cuts go on while they could gain this share of the gap that must remain.
WORTH_PROVING = 0.5
# After it, a cut must promise to close its branch or, if that is out of reach, this many times that split's gain.
LEAST_GAIN = 2
# A bin is split beside the mixture's count, so that one branch must part the bin from its neighbours in the image,
# which costs about this much a voxel and may close that branch.
PARTING_COST = 4 * NAT
# The time to close the gap grows exponentially with the number of bins that a branch must limit. It is out of reach
# if one needs more than this many and the gap is still wide, or once this much work has been done in vain.
BINS_WITHIN_REACH, WORK_WITHIN_REACH = 12, 30 * 10**6


@dataclass(eq=False)
class _Branch:
    """`bound` is proven within `limits`. `samples` are those that held its forecasts down, or that its cuts found."""

    limits: Limits
    bound: float
    samples: list[MaskSample]
    is_stalled: bool = False


class BranchAndBound:
    """The search for the least joint energy. `mask` is the best so far, with the energy `least`. `bound` is proven."""

    def __init__(self, energy: JointEnergy) -> None:
        self.energy, self.pool = energy, MaskPool(energy)
        self._least_gain, self._is_too_deep = math.inf, False
        self._dual, self._cutter, self._programmes = Dual(energy), Cutter(), 0
        self._open: list[tuple[float, int, _Branch]] = []
        self._order, self._is_posed = itertools.count(), False
        self._abandoned = math.inf  # the least bound of the branches that can neither be closed nor split
        self._start(-math.inf, [self.pool.best])

    @property
    def mask(self) -> Array:
        return self.pool.mask

    @property
    def least(self) -> int:
        return self.pool.best.energy

    @property
    def bound(self) -> float:
        return min(self._open[0][0] if self._open else math.inf, self._abandoned, self.least)

    @property
    def work(self) -> int:
        return self._dual.work + PROGRAMME_WORK * self._programmes

    @property
    def is_finished(self) -> bool:
        return not self._open or self._open[0][0] >= self.least

    @property
    def has_split(self) -> bool:
        return self._least_gain < math.inf

    @property
    def is_within_reach(self) -> bool:
        is_hopeless = self._is_too_deep and self.least - self.bound > self._least_gain
        return not is_hopeless and self.work < WORK_WITHIN_REACH

    def alternate(self, fitted: Energy, monitor: Monitor) -> Iterator[None]:
        """Cut and refit the appearance while the energy falls. Yields after each cut."""
        last = math.inf
        for _ in range(MAX_TURNS):
            mask = self._cutter.minimise(fitted, monitor).mask
            energy = self.pool.add(mask).energy
            yield
            if energy >= last:
                return
            fitted, last = self.energy.fitted_to(mask), energy

    def step(self, monitor: Monitor) -> Array | None:
        """Cut or split the branch with the least bound, and return any mask that was found.

        After `Cancelled`, the next call goes on with the same cut.
        """
        branch = self._open[0][2]
        if not self._is_posed:
            relaxation = self._relax(branch, monitor)
            if branch.is_stalled or not self._is_promising(branch, relaxation.forecast):
                heapq.heappop(self._open)
                self._split(branch, relaxation)
                return None
            self._dual.pose(branch.limits, relaxation.multipliers(), self.pool.best.counts, monitor)
            self._is_posed, self._programmes = True, self._programmes + 1
        least = self.least
        bound, mask = self._dual.prove(least, monitor)
        self._is_posed = False
        heapq.heappop(self._open)
        if mask is not None:
            self._learn(branch, bound, self.pool.add(mask))
            self._push(branch)
        if self.bound < self.least < least:
            # Plain cuts reach the nearest local minimum for far less than the dual's.
            for _ in self.alternate(self.energy.fitted_to(self.mask), monitor):
                pass
        return mask

    def _learn(self, branch: _Branch, bound: int, sample: MaskSample) -> None:
        """Take in a cut that left the branch open. If it taught nothing, the next would be the same."""
        has_new_knots = bound < self.least and self._dual.refine(sample.counts, self.least - bound)
        is_known = sample in branch.samples and self._dual.size in self.pool.sizes
        branch.is_stalled = is_known and not has_new_knots
        branch.bound = max(branch.bound, bound)
        branch.samples.append(sample)
        self.pool.sizes.add(self._dual.size)

    def _relax(self, branch: _Branch, monitor: Monitor) -> Relaxation:
        while True:
            monitor.check()
            relaxation = Relaxation(self.pool, branch.limits, branch.samples)
            self._programmes += 1
            branch.samples = list(dict.fromkeys([*branch.samples, *relaxation.mixture]))
            if self._is_promising(branch, relaxation.forecast) or not relaxation.lacks_knots():
                return relaxation

    def _is_promising(self, branch: _Branch, forecast: float) -> bool:
        if not self.has_split and forecast - branch.bound > WORTH_PROVING * (self.least - forecast):
            return True
        return forecast > self._aim(branch) - 0.5

    def _aim(self, branch: _Branch) -> float:
        return self.least if self.is_within_reach else min(self.least, branch.bound + self._least_gain)

    def _split(self, branch: _Branch, relaxation: Relaxation) -> None:
        """Split the counts of the bin whose term the mixture evades most."""
        low, high = branch.limits
        if (low == high).all() or not relaxation.mixture:
            self._abandoned = min(self._abandoned, branch.bound)
            return
        means, shortfalls = relaxation.shortfalls()
        b = np.where(low < high, shortfalls, -np.inf).argmax()
        if not self.has_split:
            self._least_gain = LEAST_GAIN * max(shortfalls[b], NAT)
        offset = max(0, self._aim(branch) - relaxation.forecast) / PARTING_COST
        towards_middle = np.clip((low[b] + high[b]) / 2, means[b] - offset, means[b] + offset)
        count = min(int(towards_middle + 1e-6), high[b] - 1)
        fewer, more = Limits(low, high.copy()), Limits(low.copy(), high)
        fewer.high[b], more.low[b] = count, count + 1
        is_deep = len(more.limited_bins(self.energy.sizes)) > BINS_WITHIN_REACH
        if is_deep and not self._is_too_deep and self.least - branch.bound > self._least_gain:
            # A shallow tree raises the bound with far fewer cuts than this deep one would.
            self._is_too_deep = True
            self._start(branch.bound, list(relaxation.mixture))
            return
        # The last is taken first, and should hold the best mask.
        for limits in (fewer, more) if self.pool.best.counts[b] > count else (more, fewer):
            self._push(_Branch(limits, branch.bound, list(relaxation.mixture)))

    def _start(self, bound: float, samples: list[MaskSample]) -> None:
        """Leave one branch, with no limits."""
        self._open.clear()
        self._push(_Branch(Limits(0 * self.energy.sizes, self.energy.sizes), bound, samples))

    def _push(self, branch: _Branch) -> None:
        heapq.heappush(self._open, (branch.bound, -next(self._order), branch))
