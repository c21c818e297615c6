"""From marks to a frozen request, and from that to an answer. Only `Request.of` touches layers."""

import itertools
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

import numpy as np
from skimage.draw import line_nd

from ..errors import InputError
from ..grid import Sliceable
from ..monitor import Monitor
from ..prompts import Occupied, Prompt, Seeds
from ..result import Result
from ..settings import Settings
from .axes import Role
from .enclosures import Depth, Flat, enclose, flatten, group
from .marks import ENCLOSING, Mark
from .source import Frame, FrameView, Source

if TYPE_CHECKING:
    from ..segmenter import Segmenter


def frame_of(mark: Mark, source: Source) -> Frame:
    frame = tuple(source.frames_of(mark.places[0]).tolist())
    if not all(0 <= index < source.shape[axis] for index, axis in zip(frame, source.axes(Role.TIME), strict=True)):
        raise InputError("The image has no such frame. Move the time slider onto the image.")
    return frame


def interpret(mark: Mark, source: Source) -> Flat | Seeds:
    """What one mark says. Raises `InputError` if it says nothing about the image."""
    frame = frame_of(mark, source)
    if mark.kind in ENCLOSING:
        return flatten(mark, source)
    points = source.in_space(mark.places[(source.frames_of(mark.places) == frame).all(axis=1)])
    if mark.kind in ("line", "path"):
        points = np.hstack([line_nd(a, b, endpoint=True) for a, b in itertools.pairwise(points)]).T
    voxels = np.rint(points)
    voxels = voxels[((voxels >= 0) & (voxels < source.spatial_shape)).all(axis=1)]
    if not len(voxels):
        raise InputError(f"That {mark.kind} lies outside the image. Put it on the image.")
    return Seeds(voxels, mark.label)


@dataclass(frozen=True, eq=False)
class Request:
    """The marks of the frame that was drawn on last, with all that is needed to solve them."""

    frame: Frame
    marks: tuple[Mark, ...]
    parts: tuple[Flat | Seeds, ...]
    pixels: FrameView
    spacing: tuple[float, ...]
    occupied: FrameView | None
    settings: Settings
    scene: object  # Equal for requests that one segmenter can serve.

    @classmethod
    def of(
        cls, marks: Sequence[Mark], source: Source, objects: Sliceable | None, settings: Settings, revision: int
    ) -> "Request":
        frame = frame_of(marks[-1], source)
        marks = tuple(mark for mark in marks if frame_of(mark, source) == frame)
        parts = tuple(interpret(mark, source) for mark in marks)
        occupied = None if objects is None else source.labels(frame, objects)
        scene = (revision, frame, settings)
        return cls(frame, marks, parts, source.pixels(frame), source.spacing, occupied, settings, scene)


@dataclass(frozen=True)
class Answer:
    request: Request
    result: Result
    depth: Depth | None
    seconds: float


class Solver:
    """Answers requests on the worker's thread, keeping one segmenter for as long as the scene stays the same."""

    def __init__(self) -> None:
        self._scene: object = None
        self._segmenter: Segmenter

    def answer(self, request: Request, monitor: Monitor) -> Answer:
        from ..segmenter import Segmenter  # Loads numba, so not on the window's thread.

        began = time.perf_counter()
        if request.scene != self._scene:
            pixels = request.pixels
            self._segmenter = Segmenter(pixels, request.spacing, pixels.channel_axis, **asdict(request.settings))
            self._scene = request.scene
        prompts, depth = self._prompts(request, monitor)
        result = self._segmenter.solve(prompts, monitor)
        return Answer(request, result, depth, time.perf_counter() - began)

    def _prompts(self, request: Request, monitor: Monitor) -> tuple[list[Prompt], Depth | None]:
        groups = {members[-1]: members for members in group([part for part in request.parts if isinstance(part, Flat)])}
        prompts: list[Prompt] = [] if request.occupied is None else [Occupied(request.occupied)]
        depth = None
        for part in request.parts:
            if not isinstance(part, Flat):
                prompts.append(part)
            elif part in groups:
                prompt, depth = enclose(
                    groups[part],
                    request.pixels.shape[: len(request.spacing)],
                    lambda box, axis: self._segmenter.deepen(box, axis, monitor),
                    request.settings.max_megavoxels * 1e6,
                )
                prompts.append(prompt)
        return prompts, depth
