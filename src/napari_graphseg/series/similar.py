"""Find more like this: the network looks at each likely place, and what it sees there is compared with the example."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi

from ..grid import Array, Region, corners, extent, region_around
from ..learned.search import Sighting, sight_seeded
from ..monitor import Monitor
from ..native import in_parallel
from ..prompts import Box, Occupied, Prompt, Seeds
from ..result import Result
from ..solvers.job import Job, Memo
from ..solvers.scene import size_of
from ..terms.bins import colour_axes
from ..terms.marks import Marks
from .likeness import Place, places_like

CELLS = 10  # across the example, in the downsampled copy that is searched
MAX_CELLS, MAX_PLACES = 2 * 10**6, 1000
LEAST_LIKENESS = 0.45
VIEW, SLACK = 1.0, 0.1  # around a place and around the object seen there, in their sizes
SIZE_RATIO = 2.2  # being this many times wider or narrower than the example halves the likeness
MOST_OVERLAP = 0.3  # of a match, with better ones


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


class _Copy(NamedTuple):
    """A downsampled copy of the image. Its first cell lies at the voxel `first`, and its cells are `steps` apart."""

    pixels: Array
    first: Array
    steps: Array

    def cells(self, voxels: Array) -> Array:
        cells: Array = np.rint((voxels - self.first) / self.steps).astype(int)
        return cells.clip(0, np.subtract(self.pixels.shape[1:], 1))


def find(job: Job, solve: Callable[[Job], Result]) -> list[Match]:
    """The job's first ROI is the example's outline. The best come first, and none lies mostly on another."""
    (home, outline), volume = job.marks.fences[0], job.volume
    assert outline is not None
    copy, example = _downsampled(job, home), Sighting(home, outline, 1.0)
    near, mask = _laid_on(copy, example)
    taken = np.zeros(copy.pixels.shape[1:], bool)
    taken[near] = mask
    places, done = _places(job, copy, taken), itertools.count(1)

    def look(place: Place) -> tuple[float, Array, Sighting]:
        job.monitor.report("Looking at each place", next(done) / len(places))
        reach = VIEW * (place.size * volume.spacing).max() / volume.spacing + 1
        region = region_around(place.centre, place.centre + 1, reach, volume.shape)
        seen = sight_seeded(volume, region, [Seeds(place.centre)])
        unlikeness = math.log(_size(seen) / _size(example), SIZE_RATIO) ** 2
        return math.sqrt(min(1, place.correlation) * seen.confidence) * 0.5**unlikeness, place.centre, seen

    matches = []
    for likeness, centre, seen in sorted(in_parallel(look, places), key=lambda found: -found[0]):
        near, mask = _laid_on(copy, seen)
        if likeness >= LEAST_LIKENESS and taken[near][mask].mean() <= MOST_OVERLAP:
            taken[near] |= mask
            start, stop = seen.bounds()
            box = Box(*corners(region_around(start, stop, SLACK * (stop - start), volume.shape)))
            prompts: list[Prompt] = [box, Seeds(centre)]
            matches.append(Match(prompts, likeness, partial(_solved, job, prompts, solve)))
    return matches


def _solved(job: Job, prompts: list[Prompt], solve: Callable[[Job], Result]) -> Result:
    marks = Marks([*prompts, *(p for p in job.marks.prompts if isinstance(p, Occupied))], job.volume.shape)
    return solve(replace(job, marks=marks, monitor=Monitor(), memo=Memo()))


def _size(seen: Sighting) -> float:
    return float((seen.cells.mean() * math.prod(extent(seen.region))) ** (1 / seen.cells.ndim))


def _downsampled(job: Job, home: Region) -> _Copy:
    """Of a very large image, only the part around the example."""
    volume = job.volume
    steps = np.minimum(size_of(home, volume.spacing) / CELLS / volume.spacing, np.divide(extent(home), 3))
    steps = np.maximum(steps, 1).astype(int)
    middle, reach = np.mean(corners(home), axis=0), np.array(volume.shape, float)
    while math.prod(extent(region := region_around(middle, middle, reach, volume.shape))) > MAX_CELLS * steps.prod():
        reach[(reach / extent(home)).argmax()] *= 0.9
    # Up to two voxels are read along a cell's side, to average the noise.
    strides = -(-steps // 2)
    cell = steps // strides
    job.monitor.report("Reading the image")
    pixels = volume.patch(tuple(slice(s.start, s.stop, int(n)) for s, n in zip(region, strides, strict=True))).pixels
    pixels = ndi.uniform_filter(colour_axes(pixels), (1, *cell))[:, *(slice(None, None, n) for n in cell)]
    return _Copy(pixels, corners(region)[0], strides * cell)


def _places(job: Job, copy: _Copy, example: Array) -> list[Place]:
    """In voxels of the image, less those on the example or on other objects."""
    spacing, places = job.volume.spacing * copy.steps, []
    for cell, size, correlation in places_like(copy.pixels, example, spacing / spacing.min(), job.monitor):
        voxel = copy.first + cell * copy.steps
        if not (example[*cell] or job.marks.occupied(region_around(voxel, voxel + 1, 0, job.volume.shape)).any()):
            places.append(Place(voxel, size * copy.steps, correlation))
        if len(places) == MAX_PLACES:
            break
    return places


def _laid_on(copy: _Copy, seen: Sighting) -> tuple[Region, Array]:
    """The copy's cells around an object, and its mask there, which is never empty."""
    first, last = copy.cells(seen.bounds())
    near = region_around(first, last + 1, 1, copy.pixels.shape[1:])
    scale = np.divide(seen.cells.shape, extent(seen.region))
    offset = (copy.first + corners(near)[0] * copy.steps + 0.5 - corners(seen.region)[0]) * scale - 0.5
    mask = ndi.affine_transform(
        seen.cells, np.diag(copy.steps * scale), offset, extent(near), order=0, mode="grid-constant"
    )
    if not mask.any():
        mask[*(first + last) // 2 - corners(near)[0]] = True
    return near, mask
