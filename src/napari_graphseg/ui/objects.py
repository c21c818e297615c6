"""The Labels layer that accepted objects go into."""

from typing import Any

import numpy as np
from napari.layers import Labels

from ..errors import InputError
from ..grid import Array, Region, corners
from .connections import Connections

RECOUNT_BELOW = 2**26  # Voxels. Up to here, looking for the highest id takes a few milliseconds.


class Objects:
    """Adds objects to `layer` under fresh ids, each as one undo step, leaving what is there alone."""

    def __init__(self, layer: Labels, known_empty: bool = False) -> None:
        self.layer = layer
        self._highest = 0 if known_empty else None
        self._connections = Connections()
        self._connections.add(layer.events.paint, self._note_paint)
        self._connections.add(layer.events.data, self._forget_highest)

    def close(self) -> None:
        self._connections.close()

    def add(self, key: Region, mask: Array) -> int:
        """Label the free voxels of `mask`, which broadcasts to the slices `key`, and return the id."""
        free = (mask != 0) & (np.asarray(self.layer.data[key]) == 0)
        if not free.any():
            raise InputError("There is nothing to accept: the preview is empty. Click on the object.")
        label = self._highest_id() + 1
        self._widen_for(label)
        self._write(key, free, label)
        return label

    def remove(self, key: Region, label: int) -> None:
        self._write(key, np.asarray(self.layer.data[key]) == label, 0)

    def _write(self, key: Region, where: Array, label: int) -> None:
        index_type = np.int16 if max(self.layer.data.shape) < 2**15 else np.int64  # napari's history keeps these.
        grids: tuple[Array, ...] = np.indices(where.shape, sparse=True)
        indices = tuple(
            np.broadcast_to((grid + start).astype(index_type), where.shape)[where]
            for grid, start in zip(grids, corners(key)[0], strict=True)
        )
        self.layer.visible = True  # napari fails halfway through an edit of a hidden layer.
        self.layer.data_setitem(indices, label)

    def _highest_id(self) -> int:
        data = self.layer.data
        if self._highest is None or data.size <= RECOUNT_BELOW:
            if not isinstance(data, np.ndarray):
                import dask.array  # Slow to import, and seldom needed.

                data = dask.array.asarray(data)
            self._highest = max(0, int(data.max()))
        return self._highest

    def _widen_for(self, label: int) -> None:
        data = self.layer.data
        if label <= np.iinfo(data.dtype).max:
            return
        if type(data) is not np.ndarray or label > np.iinfo(np.uint64).max:
            raise InputError(
                f"“{self.layer.name}” holds no id above {label - 1} and cannot be widened. "
                "Choose another layer for the objects, under Other layers."
            )
        self.layer.data = data.astype(np.min_scalar_type(max(label, 2**8)) if data.min() >= 0 else np.int64)
        self.layer.refresh()

    def _note_paint(self, event: Any) -> None:
        if self._highest is not None:
            self._highest = max([self._highest, *(int(np.max(atom[-1])) for atom in event.value)])

    def _forget_highest(self, _: object) -> None:
        self._highest = None
