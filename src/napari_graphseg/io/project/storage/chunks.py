"""One label set of a project: only the blocks that hold any labels, with an index of which id lies in which."""

import itertools
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ....errors import InputError
from ....grid import Array, Region, extent, within
from ..codec import unpack
from ..records.excerpts import paste, ranges_of
from ..records.image import Frame
from ..records.masks import BLOCK, Mask, Origin, block_at, blocks_over, by_block
from .tables import Place, Tables, frame_key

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
        return int(self.tables.database.read("SELECT max(id) FROM holdings")[0][0] or 0)

    def read(self, frame: Frame, region: Region, dtype: DTypeLike) -> Array:
        wanted = ranges_of(region, self.shape)
        values = np.zeros([len(span) for span in wanted], dtype)
        spans = [(span.start - side + 1, span.stop - 1) for span, side in zip(wanted, BLOCK[len(wanted)], strict=True)]
        depth, rows, columns = [(0, 0), *spans][-3:]
        query = """SELECT z, y, x, data FROM chunks
            WHERE label_set = ? AND frame = ? AND z = ? AND y BETWEEN ? AND ? AND x BETWEEN ? AND ?"""
        for z in range(-(-depth[0] // BLOCK[3][0]) * BLOCK[3][0], depth[1] + 1, BLOCK[3][0]):
            for *place, data in self.tables.database.read(query, self.label_set, frame_key(frame), z, *rows, *columns):
                held = tuple(range(span.start, span.stop) for span in block_at(self._origin(place)))
                paste(values, wanted, unpack(data), held)
        return values

    def places(self) -> list[Place]:
        rows = self.tables.database.read("SELECT frame, z, y, x FROM chunks WHERE label_set = ?", self.label_set)
        return [Place(self.label_set, tuple(json.loads(frame)), self._origin(place)) for frame, *place in rows]

    def __iter__(self) -> Iterator[tuple[Frame, Region, Array]]:
        for place in self.places():
            region, inside = clipped(place.origin, self.shape)
            yield place.frame, region, self.tables.block(place)[inside]

    def block(self, frame: Frame, origin: Origin) -> Array:
        return self.tables.block(Place(self.label_set, frame, origin))

    def write(self, frame: Frame, region: Region, values: Array, where: Array | None = None) -> None:
        """`where`, of the same shape as `values`, says which of them to write."""
        if values.dtype.kind not in "biu" or values.shape != extent(region):
            raise InputError(f"Labels must be integers of shape {extent(region)}, not {values.dtype} {values.shape}.")
        if values.size:
            self._check(frame, region, int(values.min()), int(values.max()))
            for origin in blocks_over(region):
                span, old = block_at(origin), self.block(frame, origin)
                part = values[within(span, region)]
                new = old.astype(np.promote_types(old.dtype, np.min_scalar_type(int(part.max()))))
                chosen = True if where is None else where[within(span, region)]
                np.copyto(new[within(region, span)], part, "unsafe", chosen)
                self.tables.put_block(Place(self.label_set, frame, origin), new)

    def write_voxels(self, frame: Frame, voxels: Array, ids: Array) -> None:
        """`voxels` is (n, ndim), with an id for each."""
        if not voxels.size:
            return
        self._check(frame, tuple(map(slice, voxels.min(axis=0), voxels.max(axis=0) + 1)), ids.min(), ids.max())
        for origin, rows in by_block(voxels):
            old = self.block(frame, origin)
            new = old.astype(np.promote_types(old.dtype, np.min_scalar_type(int(ids[rows].max()))))
            new[tuple((voxels[rows] - origin).T)] = ids[rows]
            self.tables.put_block(Place(self.label_set, frame, origin), new)

    def fill(self, frame: Frame, mask: Mask, id: int) -> None:
        if mask:
            self._check(frame, mask.region, id, id)
        for origin, block in mask.blocks.items():
            old = self.block(frame, origin)
            new = old.astype(np.promote_types(old.dtype, np.min_scalar_type(id)))
            new[block] = id
            self.tables.put_block(Place(self.label_set, frame, origin), new)

    def _check(self, frame: Frame, region: Region, lowest: int, highest: int) -> None:
        if len(frame) != len(self.frames) or not all(0 <= i < n for i, n in zip(frame, self.frames, strict=True)):
            raise InputError(f"The image has no frame {frame}: its time axes have the lengths {self.frames}.")
        fits = (span.start >= 0 and span.stop <= size for span, size in zip(region, self.shape, strict=True))
        if len(region) != len(self.shape) or not all(fits):
            raise InputError(f"Those voxels lie outside the image, of shape {self.shape}.")
        if lowest < 0 or highest > HIGHEST_ID:
            raise InputError(f"A project holds ids from 0 to {HIGHEST_ID}, not {lowest if lowest < 0 else highest}.")

    def _origin(self, place: list[int]) -> Origin:
        return tuple(place[-len(self.shape) :])


def clipped(origin: Origin, shape: tuple[int, ...]) -> tuple[Region, Region]:
    """The part of a block that lies in the image: as slices of the image, and of the block."""
    region = tuple(slice(span.start, min(span.stop, size)) for span, size in zip(block_at(origin), shape, strict=True))
    return region, tuple(slice(0, size) for size in extent(region))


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
        spans = [range(size)[part] for size, part in itertools.zip_longest(self.shape, given, fillvalue=slice(None))]  # type: ignore[arg-type]
        ranges = [span if isinstance(span, range) else range(span, span + 1) for span in spans]
        times, dtype = self.ndim - len(self._chunks.shape), self.dtype
        region = tuple(slice(span.start, span.stop, span.step) for span in ranges[times:])
        crops = [self._chunks.read((*self._frame, *at), region, dtype) for at in itertools.product(*ranges[:times])]
        values = crops[0] if len(crops) == 1 else np.array(crops, dtype)
        return values.reshape([len(span) for span in spans if isinstance(span, range)])

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self[()], dtype)
