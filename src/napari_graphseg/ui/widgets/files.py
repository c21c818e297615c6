"""Asking for a file."""

from collections.abc import Mapping
from pathlib import Path

from magicgui.widgets import Widget
from qtpy.QtWidgets import QFileDialog

from ...io.project import SUFFIX
from ..keeping import autosaves
from ..keeping.keeper import Keeper
from ..keeping.provenance import file_of
from ..workspace import Workspace

PROJECTS = {"GraphSeg project": SUFFIX}


def ask_to_open(parent: Widget, title: str, start: Path, kinds: Mapping[str, str]) -> Path | None:
    """`kinds` has a suffix for each name of a format."""
    filters = [*(f"{name} (*{suffix})" for name, suffix in kinds.items()), "All files (*)"]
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


def ask_for_project_path(parent: Widget, keeper: Keeper) -> Path | None:
    """Proposes the name under which the project opens together with its image."""
    is_placed = keeper.path is not None and not autosaves.is_autosave(keeper.path)
    proposal = keeper.path if is_placed and keeper.path else autosaves.beside(image_path(keeper.workspace))
    return ask_to_save(parent, "Save the project as", proposal, PROJECTS)


def image_path(workspace: Workspace) -> Path:
    """The image's file, or one that it might have."""
    image = workspace.image
    return Path.cwd() / "image" if image is None else file_of(image) or Path.cwd() / image.name.replace("/", " ")
