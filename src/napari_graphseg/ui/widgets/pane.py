"""What all the widgets share: the frame, a tab beside the others, and the keys."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any, ClassVar

from magicgui.widgets import Container, Widget
from napari import Viewer
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDockWidget, QFrame, QMainWindow, QOpenGLWidget, QScrollArea

from ..connections import Connections
from ..status import KEY_MEANINGS
from .parts import Fold, MainThread, column, text

Keys = dict[str, Callable[[], object]]

PLUGIN = "GraphSeg"
DOCK_WIDTH = 290  # Pixels.


class Pane(Container[Any]):
    """A subclass builds its controller and its controls, and then calls `_fill`."""

    title: ClassVar[str]  # As in the manifest.
    more_key_help: ClassVar[tuple[str, ...]] = ()  # Lines on napari's own keys.
    _all: ClassVar[list["Pane"]] = []

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(labels=False)
        # Layers are told apart by identity, which napari's proxy hides.
        self._viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)
        self._keys: Keys = {}
        self._connections = Connections()
        # A menu and a script give one widget different names, so napari may open it twice.
        if (twin := self._neighbour(self.title)) is not None:
            twin.shut_down()
            if isinstance(frame := twin.native.parentWidget(), QDockWidget):
                self._viewer.window.remove_dock_widget(frame)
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
        lines = (*(f"{key}: {KEY_MEANINGS[key]}" for key in keys), *self.more_key_help)
        self.key_help = text("\n".join(lines))
        self.key_fold = Fold("Keys", self.key_help)
        self._body = column(*controls, self.key_fold.view)
        self.scroller = QScrollArea(widgetResizable=True, frameShape=QFrame.Shape.NoFrame)
        self.scroller.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.scroller.setMinimumWidth(DOCK_WIDTH)
        self.scroller.setWidget(self._body.native)
        self.margins = (4, 4, 4, 4)
        self.native.layout().addWidget(self.scroller)
        self._keys = keys
        self._all.append(self)
        self._bind_keys()
        self._connections.add(self._viewer.layers.events.removing, self._claim_canvas)
        self._main_thread.post(self._share_room)

    def _summon(self, title: str) -> Any:
        """The plugin's widget of this title, opened if need be, and in front."""
        if (widget := self._neighbour(title)) is None:
            widget = resolve_name(f"{__package__}.{title.lower()}:{title}Widget")(self._viewer)
            self._viewer.window.add_dock_widget(widget, name=f"{title} ({PLUGIN})")  # As the menus name it.
        widget.native.parentWidget().show()
        self._main_thread.post(widget._come_forward)
        return widget

    def _neighbours(self) -> list["Pane"]:
        return [pane for pane in self._all if pane._viewer is self._viewer]

    def _neighbour(self, title: str) -> "Pane | None":
        return next((pane for pane in self._neighbours() if pane.title == title), None)

    def _window(self) -> QMainWindow | None:
        frame = self.native.parentWidget() if self._keys else None
        return frame.parentWidget() if isinstance(frame, QDockWidget) else None

    def _claim_canvas(self, _: object) -> None:
        """napari frees a removed layer in whichever OpenGL context is current. After a dock has been repainted that is
        not the canvas's, and a later draw can crash the program."""
        if (window := self._window()) is not None and (canvas := window.findChild(QOpenGLWidget)) is not None:
            canvas.makeCurrent()

    def _frame(self) -> QDockWidget | None:
        """napari's dock around this widget, while that is part of the main window."""
        frame = self.native.parentWidget() if self._keys else None
        return frame if isinstance(frame, QDockWidget) and not frame.isFloating() else None

    def _share_room(self) -> None:
        """Become a tab beside the other widgets: one above the other, none fits a laptop's screen."""
        if (mine := self._frame()) is None:
            return
        mine.setWindowTitle(self.title)  # Four tabs have no room for the plugin's name.
        for pane in self._neighbours():
            if (other := pane._frame()) not in (None, mine):
                self._main_thread.post(self._come_forward)
                mine.parentWidget().tabifyDockWidget(other, mine)
        mine.visibilityChanged.connect(self._on_visibility)

    def _on_visibility(self, is_visible: bool) -> None:
        if is_visible:
            self._main_thread.post(self._take_up)

    def _take_up(self) -> None:
        """After this widget has come to the front."""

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
