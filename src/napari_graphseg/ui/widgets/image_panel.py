"""The image, its axes and spacing, and what the other layers are used for."""

import math
import re
from functools import partial
from typing import Any

from magicgui.widgets import Container, Widget
from napari.layers import Layer
from qtpy.QtCore import Qt

from ...errors import InputError
from ...io.units import IN_MICROMETRES, conversion, length_unit
from ..layers.axes import Role, depth_is_assumed
from ..layers.own_layers import Use
from ..layers.placing import axis_without_step
from ..layers.source import Source
from ..workspace import Workspace
from .parts import Chooser, button, column, field, refill, row, text

TIMES = "\N{MULTIPLICATION SIGN}"
USES_HELP = "Your own layers can serve too. In a strokes layer, label 1 is object and any other is background."
SPACING_HELP = "The distance between voxels along this axis, such as 0.5 or 0.5 um"
ASKING = "color: #e08a00; font-weight: bold"
_LENGTH = re.compile(r"\s*([-+]?[\d.,]+(?:e[-+]?\d+)?)\s*(.*?)\s*", re.IGNORECASE)


class ImagePanel:
    """Rows take long to build, so `axes` and `layers` are filled only when asked."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.chooser = Chooser([], None, partial(self._do, workspace.choose_image), tooltip="The image to annotate")
        self.summary, self.axes, self.layers = text(), column(), column()
        self.make_time = button(
            "It is time", "The first axis holds frames, not slices", partial(self._do, self._make_time)
        )
        self.slice_step = field(SPACING_HELP, partial(self._do, self._set_slice_step), "such as 2 um")
        self._asks_depth = row(text("The first axis is taken as depth."), self.make_time, shares=(1, 0))
        self._asks_step = row(text("Distance between slices?"), self.slice_step, shares=(3, 2))
        self._asks_step[0].native.setStyleSheet(ASKING)
        self._asks_step.tooltip = "The file does not say. Until you do, objects are measured in pixels."
        self.make_time.native.setStyleSheet("padding: 0 3px")
        self.question = column(self._asks_depth, self._asks_step)

    def show(self) -> bool:
        """Returns whether the annotator must be asked what the axes are."""
        workspace, source = self._workspace, self._workspace.unchecked_source()
        self.chooser.offer([(case.image.name, case.image) for case in workspace.cases()], workspace.image)
        asks_depth = source is not None and depth_is_assumed(source.image)
        asks_step = source is not None and axis_without_step(source.image, source.roles) is not None
        self._asks_depth.native.setVisible(asks_depth)
        self._asks_step.native.setVisible(asks_step)
        self.question.native.setVisible(asks_depth or asks_step)
        try:
            if source is not None:
                source.check()
        except InputError:
            self.summary.value = self.summary.tooltip = "Its axes are not known yet."
            return True
        self.summary.value = self.summary.tooltip = "No image" if source is None else _describe(source)
        return False

    def list_axes(self) -> None:
        if (source := self._workspace.unchecked_source()) is None:
            refill(self.axes, [])
            return
        image, rows = source.image, [self._axis_row(source, axis) for axis in range(len(source.roles))]
        choose = partial(self._do, self._workspace.choose_spacing, list(image.scale))
        units = Chooser([("none", ""), *IN_MICROMETRES], _unit(source) or "", choose, tooltip="The numbers stay")
        rows.append(row(text("Unit of the spacing"), units, shares=(2, 1)))
        if image.multiscale:
            levels = [(f"{at}: {_sizes(shape[: image.ndim])}", at) for at, shape in enumerate(image.level_shapes)]
            choose = partial(self._do, self._workspace.choose_image, image)
            rows.append(row(text("Level that is segmented"), Chooser(levels, source.level, choose)))
        typing = [at for at, old in enumerate(self.axes) if old[-1].native.hasFocus() and at < len(source.roles)]
        refill(self.axes, rows)
        for axis in typing:  # The annotator has gone on to the next field, and the keys must not fall to napari.
            rows[axis][-1].native.setFocus(Qt.FocusReason.TabFocusReason)

    def list_layers(self) -> None:
        layers = [layer for layer in reversed(self._workspace.viewer.layers) if self._workspace.possible_uses(layer)]
        refill(self.layers, [text(USES_HELP), *map(self._layer_row, layers)])

    def _do(self, action: Any, *arguments: object) -> None:
        self._workspace.do(partial(action, *arguments))

    def _axis_row(self, source: Source, axis: int) -> Container[Any]:
        image, role = source.image, source.roles[axis]
        roles = [(choice.value, choice) for choice in Role if choice is not Role.UNKNOWN or choice is role]
        name = str(image.axis_labels[axis])
        title = f"{f'axis {axis}' if name.lstrip('-').isdigit() else name} ({source.shape[axis]})"
        spacing = field(SPACING_HELP, partial(self._do, self._set_spacing, source, axis))
        spacing.native.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        spacing.value, spacing.enabled = f"{image.scale[axis]:g}", role is Role.SPACE
        choose = partial(self._do, self._set_role, source, axis)
        return row(text(title), Chooser(roles, role, choose, tooltip="Only space is cut across"), spacing)

    def _layer_row(self, layer: Layer) -> Widget:
        workspace, present = self._workspace, self._workspace.use_of(layer)
        uses = [(str(use), use) for use in dict.fromkeys([Use.IGNORED, *workspace.possible_uses(layer), present])]
        return row(text(layer.name), Chooser(uses, present, partial(self._do, workspace.assign, layer)))

    def _make_time(self) -> None:
        self._set_role(self._workspace.source(), 0, Role.TIME)

    def _set_slice_step(self, typed: str) -> None:
        source = self._workspace.source()
        if typed.strip() and (axis := axis_without_step(source.image, source.roles)) is not None:
            self._set_spacing(source, axis, typed)
            self.slice_step.value = ""

    def _set_role(self, source: Source, axis: int, role: Role) -> None:
        self._workspace.choose_roles([*source.roles[:axis], role, *source.roles[axis + 1 :]])

    def _set_spacing(self, source: Source, axis: int, typed: str) -> None:
        """A unit that is typed becomes the image's. The other axes keep their lengths, if they had a unit."""
        refusal = InputError(f"The spacing must be a number such as 0.5, or a length such as 0.5 um, not “{typed}”.")
        if (found := _LENGTH.fullmatch(typed)) is None:
            raise refusal
        try:
            number, unit = float(found[1].replace(",", ".")), length_unit(found[2])
        except ValueError:
            raise refusal from None
        if not 0 < abs(number) < math.inf or (found[2] and unit is None):
            raise refusal
        scale, factor = list(source.image.scale), conversion(_unit(source), unit)
        for other in source.axes(Role.SPACE):
            scale[other] = number if other == axis else scale[other] * factor
        was_missing = axis == axis_without_step(source.image, source.roles)
        self._workspace.choose_spacing(scale, unit)
        if was_missing:
            self._workspace.confirm_slice_step()


def _sizes(sizes: Any) -> str:
    return TIMES.join(f"{size:.4g}" if isinstance(size, float) else str(size) for size in sizes)


def _unit(source: Source) -> str | None:
    space = source.axes(Role.SPACE)
    return length_unit(source.image.units[space[-1]]) if space else None


def _describe(source: Source) -> str:
    unknown = axis_without_step(source.image, source.roles)
    steps = (
        "?" if axis == unknown else step for axis, step in zip(source.axes(Role.SPACE), source.spacing, strict=True)
    )
    parts = [
        _sizes(source.spatial_shape),
        f"{_sizes(steps)} {unit}" if (unit := _unit(source)) else f"spacing {_sizes(steps)}",
    ]
    parts += [f"{source.shape[axis]} frames" for axis in source.axes(Role.TIME) if source.shape[axis] > 1]
    if source.channel_count > 1:
        parts.append(f"{source.channel_count} channels")
    if source.image.multiscale:
        parts.append(f"level {source.level}")
    return ", ".join(parts)
