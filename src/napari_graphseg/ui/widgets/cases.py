"""Previous, the list of cases, Next and Done; and the questions about a folder."""

from dataclasses import replace
from functools import partial

from magicgui.widgets import CheckBox, Dialog, LineEdit, Widget
from qtpy.QtCore import Qt

from ...io.cases import CaseState, FolderNotes
from ...io.project.dataset import LAYOUTS
from ..session import Session
from .parts import Chooser, button, labelled, line_height, menu, row, text

WHICH = {"begun": "Those begun or done", "done": "Those done", "all": "Also those that only have a mask"}
NAMES_HELP = "Leave a field empty to go by the usual names. A star stands for what the files of a case share."
DIALOG_WIDTH = 24  # In line heights.
MARKS = {CaseState.NOT_BEGUN: "○", CaseState.BEGUN: "◐", CaseState.DONE: "✓"}
STEP_HELP = "Save the project beside this image, and open the {} case of its folder"


class CaseChooser:
    def __init__(self, session: Session) -> None:
        self._cases, self._do = cases, do = session.cases, session.workspace.do
        self.previous = button("◂", STEP_HELP.format("previous"), partial(do, partial(cases.step, -1)))
        self.next = button("▸", STEP_HELP.format("next"), partial(do, partial(cases.step, 1)))
        self.done = button("✓", "Mark this case done, or take that back", self._toggle)
        self.done.native.setCheckable(True)
        self.done.native.setStyleSheet("QPushButton:checked { background: #2e9e4f; color: white }")
        self.list = menu("", "The cases of this folder", {})
        self.list.native.menu().setStyleSheet("QMenu { menu-scrollable: 1 }")
        self.list.native.menu().aboutToShow.connect(self._fill)
        self.view = row(self.previous, self.list, self.next, self.done, shares=(0, 0, 0, 0))

    def show(self) -> None:
        listing = self._cases.listing
        self.list.enabled = self.done.enabled = listing is not None
        self.list.text = "▾" if listing is None else f"{listing.at + 1}/{len(listing.cases)} ▾"
        self.done.native.setChecked(listing is not None and listing.case.is_done)

    def _toggle(self) -> None:
        self._do(self._cases.toggle_done)
        self.show()

    def _fill(self) -> None:
        """Only on demand, since a folder may have thousands."""
        (popup := self.list.native.menu()).clear()
        if (listing := self._cases.listing) is None:
            return
        done = sum(case.is_done for case in listing.cases)
        popup.addAction(f"{done:,} of {len(listing.cases):,} done").setEnabled(False)
        for case in listing.cases:
            facts = [str(case.state)]
            if len(case.files) > 1:
                facts.append(f"{len(case.files)} files")
            if case.mask:
                facts.append("mask")
            action = popup.addAction(f"{MARKS[case.state]}  {case.name.replace('&', '&&')}\t{', '.join(facts)}")
            action.triggered.connect(lambda _=False, case=case: self._do(partial(self._cases.choose, case)))
            if case is listing.case:
                popup.setDefaultAction(action)
                popup.setActiveAction(action)


def ask_for_export(parent: Widget) -> tuple[str, str, str | None, bool] | None:
    """The layout, or "" for the table alone; which cases; what the masks hold; and whether to add the table."""
    layout = Chooser([*((title, name) for name, title in LAYOUTS.items()), ("One table", "")], "cellpose", str)
    which = Chooser([(title, name) for name, title in WHICH.items()], "begun", str)
    by = Chooser([("What the program expects", None), ("Ids", "id"), ("Class values", "class")], None, str)
    table = CheckBox(text="With a table of all objects", value=True)
    is_accepted = _ask(
        parent, "Export all cases", labelled("For", layout), labelled("Cases", which), labelled("Masks hold", by), table
    )
    return (layout.value, which.value, by.value, table.value) if is_accepted else None


def ask_for_names(parent: Widget, notes: FolderNotes) -> FolderNotes | None:
    channels = LineEdit(value="; ".join(notes.channels or ()))
    channels.native.setPlaceholderText("*_red.tif; *_green.tif")
    masks = LineEdit(value=notes.masks)
    masks.native.setPlaceholderText("../truth/{case}.png")
    apart = CheckBox(text="Each file is a case of its own", value=notes.channels == ())
    fields = text(NAMES_HELP), labelled("Channels", channels), apart, labelled("Masks", masks)
    if not _ask(parent, "Names of channels and masks", *fields):
        return None
    patterns = tuple(filter(None, map(str.strip, channels.value.split(";"))))
    return replace(notes, channels=() if apart.value else patterns or None, masks=masks.value.strip())


def _ask(parent: Widget, title: str, *widgets: Widget) -> bool:
    dialog = Dialog(widgets=widgets, labels=False)
    dialog.native.setParent(parent.native.window(), Qt.WindowType.Dialog)
    dialog.native.setWindowTitle(title)
    widgets[0].min_width = DIALOG_WIDTH * line_height()
    is_accepted = bool(dialog.exec())
    dialog.native.deleteLater()
    return is_accepted
