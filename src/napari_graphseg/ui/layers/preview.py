"""The object that is being worked on, and the outline of those that are selected."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from napari.layers import Labels

from ...grid import Array, Region, extent
from .canvases import voxels_painted
from .own_layers import OUTLINE

Indices = tuple[Array, ...]


class Preview:
    """Shows one mask at a time in `layer`, touching only the voxels that were or become part of it."""

    def __init__(self, layer: Labels) -> None:
        self.layer = layer
        self._dirty: list[Region | Indices] = []
        self._outlines: list[Indices] = []
        layer.events.paint.connect(self._note_paint)

    def show(self, key: Region, labels: Array) -> None:
        """`labels` broadcasts to the slices `key`."""
        self._wipe()
        self.layer.data[key] = np.broadcast_to(labels, extent(key))
        self._draw([key])

    def amend(self, parts: Iterable[tuple[Region, Array, Array]]) -> None:
        """Within what is shown: for each of some slices, its new labels and where they count."""
        for key, labels, where in parts:
            self.layer.data[key] = np.where(where, labels, self.layer.data[key])
        self._draw(self._dirty)

    def show_voxels(self, indices: Indices) -> None:
        self._wipe()
        self.layer.data[indices] = 1
        self._draw([indices])

    def clear(self) -> None:
        if self._dirty:
            self._wipe()
            self._draw([])

    def outline(self, outlines: Iterable[Indices]) -> None:
        """They show where there is no mask."""
        before, self._outlines = self._outlines, list(outlines)
        for indices in before:
            self._swap(indices, OUTLINE, 0)
        if before or self._outlines:
            self._draw(self._dirty)

    def _draw(self, dirty: list[Region | Indices]) -> None:
        self._dirty = dirty
        for indices in self._outlines:
            self._swap(indices, 0, OUTLINE)
        self.layer.refresh(extent=False)

    def _swap(self, indices: Indices, old: int, new: int) -> None:
        values = np.asarray(self.layer.data[indices])
        self.layer.data[indices] = np.where(values == old, new, values)

    def _wipe(self) -> None:
        while self._dirty:
            self.layer.data[self._dirty.pop()] = 0

    def _note_paint(self, event: Any) -> None:
        for voxels, _ in map(voxels_painted, event.value):
            self._dirty.append(tuple(map(slice, voxels.min(axis=0).tolist(), (voxels.max(axis=0) + 1).tolist())))
