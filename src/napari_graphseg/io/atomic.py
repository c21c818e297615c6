"""Writing a whole file or folder, or nothing."""

import errno
import os
import platform
import re
import secrets
import shutil
import sys
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from itertools import chain
from os import PathLike
from pathlib import Path

import psutil

from ..errors import InputError

IS_WINDOWS = os.name == "nt"
PRIVATE = 0o600
LONGEST_PAUSE = 7 * 24 * 3600  # Seconds. A writer on another machine that has changed nothing for longer has ended.
_DRAFT_FOLDER = re.compile(r"\.saving-(?P<machine>[0-9a-f]{8})-(?P<process>[0-9]{1,9})-[0-9a-f]{8}")


def check_free(path: Path, overwrite: bool) -> None:
    """Raise `InputError` if something has that name and may not be replaced."""
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Choose another name, or allow it to be overwritten.")


def check_not_source(path: str | PathLike[str], sources: Iterable[Path]) -> None:
    """Raise `InputError` if writing `path` would replace one of `sources`, a folder above one, or a part of one.

    Files are compared by their identity on the disk, which sees through links and letter case. Pass `Image.files`:
    a folder among the sources protects all that it already holds.
    """
    target = Path(os.path.realpath(Path(path).expanduser()))
    if (own := _identity(target)) is None:
        return
    above = set(map(_identity, target.parents)) - {None}
    identity = cache(_identity)  # The slices of a series share their folders.
    for source in sources:
        real = Path(os.path.realpath(source))
        if identity(real) == own:
            raise InputError(f"{path} is the image itself, or another file that is being read. Choose another name.")
        if identity(real) in above:
            raise InputError(f"{path} is part of {source}, which is being read. Choose another name.")
        if own in map(identity, (*real.parents, *Path(os.path.abspath(source)).parents)):  # noqa: PTH100
            raise InputError(f"{path} holds the image itself, or another file that is being read. Choose another name.")


def _identity(path: Path) -> object:
    """Equal for all names of one file; None if there is no file. Some network drives number no files."""
    try:
        status = path.stat()
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.normcase(path)


@contextmanager
def atomic(path: str | PathLike[str], overwrite: bool = False, private: bool = False) -> Iterator[Path]:
    """Yield a path at which to write a file or a folder. It takes the place of `path` if the block succeeds.

    What is overwritten keeps its mode, unless `private`: then the path is an empty file that only its owner may read.
    The drafts that killed writers left in the same folder are cleared first.
    """
    path = Path(path).expanduser()
    try:
        target = path.resolve()
        _clear_abandoned(target.parent)
        check_free(path, overwrite)
        with _draft_folder(target.parent, private) as folder:
            draft = folder / target.name
            if private:
                draft.touch(PRIVATE)
            yield draft
            _flush(draft)
            check_free(path, overwrite)
            if not private and not IS_WINDOWS:
                _keep_mode(target, draft)
            _replace(target, draft)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise InputError(
                f"Cannot write {path}: the disk is full. Nothing was changed. Free some space, or save elsewhere."
            ) from error
        advice = " If a program has it open, close it there, or choose another name." if IS_WINDOWS else ""
        reason = f"{error.strerror or error}.{advice if error.errno == errno.EACCES else ''}"
        raise InputError(f"Cannot write {path}: {reason}") from error


@contextmanager
def _draft_folder(parent: Path, private: bool) -> Iterator[Path]:
    """Its name says which process writes there. A lock would not do: many network drives have none, or local ones."""
    folder = parent / f".saving-{_machine()}-{os.getpid()}-{secrets.token_hex(4)}"
    # On Windows, mode 0o700 gives all that is made inside an owner-only access list, which a rename takes along.
    folder.mkdir(0o777 if IS_WINDOWS and not private else 0o700)
    try:
        yield folder
    finally:
        with suppress(OSError):
            _clear(folder)


def _machine() -> str:
    """Equal for the processes that see each other's ids. A container has its own, and may share its host's name."""
    namespace = os.path.realpath("/proc/self/ns/pid").rpartition(":")[2] if sys.platform == "linux" else ""
    return f"{zlib.crc32(os.fsencode(platform.node() + namespace)):08x}"


def _clear_abandoned(parent: Path) -> None:
    for folder in parent.glob(".saving-*"):
        with suppress(OSError):  # It may be another user's, or another writer may be clearing it.
            if _is_abandoned(folder):
                _clear(folder)


def _is_abandoned(folder: Path) -> bool:
    writer = _DRAFT_FOLDER.fullmatch(folder.name)
    if writer is None or folder.is_symlink():
        return False
    if writer["machine"] == _machine():
        return not psutil.pid_exists(int(writer["process"]))
    return all(time.time() - part.stat().st_mtime > LONGEST_PAUSE for part in chain([folder], folder.rglob("*")))


def _clear(folder: Path) -> None:
    """Remove a draft's folder. If it holds a folder that was moved aside and never replaced, put that back first."""
    for draft in list(folder.iterdir()):
        old, target = _aside(draft), folder.parent / draft.name
        if old.exists():
            if target.exists():  # Something else has its name by now, and this may be its only copy.
                return
            old.rename(target)
    shutil.rmtree(folder)


def _flush(draft: Path) -> None:
    """Without this, a power cut could leave the new name on an empty file."""
    for file in filter(Path.is_file, (draft, *draft.rglob("*"))):
        with file.open("r+b") as stream:
            os.fsync(stream.fileno())


def _keep_mode(target: Path, draft: Path) -> None:
    # A disk without modes gives all files the same one, and may refuse to set it.
    if target.exists() and target.is_dir() == draft.is_dir() and target.stat().st_mode != draft.stat().st_mode:
        shutil.copymode(target, draft)


def _replace(target: Path, draft: Path) -> None:
    if draft.is_dir() and target.is_dir():  # No system renames one folder over another. `_clear` undoes half of this.
        target.rename(_aside(draft))
    draft.replace(target)


def _aside(draft: Path) -> Path:
    return draft.with_name(f"old-{draft.name}")
