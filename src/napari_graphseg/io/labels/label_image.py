"""Writing labels that overlay their image."""

from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from ...grid import Array
from ..arrays.blocks import blocks
from ..arrays.views import view
from ..atomic import atomic, check_free, check_not_source
from ..formats import BY_SUFFIX, FORMATS, format_of, is_own_label_path, is_zarr, suffix_of
from ..image import ORDER, Image

_WRITERS = {suffix: format.write for suffix, format in BY_SUFFIX.items() if format.write}
LABEL_SUFFIXES = tuple(_WRITERS)
LABEL_FORMATS = {format.name: format.suffixes[0] for format in FORMATS if format.write}


def default_labels_suffix(image_path: Path) -> str:
    """The image's own suffix, or else that of the nearest format that holds its geometry; OME-TIFF's if in doubt."""
    format, own = format_of(image_path), suffix_of(image_path)
    if format is None:
        return LABEL_FORMATS["OME-TIFF"]
    return own if format.write and own in format.suffixes else LABEL_FORMATS[format.labels or format.name]


def write_labels(path: str | PathLike[str], labels: Any, like: Image | None = None, overwrite: bool = False) -> None:
    """Write all of the labels or nothing. Lazy labels are read in parts.

    Args:
        path: its suffix names the format.
        labels: whole numbers from 0, in the shape of `like` or of one of its levels. Its channels and its time axis
            may be left out. Without `like`, the axes are the last of T, Z, Y, X.
        like: the image whose spacing, unit, origin and direction the labels take.
        overwrite: whether a file that exists may be replaced.

    Example:
        >>> gs.write_labels("cells_labels.tif", labels, like=gs.read_image("cells.tif"))
    """
    path = Path(path).expanduser()
    check_destination(path, like, overwrite)
    labels = labels if hasattr(labels, "shape") and hasattr(labels, "dtype") else np.asarray(labels)
    placed, dtype = _placed(labels, like), _dtype_for(labels)
    with atomic(path, overwrite) as draft:
        _WRITERS[suffix_of(path)](draft, placed, dtype)


def read_ids(labels: Image) -> Array:
    """A file's labels as whole numbers, however it stores them. Grey that was saved as RGB counts once.

    What is transparent is background, whatever colour a painting program left under it.
    """
    labels = labels.as_labels()
    values = np.asarray(labels.data[...])
    if "S" in labels.axes:
        samples = np.moveaxis(values, labels.axes.index("S"), 0)
        first, *others = samples[:3] * (samples[3] != 0) if len(samples) == 4 else samples[:3]
        if any((other != first).any() for other in others):
            raise InputError(f"{labels.name} is in colour. Save the labels as an image of ids, such as a 16-bit TIFF.")
        values = first
    try:
        return values.astype(_dtype_for(values), copy=False)
    except InputError as error:
        raise InputError(f"{labels.name}: {error}") from error


def check_destination(path: Path, like: Image | None = None, overwrite: bool = False) -> None:
    """Raise `InputError` if labels may not be written there."""
    if suffix_of(path) not in _WRITERS:
        raise InputError(f"Labels cannot be saved as {path.name}. End the name with one of {', '.join(_WRITERS)}.")
    check_replaceable(path, like, overwrite)


def check_replaceable(path: Path, like: Image | None, overwrite: bool) -> None:
    """Raise `InputError` if writing there would lose a part of the image, or anything else that was not meant."""
    if like is not None:
        check_not_source(path, like.files or filter(None, [like.path]))
    check_free(path, overwrite)
    replaces_zarr = is_zarr(path) and (path.suffix.lower() == ".zarr" or is_own_label_path(path))
    if path.is_dir() and not replaces_zarr and any(path.iterdir()):
        raise InputError(f"{path} is a folder of other files, and is not replaced. Choose another name.")


def _placed(labels: Any, like: Image | None) -> Image:
    """With axes in `ORDER`, and the geometry of the level of `like` that has their shape."""
    shape = tuple(labels.shape)
    if like is None:
        if len(shape) not in (2, 3, 4) or 0 in shape:
            raise InputError(f"The labels have shape {shape}. They must hold voxels on two to four axes.")
        return Image(labels, ORDER[-len(shape) :])
    like.check_axes()
    if like.single_axes and len(shape) > len(like.axes.replace("C", "").replace("S", "")):
        with suppress(InputError):
            return _placed(labels, like.unsqueezed())
    levels = (like, *like.coarser)
    for number, level in enumerate(levels):
        for left_out in ("CS", "TCS", "S"):
            axes = "".join(letter for letter in like.axes if letter not in left_out)
            if shape == tuple(level.sizes[letter] for letter in axes):
                wanted = "".join(letter for letter in ORDER if letter in axes)
                coarser = tuple(other.blank(wanted) for other in levels[number + 1 :])
                data = _arranged(labels, axes, wanted)
                return replace(level, data=data, axes=wanted, coarser=coarser, header=like.header)
    raise InputError(
        f"The labels have shape {shape}, and do not fit {like.name}, whose axes {like.axes} have shape "
        f"{tuple(like.data.shape)}. Give labels of that shape, without the channels."
    )


def _arranged(labels: Any, axes: str, wanted: str) -> Any:
    if "C" in axes:  # In the viewer, an object lies on every channel, and a brush stroke on just one.
        import dask.array  # It takes a second to load.

        stack = labels if isinstance(labels, np.ndarray | dask.array.Array) else dask.array.from_array(labels)
        labels, axes = stack.max(axis=axes.index("C")), axes.replace("C", "")
    return view(labels, axes, wanted, {})


def _dtype_for(labels: Any) -> np.dtype[Any]:
    """The smallest type that holds every id, from 16 bits so that another program can add objects."""
    dtype = np.dtype(labels.dtype)
    if dtype.kind not in "biuf":
        raise InputError(f"The labels hold {dtype}. They must be whole numbers.")
    largest = 2**16 - 1
    for _, values in () if np.can_cast(dtype, np.uint16) else blocks(labels):
        low, high = values.min().item(), values.max().item()
        if not 0 <= low <= high < 2**64 or (dtype.kind == "f" and (values % 1).any()):
            raise InputError(f"Labels must be whole numbers from 0 up, and these hold values from {low} to {high}.")
        largest = max(largest, int(high))
    return np.dtype(f"u{np.min_scalar_type(largest).itemsize}")  # zarr knows only one of the two 64-bit types.
