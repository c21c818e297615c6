"""What the widget shows, and its keys."""

from dataclasses import dataclass

from ..monitor import Progress
from ..result import Result

# napari leaves these letters free in the viewer and in every kind of layer.
BOX_KEY, SWITCH_KEY, LASSO_KEY, BRUSH_KEY, ACCEPT_KEY, UNDO_KEY, CLEAR_KEY = "Q", "W", "J", "H", "G", "U", "K"


@dataclass(frozen=True)
class Status:
    """`message` says what to do next. `progress` is set while work runs."""

    message: str = ""
    is_problem: bool = False
    progress: Progress | None = None
    result: Result | None = None
    seconds: float = 0.0
