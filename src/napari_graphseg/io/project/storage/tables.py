"""A project's rows as values under keys. Every write is noted in a journal."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ....grid import Array
from ..codec import decode, encode
from ..records.masks import ids_in
from ..records.packing import pack
from .change import Change, Document, ObjectRow, Place
from .database import Database

_AT = "label_set = ? AND frame = ? AND z = ? AND y = ? AND x = ?"
_OF_AN_OBJECT = ("object", "inferred", "reviewed")  # The keys that go on with an id, which `Change.ids` then has.


class Tables:
    """Blocks of labels, objects' rows and documents. Write only inside a transaction of the `History`."""

    def __init__(self, database: Database) -> None:
        self.database, self.journal = database, Change()
        self._frozen: dict[str, tuple[str, object]] = {}  # By key, with their JSON, so that each is decoded once.

    # Blocks of labels

    def blob(self, place: Place) -> bytes | None:
        blob: bytes | None = self.database.value(f"SELECT data FROM chunks WHERE {_AT}", *place.columns)
        return blob

    def blobs(self, ndim: int) -> dict[Place, bytes]:
        rows = self.database.read("SELECT label_set, frame, z, y, x, data FROM chunks")
        return {Place.of(columns, ndim): data for *columns, data in rows}

    def block(self, place: Place) -> Array:
        return place.block(self.blob(place))

    def ids(self) -> set[int]:
        """Those that have voxels."""
        return {id for (id,) in self.database.read("SELECT DISTINCT id FROM holdings")}

    @contextmanager
    def editing(self, place: Place, highest: int, touched: Iterable[int] | None = None) -> Iterator[Array]:
        """Yields a block to be changed in place, of a type that holds the id `highest`, and then stores it.

        `touched` are the ids whose voxels will differ, if that is known.
        """
        old = place.block(before := self.blob(place))
        yield (new := old.astype(np.promote_types(old.dtype, np.min_scalar_type(highest))))
        if not (differs := old != new).any():
            return
        had, has = set() if before is None else ids_in(old), ids_in(new)
        self._put_blob(place, (before, pack(new) if has else None), (had, has))
        if touched is None:
            touched = ids_in(old * differs) | ids_in(new * differs) if had & has else had | has
        self.journal.ids.update(touched)

    def _put_blob(self, place: Place, blobs: tuple[bytes | None, bytes | None], ids: tuple[set[int], set[int]]) -> None:
        """Each pair is what is there now and what shall be."""
        (before, after), (had, has), database, columns = blobs, ids, self.database, place.columns
        if before is None:
            database.write("INSERT INTO chunks VALUES (NULL, ?, ?, ?, ?, ?, ?)", *columns, after)
        number = database.value(f"SELECT number FROM chunks WHERE {_AT}", *columns)
        if after is None:
            database.write("DELETE FROM chunks WHERE number = ?", number)
        elif before is not None:
            database.write("UPDATE chunks SET data = ? WHERE number = ?", after, number)
        database.write_each("DELETE FROM holdings WHERE id = ? AND chunk = ?", [(id, number) for id in had - has])
        database.write_each("INSERT INTO holdings VALUES (?, ?)", [(id, number) for id in has - had])
        self.journal.extend(Change({place: blobs}, {place: ids}))

    # Objects

    def row(self, id: int) -> ObjectRow | None:
        rows = self.database.read("SELECT name, frame, class FROM objects WHERE id = ?", id)
        return ObjectRow(*rows[0]) if rows else None

    def put_row(self, id: int, row: ObjectRow | None) -> None:
        if (before := self.row(id)) == row:
            return
        if row is None:
            self.database.write("DELETE FROM objects WHERE id = ?", id)
        else:
            self.database.write("INSERT OR REPLACE INTO objects VALUES (?, ?, ?, ?)", id, *row)
        self.journal.extend(Change(objects={int(id): (before, row)}, ids={int(id)}))

    # Documents. Their keys are ASCII.

    def text(self, key: str) -> str | None:
        text: str | None = self.database.value("SELECT json FROM documents WHERE key = ?", key)
        return text

    def texts(self, prefix: str, containing: str = "") -> dict[str, str]:
        """The JSON of the documents whose keys begin with `prefix`, in the order of the keys."""
        query = "SELECT key, json FROM documents WHERE key BETWEEN ? AND ? AND instr(json, ?) ORDER BY key"
        return dict(self.database.read(query, prefix, f"{prefix}\x7f", containing))

    def keys(self, prefix: str, limit: int = -1) -> list[str]:
        """Those that begin with `prefix`, in order."""
        query = "SELECT key FROM documents WHERE key BETWEEN ? AND ? ORDER BY key LIMIT ?"
        return [key for (key,) in self.database.read(query, prefix, f"{prefix}\x7f", limit)]

    def first(self, prefix: str) -> str | None:
        """The first key that begins with `prefix`."""
        return next(iter(self.keys(prefix, limit=1)), None)

    def load(self, key: str) -> Any:
        """The value under `key`, or None."""
        with self.database.lock:
            return None if (text := self.text(key)) is None else self.decode(text)

    def load_frozen(self, key: str) -> Any:
        """As `load`, for a value that is read often and that nobody changes in place."""
        return None if (text := self.text(key)) is None else self.decode_frozen(key, text)

    def decode(self, text: str) -> Any:
        return decode(text, lambda digest: self.database.value("SELECT data FROM arrays WHERE digest = ?", digest))

    def decode_frozen(self, key: str, text: str) -> Any:
        known = self._frozen.get(key)
        if known is None or known[0] != text:
            known = self._frozen[key] = text, self.decode(text)
        return known[1]

    def store(self, key: str, value: object) -> None:
        """None removes the document."""
        self.put_document(key, None if value is None else encode(value))

    def store_frozen(self, key: str, value: object) -> None:
        """`load_frozen` then returns this very value."""
        self.put_document(key, document := encode(value))
        self._frozen[key] = document[0], value

    def move(self, keys: dict[str, str]) -> None:
        """Put the document of each key under another, all at once."""
        documents = {new: self._document(old) for old, new in keys.items()}
        self.clear(keys.keys() - documents.keys())
        for key, document in documents.items():
            self.put_document(key, document)

    def clear(self, keys: Iterable[str]) -> None:
        for key in keys:
            self.put_document(key, None)

    def put_document(self, key: str, document: Document | None) -> None:
        """Equal arrays are kept once."""
        before, write = self._document(key), self.database.write
        (old_text, old_arrays), (text, arrays) = before or (None, {}), document or (None, {})
        if text == old_text:
            return
        if text is None:
            write("DELETE FROM documents WHERE key = ?", key)
        else:
            write("INSERT OR REPLACE INTO documents VALUES (?, ?)", key, text)
        if arrays or old_arrays:
            self._use_arrays(key, old_arrays, arrays)
        kind, _, rest = key.partition("/")
        ids = {int(rest.partition("/")[0])} if kind in _OF_AN_OBJECT else set()
        self.journal.extend(Change(documents={key: (before, document)}, ids=ids))

    def _document(self, key: str) -> Document | None:
        if (text := self.text(key)) is None:
            return None
        query = "SELECT digest, data FROM uses JOIN arrays USING (digest) WHERE key = ?"
        return text, dict(self.database.read(query, key)) if '{"array":' in text else {}

    def _use_arrays(self, key: str, old: dict[str, bytes], new: dict[str, bytes]) -> None:
        write, gained, lost = self.database.write_each, new.keys() - old.keys(), old.keys() - new.keys()
        write("INSERT OR IGNORE INTO arrays VALUES (?, ?)", [(digest, new[digest]) for digest in gained])
        write("INSERT INTO uses VALUES (?, ?)", [(key, digest) for digest in gained])
        write("DELETE FROM uses WHERE key = ? AND digest = ?", [(key, digest) for digest in lost])
        is_unused = "NOT EXISTS (SELECT 1 FROM uses WHERE uses.digest = arrays.digest)"
        write(f"DELETE FROM arrays WHERE digest = ? AND {is_unused}", [(digest,) for digest in lost])

    # Repeating a change, as undo and redo do

    def apply(self, change: Change) -> None:
        """Write what the change left. Voxels that are no longer as it found them stay as they are."""
        for place, (before, after) in change.blocks.items():
            if self.blob(place) != before:
                new = place.block(after)
                with self.editing(place, int(new.max())) as block:
                    np.copyto(block, new, "unsafe", block == place.block(before))
            elif before != after:
                self._put_blob(place, (before, after), (held := change.holdings[place]))
                self.journal.ids |= (held[0] | held[1]) & change.ids
        for key, (_, document) in change.documents.items():
            self.put_document(key, document)
        for id, (_, row) in change.objects.items():
            self.put_row(id, row)

    def can_apply(self, change: Change) -> bool:
        """Whether the rows and documents that the change wrote are as it found them."""
        is_as_found = (self.text(key) == (before and before[0]) for key, (before, _) in change.documents.items())
        return all(is_as_found) and all(self.row(id) == before for id, (before, _) in change.objects.items())
