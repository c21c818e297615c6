"""What the mouse does: each tool is a layer of the plugin in one of napari's modes."""

from collections.abc import Callable, Iterator
from enum import Enum
from typing import Any, NamedTuple

import numpy as np
from psygnal import Signal

from ...errors import InputError
from ...grid import Array
from .. import rehearsals, warmup
from ..connections import Connections
from ..layers.geometry import image_to_layer, viewer_to_image
from ..layers.own_layers import TASK_OF, Task, Use
from ..layers.picking import middle_of_first_run, most_visible, ray_through, rays_around, sample
from ..workspace import Workspace
from .watchers import Item

DRAG_PIXELS = 5  # napari's Points layer tells a click from a drag at the same distance.
RIGHT_BUTTON = 2
AIM_PIXELS = 5  # How far from a thin filament a click in the 3D view may be.


class Grip(NamedTuple):
    use: Use
    mode: str
    paint: int | None = None


class Tool(Enum):
    BOX = Grip(Use.BOXES, "add_rectangle")
    LASSO = Grip(Use.BOXES, "add_polygon_lasso")
    OBJECT_CLICK = Grip(Use.OBJECT_CLICKS, "add")
    BACKGROUND_CLICK = Grip(Use.BACKGROUND_CLICKS, "add")
    OBJECT_BRUSH = Grip(Use.STROKES, "paint", 1)
    BACKGROUND_BRUSH = Grip(Use.STROKES, "paint", 2)
    CONNECT = Grip(Use.CONNECT_CLICKS, "add")
    STAR = Grip(Use.STAR_CLICKS, "add")
    TRACE = Grip(Use.TRACE_CLICKS, "add")
    MEND = Grip(Use.MEND_CLICKS, "add")


_OPPOSITES: dict[Tool | None, Tool] = {
    Tool.OBJECT_CLICK: Tool.BACKGROUND_CLICK,
    Tool.OBJECT_BRUSH: Tool.BACKGROUND_BRUSH,
    Tool.BACKGROUND_BRUSH: Tool.OBJECT_BRUSH,
    Tool.TRACE: Tool.MEND,
}
_THIN = (Tool.CONNECT, Tool.TRACE, Tool.MEND)  # The tools that are aimed at filaments.


class Tools:
    """Chooses one task's tools, and turns clicks that napari would misplace into clicks on the image."""

    changed = Signal()

    def __init__(self, workspace: Workspace, task: Task, complain: Callable[[InputError], object]) -> None:
        self._task, self._complain, self._log = task, complain, workspace.logs[task]
        self._workspace, self._viewer = workspace, workspace.viewer
        self.clicks_flip = True  # Whether the box tool's click inside the preview says background.
        self.is_pressed = False
        self._connections = Connections()
        self._connections.add(self._viewer.layers.selection.events.active, self._announce)
        self._connections.add(self._viewer.dims.events.ndisplay, self._on_ndisplay, position="last")
        self._connections.add(workspace.made, self._on_made)
        self._viewer.mouse_drag_callbacks.append(self._on_mouse)

    def close(self) -> None:
        self._connections.close()
        self._viewer.mouse_drag_callbacks.remove(self._on_mouse)

    @property
    def current(self) -> Tool | None:
        """The tool that the active layer and its mode amount to, however they were chosen."""
        layer = self._viewer.layers.selection.active
        use = self._workspace.uses.get(layer)
        if TASK_OF.get(use) is not self._task:
            return None
        if use is Use.BOXES and self._viewer.dims.ndisplay == 3:
            return Tool.BOX
        for tool in Tool:
            grip = tool.value
            if (
                use is grip.use
                and layer.mode == grip.mode
                and (grip.paint is None or layer.selected_label == grip.paint)
            ):
                return tool
        return None

    def choose(self, tool: Tool) -> None:
        if tool.value.use is Use.BOXES and not warmup.stage(rehearsals.draw).done():
            self.changed.emit()  # Making the layer now would freeze the window; it comes by itself.
            return
        try:
            layer = self._workspace.layer(tool.value.use)
        except InputError as error:
            self._complain(error)
        else:
            if not layer.visible:
                layer.visible = True
            self._viewer.layers.selection.active = layer
            layer.mode = tool.value.mode
            if tool.value.paint is not None:
                layer.selected_label = tool.value.paint
        self.changed.emit()

    def switch(self) -> None:
        """From object to background, or from tracing to mending, and back."""
        self.choose(_OPPOSITES.get(self.current, Tool.TRACE if self._task is Task.TRACE else Tool.OBJECT_CLICK))

    def _announce(self, _: object) -> None:
        self.changed.emit()

    def _on_made(self, layer: Any) -> None:
        self._connections.add(layer.events.mode, self._announce)

    def _on_ndisplay(self, _: object) -> None:
        # The 3D view takes a Shapes layer out of its drawing mode.
        active = self._viewer.layers.selection.active
        if self._task is Task.SEGMENT and active is self._workspace.find(Use.BOXES) is not None:
            self.choose(Tool.BOX)
        self.changed.emit()

    def _on_mouse(self, _: object, event: Any) -> Iterator[None]:
        for watcher in self._log.watchers.values():
            watcher.discard_next = False
        start, button, dragged = np.array(event.pos), event.button, False
        position, direction = event.position, event.view_direction
        self.is_pressed = True
        yield
        while event.type == "mouse_move":
            dragged |= bool(np.linalg.norm(event.pos - start) >= DRAG_PIXELS)
            yield
        self.is_pressed = False
        if not dragged:
            try:
                self._on_click(np.array(position), direction, button == RIGHT_BUTTON)
            except InputError as error:
                self._complain(error)

    def _on_click(self, position: Array, direction: Array | None, is_right: bool) -> None:
        """Runs just before the active layer handles the same click."""
        workspace, tool, layer = self._workspace, self.current, self._viewer.layers.selection.active
        in_3d = self._viewer.dims.ndisplay == 3
        flips = tool is Tool.BOX and layer is workspace.find(Use.BOXES)
        clicks = tool in (Tool.OBJECT_CLICK, Tool.BACKGROUND_CLICK, Tool.STAR, *_THIN)
        mends = is_right and tool is Tool.TRACE
        if not (flips or mends or (in_3d and clicks)):
            return
        drawn_on = self._log.watchers[layer.unique_id]
        drawn_on.discard_next = flips and not in_3d  # Making the clicks' layer would end napari's rectangle early.
        try:
            is_background = tool not in _THIN and (is_right or tool is Tool.BACKGROUND_CLICK)
            place = self._pick(position, direction if in_3d else None, is_background, tool in _THIN)
            if flips or (is_right and tool not in _THIN):
                is_background = is_background or (self.clicks_flip and self._in_preview(place[None])[0])
                target = workspace.layer(Use.BACKGROUND_CLICKS if is_background else Use.OBJECT_CLICKS)
            else:
                target = workspace.layer(Use.MEND_CLICKS) if mends else layer
            watcher = self._log.watchers[target.unique_id]
            watcher.draw(Item("click", watcher.label, image_to_layer(place, workspace.image, self._viewer, target)))
            target.selected_data = set()
        finally:
            drawn_on.discard_next |= not flips

    def _pick(self, position: Array, direction: Array | None, is_background: bool, is_thin: bool) -> Array:
        source = self._workspace.source()
        image = source.image
        place = viewer_to_image(position, self._viewer, image)
        if direction is None:
            ray = place[None][source.contains(place[None])]
        else:
            heading = viewer_to_image(position + direction, self._viewer, image) - place
            ray = ray_through(place, heading, image.level_shapes[0][: image.ndim])
        if not len(ray):
            raise InputError("That click missed the image. Click on the object.")
        if direction is None:
            return place
        if is_thin:
            sideways = [viewer_to_image(position + step, self._viewer, image) - place for step in self._aim(direction)]
            rays = rays_around(place, heading, np.array(sideways), image.level_shapes[0][: image.ndim])
            return np.rint(most_visible(source.layers, rays))
        hit = self._in_preview(ray)
        return np.rint(
            middle_of_first_run(ray, hit) if is_background and hit.any() else most_visible(source.layers, [(ray, 1)])
        )

    def _aim(self, direction: Array) -> Array:
        """Two steps in the world, across the line of sight and each other, that span `AIM_PIXELS` on the screen."""
        shown = list(self._viewer.dims.displayed)
        steps = np.zeros((2, len(direction)))
        steps[:, shown] = np.linalg.svd([np.asarray(direction)[shown]])[2][1:]
        aim: Array = steps * AIM_PIXELS / self._viewer.scene.camera.zoom
        return aim

    def _in_preview(self, places: Array) -> Array:
        preview = self._workspace.find(Use.PREVIEW)
        if preview is None:
            return np.zeros(len(places), bool)
        shown: Array = sample(preview.data, self._workspace.source().on_level(places)) != 0
        return shown
