"""What the default method's network is taught and tested on: simulated prompts for accepted objects."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from ..grid import Array, Region, bounding_region, corners, extent, region_around, within
from ..learned.features import GRID
from ..learned.network import UNet, trained
from ..learned.resample import resample
from ..learned.tuning import TrainingSample
from ..learned.view import FINE_GRID, NetworkInput, mirrored_axes
from ..prompts import Seeds
from ..terms.marks import local
from ..terms.volume import Patch
from .episodes import Episode, box_view, click_view, deep_point, loose_box, with_gamma
from .examples import ExampleObject
from .task import TuningTask

LESSONS, RATE = {2: 520, 3: 200}, {2: 3e-4, 3: 4e-4}
NEAR_ROOM, WIDE_ROOM = 0.45, 1.2  # round an object, in its sizes: for boxes, and for the views of a lone click
KEPT_SIDE = {2: 256, 3: 72}  # a cutout with more voxels along an axis is averaged down to this
CLICK_SHARE = 0.1  # of episodes, that begin with a click and no box
CLICK_COUNTS = {0: 0.6, 1: 0.25, 2: 0.15}
LIVE_EPISODES = 3  # taken in turn, so that successive steps see different objects
TEST_PASSES = 2
GAMMA_SHARE = 0.3
LEAST_GAIN = 0.03


class _Cutout(NamedTuple):
    """Only voxels that are `counted` are taught or tested."""

    pixels: Array
    truth: Array
    counted: Array
    spacing: Array


class _Subject(NamedTuple):
    specimen: ExampleObject
    voxel: Array
    near: _Cutout
    wide: _Cutout


def _subjects(specimen: ExampleObject) -> list[_Subject]:
    volume, (start, stop) = specimen.example.volume, corners(specimen.bounds)
    rooms = NEAR_ROOM * (stop - start) + 2, WIDE_ROOM * ((stop - start) * volume.spacing).max() / volume.spacing
    near, wide = (region_around(start, stop, room, volume.shape) for room in rooms)
    subject = _Subject(specimen, (start + stop) // 2, _cut_out(specimen, near, 2), _cut_out(specimen, wide, 1))
    return [subject] if subject.near.truth.any() and subject.wide.truth.any() else []


def _cut_out(specimen: ExampleObject, region: Region, oversampling: int) -> _Cutout:
    """Of a large region only every n-th voxel is read, about `oversampling` for each that is kept."""
    volume, size = specimen.example.volume, np.array(extent(region))
    kept = np.minimum(size, KEPT_SIDE[volume.ndim])
    steps = np.maximum(size // (oversampling * kept), 1).tolist()
    read = tuple(slice(span.start + step // 2, span.stop, step) for span, step in zip(region, steps, strict=True))
    mask = np.zeros(size, bool)
    mask[within(specimen.bounds, region)] = specimen.mask()
    share = resample(mask[tuple(slice(step // 2, None, step) for step in steps)], kept.tolist())
    truth = share >= np.clip(share.max(), 1e-6, 0.5)
    return _Cutout(
        resample(volume.patch(read).pixels, kept.tolist()), truth, np.ones_like(truth), volume.spacing * size / kept
    )


def _halved(subject: _Subject) -> tuple[_Subject, _Subject]:
    """The black and the white squares of a board of two by two (by two), which is centred on the object."""

    def half(cutout: _Cutout, colour: int) -> _Cutout:
        middle = np.add(*corners(bounding_region(cutout.truth))) / 2
        sides = np.ix_(
            *(np.sign(np.arange(size) + 0.25 - at) for size, at in zip(cutout.truth.shape, middle, strict=True))
        )
        return cutout._replace(counted=np.equal(sum(side > 0 for side in sides) % 2, colour))

    black, white = (subject._replace(near=half(subject.near, n), wide=half(subject.wide, n)) for n in range(2))
    return black, white


def _episode(rng: Generator, subject: _Subject) -> tuple[Episode, Array]:
    """With the voxels of it that are counted."""
    plan = ["first", "again"] + ["again"] * (rng.random() < 0.3)
    if rng.random() < CLICK_SHARE:
        pixels, truth, counted, spacing = subject.wide
        point = deep_point(rng, truth, 0.8)
        region = click_view(rng, truth, spacing, point)
        box, strokes = np.zeros(extent(region), np.float32), [Seeds(local(point[None], region), 1)]
    else:
        pixels, truth, counted, _ = subject.near
        box = loose_box(rng, truth)
        region = box_view(box)
        box, strokes = box[region], []
        plan += ["closer"] * (sorted(box.shape)[-2] > FINE_GRID[box.ndim][0])
        plan += ["click"] * rng.choice(list(CLICK_COUNTS), p=list(CLICK_COUNTS.values()))
    pixels = with_gamma(rng, pixels[:, *region]) if rng.random() < GAMMA_SHARE else pixels[:, *region]
    return Episode(pixels, truth[region], box, strokes, plan), counted[region]


def _lessons(rng: Generator, subjects: Iterator[_Subject]) -> Iterator[TrainingSample]:
    episodes: list[tuple[Episode, Array]] = []
    while True:
        if len(episodes) < LIVE_EPISODES:
            episodes.insert(0, _episode(rng, next(subjects)))
        episode, counted = episodes.pop(0)
        yield _lesson(rng, episode, counted)
        if episode.plan:
            episodes.append((episode, counted))


def _lesson(rng: Generator, episode: Episode, counted: Array) -> TrainingSample:
    features, truth, is_allowed = episode.show(rng)
    is_counted = is_allowed & (episode.on_grid(counted) > 0.5)
    # Only the mirror images that it will be shown: other turns would hide how objects and their light are oriented.
    flips = mirrored_axes(truth.ndim, int(rng.integers(4)))

    def gradient_of_loss(answer: Array) -> Array:
        logits = np.flip(answer[0], flips)
        episode.advance(logits)
        return np.flip(mask_gradient(logits, truth * is_counted, is_counted), flips)[None]

    return TrainingSample(np.flip(features, flips), gradient_of_loss)


def mask_gradient(logits: Array, truth: Array, is_counted: Array) -> Array:
    """Of the loss that the network was trained with: cross-entropy a unit of object, less the soft Dice."""
    chances, area = expit(logits.clip(-20, 20)) * is_counted, float(truth.sum())
    total = float(chances.sum()) + area + 1
    dice = (2 * float((chances * truth).sum()) + 1) / total
    entropy = 0.5 * (chances - truth) / (area + 0.08 * truth.size)
    gradient: Array = entropy - (2 * truth - dice) / total * chances * (1 - chances)
    return gradient


def _scores(rng: Generator, subject: _Subject, networks: Sequence[UNet]) -> list[float]:
    """The soft Dice of each network's answer to one box. It shows a small gain more surely than a mask's does."""
    pixels, truth, counted, _ = subject.near
    box, grid, scores = loose_box(rng, truth), GRID[truth.ndim], []
    region = box_view(box)
    for network in networks:
        network_input = NetworkInput(Patch(pixels[:, *region], None), box[region], grid, network)
        logits = resample(network_input.first_answer(network_input.seed_maps([], grid), TEST_PASSES), extent(region))
        found, wanted = expit(logits) * ((box > 0) & counted)[region], (truth & counted)[region]
        scores.append(float((2 * (found * wanted).sum() + 1) / (found.sum() + wanted.sum() + 1)))
    return scores


MASKS = TuningTask("masks", trained, _subjects, _lessons, _scores, LESSONS, RATE, _halved, LEAST_GAIN)
