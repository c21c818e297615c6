"""The energy of a mask under its own best histograms: equation 4.6 of Vicente (2011)."""

import math
from dataclasses import replace

import numpy as np

from ...energy import BACKGROUND, FREE, NAT, OBJECT, Energy, quantise
from ...grid import Array

UNSEEN_COUNT = 0.05  # what an empty bin counts as in a fitted histogram, in voxels


def _k_log_k(count: int, weight: float) -> Array:
    """weight·k·log k for k up to `count`, in steps of energy. Its increments are rounded, which keeps it convex."""
    k = np.arange(count + 1.0)
    increments = np.rint(weight * NAT * np.diff(k * np.log(np.maximum(k, 1))))
    return np.concatenate([[0], increments.astype(np.int64).cumsum()])


class JointEnergy:
    """base(x) + Σ concave(bin, its object voxels) + convex(all object voxels).

    Counts here are of free voxels; those that hard constraints decide are built in.

    Args:
        of_voxel: each voxel's bin, or -1 if it tells nothing of appearance.
        outside: each bin's background voxels beyond the region.
        weight: of the concave and convex terms.

    Attributes:
        members: the free voxels that have a bin, as flat indices sorted by bin.
        sizes: how many of them each bin has.
    """

    def __init__(self, base: Energy, of_voxel: Array, outside: Array, weight: float = 1) -> None:
        self.base, self._of_voxel, self._outside = base, of_voxel, outside
        self._on, self.sizes, off = (
            self._histogram(base.hard == kind, len(outside)) for kind in (OBJECT, FREE, BACKGROUND)
        )
        self._totals = self._on + self.sizes + off + outside
        self._table = _k_log_k(int(self._totals.sum()), weight)
        free = np.flatnonzero((base.hard == FREE) & (of_voxel >= 0))
        self.members = free[np.argsort(of_voxel.ravel()[free], kind="stable")]
        self.bin_of_member = of_voxel.ravel()[self.members]
        on = self._on.sum() + np.arange(len(free) + 1)
        self.convex: Array = self._table[on] + self._table[self._totals.sum() - on]

    def counts(self, mask: Array) -> Array:
        return np.bincount(self.bin_of_member[mask.ravel()[self.members]], minlength=len(self.sizes))

    def concave(self, bins: Array | slice | int, counts: Array) -> Array:
        on = self._on[bins] + counts
        values: Array = -self._table[on] - self._table[self._totals[bins] - on]
        return values

    def evaluate(self, labels: Array) -> float:
        mask = labels.astype(bool, copy=False)
        base = self.base.evaluate(mask)
        if base == math.inf:
            return base
        counts = self.counts(mask)
        return base + int(self.concave(slice(None), counts).sum() + self.convex[counts.sum()])

    def under(self, inside: Array, outside: Array) -> Energy:
        """The energy with the appearance fixed to two histograms."""
        surprise = [-np.log(np.maximum(counts, UNSEEN_COUNT) / max(1, counts.sum())) for counts in (inside, outside)]
        costs = np.append(quantise(surprise[0] - surprise[1]), np.int32(0))
        constant = round(NAT * float(surprise[1] @ self._totals))
        return Energy(self.base.unary + costs[self._of_voxel], self.base.weights, self.base.hard, (), constant)

    def fitted_to(self, mask: Array) -> Energy:
        inside = self._on + self.counts(mask)
        return self.under(inside, self._totals - inside)

    def blended(self, mask: Array, share: float) -> "JointEnergy":
        """This share of the energy, and the rest with the appearance fitted to `mask` (§4.4.2), up to a constant."""
        unary = np.rint(share * self.base.unary + (1 - share) * self.fitted_to(mask).unary).astype(np.int32)
        return JointEnergy(replace(self.base, unary=unary), self._of_voxel, self._outside, share)

    def _histogram(self, where: Array, size: int) -> Array:
        return np.bincount(self._of_voxel[where] + 1, minlength=size + 1)[1:]
