"""Controls for `Settings`, built from the metadata of its fields."""

from collections.abc import Callable
from dataclasses import Field, fields
from typing import Any

from magicgui.widgets import CheckBox, FloatSpinBox, SpinBox, Widget
from qtpy.QtCore import Qt

from ...settings import METHODS, Settings
from .parts import Chooser, column, row, set_quietly, text

IN_PLAIN_VIEW = ("one_piece", "tight_box")


class SettingsPanel:
    """`configure` is called with the one setting that changed, as a keyword."""

    def __init__(self, configure: Callable[..., object]) -> None:
        self._configure = configure
        self.controls = {setting.name: self._control(setting) for setting in fields(Settings)}
        rows = {}
        for setting in fields(Settings):
            control, label = self.controls[setting.name], text(setting.metadata["label"])
            control.tooltip = label.tooltip = setting.metadata["tooltip"]
            if setting.name in IN_PLAIN_VIEW:
                control.native.setText(setting.metadata["label"])
                control.native.setFocusPolicy(Qt.FocusPolicy.NoFocus)
            else:
                rows[setting.name] = row(label, control)
        self.hint = text(METHODS[Settings().method])
        self.plain = row(*(self.controls[name] for name in IN_PLAIN_VIEW))
        self.view = column(rows.pop("method"), self.hint, *rows.values())

    def show(self, settings: Settings) -> None:
        self.hint.value = METHODS[settings.method]
        for name, control in self.controls.items():
            set_quietly(control, getattr(settings, name))

    def _control(self, setting: Field[Any]) -> Widget:
        def change(value: Any) -> None:
            if setting.name == "method":
                self.hint.value = METHODS[value]
            self._configure(**{setting.name: value})

        about, default = setting.metadata, setting.default
        if "choices" in about:
            return Chooser(about["choices"], default, change)
        control: Any
        if isinstance(default, bool):
            control = CheckBox(value=default, text="")
        else:
            low, high = about["range"]
            control = (SpinBox if isinstance(default, int) else FloatSpinBox)(min=low, max=high)
            if isinstance(default, float):
                control.native.setDecimals(3)
                control.native.setMinimum(low)
            control.value = default
            control.native.setKeyboardTracking(False)
        control.changed.connect(change)
        made: Widget = control
        return made
