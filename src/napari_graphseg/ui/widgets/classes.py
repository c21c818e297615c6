"""The list of classes."""

from collections import Counter
from functools import partial

from qtpy.QtCore import QModelIndex, Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QColorDialog

from ...errors import InputError
from ...io.classes import LabelClass
from ...io.project import Change
from ..session import Session
from ..sync.changes import is_sweeping
from .files import ask_to_open, image_path
from .keys import Keys, free_key
from .parts import column, field, heading, menu, row
from .table import Table

COLUMNS = {"colour": "", "name": "name", "value": "value", "key": "key", "count": "count"}
WIDTHS = {"colour": 1.3, "value": 2.6, "key": 3.4, "count": 3}
LEAST_ROWS, MOST_ROWS = 1, 9
LISTS = {"Slicer colour table, ITK-SNAP labels or JSON": ".ctbl .txt .label .csv .json"}


class ClassList:
    """The first row is “no class”. No class may have one of the dock's `keys`."""

    def __init__(self, session: Session, keys: Keys) -> None:
        self._objects, self._workspace, self._keys = session.objects, session.workspace, keys
        self.classes: tuple[LabelClass, ...] = ()
        self._values: dict[int, int] = {}  # By id.
        self._counts = Counter[int]()
        do = self._workspace.do
        self.new = field("Type a name and press Enter", lambda name: do(partial(self._add, name)), "Add a class…")
        entries = {
            **{f"Change the {part}…": partial(do, partial(self._ask, part)) for part in ("name", "value", "key")},
            "Change the colour…": partial(do, partial(self._ask, "colour")),
            "Remove the class": partial(do, lambda: self._workspace.project.remove_class(self._chosen().value)),
            "lists": None,
            "Load a Slicer or ITK-SNAP list…": partial(do, self._load),
        }
        self.menu = menu("Edit", "Change or remove the chosen class, or load a list", entries)
        self.table = table = Table(self._cell, lambda number: ("name", "value", "key") if number else (), self._on_edit)
        table.setToolTip("Click a class to give it to new objects, and to the selected ones. Double-click to edit.")
        table.setSelectionMode(table.SelectionMode.NoSelection)
        table.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        table.clicked.connect(self._on_click)
        table.doubleClicked.connect(self._on_double_click)
        self.view = column(row(heading("Classes"), self.new, self.menu, shares=(0, 1, 0)))
        self.view.native.layout().addWidget(table, stretch=1)
        self._workspace.edited.connect(self._count)
        self._count(None)

    def show(self) -> None:
        workspace, table = self._workspace, self.table
        self.classes = () if workspace.shown is None else workspace.shown.project.classes
        self.view.enabled = workspace.shown is not None
        table.fill(rows := len(self.classes) + 1, COLUMNS, WIDTHS)
        table.setMinimumHeight((LEAST_ROWS + 1) * table.row_height + 4)
        most = (min(max(rows, LEAST_ROWS), MOST_ROWS) + 1) * table.row_height + 7
        self.view.native.setMaximumHeight(most + self.view[0].native.sizeHint().height())
        table.select([number for number in range(rows) if self._value(number) == workspace.label_class])

    def _value(self, number: int) -> int:
        return self.classes[number - 1].value if number else 0

    def _cell(self, number: int, name: str) -> str | QColor | None:
        if name == "count":
            return f"{self._counts[self._value(number)]:,}"
        if not number:
            return "no class" if name == "name" else None
        own = self.classes[number - 1]
        cells = {"colour": QColor(own.colour), "name": own.name, "value": str(own.value)}
        return cells.get(name, own.key.replace("-", "+"))

    def _count(self, change: Change | None) -> None:
        """Only the objects that changed are looked at, so that accepting is as quick with many."""
        shown = self._workspace.shown
        if shown is None or change is None or is_sweeping(change) or change.touches("classes"):
            self._values = {} if shown is None else shown.project.class_values()
            self._counts = Counter(self._values.values())
            return
        for id in change.ids:
            if id in self._values:
                self._counts[self._values.pop(id)] -= 1
            if id in shown.project:
                self._values[id] = shown.project.class_of(id)
                self._counts[self._values[id]] += 1

    def _chosen(self) -> LabelClass:
        if (own := next((own for own in self.classes if own.value == self._workspace.label_class), None)) is None:
            raise InputError("Click a class first.")
        return own

    def _add(self, name: str) -> None:
        self.new.value = ""
        if name.strip():
            self._objects.choose_class(self._workspace.project.add_class(name).value)

    def _ask(self, part: str) -> None:
        own = self._chosen()
        if part != "colour":
            self.table.edit(self.table.cells.index(self.classes.index(own) + 1, list(COLUMNS).index(part)))
        elif (colour := QColorDialog.getColor(QColor(own.colour), self.table, f"Colour of {own.name}")).isValid():
            self._change(own.value, part, colour.name())

    def _change(self, value: int, part: str, typed: str) -> None:
        workspace, new = self._workspace, int(typed) if part == "value" and typed.strip().isdecimal() else typed.strip()
        was_chosen = workspace.label_class == value
        workspace.project.change_class(value, **{part: free_key(typed, self._keys) if part == "key" and new else new})
        if was_chosen and isinstance(new, int):
            workspace.choose_class(new)

    def _load(self) -> None:
        if path := ask_to_open(self.view, "Load classes", image_path(self._workspace).parent, LISTS):
            self._workspace.project.load_classes(path)
            self._workspace.announce(f"Loaded the classes of {path.name}.")

    def _on_edit(self, number: int, part: str, typed: str) -> None:
        self._workspace.do(partial(self._change, self._value(number), part, typed))

    def _on_click(self, index: QModelIndex) -> None:
        self._workspace.do(partial(self._objects.choose_class, self._value(index.row())))

    def _on_double_click(self, index: QModelIndex) -> None:
        if index.row() and not index.column():
            self._workspace.do(partial(self._ask, "colour"))
