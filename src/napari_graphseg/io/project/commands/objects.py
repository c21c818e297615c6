"""The commands that make and change a project's objects."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ....errors import InputError
from ....grid import Array, Region, corners, extent, region_around
from ....tracing.tree import Tree
from ..interactive.marks import Mark
from ..reader import review_key
from ..records.image import Frame, is_sampled
from ..records.inferred import FrameIndex
from ..records.masks import Mask, ids_in
from ..records.objects import Candidate, Record, Step, masks_in
from ..storage.tables import frame_key
from ..tree_space import shared_out
from .models import ModelCommands

LARGEST_EDIT = 2**27  # Voxels in the box of an object that is reshaped.


class ObjectCommands(ModelCommands):
    """A part of `Project`."""

    # Making objects

    def accept(
        self,
        candidates: Iterable[Candidate],
        frame: Frame = (),
        label_class: str | int | None = None,
        label_set: str | int = 0,
    ) -> list[int]:
        """Make objects of the candidates, and return their ids. None takes a voxel of another object of its set.

        New objects get the class and lie in the set. One that would be empty is left out.
        """
        with self.transaction():
            value, number, ids = self.find_class(label_class), self.find_set(label_set), []
            wanted = Mask()
            for candidate in candidates:
                if candidate.id is not None and candidate.id in self:
                    record = self.record(candidate.id).in_frame(frame)
                else:
                    record = Record(candidate.id or self.next_id, frame=frame, label_class=value, label_set=number)
                steps = tuple(self._witnessed(step, frame) for step in candidate.steps)
                wanted = Record(0, steps=steps).solved if candidate.mask is None else candidate.mask
                own = self.mask(record.id, frame)
                if not wanted - (self.occupied(frame, wanted, record.label_set) - own):
                    continue
                record = replace(
                    record,
                    name=record.name or candidate.name,
                    steps=steps if candidate.replaces else record.steps + steps,
                    trees=record.trees if candidate.trees is None else candidate.trees,
                    notes=candidate.notes,
                )
                self._put(record, wanted if candidate.replaces else own | wanted)
                if candidate.replaces:
                    self.set_inferred(record.id, FrameIndex(frame), None)  # It is the annotator's from now on.
                ids.append(record.id)
            if not ids:
                owner = self.covering(frame, wanted, number)
                taken = "all of it lies in other objects" if owner is None else f"it lies in {self.title(owner)}"
                raise InputError(f"There is nothing to accept: {taken if wanted else 'no object was found there'}.")
            self._keep_learned()
            self.history.name_step(f"accept {_objects(ids)}")
        return ids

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
        frame: Frame,
        region: Region,
        labels: ArrayLike,
        label_set: int = 0,
        where: Array | None = None,
        label_class: int = 0,
        renumbered: dict[int, int] | None = None,
    ) -> None:
        """Set the labels of a region, or of its voxels `where`, whatever was there: for edits by hand.

        New objects get `label_class`. An id that another set uses becomes a fresh one, which is noted in `renumbered`.
        """
        values, renumbered = _whole_numbers(labels), {} if renumbered is None else renumbered
        where = None if where is None else np.asarray(where, bool)
        if where is not None and where.shape != values.shape:
            raise InputError(f"`where` must have the shape of the labels, {values.shape}, not {where.shape}.")
        with self.transaction("paint"):
            number, value = self.find_set(label_set), self.find_class(label_class)
            ids = sorted(ids_in(values if where is None else values[where]))
            fresh = max([self.next_id, *(id + 1 for id in (*ids, *renumbered, *renumbered.values()))])
            for id in ids:
                if self.set_of(renumbered.get(id, id)) not in (None, number):
                    renumbered[id], fresh = fresh, fresh + 1
            if any(renumbered.get(id, id) != id for id in ids):
                painted, values = values, values.astype(np.int64)
                for id in renumbered.keys() & ids:
                    values[painted == id] = renumbered[id]
            new = [own for id in ids if (own := renumbered.get(id, id)) not in self] if value else []
            self._chunks(number).write(frame, region, values, where)
            self._reserve(self._tables.journal.ids)
            self.classify([id for id in new if not self.class_of(id)], value)

    def paint_voxels(self, frame: Frame, voxels: ArrayLike, labels: ArrayLike, label_set: int = 0) -> None:
        """As `paint`, for (n, ndim) voxels and one label, or one for each."""
        points = np.asarray(voxels)
        if points.size and points.shape[1:] != (len(self.image.shape),):
            raise InputError(f"Voxels must have the shape (n, {len(self.image.shape)}), not {points.shape}.")
        ids = np.broadcast_to(_whole_numbers(labels), len(points))
        with self.transaction("paint"):
            number = self.find_set(label_set)
            for id in np.unique(ids).tolist():
                if self.set_of(id) not in (None, number):
                    raise InputError(f"Object {id} lies in another label set. Paint it there, or use another id.")
            self._chunks(number).write_voxels(frame, points.astype(np.int64), ids)
            self._reserve(self._tables.journal.ids)

    # Changing objects

    def rename(self, id: int, name: str) -> None:
        """Give the object this name. Its id stays."""
        with self.transaction(f"rename object {id}"):
            _, frame, value = self._row(id)
            self._tables.put_row(id, (name, frame, value))

    def classify(self, ids: int | Iterable[int], label_class: str | int | None) -> None:
        """Give the objects the class of this name or value, or none."""
        chosen = _listed(ids)
        with self.transaction(f"classify {_objects(chosen)}"):
            value = self.find_class(label_class)
            for id in chosen:
                name, frame, _ = self._row(id)
                self._tables.put_row(id, (name, frame, value))

    def mark_reviewed(self, ids: int | Iterable[int], frame: Frame | None = None, is_reviewed: bool = True) -> None:
        """Note that a person has looked at the objects, in one frame or in all. It holds until their voxels change."""
        chosen = _listed(ids)
        with self.transaction(f"mark {_objects(chosen)} as {'reviewed' if is_reviewed else 'not reviewed'}"):
            for id in chosen:
                self._row(id)  # Raises if there is no such object.
                for own, mask in self.masks(id, frame).items():
                    self._tables.store(review_key(id, own), mask.digest() if is_reviewed else None)

    def delete(self, ids: int | Iterable[int]) -> None:
        """From every frame. The ids are not used again."""
        chosen = _listed(ids)
        with self.transaction(f"delete {_objects(chosen)}"):
            for id in filter(self.__contains__, chosen):
                self._check_not_reopened(id)
                self._relabel(id, 0)
                self._forget(id)

    def merge(self, ids: Sequence[int]) -> None:
        """The first object takes the voxels, steps and trees of the others, in every frame."""
        with self.transaction(f"merge {_objects(ids)}"):
            records = [self.record(id) for id in dict.fromkeys(ids)]
            if len(records) < 2:
                raise InputError("It takes two or more objects to merge.")
            merged, *others = records
            if any(other.label_set != merged.label_set for other in others):
                raise InputError("Those objects lie in different label sets. Only objects of one set can be merged.")
            self._check_not_reopened(*ids)
            first_frame = merged.frame
            for other in others:
                for own in other.by_frame:
                    merged = merged.in_frame(own.frame)
                    merged = replace(merged, steps=merged.steps + own.steps)
                merged = replace(merged, name=merged.name or other.name, trees=merged.trees + other.trees)
                merged = replace(merged, label_class=merged.label_class or other.label_class)
                known = {frame_index for _, frame_index in self.inferred(merged.id)}
                for (_, frame_index), origin in self.inferred(other.id).items():
                    if frame_index not in known:
                        self.set_inferred(merged.id, frame_index, origin)
                self._relabel(other.id, merged.id)
                self._forget(other.id)
            self._describe(merged.in_frame(first_frame))

    def split(self, id: int, part: Mask, new_id: int | None = None, frame: Frame | None = None) -> int:
        """Give an object's voxels in `part` a fresh id, and return it.

        Both keep the steps that found them, and each gets what lies in it of the trees.
        """
        with self.transaction(f"split object {id}"):
            self._check_not_reopened(id)
            record = self.record(id)
            record = record.in_frame(self.nearest_frame(id, record.frame if frame is None else frame))
            whole = self.mask(id, record.frame)
            if not (whole & part and whole - part):
                raise InputError(f"That does not split object {id}: one of the two parts would be empty.")
            if (new_id := new_id or self.next_id) in self:
                raise InputError(f"There is an object {new_id} already.")
            self._chunks(record.label_set).fill(record.frame, whole & part, new_id)
            kept, given = shared_out(self, record.trees, record.frame, whole - part, whole & part)
            if record.trees:
                self._describe(replace(self.record(id), trees=kept))
            self._describe(replace(record, id=new_id, trees=given, elsewhere={}))
        return new_id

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
        """By this many voxels of the finest axis, into free voxels only. A negative number shrinks."""
        from .reshaping import grown

        if not abs(voxels) <= max(self.image.shape):
            raise InputError(f"Objects can grow or shrink by up to {max(self.image.shape)} voxels, not {voxels}.")
        spacing, chosen = self.image.scene.spacing, _listed(ids)
        distance = voxels * min(spacing)
        with self.transaction(f"{'shrink' if voxels < 0 else 'grow'} {_objects(chosen)}"):
            for id in chosen:
                at, region, mask = self._crop(id, frame, np.ceil(abs(distance) / np.array(spacing)))
                self._reshape(id, at, Mask.of_crop(region, grown(mask, distance, spacing)))

    def fill_holes(self, ids: int | Iterable[int], frame: Frame | None = None) -> None:
        """Other objects keep their voxels."""
        from .reshaping import filled

        chosen = _listed(ids)
        with self.transaction(f"fill the holes of {_objects(chosen)}"):
            for id in chosen:
                at, region, mask = self._crop(id, frame)
                self._reshape(id, at, Mask.of_crop(region, filled(mask)))

    # Work under way

    def set_loose_trees(self, trees: Sequence[Tree], name: str = "load trees") -> None:
        with self.transaction(name):
            self._tables.store("trees", tuple(trees) or None)

    def set_marks(self, task: str, marks: Sequence[Mark], name: str = "change the prompts") -> None:
        with self.transaction(name):
            before = self.marks(task)
            for index in range(max(len(before), len(marks))):
                key = f"marks/{task}/{index:06d}"
                if index >= len(marks):
                    self._tables.store(key, None)
                elif index >= len(before) or marks[index] is not before[index]:
                    self._tables.store_frozen(key, marks[index])

    # The steps of the commands

    def _frame(self, frame: Frame | int) -> Frame:
        at = frame if isinstance(frame, tuple) else (frame,)
        if math.prod(self.image.frames) == 1 and not any(at):
            return (0,) * len(self.image.frames)
        if len(at) != len(self.image.frames):
            raise InputError(f"The image has {math.prod(self.image.frames)} time point(s). Say which frame is meant.")
        return at

    def _witnessed(self, step: Step, frame: Frame) -> Step:
        if is_sampled(self.image.shape):
            with suppress(InputError):  # The image may have no file.
                return replace(step, scene=self.case.witnessed(step.scene, frame, step.mask))
        return step

    def _row(self, id: int) -> tuple[str, str, int]:
        if id not in self:
            raise InputError(f"{self.name} has no object {id}.")
        return self._tables.row(id) or ("", frame_key(self.frames_of(id)[0]), 0)

    def _put(self, record: Record, mask: Mask) -> None:
        if record.id < 1:
            raise InputError(f"An object's id must be at least 1, not {record.id}.")
        own = self.set_of(record.id)
        number = self.find_set(record.label_set) if own is None else own
        self._set_voxels(record.id, record.frame, number, mask)
        if record.id not in self:
            raise InputError("The object is empty, or all of it lies in other objects.")
        self._describe(record)

    def _describe(self, record: Record) -> None:
        self._tables.put_row(record.id, (record.name, frame_key(record.frame), record.label_class))
        for step in record.steps:
            self._keep_model(step.model)
        document = {name: getattr(record, name) for name in ("steps", "trees", "notes", "elsewhere")}
        self._tables.store(f"object/{record.id}", document)

    def _relabel(self, id: int, new_id: int) -> None:
        chunks = self._chunks(self.set_of(id) or 0)
        for frame, mask in self.masks(id).items():
            chunks.fill(frame, mask, new_id)

    def _reserve(self, ids: Iterable[int]) -> None:
        """An id that has a row is not given to another object, even once its voxels are erased."""
        for id in sorted(ids):
            if self._tables.row(id) is None:
                self._tables.put_row(id, ("", "[]", 0))

    def _forget(self, id: int) -> None:
        self._tables.put_row(id, ("", "[]", 0))  # The row stays, so that the id is not used again.
        self._tables.clear([f"object/{id}", f"original/{id}", *self._tables.texts(f"inferred/{id}/")])
        self._tables.clear(self._tables.texts(f"reviewed/{id}/"))

    def _check_not_reopened(self, *ids: int) -> None:
        key = self._tables.first("marks/segment/")
        reopens = None if key is None else self._tables.load_frozen(key).reopens
        if reopens is not None and reopens.id in ids:
            raise InputError(f"Object {reopens.id} is reopened. Accept it or clear its prompts first.")

    def _crop(self, id: int, frame: Frame | None, margin: ArrayLike = 0) -> tuple[Frame, Region, Array]:
        self.history.catch_up()
        self._check_not_reopened(id)
        mask = self.mask(id, at := self.nearest_frame(id, frame))
        region = region_around(*corners(mask.region), margin, self.image.shape)
        if math.prod(extent(region)) > LARGEST_EDIT:
            raise InputError(f"Object {id} spans more than {LARGEST_EDIT:,} voxels, too many to reshape at once.")
        return at, region, mask.crop(region)

    def _divide(self, name: str, id: int, frame: Frame, region: Region, parts: Array) -> list[int]:
        smaller = sorted(masks_in(region, parts).values(), key=lambda mask: -mask.count)[1:]
        with self.transaction(name):
            return [id, *(self.split(id, part, frame=frame) for part in smaller)]

    def _reshape(self, id: int, frame: Frame, mask: Mask) -> None:
        if not mask:
            raise InputError(f"Nothing would be left of object {id}. Delete it instead.")
        self._set_voxels(id, frame, self.set_of(id) or 0, mask)

    def _set_voxels(self, id: int, frame: Frame, label_set: int, mask: Mask) -> None:
        """Other objects keep theirs."""
        chunks = self._chunks(label_set)
        chunks.fill(frame, self.mask(id, frame) - mask, 0)
        chunks.fill(frame, mask - self.occupied(frame, mask, label_set), id)


def _listed(ids: int | Iterable[int]) -> list[int]:
    return [int(id) for id in dict.fromkeys(ids)] if isinstance(ids, Iterable) else [int(ids)]


def _whole_numbers(labels: ArrayLike) -> Array:
    values = np.asarray(labels)
    if values.size and values.dtype.kind not in "biu":
        raise InputError(f"Labels must be integers, not {values.dtype}.")
    return values.view(np.uint8) if values.dtype == bool else values


def _objects(ids: Sequence[int]) -> str:
    return f"object {ids[0]}" if len(ids) == 1 else f"{len(ids):,} objects"
