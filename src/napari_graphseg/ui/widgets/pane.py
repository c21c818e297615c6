"""What all the widgets share: the frame, a tab beside the others, and the keys."""

from collections.abc import Callable
from typing import Any, ClassVar

from magicgui.widgets import Container, Widget
from napari import Viewer
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDockWidget, QFrame, QScrollArea

from ..connections import Connections
from .parts import MainThread, column

Keys = dict[str, Callable[[], object]]

PLUGIN = "napari-graphseg"
DOCK_WIDTH = 290  # Pixels.


class Pane(Container[Any]):
    """A subclass builds its controller and its controls, and then calls `_fill`."""

    _all: ClassVar[list["Pane"]] = []

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(labels=False)
        # Layers are told apart by identity, which napari's proxy hides.
        self._viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)
        self._keys: Keys = {}
        self._connections = Connections()
        for twin in [pane for pane in self._neighbours() if type(pane) is type(self)]:
            twin.shut_down()
        self._main_thread = MainThread(self, self.shut_down)

    def shut_down(self) -> None:
        """Stop listening to the viewer. Its layers stay as they are."""
        if self._keys:
            for key in self._keys:
                self._viewer.bind_key(key, None, overwrite=True)
            self._keys = {}
            self._all[:] = [pane for pane in self._all if pane is not self]
            self._connections.close()
            self._close_controller()
            for pane in self._neighbours():
                pane._bind_keys()

    @property
    def _is_in_hand(self) -> bool:
        """Whether this is the widget that was worked with last."""
        raise NotImplementedError

    def _close_controller(self) -> None:
        raise NotImplementedError

    def _fill(self, *controls: Widget, keys: Keys) -> None:
        self._body = column(*controls)
        self.scroller = QScrollArea(widgetResizable=True, frameShape=QFrame.Shape.NoFrame)
        self.scroller.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.scroller.setMinimumWidth(DOCK_WIDTH)
        self.scroller.setWidget(self._body.native)
        self.margins = (4, 4, 4, 4)
        self.native.layout().addWidget(self.scroller)
        self._keys = keys
        self._all.append(self)
        self._bind_keys()
        self._main_thread.post(self._share_room)

    def _summon(self, name: str) -> Any:
        """The plugin's widget of this name, opened if need be, and in front."""
        frame, widget = self._viewer.window.add_plugin_dock_widget(PLUGIN, name)
        frame.show()
        self._main_thread.post(widget._come_forward)
        return widget

    def _neighbours(self) -> list["Pane"]:
        return [pane for pane in self._all if pane._viewer is self._viewer]

    def _frame(self) -> QDockWidget | None:
        """napari's dock around this widget, while that is part of the main window."""
        frame = self.native.parentWidget() if self._keys else None
        return frame if isinstance(frame, QDockWidget) and not frame.isFloating() else None

    def _share_room(self) -> None:
        """Become a tab beside the other widgets: one above the other, none fits a laptop's screen."""
        mine = self._frame()
        for pane in self._neighbours():
            if mine is not None and (other := pane._frame()) not in (None, mine):
                mine.parentWidget().tabifyDockWidget(other, mine)
                self._main_thread.post(self._come_forward)

    def _come_forward(self) -> None:
        if (frame := self._frame()) is not None:
            frame.raise_()

    def _bind_keys(self) -> None:
        for key in self._keys:
            self._viewer.bind_key(key, lambda _, key=key: self._press(key), overwrite=True)

    def _press(self, key: str) -> None:
        """A key that several widgets have goes to the one that was worked with last."""
        takers = [pane for pane in self._neighbours() if key in pane._keys]
        max(takers, key=lambda pane: pane._is_in_hand)._keys[key]()
