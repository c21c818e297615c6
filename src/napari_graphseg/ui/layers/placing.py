"""From a file's geometry to a layer's transforms, and back."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from napari.layers import Layer, Points

from ...errors import InputError
from ...grid import Array
from ...io.arrays.views import view
from ...io.image import SPACE, UNKNOWN, Image
from ...io.units import LONG_NAMES, conversion, length_unit, seconds
from .axes import Role, roles_of
from .geometry import TRANSFORMS, affine_of, coincide, is_straight, unit_factors
from .source import Source

FILE = "graphseg_file"  # The key in a layer's metadata for the `Image` that it shows.
CHANNEL = "graphseg_channel"  # And for which of that image's channels, if each has a layer.
STEP_GIVEN = "graphseg_step_given"  # And for whether the annotator has stated the distance between slices.
SLIGHT_TILT = 1e-6  # Radians.
_LETTERS = {Role.TIME: "T", Role.CHANNEL: "C", Role.UNKNOWN: UNKNOWN}


def transforms_for(image: Image, axes: str, straight: bool = False) -> dict[str, Any]:
    """The attributes of a layer that shows these axes of `image`; if `straight`, without any rotation."""
    shown = _shown_direction(image.direction, straight)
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
    if file.lacks_slice_step and layer.metadata.get(STEP_GIVEN):
        file = file.with_spacing({"Z": file.step("Z")}, file.unit)
    as_filed = stand_in(transforms_for(file, axes, straight := is_straight(layer)))
    if coincide(layer, as_filed) and layer.units[-1] == as_filed.units[-1]:
        coarser = [level.blank(all_axes) for level in file.coarser if set(all_axes) <= set(file.axes)]
        return replace(file, data=data, axes=all_axes, coarser=tuple(coarser))
    places = [axis for axis, letter in enumerate(axes) if letter in SPACE]
    in_world = [SPACE.index(axes[axis]) for axis in places]
    unit = layer.units[places[-1]]
    matrix, shift = (part * unit_factors(layer.units, [unit] * layer.ndim) for part in affine_of(layer))
    steps, origin = np.eye(3), np.zeros(3)
    steps[np.ix_(in_world, in_world)], origin[in_world] = matrix.T[np.ix_(places, places)], shift[places]
    hidden = file.direction @ np.linalg.inv(_shown_direction(file.direction, straight))
    sizes = np.linalg.norm(steps, axis=0)
    spacing = {SPACE[axis]: float(sizes[axis]) for axis in in_world}
    if "T" in axes and (interval := seconds(layer.scale[axes.index("T")], layer.units[axes.index("T")])):
        spacing["T"] = interval
    corner = dict(zip(SPACE, (hidden @ origin).tolist(), strict=True))
    moved = Image(data, all_axes, spacing, length_unit(unit), corner, hidden @ steps / sizes, file.path)
    kept = {name: getattr(file, name) for name in ("files", "is_medical", "modality")}
    return replace(moved, step_is_assumed=axis_without_step(layer, roles) is not None, **kept)


def axis_without_step(layer: Layer, roles: Sequence[Role]) -> int | None:
    """The axis of depth, while neither its file nor the annotator has said how far apart the slices are."""
    file: Image | None = layer.metadata.get(FILE)
    space = [axis for axis, role in enumerate(roles) if role is Role.SPACE]
    if file is None or not file.lacks_slice_step or layer.metadata.get(STEP_GIVEN) or len(space) != 3:
        return None
    axis = next((axis for axis in space if layer.axis_labels[axis] == "z"), space[0])
    stand_ins = file.step("Z") * np.array([1, conversion(file.unit, length_unit(layer.units[axis]))])
    return axis if np.isclose(stand_ins, layer.scale[axis], atol=0).any() else None


def straighten(image: Layer, others: Iterable[Layer]) -> None:
    """Show a rotated file along its own axes, as napari can slice it only so in all three planes.

    Those of `others` that lay over it move with it. What is saved keeps the rotation.
    """
    file: Image | None = image.metadata.get(FILE)
    if file is None or is_straight(image) or not (file.is_medical or file.sizes.get("Z", 1) > 1):
        return
    axes = "".join(str(name).upper() if len(str(name)) == 1 else UNKNOWN for name in image.axis_labels)
    if coincide(image, stand_in(transforms_for(file, axes))):  # Or the annotator has placed it.
        for layer in [layer for layer in others if coincide(layer, image)]:
            for name, value in transforms_for(file, axes, straight=True).items():
                setattr(layer, name, value)


def stand_in(attributes: dict[str, Any]) -> Layer:
    """An empty layer that lies where one with these attributes would."""
    kept = {name: attributes[name] for name in (*TRANSFORMS, "axis_labels", "metadata") if name in attributes}
    return Points(ndim=len(attributes["scale"]), **kept)


def _shown_direction(direction: Array, straight: bool) -> Array:
    """napari cannot slice a volume whose slices are tilted in the world, so such a one is only flipped."""
    tilt = np.abs([*direction[0, 1:], *direction[1:, 0]]).max()
    if straight or tilt > SLIGHT_TILT:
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
