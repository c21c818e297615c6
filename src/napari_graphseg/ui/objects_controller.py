"""Everything that the Objects widget does, with no window."""

from collections.abc import Callable, Sequence
from pathlib import Path

from napari.components import ViewerModel
from psygnal import Signal

from ..errors import InputError
from . import opening
from .catalogue import Catalogue
from .connections import Connections
from .keeper import Keeper
from .own_layers import Task, Use
from .status import SELECT_KEY, UNDO_KEY, Status
from .words import count
from .worker import Post
from .workspace import Workspace

NO_IMAGE = "Open an image, or open a project."
NONE_YET = "Objects appear here as you accept them in the Segment or Trace widget."
SOME = (
    f"Click a row to go to its object, or point at an object and press {SELECT_KEY}. Double-click a name to change it."
)


class ObjectsController:
    """Each action says in `status` what it did, or why it did nothing."""

    changed = Signal(Status)

    def __init__(self, viewer: ViewerModel, post: Post) -> None:
        self.workspace = workspace = Workspace.of(viewer, post)
        self.keeper, self.status = Keeper.of(workspace), Status()
        # It has no marks. Its log holds the undo steps while no other widget is open.
        workspace.join(Task.OBJECTS, lambda *_: None, lambda: None, self.complain)
        self.catalogue = Catalogue(self.keeper)
        self._connections = Connections()
        self._connections.add(workspace.opened, self._prepare)
        self._connections.add(self.catalogue.changed, self._advise)
        if workspace.image is None:
            workspace.choose_image(workspace.likely_image())
        elif workspace.is_open:
            self._prepare()
        self._advise()

    def close(self) -> None:
        self._connections.close()
        self.catalogue.close()
        self.workspace.leave(Task.OBJECTS)

    def attempt(self, action: Callable[[], object], said: str = "") -> bool:
        """Run `action`, and then say `said` or else the words that it returns."""
        try:
            returned = action()
        except InputError as error:
            self.complain(error)
            return False
        self._set(Status(said or (returned if isinstance(returned, str) else self._advice())))
        return True

    def complain(self, error: InputError) -> None:
        self._set(Status(str(error), is_problem=True))

    def show(self, id: int) -> None:
        self.attempt(lambda: self.catalogue.show(id))

    def rename(self, id: int, name: str) -> None:
        self.attempt(lambda: self.catalogue.rename(id, name))

    def delete(self, ids: Sequence[int]) -> None:
        self.attempt(
            lambda: self.catalogue.delete(ids), f"Deleted {count(len(ids), 'object')}. {UNDO_KEY} undoes that."
        )

    def merge(self, ids: Sequence[int]) -> None:
        self.attempt(lambda: self.catalogue.merge(ids), f"Merged into object {ids[0]}. {UNDO_KEY} undoes that.")

    def split(self, id: int) -> None:
        self.attempt(lambda: f"Split object {id} into {len(self.catalogue.split(id))}. {UNDO_KEY} undoes that.")

    def undo(self) -> None:
        if (log := self.workspace.logs[self.workspace.task]).can_undo:
            self.attempt(log.undo)

    def open_project(self, path: Path) -> None:
        self.attempt(lambda: opening.open_project(self.keeper, path))

    def save_project(self, path: Path, overwrite: bool = False) -> None:
        self.attempt(lambda: self.keeper.save_as(path, overwrite), f"Saved {path.name}. Every change now goes there.")

    def export_labels(self, path: Path, overwrite: bool = False) -> None:
        self.attempt(lambda: self.keeper.export(path, overwrite), f"Saved the labels as {path.name}.")

    def export_table(self, path: Path, overwrite: bool = False) -> None:
        self.attempt(lambda: self.catalogue.save_table(path, overwrite), f"Saved the table as {path.name}.")

    def step(self, by: int) -> None:
        self.attempt(lambda: opening.step(self.keeper, by))

    def _prepare(self) -> None:
        self.workspace.prepare(Task.OBJECTS, (Use.OBJECTS,), lambda: None)

    def _advice(self) -> str:
        return NO_IMAGE if self.workspace.image is None else SOME if self.catalogue.ids else NONE_YET

    def _advise(self) -> None:
        if self.status.message in ("", NO_IMAGE, NONE_YET, SOME):
            self._set(Status(self._advice()))

    def _set(self, status: Status) -> None:
        self.status = status
        self.changed.emit(status)
