"""`replay`: every step of a project is solved again, and the corrections made by hand are laid over the result."""

import math
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ..errors import InputError
from ..grid import Array, Region
from ..io.project import Cut, ImageInfo, Project, Record, Step, Traced
from ..io.project.records import VERSION
from ..monitor import Monitor
from ..segmenter import Segmenter
from ..settings import Settings
from ..tracing.tracer import trace
from . import outputs
from .outcome import Exit, Outcome
from .progress import progress_bar, shown_on
from .source import Source, open_image, scene_of


class _Channels:
    """Some of the channels on the last axis of an array that may be lazy."""

    def __init__(self, pixels: Any, chosen: list[int]) -> None:
        self._pixels, self._chosen = pixels, chosen
        self.shape, self.dtype = (*pixels.shape[:-1], len(chosen)), pixels.dtype

    def __getitem__(self, region: Region) -> Array:
        return np.asarray(self._pixels[region])[..., self._chosen]


def run(options: Namespace) -> Outcome:
    files = outputs.asked_for(options)
    with TemporaryDirectory() as folder:
        with Project(options.saved) as saved:
            source = _source(saved, options)
            outputs.check(files, [options.saved, source.path], options.overwrite)
            saved.save_copy(Path(folder, options.saved.name))
        with Project(Path(folder, options.saved.name)) as project:
            project.relink(replace(project.image, path=source.path.absolute()))
            ids, differences, versions = project.names(), dict[int, int](), set[str]()
            with project.transaction(), progress_bar(options, len(ids), "object") as bar:
                for id in ids:
                    for frame in [own.frame for own in project.record(id).by_frame]:
                        record = project.record(id).in_frame(frame)
                        if count := _replay(project, record, source, shown_on(bar)):
                            differences[id] = differences.get(id, 0) + count
                            versions |= {step.certificate.version for step in record.steps} - {VERSION}
                    bar.update()
            solved = sum(bool(project.record(id).by_frame) for id in ids if id in project)
            inferred = sorted({id for id, _ in project.inferred()} & project.names().keys())
            facts = outputs.write(files, project, open_image(source), options.overwrite)
    problems = [f"Object {id} differs from the saved one in {count:,} voxels." for id, count in differences.items()]
    problems += [f"Some were solved by version {then}, and this is {VERSION}." for then in sorted(versions)]
    verdict = [] if problems else [f"All {solved:,} solved objects are the same, bit for bit."]
    if inferred:
        verdict.append(
            f"What was followed, copied or cosegmented of {len(inferred):,} objects is kept as it was saved."
        )
    facts["not_solved_again"] = inferred
    facts["differences"] = [{"id": id, "voxels": count} for id, count in differences.items()]
    return Outcome(Exit.DIFFERENT if problems else Exit.OK, facts, outputs.describe(facts) + verdict, problems)


def _source(project: Project, options: Namespace) -> Source:
    then = project.image
    path = options.image or then.path
    if path is None or not (options.image or path.exists()):
        missing = "was made on an image that had no file" if path is None else f"was made on {path}, which is gone"
        raise InputError(f"{project.path.name} {missing}. Say where the image is with --image.")
    source = Source(path, options.axes or then.axes)
    if then.level > len((image := open_image(source)).coarser):
        raise InputError(f"{project.path.name} was made on level {then.level} of a pyramid, which {path.name} lacks.")
    now = ImageInfo.of(image, then.level)
    project.check_image(replace(now, frames=then.frames) if math.prod(then.frames) == image.time_points == 1 else now)
    if then.level == 0 and not np.allclose(then.scene.spacing, now.scene.spacing):
        return replace(source, spacing=then.scene.spacing, unit=then.unit)
    return source


def _replay(project: Project, record: Record, source: Source, monitor: Monitor) -> int:
    """Bring the object up to date, and return in how many voxels its steps came out otherwise."""
    steps = tuple(_again(step, source, sum(record.frame), project.image.level, monitor) for step in record.steps)
    changes = [(old.mask - new.mask) | (new.mask - old.mask) for old, new in zip(record.steps, steps, strict=True)]
    if any(changes):
        kept, again = project.mask(record.id, record.frame), replace(record, steps=steps)
        mask = (again.solved - (record.solved - kept)) | (kept - record.solved)
        if (mask & kept) or mask - project.occupied(record.frame, mask):
            project.put(again, mask)
        elif kept:
            project.paint_voxels(record.frame, kept.voxels(), 0)
    return sum(change.count for change in changes)


def _again(step: Step, source: Source, time: int, level: int, monitor: Monitor) -> Step:
    image, channels = open_image(source), scene_of(source, time, level).channels
    pixels, _, channel_axis = (image, *image.coarser)[level].frame(time)
    if not set(step.scene.channels) <= set(channels):
        raise InputError(f"Time point {time} of {image.name} has changed since it was annotated. Use the original.")
    if step.scene.channels != channels:
        chosen = [channels.index(channel) for channel in step.scene.channels]
        pixels = _Channels(pixels, chosen) if channel_axis is not None else pixels
    if isinstance(step, Traced):
        traced = trace(pixels, step.clicks, step.scene.spacing, channel_axis, monitor=monitor)
        return Traced.of(step.scene, step.clicks, traced)
    result = Segmenter(pixels, step.scene.spacing, channel_axis, **step.settings).solve(step.prompts, monitor)
    return Cut.of(step.scene, step.prompts, Settings(**step.settings), result, step.label)
