"""What each axis of an image layer means."""

from collections.abc import Sequence
from enum import StrEnum

from napari.layers import Image

from ...io.image import MOST_CHANNELS

CHOSEN_ROLES = "graphseg_axes"  # The key in a layer's metadata that keeps the annotator's answer.


class Role(StrEnum):
    SPACE = "space"
    TIME = "time"
    CHANNEL = "channel"
    UNKNOWN = "choose…"


_NAMES = {
    **dict.fromkeys(("z", "y", "x", "depth", "slice", "plane", "row", "col", "column"), Role.SPACE),
    **dict.fromkeys(("t", "time", "frame", "timepoint"), Role.TIME),
    **dict.fromkeys(("c", "ch", "channel"), Role.CHANNEL),
}


def roles_of(image: Image) -> tuple[Role, ...]:
    """The role of each axis. The first axis of a plain stack is taken for depth, which `depth_is_assumed` reports."""
    stated = _stated_roles(image)
    return (Role.SPACE, *stated[1:]) if depth_is_assumed(image) else stated


def depth_is_assumed(image: Image) -> bool:
    plain_stack = _stated_roles(image) == (Role.UNKNOWN, Role.SPACE, Role.SPACE)
    return plain_stack and int(image.level_shapes[0][0]) > MOST_CHANNELS and CHOSEN_ROLES not in image.metadata


def choose_roles(image: Image, roles: Sequence[Role]) -> None:
    image.metadata[CHOSEN_ROLES] = tuple(role.value for role in roles)


def _stated_roles(image: Image) -> tuple[Role, ...]:
    chosen = image.metadata.get(CHOSEN_ROLES, ())
    if len(chosen) == image.ndim:
        return tuple(map(Role, chosen))
    return tuple(_stated_role(image, axis) for axis in range(image.ndim))


def _stated_role(image: Image, axis: int) -> Role:
    name = str(image.axis_labels[axis]).strip().lower().removesuffix("s")
    dimension = image.units[axis].dimensionality
    shape = image.level_shapes[0][: image.ndim]
    if name in _NAMES:
        return _NAMES[name]
    if dimension == "[time]":
        return Role.TIME
    if axis >= image.ndim - 2:
        could_be_channels_last = image.ndim > 2 and axis == image.ndim - 1 and shape[axis] <= MOST_CHANNELS
        return Role.UNKNOWN if could_be_channels_last and dimension != "[length]" else Role.SPACE
    if shape[axis] == 1:
        return Role.TIME
    # One unit given for a whole layer also lands on its time and channel axes, so it tells only of a volume.
    in_pixels = any(unit.dimensionality != "[length]" for unit in image.units)
    return Role.SPACE if dimension == "[length]" and (image.ndim == 3 or in_pixels) else Role.UNKNOWN
