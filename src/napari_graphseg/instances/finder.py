"""Every object of a kind in an image, as one labelling with its certificate."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage as ndi

from ..errors import InputError
from ..grid import Array, Region, bounding_region, corners, whole_region
from ..monitor import Monitor
from ..result import Result
from ..terms.volume import Volume
from .kind import Kind, contrast_of
from .search import Search, search

SCOPE = "among the candidate objects, for their estimated probabilities"


class Found(NamedTuple):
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

    objects: dict[int, Found] = field(default_factory=dict, repr=False)


def find_all(volume: Volume, known: Array, kind: Kind, monitor: Monitor) -> Instances:
    """The objects of this kind beside the `known` ones, whose labels come from `checked_labels`."""
    return _labelling(search(volume, whole_region(volume.shape), contrast_of(volume), kind, monitor, known > 0), known)


def checked_labels(labels: ArrayLike | None, volume: Volume) -> Array:
    known = np.zeros(volume.shape, np.int32) if labels is None else np.asarray(labels)
    if known.shape != volume.shape or known.dtype.kind not in "biu" or not 0 <= known.min() <= known.max() < 2**30:
        raise InputError(
            f"The labels are {known.dtype} of shape {known.shape}. "
            f"Give integers from 0 to {2**30 - 1}, in the image's spatial shape, {volume.shape}."
        )
    return known.astype(np.int32)


def found_in(found: Search, node: int, taken: Array | None = None) -> Found | None:
    """A candidate less the voxels that `taken` marks in the image. None if that leaves nothing."""
    region, mask = found.draw(node)
    if taken is not None:
        mask &= taken[region] == 0
    if not mask.any():
        return None
    tight = bounding_region(mask)
    start, stop = corners(tight) + corners(region)[0]
    region = tuple(map(slice, start.tolist(), stop.tolist()))
    return Found(region, mask[tight], float(found.probabilities[node]), float(found.dice[node]))


def _labelling(found: Search, known: Array) -> Instances:
    chosen, bound = found.cheapest()
    drawn = {node: own for node in chosen if (own := found_in(found, node, known))}
    ranked = sorted(drawn.values(), key=lambda own: -own.probability)
    objects, labels = dict(enumerate(ranked, int(known.max()) + 1)), known.copy()
    for label, own in objects.items():
        labels[own.region][own.mask] = label

    def score(other: Array) -> float:
        """Infinite unless it holds the accepted objects, and otherwise only candidates."""
        if (other[known > 0] != known[known > 0]).any():
            return math.inf
        numbers = np.unique(np.append(0, other * (known == 0)), return_inverse=True)[1][1:].reshape(known.shape)
        costs: dict[tuple[bytes, bytes], int] = {}
        for node in sorted(found.forest.candidates, key=lambda node: -found.costs[node]):
            if own := found_in(found, node, known):
                costs[_key(own.region, own.mask)] = int(found.costs[node])
        regions = enumerate(ndi.find_objects(numbers), 1)
        return sum(costs.get(_key(region, numbers[region] == number), math.inf) for number, region in regions)

    return Instances(
        known.shape,
        whole_region(known.shape),
        lambda: labels,
        bound,
        SCOPE,
        score,
        int(found.costs[list(drawn)].sum()),
        lambda: known,
        trivial_energy=0,
        estimator=(lambda: float(np.mean([own.expected_dice for own in ranked]))) if ranked else None,
        objects=objects,
    )


def _key(region: Region, mask: Array) -> tuple[bytes, bytes]:
    return np.concatenate(corners(region)).tobytes(), np.packbits(mask).tobytes()
