"""The two side views under napari's canvas."""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from napari import Viewer
from napari.layers import Image, Labels, Layer
from qtpy.QtCore import QEvent, QObject, QPointF, QRectF, QSize, Qt, QTimer, Signal
from qtpy.QtGui import QColor, QImage, QMouseEvent, QPainter, QPen, QPolygonF, QWheelEvent
from qtpy.QtWidgets import QHBoxLayout, QSizePolicy, QWidget

from ...errors import InputError
from ...grid import Array
from ...io.project import Mark
from ...io.project.interactive.marks import ENCLOSING
from ...io.project.interactive.prompt_kinds import BOX, KINDS
from ...monitor import Monitor
from ..connections import Connections
from ..layers.axes import Role
from ..layers.navigation import places_of
from ..layers.orientation import Plane, world_signs
from ..layers.slices import Slice, Viewport, paint, slice_of
from ..session import Session
from ..tools import DRAG_PIXELS
from ..worker import Worker
from .guides import LETTER_COLOUR, PLANE_COLOURS, draw_crosshair, draw_letters, line_colours, write
from .parts import button

NAME = "Planes"
HELP = (
    "Click or drag with the tool in hand. Wheel: next slice. Shift and move: the crosshair. "
    "Ctrl and drag: contrast. Ctrl and wheel: zoom."
)
HEIGHT_SHARE = 0.34  # Of the window, at first.
SOON_MS, LATER_MS = 10, 150  # Before a repaint: after a move, and after anything that the main view shows first.
CLICK_PIXELS, HANDLE_PIXELS = 4, 6
WHEEL_STEP, WHEEL_ZOOM = 120, 1.2
LOOKS = ("set_data", "visible", "opacity", "blending", "colormap", "contrast_limits", "gamma", "interpolation2d")
Align, Button, Modifier = Qt.AlignmentFlag, Qt.MouseButton, Qt.KeyboardModifier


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


class SideView(QWidget):  # type: ignore[misc]
    """One plane. Gestures are placed by the picture on show, even if a newer one is on its way."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._planes = session, session.planes
        self.viewport: Viewport | None = None
        self.picture: Array | None = None
        self._trouble = ""
        self._path: list[tuple[float, float]] = []  # Of the drag under way.
        self._pointed: Array | None = None  # Where this view last put the crosshair.
        self._turned = 0
        self._held: int | None = None  # The end of the box's depth that is being dragged.
        self.enlarge = button("", "Show this plane in the main view", self._enlarge)
        self.enlarge.native.setParent(self)
        self.enlarge.native.move(2, 2)
        self.setMouseTracking(True)
        self.setCursor(Qt.CursorShape.CrossCursor)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)  # napari's frame hands the keys to the viewer.
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)

    def minimumSizeHint(self) -> QSize:
        return QSize(100, 80)

    def aim(self, plane: Plane) -> Viewport:
        """A magnified view goes with the crosshair, unless that was moved here: it would slip from under the mouse."""
        focus, axes = self._planes.place, list(plane.axes)
        shown, pointed = self._live, self._pointed
        if shown and shown.plane == plane and pointed is not None and np.array_equal(focus[axes], pointed[axes]):
            focus = np.array(shown.centre)
        return self._planes.viewport(plane, (self.height(), self.width()), focus)

    def present(self, viewport: Viewport | None, picture: Array | None, trouble: str = "") -> None:
        self.viewport, self.picture, self._trouble = viewport, picture, trouble
        self.enlarge.native.setVisible(viewport is not None)
        if viewport is None:
            self._pointed = None
        elif self._live is not None and self.enlarge.text != (title := f"{viewport.plane.name} ▴"):
            colour = PLANE_COLOURS[self._planes.planes.index(viewport.plane)]
            self.enlarge.text = title
            self.enlarge.native.setStyleSheet(f"color: {colour}; background: #262930; padding: 1px 4px")
            self.enlarge.native.adjustSize()
        self.update()

    @property
    def _live(self) -> Viewport | None:
        """The viewport, unless it is of an image that has gone."""
        viewport, planes = self.viewport, self._planes
        if viewport is None or planes.source is None or not planes.has_sides:
            return None
        return (
            viewport if viewport.plane in planes.planes and len(viewport.centre) == planes.source.image.ndim else None
        )

    def paintEvent(self, _: QEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), Qt.GlobalColor.black)
            painter.setPen(QColor(LETTER_COLOUR))
            if (viewport := self._live) is None or self.picture is None:
                painter.drawText(self.rect(), Align.AlignCenter | Qt.TextFlag.TextWordWrap, self._trouble or "Reading…")
                return
            rows, columns = viewport.size
            painter.drawImage(0, 0, QImage(self.picture.data, columns, rows, 3 * columns, QImage.Format.Format_RGB888))
            colours = line_colours(self._planes.planes, viewport.plane)
            draw_crosshair(painter, self, viewport.pixels(self._planes.place).tolist(), colours)
            draw_letters(painter, self, viewport.plane.letters)
            write(painter, self, self._slice_number(viewport), Align.AlignBottom | Align.AlignRight)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for mark in self._session.loop.marks:
                self._draw_mark(painter, viewport, mark)
            self._draw_depth(painter, viewport)
            if len(self._path) > 1 and self._held is None:
                painter.setPen(Qt.GlobalColor.white)
                painter.setBrush(Qt.BrushStyle.NoBrush)
                if self._session.tools.current is BOX:
                    painter.drawRect(QRectF(_point(self._path[0]), _point(self._path[-1])))
                else:
                    painter.drawPolyline(QPolygonF(list(map(_point, self._path))))

    def enterEvent(self, _: QEvent) -> None:
        self._session.workspace.viewer.status = HELP

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._path, self._held = [_pixel(event)], None
        if (viewport := self._live) and event.button() == Button.LeftButton and (box := self._deep_box(viewport)):
            apart = np.abs(viewport.pixels(_handles(*box)) - self._path[0]).max(axis=1)
            self._held = int(apart.argmin()) if apart.min() <= HANDLE_PIXELS else None

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if (viewport := self._live) is None:
            return
        pixel, is_held = _pixel(event), bool(self._path)
        if is_held and event.modifiers() & Modifier.ControlModifier:
            self._session.contrast.drag(*np.subtract(pixel, self._path[-1])[::-1])
            self._path = [pixel]
        elif is_held and event.buttons() & Button.LeftButton and (self._session.tools.draws or self._held is not None):
            self._path.append(pixel)
            self.update()
        elif is_held or event.modifiers() & Modifier.ShiftModifier:
            self._point_at(viewport.places(np.array(pixel)))

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        path, self._path, tools = np.array([*self._path, _pixel(event)]), [], self._session.tools
        self.update()
        if (viewport := self._live) is None or len(path) < 2 or event.modifiers() & Modifier.ControlModifier:
            return
        places, is_right = viewport.places(path), event.button() == Button.RightButton
        is_drag = np.linalg.norm(path - path[0], axis=1).max() >= DRAG_PIXELS
        try:
            if is_drag and self._held is not None:
                self._drag_depth(self._held, places[-1])
            elif (
                event.button() == Button.MiddleButton
                or tools.current is None
                or (is_drag and (is_right or not tools.draws))
            ):
                self._point_at(places[-1])
            elif is_drag:
                self._point_at(tools.drag_through(places, viewport.plane.axes).mean(axis=0))
            else:
                tools.click_at(places[0], is_right, bool(event.modifiers() & Modifier.ShiftModifier))
                self._point_at(places[0])
        except InputError as error:
            self._session.workspace.refused.emit(error)

    def wheelEvent(self, event: QWheelEvent) -> None:
        self._turned += event.angleDelta().y()
        steps = int(self._turned / WHEEL_STEP)  # A touchpad sends parts of a step.
        self._turned -= steps * WHEEL_STEP
        if steps and (viewport := self._live) is not None:
            if event.modifiers() & Modifier.ControlModifier:
                self._session.workspace.viewer.scene.camera.zoom *= WHEEL_ZOOM**steps
            else:
                self._planes.step(viewport.plane, steps)

    def _deep_box(self, viewport: Viewport) -> tuple[Array, int] | None:
        """The two outer corners of the latest box, as places, and the axis of its depth, if that lies in this plane."""
        source, segment = self._planes.source, self._session.segment
        if source is None or self._session.loop is not segment or (answer := segment.answer) is None:
            return None
        rois, frame = [mark for mark in answer.request.marks if mark.is_roi], answer.request.frame
        if (depth := answer.depth) is None or not rois or frame != tuple(source.frames_of(np.array(viewport.centre))):
            return None
        ends = np.array([rois[-1].points.min(axis=0), rois[-1].points.max(axis=0)], float)
        ends[:, depth.axis] = depth.start - 0.5, depth.stop - 0.5
        axis = int(source.axes(Role.SPACE)[depth.axis])
        return (places_of(source, frame, ends), axis) if axis in viewport.plane.axes else None

    def _draw_depth(self, painter: QPainter, viewport: Viewport) -> None:
        if (box := self._deep_box(viewport)) is None:
            return
        ends, axis = box
        if self._held is not None and len(self._path) > 1:
            ends[self._held, axis] = viewport.places(np.array(self._path[-1]))[axis]
        painter.setPen(QPen(Qt.GlobalColor.white, 1, Qt.PenStyle.DashLine))
        painter.setBrush(Qt.BrushStyle.NoBrush)
        painter.drawRect(QRectF(*map(_point, viewport.pixels(ends))))
        painter.setPen(Qt.GlobalColor.black)
        painter.setBrush(Qt.GlobalColor.white)
        for row, column in viewport.pixels(_handles(ends, axis)) - HANDLE_PIXELS / 2:
            painter.drawRect(QRectF(column, row, HANDLE_PIXELS, HANDLE_PIXELS))

    def _drag_depth(self, end: int, place: Array) -> None:
        source, segment = self._planes.source, self._session.segment
        if source is not None and segment.answer is not None and (depth := segment.answer.depth) is not None:
            border = round(source.in_space(place)[depth.axis] + 0.5)
            start = depth.start if end else min(max(border, 0), depth.stop - 1)
            stop = min(border, depth.size) if end else depth.stop
            self._session.workspace.do(partial(segment.set_depth, start, stop))

    def _point_at(self, place: Array) -> None:
        self._planes.move(place)
        self._pointed = self._planes.place
        self.update()

    def _enlarge(self) -> None:
        if (viewport := self._live) is not None:
            self._planes.make_main(viewport.plane)

    def _slice_number(self, viewport: Viewport) -> str:
        """As napari's sliders count."""
        source, normal = self._planes.source, viewport.plane.normal
        if source is None or normal is None:
            return ""
        last, index = source.image.level_shapes[0][normal] - 1, round(viewport.centre[normal])
        return f"{index if world_signs(source)[normal] > 0 else last - index} | {last}"

    def _draw_mark(self, painter: QPainter, viewport: Viewport, mark: Mark) -> None:
        """Where it meets the plane: a box that was drawn in another is a line. Strokes are in their layer."""
        source, normal = self._planes.source, viewport.plane.normal
        if source is None or mark.kind == "stroke" or mark.frame != tuple(source.frames_of(np.array(viewport.centre))):
            return
        places = places_of(source, mark.frame, mark.points)
        depths = (places - viewport.centre)[:, normal] / source.coarseness[normal]
        if depths.min() > 0.5 or depths.max() < -0.5:
            return
        points, colour = list(map(_point, viewport.pixels(places))), QColor(KINDS[mark.use].colour)
        painter.setPen(QPen(Qt.GlobalColor.black) if mark.kind == "click" else QPen(colour, 1.5))
        painter.setBrush(colour if mark.kind == "click" else Qt.BrushStyle.NoBrush)
        if mark.kind == "click":
            painter.drawEllipse(points[0], CLICK_PIXELS, CLICK_PIXELS)
        else:
            painter.drawPolyline(QPolygonF(points + points[:1] if mark.kind in ENCLOSING else points))


def _handles(ends: Array, axis: int) -> Array:
    """The middles of a box's two faces across `axis`."""
    return np.where(np.arange(ends.shape[1]) == axis, ends, ends.mean(axis=0))


def _read_all(slices: list[dict[Layer, Slice]], known: dict[Slice, Any], monitor: Monitor) -> dict[Slice, Any]:
    read = {}
    for part in (part for own in slices for part in own.values()):
        monitor.check()
        read[part] = known[part] if part in known else part.read()
    return read


def _pixel(event: QMouseEvent) -> tuple[float, float]:
    return event.position().y() + 0.5, event.position().x() + 0.5


def _point(pixel: Any) -> QPointF:
    return QPointF(pixel[1], pixel[0])
