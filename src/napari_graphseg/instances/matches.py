"""Objects like one example, each with the prompts that mark it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from ..grid import Array, Region, corners, extent, region_around, within
from ..monitor import Monitor
from ..prompts import Box, Prompt, Seeds
from ..result import Result
from ..terms.marks import Marks
from ..terms.shape import deepest_voxel
from ..terms.volume import Volume
from . import features
from .finder import found_in
from .kind import contrast_of, describe_kind
from .search import search

MOST_CELLS, MOST_VOXELS = 2**22, 2**26  # of a larger image, only the part around the example is searched
LEAST_LIKENESS = 0.3
SIZE_RATIO = 2.2  # being this many times wider or narrower than the example halves the likeness
CLEAR = 1.0  # standard deviations by which an object is clearly brighter or darker than its surroundings
SLACK = 0.1  # of a match's box, in its size


@dataclass(frozen=True, eq=False)
class Match:
    """An object like the example, with a `likeness` from 0 to 1, and the box and seed that mark it."""

    prompts: list[Prompt]
    likeness: float
    solve: Callable[[], Result] = field(repr=False)

    @cached_property
    def result(self) -> Result:
        """Of `prompts`, with the objects that were given as occupied. It is solved on first use."""
        return self.solve()


def find_matches(
    volume: Volume, marks: Marks, solve: Callable[[list[Prompt]], Result], monitor: Monitor
) -> list[Match]:
    """The first ROI of `marks` is the example's outline. The likest come first."""
    home, outline = marks.rois[0]
    assert outline is not None
    kind = describe_kind([(volume, [(home, outline)])])[0]
    region = _around(home, volume.shape, features.zoom_for(kind.radius, volume.spacing))
    taken = marks.occupied(region)
    taken[within(home, region)] |= outline
    found, matches = search(volume, region, contrast_of(volume), kind, monitor, taken), []
    shade = _shade(volume, home, outline)
    for own in filter(None, (found_in(found, node) for node in found.cheapest()[0])):
        low, high = corners(own.region)
        free = own.mask & ~taken[within(own.region, region)]
        unlikeness = (math.log(own.mask.sum() / outline.sum(), SIZE_RATIO) / volume.ndim) ** 2
        likeness = own.probability * 0.5**unlikeness
        if free.any() and likeness >= LEAST_LIKENESS and shade * _shade(volume, own.region, own.mask) >= 0:
            box = Box(*corners(region_around(low, high, SLACK * (high - low), volume.shape)))
            prompts: list[Prompt] = [box, Seeds([low + deepest_voxel(free)])]
            matches.append(Match(prompts, float(likeness), partial(solve, prompts)))
    return sorted(matches, key=lambda match: -match.likeness)


def _shade(volume: Volume, bounds: Region, mask: Array) -> int:
    """1 for an object that is clearly brighter than its surroundings, -1 for a darker, and otherwise 0."""
    region = region_around(*corners(bounds), np.divide(extent(bounds), 4), volume.shape)
    grey, inside = volume.patch(region).pixels.mean(axis=0), np.zeros(extent(region), bool)
    inside[within(bounds, region)] = mask
    step = 0 if inside.all() else grey[inside].mean() - grey[~inside].mean()
    return int(np.sign(step)) if abs(step) > CLEAR * grey.std() else 0


def _around(home: Region, shape: tuple[int, ...], zoom: Array) -> Region:
    most, reach = min(MOST_CELLS / zoom.prod(), MOST_VOXELS), np.array(shape, float)
    while math.prod(extent(region := region_around(*corners(home), reach, shape))) > most and reach.any():
        axis = (reach * zoom).argmax()
        reach[axis] = math.floor(0.9 * reach[axis])
    return region
