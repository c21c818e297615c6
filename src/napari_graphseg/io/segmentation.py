"""Labels with the names, classes and colours of their objects, as other programs exchange them."""

import colorsys
import re
import unicodedata
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from urllib.parse import parse_qsl, urlencode

import numpy as np

from ..errors import InputError
from ..grid import Array
from .atomic import atomic, check_free, check_not_source
from .blocks import blocks
from .formats import FORMATS, Format, format_of, is_own_label_path, is_zarr
from .image import Image
from .images import read_image
from .labels import ORDER, default_labels_suffix, ids_in, write_labels
from .placement import placed_like
from .runs import runs_in
from .sparse import SparseLabels
from .views import view

_EXPORTS = {s: format for format in FORMATS if format.write or format.write_segments for s in format.suffixes}
_IMPORTS = {
    suffix: format
    for format in FORMATS
    if format.read or format.read_segments
    for suffix in (*format.suffixes, *format.read_only_suffixes)
}
EXPORT_SUFFIXES, IMPORT_SUFFIXES = tuple(_EXPORTS), tuple(_IMPORTS)
NOTE_KEY = "graphseg"  # Of the field in which a format keeps `Segmentation.note`.
GOLDEN_TURN = 0.618034  # Of the hue from one label to the next, so that neighbours differ.


@dataclass(frozen=True)
class Segment:
    """One object, or all objects of one class.

    Attributes:
        label: its value in its layer. Another layer may use the same value for another segment.
        colour: as "#rrggbb"; empty if it has none. In a project only classes have colours, so a segment with a name
            and a colour but no class is imported into a class of that name.
        class_name: empty if it has no class.
        class_value: the value of that class; 0 if it is not known.
    """

    label: int
    layer: int = 0
    name: str = ""
    colour: str = ""
    class_name: str = ""
    class_value: int = 0

    @property
    def title(self) -> str:
        """One line, for formats in which each segment needs a name."""
        return one_line(self.name) or self.class_name or f"Segment_{self.label}"

    @property
    def rgb(self) -> tuple[int, ...]:
        """From 0 to 255. A segment with no colour gets one from its label."""
        if self.colour:
            return tuple(bytes.fromhex(self.colour[1:]))
        return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(self.label * GOLDEN_TURN % 1, 0.65, 0.95))


@dataclass(frozen=True)
class Segmentation:
    """Segments of one layer never overlap, and those of different layers may.

    Attributes:
        layers: labels on the image's grid, with those of the axes T, Z, Y, X that it has, in that order. They may be
            lazy: crop them, or go through `io.blocks.blocks` or `planes`.
        segments: on export, every one that has voxels. A file may leave some labels undescribed.
        layer_names: one for each layer, which may be empty; or none.
    """

    layers: tuple[Image, ...]
    segments: tuple[Segment, ...] = ()
    layer_names: tuple[str, ...] = ()

    @property
    def remarks(self) -> list[str]:
        """What was resampled or left out in reading, in sentences."""
        return list(dict.fromkeys(remark for layer in self.layers for remark in layer.remarks))

    def runs(self) -> Iterator[tuple[Segment, Array]]:
        """Each segment that has voxels, with those as in `io.runs`."""
        for number, layer in enumerate(self.layers):
            described = {segment.label: segment for segment in self.segments if segment.layer == number}
            for label, runs in runs_in(layer).items():
                yield described.get(label, Segment(label, number)), runs

    def note(self, segment: Segment) -> str:
        """All that is known of a segment, in characters that no format escapes, to be kept beside its own fields."""
        fields = vars(segment) | {"set": self.layer_names[segment.layer] if self.layer_names else ""}
        return urlencode({key: value for key, value in fields.items() if value})


def read_note(note: object) -> tuple[Segment, str]:
    """The segment of `Segmentation.note` and the name of its layer. Without a note, its label is 0."""
    said = dict(parse_qsl(note if isinstance(note, str) else ""))
    label, layer, value = (int(said.get(key, 0)) for key in ("label", "layer", "class_value"))
    name, colour, class_name, layer_name = (said.get(key, "") for key in ("name", "colour", "class_name", "set"))
    return Segment(label, layer, name, colour, class_name, value), layer_name


def retitled(noted: Segment, title: str, colour: str) -> Segment:
    """A segment from its note, and the title and colour that its file shows, which another program may have changed."""
    if noted.label and title.replace('"', "'") == noted.title.replace('"', "'"):  # ITK-SNAP has no double quotes.
        return replace(noted, colour=colour if noted.class_name else "")
    is_default = re.fullmatch(r"(Segment|Label)[_ ]\d+", title)
    return replace(noted, name="" if is_default else title, colour=colour)


def one_line(text: str) -> str:
    return " ".join(re.sub(r"[\x00-\x1f]", " ", unicodedata.normalize("NFC", text)).split())


def hex_colour(rgb: object) -> str:
    """From red, green and blue, each from 0 to 255."""
    return "#" + np.asarray(rgb, float)[:3].round().clip(0, 255).astype(np.uint8).tobytes().hex()


def empty_layer(like: Image, level: int = 0) -> Image:
    """`SparseLabels` of zeros on the grid of `like`, or of a level of its pyramid."""
    axes = "".join(letter for letter in ORDER if letter in like.axes)
    own, *coarser = (grid.blank(axes) for grid in (like, *like.coarser)[level:])
    data = SparseLabels(own.data.shape, axes)
    return replace(
        own,
        data=data,
        coarser=tuple(coarser),
        header=like.header,
        is_labels=True,
        remarks=(),
        channel_names=(),
        indices=None,
    )


def read_segmentation(path: str | PathLike[str], like: Image, level: int = 0) -> Segmentation:
    """The segments in a file of any format, or in a plain image of labels, as `SparseLabels` on the grid of `like`."""
    from .label_file import with_label_file

    path = Path(path).expanduser().absolute()
    format = _EXPORTS[".zarr"] if is_zarr(path) else _by_suffix(path, _IMPORTS) or format_of(path)
    try:
        path.stat()
        if format is None:
            raise InputError(f"Labels cannot be read from {path.name}. Give one of {', '.join(IMPORT_SUFFIXES)}.")
        found = format.read_segments(path, like) if format.read_segments else Segmentation(layers_in(read_image(path)))
    except InputError:
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except Exception as error:  # Each format's library has its own exceptions for a broken file.
        reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise InputError(f"Cannot read {path} as {format.name if format else 'labels'}: {reason}.") from error
    found = found if found.segments else with_label_file(found, path)
    return replace(found, layers=tuple(_on_grid(layer, like, level) for layer in found.layers))


def layers_in(labels: Image) -> tuple[Image, ...]:
    """A layer for each channel."""
    if "C" not in labels.axes:
        return (labels,)
    axes = labels.axes.replace("C", "")
    return tuple(
        replace(labels, data=view(labels.data, labels.axes, axes, {"C": place}), axes=axes, coarser=())
        for place in range(labels.sizes["C"])
    )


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
    if like is not None:
        check_not_source(path, like.files or filter(None, [like.path]))
        if format.refusal and (reason := format.refusal(like)):
            raise InputError(f"Cannot write {path.name}: {reason}")
    check_free(path, overwrite)
    if path.is_dir() and not (is_zarr(path) and format.recognises is is_zarr) and any(path.iterdir()):
        raise InputError(f"{path} is a folder of other files, and is not replaced. Choose another name.")


def write_segmentation(
    path: Path, segmentation: Segmentation, like: Image, overwrite: bool = False, label_file: bool = True
) -> list[Path]:
    """Write all of it or nothing, and return the files. It has one layer, unless the format `holds_layers`.

    Args:
        label_file: whether a format that keeps no names, such as NIfTI, gets a list of them beside it.
    """
    from .label_file import label_file_for, write_label_file

    check_export(path, like, overwrite)
    format, files = export_format(path), [path]
    with ExitStack() as stack:
        if format.recognises is is_zarr and is_own_label_path(path):
            from .formats.ome_labels import listed_in_image  # zarr is slow to import.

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
            layer.data.paint(region[: len(layer.axes)], ids_in(Image(values, axes, path=labels.path)))
    return replace(wanted, data=layer.data.resized(wanted.data.shape), remarks=placed.remarks)
