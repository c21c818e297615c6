"""The tools for tracking."""

from contextlib import suppress
from functools import partial

from ...errors import InputError
from ...io.project import FrameIndex
from ...io.project.interactive.prompt_kinds import BOX
from ...io.project.tracking.cells import CELLS, DESCENDANTS, SHAPES
from ...tracking.lineage import SCOPE
from ..layers.axes import Role
from ..session import Session
from ..status import DIVIDES_KEY, DOUBT_KEY, ENDS_KEY, SAME_KEY, SWAP_KEY, TRACK_KEY
from .keys import Keys
from .parts import Chooser, button, column, labelled, menu, row, text
from .readout import CERTIFICATE_HELP
from .rows import Rows

THROUGH = {Role.TIME: "through time", Role.SPACE: "through slices"}
DIRECTIONS = [("both ways", "both"), ("forwards", "forwards"), ("backwards", "backwards")]
FINDS = [("automatic", None), ("all cells", CELLS), ("these and daughters", DESCENDANTS), ("these shapes", SHAPES)]
FINDS_HELP = """What is tracked through time. Shapes are followed without divisions.
Automatic: all cells; of a lone object its daughters; shapes in a medical image."""
GAP_HELP = f"How far, in nats, the lineage may be from the likeliest. It is proven {SCOPE}."
CORRECTIONS = {  # By key: the button, what it is called, and how it is done.
    DIVIDES_KEY: ("Divides", "divides here", "Select both daughters in their first frame."),
    SAME_KEY: ("Same", "same cell", "Select a cell, and then the one that it is in this frame."),
    ENDS_KEY: ("Ends", "ends here", "Select a cell in its last frame."),
    SWAP_KEY: ("Swap", "swap these two", "Select both in the first frame that has them the wrong way round."),
}
ACCEPTED = "the accepted ones", None
DIRECTION_HELP = "Both ways keeps all corrections. One way takes this frame as right, and replaces that side."
TRACK_HELP = "Carry the objects on show to the other frames. What you drew, accepted or corrected is never replaced."
LAYER_HELP = "The objects that your layer has on this frame are copied to the accepted ones. It stays as it is."


class TrackingPanel:
    def __init__(self, session: Session) -> None:
        self.controller, self._tools, self._do = session.tracking, session.tools, session.workspace.do
        self._lineage = lineage = session.lineage
        actions = dict(zip(CORRECTIONS, (lineage.divide, lineage.join, lineage.end, lineage.swap), strict=True))
        self.keys: Keys = {
            TRACK_KEY: ("Track the objects on show", self._track),
            DOUBT_KEY: ("Go to the next of the least certain frames", self._next_doubt),
            **{key: (CORRECTIONS[key][1], partial(action, True)) for key, action in actions.items()},
        }
        self.layer = Chooser([ACCEPTED], None, partial(self._choose, "layer"), tooltip=LAYER_HELP)
        ways = [(title, way) for way, title in THROUGH.items()]
        self.through = Chooser(ways, Role.TIME, partial(self._choose, "through"), tooltip="What to step through")
        self.direction = Chooser(DIRECTIONS, "both", partial(self._choose, "direction"), tooltip=DIRECTION_HELP)
        self.finds = Chooser(FINDS, None, partial(self._choose, "finds"), tooltip=FINDS_HELP)
        self.corrections = {
            title: button(title, _help(key, name, advice), partial(self._do, actions[key]))
            for key, (title, name, advice) in CORRECTIONS.items()
        }
        reaches = {"In this frame": False, "From here on": True}
        deletions = {title: partial(self._do, partial(lineage.delete, onwards)) for title, onwards in reaches.items()}
        self.delete = menu("Delete", "Delete the selected cells. Tracking does not find them again.", deletions)
        self._corrections_row, self.summary = row(*self.corrections.values(), self.delete), text()
        self.summary.tooltip = GAP_HELP
        self.track = button(f"Track ({TRACK_KEY})", TRACK_HELP, partial(self._do, self._track))
        self.track.native.setStyleSheet("font-weight: bold")
        self.doubts, self.certificate = Rows(self._on_doubt, f"Least certain ({DOUBT_KEY} goes to the next):"), text()
        self.certificate.tooltip = CERTIFICATE_HELP
        self._layer_row = labelled("Objects", self.layer)
        self.view = column(
            self._layer_row,
            row(self.through, self.finds, self.direction),
            self.track,
            self._corrections_row,
            self.summary,
            self.doubts.view,
            self.certificate,
        )

    def show(self) -> None:
        controller, ways, layers, here, certificate = self.controller, list(THROUGH), [], None, ""
        with suppress(InputError):
            here = controller.series().start
            ways, layers, certificate = controller.ways(), controller.layers(), controller.certificate()
        through = controller.through if controller.through in ways else ways[0]
        self.through.offer([(THROUGH[way], way) for way in ways], through)
        self.through.native.setVisible(ways != [Role.TIME])
        self.finds.offer(FINDS, controller.finds)
        for control in (self.finds, self._corrections_row):
            control.native.setVisible(through is Role.TIME)
        self.summary.value = self._lineage.summary()
        self.summary.native.setVisible(bool(self.summary.value))
        self.direction.offer(DIRECTIONS, controller.direction)
        chosen = controller.layer if controller.layer in layers else None
        self.layer.offer([ACCEPTED, *((layer.name, layer) for layer in layers)], chosen)
        self._layer_row.native.setVisible(bool(layers))
        current = next((index for index, (frame_index, _) in enumerate(controller.doubts) if frame_index == here), -1)
        self.doubts.fill([_line(*doubt) for doubt in controller.doubts], current=current)
        self.certificate.value = certificate
        self.certificate.native.setVisible(bool(certificate))

    def _track(self) -> None:
        layer = self.controller.layer
        self.controller.track()
        if layer is not None and self._tools.current is None:
            self._tools.choose(BOX)  # Its clicks select cells, and those on the annotator's layer do not.

    def _next_doubt(self) -> None:
        if self.controller.doubts or not self._lineage.picture.links:
            self.controller.next_doubt()
        else:
            self._lineage.skip_to_next()

    def _choose(self, setting: str, value: object) -> None:
        setattr(self.controller, setting, value)
        self._do(self.controller.advise)

    def _on_doubt(self, index: int) -> None:
        for frame_index, _ in self.controller.doubts[index : index + 1]:  # The list is filled a turn later.
            self._do(partial(self.controller.show, frame_index))


def _help(key: str, name: str, advice: str) -> str:
    return f"{name.capitalize()} ({key}). {advice}\nWith the key, pointing at the last cell is enough."


def _line(frame_index: FrameIndex, doubt: float) -> str:
    return f"{frame_index.name}: " + ("an object vanished" if doubt >= 1 else f"{doubt:.0%} off what was expected")
