"""Colouring a layer's objects by their classes, so that those which touch can still be told apart."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np
from napari.utils import CyclicLabelColormap
from napari.utils.colormaps.standardize_color import transform_color

from ...grid import Array
from ...io.classes import LabelClass

MOST_COLOURS = 2**20  # With higher ids, objects are not coloured by class.
# The share of the class's colour that is kept, and the white that is added. An object that touches none has the first.
SHADES = np.array([(1, 0), (0.4, 0.6), (0.45, 0), (0.7, 0.3), (0.72, 0), (0.15, 0.85)])

Pair = tuple[int, int]


def touching(labels: Array) -> set[Pair]:
    """The ids of the objects that share a face, the lower first."""
    pairs: set[Pair] = set()
    for axis in range(labels.ndim):
        along = np.moveaxis(labels, axis, 0)
        first, second = along[:-1], along[1:]
        meets = (first != second) & (first != 0) & (second != 0)
        if meets.any():
            first, second = first[meets], second[meets]
            pairs.update(zip(np.minimum(first, second).tolist(), np.maximum(first, second).tolist(), strict=True))
    return pairs


def shades_of(classes: Mapping[int, int], pairs: Iterable[Pair]) -> dict[int, int]:
    """By id, the first of `SHADES` that is rarest among the earlier objects of its class that an object touches."""
    earlier, shades = defaultdict[int, set[int]](set), dict[int, int]()
    for lower, higher in pairs:
        if lower in classes and classes[lower] == classes.get(higher):
            earlier[higher].add(lower)
    for id in sorted(earlier):
        taken = [shades.get(other, 0) for other in earlier[id]]
        shades[id] = min(range(len(SHADES)), key=taken.count)
    return shades


def class_colours(
    plain: CyclicLabelColormap, known: Iterable[LabelClass], classes: Mapping[int, int], shades: Mapping[int, int]
) -> CyclicLabelColormap:
    """`classes` has the value of each id's class. The other ids keep their `plain` colours."""
    values, shade = np.zeros((2, 1 << max([255, *classes]).bit_length()), np.int64)
    values[list(classes)], shade[list(shades)] = list(classes.values()), list(shades.values())
    colours = plain.map(np.arange(len(values)).astype(np.uint16))
    for own in known:
        kept, white = SHADES[shade[values == own.value]].T[..., None]
        colours[values == own.value, :3] = np.minimum(kept * transform_color(own.colour)[0, :3] + white, 1)
    return CyclicLabelColormap(colors=colours)
