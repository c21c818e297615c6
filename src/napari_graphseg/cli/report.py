"""What a command says while it works, and when it ends."""

from argparse import Namespace
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

from ..monitor import Monitor
from ..result import LIKELY_GOOD


class Exit(IntEnum):
    """1 is left to Python, for a crash. 2 is also argparse's, for a wrong option."""

    OK = 0
    BAD_INPUT = 2
    INCOMPLETE = 3
    DIFFERENT = 4
    INTERRUPTED = 130


class Report(NamedTuple):
    """`facts` are for `--json` and `lines` for people. `problems` go to standard error in either case."""

    exit: Exit
    facts: dict[str, Any]
    lines: Sequence[str] = ()
    problems: Sequence[str] = ()

    @classmethod
    def stopped(cls, exit: Exit, message: str) -> "Report":
        return cls(exit, {"error": message}, problems=[message])


def describe(facts: dict[str, Any]) -> list[str]:
    """The notes, a line for each object, and the files."""
    lines = list(facts["notes"])
    for found in facts["objects"]:
        parts = [found["class"]] if found["class"] else []
        parts.append(f"{found['voxels']:,} voxels")
        if found["length"] is not None:
            parts.append(f"{found['length']:,.1f} {found['unit']} long")
        if (dice := found["expected_dice"]) is not None:
            # A filament's Dice is low even where its route is right.
            advice = " (check this)" if dice < LIKELY_GOOD and found["length"] is None else ""
            parts.append(f"estimated Dice {dice:.2f}{advice}")
        if found["gap"] is not None:
            parts.append(f"gap {found['gap']:,.0f}")
        verdicts = dict.fromkeys(certificate["verdict"] for certificate in found["certificates"])
        parts.append(found["method"] if found["edited"] or len(verdicts) != 1 else next(iter(verdicts)))
        lines.append(f"{found['id']:>4} {found['name']}".rstrip() + f": {', '.join(parts)}")
    return lines + [f"Wrote {path}" for path in facts["files"].values()]


def progress_bar(options: Namespace, total: int, unit: str) -> Any:
    """On standard error, and only if that is a terminal."""
    from tqdm import tqdm

    return tqdm(total=total, unit=unit, leave=False, disable=options.quiet or None)


def shown_on(bar: Any) -> Monitor:
    return Monitor(lambda now: bar.set_postfix_str(now.stage + (f" {now.fraction:.0%}" if now.fraction else "")))
