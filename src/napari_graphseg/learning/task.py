"""Tuning one network, and testing it on examples that it has not seen."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import numpy as np
from numpy.random import Generator

from ..grid import Array, extent
from ..learned.network import UNet
from ..learned.tuning import TrainingSample, fine_tune
from ..monitor import Monitor
from ..native import in_parallel
from .examples import ExampleObject
from .likeness import texture
from .model import ModelPart, quantised

BATCH = 2
TRIAL_SHARE = 0.7  # of the lessons, that go to the two halves of the examples
SUBJECTS = 48  # that the objects may be cut into, in all
TESTS = 6  # of each half
SHIPPED_WEIGHT = 0.8  # in subjects: the fewer there are, the nearer the weights stay to the shipped ones


class Subject(Protocol):
    """An object, or a stretch of one, cut out of its image round `voxel`."""

    @property
    def specimen(self) -> ExampleObject: ...

    @property
    def voxel(self) -> Array: ...


S = TypeVar("S", bound=Subject)


@dataclass(frozen=True)
class TuningTask(Generic[S]):
    """How one of the shipped networks is taught.

    Attributes:
        shipped: the network, by the number of dimensions.
        subjects: cuts an object out. Of many pieces only the first are taken.
        lessons: endless lessons on endless subjects. Each is answered before the next is asked for.
        scores: the Dice of each network on one test of a subject. The first is the shipped one.
        lessons_in_all, rate: by the number of dimensions.
        halved: makes two subjects of a lone one, if that can be done.
        least_gain: in Dice, for one subject. Less may be chance, which shrinks with the root of their number.
    """

    name: str
    shipped: Callable[[int], UNet]
    subjects: Callable[[ExampleObject], Iterable[S]]
    lessons: Callable[[Generator, Iterator[S]], Iterator[TrainingSample]]
    scores: Callable[[Generator, S, Sequence[UNet]], list[float]]
    lessons_in_all: Mapping[int, int]
    rate: Mapping[int, float]
    halved: Callable[[S], tuple[S, S]] | None = None
    least_gain: float = 0

    def learn(self, specimens: Sequence[ExampleObject], share: float, monitor: Monitor) -> ModelPart:
        """From objects in images with the same dimensions and channels, with a `share` of the usual work.

        A network is tuned on each half of the subjects, and what it would add to the mean of the two is tested on the
        other half. Only if that helps is the mean tuned further on all, so the test wastes no example and little work.
        """
        volume = specimens[0].example.volume
        facts, shipped = (self.name, volume.ndim, volume.channels, len(specimens)), self.shipped(volume.ndim)

        def cut_out(specimen: ExampleObject) -> list[S]:
            monitor.check()
            pieces = itertools.islice(self.subjects(specimen), max(2, SUBJECTS // len(specimens)))
            longest = np.argmax(extent(specimen.bounds))
            return sorted(pieces, key=lambda piece: piece.voxel[longest])

        subjects = list(itertools.chain(*in_parallel(cut_out, specimens)))
        divisible = list(self.halved(subjects[0])) if len(subjects) == 1 and self.halved else subjects
        if len(divisible) < 2:
            return ModelPart(*facts)
        halves, lessons = _halves(divisible), share * self.lessons_in_all[volume.ndim]

        def trial(half: int) -> tuple[dict[str, Array], list[list[float]]]:
            tuned = self._tuned(shipped.arrays, halves[half], TRIAL_SHARE * lessons / 2, half, monitor.silent())
            rng, networks = np.random.default_rng(half), (shipped, UNet(_blend(shipped.arrays, tuned, 0.5)))
            tested = itertools.islice(_in_turn(rng, halves[1 - half]), TESTS)
            return tuned, [self.scores(rng, subject, networks) for subject in tested]

        monitor.report("Testing on examples held out")
        (first, first_scores), (second, second_scores) = in_parallel(trial, range(2))
        before, after = np.mean(first_scores + second_scores, axis=0).round(4).tolist()
        if not after > before + self.least_gain / math.sqrt(len(divisible)):
            return ModelPart(*facts, before, after)
        tuned = self._tuned(_blend(first, second, 0.5), subjects, (1 - TRIAL_SHARE) * lessons, 2, monitor)
        tuned = _blend(shipped.arrays, tuned, len(subjects) / (len(subjects) + SHIPPED_WEIGHT))
        textures = in_parallel(lambda subject: texture(subject.specimen.example.volume, subject.voxel), subjects)
        return ModelPart(*facts, before, after, quantised(tuned), {"textures": np.array(textures)})

    def _tuned(
        self, arrays: Mapping[str, Array], subjects: Sequence[S], lessons: float, seed: int, monitor: Monitor
    ) -> dict[str, Array]:
        generators = np.random.default_rng(seed).spawn(BATCH)
        streams = [self.lessons(rng, _in_turn(rng, subjects)) for rng in generators]
        steps, rate = max(1, round(lessons / BATCH)), self.rate[len(subjects[0].voxel)]
        return fine_tune(arrays, lambda _, place: next(streams[place]), steps, BATCH, rate, monitor)


def _blend(first: Mapping[str, Array], second: Mapping[str, Array], share: float) -> dict[str, Array]:
    return {name: array + np.float32(share) * (second[name] - array) for name, array in first.items()}


def _halves(subjects: list[S]) -> tuple[list[S], list[S]]:
    """Neighbours stay together, so that a half is tested on other images and objects where there are any."""
    middle = len(subjects) // 2
    borders = [
        n for n in range(1, len(subjects)) if subjects[n - 1].specimen.example is not subjects[n].specimen.example
    ]
    border = min(borders, key=lambda n: abs(n - middle), default=middle)
    border = border if abs(border - middle) <= len(subjects) / 4 else middle
    return subjects[:border], subjects[border:]


def _in_turn(rng: Generator, subjects: Sequence[S]) -> Iterator[S]:
    """Shuffled rounds, in which each has a chance in proportion to its weight."""
    heaviest = max(subject.specimen.weight for subject in subjects)
    while True:
        for index in rng.permutation(len(subjects)):
            if rng.random() < subjects[index].specimen.weight / heaviest:
                yield subjects[index]
