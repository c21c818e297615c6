"""The display window: presets and drags, kept in the project and carried on to the next case."""

from collections.abc import Hashable
from contextlib import suppress
from typing import Any

import numpy as np
from napari.layers import Image
from psygnal import Signal

from ...errors import InputError
from ...grid import Array
from ...io.project import Change
from ..connections import Connections
from ..layers.contrast import HOUNSFIELD_RANGE, Limits, auto_window, display_for, dragged, is_ct, preset
from ..layers.orientation import medical_file
from ..layers.placing import FILE
from ..layers.source import level_data
from ..tools import Tools
from ..workspace import Workspace
from .base import Controller

NOTE = "display windows"  # The project's note, with a window for each of the image's layers.
SEEN = "graphseg_windowed"  # The key in a layer's metadata that says that its window is the annotator's from now on.


class ContrastController(Controller):
    """A CT's window goes on to the next CT as it is. Other values have no fixed scale, so their window goes on to the
    next file of that kind as shares of its automatic window.

    Attributes:
        is_ct: whether the image is in Hounsfield units.
    """

    adjusted = Signal()

    def __init__(self, workspace: Workspace, tools: Tools) -> None:
        super().__init__(workspace)
        self.is_ct = False
        self._layers: tuple[Image, ...] = ()
        self._carried: dict[Hashable, Array] = {}
        self._adjusted: set[Image] = set()
        self._is_kept = True
        self._layer_connections = Connections()
        self._connections.add(workspace.changed, self._greet)
        self._connections.add(workspace.leaving, self._leave)
        self._connections.add(workspace.edited, self._on_edited)
        self._connections.add(tools.windowed, self.drag)

    def close(self) -> None:
        super().close()
        self._leave()

    @property
    def layers(self) -> list[Image]:
        """Those that are adjusted: the channel that is selected in napari, or else those that can be seen."""
        shown = [layer for layer in self._layers if layer.visible and not layer.rgb]
        active = self.workspace.viewer.layers.selection.active
        return [active] if active in shown else shown

    @property
    def caption(self) -> str:
        """The width and level of a medical image's window."""
        if not (layers := self.layers) or not (self.is_ct or medical_file(self.workspace.source_of(self._layers[0]))):
            return ""
        low, high = layers[-1].contrast_limits
        digits = 0 if high - low >= 20 else 3
        return f"W {high - low:.{digits}f}  L {(low + high) / 2:.{digits}f}"

    def choose_preset(self, name: str) -> None:
        for layer in self.layers:
            layer.contrast_limits = preset(name)

    def choose_auto(self) -> None:
        for layer in self.layers:
            layer.contrast_limits = auto_window(level_data(layer, -1))

    def reset(self) -> None:
        """To the window in which the file opens."""
        for layer in self.layers:
            file, data = layer.metadata.get(FILE), level_data(layer, -1)
            opening = {} if file is None else display_for(file, data)
            layer.contrast_limits = opening.get("contrast_limits") or auto_window(data)

    def drag(self, right: float, down: float) -> None:
        """By so many pixels of the screen."""
        for layer in self.layers:
            low, high = dragged(layer.contrast_limits, right, down)
            if np.float32(low) < np.float32(high):
                layer.contrast_limits = low, high

    def _greet(self) -> None:
        shown = self.workspace.shown
        if shown is None or shown.source.layers == self._layers:
            return
        self._layer_connections.close()
        self._layers, image = shown.source.layers, shown.source.image
        self.is_ct = not image.rgb and is_ct(image.metadata.get(FILE), level_data(image, -1))
        noted = shown.project.note(NOTE) or ()
        for number, layer in enumerate(self._layers):
            if not layer.metadata.get(SEEN):
                layer.metadata[SEEN] = True
                if len(noted) == len(self._layers):
                    layer.contrast_limits = noted[number]
                elif (carried := self._carried.get(self._kind(number))) is not None:
                    low, high = self._scale(layer)
                    layer.contrast_limits, self._is_kept = (low + carried * (high - low)).tolist(), False
                if self.is_ct:  # So that napari's slider reaches every tissue.
                    ends = (*HOUNSFIELD_RANGE, *layer.contrast_limits_range)
                    layer.contrast_limits_range = min(ends), max(ends)
            self._layer_connections.add(layer.events.contrast_limits, self._on_adjusted)
        self.adjusted.emit()

    def _kind(self, number: int) -> Hashable | None:
        """What a layer of the next case must share for this one's window to suit it. None if it is no file's."""
        layer = self._layers[number]
        if (file := layer.metadata.get(FILE)) is None or layer.rgb:
            return None
        return ("CT", number) if self.is_ct else (file.modality, file.is_medical, layer.ndim, len(self._layers), number)

    def _scale(self, layer: Image) -> Limits:
        return (0, 1) if self.is_ct else auto_window(level_data(layer, -1))

    def _on_adjusted(self, event: Any) -> None:
        self._adjusted.add(event.source)
        self._is_kept = False
        self.adjusted.emit()

    def _on_edited(self, change: Change | None) -> None:
        if change is not None and change.ids and not self._is_kept:
            self.workspace.post(self._keep)

    def _keep(self) -> None:
        """With the next object or on leaving, so that a drag writes nothing."""
        if not self._is_kept and self._layers and (shown := self.workspace.shown) is not None:
            self._is_kept = True
            with suppress(InputError):
                shown.project.set_note(NOTE, [list(map(float, layer.contrast_limits)) for layer in self._layers])

    def _leave(self) -> None:
        self._keep()
        for number, layer in enumerate(self._layers):
            if layer in self._adjusted and (kind := self._kind(number)) is not None:
                low, high = self._scale(layer)
                self._carried[kind] = np.subtract(layer.contrast_limits, low) / (high - low)
        self._layer_connections.close()
        self._layers, self._adjusted, self.is_ct, self._is_kept = (), set(), False, True
        self.adjusted.emit()
