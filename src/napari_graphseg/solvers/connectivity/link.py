"""The constraint that two sets of voxels are joined inside the mask (C1 and C2 of Vicente, 2011)."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage as ndi

from ...energy import Energy
from ...grid import Array, corners, region_around
from ...terms.pieces import pieces_holding


def make_brush(width: float, spacing: Array) -> Array:
    """The offsets, (n, ndim), that a path of this width in finest voxels covers around each of its voxels."""
    reach = (width / 2 / spacing).astype(int)
    offsets = np.argwhere(np.ones(2 * reach + 1, bool)) - reach
    # An even width has its middle between two voxels.
    middle = 0.5 * (round(width) % 2 == 0) * (reach > 0)
    covered = np.linalg.norm((offsets - middle) * spacing, axis=1) <= width / 2 - 0.1
    brush: Array = offsets[covered | ~offsets.any(axis=1)]
    return brush


def sweep(path: Array, brush: Array, shape: tuple[int, ...]) -> Array:
    """The voxels, (n, ndim) with repeats, that a brush covers along a path."""
    covered = (path[:, None] + brush).reshape(-1, len(shape))
    inside: Array = covered[((covered >= 0) & (covered < shape)).all(axis=1)]
    return inside


def room_for(brush: Array, mask: Array) -> Array:
    """Where the brush fits into the mask. Beyond the array's edge it always fits."""
    if len(brush) == 1 or not mask.any():
        return mask
    reach = np.abs(brush).max(axis=0)
    structure = np.zeros(2 * reach + 1, bool)
    structure[tuple((brush + reach).T)] = True
    room = np.zeros_like(mask)
    near = region_around(*corners(ndi.find_objects(mask.view(np.uint8))[0]), reach, mask.shape)
    room[near] = ndi.binary_erosion(mask[near], structure, border_value=1)
    return room


@dataclass(frozen=True, eq=False)
class Link:
    """A face-connected path leads from one of `sources` to one of `targets`, and the mask holds its brush all along.

    `sources` and `targets` are (n, ndim). `name` tells the user which prompt this is.
    """

    sources: Array
    targets: Array
    brush: Array
    name: str = "The link"

    def holds(self, mask: Array) -> bool:
        return self.runs_through(room_for(self.brush, mask))

    def runs_through(self, room: Array) -> bool:
        """`room` is where the brush fits."""
        return bool(pieces_holding(room, tuple(self.sources.T))[tuple(self.targets.T)].any())

    def ends_within(self, covered: Array) -> list[Array]:
        """The sources and the targets, each with the pieces of `covered` that hold them, which a path crosses free."""
        ends = []
        for own in (self.sources, self.targets):
            is_end = pieces_holding(covered, tuple(own.T))
            is_end[tuple(own.T)] = True
            ends.append(np.argwhere(is_end))
        return ends


@dataclass(frozen=True)
class Constrained:
    """An energy under links, and perhaps under the rule that the mask is one piece."""

    energy: Energy
    links: list[Link]
    one_piece: bool = False

    def evaluate(self, labels: Array) -> float:
        mask = labels.astype(bool, copy=False)
        if not all(link.holds(mask) for link in self.links) or (self.one_piece and ndi.label(mask)[1] > 1):
            return math.inf
        return self.energy.evaluate(mask)
