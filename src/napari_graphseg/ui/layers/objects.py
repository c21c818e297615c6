"""The Labels layer that accepted objects go into."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from napari.layers import Labels

from ...errors import InputError
from ...grid import Array, Region, extent
from ..connections import Connections
from .canvases import index_type

Indices = tuple[Array, ...]

RECOUNT_BELOW = 2**26  # Voxels. Up to here, looking for the highest id takes a few milliseconds.


class Move(NamedTuple):
    """Those of some voxels that have the id `old` get `new`."""

    indices: Indices
    old: int
    new: int

    def reverse(self) -> "Move":
        return Move(self.indices, self.new, self.old)


class Objects:
    """Changes `layer` in single undo steps."""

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
        return self._highest == 0 and self.highest_id() == 0

    def highest_id(self) -> int:
        data = self.layer.data
        if self._highest is None or data.size <= RECOUNT_BELOW:
            if not isinstance(data, np.ndarray):
                import dask.array  # Slow to import, and seldom needed.

                data = dask.array.asarray(data)
            self._highest = max(0, int(data.max()))
        return self._highest

    def holds(self, indices: Indices, label: int) -> bool:
        return bool(len(self._where(indices, label)[0]))

    def move(self, moves: Sequence[Move]) -> list[Move]:
        """Returns what was done."""
        self._widen_for(max((move.new for move in moves), default=0))
        if not self.layer.visible:
            self.layer.visible = True  # napari fails halfway through an edit of a hidden layer.
        done = []
        with self.layer.block_history():
            for move in moves:
                if len((indices := self._where(move.indices, move.old))[0]):
                    self.layer.data_setitem(indices, move.new)
                    done.append(move._replace(indices=indices))
        return done

    def move_unrecorded(self, moves: Sequence[Move]) -> list[Move]:
        """As `move`, but napari's history, which keeps few steps, is left to the annotator's strokes."""
        self._widen_for(max((move.new for move in moves), default=0))
        done = []
        for move in moves:
            if len((indices := self._where(move.indices, move.old))[0]):
                self.layer.data[indices] = move.new
                self._highest = None if self._highest is None else max(self._highest, move.new)
                done.append(move._replace(indices=indices))
        if not self.layer.visible:  # Setting it has napari rebuild the whole scene.
            self.layer.visible = True
        self.layer.refresh(extent=False)
        return done

    def load(self, crops: Iterable[tuple[Region, Array]], highest: int) -> None:
        """Fill an empty layer, with no undo step. Each crop broadcasts to its slices."""
        self._widen_for(highest)
        for key, labels in crops:
            self.layer.data[key] = np.broadcast_to(labels, extent(key))
        self._highest = highest
        self.layer.refresh()

    def _where(self, indices: Indices, label: int) -> Indices:
        found = np.asarray(self.layer.data[indices]) == label if len(indices[0]) else True
        narrow = (axis.astype(index_type(self.layer.data.shape), copy=False) for axis in indices)
        return tuple(narrow if np.all(found) else (axis[found] for axis in narrow))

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
