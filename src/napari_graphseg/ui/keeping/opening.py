"""Bringing in another image: that of a project, or the next in a folder."""

from pathlib import Path

import numpy as np
from napari.layers import Image, Layer

from ...errors import InputError
from ...io.images import images_in
from ...io.project import Project
from ..layers.axes import CHOSEN_ROLES, Role, roles_of
from ..layers.own_layers import Use, is_own
from ..menus import reader
from ..status import ACCEPT_KEY, CLEAR_KEY
from ..workspace import Workspace
from . import autosaves
from .keeper import Keeper
from .provenance import file_of


def open_project(keeper: Keeper, path: Path) -> None:
    """With its own image if that can be found, and otherwise with the one on show."""
    workspace = keeper.workspace
    with Project(path) as project:
        file = project.image.path
    is_on_show = workspace.image is not None and file_of(workspace.image) == file
    if file is not None and file.exists() and not is_on_show:
        layer = next((image for image in workspace.images() if file_of(image) == file), None)
        workspace.choose_image(layer or _add(workspace, _layers_in(file)))
    elif workspace.image is None:
        raise InputError(f"The image of {path.name} is not {f'at {file}' if file else 'a file'}. Open it first.")
    keeper.load(path)


def folder_of(workspace: Workspace) -> tuple[list[Path], int]:
    """The images that lie beside the chosen one, and its place among them."""
    if workspace.image is None or (file := file_of(workspace.image)) is None:
        raise InputError("This image has no file, so it has no folder. Open an image from a folder first.")
    files = images_in(file.parent)
    if file not in files:
        raise InputError(f"{file.name} is not in a format that can be stepped through.")
    return files, files.index(file)


def step(keeper: Keeper, by: int) -> str | None:
    """Save the project beside its image, and put the next (1) or previous (-1) image in its place, if any."""
    workspace = keeper.workspace
    files, at = folder_of(workspace)
    if any(log.marks for log in workspace.logs.values()):
        raise InputError(f"An object is under way. Accept it ({ACCEPT_KEY}) or clear it ({CLEAR_KEY}) first.")
    said = _save_beside(keeper, files[at])
    for index in range(at + by, len(files) if by > 0 else -1, by):
        try:
            layers = _layers_in(files[index])
        except InputError as error:
            said += [str(error)] * (not isinstance(error, _NotAnImage))
        else:
            _replace_image(workspace, layers)
            keeper.announce(" ".join([*said, f"File {index + 1} of {len(files)}: {files[index].name}."]))
            return None
    return " ".join([f"This is the {'last' if by > 0 else 'first'} image of the folder.", *said])


class _NotAnImage(InputError):
    pass


def _save_beside(keeper: Keeper, file: Path) -> list[str]:
    if keeper.ledger is not None:
        keeper.ledger.write()
    if keeper.path is None or not autosaves.is_autosave(keeper.path):
        return []
    try:
        keeper.save_as(autosaves.beside(file))
    except InputError as error:
        keeper.ensure_ledger().write()
        return [f"The objects of {file.name} stay in the autosave, to be offered with it: {error}"]
    return [f"Saved {keeper.path.name}."]


def _layers_in(file: Path) -> list[Layer]:
    layers = [Layer.create(*data) for data in reader.read(str(file))]
    if not isinstance(layers[0], Image):
        raise _NotAnImage(f"{file.name} holds labels, not an image.")
    return layers


def _add(workspace: Workspace, layers: list[Layer]) -> Image:
    for layer in layers:
        workspace.viewer.add_layer(layer)
    return layers[0]


def _replace_image(workspace: Workspace, layers: list[Layer]) -> None:
    old, new, viewer = workspace.image, layers[0], workspace.viewer
    assert old is not None
    is_alike = Role.UNKNOWN in roles_of(new) or np.array_equal(new.level_shapes[0], old.level_shapes[0])
    if is_alike and CHOSEN_ROLES in old.metadata and old.axis_labels == new.axis_labels:
        new.metadata[CHOSEN_ROLES] = old.metadata[CHOSEN_ROLES]
    results = (Use.OBJECTS, Use.CENTRELINES)
    gone = [old, *(x for x, use in workspace.uses.items() if use is Use.CHANNEL or (use in results and is_own(x)))]
    workspace.choose_image(None, at_once=True)
    for layer in gone:
        if layer in viewer.layers:
            viewer.layers.remove(layer)
    workspace.choose_image(_add(workspace, layers))
    viewer.reset_view()
