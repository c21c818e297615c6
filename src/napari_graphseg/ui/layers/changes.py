"""Which blocks of a Labels layer were changed, by whatever means napari offers."""

import itertools
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Labels

from ...grid import Array, Region, corners, region_around
from ..connections import Connections
from .canvases import LARGEST_DENSE

Block = tuple[int, ...]  # Its place in the grid of blocks.

NAPARI_UNDO_STEPS = 100


@dataclass
class _Edit:
    """napari does not report undo and redo, but either changes every voxel of an edit, and so its `witness`."""

    blocks: set[Block]
    witness: tuple[int, ...]
    value: int


class Changes:
    """Collects in `blocks` those, of the size `sides`, that may have changed. It calls `on_change` as it adds any."""

    def __init__(self, layer: Labels, sides: Block, viewer: ViewerModel, on_change: Callable[[], object]) -> None:
        self.blocks: set[Block] = set()
        self._layer, self._sides, self._dims, self._on_change = layer, sides, viewer.dims, on_change
        self._shape = tuple(layer.data.shape)
        self._grid = tuple(-(-size // side) for size, side in zip(self._shape, sides, strict=True))
        self._edits: deque[_Edit] = deque(maxlen=NAPARI_UNDO_STEPS)
        self._view = self._dims.point, self._dims.order
        self._connections = Connections()
        self._connections.add(layer.events.paint, self._on_paint)
        self._connections.add(layer.events.set_data, self._on_redraw)
        self._connections.add(layer.events.data, self.suspect_all)

    def close(self) -> None:
        self._connections.close()

    def key(self, block: Block) -> Region:
        return region_around(np.multiply(block, self._sides), np.add(block, 1) * self._sides, 0, self._shape)

    def suspect_all(self, _: object = None) -> None:
        """Labels too large for memory are not searched."""
        if self._layer.data.size <= LARGEST_DENSE:
            self._add(set(np.ndindex(self._grid)))
        self.notice_undo()

    def note(self, indices: tuple[Array, ...]) -> None:
        """These voxels were written without napari's knowledge."""
        self._add(set(self._blocks_holding(indices)))

    def notice_undo(self) -> None:
        if self._edits and tuple(self._layer.data.shape) == self._shape:
            values = np.asarray(self._layer.data[tuple(np.transpose([edit.witness for edit in self._edits]))])
            for edit, value in zip(self._edits, values.tolist(), strict=True):
                if value != edit.value:
                    edit.value = value
                    self._add(edit.blocks)

    def _add(self, blocks: set[Block]) -> None:
        self.blocks |= blocks
        self._on_change()

    def _on_redraw(self, _: object) -> None:
        before, self._view = self._view, (self._dims.point, self._dims.order)
        if before == self._view:  # Otherwise it is only another slice.
            self.notice_undo()

    def _on_paint(self, event: Any) -> None:
        if tuple(self._layer.data.shape) == self._shape:
            blocks = {block for atom in event.value for block in self._blocks_of(atom)}
            self._edits.append(_Edit(blocks, *_first_voxel(event.value[0])))
            self._add(blocks)

    def _blocks_of(self, atom: tuple[Any, ...]) -> Iterator[Block]:
        if len(atom) == 3:
            return self._blocks_holding(atom[0])
        spans = zip(atom[0], self._sides, strict=True)
        return itertools.product(*(range(span.start // side, (span.stop - 1) // side + 1) for span, side in spans))

    def _blocks_holding(self, indices: tuple[Array, ...]) -> Iterator[Block]:
        places = [
            (np.asarray(axis, int) % size if np.min(axis, initial=0) < 0 else np.asarray(axis)) // np.int16(side)
            for axis, size, side in zip(indices, self._shape, self._sides, strict=True)
        ]
        begins_run = np.ones(len(places[0]), bool)  # Voxels mostly follow others of their block.
        begins_run[1:] = np.any([axis[1:] != axis[:-1] for axis in places], axis=0)
        numbers = np.ravel_multi_index([axis[begins_run].astype(int) for axis in places], self._grid)
        found = np.unravel_index(np.unique(numbers), self._grid)
        return zip(*(axis.tolist() for axis in found), strict=True)


def _first_voxel(atom: tuple[Any, ...]) -> tuple[tuple[int, ...], int]:
    """A voxel that one item of a paint event changed, and its new value."""
    if len(atom) == 3:
        voxel = np.array([axis[0] for axis in atom[0]])
    else:
        key, mask = atom[:2]
        voxel = corners(key)[0] + (0 if mask is None else np.unravel_index(mask.argmax(), mask.shape))
    return tuple(map(int, voxel)), int(np.ravel(atom[-1])[0])
