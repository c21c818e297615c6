"""Where an image's projects lie: beside it, among a batch's results, or in the autosave folder."""

import uuid
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from platformdirs import user_data_path

from ...errors import InputError
from ..reading import stem_of
from .records.image import ImageInfo
from .storage.database import SUFFIX

MOST_FOLDERS = 200  # That are searched for a batch's results, in the image's folder and in its parent.


def beside(image: Path) -> Path:
    """The project that the viewer saves for this file."""
    return image.with_name(image.name + SUFFIX)


def batch_folders(folder: Path) -> list[Path]:
    """Where a batch may have put the projects of a folder's images: there, in a folder in that, or in one beside it."""
    near = (sorted(islice(up.glob("*/"), MOST_FOLDERS)) for up in (folder, folder.parent))
    return list(dict.fromkeys([folder, *chain.from_iterable(near)]))


def batch_projects(image: Path) -> Iterator[Path]:
    """Projects that a batch may have made for this file."""
    for folder in batch_folders(image.parent):
        with suppress(OSError):  # It may be another user's.
            if (path := folder / (stem_of(image) + SUFFIX)).is_file():
                yield path


def autosave_folder() -> Path:
    return user_data_path("napari-graphseg", appauthor=False) / "autosaves"


def is_autosave(path: Path | None) -> bool:
    return path is not None and path.parent == autosave_folder()


def new_autosave(info: ImageInfo) -> Path:
    """Its name tells which image it is of."""
    try:
        autosave_folder().mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {autosave_folder()}: {error.strerror}.") from error
    sizes = "x".join(map(str, (*info.frames, *info.shape)))
    return autosave_folder() / f"{sizes}-{info.scene.channels[0]}-{uuid.uuid4().hex[:8]}{SUFFIX}"


def autosaves() -> list[Path]:
    """The latest first."""
    times = {}
    for path in autosave_folder().glob(f"*-*-*{SUFFIX}"):
        with suppress(OSError):  # Another viewer may remove one at any moment.
            times[path] = path.stat().st_mtime
    return sorted(times, key=times.__getitem__, reverse=True)


def dismiss(path: Path) -> None:
    """The autosave is offered no more, but can still be opened."""
    (autosave_folder() / "dismissed").mkdir(0o700, exist_ok=True)
    path.rename(autosave_folder() / "dismissed" / path.name)
