"""Where projects lie that the annotator has not given a place. Their names tell which image they are of."""

import uuid
from collections.abc import Callable
from pathlib import Path

from platformdirs import user_data_path

from ...errors import InputError
from ...io.project import SUFFIX, ImageInfo, Scene


def folder() -> Path:
    return user_data_path("napari-graphseg", appauthor=False) / "autosaves"


def is_autosave(path: Path) -> bool:
    return path.parent == folder()


def beside(image: Path) -> Path:
    """The project that opens together with this file."""
    return image.with_name(image.name + SUFFIX)


def fresh_path(info: ImageInfo) -> Path:
    try:
        folder().mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder()}: {error.strerror}.") from error
    return folder() / f"{_sizes((*info.frames, *info.shape))}-{info.scene.channels[0]}-{uuid.uuid4().hex[:8]}{SUFFIX}"


def find(shape: tuple[int, ...], first_scene: Callable[[], Scene]) -> list[Path]:
    """An image's autosaves, the latest first. The image is read only if there are any of its shape."""
    paths = folder().glob(f"{_sizes(shape)}-*-*{SUFFIX}")
    own = [path for path in paths if path.name.split("-")[1] in first_scene().channels]
    return sorted(own, key=lambda path: path.stat().st_mtime, reverse=True)


def dismiss(path: Path) -> None:
    """It is offered no more, but can still be opened."""
    (folder() / "dismissed").mkdir(exist_ok=True)
    path.rename(folder() / "dismissed" / path.name)


def _sizes(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))
