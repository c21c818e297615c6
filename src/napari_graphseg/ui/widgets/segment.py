"""The Segment widget."""

from magicgui.widgets import SpinBox, Widget
from napari import Viewer

from ...prompts import MAX_WIDTH
from .. import status as keys
from ..controller import SegmentController
from ..status import Status
from ..tools import Tool
from .dock import Dock
from .parts import Fold, chooser, column, row, text
from .refine_panel import RefinePanel
from .settings_panel import SettingsPanel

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
    Tool.CONNECT: ("Connect to object", "Click a point that a thin link must join to the object, as across a break."),
}
TOOL_KEYS = {keys.BOX_KEY: Tool.BOX, keys.LASSO_KEY: Tool.LASSO, keys.BRUSH_KEY: Tool.OBJECT_BRUSH}
WIDTH_HELP = "The least width of a connection, in voxels"
KEY_HELP = f"{keys.SWITCH_KEY}: switch object and background\nS: move or delete prompts    Space: pan"


class SegmentWidget(Dock):
    """Draw a box or click, correct the preview, and accept it."""

    tool_help = TOOLS
    tool_keys = TOOL_KEYS
    way_back = f"{keys.BOX_KEY} returns to the box tool."

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer, SegmentController)
        assert isinstance(self._loop, SegmentController)
        self.controller = controller = self._loop
        self.settings_panel, self.refine_panel = SettingsPanel(controller.configure), RefinePanel(controller)
        self.advanced = Fold("Method and advanced settings", self.settings_panel.view)
        widths = [("width: auto", 0), *((f"width: {width}", width) for width in range(1, MAX_WIDTH + 1))]
        self.link_width = chooser(widths, 0, lambda width: controller.set_width(width or None), tooltip=WIDTH_HELP)
        self.first_slice, self.last_slice, self._depth_title = SpinBox(), SpinBox(), text()
        self.depth = column(self._depth_title, row(self.first_slice, self.last_slice))
        for end in (self.first_slice, self.last_slice):
            end.native.setKeyboardTracking(False)
            end.tooltip = "The first and the last slice of the box. A second box on another slice also sets them."
            end.changed.connect(self._on_depth)
        tools: list[Widget] = [*self.tool_buttons.values(), self.link_width]
        self._open(
            *(row(*tools[first : first + 2]) for first in range(0, len(tools), 2)),
            self.settings_panel.plain,
            self.refine_panel.view,
            text(KEY_HELP),
            self._actions,
            self.depth,
            folds=(self.advanced.view,),
        )

    def _rebuild(self) -> None:
        super()._rebuild()
        self.refine_panel.rebuild()

    def _on_depth(self) -> None:
        self.controller.set_depth(self.first_slice.value, self.last_slice.value + 1)

    def _show(self, status: Status) -> None:
        super()._show(status)
        answer = self.controller.answer
        if answer is not None or status.result is None:
            depth = None if answer is None else answer.depth
            self.depth.native.setVisible(depth is not None)
            if depth is not None:
                self._depth_title.value = f"Slices of the box{' (estimated)' * depth.estimated}:"
                for end, value in ((self.first_slice, depth.start), (self.last_slice, depth.stop - 1)):
                    with end.changed.blocked():
                        end.max, end.value = depth.size - 1, value
