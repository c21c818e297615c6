"""The tool area for segmenting."""

from functools import partial

from magicgui.widgets import Label, PushButton, SpinBox

from ...io.project.interactive.prompt_kinds import ERASING_LASSO, KIND_OF, SEGMENT, Tool
from .. import status as keys
from ..layers.own_layers import Use
from ..session import Session
from .keys import Keys
from .parts import button, checkbox, column, menu, row, set_quietly
from .readout import PreviewReadout

SEVERAL_HELP = "Each box or click begins another object, and touching ones are parted. All are accepted together."
REFINE_HELP = "Start from a Labels layer or a probability map. It stands, except where your prompts say otherwise."
DEPTH_HELP = "The first and the last slice of the box. A second box on another slice also sets them."


def tool_button(session: Session, tool: Tool) -> PushButton:
    made = button(
        f"{tool.title} ({tool.key})" if tool.key else tool.title, tool.tooltip, partial(session.tools.choose, tool)
    )
    made.native.setCheckable(True)
    return made


class SegmentPanel:
    def __init__(self, session: Session, buttons: dict[Tool, PushButton]) -> None:
        self.controller = controller = session.segment
        self._proposals = session.proposals
        self._workspace, do = session.workspace, session.workspace.do
        self.keys: Keys = {
            keys.CANDIDATE_KEY: (
                "next candidate for the same prompts, such as a part or the whole",
                controller.next_candidate,
            ),
            keys.UNCERTAINTY_KEY: (
                "show the uncertainty, and go to the next least certain place",
                controller.show_uncertainty,
            ),
            keys.FIND_ALL_KEY: ("find all: propose every object of the chosen class", session.proposals.find_all),
            keys.ACCEPT_ALL_KEY: ("accept the preview and all proposals", session.proposals.accept),
        }
        titles = "Next candidate", "Show uncertainty", "Find all", "Accept all"
        self.candidate, self.uncertainty, self.find_all, self.accept_all = (
            button(title, f"{words.capitalize()} ({key})", partial(do, action))
            for title, (key, (words, action)) in zip(titles, self.keys.items(), strict=True)
        )
        next_words = "accept the preview as it was before a far box or click, which begins the next object"
        right_words = "mark the slice on show as right, so that it stays and guides those near it; or release it"
        self.keys[keys.NEXT_OBJECT_KEY] = next_words, controller.begin_next
        self.keys[keys.RIGHT_KEY] = right_words, lambda: controller.mark_slice(*session.planes.slice_on_show)
        self.next_object, self.right = (
            button(title, f"{self.keys[key][0].capitalize()} ({key})", partial(do, self.keys[key][1]))
            for title, key in (("Next object", keys.NEXT_OBJECT_KEY), ("Mark right", keys.RIGHT_KEY))
        )
        self.next_object.native.setStyleSheet("font-weight: bold")
        self.several = checkbox(
            "Several objects at once", SEVERAL_HELP, lambda on: do(partial(controller.choose, several=on))
        )
        self.refine = menu("Refine", REFINE_HELP, {})
        self.refine.native.setCheckable(True)
        self.first_slice, self.last_slice, self._depth_title = SpinBox(), SpinBox(), Label()
        for end in (self.first_slice, self.last_slice):
            end.native.setKeyboardTracking(False)
            end.tooltip = DEPTH_HELP
            end.native.setStyleSheet("QAbstractSpinBox { min-width: 0; padding-left: 0; padding-right: 0 }")
            end.changed.connect(self._on_depth)
        self.depth = row(self._depth_title, self.first_slice, self.last_slice)
        self._slices = row(self.depth, self.right, shares=(1, 0))
        self.readout = PreviewReadout(session)
        tools = [buttons[tool] for tool, kind in KIND_OF.items() if kind.task == SEGMENT and not kind.extra]
        tools.remove(erase := buttons[ERASING_LASSO])
        erase.text, erase.tooltip = ERASING_LASSO.title, f"{ERASING_LASSO.tooltip} ({ERASING_LASSO.key})"  # For room.
        self.view = column(
            row(*(column(*tools[first : first + 2]) for first in range(0, len(tools), 2))),
            row(self.candidate, self.uncertainty, self.find_all, self.next_object, self.accept_all),
            row(erase, self.several, self.refine, shares=(0, 0, 1)),
            self._slices,
            self.readout.view,
        )

    def show(self) -> None:
        workspace, controller = self._workspace, self.controller
        self.candidate.enabled = self.uncertainty.enabled = bool(controller.marks)
        has_proposals, is_offered = self._proposals.shown is not None, controller.finished is not None
        self.find_all.enabled = not controller.marks
        self.find_all.native.setVisible(not (has_proposals or is_offered))
        self.accept_all.native.setVisible(has_proposals)
        self.next_object.native.setVisible(is_offered and not has_proposals)
        self.right.enabled = bool(controller.marks)
        set_quietly(self.several, controller.options.several)
        self.readout.show()
        self._slices.native.setVisible(workspace.shown is not None and len(workspace.shown.project.image.shape) == 3)
        if (answer := controller.answer) is not None or not controller.marks:
            depth = None if answer is None else answer.depth
            self.depth.enabled = depth is not None
            self._depth_title.value = "Slices (estimated)" if depth and depth.estimated else "Slices of the box"
            ends = (0, 0) if depth is None else (depth.start, depth.stop - 1)
            for end, value in zip((self.first_slice, self.last_slice), ends, strict=True):
                with end.changed.blocked():
                    end.max = 0 if depth is None else depth.size - 1
                    if end.value != value:  # Or what is being typed would be lost.
                        end.value = value

    def list_masks(self) -> None:
        workspace = self._workspace
        prior = workspace.used_as(Use.PRIOR)
        layers = [x for x in reversed(workspace.viewer.layers) if x is prior or Use.PRIOR in workspace.possible_uses(x)]
        (popup := self.refine.native.menu()).clear()
        for layer in (None, *layers):
            action = popup.addAction("Nothing" if layer is None else layer.name.replace("&", "&&"))
            action.setCheckable(True)
            action.setChecked(layer is prior)
            action.triggered.connect(lambda _=False, layer=layer: workspace.do(partial(self._refine, layer)))
        self.refine.enabled = bool(layers)
        self.refine.native.setChecked(prior is not None)

    def _refine(self, layer: object) -> None:
        if layer is not None:
            self._workspace.assign(layer, Use.PRIOR)
        elif (prior := self._workspace.used_as(Use.PRIOR)) is not None:
            self._workspace.assign(prior, Use.IGNORED)
        self._workspace.rearranged.emit()  # Choosing the ticked entry again has unticked it.

    def _on_depth(self) -> None:
        self._workspace.do(partial(self.controller.set_depth, self.first_slice.value, self.last_slice.value + 1))
