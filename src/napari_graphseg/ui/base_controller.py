"""What the controllers of all four widgets share."""

from collections.abc import Callable

from napari.components import ViewerModel
from psygnal import Signal

from ..errors import InputError
from .connections import Connections
from .keeping.keeper import Keeper
from .status import Status
from .worker import Post
from .workspace import Workspace


class Controller:
    """A subclass joins the workspace, and then calls `_start`. `post` hands calls to the main thread."""

    changed = Signal(Status)

    def __init__(self, viewer: ViewerModel, post: Post) -> None:
        self.workspace = Workspace.of(viewer, post)
        self.keeper, self.status = Keeper.of(self.workspace), Status()
        self._connections = Connections()

    def attempt(self, action: Callable[[], object]) -> None:
        try:
            action()
        except InputError as error:
            self.complain(error)

    def complain(self, error: InputError) -> None:
        self._set(Status(str(error), is_problem=True))

    def _start(self) -> None:
        workspace = self.workspace
        self._connections.add(workspace.opened, self._prepare)
        if workspace.image is None:
            workspace.choose_image(workspace.likely_image())
        elif workspace.is_open:
            self._prepare()

    def _prepare(self) -> None:
        """Make the layers that a newly chosen image needs."""
        raise NotImplementedError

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
