"""The clicks that make a tree, and the tree as it grows by one route after another. Nothing here reads an image."""

import math
from dataclasses import dataclass, fields, replace
from enum import StrEnum, auto
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..grid import Array
from ..prompts import as_voxels
from .editing import subdivided
from .tree import SOMA, Tree

SLIP = 1.5  # Finest voxels beyond a filament's radius that still count as on it.
DOUBTFUL = 0.5
MAX_TIPS = 10_000
LONGEST_DETOUR = 3  # Reaches, a reach being the radius and the slip. A route that is back this soon has not left.
LONGEST_CROSSING = 8  # Reaches. A route that stays on the tree for longer runs along it.


class ClickKind(StrEnum):
    """What a click asks for. The first is the root, unless a tree is continued."""

    TIP = auto()  # Joined by its best route to the root.
    FREE = auto()  # A tip. On the tree, it says where the next click's route starts.
    ONWARD = auto()  # Joined to the click before.
    MEND = auto()  # The nearest stretch must pass here.
    ARBOR = auto()  # All branches that lead on from the root.
    PRUNE = auto()  # The nearest branch goes, with all beyond it.
    PRUNE_DOUBTFUL = auto()


@dataclass(frozen=True, eq=False)
class TreeClicks:
    """All that a traced tree is a function of, beside its image.

    Attributes:
        voxels: (n, ndim), a click each.
        kinds: the value of each one's `ClickKind`.
        base: the tree that is continued, in voxels.
        hints: voxels on other trees, which tell the polarity and width if the clicks do not.
    """

    voxels: Array
    kinds: tuple[str, ...]
    base: Tree | None = None
    hints: tuple[tuple[int, ...], ...] = ()

    @classmethod
    def of(cls, root: ArrayLike, tips: ArrayLike | None = None, keep_doubtful: bool = True) -> "TreeClicks":
        """A root with its tips, or with None, a root whose arbor is to be proposed."""
        first = as_voxels(root, "The root", 1)
        if tips is None:
            kinds = (
                (ClickKind.ARBOR.value,) if keep_doubtful else (ClickKind.ARBOR.value, ClickKind.PRUNE_DOUBTFUL.value)
            )
            return cls(np.tile(first, (len(kinds), 1)), kinds)
        others = as_voxels(tips, "The tips", 2)
        if not 0 < len(others) <= MAX_TIPS or others.shape[1] != len(first):
            raise InputError(
                f"Give 1 to {MAX_TIPS:,} tips of {len(first)} coordinates each, as the root has, not an array of "
                f"shape {others.shape}. Or give None, and they are found."
            )
        return cls(np.vstack([first, others]), (ClickKind.TIP.value,) * (1 + len(others)))


def distance_to(tree: Tree, point: Array) -> tuple[float, int]:
    """How far `point` lies outside the tree's filaments, and the node that is nearest. Nodes may be far apart."""
    distance, child, share = tree.nearest(point)
    node = child if share > 0.5 else int(tree.upper[child])
    return distance - float(tree.radii[node]), node


def sample_voxels(tree: Tree, shape: tuple[int, ...]) -> Array:
    """Two voxels, (2, ndim), inside the filaments of a tree that is in voxels."""
    count = len(tree.points)
    voxels: Array = np.rint(tree.points[[count // 3, 2 * count // 3]]).astype(int).clip(0, np.subtract(shape, 1))
    return voxels


@dataclass(frozen=True, eq=False)
class Growth:
    """A tree in finest voxels, with the arrays of a `Tree` and three more. A new node comes after its parent.

    Attributes:
        doubts: from 0 to 1, and never less than the parent's.
        is_new: whether the node was traced, and is not of the tree that is continued.
        is_pinned: whether the annotator led a route through it, which a mend must respect.
    """

    points: Array
    radii: Array
    parents: Array
    types: Array
    doubts: Array
    is_new: Array
    is_pinned: Array

    @classmethod
    def of(cls, tree: Tree, longest_edge: float = math.inf) -> "Growth":
        """Longer edges are divided, so that a branch can start anywhere."""
        counts = (tree.steps / longest_edge).astype(int)
        shares = np.concatenate([np.arange(1, count + 1) / (count + 1) for count in counts])
        tree, none = subdivided(tree, counts, shares)[0], np.zeros(len(counts) + len(shares), bool)
        return cls(tree.points, tree.radii, tree.parents, tree.types, np.zeros(len(none)), none, none)

    @cached_property
    def tree(self) -> Tree:
        return Tree(self.points, self.radii, self.parents, self.types)

    def runs(self) -> list[Array]:
        """The new nodes as the routes that they came in, each after the node that it starts from."""
        new = np.flatnonzero(self.is_new)
        runs = np.split(new, np.flatnonzero(self.parents[new[1:]] != new[:-1]) + 1)
        return [np.append(self.parents[run[0]], run) for run in runs if len(run)]

    def stretches(self) -> list[Array]:
        """The new nodes from each fork or pin to the next, each stretch after the node that it starts from."""
        is_end = (self.tree.child_counts != 1) | self.is_pinned
        stretches = []
        for last in np.flatnonzero(is_end & self.is_new):
            chain = [last, self.parents[last]]
            while self.is_new[chain[-1]] and not is_end[chain[-1]]:
                chain.append(self.parents[chain[-1]])
            stretches.append(np.array(chain[::-1]))
        return stretches

    def grafted(self, points: Array, radii: Array, doubts: Array, spacing: Array) -> tuple["Growth", int]:
        """With a route from where it leaves the tree for good, so that no stretch counts twice, and its last node."""
        leaves, parent = self._departure(points, spacing)
        count, first = len(points) - leaves - 1, len(self.points)
        if not count:
            return self, parent
        added = Growth(
            points[-count:],
            radii[-count:],
            np.append(parent, first + np.arange(count - 1)),
            np.full(count, self.types[parent] * (self.types[parent] != SOMA)),
            np.maximum(doubts[-count:], self.doubts[parent]),
            np.ones(count, bool),
            np.zeros(count, bool),
        )
        return self._joined(added), first + count - 1

    def confirmed(self, node: int) -> "Growth":
        """With no doubt left on the way from the root to this node."""
        doubts = self.doubts.copy()
        while doubts[node]:
            doubts[node], node = 0, self.parents[node]
        return replace(self, doubts=doubts)

    def pinned(self, *nodes: int) -> "Growth":
        return replace(self, is_pinned=self.is_pinned | np.isin(np.arange(len(self.points)), nodes))

    def part(self, is_kept: Array) -> "Growth":
        """A node whose parent is not kept gets -1."""
        part = Growth(*(getattr(self, field.name)[is_kept] for field in fields(self)))
        numbers = np.append(np.where(is_kept, np.cumsum(is_kept) - 1, -1), -1)
        return replace(part, parents=numbers[part.parents])

    def with_subtree(self, subtree: "Growth", node: int) -> "Growth":
        """`subtree` is a `part`, whose nodes without a parent are hung on `node`."""
        parents = np.where(subtree.parents < 0, node, subtree.parents + len(self.points))
        return self._joined(replace(subtree, parents=parents))

    def pruned_at(self, point: Array) -> "Growth":
        """Without the new branch that is nearest, and all beyond it. If that node is doubtful, what is sure stays."""
        if not self.is_new.any():
            return self
        node = int(np.where(self.is_new, np.linalg.norm(self.points - point, axis=1), np.inf).argmin())
        children = self.tree.child_counts
        least = DOUBTFUL if self.doubts[node] >= DOUBTFUL else 0
        while self.is_new[parent := self.parents[node]] and children[parent] == 1 and self.doubts[parent] >= least:
            node = parent
        return self.part(~self.tree.beyond(node))

    def _joined(self, other: "Growth") -> "Growth":
        return Growth(*(np.concatenate([getattr(own, field.name) for own in (self, other)]) for field in fields(self)))

    def _departure(self, points: Array, spacing: Array) -> tuple[int, int]:
        """The last point of a route that is on the tree and does not merely cross it, and the node there."""
        from scipy import ndimage as ndi  # Slow to import, and every project loads this module.
        from scipy.spatial import KDTree

        distances, nodes = KDTree(self.points, balanced_tree=False, compact_nodes=False).query(points)
        # Blur reaches about a slice, so the next one counts as near, however thick.
        gaps = np.linalg.norm((np.abs(points - self.points[nodes]) - (spacing - 1)).clip(0), axis=1)
        reaches = self.radii[nodes] + SLIP
        steps = np.linalg.norm(np.diff(points, axis=0, prepend=points[:1]), axis=1) / reaches
        is_on = gaps <= reaches
        is_on[0] = True
        detours = ndi.label(~is_on)[0]
        is_back = (np.bincount(detours, steps)[detours] <= LONGEST_DETOUR) & (detours != detours[-1])
        visits = ndi.label(is_on | is_back)[0]
        lengths = np.bincount(visits, steps * is_on)
        leaves = int(np.flatnonzero(is_on & ((visits == 1) | (lengths[visits] > LONGEST_CROSSING)))[-1])
        while leaves and distances[leaves - 1] < distances[leaves] > 1:
            leaves -= 1  # Back from the filament's rim to its middle.
        return leaves, int(nodes[leaves])
