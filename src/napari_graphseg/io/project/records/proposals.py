"""All the objects of a kind, proposed at once and not yet accepted."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ....grid import Array, Region, Sliceable
from .excerpts import Excerpt, ranges_of
from .image import Frame, Scene
from .masks import Origin, ids_in, overlap
from .objects import Certificate
from .packing import unpack


@dataclass(frozen=True, eq=False)
class Proposals:
    """One labelling of a part of a frame.

    Attributes:
        origin: the voxel at which `labels` begin.
        labels: the proposals, numbered from 1, the likeliest first.
        dice: the expected Dice of each, by its number.
        certificate: of the whole labelling, as it was found.
        label_class, label_set: what the objects will have.
    """

    frame: Frame
    origin: tuple[int, ...]
    labels: Array = field(repr=False)
    dice: Array = field(repr=False)
    certificate: Certificate
    scene: Scene
    label_class: int = 0
    label_set: int = 0

    @property
    def count(self) -> int:
        return len(self.dice) - 1

    @property
    def region(self) -> Region:
        return tuple(slice(first, first + size) for first, size in zip(self.origin, self.labels.shape, strict=True))

    def numbers_under(self, origin: Origin, blob: bytes | None) -> list[int]:
        """Those of the proposals that share a voxel with an object in this packed block of labels."""
        if (known := self._under.get(origin)) is None or known[0] != blob:
            in_block, in_region = overlap(origin, self.region)
            numbers = self.labels[in_region]
            found = ids_in(numbers * (unpack(blob)[in_block] != 0)) if blob and numbers.any() else ()
            known = self._under[origin] = blob, list(found)
        return known[1]

    @cached_property
    def _under(self) -> dict[Origin, tuple[bytes | None, list[int]]]:
        """The last answer for each block, since every click asks about all."""
        return {}

    def number_at(self, voxel: Array) -> int:
        """0 where there is none."""
        local = np.rint(voxel).astype(int) - self.origin
        return int(self.labels[tuple(local)]) if ((local >= 0) & (local < self.labels.shape)).all() else 0


@dataclass(frozen=True)
class WithProposals:
    """A frame's labels, and in their gaps the proposals under `ids`, which has one for each number, or 0."""

    labels: Sliceable
    proposals: Proposals
    ids: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.labels.shape

    def __getitem__(self, region: Region) -> Array:
        numbers = self.proposals.labels
        whole = Excerpt(self.shape, numbers.dtype.name, {ranges_of(self.proposals.region, self.shape): numbers})
        accepted = np.asarray(self.labels[region])
        return np.where(accepted != 0, accepted, self.ids[whole[region]])
