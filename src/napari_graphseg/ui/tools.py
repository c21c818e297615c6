"""What the mouse does: each tool is a layer of the plugin in one of napari's modes."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from psygnal import Signal

from ..errors import InputError
from ..grid import Array
from ..io.project import Frame, Mask
from ..io.project.interactive import prompt_kinds as kinds
from ..io.project.interactive.prompt_kinds import BOX, KIND_OF, KINDS, OPPOSITES, SEGMENT, TRACE, Tool
from ..io.prompts.shapes import rasterise
from .connections import Connections
from .layers.geometry import layer_to_image, viewer_to_image
from .layers.own_layers import OUTLINE, Use, layer_for, made_for
from .layers.picking import middle_of_first_run, most_visible, ray_through, rays_around, sample
from .status import CUT_KEY, PRUNE_KEY
from .sync.watchers import ClicksWatcher, Item
from .workspace import Workspace

DRAG_PIXELS = 5  # napari's Points layer tells a click from a drag at the same distance.
RIGHT_BUTTON = 2
AIM_PIXELS = 5  # How far from a thin filament a click in the 3D view may be.
MISSED = "That click missed the image. Click on the object."

CUT = Tool("Cut", "Draw a line across an accepted object, to part it there.", "add_path", CUT_KEY)
# A click with one of these points at an accepted tree, and a drag moves the view.
CHOOSE_BRANCH = Tool("Choose a branch", "Click a branch, to see its measurements under Branches.", "pan_zoom")
PRUNE = Tool("Prune", "Click a branch, to remove it and all beyond it.", "pan_zoom", PRUNE_KEY)
SHORTEN = Tool("Shorten", "Click where a branch should end, to remove all beyond.", "pan_zoom")
CUT_TREE = Tool("Cut a tree", "Click a tree, to make what lies beyond a tree of its own.", "pan_zoom")
JOIN = Tool("Join", "Click the tree that keeps its root, and then the one to hang on it there.", "pan_zoom")
REROOT = Tool("Re-root", "Click where a tree's root should be.", "pan_zoom")
REROUTE = Tool("Reroute", "Click the two ends of the wrong stretch, and then the true path.", "pan_zoom")
NEURITES = {
    Tool("Set soma", "Click the soma.", "pan_zoom"): "soma",
    Tool("Set axon", "Click a branch, to make it and all beyond it axon.", "pan_zoom"): "axon",
    Tool("Set dendrite", "Click a branch, to make it and all beyond it dendrite.", "pan_zoom"): "dendrite",
}
TREE_TOOLS = (CHOOSE_BRANCH, PRUNE, SHORTEN, CUT_TREE, JOIN, REROOT, REROUTE, *NEURITES)
FIRST_TOOLS = {SEGMENT: BOX, TRACE: kinds.TRACE_CLICK}


def _layer_of(tool: Tool) -> Use:
    return Use.BOXES if tool is CUT else Use.CLICKS if tool in TREE_TOOLS else layer_for(KIND_OF[tool])


def _says_background(kind: kinds.PromptKind, is_right: bool) -> bool:
    return not kind.is_thin and (is_right or not kind.value)


def _discard(_: Item) -> None:
    """For what napari draws in answer to a click that was dealt with already."""


class Tools:
    """Chooses the tools, and turns clicks that napari would misplace into clicks on the image."""

    changed = Signal()
    picked = Signal(int, bool)  # A click on an accepted object, and whether it is to be added to the selection.
    picked_at = Signal(object)  # Where that was, in the image's data coordinates.
    pointed = Signal(object, object)  # One of `TREE_TOOLS`, and where it was clicked, likewise.
    windowed = Signal(float, float)  # A drag that adjusts the contrast, in pixels to the right and down.
    cut = Signal(tuple, object)  # The frame of a line that was drawn to cut, and its vertices.

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._viewer = workspace, workspace.viewer
        self._chosen: Tool | None = None
        self.clicks_flip = True  # Whether the box tool's click inside the preview says background.
        # Is offered the box tool's clicks beside the preview first, and tells whether it has used one.
        self.takes_click: Callable[[Array], bool] = lambda _: False
        self._connections = Connections()
        self._connections.add(self._viewer.layers.selection.events.active, self._on_active)
        self._connections.add(self._viewer.dims.events.ndisplay, self._on_ndisplay, position="last")
        self._connections.add(workspace.made, self._on_made)
        self._connections.add(workspace.prepared, self._on_prepared)
        self._viewer.mouse_drag_callbacks.append(self._on_mouse)

    def close(self) -> None:
        self._connections.close()
        self._viewer.mouse_drag_callbacks.remove(self._on_mouse)

    @property
    def current(self) -> Tool | None:
        """The tool that the active layer and its mode amount to, however they were chosen."""
        layer = self._viewer.layers.selection.active
        use = self._workspace.uses.get(layer)
        if use == Use.BOXES and self._viewer.dims.ndisplay == 3:
            return BOX
        own = KINDS[use].tools if use in KINDS else ()
        chosen = [self._chosen] if self._chosen and use and made_for(layer) is _layer_of(self._chosen) else []
        for tool in (*chosen, *own, *([kinds.OBJECT_CLICK] if use == Use.CLICKS else [])):
            if layer.mode == tool.mode and (tool.paint is None or layer.selected_label == tool.paint):
                return tool
        return None

    @property
    def _clicking(self) -> Tool | None:
        """The tool that a click is made with. That of the first tool need not wait for its layer to be made."""
        workspace, layer = self._workspace, self._viewer.layers.selection.active
        is_early = workspace.shown is not None and not workspace.is_prepared
        if self.current is None and is_early and (layer is None or layer.mode == "pan_zoom"):
            return FIRST_TOOLS[workspace.task]
        return self.current

    @property
    def draws(self) -> bool:
        """Whether a drag with the tool in hand makes a shape or a stroke."""
        return (tool := self.current) is not None and _layer_of(tool) is not Use.CLICKS

    def choose(self, tool: Tool) -> None:
        workspace, self._chosen = self._workspace, tool
        if tool is not CUT:
            workspace.do(lambda: workspace.choose_task(TRACE if tool in TREE_TOOLS else KIND_OF[tool].task))
        try:
            workspace.source()
            if workspace.is_prepared or _layer_of(tool) is not Use.BOXES:  # Or it would freeze; it comes by itself.
                layer = workspace.layer(_layer_of(tool))
                if not layer.visible:
                    layer.visible = True
                self._viewer.layers.selection.active = layer
                layer.mode = tool.mode
                if tool.paint is not None:
                    layer.selected_label = tool.paint
                self._arm(tool)
        except InputError as error:
            if workspace.image is not None:
                workspace.refused.emit(error)
        self.changed.emit()

    def switch(self) -> None:
        """From object to background, or from tracing to mending, and back."""
        first = kinds.TRACE_CLICK if self._workspace.task == TRACE else kinds.OBJECT_CLICK
        self.choose(first if self.current is None else OPPOSITES.get(self.current, first))

    def click(self, place: Array, kind: kinds.PromptKind) -> None:
        """Put a click of this kind at a place in the image's data coordinates."""
        layer = self._workspace.layer(Use.CLICKS)
        self._workspace.prompts.watchers[layer].draw([Item(kind.name, "click", np.array([place], float))])

    def click_at(self, place: Array, is_right: bool = False, adds: bool = False) -> None:
        """What a click with the tool in hand does, at a place in the image's data coordinates."""
        workspace, tool = self._workspace, self._clicking
        if tool is None or tool is CUT:
            return
        if not workspace.source().contains(place[None])[0]:
            raise InputError(MISSED)
        if tool in TREE_TOOLS:
            self.pointed.emit(tool, place)
            return
        kind, is_box = KIND_OF[tool], KIND_OF[tool].layer == "shapes"
        if is_box and not self._in_preview(place[None])[0] and self.takes_click(place):
            return
        is_first = is_box and not is_right and not workspace.prompts.marks[SEGMENT]
        if is_first and (id := self.object_at(place)) and (adds or workspace.project.set_of(id) == workspace.label_set):
            self.picked_at.emit(place)
            self.picked.emit(id, adds)
        elif _says_background(kind, is_right):
            self.click(place, kinds.BACKGROUND_CLICKS)
        elif is_box:
            is_inside = self.clicks_flip and not workspace.prompts.is_held and self._in_preview(place[None])[0]
            self.click(place, kinds.BACKGROUND_CLICKS if is_inside else kinds.OBJECT_CLICKS)
        elif tool.paint is not None:
            self._paint(np.array([place, place]), tool.paint)
        else:
            self.click(place, kinds.MEND_CLICKS if is_right and kind is kinds.TRACE_CLICKS else kind)

    def drag_through(self, places: Array, axes: tuple[int, int]) -> Array:
        """What a drag with the tool in hand does, in the plane of these axes. Returns the points of what it drew."""
        workspace, tool = self._workspace, self.current
        if tool is CUT:
            source = workspace.source()
            self.cut.emit(tuple(source.frames_of(places[0]).tolist()), source.in_space(places))
        elif tool is not None and tool.paint is not None:
            self._paint(places, tool.paint)
        else:
            # A vertex beyond the image would lengthen napari's sliders, and shift their steps off the slices.
            last_voxel = workspace.source().image.level_shapes[0][list(axes)] - 1
            places[:, axes] = places[:, axes].clip(0, last_voxel)
            if tool is BOX:
                first, last, across = places[0], places[-1], np.arange(places.shape[1]) == axes[1]
                places = np.array([first, np.where(across, last, first), last, np.where(across, first, last)])
            shape = Item(kinds.BOXES.name, "rectangle" if tool is BOX else "polygon", places)
            workspace.prompts.watchers[workspace.layer(Use.BOXES)].draw([shape])
        return places

    def filament_at(self, position: Array, direction: Array | None) -> Array:
        """Where a click of a trace would land, in the image's data coordinates."""
        return self._pick(position, direction if self._viewer.dims.ndisplay == 3 else None, False, True)

    def object_at(self, place: Array) -> int | None:
        """The accepted object at a place in the image's data coordinates, in the highest set that has one there."""
        source, project = self._workspace.source(), self._workspace.project
        if not source.contains(place[None])[0]:
            return None
        frame, voxel = tuple(source.frames_of(place).tolist()), Mask.of_voxels(np.rint(source.in_space(place))[None])
        sets = reversed(range(len(project.label_sets)))
        return next(filter(None, (project.covering(frame, voxel, label_set) for label_set in sets)), None)

    def _paint(self, places: Array, label: int) -> None:
        """A stroke one voxel wide."""
        source = self._workspace.source()
        voxels = rasterise("path", source.on_level(places), source.shape).astype(int)
        watcher = self._workspace.prompts.watchers[self._workspace.layer(Use.STROKES)]
        watcher.draw([Item(watcher.use, "stroke", np.unique(voxels, axis=0), label)])
        watcher.sync()

    def _arm(self, tool: Tool | None) -> None:
        watcher = self._workspace.prompts.watchers.get(self._viewer.layers.selection.active)
        if isinstance(watcher, ClicksWatcher) and tool in KIND_OF:
            watcher.arm(KIND_OF[tool].name)
        elif watcher is not None and tool is CUT:
            watcher.intercept = self._on_cut

    def _on_cut(self, line: Item) -> None:
        source = self._workspace.source()
        places = layer_to_image(line.data, self._workspace.layer(Use.BOXES), self._viewer, source.image)
        frame: Frame = tuple(source.frames_of(places[0]).tolist())
        self.cut.emit(frame, source.in_space(places))

    def _on_prepared(self) -> None:
        first = FIRST_TOOLS[self._workspace.task]
        is_kept = self._chosen in KIND_OF and self._chosen and KIND_OF[self._chosen].task == self._workspace.task
        self.choose(self.current or (self._chosen if is_kept and self._chosen else first))

    def _on_active(self, _: object) -> None:
        self.changed.emit()

    def _on_made(self, layer: Any) -> None:
        self._connections.add(layer.events.mode, self._on_active)

    def _on_ndisplay(self, _: object) -> None:
        # The 3D view takes a Shapes layer out of its drawing mode.
        if self._viewer.layers.selection.active is self._workspace.find(Use.BOXES) is not None:
            self.choose(BOX)
        self.changed.emit()

    def _on_mouse(self, _: object, event: Any) -> Iterator[None]:
        layer = self._viewer.layers.selection.active
        if "Control" in event.modifiers and (self.current is not None or layer is None or layer.mode == "pan_zoom"):
            yield from self._drag_window(event)
            return
        for watcher in self._workspace.prompts.watchers.values():
            watcher.intercept = None
        self._arm(self.current)
        start, button, dragged = np.array(event.pos), event.button, False
        position, direction, adds = event.position, event.view_direction, "Shift" in event.modifiers
        yield
        while event.type == "mouse_move":
            dragged |= bool(np.linalg.norm(event.pos - start) >= DRAG_PIXELS)
            yield
        if not dragged:
            try:
                self._on_click(np.array(position), direction, button == RIGHT_BUTTON, adds)
            except InputError as error:
                self._workspace.refused.emit(error)

    def _drag_window(self, event: Any) -> Iterator[None]:
        """The tool is put down meanwhile, as napari hands every drag to the active layer too."""
        layer, last = self._viewer.layers.selection.active, np.array(event.pos)
        if layer is not None:
            mode, layer.mode = layer.mode, "pan_zoom"
        try:
            yield
            while event.type == "mouse_move":
                self.windowed.emit(*(event.pos - last).tolist())
                last = np.array(event.pos)
                yield
        finally:
            if layer is not None:
                layer.mode = mode

    def _on_click(self, position: Array, direction: Array | None, is_right: bool, adds: bool) -> None:
        """Runs just before the active layer handles the same click."""
        workspace, tool, layer = self._workspace, self._clicking, self._viewer.layers.selection.active
        if tool is None or tool is CUT:
            return
        if tool in TREE_TOOLS:
            self.click_at(self.filament_at(position, direction))
            return
        kind, in_3d = KIND_OF[tool], self._viewer.dims.ndisplay == 3
        if self.current is None:  # No layer will handle it.
            place = self._pick(position, direction if in_3d else None, _says_background(kind, is_right), kind.is_thin)
            self.click_at(place, is_right, adds)
            return
        flips = tool is BOX and layer is workspace.find(Use.BOXES)
        mends = is_right and kind is kinds.TRACE_CLICKS
        if not (flips or mends or (in_3d and kind.layer == "points")):
            return
        drawn_on = workspace.prompts.watchers[layer]
        # Making the clicks' layer would end napari's rectangle early.
        drawn_on.intercept = _discard if flips and not in_3d else None
        try:
            place = self._pick(position, direction if in_3d else None, _says_background(kind, is_right), kind.is_thin)
            self.click_at(place, is_right, adds)
        finally:
            if not flips:
                drawn_on.intercept = _discard

    def _pick(self, position: Array, direction: Array | None, is_background: bool, is_thin: bool) -> Array:
        source = self._workspace.source()
        image = source.image
        place = viewer_to_image(position, self._viewer, image)
        if direction is None:
            return place
        heading = viewer_to_image(position + direction, self._viewer, image) - place
        if not len(ray := ray_through(place, heading, image.level_shapes[0][: image.ndim])):
            raise InputError(MISSED)
        if is_thin:
            sideways = [viewer_to_image(position + step, self._viewer, image) - place for step in self._aim(direction)]
            rays = rays_around(place, heading, np.array(sideways), image.level_shapes[0][: image.ndim])
            return np.rint(most_visible(source.used, rays))
        hit = self._in_preview(ray)
        return np.rint(
            middle_of_first_run(ray, hit) if is_background and hit.any() else most_visible(source.used, [(ray, 1)])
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
        return ~np.isin(sample(preview.data, self._workspace.source().on_level(places)), (0, OUTLINE))
