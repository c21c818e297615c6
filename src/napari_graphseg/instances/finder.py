"""Every object of a kind in an image, as one labelling with its certificate."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage as ndi

from ..errors import InputError
from ..grid import Array, Region, bounding_region, corners, enclosing, extent, placed, whole_region, within
from ..monitor import Monitor
from ..result import Result
from ..terms.volume import Volume
from . import tiles
from .features import Contrast, grid_for, zoom_for
from .kind import Kind, contrast_of
from .search import RatedForest, search

SCOPE = "among the candidate objects, for their estimated probabilities"
CELLS_AT_ONCE, VOXELS_AT_ONCE = 30_000_000, 2**26  # a larger grid or image goes tile by tile
MOST_VOXELS = 2**29  # whose labels take 2 GB


class Instance(NamedTuple):
    """An object that was found: a mask over a region, how likely it is to be one whole object, and its likely Dice."""

    region: Region
    mask: Array
    probability: float
    expected_dice: float


@dataclass(frozen=True, eq=False)
class Instances(Result):
    """A labelling. Its energy sums a cost for each new object, which is lower the likelier the object is.

    Attributes:
        objects: the new objects by their label, the likeliest first.
    """

    objects: dict[int, Instance] = field(default_factory=dict, repr=False)


def find_all(volume: Volume, known: Array, kind: Kind, monitor: Monitor) -> Instances:
    """The objects of this kind beside the `known` ones, whose labels come from `checked_labels`."""
    cells = math.prod(grid_for(volume.shape, zoom_for(kind.radius, volume.spacing)))
    if cells > CELLS_AT_ONCE or known.size > VOXELS_AT_ONCE:
        return _by_tiles(volume, known, kind, monitor)
    return _at_once(search(volume, whole_region(volume.shape), contrast_of(volume), kind, monitor, known > 0), known)


def checked_labels(labels: ArrayLike | None, volume: Volume) -> Array:
    if math.prod(volume.shape) > MOST_VOXELS:
        raise InputError(
            f"The image has {math.prod(volume.shape):,} voxels, and at most {MOST_VOXELS:,} are labelled in memory. "
            "Give a part of it, or run `napari-graphseg batch IMAGE -o FOLDER` with --model FILE or --all, "
            "which writes the labels tile by tile."
        )
    if labels is None:
        return np.zeros(volume.shape, np.int32)
    known = np.asarray(labels)
    if known.shape != volume.shape or known.dtype.kind not in "biu" or not 0 <= known.min() <= known.max() < 2**30:
        raise InputError(
            f"The labels are {known.dtype} of shape {known.shape}. "
            f"Give integers from 0 to {2**30 - 1}, in the image's spatial shape, {volume.shape}."
        )
    return known.astype(np.int32)


def found_in(found: RatedForest, node: int, taken: Array | None = None) -> Instance | None:
    """A candidate less the voxels that `taken` marks in the image. None if that leaves nothing."""
    region, mask = found.draw(node)
    if taken is not None:
        mask &= taken[region] == 0
    return _tight(region, mask, float(found.probabilities[node]), float(found.dice[node])) if mask.any() else None


def search_tile(
    volume: Volume,
    tiling: tiles.Tiling,
    tile: tiles.Tile,
    contrast: Contrast,
    kind: Kind,
    monitor: Monitor,
    known: Array | None = None,
) -> tuple[list[tiles.Offer], int]:
    """A tile's offers, and by how much the cost of its objects may exceed the least."""
    if tiles.is_blank(volume.read(view := tiling.view(tile))):
        return [], 0
    taken = None if known is None else known[view] > 0
    drawn, bound = _best_in(search(volume, view, contrast, kind, monitor, taken), known)
    return tiles.offers_from(tiling, tile, drawn), sum(cost for _, cost in drawn) - bound


def _at_once(found: RatedForest, known: Array) -> Instances:
    def cost_of(objects: list[bytes]) -> float:
        costs: dict[bytes, int] = {}
        for node in sorted(found.forest.candidates, key=lambda node: -found.costs[node]):
            if own := found_in(found, node, known):
                costs[_key(own.region, own.mask)] = int(found.costs[node])
        return sum(costs.get(key, math.inf) for key in objects)

    return _labelling(*_best_in(found, known), SCOPE, cost_of, known)


def _by_tiles(volume: Volume, known: Array, kind: Kind, monitor: Monitor) -> Instances:
    tiling, contrast, offers, bound = tiles.Tiling.of(volume, kind.radius), tiles.contrast_for(volume), {}, 0
    for done, tile in enumerate(tiling):
        monitor.report("Looking for objects", done / len(tiling))
        offers[tile], slack = search_tile(volume, tiling, tile, contrast, kind, monitor.silent(), known)
        bound -= slack
    seams, objects = tiles.Seams(tiling, offers.__getitem__), defaultdict(list)
    settled = [seams.settle(tile) for tile in tiling]
    numbering = tiles.Numbering(link for own in settled for link in own.links)
    for piece in (piece for own in settled for piece in own.pieces):
        objects[numbering.id_of(piece.key)].append(piece)
    drawn = [(_joined(pieces), sum(piece.cost for piece in pieces)) for pieces in objects.values()]

    def cost_of(keys: list[bytes]) -> float:
        made_of = {_key(own.found.region, own.found.mask): [own] for tile in tiling for own in offers[tile]}
        made_of |= {
            _key(own.region, own.mask): pieces for (own, _), pieces in zip(drawn, objects.values(), strict=True)
        }
        used = [piece for key in keys for piece in made_of.get(key, ())]
        return (
            sum(piece.cost for piece in used) if set(keys) <= set(made_of) and seams.are_compatible(used) else math.inf
        )

    return _labelling(drawn, bound + sum(own.bound for own in settled), tiles.SCOPE, cost_of, known)


def _best_in(found: RatedForest, known: Array | None) -> tuple[list[tuple[Instance, int]], int]:
    """The objects with their costs, and the lower bound."""
    chosen, bound = found.cheapest()
    return [(own, int(found.costs[node])) for node in chosen if (own := found_in(found, node, known))], bound


def _joined(pieces: list[tiles.Offer]) -> Instance:
    """It is rated as its worst piece."""
    parts = [piece.found for piece in pieces]
    mask = np.zeros(extent(region := enclosing(part.region for part in parts)), bool)
    for part in parts:
        mask[within(part.region, region)] |= part.mask
    return _tight(region, mask, min(part.probability for part in parts), min(part.expected_dice for part in parts))


def _tight(region: Region, mask: Array, probability: float, expected_dice: float) -> Instance:
    tight = bounding_region(mask)
    return Instance(placed(tight, region), mask[tight], probability, expected_dice)


def _labelling(
    drawn: list[tuple[Instance, int]], bound: int, scope: str, cost_of: Callable[[list[bytes]], float], known: Array
) -> Instances:
    """`cost_of` takes the `_key` of each new object of any labelling."""
    ranked = sorted((own for own, _ in drawn), key=lambda own: -own.probability)
    objects, labels = dict(enumerate(ranked, int(known.max()) + 1)), known.copy()
    for label, own in objects.items():
        labels[own.region][own.mask] = label

    def score(other: Array) -> float:
        """Infinite unless it holds the accepted objects, and otherwise only candidates."""
        if (other[known > 0] != known[known > 0]).any():
            return math.inf
        numbers = np.unique(np.append(0, other * (known == 0)), return_inverse=True)[1][1:].reshape(known.shape)
        return cost_of([_key(region, numbers[region] == n) for n, region in enumerate(ndi.find_objects(numbers), 1)])

    return Instances(
        known.shape,
        whole_region(known.shape),
        lambda: labels,
        bound,
        scope,
        score,
        sum(cost for _, cost in drawn),
        lambda: known,
        trivial_energy=0,
        estimator=(lambda: float(np.mean([own.expected_dice for own in ranked]))) if ranked else None,
        objects=objects,
    )


def _key(region: Region, mask: Array) -> bytes:
    return np.concatenate(corners(region)).tobytes() + np.packbits(mask).tobytes()
