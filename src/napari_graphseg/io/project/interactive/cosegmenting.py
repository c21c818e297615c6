"""Cosegmenting frames with the hints that their projects hold, and accepting what is found."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ....errors import InputError
from ....grid import Sliceable, bounding_region, corners, whole_region
from ....monitor import Monitor
from ....prompts import Outline, Prompt, Seeds
from ...image import Frame as Pixels
from ..commands.objects import ObjectCommands
from ..reader import ProjectReader
from ..records.image import Frame, Scene
from ..records.inferred import COMMON, FrameIndex, Inferred, digest_of
from ..records.masks import Mask
from ..records.objects import Candidate, Certificate
from .marks import Mark
from .prompt_kinds import KINDS, KNOWN_SLICES, SEGMENT
from .segmenting import Request, Solver

ACCEPTING = "accept the common object"  # The name of the undo step.


class Hints(NamedTuple):
    """The boxes, clicks and strokes under way on a frame or, failing those, its accepted objects."""

    marks: tuple[Mark, ...] = ()
    labels: Sliceable | None = None

    @classmethod
    def of(cls, project: ProjectReader, frame: Frame, label_set: int = 0) -> "Hints":
        plain = (mark for mark in project.marks(SEGMENT) if mark.frame == frame and not KINDS[mark.use].extra)
        marks = tuple(replace(own, reading=None, stands_for=()) for own in plain if own.use != KNOWN_SLICES.name)
        return cls(marks, project.labels(frame, label_set))

    def prompts(self, pixels: Pixels, monitor: Monitor) -> tuple[Prompt, ...]:
        monitor.check()
        if self.marks:
            return Solver().prompts(Request(self.marks[0].frame, self.marks, pixels), monitor.silent())[0]
        if self.labels is None or not (inside := self.labels[whole_region(self.labels.shape)] != 0).any():
            return ()
        region = bounding_region(inside)
        return Outline(inside[region], corners(region)[0]), Seeds(np.argwhere(inside))


class CommonObject(NamedTuple):
    mask: Mask
    certificate: Certificate
    scene: Scene
    had_hint: bool


def search(
    frames: Sequence[Pixels],
    hints: Sequence[Hints],
    names: Sequence[str],
    method: str,
    scorer: Path | None,
    monitor: Monitor,
) -> list[CommonObject]:
    """The common object in each frame. It only reads, so it may run on another thread."""
    from ....series.cosegmentation import cosegment  # These load numba.
    from ....series.objects import Scorer

    prompts = [own.prompts(pixels, monitor) for pixels, own in zip(frames, hints, strict=True)]
    results = cosegment(
        [own.pixels for own in frames],
        frames[0].channel_axis,
        method,
        prompts={index: own for index, own in enumerate(prompts) if own},
        spacing={index: own.spacing for index, own in enumerate(frames)},
        names=names,
        scorer=None if scorer is None else Scorer.load(scorer),
        monitor=monitor.without_results(),
    )
    return [
        CommonObject(
            Mask.of_crop(result.region, result.region_labels), Certificate.of(result), Scene.of(*pixels), bool(own)
        )
        for result, pixels, own in zip(results, frames, prompts, strict=True)
    ]


def accept_common(
    project: ObjectCommands, masks: Mapping[Frame, tuple[Mask, CommonObject]], label_class: int = 0, label_set: int = 0
) -> int:
    """Make one object of the masks, each of which is what was found on its frame or a correction of that."""
    with project.transaction(ACCEPTING):
        id = project.next_id
        for frame, (mask, found) in masks.items():
            if mask - project.occupied(frame, mask, label_set):
                project.accept([Candidate(mask=mask, id=id)], frame, label_class, label_set)
                digest = digest_of(found.mask.indices(project.image.shape))
                scene = project.case.witnessed(found.scene, frame, found.mask)
                project.set_inferred(FrameIndex(frame), {id: Inferred(COMMON, digest, found.certificate, scene=scene)})
        if id not in project:
            raise InputError("There is nothing to accept here: what was found is empty, or lies in accepted objects.")
    return id
