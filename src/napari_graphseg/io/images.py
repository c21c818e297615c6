"""Reading an image in any format."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..grid import Array, Region
from .views import LazyArray
from .formats import BY_SUFFIX, SUFFIXES, Format, format_of, suffix_of
from .formats.dicom_files import holds_dicom, one_file_each
from .image import MOST_CHANNELS, UNKNOWN, Frame, Image

__all__ = ["SUFFIXES", "Frame", "Image", "images_in", "read_image", "reader_of", "stem_of", "suffix_of"]

STACK_CACHE = 32  # Files of a stack that stay in memory.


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
    """Read a file, an OME-Zarr folder or a folder of DICOM slices. `axes`, such as "TYX", overrules the file's own."""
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
    return _with_likely_depth(image) if axes is None else image.with_axes(axes)


def read_stack(paths: Sequence[Path]) -> Image:
    """Files of one shape along a new first axis, whose role is not known. Each is read when it is sliced."""
    first = read_image(paths[0])
    if {path.absolute() for path in paths} <= set(first.files):  # They are parts of one image.
        return first
    shape, dtype = tuple(first.data.shape), first.data.dtype

    @lru_cache(STACK_CACHE)
    def part(index: int) -> Any:
        data = read_image(paths[index]).data
        if tuple(data.shape) != shape or not np.can_cast(data.dtype, dtype):
            raise InputError(
                f"{paths[index].name} holds {data.dtype} of shape {tuple(data.shape)}, and {first.name} {dtype} of "
                f"shape {shape}, so they make no stack. Open them one at a time."
            )
        return data

    def read(region: Region) -> Array:
        return np.stack([np.asarray(part(index)[region[1:]]) for index in range(len(paths))[region[0]]])

    part(len(paths) - 1)
    data, files = LazyArray((len(paths), *shape), dtype, read), tuple(path.absolute() for path in paths)
    spacing = {letter: step for letter, step in first.spacing.items() if letter in first.axes}
    stack = replace(first, data=data, axes=UNKNOWN + first.axes, spacing=spacing, path=None, files=files)
    return _with_likely_depth(replace(stack, coarser=(), single_axes={}, indices=None, header={}))


def _with_likely_depth(image: Image) -> Image:
    if image.axes in ("QYX", "QYXS") and image.data.shape[0] > MOST_CHANNELS < image.data.shape[2]:
        return replace(image.with_axes(f"Z{image.axes[1:]}"), depth_is_assumed=True)
    return image


def _read(format: Format, path: Path) -> Image:
    try:
        return format.read(path)
    except ModuleNotFoundError as error:
        if not format.extra:
            raise
        raise InputError(
            f"Reading {path.name} needs {error.name}, of the {format.extra} extra. "
            f"Install it with: pip install {error.name}"
        ) from error
