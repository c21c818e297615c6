"""Following labelled objects through time, or through the slices of a stack."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage as ndi

from ..energy import quantise
from ..grid import Array, Region, corners, enclosing, extent, region_around, whole_region
from ..learned.resample import resample
from ..monitor import Monitor
from ..native import in_parallel
from ..prompts import Box, Prompt, Seeds
from ..result import Result
from ..settings import Settings
from ..solvers import auto, several
from ..solvers.job import Fit, Job, Memo, refuse_above
from ..solvers.scene import size_of
from ..terms.marks import Marks
from ..terms.shape import deepest_voxel, signed_distance
from ..terms.volume import Volume
from .motion import carried, grown
from .movie import Movie

SLACK = 0.15  # of an object's size, around where it was and where it is expected
# The expected mask is worth this many nats, from this share of the object's size inside or outside its outline.
SHAPE_NATS, SHAPE_DEPTH = 0.7, 0.15
SHAPE_CELLS = 64  # along an axis, on which that depth is measured
# An object has vanished once it keeps less than this share of its salience, unless what is left is clear by itself.
LEAST_SALIENCE_SHARE, CLEAR_SALIENCE = 0.2, 3.0
SALIENCE_SAMPLES = 24  # along an axis of an object


class Step(NamedTuple):
    """One frame that was followed.

    Attributes:
        doubt: from 0 to 1, how far the least predictable object ended from where it was expected; 1 if one vanished.
        result: the certificate of the cut, in which objects are numbered in the order of their ids. None if there were
            no objects left to cut.
    """

    frame: int
    labels: Array
    doubt: float
    result: Result | None


def propagate(
    frames: Any,
    labels: ArrayLike | Mapping[int, ArrayLike],
    spacing: ArrayLike | None = None,
    channel_axis: int | None = None,
    *,
    direction: str = "both",
    monitor: Monitor | None = None,
) -> Array:
    """Carry labelled objects through time, or through the slices of a stack. Divisions are for `track`.

    Args:
        frames: 2D or 3D images, time first. They may be lazy.
        labels: those of frame 0, in its spatial shape, or a mapping from frames to labels.
        spacing, channel_axis: of a frame.
        direction: see `follow`.
        monitor: hears of the progress, and can cancel.

    Returns:
        The labels of all frames, (frames, *shape). Objects keep their ids and never overlap.

    Example:
        >>> tracked = gs.propagate(frames, labels)
    """
    movie = Movie(frames, labels, spacing, channel_axis)
    known = {frame: movie.labels(frame) for frame in movie.given}
    whole = np.zeros((len(frames), *movie.shape), np.result_type(*known.values()))
    for frame, given in known.items():
        whole[frame] = given
    for step in follow(frames, known, spacing, channel_axis, direction=direction, monitor=monitor):
        whole[step.frame] = step.labels
    return whole


def follow(
    frames: Any,
    labels: ArrayLike | Mapping[int, ArrayLike],
    spacing: ArrayLike | None = None,
    channel_axis: int | None = None,
    *,
    direction: str = "both",
    monitor: Monitor | None = None,
) -> Iterator[Step]:
    """As `propagate`, a frame at a time. Objects keep their ids and never overlap, and one that vanishes ends.

    Args:
        frames, labels, spacing, channel_axis, monitor: as for `propagate`.
        direction: "both" goes forwards from each given frame, then backwards from the first. "forwards" and
            "backwards" go only that way from each given frame.

    Yields:
        A `Step` for each frame whose labels are not given, with its `labels`, `doubt` and certificate.

    Example:
        >>> doubtful = [step.frame for step in gs.follow(frames, labels) if step.doubt > 0.5]
    """
    movie, monitor = Movie(frames, labels, spacing, channel_axis), monitor or Monitor()
    order = [(source, frame) for run in movie.runs(direction) for source, frame in pairwise(run)]
    order = [(source, frame) for source, frame in order if frame not in movie.given]
    for done, (source, frame) in enumerate(order):
        monitor.report(f"Frame {frame}", done / len(order))
        if source in movie.given:
            last = movie.labels(source)
        step = advance(frame, last, movie[source], movie[frame], monitor.silent())
        last = step.labels
        yield step


def advance(frame: int, labels: Array, before: Volume, after: Volume, monitor: Monitor) -> Step:
    """The objects that `labels` marks in `before`, cut out of `after`."""
    whole = whole_region(after.shape)
    refuse_above(4 * Settings.max_megavoxels, whole, "crop the frames, or use a coarser level")
    ids = np.union1d(np.zeros(1, labels.dtype), labels[labels != 0])
    if len(ids) == 1:
        return Step(frame, labels, 0.0, None)
    numbers = np.searchsorted(ids, labels).astype(np.int32)
    homes = ndi.find_objects(numbers)
    old, new = before.patch(whole).pixels, after.patch(whole).pixels
    old_grey, new_grey = old.mean(axis=0), new.mean(axis=0)
    shifted = carried(numbers, homes, old_grey, new_grey, after.spacing)
    expected = grown(shifted, numbers, old_grey, new_grey)
    prompts = _prompts(expected, homes)
    if not prompts:
        return Step(frame, np.zeros_like(labels), 1.0, None)
    job = Job(after, Marks(prompts, after.shape), Settings(), monitor, Memo())
    result = several.solve(job, lambda own: _fit(own, expected), is_interactive=False)
    found = result.labels * _persists(numbers, result.labels, old, new, homes)[result.labels]
    overlap, *sizes = (
        np.bincount(n[n != 0], minlength=len(ids))[1:] for n in (found[found == shifted], found, shifted)
    )
    return Step(frame, ids[found], float(1 - (2 * overlap / np.maximum(np.add(*sizes), 1)).min()), result)


def _prompts(expected: Array, homes: list[Region]) -> list[Prompt]:
    prompts: list[Prompt] = []
    for number, place in enumerate(ndi.find_objects(expected), 1):
        if place is not None:
            box = enclosing([place, homes[number - 1]])
            prompts.append(
                Box(*corners(region_around(*corners(box), SLACK * np.array(extent(box)), expected.shape)), number)
            )
            prompts.append(Seeds([deepest_voxel(expected[place] == number) + corners(place)[0]], number))
    return prompts


def _fit(job: Job, expected: Array) -> Fit:
    """The default method's energy, drawn towards the expected mask, without which errors would feed on themselves."""
    number = expected[tuple(job.marks.object_seeds[0])]
    region, energy, scope = auto.fit_near(job, lambda crop: expected[crop] == number)
    size, spacing = extent(region), job.volume.spacing
    grid = np.minimum(size, SHAPE_CELLS).tolist()
    depth = signed_distance(resample(expected[region] == number, grid) > 0.5, spacing * size / grid)
    depth = resample(depth / (SHAPE_DEPTH * size_of(job.marks.bounds, spacing)), size)
    return Fit(region, replace(energy, unary=energy.unary + quantise(SHAPE_NATS * depth.clip(-1, 1))), scope)


def _persists(numbers: Array, found: Array, old: Array, new: Array, homes: list[Region]) -> Array:
    """For each object's number, whether what was found still stands out from the background."""
    was, now = in_parallel(
        lambda frame: np.concatenate([frame, [ndi.gaussian_gradient_magnitude(frame.mean(axis=0), 1)]]), (old, new)
    )
    persists = np.zeros(len(homes) + 1, bool)
    for number, home in enumerate(homes, 1):
        around = zip(region_around(*corners(home), extent(home), numbers.shape), extent(home), strict=True)
        near = tuple(slice(span.start, span.stop, 1 + size // SALIENCE_SAMPLES) for span, size in around)
        if (found[near] == number).any():
            earlier, later = (
                _salience(was[:, *near], numbers[near], number),
                _salience(now[:, *near], found[near], number),
            )
            persists[number] = later >= min(LEAST_SALIENCE_SHARE * earlier, CLEAR_SALIENCE)
    return persists


def _salience(features: Array, numbers: Array, number: int) -> float:
    """How far an object's intensity or texture lies from the background's, in the background's own spread."""
    background = features[:, numbers == 0]
    if not background.size:
        return 0.0
    level = np.median(background, axis=1)
    spread = np.median(np.abs(background - level[:, None]), axis=1) + 1e-3
    return float((np.abs(np.median(features[:, numbers == number], axis=1) - level) / spread).max())
