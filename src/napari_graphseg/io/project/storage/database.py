"""The SQLite file behind a project."""

import sqlite3
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from ....errors import InputError
from ...atomic import atomic

SUFFIX = ".graphseg"
FORMAT_VERSION = 2
APPLICATION_ID = int.from_bytes(b"GSEG")
FILE_CACHE = 2**16  # KiB, at most.

_CHUNKS = """(number INTEGER PRIMARY KEY, label_set INT, frame TEXT, z INT, y INT, x INT, data BLOB,
    UNIQUE (label_set, frame, z, y, x))"""
_SCHEMA = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE objects (id INTEGER PRIMARY KEY, name TEXT NOT NULL, frame TEXT NOT NULL, class INT NOT NULL DEFAULT 0);
CREATE TABLE chunks {_CHUNKS};
CREATE TABLE holdings (id INT, chunk INT, PRIMARY KEY (id, chunk)) WITHOUT ROWID;
CREATE TABLE documents (key TEXT PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE arrays (digest TEXT PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE uses (key TEXT, digest TEXT, PRIMARY KEY (key, digest)) WITHOUT ROWID;
CREATE INDEX users ON uses (digest);
"""
# What takes a file of each format version to the next.
_MIGRATIONS = {
    1: (
        "ALTER TABLE objects ADD COLUMN class INT NOT NULL DEFAULT 0",
        f"CREATE TABLE new_chunks {_CHUNKS}",
        "INSERT INTO new_chunks SELECT number, 0, frame, z, y, x, data FROM chunks",
        "DROP TABLE chunks",
        "ALTER TABLE new_chunks RENAME TO chunks",
        "PRAGMA user_version = 2",
    )
}


class Database:
    """One connection, which threads take in turns. Without a `path`, all is in memory.

    A file of an older format is copied to memory and migrated there. Each transaction is then repeated on the file,
    the first with the migration before it, so reading never changes a file. With `outlives_file`, a file of the present
    format is treated in the same way, and if it fails, the copy goes on alone and `loss` says why.

    Attributes:
        defers_commit: set inside a transaction on a copy, it leaves the file's open for the next to go on with.
    """

    def __init__(self, path: Path | None, outlives_file: bool = False) -> None:
        self.path, self._outlives_file = path, outlives_file
        self.loss = ""
        self.defers_commit = self._has_deferred = False
        self._file: sqlite3.Connection | None = None  # Set while `connection` is a copy of it.
        self._unsaved: list[tuple[str, Sequence[Sequence[object]]]] = []  # Statements, with their rows of values.
        self._depth = self._data_version = 0
        # Labels are read without waiting for a transaction, whose own solver may read them on other threads.
        self.lock, self._statement_lock = threading.RLock(), threading.RLock()
        self.connection = _connect(None)
        if path is None:
            self.connection.executescript(_SCHEMA)
            return
        try:
            self._open(path)
        except BaseException:
            self.close()
            raise

    @property
    def name(self) -> str:
        return "The project" if self.path is None else self.path.name

    @property
    def is_copy(self) -> bool:
        return self._file is not None

    @property
    def is_in_memory(self) -> bool:
        """Whether what is read and written is in memory: a copy, or a project that has no file."""
        return self.is_copy or self.path is None

    def close(self) -> None:
        with self.lock, self._statement_lock:
            self.connection.close()
            self._let_file_go()

    def read(self, statement: str, *values: object) -> list[Any]:
        with self._statement_lock:
            try:
                return self.connection.execute(statement, _plain(values)).fetchall()
            except (sqlite3.Error, OverflowError) as error:
                raise InputError(_explain(error, self.path)) from error

    def value(self, query: str, *values: object) -> Any:
        """The first column of the first row, or None."""
        rows = self.read(query, *values)
        return rows[0][0] if rows else None

    def write(self, statement: str, *values: object) -> None:
        self.read(statement, *values)
        if self._file is not None:
            self._unsaved.append((statement, [_plain(values)]))

    def write_each(self, statement: str, rows: Sequence[Sequence[object]]) -> None:
        """Once for each row of values, none of which may be NumPy's."""
        if rows:
            with self._statement_lock, _explained(self.path):
                self.connection.executemany(statement, rows)
            if self._file is not None:
                self._unsaved.append((statement, rows))

    def copy_to(self, path: Path, overwrite: bool, private: bool, last_change: tuple[str, tuple[object, ...]]) -> None:
        """Write a whole file or nothing. `last_change` is a statement and its values, for the copy alone."""
        with self.lock, atomic(path, overwrite, private) as draft:
            if self._depth:  # SQLite would wait for ever.
                raise InputError("A project cannot be copied in the middle of a transaction.")
            with self._statement_lock, _explained(path), closing(_connect(draft)) as copy:
                self.connection.backup(copy)
                copy.execute(*last_change)
            # SQLite would apply the journal of a former project of this name to the new one.
            Path(f"{path.resolve()}-journal").unlink(missing_ok=True)

    def in_memory(self) -> "Database":
        """A copy that has no file."""
        copy = Database(None)
        # The work that it is made for may be cancelled before it begins, and never close it.
        weakref.finalize(copy, copy.connection.close).atexit = False
        with self.lock, self._statement_lock, _explained(self.path):
            self.connection.backup(copy.connection)
        return copy

    def move_to(self, path: Path) -> None:
        """Go on in a file that `copy_to` has just written."""
        with self.lock, self._statement_lock:
            self._let_file_go()
            self._open(path)
            self.path = path

    def is_stale(self) -> bool:
        """Whether another program has changed the file since `catch_up`."""
        if self.path is None:
            return False
        with self._statement_lock, suppress(sqlite3.Error):  # The next write will tell of a file that is gone.
            return _pragma(self._file or self.connection, "data_version") != self._data_version
        return False

    def catch_up(self) -> None:
        with self._statement_lock, _explained(self.path):
            seen = _pragma(self._file or self.connection, "data_version")
            if self._file is not None:
                _check_format(self._file, self.path)
                self._file.execute("SELECT count(*) FROM sqlite_master").fetchall()  # Another may have migrated it.
                self._file.backup(self.connection)
                self._unsaved = []
                for version in range(_pragma(self.connection, "user_version"), FORMAT_VERSION):
                    for statement in _MIGRATIONS[version]:
                        self.write(statement)
            self._data_version = seen

    def begin(self) -> bool:
        """Lock the file for a transaction. Returns False, and does not, if the copy in memory must catch up first."""
        if self._file is not None and not self._has_deferred:
            with self._on_file():
                self._file.execute("BEGIN IMMEDIATE")
                if self.is_stale():
                    self._file.execute("ROLLBACK")
                    return False
        return True

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All changes inside are on the disk when the outermost block ends or, if a block fails, none of its own.

        Call `begin` before the outermost.
        """
        with self.lock:
            is_inner, kept = self._depth > 0, len(self._unsaved)
            if is_inner and not self.connection.in_transaction:
                raise InputError(f"An earlier part of this change to {self.name} failed, so none of it is saved.")
            self.read("SAVEPOINT inner" if is_inner else "BEGIN IMMEDIATE")
            self._depth += 1
            try:
                yield
                if not is_inner and (len(self._unsaved) > kept or self._has_deferred):
                    self._repeat_on_file()
                self.read("RELEASE inner" if is_inner else "COMMIT")
            except BaseException:
                del self._unsaved[kept:]
                if not is_inner and self._has_deferred:
                    self._has_deferred, self._data_version = False, -1  # The copy is ahead of the file, and so stale.
                if self.connection.in_transaction:  # After some errors SQLite has rolled back already.
                    for statement in ("ROLLBACK TO inner", "RELEASE inner") if is_inner else ("ROLLBACK",):
                        self.read(statement)
                raise
            finally:
                self._depth -= 1
                if not is_inner:
                    self.defers_commit = False
                    if self._file is not None and self._file.in_transaction and not self._has_deferred:
                        self._file.execute("ROLLBACK")

    def _open(self, path: Path) -> None:
        if not path.is_file():
            raise InputError(f"There is no project at {path}.")
        with _explained(path):
            file = _connect(path)
            try:
                is_copied = _check_format(file, path) < FORMAT_VERSION or self._outlives_file
                if is_copied:  # A transaction that outgrows the cache locks out readers, and a deferred one lasts.
                    file.execute(f"PRAGMA cache_size = -{FILE_CACHE}")
            except BaseException:
                file.close()
                raise
        self.connection.close()
        self._file, self.connection = (file, _connect(None)) if is_copied else (None, file)
        self.catch_up()

    def _repeat_on_file(self) -> None:
        if self._file is not None:
            with self._on_file():
                for statement, rows in self._unsaved:
                    if rows[0]:
                        self._file.executemany(statement, rows)
                    else:  # A migration's, which executemany would refuse.
                        self._file.execute(statement)
                if not self.defers_commit:
                    self._file.execute("COMMIT")
                self._has_deferred = self.defers_commit
        self._unsaved = []

    @contextmanager
    def _on_file(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            if not self._outlives_file or _code(error) == sqlite3.SQLITE_BUSY:
                raise InputError(_explain(error, self.path)) from error
            self.loss, self.path = _cause(error, self.path), None
            self._let_file_go()

    def _let_file_go(self) -> None:
        if self._file is not None:
            self._file.close()
        self._file, self._unsaved, self._has_deferred = None, [], False


def _connect(path: Path | None) -> sqlite3.Connection:
    # Not a URI, in which SQLite would refuse the server of a network share.
    connection = sqlite3.connect(":memory:" if path is None else path, isolation_level=None, check_same_thread=False)
    try:
        # A rollback journal leaves one file to move. These make a commit outlast a power cut.
        connection.executescript("PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON;")
    except BaseException:
        connection.close()
        raise
    return connection


def _pragma(connection: sqlite3.Connection, name: str) -> int:
    return int(connection.execute(f"PRAGMA {name}").fetchall()[0][0])


def _plain(values: tuple[object, ...]) -> list[object]:
    """sqlite3 would store a NumPy integer as bytes."""
    return [int(value) if isinstance(value, np.integer) else value for value in values]


def _check_format(connection: sqlite3.Connection, path: Path | None) -> int:
    version = _pragma(connection, "user_version")
    if _pragma(connection, "application_id") != APPLICATION_ID or version < 1:
        raise InputError(f"{path} is not a napari-graphseg project.")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this napari-graphseg reads up to {FORMAT_VERSION}. "
            "Update napari-graphseg; the project is unchanged."
        )
    return version


@contextmanager
def _explained(path: Path | None) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OverflowError) as error:
        raise InputError(_explain(error, path)) from error


def _code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _cause(error: Exception, path: Path | None) -> str:
    match _code(error):
        case sqlite3.SQLITE_FULL:
            return f"The disk that holds {path} is full."
        case sqlite3.SQLITE_IOERR:
            return f"The disk that holds {path} is full, over its quota or disconnected."
        case sqlite3.SQLITE_READONLY | sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_PERM:
            return f"Cannot write to {path}: it or its folder is write-protected, or was moved."
        case sqlite3.SQLITE_BUSY:
            return f"Another program is using {path}. Close it there, and try again."
        case sqlite3.SQLITE_NOTADB:
            return f"{path} is not a napari-graphseg project."
        case sqlite3.SQLITE_CORRUPT:
            return f"{path} is damaged or incomplete. Copy it again from where it came."
    return f"Cannot use {path or 'the project'}: {error}"


def _explain(error: Exception, path: Path | None) -> str:
    if isinstance(error, OverflowError):
        return "A project holds no id above 2⁶³ - 1."
    is_unwritten = _code(error) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY)
    advice = " The last change is not saved; all before it is. Free some space, or save it elsewhere."
    return _cause(error, path) + (advice if is_unwritten else "")
