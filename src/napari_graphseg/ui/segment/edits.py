"""A result with the strokes that were painted on its preview."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...grid import Array, Region, corners, extent, region_holding, within
from ...prompts import Seeds
from ...result import Result


class Mask(NamedTuple):
    """`edited_energy` is None without edits, and infinite if they break a prompt or leave the solved region."""

    region: Region
    labels: Array
    edited_energy: float | None = None


def apply_edits(result: Result, edits: Sequence[Seeds]) -> Mask:
    if not edits:
        return Mask(result.region, result.region_labels)
    start, stop = corners(result.region)
    held = np.concatenate([[start, stop - 1], *(edit.points for edit in edits)])
    region = region_holding(held, 0, result.shape)
    labels = np.zeros(extent(region), np.promote_types(result.region_labels.dtype, np.uint8))
    solved = within(result.region, region)
    labels[solved] = result.region_labels
    for edit in edits:
        labels[tuple((edit.points - corners(region)[0]).T)] = edit.label
    # As `Result.evaluate`, but without a mask of the whole image.
    is_within = np.count_nonzero(labels[solved]) == np.count_nonzero(labels)
    return Mask(region, labels, result.score(labels[solved]) if is_within else math.inf)
