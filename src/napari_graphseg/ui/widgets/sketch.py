"""Painting the figures of trees over the canvas: their topology, the live route, and what is doubtful or chosen."""

from contextlib import suppress
from typing import Any

import numpy as np
from qtpy.QtCore import QEvent, QLineF, QObject, QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPen

from ...errors import InputError
from ...grid import Array
from ..layers.figures import ROOT, Figure, Style, on_canvas
from ..session import Session
from .overlay import Overlay

MOST_DOTS = 1500  # Of one style. More tips or forks would hide the image, so they wait for a closer view.
MOST_LINES = 5000  # Of one style. More are merged on an ever coarser grid of pixels.
DASH_PIXELS = 5


class Sketch(Overlay):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._viewer = session, session.workspace.viewer
        self._figures: list[Figure] = []
        camera, dims = self._viewer.scene.camera.events, self._viewer.dims.events
        layers = self._viewer.layers.events
        for signal in (session.trace.live.changed, self._viewer.canvas.grid.events.enabled):
            self._connections.add(signal, self.renew)
        self._connections.add(layers, self._on_layers)
        for signal in (camera.zoom, camera.center, camera.angles, camera.orientation, camera.perspective):
            self._connections.add(signal, self._redraw)
        for signal in (dims.point, dims.order, dims.ndisplay):
            self._connections.add(signal, self._redraw)

    def renew(self, _: object = None) -> None:
        if self.parentWidget() is not None:
            self._figures = self._session.figures()
            self.setVisible(bool(self._figures))
            self.update()

    def eventFilter(self, canvas: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Leave:
            self._session.trace.live.drop()
        return super().eventFilter(canvas, event)

    def in_view(self) -> list[tuple[Style, Array]]:
        with suppress(InputError):  # The image has just gone.
            source = self._session.workspace.source()
            return list(on_canvas(self._figures, self._viewer, source, (self.height(), self.width())))
        return []

    def paintEvent(self, _: QEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for style, pixels in self.in_view():
                if pixels.shape[1] == 2:
                    _draw_lines(painter, style, pixels)
                elif style == ROOT or len(pixels) <= MOST_DOTS:
                    _draw_dots(painter, style, pixels[:MOST_DOTS, 0])

    def _on_layers(self, event: Any) -> None:
        if event.type in ("visible", "removed"):
            self.renew()

    def _redraw(self, _: object) -> None:
        self.update()


def _draw_lines(painter: QPainter, style: Style, lines: Array) -> None:
    if style.shape == "dashes":  # Qt would begin its pattern anew on each of these short lines.
        lines = lines[np.linalg.norm(lines[:, 1] - lines[:, 0], axis=1).cumsum() // DASH_PIXELS % 3 < 2]
    grid = 2
    while len(lines) > MOST_LINES:
        lines, grid = np.rint(lines / grid) * grid, 2 * grid
        lines = np.unique(lines[(lines[:, 0] != lines[:, 1]).any(axis=1)], axis=0)
    if drawn := [QLineF(*line) for line in lines[..., ::-1].reshape(-1, 4).tolist()]:
        if style.is_everywhere:  # A dark rim, for bright images.
            painter.setPen(QPen(QColor("#a0000000"), style.size + 2, cap=Qt.PenCapStyle.FlatCap))
            painter.drawLines(drawn)
        painter.setPen(QPen(QColor(style.colour), style.size, cap=Qt.PenCapStyle.FlatCap))
        painter.drawLines(drawn)


def _draw_dots(painter: QPainter, style: Style, dots: Array) -> None:
    colour, black = QColor(style.colour), QColor("black")
    painter.setPen(QPen(colour, 1.5) if style.shape == "ring" else QPen(black, 1))
    painter.setBrush(QColor("#80000000") if style.shape == "ring" else colour)
    draw = painter.drawRect if style.shape == "square" else painter.drawEllipse
    for top, left in (dots - style.size / 2).tolist():
        draw(QRectF(left, top, style.size, style.size))
