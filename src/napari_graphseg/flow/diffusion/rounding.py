"""Residuals on their way into 16 bits, and flow on its way back."""

from typing import NamedTuple

import numpy as np

from ...grid import Array
from ...native import step
from ..layout import Layout, spread_sample
from ..network import Network

# A copied excess stays within this, and so do the copied residuals of a voxel's forward edges together.
HALF_RANGE = 2**14 - 1
# A weight above this many times the median is copied as if it were no more, lest it round all the others away.
OUTLIER = 16


class Rounding(NamedTuple):
    """A copy is `scale` times its original. A copied residual is at most the limit of its offset, or of the links."""

    scale: np.float32
    limits: Array
    link_limit: np.float32


def rounding_for(net: Network, layout: Layout) -> Rounding | None:
    """The finest rounding that suits a sample of the residuals. None if no sampled edge is open both ways."""
    pairs = layout.all_pairs(net)[:, layout.margin + spread_sample(layout.size)]
    # The smaller residual is at most the weight, even where an infinite one-way arc lies along the edge.
    weights = np.minimum(pairs[..., 0], pairs[..., 1]).astype(float)
    positive = np.sort(weights[weights > 0])
    if not positive.size:
        return None
    ceiling = OUTLIER * positive[positive.size // 2]
    limits = 2 * np.minimum(weights.max(axis=1), ceiling)
    links = net.residual[layout.grid_arcs :].reshape(-1, 2)
    link_limit = min(links[spread_sample(layout.link_count)].sum(axis=1, dtype=float).max(initial=0), 2 * ceiling)
    scale = HALF_RANGE / (2 * limits.sum() + link_limit * max(1, layout.link_count / layout.size))
    return Rounding(np.float32(scale), np.floor(limits * scale).astype(np.float32), np.float32(int(link_limit * scale)))


@step
def rounded(residual: int, scale: np.float32, limit: np.float32) -> np.int32:
    """Upwards, so that flow which fills the copy of an arc fills the arc too."""
    return np.int32(np.ceil(min(np.float32(residual) * scale, limit)))
