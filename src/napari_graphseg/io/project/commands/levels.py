"""The command that carries a project's objects and prompts from one level of a pyramid to another."""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from ....errors import InputError
from ....grid import Array, region_around
from ..interactive.marks import Mark
from ..interactive.prompt_kinds import KNOWN_SLICES, SEGMENT, TRACE
from ..reader import image_document
from ..records.image import Frame, ImageInfo
from ..records.masks import BLOCK, Mask, block_at, blocks_over
from .objects import ObjectCommands

Shape = tuple[int, ...]


class Original(NamedTuple):
    """An object's voxels in one frame, on the level that has this `shape`."""

    id: int
    label_set: int
    frame: Frame
    shape: Shape
    mask: Mask


class LevelCommands(ObjectCommands):
    """A part of `Project`."""

    def change_level(self, image: ImageInfo) -> None:
        """Go on at another level of the image's pyramid, with every object and prompt. The history ends here.

        An object keeps the voxels that it was last changed in, so a visit to a coarser level loses no detail.
        """
        self._catch_up()
        former = self.image
        if len(image.shape) != len(former.shape) or image.frames != former.frames:
            raise InputError(f"An image of shape {(*image.frames, *image.shape)} is no level of the annotated one.")
        case = self._case
        try:
            with self.history.transaction(is_recorded=False):
                originals = self._lift_objects()
                self.image, self._case = image, None
                self._lay_objects(originals)
                for task in (SEGMENT, TRACE):
                    marks = [mark for mark in self.marks(task) if not mark.reopens and mark.use != KNOWN_SLICES.name]
                    self.set_marks(task, [_moved(mark, former.shape, image.shape) for mark in marks])
                for prefix in ("samples", "proposals/", "rejected/", "declined/", "lineage/absent/"):
                    self._tables.clear(self._tables.keys(prefix))  # They are in voxels of the former level.
                self._tables.put_document("image", image_document(image, self.path))
        finally:
            if self._stored_image().shape == image.shape:
                self.history.forget()
            else:
                self.image, self._case = former, case

    def _lift_objects(self) -> list[Original]:
        """Take all objects out of the labels, each frame's voxels at the level on which they were last changed."""
        kept = {int(key.partition("/")[2]) for key in self._tables.keys("original/")}
        self._reserve(ids := kept | self.ids())  # A small object may have no voxel on a coarse level.
        originals = []
        for id in sorted(ids):
            masks, label_set = self.masks(id), self.set_of(id) or 0
            for *original, shown in self._tables.load(f"original/{id}") or ():
                if masks.get((own := Original(id, *original)).frame, Mask()) == shown:
                    originals.append(own)
                    masks.pop(own.frame, None)
            originals += [Original(id, label_set, at, self.image.shape, mask) for at, mask in masks.items()]
            self._tables.store(f"original/{id}", None)
        self._relabel(dict.fromkeys(ids, 0))
        return originals

    def _lay_objects(self, originals: list[Original]) -> None:
        shape, kept = self.image.shape, defaultdict(list)
        # Where two meet, the one that was made on this level wins, and then the finer.
        for own in sorted(originals, key=lambda own: (own.shape != shape, -math.prod(own.shape))):
            self._set_voxels(own.id, own.frame, own.label_set, _resampled(own.mask, own.shape, shape))
            if own.shape != shape:
                kept[own.id].append((*own[1:], self.mask(own.id, own.frame)))
        for id, frames in kept.items():
            self._tables.store(f"original/{id}", frames)


def _resampled(mask: Mask, old: Shape, new: Shape) -> Mask:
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


def _moved(mark: Mark, old: Shape, new: Shape) -> Mark:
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
