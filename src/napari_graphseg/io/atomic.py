"""Writing a whole file or folder, or nothing."""

import errno
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from os import PathLike
from pathlib import Path

from ..errors import InputError


def check_free(path: Path, overwrite: bool) -> None:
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
def atomic(path: str | PathLike[str], overwrite: bool = False) -> Iterator[Path]:
    """Yield a path at which to write a file or a folder. It takes the place of `path` if the block succeeds."""
    path = Path(path)
    try:
        check_free(path, overwrite)
        target = path.resolve()
        with tempfile.TemporaryDirectory(prefix=".saving-", dir=target.parent) as folder:
            draft = Path(folder, target.name)
            yield draft
            _flush(draft)
            check_free(path, overwrite)
            _replace(target, draft)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise InputError(
                f"Cannot write {path}: the disk is full. Nothing was changed. Free some space, or save elsewhere."
            ) from error
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


def _flush(draft: Path) -> None:
    """Without this, a power cut could leave the new name on an empty file."""
    for file in filter(Path.is_file, (draft, *draft.rglob("*"))):
        with file.open("r+b") as stream:
            os.fsync(stream.fileno())


def _replace(target: Path, draft: Path) -> None:
    if not (draft.is_dir() and target.is_dir()):
        draft.replace(target)
        return
    # No system renames one folder over another. Killed between these steps, both lie whole in the draft's folder.
    old = target.rename(draft.with_name(f"old-{draft.name}"))
    try:
        draft.rename(target)
    except BaseException:
        old.rename(target)
        raise
