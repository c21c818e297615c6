"""All the objects of a kind, proposed at once and not yet accepted."""

from dataclasses import dataclass, field

import numpy as np

from ....grid import Array, Region, Sliceable
from .excerpts import Excerpt, ranges_of
from .image import Frame, Scene
from .objects import Certificate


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
