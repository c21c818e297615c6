"""A short list whose rows can be clicked and ticked."""

from collections.abc import Callable, Sequence

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QListWidget, QListWidgetItem, QSizePolicy

from .parts import column, text

ROWS = 3  # That are on show at once.


class Rows:
    """The callbacks are given the number of a row. A list that is empty is hidden, with its title."""

    def __init__(
        self, on_click: Callable[[int], object], title: str = "", on_tick: Callable[[int, bool], object] | None = None
    ) -> None:
        self._on_click, self._on_tick, self._was_ticked = on_click, on_tick, False
        self.list = QListWidget()
        self.list.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.list.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.list.itemClicked.connect(self._clicked)
        self.list.itemChanged.connect(self._ticked)
        self.view = column(text(title)) if title else column()
        self.view.native.layout().addWidget(self.list)

    def fill(self, lines: Sequence[str], ticks: Sequence[bool] = (), current: int = -1) -> None:
        """The items stay, so that the list keeps its place."""
        self.list.blockSignals(True)
        while self.list.count() > len(lines):
            self.list.takeItem(len(lines))
        self.list.addItems(lines[self.list.count() :])
        for index, line in enumerate(lines):
            self.list.item(index).setText(line)
        for index, is_ticked in enumerate(ticks):
            self.list.item(index).setCheckState(Qt.CheckState.Checked if is_ticked else Qt.CheckState.Unchecked)
        self.list.setCurrentRow(current)
        self.list.blockSignals(False)
        self.list.setFixedHeight(min(len(lines), ROWS) * self.list.sizeHintForRow(0) + 8)
        self.view.native.setVisible(bool(lines))

    def _ticked(self, item: QListWidgetItem) -> None:
        if self._on_tick is not None:
            self._was_ticked = True
            self._on_tick(self.list.row(item), item.checkState() == Qt.CheckState.Checked)

    def _clicked(self, item: QListWidgetItem) -> None:
        """Qt reports a click on a tick as both."""
        was_ticked, self._was_ticked = self._was_ticked, False
        if not was_ticked:
            self._on_click(self.list.row(item))
