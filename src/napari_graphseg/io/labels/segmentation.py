"""Labels with the names, classes and colours of their objects, as other programs exchange them."""

import colorsys
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from urllib.parse import parse_qsl, urlencode

import numpy as np

from ...grid import Array
from ..arrays.sparse import SparseLabels
from ..arrays.views import view
from ..image import ORDER, Image
from .runs import runs_in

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
            lazy: crop them, or go through `arrays.blocks.blocks` or `planes`.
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
        """Each segment that has voxels, with those as in `labels.runs`."""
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
    numbers = [said.get(key, "0") for key in ("label", "layer", "class_value")]
    if not all(map(str.isdecimal, numbers)):  # Someone has edited it. The file's own fields still serve.
        return Segment(0), ""
    label, layer, value = map(int, numbers)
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


def layers_in(labels: Image) -> tuple[Image, ...]:
    """A layer for each channel."""
    if "C" not in labels.axes:
        return (labels,)
    axes = labels.axes.replace("C", "")
    return tuple(
        replace(labels, data=view(labels.data, labels.axes, axes, {"C": place}), axes=axes, coarser=())
        for place in range(labels.sizes["C"])
    )
