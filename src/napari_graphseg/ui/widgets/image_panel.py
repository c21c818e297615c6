"""The image, its axes and spacing, and what the other layers are used for."""

from functools import partial
from typing import Any

from magicgui.widgets import LineEdit, Widget
from napari.layers import Layer

from ...errors import InputError
from ..layers.axes import Role, depth_is_assumed
from ..layers.own_layers import Use
from ..layers.source import Source
from ..workspace import Workspace
from .parts import Chooser, Fold, column, refill, row, text

TIMES = " \N{MULTIPLICATION SIGN} "
USES_HELP = "Your own layers can serve too. In a strokes layer, label 1 is object and any other is background."


class ImagePanel:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.picker, self.summary = column(), text()
        self.axis_rows, self.layer_rows = column(), column()
        self.axes = Fold("Axes and spacing", self.axis_rows, self._list_axes)
        self.layers = Fold("Other layers", self.layer_rows, self._list_layers)
        self.rebuild()

    def rebuild(self) -> None:
        workspace, source = self._workspace, self._workspace.unchecked_source()
        for fold in (self.axes, self.layers):
            fold.view.native.setVisible(source is not None)
        if source is None:
            refill(self.picker, [])
            self.summary.value = ""
            return
        images = [(image.name, image) for image in workspace.images()]
        picker = row(text("Image"), Chooser(images, source.image, workspace.choose_image, tooltip="What to annotate"))
        picker.native.layout().setStretch(1, 4)
        refill(self.picker, [picker])
        for fold in (self.axes, self.layers):
            fold.set_open(fold.is_open)  # Rows take long to build, so only an open fold has them.
        try:
            source.check()
            self.summary.value = _describe(source)
        except InputError:
            self.summary.value = ""
            if not self.axes.is_open:
                self.axes.set_open(True)

    def _list_axes(self) -> None:
        if (source := self._workspace.unchecked_source()) is not None:
            rows = [self._axis_row(source, axis) for axis in range(len(source.roles))]
            refill(self.axis_rows, [*rows, *self._levels(source)])

    def _list_layers(self) -> None:
        layers = [layer for layer in reversed(self._workspace.viewer.layers) if self._workspace.possible_uses(layer)]
        refill(self.layer_rows, [text(USES_HELP), *map(self._layer_row, layers)])

    def _axis_row(self, source: Source, axis: int) -> Widget:
        image, role = source.image, source.roles[axis]
        roles = [(choice.value, choice) for choice in Role if choice is not Role.UNKNOWN or choice is role]
        name = str(image.axis_labels[axis])
        title = f"{f'axis {axis}' if name.lstrip('-').isdigit() else name} ({source.shape[axis]})"
        spacing = LineEdit(value=f"{image.scale[axis]:g}", enabled=role is Role.SPACE)
        spacing.tooltip = f"The distance between voxels along this axis, in {image.units[axis]}"
        spacing.native.editingFinished.connect(partial(self._on_spacing, source, axis, spacing))
        choice = Chooser(roles, role, partial(self._on_role, source, axis), tooltip="Only space is cut across")
        made = row(text(title), choice, spacing)
        for index, share in enumerate((4, 4, 3)):
            made.native.layout().setStretch(index, share)
        return made

    def _levels(self, source: Source) -> list[Widget]:
        image = source.image
        if not image.multiscale:
            return []
        levels = [(f"{level}: {_sizes(shape[: image.ndim])}", level) for level, shape in enumerate(image.level_shapes)]
        choose = partial(self._workspace.choose_image, image)
        return [row(text("Level"), Chooser(levels, source.level, choose, tooltip="The resolution that is segmented"))]

    def _layer_row(self, layer: Layer) -> Widget:
        workspace = self._workspace
        uses = [Use.IGNORED, *workspace.possible_uses(layer)]
        present = workspace.uses.get(layer, Use.IGNORED)
        choices = [(use.value, use) for use in dict.fromkeys([*uses, present])]
        return row(text(layer.name), Chooser(choices, present, partial(workspace.assign, layer)))

    def _on_role(self, source: Source, axis: int, role: Role) -> None:
        self._workspace.choose_roles([*source.roles[:axis], role, *source.roles[axis + 1 :]])

    def _on_spacing(self, source: Source, axis: int, field: LineEdit) -> None:
        scale = list(source.image.scale)
        if field.value == f"{scale[axis]:g}":
            return
        try:
            scale[axis] = float(field.value.replace(",", "."))
        except ValueError:
            scale[axis] = 0
        if 0 < abs(scale[axis]) < float("inf"):
            self._workspace.choose_spacing(scale)
        else:
            self._workspace.refused.emit(InputError(f"The spacing must be a number such as 0.5, not “{field.value}”."))


def _sizes(sizes: Any) -> str:
    return TIMES.join(f"{size:.4g}" if isinstance(size, float) else str(size) for size in sizes)


def _describe(source: Source) -> str:
    image, space = source.image, source.axes(Role.SPACE)
    unit = image.units[space[-1]]
    parts = [f"{len(space)}D, {_sizes(source.spatial_shape)}"]
    spacing = f"\nSpacing {_sizes(source.spacing)}" + (f" {unit:~P}" if unit.dimensionality == "[length]" else "")
    parts += [f"{source.shape[axis]} frames" for axis in source.axes(Role.TIME) if source.shape[axis] > 1]
    if source.channel_count > 1:
        parts.append(f"{source.channel_count} channels")
    if image.multiscale:
        parts.append(f"level {source.level}")
    assumed = "\nAxis 0 is taken for depth. If not, see Axes." if depth_is_assumed(image) else ""
    return ", ".join(parts) + spacing + assumed
