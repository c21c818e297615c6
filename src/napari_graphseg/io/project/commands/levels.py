"""Carrying masks and marks from one level of a pyramid to another."""

from typing import NamedTuple

import numpy as np

from ....grid import Array, region_around
from ..interactive.marks import Mark
from ..records.image import Frame
from ..records.masks import BLOCK, Mask, block_at, blocks_over

Shape = tuple[int, ...]


class Original(NamedTuple):
    """An object's voxels in one frame, on the level that has this `shape`."""

    id: int
    label_set: int
    frame: Frame
    shape: Shape
    mask: Mask


def resampled(mask: Mask, old: Shape, new: Shape) -> Mask:
    """Each voxel of an image of the shape `new` takes the value under its centre."""
    if old == new:
        return mask
    factors, blocks = np.divide(new, old), dict[Shape, Array]()
    for origin, block in mask.blocks.items():
        reach = region_around(origin * factors, np.add(origin, block.shape) * factors, 0, new)
        for target in blocks_over(reach):
            span = block_at(target)
            centres = [np.arange(own.start, min(own.stop, size)) + 0.5 for own, size in zip(span, new, strict=True)]
            sources = [(own / by).astype(int) - first for own, by, first in zip(centres, factors, origin, strict=True)]
            is_held = [(own >= 0) & (own < side) for own, side in zip(sources, block.shape, strict=True)]
            values = block[np.ix_(*(own[held] for own, held in zip(sources, is_held, strict=True)))]
            if values.any():
                whole = blocks.setdefault(target, np.zeros(BLOCK[len(new)], bool))
                whole[np.ix_(*map(np.flatnonzero, is_held))] = values
    return Mask(blocks)


def moved(mark: Mark, old: Shape, new: Shape) -> Mark:
    """The mark in the same place. What it knew in voxels of the old level is dropped."""
    factors = np.divide(new, old)
    points = (mark.points + 0.5) * factors - 0.5
    if mark.kind == "stroke":
        points = np.unique(np.rint(points).clip(0, np.subtract(new, 1)), axis=0)
    depth = mark.depth
    if depth is not None:
        along = factors[np.ptp(points, axis=0).argmin()]
        depth = int(depth[0] * along), int(np.ceil(depth[1] * along))
    return Mark(mark.use, mark.kind, mark.frame, points, mark.value, depth)
