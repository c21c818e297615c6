"""Everything that the Objects widget does, with no window."""

from collections.abc import Callable, Sequence
from pathlib import Path

from napari.components import ViewerModel

from ...errors import InputError
from ..base_controller import Controller
from ..layers.own_layers import Task, Use
from ..status import SELECT_KEY, UNDO_KEY, Status
from ..words import count
from ..worker import Post
from . import opening
from .catalogue import Catalogue

NO_IMAGE = "Open an image, or open a project."
NONE_YET = "Objects appear here as you accept them in the Segment or Trace widget."
SOME = (
    f"Click a row to go to its object, or point at an object and press {SELECT_KEY}. Double-click a name to change it."
)


class ObjectsController(Controller):
    """Each action says in `status` what it did, or why it did nothing."""

    def __init__(self, viewer: ViewerModel, post: Post) -> None:
        super().__init__(viewer, post)
        # It has no marks. Its log holds the undo steps while no other widget is open.
        self.workspace.join(Task.OBJECTS, lambda *_: None, lambda: None, self.complain)
        self.catalogue = Catalogue(self.keeper)
        self._connections.add(self.catalogue.changed, self._advise)
        self._start()
        self._advise()

    def close(self) -> None:
        self._connections.close()
        self.catalogue.close()
        self.workspace.leave(Task.OBJECTS)

    def attempt(self, action: Callable[[], object], said: str = "") -> None:
        """Run `action`, and then say `said` or else the words that it returns."""
        try:
            returned = action()
        except InputError as error:
            self.complain(error)
        else:
            self._set(Status(said or (returned if isinstance(returned, str) else self._advice())))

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
