"""What the filament network says of the gap that a connection must cross."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...energy import Energy
from ...grid import Array, edge_ends
from ...monitor import Monitor
from ...terms.geodesic import cheapest_paths
from ...terms.volume import Volume
from .link import Link, make_brush, sweep

# Below the first chance of a filament a voxel is plain background, and from the second on it is surely filament.
PLAIN, SURE = 0.25, 0.75
DISCOUNT = 0.95  # the share of its costs that a sure filament is let off
MAX_ESTIMATED_WIDTH = 7  # finest voxels
NOTABLE_GAP = 5  # voxels of plain background; fewer are a flicker of the filament


class Bridge(NamedTuple):
    """The likeliest filament from one piece of a mask to another.

    Attributes:
        path: (n, ndim) voxels.
        radii: (n,) in finest voxels.
        chances: tells for any voxels, (m, ndim), the chance that they lie in a filament of its kind.
    """

    path: Array
    radii: Array
    chances: Callable[[Array], Array]

    def in_gap(self, origin: Array, mask: Array) -> "Bridge":
        """The part that a mask lacks, in the coordinates of that mask, which begins at `origin`."""
        path = self.path - origin
        is_kept = np.asarray(((path >= 0) & (path < mask.shape)).all(axis=1))
        is_kept[is_kept] = ~mask[tuple(path[is_kept].T)]
        return Bridge(path[is_kept], self.radii[is_kept], lambda voxels: self.chances(voxels + origin))

    def width(self) -> int:
        """The filament's, or 1 if none shows along most of the way."""
        if not len(self.path):
            return 1
        widths = np.where(self.chances(self.path) > PLAIN, 2 * self.radii, 1)
        return int(np.clip(np.median(widths).round(), 1, MAX_ESTIMATED_WIDTH))


# From an image, a start and the voxels to reach. Tracing builds on these solvers, so it is handed to them.
FindBridge = Callable[[Volume, Array, Array, Monitor], Bridge]


def discounted(energy: Energy, bridges: list[Bridge], spacing: Array) -> Energy:
    """The energy with the bridges' filaments made cheap, but not free: only a link brings them into the mask."""
    shares = np.ones(energy.unary.shape, np.float32)
    for bridge in bridges:
        if len(bridge.path):
            brush = make_brush(2 * np.median(bridge.radii) + 3, spacing)
            voxels = np.unique(sweep(bridge.path, brush, shares.shape), axis=0)
            share = np.interp(bridge.chances(voxels), (PLAIN, SURE), (1, 1 - DISCOUNT))
            shares[tuple(voxels.T)] = np.minimum(shares[tuple(voxels.T)], share)
    if shares.min() == 1:
        return energy
    weights = {offset: array.copy() for offset, array in energy.weights.items()}
    for offset, array in weights.items():
        here, there = edge_ends(offset, shares.shape)
        array[here] = np.ceil(array[here] * np.minimum(shares[here], shares[there]))
    unary = np.where(energy.unary > 0, np.ceil(energy.unary * shares), energy.unary).astype(np.int32)
    return replace(energy, unary=unary, weights=weights)


def background_crossed(link: Link, bridge: Bridge, mask: Array, unlinked: Array) -> int:
    """The fewest voxels of plain background on a way through `mask` between a link's ends, outside `unlinked`."""
    added, toll = np.argwhere(mask & ~unlinked), np.where(mask, 0.0, np.inf)
    if not len(added):
        return 0
    toll[tuple(added.T)] = bridge.chances(added) < PLAIN
    paths = cheapest_paths(toll, link.sources, np.ones(mask.ndim), targets=link.targets[mask[tuple(link.targets.T)]])
    return round(float(paths.cost[tuple(paths.reached)]))
