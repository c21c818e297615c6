"""The tools for cosegmenting."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from ...errors import InputError
from ...io.project.interactive.cosegmenting import CommonObject
from ...series.methods import COSEGMENTATION
from ..controllers.cosegment import SCORED, Picture
from ..layers.navigation import frame_on_show
from ..session import Session
from .files import ask_to_open, image_path
from .parts import Chooser, button, column, labelled, row, text
from .readout import CERTIFICATE_HELP
from .rows import Rows

AMONG = [("the images", False), ("this image's frames", True)]
SCORER_TITLE = "Your own scorer…"
SCORER_HELP = "Choose a file that Scorer.save wrote. Cancel the dialog to go back to the built-in scorer."
FIND_HELP = "Find the object that the ticked ones have in common"
ACCEPT_HELP = "Keep what was found on this image as one of its objects"


class CosegmentPanel:
    def __init__(self, session: Session) -> None:
        self.controller = controller = session.cosegment
        self._workspace, do = session.workspace, session.workspace.do
        self._pictures: list[Picture] = []
        self.keys: dict[str, tuple[str, Callable[[], object]]] = {}
        self.among = Chooser(AMONG, False, self._on_among)
        self.pictures = Rows(lambda index: do(partial(controller.show, self._pictures[index])), on_tick=self._on_tick)
        self.method = Chooser(list(COSEGMENTATION), "auto", self._on_method, tooltip="How the images are compared")
        self.scorer = button(SCORER_TITLE, SCORER_HELP, self._on_scorer)
        self.find = button("Find", FIND_HELP, partial(do, controller.find))
        self.find.native.setStyleSheet("font-weight: bold")
        self.accept = button("Accept", ACCEPT_HELP, partial(do, controller.accept))
        self.about, self.certificate, self._among_row = text(), text(), labelled("Among", self.among)
        self.certificate.tooltip = CERTIFICATE_HELP
        method = labelled("Method", self.method), self.about, self.scorer
        self.view = column(self._among_row, self.pictures.view, row(self.find, self.accept), *method, self.certificate)

    def show(self) -> None:
        controller, workspace, self._pictures, certificate = self.controller, self._workspace, [], ""
        with suppress(InputError):
            self._pictures = controller.pictures()
            certificate = controller.certificate()
        results, source = controller.results(), workspace.unchecked_source()
        here = None if source is None else (source.image, frame_on_show(workspace.viewer, source))
        self.pictures.fill(
            [_line(picture, results.get(picture.key)) for picture in self._pictures],
            [picture.key not in controller.left_out for picture in self._pictures],
            next((index for index, one in enumerate(self._pictures) if (one.source.image, one.frame) == here), -1),
        )
        self.among.offer(AMONG, controller.uses_frames)
        self.method.offer(list(COSEGMENTATION), controller.method)
        self._among_row.native.setVisible(controller.has_frames)
        self.about.value, self.accept.enabled = COSEGMENTATION[controller.method], controller.can_accept
        self.scorer.native.setVisible(controller.method == SCORED)
        self.certificate.value = certificate
        self.certificate.native.setVisible(bool(certificate))

    def _on_among(self, among_frames: bool) -> None:
        self.controller.among_frames = among_frames
        self._workspace.do(self.controller.advise)

    def _on_method(self, method: str) -> None:
        self.controller.method = method
        self._workspace.do(self.controller.advise)

    def _on_scorer(self) -> None:
        folder = image_path(self._workspace).parent
        path = self.controller.scorer = ask_to_open(self.view, "Choose a scorer", folder, {"Scorer": ".npz"})
        self.scorer.text = SCORER_TITLE if path is None else f"Scorer: {path.name[:24]}".replace("&", "&&")

    def _on_tick(self, index: int, is_ticked: bool) -> None:
        left_out = self.controller.left_out
        (left_out.discard if is_ticked else left_out.add)(self._pictures[index].key)


def _line(picture: Picture, found: CommonObject | None) -> str:
    if found is None:
        return picture.name
    gap = "no bound" if found.certificate.relative_gap is None else f"gap {found.certificate.relative_gap:.1%}"
    return f"{picture.name}: {gap if found.mask else 'nothing found'}"
