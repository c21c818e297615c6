"""One image of a batch. Its project holds how far it has come, so that it can go on from there."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..io.project import ImageInfo, Project
from . import outputs
from .plan import Wishes, plan
from .solving import keep
from .source import Source, open_image
from .speculation import attempts
from .tasks import Task

NOTE = "batch"


@dataclass(frozen=True)
class Errand:
    source: Source
    wishes: Wishes
    project: Path
    files: outputs.Outputs
    overwrite: bool

    def run(self, client: Any, window: Callable[[], int], count: Callable[..., object]) -> dict[str, Any]:
        """Only the workers read the image. Only this process changes the project."""
        image, tasks, job = client.submit(_prepare, self, pure=False).result()
        with self._open(image, job) as project:
            state = project.note(NOTE)
            resumed = state["done"]
            count(found=len(left := tasks[resumed:]))
            for task, attempt in zip(left, attempts(client, self.source, project, left, window), strict=True):
                with project.transaction():
                    state["problems"] += tuple(keep(project, task, attempt))
                    state["done"] += 1
                    project.set_note(NOTE, state)
                count(kept=1)
        due = {kind: path for kind, path in self.files.items() if path.name in state["stale"] or not path.exists()}
        facts: dict[str, Any] = client.submit(_export, self, due, pure=False).result()
        if state["stale"]:
            with Project(self.project) as project:
                project.set_note(NOTE, state | {"stale": ()})
        files = {kind: str(path) for kind, path in (self.files | {"project": self.project}).items() if path.exists()}
        return facts | {"files": files, "problems": list(state["problems"]), "solved": len(left), "resumed": resumed}

    def _open(self, image: ImageInfo, job: str) -> Project:
        inputs = [self.source.path, *self.wishes.files]
        if self.overwrite or not self.project.exists():
            outputs.check(self.files | {"project": self.project}, inputs, self.overwrite)
            stale = tuple(path.name for path in self.files.values() if path.exists())
            state = {"job": job, "done": 0, "problems": (), "stale": stale}
            return Project.create(self.project, image, self.overwrite, notes={NOTE: state})
        with Project(self.project) as project:
            if (project.note(NOTE) or {}).get("job") != job:
                raise InputError(
                    f"{self.project} exists, and was made from other prompts or settings. "
                    "Choose another folder, or give --overwrite."
                )
            project.check_image(image)
        return Project(self.project)


def _prepare(errand: Errand) -> tuple[ImageInfo, list[Task], str]:
    wishes, image = errand.wishes, open_image(errand.source)
    tasks, info = plan(wishes, image), ImageInfo.of(image)
    job = hashlib.sha256(repr((wishes.is_trace, wishes.time, wishes.settings, info.axes, info.scene.spacing)).encode())
    for path in wishes.files:
        job.update(path.read_bytes())
    return info, tasks, job.hexdigest()


def _export(errand: Errand, files: outputs.Outputs) -> dict[str, Any]:
    # It may run twice, if its worker dies.
    with Project(errand.project) as project:
        return outputs.write(files, project, open_image(errand.source), overwrite=True)
