"""What the Segment and Trace widgets share: the frame, the tool buttons, the keys and the readout."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

from magicgui.widgets import Container, Widget
from napari import Viewer
from napari.layers import Layer
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDockWidget, QFrame, QScrollArea

from .. import status as keys
from ..connections import Connections
from ..loop import Loop
from ..own_layers import TASK_OF, made_for
from ..status import Status
from ..tools import Tool
from ..worker import Post
from .image_panel import ImagePanel
from .parts import MainThread, button, column, row
from .readout import Message, Readout

Keys = dict[str, Callable[[], object]]

DOCK_WIDTH = 290  # Pixels.


class Dock(Container[Any]):
    """A subclass builds its own controls, and then calls `_open`."""

    tool_help: ClassVar[dict[Tool, tuple[str, str]]]  # Each tool's title and tooltip.
    tool_keys: ClassVar[dict[str, Tool]]
    way_back: ClassVar[str]

    _all: ClassVar[list["Dock"]] = []

    def __init__(self, napari_viewer: Viewer, make_controller: Callable[[Viewer, Post], Loop[Any]]) -> None:
        super().__init__(labels=False)
        # Layers are told apart by identity, which napari's proxy hides.
        self._viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)
        self._keys: Keys = {}
        self._connections = Connections()
        for twin in [dock for dock in self._neighbours() if type(dock) is type(self)]:
            twin.shut_down()
        self._main_thread = MainThread(self, self.shut_down)
        self._loop = loop = make_controller(self._viewer, self._main_thread.post)
        self.image_panel = ImagePanel(loop.workspace)
        self.message, self.readout = Message(), Readout(loop.cancel, loop.take_better)
        self.tool_buttons = {t: button(*about, partial(loop.tools.choose, t)) for t, about in self.tool_help.items()}
        self.accept = button(f"Accept ({keys.ACCEPT_KEY})", "Keep the preview as an object", loop.accept)
        self.undo = button(f"Undo ({keys.UNDO_KEY})", "Take back the last prompt or acceptance", loop.undo)
        self.discard = button(f"Clear ({keys.CLEAR_KEY})", "Drop the prompts and the preview", loop.clear)
        self.accept.native.setStyleSheet("font-weight: bold")
        for tool in self.tool_buttons.values():
            tool.native.setCheckable(True)
        self._actions = row(self.accept, self.undo, self.discard)

    def shut_down(self) -> None:
        """Stop listening to the viewer. Its layers stay as they are."""
        if self._keys:
            for key in self._keys:
                self._viewer.bind_key(key, None, overwrite=True)
            self._keys = {}
            self._all[:] = [dock for dock in self._all if dock is not self]
            self._connections.close()
            self._loop.close()
            for dock in self._neighbours():
                dock._bind_keys()

    def _open(self, *controls: Widget, folds: tuple[Widget, ...] = (), more_keys: Keys | None = None) -> None:
        loop, panel = self._loop, self.image_panel
        above, below = (panel.picker, panel.summary, self.message.view), (*folds, panel.axes.view, panel.layers.view)
        self._body = column(*above, *controls, self.readout.view, *below)
        self._body.native.layout().addStretch()
        self.scroller = QScrollArea(widgetResizable=True, frameShape=QFrame.Shape.NoFrame)
        self.scroller.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.scroller.setMinimumWidth(DOCK_WIDTH)
        self.scroller.setWidget(self._body.native)
        self.margins = (4, 4, 4, 4)
        self.native.layout().addWidget(self.scroller)
        self._keys = {
            **{key: partial(loop.tools.choose, tool) for key, tool in self.tool_keys.items()},
            keys.SWITCH_KEY: loop.tools.switch,
            keys.ACCEPT_KEY: loop.accept,
            keys.UNDO_KEY: loop.undo,
            keys.CLEAR_KEY: loop.clear,
            **(more_keys or {}),
        }
        self._all.append(self)
        self._bind_keys()
        for layer in loop.workspace.uses:
            self._bind_undo(layer)
        self._connections.add(loop.workspace.made, self._bind_undo)
        self._connections.add(loop.workspace.rearranged, self._rebuild)
        loop.changed.connect(self._show)
        loop.tools.changed.connect(self._show_tool)
        self._show(loop.status)
        self._show_tool()
        self._main_thread.post(self._share_room)

    def _neighbours(self) -> list["Dock"]:
        return [dock for dock in self._all if dock._viewer is self._viewer]

    def _frame(self) -> QDockWidget | None:
        """napari's dock around this widget, while that is part of the main window."""
        frame = self.native.parentWidget() if self._keys else None
        return frame if isinstance(frame, QDockWidget) and not frame.isFloating() else None

    def _share_room(self) -> None:
        """Become a tab beside the other widget: one above the other, neither fits a laptop's screen."""
        mine = self._frame()
        for dock in self._neighbours():
            if mine is not None and (other := dock._frame()) not in (None, mine):
                mine.parentWidget().tabifyDockWidget(other, mine)
                self._main_thread.post(self._come_forward)

    def _come_forward(self) -> None:
        if (frame := self._frame()) is not None and self._is_in_hand:
            frame.raise_()

    def _bind_keys(self) -> None:
        for key in self._keys:
            self._viewer.bind_key(key, lambda _, key=key: self._press(key), overwrite=True)

    def _press(self, key: str) -> None:
        """A key that both widgets have goes to the one that was worked with last."""
        takers = [dock for dock in self._neighbours() if key in dock._keys]
        max(takers, key=lambda dock: dock._is_in_hand)._keys[key]()

    @property
    def _is_in_hand(self) -> bool:
        return self._loop.workspace.task is self._loop.task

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
        loop, status = self._loop, self._loop.status
        # Selecting the image, say to set its contrast, puts the tool down.
        has_tool = loop.workspace.find(loop.first_tool.value.use) is not None
        if loop.tools.current is None and has_tool and not status.is_problem:
            status = replace(status, message=f"{status.message} {self.way_back}")
        self.message.show(status)

    def _show_tool(self) -> None:
        self._show_message()
        current = self._loop.tools.current
        if current is not None:
            self._main_thread.post(self._come_forward)
        for tool, control in self.tool_buttons.items():
            control.native.setChecked(tool is current)
