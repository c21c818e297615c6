"""A clear sheet over napari's canvas, on which painting costs no redraw of the layers."""

from contextlib import suppress

from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtWidgets import QWidget

from ..connections import Connections


class Overlay(QWidget):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.setStyleSheet("background: transparent")
        self._connections = Connections()

    def lay_over(self, canvas: QWidget) -> None:
        self.setParent(canvas)
        self.resize(canvas.size())
        canvas.installEventFilter(self)
        self.renew()

    def renew(self, _: object = None) -> None:
        raise NotImplementedError

    def shut_down(self) -> None:
        self._connections.close()
        with suppress(RuntimeError):  # Qt has deleted the window already.
            self.hide()
            self.deleteLater()

    def eventFilter(self, canvas: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self.resize(canvas.size())
        return False
