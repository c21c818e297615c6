"""Arrays behind Labels layers, and edits to them."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...grid import Array, corners

LARGEST_DENSE = 2**30  # Voxels. Untouched pages cost nothing, but far beyond this the system refuses to promise them.
CHUNK = (16, 512, 512)  # Of a larger array, on its last axes.


def blank(shape: tuple[int, ...], dtype: DTypeLike) -> Any:
    """Zeros that take memory only where they are written."""
    if math.prod(shape) <= LARGEST_DENSE:
        return np.zeros(shape, dtype)
    import zarr

    chunks = (*[1] * len(shape), *CHUNK)[-len(shape) :]
    return zarr.zeros(shape, chunks=chunks, dtype=np.dtype(dtype))


def voxels_painted(atom: tuple[Any, ...]) -> tuple[Array, Array]:
    """The (n, ndim) voxels and their new values in one item of a Labels layer's paint event."""
    if len(atom) == 3:
        indices, _, value = atom
        voxels = np.stack(indices, axis=1)
    else:
        key, mask, old_values, value = atom
        voxels = np.argwhere(np.ones(old_values.shape, bool) if mask is None else mask) + corners(key)[0]
    return voxels, np.broadcast_to(value, len(voxels))
