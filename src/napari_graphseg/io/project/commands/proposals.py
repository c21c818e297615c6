"""The commands that put proposals on show, reject some, and accept the rest."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ....errors import InputError
from ....grid import Array
from ..records.image import is_sampled
from ..records.inferred import PROPOSED, FrameIndex, Inferred, digest_of
from ..records.masks import Mask, grouped
from ..records.proposals import Proposals
from ..storage.change import ObjectRow, frame_key
from ..storage.keys import PROPOSALS, REJECTED_PROPOSALS
from .objects import ObjectCommands


class ProposalCommands(ObjectCommands):
    """A part of `Project`."""

    def set_proposals(self, proposals: Proposals | None) -> None:
        """In place of those that there were. None drops them all, and teaches nothing."""
        with self.transaction("drop the proposals" if proposals is None else "find all"):
            self._tables.store(REJECTED_PROPOSALS, None)
            if proposals is None:
                self._tables.store(PROPOSALS, None)
            else:
                self._tables.store_frozen(PROPOSALS, proposals)

    def reject_proposals(self, numbers: Iterable[int]) -> None:
        """Say that these are wrong. Once the rest are accepted, that is learned from."""
        with self.transaction("reject a proposal"):
            proposals, given = self._some_proposals(), {int(number) for number in numbers}
            if wrong := [number for number in given if not 1 <= number <= proposals.count]:
                raise InputError(f"There is no proposal {wrong[0]}. They are numbered from 1 to {proposals.count}.")
            self._tables.store(REJECTED_PROPOSALS, sorted({*given, *(self._tables.load(REJECTED_PROPOSALS) or ())}))

    def accept_proposals(self) -> list[int]:
        """Make objects of the proposals that stand, and return their ids. They await review with their estimates."""
        with self.transaction():
            proposals, numbers = self._some_proposals(), np.flatnonzero(self.standing())
            ids = list(range(first := self.next_id, first + len(numbers)))
            self.history.name_step(f"accept {len(ids):,} proposal{'' if len(ids) == 1 else 's'}")
            lookup = np.zeros(proposals.count + 1, np.min_scalar_type(first + len(ids)))
            lookup[numbers] = ids
            labels = lookup[proposals.labels]
            self._chunks(proposals.label_set).write(proposals.frame, proposals.region, labels, labels != 0)
            indices, origins = self._indices_by_id(proposals, labels), {}
            value = proposals.label_class if any(own.value == proposals.label_class for own in self.classes) else 0
            for id, dice in zip(ids, proposals.dice[numbers].tolist(), strict=True):
                certificate, scene = replace(proposals.certificate, expected_dice=dice), proposals.scene
                if is_sampled(self.image.shape):
                    scene = self._witnessed(scene, proposals.frame, Mask.of_indices(indices[id], self.image.shape))
                origins[id] = Inferred(PROPOSED, digest_of(indices[id]), certificate, scene=scene)
                self._tables.put_row(id, ObjectRow("", frame_key(proposals.frame), value))
            self.set_inferred(FrameIndex(proposals.frame), origins)
            self._keep_rejections(proposals, value)
            self._keep_learned()
            self.set_proposals(None)
        return ids

    def _some_proposals(self) -> Proposals:
        if (proposals := self.proposals) is None:
            raise InputError("There are no proposals.")
        return proposals

    def _indices_by_id(self, proposals: Proposals, labels: Array) -> dict[int, Array]:
        voxels = np.nonzero(labels)
        indices = np.ravel_multi_index(tuple(map(np.add, voxels, proposals.origin)), self.image.shape)
        return grouped(labels[voxels], indices)

    def _keep_rejections(self, proposals: Proposals, value: int) -> None:
        if numbers := self._tables.load(REJECTED_PROPOSALS):
            key, mask = self._rejections_key(value), Mask.of_crop(proposals.region, np.isin(proposals.labels, numbers))
            self._tables.store(key, [*(self._tables.load(key) or ()), (proposals.frame, mask, len(numbers))])
