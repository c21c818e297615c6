"""What the annotator has drawn and not yet accepted."""

import uuid
from dataclasses import dataclass, field

from ....grid import Array
from ....prompts import Box, Prompt
from ..records.image import Frame
from .prompt_kinds import BOXES

ENCLOSING = ("rectangle", "ellipse", "polygon")


@dataclass(frozen=True)
class Reopened:
    """An accepted object that is being corrected. It stays as it is until the correction is accepted.

    Attributes:
        room: a box around it, if the preview starts as its voxels and not from its prompts.
        as_solved: whether this mark is one of those prompts, which give the same mask among the neighbours of then.
    """

    id: int
    room: Box | None = None
    as_solved: bool = False


@dataclass(frozen=True, eq=False)
class Mark:
    """One shape, click or stroke.

    Attributes:
        use: the name of its kind of prompt, such as "boxes" or "star centres".
        kind: a napari shape type, "click" or "stroke".
        points: its vertices or voxels, (n, ndim), in the spatial axes of `frame`.
        value: 1 for object and 0 for background. Paint on a preview of several objects has the label of one.
        depth: the half-open range of slices that the annotator gave to a flat shape.
        reading: the rank of the reading that was chosen after this mark, and how many there were, or 0.
        stands_for: the prompts that it was drawn to show, if it does not make its own.
        uid: stays the same when the mark is amended.
    """

    use: str
    kind: str
    frame: Frame
    points: Array
    value: int = 1
    depth: tuple[int, int] | None = None
    reading: tuple[int, int] | None = None
    stands_for: tuple[Prompt, ...] = ()
    reopens: Reopened | None = None
    uid: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def is_roi(self) -> bool:
        """Whether the object lies within it."""
        return self.kind in ENCLOSING and self.use == BOXES.name


def latest_frame(marks: tuple[Mark, ...]) -> tuple[Mark, ...]:
    """The marks of the frame that was drawn on last."""
    return tuple(mark for mark in marks if mark.frame == marks[-1].frame)
