"""One side view: painting its plane, and the gestures in it."""

from functools import partial
from typing import Any

import numpy as np
from qtpy.QtCore import QEvent, QPointF, QRectF, QSize, Qt
from qtpy.QtGui import QColor, QImage, QMouseEvent, QPainter, QPen, QPolygonF, QWheelEvent
from qtpy.QtWidgets import QSizePolicy, QWidget

from ...errors import InputError
from ...grid import Array
from ...io.project import Mark
from ...io.project.interactive.marks import ENCLOSING
from ...io.project.interactive.prompt_kinds import BOX, KINDS
from ..layers.axes import Role
from ..layers.navigation import places_of
from ..layers.orientation import Plane, world_signs
from ..layers.slices import Viewport
from ..session import Session
from ..tools import DRAG_PIXELS
from .guides import LETTER_COLOUR, PLANE_COLOURS, draw_crosshair, draw_letters, line_colours, write
from .parts import button

HELP = (
    "Click or drag with the tool in hand. Wheel: next slice. Shift and move: the crosshair. "
    "Ctrl and drag: contrast. Ctrl and wheel: zoom."
)
CLICK_PIXELS, HANDLE_PIXELS = 4, 6
WHEEL_STEP, WHEEL_ZOOM = 120, 1.2
Align, Button, Modifier = Qt.AlignmentFlag, Qt.MouseButton, Qt.KeyboardModifier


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


def _pixel(event: QMouseEvent) -> tuple[float, float]:
    return event.position().y() + 0.5, event.position().x() + 0.5


def _point(pixel: Any) -> QPointF:
    return QPointF(pixel[1], pixel[0])
