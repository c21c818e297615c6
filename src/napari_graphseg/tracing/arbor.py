"""Proposing every branch that leads on from a root.

As in TEASAR (Sato et al., 2000), the farthest centreline that no branch covers yet is the next tip.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi
from scipy.spatial import KDTree

from ..grid import Array
from ..monitor import Monitor
from .evidence import Evidence
from .features import RADIUS
from .flood import CLEAR_TOLL, Flood
from .route import Reached

COVER, COVER_MARGIN = 1.3, 1.5  # A branch covers this many radii around it, and this many bins more.
SHORTEST = 2.0  # bins of centreline that a branch must show beyond what is covered
# A branch is as likely false as true if it shows this many bins of sure centreline, or lies beyond a gap of this cost.
DOUBTFUL_LENGTH, DOUBTFUL_GAP = 4.0, 300.0


class Branch(NamedTuple):
    """The bins, (n, ndim), from the root to a tip, and a doubt from 0 to 1 for each that no earlier branch has."""

    path: Array
    doubts: Array


class Arbor(NamedTuple):
    """`is_whole` is False if the limit of work was reached."""

    branches: list[Branch]
    is_whole: bool


def propose_arbor(evidence: Evidence, root: Array, monitor: Monitor) -> Arbor:
    """`root` is a bin. Each branch comes after the one that it leaves."""
    flood, image = Flood(evidence, root), evidence.image
    states, tolls = _towards_centrelines(*flood.spread(monitor))
    is_clear = tolls <= CLEAR_TOLL
    if not is_clear.any():
        return Arbor([], not flood.is_full)
    # Blur reaches about a slice, so the next one counts as near, however thick.
    points = states.bins * np.minimum(image.spacing / image.spacing.min(), 2)
    steps = np.linalg.norm(points - points[states.parents], axis=1)
    costs = np.maximum(states.costs, states.costs[is_clear].min())  # The way out of a soma is no gap.
    prices = (costs - costs[states.parents]) / image.binning
    reaches = COVER * np.exp(evidence.at(states.bins)[RADIUS]) + COVER_MARGIN
    neighbours, parents = KDTree(points), states.parents.tolist()
    is_taken = states.parents == np.arange(len(points))
    is_covered, branches = is_taken.copy(), []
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
        is_covered[tip] = True
        if gains.max() < SHORTEST:
            continue
        own = rows[:count]
        is_taken[own] = True
        is_covered[np.concatenate(neighbours.query_ball_point(points[own], reaches[own]))] = True
        doubts = _doubts(lengths[:count] / tolls[own], prices[own] - CLEAR_TOLL * steps[own])
        path = states.path_to(own[-1])
        doubts = np.maximum.accumulate(doubts)[steps[own] > 0]
        branches.append(Branch(path, np.pad(doubts, (len(path) - len(doubts), 0))))
    return Arbor(branches, not flood.is_full)


def _doubts(supports: Array, excesses: Array) -> Array:
    """For each step of a branch, from the centreline that it shows and what it costs beyond a clear one's price."""
    gaps = ndi.label(excesses > 0)[0]
    costs = np.bincount(gaps, excesses.clip(0))[gaps]
    doubts: Array = np.maximum(0.5 ** (supports.sum() / DOUBTFUL_LENGTH), 1 - 0.5 ** (costs / DOUBTFUL_GAP))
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
