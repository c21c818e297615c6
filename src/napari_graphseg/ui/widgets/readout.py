"""What the dock says: the next step, news, work that is unsaved or can be recovered, progress, and the readout."""

import math
import time
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from magicgui.widgets import Label, ProgressBar
from qtpy.QtCore import QPointF, Qt, QTimer
from qtpy.QtGui import QColor, QPainter, QPen, QPolygonF
from qtpy.QtWidgets import QWidget

from ...grid import Array
from ...io.project import Certificate
from ...result import LIKELY_GOOD
from ..controllers.segment import SegmentController
from ..controllers.trace import TraceController
from ..session import Session
from ..status import Checkpoint, Status, certified, count
from .parts import button, column, line_height, restyle, row, scrolling, text

PROGRESS_MS = 250  # Between updates, as each repaints the window. Quicker work shows none, which would only flicker.
MESSAGE_LINES = 5  # Kept free, so that what lies below stays where it is.
ADVICE, PROBLEM, NEWS = "0, 150, 255", "255, 140, 0", "128, 128, 128"
ENERGY_COLOUR, BOUND_COLOUR, GAP_COLOUR = QColor("#d08400"), QColor("#1a8fe8"), QColor(128, 128, 128, 60)
CERTIFICATE_HELP = (
    "The energy scores the mask: lower is better. No mask that obeys the prompts scores below the bound.\n"
    "A gap of 0 proves that the mask has the lowest energy, not that it is anatomically right."
)
ESTIMATE_HELP = (
    "How well a person's mask would probably agree with this one, from 0 to 1. It is an estimate, and proves nothing.\n"
    "The usual size is that of the latest objects of the class."
)
PLAIN_LINE = "QLabel { padding: 0 0 0 3px; margin: 0; background: transparent }"
WARNING_LINE = PLAIN_LINE.replace("transparent", f"rgba({PROBLEM}, 70)")


class Messages:
    """Has one height, whatever it says."""

    def __init__(self, session: Session, save_elsewhere: Callable[[], object], stop: Callable[[], object]) -> None:
        self._workspace = workspace = session.workspace
        do = workspace.do
        self.message, self.news, self.warning, self.stage = text(), text(), text(), text()
        self.recover = button("Recover", "Show those objects, and go on with them", partial(do, workspace.take_offer))
        self.decline = button(
            "Dismiss", "Go on without them. Their file is kept.", partial(do, workspace.decline_offer)
        )
        self.retry = button("Try again", "Write what is not saved yet", partial(do, session.files.try_saving_again))
        self.elsewhere = button("Save elsewhere…", "Go on in a project on another disk", partial(do, save_elsewhere))
        self.stop = button("Stop", "Stop the work that is running, and keep the best so far", stop)
        self._masks, self.question = session.masks, text()
        self.take_in = button(
            "Take in", "Make them objects, with their ids, names and colours", partial(do, session.masks.take_in)
        )
        self.leave = button(
            "Not now", "Only show the mask. File ▸ Import labels takes it in later.", session.masks.decline
        )
        self._mask_offer = row(self.question, self.take_in, self.leave, shares=(1, 0, 0))
        self._bar = ProgressBar(max=100)
        self._bar.max_width = 4 * line_height()
        self._bar.native.setTextVisible(False)
        self.stage.native.setWordWrap(False)
        self.progress = row(self.stage, self._bar, self.stop, shares=(1, 0, 0))
        self._choices = column(self.recover, self.decline, self.retry, self.elsewhere)
        self._urgent = row(self.warning, self._choices, shares=(1, 0))
        self.view = column(
            scrolling(self._urgent, self._mask_offer, self.message, self.news, spreads=True), self.progress
        )
        self.view.native.layout().setStretch(0, 1)
        self.view.native.setFixedHeight(MESSAGE_LINES * line_height() + 10)
        self._session, self._began = session, 0.0
        self._ticks = QTimer(self.view.native, interval=PROGRESS_MS)
        self._ticks.timeout.connect(self._show_progress)
        self.progress.native.hide()

    def show(self, status: Status, hint: str) -> None:
        workspace, offer = self._workspace, self._workspace.offer
        project = None if workspace.shown is None else workspace.shown.project
        trouble = f"Not saved. {project.trouble}" if project and project.trouble else ""
        _say(self.warning, trouble or (offer.words if offer else project.remark if project else ""), PROBLEM)
        caveat = "" if status.result is None else status.result.caveat
        words = status.message if status.is_problem else f"{caveat}\n{status.message}{hint}".lstrip()
        _say(self.message, words, PROBLEM if status.is_problem or caveat else ADVICE)
        _say(self.news, workspace.long_actions.notice or workspace.news, NEWS)
        self._urgent.native.setVisible(bool(self.warning.value))
        _say(self.question, self._masks.offer, ADVICE)
        self._mask_offer.native.setVisible(bool(self._masks.offer))
        self._choices.native.setVisible(bool(trouble or offer))
        self.recover.text = "Open it anyway" if offer and offer.is_of_other_voxels else "Recover"
        for control in self._choices:
            control.native.setVisible(bool(trouble) == (control in (self.retry, self.elsewhere)))
        if status.progress is None:
            self._ticks.stop()
            self.progress.native.hide()
        elif not self._ticks.isActive():
            self._began = time.monotonic()
            self._ticks.start()

    def _show_progress(self) -> None:
        """Qt's bar for work of unknown length would repaint without end, and slow that work."""
        if (progress := self._session.message.progress) is None:
            return
        seconds = int(time.monotonic() - self._began)
        so_far = f" {seconds} s" if seconds and progress.fraction is None else ""
        self.stage.value = f"{progress.stage[:1].upper()}{progress.stage[1:]}…{so_far}"
        self._bar.native.setVisible(progress.fraction is not None)
        self._bar.value = round(100 * (progress.fraction or 0))
        self.progress.native.show()


class Readout:
    """The preview's gap in one line, below the lines `above`. The rest of the certificate is its tooltip."""

    def __init__(self, loop: SegmentController | TraceController, *above: Label) -> None:
        self._loop = loop
        self.certificate, self.plot = text(), GapPlot()
        for line in (*above, self.certificate):
            line.native.setWordWrap(False)
            line.native.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
            line.native.setStyleSheet(PLAIN_LINE)
        better_help = "Show the mask with a lower energy that was found"
        self.better = button("Better\nmask", better_help, partial(loop.workspace.do, loop.take_better))
        lines = column(*above, self.certificate)
        lines.native.layout().setSpacing(0)
        self.view = row(lines, self.better, shares=(1, 0))
        self.view.native.layout().addWidget(self.plot)
        self.view.native.setFixedHeight(max(2, len(lines)) * line_height() + 2)

    def show(self) -> None:
        result = (status := self._loop.status).result
        self.certificate.value = _gap(status)
        self.certificate.tooltip = f"{_certificate(status)}\n\n{CERTIFICATE_HELP}".strip()
        self.better.native.setVisible(result is not None and result.better is not None)
        self.plot.follow(status.course)


class PreviewReadout(Readout):
    """It leads with what the annotator acts on: the mask's size and its estimate."""

    def __init__(self, session: Session) -> None:
        self._session, self.measurements, self.estimate = session, text(), text()
        super().__init__(session.segment, self.measurements, self.estimate)
        self.estimate.tooltip = ESTIMATE_HELP

    def show(self) -> None:
        super().show()
        assessment = self._session.assessment
        self.measurements.value = assessment.measurements(self._session.shows_patient)
        self.estimate.value, needs_check = assessment.estimate()
        if (proposals := self._session.proposals.shown) is not None and not self._session.segment.marks:
            self._show_labelling(proposals.certificate, proposals.dice[self._session.proposals.standing])
        restyle(self.estimate, WARNING_LINE if needs_check else PLAIN_LINE)

    def _show_labelling(self, certificate: Certificate, dice: Array) -> None:
        self.measurements.value = count(len(dice), "proposal")
        if len(dice):
            self.estimate.value = f"Estimate: Dice about {dice.mean():.2f}, {(dice < LIKELY_GOOD).sum():,} to check"
        self.certificate.value = f"Proof: gap {certificate.gap:,.0f} for the labelling as found"
        self.certificate.tooltip = f"{certified(certificate)}\n\n{CERTIFICATE_HELP}"


class GapPlot(QWidget):  # type: ignore[misc]
    """Energy and bound, closing in on each other. Hidden until there is a course that has had a gap."""

    def __init__(self) -> None:
        super().__init__()
        self.checkpoints = np.empty((0, 3))
        self.setFixedWidth(4 * line_height())
        self.setToolTip("The best possible energy lies between the mask's (orange) and the lower bound (blue).")

    def follow(self, course: Sequence[Checkpoint]) -> None:
        self.checkpoints = np.array(course, float).reshape(-1, 3)
        self.setVisible(len(course) > 1 and any(point.lower_bound != point.energy for point in course))
        self.update()

    def paintEvent(self, _: object) -> None:
        seconds, values = self.checkpoints[:, 0], self.checkpoints[:, 1:]
        known = np.isfinite(values)
        if not known.any():
            return
        painter = QPainter(self)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        x = 2 + (self.width() - 4) * (seconds - seconds[0]) / (np.ptp(seconds) or 1)
        y = 2 + (self.height() - 4) * (values[known].max() - values) / (np.ptp(values[known]) or 1)
        energy, bound = ([QPointF(*at) for at in zip(x[known[:, i]], y[known[:, i], i], strict=True)] for i in (0, 1))
        if bound:
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(GAP_COLOUR)
            painter.drawPolygon(QPolygonF([*energy[-len(bound) :], *reversed(bound)]))
        for points, colour in ((bound, BOUND_COLOUR), (energy, ENERGY_COLOUR)):
            painter.setPen(QPen(colour, 2))
            painter.drawPolyline(QPolygonF(points))
        painter.end()


def _say(label: Label, words: str, colour: str) -> None:
    label.value = words
    label.native.setVisible(bool(words))
    restyle(label, f"QLabel {{ background: rgba({colour}, 50); border-left: 3px solid rgb({colour}); padding: 2px }}")


def _gap(status: Status) -> str:
    energy, result = status.edited_energy, status.result
    if result is None:
        return ""
    if result.lower_bound is None:
        return "Proof: none, as there is no bound"
    if energy is not None:
        gap = "the bound does not cover" if math.isinf(energy) else f"gap {energy - result.lower_bound:,.0f} with"
        return f"Proof: {gap} your edit"
    if result.is_optimal:
        return "Proof: gap 0, so more computing cannot help"
    return f"Proof: gap {result.gap:,.0f} ({result.relative_gap:.1%})"


def _certificate(status: Status) -> str:
    energy, result = status.edited_energy, status.result
    if result is None:
        return ""
    proof = f"{result.proof()} ({status.seconds * 1000:,.0f} ms)"
    if energy is None:
        return proof
    said = "goes against a prompt or beyond the solved region" if math.isinf(energy) else f"has energy {energy:,.0f}"
    return f"Your edit {said}. Before it:\n{proof}"
