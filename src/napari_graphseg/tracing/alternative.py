"""The best route that really differs from the one found, by the via-node method (Abraham et al., 2013).

The cheapest route through any bin is the cheapest one to it from each end, so two searches price them all.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ..grid import Array
from ..monitor import Monitor
from .centreline import rasterise, voxel_path
from .corridor import radii_along
from .evidence import Evidence
from .features import CENTRE
from .route import Reached, Search

MAX_MARGIN = 0.5  # dearer routes are not looked for
# A route is really different once it is this many radii, and as many bins again, from the first.
APART_RADII, APART_BINS = 2.0, 2.5
MAX_TRIES = 30


class Alternative(NamedTuple):
    """Another route between the same clicks.

    Attributes:
        path: (n, ndim) voxels, each a neighbour of the one before.
        via: a voxel of it. A click there, between the two, selects this route.
        margin: by what share of the first route's cost it is dearer. It is the least found, not a proven one.
    """

    path: Array
    via: tuple[int, ...]
    margin: float


def second_route(evidence: Evidence, path: Array, monitor: Monitor | None = None) -> Alternative | None:
    """The cheapest really different route between the ends of a path of voxels, or None within `MAX_MARGIN`."""
    image, bins = evidence.image, path // evidence.image.factors
    if (bins[0] == bins[-1]).all():
        return None
    forward, backward = (Search(evidence, end, monitor or Monitor()) for end in bins[[0, -1]])
    best = forward.route_to(bins[-1])
    assert best is not None
    ceiling = (1 + MAX_MARGIN) * best.cost
    out, back = forward.flood(bins[-1], ceiling), backward.flood(bins[0], ceiling)
    _, in_out, in_back = np.intersect1d(out.keys, back.keys, assume_unique=True, return_indices=True)
    costs = out.costs[in_out] + back.costs[in_back]
    order = np.argsort(costs, kind="stable")[: np.count_nonzero(costs <= ceiling)]
    in_out, in_back, costs = in_out[order], in_back[order], costs[order]

    scale = np.minimum(image.spacing / image.spacing.min(), 2)  # the next slice is near, however thick
    apart = APART_RADII * np.median(radii_along(evidence, path)) / image.binning + APART_BINS
    first = KDTree(bins * scale)
    is_open = first.query(out.bins[in_out] * scale, distance_upper_bound=apart)[0] > apart
    # Most of those lie on a side branch, where the route would turn round.
    steps = round(2 * apart)
    spans = (_ancestors(out, in_out, steps) - _ancestors(back, in_back, steps)) * scale
    is_open &= np.linalg.norm(spans, axis=1) > steps
    for _ in range(MAX_TRIES):
        if not is_open.any():
            break
        index = is_open.argmax()
        there, onward = out.path_to(in_out[index]), back.path_to(in_back[index])[::-1]
        route = np.concatenate([there, onward[1:]])
        is_near = KDTree(route * scale).query(out.bins[in_out] * scale, distance_upper_bound=apart / 2)[0] < apart
        if not _doubles_back(there * scale, onward * scale, apart):
            # Any bin that both searches pass at this cost selects the route. A click snaps best to the clearest.
            vias = out.bins[in_out[is_open & is_near & (costs <= costs[index] * (1 + 1e-6))]]
            via = np.rint(image.to_voxels(vias[evidence.at(vias)[CENTRE].argmax()])).astype(int)
            margin = max(float(costs[index]) / best.cost - 1, 0)
            return Alternative(_between(path[0], voxel_path(evidence, route)[0], path[-1]), tuple(via.tolist()), margin)
        is_open &= ~is_near
    return None


def _ancestors(reached: Reached, states: Array, steps: int) -> Array:
    """The bins so many steps nearer to the start of the search."""
    for _ in range(steps):
        states = reached.parents[states]
    bins: Array = reached.bins[states]
    return bins


def _doubles_back(there: Array, onward: Array, apart: float) -> bool:
    """Whether the second half of a route runs back along the first, as one does that goes out to a loop."""
    beyond = onward[np.linalg.norm(onward - onward[0], axis=1) > apart]
    return bool((KDTree(there).query(beyond)[0] < apart / 2).any())


def _between(start: Array, path: Array, stop: Array) -> Array:
    """The path, led to two voxels that a binning has moved its ends from."""
    return rasterise(np.vstack([start, path, stop]))[0]
