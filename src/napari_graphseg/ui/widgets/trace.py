"""The Trace widget."""

from pathlib import Path

from napari import Viewer
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog

from .. import status as keys
from ..centrelines import Coordinates
from ..status import Status
from ..tools import Tool
from ..trace_controller import TraceController
from .dock import Dock
from .parts import button, chooser, row, text

TOOLS = {
    Tool.TRACE: (
        f"Trace ({keys.TRACE_KEY})",
        "Each click is joined to the nearest point of the tree. To choose that point, click the tree there first.",
    ),
    Tool.MEND: (
        "Mend (right click)",
        "Click on the right way: the leg that went wrong is traced again through that point.",
    ),
}
TOOL_KEYS = {keys.TRACE_KEY: Tool.TRACE}
KEY_HELP = f"{keys.SWITCH_KEY}: switch trace and mend\nS: move or delete clicks    Space: pan"
COORDINATES_HELP = (
    "What a loaded file's numbers are. Automatic follows its header or, without one, what fits the image."
)


class TraceWidget(Dock):
    """Click along filaments, mend wrong turns, and accept or save the tree."""

    tool_help = TOOLS
    tool_keys = TOOL_KEYS
    way_back = f"{keys.TRACE_KEY} returns to the trace tool."

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer, TraceController)
        assert isinstance(self._loop, TraceController)
        self.controller = self._loop
        self._measured: object = None
        self._folder = ""
        self.measurements = text()
        self.measurements.native.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.save = button("Save SWC…", "Save every tree on show, accepted or not", self._on_save)
        self.load = button("Load SWC…", "Add a file's trees to the centrelines", self._on_load)
        choices = [(choice.value, choice) for choice in Coordinates]
        self.coordinates = chooser(choices, Coordinates.AUTOMATIC, lambda _: None, tooltip=COORDINATES_HELP)
        self._open(
            row(*self.tool_buttons.values()),
            text(KEY_HELP),
            self._actions,
            row(self.save, self.load),
            row(text("Load in"), self.coordinates),
            self.measurements,
        )

    def _ask(self, title: str, mode: QFileDialog.AcceptMode) -> Path | None:
        """The dialog adds the suffix itself, so that it asks before the real file is replaced."""
        dialog = QFileDialog(self.native, title, self._folder, "SWC files (*.swc);;All files (*)")
        dialog.setAcceptMode(mode)
        dialog.setDefaultSuffix("swc")
        is_chosen = dialog.exec()
        dialog.deleteLater()
        if not is_chosen:
            return None
        path = Path(dialog.selectedFiles()[0])
        self._folder = str(path.parent)
        return path

    def _on_save(self) -> None:
        if path := self._ask("Save SWC", QFileDialog.AcceptMode.AcceptSave):
            self.controller.save(path, overwrite=True)

    def _on_load(self) -> None:
        if path := self._ask("Load SWC", QFileDialog.AcceptMode.AcceptOpen):
            self.controller.load(path, self.coordinates.value)

    def _show(self, status: Status) -> None:
        super()._show(status)
        trees = self.controller.trees
        self.save.enabled = bool(trees)
        if (measured := (trees, self.controller.workspace.revision)) != self._measured:
            self._measured, self.measurements.value = measured, self.controller.measurements()
