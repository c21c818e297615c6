"""Slices whose mask is known: hard constraints on them, and shape-based interpolation between them.

Raya and Udupa, "Shape-based interpolation of multidimensional objects", 1990.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..energy import BACKGROUND, OBJECT
from ..grid import Array, Region, extent, within
from .shape import signed_distance

MOST_NATS = 12.0
DOUBT_SHARE = 1.5  # The cost is full this many distances to the nearer known slice from the interpolated outline.
REACH = 0.4  # How far from a known slice its shape still counts, in radii of its section.
LEAST_TRUST = 0.01
BULGE_SHARE = 0.5
GOOD_DICE, LEAST_SAY = 0.8, 0.25  # A method whose Dice on the known slices is lower has less say between them.


class Section(NamedTuple):
    """The object's voxels on the slice `place` across `axis`. They are `voxels` in `region`, if it has any."""

    axis: int
    place: int
    region: Region | None = None
    voxels: Array = np.zeros((0, 0, 0), bool)

    def mask(self, region: Region) -> Array:
        """The slice, as far as `region` spans it."""
        flat = tuple(slice(self.place, self.place + 1) if at == self.axis else span for at, span in enumerate(region))
        mask = np.zeros(extent(flat), bool)
        if self.region is not None:
            mask[within(self.region, flat)] = self.voxels[within(flat, self.region)]
        return mask.squeeze(self.axis)


def fix_slices(hard: Array, sections: Sequence[Section], region: Region) -> None:
    """Write the known slices into the hard constraints of `region`. Where two cross, the earlier wins."""
    for section in reversed(sections):
        if (span := region[section.axis]).start <= section.place < span.stop:
            plane = np.where(section.mask(region), OBJECT, BACKGROUND)
            np.moveaxis(hard, section.axis, 0)[section.place - span.start] = plane


def interpolated_costs(sections: Sequence[Section], found: Array, region: Region, spacing: Array) -> Array:
    """The cost of object less that of background, in nats, between parallel slices that both hold some of it.

    `found` is the method's own mask. Plain interpolation cuts off bulges, so part of how that mask departs from its
    own interpolation is added. The cost fades away from the slices, which say little about what is far from them.
    """
    costs = np.zeros(extent(region), np.float32)
    for axis in range(3):
        masks = {own.place - region[axis].start: own.mask(region) for own in reversed(sections) if own.axis == axis}
        planes, guesses, across = np.moveaxis(costs, axis, 0), np.moveaxis(found, axis, 0), np.delete(spacing, axis)
        for first, last in itertools.pairwise(sorted(masks)):
            if masks[first].any() and masks[last].any():
                between = _between(masks[first], masks[last], guesses[first : last + 1], spacing[axis], across)
                for index, cost in between:
                    planes[first + index] += cost
    return costs


def _between(
    below: Array, above: Array, guesses: Array, thickness: float, spacing: Array
) -> Iterator[tuple[int, Array]]:
    """The costs of the slices between two known ones. `guesses` runs from the one to the other."""
    gap, known = len(guesses) - 1, np.array([signed_distance(mask, spacing) for mask in (below, above)])
    radii = np.sqrt(np.array([below.sum(), above.sum()]) * spacing.prod() / np.pi)
    guessed = np.array([signed_distance(guesses[end], spacing) for end in (0, gap) if guesses[end].any()])
    ends, truth = guesses[[0, gap]], np.stack([below, above])
    say = np.clip(2 * (ends & truth).sum() / (ends.sum() + truth.sum()) / GOOD_DICE, LEAST_SAY, 1)
    for index in range(1, gap):
        shares = np.array([gap - index, index]) / gap
        away = thickness * gap * shares.prod()
        trust = np.exp(-((away / (REACH * shares @ radii)) ** 2))
        if trust < LEAST_TRUST:
            continue
        distance = np.tensordot(shares, known, 1)
        if len(guessed) == 2 and guesses[index].any():
            distance += (
                say * BULGE_SHARE * (signed_distance(guesses[index], spacing) - np.tensordot(shares, guessed, 1))
            )
        yield index, MOST_NATS / say * trust * np.clip(distance / (1 + DOUBT_SHARE * away), -1, 1)
