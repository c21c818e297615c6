"""The filament that a connection should follow."""

import math

import numpy as np
from scipy.special import expit

from ..grid import Array
from ..monitor import Monitor
from ..solvers.connectivity.bridge import Bridge
from ..terms.volume import Volume
from .centreline import voxel_path
from .corridor import radii_along
from .evidence import Evidence
from .features import MASK
from .profile import examine, snap
from .route import Route, RouteSearch


def find_bridge(volume: Volume, start: Array, targets: Array, monitor: Monitor) -> Bridge:
    """The cheapest route from a voxel to any of `targets`, (n, ndim), in the evidence that suits its start."""
    routes = [(each, _route(each, start, targets, monitor)) for each in examine(volume, start[None])]
    evidence, route = min(routes, key=lambda pair: pair[1].cost)
    path = voxel_path(evidence, route.path)[0]
    return Bridge(path, radii_along(evidence, path), lambda voxels: expit(evidence.interpolate(voxels, MASK)))


def _route(evidence: Evidence, start: Array, targets: Array, monitor: Monitor) -> Route:
    image = evidence.image
    search, goals = RouteSearch(evidence, snap(evidence, start).bin, monitor), targets // image.factors
    search.route_to(goals[np.linalg.norm((targets - start) * image.volume.spacing, axis=1).argmin()])
    # On its way to the nearest target, the search meets those that a filament leads to.
    reached = search.reached()
    costs = np.where(
        np.isin(*(np.ravel_multi_index(tuple(bins.T), tuple(image.shape)) for bins in (reached.bins, goals))),
        reached.costs,
        math.inf,
    )
    return Route(reached.path_to(int(costs.argmin())), float(costs.min()))
