"""The SQLite file behind a project."""

import sqlite3
import threading
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from numbers import Integral
from pathlib import Path
from typing import Any

from ...errors import InputError
from ..atomic import atomic
from .codec import decode, encode

SUFFIX = ".graphseg"
FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"GSEG")

_SCHEMA = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE objects (id INTEGER PRIMARY KEY, name TEXT NOT NULL, frame TEXT NOT NULL);
CREATE TABLE chunks (number INTEGER PRIMARY KEY, frame TEXT, z INT, y INT, x INT, data BLOB, UNIQUE (frame, z, y, x));
CREATE TABLE holdings (id INT, chunk INT, PRIMARY KEY (id, chunk)) WITHOUT ROWID;
CREATE TABLE documents (key TEXT PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE arrays (digest TEXT PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE uses (key TEXT, digest TEXT, PRIMARY KEY (key, digest)) WITHOUT ROWID;
CREATE INDEX users ON uses (digest);
"""


class Database:
    """One connection, which threads take in turns. `path` names the project in messages."""

    def __init__(self, path: Path, draft: Path | None = None) -> None:
        """Open the project at `path`, or begin one in the file `draft`."""
        self.path, self._depth = path, 0
        # Labels are read without waiting for a transaction, whose own solver may read them on other threads.
        self._lock, self._statement_lock = threading.RLock(), threading.Lock()
        if draft is None and not path.is_file():
            raise InputError(f"There is no project at {path}.")
        with self._explained():
            address = f"{(draft or path).absolute().as_uri()}?mode={'rwc' if draft else 'rw'}"
            self.connection = sqlite3.connect(address, uri=True, isolation_level=None, check_same_thread=False)
            try:
                # A rollback journal leaves one file to move. These make a commit outlast a power cut.
                self.connection.executescript("PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON;")
                if draft:
                    self.connection.executescript(f"BEGIN; {_SCHEMA} COMMIT;")
                self._check_format()
            except BaseException:
                self.connection.close()
                raise

    def close(self) -> None:
        with self._lock, self._statement_lock:
            self.connection.close()

    def run(self, statement: str, *values: object) -> list[Any]:
        with self._statement_lock, self._explained():
            # sqlite3 would store a NumPy integer as bytes.
            plain = [int(value) if isinstance(value, Integral) else value for value in values]
            return self.connection.execute(statement, plain).fetchall()

    def copy_to(self, other: "Database") -> None:
        with self._lock, other._explained():
            if self._depth:  # SQLite would wait for ever.
                raise InputError("A project cannot be copied in the middle of a transaction.")
            self.connection.backup(other.connection)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All changes inside are on the disk when the outermost block ends or, if a block fails, none of its own."""
        with self._lock, self._explained():
            is_inner = self._depth > 0
            if is_inner and not self.connection.in_transaction:
                raise InputError(f"An earlier part of this change to {self.path.name} failed, so none of it is saved.")
            self.run("SAVEPOINT inner" if is_inner else "BEGIN IMMEDIATE")
            self._depth += 1
            try:
                yield
                self.run("RELEASE inner" if is_inner else "COMMIT")
            except BaseException:
                if self.connection.in_transaction:  # After some errors SQLite has rolled back already.
                    for statement in ("ROLLBACK TO inner", "RELEASE inner") if is_inner else ("ROLLBACK",):
                        self.run(statement)
                raise
            finally:
                self._depth -= 1

    def load(self, key: str) -> Any:
        """The document under `key`, or None."""
        with self._lock, self._explained():
            for (text,) in self.run("SELECT json FROM documents WHERE key = ?", key):
                return decode(text, lambda digest: self.run("SELECT data FROM arrays WHERE digest = ?", digest)[0][0])
        return None

    def keys(self, prefix: str) -> list[str]:
        """Of the documents that begin with it. Keys are ASCII."""
        query = "SELECT key FROM documents WHERE key BETWEEN ? AND ?"
        return [key for (key,) in self.run(query, prefix, f"{prefix}\x7f")]

    def store(self, key: str, value: object) -> None:
        """None removes the document. Equal arrays are kept once."""
        text, arrays = encode(value)
        with self.transaction():
            before = {digest for (digest,) in self.run("SELECT digest FROM uses WHERE key = ?", key)}
            self.run("DELETE FROM documents WHERE key = ?", key)
            if value is not None:
                self.run("INSERT INTO documents VALUES (?, ?)", key, text)
            for digest in arrays.keys() - before:
                self.run("INSERT OR IGNORE INTO arrays VALUES (?, ?)", digest, arrays[digest])
                self.run("INSERT INTO uses VALUES (?, ?)", key, digest)
            for digest in before - arrays.keys():
                self.run("DELETE FROM uses WHERE key = ? AND digest = ?", key, digest)
                if not self.run("SELECT 1 FROM uses WHERE digest = ? LIMIT 1", digest):
                    self.run("DELETE FROM arrays WHERE digest = ?", digest)

    def _check_format(self) -> None:
        if self.run("PRAGMA application_id")[0][0] != APPLICATION_ID:
            raise InputError(f"{self.path} is not a napari-graphseg project.")
        if (version := self.run("PRAGMA user_version")[0][0]) > FORMAT_VERSION:
            raise InputError(
                f"{self.path.name} has format version {version}, and this napari-graphseg reads up to "
                f"{FORMAT_VERSION}. Update napari-graphseg; the project is unchanged."
            )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, zlib.error) as error:
            raise InputError(_explain(error, self.path)) from error


@contextmanager
def new_database(path: Path, overwrite: bool) -> Iterator[Database]:
    """An empty database that takes the place of `path` if the block succeeds."""
    with atomic(path, overwrite) as draft:
        with closing(Database(path, draft)) as database:
            yield database
        # SQLite would apply the journal of a former project of this name to the new one.
        Path(f"{path.resolve()}-journal").unlink(missing_ok=True)


def _explain(error: Exception, path: Path) -> str:
    kept = "The last change is not saved; all before it is."
    match getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT * isinstance(error, zlib.error)) & 0xFF:
        case sqlite3.SQLITE_FULL:
            return f"The disk that holds {path} is full. {kept} Free some space."
        case sqlite3.SQLITE_IOERR:
            return f"The disk that holds {path} is full, over its quota or disconnected. {kept}"
        case sqlite3.SQLITE_READONLY | sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_PERM:
            return f"Cannot write to {path}: it or its folder is write-protected, or was moved. Save it elsewhere."
        case sqlite3.SQLITE_BUSY:
            return f"Another program is using {path}. Close it there, and try again."
        case sqlite3.SQLITE_NOTADB:
            return f"{path} is not a napari-graphseg project."
        case sqlite3.SQLITE_CORRUPT:
            return f"{path} is damaged or incomplete. Copy it again from where it came."
    return f"Cannot use {path}: {error}"
