"""Labels whose memory follows their objects, however large the image."""

import itertools
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..grid import Array, Region, extent, within


class SparseLabels:
    """An array of zeros that keeps only the blocks that were written, compressed. Integers and slices crop it."""

    def __init__(self, shape: tuple[int, ...], chunks: tuple[int, ...], dtype: DTypeLike) -> None:
        self.shape, self.ndim, self.chunks, self.dtype = shape, len(shape), chunks, np.dtype(dtype)
        self._packed: dict[tuple[int, ...], bytes] = {}

    def blocks(self) -> Iterator[tuple[Region, Array]]:
        """The parts that are not all zeros."""
        for origin in sorted(self._packed):
            yield self._region(origin), self._block(origin)

    def paint(self, region: Region, values: Array) -> None:
        """Write those of `values` that are not zero."""
        for origin in self._origins(region):
            span = self._region(origin)
            if (part := values[within(span, region)]).any():
                block = self._block(origin).copy()
                np.copyto(block[within(region, span)], part, "unsafe", part != 0)
                self._packed[origin] = zlib.compress(block.tobytes(), 1)

    def __getitem__(self, key: Any) -> Array:
        parts = list(key) if isinstance(key, tuple) else [key]
        gap = next((place for place, part in enumerate(parts) if part is Ellipsis), len(parts))
        parts[gap : gap + 1] = [slice(None)] * (self.ndim - sum(part is not Ellipsis for part in parts))
        chosen = [range(size)[part] for size, part in zip(self.shape, parts, strict=True)]
        spans = [span if isinstance(span, range) else range(span, span + 1) for span in chosen]
        region = tuple(slice(min(s[0], s[-1]), max(s[0], s[-1]) + 1) if s else slice(0, 0) for s in spans)
        values = np.zeros(extent(region), self.dtype)
        for origin in filter(self._packed.__contains__, self._origins(region)):
            span = self._region(origin)
            values[within(span, region)] = self._block(origin)[within(region, span)]
        return np.asarray(values[tuple(slice(None, None, s.step) if isinstance(s, range) else 0 for s in chosen)])

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self[...], dtype)

    def _origins(self, region: Region) -> Iterator[tuple[int, ...]]:
        spans = zip(region, self.chunks, strict=True)
        return itertools.product(*(range(span.start // side * side, span.stop, side) for span, side in spans))

    def _region(self, origin: tuple[int, ...]) -> Region:
        spans = zip(origin, self.chunks, self.shape, strict=True)
        return tuple(slice(first, min(first + side, size)) for first, side, size in spans)

    def _block(self, origin: tuple[int, ...]) -> Array:
        shape = extent(self._region(origin))
        if origin not in self._packed:
            return np.zeros(shape, self.dtype)
        return np.frombuffer(zlib.decompress(self._packed[origin]), self.dtype).reshape(shape)
