"""The Labels layer that accepted objects go into."""

from typing import Any

import numpy as np
from napari.layers import Labels

from ..errors import InputError
from ..grid import Array, Region, corners
from .connections import Connections

Indices = tuple[Array, ...]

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

    @property
    def is_unused(self) -> bool:
        """Whether the layer is known to be empty."""
        return self._highest == 0 and self._highest_id() == 0

    def add(self, key: Region, mask: Array) -> int:
        """Label the free voxels of `mask`, which broadcasts to the slices `key`, and return the id."""
        free = (mask != 0) & (np.asarray(self.layer.data[key]) == 0)
        if not free.any():
            raise InputError("There is nothing to accept: the preview is empty. Click on the object.")
        index_type = np.int16 if max(self.layer.data.shape) < 2**15 else np.int64  # napari's history keeps these.
        grids: tuple[Array, ...] = np.indices(free.shape, sparse=True)
        indices = tuple(
            np.broadcast_to((grid + start).astype(index_type), free.shape)[free]
            for grid, start in zip(grids, corners(key)[0], strict=True)
        )
        return self._write(indices, None)

    def add_voxels(self, indices: Indices, label: int | None = None) -> tuple[int, Indices]:
        """Give the free ones among some voxels `label`, or a fresh id. Returns that, and those voxels."""
        free = self._where(indices, 0)
        if label is None and not len(free[0]):
            raise InputError("There is nothing to accept: all of the preview lies in accepted objects.")
        return self._write(free, label), free

    def holds(self, indices: Indices, label: int) -> bool:
        return bool(len(self._where(indices, label)[0]))

    def remove(self, key: Region, label: int) -> None:
        # Faster than `data_setitem`. napari's history stays sound: its undo would only clear these voxels again.
        crop = np.asarray(self.layer.data[key])
        crop[crop == label] = 0
        self.layer.data[key] = crop
        self.layer.refresh(extent=False)

    def remove_voxels(self, indices: Indices, label: int) -> None:
        self._write(self._where(indices, label), 0)

    def _where(self, indices: Indices, label: int) -> Indices:
        found = np.asarray(self.layer.data[indices]) == label if len(indices[0]) else slice(0)
        return tuple(axis[found] for axis in indices)

    def _write(self, indices: Indices, label: int | None) -> int:
        if label is None:
            label = self._highest_id() + 1
            self._widen_for(label)
        if len(indices[0]):
            if not self.layer.visible:
                self.layer.visible = True  # napari fails halfway through an edit of a hidden layer.
            self.layer.data_setitem(indices, label)
        return label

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
