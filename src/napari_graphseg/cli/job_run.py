"""Taking one job of a batch through its stages, whoever does the tasks."""

from collections.abc import Callable
from typing import Any

from ..errors import InputError
from ..io.tiled.stages import Stage, Stages


class JobRun:
    """How far one job has come.

    Attributes:
        waiting: the present stage's tasks that nobody has taken, each with its place.
        outcome: the job's report, or the problem that ended it; None while it runs.
    """

    def __init__(self, stages: Stages) -> None:
        self.outcome: dict[str, Any] | str | None = None
        self._stages = stages
        self._begin(next(stages))

    def take(self, place: int, get_result: Callable[[], Any]) -> None:
        """Take in the result of a task, and begin the next stage if it was the last."""
        if self.outcome is not None:
            return
        try:
            self.results[place] = get_result()
            if len(self.results) == self.stage.size:
                self._begin(self._stages.send([self.results[n] for n in range(self.stage.size)]))
        except StopIteration as end:
            self.outcome = end.value
        except InputError as error:
            self.outcome = str(error)
        except Exception as error:  # Whatever one image does, the others go on.
            self.outcome = f"{type(error).__name__}: {error}"

    def work_alone(self) -> None:
        """Do the tasks in this process, until there is a stage that workers could share."""
        while self.outcome is None and self.stage.size == 1:
            self.take(*next(self.waiting))

    def _begin(self, stage: Stage) -> None:
        self.stage, self.waiting, self.results = stage, enumerate(stage.tasks), dict[int, Any]()
