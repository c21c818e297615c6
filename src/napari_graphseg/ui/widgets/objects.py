"""The label sets, the list of objects, and the commands on those that are selected."""

import html
import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from qtpy.QtWidgets import QInputDialog

from ...errors import InputError
from ...io.project import Project, places
from .. import status as keys
from ..session import Session
from ..status import count, short_number
from ..tools import CUT
from .keys import Keys
from .parts import Chooser, button, column, heading, menu, restyle, row, text
from .table import Table

if TYPE_CHECKING:
    from ...io.table import Row

LEAST_ROWS = 2
ESTIMATE = "expected_dice"
WIDTHS = {
    "id": 2.1,
    "area": 3.4,
    "volume": 3.6,
    "container": 2.5,
    "frames": 2.8,
    "length": 2.7,
    "gap": 2,
    ESTIMATE: 3.8,
}
POWERS = {"volume": "³", "area": "²", "length": ""}
SETS_HELP = "The label set that new objects go to. Objects of different sets can nest or overlap."
NEST_HELP = f"Go on in the label set above, so that the next object can lie inside another ({keys.NEST_KEY})"
MASKS_HELP = f"Show the objects filled, outlined or not at all ({keys.MASKS_KEY})"
REVIEW_HELP = f"Go to the likeliest error, or else the least certain object not yet reviewed ({keys.REVIEW_KEY})"
HEADER_HELP = (
    "estimate: the likely Dice, which is not proven; ✓ once reviewed. Click it to list the least certain first.\n"
    "gap: proven, and about the energy alone. An object that was edited has neither."
)
PROMINENT = "QPushButton { background: #e08a00; color: black; font-weight: bold }"


class ObjectList:
    def __init__(self, session: Session) -> None:
        self._session, self._objects, self._workspace = session, session.objects, session.workspace
        objects, segment, workspace = session.objects, session.segment, session.workspace
        self.ids: list[int] = []
        self._is_showing = False

        def later(action: Callable[..., object], *arguments: object) -> Callable[[], None]:
            return partial(workspace.do, partial(action, *arguments))

        self.sets = Chooser([], None, lambda number: later(workspace.choose_label_set, number)(), tooltip=SETS_HELP)
        naming = {"Add a label set…": later(self._add_set), "Rename this label set…": later(self._rename_set)}
        self.set_menu, self.nest = menu("Sets", SETS_HELP, naming), button("Nest", NEST_HELP, later(segment.nest))
        self.masks = button("Masks", MASKS_HELP, later(objects.cycle_masks))
        reopen_help = f"Bring back the object's prompts, to correct it ({keys.REOPEN_KEY})"
        self.reopen = button("Reopen", reopen_help, later(lambda: segment.reopen(self._one())))
        self.delete = button("Delete", "Remove the selected objects (Delete)", later(objects.delete))
        self.merge = button("Merge", "Make the selected objects one", later(objects.merge))
        self.cut = button(CUT.title, f"{CUT.tooltip} ({CUT.key})", partial(session.tools.choose, CUT))
        self.cut.native.setCheckable(True)
        self.review = button("Review", REVIEW_HELP, later(objects.review_next))
        entries = {
            "Split into pieces, or at necks": later(objects.split),
            "Grow": later(objects.grow, 1),
            "Shrink": later(objects.grow, -1),
            "Fill holes": later(objects.fill_holes),
            "Make a tree of it": later(session.trees.make_trees),
            "review": None,
            "Proofread all objects, or stop": later(session.proofreading.start_or_stop),
            "Mark as reviewed": later(objects.mark_reviewed, True),
            "Mark as not reviewed": later(objects.mark_reviewed, False),
            "examples": None,
            "Find all of its class": later(session.proposals.find_like_selected),
            "Use its shape": later(segment.take_shape),
        }
        self.more = menu("More", "Split, grow, shrink, fill holes, or use as an example", entries)
        self.table = Table(
            self._cell, lambda _: ("name",), lambda at, _, name: later(objects.rename, self.ids[at], name)()
        )
        self.table.setMinimumHeight((LEAST_ROWS + 1) * self.table.row_height + 4)
        self.table.selectionModel().selectionChanged.connect(self._on_selection)
        self.table.clicked.connect(self._on_selection)
        self.table.horizontalHeader().sectionClicked.connect(self._on_header)
        self.table.horizontalHeader().setToolTip(HEADER_HELP)
        self.place = text()
        self.place.native.setWordWrap(False)
        top = row(heading("Objects"), self.sets, self.set_menu, self.nest, self.masks, shares=(0, 1, 0, 0, 0))
        self.view = column(top, row(self.reopen, self.delete, self.merge, self.cut, self.review, self.more), self.place)
        self.view.native.layout().insertWidget(1, self.table, stretch=1)
        self.keys: Keys = {
            keys.SELECT_KEY: ("select the object at the cursor too", lambda: objects.toggle(objects.under_cursor())),
            keys.REOPEN_KEY: ("reopen the object at the cursor", self._reopen_under_cursor),
            keys.REVIEW_KEY: ("review: go to the next likely error, or least certain object", objects.review_next),
            keys.NEST_KEY: ("nest: go to the label set above", segment.nest),
            keys.MASKS_KEY: ("fill, outline or hide the masks", objects.cycle_masks),
        }

    def show(self) -> None:
        workspace, table, before = self._workspace, self.table, self.ids
        project = None if workspace.shown is None else workspace.shown.project
        self.ids, self._is_showing = self._objects.in_order(), True
        table.fill(len(self.ids), self._titles(project), WIDTHS)
        is_at_end = table.verticalScrollBar().value() == table.verticalScrollBar().maximum()
        if len(self.ids) > len(before) > 0 and is_at_end and not self._objects.is_by_estimate:
            table.scrollToBottom()  # The list follows new objects, unless it was scrolled away from its end.
        for id in self.ids[table.rows_on_show]:
            self._objects.measurements.known_row(id)
        numbers = {id: number for number, id in enumerate(self.ids)} if workspace.selection else {}
        table.select([numbers[id] for id in workspace.selection if id in numbers])
        self._is_showing, chosen = False, len(workspace.selection)
        self.view.enabled = project is not None
        self.reopen.enabled, self.delete.enabled, self.merge.enabled = chosen == 1, chosen > 0, chosen > 1
        self.review.enabled = bool(self.ids)
        self.cut.native.setChecked(self._session.tools.current is CUT)
        restyle(self.nest, "" if self._session.segment.container is None else PROMINENT)
        names = project.label_sets if project else ()
        self.sets.offer([(name, number) for number, name in enumerate(names)], workspace.label_set)
        selected = f", {chosen:,} selected" if chosen else ""
        self.place.value = f"{count(len(self.ids), 'object')}{selected}. {_place(project)}" if project else ""
        self.place.tooltip = html.escape(str((project and project.path) or places.autosave_folder()))

    def _titles(self, project: Project | None) -> dict[str, str]:
        """By the name of each column."""
        if project is None:
            return {"id": "id", "name": "name", "class": "class"}
        size = "volume" if len(project.image.shape) == 3 else "area"
        first = self._objects.measurements.known_row(self._objects.ids[0]) if self.ids else None
        wanted = {
            **dict.fromkeys(("id", "name", "class", size), True),
            "container": len(project.label_sets) > 1,
            "frames": math.prod(project.image.frames) > 1,
            "length": bool(self._workspace.shown and self._workspace.shown.trees),
            ESTIMATE: True,
            "gap": True,
        }
        titles = {name: f"{first.unit}{POWERS[name]}" for name in POWERS} if first else {}
        titles |= {"container": "inside", "length": "length"}
        titles[ESTIMATE] = "estimate▴" if self._objects.is_by_estimate else "estimate"
        if first is not None and self._in_millilitres(first):
            titles["volume"] = "mL"
        return {name: titles.get(name, name) for name in wanted if wanted[name]}

    def _cell(self, number: int, name: str) -> str:
        id = self.ids[number]
        if name in ("id", "frames"):
            return str(id if name == "id" else self._objects.frame_count(id))
        cell = None if (measured := self._objects.measurements.known_row(id)) is None else measured.cells().get(name)
        if name == ESTIMATE and measured is not None:
            figure = "" if measured.expected_dice is None else f"{measured.expected_dice:.2f}"
            return f"{figure} ✓".strip() if measured.is_reviewed else figure
        if name == "volume" and measured is not None and self._in_millilitres(measured):
            cell = measured.volume_ml
        if isinstance(cell, float):
            return short_number(cell)
        return "" if cell is None else str(cell)

    def _in_millilitres(self, measured: "Row") -> bool:
        return self._session.shows_patient and measured.volume_ml is not None

    def _on_header(self, section: int) -> None:
        if (name := self.table.cells.names[section]) in ("id", ESTIMATE):
            self._objects.sort(by_estimate=name == ESTIMATE and not self._objects.is_by_estimate)

    def _on_selection(self, *_: object) -> None:
        if self._is_showing:
            return
        workspace, ids = self._workspace, [self.ids[number] for number in self.table.selected]

        def select() -> None:
            workspace.select(ids if len(ids) > 1 else [id for id in ids if id in workspace.project])
            workspace.announce("")
            if len(workspace.selection) == 1:
                self._objects.go_to(ids[0])

        workspace.do(select)

    def _one(self) -> int:
        if len(self._workspace.selection) != 1:
            raise InputError("Select one object first: click it, or its row.")
        return self._workspace.selection[0]

    def _reopen_under_cursor(self) -> None:
        is_chosen = len(self._workspace.selection) == 1
        self._session.segment.reopen(self._one() if is_chosen else self._objects.under_cursor())

    def _add_set(self) -> None:
        name, is_given = QInputDialog.getText(self.view.native, "Add a label set", "Its name:")
        if is_given:
            self._workspace.choose_label_set(self._workspace.project.add_label_set(name))

    def _rename_set(self) -> None:
        project, number = self._workspace.project, self._workspace.label_set
        old = project.label_sets[number]
        name, is_given = QInputDialog.getText(self.view.native, "Rename the label set", "Its name:", text=old)
        if is_given:
            project.rename_label_set(number, name)


def _place(project: Project) -> str:
    if project.trouble:
        return "The latest changes are not saved."
    if project.path is None or places.is_autosave(project.path):
        return "Every change is autosaved."
    return f"Saved in {project.path.name}."
