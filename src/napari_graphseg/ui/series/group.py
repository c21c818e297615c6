"""The pictures in which a common object is sought, and what the annotator has said about each."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from napari.layers import Image, Labels

from ...errors import InputError
from ...grid import Array, Region, bounding_region, corners, whole_region
from ...io.project import Certificate
from ...monitor import Monitor
from ...prompts import Outline, Prompt, Seeds
from .. import rehearsals, warmup
from ..layers.adoption import adopt_file_geometry
from ..layers.axes import Role, roles_of
from ..layers.navigation import frame_on_show
from ..layers.own_layers import Task
from ..layers.source import Frame, FrameView, Source, default_level, split_with
from ..marking.marks import BACKGROUND, OBJECT
from ..segment.request import Request, Solver, frame_of
from ..uses import OBJECTS_OF
from ..workspace import Workspace
from .course import Course, name_of


@dataclass(frozen=True)
class Picture:
    """`key` stays the same while the sliders move."""

    source: Source
    frame: Frame
    name: str
    key: Hashable


class Found(NamedTuple):
    region: Region
    inside: Array
    certificate: Certificate
    was_marked: bool


def images_of(workspace: Workspace) -> list[Picture]:
    """Each image on the frame that is on show. Layers that are channels of one count once."""
    images, chosen, pictures = workspace.images(), workspace.unchecked_source(), []
    for image in images:
        if chosen is not None and image is chosen.image:
            source = chosen
        elif (layers := split_with(image, images))[0] is image and not (chosen and {*layers} & {*chosen.layers}):
            source = Source(tuple(layers), roles_of(image), default_level(image))
        else:
            continue
        pictures.append(Picture(source, frame_on_show(workspace.viewer, source), image.name, image.unique_id))
    return pictures


def frames_of(workspace: Workspace) -> list[Picture]:
    source = workspace.source()
    stations = map((course := Course.on_show(workspace.viewer, source, Role.TIME)).station, range(course.length))
    return [Picture(source, at.frame, name_of(at), (source.image.unique_id, at.frame)) for at in stations]


def objects_of(image: Image, workspace: Workspace) -> Labels | None:
    layers = (layer for layer in workspace.viewer.layers if isinstance(layer, Labels))
    return next((layer for layer in layers if layer.metadata.get(OBJECTS_OF) == image.unique_id), None)


def settle_geometry(workspace: Workspace) -> None:
    """Give the stacks that were never chosen the axes and spacing of their files."""
    for image in workspace.images():
        if image.ndim > 2:
            adopt_file_geometry(image, workspace.viewer.layers)


def search(
    pictures: Sequence[Picture], workspace: Workspace, method: str, scorer: Path | None
) -> Callable[[Monitor], list[Found]]:
    """What finds the common object on the worker's thread. Raises `InputError` for pictures that do not go together."""
    _check(pictures)
    requests = [_request(picture, workspace) for picture in pictures]
    accepted = [_accepted(picture, workspace) for picture in pictures]
    names = [f"“{picture.name}”" for picture in pictures]

    def work(monitor: Monitor) -> list[Found]:
        from ...series.cosegmentation import cosegment  # These load numba.
        from ...series.objects import Scorer

        prompts = {}
        for index, (request, labels) in enumerate(zip(requests, accepted, strict=True)):
            monitor.check()
            if own := Solver().prompts(request, monitor.silent())[0] if request.marks else _exactly(labels):
                prompts[index] = own
        results = cosegment(
            [request.pixels for request in requests],
            requests[0].pixels.channel_axis,
            method,
            prompts=prompts,
            spacing={index: request.spacing for index, request in enumerate(requests)},
            names=names,
            scorer=None if scorer is None else Scorer.load(scorer),
            monitor=monitor.without_results(),
        )
        return [
            Found(result.region, result.region_labels != 0, Certificate.of(result), index in prompts)
            for index, result in enumerate(results)
        ]

    return warmup.after(warmup.stage(rehearsals.cosegment, len(requests[0].spacing), method), work)


def _check(pictures: Sequence[Picture]) -> None:
    first = pictures[0]
    for picture in pictures:
        try:
            picture.source.check()
        except InputError as error:
            raise InputError(f"Choose “{picture.name}” under Image. {error}") from error
        for what, own, usual in (
            ("axes of space", len(picture.source.spatial_shape), len(first.source.spatial_shape)),
            ("channels", picture.source.channel_count, first.source.channel_count),
        ):
            if own != usual:
                raise InputError(
                    f"“{picture.name}” and “{first.name}” have unequal numbers of {what}, {own} and {usual}. "
                    "Untick one of them."
                )


def _request(picture: Picture, workspace: Workspace) -> Request:
    """With the boxes, clicks and strokes that are not accepted yet."""
    source, log = picture.source, workspace.logs.get(Task.SEGMENT)
    marks = [shelved.mark for shelved in workspace.shelf.get((source.image.unique_id, Task.SEGMENT), ())]
    if log is not None and source.image is workspace.image:
        marks += log.marks
    plain = [
        replace(mark, reading=None, stands_for=())
        for mark in marks
        if mark.label in (OBJECT, BACKGROUND) and frame_of(mark, source) == picture.frame
    ]
    return Request.plain(plain, source, picture.frame, picture.key)


def _accepted(picture: Picture, workspace: Workspace) -> FrameView | None:
    layer = objects_of(picture.source.image, workspace)
    fits = layer is not None and layer.data.shape == picture.source.shape
    return picture.source.labels(picture.frame, layer.data) if layer is not None and fits else None


def _exactly(labels: FrameView | None) -> tuple[Prompt, ...]:
    """The prompts that allow only the accepted objects."""
    if labels is None or not (inside := labels[whole_region(labels.shape)] != 0).any():
        return ()
    region = bounding_region(inside)
    return Outline(inside[region], corners(region)[0]), Seeds(np.argwhere(inside))
