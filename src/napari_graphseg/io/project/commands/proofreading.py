"""The commands that proofread a project's objects, and that mend or decline what is suspected."""

import json
from collections import defaultdict
from collections.abc import Iterator
from functools import reduce
from operator import or_
from typing import NamedTuple

import numpy as np

from ....errors import InputError
from ....grid import Region, corners
from ....monitor import Monitor
from ..records.image import Frame
from ..records.masks import Mask, clipped, masks_in
from ..records.objects import Candidate
from ..storage.change import frame_key
from ..storage.keys import key_in_frame
from .objects import ObjectCommands

DOCUMENTS_AT_ONCE = 200  # What is written in about 10 ms.
WITNESSES = 5  # The surest objects of a kind, which a suspected miss rests on.


class Suspected(NamedTuple):
    """A likely error in one frame, and its mend: the objects `ids` make way for `parts`.

    Attributes:
        error, score, ids: as in what `gs.proofread` returns.
        parts: the largest first.
        middle: a voxel at the place.
        digests: of the objects' voxels when they were judged.
        witnesses: some objects of the kind. Once they are all gone, so is the suspicion.
        shape: of the level that was annotated.
    """

    error: str
    score: float
    ids: tuple[int, ...]
    parts: tuple[Mask, ...]
    frame: Frame
    middle: tuple[int, ...]
    label_set: int
    digests: tuple[str, ...]
    witnesses: tuple[int, ...]
    shape: tuple[int, ...]

    @property
    def key(self) -> str:
        """That of its document. The likeliest sort first."""
        place = json.dumps([self.error, self.ids, self.middle])
        return f"suspected/{1 - self.score:.6f}/{frame_key(self.frame)}/{self.label_set}/{place}"


class Findings(NamedTuple):
    """Of one label set in one frame. `estimates` has each object's digest and expected Dice."""

    frame: Frame
    label_set: int
    estimates: dict[int, tuple[str, float]]
    suspicions: list[Suspected]


class ProofreadingCommands(ObjectCommands):
    """A part of `Project`."""

    def proofread(self, monitor: Monitor | None = None) -> list[Suspected]:
        """Give each object that has none an `expected_dice`, and return the likely errors, the likeliest first.

        The objects of one class, set and frame count as one kind, as in `gs.proofread`. Traced ones are left out.
        No voxel changes, and there is nothing to undo. The findings are saved, and hold until their objects change.
        """
        self._catch_up()
        for frame, label_set in self.labelled_frames():
            for _ in self.keep_findings(self.findings(frame, label_set, monitor or Monitor())):
                pass
        return list(self.suspicions())

    def suspicions(self) -> Iterator[Suspected]:
        """What `proofread` suspects, and is not mended, declined, reviewed or changed since. The likeliest first."""
        stored = (Suspected(*self._tables.decode(text)) for text in self._tables.texts("suspected/").values())
        return filter(self.is_open, stored)

    def is_open(self, suspected: Suspected) -> bool:
        """Whether it is still among the `suspicions`."""
        ids, frame = suspected.ids, suspected.frame
        if suspected.shape != self.image.shape or self._tables.text(suspected.key) is None:
            return False
        if ids:
            is_same = tuple(self.mask(id, frame).digest() for id in ids) == suspected.digests
            return is_same and not all(self.is_reviewed(id, frame) for id in ids)
        is_free = not self.occupied(frame, suspected.parts[0], suspected.label_set)
        return is_free and any(id in self for id in suspected.witnesses)

    def mend(self, suspected: Suspected) -> list[int]:
        """Put the proposed objects in place, as one undo step and in that frame alone, and return their ids.

        Raises `InputError` if the objects have changed since they were judged.
        """
        ids, parts, frame, number = suspected.ids, suspected.parts, suspected.frame, suspected.label_set
        with self.transaction(f"mend a {suspected.error}" if parts else f"remove object {ids[0]}"):
            self._settle(suspected)
            self._check_not_reopened(*ids)
            if not ids:
                witness = next(id for id in suspected.witnesses if id in self)
                return self.accept([Candidate(mask=parts[0])], frame, self.class_of(witness), number)
            if len(parts) > 1:
                return [ids[0], *self._split_off(ids[0], frame, parts[1:])]
            is_only_here = all(self.frames_of(id) == [frame] for id in ids)
            if is_only_here and parts:
                self.merge(ids)
            elif is_only_here:
                self.delete(ids)
            else:
                for id in ids:
                    self._set_voxels(id, frame, number, Mask())
            if parts:
                self._set_voxels(ids[0], frame, number, parts[0])
            return [ids[0]] if parts else []

    def decline(self, suspected: Suspected) -> None:
        """Note that it is no error, as one undo step. Its objects count as reviewed, and it is not raised again."""
        with self.transaction(f"decline a suspected {suspected.error}"):
            self._settle(suspected)
            self.mark_reviewed(suspected.ids, suspected.frame)
            if not suspected.ids:
                part = suspected.parts[0]
                self._tables.store(_declined_prefix(suspected.frame, suspected.label_set) + part.digest(), part)

    # `proofread` in two halves, of which the first can run on a snapshot in another thread

    def labelled_frames(self) -> list[tuple[Frame, int]]:
        """Each frame and label set that has objects."""
        return sorted({(at.frame, at.label_set) for own in range(len(self.label_sets)) for at in self.places(own)})

    def findings(self, frame: Frame, label_set: int, monitor: Monitor) -> Findings:
        """The project is only read."""
        from ....instances.proofreading import boxes_of, proofread_kind  # Loads numba.
        from ....terms.volume import Volume

        places = ((*clipped(at.origin, self.image.shape), at) for at in self.places(label_set, frame))
        boxes = boxes_of(((region, self._tables.block(at)[inside]) for region, inside, at in places), monitor)
        kinds, traced = defaultdict[int, dict[int, Region]](dict), set(self.ids_with_trees())
        for id in sorted(boxes.keys() - traced):
            kinds[self.class_of(id)][id] = boxes[id]
        volume, found = Volume(*self.case.pixels(frame)), Findings(frame, label_set, {}, [])
        raised = []
        for own in kinds.values():
            dice, suspicions = proofread_kind(volume, self.labels(frame, label_set), own, monitor)
            digests = {id: self.mask(id, frame).digest() for id in dice}
            found.estimates.update({id: (digests[id], round(value, 3)) for id, value in dice.items()})
            witnesses = tuple(sorted(dice, key=lambda id: -dice[id])[:WITNESSES])
            for error, score, ids, region, labels in suspicions:
                parts = tuple(masks_in(region, labels).values())
                middle = tuple((np.add(*corners(region)) // 2).tolist())
                basis = tuple(self.mask(id, frame).digest() for id in ids), witnesses, self.image.shape
                raised.append(Suspected(error, score, ids, parts, frame, middle, label_set, *basis))
        # A miss is raised once: not again when it was declined, nor for each class.
        declined = self._tables.texts(_declined_prefix(frame, label_set)).values()
        known: Mask = reduce(or_, map(self._tables.decode, declined), Mask())
        for one in sorted(raised, key=lambda one: -one.score):
            if one.ids:
                found.suspicions.append(one)
            elif 2 * (one.parts[0] & known).count < one.parts[0].count:
                found.suspicions.append(one)
                known |= one.parts[0]
        return found

    def keep_findings(self, found: Findings) -> Iterator[None]:
        """In place of earlier ones, and outside the history. It yields after each short transaction."""
        scene, place = self.case.scene(found.frame), [frame_key(found.frame), str(found.label_set)]
        documents: dict[str, object] = {k: None for k in self._tables.keys("suspected/") if k.split("/")[2:4] == place}
        documents |= {key_in_frame("estimate", id, found.frame): (*own, scene) for id, own in found.estimates.items()}
        documents |= {own.key: tuple(own) for own in found.suspicions}
        keys = list(documents)
        for first in range(0, len(keys), DOCUMENTS_AT_ONCE):
            with self.history.transaction(is_recorded=False):
                for key in keys[first : first + DOCUMENTS_AT_ONCE]:
                    self._tables.store(key, documents[key])
            yield

    def _settle(self, suspected: Suspected) -> None:
        if not self.is_open(suspected):
            raise InputError(f"That suspected {suspected.error} is out of date: its place has changed or was reviewed.")
        self._tables.store(suspected.key, None)


def _declined_prefix(frame: Frame, label_set: int) -> str:
    return f"declined/{frame_key(frame)}/{label_set}/"
