"""An image as a worker is told of it."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from uuid import uuid4

from ..errors import InputError
from ..io.images import Image, read_image
from ..io.project import Scene


@dataclass(frozen=True)
class Source:
    """`axes`, `spacing` and `unit` overrule the file. `run` keeps a worker from reusing what an earlier run read."""

    path: Path
    axes: str | None = None
    spacing: tuple[float, ...] | None = None
    unit: str | None = None
    run: str = field(default_factory=lambda: uuid4().hex)


@lru_cache(maxsize=2)
def open_image(source: Source) -> Image:
    image = read_image(source.path, source.axes)
    try:
        image.check_axes()
    except InputError as error:
        raise InputError(f"{error} The option is --axes.") from error
    if source.spacing is None:
        return image
    if len(source.spacing) != len(image.spatial_axes) or min(source.spacing) <= 0:
        raise InputError(f"--spacing must be a positive number for each of {image.name}'s axes {image.spatial_axes}.")
    spacing = {**image.spacing, **dict(zip(image.spatial_axes, source.spacing, strict=True))}
    # Pyramid levels and a header would repeat the file's own spacing.
    return replace(image, spacing=spacing, unit=source.unit or image.unit, coarser=(), header={})


@lru_cache(maxsize=64)
def scene_of(source: Source, time: int, level: int = 0) -> Scene:
    image = open_image(source)
    return Scene.of(*(image, *image.coarser)[level].frame(time))
