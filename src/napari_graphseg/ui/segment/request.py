"""From marks to a frozen request, and from that to an answer. Only `Request.of` touches layers."""

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from ...errors import InputError
from ...grid import Region, corners
from ...io.project import watch
from ...io.prompt_shapes import Depth, Flat, enclose, flatten, group, rasterise
from ...monitor import Monitor
from ...prompts import Box, Connect, Occupied, Prior, Prompt, Reading, Seeds, Star, Template
from ...result import Result
from ...settings import Settings
from ..layers.axes import Role
from ..layers.own_layers import Use
from ..layers.source import Frame, FrameView, Source
from ..loop import Solved
from ..marking.marks import CONNECT, ENCLOSING, STAR, Mark, Reopened
from ..workspace import Workspace
from .numbering import Numbering
from .reopening import Details, Sifted

if TYPE_CHECKING:
    from ...segmenter import Segmenter

Part: TypeAlias = Flat | Seeds | Connect | Star


@dataclass(frozen=True)
class Options:
    """What the prompts need besides their places: see `Connect`, `Prior`, `Star`, `Numbering` and `Template`."""

    width: float | None = None
    drawn_axis: int | None = None
    geodesic: bool = False
    several: bool = False
    shape: tuple[int, Template] | None = None  # With the id of the object that it was taken from.


def frame_of(mark: Mark, source: Source) -> Frame:
    frame = tuple(source.frames_of(mark.places[0]).tolist())
    if not all(0 <= index < source.shape[axis] for index, axis in zip(frame, source.axes(Role.TIME), strict=True)):
        raise InputError("The image has no such frame. Move the time slider onto the image.")
    return frame


def latest_frame(marks: Sequence[Mark], source: Source) -> tuple[Frame, tuple[Mark, ...]]:
    """The frame that was drawn on last, and its marks."""
    frame = frame_of(marks[-1], source)
    return frame, tuple(mark for mark in marks if frame_of(mark, source) == frame)


def interpret(mark: Mark, source: Source, options: Options) -> Part:
    """What one mark says. Raises `InputError` if it says nothing about the image."""
    frame = frame_of(mark, source)
    if mark.kind in ENCLOSING:
        if np.ptp(source.frames_of(mark.places), axis=0).any():
            raise InputError("That shape runs along the time axis. Show two spatial axes and draw it again.")
        return flatten(mark.kind, source.in_space(mark.places), source.spatial_shape, mark.depth)
    points = source.in_space(mark.places[(source.frames_of(mark.places) == frame).all(axis=1)])
    voxels = rasterise(mark.kind, points, source.spatial_shape)
    if mark.label == STAR:
        return Star(voxels, options.geodesic)
    return Connect(voxels[0], width=options.width) if mark.label == CONNECT else Seeds(voxels, mark.label)


@dataclass(frozen=True, eq=False)
class Request:
    """The marks of the frame that was drawn on last, with all that is needed to solve them.

    Strokes on the preview that no other prompt follows are `edits`: they change the result and nothing else.
    """

    frame: Frame
    marks: tuple[Mark, ...]
    parts: tuple[Part, ...]
    edits: tuple[Seeds, ...]
    pixels: FrameView
    spacing: tuple[float, ...]
    given: tuple[Occupied | Prior, ...]
    settings: Settings
    options: Options
    preview_id: object
    reopened: Reopened | None
    scene: object  # Equal for requests that one segmenter can serve.

    @classmethod
    def of(cls, marks: Sequence[Mark], workspace: Workspace, settings: Settings, options: Options) -> "Request":
        source = workspace.source()
        frame, marks = latest_frame(marks, source)
        parts = tuple(interpret(mark, source, options) for mark in marks)
        preview = getattr(workspace.find(Use.PREVIEW), "unique_id", None)
        count = max((index + 1 for index, mark in enumerate(marks) if mark.layer_id != preview), default=len(marks))
        edits = tuple(
            Seeds(part.points, mark.value if options.several else part.label)
            for mark, part in zip(marks[count:], parts[count:], strict=True)
            if isinstance(part, Seeds)
        )
        given: list[Occupied | Prior] = []
        reopened = None
        if workspace.objects is not None:
            layer = workspace.ensure_objects().layer
            labels = source.labels(frame, layer.data)
            reopened = next((m.reopens for m in marks if m.reopens and m.reopens.layer_id == layer.unique_id), None)
            given.append(Occupied(labels if reopened is None else Sifted(labels, reopened.id, others=True)))
            if reopened is not None and reopened.room is not None:
                given.append(Prior(Sifted(labels, reopened.id, others=False)))
            if reopened and reopened.neighbours and all(m.reopens and m.reopens.neighbours for m in marks[:count]):
                given = [reopened.neighbours]
        if reopened is None and (prior := workspace.used_as(Use.PRIOR)) is not None:
            if prior.data.shape != source.shape:
                raise InputError(f"“{prior.name}” no longer has the image's shape. Choose another layer to refine.")
            axis = options.drawn_axis if len(source.spatial_shape) == 3 else None
            given.append(Prior(source.labels(frame, prior.data), axis))
        scene = (workspace.revision, frame, settings)
        pixels = source.pixels(frame)
        return cls(
            frame,
            marks,
            parts[:count],
            edits,
            pixels,
            source.spacing,
            tuple(given),
            settings,
            options,
            preview,
            reopened,
            scene,
        )

    @classmethod
    def plain(cls, marks: Sequence[Mark], source: Source, frame: Frame, scene: object) -> "Request":
        """For the marks of one frame of any image, with nothing else given."""
        parts, pixels = tuple(interpret(mark, source, Options()) for mark in marks), source.pixels(frame)
        return cls(frame, tuple(marks), parts, (), pixels, source.spacing, (), Settings(), Options(), None, None, scene)

    @property
    def reread(self) -> Mark:
        """The mark after which a reading is chosen: the one that has it, unless a box came later, or else the last."""
        for mark in reversed(self.marks[: len(self.parts)]):
            if mark.reading and mark.reading[0]:
                return mark
            if mark.kind in ENCLOSING:
                break
        return self.marks[len(self.parts) - 1]

    @property
    def has_prior(self) -> bool:
        return any(isinstance(prompt, Prior) for prompt in self.given)


@dataclass(frozen=True)
class Answer(Solved):
    """`solved` is what `prompts` gave: None if the solve was stopped, and not `result` if a better mask was taken.

    `owners` has, for each of the request's parts, the label of its object, or 0 if it is about all.
    """

    request: Request
    depth: Depth | None
    prompts: tuple[Prompt, ...] = ()
    owners: tuple[int, ...] = ()
    solved: Result | None = None
    details: tuple[Seeds, ...] = ()  # Of a reopened object.
    result: Result = field(kw_only=True)

    @property
    def edits(self) -> tuple[Seeds, ...]:
        return (*self.details, *self.request.edits)


class Solver:
    """Answers requests on the worker's thread, keeping one segmenter for as long as the scene stays the same."""

    def __init__(self) -> None:
        self._scene: object = None
        self._segmenter: Segmenter
        self._details: tuple[Region, Details] | None = None

    def segmenter_for(self, request: Request) -> "Segmenter":
        from ...segmenter import Segmenter  # Loads numba, so not on the window's thread.

        if request.scene != self._scene:
            pixels = request.pixels
            self._segmenter = Segmenter(pixels, request.spacing, pixels.channel_axis, **asdict(request.settings))
            self._scene = request.scene
        return self._segmenter

    def count_readings(self, request: Request, monitor: Monitor) -> int:
        """How many readings the marks have, with the usual one."""
        return 1 + self.segmenter_for(request).count_readings(self.prompts(request, monitor)[0], monitor)

    def answer(self, request: Request, monitor: Monitor) -> Answer:
        began = time.perf_counter()
        prompts, owners, depth = self.prompts(request, monitor)
        details = self._details_of(request, monitor)
        result = self._segmenter.solve(prompts, monitor)
        edits = () if details is None else details.as_edits(result, prompts)
        return Answer(
            request, depth, prompts, owners, result, edits, result=result, seconds=time.perf_counter() - began
        )

    def _details_of(self, request: Request, monitor: Monitor) -> Details | None:
        tag, voxels = request.reopened, request.given[-1:]
        if tag is None or tag.room is None or not isinstance(voxels[0], Prior):
            return None
        if self._details is None or self._details[0] is not tag.room:
            plain = self._segmenter.solve([*request.given, Box(*corners(tag.room))], monitor.silent())
            self._details = tag.room, Details.lost_in(plain, voxels[0])
        return self._details[1]

    def prompts(self, request: Request, monitor: Monitor) -> tuple[tuple[Prompt, ...], tuple[int, ...], Depth | None]:
        """With `Answer.owners`, and the depth of the last box."""
        segmenter, options = self.segmenter_for(request), request.options
        groups = {members[-1]: members for members in group([part for part in request.parts if isinstance(part, Flat)])}
        prompts: list[Prompt] = watch(request.given)
        if options.shape is not None and not options.several and not any(mark.stands_for for mark in request.marks):
            prompts.append(options.shape[1])
        owners: dict[Part, int] = {}
        depth, numbering = None, Numbering()
        for mark, part in zip(request.marks, request.parts, strict=False):
            prompt: Prompt
            if not isinstance(part, Flat):
                prompt = part
            elif part in groups:
                prompt, depth = enclose(
                    groups[part],
                    request.pixels.shape[: len(request.spacing)],
                    lambda box, axis: segmenter.deepen(box, axis, monitor),
                    request.settings.max_megavoxels * 1e6,
                )
            else:
                continue
            if options.several:
                prompt = numbering.label(prompt, mark, is_painted=mark.layer_id == request.preview_id)
                members = groups[part] if isinstance(part, Flat) else [part]
                owners |= dict.fromkeys(members, getattr(prompt, "label", 0))
                prompts.append(prompt)
            else:
                prompts += mark.stands_for or [prompt]
                prompts += [Reading(mark.reading[0])] if mark.reading and mark is request.reread else []
        return tuple(prompts), tuple(owners.get(part, 0) for part in request.parts), depth
