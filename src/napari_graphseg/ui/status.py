"""What the widget shows, and its keys."""

from dataclasses import dataclass
from typing import NamedTuple

from ..monitor import Progress
from ..result import Result

# napari leaves these letters free in the viewer and in every kind of layer.
BOX_KEY, SWITCH_KEY, LASSO_KEY, BRUSH_KEY, ACCEPT_KEY, UNDO_KEY, CLEAR_KEY = "Q", "W", "J", "H", "G", "U", "K"
TRACE_KEY, LOOK_KEY, REOPEN_KEY, SELECT_KEY = "N", "Shift+W", "Shift+R", "Shift+F"
READING_KEY, MORE_KEY, SKIP_KEY, ACCEPT_ALL_KEY = "Shift+Q", "Shift+M", "Shift+K", "Shift+G"
FOLLOW_KEY, DOUBT_KEY = "Shift+T", "Shift+D"
KEY_MEANINGS = {
    BOX_KEY: "box or click",
    LASSO_KEY: "lasso",
    BRUSH_KEY: "object brush",
    TRACE_KEY: "trace",
    SWITCH_KEY: "switch to the opposite tool",
    ACCEPT_KEY: "accept",
    UNDO_KEY: "undo",
    CLEAR_KEY: "clear",
    LOOK_KEY: "where to look",
    REOPEN_KEY: "reopen the object at the cursor",
    READING_KEY: "other reading",
    MORE_KEY: "find more like this",
    SKIP_KEY: "skip a match",
    ACCEPT_ALL_KEY: "accept all matches",
    SELECT_KEY: "select the object at the cursor",
    FOLLOW_KEY: "follow",
    DOUBT_KEY: "next least certain frame",
}


class Checkpoint(NamedTuple):
    """The certificate at some time since a solve began."""

    seconds: float
    energy: float
    lower_bound: float | None


@dataclass(frozen=True)
class Status:
    """`message` says what to do next. `progress` is set while work runs. `edited_energy` scores a painted preview."""

    message: str = ""
    is_problem: bool = False
    progress: Progress | None = None
    result: Result | None = None
    seconds: float = 0.0
    course: tuple[Checkpoint, ...] = ()
    edited_energy: float | None = None
