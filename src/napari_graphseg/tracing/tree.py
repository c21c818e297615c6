"""A tree of centrelines."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from ..grid import Array

TYPES = {"undefined": 0, "soma": 1, "axon": 2, "dendrite": 3, "apical dendrite": 4}  # SWC's codes
SOMA = TYPES["soma"]


@dataclass(frozen=True, eq=False)
class Tree:
    """Nodes that are joined into one piece. A branch runs from the root or a fork to the next fork or a tip.

    Attributes:
        points: (n, 3) as z, y, x, or (n, 2) as y, x.
        radii: (n,) in the unit of `points`.
        parents: (n,) each node's parent as an index, and -1 for the root.
        types: (n,) SWC's codes: 0 undefined, 1 soma, 2 axon, 3 dendrite and so on.
        frame: an index on each time axis of the image, if it has any.
    """

    points: Array
    radii: Array
    parents: Array
    types: Array
    frame: tuple[int, ...] = ()

    @property
    def edges(self) -> Array:
        """(n - 1, 2): each parent and its child."""
        children = np.flatnonzero(self.parents >= 0)
        return np.stack([self.parents[children], children], axis=1)

    @property
    def root(self) -> int:
        return int(self.parents.argmin())

    @property
    def child_counts(self) -> Array:
        return np.bincount(self.parents[self.parents >= 0], minlength=len(self.parents))

    @property
    def tips(self) -> Array:
        """The nodes without a child, other than the root."""
        return np.flatnonzero((self.child_counts == 0) & (self.parents >= 0))

    @property
    def forks(self) -> Array:
        """The nodes with several children, other than the root."""
        return np.flatnonzero((self.child_counts > 1) & (self.parents >= 0))

    @property
    def branch_starts(self) -> Array:
        """Each branch's first node after the root or its fork."""
        is_junction = (self.child_counts > 1) | (self.parents < 0)
        return np.flatnonzero(is_junction[self.parents] & (self.parents >= 0))

    @property
    def branch_of(self) -> Array:
        """(n,): each node's branch. A fork has the one that it ends, the root 0, and an edge that of its child."""
        starts = self.branch_starts
        numbers = np.zeros(len(self.parents), int)
        numbers[starts] = np.arange(len(starts))
        branches: Array = numbers[self.first_above(starts)]
        return branches

    @property
    def upper(self) -> Array:
        """(n,): as `parents`, but the root is its own."""
        return np.where(self.parents < 0, np.arange(len(self.parents)), self.parents)

    @property
    def steps(self) -> Array:
        """(n,): each node's distance from its parent."""
        steps: Array = np.linalg.norm(self.points - self.points[self.upper], axis=1)
        return steps

    @property
    def upper_radii(self) -> Array:
        """(n,): the radius at the parent's end of each node's edge. A neurite is not as wide as the soma it leaves."""
        upper = self.upper
        return np.where((self.types[upper] == SOMA) & (self.types != SOMA), self.radii, self.radii[upper])

    @property
    def length(self) -> float:
        return float(self.steps.sum())

    @property
    def mean_radius(self) -> float:
        """The mean along the length."""
        if not self.length:
            return float(self.radii.mean())
        return float(np.average((self.radii + self.upper_radii) / 2, weights=self.steps))

    def scaled(self, factors: ArrayLike) -> "Tree":
        """With one factor, or one an axis. Radii follow the last axis."""
        factors = np.atleast_1d(factors)
        return replace(self, points=self.points * factors, radii=self.radii * factors[-1])

    def first_above(self, nodes: ArrayLike) -> Array:
        """(n,): the first of `nodes` on each node's way to the root, itself included, or else the root."""
        marked, above = np.asarray(nodes, int), self.upper
        above[marked] = marked
        for _ in range(len(above).bit_length()):  # Each round doubles the stride.
            above = above[above]
        return above

    def summed(self, values: Array) -> Array:
        """(n,): the sum of `values` over each node's way to the root, with both ends."""
        sums, above = np.append(values, 0), np.append(self.parents, -1)  # The root's parent, -1, is the entry added.
        for _ in range(len(above).bit_length()):
            sums, above = sums + sums[above], above[above]
        return sums[:-1]

    def beyond(self, nodes: ArrayLike) -> Array:
        """(n,): true for these nodes and all that descend from them."""
        return np.isin(self.first_above(nodes), nodes)

    def part(self, keep: Array) -> "Tree":
        """The nodes where `keep`, (n,), is true, each hung on its nearest kept ancestor. Only one may lack that."""
        nodes = np.flatnonzero(keep)
        numbers = np.where(keep, np.cumsum(keep) - 1, -1)
        parents = np.where(self.parents < 0, -1, numbers[self.first_above(nodes)[self.parents]])
        return self.take(nodes, parents[nodes])

    def take(self, nodes: Array, parents: Array) -> "Tree":
        """These nodes, joined anew."""
        return Tree(self.points[nodes], self.radii[nodes], parents, self.types[nodes], self.frame)

    def nearest(self, point: Array) -> tuple[float, int, float]:
        """The distance to the centreline, the child of the nearest edge, and the share of that edge from its parent."""
        starts = self.points[self.upper]
        along = self.points - starts
        shares = (((point - starts) * along).sum(axis=1) / np.square(along).sum(axis=1).clip(1e-30)).clip(0, 1)
        distances = np.linalg.norm(starts + shares[:, None] * along - point, axis=1)
        node = int(distances.argmin())
        return float(distances[node]), node, float(shares[node])
