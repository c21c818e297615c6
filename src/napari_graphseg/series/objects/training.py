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
from .appearance import WindowAppearance
from .features import PAIR_FEATURES, Traits, pair_features, pool_of, single_features, traits_of
from .matching import Descriptors, describe, match_features
from .scorer import Scorer
from .shortlist import following, shortlisted

PARTNERS = 4  # how many of the next images of its group each image is paired with
FEWEST_GROUPS = 8  # for whole groups to be set aside, rather than images
LEAST_OVERLAP = 0.25  # that some proposal must have with its mask, for there to be anything to learn


class RatedProposals(NamedTuple):
    """The proposals of one image, and their overlaps with its object."""

    features: Array
    traits: Traits
    descriptors: Descriptors
    mutual_overlaps: Array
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
    bins, colours = group.bins, group.colours

    def example(index: int) -> RatedProposals:
        pool = pool_of(group, index)
        overlaps = pool.overlaps_with(masks[index], whole_region(masks[index].shape))
        traits = traits_of(pool.candidates, bins[index])
        descriptors = describe(
            pool.candidates, pool.features, WindowAppearance(pool.candidates[0].window, colours[index])
        )
        return RatedProposals(single_features(pool), traits, descriptors, pool.overlaps, overlaps)

    return in_parallel(example, range(len(group)))


def fit_scorer(groups: list[list[RatedProposals]], monitor: Monitor) -> Scorer:
    examples = list(itertools.chain(*groups))
    if max(example.overlaps.max() for example in examples) < LEAST_OVERLAP:
        raise InputError("No proposal comes near any mask. Mark one object an image, and crop images around tiny ones.")

    targets = [example.overlaps**2 for example in examples]
    single, alone = _fit_in_halves(groups, [example.features for example in examples], targets, monitor)
    rows = []
    for members, scores in zip(groups, alone, strict=True):
        for index, (own, own_scores) in enumerate(zip(members, scores, strict=True)):
            partners = [(members[n].descriptors, scores[n]) for n in following(len(members), index)]
            matches = match_features(own.descriptors, own_scores, own.mutual_overlaps, partners)
            rows.append(np.column_stack([own.features, matches]))
    matched, revised = _fit_in_halves(groups, rows, targets, monitor)
    features, sums = [], []
    for members, scores in zip(groups, revised, strict=True):
        lists = list(map(_shortlist, members, scores))
        for first, (traits, own_scores, overlaps) in enumerate(lists):
            for other_traits, other_scores, other_overlaps in lists[first + 1 : first + 1 + PARTNERS]:
                pairs = pair_features(traits, other_traits, own_scores, other_scores)
                features.append(pairs.reshape(-1, PAIR_FEATURES))
                sums.append((overlaps[:, None] + other_overlaps).ravel())
    return Scorer(single, fit_forest(np.vstack(features, dtype=np.float32), np.hstack(sums), monitor), matched)


def _fit_in_halves(
    groups: list[list[RatedProposals]], rows: list[Array], targets: list[Array], monitor: Monitor
) -> tuple[Forest, list[list[Array]]]:
    """A forest fitted to the rows of all images; and by group, each image's scores from one fitted without it.

    The next forest must see scores as they are on new images. Groups are kept whole if there are enough of them.
    """
    numbers = np.repeat(np.arange(len(groups)), [len(members) for members in groups])
    halves = (numbers if len(groups) >= FEWEST_GROUPS else np.arange(len(rows))) % 2

    def fit(is_used: Array) -> Forest:
        used = np.flatnonzero(is_used)
        return fit_forest(np.vstack([rows[n] for n in used]), np.hstack([targets[n] for n in used]), monitor)

    forests = [fit(halves != half) for half in (0, 1)]
    scores = (forests[half](own) for half, own in zip(halves, rows, strict=True))
    return fit(halves >= 0), [list(itertools.islice(scores, len(members))) for members in groups]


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
