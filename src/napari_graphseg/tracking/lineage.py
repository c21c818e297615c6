"""What tracking is told, and what it answers. This loads nothing heavy."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..grid import Array

SCOPE = "within each window of frames, among its candidate cells and links, given the frames before it"


@dataclass(frozen=True)
class Corrections:
    """What is known of the lineage. Ids are those of the given labels, where one id on two frames is one cell.

    Attributes:
        parents: daughter id → mother id. Each must be given on some frame, and a mother has at most two daughters.
        ends: id → the last frame that the cell may be in. It has no daughters but those in `parents`.
        rejected: frame → a mask of what is not a cell there.

    Example:
        >>> gs.track(frames, labels, corrections=gs.Corrections(ends={2: 1}))
    """

    parents: Mapping[int, int] = field(default_factory=dict)
    ends: Mapping[int, int] = field(default_factory=dict)
    rejected: Mapping[int, Any] = field(default_factory=dict)


class Link(NamedTuple):
    """How a cell came to be in a frame, or left it.

    Attributes:
        event: "move", "division", "start" or "end".
        frame: where `cell` is. For an end, its last frame.
        source, source_frame: the same cell or its mother, in an earlier frame. 0 and `frame` for a start or an end.
        probability: an estimate, not a bound. 1 for what was given.
    """

    event: str
    cell: int
    frame: int
    source: int
    source_frame: int
    probability: float


class TrackedFrame(NamedTuple):
    """A finished frame, with the links that join it to those finished before, and its window's energy, in nats."""

    frame: int
    labels: Array
    links: list[Link]
    energy: float
    lower_bound: float

    @property
    def parents(self) -> dict[int, int]:
        return {link.cell: link.source for link in self.links if link.event == "division"}

    @property
    def gap(self) -> float:
        return self.energy - self.lower_bound


@dataclass(frozen=True, eq=False)
class Tracks:
    """The cells of all frames.

    Attributes:
        labels: (frames, *shape). A cell keeps its id until it divides or ends.
        parents: daughter id → mother id.
        links: every move, division, start and end, each with its probability.
        gaps: for each frame, by how many nats its window's energy may exceed the least. 0 is proven optimal.
        scope: what those gaps hold for.

    Example:
        >>> tracks = gs.track(frames, labels)
        >>> mothers = set(tracks.parents.values())
    """

    labels: Array = field(repr=False)
    parents: dict[int, int]
    links: list[Link] = field(repr=False)
    gaps: Array = field(repr=False)
    scope: str = SCOPE

    @property
    def gap(self) -> float:
        """The largest of `gaps`."""
        return float(self.gaps.max())
