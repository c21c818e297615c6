"""The Segment widget."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from magicgui.widgets import Container, SpinBox
from napari import Viewer
from napari.layers import Layer
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFrame, QScrollArea

from .. import status as keys
from ..controller import SegmentController
from ..own_layers import Use, is_own
from ..status import Status
from ..tools import Tool
from .image_panel import ImagePanel
from .parts import Fold, MainThread, button, column, row, text
from .readout import Message, Readout
from .settings_panel import SettingsPanel

DOCK_WIDTH = 290  # Pixels.
TOOLS = {
    Tool.BOX: (
        f"Box or click ({keys.BOX_KEY})",
        "Drag a box around the object. A click outside the preview adds to it; a click inside takes away.",
    ),
    Tool.LASSO: (f"Lasso ({keys.LASSO_KEY})", "Draw loosely around the object."),
    Tool.OBJECT_CLICK: ("Object click", "Every click says object."),
    Tool.BACKGROUND_CLICK: ("Background click", "Every click says background."),
    Tool.OBJECT_BRUSH: (f"Object brush ({keys.BRUSH_KEY})", "Paint voxels that belong to the object."),
    Tool.BACKGROUND_BRUSH: ("Background brush", "Paint voxels that do not."),
}
KEY_HELP = f"{keys.SWITCH_KEY}: switch object and background\nS: move or delete prompts    Space: pan"


class SegmentWidget(Container[Any]):
    """Draw a box or click, correct the preview, and accept it."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(labels=False)
        # Layers are told apart by identity, which napari's proxy hides.
        self._viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)
        self._main_thread = MainThread(self, self.shut_down)
        self.controller = controller = SegmentController(self._viewer, self._main_thread.post)
        self.image_panel = ImagePanel(controller.workspace)
        self.settings_panel = SettingsPanel(controller.configure)
        self.advanced = Fold("Method and advanced settings", self.settings_panel.view)
        self.message, self.readout = Message(), Readout(controller.cancel, controller.take_better)
        self.tool_buttons = {
            tool: button(*about, partial(controller.tools.choose, tool)) for tool, about in TOOLS.items()
        }
        self.accept = button(f"Accept ({keys.ACCEPT_KEY})", "Keep the preview as a new object", controller.accept)
        self.undo = button(f"Undo ({keys.UNDO_KEY})", "Take back the last prompt or acceptance", controller.undo)
        self.discard = button(f"Clear ({keys.CLEAR_KEY})", "Drop the prompts and the preview", controller.clear)
        self.first_slice, self.last_slice, self._depth_title = SpinBox(), SpinBox(), text()
        self.depth = column(self._depth_title, row(self.first_slice, self.last_slice))
        self._lay_out()
        self._keys: dict[str, Callable[[], object]] = {
            keys.BOX_KEY: partial(controller.tools.choose, Tool.BOX),
            keys.LASSO_KEY: partial(controller.tools.choose, Tool.LASSO),
            keys.BRUSH_KEY: partial(controller.tools.choose, Tool.OBJECT_BRUSH),
            keys.SWITCH_KEY: controller.tools.switch,
            keys.ACCEPT_KEY: controller.accept,
            keys.UNDO_KEY: controller.undo,
            keys.CLEAR_KEY: controller.clear,
        }
        for key, action in self._keys.items():
            self._viewer.bind_key(key, lambda _, action=action: action(), overwrite=True)
        for layer in controller.workspace.uses:
            self._bind_undo(layer)
        controller.workspace.made.connect(self._bind_undo)
        controller.changed.connect(self._show)
        controller.tools.changed.connect(self._show_tool)
        self._show(controller.status)
        self._show_tool()

    def shut_down(self) -> None:
        """Stop listening to the viewer. Its layers stay as they are."""
        if self._keys:
            for key in self._keys:
                self._viewer.bind_key(key, None, overwrite=True)
            self._keys = {}
            self.controller.close()

    def _lay_out(self) -> None:
        tools = list(self.tool_buttons.values())
        for tool in tools:
            tool.native.setCheckable(True)
        for end in (self.first_slice, self.last_slice):
            end.native.setKeyboardTracking(False)
            end.tooltip = "The first and the last slice of the box. A second box on another slice also sets them."
            end.changed.connect(self._on_depth)
        self.accept.native.setStyleSheet("font-weight: bold")
        self._body = column(
            self.image_panel.picker,
            self.image_panel.summary,
            self.message.view,
            *(row(*tools[first : first + 2]) for first in range(0, len(tools), 2)),
            text(KEY_HELP),
            row(self.accept, self.undo, self.discard),
            self.depth,
            self.readout.view,
            self.image_panel.axes.view,
            self.image_panel.layers.view,
            self.advanced.view,
        )
        self._body.native.layout().addStretch()
        self.scroller = QScrollArea(widgetResizable=True, frameShape=QFrame.Shape.NoFrame)
        self.scroller.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.scroller.setMinimumWidth(DOCK_WIDTH)
        self.scroller.setWidget(self._body.native)
        self.margins = (4, 4, 4, 4)
        self.native.layout().addWidget(self.scroller)

    def _bind_undo(self, layer: Layer) -> None:
        """napari's own undo knows nothing of prompts, and would put old voxels back into a new preview."""
        if is_own(layer) and self.controller.workspace.uses[layer] is not Use.OBJECTS:
            layer.bind_key("Control-Z", lambda _: self.controller.undo() if self._keys else None, overwrite=True)

    def _on_depth(self) -> None:
        self.controller.set_depth(self.first_slice.value, self.last_slice.value + 1)

    def _show(self, status: Status) -> None:
        log, answer = self.controller.workspace.log, self.controller.answer
        self._show_message()
        self.readout.show(status)
        self.accept.enabled = self.discard.enabled = bool(log.marks)
        self.undo.enabled = log.can_undo
        if answer is not None or status.result is None:
            depth = None if answer is None else answer.depth
            self.depth.native.setVisible(depth is not None)
            if depth is not None:
                self._depth_title.value = f"Slices of the box{' (estimated)' * depth.estimated}:"
                for end, value in ((self.first_slice, depth.start), (self.last_slice, depth.stop - 1)):
                    with end.changed.blocked():
                        end.max, end.value = depth.size - 1, value

    def _show_message(self) -> None:
        status, workspace = self.controller.status, self.controller.workspace
        # Selecting the image, say to set its contrast, puts the tool down.
        if self.controller.tools.current is None and workspace.find(Use.BOXES) is not None and not status.is_problem:
            status = replace(status, message=f"{status.message} {keys.BOX_KEY} returns to the box tool.")
        self.message.show(status)

    def _show_tool(self) -> None:
        self._show_message()
        current = self.controller.tools.current
        for tool, control in self.tool_buttons.items():
            control.native.setChecked(tool is current)
