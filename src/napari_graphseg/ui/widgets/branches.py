"""The table of branches, with a Sholl plot and the profile along the chosen one."""

from functools import partial

import numpy as np

from ..session import Session
from ..status import count, short_number
from .files import FileMenu
from .parts import Chooser, button, column, row, text
from .plot import Plot
from .table import Table

LEAST_ROWS = 3
WIDTHS = {"id": 1.8, "branch": 1.7, "order": 2.4, "length": 2.7, "radius": 2.7, "tortuosity": 2.1, "mean": 2.6}
TITLES = {name: name for name in (*WIDTHS, "type")} | {"branch": "no.", "tortuosity": "tort."}
RADIUS = -1  # In place of a channel's number.


class BranchPage:
    def __init__(self, session: Session, files: FileMenu) -> None:
        self._trees, self._do = session.trees, session.workspace.do
        self._shown: tuple[object, ...] = (None, None)
        self._is_showing = False
        self.counts = text()
        self.counts.native.setWordWrap(False)
        self.export = button(
            "Export branches…", "Write every branch to a CSV file", partial(self._do, files.export_branches)
        )
        self.table = Table(self._cell, lambda _: (), lambda *_: None)
        self.table.setSelectionMode(Table.SelectionMode.SingleSelection)
        self.table.setMinimumHeight((LEAST_ROWS + 1) * self.table.row_height + 4)
        self.table.setToolTip("Each branch's order, length, mean radius, tortuosity and mean intensity")
        self.table.selectionModel().selectionChanged.connect(self._on_selection)
        self.sholl = Plot("How often the chosen branch's tree crosses each distance from its root")
        self.profile = Plot("Along the chosen branch, from its start")
        self.quantity = Chooser([], None, lambda _: self._plot(), tooltip="What is plotted along the branch")
        plots = row()
        for plot in (self.sholl, self.profile):
            plots.native.layout().addWidget(plot)
        self.view = column(self.counts, plots, row(self.export, self.quantity))
        self.view.native.layout().insertWidget(1, self.table, stretch=1)

    def show(self, is_open: bool) -> None:
        trees = self._trees
        if is_open != trees.is_listing:
            trees.list_branches(is_open)
        rows, chosen = trees.rows, trees.chosen
        if not is_open or (rows is self._shown[0] and chosen is self._shown[1]):
            return
        self._shown, self._is_showing = (rows, chosen), True
        self.table.fill(len(rows), TITLES, WIDTHS)
        self.table.select([] if (number := trees.chosen_row) is None else [number])
        self._is_showing, self.export.enabled = False, bool(rows)
        firsts = [own for own in rows if own.branch == 1]
        tips, forks = count(sum(own.tips for own in firsts), "tip"), count(sum(own.forks for own in firsts), "fork")
        self.counts.value = f"{count(len(firsts), 'tree')}, {tips}, {forks}."
        if rows:
            self.counts.value += f" Lengths in {rows[0].unit}."
        names = rows[0].channel_names if rows else ()
        choices = [(name or f"channel {number + 1}", number) for number, name in enumerate(names)]
        quantity = self.quantity.value if self.quantity.value in range(RADIUS, len(names)) else 0
        self.quantity.offer([*choices, ("radius", RADIUS)] if rows else [], quantity)
        self._plot()

    def _plot(self) -> None:
        rows, chosen, quantity = self._trees.rows, self._trees.chosen, self.quantity.value
        self.table.viewport().update()
        if chosen is None or not rows:
            self.sholl.follow("Sholl", np.empty(0), np.empty(0), "")
            self.profile.follow("Choose a branch", np.empty(0), np.empty(0), "")
            return
        distances, radii, intensities = chosen.profile
        title, values = ("Radius", radii) if quantity == RADIUS else ("Intensity", intensities[:, quantity])
        self.sholl.follow("Sholl", *chosen.sholl, rows[0].unit)
        self.profile.follow(title, distances, values, rows[0].unit)

    def _cell(self, number: int, name: str) -> str:
        if number >= len(self._trees.rows):  # They have just changed, and the table is about to.
            return ""
        branch = self._trees.rows[number]
        cell = branch.means[max(self.quantity.value or 0, 0)] if name == "mean" else branch.cells()[name]
        if isinstance(cell, float):
            return short_number(float(f"{cell:.3g}"))
        return "" if cell in (None, "undefined") else str(cell)

    def _on_selection(self, *_: object) -> None:
        if not self._is_showing and (selected := self.table.selected):
            self._do(partial(self._trees.choose_row, selected[0]))
