"""Learning a kind of object from examples, and finding all the rest."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy import ndimage as ndi
from scipy.special import expit

from ..errors import InputError
from ..grid import Array, bounding_region, corners, extent, region_around, within
from ..instances import features
from ..instances.features import FEATURES, Appearance, GridImage
from ..instances.finder import Instances, checked_labels, find_all
from ..instances.kind import ExampleView, Kind, contrast_of, describe_kind, picture_of, shipped_network
from ..instances.search import plain_kind, predict
from ..learned.network import UNet
from ..learned.resample import resample
from ..learned.tuning import TrainingSample
from ..monitor import Monitor
from ..terms.volume import Volume
from .examples import Example, ExampleObject, sample_objects
from .likeness import is_like, texture
from .model import Model, ModelPart
from .task import TuningTask

MARGIN = {2: 40, 3: 12}  # cells that are kept round an example
# A lesson's side in cells, and the side that it is shown at: as the first look of `predict` sees it, and as the second.
WINDOWS = {2: ((64, 64), (80, 48)), 3: ((32, 32), (32, 24))}
LESSONS, RATE = {2: 320, 3: 120}, {2: 5e-4, 3: 5e-4}
HEAD_WEIGHTS = 1, 2, 2  # object, edge and depth, as in training
# Unlabelled cells are not background. They only hold the network to its shipped answer, with this weight.
UNLABELLED_WEIGHT = 0.1
# Within this many cells of an example is background, with this weight, unless the depth of a neighbour rises there.
RING_CELLS, RING_WEIGHT, NEIGHBOUR_DEPTH = 3, 0.5, 0.3
UNLIKE = "the image is unlike those that the model learned from, so plain cells or nuclei were sought"
MOST_RESCALING = 8  # voxel sizes that differ by more are taken to be in different units


class Cutout(NamedTuple):
    """An example or a rejected place on the grid: its input, targets and weights, and its mask."""

    specimen: ExampleObject
    voxel: Array
    planes: Array
    mask: Array
    is_object: bool = True


def segment_all(
    image: Any,
    accepted: ArrayLike | None = None,
    spacing: ArrayLike | None = None,
    channel_axis: int | None = None,
    *,
    model: Model | None = None,
    monitor: Monitor | None = None,
) -> Instances:
    """Find all objects of a kind, with touching ones apart.

    Args:
        image, spacing, channel_axis: as for `Segmenter`.
        accepted: labels of the objects that are known. 0 is unlabelled, not background.
        model: from `learn`. With none, the kind is learned from `accepted`, in a few seconds. With neither, the plain
            cells or nuclei are found.
        monitor: hears of the progress, and can cancel.

    Returns:
        A result whose `labels` hold the accepted objects unchanged, and the new ones under higher labels, the
        likeliest first. `objects` gives each new one's mask, probability and expected Dice.

    Example:
        >>> labels = gs.segment_all(image, five_nuclei).labels
    """
    volume, monitor = Volume(image, spacing, channel_axis), monitor or Monitor()
    known = checked_labels(accepted, volume)
    example = Example(image, known, spacing, channel_axis)
    kind = kind_for(volume, example, model, monitor)
    result = find_all(volume, known, kind, monitor)
    return replace(result, caveat=UNLIKE) if model and kind.appearance is None else result


def kind_for(volume: Volume, known: Example | None, model: Model | None, monitor: Monitor) -> Kind:
    """The model's kind, if the image is like its examples'; else that of `known`; else plain objects."""
    if not isinstance(model, Model | None):
        raise InputError(f"model must come from gs.learn or gs.load_model, and is a {type(model).__name__}.")
    for part in model.parts if model else ():
        if (part.task, part.ndim, part.channels) == ("instances", volume.ndim, volume.channels):
            places = itertools.product((0.5, 0.2, 0.8), repeat=volume.ndim)
            textures = (texture(volume, np.multiply(place, volume.shape).astype(int)) for place in places)
            if any(is_like(part.arrays["textures"], own) for own in textures):
                return _kind_in(part, volume)
    if known is not None and (specimens := sample_objects([known])):
        return _kind_in(learn_kind(specimens, 1, monitor), volume)
    return plain_kind(volume, contrast_of(volume), monitor)


def learn_kind(specimens: Sequence[ExampleObject], share: float, monitor: Monitor) -> ModelPart:
    """Their size and appearance and, if it does better on examples held out, a tuned network."""
    groups = [list(own) for _, own in itertools.groupby(specimens, lambda specimen: specimen.example)]
    kind, views = describe_kind([(own[0].example.volume, [(s.bounds, s.mask()) for s in own]) for own in groups])
    view_of = {(s.example, s.label): view for s, view in zip(specimens, views, strict=True)}
    # Each example takes one rejected place along, so that those never outnumber them.
    wrong = {
        (s.example, s.label): v for own in groups for s, v in zip(own, _rejected(own[0].example, kind), strict=False)
    }

    def cut_out(specimen: ExampleObject) -> list[Cutout]:
        key = specimen.example, specimen.label
        cutouts = _cut_out(specimen, view_of[key], kind)
        if key in wrong:
            cutouts += [cutout._replace(is_object=False) for cutout in _cut_out(specimen, wrong[key], kind)]
        return cutouts

    part = TuningTask("instances", shipped_network, cut_out, _lessons, _scores, LESSONS, RATE).learn(
        specimens, share, monitor
    )
    appearance = kind.appearance or Appearance(
        *(np.zeros(features.KIND_SHAPES[name], np.float32) for name in Appearance._fields)
    )
    sizes = np.array([kind.radius, kind.volume, kind.spread, specimens[0].example.volume.finest])
    textures = np.array([texture(s.example.volume, _middle(s)) for s in specimens])
    return replace(part, arrays={"textures": textures, "sizes": sizes, **appearance._asdict()})


def _middle(specimen: ExampleObject) -> Array:
    middle: Array = np.mean(corners(specimen.bounds), axis=0).astype(int)
    return middle


def _kind_in(part: ModelPart, volume: Volume) -> Kind:
    radius, size, spread, finest = part.arrays["sizes"].tolist()
    ratio = finest / volume.finest
    # A voxel size of 1 is what an image without any has.
    if 1 in (finest, volume.finest) or not 1 / MOST_RESCALING <= ratio <= MOST_RESCALING:
        ratio = 1
    appearance = Appearance(*(part.arrays[name] for name in Appearance._fields))
    return Kind(radius * ratio, size * ratio**volume.ndim, spread, appearance, part.network if part.is_in_use else None)


def _rejected(example: Example, kind: Kind) -> Iterator[ExampleView]:
    """A view of each piece of what was rejected."""
    if not example.rejected.any():
        return
    volume, pieces = example.volume, ndi.label(example.rejected)[0]
    contrast, reach = contrast_of(volume), MARGIN[volume.ndim] / features.zoom_for(kind.radius, volume.spacing)
    for number, bounds in enumerate(ndi.find_objects(pieces), 1):
        start, stop = corners(bounds) + corners(example.region)[0]
        view = region_around(start, stop, 2 * reach, volume.shape)
        picture, piece = picture_of(volume, view, contrast, kind.radius), np.zeros(extent(view), bool)
        piece[within(example.region, view)] = pieces[within(view, example.region)] == number
        yield ExampleView(view, picture, features.labels_on(piece, picture.colours.shape), 1)


def _cut_out(specimen: ExampleObject, view: ExampleView, kind: Kind) -> list[Cutout]:
    if not (is_own := view.labels == view.number).any():
        return []
    example, grid, ndim = specimen.example, view.labels.shape, view.labels.ndim
    crop = region_around(*corners(bounding_region(is_own)), MARGIN[ndim], grid)
    given = features.labels_on(example.labels_in(view.region), grid)[crop]
    labels = np.unique(np.append(0, given), return_inverse=True)[1][1:].reshape(given.shape)
    channels, colours, textures = view.picture
    inputs = features.inputs(GridImage(channels[:, *crop], colours[crop], textures[crop]), kind.appearance)
    shipped, targets = predict(shipped_network(ndim), inputs, Monitor()), features.targets(labels)
    distance = ndi.distance_transform_edt(labels == 0)
    is_far = distance > RING_CELLS
    is_free = ndi.maximum_filter(shipped[2] * is_far, 2 * RING_CELLS + 1) <= NEIGHBOUR_DEPTH
    weights: Array = np.where(is_far, np.float32(UNLABELLED_WEIGHT), np.float32(labels > 0))[None].repeat(3, axis=0)
    targets[:, is_far] = shipped[:, is_far]
    weights[1:, distance == 1] = 1
    is_ring = ~is_far & (labels == 0)
    weights[::2, is_ring & is_free] = RING_WEIGHT
    targets[0, is_ring & ~is_free], weights[0, is_ring & ~is_free] = shipped[0, is_ring & ~is_free], UNLABELLED_WEIGHT
    is_rejected = features.labels_on(example.rejected_in(view.region), grid)[crop] & (labels == 0)
    targets[::2, is_rejected], weights[::2, is_rejected] = 0, 1
    weights *= np.array(HEAD_WEIGHTS, np.float32).reshape(3, *[1] * ndim)
    planes, padding = (
        np.concatenate([inputs, targets, weights]),
        [(0, max(WINDOWS[ndim][1][0] - n, 0)) for n in given.shape],
    )
    planes = np.pad(planes, [(0, 0), *padding], "reflect")
    return [Cutout(specimen, _middle(specimen), planes, np.pad(is_own[crop], padding))]


def _lessons(rng: Generator, cutouts: Iterator[Cutout]) -> Iterator[TrainingSample]:
    for cutout in cutouts:
        ndim, places = cutout.mask.ndim, np.argwhere(cutout.mask)
        side, shown = WINDOWS[ndim][rng.integers(2)]
        start = places[rng.integers(len(places))] - side // 2 + rng.integers(-side // 4, side // 4, ndim)
        start = start.clip(0, np.subtract(cutout.mask.shape, side))
        window = resample(cutout.planes[:, *(slice(first, first + side) for first in start)], (shown,) * ndim)
        window = np.flip(window, tuple(axis for axis in range(-ndim, 0) if rng.random() < 0.5))
        inputs, targets, weights = np.split(window.swapaxes(-1 - rng.integers(2), -1).copy(), [FEATURES, FEATURES + 3])
        # Other objects are brighter or dimmer, and less like the examples than the examples are.
        inputs[0] = inputs[0] * np.exp(rng.normal(0, 0.15)) + rng.normal(0, 0.15)
        inputs[4:] *= rng.uniform(0.5, 1.1)

        def gradient(logits: Array, targets: Array = targets, weights: Array = weights) -> Array:
            slope: Array = (expit(logits) - targets) * weights / logits.size
            return slope

        yield TrainingSample(inputs, gradient)


def _scores(_: Generator, cutout: Cutout, networks: Sequence[UNet]) -> list[float]:
    """The soft Dice of the maps where the truth is known. That of the objects found is too noisy on so few."""
    inputs, targets, weights = np.split(cutout.planes, [FEATURES, FEATURES + 3])
    is_known, scores = (weights > UNLABELLED_WEIGHT * max(HEAD_WEIGHTS) + 1e-3), []
    for maps in (predict(network, inputs, Monitor()) for network in networks):
        found, wanted = maps[is_known], targets[is_known]
        dice = 2 * (found * wanted).sum() / (found**2 + wanted**2).sum()
        scores.append(float(dice if cutout.is_object else 1 - maps[0][cutout.mask].mean()))
    return scores
