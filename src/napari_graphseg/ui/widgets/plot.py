"""A small plot of one curve."""

import numpy as np
from qtpy.QtCore import QPointF, Qt
from qtpy.QtGui import QColor, QPainter, QPen, QPolygonF
from qtpy.QtWidgets import QWidget

from ...grid import Array
from ..status import short_number
from .parts import line_height

LINES_HIGH = 5
CURVE_COLOUR, FILL_COLOUR = QColor("#1a8fe8"), QColor(26, 143, 232, 50)
Align = Qt.AlignmentFlag


class Plot(QWidget):  # type: ignore[misc]
    """Both axes begin at 0, unless a value is negative. Their greatest values are written out."""

    def __init__(self, tooltip: str) -> None:
        super().__init__()
        self.title, self.unit, self.curve = "", "", np.empty((0, 2))
        self.setFixedHeight(LINES_HIGH * line_height())
        self.setToolTip(tooltip)

    def follow(self, title: str, distances: Array, values: Array, unit: str) -> None:
        curve = np.stack([distances, values], axis=1).astype(float)
        self.title, self.unit, self.curve = title, unit, curve[np.isfinite(curve).all(axis=1)]
        self.update()

    def paintEvent(self, _: object) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            (font := painter.font()).setPixelSize(line_height() - 3)
            painter.setFont(font)
            painter.setPen(self.palette().text().color())
            frame, area = self.rect().adjusted(2, 0, -4, 0), self.rect().adjusted(2, line_height(), -4, -line_height())
            painter.drawText(frame, Align.AlignTop | Align.AlignLeft, self.title)
            painter.drawLine(area.bottomLeft(), area.bottomRight())
            if not len(self.curve):
                return
            low, high = np.minimum(self.curve.min(axis=0), 0), self.curve.max(axis=0)
            painter.drawText(frame, Align.AlignTop | Align.AlignRight, f"max {short_number(high[1])}")
            painter.drawText(frame, Align.AlignBottom | Align.AlignLeft, "0")
            painter.drawText(frame, Align.AlignBottom | Align.AlignRight, f"{short_number(high[0])} {self.unit}")
            shares = (self.curve - low) / np.where(high > low, high - low, 1)
            pixels = (area.left(), area.bottom()) + shares * (area.width(), 2 - area.height())
            points = [QPointF(x, y) for x, y in pixels.tolist()]
            feet = [QPointF(point.x(), area.bottom()) for point in (points[-1], points[0])]
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(FILL_COLOUR)
            painter.drawPolygon(QPolygonF([*points, *feet]))
            painter.setPen(QPen(CURVE_COLOUR, 1.5))
            painter.drawPolyline(QPolygonF(points))
