"""What a command has to say when it ends."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple


class Exit(IntEnum):
    """1 is left to Python, for a crash. 2 is also argparse's, for a wrong option."""

    OK = 0
    BAD_INPUT = 2
    INCOMPLETE = 3
    DIFFERENT = 4
    INTERRUPTED = 130


class Outcome(NamedTuple):
    """`facts` are for `--json` and `lines` for people. `problems` go to standard error in either case."""

    exit: Exit
    facts: dict[str, Any]
    lines: Sequence[str] = ()
    problems: Sequence[str] = ()

    @classmethod
    def stopped(cls, exit: Exit, message: str) -> "Outcome":
        return cls(exit, {"error": message}, problems=[message])
