"""The keys of a project's documents, which are part of the file format. docs/projects.md says what each holds."""

import json

from ..records.image import Frame
from ..records.inferred import FrameIndex
from .change import frame_key, frame_of

PROPOSALS, REJECTED_PROPOSALS = "proposals/found", "proposals/rejected"
# What is known of an object in one frame. These keys go on with its id and the frame.
BY_FRAME = ("inferred", "reviewed", "estimate", "lineage/link", "lineage/confirmed", "lineage/end")


def key_in_frame(kind: str, number: int, frame: Frame) -> str:
    """Such as `reviewed/3/[0]`. The number is an object's or, for some kinds, a label set's."""
    return f"{kind}/{int(number)}/{frame_key(frame)}"


def mother_key(id: int) -> str:
    return f"lineage/mother/{int(id)}"


def inferred_key(id: int, at: FrameIndex) -> str:
    return f"{key_in_frame('inferred', id, at.frame)}/{'null' if at.axis is None else int(at.axis)}/{int(at.slice)}"


def subject_of(key: str) -> tuple[int, FrameIndex]:
    """The way back from `inferred_key`."""
    id, frame, axis, index = key.split("/")[1:]
    return int(id), FrameIndex(frame_of(frame), json.loads(axis), int(index))
