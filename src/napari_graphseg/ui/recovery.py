"""Finding an image's autosave again, and showing the image as its project had it."""

from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..io.image import Image
from ..io.project import ImageInfo, Project, places
from ..io.project.case import read_channels, with_values_of
from ..io.project.interactive.prompt_kinds import SEGMENT, TRACE
from .layer_roles import LEVEL, LayerRoles
from .layers.axes import Role, choose_roles, roles_of
from .layers.case import channels_of, describe, file_of
from .layers.own_layers import remove_layers
from .layers.placing import FILE, STEP_GIVEN, image_of, set_spacing
from .layers.source import Source
from .menus import reader
from .status import count

VIEW = "view"  # A note in a project: the shape of the image's layer, and the role of each of its axes.


class ProjectOffer(NamedTuple):
    """A project that the annotator may want. `is_of_other_voxels` says that the image has changed since."""

    path: Path
    words: str
    is_of_other_voxels: bool = False


def view_of(source: Source) -> dict[str, object]:
    shape = tuple(source.image.level_shapes[0][: source.image.ndim].tolist())
    return {"shape": shape, "roles": tuple(role.value for role in source.roles)}


def has_single_axes(source: Source, project: Project) -> bool:
    """Whether the project counts axes of length one, as version 0.1.0 did, that the image's layers leave out."""
    file, then = source.image.metadata.get(FILE), project.image
    if file is None or not file.single_axes:
        return False
    sizes = sorted(size for size in (*then.frames, *then.shape) if size > 1)
    is_alike = sizes == sorted((*source.frames, *source.spatial_shape)) or then.level > 0
    return is_alike and len(then.axes or "") == len(file.axes) + len(file.single_axes)


def show_single_axes(roles: LayerRoles, source: Source, project: Project) -> Source:
    """Open the image again with every axis of its file, as napari cannot give a layer more."""
    file, viewer = source.image.metadata[FILE], roles.viewer
    remove_layers(viewer, [layer for layer in source.layers if layer.metadata.get(FILE) is file])
    whole = with_values_of(project.image, file.unsqueezed())
    added = [viewer.add_image(data, **options) for data, options, _ in reader.channel_layers([whole])]
    return roles.source_of(added[0])


def as_annotated(source: Source, project: Project) -> Source:
    """`source` with the project's level and the roles of its axes, as far as those fit."""
    view, letters, roles = project.note(VIEW), (project.image.axes or "").replace("S", ""), source.roles
    if view is not None and view["shape"] == view_of(source)["shape"]:
        roles = tuple(map(Role, view["roles"]))
    elif len(shown := letters if len(letters) == len(roles) else letters.replace("C", "")) == len(roles):
        roles = tuple({"T": Role.TIME, "C": Role.CHANNEL}.get(letter, Role.SPACE) for letter in shown)
    level = project.image.level
    return replace(source, roles=roles, level=level if level < len(source.image.level_shapes) else source.level)


def show_as_annotated(roles: LayerRoles, source: Source, project: Project) -> None:
    """Give the chosen image the axes and the level of `source`, and the project's channels and spacing."""
    image, then = source.image, project.image
    image.metadata[LEVEL] = source.level
    if then.has_slice_step:
        image.metadata[STEP_GIVEN] = True
    if source.roles != roles_of(image):
        choose_roles(image, source.roles)
    added = list(source.layers)
    for file in (then.path.parent / name for name in then.more_files) if then.path else ():
        with suppress(InputError):  # Without it, the masks that were proven on it have no gap.
            present = [x for x in roles.images() if (own := file_of(x)) and own.resolve() == file.resolve()]
            opened = [] if present else reader.channel_layers([read_channels(file, image_of(image))])
            added += present or [
                roles.viewer.add_image(data, **options | {"visible": False}) for data, options, _ in opened
            ]
    roles.set_channels(added, ())
    source = roles.source_of(image)
    owners = [own.layer for own in channels_of(source) for _ in own.names]
    roles.set_channels(added, filter(None, (owners[number] for number in then.ignored if number < len(owners))))
    if not np.allclose(then.scene.spacing, source.spacing) or then.unit != describe(source)[1].unit:
        scale = np.array(image.scale)
        scale[source.axes(Role.SPACE)] *= np.divide(then.scene.spacing, source.spacing)
        set_spacing(source, scale.tolist(), then.unit or "")


def find_autosave(source: Source, info: ImageInfo | None, in_use: Collection[Path | None]) -> ProjectOffer | None:
    """The latest that holds any work on this image, whatever roles its axes had then. `info` is the source's."""
    shapes = [Counter(map(str, shape)) for shape in source.image.level_shapes.tolist()]
    is_plain = source.image.ndim == 2 and not source.image.multiscale
    images: dict[Source, Image] = {}
    for path in places.autosaves():
        sizes, channel, _ = path.name.split("-", 2)
        fits = any(Counter(sizes.split("x")) <= shape for shape in shapes)
        if path in in_use or not fits or (is_plain and info is not None and channel not in info.scene.channels):
            continue
        with suppress(InputError), Project(path) as project:
            (then := as_annotated(source, project)).check()
            if then not in images:
                images[then] = describe(then)[0]
            if not project.is_empty and project.is_of(images[then]):
                found = len(project.names()), len(project.marks(SEGMENT) + project.marks(TRACE))
                held = [count(number, noun) for number, noun in zip(found, ("object", "prompt"), strict=True) if number]
                when = datetime.fromtimestamp(path.stat().st_mtime).strftime("%d %b %Y at %H:%M")
                return ProjectOffer(
                    path, f"An autosave of this image holds {' and '.join(held) or 'trees'}, from {when}."
                )
    return None
