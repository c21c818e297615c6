"""Making a long command on a copy of a project, on another thread, and repeating its outcome in short parts."""

from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

from .project import Project
from .storage.change import Change

T = TypeVar("T")


class Staged(Generic[T]):
    """One step of the history, named `name`. `run` may be called on any thread; the project changes only in `apply`.

    Example:
        staged = Staged(project, "grow object 1", lambda copy: copy.grow(1, 5))
        staged.run()
        for share in staged.apply():
            ...  # A window handles its events here.
    """

    def __init__(self, project: Project, name: str, command: Callable[[Project], T]) -> None:
        self._project, self._name, self._command = project, name, command
        self._copy, self._basis, self._change = project.snapshot(), _basis_of(project), Change()

    def run(self) -> T:
        """Make the command on the copy, and return what it returns."""
        with self._copy as copy:
            copy.listeners.append(self._change.extend)
            with copy.transaction(self._name):
                result = self._command(copy)
            for id in self._change.ids - self._change.objects.keys():  # So that `apply` notices a new name or class.
                self._change.objects[id] = (row := copy._tables.row(id)), row
        return result

    def apply(self) -> Iterator[float]:
        """Yields the share that is done. Voxels that were changed meanwhile stay as they are.

        Raises `InputError`, and changes nothing, if the objects or classes are no longer those that the command saw.
        """
        project = self._project
        yield from project.history.apply(self._name, self._change, lambda: _basis_of(project) == self._basis)


def _basis_of(project: Project) -> object:
    return project.next_id, project.ids(), project.classes, project.label_sets, project.image.level
