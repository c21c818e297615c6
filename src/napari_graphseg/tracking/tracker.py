"""Tracking cells through time."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..grid import whole_region
from ..learning.examples import Example
from ..learning.kinds import kind_for
from ..learning.model import Model
from ..monitor import Monitor
from ..series.movie import Movie
from ..settings import Settings
from ..solvers.job import refuse_above
from .cells import Candidates, Detector
from .lineage import Corrections, TrackedFrame, Tracks
from .linker import Linker, Names
from .rules import Rules

HIGHEST_ID = 2**30


def track(
    frames: Any,
    labels: ArrayLike | Mapping[int, ArrayLike],
    spacing: ArrayLike | None = None,
    channel_axis: int | None = None,
    *,
    corrections: Corrections | None = None,
    previous: Any = None,
    only_given: bool = False,
    direction: str = "both",
    first_id: int = 1,
    model: Model | None = None,
    monitor: Monitor | None = None,
) -> Tracks:
    """Find the cells of every frame, and link them through moves, divisions, entries, exits and short gaps.

    Args:
        frames: 2D or 3D images, time first. They may be lazy.
        labels: those of frame 0, or a mapping from frames to labels. 0 is unlabelled, not background. Given objects are
            kept as they are, and one id on two frames is one cell, which neither divides nor ends between them.
        spacing, channel_axis: of a frame.
        corrections: divisions and ends that are known, and what is not a cell.
        previous: the labels of an earlier run, by frame. Cells keep their ids from it, and close calls their outcome.
        only_given: report only the given cells and their descendants. Backwards, a cell then stops at its birth.
        direction: "forwards" from the first given frame, "backwards" from the last, or "both" from the first.
        first_id: the least id for a new cell.
        model: from `learn`. With none, the cells' look is learned from the given frame that has the most.
        monitor: hears of the progress, and can cancel.

    Returns:
        The `labels` of all frames, the `parents` of daughters, the `links` with their probabilities, and the `gap`.

    Example:
        >>> tracks = gs.track(frames, first_labels)
        >>> least_certain = min(tracks.links, key=lambda link: link.probability)
    """
    whole, links, gaps = None, [], np.zeros(len(frames))
    for step in track_frames(
        frames,
        labels,
        spacing,
        channel_axis,
        corrections=corrections,
        previous=previous,
        only_given=only_given,
        direction=direction,
        first_id=first_id,
        model=model,
        monitor=monitor,
    ):
        if whole is None:
            whole = np.zeros((len(frames), *step.labels.shape), step.labels.dtype)
        whole[step.frame], gaps[step.frame] = step.labels, step.gap
        links += step.links
    assert whole is not None
    # A cell that was found before it was first given takes its given id throughout.
    pairs = [(link.source, link.cell) for link in links if link.event == "move" and link.source != link.cell]
    names = dict(pair[::-1] if direction == "backwards" else pair for pair in pairs)
    for frame in whole:
        for found, given in names.items():
            frame[frame == found] = given
    links = [
        link._replace(cell=names.get(link.cell, link.cell), source=names.get(link.source, link.source))
        for link in links
    ]
    return Tracks(whole, {link.cell: link.source for link in links if link.event == "division"}, links, gaps)


def track_frames(
    frames: Any,
    labels: ArrayLike | Mapping[int, ArrayLike],
    spacing: ArrayLike | None = None,
    channel_axis: int | None = None,
    *,
    corrections: Corrections | None = None,
    previous: Any = None,
    only_given: bool = False,
    direction: str = "both",
    first_id: int = 1,
    model: Model | None = None,
    monitor: Monitor | None = None,
) -> Iterator[TrackedFrame]:
    """As `track`, but yield each frame once it is finished, and hold only a few.

    A cell that is found before the frame in which it is first given has another id until then. The move that joins
    the two is the only kind whose `source` is not its `cell`.

    Args:
        frames, labels, spacing, channel_axis: as for `track`, and so are the keywords.

    Yields:
        A `TrackedFrame`: its number `frame`, its `labels`, the `links` to the frames before it, and the `gap`.

    Example:
        >>> for step in gs.track_frames(frames, labels):
        ...     print(step.frame, step.parents)
    """
    movie, monitor = Movie(frames, labels, spacing, channel_axis), monitor or Monitor()
    refuse_above(4 * Settings.max_megavoxels, whole_region(movie.shape), "crop the frames, or use a coarser level")
    runs, corrections = movie.runs(direction), corrections or Corrections()
    rules = Rules(movie.given, corrections, len(movie))
    rejected = corrections.rejected
    earlier = _frames_of(previous, len(movie))
    highest = max([first_id - 1, *rules.frames, *(int(np.max(previous[frame])) for frame in earlier)])
    if highest >= HIGHEST_ID:
        raise InputError(f"Ids must be below {HIGHEST_ID:,}, and one is {highest:,}. Renumber the labels.")
    richest = max(movie.given, key=lambda frame: len(movie.given[frame]))
    example = Example(frames[richest], movie.labels(richest), spacing, channel_axis)
    detector = Detector(kind_for(movie[richest], example, model, monitor), movie[richest], monitor.silent())
    opening: dict[int, Any] = {}  # all cells of the frame that both runs start from

    def detect(frame: int) -> Candidates:
        given, former = opening[frame] if frame in opening else movie.labels(frame), None
        if frame in earlier:
            former = movie.checked(previous[frame], f"The previous labels of frame {frame}")
        wrong = np.zeros((), bool)
        if frame in rejected:
            wrong = movie.checked(rejected[frame], f"The rejected voxels of frame {frame}")
        return detector(frame, movie[frame], given, wrong | (frame in opening), former)

    names, reported = Names(rules, highest + 1), set(rules.frames)
    done, total = 0, sum(map(len, runs)) - len(runs) + 1
    for run in runs[:1] + [run for run in runs[1:] if len(run) > 1]:
        for step in Linker(run, detect, rules, names, monitor.silent()):
            if step.frame in opening:
                continue
            if not opening:
                opening[step.frame] = step.labels.copy()
            done += 1
            monitor.report(f"Frame {step.frame}", done / total)
            yield _only(step, reported, run.step) if only_given else step


def _frames_of(previous: Any, length: int) -> set[int]:
    if isinstance(previous, Mapping):
        return set(previous)
    if previous is not None and len(previous) != length:
        raise InputError(f"previous has {len(previous)} frames, and the movie has {length}.")
    return set() if previous is None else set(range(length))


def _only(step: TrackedFrame, reported: set[int], way: int) -> TrackedFrame:
    """The `reported` cells alone. Their daughters join them."""
    if way > 0:
        reported.update(cell for cell, mother in step.parents.items() if mother in reported)
    links = []
    for link in step.links:
        if link.cell in reported:
            is_cut_off = link.source != 0 and link.source not in reported
            links.append(link._replace(event="start", source=0, source_frame=link.frame) if is_cut_off else link)
    return step._replace(labels=np.where(np.isin(step.labels, list(reported)), step.labels, 0), links=links)
