"""The table of objects. Qt asks only for the rows on show, so only those are measured."""

from bisect import bisect_left
from typing import Any

from qtpy.QtCore import QAbstractTableModel, QItemSelectionModel, QModelIndex, Qt
from qtpy.QtWidgets import QAbstractItemView, QTableView

from ..keeping.controller import ObjectsController

NAME, FRAMES = 1, "frames"
FIRST_COLUMNS = ("id", "name", "volume", "area")
WIDTHS = {"id": 40, "name": 110, "time": 50, FRAMES: 60}  # Pixels.
USUAL_WIDTH = 90


class ObjectModel(QAbstractTableModel):  # type: ignore[misc]
    def __init__(self, controller: ObjectsController) -> None:
        super().__init__()
        self._controller, self._catalogue = controller, controller.catalogue
        self.ids: list[int] = []
        self.columns: list[str] = []
        self._unit = ""

    def reload(self) -> None:
        self.beginResetModel()
        self.ids = list(self._catalogue.ids)
        first = self._catalogue.row(self.ids[0]) if self.ids else None
        names = ("id", "name") if first is None else first.cells()
        self.columns = sorted((name for name in names if name != "unit"), key=lambda name: name not in FIRST_COLUMNS)
        if "time" in self.columns:  # The row is that of the first frame.
            self.columns.insert(NAME + 1, FRAMES)
        self._unit = first.unit if first else ""
        self.endResetModel()

    def rowCount(self, _: QModelIndex | None = None) -> int:
        return len(self.ids)

    def columnCount(self, _: QModelIndex | None = None) -> int:
        return len(self.columns)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> str | None:
        if orientation != Qt.Orientation.Horizontal or role != Qt.ItemDataRole.DisplayRole:
            return None
        name = self.columns[section]
        power = {"volume": "³", "area": "²", "length": "", "centroid": ""}.get(name.split("_")[0])
        title = name.removeprefix("centroid_").replace("_", " ")
        return title if power is None else f"{title} ({self._unit}{power})"

    def flags(self, index: QModelIndex) -> Any:
        usual = super().flags(index)
        return usual | Qt.ItemFlag.ItemIsEditable if index.column() == NAME else usual

    def data(self, index: QModelIndex, role: int = 0) -> str | None:
        if role not in (Qt.ItemDataRole.DisplayRole, Qt.ItemDataRole.EditRole):
            return None
        id, column = self.ids[index.row()], self.columns[index.column()]
        cells = {"id": id} if (row := self._catalogue.row(id)) is None else row.cells()
        cell = self._catalogue.frame_count(id) if column == FRAMES else cells.get(column)
        if isinstance(cell, float):
            return f"{cell:,.0f}" if abs(cell) >= 1000 else f"{cell:.4g}"
        return "" if cell is None else str(cell)

    def setData(self, index: QModelIndex, value: str, _: int = 0) -> bool:
        # Later, because the change reloads this model under the editor.
        id = self.ids[index.row()]
        self._controller.workspace.post(lambda: self._controller.rename(id, value))
        return True


class ObjectTable(QTableView):  # type: ignore[misc]
    def __init__(self, controller: ObjectsController) -> None:
        super().__init__()
        self.objects = ObjectModel(controller)
        self.setModel(self.objects)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setEditTriggers(QAbstractItemView.EditTrigger.DoubleClicked | QAbstractItemView.EditTrigger.EditKeyPressed)
        self.setHorizontalScrollMode(QAbstractItemView.ScrollMode.ScrollPerPixel)
        self.setWordWrap(False)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().lineSpacing() + 6)
        self.horizontalHeader().setHighlightSections(False)

    @property
    def selected(self) -> list[int]:
        return sorted(self.objects.ids[index.row()] for index in self.selectionModel().selectedRows())

    def keyboardSearch(self, _: str) -> None:
        """It would measure every object."""

    def select(self, ids: list[int]) -> None:
        """Those of `ids` that exist, without telling anyone."""
        model, selection = self.objects, self.selectionModel()
        how = QItemSelectionModel.SelectionFlag.Select | QItemSelectionModel.SelectionFlag.Rows
        selection.blockSignals(True)
        selection.clear()
        for id in ids:
            if model.ids[(at := bisect_left(model.ids, id)) : at + 1] == [id]:
                selection.setCurrentIndex(model.index(at, NAME), how)
        selection.blockSignals(False)
        self.viewport().update()

    def reveal(self, id: int) -> None:
        self.scrollTo(self.objects.index(bisect_left(self.objects.ids, id), 0))

    def reload(self) -> None:
        selected, columns = self.selected, self.objects.columns
        widths = [self.columnWidth(index) for index in range(len(columns))]
        self.objects.reload()
        for index, name in enumerate(self.objects.columns):
            is_same = columns == self.objects.columns
            self.setColumnWidth(index, widths[index] if is_same else WIDTHS.get(name, USUAL_WIDTH))
        self.select(selected)
