"""The tool area for tracing."""

from functools import partial

from magicgui.widgets import PushButton
from qtpy.QtCore import Qt

from ...io.project.interactive.prompt_kinds import KIND_OF, TRACE, Tool
from ...io.swc import Coordinates
from .. import status as keys
from ..session import Session
from ..tools import TREE_TOOLS
from .files import FileMenu
from .keys import Keys
from .parts import button, column, line_height, menu, restyle, row, text
from .readout import PLAIN_LINE, WARNING_LINE, Readout

SWC_HELP = "Save every tree on show, or load a file's trees. Its header, or else what fits the image, tells its unit."
LOADS = {
    "Load SWC…": Coordinates.AUTOMATIC,
    "Load SWC in physical units…": Coordinates.PHYSICAL,
    "Load SWC in voxels…": Coordinates.VOXELS,
}
ESTIMATE_HELP = (
    "Estimated from how clearly the image shows a filament along the route. Unlike the bound, it proves nothing.\n"
    "“Check this” means that at least one branch looks weak.\n"
    "The other route is for the last branch clicked or visited."
)


class TracePanel:
    def __init__(self, session: Session, buttons: dict[Tool, PushButton], files: FileMenu) -> None:
        self.controller = controller = session.trace
        self._tools, do = session.tools, session.workspace.do
        self.keys: Keys = {
            keys.ARBOR_KEY: ("propose the whole tree from its root", controller.propose),
            keys.PRUNE_DOUBTFUL_KEY: ("prune the doubtful branches", controller.prune_doubtful),
            keys.CANDIDATE_KEY: ("take the best other route, or go back", controller.next_route),
            keys.UNCERTAINTY_KEY: ("go to the next weakest stretch", controller.show_uncertainty),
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
        self.edit.native.setCheckable(True)
        self._measured: object = None
        self.measurements, self.estimate, self.readout = text(), text(), Readout(controller)
        self.measurements.native.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.measurements.native.setWordWrap(False)
        self.measurements.native.setStyleSheet(PLAIN_LINE)
        self.estimate.tooltip = ESTIMATE_HELP
        self.estimate.native.setFixedHeight(2 * line_height() + 2)
        self.estimate.native.setAlignment(Qt.AlignmentFlag.AlignTop)
        loads = {title: partial(do, partial(files.load_swc, way)) for title, way in LOADS.items()}
        self.swc = menu("SWC", SWC_HELP, {"Save SWC…": partial(do, files.save_swc), **loads})
        tools = [buttons[tool] for tool, kind in KIND_OF.items() if kind.task == TRACE]
        self.view = column(
            row(*tools, self.arbor, self.edit, self.swc),
            row(self.prune, self.candidate, self.uncertainty),
            self.measurements,
            self.estimate,
            self.readout.view,
        )

    def show(self) -> None:
        controller, tool = self.controller, self._tools.current
        trees, shown = controller.trees, controller.workspace.shown
        self.edit.enabled = bool(trees)
        self.arbor.enabled, self.prune.enabled = bool(controller.marks), controller.has_doubts
        self.candidate.enabled = self.uncertainty.enabled = bool(controller.weakest)
        self.edit.native.setChecked(tool in TREE_TOOLS)
        if (measured := (trees, shown and shown.project.image)) != self._measured:
            self._measured, self.measurements.value = measured, controller.measurements()
        self.estimate.value = controller.estimate()
        restyle(self.estimate, WARNING_LINE if controller.needs_check else PLAIN_LINE)
        self.readout.show()
