"""The commands that make and change a project's objects."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ....errors import InputError
from ....grid import Array, Region, corners, extent, region_around
from ....tracing.tree import Tree
from ...tracks.lineage import renumbered as renumber
from ..interactive.marks import Mark
from ..records.image import Frame, Scene, is_sampled
from ..records.inferred import FrameIndex
from ..records.masks import Mask, ids_in, masks_in
from ..records.objects import Candidate, Record, Step
from ..storage.change import ObjectRow, frame_key
from ..storage.keys import BY_FRAME, key_in_frame
from ..tree_space import shared_out
from .classes import ClassCommands
from .models import ModelCommands

LARGEST_EDIT = 2**27  # Voxels in the box of an object that is reshaped.


class ObjectCommands(ClassCommands, ModelCommands):
    """A part of `Project`."""

    # Making objects

    def accept(
        self,
        candidates: Iterable[Candidate],
        frame: Frame | int = (),
        label_class: str | int | None = None,
        label_set: str | int = 0,
    ) -> list[int]:
        """Make objects of the candidates, and return their ids. No voxel is taken from another object of the set.

        New objects get the class and lie in the set. One that would be empty is left out.
        """
        with self.transaction():
            at, value, number = self._frame(frame), self.find_class(label_class), self.find_set(label_set)
            ids, wanted = [], Mask()
            for candidate in self.prepared(candidates, at):
                wanted = Record(0, steps=candidate.steps).solved if candidate.mask is None else candidate.mask
                if candidate.id is not None and candidate.id in self:
                    record = self.record(candidate.id).in_frame(at)
                else:
                    record = Record(candidate.id or self.next_id, frame=at, label_class=value, label_set=number)
                own = self.mask(record.id, at)
                if wanted & own or self.occupied(at, wanted, record.label_set) != wanted:
                    self._put(_with_candidate(record, candidate), wanted if candidate.replaces else own | wanted)
                    if candidate.replaces:
                        self.set_inferred(FrameIndex(at), {record.id: None})  # It is the annotator's from now on.
                    ids.append(record.id)
            if not ids:
                owner = self.covering(at, wanted, number)
                taken = "all of it lies in other objects" if owner is None else f"it lies in {self.title(owner)}"
                raise InputError(f"There is nothing to accept: {taken if wanted else 'no object was found there'}.")
            self._keep_learned()
            self.history.name_step(f"accept {describe_ids(ids)}")
        return ids

    def prepared(self, candidates: Iterable[Candidate], frame: Frame | int = ()) -> list[Candidate]:
        """The same candidates, with the slow part of `accept` done. It only reads, so it may run on another thread."""
        at = self._frame(frame)
        return [replace(own, steps=tuple(self._prepared(step, at) for step in own.steps)) for own in candidates]

    def add(
        self,
        steps: Iterable[Step],
        mask: Mask | None = None,
        frame: Frame = (),
        name: str = "",
        trees: Iterable[Tree] = (),
        notes: dict[str, Any] | None = None,
    ) -> int:
        """`accept` one object under a fresh id, which is returned."""
        return self.accept([Candidate(tuple(steps), mask, name=name, trees=tuple(trees), notes=notes or {})], frame)[0]

    def put(self, record: Record, mask: Mask | None = None) -> None:
        """Add an object, or replace the one with its id in its frame.

        It gets the voxels of `mask`, or else of its steps, that belong to no other object.
        """
        with self.transaction(f"change object {record.id}"):
            self._put(record, record.solved if mask is None else mask)

    def paint(
        self,
        frame: Frame | int,
        region: Region,
        labels: ArrayLike,
        label_set: str | int = 0,
        where: Array | None = None,
        label_class: str | int | None = 0,
        renumbered: dict[int, int] | None = None,
    ) -> None:
        """Set the labels of a region, whatever was there: for edits by hand.

        Args:
            region: a slice with a start and a stop for each spatial axis.
            labels: integers of the region's shape; 0 erases.
            where: of the same shape, if only some voxels are to be set.
            label_class: for the objects that are new.
            renumbered: an id that another set uses becomes a fresh one, which is noted here and used again.
        """
        values, renumbered = _whole_numbers(labels), {} if renumbered is None else renumbered
        where = None if where is None else np.asarray(where, bool)
        if where is not None and where.shape != values.shape:
            raise InputError(f"`where` must have the shape of the labels, {values.shape}, not {where.shape}.")
        with self.transaction("paint"):
            number, value = self.find_set(label_set), self.find_class(label_class)
            ids = sorted(ids_in(values if where is None else values * where))
            fresh = max([self.next_id, *(id + 1 for id in (*ids, *renumbered, *renumbered.values()))])
            new = []
            for id in ids:
                if (own := self.set_of(renumbered.get(id, id))) != number:
                    if own is not None:
                        renumbered[id], fresh = fresh, fresh + 1
                    new.append(renumbered.get(id, id))
            if any(renumbered.get(id, id) != id for id in ids) and ids[0] > 0:  # `write` refuses negative ids.
                values = renumber(values, {id: renumbered.get(id, id) for id in ids})
            self._chunks(number).write(self._frame(frame), region, values, where)
            self._reserve(self._tables.journal.ids)
            self.classify([id for id in new if value and not self.class_of(id)], value)

    def paint_voxels(self, frame: Frame | int, voxels: ArrayLike, labels: ArrayLike, label_set: str | int = 0) -> None:
        """As `paint`, for (n, ndim) voxels and one label, or one for each."""
        points = np.asarray(voxels)
        if points.size and points.shape[1:] != (len(self.image.shape),):
            raise InputError(f"Voxels must have the shape (n, {len(self.image.shape)}), not {points.shape}.")
        ids = np.broadcast_to(_whole_numbers(labels), len(points))
        with self.transaction("paint"):
            number = self.find_set(label_set)
            for id in ids_in(ids):
                if self.set_of(id) not in (None, number):
                    raise InputError(f"Object {id} lies in another label set. Paint it there, or use another id.")
            self._chunks(number).write_voxels(self._frame(frame), points.astype(np.int64), ids)
            self._reserve(self._tables.journal.ids)

    # Changing objects

    def rename(self, id: int, name: str) -> None:
        """Give the object this name. Its id stays."""
        with self.transaction(f"rename object {id}"):
            self._tables.put_row(id, self._row(id)._replace(name=name))

    def classify(self, ids: int | Iterable[int], label_class: str | int | None) -> None:
        """Give the objects the class of this name or value, or none."""
        chosen = id_list(ids)
        with self.transaction(f"classify {describe_ids(chosen)}"):
            value = self.find_class(label_class)
            for id in chosen:
                self._tables.put_row(id, self._row(id)._replace(label_class=value))

    def mark_reviewed(
        self, ids: int | Iterable[int], frame: Frame | int | None = None, is_reviewed: bool = True
    ) -> None:
        """Note that a person has looked at the objects, in one frame or in all. It holds until their voxels change."""
        chosen = id_list(ids)
        with self.transaction(f"mark {describe_ids(chosen)} as {'reviewed' if is_reviewed else 'not reviewed'}"):
            for id in chosen:
                self._row(id)  # Raises if there is no such object.
                for own, mask in self.masks(id, None if frame is None else self._frame(frame)).items():
                    self._tables.store(key_in_frame("reviewed", id, own), mask.digest() if is_reviewed else None)

    def delete(self, ids: int | Iterable[int]) -> None:
        """Remove objects from every frame. Their ids are not used again."""
        chosen = id_list(ids)
        with self.transaction(f"delete {describe_ids(chosen)}"):
            present = [id for id in chosen if id in self]
            self._check_not_reopened(*present)
            self._relabel(dict.fromkeys(present, 0))
            self._forget(*present)

    def merge(self, ids: Sequence[int]) -> None:
        """The first object takes the voxels, steps and trees of the others, in every frame."""
        chosen = id_list(ids)
        with self.transaction(f"merge {describe_ids(chosen)}"):
            records = [self.record(id) for id in chosen]
            if len(records) < 2:
                raise InputError("It takes two or more objects to merge.")
            if len({record.label_set for record in records}) > 1:
                raise InputError("Those objects lie in different label sets. Only objects of one set can be merged.")
            self._check_not_reopened(*chosen)
            first, *others = chosen
            known, moved = set(self._tables.keys(f"inferred/{first}/")), {}
            for key in (key for id in others for key in self._tables.keys(f"inferred/{id}/")):
                if (new := f"inferred/{first}/{key.split('/', 2)[2]}") not in known:
                    known.add(new)
                    moved[key] = new
            self._tables.move(moved)
            self._relabel(dict.fromkeys(others, first))
            self._forget(*others)
            self._describe(_merged(records))

    def split(self, id: int, part: Mask, new_id: int | None = None, frame: Frame | None = None) -> int:
        """Give an object's voxels in `part` a fresh id, or `new_id`, and return it.

        Both keep the steps that found them, and each gets what lies in it of the trees.
        """
        with self.transaction(f"split object {id}"):
            at = self.nearest_frame(id, self.record(id).frame if frame is None else frame)
            return self._split_off(id, at, [part], new_id)[0]

    def separate(self, id: int, frame: Frame | None = None) -> list[int]:
        """Split an object into its pieces or, if it is one, at its necks. The largest part keeps the id.

        Returns the ids of all parts. Like the next commands, it works in the object's nearest frame to `frame`.
        """
        from ....instances.necks import parts_of  # Slow to import.

        at, region, mask = self._crop(id, frame)
        if (parts := parts_of(mask, self.image.scene.spacing)).max() < 2:
            raise InputError(f"Object {id} is one piece with no neck. Cut it along a line instead.")
        return self._divide(f"split object {id}", id, at, region, parts)

    def cut(self, id: int, line: ArrayLike, frame: Frame | None = None) -> list[int]:
        """Split an object along a line of (n, ndim) vertices. In a volume it cuts through all parallel slices."""
        from .reshaping import sides_of

        at, region, mask = self._crop(id, frame)
        vertices = np.array(line, float, ndmin=2)
        if vertices.shape[1:] != (mask.ndim,) or not (np.abs(vertices) <= 16 * max(self.image.shape)).all():
            raise InputError(f"A line must be a list of points near the image, with {mask.ndim} coordinates each.")
        parts = sides_of(mask, vertices - corners(region)[0])
        if len(ids_in(parts)) < 2:
            raise InputError(f"That line does not part object {id}. Draw it right across.")
        return self._divide(f"cut object {id}", id, at, region, parts)

    def grow(self, ids: int | Iterable[int], voxels: float = 1, frame: Frame | None = None) -> None:
        """Grow objects by this many voxels of the finest axis, into free voxels only. A negative number shrinks."""
        from .reshaping import grown

        if not abs(voxels) <= max(self.image.shape):
            raise InputError(f"Objects can grow or shrink by up to {max(self.image.shape)} voxels, not {voxels}.")
        spacing, chosen = self.image.scene.spacing, id_list(ids)
        distance = voxels * min(spacing)
        with self.transaction(f"{'shrink' if voxels < 0 else 'grow'} {describe_ids(chosen)}"):
            for id in chosen:
                at, region, mask = self._crop(id, frame, np.ceil(abs(distance) / np.array(spacing)))
                self._reshape(id, at, Mask.of_crop(region, grown(mask, distance, spacing)))

    def fill_holes(self, ids: int | Iterable[int], frame: Frame | None = None) -> None:
        """Give objects the free voxels that they enclose."""
        from .reshaping import filled

        chosen = id_list(ids)
        with self.transaction(f"fill the holes of {describe_ids(chosen)}"):
            for id in chosen:
                at, region, mask = self._crop(id, frame)
                self._reshape(id, at, Mask.of_crop(region, filled(mask)))

    # Work under way

    def set_loose_trees(self, trees: Sequence[Tree], name: str = "load trees") -> None:
        """In place of the trees that have no object. `name` is that of the undo step."""
        with self.transaction(name):
            self._tables.store("trees", tuple(trees) or None)

    def set_marks(self, task: str, marks: Sequence[Mark], name: str = "change the prompts") -> None:
        """In place of the prompts under way for "segment" or "trace". Only those that differ are written."""
        with self.transaction(name):
            before = self.marks(task)
            for index in range(max(len(before), len(marks))):
                key = f"marks/{task}/{index:06d}"
                if index >= len(marks):
                    self._tables.store(key, None)
                elif index >= len(before) or marks[index] is not before[index]:
                    self._tables.store_frozen(key, marks[index])

    # The steps of the commands

    def _prepared(self, step: Step, frame: Frame) -> Step:
        """With its mask packed and, in a large image, with the fingerprint of the values under that."""
        return replace(step, scene=self._witnessed(step.scene, frame, step.mask), mask=step.mask.packed())

    def _witnessed(self, scene: Scene, frame: Frame, mask: Mask) -> Scene:
        if is_sampled(self.image.shape):
            with suppress(InputError):  # The image may have no file.
                return self.case.witnessed(scene, frame, mask)
        return scene

    def _row(self, id: int) -> ObjectRow:
        if id not in self:
            raise InputError(f"{self.name} has no object {id}.")
        return self._tables.row(id) or ObjectRow(frame=frame_key(self.frames_of(id)[0]))

    def _put(self, record: Record, mask: Mask) -> None:
        if record.id < 1:
            raise InputError(f"An object's id must be at least 1, not {record.id}.")
        own, record = self.set_of(record.id), replace(record, frame=self._frame(record.frame))
        number = self.find_set(record.label_set) if own is None else own
        self._set_voxels(record.id, record.frame, number, mask)
        if record.id not in self:
            raise InputError("The object is empty, or all of it lies in other objects.")
        self._describe(record)

    def _describe(self, record: Record) -> None:
        self._tables.put_row(record.id, ObjectRow(record.name, frame_key(record.frame), record.label_class))
        for step in record.steps:
            self._keep_model(step.model)
        document = {name: getattr(record, name) for name in ("steps", "trees", "notes", "elsewhere")}
        self._tables.store(f"object/{record.id}", document)

    def _relabel(self, new_ids: Mapping[int, int]) -> None:
        for label_set in range(len(self.label_sets)):
            self._chunks(label_set).relabel(new_ids)

    def _reserve(self, ids: Iterable[int]) -> None:
        """An id that has a row is not given to another object, even once its voxels are erased."""
        for id in sorted(ids):
            if self._tables.row(id) is None:
                self._tables.put_row(id, ObjectRow())

    def _forget(self, *ids: int) -> None:
        """All that is known of these objects but their voxels."""
        tables = self._tables
        kinds = [kind for kind in BY_FRAME if tables.first(f"{kind}/")]
        for id in ids:
            tables.put_row(id, ObjectRow())  # The row stays, so that the id is not used again.
            tables.clear([f"object/{id}", f"original/{id}"])
            tables.clear(key for kind in kinds for key in tables.keys(f"{kind}/{id}/"))

    def _check_not_reopened(self, *ids: int) -> None:
        key = self._tables.first("marks/segment/")
        reopens = None if key is None else self._tables.load_frozen(key).reopens
        if reopens is not None and reopens.id in ids:
            raise InputError(f"Object {reopens.id} is reopened. Accept it or clear its prompts first.")

    def _crop(self, id: int, frame: Frame | None, margin: ArrayLike = 0) -> tuple[Frame, Region, Array]:
        self._catch_up()
        self._check_not_reopened(id)
        mask = self.mask(id, at := self.nearest_frame(id, frame))
        region = region_around(*corners(mask.region), margin, self.image.shape)
        if math.prod(extent(region)) > LARGEST_EDIT:
            raise InputError(f"Object {id} spans more than {LARGEST_EDIT:,} voxels, too many to reshape at once.")
        return at, region, mask.crop(region)

    def _divide(self, name: str, id: int, frame: Frame, region: Region, parts: Array) -> list[int]:
        smaller = sorted(masks_in(region, parts).values(), key=lambda mask: -mask.count)[1:]
        with self.transaction(name):
            return [id, *self._split_off(id, frame, smaller)]

    def _split_off(self, id: int, frame: Frame, parts: Sequence[Mask], first_id: int | None = None) -> list[int]:
        """Make an object of the voxels in each part, with ids from `first_id` on, or fresh ones."""
        self._check_not_reopened(id)
        record, rest, new_ids = self.record(id), self.mask(id, frame), list[int]()
        trees, template = record.trees, replace(record.in_frame(frame), elsewhere={})
        for new_id, part in enumerate(parts, first_id or self.next_id):
            part, rest = part & rest, rest - part
            if not (part and rest):
                raise InputError(f"That does not split object {id}: one of the two parts would be empty.")
            if self.is_taken(new_id):
                raise InputError(f"There is an object {new_id} already.")
            self._chunks(record.label_set).fill(frame, part, new_id)
            trees, given = shared_out(self, trees, frame, rest, part)
            self._describe(replace(template, id=new_id, trees=given))
            new_ids.append(new_id)
        if record.trees:
            self._describe(replace(record, trees=trees))
        return new_ids

    def _reshape(self, id: int, frame: Frame, mask: Mask) -> None:
        if not mask:
            raise InputError(f"Nothing would be left of object {id}. Delete it instead.")
        self._set_voxels(id, frame, self.set_of(id) or 0, mask)

    def _set_voxels(self, id: int, frame: Frame, label_set: int, mask: Mask) -> None:
        """Give the object these voxels in the frame, and no others there. Other objects keep theirs."""
        chunks = self._chunks(label_set)
        chunks.fill(frame, self.mask(id, frame) - mask, 0)
        chunks.fill(frame, mask, id, only_free=True)


def _with_candidate(record: Record, candidate: Candidate) -> Record:
    steps, notes = ((), {}) if candidate.replaces else (record.steps, record.notes)
    return replace(
        record,
        name=record.name or candidate.name,
        steps=steps + candidate.steps,
        trees=record.trees if candidate.trees is None else candidate.trees,
        notes=notes | candidate.notes,
    )


def _merged(records: Sequence[Record]) -> Record:
    """The first, with the steps and trees of all, and the first name and class that any has."""
    first, steps = records[0], defaultdict[Frame, list[Step]](list)
    for own in (own for record in records for own in record.by_frame):
        steps[own.frame] += own.steps
    notes = {own.frame: own.notes for own in first.by_frame}
    return replace(
        first,
        name=next((record.name for record in records if record.name), ""),
        label_class=next((record.label_class for record in records if record.label_class), 0),
        steps=tuple(steps.pop(first.frame, ())),
        elsewhere={frame: (tuple(own), notes.get(frame, {})) for frame, own in steps.items()},
        trees=tuple(tree for record in records for tree in record.trees),
    )


def id_list(ids: int | Iterable[int]) -> list[int]:
    return [int(id) for id in dict.fromkeys(ids)] if isinstance(ids, Iterable) else [int(ids)]


def _whole_numbers(labels: ArrayLike) -> Array:
    values = np.asarray(labels)
    if values.size and values.dtype.kind not in "biu":
        raise InputError(f"Labels must be integers, not {values.dtype}.")
    return values.view(np.uint8) if values.dtype == bool else values


def describe_ids(ids: Sequence[int]) -> str:
    return f"object {ids[0]}" if len(ids) == 1 else f"{len(ids):,} objects"
