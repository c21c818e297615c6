"""When a class learns, and from which images: the project's own, and the latest others of its folder."""

import itertools
import math
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from ....errors import InputError
from ....grid import Array, corners
from ....monitor import Monitor
from ...cases import case_of
from .. import places
from ..project import Project
from ..records.image import Frame
from ..records.models import Learned, StoredModel
from .examples import Seen, examples_from, seen_objects

if TYPE_CHECKING:
    from ....terms.volume import Volume

LEAST_OBJECTS = 3
# By how much the examples' weight must grow before a class learns again. A project keeps each model that it has
# solved with, so from then on it waits longer.
GROWTH, GROWTH_ONCE_USED = 1.25, 2.0
MOST_IMAGES, MOST_VOXELS = 8, 2**28  # Of the other images that are read.
MOST_AUTOSAVES = 16
MOST_SPOTS = 8  # Of an image, at which it is compared with another.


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

    def spots(self) -> list[tuple[Frame, Array]]:
        """The middles of the latest examples."""
        return [(own.frame, np.add(*corners(own.mask.region)) // 2) for own in self.seen[-MOST_SPOTS:]]


class Survey:
    """What one class has to learn from. It only reads, so with a snapshot it may work on any thread.

    Attributes:
        learned: the project's own, or else that of the image before.
    """

    def __init__(self, project: Project, value: int, monitor: Monitor, carried: Carried | None = None) -> None:
        self._project, self._value, self._monitor, self._open = project, value, monitor, ExitStack()
        files, saved = _folder_of(project)
        self._others = list(itertools.islice(self._earlier(files, saved), MOST_IMAGES))
        known = [other.learned(own) for other, own in self._others]
        if carried is not None and (carried.image == project.image.path or carried.image in files):
            known.insert(0, carried.learned)
        own = project.learned(value)
        self.learned = max([own, *known], key=lambda one: (one.generation, one.model is not None))
        self._is_inherited = self.learned is not own
        if self._is_inherited:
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
        if self._is_taken_back():
            return True
        if sum(len(source.seen) for source in self.sources) < LEAST_OBJECTS:
            return False
        if sum(source.weight for source in self.sources) >= growth * learned.weight:
            return True
        has_grown_here = len(here.seen) >= LEAST_OBJECTS and here.weight >= growth * learned.own_weight
        return (has_grown_here or self._is_inherited) and not self.suits()

    def is_needed_to_find(self) -> bool:
        """Whether finding all should wait for learning: only if there is no model of this image or one like it."""
        return self.is_due() and not (self.learned.model and (self.learned.own_weight or self.suits()))

    def learn(self) -> None:
        """Bring `learned` up to date with the examples in this image and those like it, if they are enough."""
        from ....learning import learn  # Loads numba.

        learned, sources = self.learned, [self.sources[0], *self._alike()]
        if sum(counts := [len(source.seen) for source in sources]) >= LEAST_OBJECTS:
            examples = [example for source in sources for example in examples_from(*source)]
            model = StoredModel.of(learn(examples, monitor=self._monitor))
            learned = replace(learned, model=model, objects=sum(counts), images=int(np.count_nonzero(counts)))
        elif self._is_taken_back():
            learned = replace(learned, model=None, objects=0, images=0)
        self.learned = replace(learned, weight=sum(own.weight for own in self.sources), own_weight=sources[0].weight)
        self._is_inherited = False

    def suits(self) -> bool:
        """Whether this image is like the model's examples, so that it is used here."""
        if (stored := self.learned.model) is None:
            return False
        volume = _volume(self._project, (0,) * len(self._project.image.frames))
        parts = [part for part in stored.model.parts if (part.ndim, part.channels) == (volume.ndim, volume.channels)]
        return any(self._is_like(part.arrays["textures"]) for part in parts if "textures" in part.arrays)

    def _is_taken_back(self) -> bool:
        return self.sources[0].weight < self.learned.own_weight / 2

    def _alike(self) -> Iterator[_Source]:
        """Another kind of image in the folder would blur the objects' size and appearance."""
        voxels = 0
        for source in self.sources[1:]:
            project = source.project
            if source.seen and voxels <= MOST_VOXELS and len(project.image.shape) == len(self._project.image.shape):
                voxels += math.prod(project.image.shape)
                with suppress(InputError):  # Its image may have gone, or changed.
                    if project.is_of(project.case.image) and self._is_like(self._textures(project, source.spots())):
                        yield source

    def _is_like(self, textures: Array) -> bool:
        from ....learning.likeness import is_like  # Loads numba.

        return any(is_like(textures, own) for own in self._own_textures)

    @cached_property
    def _own_textures(self) -> Array:
        """At the latest examples, and on a grid."""
        info = self._project.image
        grid = itertools.product(*((np.array([0.2, 0.5, 0.8]) * size).astype(int) for size in info.shape))
        spots = [((0,) * len(info.frames), np.array(voxel)) for voxel in grid]
        return self._textures(self._project, [*self.sources[0].spots(), *spots])

    def _textures(self, project: Project, spots: list[tuple[Frame, Array]]) -> Array:
        from ....learning.likeness import texture  # Loads numba.

        textures = []
        for frame, voxel in spots:
            self._monitor.report("Comparing the images")
            textures.append(texture(_volume(project, frame), voxel))
        return np.array(textures)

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


def _volume(project: Project, frame: Frame) -> "Volume":
    from ....terms.volume import Volume  # Slow to import.

    return Volume(*project.case.pixels(frame))


def _folder_of(project: Project) -> tuple[set[Path], list[Path]]:
    """The files of the cases in the image's folder, and the projects that were made beside them."""
    with suppress(InputError):
        if project.image.path is not None:
            cases = case_of(project.image.path)[1]
            files = {file for case in cases for file in case.files}
            return files, [path for case in cases for path in map(places.beside, case.files) if path == case.project]
    return set(), []
