"""Fitting a scorer to images whose objects are known."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...errors import InputError
from ...grid import Array, whole_region
from ...monitor import Monitor
from ...native import in_parallel
from ...solvers.proposals.forest import Forest, fit_forest
from ..group import MAX_IMAGES, Group
from .features import PAIR_FEATURES, Traits, pair_features, pool_of, single_features, traits_of
from .method import shortlisted
from .scorer import Scorer

PARTNERS = 4  # how many of the next images of its group each image is paired with
LEAST_OVERLAP = 0.25  # that some proposal must have with its mask, for there to be anything to learn


class RatedProposals(NamedTuple):
    """The proposals of one image, and their overlaps with its object."""

    features: Array
    traits: Traits
    overlaps: Array


def train_scorer(
    groups: Iterable[Sequence[tuple[Any, ArrayLike]]],
    channel_axis: int | None = None,
    spacing: ArrayLike | None = None,
    *,
    monitor: Monitor | None = None,
) -> Scorer:
    """Learn from annotated images how `cosegment` should choose among proposals.

    Args:
        groups: each has at least two (image, mask) pairs that show the same kind of object. A mask has its image's
            spatial shape, and is positive on the object.
        channel_axis, spacing: of all images, as for `Segmenter`.
        monitor: hears of the progress, and can cancel.

    Returns:
        A scorer for `cosegment`.

    Example:
        >>> gs.train_scorer([[(image, mask), (next_image, next_mask)]]).save("scorer.npz")
    """
    monitor, listed = monitor or Monitor(), [list(members) for members in groups]
    if not 0 < sum(map(len, listed)) <= MAX_IMAGES:
        raise InputError(f"Give at least one group of annotated images, and at most {MAX_IMAGES:,} images in all.")
    checked = [_checked(number, members, channel_axis, spacing, monitor) for number, members in enumerate(listed)]
    examples: list[list[RatedProposals]] = []
    while checked:  # a group's bins are freed as it is done
        monitor.report("Proposing objects", 0.9 * len(examples) / len(listed))
        examples.append(examples_of(*checked.pop(0)))
    monitor.report("Fitting the forests", 0.9)
    return fit_scorer(examples, monitor)


def examples_of(group: Group, masks: Sequence[Array]) -> list[RatedProposals]:
    bins = group.bins

    def example(index: int) -> RatedProposals:
        pool = pool_of(group, index)
        overlaps = pool.overlaps_with(masks[index], whole_region(masks[index].shape))
        return RatedProposals(single_features(pool), traits_of(pool.candidates, bins[index]), overlaps)

    return in_parallel(example, range(len(group)))


def fit_scorer(groups: list[list[RatedProposals]], monitor: Monitor) -> Scorer:
    examples = list(itertools.chain(*groups))
    if max(example.overlaps.max() for example in examples) < LEAST_OVERLAP:
        raise InputError("No proposal comes near any mask. Mark one object an image, and crop images around tiny ones.")

    def fit_single(some: list[RatedProposals]) -> Forest:
        return fit_forest(np.vstack([e.features for e in some]), np.hstack([e.overlaps for e in some]) ** 2, monitor)

    # The pair forest must see single scores as they are on new images, so each half is scored by the other's forest.
    forests = itertools.cycle([fit_single(examples[1::2]), fit_single(examples[::2])])
    features, targets = [], []
    for members in groups:
        scored = [_shortlist(example, next(forests)(example.features)) for example in members]
        for first, (traits, scores, overlaps) in enumerate(scored):
            for other_traits, other_scores, other_overlaps in scored[first + 1 : first + 1 + PARTNERS]:
                features.append(pair_features(traits, other_traits, scores, other_scores).reshape(-1, PAIR_FEATURES))
                targets.append((overlaps[:, None] + other_overlaps).ravel())
    return Scorer(fit_single(examples), fit_forest(np.vstack(features, dtype=np.float32), np.hstack(targets), monitor))


def _shortlist(example: RatedProposals, scores: Array) -> tuple[Traits, Array, Array]:
    best = shortlisted(scores)
    return Traits(*(part[best] for part in example.traits)), scores[best], example.overlaps[best]


def _checked(
    number: int, members: list[Any], channel_axis: int | None, spacing: ArrayLike | None, monitor: Monitor
) -> tuple[Group, list[Array]]:
    if not all(isinstance(member, Sequence) and len(member) == 2 for member in members) or len(members) < 2:
        raise InputError(f"Group {number} must be a list of at least two (image, mask) pairs. Give a list of groups.")
    names = [f"Image {index} of group {number}" for index in range(len(members))]
    group = Group([image for image, _ in members], channel_axis, spacing=spacing, names=names, monitor=monitor)
    masks = [np.asarray(mask) for _, mask in members]
    for name, job, mask in zip(names, group.jobs, masks, strict=True):
        if mask.shape != job.volume.shape:
            raise InputError(f"{name} has the spatial shape {job.volume.shape}, but its mask has {mask.shape}.")
        if mask.dtype.kind not in "biuf" or not (mask > 0).any():
            raise InputError(f"{name} has a mask that marks nothing. Make it positive on the object, or leave it out.")
    return group, [mask > 0 for mask in masks]
