"""Measuring a tree, in the unit of its points: its branches, its Sholl counts, and the profile along a branch."""

from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..grid import Array
from .editing import branch_nodes
from .tree import Tree

SHELLS, MOST_SHELLS = 50, 100_000  # of a Sholl analysis


class Branches(NamedTuple):
    """An entry for each branch, in the order of `Tree.branch_of`.

    Attributes:
        parents: the branch that it leaves, or -1 at the root.
        orders: 1 at the root, and one more after each fork.
        types: SWC's code of its last node.
        children: how many branches leave its end; 0 at a tip.
        radii: the mean along its length.
        tortuosities: its length over the distance between its ends; NaN if those coincide.
        path_distances: from the root to its end, along the tree.
        intensities: (branches, channels), the mean of the finite values along its length, or NaN.
    """

    parents: Array
    orders: Array
    types: Array
    children: Array
    lengths: Array
    radii: Array
    tortuosities: Array
    path_distances: Array
    intensities: Array


class Sholl(NamedTuple):
    """How many edges cross the circle or sphere of each radius around the root."""

    radii: Array
    crossings: Array


class Profile(NamedTuple):
    """For each node of a branch: its distance from the branch's start, its radius, and (n, channels) intensities."""

    distances: Array
    radii: Array
    intensities: Array


def branches_of(tree: Tree, intensities: Array | None = None) -> Branches:
    """`intensities`, (n, channels), are the image's at the nodes."""
    starts, branch_of, steps, children = tree.branch_starts, tree.branch_of, tree.steps, tree.child_counts
    count, origins = len(starts), tree.parents[starts]
    ends = np.concatenate([tree.forks, tree.tips])
    ends = ends[branch_of[ends].argsort()]

    def total(values: Array) -> Array:
        return np.bincount(branch_of, values)[:count]

    def mean(values: Array) -> Array:
        is_known = np.isfinite(values)
        return _ratio(total(np.where(is_known, values, 0) * steps), total(is_known * steps))

    channels = np.zeros((0, len(steps))) if intensities is None else np.asarray(intensities, float).T
    channels = np.where(np.isfinite(channels), channels, np.nan)
    lengths = total(steps)
    return Branches(
        parents=np.where(origins == tree.root, -1, branch_of[origins]),
        orders=tree.summed(np.bincount(starts, minlength=len(steps)))[starts],
        types=tree.types[ends],
        children=children[ends],
        lengths=lengths,
        radii=np.where(lengths > 0, mean((tree.radii + tree.upper_radii) / 2), tree.radii[ends]),
        tortuosities=_ratio(lengths, np.linalg.norm(tree.points[ends] - tree.points[origins], axis=1)),
        path_distances=tree.summed(steps)[ends],
        intensities=np.reshape([mean((own + own[tree.upper]) / 2) for own in channels], (len(channels), count)).T,
    )


def sholl(tree: Tree, step: float | None = None) -> Sholl:
    """At every multiple of `step` up to the farthest node. Without one, a round step gives 20 to 50 radii."""
    distances = np.linalg.norm(tree.points - tree.points[tree.root], axis=1)
    farthest = float(distances.max())
    if step is None:
        least = farthest / SHELLS or 1.0
        steps = 10 ** np.floor(np.log10(least)) * np.array([1, 2, 5, 10])
        step = float(steps[steps >= least][0])
    if not 0 < step < np.inf or farthest / step > MOST_SHELLS:
        raise InputError(f"The step must be positive, and give at most {MOST_SHELLS:,} radii. {step} does not.")
    radii = step * np.arange(1, int(farthest / step) + 1)
    inner, outer = np.sort(np.sort(distances[tree.edges], axis=1), axis=0).T
    return Sholl(radii, inner.searchsorted(radii, "right") - outer.searchsorted(radii, "right"))


def branch_path(tree: Tree, node: int) -> Tree:
    """The node's branch alone, with its nodes in their order."""
    nodes = branch_nodes(tree, node)
    path = tree.take(nodes, np.arange(len(nodes)) - 1)
    path.radii[0] = path.upper_radii[1]
    return path


def _ratio(dividends: Array, divisors: Array) -> Array:
    ratios: Array = np.divide(dividends, divisors, out=np.full(len(divisors), np.nan), where=divisors > 0)
    return ratios
