"""Examples to learn from, out of files of labels and saved projects."""

import itertools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from skimage.measure import label as label_pieces

from ..grid import Array, Region, corners, enclosing, extent
from ..learning import Example
from ..learning.examples import MOST_EXAMPLES
from .arrays.blocks import BLOCK_VOXELS, block_shape
from .image import Image
from .labels.exchange import read_segmentation
from .labels.segmentation import Segment
from .project import Project
from .project.batch.replay import find_image
from .project.learning.examples import examples_of

LARGEST_DENSE = 2**28  # Voxels. Labels that spread further are taken from a few windows.


class CaseExamples(NamedTuple):
    """The examples of one case, the names of their classes ("" for none), and what was assumed."""

    examples: list[Example]
    classes: set[str]
    notes: list[str]


def from_project(path: Path, label_class: str = "") -> CaseExamples:
    """The objects that a person made, corrected or reviewed: of one class, by its name or value, or else of all."""
    with Project(path) as project:
        find_image(project)
        names = {0: ""} | {own.value: own.name for own in project.classes}
        wanted = [value for value, name in names.items() if _is_meant(label_class, name, str(value))]
        found = {value: examples_of(project, value) for value in wanted}
    found = {value: [own for own in examples if own.labels.any()] for value, examples in found.items()}
    return CaseExamples([*itertools.chain(*found.values())], {names[value] for value in found if found[value]}, [])


def from_labels(path: Path, image: Image, label_class: str = "", by_class: bool = False) -> CaseExamples:
    """The objects in a file of any format, which is placed on the image by its geometry.

    If its values stand for classes, or it has only one, each connected piece is an object.
    """
    found = read_segmentation(path, image)
    described = {(own.layer, own.label): own for own in found.segments}
    examples, classes, notes = [], set(), found.remarks
    for number, layer in enumerate(found.layers):
        present = {value for _, block in layer.data.blocks() for value in np.unique(block).tolist()} - {0}
        segments = [described.get((number, value), Segment(value)) for value in sorted(present)]
        names = {own.label: _class_of(own, by_class) for own in segments}
        values = [
            own.label
            for own in segments
            if _is_meant(label_class, names[own.label], own.name, str(own.label if by_class else own.class_value))
        ]
        classes |= {names[value] for value in values}
        for time, region, labels, borders in _windows(layer, image) if values else ():
            labels[~np.isin(labels, values)] = 0
            if by_class or len(present) == 1:
                labels, pieces = label_pieces(labels, return_num=True)
                if pieces > 1 and not by_class:
                    notes.append(f"{path.name} has one value, so each connected piece is taken for an object.")
            for axis, end in borders:  # An example must be complete.
                labels[np.isin(labels, np.unique(labels.take(end, axis)))] = 0
            if labels.any():
                pixels, spacing, channel_axis = image.frame(time)
                examples.append(Example(pixels, labels, spacing, channel_axis, origin=corners(region)[0]))
    return CaseExamples(examples, classes, list(dict.fromkeys(notes)))


def _class_of(segment: Segment, by_class: bool) -> str:
    return segment.class_name or ((segment.name or str(segment.label)) if by_class else "")


def _is_meant(wanted: str, *names: str) -> bool:
    return not wanted or wanted.casefold() in map(str.casefold, names)


def _windows(layer: Image, image: Image) -> Iterator[tuple[int, Region, Array, list[tuple[int, int]]]]:
    """Some time points and regions with their labels, in the image's order of axes, and the faces that cut them."""
    order = [layer.spatial_axes.index(letter) for letter in image.spatial_axes]
    has_time, frames = "T" in layer.axes, dict[int, list[Region]]()
    for region, _ in layer.data.blocks():
        frames.setdefault(region[0].start if has_time else 0, []).append(region[has_time:])
    windows: list[tuple[int, Region, bool]] = []
    for time, regions in frames.items():
        if math.prod(extent(whole := enclosing(regions))) <= LARGEST_DENSE // min(len(frames), MOST_EXAMPLES):
            windows.append((time, whole, False))
            continue
        sides = np.array(block_shape(layer.spatial_shape, BLOCK_VOXELS))
        for start in sorted({tuple((corners(region)[0] // sides * sides).tolist()) for region in regions}):
            stop = np.minimum(start + sides, layer.spatial_shape).tolist()
            windows.append((time, tuple(map(slice, start, stop)), True))
    for time, region, is_cut in windows[:: math.ceil(len(windows) / MOST_EXAMPLES)]:
        key: Any = (time, *region) if has_time else region
        region = tuple(region[axis] for axis in order)
        faces = [(axis, 0) for axis, span in enumerate(region) if span.start]
        faces += [(axis, -1) for axis, span in enumerate(region) if span.stop < image.spatial_shape[axis]]
        yield time, region, np.array(layer.data[key].transpose(order)), faces if is_cut else []
