"""Labels with the names, classes and colours of their objects, as other programs exchange them."""

import colorsys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from ..grid import Array
from .blocks import blocks
from .image import Image
from .sparse import SparseLabels

ORDER = "TZYX"
BLOCK = {2: (128, 128), 3: (16, 64, 64)}
GOLDEN_TURN = 0.618034  # Of the hue from one label to the next, so that neighbours differ.


@dataclass(frozen=True)
class Segment:
    """One object, or all objects of one class.

    Attributes:
        label: its value in its layer. Another layer may use the same value for another segment.
        colour: as "#rrggbb"; empty if it has none. A project keeps it as the colour of the class.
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
        """For formats in which each segment needs a name."""
        return self.name or self.class_name or f"Segment_{self.label}"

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
        layer_names: one for each layer, or none.
    """

    layers: tuple[Image, ...]
    segments: tuple[Segment, ...] = ()
    layer_names: tuple[str, ...] = ()

    def runs(self) -> Iterator[tuple[Segment, Array]]:
        """Each segment that has voxels, with those as sorted rows of t, z, y, the first x and the x after the last."""
        for number, layer in enumerate(self.layers):
            described = {segment.label: segment for segment in self.segments if segment.layer == number}
            for label, runs in sorted(_runs_of(layer).items()):
                yield described.get(label, Segment(label, number)), runs


def empty_layer(like: Image, dtype: DTypeLike) -> Image:
    """`SparseLabels` of zeros on the grid of `like`."""
    blank = like.blank("".join(letter for letter in ORDER if letter in like.axes))
    chunks = (1, *BLOCK[len(like.spatial_axes)])[-len(blank.axes) :]
    return replace(blank, data=SparseLabels(blank.data.shape, chunks, dtype), is_labels=True, channel_names=())


def read_segmentation(path: str | PathLike[str], like: Image) -> Segmentation:
    """The segments in a file of any format, or in a plain image of labels, on the grid of `like`."""
    from .formats import label_format_of
    from .images import read_image
    from .placement import placed_like

    path = Path(path).expanduser().absolute()
    format = label_format_of(path)
    found = format.read_segments(path, like) if format and format.read_segments else Segmentation((read_image(path),))
    return replace(found, layers=tuple(placed_like(layer, like, True) for layer in found.layers))


def _runs_of(layer: Image) -> dict[int, Array]:
    found = defaultdict(list)
    columns = [ORDER.index(letter) for letter in layer.axes]
    for region, values in blocks(layer.data):
        changes = np.ones((*values.shape[:-1], values.shape[-1] + 1), bool)
        changes[..., 1:-1] = values[..., 1:] != values[..., :-1]
        filled = values != 0
        firsts, lasts = (np.flatnonzero(ends & filled) for ends in (changes[..., :-1], changes[..., 1:]))
        runs = np.zeros((len(firsts), 5), np.int64)
        runs[:, columns] = np.column_stack(np.unravel_index(firsts, values.shape)) + [s.start for s in region]
        runs[:, 4] = runs[:, 3] + lasts - firsts + 1
        labels = values.ravel()[firsts]
        for label in np.unique(labels).tolist():
            found[label].append(runs[labels == label])
    return {label: _joined(np.concatenate(parts)) for label, parts in found.items()}


def _joined(runs: Array) -> Array:
    """Sorted, with those that the border of a block cut made one again."""
    runs = runs[np.lexsort(runs.T[::-1])]
    goes_on = (runs[1:, :3] == runs[:-1, :3]).all(axis=1) & (runs[1:, 3] == runs[:-1, 4])
    return np.column_stack([runs[np.append(True, ~goes_on), :4], runs[np.append(~goes_on, True), 4]])
