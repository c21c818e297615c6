"""Finding the images that a command was given, and the files that go with each."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from ..errors import InputError
from ..io.images import images_in, reader_of, stem_of


def listed_images(paths: Iterable[Path]) -> list[Path]:
    """Each once. Anything but a plain folder is taken for an image, so that it is reported if it is none."""
    images = []
    for path in map(Path.absolute, paths):
        found = [path] if not path.is_dir() or reader_of(path) else images_in(path)
        if not found:
            raise InputError(f"{path} holds no images.")
        images += found
    return list(dict.fromkeys(images))


def beside(pattern: str, image: Path) -> Path:
    return Path(pattern.replace("{stem}", stem_of(image)).replace("{folder}", str(image.parent))).absolute()


def refuse_namesakes(images: Iterable[Path]) -> None:
    for name, count in Counter(stem_of(image).lower() for image in images).items():
        if count > 1:
            raise InputError(f"{count} images are called {name}, so their results would collide. Rename them.")


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}.") from error
