"""The tools for tracking."""

from contextlib import suppress
from functools import partial

from ...errors import InputError
from ...io.project import Station
from ..layers.axes import Role
from ..session import Session
from ..status import DOUBT_KEY, FOLLOW_KEY
from .parts import Chooser, button, column, labelled, row, text
from .readout import CERTIFICATE_HELP
from .rows import Rows

THROUGH = {Role.TIME: "through time", Role.SPACE: "through slices"}
DIRECTIONS = [("both ways", "both"), ("forwards", "forwards"), ("backwards", "backwards")]
ACCEPTED = "the accepted ones", None
DIRECTION_HELP = "Both ways keeps the frames before a correction. One way replaces all that was tracked on that side."
TRACK_HELP = "Carry the objects on show to the other frames. What you drew, accepted or corrected is never replaced."
LAYER_HELP = "The objects that your layer has on this frame are copied to the accepted ones. It stays as it is."


class TrackingPanel:
    def __init__(self, session: Session) -> None:
        self.controller = controller = session.tracking
        self._do = session.workspace.do
        self.keys = {
            FOLLOW_KEY: ("Track the objects on show", controller.track),
            DOUBT_KEY: ("Go to the next of the least certain frames", controller.next_doubt),
        }
        self.layer = Chooser([ACCEPTED], None, partial(self._choose, "layer"), tooltip=LAYER_HELP)
        ways = [(title, way) for way, title in THROUGH.items()]
        self.through = Chooser(ways, Role.TIME, partial(self._choose, "through"), tooltip="What to step through")
        self.direction = Chooser(DIRECTIONS, "both", partial(self._choose, "direction"), tooltip=DIRECTION_HELP)
        self.track = button(f"Track ({FOLLOW_KEY})", TRACK_HELP, partial(self._do, controller.track))
        self.track.native.setStyleSheet("font-weight: bold")
        self.doubts, self.certificate = Rows(self._on_doubt, f"Least certain ({DOUBT_KEY} goes to the next):"), text()
        self.certificate.tooltip = CERTIFICATE_HELP
        self._layer_row = labelled("Objects", self.layer)
        self.view = column(
            self._layer_row, row(self.through, self.direction), self.track, self.doubts.view, self.certificate
        )

    def show(self) -> None:
        controller, ways, layers, here, certificate = self.controller, list(THROUGH), [], None, ""
        with suppress(InputError):
            here = controller.series().start
            ways, layers, certificate = controller.ways(), controller.layers(), controller.certificate()
        through = controller.through if controller.through in ways else ways[0]
        self.through.offer([(THROUGH[way], way) for way in ways], through)
        self.direction.offer(DIRECTIONS, controller.direction)
        chosen = controller.layer if controller.layer in layers else None
        self.layer.offer([ACCEPTED, *((layer.name, layer) for layer in layers)], chosen)
        self._layer_row.native.setVisible(bool(layers))
        current = next((index for index, (station, _) in enumerate(controller.doubts) if station == here), -1)
        self.doubts.fill([_line(*doubt) for doubt in controller.doubts], current=current)
        self.certificate.value = certificate
        self.certificate.native.setVisible(bool(certificate))

    def _choose(self, setting: str, value: object) -> None:
        setattr(self.controller, setting, value)
        self._do(self.controller.advise)

    def _on_doubt(self, index: int) -> None:
        for station, _ in self.controller.doubts[index : index + 1]:  # The list is filled a turn later.
            self._do(partial(self.controller.show, station))


def _line(station: Station, doubt: float) -> str:
    return f"{station.name}: " + ("an object vanished" if doubt >= 1 else f"{doubt:.0%} off what was expected")
