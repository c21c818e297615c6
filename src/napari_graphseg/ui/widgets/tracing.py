"""The tool area for tracing."""

from functools import partial

from magicgui.widgets import PushButton
from qtpy.QtCore import Qt

from ...io.project.prompt_kinds import KIND_OF, TRACE, Tool
from ...io.swc_placing import Coordinates
from .. import status as keys
from ..session import Session
from ..tools import TREE_TOOLS
from .files import FileMenu
from .keys import Keys
from .parts import Chooser, button, column, line_height, menu, row, text
from .readout import Readout

COORDINATES_HELP = "What a loaded file's numbers are. Automatic follows its header, or else what fits the image."
ESTIMATE_HELP = (
    "Estimated from how clearly the image shows a filament along the route. Unlike the bound, it proves nothing.\n"
    "“Check this” means that at least one branch looks weak.\n"
    "The other route is for the last branch clicked or visited."
)
CHECK_STYLE = "QLabel { background: rgba(255, 140, 0, 50) }"


class TracePanel:
    def __init__(self, session: Session, buttons: dict[Tool, PushButton], files: FileMenu) -> None:
        self.controller = controller = session.trace
        self._tools, do = session.tools, session.workspace.do
        self.keys: Keys = {
            keys.ARBOR_KEY: ("propose the whole tree from its root", controller.propose),
            keys.PRUNE_DOUBTFUL_KEY: ("prune the doubtful branches", controller.prune_doubtful),
            keys.READING_KEY: ("take the best other route, or go back", controller.next_route),
            keys.LOOK_KEY: ("go to the next weakest stretch", controller.look),
        }
        titles = "Whole tree", "Prune doubtful", "Other route", "Weakest stretch"
        self.arbor, self.prune, self.candidate, self.uncertainty = (
            button(title, f"{words.capitalize()} ({key})", partial(do, action))
            for title, (key, (words, action)) in zip(titles, self.keys.items(), strict=True)
        )
        edits = {
            f"{tool.title} ({tool.key})" if tool.key else tool.title: partial(session.tools.choose, tool)
            for tool in TREE_TOOLS
        }
        self.edit = menu("Edit", "Prune, cut, join, re-root or reroute accepted trees, and name their parts", edits)
        self._measured: object = None
        self.measurements, self.estimate, self.readout = text(), text(), Readout(controller)
        self.measurements.native.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.measurements.native.setWordWrap(False)
        self.estimate.tooltip = ESTIMATE_HELP
        self.estimate.native.setFixedHeight(2 * line_height() + 2)
        self.estimate.native.setAlignment(Qt.AlignmentFlag.AlignTop)
        choices = [(choice.value, choice) for choice in Coordinates]
        self.coordinates = Chooser(choices, Coordinates.AUTOMATIC, lambda _: None, tooltip=COORDINATES_HELP)
        self.save = button("Save SWC…", "Save every tree on show, accepted or not", partial(do, files.save_swc))
        load = partial(do, lambda: files.load_swc(self.coordinates.value))
        self.load = button("Load SWC…", "Add a file's trees as objects, with masks", load)
        tools = [buttons[tool] for tool, kind in KIND_OF.items() if kind.task == TRACE]
        self._files = row(self.save, self.load, self.coordinates)
        self.view = column(
            row(*tools, self.arbor, self.edit),
            row(self.prune, self.candidate, self.uncertainty),
            self.measurements,
            self.estimate,
            self.readout.view,
            self._files,
        )

    def show(self) -> None:
        controller, tool = self.controller, self._tools.current
        trees, shown = controller.trees, controller.workspace.shown
        self.save.enabled = self.edit.enabled = bool(trees)
        self.arbor.enabled, self.prune.enabled = bool(controller.marks), controller.has_doubts
        self.candidate.enabled = self.uncertainty.enabled = bool(controller.weakest)
        self.edit.text = f"{tool.title if tool is not None and tool in TREE_TOOLS else 'Edit'} ▾"
        if (measured := (trees, shown and shown.project.image)) != self._measured:
            self._measured, self.measurements.value = measured, controller.measurements()
        self.estimate.value = controller.estimate()
        if (style := CHECK_STYLE if controller.needs_check else "") != self.estimate.native.styleSheet():
            self.estimate.native.setStyleSheet(style)
        self.readout.show()
