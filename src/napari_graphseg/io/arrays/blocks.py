"""Going through an array that may not fit in memory."""

import asyncio
import itertools
import math
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from ...grid import Array, Region, region_around
from .sparse import SparseLabels

BLOCK_VOXELS = 2**24
LARGEST_LOADED = 2**26  # Bytes. A larger image is read only where it is sliced, if its format allows.
LARGEST_EDITABLE = 2**29  # Voxels. Larger labels stay on the disk.


def band_rows(shape: tuple[int, ...]) -> int:
    """How many rows of a plane are read at once: all, or a power of two."""
    rows = max(1, BLOCK_VOXELS // shape[-1])
    return shape[-2] if rows >= shape[-2] else 1 << rows.bit_length() - 1


def planes(data: Any, dtype: np.dtype[Any]) -> Iterator[Array]:
    """Each plane of the last two axes in turn or, of a large one, each band of `band_rows`.

    Several small planes are read at once, as a chunk of a lazy array spans several.
    """
    if (rows := band_rows(data.shape)) < data.shape[-2] or len(data.shape) == 2:
        for outer in np.ndindex(*data.shape[:-2]):
            for first in range(0, data.shape[-2], rows):
                yield np.ascontiguousarray(data[(*outer, slice(first, first + rows), slice(None))], dtype)
        return
    depth = max(1, BLOCK_VOXELS // math.prod(data.shape[-2:]))
    for outer in np.ndindex(*data.shape[:-3]):
        for first in range(0, data.shape[-3], depth):
            yield from np.ascontiguousarray(data[(*outer, slice(first, first + depth))], dtype)


def blocks(data: Any) -> Iterator[tuple[Region, Array]]:
    """Regions that hold all values but zeros, with their values. A zarr array's unwritten chunks are not visited."""
    if isinstance(data, SparseLabels):
        yield from data.blocks()
        return
    if _lists_its_chunks(data):
        sides = data.shards or data.chunks
        with ThreadPoolExecutor(1) as thread:  # The caller's thread may have an event loop, as in a notebook.
            places = thread.submit(asyncio.run, _written_chunks(data)).result()
    else:
        sides = block_shape(data.shape, BLOCK_VOXELS)
        places = list(itertools.product(*(range(-(-n // side)) for n, side in zip(data.shape, sides, strict=True))))
    for place in places:
        start = np.multiply(place, sides)
        region = region_around(start, start + sides, 0, data.shape)
        yield region, np.asarray(data[region])


def block_shape(shape: tuple[int, ...], voxels: int) -> tuple[int, ...]:
    """About a cube of up to that many voxels, whose sides are powers of two or span their axis."""
    sides = [1 << (int(size) - 1).bit_length() for size in shape]
    while math.prod(map(min, sides, shape)) > voxels:
        sides[sides.index(max(sides))] //= 2
    return tuple(map(min, sides, shape))


def _lists_its_chunks(data: Any) -> bool:
    if isinstance(data, np.ndarray):
        return False
    import zarr  # Slow to load.

    return isinstance(data, zarr.Array) and not data.fill_value and data.store.supports_listing


async def _written_chunks(data: Any) -> list[tuple[int, ...]]:
    prefix = f"{data.path}/" if data.path else ""
    keys = [key.removeprefix(prefix) async for key in data.store.list_prefix(prefix)]
    places = [tuple(map(int, re.findall(r"\d+", key))) for key in keys if re.fullmatch(r"c?[./\d]+", key)]
    return sorted(place for place in places if len(place) == data.ndim)
