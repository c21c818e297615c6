"""Reading an image in any format."""

import re
from dataclasses import replace
from os import PathLike
from pathlib import Path

from ..errors import InputError
from .formats import BY_SUFFIX, SUFFIXES, Format, format_of, suffix_of
from .formats.dicom.detection import holds_dicom, one_file_each
from .image import MOST_CHANNELS, Image

UNREACHABLE = (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError)  # Not the content's fault.


def stem_of(path: Path) -> str:
    """The name without the suffix of its image format, which may have two parts."""
    return path.name[: len(path.name) - len(suffix_of(path))]


def is_image(path: Path) -> bool:
    """Whether this file, or this folder as a whole, is in a format that holds an image."""
    return format_of(path) is not None


def natural_order(path: Path) -> str:
    """A key that sorts "2" before "10"."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name.lower())


def images_in(folder: Path) -> list[Path]:
    """The images in a folder, in natural order. A DICOM series counts as one: its folder, or a file."""
    found = [path for path in folder.iterdir() if not path.name.startswith(".") and is_image(path)]
    return sorted(one_file_each(found), key=natural_order)


def reason_of(error: Exception) -> str:
    """A library's error, as the end of a sentence."""
    if isinstance(error, KeyError):
        return f"it lacks {error}"
    text = str(error).rpartition("ERROR:")[2].strip()  # ITK begins with a place in its source.
    return (text or type(error).__name__).splitlines()[0].rstrip(".")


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
    except UNREACHABLE as error:
        raise InputError(f"Cannot read {error.filename or path}: {error.strerror or error}.") from error
    except MemoryError as error:
        raise InputError(f"{path} does not fit in memory. Convert it to OME-Zarr, which is read in parts.") from error
    except Exception as error:  # Each decoder has its own exceptions for a broken file.
        raise InputError(f"Cannot read {path}, which may be cut short or damaged: {reason_of(error)}.") from error
    if not set("YX") <= set(image.axes) or 0 in image.data.shape:
        raise InputError(f"{path} holds an array of shape {image.data.shape}, which is not an image.")
    files = tuple(dict.fromkeys(image.files or [path]))
    coarser = tuple(replace(level, files=files) for level in image.coarser)
    image = replace(image, path=path, files=files, coarser=coarser).squeezed()
    if not image.channel_names:
        image = image.with_channel_names(())
    if axes is not None:
        return image.with_axes(axes)
    # A short first or last axis could as well hold channels.
    if image.axes in ("QYX", "QYXS") and min(image.data.shape[0], image.data.shape[2]) > MOST_CHANNELS:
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
