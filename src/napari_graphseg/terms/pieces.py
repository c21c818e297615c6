"""Connected components."""

from typing import Any

import numpy as np
from scipy import ndimage as ndi

from ..grid import Array


def pieces_holding(mask: Array, anchors: Array | tuple[Any, ...], diagonally: bool = False) -> Array:
    """The pieces of a mask that hold any voxel which the index `anchors` picks. They are joined by faces by default."""
    pieces, count = ndi.label(mask, np.ones((3,) * mask.ndim) if diagonally else None)
    is_held = np.zeros(count + 1, bool)
    is_held[pieces[anchors]] = True
    is_held[0] = False
    held: Array = is_held[pieces]
    return held
