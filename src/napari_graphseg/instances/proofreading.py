"""Judging a label image that another program made: each object's expected Dice, and the likely errors."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage as ndi

from ..errors import InputError
from ..grid import Array, Region, Sliceable, corners, enclosing, extent, placed, region_around, within
from ..monitor import Monitor
from ..prompts import Seeds
from ..solvers.estimate import DiceEstimator
from ..terms.marks import Marks
from ..terms.volume import Volume
from .kind import contrast_of, kind_of
from .search import search
from .suspicions import LEAST_SCORE, MERGE, MISS, SPLIT, Comparison, Suspicion
from .tiles import Tiling

FEWEST_ALIKE = 8  # objects. Fewer say too little of their kind.
LEAST_AGREEMENT = 0.6  # the median Dice with the candidates, below which the network does not see this kind
USUAL_ERRORS = 0.05  # of each sort, for each object
BLOCK_VOXELS = 2**23  # of the labels, read at once
LARGEST_JUDGED = 2**27  # voxels in an object's box


class Proofreading(NamedTuple):
    """Estimates, which prove nothing.

    Attributes:
        expected_dice: by label. An object whose box has more than 2**27 voxels has none.
        suspicions: the likeliest first. No two concern the same object, so any of them can be mended.
    """

    expected_dice: dict[int, float]
    suspicions: list[Suspicion]


def proofread(
    image: Any,
    labels: Any,
    spacing: ArrayLike | None = None,
    channel_axis: int | None = None,
    *,
    monitor: Monitor | None = None,
) -> Proofreading:
    """Estimate each object's Dice, and find the likely merges, splits, misses and spurious objects.

    The objects are taken to be of one kind, whose size and appearance they show. Where they are few, as organs are, or
    the network does not find their like, each is judged alone and nothing is suspected.

    Args:
        image, spacing, channel_axis: as for `Segmenter`.
        labels: integers in the image's spatial shape, with 0 for background. Like the image, they may be lazy.
        monitor: hears of the progress, and can cancel.

    Returns:
        `expected_dice` by label, and the `suspicions`, the likeliest first. Each has a mend: the labels `ids` make way
        for the objects of `parts`, an array over `region`.

    Example:
        >>> for error, score, ids, region, parts in gs.proofread(image, cellpose_masks).suspicions[:20]:
        ...     print(error, ids, region)
    """
    volume, monitor = Volume(image, spacing, channel_axis), monitor or Monitor()
    labels = labels if hasattr(labels, "shape") and hasattr(labels, "dtype") else np.asarray(labels)
    if tuple(labels.shape) != volume.shape or np.dtype(labels.dtype).kind not in "biu":
        raise InputError(
            f"The labels are {labels.dtype} of shape {tuple(labels.shape)}. "
            f"Give integers in the image's spatial shape, {volume.shape}."
        )
    side = round(BLOCK_VOXELS ** (1 / volume.ndim))
    starts = map(np.array, itertools.product(*(range(0, size, side) for size in volume.shape)))
    regions = (region_around(start, start + side, 0, volume.shape) for start in starts)
    boxes = boxes_of(((region, np.asarray(labels[region])) for region in regions), monitor)
    return proofread_kind(volume, labels, boxes, monitor)


def boxes_of(blocks: Iterable[tuple[Region, Array]], monitor: Monitor) -> dict[int, Region]:
    """The smallest region that holds each label, from the blocks of a label image."""
    boxes: dict[int, Region] = {}
    for region, values in blocks:
        monitor.report("Reading the labels")
        if values.min() < 0:
            raise InputError(f"Labels cannot be negative, and one is {values.min()}.")
        ids = np.unique(values[values > 0])
        for id, own in zip(map(int, ids), ndi.find_objects(_numbered(values, ids)), strict=True):
            box = placed(own, region)
            boxes[id] = enclosing([box, boxes[id]]) if id in boxes else box
    return dict(sorted(boxes.items()))


def proofread_kind(volume: Volume, labels: Sliceable, boxes: Mapping[int, Region], monitor: Monitor) -> Proofreading:
    """As `proofread`, for the objects that have a box. The other labels only take up room."""
    dice, suspicions = _compare(volume, labels, boxes, monitor) if len(boxes) >= FEWEST_ALIKE else ({}, [])
    alone = [id for id, box in boxes.items() if id not in dice and math.prod(extent(box)) <= LARGEST_JUDGED]
    for done, id in enumerate(alone):
        monitor.report("Judging the objects", done / len(alone))
        dice[id] = _dice_alone(volume, labels, id, boxes[id])
    return Proofreading({id: dice[id] for id in boxes if id in dice}, suspicions)


def _compare(volume: Volume, labels: Sliceable, boxes: Mapping[int, Region], monitor: Monitor) -> Proofreading:
    """With the candidates of each tile that has objects. Empty if the network does not see this kind."""
    radius = float(np.median([np.mean(extent(box) * volume.spacing) / 2 for box in boxes.values()]))
    tiling, tiles = Tiling.of(volume, radius), defaultdict(list)
    side = np.array(tiling.sides)
    for id, box in boxes.items():
        if (extent(box) <= side).all():
            tiles[_tile_of(box, side)].append(id)
    dice, agreements, suspicions, kind = dict[int, float](), [], [], None
    for done, (tile, own) in enumerate(sorted(tiles.items(), key=lambda item: -len(item[1]))):
        monitor.report("Proofreading", done / len(tiles))
        region = enclosing([tiling.view(tile), *(boxes[id] for id in own)])
        values = np.asarray(labels[region])
        present = np.unique(values[values > 0])
        ids = [id for id in map(int, present) if id in boxes and enclosing([boxes[id], region]) == region]
        numbered = _numbered(values, np.array(ids, values.dtype))
        if kind is None:  # The fullest tile stands for all.
            crop = Volume(volume.read(region), volume.spacing, 0)
            kind, contrast = kind_of([(crop, numbered.clip(0))])[0], contrast_of(crop)
        comparison = Comparison(
            search(volume, region, contrast, kind, monitor.silent()), numbered, kind, volume.spacing
        )
        numbers = {id: number for number, id in enumerate(ids, 1)}
        dice |= {id: comparison.outline_dice(numbers[id]) for id in own}
        agreements += [comparison.agreement(numbers[id]) for id in own]
        for found in comparison.suspicions():
            moved = found._replace(ids=tuple(ids[n - 1] for n in found.ids), region=placed(found.region, region))
            if _tile_of(boxes[moved.ids[0]] if moved.ids else moved.region, side) == tile:
                suspicions.append(moved)
    if len(agreements) < FEWEST_ALIKE or np.median(agreements) < LEAST_AGREEMENT:
        return Proofreading({}, [])
    suspicions = _discounted(list(_compatible(suspicions)), len(dice))
    for found in suspicions:
        for id in filter(dice.__contains__, found.ids):
            dice[id] += found.score * min(_dice_if_true(found, id, labels) - dice[id], 0)
    return Proofreading(dice, suspicions)


def _compatible(suspicions: list[Suspicion]) -> Iterator[Suspicion]:
    """The likeliest of those that concern one object, or the same free voxels."""
    used, misses = set[int](), list[Suspicion]()
    corners_of_misses = np.empty((len(suspicions), 2, len(suspicions[0].region) if suspicions else 0))
    for found in sorted(suspicions, key=lambda found: -found.score):
        if found.score < LEAST_SCORE or not used.isdisjoint(found.ids):
            continue
        if found.error == MISS:
            (start, stop), known = corners(found.region), corners_of_misses[: len(misses)]
            near = np.flatnonzero(((known[:, 0] < stop) & (known[:, 1] > start)).all(axis=1))
            if any(_overlap(found, misses[other]) for other in near):
                continue
            corners_of_misses[len(misses)] = start, stop
            misses.append(found)
        used.update(found.ids)
        yield found


def _discounted(suspicions: list[Suspicion], objects: int) -> list[Suspicion]:
    """Where the network suspects one sort of error all over the image, the fault is more likely its own."""
    totals, usual = defaultdict[str, float](float), 1 + USUAL_ERRORS * objects
    for found in suspicions:
        totals[found.error] += found.score
    scaled = (found._replace(score=found.score * min(1, usual / totals[found.error]) ** 0.5) for found in suspicions)
    return sorted(scaled, key=lambda found: -found.score)


def _dice_if_true(found: Suspicion, id: int, labels: Sliceable) -> float:
    if found.error not in (MERGE, SPLIT):
        return 0.0
    own, right = np.asarray(labels[found.region]) == id, found.parts == 1
    return float(2 * np.count_nonzero(own & right) / (np.count_nonzero(own) + np.count_nonzero(right)))


def _dice_alone(volume: Volume, labels: Sliceable, id: int, box: Region) -> float:
    """By the default method's network, as if the object had come from a click in its middle."""
    mask = np.asarray(labels[box]) == id
    step = math.ceil((mask.size / 2**16) ** (1 / mask.ndim))
    step = step if mask[(slice(None, None, step),) * mask.ndim].any() else 1
    coarse = np.pad(mask[(slice(None, None, step),) * mask.ndim], 1)
    deepest = np.unravel_index(ndi.distance_transform_edt(coarse, volume.spacing).argmax(), coarse.shape)
    marks = Marks([Seeds([corners(box)[0] + step * np.subtract(deepest, 1)])], volume.shape)
    estimator = DiceEstimator(volume, marks, box, np.zeros(mask.shape, np.int8), None, False, {}, None)
    return estimator.expected_dice(mask.view(np.uint8), 1)


def _numbered(values: Array, ids: Array) -> Array:
    """1 for the first of the rising `ids` and so on, and -1 for any other label."""
    numbered, own = np.zeros(values.shape, np.int32), values[values > 0]
    numbered[values > 0] = np.where(np.isin(own, ids), np.searchsorted(ids, own) + 1, -1)
    return numbered


def _overlap(first: Suspicion, second: Suspicion) -> bool:
    own = first.parts[within(second.region, first.region)]
    return bool((own * second.parts[within(first.region, second.region)]).any())


def _tile_of(box: Region, side: Array) -> tuple[int, ...]:
    return tuple((np.add(*corners(box)) / 2 // side).astype(int).tolist())
