"""Voxels that came from other frames or images, and what can be said of an object in one frame."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ....grid import Array, Region, whole_region
from .image import Frame, Scene
from .masks import Mask
from .objects import Certificate, Record

FOLLOWED, TRACKED, COPIED, COMMON = "followed", "tracked", "copied", "cosegmented"


class FrameIndex(NamedTuple):
    """One picture of a series: a frame or, with `axis`, its slice `index` across that spatial axis."""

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


def key_of(id: int, frame_index: FrameIndex) -> str:
    """That of the document which holds an `Inferred`."""
    parts = int(id), [int(index) for index in frame_index.frame], frame_index.axis, int(frame_index.slice)
    return "/".join(["inferred", *map(json.dumps, parts)])


def subject_of(key: str) -> tuple[int, FrameIndex]:
    id, frame, axis, index = map(json.loads, key.split("/")[1:])
    return id, FrameIndex(tuple(frame), axis, index)


def places_of(mask: Mask, shape: Sequence[int]) -> Array:
    """Its voxels as rising flat indices into a frame of this shape."""
    return np.sort(np.ravel_multi_index(tuple(mask.voxels().T), shape)) if mask else np.zeros(0, np.int64)


def mask_at(places: Array, shape: Sequence[int]) -> Mask:
    return Mask.of_voxels(np.transpose(np.unravel_index(places, shape)))


def digest_of(places: Array) -> str:
    """Of a set of voxels, given as rising flat indices into their frame."""
    return hashlib.sha256(places.astype("<i8").tobytes()).hexdigest()[:16]


def grouped(keys: Array, items: Array) -> dict[int, Array]:
    """The items of each key, in their order."""
    order = np.argsort(keys, kind="stable")
    found, starts = np.unique(keys[order], return_index=True)
    return dict(zip(found.tolist(), np.split(items[order], starts)[1:], strict=True))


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
    is_edited = mask != record.solved
    found = [(step.scene, partial(getattr, step, "mask")) for step in record.steps]
    if is_edited and inferred and mask:
        places = places_of(mask, shape)
        voxels = np.unravel_index(places, shape)
        axes = {frame_index.axis for frame_index in inferred}
        parts = {axis: {0: places} if axis is None else grouped(voxels[axis], places) for axis in axes}
        intact = [places[:0]]
        for frame_index, origin in inferred.items():
            if (part := parts[frame_index.axis].get(frame_index.slice)) is not None:
                methods.append(origin.method)
                if digest_of(part) == origin.digest:
                    intact.append(part)
                    certificates.append(origin.certificate)
                    sizes.append(len(part))
                    if origin.scene is not None:
                        found.append((origin.scene, partial(mask_at, part, shape)))
        is_edited = mask_at(places[~np.isin(places, np.concatenate(intact))], shape) != record.solved
    is_stale = not is_edited and not all(is_current(scene, own) for scene, own in found)
    if is_edited:
        methods.append("edited" if methods else "painted")
    gaps = [None if certificate is None else certificate.gap for certificate in certificates]
    gap = None if is_edited or is_stale or None in gaps else float(sum(filter(None, gaps)))
    dice = None if is_edited or is_stale else _mean_estimate(certificates, sizes)
    proofs = tuple(filter(None, certificates))
    return Account(mask, tuple(dict.fromkeys(methods)), proofs, is_edited, gap, is_stale, dice)


def _mean_estimate(certificates: Sequence[Certificate | None], sizes: Sequence[int]) -> float | None:
    parts = zip(certificates, sizes, strict=True)
    known = [(own.expected_dice, size) for own, size in parts if own and own.expected_dice is not None and size]
    return sum(dice * size for dice, size in known) / sum(size for _, size in known) if known else None
