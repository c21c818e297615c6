"""A project's labels: only the blocks that hold any, with an index of which id lies in which."""

import itertools
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...errors import InputError
from ...grid import Array, Region, extent, region_around, within
from .codec import pack, unpack
from .database import Database
from .excerpts import paste, ranges_of
from .masks import BLOCK, Mask, Origin, block_at, blocks_over, ids_in
from .records import Frame

HIGHEST_ID = 2**63 - 1
_AT = "frame = ? AND z = ? AND y = ? AND x = ?"


def frame_key(frame: Frame) -> str:
    return json.dumps([int(index) for index in frame])


@dataclass(frozen=True)
class Chunks:
    """`frames` is the length of each time axis, and `shape` that of each spatial one."""

    database: Database
    frames: tuple[int, ...]
    shape: tuple[int, ...]

    @property
    def highest_id(self) -> int:
        return int(self.database.run("SELECT max(id) FROM holdings")[0][0] or 0)

    def read(self, frame: Frame, region: Region, dtype: DTypeLike) -> Array:
        wanted = ranges_of(region, self.shape)
        values = np.zeros([len(span) for span in wanted], dtype)
        spans = [(span.start - side + 1, span.stop - 1) for span, side in zip(wanted, BLOCK[len(wanted)], strict=True)]
        depth, *plane = [(0, 0), *spans][-3:]
        query = "SELECT z, y, x, data FROM chunks WHERE frame = ? AND z = ? AND y BETWEEN ? AND ? AND x BETWEEN ? AND ?"
        for z in range(-(-depth[0] // BLOCK[3][0]) * BLOCK[3][0], depth[1] + 1, BLOCK[3][0]):
            for *place, data in self.database.run(query, frame_key(frame), z, *plane[0], *plane[1]):
                held = tuple(range(span.start, span.stop) for span in block_at(self._origin(place)))
                paste(values, wanted, unpack(data), held)
        return values

    def __iter__(self) -> Iterator[tuple[Frame, Region, Array]]:
        for (number,) in self.database.run("SELECT number FROM chunks"):
            for frame, *place, data in self.database.run(
                "SELECT frame, z, y, x, data FROM chunks WHERE number = ?", number
            ):
                span = block_at(origin := self._origin(place))
                region = region_around(origin, np.add(origin, extent(span)), 0, self.shape)
                yield tuple(json.loads(frame)), region, unpack(data)[within(region, span)]

    def frames_of(self, id: int) -> list[Frame]:
        query = "SELECT DISTINCT frame FROM holdings JOIN chunks ON chunk = number WHERE id = ?"
        return sorted(tuple(json.loads(frame)) for (frame,) in self.database.run(query, id))

    def masks(self, id: int, only: Frame | None = None) -> dict[Frame, Mask]:
        """Where an id lies, in all frames or `only` in one."""
        found: dict[Frame, Mask] = {}
        query = "SELECT frame, z, y, x, data FROM holdings JOIN chunks ON chunk = number WHERE id = ?"
        wanted = () if only is None else (frame_key(only),)
        for frame, *place, data in self.database.run(query + " AND frame = ?" * len(wanted), id, *wanted):
            found.setdefault(tuple(json.loads(frame)), Mask()).blocks[self._origin(place)] = unpack(data) == id
        return found

    def write(self, frame: Frame, region: Region, values: Array) -> None:
        if values.dtype.kind not in "biu" or values.shape != extent(region):
            raise InputError(f"Labels must be integers of shape {extent(region)}, not {values.dtype} {values.shape}.")
        if values.size:
            self._check(frame, region, int(values.min()), int(values.max()))
            with self.database.transaction():
                for origin in blocks_over(region):
                    span, old = block_at(origin), self.block(frame, origin)
                    part = values[within(span, region)]
                    new = old.astype(np.promote_types(old.dtype, np.min_scalar_type(int(part.max()))))
                    new[within(region, span)] = part
                    self._replace(frame, origin, old, new)

    def fill(self, frame: Frame, mask: Mask, id: int, only_free: bool = False) -> None:
        if mask:
            self._check(frame, mask.region, id, id)
        with self.database.transaction():
            for origin, block in mask.blocks.items():
                old = self.block(frame, origin)
                new = old.astype(np.promote_types(old.dtype, np.min_scalar_type(id)))
                new[block & (old == 0) if only_free else block] = id
                self._replace(frame, origin, old, new)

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

    def block(self, frame: Frame, origin: Origin) -> Array:
        rows = self.database.run(f"SELECT data FROM chunks WHERE {_AT}", frame_key(frame), *(0, *origin)[-3:])
        return unpack(rows[0][0]) if rows else np.zeros(BLOCK[len(origin)], np.uint8)

    def _replace(self, frame: Frame, origin: Origin, old: Array, new: Array) -> None:
        if np.array_equal(old, new):
            return
        run, place = self.database.run, (frame_key(frame), *(0, *origin)[-3:])
        upsert = "ON CONFLICT (frame, z, y, x) DO UPDATE SET data = excluded.data"
        run(f"INSERT INTO chunks (frame, z, y, x, data) VALUES (?, ?, ?, ?, ?) {upsert}", *place, pack(new))
        ((number,),) = run(f"SELECT number FROM chunks WHERE {_AT}", *place)
        before, after = ids_in(old), ids_in(new)
        for id in before - after:
            run("DELETE FROM holdings WHERE id = ? AND chunk = ?", id, number)
        for id in after - before:
            run("INSERT INTO holdings VALUES (?, ?)", id, number)
        if not after:
            run("DELETE FROM chunks WHERE number = ?", number)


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
