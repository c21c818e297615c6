"""What the Segment and Trace widgets share: the tool buttons, the keys and the readout."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

from magicgui.widgets import Widget
from napari import Viewer
from napari.layers import Layer

from .. import status as keys
from ..layers.own_layers import TASK_OF, made_for
from ..loop import Loop
from ..marking.tools import Tool
from ..status import Status
from ..worker import Post
from .banner import Banner
from .image_panel import ImagePanel
from .pane import Keys, Pane
from .parts import button, row
from .readout import Message, Readout

OBJECTS_HELP = "The table of accepted objects: reopen, name, save and export them"


class Dock(Pane):
    """A subclass builds its own controls, and then calls `_open`."""

    tool_help: ClassVar[dict[Tool, tuple[str, str]]]  # Each tool's title and tooltip.
    tool_keys: ClassVar[dict[str, Tool]]
    way_back: ClassVar[str]
    more_key_help = ("S: move or delete prompts", "Space: hold it to move the view")

    def __init__(self, napari_viewer: Viewer, make_controller: Callable[[Viewer, Post], Loop[Any]]) -> None:
        super().__init__(napari_viewer)
        self._loop = loop = make_controller(self._viewer, self._main_thread.post)
        self.image_panel = ImagePanel(loop.workspace)
        self.message, self.readout = Message(), Readout(loop.cancel, loop.take_better)
        self.tool_buttons = {t: button(*about, partial(loop.tools.choose, t)) for t, about in self.tool_help.items()}
        self.accept = button(f"Accept ({keys.ACCEPT_KEY})", "Keep the preview as an object", loop.accept)
        self.undo = button(f"Undo ({keys.UNDO_KEY})", "Take back the last prompt or acceptance", loop.undo)
        self.discard = button(f"Clear ({keys.CLEAR_KEY})", "Drop the prompts and the preview", loop.clear)
        self.banner = Banner(loop)
        self.objects = button("Objects, export…", OBJECTS_HELP, lambda: self._summon("Objects"))
        self.accept.native.setStyleSheet("font-weight: bold")
        for tool in self.tool_buttons.values():
            tool.native.setCheckable(True)
        self._actions = row(self.accept, self.undo, self.discard)

    def _close_controller(self) -> None:
        self._loop.close()

    def _open(self, *controls: Widget, folds: tuple[Widget, ...] = (), more_keys: Keys | None = None) -> None:
        loop, panel = self._loop, self.image_panel
        above, below = (panel.picker, panel.summary, self.message.view), (*folds, panel.axes.view, panel.layers.view)
        own_keys: Keys = {
            **{key: partial(loop.tools.choose, tool) for key, tool in self.tool_keys.items()},
            keys.SWITCH_KEY: loop.tools.switch,
            keys.ACCEPT_KEY: loop.accept,
            keys.UNDO_KEY: loop.undo,
            keys.CLEAR_KEY: loop.clear,
            **(more_keys or {}),
        }
        self._fill(self.banner.view, *above, *controls, self.readout.view, *below, keys=own_keys)
        self._body.native.layout().addStretch()
        for layer in loop.workspace.uses:
            self._bind_undo(layer)
        self._connections.add(loop.workspace.made, self._bind_undo)
        self._connections.add(loop.workspace.rearranged, self._rebuild)
        self._connections.add(loop.keeper.changed, self.banner.show)
        loop.changed.connect(self._show)
        loop.tools.changed.connect(self._show_tool)
        self._show(loop.status)
        self._show_tool()

    @property
    def _is_in_hand(self) -> bool:
        return self._loop.workspace.task is self._loop.task

    @property
    def _has_put_tool_down(self) -> bool:
        """Selecting the image, say to set its contrast, does that, and so does another widget's tool."""
        loop = self._loop
        return loop.tools.current is None and loop.workspace.find(loop.first_tool.value.use) is not None

    def _take_up(self) -> None:
        is_in_front = self._keys and not self.native.visibleRegion().isEmpty()
        if is_in_front and not self._is_in_hand and self._has_put_tool_down:
            self._loop.tools.choose(self._loop.first_tool)

    def _bind_undo(self, layer: Layer) -> None:
        """napari's own undo knows nothing of prompts, and would put old voxels back into a new preview."""
        if TASK_OF.get(made_for(layer)) is self._loop.task:
            layer.bind_key("Control-Z", lambda _: self._loop.undo() if self._keys else None, overwrite=True)

    def _rebuild(self) -> None:
        self.image_panel.rebuild()

    def _show(self, status: Status) -> None:
        self._show_message()
        self.readout.show(status)
        self.accept.enabled = self.discard.enabled = bool(self._loop.log.marks)
        self.undo.enabled = self._loop.log.can_undo

    def _show_message(self) -> None:
        status = self._loop.status
        if self._has_put_tool_down and not status.is_problem:
            status = replace(status, message=f"{status.message} {self.way_back}")
        self.message.show(status)

    def _show_tool(self) -> None:
        self._show_message()
        current = self._loop.tools.current
        if current is not None and self._is_in_hand:
            self._main_thread.post(self._come_forward)
        for tool, control in self.tool_buttons.items():
            control.native.setChecked(tool is current)
