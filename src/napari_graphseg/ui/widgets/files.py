"""The File menu, and asking for a file."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from magicgui.widgets import Widget
from qtpy.QtWidgets import QFileDialog

from ...errors import InputError
from ...io.images import stem_of
from ...io.labels import LABEL_FORMATS, default_labels_suffix
from ...io.project import SUFFIX, places
from ...io.swc_placing import Coordinates
from ..layers.case import file_of
from ..session import Session
from ..workspace import Workspace
from .parts import menu

PROJECTS = {"GraphSeg project": SUFFIX}
SWC_FILES = {"SWC": ".swc"}


class FileMenu:
    """Each method asks for a file, and then has a controller read or write it."""

    def __init__(self, session: Session) -> None:
        self._session, self._workspace = session, session.workspace
        actions = {
            "Open project…": self.open_project,
            "Save project as…": self.save_project,
            "exports": None,
            "Export labels by id…": partial(self.export_labels, "id"),
            "Export labels by class value…": partial(self.export_labels, "class"),
            "Export table…": self.export_table,
            "trees": None,
            "Save SWC…": self.save_swc,
            "Load SWC…": self.load_swc,
            "folder": None,
            "Previous image": partial(session.files.step, -1),
            "Next image": partial(session.files.step, 1),
        }
        entries = {title: action and partial(self._workspace.do, action) for title, action in actions.items()}
        self.view = menu("File", "Open, save and export", entries)

    def open_project(self) -> None:
        if path := ask_to_open(self.view, "Open a project", image_path(self._workspace).parent, PROJECTS):
            self._session.files.open_project(path)

    def save_project(self) -> None:
        """Proposes the name under which the project opens together with its image."""
        own = self._workspace.project.path
        proposal = places.beside(image_path(self._workspace)) if own is None or places.is_autosave(own) else own
        if path := ask_to_save(self.view, "Save the project as", proposal, PROJECTS):
            self._session.files.save_project(path, overwrite=True)

    def export_labels(self, by: str) -> None:
        usual = default_labels_suffix(image_path(self._workspace))
        first = next((name for name, suffix in LABEL_FORMATS.items() if suffix == usual), "As the image")
        proposal = self._proposal("_labels" if by == "id" else "_classes")
        if path := ask_to_save(self.view, "Export the labels", proposal, {first: usual} | LABEL_FORMATS):
            self._session.files.export_labels(path, overwrite=True, by=by)

    def export_table(self) -> None:
        if path := ask_to_save(self.view, "Export the table", self._proposal("_objects"), {"CSV": ".csv"}):
            self._session.files.export_table(path, overwrite=True)

    def save_swc(self) -> None:
        if not self._session.trace.trees:
            raise InputError("There is no tree to save. Trace a filament first.")
        if path := ask_to_save(self.view, "Save SWC", self._proposal(""), SWC_FILES):
            self._session.trace.save(path, overwrite=True)

    def load_swc(self, coordinates: Coordinates = Coordinates.AUTOMATIC) -> None:
        if path := ask_to_open(self.view, "Load SWC", self._proposal("").parent, SWC_FILES):
            self._session.trace.load(path, coordinates)

    def _proposal(self, ending: str) -> Path:
        """It has no dot, so that the dialog adds the chosen format's suffix."""
        self._workspace.source()  # With no image, say so before asking for a file.
        image = image_path(self._workspace)
        return image.with_name(stem_of(image).replace(".", "_") + ending)


def ask_to_open(parent: Widget, title: str, start: Path, kinds: Mapping[str, str]) -> Path | None:
    """`kinds` has the suffixes, with spaces between them, for each name of a format."""
    filters = [*(f"{name} (*{suffix.replace(' ', ' *')})" for name, suffix in kinds.items()), "All files (*)"]
    chosen = QFileDialog.getOpenFileName(parent.native, title, str(start), ";;".join(filters))[0]
    return Path(chosen) if chosen else None


def ask_to_save(parent: Widget, title: str, proposal: Path, kinds: Mapping[str, str]) -> Path | None:
    """The dialog adds the suffix itself, so that it asks before the real file is replaced."""
    filters = {f"{name} (*{suffix})": suffix[1:] for name, suffix in kinds.items()}
    dialog = QFileDialog(parent.native, title, str(proposal.parent), ";;".join(filters))
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setDefaultSuffix(next(iter(filters.values())))
    dialog.filterSelected.connect(lambda chosen: dialog.setDefaultSuffix(filters[chosen]))
    dialog.selectFile(proposal.name)
    is_chosen = dialog.exec()
    dialog.deleteLater()
    return Path(dialog.selectedFiles()[0]) if is_chosen else None


def image_path(workspace: Workspace) -> Path:
    """The image's file, or one that it might have."""
    image = workspace.image
    return Path.cwd() / "image" if image is None else file_of(image) or Path.cwd() / image.name.replace("/", " ")
