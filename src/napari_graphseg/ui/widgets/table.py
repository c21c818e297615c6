"""A table that asks only for the cells on show, so that any number of rows is quick."""

from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import groupby
from typing import Any

from qtpy.QtCore import QAbstractTableModel, QItemSelection, QItemSelectionModel, QModelIndex, Qt
from qtpy.QtGui import QColor, QIcon, QKeyEvent, QKeySequence, QPixmap
from qtpy.QtWidgets import QSizePolicy, QTableView

from .parts import line_height

Cell = Callable[[int, str], str | QColor | None]  # From a row's number and a column's name.
DataRole = Qt.ItemDataRole


class _Model(QAbstractTableModel):  # type: ignore[misc]
    def __init__(self, cell: Cell, editable: Callable[[int], Collection[str]], edit: Callable[..., object]) -> None:
        super().__init__()
        self._cell, self._editable, self._edit = cell, editable, edit
        self.rows = 0
        self.names: list[str] = []
        self.titles: list[str] = []

    def rowCount(self, _: QModelIndex | None = None) -> int:
        return self.rows

    def columnCount(self, _: QModelIndex | None = None) -> int:
        return len(self.names)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> str | None:
        return (
            self.titles[section] if orientation == Qt.Orientation.Horizontal and role == DataRole.DisplayRole else None
        )

    def flags(self, index: QModelIndex) -> Any:
        is_editable = index.isValid() and self.names[index.column()] in self._editable(index.row())
        return super().flags(index) | Qt.ItemFlag.ItemIsEditable if is_editable else super().flags(index)

    def data(self, index: QModelIndex, role: int = 0) -> str | QIcon | None:
        if role not in (DataRole.DisplayRole, DataRole.EditRole, DataRole.DecorationRole):
            return None
        cell = self._cell(index.row(), self.names[index.column()])
        if isinstance(cell, QColor) != (role == DataRole.DecorationRole):
            return None
        return _swatch(cell) if isinstance(cell, QColor) else cell

    def setData(self, index: QModelIndex, value: str, _: int = 0) -> bool:
        if value != self.data(index):
            self._edit(index.row(), self.names[index.column()], value)
        return True


class Table(QTableView):  # type: ignore[misc]
    """`editable` names a row's columns that can be typed in, and `edit` gets the row, the column and the text."""

    def __init__(
        self, cell: Cell, editable: Callable[[int], Collection[str]], edit: Callable[[int, str, str], object]
    ) -> None:
        super().__init__()
        self.cells = _Model(cell, editable, edit)
        self.setModel(self.cells)
        self.setSelectionBehavior(self.SelectionBehavior.SelectRows)
        self.setEditTriggers(self.EditTrigger.DoubleClicked | self.EditTrigger.EditKeyPressed)
        self.setHorizontalScrollMode(self.ScrollMode.ScrollPerPixel)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.setWordWrap(False)
        self.setShowGrid(False)
        self.row_height = line_height() + 3
        self.verticalHeader().hide()
        self.verticalHeader().setMinimumSectionSize(1)
        self.verticalHeader().setDefaultSectionSize(self.row_height)
        self.horizontalHeader().setHighlightSections(False)
        # With the table's selection, it would ask every selected cell whether its column is selected.
        self.horizontalHeader().setSelectionModel(QItemSelectionModel(self.cells, self))
        self.horizontalHeader().setMinimumSectionSize(self.row_height)
        self.horizontalHeader().setFixedHeight(self.row_height + 2)
        self.horizontalHeader().setDefaultAlignment(Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter)

    @property
    def selected(self) -> list[int]:
        spans = self.selectionModel().selection()
        return sorted({number for span in spans for number in range(span.top(), span.bottom() + 1)})

    @property
    def rows_on_show(self) -> slice:
        first = max(self.rowAt(0), 0)
        return slice(first, first + self.viewport().height() // self.row_height + 1)

    def fill(self, rows: int, titles: Mapping[str, str], widths: Mapping[str, float]) -> None:
        """Show the cells afresh, with the scrolling as it is.

        `titles` and `widths`, in row heights, are by the column's name. Columns with no width share the rest.
        """
        model = self.cells
        if (list(titles), list(titles.values())) != (model.names, model.titles):
            model.beginResetModel()
            model.rows, model.names, model.titles = rows, list(titles), list(titles.values())
            model.endResetModel()
            header = self.horizontalHeader()
            for index, name in enumerate(titles):
                mode = header.ResizeMode.Interactive if name in widths else header.ResizeMode.Stretch
                header.setSectionResizeMode(index, mode)
                header.resizeSection(index, round(widths.get(name, 1) * self.row_height))
        elif rows > model.rows:
            model.beginInsertRows(QModelIndex(), model.rows, rows - 1)
            model.rows = rows
            model.endInsertRows()
        elif rows < model.rows:
            model.beginRemoveRows(QModelIndex(), rows, model.rows - 1)
            model.rows = rows
            model.endRemoveRows()
        self.viewport().update()

    def select(self, rows: Sequence[int]) -> None:
        """If they are not selected already. The last is scrolled into view."""
        if sorted(rows) != self.selected:
            model, spans, how = self.cells, QItemSelection(), QItemSelectionModel.SelectionFlag
            for _, pairs in groupby(enumerate(sorted(rows)), lambda pair: pair[1] - pair[0]):
                run = [number for _, number in pairs]
                spans.select(model.index(run[0], 0), model.index(run[-1], model.columnCount() - 1))
            self.selectionModel().select(spans, how.ClearAndSelect)
            if rows:
                self.selectionModel().setCurrentIndex(model.index(rows[-1], 0), how.NoUpdate)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """All keys but those that move through the rows go on to the viewer."""
        own = (Qt.Key.Key_Up, Qt.Key.Key_Down, Qt.Key.Key_PageUp, Qt.Key.Key_PageDown, Qt.Key.Key_F2)
        if event.key() in own or event.matches(QKeySequence.StandardKey.SelectAll):
            super().keyPressEvent(event)
        else:
            event.ignore()


def _swatch(colour: QColor) -> QIcon:
    """Qt would tint a plain colour in a selected row."""
    (patch := QPixmap(line_height() - 2, line_height() - 2)).fill(colour)
    (icon := QIcon(patch)).addPixmap(patch, QIcon.Mode.Selected)
    return icon
