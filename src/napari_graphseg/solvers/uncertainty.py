"""Where a mask is least certain.

A voxel's margin is the least bias that, added to every unary at once, makes the minimum cut flip it. Flipping that
voxel costs at least its margin, so this is a lower bound on its min-marginal, for a few cuts instead of one a voxel.
"""

from dataclasses import replace

import numpy as np
from scipy import ndimage as ndi

from ..energy import NAT, Energy
from ..grid import Array, Region, corners, extent, region_around, within
from ..monitor import Monitor
from ..result import Doubt
from .cut import Cutter

BIASES = (0.25, 0.5, 1.0, 2.0, 3.0)  # nats
# Doubt is pooled over this share of the region's size, so that a doubtful part beats the thin doubt along every edge.
POOLING = 0.03
PLACES = 20


def doubt(energies: list[tuple[Region, Energy]], region: Region, spacing: Array, monitor: Monitor | None) -> Doubt:
    """For the objects with these energies, whose regions lie in `region`."""
    uncertainty = np.zeros(extent(region), np.float32)
    for own, energy in energies:
        part = uncertainty[within(own, region)]
        np.maximum(part, _uncertainty(energy, monitor or Monitor()), out=part)
    sigma = np.median([POOLING * np.prod(extent(own) * spacing) ** (1 / len(own)) for own, _ in energies]) / spacing
    pooled = ndi.gaussian_filter(uncertainty, sigma, truncate=2.5) * uncertainty
    places: list[Array] = []
    while len(places) < PLACES and pooled.any():
        places.append(place := np.array(np.unravel_index(pooled.argmax(), pooled.shape)))
        pooled[region_around(place, place + 1, 4 * sigma, pooled.shape)] = 0
    return Doubt(uncertainty, np.array(places, int).reshape(-1, len(region)) + corners(region)[0])


def _uncertainty(energy: Energy, monitor: Monitor) -> Array:
    cutter, uncertainty = Cutter(), np.zeros(energy.hard.shape, np.float32)
    biases = [*(-bias for bias in BIASES[::-1]), 0, *BIASES]
    last = None
    for turn, bias in enumerate(biases):
        monitor.report("Finding the uncertain places", turn / len(biases))
        mask = cutter.minimise(replace(energy, unary=energy.unary + np.int32(NAT * bias)), monitor).mask
        if last is not None:
            uncertainty[mask != last] = 2 / (1 + np.exp(abs(bias + biases[turn - 1]) / 2))
        last = mask
    return uncertainty
