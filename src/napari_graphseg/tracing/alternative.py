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
from .route import RouteSearch

MAX_MARGIN = 0.5  # dearer routes are not looked for
# A route is really different once it is this many radii, and so many bins more, from the first.
APART_RADII, APART_BINS = 2.0, 2.5
PLATEAU = 5  # steps for which it must stay that far away, along a course of its own
SAME_COST = 1e-3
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
    forward, backward = (RouteSearch(evidence, end, monitor or Monitor()) for end in bins[[0, -1]])
    best = forward.route_to(bins[-1])
    assert best is not None
    ceiling = (1 + MAX_MARGIN) * best.cost
    out, back = forward.flood(bins[-1], ceiling), backward.flood(bins[0], ceiling)
    _, in_out, in_back = np.intersect1d(out.keys, back.keys, assume_unique=True, return_indices=True)
    # From here on, arrays have a row for each state of `out`.
    costs, twins = np.full(len(out.keys), np.inf), np.zeros(len(out.keys), int)
    costs[in_out], twins[in_out] = out.costs[in_out] + back.costs[in_back], in_back
    scale = image.blurred_spacing
    apart = APART_RADII * np.median(radii_along(evidence, path)) / image.binning + APART_BINS
    is_far = costs <= ceiling
    is_far[is_far] = ~_is_near(out.bins[is_far] * scale, bins * scale, apart)
    # Along a plateau, both searches take the same steps and the price is constant. A mere bulge or spur has none.
    earlier = np.arange(len(costs))
    for _ in range(PLATEAU):
        earlier = out.parents[earlier]
    rows = np.flatnonzero(is_far & is_far[earlier] & (costs <= costs[earlier] + SAME_COST))
    for _ in range(MAX_TRIES):
        if not len(rows):
            break
        row = rows[costs[rows].argmin()]
        there, onward = out.path_to(row), back.path_to(twins[row])[::-1]
        route = np.concatenate([there, onward[1:]])
        is_on_it = _is_near(out.bins[rows] * scale, route * scale, apart / 2)
        if not _doubles_back(there * scale, onward * scale, apart):
            # Any bin of the plateau selects the route. A click snaps best to the clearest.
            vias = out.bins[rows[is_on_it & (costs[rows] <= costs[row] + SAME_COST)]]
            via = np.rint(image.to_voxels(vias[evidence.at(vias)[CENTRE].argmax()])).astype(int)
            # Binning moves the ends.
            voxels = rasterise(np.vstack([path[0], voxel_path(evidence, route)[0], path[-1]]))[0]
            return Alternative(voxels, tuple(via.tolist()), max(float(costs[row]) / best.cost - 1, 0))
        rows = rows[~is_on_it]
    return None


def _is_near(points: Array, line: Array, reach: float) -> Array:
    is_near: Array = np.isfinite(KDTree(line).query(points, distance_upper_bound=reach)[0])
    return is_near


def _doubles_back(there: Array, onward: Array, apart: float) -> bool:
    """Whether the second half of a route runs back along the first, as one does that goes out to a loop."""
    beyond = onward[np.linalg.norm(onward - onward[0], axis=1) > apart]
    return bool(_is_near(beyond, there, apart / 2).any())
