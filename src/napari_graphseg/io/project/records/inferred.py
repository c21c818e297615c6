"""Voxels that were found without prompts of their own, and what is proven of an object in one frame."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ....grid import Array, Region, whole_region
from .image import Frame, Scene
from .masks import Mask, grouped
from .objects import Certificate, Record

# The methods: carried on as a shape or as a cell, copied in to be tracked, cosegmented, or proposed by finding all.
FOLLOWED, TRACKED, COPIED, COMMON, PROPOSED = "followed", "tracked", "copied", "cosegmented", "proposed"


class FrameIndex(NamedTuple):
    """What is tracked through: a frame or, with `axis`, its slice number `slice` across that spatial axis."""

    frame: Frame
    axis: int | None = None
    slice: int = 0

    @property
    def name(self) -> str:
        frame = ", ".join(map(str, self.frame))
        if self.axis is None:
            return f"Frame {frame}"
        return f"Slice {self.slice} of frame {frame}" if any(self.frame) else f"Slice {self.slice}"

    def region(self, shape: Sequence[int]) -> Region:
        spans = enumerate(whole_region(shape))
        return tuple(slice(self.slice, self.slice + 1) if axis == self.axis else span for axis, span in spans)


@dataclass(frozen=True)
class Inferred:
    """How an object's voxels on one frame came about. Once they no longer give `digest`, they are the annotator's.

    Attributes:
        certificate: of the cut that found them, with the frame's other objects. None if they are not that cut's.
        way: 1 if they were followed forwards, and -1 backwards.
        doubt: the frame's, from 0 to 1.
        scene: the whole frame that they were found on.
    """

    method: str
    digest: str
    certificate: Certificate | None = None
    way: int = 0
    doubt: float = 0.0
    scene: Scene | None = None

    @property
    def is_tracked(self) -> bool:
        """Whether a run found them, as a shape or as a cell."""
        return self.method in (FOLLOWED, TRACKED)


class Account(NamedTuple):
    """An object in one frame.

    If it `is_edited`, the certificates are not about `mask`, and if it `is_stale`, not about the image as it is now.
    Either way it has no `gap` and no `expected_dice`, which is otherwise the mean of its parts' estimates, by size.
    Only proofreading gives an estimate for voxels that no solve made.
    """

    mask: Mask
    methods: tuple[str, ...]
    certificates: tuple[Certificate, ...]
    is_edited: bool
    gap: float | None
    is_stale: bool = False
    expected_dice: float | None = None


def digest_of(indices: Array) -> str:
    """Of a set of voxels, given as rising flat indices into their frame."""
    return hashlib.sha256(indices.astype("<i8").tobytes()).hexdigest()[:16]


def account_for(
    mask: Mask,
    record: Record,
    inferred: Mapping[FrameIndex, Inferred],
    shape: Sequence[int],
    is_current: Callable[[Scene, Callable[[], Mask]], bool],
) -> Account:
    """`mask`, `record` and `inferred` are those of one object in one frame.

    `is_current` tells whether the frame is still the scene in which a mask was found.
    """
    methods = [step.method for step in record.steps]
    certificates: list[Certificate | None] = [step.certificate for step in record.steps]
    sizes = [step.mask.count for step in record.steps]
    found = [(step.scene, partial(getattr, step, "mask")) for step in record.steps]
    is_edited = mask != record.solved
    if is_edited and inferred and mask:
        indices = mask.indices(shape)
        is_explained = np.zeros(len(indices), bool)
        for origin, rows in _parts(indices, inferred, shape):
            methods.append(origin.method)
            if digest_of(indices[rows]) == origin.digest:
                is_explained[rows] = True
                certificates.append(origin.certificate)
                sizes.append(len(rows))
                if origin.scene is not None:
                    found.append((origin.scene, partial(Mask.of_indices, indices[rows], shape)))
        is_edited = Mask.of_indices(indices[~is_explained], shape) != record.solved
    if is_edited:
        methods.append("edited" if methods else "painted")
    is_stale = not is_edited and not all(is_current(scene, own) for scene, own in found)
    account = Account(mask, tuple(dict.fromkeys(methods)), tuple(filter(None, certificates)), is_edited, None, is_stale)
    if is_edited or is_stale:
        return account
    gaps = [None if certificate is None else certificate.gap for certificate in certificates]
    gap = None if None in gaps else float(sum(filter(None, gaps)))
    return account._replace(gap=gap, expected_dice=_mean_estimate(certificates, sizes))


def _parts(
    indices: Array, inferred: Mapping[FrameIndex, Inferred], shape: Sequence[int]
) -> Iterator[tuple[Inferred, Array]]:
    """For each inferred frame or slice that has any of these voxels, their rows in `indices`."""
    rows, voxels = np.arange(len(indices)), np.unravel_index(indices, shape)
    by_slice = {
        axis: {0: rows} if axis is None else grouped(voxels[axis], rows) for axis in {at.axis for at in inferred}
    }
    for at, origin in inferred.items():
        if at.slice in by_slice[at.axis]:
            yield origin, by_slice[at.axis][at.slice]


def _mean_estimate(certificates: Sequence[Certificate | None], sizes: Sequence[int]) -> float | None:
    parts = zip(certificates, sizes, strict=True)
    known = [(own.expected_dice, size) for own, size in parts if own and own.expected_dice is not None and size]
    return sum(dice * size for dice, size in known) / sum(size for _, size in known) if known else None
