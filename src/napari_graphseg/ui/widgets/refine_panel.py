"""Choosing another tool's mask to correct."""

from magicgui.widgets import Widget
from napari.layers import Layer

from ..layers.axes import Role
from ..layers.own_layers import Use
from ..segment.controller import SegmentController
from .parts import Chooser, column, refill, row, text

REFINE_HELP = "Start from a Labels layer or a probability map. It stands, except where your prompts say otherwise."
DRAWN_HELP = "If only some slices were drawn, the empty ones between them are filled in."


class RefinePanel:
    def __init__(self, controller: SegmentController) -> None:
        self._controller, self._workspace = controller, controller.workspace
        self.view = column()
        self.rebuild()

    def rebuild(self) -> None:
        workspace, rows = self._workspace, list[Widget]()
        source, prior = workspace.unchecked_source(), workspace.used_as(Use.PRIOR)
        layers = [x for x in reversed(workspace.viewer.layers) if x is prior or Use.PRIOR in workspace.possible_uses(x)]
        if layers:
            choices = [("nothing", None), *((layer.name, layer) for layer in layers)]
            rows.append(row(text("Refine"), Chooser(choices, prior, self._choose, tooltip=REFINE_HELP)))
        if source is not None and prior is not None and len(space := source.axes(Role.SPACE)) == 3:
            axes = [("every slice", None), *((f"some slices of axis {axis}", at) for at, axis in enumerate(space))]
            drawn = self._controller.options.drawn_axis
            choice = Chooser(axes, drawn, self._choose_axis, tooltip=DRAWN_HELP)
            rows.append(row(text("Drawn on"), choice))
        for made in rows:
            made.native.layout().setStretch(1, 2)
        refill(self.view, rows)

    def _choose(self, layer: Layer | None) -> None:
        if layer is not None:
            self._workspace.assign(layer, Use.PRIOR)
        elif (prior := self._workspace.used_as(Use.PRIOR)) is not None:
            self._workspace.assign(prior, Use.IGNORED)

    def _choose_axis(self, axis: int | None) -> None:
        self._controller.choose(drawn_axis=axis)
