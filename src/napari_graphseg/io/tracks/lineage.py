"""Which cell lives when, and which it divided from."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...grid import Array


@dataclass(frozen=True)
class Lineage:
    """A cell keeps its id until it divides or ends.

    Attributes:
        times: id → the rising time points that hold the cell. It may be missing from some in between.
        parents: daughter id → mother id. A mother's last time point is before her daughter's first.
    """

    times: Mapping[int, Sequence[int]]
    parents: Mapping[int, int]

    @cached_property
    def daughters(self) -> dict[int, list[int]]:
        """By the id of each cell that has any."""
        found = defaultdict(list)
        for daughter, mother in sorted(self.parents.items()):
            found[mother].append(daughter)
        return dict(found)

    @cached_property
    def founders(self) -> dict[int, int]:
        """Each cell's earliest ancestor, or itself. Mothers come before their daughters."""
        found: dict[int, int] = {}
        for id in sorted(self.times, key=lambda id: self.times[id][0]):
            found[id] = found[self.parents[id]] if id in self.parents else id
        return found

    def rows(self) -> dict[int, float]:
        """Where each cell lies in a drawing of the trees: leaves a row apart, and a mother amid her daughters."""
        rows: dict[int, float] = {}
        waiting = [id for id in reversed(self.founders) if id not in self.parents]
        while waiting:
            if (id := waiting.pop()) in self.daughters:
                waiting += reversed(self.daughters[id])
            else:
                rows[id] = len(rows)
        for id in reversed(self.founders):
            if id in self.daughters:
                rows[id] = sum(rows[daughter] for daughter in self.daughters[id]) / len(self.daughters[id])
        return rows


class TrackedLabels(NamedTuple):
    """What a file of tracks holds. `labels_at` reads the ids of one of the `length` time points."""

    lineage: Lineage
    length: int
    labels_at: Callable[[int], Array]


def stretches(times: Sequence[int]) -> list[tuple[int, int]]:
    """The first and last of each run of time points."""
    runs = np.split(np.asarray(times), np.flatnonzero(np.diff(times) > 1) + 1)
    return [(int(run[0]), int(run[-1])) for run in runs]


def sums_by_id(labels: Array) -> tuple[Array, Array]:
    """The ids other than 0, and for each a row with its number of voxels and the sums of their coordinates."""
    voxels = np.nonzero(labels)
    ids, ranks = np.unique(labels[voxels], return_inverse=True)
    return ids, np.transpose([np.bincount(ranks, weights, len(ids)) for weights in (None, *voxels)])


def centres_in(labels: Array) -> dict[int, Array]:
    """The centroid of each id, in voxels."""
    ids, sums = sums_by_id(labels)
    return dict(zip(ids.tolist(), sums[:, 1:] / sums[:, :1], strict=True))


def renumbered(labels: Array, ids: Mapping[int, int]) -> Array:
    """With the new id of each that `ids` has, and 0 for the others."""
    old = np.array([0, *sorted(ids)], np.int64)
    new = np.array([0, *(ids[id] for id in sorted(ids))], np.min_scalar_type(max(ids.values(), default=0)))
    result, inside = np.zeros(labels.shape, new.dtype), labels != 0
    values = labels[inside].astype(np.int64)
    ranks = np.searchsorted(old, values).clip(max=len(ids))
    result[inside] = np.where(old[ranks] == values, new[ranks], 0)
    return result
