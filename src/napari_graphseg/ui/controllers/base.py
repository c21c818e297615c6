"""What all controllers share."""

from dataclasses import replace

from psygnal import Signal

from ...errors import InputError
from ..connections import Connections
from ..status import Status
from ..workspace import Workspace


class Controller:
    """Its actions raise `InputError`. `Workspace.do` runs one in its turn, and shows that."""

    changed = Signal(Status)

    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.status = workspace, Status()
        self._connections = Connections()

    def close(self) -> None:
        self._connections.close()

    def tell(self, message: str) -> None:
        self._set(replace(self.status, message=message, is_problem=False))

    def complain(self, error: InputError) -> None:
        self._set(replace(self.status, message=str(error), is_problem=True))

    def _report(self, error: Exception) -> None:
        """Say why the worker's job has ended early."""
        if isinstance(error, InputError):
            self._set(Status(str(error), is_problem=True))
        else:
            self._set(Status(f"That failed, and the accepted objects are kept: {error!r}", is_problem=True))
            raise error  # napari shows the traceback.

    def _set(self, status: Status) -> None:
        self.status = status
        self.changed.emit(status)
