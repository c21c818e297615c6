"""From a file's geometry to a layer's transforms, and back."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from napari.layers import Layer, Points

from ...errors import InputError
from ...grid import Array
from ...io.image import SPACE, UNKNOWN, Image
from ...io.units import LONG_NAMES, length_unit, seconds
from ...io.views import view
from .axes import Role, roles_of
from .geometry import TRANSFORMS, affine_of, coincide, unit_factors
from .source import Source

FILE = "graphseg_file"  # The key in a layer's metadata for the `Image` that it shows.
CHANNEL = "graphseg_channel"  # And for which of that image's channels, if each has a layer.
SLIGHT_TILT = 1e-6  # Radians.
_LETTERS = {Role.TIME: "T", Role.CHANNEL: "C", Role.UNKNOWN: UNKNOWN}


def transforms_for(image: Image, axes: str) -> dict[str, Any]:
    """The attributes of a layer that shows these axes of `image`."""
    shown = _shown_direction(image.direction)
    origin = shown @ np.linalg.solve(image.direction, image.affine[:3, 3])
    places = [axis for axis, letter in enumerate(axes) if letter in SPACE]
    in_world = [SPACE.index(axes[axis]) for axis in places]
    turn, shift = np.eye(len(axes) + 1), np.zeros(len(axes))
    turn[np.ix_(places, places)], shift[places] = shown[np.ix_(in_world, in_world)], origin[in_world]
    # An axis with no name and no unit is one about which the widget asks, or says what it assumes.
    named = axes.replace("Z", UNKNOWN) if image.depth_is_assumed else axes
    units = dict.fromkeys(SPACE, LONG_NAMES.get(image.unit or "")) | {"T": "second" if "T" in image.spacing else None}
    return {
        "scale": [image.step(letter) for letter in axes],
        "translate": np.linalg.solve(turn[:-1, :-1], shift),
        "affine": turn,
        "units": [units.get(letter) or "pixel" for letter in named],
        "axis_labels": [str(n - len(axes)) if a == UNKNOWN else a.lower() for n, a in enumerate(named)],
    }


def levels_shown(image: Image, picks: dict[str, int]) -> tuple[list[Any], str]:
    """The arrays of a layer that shows `image` at these indices, and its axes without the colours of RGB."""
    is_rgb = image.sizes.get("S") in (3, 4)
    axes = "".join(letter for letter in image.axes if letter not in picks and not (is_rgb and letter == "S"))
    wanted = f"{axes}S" if is_rgb else axes
    return [view(level, image.axes, wanted, picks) if wanted != image.axes else level for level in image.levels], axes


def image_of(layer: Layer) -> Image:
    """An Image or Labels layer as it lies now, with what napari cannot show of its file's geometry."""
    return placed(layer.data[0] if layer.multiscale else layer.data, layer, roles_of(layer))


def placed(data: Any, layer: Layer, roles: Sequence[Role]) -> Image:
    """`data` where `layer` lies."""
    axes = _letters(layer, roles)
    all_axes = axes + "S" * (len(data.shape) - len(axes))
    file: Image = layer.metadata.get(FILE, Image(data, all_axes))
    if coincide(layer, as_filed := stand_in(transforms_for(file, axes))) and layer.units[-1] == as_filed.units[-1]:
        coarser = [level.blank(all_axes) for level in file.coarser if set(all_axes) <= set(file.axes)]
        return replace(file, data=data, axes=all_axes, coarser=tuple(coarser))
    places = [axis for axis, letter in enumerate(axes) if letter in SPACE]
    in_world = [SPACE.index(axes[axis]) for axis in places]
    unit = layer.units[places[-1]]
    matrix, shift = (part * unit_factors(layer.units, [unit] * layer.ndim) for part in affine_of(layer))
    steps, origin = np.eye(3), np.zeros(3)
    steps[np.ix_(in_world, in_world)], origin[in_world] = matrix.T[np.ix_(places, places)], shift[places]
    hidden = file.direction @ np.linalg.inv(_shown_direction(file.direction))
    sizes = np.linalg.norm(steps, axis=0)
    spacing = {SPACE[axis]: float(sizes[axis]) for axis in in_world}
    if "T" in axes and (interval := seconds(layer.scale[axes.index("T")], layer.units[axes.index("T")])):
        spacing["T"] = interval
    corner = dict(zip(SPACE, (hidden @ origin).tolist(), strict=True))
    return Image(
        data, all_axes, spacing, length_unit(unit), corner, hidden @ steps / sizes, file.path, files=file.files
    )


def stand_in(attributes: dict[str, Any]) -> Layer:
    """An empty layer that lies where one with these attributes would."""
    kept = {name: attributes[name] for name in (*TRANSFORMS, "axis_labels", "metadata") if name in attributes}
    return Points(ndim=len(attributes["scale"]), **kept)


def _shown_direction(direction: Array) -> Array:
    """napari cannot slice a volume whose slices are tilted in the world, so such a one is only flipped."""
    tilt = np.abs([*direction[0, 1:], *direction[1:, 0]]).max()
    if tilt > SLIGHT_TILT:
        return np.diag(np.where(np.diag(direction) < -0.5, -1.0, 1.0))
    return np.where([[1, 0, 0], [0, 1, 1], [0, 1, 1]], direction, 0)


def _letters(layer: Layer, roles: Sequence[Role]) -> str:
    names = [str(name).upper() for name, role in zip(layer.axis_labels, roles, strict=True) if role is Role.SPACE]
    usual = list(SPACE[-len(names) :])
    space = iter(names if sorted(names) == sorted(usual) else usual)
    letters = "".join(next(space, "X") if role is Role.SPACE else _LETTERS[role] for role in roles)
    if len(names) < 2 or any(letters.count(letter) > 1 for letter in "TCX"):
        raise InputError("A file has two or three axes of space, and at most one each of time and channels. See Axes.")
    return letters


def set_spacing(source: Source, scale: Sequence[float], unit: str | None) -> None:
    """`unit` is a symbol, "" for none, or None to leave it as it is."""
    for layer in source.layers:
        layer.scale = scale
        if unit is not None:
            pairs = zip(source.roles, layer.units, strict=True)
            layer.units = [LONG_NAMES.get(unit, "pixel") if role is Role.SPACE else own for role, own in pairs]
