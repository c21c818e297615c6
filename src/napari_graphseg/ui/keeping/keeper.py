"""An image's project: finding it again, opening it, saving it, and exporting its labels."""

from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import ClassVar, NamedTuple

from psygnal import Signal

from ...errors import InputError
from ...io.project import ImageInfo, Project
from ..layers.axes import Role, roles_of
from ..layers.placing import image_of
from ..layers.source import Source
from ..words import count
from ..workspace import Workspace
from . import autosaves, centrelines
from .ledger import VIEW, Ledger
from .provenance import file_of, frames_in, level_image


class Offer(NamedTuple):
    """A project that the annotator may want. `is_of_other_voxels` says that the image has changed since."""

    path: Path
    words: str
    is_of_other_voxels: bool = False


class Keeper:
    """Gives the workspace's objects layer a `Ledger`. The widgets of a viewer share one keeper."""

    _open: ClassVar[dict[Workspace, "Keeper"]] = {}

    changed = Signal()  # When `offer`, `news` or the ledger's state may have.
    objects_changed = Signal(object)  # Some ids, or None for all.

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.ledger: Ledger | None = None
        self.offer: Offer | None = None
        self.news = ""  # What was found or done unasked. It shows until the next change.
        self._greeted: object = None  # The id of the image whose project was looked for last.
        workspace.exchanged.connect(self._on_exchanged)
        workspace.changed.connect(self._follow)
        workspace.leaving.connect(self._on_leaving)
        workspace.closed.connect(self._on_closed)

    @classmethod
    def of(cls, workspace: Workspace) -> "Keeper":
        if workspace not in cls._open:
            cls._open[workspace] = cls(workspace)
        return cls._open[workspace]

    @property
    def path(self) -> Path | None:
        return self.ledger.project.path if self.ledger and self.ledger.project else None

    def ensure_ledger(self) -> Ledger:
        objects, source = self.workspace.ensure_objects(), self.workspace.source()
        if self.ledger is None or self.ledger.source.roles != source.roles:
            self._let_go()
            self.ledger = Ledger(objects, source, self.workspace.viewer, self.workspace.post)
            self.ledger.changed.connect(self._on_written)
            self.objects_changed.emit(None)
            self.changed.emit()
            self.workspace.post(self._look_around)
        return self.ledger

    def load(self, path: Path, despite_changes: bool = False) -> None:
        """Show a project of the chosen image. Objects on show stay in their own project, and in a hidden layer."""
        workspace = self.workspace
        if self.path is not None and path.resolve() == self.path.resolve():
            return
        project = Project(path)
        try:
            self._restore_axes(project)
            info = self.ensure_ledger().info()
            if not despite_changes:
                self._check(project, info)
            if despite_changes or (info.path and info.path != project.image.path):
                project.relink(info)
            self.ensure_ledger().write()
            if self.path is not None or not workspace.ensure_objects().is_unused:
                workspace.set_objects_aside()
            self.ensure_ledger().load(project)
        except BaseException:
            project.close()
            raise
        self._greeted, self.offer = workspace.source().image.unique_id, None
        self._restore_spacing(project)
        names = project.names()
        centrelines.recall(workspace, {id: project.record(id).trees for id in names})
        origin = "the autosave" if autosaves.is_autosave(path) else path.name
        self.announce(f"Opened {count(len(names), 'object')} from {origin}.")
        workspace.changed.emit()

    def announce(self, words: str) -> None:
        self.news = f"{self.news} {words}".strip()
        self.changed.emit()

    def take_offer(self) -> None:
        if self.offer is not None:
            self.news = ""
            self.load(self.offer.path, self.offer.is_of_other_voxels)

    def decline_offer(self) -> None:
        if self.offer is not None and autosaves.is_autosave(self.offer.path):
            with suppress(OSError):
                autosaves.dismiss(self.offer.path)
        self.offer, self.news = None, ""
        self.changed.emit()

    def save_as(self, path: Path, overwrite: bool = False) -> None:
        self.ensure_ledger().save_as(path, overwrite)
        self.changed.emit()

    def export(self, path: Path, overwrite: bool = False) -> None:
        from ...io.labels import write_labels  # The formats' libraries are slow to import.

        source, ledger = self.workspace.source(), self.ensure_ledger()
        with suppress(InputError):  # Labels matter most when the project cannot be written.
            ledger.write()
        whole = image_of(source.image)
        write_labels(path, ledger.objects.layer.data, whole if whole.coarser else level_image(source), overwrite)

    def _look_around(self) -> None:
        """Open the project beside a newly chosen image, or offer what else there is."""
        ledger, image = self.ledger, self.workspace.image
        if image is None or self.workspace not in self._open:
            return
        greeted, self._greeted, file = self._greeted, image.unique_id, file_of(image)
        if file is not None and self.path is None and (path := autosaves.beside(file)).exists():
            if image.unique_id != greeted and (ledger is None or ledger.objects.is_unused):
                self._try_to_load(path)
            elif self.offer is None and not self.news:
                self.offer = Offer(path, f"This image has the project {path.name}.")
        if self.offer is None and (ledger := self.ledger) is not None:
            self._offer_autosave(ledger)
        self.changed.emit()

    def _try_to_load(self, path: Path) -> None:
        try:
            self.load(path)
        except InputError as error:
            self.announce(str(error))

    def _check(self, project: Project, info: ImageInfo) -> None:
        try:
            project.check_image(info)
        except InputError:
            if (project.image.frames, project.image.shape) == (info.frames, info.shape):
                words = f"This image's values have changed since {project.path.name} was made, or it is another image."
                self.offer = Offer(project.path, words, is_of_other_voxels=True)
                self.changed.emit()
            raise

    def _offer_autosave(self, ledger: Ledger) -> None:
        frames = frames_in(ledger.source)
        for path in autosaves.find((*frames, *ledger.source.spatial_shape), lambda: ledger.scene((0,) * len(frames))):
            with suppress(InputError), Project(path) as project:
                if path != self.path and (found := len(project.names())):
                    when = datetime.fromtimestamp(path.stat().st_mtime).strftime("%d %b %Y at %H:%M")
                    self.offer = Offer(path, f"An autosave of this image holds {count(found, 'object')}, from {when}.")
                    return

    def _restore_axes(self, project: Project) -> None:
        workspace, image, view = self.workspace, self.workspace.image, project.note(VIEW)
        if image is None:
            return
        if _fits(view, workspace.unchecked_source()) and (roles := tuple(map(Role, view["roles"]))) != roles_of(image):
            workspace.choose_roles(roles)
        if workspace.level != project.image.level < len(image.level_shapes):
            workspace.choose_image(image, project.image.level)

    def _restore_spacing(self, project: Project) -> None:
        source, view = self.workspace.source(), project.note(VIEW)
        if _fits(view, source) and view["scale"] != tuple(source.image.scale):
            self.workspace.choose_spacing(view["scale"])

    def _follow(self) -> None:
        try:
            source = self.workspace.source()
            if self.workspace.objects is not None:
                self.ensure_ledger().follow(source)
        except InputError:
            self.workspace.post(self._look_around)  # A project would tell the axes.
        self.objects_changed.emit(None)
        self.changed.emit()

    def _on_exchanged(self) -> None:
        self._let_go()
        self._follow()

    def _on_leaving(self) -> None:
        self._let_go()
        self.offer, self.news = None, ""

    def _on_written(self, ids: set[int]) -> None:
        if ids:
            self.news = ""
        self.objects_changed.emit(ids)
        self.changed.emit()

    def _on_closed(self) -> None:
        self._let_go()
        del self._open[self.workspace]

    def _let_go(self) -> None:
        if self.ledger is not None:
            self.ledger.close()
            self.ledger = None


def _fits(view: dict[str, object] | None, source: Source | None) -> bool:
    if view is None or source is None:
        return False
    return view["shape"] == tuple(source.image.level_shapes[0][: source.image.ndim])
