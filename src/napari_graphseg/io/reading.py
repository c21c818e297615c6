"""Reading an image in any format."""

import re
from collections.abc import Callable
from dataclasses import replace
from os import PathLike
from pathlib import Path

from ..errors import InputError
from .formats import BY_SUFFIX, SUFFIXES, Format, format_of, suffix_of
from .formats.dicom.detection import holds_dicom, one_file_each
from .image import MOST_CHANNELS, Image


def stem_of(path: Path) -> str:
    return path.name[: len(path.name) - len(suffix_of(path))]


def reader_of(path: Path) -> Callable[[Path], Image] | None:
    format = format_of(path)
    return format.read if format else None


def images_in(folder: Path) -> list[Path]:
    """The images in a folder, with "2" before "10". A DICOM series counts as one: its folder, or a file."""
    found = [path for path in folder.iterdir() if not path.name.startswith(".") and reader_of(path)]
    return sorted(
        one_file_each(found), key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name.lower())
    )


def read_image(path: str | PathLike[str], axes: str | None = None) -> Image:
    """Read an image with its axes and its place in the world.

    Args:
        path: a file, an OME-Zarr folder or a folder of DICOM slices.
        axes: a letter for each axis, such as "TYX", which overrules the file's own.

    Returns:
        An `Image`, with `data`, which may be lazy, `axes`, `spacing` and `unit`. Its `frame()` gives the pixels,
        spacing and channel axis that `Segmenter` takes.

    Example:
        >>> scan = gs.read_image("cells.tif")
        >>> segmenter = gs.Segmenter(*scan.frame())
    """
    path = Path(path).expanduser().absolute()
    try:
        path.stat()
        if (format := format_of(path) or (BY_SUFFIX[".dcm"] if holds_dicom(path) else None)) is None:
            raise InputError(
                f"{path} is not an image in a known format. Give a DICOM series, or one of {', '.join(SUFFIXES)}."
            )
        image = _read(format, path)
    except InputError:
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"Cannot read {error.filename or path}: {error.strerror or error}.") from error
    except MemoryError as error:
        raise InputError(f"{path} does not fit in memory. Convert it to OME-Zarr, which is read in parts.") from error
    except Exception as error:  # Each decoder has its own exceptions for a broken file.
        reason = (str(error).strip() or type(error).__name__).split("ERROR:")[-1].strip().splitlines()[0].rstrip(".")
        raise InputError(f"Cannot read {path}, which may be cut short or damaged: {reason}.") from error
    if not set("YX") <= set(image.axes) or 0 in image.data.shape:
        raise InputError(f"{path} holds an array of shape {image.data.shape}, which is not an image.")
    files = tuple(dict.fromkeys(image.files or [path]))
    coarser = tuple(replace(level, files=files) for level in image.coarser)
    image = replace(image, path=path, files=files, coarser=coarser).squeezed()
    if not image.channel_names:
        image = image.with_channel_names(())
    if axes is not None:
        return image.with_axes(axes)
    if image.axes in ("QYX", "QYXS") and image.data.shape[0] > MOST_CHANNELS < image.data.shape[2]:
        return replace(image.with_axes(f"Z{image.axes[1:]}"), depth_is_assumed=True)
    return image


def _read(format: Format, path: Path) -> Image:
    assert format.read is not None  # `format_of` gives no other.
    try:
        return format.read(path)
    except ModuleNotFoundError as error:
        if not format.extra:
            raise
        raise InputError(
            f"Reading {path.name} needs {error.name}, of the {format.extra} extra. "
            f"Install it with: pip install {error.name}"
        ) from error
