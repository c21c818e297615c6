"""How the image is shown: its window, and the side views."""

from collections.abc import Callable
from functools import partial
from typing import Any

from qtpy.QtWidgets import QMenu

from ..layers.contrast import PRESETS
from ..layers.orientation import medical_file
from ..session import Session
from .parts import menu
from .side_views import SideViews

HELP = "Window presets, and the side views. Ctrl and a drag on the image adjust its contrast."


class DisplayMenu:
    def __init__(self, session: Session, sides: SideViews) -> None:
        self._session, self._sides = session, sides
        self.view = menu("Display", HELP, {})
        self.view.native.setStyleSheet("QPushButton { padding: 0 3px }")
        popup: QMenu = self.view.native.menu()
        popup.aboutToShow.connect(self._show)
        contrast = session.contrast

        def add(title: str, action: Callable[[], object]) -> Any:
            made = popup.addAction(title)
            made.triggered.connect(lambda _=False: action())
            return made

        self._presets = [
            add(f"{name}\tW {width}, L {level}", partial(contrast.choose_preset, name))
            for name, (width, level) in PRESETS.items()
        ]
        add("Auto contrast", contrast.choose_auto)
        add("As the file opens", contrast.reset)
        popup.addAction("Ctrl+drag on the image adjusts").setEnabled(False)
        popup.addSeparator()
        self._planes = add("Three planes", sides.toggle)
        self._planes.setCheckable(True)

    def _show(self) -> None:
        session = self._session
        source = session.planes.source
        file = source and medical_file(source)
        for action in self._presets:  # Also for a medical file that does not say what it is.
            action.setVisible(session.contrast.is_ct or bool(file and not file.modality))
        self._planes.setEnabled(session.planes.has_sides)
        self._planes.setChecked(self._sides.is_shown)
