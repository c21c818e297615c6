"""What the annotator drew, before it becomes a prompt."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

from ...grid import Array, Region
from ...prompts import Box, Occupied, Prompt, Seeds
from ..layers.axes import Role

BACKGROUND, OBJECT, CONNECT, MEND, STAR = range(5)  # What a mark says.
ENCLOSING = ("rectangle", "ellipse", "polygon")


@dataclass(frozen=True)
class Reopened:
    """An accepted object that is being corrected. It stays in its layer until the correction is accepted."""

    layer_id: Hashable
    id: int
    frame: tuple[int, ...]
    room: Region | None  # A box around it, if the preview starts as its voxels and not from the marks alone.
    neighbours: Occupied | None = None  # As they were when this mark was last solved, so that it gives the same.


class Lookalike(NamedTuple):
    """The prompts of a match, which is solved only when its turn comes."""

    box: Box
    seed: Seeds


@dataclass(frozen=True, eq=False)
class Turn:
    """The matches of the object `example`, and which of them is on show."""

    example: int
    frame: tuple[int, ...]
    roles: tuple[Role, ...]
    matches: tuple[Lookalike, ...]
    index: int = -1


@dataclass(frozen=True, eq=False)
class Mark:
    """One shape, click or stroke.

    Attributes:
        key: equal for marks of one layer that look the same.
        kind: a napari shape type, "click" or "stroke".
        data: its vertices or voxels as its layer holds them, (n, layer.ndim).
        places: the same in the image's data coordinates, (n, image.ndim).
        value: the label that a stroke was painted with.
        depth: the half-open range of slices that the annotator gave to a flat shape.
        reading: the rank of the reading that was chosen after this mark, and how many there were.
        stands_for: the prompts of a match, for which this box was drawn.
        turn: the match that it proposes or corrects.
    """

    layer_id: Hashable
    key: Hashable
    kind: str
    label: int
    data: Array
    places: Array
    value: int = 0
    depth: tuple[int, int] | None = None
    reopens: Reopened | None = None
    reading: tuple[int, int] | None = None
    stands_for: tuple[Prompt, ...] = ()
    turn: Turn | None = None
