"""The route that a click would add, shown as the mouse moves."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from psygnal import Signal

from ...errors import InputError
from ...grid import Array
from ...io.project import Frame
from ...io.project.interactive.prompt_kinds import TRACE_CLICK
from ...monitor import Monitor
from ..layers.figures import LIVE, Figure, path_figure
from ..tools import Tools
from ..worker import Worker
from ..workspace import Workspace

Step = Callable[[tuple[int, ...], Monitor], Array | None]  # A little work on the route to a voxel: None until done.


class LiveRoute:
    """Has a thread of its own, so that it neither waits for a bound to tighten nor queues before a click."""

    changed = Signal()

    def __init__(self, workspace: Workspace, tools: Tools) -> None:
        self._workspace, self._tools = workspace, tools
        self.worker = Worker(workspace.post, lambda _: None, self._on_error)
        self.figure: Figure | None = None
        self._search: tuple[Frame, Step] | None = None
        self._goal: tuple[int, ...] | None = None
        workspace.viewer.mouse_move_callbacks.append(self._on_hover)
        tools.changed.connect(self.drop)

    def close(self) -> None:
        self._tools.changed.disconnect(self.drop)
        self._workspace.viewer.mouse_move_callbacks.remove(self._on_hover)
        self.worker.close()
        self._search = None

    def follow(self, search: tuple[Frame, Step] | None) -> None:
        """Routes come from this search, or with None, there are none."""
        self._search = search
        self.drop()

    def drop(self) -> None:
        self.worker.cancel()
        self._goal = None
        self._show(None)

    def aim_at(self, place: Array) -> None:
        """`place` is in the image's data coordinates. The search for an earlier one ends."""
        source = self._workspace.source()
        if self._search is None or tuple(source.frames_of(place).tolist()) != self._search[0]:
            self.drop()
            return
        (frame, step), goal = self._search, tuple(np.rint(source.in_space(place)).astype(int).tolist())

        def work(monitor: Monitor) -> Figure | None:
            while (route := step(goal, monitor)) is None:
                monitor.check()
            return path_figure(LIVE, frame, route) if len(route) else None

        if goal != self._goal:
            self._goal = goal
            self.worker.submit(work, self._show)

    def _on_hover(self, _: object, event: Any) -> None:
        if self._search is not None and self._tools.current is TRACE_CLICK and not event.is_dragging:
            with suppress(InputError):  # The ray misses the volume.
                self.aim_at(self._tools.filament_at(np.array(event.position), event.view_direction))
                return
        self.drop()

    def _show(self, figure: Figure | None) -> None:
        if figure is not self.figure:
            self.figure = figure
            self.changed.emit()

    def _on_error(self, error: Exception) -> None:
        """A click there would say what is wrong with the image."""
        self.follow(None)
        if not isinstance(error, InputError):
            raise error
