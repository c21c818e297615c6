"""A tree of centrelines."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from ..grid import Array


@dataclass(frozen=True, eq=False)
class Tree:
    """Nodes that are joined into one piece.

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
    def length(self) -> float:
        return float(self._steps().sum())

    @property
    def mean_radius(self) -> float:
        """The mean along the length."""
        if not self.length:
            return float(self.radii.mean())
        return float(np.average(self.radii[self.edges].mean(axis=1), weights=self._steps()))

    def scaled(self, factors: ArrayLike) -> "Tree":
        """With one factor, or one an axis. Radii follow the last axis."""
        factors = np.atleast_1d(factors)
        return replace(self, points=self.points * factors, radii=self.radii * factors[-1])

    def _steps(self) -> Array:
        steps: Array = np.linalg.norm(np.diff(self.points[self.edges], axis=1)[:, 0], axis=1)
        return steps
