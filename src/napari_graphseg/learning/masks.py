"""What the default method's network is taught and tested on: simulated prompts for accepted objects."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from ..grid import Array, Region, corners, extent, region_around, within
from ..learned.features import GRID
from ..learned.network import Level, trained
from ..learned.resample import resample
from ..learned.tuning import Lesson
from ..learned.view import FINE_GRID, Lens
from ..prompts import Seeds
from ..terms.marks import local
from ..terms.volume import Patch
from .episodes import Episode, box_view, click_view, deep_point, loose_box, with_gamma
from .examples import Specimen
from .task import Task

NEAR_ROOM, WIDE_ROOM = 0.45, 1.2  # round an object, in its sizes: for boxes, and for the views of a lone click
KEPT_SIDE = {2: 256, 3: 72}  # a cutout with more voxels along an axis is averaged down to this
CLICK_SHARE = 0.1  # of episodes, that begin with a click and no box
CLICK_COUNTS = {0: 0.6, 1: 0.25, 2: 0.15}
LIVE_EPISODES = 3  # taken in turn, so that successive steps see different objects
TEST_PASSES = 2
GAMMA_SHARE = 0.3


class _Cutout(NamedTuple):
    pixels: Array
    truth: Array
    spacing: Array


class _Subject(NamedTuple):
    specimen: Specimen
    voxel: Array
    near: _Cutout
    wide: _Cutout


def _subjects(specimen: Specimen) -> list[_Subject]:
    volume, (start, stop) = specimen.example.volume, corners(specimen.bounds)
    rooms = NEAR_ROOM * (stop - start) + 2, WIDE_ROOM * ((stop - start) * volume.spacing).max() / volume.spacing
    near, wide = (region_around(start, stop, room, volume.shape) for room in rooms)
    return [_Subject(specimen, (start + stop) // 2, _cut_out(specimen, near, 2), _cut_out(specimen, wide, 1))]


def _cut_out(specimen: Specimen, region: Region, oversampling: int) -> _Cutout:
    """Of a large region only every n-th voxel is read, about `oversampling` for each that is kept."""
    volume, size = specimen.example.volume, np.array(extent(region))
    kept = np.minimum(size, KEPT_SIDE[volume.ndim])
    steps = np.maximum(size // (oversampling * kept), 1).tolist()
    read = tuple(slice(span.start + step // 2, span.stop, step) for span, step in zip(region, steps, strict=True))
    mask = np.zeros(size, bool)
    mask[within(specimen.bounds, region)] = specimen.mask()
    share = resample(mask[tuple(slice(step // 2, None, step) for step in steps)], kept.tolist())
    truth = share >= min(0.5, share.max())
    return _Cutout(resample(volume.patch(read).pixels, kept.tolist()), truth, volume.spacing * size / kept)


def _episode(rng: Generator, subject: _Subject) -> Episode:
    plan = ["first", "again"] + ["again"] * (rng.random() < 0.3)
    if rng.random() < CLICK_SHARE:
        pixels, truth, spacing = subject.wide
        point = deep_point(rng, truth, 0.8)
        region = click_view(rng, truth, spacing, point)
        box, strokes = np.zeros(extent(region), np.float32), [Seeds(local(point[None], region), 1)]
    else:
        pixels, truth, _ = subject.near
        box = loose_box(rng, truth)
        region = box_view(box)
        box, strokes = box[region], []
        plan += ["closer"] * (sorted(box.shape)[-2] > FINE_GRID[box.ndim][0])
        plan += ["click"] * rng.choice(list(CLICK_COUNTS), p=list(CLICK_COUNTS.values()))
    pixels = with_gamma(rng, pixels[:, *region]) if rng.random() < GAMMA_SHARE else pixels[:, *region]
    return Episode(pixels, truth[region], box, strokes, plan)


def _lessons(rng: Generator, subjects: Iterator[_Subject]) -> Iterator[Lesson]:
    episodes: list[Episode] = []
    while True:
        if len(episodes) < LIVE_EPISODES:
            episodes.insert(0, _episode(rng, next(subjects)))
        episode = episodes.pop(0)
        yield _lesson(rng, episode)
        if episode.plan:
            episodes.append(episode)


def _lesson(rng: Generator, episode: Episode) -> Lesson:
    features, truth, is_allowed = episode.show(rng)
    flips, last = tuple(axis for axis in range(-truth.ndim, 0) if rng.random() < 0.5), -1 - int(rng.integers(2))

    def gradient_of_loss(answer: Array) -> Array:
        logits = np.flip(answer[0].swapaxes(-1, last), flips)
        episode.advance(logits)
        return np.flip(mask_gradient(logits, truth, is_allowed), flips).swapaxes(-1, last)[None]

    return Lesson(np.flip(features, flips).swapaxes(-1, last), gradient_of_loss)


def mask_gradient(logits: Array, truth: Array, is_allowed: Array) -> Array:
    """Of the loss that the network was trained with: cross-entropy a unit of object, less the soft Dice."""
    chances, area = expit(logits.clip(-20, 20)) * is_allowed, float(truth.sum())
    total = float(chances.sum()) + area + 1
    dice = (2 * float((chances * truth).sum()) + 1) / total
    entropy = 0.5 * (chances - truth * is_allowed) / (area + 0.08 * truth.size)
    gradient: Array = entropy - (2 * truth - dice) / total * chances * (1 - chances)
    return gradient


def _scores(rng: Generator, subject: _Subject, networks: Sequence[Level]) -> list[float]:
    """The Dice of each network's answer to one box."""
    pixels, truth, _ = subject.near
    box, grid, scores = loose_box(rng, truth), GRID[truth.ndim], []
    region = box_view(box)
    for network in networks:
        lens = Lens(Patch(pixels[:, *region], None), box[region], grid, network)
        logits = resample(lens.first_answer(lens.seed_maps([], grid), TEST_PASSES), extent(region))
        found = (logits > 0) & (box[region] > 0)
        scores.append(2 * int((found & truth[region]).sum()) / int(found.sum() + truth.sum()))
    return scores


MASKS = Task("masks", trained, _subjects, _lessons, _scores, lessons_in_all={2: 560, 3: 200}, rate={2: 6e-4, 3: 6e-4})
