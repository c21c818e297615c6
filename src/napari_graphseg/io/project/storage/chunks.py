"""One label set of a project: only the blocks that hold any labels, with an index of which id lies in which."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ....errors import InputError
from ....grid import Array, Region, extent
from ..records.excerpts import paste, ranges_of
from ..records.image import Frame
from ..records.masks import BLOCK, Mask, Origin, block_at, blocks_over, by_block, clipped, overlap
from ..records.packing import unpack, unpack_shared
from .change import Place, frame_key
from .tables import Tables

HIGHEST_ID = 2**63 - 1


@dataclass(frozen=True)
class Chunks:
    """`frames` is the length of each time axis, and `shape` that of each spatial one. Write inside a transaction."""

    tables: Tables
    label_set: int
    frames: tuple[int, ...]
    shape: tuple[int, ...]

    @property
    def highest_id(self) -> int:
        """Of any set."""
        return int(self.tables.database.value("SELECT max(id) FROM holdings") or 0)

    def read(self, frame: Frame, region: Region, dtype: DTypeLike) -> Array:
        """The labels of a region, whose slices may have steps."""
        wanted = ranges_of(region, self.shape)
        values, is_dense = np.zeros([len(span) for span in wanted], dtype), all(span.step == 1 for span in wanted)
        bounds, sides = tuple(slice(span.start, span.stop) for span in wanted), BLOCK[len(wanted)]
        spans = [(span.start // side * side, span.stop - 1) for span, side in zip(wanted, sides, strict=True)]
        (top, bottom), rows, columns = [(0, 0), *spans][-3:]
        query = """SELECT z, y, x, data FROM chunks
            WHERE label_set = ? AND frame = ? AND z = ? AND y BETWEEN ? AND ? AND x BETWEEN ? AND ?"""
        for z in range(top, bottom + 1, BLOCK[3][0]):
            for *zyx, data in self.tables.database.read(query, self.label_set, frame_key(frame), z, *rows, *columns):
                origin = tuple(zyx[-len(sides) :])
                if is_dense:
                    in_block, in_region = overlap(origin, bounds)
                    values[in_region] = unpack(data)[in_block]
                else:
                    paste(values, wanted, unpack(data), tuple(range(at.start, at.stop) for at in block_at(origin)))
        return values

    def places(self, frame: Frame | None = None) -> list[Place]:
        """Of the blocks that hold any labels, in one frame or in all."""
        query, values = "SELECT label_set, frame, z, y, x FROM chunks WHERE label_set = ?", list[object]()
        if frame is not None:
            query, values = f"{query} AND frame = ?", [frame_key(frame)]
        return [Place.of(row, len(self.shape)) for row in self.tables.database.read(query, self.label_set, *values)]

    def __iter__(self) -> Iterator[tuple[Frame, Region, Array]]:
        for place in self.places():
            region, inside = clipped(place.origin, self.shape)
            yield place.frame, region, self.tables.block(place)[inside]

    def blocks(self, frame: Frame, origins: Iterable[Origin]) -> Iterator[tuple[Origin, Array]]:
        """Those of these blocks that hold any labels."""
        for origin in origins:
            if (blob := self.tables.blob(Place(self.label_set, frame, origin))) is not None:
                yield origin, unpack_shared(blob)

    def write(self, frame: Frame, region: Region, values: Array, where: Array | None = None) -> None:
        """`where`, of the same shape as `values`, says which of them to write."""
        if values.dtype.kind not in "biu" or values.shape != extent(region):
            raise InputError(f"Labels must be integers of shape {extent(region)}, not {values.dtype} {values.shape}.")
        if not values.size:
            return
        self._check(region, int(values.min()), int(values.max()))
        for origin in blocks_over(region):
            in_block, in_region = overlap(origin, region)
            part, chosen = values[in_region], np.True_ if where is None else where[in_region]
            if chosen.any():
                with self.tables.editing(Place(self.label_set, frame, origin), int(part.max())) as block:
                    np.copyto(block[in_block], part, "unsafe", chosen)

    def write_voxels(self, frame: Frame, voxels: Array, ids: Array) -> None:
        """`voxels` is (n, ndim), with an id for each."""
        if not voxels.size:
            return
        self._check(tuple(map(slice, voxels.min(axis=0), voxels.max(axis=0) + 1)), ids.min(), ids.max())
        for origin, rows in by_block(voxels):
            with self.tables.editing(Place(self.label_set, frame, origin), int(ids[rows].max())) as block:
                block[tuple((voxels[rows] - origin).T)] = ids[rows]

    def fill(self, frame: Frame, mask: Mask, id: int, only_free: bool = False) -> None:
        """Give the mask's voxels this id. With `only_free`, other objects keep theirs."""
        if mask:
            at_border = Mask({at: mask.blocks[at] for at in mask.blocks if not self._fits(block_at(at))})
            self._check(at_border.region if at_border else block_at(min(mask.blocks)), id, id)
        for origin, chosen in mask.blocks.items():
            with self.tables.editing(Place(self.label_set, frame, origin), id) as block:
                _put(block, chosen & (block == 0) if only_free else chosen, id)

    def relabel(self, new_ids: Mapping[int, int], is_chosen: Callable[[Frame], bool] = lambda _: True) -> None:
        """Give each of these objects' voxels another id, or 0, in the chosen frames. Each block is written once."""
        query = """SELECT label_set, frame, z, y, x FROM holdings CROSS JOIN chunks ON chunk = number
            WHERE id = ? AND label_set = ?"""
        held = defaultdict[tuple[object, ...], dict[int, int]](dict)
        for id, new_id in new_ids.items():
            for columns in self.tables.database.read(query, id, self.label_set):
                held[columns][int(id)] = int(new_id)
        for columns, own in held.items():
            if is_chosen((place := Place.of(columns, len(self.shape))).frame):
                with self.tables.editing(place, max(own.values()), touched={*own, *own.values()} - {0}) as block:
                    old = block.copy()
                    for id, new_id in own.items():
                        _put(block, old == id, new_id)

    def _fits(self, region: Region) -> bool:
        spans = zip(region, self.shape, strict=False)
        return len(region) == len(self.shape) and all(span.start >= 0 and span.stop <= size for span, size in spans)

    def _check(self, region: Region, lowest: int, highest: int) -> None:
        if not self._fits(region):
            raise InputError(f"Those voxels lie outside the image, of shape {self.shape}.")
        if lowest < 0 or highest > HIGHEST_ID:
            raise InputError(f"A project holds ids from 0 to {HIGHEST_ID}, not {lowest if lowest < 0 else highest}.")


def _put(block: Array, where: Array, id: int) -> None:
    """As `block[where] = id`, which is several times slower."""
    block += (block.dtype.type(id) - block) * where


class LabelsView:
    """The labels as a lazy array that integers and slices crop: of one frame, or with the time axes in front."""

    def __init__(self, chunks: Chunks, frame: Frame = ()) -> None:
        self._chunks, self._frame = chunks, frame
        self.shape = (*chunks.frames[len(frame) :], *chunks.shape)
        self.ndim = len(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.promote_types(np.uint16, np.min_scalar_type(self._chunks.highest_id))

    def __getitem__(self, key: Any) -> Array:
        given = key if isinstance(key, tuple) else (key,)
        given += (slice(None),) * (self.ndim - len(given))
        spans = [range(size)[part] for size, part in zip(self.shape, given, strict=True)]
        ranges = [span if isinstance(span, range) else range(span, span + 1) for span in spans]
        times, dtype = self.ndim - len(self._chunks.shape), self.dtype
        region = tuple(slice(span.start, span.stop, span.step) for span in ranges[times:])
        crops = [self._chunks.read((*self._frame, *at), region, dtype) for at in itertools.product(*ranges[:times])]
        values = crops[0] if len(crops) == 1 else np.array(crops, dtype)
        return values.reshape([len(span) for span in spans if isinstance(span, range)])

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self[()], dtype)

    def __eq__(self, other: Any) -> Any:
        """As for an array. Python's own answer to `labels == 3` would be a silent False."""
        return self[()] == other

    def __ne__(self, other: Any) -> Any:
        return self[()] != other
