"""A project's rows as values under keys, and the journal of what one transaction has changed."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ....grid import Array
from ..codec import decode, encode, pack, unpack
from ..records.image import Frame
from ..records.masks import BLOCK, Origin, ids_in
from .database import Database

Document: TypeAlias = tuple[str, dict[str, bytes]]  # JSON, and its packed arrays by digest.
ObjectRow: TypeAlias = tuple[str, str, int]  # Name, frame and class.

_AT = "label_set = ? AND frame = ? AND z = ? AND y = ? AND x = ?"


def frame_key(frame: Frame) -> str:
    return json.dumps([int(index) for index in frame])


class Place(NamedTuple):
    """Where a block of labels lies."""

    label_set: int
    frame: Frame
    origin: Origin

    @property
    def columns(self) -> tuple[object, ...]:
        return (self.label_set, frame_key(self.frame), *(0, *self.origin)[-3:])

    def block(self, blob: bytes | None) -> Array:
        return np.zeros(BLOCK[len(self.origin)], np.uint8) if blob is None else unpack(blob)


@dataclass
class Change:
    """What was there before, with None for nothing; for blocks, also what is there now.

    Attributes:
        ids: the objects whose voxels or records differ.
        is_foreign: whether another program made it. Any object or document may then differ.
    """

    blocks: dict[Place, tuple[bytes | None, bytes | None]] = field(default_factory=dict)
    documents: dict[str, Document | None] = field(default_factory=dict)
    objects: dict[int, ObjectRow | None] = field(default_factory=dict)
    ids: set[int] = field(default_factory=set)
    is_foreign: bool = False

    def __bool__(self) -> bool:
        return bool(self.blocks or self.documents or self.objects or self.is_foreign)

    def touches(self, prefix: str) -> bool:
        """Whether a document whose key begins so may differ."""
        return self.is_foreign or any(key.startswith(prefix) for key in self.documents)

    def extend(self, later: "Change") -> None:
        for place, (before, after) in later.blocks.items():
            self.blocks[place] = self.blocks.get(place, (before,))[0], after
        for key, document in later.documents.items():
            self.documents.setdefault(key, document)
        for id, row in later.objects.items():
            self.objects.setdefault(id, row)
        self.ids |= later.ids
        self.is_foreign |= later.is_foreign


class Tables:
    """Every write goes through one of the `put` methods, which note it in `journal`."""

    def __init__(self, database: Database) -> None:
        self.database, self.journal = database, Change()
        self._frozen: dict[str, tuple[str, object]] = {}  # By key, with their JSON, so that each is decoded once.

    # Blocks of labels

    def blob(self, place: Place) -> bytes | None:
        rows = self.database.read(f"SELECT data FROM chunks WHERE {_AT}", *place.columns)
        return rows[0][0] if rows else None

    def blobs(self, ndim: int) -> dict[Place, bytes]:
        rows = self.database.read("SELECT label_set, frame, z, y, x, data FROM chunks")
        return {Place(own, tuple(json.loads(frame)), tuple(at[-ndim:])): data for own, frame, *at, data in rows}

    def block(self, place: Place) -> Array:
        with self.database.explained():
            return place.block(self.blob(place))

    def put_block(self, place: Place, new: Array) -> None:
        before, write = self.blob(place), self.database.write
        old = place.block(before)
        if not (differs := old != new).any():
            return
        had, has = ids_in(old), ids_in(new)
        after = pack(new) if has else None
        upsert = "ON CONFLICT (label_set, frame, z, y, x) DO UPDATE SET data = excluded.data"
        write(f"INSERT INTO chunks VALUES (NULL, ?, ?, ?, ?, ?, ?) {upsert}", *place.columns, after)
        ((number,),) = self.database.read(f"SELECT number FROM chunks WHERE {_AT}", *place.columns)
        for id in had - has:
            write("DELETE FROM holdings WHERE id = ? AND chunk = ?", id, number)
        for id in has - had:
            write("INSERT INTO holdings VALUES (?, ?)", id, number)
        if not has:
            write("DELETE FROM chunks WHERE number = ?", number)
        self.journal.extend(Change({place: (before, after)}, ids=ids_in(old[differs]) | ids_in(new[differs])))

    # Objects

    def row(self, id: int) -> ObjectRow | None:
        rows = self.database.read("SELECT name, frame, class FROM objects WHERE id = ?", id)
        return rows[0] if rows else None

    def put_row(self, id: int, row: ObjectRow | None) -> None:
        if (before := self.row(id)) == row:
            return
        self.database.write("DELETE FROM objects WHERE id = ?", id)
        if row is not None:
            self.database.write("INSERT INTO objects VALUES (?, ?, ?, ?)", id, *row)
        self.journal.extend(Change(objects={int(id): before}, ids={int(id)}))

    # Documents

    def texts(self, prefix: str) -> dict[str, str]:
        """The JSON of the documents whose keys begin with `prefix`, in the order of the keys, which are ASCII."""
        query = "SELECT key, json FROM documents WHERE key BETWEEN ? AND ? ORDER BY key"
        return dict(self.database.read(query, prefix, f"{prefix}\x7f"))

    def first(self, prefix: str) -> str | None:
        """The first key that begins with `prefix`."""
        query = "SELECT key FROM documents WHERE key BETWEEN ? AND ? ORDER BY key LIMIT 1"
        return next((key for (key,) in self.database.read(query, prefix, f"{prefix}\x7f")), None)

    def load_frozen(self, key: str) -> Any:
        """As `load`, for a value that is read often and that nobody changes in place."""
        rows = self.database.read("SELECT json FROM documents WHERE key = ?", key)
        return self.decode_frozen(key, rows[0][0]) if rows else None

    def decode_frozen(self, key: str, text: str) -> Any:
        known = self._frozen.get(key)
        if known is None or known[0] != text:
            known = self._frozen[key] = text, self.decode(text)
        return known[1]

    def store_frozen(self, key: str, value: object) -> None:
        """`load_frozen` then returns this very value."""
        self.put_document(key, document := encode(value))
        self._frozen[key] = document[0], value

    def load(self, key: str) -> Any:
        """The value under `key`, or None."""
        with self.database.lock:
            rows = self.database.read("SELECT json FROM documents WHERE key = ?", key)
            return self.decode(rows[0][0]) if rows else None

    def decode(self, text: str) -> Any:
        def blob_of(digest: str) -> Any:
            return self.database.read("SELECT data FROM arrays WHERE digest = ?", digest)[0][0]

        with self.database.explained():
            return decode(text, blob_of)

    def store(self, key: str, value: object) -> None:
        """None removes the document."""
        self.put_document(key, None if value is None else encode(value))

    def clear(self, keys: Iterable[str]) -> None:
        for key in keys:
            self.put_document(key, None)

    def put_document(self, key: str, document: Document | None) -> None:
        """Equal arrays are kept once."""
        read, write = self.database.read, self.database.write
        old_text = next((text for (text,) in read("SELECT json FROM documents WHERE key = ?", key)), None)
        text, arrays = document or (None, {})
        if text == old_text:
            return
        old_arrays = dict(read("SELECT digest, data FROM uses JOIN arrays USING (digest) WHERE key = ?", key))
        write("DELETE FROM documents WHERE key = ?", key)
        if text is not None:
            write("INSERT INTO documents VALUES (?, ?)", key, text)
        for digest in arrays.keys() - old_arrays.keys():
            write("INSERT OR IGNORE INTO arrays VALUES (?, ?)", digest, arrays[digest])
            write("INSERT INTO uses VALUES (?, ?)", key, digest)
        for digest in old_arrays.keys() - arrays.keys():
            write("DELETE FROM uses WHERE key = ? AND digest = ?", key, digest)
            if not read("SELECT 1 FROM uses WHERE digest = ? LIMIT 1", digest):
                write("DELETE FROM arrays WHERE digest = ?", digest)
        kind, _, rest = key.partition("/")
        ids = {int(rest.partition("/")[0])} if kind in ("object", "inferred", "reviewed") else set()
        self.journal.extend(Change(documents={key: None if old_text is None else (old_text, old_arrays)}, ids=ids))

    # Undo

    def revert(self, change: Change) -> None:
        """Voxels that another program has changed since are left as they are."""
        for place, (before, after) in change.blocks.items():
            old, now = place.block(before), self.blob(place)
            if now != after:
                present = place.block(now)
                old = np.where(present == place.block(after), old, present)
            self.put_block(place, old)
        for key, document in change.documents.items():
            self.put_document(key, document)
        for id, row in change.objects.items():
            self.put_row(id, row)
