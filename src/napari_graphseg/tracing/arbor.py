"""Proposing every branch that leads on from a root.

As in TEASAR (Sato et al., 2000), the farthest centreline that no branch covers yet is the next tip.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi
from scipy.spatial import KDTree

from ..grid import Array
from ..monitor import Monitor
from .evidence import BinnedImage, Evidence
from .features import RADIUS
from .flood import CLEAR_TOLL, Flood
from .profile import NARROW, WIDE
from .route import Reached
from .soma import Soma

COVER, COVER_MARGIN = 1.3, 1.5  # A branch covers this many radii around it, and this many bins more.
SHORTEST = 2.0  # bins of sure centreline that a branch must show beyond what is covered
# A branch is as likely false as true if it shows this many bins of sure centreline, or lies beyond a gap of this cost.
DOUBTFUL_LENGTH, DOUBTFUL_GAP = 4.0, 300.0
TWIG_SHARE, TRUNK_SHARE = 0.25, 0.05  # of an arbor's length: its thinnest and its thickest parts


class Branch(NamedTuple):
    """The bins, (n, ndim), from the root to a tip, and a doubt for each, which counts where no earlier branch runs."""

    path: Array
    doubts: Array


class Arbor(NamedTuple):
    """`is_whole` is False if the limit of work was reached."""

    branches: list[Branch]
    is_whole: bool


def propose_arbor(evidence: Evidence, root: Array, soma: Soma | None, monitor: Monitor) -> Arbor:
    """`root` is a bin. Each branch comes after the one that it leaves."""
    flood, image = Flood(evidence, root, soma), evidence.image
    states, tolls = _towards_centrelines(*flood.spread(monitor))
    is_clear = tolls <= CLEAR_TOLL
    if not is_clear.any():
        return Arbor([], not flood.is_full)
    points = states.bins * image.blurred_spacing
    steps = np.linalg.norm(points - points[states.parents], axis=1)
    costs = np.maximum(states.costs, states.costs[is_clear].min())  # The way out of a soma is no gap.
    prices = (costs - costs[states.parents]) / image.binning
    reaches = COVER * np.exp(evidence.at(states.bins)[RADIUS]) + COVER_MARGIN
    neighbours, parents = KDTree(points), states.parents.tolist()
    is_taken = states.parents == np.arange(len(points))
    is_covered, branches = is_taken.copy(), []
    if soma is not None:
        is_covered |= soma.holds(image, states.bins)
    for tip in np.flatnonzero(is_clear)[np.argsort(-costs[is_clear], kind="stable")].tolist():
        if is_covered[tip]:
            continue
        monitor.check()
        chain = [tip]
        while not is_taken[parents[chain[-1]]]:
            chain.append(parents[chain[-1]])
        rows = np.array(chain[::-1])
        lengths = steps[rows] * ~is_covered[rows]
        # What lies beyond a gap must be longer than the gap, or it is a speck.
        gains = np.cumsum(np.where(is_clear[rows], lengths, -lengths * (1 - CLEAR_TOLL / tolls[rows])))
        count = gains.argmax() + 1
        is_covered[tip], own = True, rows[:count]
        supports = lengths[:count] / tolls[own]
        if min(gains.max(), supports.sum()) < SHORTEST:
            continue
        is_taken[own] = True
        is_covered[np.concatenate(neighbours.query_ball_point(points[own], reaches[own]))] = True
        doubts = _doubts(supports, prices[own] - CLEAR_TOLL * steps[own])[steps[own] > 0]
        path = states.path_to(own[-1])
        # A graft may start a little before the branch's own bins.
        branches.append(Branch(path, np.pad(doubts, (len(path) - len(doubts), 0), "edge")))
    return Arbor(branches, not flood.is_full)


def refined_for_twigs(evidence: Evidence, root: Array, soma: Soma | None, monitor: Monitor) -> Evidence:
    """Evidence in finer bins, if those that suit the trunk at the voxel `root` are too coarse for what it leads to."""
    while (image := evidence.image).binning > 1:
        branches = propose_arbor(evidence, root // image.factors, soma, monitor).branches
        if not branches:
            break
        bins = np.unique(np.concatenate([branch.path for branch in branches]), axis=0)
        thin, thick = np.exp(np.quantile(evidence.at(bins)[RADIUS], [TWIG_SHARE, 1 - TRUNK_SHARE]))
        if thin >= NARROW or thick > WIDE[image.ndim]:
            break
        evidence = Evidence(BinnedImage(image.volume, image.binning // 2, image.network), evidence.weights)
    return evidence


def _doubts(supports: Array, excesses: Array) -> Array:
    """For each step of a branch, from the centreline that it shows and what it costs beyond a clear one's price."""
    gaps = ndi.label(excesses > 0)[0]
    costs = np.bincount(gaps, excesses.clip(0))[gaps]
    beyond_gaps = np.maximum.accumulate(1 - 0.5 ** (costs / DOUBTFUL_GAP))
    # What is too short to stand alone shares the doubt of what follows, so that pruning leaves no stub.
    enough = min(int(np.searchsorted(np.cumsum(supports), DOUBTFUL_LENGTH)), len(supports) - 1)
    doubts: Array = np.maximum(beyond_gaps, max(beyond_gaps[enough], 0.5 ** (supports.sum() / DOUBTFUL_LENGTH)))
    return doubts


def _towards_centrelines(states: Reached, tolls: Array) -> tuple[Reached, Array]:
    """Only the states that are on a centreline, or on the route to one."""
    is_kept, front = np.zeros(len(tolls), bool), np.flatnonzero(tolls <= CLEAR_TOLL)
    while len(front):
        is_kept[front] = True
        front = states.parents[front]
        front = front[~is_kept[front]]
    keys, bins, costs, parents = (values[is_kept] for values in states)
    return Reached(keys, bins, costs, np.cumsum(is_kept)[parents] - 1), tolls[is_kept]
