"""Making a long command on another thread, and repeating its outcome in short parts."""

from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

from ...errors import InputError
from .project import Project
from .storage.tables import Change

T = TypeVar("T")
BLOCKS_AT_ONCE = 48


class Staged(Generic[T]):
    """`run` may be called on any thread. The project changes only in `apply`."""

    def __init__(self, project: Project, name: str, command: Callable[[Project], T]) -> None:
        self._project, self._name, self._command = project, name, command
        self._copy, self._basis, self._change = project.snapshot(), _basis_of(project), Change()

    def run(self) -> T:
        changes: list[Change] = []
        with self._copy as copy:
            with copy.transaction(self._name):
                result = self._command(copy)
            copy.listeners.append(changes.append)
            copy.undo()  # To revert that is to do the command, and spares the voxels that were changed meanwhile.
        self._change = changes[0]
        return result

    def apply(self) -> Iterator[float]:
        """As one step of the history. Yields the share that is done."""
        project, change, blocks = self._project, self._change, list(self._change.blocks.items())
        if _basis_of(project) != self._basis:
            raise InputError(f"Objects or classes were added meanwhile. Try again to {self._name}.")
        for first in range(0, len(blocks), BLOCKS_AT_ONCE):
            part = Change() if first else Change(documents=change.documents, objects=change.objects)
            part.blocks = dict(blocks[first : first + BLOCKS_AT_ONCE])
            with project.transaction(self._name, group=self):
                project._tables.revert(part)
            yield first / len(blocks)


def _basis_of(project: Project) -> object:
    return project.next_id, project.names().keys(), project.classes, project.label_sets
