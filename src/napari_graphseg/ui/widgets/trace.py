"""The Trace widget."""

from napari import Viewer
from qtpy.QtCore import Qt

from .. import status as keys
from ..keeping.centrelines import Coordinates
from ..marking.tools import Tool
from ..status import Status
from ..trace.controller import TraceController
from .dock import Dock
from .files import ask_to_open, ask_to_save, image_path
from .parts import Chooser, button, row, text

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
SWC_FILES = {"SWC": ".swc"}
TOOL_KEYS = {keys.TRACE_KEY: Tool.TRACE}
COORDINATES_HELP = (
    "What a loaded file's numbers are. Automatic follows its header or, without one, what fits the image."
)


class TraceWidget(Dock):
    """Click along filaments, mend wrong turns, and accept or save the tree."""

    title = "Trace"
    tool_help = TOOLS
    tool_keys = TOOL_KEYS
    way_back = f"{keys.TRACE_KEY} returns to the trace tool."

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer, TraceController)
        assert isinstance(self._loop, TraceController)
        self.controller = self._loop
        self._measured: object = None
        self.measurements = text()
        self.measurements.native.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.save = button("Save SWC…", "Save every tree on show, accepted or not", self._on_save)
        self.load = button("Load SWC…", "Add a file's trees to the centrelines", self._on_load)
        choices = [(choice.value, choice) for choice in Coordinates]
        self.coordinates = Chooser(choices, Coordinates.AUTOMATIC, lambda _: None, tooltip=COORDINATES_HELP)
        self._open(
            row(*self.tool_buttons.values()),
            self._actions,
            row(self.save, self.load),
            row(text("Load SWC in"), self.coordinates),
            self.objects,
            self.measurements,
        )

    def _on_save(self) -> None:
        from ...io.images import stem_of  # The formats' libraries are slow to import.

        image = image_path(self.controller.workspace)
        if path := ask_to_save(self, "Save SWC", image.with_name(f"{stem_of(image)}.swc"), SWC_FILES):
            self.controller.save(path, overwrite=True)

    def _on_load(self) -> None:
        if path := ask_to_open(self, "Load SWC", image_path(self.controller.workspace).parent, SWC_FILES):
            self.controller.load(path, self.coordinates.value)

    def _show(self, status: Status) -> None:
        super()._show(status)
        trees = self.controller.trees
        self.save.enabled = bool(trees)
        if (measured := (trees, self.controller.workspace.revision)) != self._measured:
            self._measured, self.measurements.value = measured, self.controller.measurements()
