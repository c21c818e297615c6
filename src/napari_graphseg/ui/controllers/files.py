"""Opening, saving and exporting projects."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

from napari.layers import Layer

from ...errors import InputError
from ...io.atomic import check_not_source
from ...io.project import Project, places
from ...monitor import Monitor
from ..layers.case import file_of
from ..menus import reader
from ..status import Status
from .base import Background

T = TypeVar("T")


class FilesController(Background):
    def open_project(self, path: Path) -> None:
        """With its own image if that can be found, and otherwise with the one on show."""
        self.workspace.after_comparing(partial(self._open_project, path))

    def _open_project(self, path: Path) -> None:
        workspace = self.workspace
        with Project(path) as project:
            file = project.image.path
        is_on_show = workspace.image is not None and file_of(workspace.image) == file
        if file is not None and file.exists() and not is_on_show:
            layer = next((image for image in workspace.images() if file_of(image) == file), None)
            opened = [] if layer else [workspace.viewer.add_layer(Layer.create(*own)) for own in reader.read(str(file))]
            workspace.choose_image(layer or opened[0])
        elif workspace.image is None:
            raise InputError(f"The image of {path.name} is not {f'at {file}' if file else 'a file'}. Open it first.")
        workspace.load(path)

    def save_project(self, path: Path, overwrite: bool = False) -> None:
        def save() -> None:
            self._whole_project().save_as(path, overwrite)
            self.workspace.announce(f"Saved {path.name}. Every change now goes there.")

        self.workspace.after_comparing(save)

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

    def export_tracks(self, path: Path, overwrite: bool = False) -> None:
        label_set = self.workspace.label_set

        def write(project: Project, _: Monitor) -> list[Path]:
            project.export_tracks(path, label_set, overwrite)
            return [path]

        self._export("the tracks", path, write)

    def export_branches(self, path: Path, overwrite: bool = False) -> None:
        def write(project: Project, _: Monitor) -> list[Path]:
            project.export_branches(path, overwrite)
            return [path]

        self._export("the branches", path, write)

    def export(self, what: str, work: Callable[[Monitor], T], report: Callable[[T], str]) -> None:
        """While the annotator works on."""
        if self.worker.busy:
            raise InputError("An export is still being written. Try again when it is done.")
        self._run(f"Saving {what}…", work, lambda done: self._set(Status(report(done))))

    def _export(self, what: str, path: Path, write: Callable[[Project, Monitor], list[Path]]) -> None:
        """The project is written as it is now."""
        self.workspace.after_comparing(partial(self._begin_export, what, path, write))

    def _begin_export(self, what: str, path: Path, write: Callable[[Project, Monitor], list[Path]]) -> None:
        project = self._whole_project()
        check_not_source(path, filter(None, [project.path]))
        snapshot = project.snapshot()

        def work(monitor: Monitor) -> list[Path]:
            with snapshot:
                return write(snapshot, monitor)

        self.export(what, work, lambda files: f"Saved {what} as {_listed(files)}.")

    def _whole_project(self) -> Project:
        return self.workspace.project_layers(everything=True).project

    def save_beside(self, file: Path, everything: bool = True) -> list[str]:
        """Give work that has no project of its own the one that opens with `file`. Returns what to say."""
        if self.workspace.shown is None:
            return []
        project = self.workspace.project_layers(everything).project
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


def _listed(files: list[Path]) -> str:
    return " and ".join(file.name for file in files) if len(files) < 3 else f"{files[0].name} and {len(files) - 1} more"
