"""What an annotator needs to know of a preview before accepting it."""

import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ....grid import bounding_region
from .segmenting import Answer

FEWEST_EXAMPLES, MOST_EXAMPLES = 3, 9  # Accepted objects, the latest, from which the usual size is taken.
LARGEST_COUNTED = 2**26  # Voxels in the box of a preview whose pieces are counted, at four bytes each.
UNUSUAL = 3.0  # Times larger than the largest of them, or smaller than the smallest.


class Assessment(NamedTuple):
    """Of a preview that is not empty.

    Attributes:
        sizes: the voxels of each object.
        pieces: parts that touch no other, not even at a corner. None for several objects, or a huge one.
        slices: the first and the last across the axis that was asked for.
        expected_dice: of the least certain object. None if there is no estimate, or the preview was painted on.
    """

    sizes: tuple[int, ...]
    pieces: int | None
    slices: tuple[int, int]
    expected_dice: float | None


def assess(answer: Answer, axis: int = 0) -> Assessment | None:
    """None if the preview is empty. It runs the network, so keep it off the window's thread."""
    from scipy import ndimage as ndi  # Slow to import.

    region, labels, edited_energy = answer.edited()
    if not labels.any():
        return None
    labels = labels[bounds := bounding_region(labels)]
    sizes = np.unique(labels[labels != 0], return_counts=True)[1] if labels.max() > 1 else [np.count_nonzero(labels)]
    is_counted = len(sizes) == 1 and labels.size <= LARGEST_COUNTED
    pieces = ndi.label(labels, np.ones((3,) * labels.ndim))[1] if is_counted else None
    slices = region[axis].start + bounds[axis].start, region[axis].start + bounds[axis].stop - 1
    dice = min(answer.result.estimates.values(), default=None) if edited_energy is None else None
    return Assessment(tuple(map(int, sizes)), pieces, slices, dice)


def unusual_size(sizes: Sequence[int], examples: Sequence[int]) -> float | None:
    """The oddest of `sizes` over the median of the examples; None unless it lies far outside all of them."""
    if len(examples) < FEWEST_EXAMPLES:
        return None
    odd = [size for size in sizes if not min(examples) / UNUSUAL <= size <= max(examples) * UNUSUAL]
    ratios = [size / statistics.median(examples) for size in odd]
    return max(ratios, key=lambda ratio: max(ratio, 1 / ratio), default=None)
