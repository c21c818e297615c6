"""A proven bound on the joint energy within limits on the counts, by one cut (Vicente, 2011, §4.4).

A price on each object voxel parts the convex term, which is then a search over one number, from the rest. That is a
cut once each bin's concave term is replaced by a function below it that has few bends: its chords between knots
(§4.4.1) or, for a limited bin, the multipliers' own. All is in integers, so rounded multipliers still give a proof.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...errors import Cancelled
from ...grid import Array
from ...monitor import Monitor
from .hubs import Bends, HubGraphs
from .model import JointEnergy
from .relaxation import Hinges, Limits, Multipliers

MAX_LINKS = 2 * 10**7
MAX_FINENESS = 2**22  # so that no capacity overflows
# Where the chords undervalue a mask, new knots make up at least this share of the error, and this many times the gap.
ERROR_MENDED, GAP_MENDED = 0.5, 1.5


class Proof(NamedTuple):
    """No mask within the limits is below `bound`. `mask` is the cut, unless the bound was high enough without it."""

    bound: int
    mask: Array | None


class Dual:
    """Keeps the knots and the flow from cut to cut. A knot is `bin * stride + count`.

    Attributes:
        work: the voxels and links of all cuts.
        size: the count of object voxels at which the last price meets the convex term.
    """

    def __init__(self, energy: JointEnergy) -> None:
        self._energy, self.work, self.size = energy, 0, 0
        # In this fraction of a step of energy, rounding the slopes costs less than one step in all.
        self._fineness = min(4 * 2 ** len(energy.members).bit_length(), MAX_FINENESS)
        self._graphs = HubGraphs(energy, self._fineness)
        self._stride, self._bins = self._graphs.stride, np.flatnonzero(energy.sizes)
        self._knots = np.union1d(self._graphs.ends, self._knots_at(energy.sizes // 2))

    def pose(self, limits: Limits, multipliers: Multipliers, exact_at: Array, monitor: Monitor) -> None:
        """Build the graph for `prove`. The chords are exact at the counts `exact_at`."""
        energy, fineness = self._energy, self._fineness
        self._add_knots(self._knots_at(exact_at))
        self._limited = list(multipliers.hinges)
        slopes, bends, self._constant = self._chords()
        for b, hinges in multipliers.hinges.items():
            rounded = Hinges(round(fineness * hinges.slope), hinges.knots, np.rint(fineness * hinges.bends).astype(int))
            # A concave function lies above a piecewise linear one if it does so at the corners.
            corners = limits.corners(b, hinges.knots)
            self._constant += int((fineness * energy.concave(b, corners) - rounded.at(corners)).min())
            slopes[b] = rounded.slope + rounded.bends.sum()
            bends |= dict(zip((b * self._stride + hinges.knots).tolist(), rounded.bends.tolist(), strict=True))
        price = round(fineness * multipliers.price)
        self.size = int(np.searchsorted(fineness * np.diff(energy.convex), price))
        self._constant += fineness * (int(energy.convex[self.size]) + energy.base.constant) - price * self.size
        knots = sorted(knot for knot, amount in bends.items() if amount > 0)
        kept = Bends(np.array(knots, np.int64), np.array([bends[knot] for knot in knots], np.int64))
        self._graph, left_out = self._graphs.build(slopes + price, kept, monitor)
        self._constant += left_out
        self.work += energy.base.hard.size + self._graphs.link_count(kept.knots)

    def prove(self, enough: int, monitor: Monitor) -> Proof:
        """Cut the posed graph, or stop once the bound is `enough`. After `Cancelled` it can be called again."""
        try:
            mask = self._graph.solve(_Until(lambda: self._bound() >= enough, monitor)).mask
        except Cancelled:
            if self._bound() < enough:
                raise
        # How far a flow got before it was stopped must not show in the result.
        return Proof(enough, None) if self._bound() >= enough else Proof(self._bound(), mask)

    def refine(self, counts: Array, gap: int) -> bool:
        """Add knots where the chords undervalue these counts most for their links. Returns whether there were any."""
        energy, knots = self._energy, self._knots_at(counts)
        chords = np.interp(knots, self._knots, energy.concave(*np.divmod(self._knots, self._stride)))
        errors = energy.concave(self._bins, counts[self._bins]) - chords
        errors[np.isin(self._bins, self._limited)] = 0
        order = np.argsort(-errors / energy.sizes[self._bins], kind="stable")[: np.count_nonzero(errors > 0)]
        wanted = max(ERROR_MENDED * errors.sum(), GAP_MENDED * gap)
        return self._add_knots(knots[order[: np.searchsorted(errors[order].cumsum(), wanted) + 1]])

    def _bound(self) -> int:
        return -(-(int(self._graph.lower_bound()) + self._constant) // self._fineness)

    def _chords(self) -> tuple[Array, dict[int, int], int]:
        """Of the unlimited bins: the first slopes, the bend at each inner knot, and the sum of the first values."""
        energy, is_unlimited = self._energy, np.ones(len(self._energy.sizes), bool)
        is_unlimited[self._limited] = False
        knots = self._knots[is_unlimited[self._knots // self._stride]]
        bins, counts = np.divmod(knots, self._stride)
        # Rounded down, so the chords only get lower.
        slopes = self._fineness * np.diff(energy.concave(bins, counts)) // np.maximum(np.diff(counts), 1)
        first, inner = np.flatnonzero(counts == 0), np.flatnonzero((counts > 0) & (counts < energy.sizes[bins]))
        first_slopes = np.zeros_like(energy.sizes)
        first_slopes[bins[first]] = slopes[first]
        bends = dict(zip(knots[inner].tolist(), (slopes[inner - 1] - slopes[inner]).tolist(), strict=True))
        at_zero = energy.concave(slice(None), 0 * energy.sizes)[is_unlimited].sum()
        return first_slopes, bends, self._fineness * int(at_zero)

    def _knots_at(self, counts: Array) -> Array:
        knots: Array = self._bins * self._stride + counts[self._bins]
        return knots

    def _add_knots(self, knots: Array) -> bool:
        more = np.union1d(self._knots, knots)
        if len(more) == len(self._knots) or self._graphs.link_count(more) > MAX_LINKS:
            return False
        self._knots = more
        return True


class _Until(Monitor):
    """Cancels with `outer`, or once `is_done`."""

    def __init__(self, is_done: Callable[[], bool], outer: Monitor) -> None:
        super().__init__()
        self._is_done, self._outer = is_done, outer

    def check(self) -> None:
        self._outer.check()
        if self._is_done():
            raise Cancelled
