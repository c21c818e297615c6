"""The whole-image arrays of `Occupied` and `Prior`: lazy views of labels, and the parts of one that a solve read."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ....errors import InputError
from ....grid import Array, Region, Sliceable
from ....prompts import Occupied, Prior, Prompt
from .packing import PackedArrays

Ranges = tuple[range, ...]


def ranges_of(region: Region, shape: Sequence[int]) -> Ranges:
    return tuple(range(size)[span] for span, size in zip(region, shape, strict=True))


def paste(target: Array, target_ranges: Ranges, source: Array, source_ranges: Ranges) -> None:
    """Copy the voxels that two crops of one array share. Their ranges may have steps."""
    into: list[slice] = []
    out_of: list[slice] = []
    for wanted, held in zip(target_ranges, source_ranges, strict=True):
        skipped = max(0, -((wanted.start - held.start) // wanted.step))
        candidates = range(wanted.start + skipped * wanted.step, min(wanted.stop, held.stop), wanted.step)
        shared = [index for index in candidates[: 2 * held.step] if index in held]
        if not shared:
            return
        step = shared[1] - shared[0] if len(shared) > 1 else candidates.stop
        common = range(shared[0], candidates.stop, step)
        for slices, span in ((into, wanted), (out_of, held)):
            slices.append(slice(span.index(common[0]), span.index(common[-1]) + 1, max(1, step // span.step)))
    target[tuple(into)] = source[tuple(out_of)]


@dataclass(frozen=True, eq=False)
class Excerpt:
    """An array of `shape` that is zero outside `crops`."""

    shape: tuple[int, ...]
    dtype: str
    crops: Mapping[Ranges, Array] = field(repr=False)

    def __getitem__(self, region: Region) -> Array:
        wanted = ranges_of(region, self.shape)
        values = np.zeros([len(span) for span in wanted], self.dtype)
        for held, crop in self.crops.items():
            paste(values, wanted, crop, held)
        return values


@dataclass(frozen=True)
class SelectedLabels:
    """Lazily, where `labels` has the object `id` or, with `others`, the labels of all other objects."""

    labels: Sliceable
    id: int
    others: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.labels.shape)

    def __getitem__(self, region: Region) -> Array:
        found = np.asarray(self.labels[region])
        return np.asarray(found * (found != self.id) if self.others else found == self.id)


class _Watched:
    """An array that remembers each crop that is read of it."""

    def __init__(self, array: Sliceable) -> None:
        self.array = array
        self._dtype = "bool"
        self._crops: dict[Ranges, Array] = {}

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.array.shape)

    def __getitem__(self, region: Region) -> Array:
        if (wanted := ranges_of(region, self.shape)) in self._crops:
            return self._crops[wanted]
        values = np.array(self.array[region])
        self._dtype = values.dtype.name
        if values.any():
            values.flags.writeable = False
            self._crops[wanted] = values
        return values

    def excerpt(self) -> Excerpt:
        return Excerpt(self.shape, self._dtype, PackedArrays.of(self._crops))


def watch(prompts: Iterable[Prompt]) -> list[Prompt]:
    """The same prompts, made to remember what one solve reads of other objects and of priors.

    The objects keep their ids, since a click heeds their sizes.
    """
    return [_with_array(prompt, _Watched) for prompt in prompts]


def detach(prompt: Prompt) -> Prompt:
    """A watched prompt that no longer refers to any array of the whole image."""
    return _with_array(prompt, _excerpt)


def _with_array(prompt: Prompt, convert: Callable[[Sliceable], Sliceable]) -> Prompt:
    if isinstance(prompt, Occupied):
        return replace(prompt, labels=convert(prompt.labels))
    if isinstance(prompt, Prior):
        return replace(prompt, probability=convert(prompt.probability))
    return prompt


def _excerpt(array: Sliceable) -> Excerpt:
    if isinstance(array, Excerpt):
        return array
    if not isinstance(array, _Watched):
        raise InputError("Occupied and Prior can be saved only if they were watched. Solve and save watch(prompts).")
    return array.excerpt()
