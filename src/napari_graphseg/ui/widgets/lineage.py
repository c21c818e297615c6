"""The page that shows a lineage: its least certain links, and its trees."""

import math
from collections.abc import Callable
from functools import partial

from qtpy.QtCore import QLineF, QPointF, Qt
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen
from qtpy.QtWidgets import QWidget

from ...io.tracks.lineage import stretches
from ..controllers.lineage import LineageSummary
from ..layers.navigation import frame_on_show
from ..session import Session
from .parts import column, line_height, text
from .plot import CURVE_COLOUR
from .rows import Rows

LISTED = 20  # Of the least certain links.
DOUBT_COLOUR = QColor("#ff9d00")
TREE_HELP = "Time runs to the right. Click a cell to go to it. Dots are links in doubt, and dashes frames without it."
EMPTY = "Track the cells of a time-lapse, or import tracks, to see their lineage here."


class LineageTree(QWidget):  # type: ignore[misc]
    """A line for each cell, from its first time point to its last. `on_click` is given an id and a time point."""

    def __init__(self, on_click: Callable[[int, int], object]) -> None:
        super().__init__()
        self._on_click, self._picture, self._rows = on_click, LineageSummary(), dict[int, float]()
        self._length, self._time, self._selection = 1, 0, tuple[int, ...]()
        self.setToolTip(TREE_HELP)

    def follow(self, picture: LineageSummary, length: int, time: int, selection: tuple[int, ...]) -> None:
        if picture is not self._picture:
            self._picture, self._rows = picture, picture.lineage.rows()
            self.setFixedHeight(math.ceil(max(self._rows.values(), default=0) + 2) * self._step)
        self._length, self._time, self._selection = length, time, selection
        self.update()

    def __contains__(self, id: int) -> bool:
        return id in self._rows

    def place(self, id: int, time: int) -> QPointF:
        return QPointF(self._x(time), (self._rows[id] + 1) * self._step)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        point, times = event.position(), self._picture.lineage.times
        near = [id for id in self._rows if abs(self.place(id, 0).y() - point.y()) <= self._step]
        places = [((self.place(id, time) - point), id, time) for id in near for time in times[id]]
        if places:
            _, id, time = min(places, key=lambda own: math.hypot(own[0].x(), own[0].y()))
            self._on_click(id, time)

    def paintEvent(self, event: QPaintEvent) -> None:
        lineage, ink, step = self._picture.lineage, self.palette().text().color(), self._step
        top, bottom = event.rect().top() - step, event.rect().bottom() + step
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            (font := painter.font()).setPixelSize(step - 3)
            painter.setFont(font)
            painter.setPen(QPen(ink, 1, Qt.PenStyle.DotLine))
            painter.drawLine(QLineF(self._x(self._time), top, self._x(self._time), bottom))
            painter.setPen(QPen(CURVE_COLOUR, 1))
            for id, mother in lineage.parents.items():
                painter.drawLine(self.place(mother, lineage.times[mother][-1]), self.place(id, lineage.times[id][0]))
            for id in (id for id in self._rows if top <= self.place(id, 0).y() <= bottom):
                self._draw_cell(painter, id, ink)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(DOUBT_COLOUR)
            for link in (link for link in self._picture.links if link.id in self._rows):
                painter.drawEllipse(self.place(link.id, max(link.frame)), 3, 3)

    def _draw_cell(self, painter: QPainter, id: int, ink: QColor) -> None:
        lineage = self._picture.lineage
        colour, width = (ink, 4) if id in self._selection else (CURVE_COLOUR, 2)
        runs = stretches(lineage.times[id])
        painter.setPen(QPen(colour, 1, Qt.PenStyle.DashLine))
        painter.drawLine(self.place(id, runs[0][0]), end := self.place(id, runs[-1][1]))
        painter.setPen(QPen(colour, width, cap=Qt.PenCapStyle.RoundCap))
        for first, last in runs:
            painter.drawLine(self.place(id, first) - QPointF(1, 0), self.place(id, last) + QPointF(1, 0))
        painter.setPen(ink)
        beside = (-painter.fontMetrics().horizontalAdvance(str(id)), -3) if id in lineage.daughters else (6, 3)
        painter.drawText(end + QPointF(*beside), str(id))

    @property
    def _step(self) -> int:
        return line_height() - 3

    def _x(self, time: int) -> float:
        left, right = line_height(), 3 * line_height()
        return float(left + time * (self.width() - left - right) / max(self._length - 1, 1))


class LineagePage:
    def __init__(self, session: Session) -> None:
        self._controller, self._workspace = session.lineage, session.workspace
        self.links, self.tree, self._empty = Rows(self._on_link), LineageTree(self._visit), text(EMPTY)
        self.view = column(self._empty, self.links.view)
        self.view.native.layout().addWidget(self.tree)
        self._revealed: object = None

    def show(self, reveal: Callable[[QWidget, QPointF], object]) -> None:
        """`reveal` scrolls to a point of a widget."""
        controller, workspace = self._controller, self._workspace
        picture, shown = controller.picture, workspace.shown
        self._empty.native.setVisible(not picture.lineage.times)
        self.tree.setVisible(bool(picture.lineage.times))
        self.links.fill([] if shown is None else [controller.describe(link) for link in picture.links[:LISTED]])
        if shown is not None:
            time = shown.project.image.time_of(frame_on_show(workspace.viewer, shown.source))
            self.tree.follow(picture, math.prod(shown.project.image.frames), time, workspace.selection)
            if (chosen := workspace.selection[-1:]) != self._revealed and all(id in self.tree for id in chosen):
                self._revealed = chosen
                for id in chosen:
                    reveal(self.tree, self.tree.place(id, time))

    def _on_link(self, index: int) -> None:
        for link in self._controller.picture.links[index : index + 1]:
            self._revealed = (link.id,)  # The list stays under the mouse.
            self._visit(link.id, self._workspace.project.image.time_of(link.frame))

    def _visit(self, id: int, time: int) -> None:
        self._workspace.do(partial(self._controller.visit, id, time))
