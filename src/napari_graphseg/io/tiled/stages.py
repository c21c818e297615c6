"""Work as stages of tasks, whoever runs them."""

from collections.abc import Callable, Generator, Iterable
from typing import Any, NamedTuple, TypeAlias


class Stage(NamedTuple):
    """Tasks that may run at once, anywhere. The next stage waits for all, and is sent their results in order."""

    title: str
    tasks: Iterable[Callable[[], Any]]
    size: int = 1


Stages: TypeAlias = Generator[Stage, list[Any], dict[str, Any]]  # A job. It returns its report.
