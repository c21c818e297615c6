"""When a class learns, and from which images: the project's own, and the latest others of its folder."""

import itertools
import math
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from ...errors import InputError
from ...grid import corners
from ...monitor import Monitor
from ..cases import case_of
from . import places
from .examples import Seen, examples_from, seen_objects
from .models import Learned, StoredModel
from .project import Project

LEAST_OBJECTS = 3
# By how much the examples' weight must grow before a class learns again. A project keeps each model that it has
# solved with, so from then on it waits longer.
GROWTH, GROWTH_ONCE_USED = 1.25, 2.0
MOST_IMAGES, MOST_VOXELS = 8, 2**28  # Of the other images that are read.
MOST_AUTOSAVES = 16


class Carried(NamedTuple):
    """What was learned on the image before, whose project may have had nothing to save."""

    image: Path | None
    learned: Learned


class _Source(NamedTuple):
    project: Project
    value: int
    seen: list[Seen]

    @property
    def weight(self) -> float:
        return sum(own.weight for own in self.seen) + sum(count for _, _, count in self.project.rejections(self.value))


class Survey:
    """What one class has to learn from. It only reads, so with a snapshot it may work on any thread.

    Attributes:
        learned: the project's own, or that of another image if that is further on.
    """

    def __init__(self, project: Project, value: int, monitor: Monitor, carried: Carried | None = None) -> None:
        self._project, self._value, self._monitor, self._open = project, value, monitor, ExitStack()
        files, saved = _folder_of(project)
        self._others = list(itertools.islice(self._earlier(files, saved), MOST_IMAGES))
        known = [other.learned(own) for other, own in self._others]
        if carried is not None and (carried.image == project.image.path or carried.image in files):
            known.append(carried.learned)
        own = project.learned(value)
        self.learned = max([own, *known], key=lambda one: (one.generation, one.weight))
        if self.learned is not own:
            first_id = own.first_id if own.generation == self.learned.generation else project.next_id
            self.learned = replace(self.learned, own_weight=0, first_id=first_id)
        self._sources: list[_Source] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    @property
    def sources(self) -> list[_Source]:
        """This project comes first."""
        if not self._sources:
            alike = [(p, v) for p, v in self._others if p.learned(v).generation == self.learned.generation]
            firsts = [self.learned.first_id, *(project.learned(value).first_id for project, value in alike)]
            pairs = zip([(self._project, self._value), *alike], firsts, strict=True)
            self._sources = [_Source(*pair, seen_objects(*pair, self._monitor, first)) for pair, first in pairs]
        return self._sources

    def is_due(self) -> bool:
        """Whether the examples have grown enough, or many were taken back, or this image needs a model of its own."""
        if (learned := self.learned).is_given:
            return False
        here, growth = self.sources[0], GROWTH_ONCE_USED if self._project.holds_models else GROWTH
        if here.weight < learned.own_weight / 2:
            return True
        if sum(len(source.seen) for source in self.sources) < LEAST_OBJECTS:
            return False
        if sum(source.weight for source in self.sources) >= growth * learned.weight:
            return True
        return len(here.seen) >= LEAST_OBJECTS and here.weight >= growth * learned.own_weight and not self.suits()

    def is_needed_to_find(self) -> bool:
        """Whether finding all should wait for learning: only if there is no model of this image or one like it."""
        return self.is_due() and not (self.learned.model and (self.learned.own_weight or self.suits()))

    def learn(self) -> None:
        """Bring `learned` up to date with all the examples."""
        from ...learning import learn  # Loads numba.

        examples, counts, voxels = [], [], 0
        for source in self.sources:
            if source.weight and voxels <= MOST_VOXELS:
                self._monitor.check()
                with suppress(InputError):  # Another project's image may have gone, or changed.
                    if source.project is self._project or source.project.is_of(source.project.case.image):
                        examples += examples_from(*source)
                        counts.append(len(source.seen))
                voxels += math.prod(source.project.image.shape) if source.project is not self._project else 0
        model = StoredModel.of(learn(examples, monitor=self._monitor)) if sum(counts) >= LEAST_OBJECTS else None
        self.learned = replace(
            self.learned,
            model=model,
            objects=sum(counts),
            images=int(np.count_nonzero(counts)),
            weight=sum(source.weight for source in self.sources),
            own_weight=self.sources[0].weight,
            is_given=False,
        )

    def suits(self) -> bool:
        """Whether the model would be used on this image: at one of its latest examples, or else anywhere on a grid."""
        if (stored := self.learned.model) is None or not stored.tasks:
            return False
        info = self._project.image
        spots = [(own.frame, sum(corners(own.mask.region)) // 2) for own in self.sources[0].seen[-LEAST_OBJECTS:]]
        grid = itertools.product(*(np.arange(1, 4) * size // 4 for size in info.shape))
        for frame, voxel in spots or [((0,) * len(info.frames), np.array(voxel)) for voxel in grid]:
            self._monitor.check()
            pixels, spacing, channel_axis = self._project.case.pixels(frame)
            if stored.model.suits(pixels, voxel, spacing, channel_axis):
                return True
        return False

    def _earlier(self, files: set[Path], saved: list[Path]) -> Iterator[tuple[Project, int]]:
        """The latest project of each other image of the folder, with the value that the class has there."""
        project, left = self._project, files - {self._project.image.path}
        name = next((own.name for own in project.classes if own.value == self._value), None)
        times = {}
        with suppress(OSError):  # A file may go at any moment.
            for path in [*saved, *places.autosaves()[:MOST_AUTOSAVES]] if left else ():
                times[path] = path.stat().st_mtime_ns
        for path in sorted(times, key=lambda path: -times[path])[: MOST_IMAGES + MOST_AUTOSAVES]:
            with suppress(InputError):
                other = self._open.enter_context(Project(path))
                if other.image.path in left:
                    left.remove(other.image.path)
                    yield other, other.find_class(name)


def _folder_of(project: Project) -> tuple[set[Path], list[Path]]:
    """The files of the cases in the image's folder, and the projects that were made beside them."""
    with suppress(InputError):
        if project.image.path is not None:
            cases = case_of(project.image.path)[1]
            files = {file for case in cases for file in case.files}
            return files, [path for case in cases for path in map(places.beside, case.files) if path == case.project]
    return set(), []
