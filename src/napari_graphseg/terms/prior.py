"""Another tool's mask, labels or probabilities, as a cost for each voxel."""

import itertools

import numpy as np

from ..errors import InputError
from ..grid import Array, Region
from ..prompts import Prior
from .marks import Marks, local
from .shape import signed_distance

# How far a mask is trusted. It outweighs appearance and edges together, so a mask stays until a click says otherwise.
MASK_NATS = 4.0
# Between drawn slices, the cost reaches `MASK_NATS` this many slice gaps from the interpolated outline.
DOUBT_SHARE = 0.5


def prior_costs(prior: Prior, marks: Marks, region: Region, spacing: Array) -> Array:
    """The cost of object less that of background in `region`, in nats."""
    values = np.asarray(prior.probability[region])
    if values.dtype.kind not in "biuf":
        raise InputError(f"The prior holds {values.dtype}. Give probabilities, a mask or labels.")
    costs = _from_probabilities(values) if values.dtype.kind == "f" else _from_labels(values, marks, region)
    if prior.drawn_axis is None:
        return costs
    if prior.drawn_axis not in range(-costs.ndim, costs.ndim):
        raise InputError(f"The prior's drawn_axis, {prior.drawn_axis!r}, is not one of the image's spatial axes.")
    _fill_slices(
        np.moveaxis(costs, prior.drawn_axis, 0), spacing[prior.drawn_axis], np.delete(spacing, prior.drawn_axis)
    )
    return costs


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


def _from_labels(labels: Array, marks: Marks, region: Region) -> Array:
    is_labelled = labels != 0
    touching = is_labelled[..., 1:] & is_labelled[..., :-1]
    if np.count_nonzero(touching & (labels[..., 1:] != labels[..., :-1])) > 0.5 * np.count_nonzero(touching) > 50:
        raise InputError(
            "The prior's integers change from voxel to voxel, unlike labels. Scale probabilities to 0 to 1."
        )
    chosen = labels[tuple(local(marks.object_seeds, region).T)]
    chosen = chosen[chosen != 0]
    if not len(chosen) and marks.fences:
        present, counts = np.unique(labels[marks.inside(region) & is_labelled], return_counts=True)
        chosen = present[counts == counts.max(initial=0)]
    is_object = np.isin(labels, chosen) if len(chosen) else is_labelled
    return np.where(is_object, np.float32(-MASK_NATS), np.float32(MASK_NATS))


def _fill_slices(costs: Array, thickness: float, spacing: Array) -> None:
    """Interpolate the outlines of the slices that hold anything, along the first axis."""
    drawn = np.flatnonzero((costs < 0).reshape(len(costs), -1).any(axis=1))
    distances = ((index, signed_distance(costs[index] < 0, spacing)) for index in drawn)
    for (first, below), (last, above) in itertools.pairwise(distances):
        for index in range(first + 1, last):
            share = (index - first) / (last - first)
            doubt = 1 + DOUBT_SHARE * thickness * min(index - first, last - index)
            costs[index] = MASK_NATS * np.clip(((1 - share) * below + share * above) / doubt, -1, 1)
