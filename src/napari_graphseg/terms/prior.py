"""Another tool's mask, labels or probabilities: its objects, which of them are meant, and a cost for each voxel."""

import functools
import itertools
from dataclasses import dataclass

import numpy as np
from scipy import ndimage as ndi

from ..errors import InputError
from ..grid import Array, Region, within
from ..prompts import Prior
from .marks import Marks, local
from .shape import middle_half, signed_distance

# How far a mask is trusted. It outweighs appearance and edges together, so a mask stays until a click says otherwise.
MASK_NATS = 4.0
# Between drawn slices, the cost reaches `MASK_NATS` this many slice gaps from the interpolated outline.
DOUBT_SHARE = 0.5
# A box means an object if it holds this share of what is seen of it, or the object fills this share of its middle.
BOXED_SHARE, MIDDLE_SHARE = 0.5, 0.1
# A mask means an object if they share this much of the smaller of the two.
OVERLAP_SHARE = 0.25


class PriorObjects:
    """The objects of a prior in `region`: its labels if it has several, and else its connected pieces.

    A choice among them is an array of their numbers, or None for all of them.
    """

    def __init__(self, prior: Prior, region: Region, spacing: Array) -> None:
        self.values, self._region, self._spacing = np.asarray(prior.probability[region]), region, spacing
        self._drawn_axis, kind = prior.drawn_axis, self.values.dtype.kind
        if kind not in "biuf":
            raise InputError(f"The prior holds {self.values.dtype}. Give probabilities, a mask or labels.")
        if self._drawn_axis is not None and self._drawn_axis not in range(-len(region), len(region)):
            raise InputError(f"The prior's drawn_axis, {prior.drawn_axis!r}, is not one of the image's spatial axes.")
        self._costs = _from_probabilities(self.values) if kind == "f" else _from_labels(self.values)
        marked = self.values[self._costs < 0]
        self._has_labels = kind != "f" and bool((marked != marked[:1]).any())

    def chosen_by(self, marks: Marks) -> Array | None:
        """Those that the object seeds hit and the box holds. Of labels, a box picks one, and only if no seed does."""
        # A connection joins the pieces of one object, so its ends alone do not choose among them.
        if not (marks.rois or len(marks.object_seeds if self._has_labels else marks.clicks)):
            return None
        hit = np.setdiff1d(self._numbers[tuple(local(marks.object_seeds, self._region).T)], [0])
        if not marks.rois or (self._has_labels and len(hit)):
            return hit
        inside, middle = marks.inside(self._region), middle_half(within(marks.bounds, self._region))
        numbers, boxed, sizes = self._under(inside)
        central = _counts(self._numbers[middle][inside[middle]], numbers)
        is_meant = (boxed >= BOXED_SHARE * sizes) | (central > MIDDLE_SHARE * np.count_nonzero(inside[middle]))
        if self._has_labels:
            is_meant &= boxed == boxed[is_meant].max(initial=0)
        return np.union1d(hit, numbers[is_meant])

    def overlapping(self, mask: Array, region: Region) -> Array:
        """Those that a mask of `region`, which lies in this one, is part of or holds. A lone one need only touch it."""
        wide = np.zeros(self.values.shape, bool)
        wide[within(region, self._region)] = mask
        if not self._has_labels and self._numbers.max() == 1:
            return self._under(ndi.maximum_filter(wide, 3))[0]
        numbers, shared, sizes = self._under(wide)
        overlapping: Array = numbers[shared >= OVERLAP_SHARE * np.minimum(sizes, np.count_nonzero(mask))]
        return overlapping

    def mask(self, chosen: Array | None) -> Array:
        return self._costs < 0 if chosen is None else np.isin(self._numbers, chosen)

    def costs(self, chosen: Array | None, region: Region) -> Array:
        """The cost of object less that of background, in nats, in a part of the region."""
        crop = within(region, self._region)
        costs = self._costs[crop].copy()
        if chosen is not None:
            numbers = self._numbers[crop]
            is_other = (numbers != 0) & ~np.isin(numbers, chosen)
            if is_other.any() and self.values.dtype.kind == "f":
                # The doubtful rims of the other objects go with them.
                is_other = nearest_value(np.where(is_other, -1, numbers), self._spacing) < 0
            costs[is_other] = MASK_NATS
        if (axis := self._drawn_axis) is not None:
            _fill_slices(np.moveaxis(costs, axis, 0), self._spacing[axis], np.delete(self._spacing, axis))
        return costs

    @functools.cached_property
    def _numbers(self) -> Array:
        """Each voxel's object, or 0. A slice between drawn ones has those of the nearest."""
        numbers = self.values if self._has_labels else self._costs < 0
        if self._drawn_axis is not None:
            numbers = _with_nearest_slices(numbers, self._drawn_axis)
        return numbers if self._has_labels else np.asarray(ndi.label(numbers, np.ones((3,) * numbers.ndim))[0])

    def _under(self, mask: Array) -> tuple[Array, Array, Array]:
        """The objects that `mask` meets, how many of their voxels it holds, and how many they have."""
        is_marked = self._numbers != 0
        numbers, shared = np.unique(self._numbers[mask & is_marked], return_counts=True)
        return numbers, shared, _counts(self._numbers[is_marked], numbers)


@dataclass(frozen=True)
class PriorMask:
    """Where a prior has any object, as a lazy array."""

    prior: Prior

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.prior.probability.shape)

    def __getitem__(self, region: Region) -> Array:
        values = np.asarray(self.prior.probability[region])
        mask: Array = values > 0.5 if values.dtype.kind == "f" else values != 0
        return mask


def nearest_value(values: Array, spacing: Array) -> Array:
    """At each voxel, the nearest value that is not zero."""
    places = ndi.distance_transform_edt(values == 0, spacing, return_distances=False, return_indices=True)
    nearest: Array = values[tuple(places)]
    return nearest


def _counts(values: Array, wanted: Array) -> Array:
    """How often each of the sorted numbers `wanted` is among `values`."""
    return np.bincount(np.searchsorted(wanted, values[np.isin(values, wanted)]), minlength=len(wanted))


def _from_probabilities(values: Array) -> Array:
    if ((values < -1e-3) | (values > 1 + 1e-3)).any():
        raise InputError(
            f"The prior has values from {np.nanmin(values):g} to {np.nanmax(values):g}. "
            "Give probabilities from 0 to 1, or a mask or labels as integers."
        )
    least = 1 / (1 + np.exp(MASK_NATS))
    probability = np.nan_to_num(values.astype(np.float32), nan=0.5).clip(least, 1 - least)
    costs: Array = np.log((1 - probability) / probability, dtype=np.float32)
    return costs


def check_labels(labels: Array) -> None:
    """Raise `InputError` for integers that are more likely scaled probabilities."""
    touching = (labels[..., 1:] != 0) & (labels[..., :-1] != 0)
    if np.count_nonzero(touching & (labels[..., 1:] != labels[..., :-1])) > 0.5 * np.count_nonzero(touching) > 50:
        raise InputError(
            "The prior's integers change from voxel to voxel, unlike labels. Scale probabilities to 0 to 1."
        )


def _from_labels(labels: Array) -> Array:
    check_labels(labels)
    return np.where(labels != 0, np.float32(-MASK_NATS), np.float32(MASK_NATS))


def _with_nearest_slices(values: Array, axis: int) -> Array:
    count = values.shape[axis]
    drawn, slices = np.flatnonzero(np.moveaxis(values, axis, 0).reshape(count, -1).any(axis=1)), np.arange(count)
    if len(drawn):
        between = slices[drawn[0] : drawn[-1]]
        between[:] = drawn[np.abs(between[:, None] - drawn).argmin(axis=1)]
    return values.take(slices, axis)


def _fill_slices(costs: Array, thickness: float, spacing: Array) -> None:
    """Interpolate the outlines of the slices that hold anything, along the first axis."""
    drawn = np.flatnonzero((costs < 0).reshape(len(costs), -1).any(axis=1))
    distances = ((index, signed_distance(costs[index] < 0, spacing)) for index in drawn)
    for (first, below), (last, above) in itertools.pairwise(distances):
        for index in range(first + 1, last):
            share = (index - first) / (last - first)
            doubt = 1 + DOUBT_SHARE * thickness * min(index - first, last - index)
            costs[index] = MASK_NATS * np.clip(((1 - share) * below + share * above) / doubt, -1, 1)
