"""The crosshair and the patient's sides, as they are drawn over every view."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from qtpy.QtCore import QEvent, Qt
from qtpy.QtGui import QColor, QPainter
from qtpy.QtWidgets import QWidget

from ..layers.orientation import Plane
from ..session import Session
from .overlay import Overlay

PLANE_COLOURS = ("#ff6b5e", "#62d26f", "#5cb3ff")  # Of each plane's name, and of its line in the other views.
LETTER_COLOUR = "#ffe9a8"
GAP_PIXELS, LINE_ALPHA = 12, 170
Align = Qt.AlignmentFlag
EDGES = (
    Align.AlignTop | Align.AlignHCenter,
    Align.AlignBottom | Align.AlignHCenter,
    Align.AlignLeft | Align.AlignVCenter,
    Align.AlignRight | Align.AlignVCenter,
)


class Drawn(NamedTuple):
    """`crosshair` is its offset from the middle, down and to the right, and `colours` are those of its lines."""

    letters: str = ""
    caption: str = ""
    crosshair: Sequence[float] = ()
    colours: Sequence[str] = ()


class Guides(Overlay):
    """Lies over napari's canvas. napari's own crosshair follows only the mouse, and its texts slow every repaint."""

    def __init__(self, session: Session, has_crosshair: Callable[[], bool]) -> None:
        super().__init__()
        self._session, self._has_crosshair = session, has_crosshair
        self.drawn = Drawn()
        viewer = session.workspace.viewer
        camera = viewer.scene.camera.events
        for signal in (
            *(session.planes.turned, session.planes.moved, session.contrast.adjusted),
            *(camera.zoom, camera.center, camera.orientation, viewer.dims.events.ndisplay),
        ):
            self._connections.add(signal, self.renew)

    def renew(self, _: object = None) -> None:
        planes = self._session.planes
        drawn = Drawn(planes.letters, self._session.contrast.caption)
        is_flat = self._session.workspace.viewer.dims.ndisplay == 2
        if is_flat and planes.has_sides and self._has_crosshair() and (main := planes.main) is not None:
            offset = planes.on_canvas().round().tolist()
            drawn = drawn._replace(crosshair=offset, colours=line_colours(planes.planes, main))
        if drawn != self.drawn and self.parentWidget() is not None:
            self.drawn = drawn
            self.setVisible(any(drawn))
            self.update()

    def paintEvent(self, _: QEvent) -> None:
        letters, caption, crosshair, colours = self.drawn
        with QPainter(self) as painter:
            if crosshair:
                draw_crosshair(painter, self, np.add(crosshair, (self.height() / 2, self.width() / 2)), colours)
            draw_letters(painter, self, letters)
            if caption:
                write(painter, self, caption, Align.AlignBottom | Align.AlignLeft)


def line_colours(planes: list[Plane], plane: Plane) -> list[str]:
    """Of the crosshair's level line and its upright one."""
    normals = [other.normal for other in planes]
    return [PLANE_COLOURS[normals.index(axis)] for axis in plane.axes]


def draw_crosshair(painter: QPainter, widget: QWidget, pixel: Any, colours: Sequence[str]) -> None:
    """With a gap in the middle, so that it hides nothing of what it points at."""
    row, column = (int(np.clip(at, -1e4, 1e4)) for at in pixel)
    level, upright = (QColor(f"#{LINE_ALPHA:02x}{colour[1:]}") for colour in colours)
    painter.fillRect(0, row, max(column - GAP_PIXELS, 0), 1, level)
    painter.fillRect(column + GAP_PIXELS, row, max(widget.width() - column, 0), 1, level)
    painter.fillRect(column, 0, 1, max(row - GAP_PIXELS, 0), upright)
    painter.fillRect(column, row + GAP_PIXELS, 1, max(widget.height() - row, 0), upright)


def draw_letters(painter: QPainter, widget: QWidget, letters: str) -> None:
    painter.save()
    (font := painter.font()).setBold(True)
    painter.setFont(font)
    for letter, edge in zip(letters, EDGES, strict=False):
        write(painter, widget, letter, edge)
    painter.restore()


def write(painter: QPainter, widget: QWidget, words: str, where: Any) -> None:
    """On black, so that it can be read over bone and over the crosshair."""
    box = painter.boundingRect(widget.rect().adjusted(4, 2, -4, -2), where, words)
    painter.fillRect(box.adjusted(-4, -2, 4, 2), Qt.GlobalColor.black)
    painter.setPen(QColor(LETTER_COLOUR))
    painter.drawText(box, where, words)
