"""Energy and bound, closing in on each other."""

from collections.abc import Sequence

import numpy as np
from qtpy.QtCore import QPointF, Qt
from qtpy.QtGui import QColor, QPainter, QPen, QPolygonF
from qtpy.QtWidgets import QWidget

from ..status import Checkpoint

HEIGHT = 84  # Pixels.
ENERGY_COLOUR, BOUND_COLOUR, GAP_COLOUR = QColor("#d08400"), QColor("#1a8fe8"), QColor(128, 128, 128, 60)


class GapPlot(QWidget):  # type: ignore[misc]
    """Hidden until there is a course that has had a gap."""

    def __init__(self) -> None:
        super().__init__()
        self.checkpoints = np.empty((0, 3))
        self.setFixedHeight(HEIGHT)
        self.setToolTip("The best possible energy lies in the grey gap between the two lines.")

    def follow(self, course: Sequence[Checkpoint]) -> None:
        self.checkpoints = np.array(course, float).reshape(-1, 3)
        self.setVisible(len(course) > 1 and any(point.lower_bound != point.energy for point in course))
        self.update()

    def paintEvent(self, _: object) -> None:
        seconds, values = self.checkpoints[:, 0], self.checkpoints[:, 1:]
        known = np.isfinite(values)
        if not known.any():
            return
        painter = QPainter(self)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        line = self.fontMetrics().height()
        x = 2 + (self.width() - 4) * (seconds - seconds[0]) / (np.ptp(seconds) or 1)
        y = line + 2 + (HEIGHT - 2 * line - 4) * (values[known].max() - values) / (np.ptp(values[known]) or 1)
        energy, bound = ([QPointF(*at) for at in zip(x[known[:, i]], y[known[:, i], i], strict=True)] for i in (0, 1))
        if bound:
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(GAP_COLOUR)
            painter.drawPolygon(QPolygonF([*energy[-len(bound) :], *reversed(bound)]))
        align = Qt.AlignmentFlag
        for points, colour, name, side in (
            (bound, BOUND_COLOUR, "lower bound", align.AlignBottom),
            (energy, ENERGY_COLOUR, "energy", align.AlignTop),
        ):
            painter.setPen(QPen(colour, 2))
            painter.drawPolyline(QPolygonF(points))
            painter.drawText(self.rect(), side | align.AlignLeft, name if points else "")
        painter.setPen(Qt.GlobalColor.gray)
        painter.drawText(self.rect(), align.AlignBottom | align.AlignRight, f"{seconds[-1]:.1f} s")
        painter.end()
