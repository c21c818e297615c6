"""What the widget shows and says, and its keys."""

from dataclasses import dataclass
from typing import NamedTuple

from ..io.project import Certificate
from ..monitor import Progress
from ..result import Result

# napari leaves these free in the viewer and in every kind of layer. The tools' keys are in `prompt_kinds`.
SWITCH_KEY, ACCEPT_KEY, UNDO_KEY, REDO_KEY, CLEAR_KEY = "W", "G", "U", "Shift+U", "K"
UNCERTAINTY_KEY, REOPEN_KEY, SELECT_KEY, NEST_KEY = "Shift+W", "Shift+R", "Shift+F", "Shift+N"
CANDIDATE_KEY, FIND_ALL_KEY, ACCEPT_ALL_KEY = "Shift+Q", "Shift+M", "Shift+G"
TRACK_KEY, DOUBT_KEY, CUT_KEY, MASKS_KEY = "Shift+T", "Shift+D", "Shift+X", "Shift+H"
NEXT_OBJECT_KEY, RIGHT_KEY = "Shift+O", "Shift+Y"
ARBOR_KEY, PRUNE_DOUBTFUL_KEY, PRUNE_KEY = "Shift+E", "Shift+S", "Shift+C"

REVIEW_KEY = "Shift+J"
DIVIDES_KEY, SAME_KEY, ENDS_KEY, SWAP_KEY = "Shift+Y", "Shift+K", "Shift+E", "Shift+S"  # In the Track mode.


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

    def only_advances(self, before: "Status") -> bool:
        """Whether this is the same status, but for work under way that has got further."""
        if self.progress is None or before.progress is None or self.progress is before.progress:
            return False
        return all(value is getattr(before, name) for name, value in vars(self).items() if name != "progress")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def short_number(value: float) -> str:
    """In seven characters at most, to fit a column."""
    size = abs(value)
    if size == 0 or 0.001 <= size < 999.95:
        return f"{value:.4g}" if size >= 1 else f"{round(value, 4):g}"
    if 1 <= size < 99_999.5:
        return f"{value:,.0f}"
    digits, power = f"{value:.{2 if size > 1 else 1}e}".split("e")
    return f"{digits}e{int(power)}"


def certified(certificate: Certificate) -> str:
    bound, gap = certificate.lower_bound, certificate.gap
    proof = "" if bound is None else f"\nlower bound: {bound:,.0f}\ngap: {gap:,.0f} ({certificate.relative_gap:.1%})"
    return f"energy: {certificate.energy:,.0f}{proof}\n{certificate.verdict}"
