"""A project's lineage: who divided from whom, the commands that correct it, and what those tell the next run.

Its documents, under `lineage/`:

| Key | Holds |
|---|---|
| `mother/ID` | The mother's id, and whether a person said so. |
| `link/ID/FRAME/EVENT` | The probability of a link that is in doubt. |
| `confirmed/ID/FRAME` | That a correction rests on this mask under this id. |
| `end/ID/FRAME` | That a person ended the cell here. |
| `absent/SET/FRAME` | The voxels of deleted cells. |
| `gap/SET/FRAME` | The gap of the window that decided the frame, until the set's labels or lineage are changed. |
| `begun` | That the project has a lineage. |
"""

import itertools
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ....errors import InputError
from ....grid import Array
from ...tracks.lineage import Lineage, TrackedLabels, centres_in
from ..reader import method_text
from ..records.image import Frame
from ..records.inferred import TRACKED
from ..records.masks import Mask
from ..records.objects import Record
from ..storage.change import Change, frame_of
from ..storage.keys import BY_FRAME, key_in_frame, mother_key
from .objects import ObjectCommands, id_list

SURE = 0.95  # A link that is at least this likely is not kept for review.


class DoubtfulLink(NamedTuple):
    """How a cell came into a frame ("move", "division" or "start"), or that it has its "end" there."""

    probability: float
    id: int
    frame: Frame
    event: str


class LineageCommands(ObjectCommands):
    """A part of `Project`. A correction takes effect at once, and `track` keeps it from then on."""

    # Reading

    @property
    def has_lineage(self) -> bool:
        return self._tables.first("lineage/begun") is not None

    def lineage(self, label_set: str | int = 0) -> Lineage:
        """The time points of each object of a set, and who divided from whom."""
        query = "SELECT DISTINCT id, frame FROM holdings JOIN chunks ON chunk = number WHERE label_set = ?"
        rows, times = self._database.read(query, self.find_set(label_set)), defaultdict[int, list[int]](list)
        time_of = {frame: self.image.time_of(frame_of(frame)) for frame in {frame for _, frame in rows}}
        for id, time in sorted((id, time_of[frame]) for id, frame in rows):
            times[id].append(time)
        pairs = ((id, mother) for id, (mother, _) in self._mothers().items() if id in times and mother in times)
        return Lineage(dict(times), {id: mother for id, mother in pairs if times[mother][-1] < times[id][0]})

    def tracked_labels(self, label_set: str | int = 0) -> TrackedLabels:
        """A set's objects as tracks. Raises `InputError` if there are none."""
        number, length = self.find_set(label_set), self.case.image.time_points
        if length < 2:
            raise InputError("The image has only one time point, so it has no tracks. Export its labels instead.")
        if not (lineage := self.lineage(number)).times:
            raise InputError(f"The label set “{self.label_sets[number]}” has no objects, so it has no tracks.")

        def labels_at(time: int) -> Array:
            return np.asarray(self.labels(self.image.frame_at(time), number))

        return TrackedLabels(lineage, length, labels_at)

    def daughters_of(self, id: int) -> list[int]:
        """The cells that this one divided into."""
        return sorted(own for own in self._daughters(id) if self.mother_of(own))

    def doubtful_links(self, label_set: str | int = 0) -> list[DoubtfulLink]:
        """Those that nobody has confirmed or corrected, the least likely first."""
        links, lineage = [], self.lineage(label_set)
        for key, text in self._tables.texts("lineage/link/").items():
            id, frame, event = key.split("/")[2:]
            link = DoubtfulLink(json.loads(text), int(id), frame_of(frame), event)
            times, time = lineage.times.get(link.id, ()), self.image.time_of(link.frame)
            births = times[:1] if link.id in lineage.parents else ()
            if time in {"move": times[1:], "end": times[-1:], "start": times[:1]}.get(event, births):
                links.append(link)
        return sorted(links)

    def lineage_gap(self, label_set: str | int = 0) -> float | None:
        """The largest gap of any tracked frame, in nats, as `Tracks.gap`. None if the set was changed since."""
        return max(
            map(json.loads, self._tables.texts(f"lineage/gap/{self.find_set(label_set)}/").values()), default=None
        )

    def has_confirmed_mother(self, id: int) -> bool:
        descent = self._tables.load(mother_key(id))
        return descent is not None and descent[1]

    def confirmed_parents(self) -> dict[int, int]:
        """The mother of each cell whose division a person has marked or confirmed."""
        return {id: mother for id, (mother, is_confirmed) in self._mothers().items() if is_confirmed}

    def is_marked(self, kind: str, id: int, frame: Frame) -> bool:
        """Whether the cell is "confirmed" in this frame, or was given its "end" there."""
        return self._tables.load(_key(kind, id, frame)) is not None

    def absent(self, frame: Frame, label_set: int) -> Mask:
        """Where cells were deleted."""
        return self._tables.load(_key("absent", label_set, frame)) or Mask()

    # Corrections

    def divide(self, daughters: Sequence[int], frame: Frame | int, mother: int | None = None) -> list[int]:
        """Say that two cells of this frame are newly born of one, and return their ids.

        One that was there before gets a fresh id from here on.

        Args:
            mother: by default, whichever of the two was in the frame before, or else the nearest cell of that frame.
        """
        with self.transaction("mark a division"):
            at = self._frame(frame)
            if len(set(daughters)) != 2:
                raise InputError("It takes two daughters to mark a division.")
            self._check_cells(at, *daughters)
            mother = self._likely_mother(daughters, at) if mother is None else mother
            last = self._frame_before(mother, at)
            self._check_one_set(mother, *daughters)
            continuing = [id for id in dict.fromkeys((*daughters, mother)) if self.frames_of(id)[0] < at]
            heirs = dict(zip(continuing, itertools.count(self.next_id), strict=False))
            self._hand_over(heirs, lambda own: own >= at)
            born = [heirs.get(id, id) for id in daughters]
            self._confirm_division(mother, last, dict.fromkeys(born, at))
            self._note_correction(mother)
        return born

    def join_tracks(self, id: int, other: int, frame: Frame | int) -> None:
        """Say that `other`, from this frame on, is the cell `id` of earlier frames.

        What `id` had from here on gets a fresh id.
        """
        with self.transaction(f"join cells {id} and {other}"):
            self._check_cells(at := self._frame(frame), other)
            self._check_one_set(id, other)
            if id == other:
                raise InputError(f"Those are both cell {id} already.")
            last = self._frame_before(id, at)
            if self.frames_of(other)[0] == at:  # Nothing will be left of it.
                self._inherit(id, other)
            self._hand_over({other: id, id: self.next_id}, lambda own: own >= at)
            self._confirm_move(id, last, at)
            self._note_correction(id)

    def swap_tracks(self, id: int, other: int, frame: Frame | int) -> None:
        """Exchange two cells of this frame, from here on and with their daughters."""
        with self.transaction(f"swap cells {id} and {other}"):
            self._check_cells(at := self._frame(frame), id, other)
            self._check_one_set(id, other)
            if id == other:
                raise InputError("It takes two cells to swap.")
            self._hand_over({id: other, other: id}, lambda own: own >= at)
            for cell in (id, other):
                self._confirm_arrival(cell, at)
            self._note_correction(id)

    def end_track(self, id: int, frame: Frame | int) -> int | None:
        """Say that this is the cell's last frame, and that it does not divide.

        Returns the fresh id of what it had in later frames, if anything.
        """
        with self.transaction(f"end cell {id}"):
            self._check_cells(at := self._frame(frame), id)
            later, heir = [own for own in self.frames_of(id) if own > at], self.next_id
            if later:
                self._hand_over({id: heir}, lambda own: own > at)
            self._confirm_end(id, at)
            self._note_correction(id)
        return heir if later else None

    def delete_from(self, ids: int | Iterable[int], frame: Frame | int, onwards: bool = False) -> None:
        """Delete objects in one frame or, with `onwards`, from there on. Tracking finds no cell there again."""
        with self.transaction(f"delete {'from here on' if onwards else 'in one frame'}"):
            at, chosen, deleted = self._frame(frame), id_list(ids), defaultdict[tuple[int, Frame], Mask](Mask)
            self._check_cells(at, *chosen)
            self._check_not_reopened(*chosen)
            for id in chosen:
                self._note_correction(id)
                label_set, masks = self.set_of(id) or 0, self.masks(id, None if onwards else at)
                frames = {own for own in masks if own >= at}
                self._chunks(label_set).relabel({id: 0}, frames.__contains__)
                for own in frames:
                    deleted[label_set, own] |= masks[own]
                    self._tables.clear(key for kind in BY_FRAME for key in self._keys(kind, id, own))
                if id not in self:
                    self._forget(id)
                    continue
                if self._tables.text(f"object/{id}") is not None:  # Its prompts and trees there go too.
                    self._describe(_spliced(self.record(id), Record(0), frames.__contains__))
                if onwards:
                    self._confirm_end(id, self.frames_of(id)[-1])
            self._note_absent(deleted)

    def confirm_link(self, link: DoubtfulLink) -> None:
        """Say that it is right, so that tracking keeps it."""
        with self.transaction(f"confirm the {link.event} of cell {link.id}"):
            self._check_cells(link.frame, link.id)
            if link.event == "end":
                self._confirm_end(link.id, link.frame)
            else:
                self._confirm_arrival(link.id, link.frame)

    def delete(self, ids: int | Iterable[int]) -> None:
        """Remove objects from every frame. Their ids are not used again, and tracking does not find them again."""
        with self.transaction():
            chosen, deleted = id_list(ids), defaultdict[tuple[int, Frame], Mask](Mask)
            for id in chosen if self.has_lineage else ():
                label_set = self.set_of(id)
                if label_set is not None and self._tables.texts(f"inferred/{id}/", method_text(TRACKED)):
                    for frame, mask in self.masks(id).items():
                        deleted[label_set, frame] |= mask
            self._note_absent(deleted)
            super().delete(chosen)

    def merge(self, ids: Sequence[int]) -> None:
        """The first object takes the others' voxels, steps, trees and daughters, and the earliest one's mother."""
        with self.transaction():
            chosen = id_list(ids)
            lives = {id: self.frames_of(id) for id in chosen if id in self} if self.has_lineage else {}
            mothers = self._mothers() if lives else {}
            super().merge(chosen)
            if not lives:
                return
            descents = (mothers[id] for id in sorted(lives, key=lambda id: lives[id][0]) if id in mothers)
            self._tables.store(mother_key(chosen[0]), next((own for own in descents if own[0] not in lives), None))
            for id, (mother, is_confirmed) in mothers.items():
                if mother in lives and id not in lives:
                    self.set_mother(id, chosen[0], is_confirmed)
            for frame in {frames[end] for frames in lives.values() for end in (0, -1)}:
                self._tables.store(_key("confirmed", chosen[0], frame), True)
            self._note_correction(chosen[0])

    # What tracking and importing record

    def begin_lineage(self) -> None:
        with self.transaction():
            self._tables.store("lineage/begun", True)

    def set_mother(self, id: int, mother: int | None, is_confirmed: bool = False) -> None:
        with self.transaction():
            self._tables.store(mother_key(id), None if mother is None else (int(mother), is_confirmed))

    def note_tracked(
        self, frame: Frame, label_set: int, former: Iterable[int], links: Iterable[DoubtfulLink], gap: float
    ) -> None:
        """Record a frame's links and gap, in place of the links of the cells that it had before."""
        with self.transaction():
            self._tables.clear([key for id in former for key in self._keys("lineage/link", id, frame)])
            for link in links:
                if link.probability < SURE:
                    self._tables.store(f"{_key('link', link.id, link.frame)}/{link.event}", link.probability)
            self._tables.store(_key("gap", label_set, frame), None)  # So that `_before_commit` sees even an equal one.
            self._tables.store(_key("gap", label_set, frame), float(gap))

    def recognise(self, found: int, id: int, is_its: Callable[[Frame], bool]) -> None:
        """What a run has written as `found` in those frames has turned out to be the cell `id`."""
        with self.transaction():
            if (descent := self._tables.load(mother_key(found))) and not self.has_confirmed_mother(id):
                self.set_mother(id, descent[0])
            self._inherit(id, found)
            self._hand_over({found: id}, is_its)

    # The steps of the commands

    def _inherit(self, id: int, other: int) -> None:
        """An object with no name, or no class, takes that of another which turns out to be the same cell."""
        if id in self and other in self:
            own, given = self._row(id), self._row(other)
            name, label_class = own.name or given.name, own.label_class or given.label_class
            self._tables.put_row(id, own._replace(name=name, label_class=label_class))

    def _hand_over(self, heirs: dict[int, int], is_given: Callable[[Frame], bool]) -> None:
        """Each object's daughters, and its voxels and their history in those frames, go to its heir, new or old."""
        self._check_not_reopened(*heirs)
        heirs = {id: heir for id, heir in heirs.items() if any(map(is_given, self.frames_of(id)))}
        records = {id: self.record(id) for id in (*heirs, *heirs.values()) if id in self}
        daughters = {id: self._daughters(id) for id in heirs}
        moved = {}
        for id, kind in itertools.product(heirs, BY_FRAME):
            for key in self._tables.keys(prefix := f"{kind}/{id}/"):
                rest = key.removeprefix(prefix)
                if is_given(frame_of(rest.partition("/")[0])):
                    moved[key] = f"{kind}/{heirs[id]}/{rest}"
        self._tables.move(moved)
        for label_set in {records[id].label_set for id in heirs}:
            self._chunks(label_set).relabel(heirs, is_given)
        for id, heir in heirs.items():
            for daughter, is_confirmed in daughters[id].items():
                self.set_mother(daughter, heir, is_confirmed)
        givers = {heir: records[id] for id, heir in heirs.items()}
        for id in {*heirs, *givers}:
            if id not in self:
                self._forget(id)
            else:
                own = records.get(id) or Record(id, frame=self.frames_of(id)[0], label_class=givers[id].label_class)
                self._describe(_spliced(own, givers.get(id, Record(0)), is_given))

    def _likely_mother(self, daughters: Sequence[int], frame: Frame) -> int:
        if not (time := self.image.time_of(frame)):
            raise InputError("No cell can be born in the first frame. Go to the frame after the mother's last.")
        before = self.image.frame_at(time - 1)
        centres = centres_in(np.asarray(self.labels(before, self.set_of(daughters[0]) or 0)))
        if not (candidates := [id for id in daughters if id in centres] or list(centres)):
            raise InputError("The frame before has no cell that could be their mother. Segment her there first.")
        middle = np.mean([self.mask(id, frame).voxels().mean(axis=0) for id in daughters], axis=0)
        return min(candidates, key=lambda id: float(np.linalg.norm((centres[id] - middle) * self.image.scene.spacing)))

    def _confirm_arrival(self, id: int, frame: Frame) -> None:
        if self.frames_of(id)[0] < frame:
            self._confirm_move(id, self._frame_before(id, frame), frame)
        elif (mother := self.mother_of(id)) is not None:
            sisters = {own: self.frames_of(own)[0] for own in self.daughters_of(mother)}
            self._confirm_division(mother, self.frames_of(mother)[-1], sisters)
        else:
            self._confirm(id, frame, "move", "division", "start")

    def _confirm_move(self, id: int, last: Frame, frame: Frame) -> None:
        self._confirm(id, last, "end")
        self._confirm(id, frame, "move", "division", "start")
        for daughter in self._daughters(id):
            if self.mother_of(daughter) is None:
                self.set_mother(daughter, None)

    def _confirm_division(self, mother: int, last: Frame, births: dict[int, Frame]) -> None:
        self._confirm_end(mother, last)
        self._tables.store(_key("end", mother, last), None)
        for id, frame in births.items():
            self.set_mother(id, mother, is_confirmed=True)
            self._confirm(id, frame, "move", "division", "start")

    def _confirm_end(self, id: int, frame: Frame) -> None:
        self._confirm(id, frame, "end")
        self._tables.store(_key("end", id, frame), True)
        self._tables.clear(map(mother_key, self._daughters(id)))

    def _confirm(self, id: int, frame: Frame, *events: str) -> None:
        """Hold the cell's mask in this frame, where these events are in doubt no more."""
        self._tables.store(_key("confirmed", id, frame), True)
        self._tables.clear(f"{_key('link', id, frame)}/{event}" for event in events)
        if "end" in events:
            self._tables.store(_key("end", id, frame), None)

    def _note_absent(self, masks: Mapping[tuple[int, Frame], Mask]) -> None:
        """`masks` are by label set and frame."""
        for (label_set, frame), mask in masks.items():
            self._tables.store(_key("absent", label_set, frame), self.absent(frame, label_set) | mask)

    def _note_correction(self, id: int) -> None:
        self.begin_lineage()
        self._tables.clear(self._tables.keys(f"lineage/gap/{self.set_of(id)}/"))

    def _before_commit(self, change: Change) -> None:
        """A set's gaps are about the cells that tracking wrote, and go with any other change of its labels."""
        super()._before_commit(change)
        for prefix in {f"lineage/gap/{place.label_set}/" for place in change.blocks}:
            if not change.touches(prefix):
                self._tables.clear(self._tables.keys(prefix))

    def _forget(self, *ids: int) -> None:
        super()._forget(*ids)
        if self.has_lineage:
            gone = set(ids)
            orphans = [id for id, (mother, _) in self._mothers().items() if mother in gone]
            self._tables.clear(map(mother_key, (*ids, *orphans)))

    def _mothers(self) -> dict[int, tuple[int, bool]]:
        texts = self._tables.texts("lineage/mother/")
        return {int(key.rpartition("/")[2]): tuple(json.loads(text)) for key, text in texts.items()}

    def _daughters(self, id: int) -> dict[int, bool]:
        """With whether each is confirmed. Painting may since have made one impossible."""
        texts = self._tables.texts("lineage/mother/", containing=f"[{id},")
        return {int(key.rpartition("/")[2]): json.loads(text)[1] for key, text in texts.items()}

    def _keys(self, kind: str, id: int, frame: Frame) -> list[str]:
        return self._tables.keys(key_in_frame(kind, id, frame))

    def _frame_before(self, id: int, frame: Frame) -> Frame:
        if not (earlier := [own for own in self.frames_of(id) if own < frame]):
            raise InputError(f"Cell {id} is in no frame before frame {self.image.time_of(frame)}.")
        return earlier[-1]

    def _check_cells(self, frame: Frame, *ids: int) -> None:
        for id in ids:
            if not self.mask(id, frame):
                raise InputError(f"Frame {self.image.time_of(frame)} has no cell {id}.")

    def _check_one_set(self, *ids: int) -> None:
        if len({self.set_of(id) for id in ids} - {None}) > 1:
            raise InputError("Those cells lie in different label sets. A lineage lies within one.")


def _key(kind: str, number: int, frame: Frame) -> str:
    return key_in_frame(f"lineage/{kind}", number, frame)


def _spliced(heir: Record, giver: Record, is_given: Callable[[Frame], bool]) -> Record:
    """The heir's record, with the giver's steps and trees in the frames that are given."""
    parts = [own for own in heir.by_frame if not is_given(own.frame)]
    parts += [own for own in giver.by_frame if is_given(own.frame)]
    trees = [own for own in heir.trees if not is_given(own.frame)] + [own for own in giver.trees if is_given(own.frame)]
    first, *others = parts or [replace(heir, steps=(), notes={})]
    elsewhere = {own.frame: (own.steps, own.notes) for own in others}
    return replace(
        heir, frame=first.frame, steps=first.steps, notes=first.notes, elsewhere=elsewhere, trees=tuple(trees)
    )
