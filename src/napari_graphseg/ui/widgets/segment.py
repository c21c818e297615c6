"""The Segment widget."""

from functools import partial

from magicgui.widgets import SpinBox
from napari import Viewer

from ...prompts import MAX_WIDTH
from .. import status as keys
from ..marking.tools import Tool
from ..segment.controller import SegmentController
from ..status import Status
from .dock import Dock
from .parts import Chooser, Fold, button, checkbox, column, row, set_quietly, text
from .refine_panel import RefinePanel
from .settings_panel import SettingsPanel

TOOLS = {
    Tool.BOX: (
        f"Box or click ({keys.BOX_KEY})",
        "Drag a box around the object. A click outside the preview adds to it; a click inside takes away.",
    ),
    Tool.LASSO: (f"Lasso ({keys.LASSO_KEY})", "Draw loosely around the object."),
    Tool.OBJECT_CLICK: (f"Object click ({keys.SWITCH_KEY})", f"Every click says object. {keys.SWITCH_KEY} switches."),
    Tool.BACKGROUND_CLICK: ("Background click", "Every click says background."),
    Tool.OBJECT_BRUSH: (f"Object brush ({keys.BRUSH_KEY})", "Paint voxels that belong to the object."),
    Tool.BACKGROUND_BRUSH: ("Background brush", "Paint voxels that do not."),
    Tool.CONNECT: ("Connect to object", "Click a point that a thin link must join to the object, as across a break."),
    Tool.STAR: (
        "Star centre",
        "Click the middle: the object then holds the whole ray from there to each of its voxels.",
    ),
}
TOOL_KEYS = {keys.BOX_KEY: Tool.BOX, keys.LASSO_KEY: Tool.LASSO, keys.BRUSH_KEY: Tool.OBJECT_BRUSH}
WIDTH_HELP = "The least width of a connection, in voxels"
RAYS_HELP = "Straight rays suit round objects. Geodesic ones bend with the image."
SEVERAL_HELP = "Each box or click begins another object, and touching ones are parted. All are accepted together."
LOOK_HELP = f"Show the uncertainty in red, and go to the next least certain place, on any slice ({keys.LOOK_KEY})"
READING_HELP = f"Show the next best reading of the same box or clicks, such as a part or the whole ({keys.READING_KEY})"
MORE_HELP = f"Propose objects like the one that was accepted or selected last, one by one ({keys.MORE_KEY})"
SHAPE_TITLE = "Shaped like the last object"
SHAPE_HELP = "Seek the shape of the object that was accepted or selected last, turned and scaled, in the next boxes"


class SegmentWidget(Dock):
    """Draw a box or click, correct the preview, and accept it."""

    title = "Segment"
    tool_help = TOOLS
    tool_keys = TOOL_KEYS
    way_back = f"{keys.BOX_KEY} returns to the box tool."

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer, SegmentController)
        assert isinstance(self._loop, SegmentController)
        self.controller = controller = self._loop
        self.settings_panel, self.refine_panel = SettingsPanel(controller.configure), RefinePanel(controller)
        self.advanced = Fold("Method and advanced settings", self.settings_panel.view)
        widths = [("width: auto", None), *((f"width: {width}", width) for width in range(1, MAX_WIDTH + 1))]
        self.link_width = Chooser(widths, None, lambda width: controller.choose(width=width), tooltip=WIDTH_HELP)
        rays = [("straight rays", False), ("geodesic rays", True)]
        self.rays = Chooser(rays, False, lambda geodesic: controller.choose(geodesic=geodesic), tooltip=RAYS_HELP)
        self.several = checkbox("Several objects at once", SEVERAL_HELP, lambda is_on: controller.choose(several=is_on))
        self.look = button("Where to look", LOOK_HELP, controller.look)
        self.reading = button("Other reading", READING_HELP, controller.next_reading)
        find_more, lookalikes = partial(controller.attempt, controller.find_more), controller.lookalikes
        self.more = button("Find more like this", MORE_HELP, find_more)
        skip, accept_all = (partial(controller.attempt, action) for action in (lookalikes.skip, lookalikes.accept_all))
        self.skip = button(f"Skip ({keys.SKIP_KEY})", "Reject this match, and show the next", skip)
        self.accept_all = button(f"Accept all ({keys.ACCEPT_ALL_KEY})", "This match and all later ones", accept_all)
        self.judging = row(self.skip, self.accept_all)
        self.shape = checkbox(SHAPE_TITLE, SHAPE_HELP, controller.take_shape)
        self.first_slice, self.last_slice, self._depth_title = SpinBox(), SpinBox(), text()
        self.depth = column(self._depth_title, row(self.first_slice, self.last_slice))
        for end in (self.first_slice, self.last_slice):
            end.native.setKeyboardTracking(False)
            end.tooltip = "The first and the last slice of the box. A second box on another slice also sets them."
            end.changed.connect(self._on_depth)
        *tools, connect, star = self.tool_buttons.values()
        shaping = column(row(connect, self.link_width), row(star, self.rays), self.shape, self.settings_panel.plain)
        self.shaping = Fold("Shape: connect, star, template", shaping)
        self._open(
            *(row(*tools[first : first + 2]) for first in range(0, len(tools), 2)),
            self.several,
            self.refine_panel.view,
            self._actions,
            self.judging,
            row(self.reading, self.look),
            row(self.more, self.objects),
            self.depth,
            folds=(self.shaping.view, self.advanced.view),
            more_keys={
                keys.LOOK_KEY: controller.look,
                keys.REOPEN_KEY: controller.reopen_under_cursor,
                keys.READING_KEY: controller.next_reading,
                keys.MORE_KEY: find_more,
                keys.SKIP_KEY: skip,
                keys.ACCEPT_ALL_KEY: accept_all,
            },
        )

        controller.configured.connect(self._show_settings)

    def _show_settings(self) -> None:
        options = self.controller.options
        self.settings_panel.show(self.controller.settings)
        for control, value in (
            (self.link_width, options.width),
            (self.rays, options.geodesic),
            (self.several, options.several),
            (self.shape, options.shape is not None),
        ):
            set_quietly(control, value)
        self.shape.text = SHAPE_TITLE if options.shape is None else f"Shaped like object {options.shape[0]}"

    def _rebuild(self) -> None:
        super()._rebuild()
        self.refine_panel.rebuild()

    def _on_depth(self) -> None:
        self.controller.set_depth(self.first_slice.value, self.last_slice.value + 1)

    def _show(self, status: Status) -> None:
        super()._show(status)
        self.look.enabled = self.reading.enabled = self.accept.enabled
        self.more.enabled = not self.accept.enabled
        self.judging.native.setVisible(self.controller.log.turn is not None)
        answer = self.controller.answer
        if answer is not None or status.result is None:
            depth = None if answer is None else answer.depth
            self.depth.native.setVisible(depth is not None)
            if depth is not None:
                self._depth_title.value = f"Slices of the box{' (estimated)' * depth.estimated}:"
                for end, value in ((self.first_slice, depth.start), (self.last_slice, depth.stop - 1)):
                    with end.changed.blocked():
                        end.max, end.value = depth.size - 1, value
