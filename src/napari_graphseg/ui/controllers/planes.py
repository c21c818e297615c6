"""The crosshair that links the three planes, and which of them napari's canvas shows, the right way up."""

from contextlib import suppress
from typing import Any

import numpy as np
from psygnal import Signal

from ...errors import InputError
from ...grid import Array
from ...io.project import Change
from ..layers.axes import Role
from ..layers.geometry import image_to_viewer, viewer_to_image
from ..layers.navigation import places_of
from ..layers.orientation import Plane, first_plane, is_volume, planes_of, world_signs
from ..layers.slices import Viewport
from ..layers.source import Source
from ..tools import Tools
from ..workspace import Workspace
from .base import Controller

FILLED = 0.96  # The share of a side view that the whole image takes.


class PlanesController(Controller):
    """The crosshair is napari's `dims.point`, but moves within the main plane are kept here: napari would slice again.

    Attributes:
        source: the image, once its axes are known.
        planes: its three planes, or its only one.
        point: the crosshair in napari's world.
    """

    moved = Signal(bool)  # With whether the annotator moved the crosshair, or it only followed a prompt.
    turned = Signal()  # When the image or the main plane is another.

    def __init__(self, workspace: Workspace, tools: Tools) -> None:
        super().__init__(workspace)
        self._viewer, self._dims, self._camera = workspace.viewer, workspace.viewer.dims, workspace.viewer.scene.camera
        self.source: Source | None = None
        self.planes: list[Plane] = []
        self.point, self._sliders = np.array(self._dims.point), np.array(self._dims.point)
        self._order = self._dims.order
        self._usual_orientation: Any = None  # The camera's, while a medical image has it turned.
        self._marks: set[str] = set()
        self._is_turning = False
        self._connections.add(workspace.rearranged, self._on_rearranged)
        self._connections.add(workspace.edited, self._follow_marks)
        self._connections.add(tools.picked_at, self._follow)
        self._connections.add(self._dims.events.point, self._on_point)
        self._connections.add(self._dims.events.order, self._on_order, position="last")
        self._viewer.mouse_move_callbacks.append(self._on_hover)

    def close(self) -> None:
        super().close()
        self._viewer.mouse_move_callbacks.remove(self._on_hover)

    @property
    def has_sides(self) -> bool:
        source = self.source
        return source is not None and source.image in self._viewer.layers and is_volume(source)

    @property
    def main(self) -> Plane | None:
        """None while napari shows an axis that is not space."""
        shown = {axis - self._offset for axis in self._dims.order[-2:]}
        return next((plane for plane in self.planes if set(plane.axes) == shown), None)

    @property
    def sides(self) -> list[Plane]:
        return [plane for plane in self.planes if plane != self.main][-2:]

    @property
    def letters(self) -> str:
        """The patient's sides at the top, bottom, left and right of napari's canvas, however its camera is flipped."""
        if (plane := self.main) is None or not plane.letters or self._dims.ndisplay == 3:
            return ""
        flips = world_signs(self._source)
        down, right = (plane.signs[at] * flips[plane.axes[at]] * self._camera_signs[at] for at in (0, 1))
        return plane.letters[:2][::down] + plane.letters[2:][::right]

    @property
    def place(self) -> Array:
        """The voxel under the crosshair, in the image's data coordinates."""
        return self._snap(viewer_to_image(self.point, self._viewer, self._source.image))

    @property
    def slice_on_show(self) -> tuple[int, int]:
        """The spatial axis that napari's canvas cuts across, and the index along it on the annotated level."""
        if not self.has_sides or self._dims.ndisplay == 3 or (plane := self.main) is None or plane.normal is None:
            raise InputError("Show a slice of a volume in the 2D view first.")
        axis = list(self._source.axes(Role.SPACE)).index(plane.normal)
        return axis, round(self._source.in_space(self.place)[axis])

    def move(self, place: Array) -> None:
        """Put the crosshair at a place in the image's data coordinates. The frame and the channel stay."""
        self._put(place, self._source.axes(Role.SPACE))
        sliders, hidden = np.array(self._dims.point), list(self._dims.not_displayed)
        sliders[hidden] = self.point[hidden]
        self._dims.point = tuple(sliders)
        self._keep_in_view()
        self.moved.emit(True)

    def step(self, plane: Plane, slices: int) -> None:
        place = self.place
        place[plane.normal] += slices * self._source.coarseness[plane.normal]
        self.move(place)

    def return_to_sliders(self) -> None:
        self.point = np.array(self._dims.point)
        self.moved.emit(True)

    def make_main(self, plane: Plane) -> None:
        """Show it in napari's canvas, through the crosshair, magnified as the last one was."""
        magnification = self._magnification()
        self._turn(plane)
        if magnification > 1:
            self._camera.zoom *= magnification
            self._camera.center = tuple(self.point[list(self._dims.displayed)])

    def viewport(self, plane: Plane, size: tuple[int, int], focus: Array) -> Viewport:
        """The plane through the crosshair in true aspect: whole or, as the main view is magnified, around `focus`."""
        source, axes, centre = self._source, list(plane.axes), self.place
        steps = source.full_spacing[[source.axes(Role.SPACE).index(axis) for axis in axes]]
        shape = source.image.level_shapes[0][axes]
        zoom = steps * np.min(size / (shape * steps)) * FILLED * self._magnification()
        reach = np.minimum(size / zoom, shape) / 2
        centre[axes] = np.clip(focus[axes], reach - 0.5, shape - reach - 0.5)
        return Viewport(plane, tuple(centre.tolist()), tuple((zoom * plane.signs[:2]).tolist()), size)

    def on_canvas(self) -> Array:
        """The crosshair in pixels from the middle of napari's canvas, down and to the right."""
        offset = self.point[list(self._dims.order[-2:])] - self._camera.center[-2:]
        pixels: Array = offset * self._camera.zoom * self._camera_signs
        return pixels

    @property
    def _camera_signs(self) -> list[int]:
        return [1 if way in ("down", "right") else -1 for way in self._camera.orientation2d]

    @property
    def _source(self) -> Source:
        return self.source or self.workspace.source()

    @property
    def _offset(self) -> int:
        """From an axis of the image to the viewer's."""
        return 0 if self.source is None else int(self._dims.ndim - self.source.image.ndim)

    @property
    def _is_medical(self) -> bool:
        return any(plane.letters for plane in self.planes)

    def _snap(self, place: Array) -> Array:
        source = self._source
        voxel = np.rint(source.on_level(place)).clip(0, np.subtract(source.shape, 1))
        snapped: Array = (voxel + 0.5) * source.coarseness - 0.5
        return snapped

    def _put(self, place: Array, axes: list[int]) -> None:
        world = image_to_viewer(self._snap(place), self._viewer, self._source.image)
        self.point[np.add(axes, self._offset)] = world[axes]

    def _magnification(self) -> float:
        """Of the main view, against one that just holds the image."""
        if self._dims.ndisplay == 3 or self.main is None:
            return 1
        low, high = self._source.image.extent.world[:, list(self.main.axes)]
        return max(1, float(np.max((high - low) * self._camera.zoom / self._viewer.canvas.size)))

    def _keep_in_view(self) -> None:
        if self._dims.ndisplay == 2 and (np.abs(self.on_canvas()) > np.divide(self._viewer.canvas.size, 2)).any():
            self._camera.center = tuple(self.point[list(self._dims.displayed)])

    def _follow(self, place: Array) -> None:
        """As `move`, but the main view stays as it is."""
        if self.has_sides:
            shown = [axis for axis in self._source.axes(Role.SPACE) if axis + self._offset in self._dims.displayed]
            if shown:
                self._put(place, shown)
                self.moved.emit(False)

    def _follow_marks(self, change: Change | None) -> None:
        marks = {mark.uid: mark for own in self.workspace.prompts.marks.values() for mark in own}
        new, self._marks = [mark for uid, mark in marks.items() if uid not in self._marks], set(marks)
        if new and change is not None and self.has_sides:
            self._follow(places_of(self._source, new[-1].frame, new[-1].points.mean(axis=0)[None])[0])

    def _on_hover(self, _: object, event: Any) -> None:
        if "Shift" in event.modifiers and not event.is_dragging and self.has_sides and self._dims.ndisplay == 2:
            self.move(viewer_to_image(event.position, self._viewer, self._source.image))

    def _on_point(self, _: object) -> None:
        before, self._sliders = self._sliders, np.array(self._dims.point)
        shown = list(self._dims.displayed)
        is_slid = len(before) == len(self._sliders) and np.array_equal(before[shown], self._sliders[shown])
        kept, self.point = self.point, self._sliders.copy()
        if is_slid:
            self.point[shown] = kept[shown]
        self.moved.emit(True)

    def _on_rearranged(self) -> None:
        before, self.source = (self.source and self.source.image, self.planes), None
        with suppress(InputError):
            if (source := self.workspace.unchecked_source()) is not None:
                source.check()
                self.source = source
        self.planes = [] if self.source is None else planes_of(self.source)
        if len(self.point) != self._dims.ndim:
            self._on_point(None)
        if before != (self.source and self.source.image, self.planes):
            self._greet()
        self.turned.emit()

    def _greet(self) -> None:
        if not self._is_medical and self._usual_orientation is not None:
            self._camera.orientation, self._usual_orientation = self._usual_orientation, None
            self._dims.order = tuple(range(self._dims.ndim))
        if self.source is not None:
            middle = (self.source.image.level_shapes[0][: self.source.image.ndim] - 1) // 2
            self._follow(middle)
            if self._is_medical:
                if (plane := first_plane(self.source, self.planes)) != self.main:
                    self._put(middle, self.source.axes(Role.SPACE))
                self._turn(plane)

    def _on_order(self, _: object) -> None:
        if self._is_turning:
            return
        if len(self._order) == len(self._dims.order) == len(self.point) and self.workspace.image is not None:
            if self._is_medical and (plane := self._plane_after_roll() or self.main) is not None:
                self._turn(plane)
            elif self.has_sides:
                self._dims.point = tuple(self.point)
        self._order = self._dims.order
        self.turned.emit()

    def _plane_after_roll(self) -> Plane | None:
        """Once planes are turned upright, napari's roll would never come back to the first."""
        order = np.array(self._order)
        shown = set(order[-2:] - self._offset)
        rolls = np.logical_and(self._dims.rollable, np.greater(self._dims.nsteps, 1))[order]
        order[rolls] = np.roll(order[rolls], 1)
        before = [at for at, plane in enumerate(self.planes) if set(plane.axes) == shown]
        return self.planes[before[0] - 1] if before and tuple(order) == self._dims.order else None

    def _turn(self, plane: Plane) -> None:
        axes = [axis for axis in (plane.normal, *plane.axes) if axis is not None]
        last, point = [axis + self._offset for axis in axes], tuple(self.point)
        self._is_turning = True
        try:
            self._dims.order = self._order = (*(axis for axis in range(self._dims.ndim) if axis not in last), *last)
        finally:
            self._is_turning = False
        self._dims.point = point
        if plane.letters:
            flips = world_signs(self._source)
            down, right = (sign * flips[axis] > 0 for sign, axis in zip(plane.signs, plane.axes, strict=False))
            away = plane.normal is None or plane.signs[2] * flips[plane.normal] > 0
            self._usual_orientation = self._usual_orientation or self._camera.orientation
            self._camera.orientation = (
                "away" if away else "towards",
                "down" if down else "up",
                "right" if right else "left",
            )
        self.turned.emit()
