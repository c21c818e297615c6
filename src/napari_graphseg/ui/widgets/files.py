"""The File menu, and asking for a file."""

import itertools
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from magicgui.widgets import Widget
from qtpy.QtWidgets import QFileDialog

from ...errors import InputError
from ...io.formats import LABELS_GROUP, SUFFIXES, is_zarr
from ...io.labels.exchange import IMPORT_SUFFIXES, export_formats
from ...io.project import SUFFIX, places
from ...io.project.dataset import new_folder
from ...io.reading import stem_of
from ...io.swc import Coordinates
from ...io.tracks.files import GEFF
from ..layers.case import file_of
from ..session import Session
from ..workspace import Workspace
from .cases import ask_for_export, ask_for_names
from .parts import menu

PROJECTS = {"GraphSeg project": SUFFIX}
IMAGES, MASKS = {"Images": " ".join(SUFFIXES)}, {"Labels": " ".join(IMPORT_SUFFIXES)}
MODELS = {"GraphSeg model": ".npz"}
SWC_FILES = {"SWC": ".swc"}


class FileMenu:
    """Each method asks for a file, and then has a controller read or write it."""

    def __init__(self, session: Session) -> None:
        self._session, self._workspace = session, session.workspace
        actions = {
            "Open an image…": self.open_image,
            "Open a folder of cases…": self.open_folder,
            "Open project…": self.open_project,
            "Save project as…": self.save_project,
            "exports": None,
            "Import labels…": self.import_labels,
            "Export labels by id…": partial(self.export_labels, "id"),
            "Export labels by class value…": partial(self.export_labels, "class"),
            "Export labels into the OME-Zarr image": self.export_into_image,
            "Export table…": self.export_table,
            "trees": None,
            "Save SWC…": self.save_swc,
            "Load SWC…": self.load_swc,
            "Export branches…": self.export_branches,
            "tracks": None,
            "Import tracks…": self.import_tracks,
            "Export tracks as GEFF…": partial(self.export_tracks, GEFF),
            "Export tracks as a CTC folder…": partial(self.export_tracks, "_RES"),
            "folder": None,
            "Previous case": partial(session.cases.step, -1),
            "Next case": partial(session.cases.step, 1),
            "Names of channels and masks…": self.name_files,
            "Export all cases…": self.export_cases,
        }
        entries = {title: action and partial(self._workspace.do, action) for title, action in actions.items()}
        self.view = menu("File", "Open, save and export", entries)

    def open_image(self) -> None:
        if path := ask_to_open(self.view, "Open an image", image_path(self._workspace).parent, IMAGES):
            self._session.cases.open_file(path)

    def open_folder(self) -> None:
        if path := ask_for_folder(self.view, "Open a folder of cases", image_path(self._workspace).parent):
            self._session.cases.open_folder(path)

    def import_labels(self) -> None:
        if path := ask_to_open(self.view, "Import labels", self._proposal("").parent, MASKS):
            self._session.masks.import_labels(path)

    def name_files(self) -> None:
        if (notes := ask_for_names(self.view, self._session.cases.notes())) is not None:
            self._session.cases.set_notes(notes)

    def export_cases(self) -> None:
        folder = self._session.cases.folder()
        if (choice := ask_for_export(self.view)) is None:
            return
        layout, which, by, has_table = choice
        if not layout:
            if path := ask_to_save(self.view, "Export the table", folder / "all_objects", {"CSV": ".csv"}):
                self._session.cases.export(None, table=path, which=which)
        elif parent := ask_for_folder(self.view, "Choose where the new folder goes", folder.parent):
            to = new_folder(parent, folder.name, layout)
            self._session.cases.export(to, layout, to / "objects.csv" if has_table else None, which, by)

    def export_into_image(self) -> None:
        """Under a name of its own, since the image may hold another program's labels."""
        if not is_zarr(image := image_path(self._workspace)):
            raise InputError("Only an OME-Zarr image can hold its own labels. Export them to a file.")
        paths = (image / LABELS_GROUP / f"objects_{number}".removesuffix("_1") for number in itertools.count(1))
        self._session.files.export_labels(next(path for path in paths if not path.exists()))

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
        proposal = self._proposal("_labels" if by == "id" else "_classes")
        kinds = export_formats(self._workspace.project.case.image)
        if path := ask_to_save(self.view, "Export the labels", proposal, kinds):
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

    def export_branches(self) -> None:
        if not self._workspace.project_layers().trees:
            raise InputError("There are no branches to export. Trace a tree, and accept it.")
        if path := ask_to_save(self.view, "Export the branches", self._proposal("_branches"), {"CSV": ".csv"}):
            self._session.files.export_branches(path, overwrite=True)

    def import_tracks(self) -> None:
        if path := ask_for_folder(self.view, "Choose a GEFF or a CTC folder", self._proposal("").parent):
            self._session.lineage.import_tracks(path)

    def export_tracks(self, ending: str) -> None:
        """Both formats are folders, so each export gets a new one."""
        self._workspace.project.tracked_labels(self._workspace.label_set)  # With no tracks, say so before asking.
        stem = self._proposal("")
        if parent := ask_for_folder(self.view, "Choose where the new folder goes", stem.parent):
            paths = (parent / f"{stem.name}{f'_{n}' if n > 1 else ''}{ending}" for n in itertools.count(1))
            self._session.files.export_tracks(next(path for path in paths if not path.exists()))

    def save_model(self) -> None:
        self._session.learning.check_has_model()
        if path := ask_to_save(self.view, "Save the model", self._proposal("").with_name("model"), MODELS):
            self._session.learning.save(path, overwrite=True)

    def load_model(self) -> None:
        if path := ask_to_open(self.view, "Load a model", self._proposal("").parent, MODELS):
            self._session.learning.load(path)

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


def ask_for_folder(parent: Widget, title: str, start: Path) -> Path | None:
    chosen = QFileDialog.getExistingDirectory(parent.native, title, str(start))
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
