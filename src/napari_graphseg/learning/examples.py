"""What is learned from: images with some of their objects labelled."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage as ndi

from ..errors import InputError
from ..grid import Array, Region, extent, placed, within
from ..prompts import as_voxels
from ..terms.volume import Volume

MOST_EXAMPLES, MOST_OBJECTS = 32, 32  # of more, a sample is taken, so that the time does not grow
LEAST_VOXELS = 12
DENSE_IDS = 2**20  # larger ids are renumbered before objects are listed


class Example:
    """An image with some of its objects labelled. Only crops of the image are read.

    Args:
        image, spacing, channel_axis: as for `Segmenter`.
        labels: whole numbers in the image's spatial shape, one for each object, which must be complete. 0 is
            unlabelled, not background.
        weights: how much objects count, by label. The rest count 1, and an object of weight 0 is left out.
        origin: the voxel of the image at which `labels` begin, if they cover only a part of it.
        centrelines: (n, ndim) voxels of the image, each a neighbour of the next on its branch. The objects that
            they run through are filaments, and teach tracing alone.
        rejected: in the shape of `labels`, true where there is known to be no object of the kind.

    Example:
        >>> example = gs.Example(image, labels, weights={1: 3.0})
    """

    def __init__(
        self,
        image: Any,
        labels: ArrayLike,
        spacing: ArrayLike | None = None,
        channel_axis: int | None = None,
        *,
        weights: Mapping[int, float] | None = None,
        origin: ArrayLike | None = None,
        centrelines: ArrayLike | None = None,
        rejected: ArrayLike | None = None,
    ) -> None:
        self.volume, self.labels = Volume(image, spacing, channel_axis), np.asarray(labels)
        shape, ndim = self.volume.shape, self.volume.ndim
        if self.labels.dtype.kind not in "biu" or self.labels.min(initial=0) < 0:
            raise InputError(f"labels must be integers from 0 upwards; these are {self.labels.dtype}, or negative.")
        start = np.zeros(ndim, int) if origin is None else as_voxels(origin, "The origin", 1)
        if origin is None and self.labels.shape != shape:
            raise InputError(
                f"labels have shape {self.labels.shape}, and the image has {shape}. "
                "Give channel_axis if it has channels, or origin if the labels cover a part of it."
            )
        if not len(start) == self.labels.ndim == ndim or start.min() < 0 or (start + self.labels.shape > shape).any():
            raise InputError(
                f"labels of shape {self.labels.shape} at {start.tolist()} do not lie in the image, of shape {shape}."
            )
        self.region: Region = tuple(map(slice, start.tolist(), (start + self.labels.shape).tolist()))
        try:
            self.weights = {int(label): float(weight) for label, weight in dict(weights or {}).items()}
        except (TypeError, ValueError) as error:
            raise InputError("weights must map labels to numbers, such as {7: 3.0}.") from error
        if not all(0 <= weight < math.inf for weight in self.weights.values()):
            raise InputError("weights must be finite, and 0 or more.")
        self.centrelines = np.empty((0, ndim), int)
        if centrelines is not None:
            self.centrelines = as_voxels(centrelines, "The centrelines", 2)
        if self.centrelines.shape[1] != ndim:
            raise InputError(f"centrelines need {ndim} coordinates each, not {self.centrelines.shape[1]}.")
        self.rejected = np.broadcast_to(False, self.labels.shape) if rejected is None else np.asarray(rejected, bool)
        if self.rejected.shape != self.labels.shape:
            raise InputError(f"rejected has shape {self.rejected.shape}, and labels have {self.labels.shape}.")

    def labels_in(self, region: Region) -> Array:
        """The labels in a region of the image, which are 0 where none were given."""
        return self._part_in(self.labels, region)

    def rejected_in(self, region: Region) -> Array:
        return self._part_in(self.rejected, region)

    def _part_in(self, values: Array, region: Region) -> Array:
        part = np.zeros(extent(region), values.dtype)
        part[within(self.region, region)] = values[within(region, self.region)]
        return part

    def objects(self) -> list["ExampleObject"]:
        ids, numbers = None, self.labels.view(np.uint8) if self.labels.dtype == bool else self.labels
        if numbers.max(initial=0) > DENSE_IDS:
            ids = np.unique(numbers[numbers > 0])
            numbers = np.where(numbers > 0, np.searchsorted(ids, numbers) + 1, 0)
        found = []
        for index, bounds in enumerate(ndi.find_objects(numbers) if numbers.size else []):
            label = index + 1 if ids is None else int(ids[index])
            if bounds is not None and (weight := self.weights.get(label, 1.0)):
                found.append(ExampleObject(self, label, placed(bounds, self.region), weight))
        return found


class ExampleObject(NamedTuple):
    """One object of an example, with its bounds in the image."""

    example: Example
    label: int
    bounds: Region
    weight: float

    def mask(self) -> Array:
        """Within its bounds."""
        mask: Array = self.example.labels[within(self.bounds, self.example.region)] == self.label
        return mask

    def is_usable(self) -> bool:
        """Not a speck, nor one slice of an object in a volume, whose other slices would be taken for background."""
        is_flat = any(
            size == 1 < whole for size, whole in zip(extent(self.bounds), self.example.volume.shape, strict=True)
        )
        is_slice = is_flat and len(self.bounds) == 3 and not len(self.example.centrelines)
        return not is_slice and int(np.count_nonzero(self.mask())) >= LEAST_VOXELS


def sample_objects(examples: Iterable[Example]) -> list[ExampleObject]:
    """All objects or, if there are many, a sample that favours those of more weight. They keep their order."""
    given = list(examples) if isinstance(examples, Iterable) else [None]
    if not all(isinstance(example, Example) for example in given):
        raise InputError("Give the examples as a list, such as [gs.Example(image, labels)].")
    usable = [example for example in given if example is not None]
    order = _drawn([max([1.0, *example.weights.values()]) for example in usable])
    listed: dict[int, list[ExampleObject]] = {}
    for index in order:
        if len(listed) < MOST_EXAMPLES and (own := usable[index].objects()):
            listed[index] = own
    objects, kept = [one for index in sorted(listed) for one in listed[index]], list[int]()
    for index in _drawn([one.weight for one in objects]):
        if len(kept) < MOST_OBJECTS and objects[index].is_usable():
            kept.append(index)
    return [objects[index] for index in sorted(kept)]


def _drawn(weights: Sequence[float]) -> list[int]:
    """The order in which they are drawn without replacement."""
    waits = np.log(np.random.default_rng(0).exponential(size=len(weights))) - np.log(weights)
    order: list[int] = np.argsort(waits, kind="stable").tolist()
    return order
