"""The energy of a mask under its own best histograms: equation 4.6 of Vicente (2011)."""

import math

import numpy as np

from ...energy import BACKGROUND, FREE, NAT, OBJECT, Energy, quantise
from ...grid import Array


def _k_log_k(count: int) -> Array:
    """k·log k for k up to `count`, in steps of energy. Its increments are rounded, which keeps it convex."""
    k = np.arange(count + 1.0)
    return np.concatenate([[0], np.rint(NAT * np.diff(k * np.log(np.maximum(k, 1)))).astype(np.int64).cumsum()])


class JointEnergy:
    """base(x) + Σ concave(bin, its object voxels) + convex(all object voxels).

    Counts here are of free voxels; those that hard constraints decide are built in.

    Args:
        of_voxel: each voxel's bin, or -1 if it tells nothing of appearance.
        outside: each bin's background voxels beyond the region.

    Attributes:
        members: the free voxels that have a bin, as flat indices sorted by bin.
        sizes: how many of them each bin has.
    """

    def __init__(self, base: Energy, of_voxel: Array, outside: Array) -> None:
        self.base, self._of_voxel = base, of_voxel
        self._on, self.sizes, off = (
            self._histogram(base.hard == kind, len(outside)) for kind in (OBJECT, FREE, BACKGROUND)
        )
        self._totals = self._on + self.sizes + off + outside
        self._table = _k_log_k(int(self._totals.sum()))
        free = np.flatnonzero((base.hard == FREE) & (of_voxel >= 0))
        self.members = free[np.argsort(of_voxel.ravel()[free], kind="stable")]
        self.bin_of_member = of_voxel.ravel()[self.members]
        on = self._on.sum() + np.arange(len(free) + 1)
        self.convex: Array = self._table[on] + self._table[self._totals.sum() - on]

    def counts(self, mask: Array) -> Array:
        return np.bincount(self.bin_of_member[mask.ravel()[self.members]], minlength=len(self.sizes))

    def concave(self, bins: Array | slice, counts: Array) -> Array:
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
        """The energy with the appearance fixed to two histograms. An empty bin counts as a fraction of a voxel."""
        surprise = [-np.log(np.maximum(counts, 0.05) / max(1, counts.sum())) for counts in (inside, outside)]
        costs = np.append(quantise(surprise[0] - surprise[1]), np.int32(0))
        constant = round(NAT * float(surprise[1] @ self._totals))
        return Energy(self.base.unary + costs[self._of_voxel], self.base.weights, self.base.hard, (), constant)

    def fitted_to(self, mask: Array) -> Energy:
        inside = self._on + self.counts(mask)
        return self.under(inside, self._totals - inside)

    def _histogram(self, where: Array, size: int) -> Array:
        return np.bincount(self._of_voxel[where] + 1, minlength=size + 1)[1:]
