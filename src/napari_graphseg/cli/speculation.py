"""Solving the objects of one image side by side, to the same masks as one after another.

An object depends on the earlier ones only where it looked for them. Each is sent off with the objects known so far
near it. When its turn comes and those places have changed, it is solved again.
"""

import itertools
import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ..grid import Region, extent, region_around
from ..io.project import Project
from ..io.project.excerpts import Excerpt, ranges_of
from .solving import Attempt, frame_of, solve
from .source import Source
from .tasks import Task, bounds_of

LEAST_REACH = 64  # voxels around the prompts
LARGEST_GUESS = 2**25  # voxels


def attempts(
    client: Any, source: Source, project: Project, tasks: Sequence[Task], window: Callable[[], int]
) -> Iterator[Attempt]:
    """One for each task in turn, which must be kept before the next is asked for. `window` says how many may run."""
    shape = project.image.shape

    def submit(task: Task, regions: list[Region]) -> tuple[Excerpt, Any]:
        labels = project.labels(frame_of(task, project))
        crops = {ranges_of(region, shape): crop for region in regions if (crop := labels[region] != 0).any()}
        guess = Excerpt(shape, "bool", crops)
        return guess, client.submit(solve, source, task, guess, pure=False)

    waiting, running = iter(tasks), deque[tuple[Excerpt, Any]]()
    for task in tasks:
        running += (submit(t, _near(t, shape)) for t in itertools.islice(waiting, max(0, window() - len(running))))
        (guess, future), regions = running.popleft(), _near(task, shape)
        labels = project.labels(frame_of(task, project))
        while True:
            attempt: Attempt = future.result()
            read = list({ranges_of(region, shape): region for region in attempt.read}.values())
            if all(np.array_equal(guess[region], labels[region] != 0) for region in read):
                break
            regions += read
            guess, future = submit(task, regions)
        yield attempt


def _near(task: Task, shape: tuple[int, ...]) -> list[Region]:
    if (bounds := bounds_of(task.parts)) is None or bounds.shape[1] != len(shape):
        return []
    region = region_around(bounds[0], bounds[1] + 1, np.maximum(bounds[1] - bounds[0], LEAST_REACH), shape)
    return [region] if math.prod(extent(region)) <= LARGEST_GUESS else []
