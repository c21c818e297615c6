"""Going through the cases of a folder, marking them done, and exporting them all."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from napari.layers import Image, Layer
from psygnal import Signal

from ...errors import InputError
from ...io.cases import CaseFiles, FolderNotes, case_of, cases_in, images_folder, mark_done
from ...io.channel_files import patterns_of
from ...io.project import Project
from ...io.project.case import read_channels
from ...io.project.dataset import Summary, export_cases
from ...io.reading import read_image
from ...monitor import Monitor
from ..layer_roles import CHANNELS
from ..layers.axes import CHOSEN_ROLES, Role, roles_of
from ..layers.case import describe, file_of
from ..layers.own_layers import is_own, one_removal, remove_layers
from ..layers.source import Source, default_level
from ..menus import reader
from ..status import count
from ..worker import Worker
from ..workspace import Workspace
from .base import Background
from .files import FilesController
from .masks import MasksController

REASONS_SHOWN = 3


class Listing(NamedTuple):
    """The cases of a folder, and the place among them of the one on show."""

    folder: Path
    cases: list[CaseFiles]
    at: int

    @property
    def case(self) -> CaseFiles:
        return self.cases[self.at]


class _Opened(NamedTuple):
    """`layers` is empty if no case could be opened. `said` tells which were passed over."""

    listing: Listing
    layers: list[Layer]
    said: list[str]


class CasesController(Background):
    """Files are listed and read on other threads, and the case on show can be worked on meanwhile.

    Attributes:
        listing: None until the image's folder has been listed, or if the image is no case.
    """

    listed = Signal()

    def __init__(self, workspace: Workspace, files: FilesController, masks: MasksController) -> None:
        super().__init__(workspace)
        self.listing: Listing | None = None
        self.lister = Worker(workspace.post, lambda _: None, self._on_unlisted)
        self._files, self._masks = files, masks
        self._image: Image | None = None
        self._by = 0  # The steps that were asked for since the case on show was opened.
        self._connections.add(workspace.changed, self._on_changed)

    def close(self) -> None:
        super().close()
        self.lister.close()

    def step(self, by: int) -> None:
        """Save the project beside its image, and put the next (1) or previous (-1) case in its place, if any."""
        said, file = self._leave(), self._file()
        steps = self._by = (self._by if self.worker.busy else 0) + by

        def work(monitor: Monitor) -> _Opened:
            listing = _listing_of(file)
            last, way = len(listing.cases) - 1, 1 if steps > 0 else -1
            first = min(max(listing.at + steps, 0), last)
            order = range(first, last + 1 if steps > 0 else -1, way) if first != listing.at else range(0)
            opened = _open_first(listing, order, monitor)
            end = f"This is the {'last' if by > 0 else 'first'} case of the folder."
            return opened._replace(said=[*([] if opened.layers or not steps else [end]), *said, *opened.said])

        self._read("the case", work)

    def choose(self, case: CaseFiles) -> None:
        """One of `listing`. The one on show is opened afresh, with all its files."""
        self.open_file(case.files[0])

    def open_file(self, file: Path) -> None:
        """The case that it belongs to, in place of the one on show."""
        self._open(file, self._leave())

    def open_folder(self, folder: Path) -> None:
        """At its first case that is not done."""
        said, self._by = self._leave(), 0

        def work(monitor: Monitor) -> _Opened:
            if not (cases := cases_in(folder)):
                raise InputError(f"{folder} holds no images, and no folders with a case each.")
            first = next((at for at, case in enumerate(cases) if not case.is_done), 0)
            opened = _open_first(Listing(images_folder(folder), cases, first), range(first, len(cases)), monitor)
            return opened._replace(said=said + opened.said)

        self._read(folder.name, work)

    def toggle_done(self) -> None:
        said, listing = self._leave(), self._listing()
        mark_done(listing.folder, listing.case.name, is_done := not listing.case.is_done)
        listing.cases[listing.at] = replace(listing.case, is_done=is_done)
        self.workspace.announce(" ".join([f"{listing.case.name} is {'done' if is_done else 'not done'}.", *said]))
        self.refresh()

    def folder(self) -> Path:
        return self._listing().folder

    def notes(self) -> FolderNotes:
        return FolderNotes.read(self.folder())

    def set_notes(self, notes: FolderNotes) -> None:
        """Say how the folder's channels and masks are named, and open the case on show again accordingly."""
        cases_in(self.folder(), notes)  # Refuses patterns that cannot be used.
        self._files.save_beside(file := self._file())
        notes.write(self.folder())
        self._open(file, [])

    def export(
        self,
        to: Path | None,
        layout: str = "cellpose",
        table: Path | None = None,
        which: str = "begun",
        by: str | None = None,
    ) -> None:
        """All the folder's cases, as `export_cases` does. `to` may be an earlier export."""
        folder = self._listing().folder
        self._leave(everything=True)
        work = partial(export_cases, folder, to, layout, table=table, which=which, by=by, overwrite=True)
        self._files.export("the cases", lambda monitor: work(monitor=monitor), partial(_report, to or table or folder))

    def refresh(self) -> None:
        if self._image is not None and (file := file_of(self._image)) is not None:
            self.lister.submit(lambda _: _listing_of(file), self._on_listed)

    def _open(self, file: Path, said: list[str]) -> None:
        def work(monitor: Monitor) -> _Opened:
            listing = _listing_of(file)
            opened = _open_first(listing, range(listing.at, listing.at + 1), monitor)
            return opened._replace(said=said + opened.said)

        self._by = 0
        self._read(file.name, work)

    def _file(self) -> Path:
        if self.workspace.image is None or (file := file_of(self.workspace.image)) is None:
            raise InputError("This image has no file, so it has no folder. Open an image from a folder first.")
        return file

    def _listing(self) -> Listing:
        return self.listing or _listing_of(self._file())

    def _leave(self, everything: bool = False) -> list[str]:
        """Keep the project, and the way in which the annotator has put files together. Returns what to say."""
        self._finish_turns()
        if (source := self.workspace.unchecked_source()) is None or (file := file_of(source.image)) is None:
            return []
        said = self._files.save_beside(file, everything)
        files = list(dict.fromkeys(filter(None, map(file_of, source.layers))))
        if len(files) > 1 and not set(files) <= set((listing := self._listing()).case.files):
            patterns = patterns_of(files)
            try:
                replace(FolderNotes.read(listing.folder), channels=patterns).write(listing.folder)
                said.append(f"The channels of a case are now {', '.join(patterns)}.")
            except InputError as error:
                said.append(f"The channels do not carry on: {error}")
        return said

    def _on_changed(self) -> None:
        if self.workspace.image is not self._image:
            self._image, self.listing = self.workspace.image, None
            self.lister.cancel()
            self.listed.emit()
            self.refresh()

    def _on_listed(self, listing: Listing) -> None:
        self.listing = listing
        self.listed.emit()

    def _on_unlisted(self, error: Exception) -> None:
        """An image need not be a case. Stepping from it says why it is none."""
        if not isinstance(error, InputError):
            raise error

    def _read(self, name: str, work: Callable[[Monitor], _Opened]) -> None:
        def show(opened: _Opened) -> None:
            self._by = 0
            self._set(self._masks.idle())
            self.workspace.do(partial(self.workspace.after_comparing, lambda: self._in_turns(self._replace(opened))))

        self._run(f"Opening {name}…", work, show)

    def _replace(self, opened: _Opened) -> Iterator[object]:
        """The axes, the classes and the label sets carry on, as far as the new image has none of its own."""
        workspace, viewer, (listing, layers, said) = self.workspace, self.workspace.viewer, opened
        if not layers:
            workspace.announce(" ".join(said) or "That holds labels, and no image.")
            self.refresh()
            return
        shown, label_class = workspace.shown, workspace.label_class
        classes, sets = (shown.project.classes, shown.project.label_sets) if shown else ((), ())
        try:
            with one_removal(viewer):
                spare = self._put_away(layers[0], said)
                workspace.is_swapping = True
                remove_layers(viewer, spare)
            for layer in layers:
                yield None
                viewer.add_layer(layer)
            yield None
        finally:
            workspace.is_swapping = False
        workspace.choose_image(layers[0])
        viewer.reset_view()
        if workspace.shown is not None:
            project = workspace.project
            project.adopt_classes(project.classes or classes)
            if project.path is None:
                for name in sets[1:]:
                    project.add_label_set(name)
                project.history.forget()
            workspace.choose_class(label_class if any(own.value == label_class for own in project.classes) else 0)
        self.listing = listing
        if listing.case.mask is not None:
            self._masks.show(listing.case.mask)
        place = f"Case {listing.at + 1} of {len(listing.cases)}: {listing.case.name}."
        workspace.announce(" ".join(filter(None, [place, *said, workspace.news])))

    def _put_away(self, new: Image, said: list[str]) -> list[Layer]:
        """Save and close the case on show, and return its layers. An image that has no file stays."""
        workspace, source, shown = self.workspace, self.workspace.unchecked_source(), self.workspace.shown
        if source is None or (file := file_of(old := source.image)) is None:
            workspace.choose_image(None)
            return []
        is_alike = Role.UNKNOWN in roles_of(new) or np.array_equal(new.level_shapes[0], old.level_shapes[0])
        if is_alike and CHOSEN_ROLES in old.metadata and old.axis_labels == new.axis_labels:
            new.metadata[CHOSEN_ROLES] = old.metadata[CHOSEN_ROLES]
        said += [words for words in self._files.save_beside(file) if words not in said]
        masks, own = self._masks.layers_over(old), [] if shown is None else [*filter(is_own, shown.layers)]
        for layer in filter(masks.get, masks):
            layer.visible = False
            said.append(f"“{layer.name}” was painted on, and is kept hidden.")
        workspace.choose_image(None)
        workspace.projects.close(old)
        return [*own, *(layer for layer, is_painted in masks.items() if not is_painted), *reversed(source.layers)]


def _listing_of(file: Path) -> Listing:
    folder, cases, case = case_of(file)
    return Listing(folder, cases, cases.index(case))


def _open_first(listing: Listing, order: range, monitor: Monitor) -> _Opened:
    """The first of these cases that can be read and holds no labels."""
    said: list[str] = []
    for at in order:
        monitor.report(f"Reading {listing.cases[at].name}")
        try:
            if layers := _layers_of(listing.cases[at], said):
                return _Opened(listing._replace(at=at), layers, said)
        except InputError as error:
            said.append(str(error))
    return _Opened(listing, [], said)


def _layers_of(case: CaseFiles, said: list[str]) -> list[Layer]:
    """The file that its project was made on comes first. Of several MR sequences, only the first is visible."""
    files = list(case.files)
    if case.project is not None:
        with suppress(InputError), Project(case.project) as project:
            own = project.image.path
            files.sort(key=lambda file: file != own)
            if own is not None and own.parent == files[0]:  # One slice stood for its series.
                files[0] = own
    if (first := read_image(files[0])).is_labels:
        return []
    images = [first]
    for file in files[1:]:
        try:
            images.append(read_channels(file, first))
        except InputError as error:
            said.append(str(error))
    said += dict.fromkeys(note for image in images for note in image.notes)
    layers = [Layer.create(*data) for data in reader.channel_layers(images)]
    layers[0].metadata[CHANNELS] = tuple(layer.unique_id for layer in layers[1:]), ()
    with suppress(InputError):  # Its axes are not known yet.
        (source := Source(tuple(layers), roles_of(layers[0]), default_level(layers[0]))).check()
        describe(source)  # Its fingerprint is taken here, beside the window.
    return layers


def _report(path: Path, summary: Summary) -> str:
    reasons = [f"{name}: {summary.left_out[name]}" for name in summary.failed]
    others = [name for name in summary.left_out if name not in summary.failed]
    for why in dict.fromkeys(summary.left_out[name] for name in others):
        names = [name for name in others if summary.left_out[name] == why]
        more = f" and {len(names) - REASONS_SHOWN:,} more" if len(names) > REASONS_SHOWN else ""
        reasons.append(f"{', '.join(names[:REASONS_SHOWN])}{more}: {why}")
    lines = [f"Exported {count(len(summary.exported), 'case')} to {path.name}.", *summary.notes]
    return "\n".join([*lines, *(f"Left out {reason}" for reason in reasons)])
