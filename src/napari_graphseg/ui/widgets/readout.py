"""The next step, the progress of a solve, and the certificate."""

import math
from collections.abc import Callable

from magicgui.widgets import ProgressBar
from qtpy.QtCore import Qt, QTimer

from ..status import Status
from .gap_plot import GapPlot
from .parts import button, column, row, text

PATIENCE_MS = 250  # Quicker work shows no progress bar, which would only flicker.
MESSAGE_LINES = 3  # Kept free, so that the buttons below stay where they are.
CERTIFICATE_HELP = (
    "The energy scores the mask: lower is better. No mask that obeys the prompts scores below the bound.\n"
    "A gap of 0 proves that the mask has the lowest energy, not that it is anatomically right."
)


class Message:
    def __init__(self, lines: int = MESSAGE_LINES) -> None:
        self.view = text()
        self.view.native.setMinimumHeight(lines * self.view.native.fontMetrics().lineSpacing() + 16)

    def show(self, status: Status) -> None:
        self.view.value = status.message
        colour = "255, 140, 0" if status.is_problem else "0, 150, 255"
        style = f"QLabel {{ background: rgba({colour}, 50); border-left: 3px solid rgb({colour}); padding: 4px }}"
        if style != self.view.native.styleSheet():
            self.view.native.setStyleSheet(style)


class Readout:
    def __init__(self, cancel: Callable[[], object], take_better: Callable[[], object]) -> None:
        self.certificate = text()
        self.certificate.tooltip = CERTIFICATE_HELP
        self.certificate.native.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.stage = text()
        self.cancel = button("Stop", "Stop the work that is running, and keep the best so far", cancel)
        self.better = button("Show a better mask", "A mask with a lower energy was found", take_better)
        self._bar = ProgressBar()
        self._bar.native.setTextVisible(False)
        self.progress = column(self.stage, row(self._bar, self.cancel))
        self.edit, self.plot = text(), GapPlot()
        self.view = column(self.edit, self.certificate, self.better, self.progress)
        self.view.native.layout().insertWidget(2, self.plot)
        self._patience = QTimer(self.view.native, singleShot=True, interval=PATIENCE_MS)
        self._patience.timeout.connect(self.progress.native.show)
        self.progress.native.hide()

    def show(self, status: Status) -> None:
        result, progress = status.result, status.progress
        self.certificate.value = "" if result is None else f"{result.readout()}\ntime: {status.seconds * 1000:,.0f} ms"
        self.certificate.native.setVisible(result is not None)
        self.better.native.setVisible(result is not None and result.better is not None)
        self.plot.follow(status.course)
        self.edit.value = _score_of_edit(status)
        self.edit.native.setVisible(bool(self.edit.value))
        if progress is None:
            self._patience.stop()
            self.progress.native.hide()
            return
        self.stage.value = f"{progress.stage[:1].upper()}{progress.stage[1:]}…"
        self._bar.native.setRange(0, 0 if progress.fraction is None else 100)
        self._bar.native.setValue(round(100 * (progress.fraction or 0)))
        if not self._patience.isActive():
            self._patience.start()


def _score_of_edit(status: Status) -> str:
    energy, result = status.edited_energy, status.result
    if energy is None or result is None:
        return ""
    if math.isinf(energy):
        said = "it goes against a prompt or beyond the solved region, so the bound does not cover it"
    elif result.lower_bound is None:
        said = f"energy {energy:,.0f}"
    else:
        said = f"energy {energy:,.0f}, which is {energy - result.lower_bound:,.0f} above the bound"
    return f"Your edit: {said}. Before it:"
