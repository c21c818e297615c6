"""The one object that is being worked on."""

from typing import Any

import numpy as np
from napari.layers import Labels

from ...grid import Array, Region, extent
from .canvases import voxels_painted


class Preview:
    """Shows one mask at a time in `layer`, touching only the voxels that were or become part of it."""

    def __init__(self, layer: Labels) -> None:
        self.layer = layer
        self._dirty: list[Region | tuple[Array, ...]] = []
        layer.events.paint.connect(self._note_paint)

    def show(self, key: Region, labels: Array) -> None:
        """`labels` broadcasts to the slices `key`."""
        self._wipe()
        self.layer.data[key] = np.broadcast_to(labels, extent(key))
        self._dirty = [key]
        self.layer.refresh(extent=False)

    def show_voxels(self, indices: tuple[Array, ...]) -> None:
        self._wipe()
        self.layer.data[indices] = 1
        self._dirty = [indices]
        self.layer.refresh(extent=False)

    def clear(self) -> None:
        if self._dirty:
            self._wipe()
            self.layer.refresh(extent=False)

    def _wipe(self) -> None:
        while self._dirty:
            self.layer.data[self._dirty.pop()] = 0

    def _note_paint(self, event: Any) -> None:
        for voxels, _ in map(voxels_painted, event.value):
            self._dirty.append(tuple(map(slice, voxels.min(axis=0).tolist(), (voxels.max(axis=0) + 1).tolist())))
