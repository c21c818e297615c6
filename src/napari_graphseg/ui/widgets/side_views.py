"""The two side views under napari's canvas."""

from contextlib import suppress
from functools import partial
from typing import Any

from napari import Viewer
from napari.layers import Image, Labels, Layer
from qtpy.QtCore import QEvent, QObject, Qt, QTimer, Signal
from qtpy.QtWidgets import QHBoxLayout, QWidget

from ...monitor import Monitor
from ..connections import Connections
from ..layers.slices import Slice, Viewport, paint, slice_of
from ..session import Session
from ..worker import Worker
from .side_view import SideView

NAME = "Planes"
HEIGHT_SHARE = 0.34  # Of the window, at first.
SOON_MS, LATER_MS = 10, 150  # Before a repaint: after a move, and after anything that the main view shows first.
LOOKS = ("set_data", "visible", "opacity", "blending", "colormap", "contrast_limits", "gamma", "interpolation2d")


class SideViews(QWidget):  # type: ignore[misc]
    """They come and go with volumes, in a dock of their own. Voxels are read on a thread of their own."""

    toggled = Signal()  # When they may have come or gone.

    def __init__(self, viewer: Viewer, session: Session) -> None:
        super().__init__()
        self._viewer, self._session, self._planes = viewer, session, session.planes
        self.views = [SideView(session), SideView(session)]
        self.is_wanted = True
        self._is_up = self._is_stale = self._is_urgent = self._is_closed = False
        self._images: dict[Slice, Any] = {}  # What was last read of image layers, which a new preview does not change.
        self._worker = Worker(session.workspace.post, lambda _: None, self._on_error)
        self._timer = QTimer(self, singleShot=True, timeout=self._read)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(3)
        for view in self.views:
            layout.addWidget(view)
            view.installEventFilter(self)
        self._connections, self._layer_connections = Connections(), Connections()
        camera, workspace = viewer.scene.camera, session.workspace
        self._connections.add(session.planes.turned, self._on_turned)
        self._connections.add(session.planes.moved, self._on_moved)
        for signal in (workspace.edited, workspace.noted, camera.events.zoom):
            self._connections.add(signal, self._outdate)
        for signal in (viewer.layers.events.inserted, viewer.layers.events.removed, viewer.layers.events.reordered):
            self._connections.add(signal, self._on_turned)
        self._on_turned()

    @property
    def is_shown(self) -> bool:
        return (frame := self.parentWidget()) is not None and not frame.isHidden()

    @property
    def is_busy(self) -> bool:
        return bool(self._timer.isActive()) or self._worker.busy

    def toggle(self) -> None:
        self.is_wanted, self._is_up = not self.is_shown, False
        self._arrange()

    def shut_down(self) -> None:
        self._is_closed = True
        self._connections.close()
        self._layer_connections.close()
        self._worker.close()
        with suppress(RuntimeError, AttributeError):  # Qt or napari has deleted the window already.
            self._timer.stop()
            if (frame := self.parentWidget()) is not None:
                self._viewer.window.remove_dock_widget(frame)

    def eventFilter(self, _: QObject, event: QEvent) -> bool:
        if not self._is_closed and event.type() in (QEvent.Type.Resize, QEvent.Type.Show, QEvent.Type.Hide):
            self._outdate(is_urgent=True)
            self.toggled.emit()
        return False

    def _on_turned(self, _: object = None) -> None:
        self._session.workspace.post(self._arrange)  # Not inside napari's own events.

    def _arrange(self) -> None:
        if self._is_closed:
            return
        self._layer_connections.close()
        if self._is_up and not self.is_shown:  # By one of the buttons of napari's frame.
            self.is_wanted = False
        self._is_up = self.is_wanted and self._planes.has_sides
        if not self._is_up:
            self._put_away()
            return
        if not self.is_shown:
            self._bring_up()
        for layer in self._viewer.layers:
            if isinstance(layer, Image):
                self._layer_connections.add(layer.events.data, self._forget_images)
            for name in LOOKS if isinstance(layer, Image | Labels) else ():
                if name in layer.events.emitters:
                    redraw = partial(self._outdate, is_urgent=name == "contrast_limits")
                    self._layer_connections.add(layer.events[name], redraw)
        self._outdate()

    def _bring_up(self) -> None:
        is_new = self.parentWidget() is None
        if is_new:
            self._viewer.window.add_dock_widget(self, name=NAME, area="bottom", add_vertical_stretch=False)
        window = (frame := self.parentWidget()).parentWidget()
        if is_new:
            # Only the canvas gives up room: the docks at the sides keep the window's whole height.
            window.setCorner(Qt.Corner.BottomLeftCorner, Qt.DockWidgetArea.LeftDockWidgetArea)
            window.setCorner(Qt.Corner.BottomRightCorner, Qt.DockWidgetArea.RightDockWidgetArea)
        self.show()
        frame.show()
        if is_new:
            window.resizeDocks([frame], [round(HEIGHT_SHARE * window.height())], Qt.Orientation.Vertical)
        window.layout().activate()
        self._viewer.fit_to_view()

    def _put_away(self) -> None:
        """The frame keeps its size and place for the next volume."""
        self._images = {}
        self._worker.cancel()
        if self.is_shown:
            self.parentWidget().hide()
        for view in self.views:
            view.present(None, None)

    def _forget_images(self, _: object) -> None:
        self._images = {}

    def _on_moved(self, is_by_hand: bool) -> None:
        self._outdate(is_urgent=is_by_hand)

    def _outdate(self, _: object = None, is_urgent: bool = False) -> None:
        self._is_stale, self._is_urgent = True, self._is_urgent or is_urgent
        wait = SOON_MS if self._is_urgent else LATER_MS
        if self._is_up and (not self._timer.isActive() or self._timer.remainingTime() > wait):
            self._timer.start(wait)

    def _read(self) -> None:
        """One read at a time, and none is dropped, so that the views keep up with a wheel that turns on."""
        planes, source = self._planes, self._planes.source
        if self._worker.busy or source is None or not (self.is_shown and planes.has_sides):
            return
        if not self._is_urgent and self._session.loop.worker.busy and self._session.loop.answer is None:
            self._outdate()  # The solve comes first.
            return
        self._is_stale = self._is_urgent = False
        viewports = [view.aim(plane) for view, plane in zip(self.views, planes.sides, strict=True)]
        layers = [layer for layer in self._viewer.layers if isinstance(layer, Image | Labels) and layer.visible]
        slices = [
            {layer: part for layer in layers if (part := slice_of(layer, source.image, viewport))}
            for viewport in viewports
        ]
        self._worker.submit(partial(_read_all, slices, self._images), partial(self._present, viewports, slices))

    def _present(self, viewports: list[Viewport], slices: list[dict[Layer, Slice]], read: dict[Slice, Any]) -> None:
        workspace = self._session.workspace
        self._images = {part: read[part] for own in slices for layer, part in own.items() if isinstance(layer, Image)}
        selected = dict.fromkeys(workspace.shown.layers if workspace.shown else (), workspace.selection)
        for view, viewport, own in zip(self.views, viewports, slices, strict=True):
            parts = [(layer, *read[part]) for layer, part in own.items() if read[part] is not None]
            view.present(viewport, paint(viewport.size, parts, selected))
        if self._is_stale:
            self._outdate()

    def _on_error(self, error: Exception) -> None:
        for view in self.views:
            view.present(None, None, f"This plane cannot be read: {error}")


def _read_all(slices: list[dict[Layer, Slice]], known: dict[Slice, Any], monitor: Monitor) -> dict[Slice, Any]:
    read = {}
    for part in (part for own in slices for part in own.values()):
        monitor.check()
        read[part] = known[part] if part in known else part.read()
    return read
