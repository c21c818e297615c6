"""A project: one file that holds an image's reference, its labels, and how each object came about."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ...errors import InputError
from ...grid import Array, Region
from ..swc import Tree
from .chunks import Chunks, LabelsView, frame_key
from .database import Database, new_database
from .inferred import Account, Inferred, Station, account_for
from .masks import Mask
from .records import Frame, ImageInfo, Record, Step


class Project:
    """Opens the project at `path`. There is no saving: a change is on the disk when its method returns.

    A change that raises `InputError` has changed nothing. Its cost depends on the voxels that it touches, and not
    on how many objects there are. Regions, voxels and masks are in the spatial axes of one frame.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).absolute()
        self._database = Database(self.path)
        try:
            info, relative, absolute = self._database.load("image")
        except BaseException:
            self.close()
            raise
        if relative is not None:
            # The image moved with the project, or else stayed behind.
            places = [Path(os.path.normpath(self.path.resolve().parent / relative)), Path(absolute)]
            info = replace(info, path=next((place for place in places if place.exists()), places[0]))
        self.image: ImageInfo = info
        self._chunks = Chunks(self._database, info.frames, info.shape)

    @classmethod
    def create(
        cls,
        path: str | os.PathLike[str],
        image: ImageInfo,
        overwrite: bool = False,
        notes: dict[str, Any] | None = None,
    ) -> Self:
        with new_database(Path(path), overwrite) as database:
            _store_image(database, image)
            for key, value in (notes or {}).items():
                database.store(f"note/{key}", value)
        return cls(path)

    def close(self) -> None:
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def transaction(self) -> AbstractContextManager[None]:
        """Makes the changes inside it one: all are saved, or none."""
        return self._database.transaction()

    def save_copy(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        if Path(path).resolve() == self.path.resolve():
            return
        with new_database(Path(path), overwrite) as copy:
            self._database.copy_to(copy)
            _store_image(copy, self.image)

    # The image

    def check_image(self, image: ImageInfo) -> None:
        """Raise `InputError` unless this is the image that was annotated, with perhaps fewer or more channels."""
        self._check_shape(image)
        then, now = set(self.image.scene.channels), set(image.scene.channels)
        if not (then <= now or now <= then):
            raise InputError(
                f"The values of {_name(image)} are not those that {self.path.name} was made on: the image has "
                "changed, or is another. The project is unchanged. Open it with the original image."
            )

    def relink(self, image: ImageInfo) -> None:
        """Refer from now on to this image, which may have moved or changed, but not in shape."""
        self._check_shape(image)
        _store_image(self._database, image)
        self.image = image

    # Reading

    def labels(self, frame: Frame = ()) -> LabelsView:
        """A lazy array of one frame or, without one, of the shape (*frames, *shape)."""
        return LabelsView(self._chunks, frame)

    def chunks(self) -> Iterator[tuple[Frame, Region, Array]]:
        """The parts of the labels that are not empty."""
        return iter(self._chunks)

    @property
    def next_id(self) -> int:
        return 1 + max(self._chunks.highest_id, int(self._database.run("SELECT max(id) FROM objects")[0][0] or 0))

    def names(self) -> dict[int, str]:
        """Every id that has voxels, in order, with its name. Objects that were only painted are among them."""
        query = "SELECT id, name FROM (SELECT DISTINCT id FROM holdings) LEFT JOIN objects USING (id) ORDER BY id"
        return {id: name or "" for id, name in self._database.run(query)}

    def __contains__(self, id: int) -> bool:
        return bool(self._database.run("SELECT 1 FROM holdings WHERE id = ? LIMIT 1", id))

    def record(self, id: int) -> Record:
        """A record outlives the erasing of its voxels by hand, since that can be undone."""
        for name, frame in self._database.run("SELECT name, frame FROM objects WHERE id = ?", id):
            return Record(int(id), name, tuple(json.loads(frame)), **self._database.load(f"object/{id}"))
        if id not in self:
            raise InputError(f"{self.path.name} has no object {id}.")
        return Record(int(id), frame=self.frames_of(id)[0])

    def masks(self, id: int) -> dict[Frame, Mask]:
        """An object's voxels as they are now, in each frame that has any."""
        return self._chunks.masks(int(id))

    def frames_of(self, id: int) -> list[Frame]:
        return self._chunks.frames_of(int(id))

    def mask(self, id: int, frame: Frame) -> Mask:
        return self._chunks.masks(int(id), frame).get(frame, Mask())

    def inferred(self, id: int | None = None, frame: Frame | None = None) -> dict[tuple[int, Station], Inferred]:
        """By id and station: for all objects, for one, or for one in one frame."""
        prefix = "inferred/" + (id is not None) * f"{id}/" + ("" if frame is None else f"{frame_key(frame)}/")
        found = {}
        for key in self._database.keys(prefix):
            owner, at, axis, index = map(json.loads, key.split("/")[1:])
            found[owner, Station(tuple(at), axis, index)] = self._database.load(key)
        return found

    def account(self, record: Record, frame: Frame) -> Account:
        inferred = {station: origin for (_, station), origin in self.inferred(record.id, frame).items()}
        return account_for(self.mask(record.id, frame), record.in_frame(frame), inferred, self.image.shape)

    def occupied(self, frame: Frame, mask: Mask) -> Mask:
        """The voxels of `mask` that belong to any object."""
        return mask & Mask({origin: self._chunks.block(frame, origin) != 0 for origin in mask.blocks})

    def is_edited(self, record: Record) -> bool:
        """Whether its voxels differ from those that were solved, so that its certificates are not about them."""
        frames = {*self.frames_of(record.id), *(own.frame for own in record.by_frame)}
        return any(self.account(record, frame).is_edited for frame in frames)

    def note(self, key: str) -> Any:
        """What `set_note` stored, or None."""
        return self._database.load(f"note/{key}")

    # Changing

    def add(
        self,
        steps: Iterable[Step],
        mask: Mask | None = None,
        frame: Frame = (),
        name: str = "",
        trees: Iterable[Tree] = (),
        notes: dict[str, Any] | None = None,
    ) -> int:
        """`put` under a fresh id, which is returned."""
        with self.transaction():
            record = Record(self.next_id, name, frame, tuple(steps), tuple(trees), notes or {})
            self.put(record, mask)
        return record.id

    def put(self, record: Record, mask: Mask | None = None) -> None:
        """Add an object, or replace the one with its id in its frame.

        It gets the voxels of `mask`, or else of its steps, that belong to no other object.
        """
        with self.transaction():
            if record.id < 1:
                raise InputError(f"An object's id must be at least 1, not {record.id}.")
            self._chunks.fill(record.frame, self.mask(record.id, record.frame), 0)
            self._chunks.fill(record.frame, record.solved if mask is None else mask, record.id, only_free=True)
            if record.id not in self:
                raise InputError("The object is empty, or all of it lies in other objects.")
            self.describe(record)

    def describe(self, record: Record) -> None:
        """Store a record, and leave the labels as they are."""
        with self.transaction():
            row = record.id, record.name, frame_key(record.frame)
            self._database.run("INSERT OR REPLACE INTO objects VALUES (?, ?, ?)", *row)
            document = {name: getattr(record, name) for name in ("steps", "trees", "notes", "elsewhere")}
            self._database.store(f"object/{record.id}", document)

    def set_inferred(self, id: int, station: Station, origin: Inferred | None) -> None:
        frame, axis, index = station
        self._database.store(f"inferred/{id}/{frame_key(frame)}/{json.dumps(axis)}/{index}", origin)

    def rename(self, id: int, name: str) -> None:
        with self.transaction():
            if self._database.run("SELECT 1 FROM objects WHERE id = ?", id):
                self._database.run("UPDATE objects SET name = ? WHERE id = ?", name, id)
            else:
                self.describe(replace(self.record(id), name=name))

    def delete(self, id: int) -> None:
        self._relabel(id, 0)

    def merge(self, ids: Sequence[int]) -> None:
        """The first object takes the voxels, steps and trees of the others."""
        with self.transaction():
            first, *others = records = [self.record(id) for id in dict.fromkeys(ids)]
            if any(other.frame != first.frame for other in others):
                raise InputError("Those objects lie in different frames. Only objects of one frame can be merged.")
            for other in others:
                self._relabel(other.id, first.id)
            steps = tuple(step for record in records for step in record.steps)
            trees = tuple(tree for record in records for tree in record.trees)
            name = next((record.name for record in records if record.name), "")
            self.describe(replace(first, name=name, steps=steps, trees=trees))

    def split(self, id: int, part: Mask, new_id: int | None = None) -> int:
        """Give an object's voxels in `part` a fresh id, and return it. Both keep the steps that found them."""
        with self.transaction():
            record = self.record(id)
            whole = self.mask(id, record.frame)
            if not (whole & part and whole - part):
                raise InputError(f"That does not split object {id}: one of the two parts would be empty.")
            if (new_id := new_id or self.next_id) in self:
                raise InputError(f"There is an object {new_id} already.")
            self._chunks.fill(record.frame, whole & part, new_id)
            self.describe(Record(new_id, record.name, record.frame, record.steps))
        return new_id

    def paint(self, frame: Frame, region: Region, labels: Array) -> None:
        """Set the labels of a region, whatever was there: for edits by hand."""
        self._chunks.write(frame, region, np.asarray(labels))

    def paint_voxels(self, frame: Frame, voxels: ArrayLike, labels: ArrayLike) -> None:
        """As `paint`, for (n, ndim) voxels and one label, or one for each."""
        points = np.asarray(voxels)
        ids = np.broadcast_to(labels, len(points))
        with self.transaction():
            for id in np.unique(ids).tolist():
                self._chunks.fill(frame, Mask.of_voxels(points[ids == id]), id)

    def set_note(self, key: str, value: object) -> None:
        """Keep anything that `Record.notes` can hold, or prompts, such as those not accepted yet. None removes it."""
        self._database.store(f"note/{key}", value)

    def _relabel(self, id: int, new_id: int) -> None:
        with self.transaction():
            for frame, mask in self.masks(id).items():
                self._chunks.fill(frame, mask, new_id)
            self._database.run("DELETE FROM objects WHERE id = ?", id)
            for key in (f"object/{id}", *self._database.keys(f"inferred/{id}/")):
                self._database.store(key, None)

    def _check_shape(self, image: ImageInfo) -> None:
        then, now = ((*info.frames, *info.shape) for info in (self.image, image))
        if then != now or image.frames != self.image.frames:
            raise InputError(
                f"{self.path.name} was made on an image of shape {then}, but {_name(image)} has {now}. "
                "The project is unchanged. Open it with the original image."
            )


def _name(image: ImageInfo) -> str:
    return "this image" if image.path is None else image.path.name


def _store_image(database: Database, image: ImageInfo) -> None:
    relative = absolute = None
    if image.path is not None:
        # Not resolved to the end: a link beside the project moves with it.
        place, folder = image.path.absolute().parent.resolve() / image.path.name, database.path.resolve().parent
        absolute = place.as_posix()
        relative = Path(os.path.relpath(place, folder)).as_posix() if place.drive == folder.drive else absolute
    database.store("image", (replace(image, path=None), relative, absolute))
