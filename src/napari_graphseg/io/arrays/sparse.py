"""Labels whose memory follows their objects, however large the image."""

import itertools
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ...grid import Array, Region, extent, within
from .views import LazyArray

PLANE_BLOCK, VOLUME_BLOCK = (128, 128), (16, 64, 64)


class SparseLabels(LazyArray):
    """An array of zeros that keeps only the blocks that were painted, compressed. Its type widens to hold the labels.

    `axes` are some of T, Z, Y, X, in that order.
    """

    def __init__(self, shape: Sequence[int], axes: str) -> None:
        super().__init__(shape, np.uint16, self._crop)
        self.axes, self.chunks = axes, (1, *(VOLUME_BLOCK if "Z" in axes else PLANE_BLOCK))[-len(axes) :]
        self._packed: dict[tuple[int, ...], tuple[np.dtype[Any], bytes]] = {}

    def blocks(self, sides: Sequence[int] | None = None) -> Iterator[tuple[Region, Array]]:
        """The parts that may not be all zeros: its own blocks, or those of a grid with other sides."""
        if sides is None:
            yield from ((self._region(origin, self.chunks), self._block(origin)) for origin in sorted(self._packed))
            return
        for origin in sorted({at for own in self._packed for at in _origins(self._region(own, self.chunks), sides)}):
            yield (region := self._region(origin, sides)), self._crop(region)

    def paint(self, region: Region, values: Array) -> None:
        """Write those of `values` that are not zero. They are whole numbers from 0."""
        for origin in _origins(region, self.chunks):
            span = self._region(origin, self.chunks)
            part = values[within(span, region)]
            if highest := int(part.max(initial=0)):
                block = self._block(origin)
                block = block.astype(np.promote_types(block.dtype, np.min_scalar_type(highest)))
                np.copyto(block[within(region, span)], part, "unsafe", part != 0)
                self._packed[origin] = block.dtype, zlib.compress(block.tobytes(), 1)
                self.dtype = np.promote_types(self.dtype, block.dtype)

    def resized(self, shape: Sequence[int]) -> "SparseLabels":
        """For another level of a pyramid. Each new voxel has the label at its centre."""
        if tuple(shape) == self.shape:
            return self
        result = SparseLabels(shape, self.axes)
        for region, values in self.blocks():
            spans = []
            for axis, (span, old, new) in enumerate(zip(region, self.shape, shape, strict=True)):
                first, stop = (-((old - 2 * end * new) // (2 * old)) for end in (span.start, span.stop))
                spans.append(slice(first, stop))
                values = values.take((2 * np.arange(first, stop) + 1) * old // (2 * new) - span.start, axis)
            if values.any():
                result.paint(tuple(spans), values)
        return result

    def _crop(self, region: Region) -> Array:
        values = np.zeros(extent(region), self.dtype)
        for origin in filter(self._packed.__contains__, _origins(region, self.chunks)):
            span = self._region(origin, self.chunks)
            values[within(span, region)] = self._block(origin)[within(region, span)]
        return values

    def _region(self, origin: tuple[int, ...], sides: Sequence[int]) -> Region:
        spans = zip(origin, sides, self.shape, strict=True)
        return tuple(slice(first, min(first + side, size)) for first, side, size in spans)

    def _block(self, origin: tuple[int, ...]) -> Array:
        shape = extent(self._region(origin, self.chunks))
        if origin not in self._packed:
            return np.zeros(shape, np.uint8)
        dtype, packed = self._packed[origin]
        return np.frombuffer(zlib.decompress(packed), dtype).reshape(shape)


def _origins(region: Region, sides: Sequence[int]) -> Iterator[tuple[int, ...]]:
    spans = zip(region, sides, strict=True)
    return itertools.product(*(range(span.start // side * side, span.stop, side) for span, side in spans))
