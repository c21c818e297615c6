"""OME-Zarr labels that many processes write at once, each its own blocks."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from ...grid import Array, Region, region_around
from ..formats import ome_zarr
from ..image import SPACE, Image

BLOCK_CHUNKS = 2  # along each side of a block


class Pyramid:
    """Labels with the geometry and levels of an image. Regions and values have its spatial axes, in its order."""

    def __init__(self, path: Path, like: Image, dtype: np.dtype[Any]) -> None:
        arrays = ome_zarr.create(path, like.blank("".join(a for a in SPACE if a in like.axes)), dtype)
        self.path, self.dtype = path, dtype
        self._order = [like.spatial_axes.index(letter) for letter in SPACE if letter in like.axes]
        self._single = (0,) * (arrays[0].ndim - len(self._order))
        self.shapes = [level.spatial_shape for level in (like, *like.coarser)]
        self._chunks = [np.take(array.chunks[len(self._single) :], np.argsort(self._order)) for array in arrays]

    def blocks(self, level: int) -> Iterator[Region]:
        """They share no chunk."""
        shape, sides = self.shapes[level], BLOCK_CHUNKS * self._chunks[level]
        for start in itertools.product(*(range(0, size, side) for size, side in zip(shape, sides, strict=True))):
            yield region_around(start, start + sides, 0, shape)

    def write(self, level: int, region: Region, values: Array) -> None:
        if values.any():
            self._array(level)[self._key(region)] = values.transpose(self._order)

    def shrink(self, level: int, region: Region) -> None:
        """Fill a block from the level before. Each voxel has the label at its centre."""
        axes = zip(region, *self.shapes[level - 1 : level + 1], strict=True)
        picks = [(2 * np.arange(span.start, span.stop) + 1) * old // (2 * new) for span, old, new in axes]
        values = self._array(level - 1).oindex[self._key(picks)]
        self.write(level, region, values.transpose(np.argsort(self._order)))

    def _array(self, level: int) -> Any:
        return zarr.open_array(self.path / str(level), mode="r+")

    def _key(self, parts: Any) -> tuple[Any, ...]:
        return (*self._single, *(parts[axis] for axis in self._order))
