"""Find more like this: likely places are segmented as if clicked and then boxed, and ranked by their likeness."""

import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi

from ..grid import Array, Region, corners, extent, region_around, within
from ..learned.search import sight_seeded
from ..native import in_parallel
from ..prompts import Box, Occupied, Prompt, Seeds
from ..result import Result
from ..solvers.job import Job, Memo
from ..solvers.scene import size_of
from ..terms.bins import colour_axes
from ..terms.marks import Marks
from .likeness import Place, places_like

CELLS = 10  # across the example, in the thinned copy that is searched
MAX_CELLS, MAX_PLACES = 2 * 10**6, 1000
LEAST_CORRELATION, LEAST_LIKENESS = 0.35, 0.3
VIEW, SLACK = 1.0, 0.1  # around a place and around the object seen there, in their sizes
# A match is this many times larger or smaller, or longer for its width, when that halves its likeness.
SIZE_RATIO, ELONGATION_RATIO = 2.2, 2.5
MOST_OVERLAP = 0.3  # of a match, with better ones


class Match(NamedTuple):
    """An object like the example. `prompts`, with the other objects as `Occupied`, give `result` again.

    `likeness` is from 0 to 1.
    """

    prompts: list[Prompt]
    result: Result
    likeness: float


def find(job: Job, solve: Callable[[Job], Result]) -> list[Match]:
    """The job's first fence is the example's outline. The best come first, and none lies mostly on another."""
    home, shape = job.marks.fences[0]
    assert shape is not None
    others = [prompt for prompt in job.marks.prompts if isinstance(prompt, Occupied)]
    places, example, done = _places(job, home, shape), _form(shape, job.volume.spacing), []

    def match(place: Place) -> Match | None:
        done.append(place)
        job.monitor.report("Cutting each likely object", len(done) / len(places))
        prompts = _prompts(job, place)
        marks = Marks([*prompts, *others], job.volume.shape)
        result = solve(replace(job, marks=marks, monitor=job.monitor.silent(), memo=Memo()))
        ratios = (_form(result.region_labels != 0, job.volume.spacing) - example) / np.log(
            [SIZE_RATIO, ELONGATION_RATIO]
        )
        likeness = min(1, place.correlation) * 0.5 ** float(ratios @ ratios)
        return Match(prompts, result, likeness) if likeness >= LEAST_LIKENESS else None

    matches = sorted(filter(None, in_parallel(match, places)), key=lambda found: -found.likeness)
    return _apart(matches, [(home, shape)])


def _places(job: Job, home: Region, shape: Array) -> list[Place]:
    """In voxels of the image. A very large one is searched around the example."""
    volume = job.volume
    steps = np.maximum(size_of(home, volume.spacing) / CELLS / volume.spacing, 1).astype(int)
    steps = np.minimum(steps, np.maximum(np.array(extent(home)) // 3, 1))
    middle, reach = np.mean(corners(home), axis=0), np.array(volume.shape, float)
    while math.prod(extent(region := region_around(middle, middle, reach, volume.shape))) > MAX_CELLS * steps.prod():
        reach[(reach / extent(home)).argmax()] *= 0.9
    # Up to three voxels are read along a cell's side, to average the noise.
    strides, first = -(-steps // 3), corners(region)[0]
    cell = np.maximum(steps // strides, 1)
    pixels = volume.patch(tuple(slice(s.start, s.stop, int(n)) for s, n in zip(region, strides, strict=True))).pixels
    pixels = ndi.uniform_filter(colour_axes(pixels), (1, *cell))[:, *(slice(None, None, n) for n in cell)]
    steps, example = strides * cell, np.zeros(pixels.shape[1:], bool)
    cells = np.rint((np.argwhere(shape) + corners(home)[0] - first) / steps).astype(int)
    counts = np.bincount(np.ravel_multi_index(tuple(cells.T), example.shape, mode="clip"), minlength=example.size)
    example.ravel()[counts >= counts.max() / 2] = True
    found = places_like(pixels, example, volume.spacing * steps / steps.min(), LEAST_CORRELATION, job.monitor)
    places = (Place(first + p.centre * steps, p.size * steps, p.correlation) for p in found if not example[*p.centre])
    is_free = (
        p for p in places if not job.marks.occupied(region_around(p.centre, p.centre + 1, 0, volume.shape)).any()
    )
    return list(itertools.islice(is_free, MAX_PLACES))


def _prompts(job: Job, place: Place) -> list[Prompt]:
    """A box around what the network sees at the place, and a seed there."""
    shape, seed = job.volume.shape, Seeds([place.centre])
    reach = VIEW * (place.size * job.volume.spacing).max() / job.volume.spacing + 1
    start, stop = sight_seeded(job.volume, region_around(place.centre, place.centre + 1, reach, shape), [seed]).bounds()
    return [Box(*corners(region_around(start, stop, SLACK * (stop - start), shape))), seed]


def _form(mask: Array, spacing: Array) -> Array:
    """The logarithms of a mask's size, and of how much longer than wide it is."""
    voxels = np.argwhere(mask) * spacing
    variances = np.linalg.eigvalsh(np.cov(voxels.T, bias=True) + np.diag(spacing**2 / 12))
    return np.log([len(voxels) ** (1 / mask.ndim), math.sqrt(variances[-1] / variances[0])])


def _apart(matches: list[Match], taken: list[tuple[Region, Array]]) -> list[Match]:
    kept, bounds = [], [corners(region) for region, _ in taken]
    for match in matches:
        region, mask = match.result.region, match.result.region_labels != 0
        (start, stop), (starts, stops) = corners(region), np.stack(bounds, axis=1)
        near = (taken[index] for index in np.flatnonzero(((starts < stop) & (stops > start)).all(axis=1)))
        shared = sum(
            np.count_nonzero(mask[within(other, region)] & held[within(region, other)]) for other, held in near
        )
        if shared <= MOST_OVERLAP * np.count_nonzero(mask):
            kept.append(match)
            taken.append((region, mask))
            bounds.append((start, stop))
    return kept
