"""The energy that every method builds."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .grid import Array, Weights, edge_ends, face_offsets
from .native import kernel

# Integer steps in one nat. The quantised energy is the energy: with floats, warm and cold solves would differ.
NAT = 100
OBJECT, FREE, BACKGROUND = 1, 0, -1


def quantise(nats: Array) -> Array:
    """Costs in nats, as int32 steps."""
    steps = np.empty(np.shape(nats), np.int32)
    _quantise(np.ravel(nats), steps.ravel())
    return steps


@kernel
def _quantise(nats: Array, steps: Array) -> None:
    for index in range(nats.size):
        steps[index] = np.rint(nats[index] * np.float32(NAT))


class Groups(NamedTuple):
    """The term  weight · Σ min(object voxels, background voxels)  over groups that should not be split.

    Attributes:
        of_voxel: each voxel's group, or -1 for none.
        outside: for each group, how many more background voxels it has beyond the region.
    """

    of_voxel: Array
    outside: Array
    weight: int

    def cost(self, mask: Array) -> int:
        inside, left = (np.bincount(self.of_voxel[m] + 1, minlength=len(self.outside) + 1)[1:] for m in (mask, ~mask))
        return self.weight * int(np.minimum(inside, left + self.outside).sum())


@dataclass(frozen=True, eq=False)
class Energy:
    """E(x) = Σ unary[p]·x[p] + Σ weights[o][p]·|x[p] - x[p + o]| + groups + constant, over the masks that obey `hard`.

    Attributes:
        unary: int32, the cost of object less the cost of background.
        weights: int32 arrays. With the same dictionary, groups and parents as last time, the flow is reused.
        hard: int8, `OBJECT`, `FREE` or `BACKGROUND`.
        parents: for a star shape, the index in `face_offsets` of the neighbour that each voxel needs, or -1.
    """

    unary: Array
    weights: Weights
    hard: Array
    groups: tuple[Groups, ...] = ()
    constant: int = 0
    parents: Array | None = None

    def evaluate(self, labels: Array) -> float:
        """The energy of a mask; infinite if it breaks a hard constraint or the star shape."""
        mask = labels.astype(bool, copy=False)
        unary, is_obeyed = _sum_inside(mask.ravel(), self.unary.ravel(), self.hard.ravel())
        if not is_obeyed or (self.parents is not None and not _is_star(mask, self.parents)):
            return math.inf
        total = self.constant + unary + boundary_cost(mask, self.weights)
        return total + sum(groups.cost(mask) for groups in self.groups)


@kernel
def _sum_inside(mask: Array, unary: Array, hard: Array) -> tuple[int, bool]:
    """The sum of the mask's unaries, and whether it obeys the hard constraints."""
    total = broken = 0
    for voxel in range(mask.size):
        total += unary[voxel] * mask[voxel]
        broken += hard[voxel] == (BACKGROUND if mask[voxel] else OBJECT)
    return total, broken == 0


def _is_star(mask: Array, parents: Array) -> bool:
    ends = enumerate(edge_ends(offset, mask.shape) for offset in face_offsets(mask.ndim))
    return not any((mask[here] & ~mask[there] & (parents[here] == face)).any() for face, (here, there) in ends)


def boundary_cost(labels: Array, weights: Weights) -> int:
    """The sum of the weights of the edges whose ends have different labels."""
    total = 0
    for offset, weight in weights.items():
        here, there = edge_ends(offset, labels.shape)
        total += int(weight[here][labels[here] != labels[there]].sum(dtype=np.int64))
    return total
