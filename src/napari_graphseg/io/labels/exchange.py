"""Importing and exporting a segmentation in any format."""

from contextlib import ExitStack
from dataclasses import replace
from os import PathLike
from pathlib import Path

from ...errors import InputError
from ..arrays.blocks import blocks
from ..arrays.sparse import SparseLabels
from ..arrays.views import view
from ..atomic import atomic
from ..formats import FORMATS, Format, format_of, is_own_label_path, is_zarr
from ..image import Image
from ..placement import placed_like
from ..reading import UNREACHABLE, read_image, reason_of
from .label_image import check_replaceable, default_labels_suffix, read_ids, write_labels
from .segmentation import Segmentation, empty_layer, layers_in
from .sidecar import label_file_for, with_label_file, write_label_file

_EXPORTS = {s: format for format in FORMATS if format.write or format.write_segments for s in format.suffixes}
_IMPORTS = {
    suffix: format
    for format in FORMATS
    if format.read or format.read_segments
    for suffix in (*format.suffixes, *format.read_only_suffixes)
}
EXPORT_SUFFIXES, IMPORT_SUFFIXES = tuple(_EXPORTS), tuple(_IMPORTS)


def read_segmentation(path: str | PathLike[str], like: Image, level: int = 0) -> Segmentation:
    """The segments in a file of any format, or in a plain image of labels.

    Its layers are `SparseLabels` on the grid of `like`, or of that level of its pyramid.
    """
    path = Path(path).expanduser().absolute()
    format = _EXPORTS[".zarr"] if is_zarr(path) else _by_suffix(path, _IMPORTS) or format_of(path)
    try:
        path.stat()
        if format is None:
            raise InputError(f"Labels cannot be read from {path.name}. Give one of {', '.join(IMPORT_SUFFIXES)}.")
        found = format.read_segments(path, like) if format.read_segments else Segmentation(layers_in(read_image(path)))
    except InputError:
        raise
    except UNREACHABLE as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except Exception as error:  # Each format's library has its own exceptions for a broken file.
        raise InputError(f"Cannot read {path} as {format.name if format else 'labels'}: {reason_of(error)}.") from error
    found = found if found.segments else with_label_file(found, path)
    return replace(found, layers=tuple(_on_grid(layer, like, level) for layer in found.layers))


def export_formats(like: Image) -> dict[str, str]:
    """The name and suffix of each format that can hold labels of this image, for a dialog.

    The first is the default, which other programs lay over the image.
    """
    usual = default_labels_suffix(like.path or Path())
    offers = {export_format(Path(f"labels{usual}")).name: usual}
    for format in _EXPORTS.values():
        has_own_row = format.read is not None and format.holds_layers  # As DICOM has in DICOM-SEG.
        if not has_own_row and not (format.refusal and format.refusal(like)):
            offers.setdefault(format.name, format.suffixes[0])
    return offers


def export_format(path: Path) -> Format:
    """The format that a name asks for."""
    format = _by_suffix(path, _EXPORTS) or (_EXPORTS[".zarr"] if is_own_label_path(path) else None)
    if format is None:
        raise InputError(
            f"Labels cannot be saved as {path.name}. End the name with one of {', '.join(EXPORT_SUFFIXES)}."
        )
    return format


def check_export(path: Path, like: Image | None = None, overwrite: bool = False) -> None:
    """Raise `InputError` if a segmentation of this image cannot be written there."""
    format = export_format(path)
    if like is not None and format.refusal and (reason := format.refusal(like)):
        raise InputError(f"Cannot write {path.name}: {reason}")
    check_replaceable(path, like, overwrite)


def write_segmentation(
    path: Path, segmentation: Segmentation, like: Image, overwrite: bool = False, label_file: bool = True
) -> list[Path]:
    """Write all of it or nothing, and return the files. It has one layer, unless the format `holds_layers`.

    Args:
        label_file: whether a format that keeps no names, such as NIfTI, gets a list of them beside it.
    """
    check_export(path, like, overwrite)
    format, files = export_format(path), [path]
    with ExitStack() as stack:
        if format.recognises is is_zarr and is_own_label_path(path):
            from ..formats.ome_labels import listed_in_image  # zarr is slow to import.

            segmentation = stack.enter_context(listed_in_image(path, segmentation, like))
        if format.has_label_file and label_file and (beside := label_file_for(path, segmentation, overwrite)):
            write_label_file(stack.enter_context(atomic(beside, overwrite=True)), segmentation)
            files.append(beside)
        if format.write_segments:
            format.write_segments(stack.enter_context(atomic(path, overwrite)), segmentation, like)
        else:
            (layer,) = segmentation.layers
            own_order = [letter for letter in like.axes if letter in layer.axes]
            write_labels(path, view(layer.data, layer.axes, own_order, {}), like, overwrite)
    return files


def _by_suffix(path: Path, formats: dict[str, Format]) -> Format | None:
    return formats.get(max(filter(path.name.lower().endswith, formats), key=len, default=""))


def _on_grid(labels: Image, like: Image, level: int) -> Image:
    """Outlines are in pixels of the finest level, and a mask may have been saved at any."""
    wanted = empty_layer(like, level)
    if isinstance(labels.data, SparseLabels) and labels.data.shape == empty_layer(like).data.shape:
        return replace(wanted, data=labels.data.resized(wanted.data.shape), remarks=labels.remarks)
    own_level = 0 if labels.spatial_shape == like.spatial_shape else level
    placed, layer = placed_like(labels, (like, *like.coarser)[own_level], True), empty_layer(like, own_level)
    if placed.time_points != like.time_points:
        raise InputError(
            f"{labels.name} has {placed.time_points} time point(s), and {like.name} has {like.time_points}. "
            "Give labels for every one, or carry those of one frame to the others with Track."
        )
    if placed.sizes.get("C", 1) > 1:
        raise InputError(f"{labels.name} has channels. Give an image of ids, or a file for each channel.")
    axes = layer.axes + ("S" if "S" in placed.axes else "")
    picks = {letter: 0 for letter in placed.axes if letter not in axes}
    for region, values in blocks(view(placed.data, placed.axes, axes, picks)):
        if values.any():
            layer.data.paint(region[: len(layer.axes)], read_ids(Image(values, axes, path=labels.path)))
    return replace(wanted, data=layer.data.resized(wanted.data.shape), remarks=placed.remarks)
