"""The linear programme that chooses the dual's multipliers, from the masks met so far.

The dual of Vicente (2011, §4.4) prices each object voxel. Its bound is that of the best *mixture* of masks, such as
nine tenths of the object and a tenth of the whole box, whose convex term is that of the mean size. Once a bin's count
is limited, its term may be replaced by any concave function that lies below it within the limits, however high it is
outside them. Choosing that function too makes a mixture pay the bin's entropy, or else keep to the limits.

Nothing here is trusted: the programme only forecasts a bound, and `dual.py` proves one for any multipliers.
"""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.linalg import block_diag

from ...energy import NAT
from ...grid import Array
from .model import JointEnergy

RECENT_SAMPLES = 100
FIRST_SIZES = 64  # at which the convex term is known to the programme at first
MAX_SLOPE = 20 * NAT  # more than that of any term, which is the logarithm of a count
# A cut is far slower where masks tie. So each mask must keep at least the first of these shares of its energy above the
# best mask's, and the multipliers leave it up to the second.
LEAST_MARGIN, MOST_MARGIN = 0.01, 0.2
OUTSIDE_EXCESS = 100 * NAT  # added to those energies where the best mask is outside the limits, and need not tie
# The costs of the second programme: the widest margin first, then small slopes, which hold best for unseen masks.
MARGIN_WORTH, SLOPE_COST = 1e6, 1e-4

Range: TypeAlias = tuple[float | None, float | None]


class Limits(NamedTuple):
    """The masks with `low` to `high` object voxels in each bin."""

    low: Array
    high: Array

    def limited_bins(self, sizes: Array) -> Array:
        return np.flatnonzero((self.low > 0) | (self.high < sizes))

    def corners(self, b: int, knots: Array) -> Array:
        """A bin's limits, and the knots between them."""
        return np.concatenate([[self.low[b]], knots, [self.high[b]]])


@dataclass(frozen=True, eq=False)
class MaskSample:
    """What is kept of a mask: its energy, and each bin's count and concave term."""

    energy: int
    counts: Array
    terms: Array


class Hinges(NamedTuple):
    """The concave function  slope·count + Σ bends·min(count, knots)."""

    slope: float
    knots: Array
    bends: Array

    def at(self, counts: Array) -> Array:
        values: Array = self.slope * counts + np.minimum.outer(counts, self.knots) @ self.bends
        return values


class Multipliers(NamedTuple):
    """The price of an object voxel, and the function that stands for the term of each limited bin."""

    price: float
    hinges: dict[int, Hinges]


class MaskPool:
    """The samples and the sizes that the programmes of one search share. `best` has the least energy."""

    def __init__(self, energy: JointEnergy) -> None:
        self.energy = energy
        self.recent: deque[MaskSample] = deque(maxlen=RECENT_SAMPLES)
        # Closer together where the convex term bends most.
        self.sizes = set(np.rint(len(energy.members) * np.linspace(0, 1, FIRST_SIZES) ** 2).astype(int).tolist())
        self.mask = energy.base.hard > 0
        self.best = self._sample(self.mask)
        self.recent.append(self.best)

    def add(self, mask: Array) -> MaskSample:
        """The mask's sample, or an earlier one with the same counts that is no worse."""
        new = self._sample(mask)
        for old in (self.best, *self.recent):
            if old.energy <= new.energy and np.array_equal(old.counts, new.counts):
                return old
        self.recent.append(new)
        if new.energy < self.best.energy:
            self.best, self.mask = new, mask
        return new

    def _sample(self, mask: Array) -> MaskSample:
        counts = self.energy.counts(mask)
        return MaskSample(int(self.energy.evaluate(mask)), counts, self.energy.concave(slice(None), counts))


class Relaxation:
    """The programme for some limits. The limited bins' functions may bend at the counts of the `own` samples.

    Attributes:
        forecast: about the most that a cut could prove; masks that were not met yet may lower it.
        mixture: the samples that hold the forecast down, with their weights.
    """

    def __init__(self, pool: MaskPool, limits: Limits, own: Iterable[MaskSample]) -> None:
        energy, best = pool.energy, pool.best
        self._energy, self._limits, self._best = energy, limits, best
        own = [best, *own]
        samples = list(dict.fromkeys([*own, *pool.recent]))
        counts = np.array([sample.counts for sample in samples])
        limited = limits.limited_bins(energy.sizes)
        self._knots = {b: self._inner_counts(b, own) for b in limited.tolist()}

        # Each term that multipliers stand for has a block of columns: those, and a constant that keeps their function
        # below the term. All is measured from the best sample, so that the numbers are small where they must be exact.
        size, sizes = best.counts.sum(), counts.sum(axis=1)
        known = np.clip([*sorted(pool.sizes), size - 1, size, size + 1], 0, len(energy.members))
        in_samples, in_terms = ([np.column_stack([n - size, np.ones_like(n)])] for n in (sizes, known))
        terms = [energy.convex[known] - energy.convex[size]]
        self._ranges: list[Range] = [(-MAX_SLOPE, MAX_SLOPE), (None, None)]
        self._slope_sizes = [0, 0]
        for b, knots in self._knots.items():
            corners = limits.corners(b, knots)
            in_samples.append(self._columns(b, counts[:, b]))
            in_terms.append(self._columns(b, corners))
            terms.append(energy.concave(b, corners) - best.terms[b])
            self._ranges += [(0, MAX_SLOPE)] * (2 + len(knots)) + [(None, None)]
            self._slope_sizes += [energy.sizes[b]] * 2 + [0] * (len(knots) + 1)
        self._excess = np.array([sample.energy - best.energy for sample in samples], float)
        replaced = energy.convex[sizes] - energy.convex[size]
        replaced += np.array([sample.terms[limited] for sample in samples]).sum(axis=1) - best.terms[limited].sum()
        self._rows = np.vstack([-np.hstack(in_samples), block_diag(*in_terms)])
        self._ceilings = np.concatenate([(1 - LEAST_MARGIN) * self._excess - replaced, *terms])

        self._solution, duals = self._solve([0] * len(self._ranges) + [-1], np.ones(len(samples)), (None, None))
        self.forecast = best.energy + float(self._solution[-1])
        self.mixture = {sample: weight for sample, weight in zip(samples, duals, strict=False) if weight > 1e-9}

    def lacks_knots(self) -> bool:
        """Whether a limited bin's function cannot bend at a count of the mixture, so that it might do better."""
        return any(not np.isin(self._inner_counts(b, self.mixture), knots).all() for b, knots in self._knots.items())

    def multipliers(self) -> Multipliers:
        """Those that reach the forecast or, if that is above the best energy, that energy with the widest margin."""
        shortfall = self._best.energy - self.forecast
        if shortfall >= 1:
            return self._unpack(self._solution)
        is_inside = (self._best.counts == self._best.counts.clip(*self._limits)).all()
        costs = [*(SLOPE_COST * size for size in self._slope_sizes), -MARGIN_WORTH]
        margins = self._excess + (0 if is_inside else OUTSIDE_EXCESS)
        return self._unpack(self._solve(costs, margins, (0, MOST_MARGIN), max(0, shortfall) + 1e-3)[0])

    def shortfalls(self) -> tuple[Array, Array]:
        """Each bin's mean count in the mixture, and how much less it pays than the bin's term at that count."""
        energy, (low, high), weights = self._energy, self._limits, np.array([*self.mixture.values()])
        counts = np.array([sample.counts for sample in self.mixture])
        paid = weights @ [sample.terms for sample in self.mixture]
        for b, hinges in self._unpack(self._solution).hinges.items():
            corners = self._limits.corners(b, hinges.knots)
            paid[b] = weights @ hinges.at(counts[:, b]) + (energy.concave(b, corners) - hinges.at(corners)).min()
        means = (weights @ counts).clip(low, high)
        below, above = (energy.concave(slice(None), round_(means).astype(int)) for round_ in (np.floor, np.ceil))
        return means, below + means % 1 * (above - below) - paid

    def _inner_counts(self, b: int, samples: Iterable[MaskSample]) -> Array:
        low, high = self._limits.low[b], self._limits.high[b]
        return np.array(sorted({sample.counts[b] for sample in samples if low < sample.counts[b] < high}), int)

    def _columns(self, b: int, counts: Array) -> Array:
        """What a bin's falling slope, rising slope, bends and constant are multiplied by at these counts."""
        knots, origin = self._knots[b], self._best.counts[b]
        bent = np.minimum.outer(counts, knots) - np.minimum(origin, knots)
        return np.column_stack([origin - counts, counts - origin, bent, np.ones_like(counts)])

    def _solve(self, costs: Sequence[float], lifts: Array, reach: Range, tolerance: float = 0) -> tuple[Array, Array]:
        """The solution and the duals, with a last variable in `reach` that raises the samples' rows by `lifts`."""
        from scipy.optimize import linprog  # slow to import

        column, ceilings = np.zeros(len(self._rows)), self._ceilings.copy()
        column[: len(lifts)] = lifts
        ceilings[: len(lifts)] += tolerance
        rows, ranges = np.column_stack([self._rows, column]), [*self._ranges, reach]
        answer = linprog(costs, rows, ceilings, bounds=ranges, method="highs-ds", options={"presolve": False})
        if not answer.success:  # Any multipliers give a true bound, if a poor one.
            return np.zeros(len(costs)), np.zeros(len(rows))
        return answer.x, -answer.ineqlin.marginals

    def _unpack(self, solution: Array) -> Multipliers:
        hinges, first = {}, 2
        for b, knots in self._knots.items():
            falling, rising, *bends = solution[first : first + 2 + len(knots)]
            hinges[b] = Hinges(rising - falling, knots, np.array(bends))
            first += 3 + len(knots)
        return Multipliers(float(solution[0]), hinges)
