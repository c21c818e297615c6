"""Opening, saving and exporting projects, and stepping through a folder of images."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from napari.layers import Image, Layer

from ...errors import InputError
from ...io.atomic import check_not_source
from ...io.images import images_in
from ...io.project import Project, places
from ...monitor import Monitor
from ..layers.axes import CHOSEN_ROLES, Role, roles_of
from ..layers.case import file_of
from ..menus import reader
from ..status import Status
from .base import Background


class _NotAnImage(InputError):
    pass


class FilesController(Background):
    def open_project(self, path: Path) -> None:
        """With its own image if that can be found, and otherwise with the one on show."""
        workspace = self.workspace
        with Project(path) as project:
            file = project.image.path
        is_on_show = workspace.image is not None and file_of(workspace.image) == file
        if file is not None and file.exists() and not is_on_show:
            layer = next((image for image in workspace.images() if file_of(image) == file), None)
            workspace.choose_image(layer or self._add(_layers_in(file)))
        elif workspace.image is None:
            raise InputError(f"The image of {path.name} is not {f'at {file}' if file else 'a file'}. Open it first.")
        workspace.load(path)

    def save_project(self, path: Path, overwrite: bool = False) -> None:
        self._whole_project().save_as(path, overwrite)
        self.workspace.announce(f"Saved {path.name}. Every change now goes there.")

    def try_saving_again(self) -> None:
        self._whole_project().secure()
        self.workspace.noted.emit()

    def export_labels(self, path: Path, overwrite: bool = False, by: str = "id") -> None:
        self.workspace.project.join_folder()  # Another case may have changed the value of a class.
        self._export("the labels", path, lambda project, _: project.export_labels(path, by, overwrite=overwrite))

    def export_table(self, path: Path, overwrite: bool = False) -> None:
        def write(project: Project, monitor: Monitor) -> list[Path]:
            project.export_table(path, overwrite, monitor)
            return [path]

        self._export("the table", path, write)

    def folder(self) -> tuple[list[Path], int]:
        """The images that lie beside the chosen one, and its place among them."""
        if self.workspace.image is None or (file := file_of(self.workspace.image)) is None:
            raise InputError("This image has no file, so it has no folder. Open an image from a folder first.")
        files = images_in(file.parent)
        if file not in files:
            raise InputError(f"{file.name} is not in a format that can be stepped through.")
        return files, files.index(file)

    def step(self, by: int) -> None:
        """Save the project beside its image, and put the next (1) or previous (-1) image in its place, if any."""
        workspace, (files, at) = self.workspace, self.folder()
        said = self._save_beside(files[at])
        for index in range(at + by, len(files) if by > 0 else -1, by):
            try:
                layers = _layers_in(files[index])
            except _NotAnImage:
                continue
            except InputError as error:
                said.append(str(error))
            else:
                self._replace_image(layers)
                said += [workspace.news, f"File {index + 1} of {len(files)}: {files[index].name}."]
                break
        else:
            said.insert(0, f"This is the {'last' if by > 0 else 'first'} image of the folder.")
        workspace.announce(" ".join(filter(None, said)))

    def _export(self, what: str, path: Path, write: Callable[[Project, Monitor], list[Path]]) -> None:
        """The project is written as it is now, while the annotator works on."""
        if self.worker.busy:
            raise InputError("An export is still being written. Try again when it is done.")
        project = self._whole_project()
        check_not_source(path, filter(None, [project.path]))
        snapshot = project.snapshot()

        def work(monitor: Monitor) -> list[Path]:
            with snapshot:
                return write(snapshot, monitor)

        def done(files: list[Path]) -> None:
            self._set(Status(f"Saved {what} as {' and '.join(file.name for file in files)}."))

        self._run(f"Saving {what}…", work, done)

    def _whole_project(self) -> Project:
        return self.workspace.project_layers(everything=True).project

    def _save_beside(self, file: Path) -> list[str]:
        if self.workspace.shown is None:
            return []
        project = self._whole_project()
        if project.is_empty if project.path is None else not places.is_autosave(project.path):
            return []
        try:
            project.save_as(places.beside(file))
        except InputError as error:
            project.secure()
            if project.trouble:
                raise InputError(f"This image's objects are not saved yet, so it stays open. {error}") from error
            return [f"The objects of {file.name} stay in the autosave, to be offered with it: {error}"]
        return [f"Saved {project.name}."]

    def _add(self, layers: list[Layer]) -> Image:
        for layer in layers:
            self.workspace.viewer.add_layer(layer)
        return layers[0]

    def _replace_image(self, layers: list[Layer]) -> None:
        """The axes, the classes and the label sets carry on, as far as the new image has none of its own."""
        workspace, viewer, new = self.workspace, self.workspace.viewer, layers[0]
        source, shown = workspace.unchecked_source(), workspace.shown
        assert source is not None
        old, label_class = source.image, workspace.label_class
        classes, sets = (shown.project.classes, shown.project.label_sets) if shown else ((), ())
        is_alike = Role.UNKNOWN in roles_of(new) or np.array_equal(new.level_shapes[0], old.level_shapes[0])
        if is_alike and CHOSEN_ROLES in old.metadata and old.axis_labels == new.axis_labels:
            new.metadata[CHOSEN_ROLES] = old.metadata[CHOSEN_ROLES]
        workspace.choose_image(None, at_once=True)
        workspace.projects.close(old, removes=True)
        for layer in source.layers:
            viewer.layers.remove(layer)
        workspace.choose_image(self._add(layers))
        viewer.reset_view()
        if workspace.shown is not None:
            project = workspace.project
            project.adopt_classes(project.classes or classes)
            if project.path is None:
                for name in sets[1:]:
                    project.add_label_set(name)
                project.history.forget()
            workspace.choose_class(label_class if any(own.value == label_class for own in project.classes) else 0)


def _layers_in(file: Path) -> list[Layer]:
    layers = [Layer.create(*data) for data in reader.read(str(file))]
    if not isinstance(layers[0], Image):
        raise _NotAnImage(f"{file.name} holds labels, not an image.")
    return layers
