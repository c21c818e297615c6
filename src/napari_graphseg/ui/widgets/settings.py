"""The folds on the object's shape and on the method. The controls for `Settings` are built from its fields."""

from dataclasses import Field, fields
from functools import partial
from typing import Any

from magicgui.widgets import FloatSpinBox, PushButton, SpinBox

from ...io.project.interactive.prompt_kinds import CONNECT, STAR, Tool
from ...prompts import MAX_WIDTH
from ...settings import METHODS, Settings
from ..controllers.segment import SegmentController
from ..layers.axes import Role
from ..layers.own_layers import Use
from .parts import Chooser, checkbox, column, row, set_quietly, text

ON_SHAPE = ("one_piece", "tight_box")
WIDTH_HELP = "The least width of a connection, in voxels"
RAYS_HELP = "Straight rays suit round objects. Geodesic ones bend with the image."
SHAPE_TITLE = "Shaped like the last object"
SHAPE_HELP = "Seek the shape of the object that was accepted or selected last, turned and scaled, in the next boxes"
DRAWN_HELP = "If only some slices of the refined mask were drawn, the empty ones between them are filled in."


class SettingsPanel:
    def __init__(self, controller: SegmentController, buttons: dict[Tool, PushButton]) -> None:
        self._controller, self._do = controller, controller.workspace.do
        self.controls = {setting.name: self._control(setting) for setting in fields(Settings)}
        rows = {}
        for setting in fields(Settings):
            control, label = self.controls[setting.name], text(setting.metadata["label"])
            control.tooltip = label.tooltip = setting.metadata["tooltip"]
            rows[setting.name] = control if isinstance(setting.default, bool) else row(label, control)
        widths = [("width: auto", None), *((f"width: {width}", width) for width in range(1, MAX_WIDTH + 1))]
        self.width = Chooser(widths, None, partial(self._choose, "width"), tooltip=WIDTH_HELP)
        rays = [("straight rays", False), ("geodesic rays", True)]
        self.rays = Chooser(rays, False, partial(self._choose, "geodesic"), tooltip=RAYS_HELP)
        self.template = checkbox(SHAPE_TITLE, SHAPE_HELP, lambda is_on: self._do(partial(controller.take_shape, is_on)))
        self.drawn_on = Chooser([], None, partial(self._choose, "drawn_axis"), tooltip=DRAWN_HELP)
        self.hint = text()
        tools = row(buttons[CONNECT], self.width), row(buttons[STAR], self.rays)
        self.shape = column(*tools, self.template, row(*map(rows.pop, ON_SHAPE)), self.drawn_on)
        self.method = column(rows.pop("method"), self.hint, *rows.values())

    def show(self) -> None:
        workspace, settings, options = self._controller.workspace, self._controller.settings, self._controller.options
        values = {control: getattr(settings, name) for name, control in self.controls.items()}
        values |= {self.width: options.width, self.rays: options.geodesic, self.template: options.shape is not None}
        for control, value in values.items():
            if control.value != value:
                set_quietly(control, value)
        self.hint.value = METHODS[settings.method]
        self.template.text = SHAPE_TITLE if options.shape is None else f"Shaped like object {options.shape[0]}"
        space = [] if workspace.shown is None else workspace.shown.source.axes(Role.SPACE)
        axes = [(f"The mask is drawn on some slices of axis {axis}", at) for at, axis in enumerate(space)]
        self.drawn_on.offer([("The mask is drawn on every slice", None), *axes], options.drawn_axis)
        self.drawn_on.native.setVisible(len(space) == 3 and workspace.used_as(Use.PRIOR) is not None)

    def _choose(self, option: str, value: object) -> None:
        self._do(partial(self._controller.choose, **{option: value}))

    def _control(self, setting: Field[Any]) -> Any:
        def change(value: Any) -> None:
            self._do(partial(self._controller.configure, **{setting.name: value}))

        about, default = setting.metadata, setting.default
        if "choices" in about:
            return Chooser(about["choices"], default, change)
        if isinstance(default, bool):
            set_quietly(box := checkbox(about["label"], about["tooltip"], change), default)
            return box
        low, high = about["range"]
        control: Any = (SpinBox if isinstance(default, int) else FloatSpinBox)(min=low, max=high)
        if isinstance(default, float):
            control.native.setDecimals(3)
            control.native.setMinimum(low)
        control.value = default
        control.native.setKeyboardTracking(False)
        control.changed.connect(change)
        return control
