"""Solving a project's objects again, with the corrections made by hand laid over the result."""

import math
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

from ....errors import InputError
from ....monitor import Monitor
from ....settings import Settings
from ..case import Case, read_case
from ..project import Project
from ..records.image import Frame, ImageInfo
from ..records.models import StoredModel, unpacked
from ..records.objects import VERSION, Cut, Record, Step, Traced, TracedTree


def find_image(project: Project, path: Path | None = None, axes: str | None = None) -> None:
    """Read the project's image, from `path` if it has moved, and check its values. The project's file is unchanged."""
    then = replace(project.image, path=path.absolute() if path else project.image.path, axes=axes or project.image.axes)
    if path is None and not (then.path and then.path.exists()):
        missing = "an image that had no file" if then.path is None else f"{then.path}, which is gone"
        raise InputError(f"{project.name} was made on {missing}. Say where the image is with --image.")
    image = read_case(then, project.name)
    project.attach(image)
    now = ImageInfo.of(image, then.level)
    project.check_image(replace(now, frames=then.frames) if math.prod(then.frames) == image.time_points else now)
    project.image = then


@dataclass
class Replay:
    """Changes `project`, so give it a copy.

    Attributes:
        differences: by id, in how many voxels the steps came out otherwise.
        versions: the other versions of this package that solved those objects.
    """

    project: Project
    differences: Counter[int] = field(default_factory=Counter)
    versions: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        image, info = self.project.case.image, self.project.image
        self._levels = [self.project.case] + [
            Case(image, replace(info, level=number, shape=level.spatial_shape))
            for number, level in enumerate((image, *image.coarser))
            if number != info.level
        ]

    def solve(self, id: int, monitor: Monitor | None = None) -> None:
        """Solve an object again in every frame. One from another level of the pyramid keeps its saved voxels."""
        for frame in [own.frame for own in self.project.record(id).by_frame]:
            record = self.project.record(id).in_frame(frame)
            cases = [self._case_of(step, frame) for step in record.steps]
            steps = tuple(
                _again(step, case, frame, self.project.stored_model(step.model), monitor)
                for step, case in zip(record.steps, cases, strict=True)
            )
            pairs = zip(record.steps, steps, strict=True)
            if count := sum(((old.mask - new.mask) | (new.mask - old.mask)).count for old, new in pairs):
                self.differences[id] += count
                self.versions |= {step.certificate.version for step in record.steps} - {VERSION}
                if all(case is self._levels[0] for case in cases):
                    self._update(record, replace(record, steps=steps))

    def _case_of(self, step: Step, frame: Frame) -> Case:
        for case in self._levels:
            if case.shows(step.scene, frame, lambda: step.mask):
                return case
        time, name = self.project.image.time_of(frame), self.project.case.image.name
        raise InputError(f"Time point {time} of {name} has changed since it was annotated. Use the original.")

    def _update(self, saved: Record, again: Record) -> None:
        project, frame = self.project, saved.frame
        kept = project.mask(saved.id, frame)
        mask = (again.solved - (saved.solved - kept)) | (kept - saved.solved)
        if (mask & kept) or mask - project.occupied(frame, mask, saved.label_set):
            project.put(again, mask)
        elif kept:
            project.paint_voxels(frame, kept.voxels(), 0, saved.label_set)


def _again(step: Step, case: Case, frame: Frame, stored: StoredModel | None, monitor: Monitor | None) -> Step:
    from ....segmenter import Segmenter  # These load numba.
    from ....tracing.tracer import trace
    from ....tracing.tree_tracer import TreeTracer

    scene, channels, model = step.scene, case.fingerprints(frame), unpacked(stored)
    pixels, _, channel_axis = case.pixels(frame, [channels.index(channel) for channel in scene.channels])
    if isinstance(step, Traced):
        found = trace(pixels, step.clicks, scene.spacing, channel_axis, model=model, monitor=monitor)
        return Traced.of(scene, step.clicks, found, step.model)
    if isinstance(step, TracedTree):
        tree = TreeTracer(pixels, scene.spacing, channel_axis, model).trace(step.clicks, monitor)
        return TracedTree.of(scene, step.clicks, tree, step.model)
    result = Segmenter(pixels, scene.spacing, channel_axis, model=model, **step.settings).solve(step.prompts, monitor)
    return Cut.of(scene, step.prompts, Settings(**step.settings), result, step.label, step.model)
