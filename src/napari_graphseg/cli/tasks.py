"""What there is to solve."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..grid import Array, corners
from ..io.prompt_shapes import Flat
from ..prompts import Box, Connect, Outline, Prompt, Seeds, Star

# Flat shapes that show one object become a prompt only once their depth is estimated.
Part: TypeAlias = Prompt | list[Flat]


class Target(NamedTuple):
    """The object that a label of the result goes to. An id of 0 is yet to be chosen."""

    id: int = 0
    name: str = ""


@dataclass(eq=False)
class Task:
    """One cut of `parts`, or one trace through `clicks`. `where` is for messages."""

    where: str
    time: int
    parts: list[Part] = field(default_factory=list)
    clicks: Array | None = None
    targets: dict[int, Target] = field(default_factory=lambda: {1: Target()})
    settings: dict[str, Any] = field(default_factory=dict)
    prior: Path | None = None


def bounds_of(parts: list[Part]) -> Array | None:
    """The first and the last voxel of the box around what marks an object, if anything does."""
    points: list[Any] = []
    for part in parts:
        match part:
            case list():
                points += [end for flat in part for end in corners(flat.region) - np.array([[0], [1]])]
            case Box():
                points += [part.start, np.subtract(part.stop, 1)]
            case Outline(origin=tuple(origin)):
                points += [origin, np.add(origin, part.mask.shape) - 1]
            case Seeds(points=voxels, label=label) if label and voxels.size:
                points += [voxels.min(axis=0), voxels.max(axis=0)]
            case Star() | Connect():
                points += list(part.centres) if isinstance(part, Star) else [part.a]
    if len({len(point) for point in points}) != 1:
        return None
    return np.array([np.min(points, axis=0), np.max(points, axis=0)])
