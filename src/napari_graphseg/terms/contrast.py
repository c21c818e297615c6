"""Contrast-sensitive edges (Boykov and Jolly, 2001): a boundary is cheap where the image changes."""

import numpy as np

from ..energy import quantise
from ..grid import Array, Offset, Weights, edge_ends, neighbour_offsets
from ..monitor import Monitor
from ..native import in_parallel

MIN_PARALLEL_VOXELS = 100_000


def default_offsets(ndim: int) -> list[Offset]:
    """Eight neighbours in a plane, and six in a volume, where more would cost far more than they give."""
    return neighbour_offsets(ndim, 2 if ndim == 2 else 1)


def flat_face_weight(axis: int, spacing: Array) -> float:
    """The sum of one over distance, for the edges of a voxel that a plane across `axis` cuts."""
    return sum(1 / float(np.linalg.norm(offset * spacing)) for offset in default_offsets(len(spacing)) if offset[axis])


def contrast_weights(pixels: Array, spacing: Array, floor: float, strength: float, monitor: Monitor) -> Weights:
    """Weights of (floor + strength · exp(-β‖difference‖²)) / distance, in nats, for pixels of (channels, *extent).

    β is one over twice the mean of ‖difference‖² along each offset, so thick slices get their own.
    """
    shape = pixels.shape[1:]

    def weigh(offset: Offset) -> Array:
        here, there = edge_ends(offset, shape)
        squares = np.zeros(pixels[0][here].shape, np.float32)
        for channel in pixels:
            monitor.check()
            difference = channel[here] - channel[there]
            squares += np.square(difference, out=difference)
        mean = float(squares.sum(dtype=float)) / max(1, squares.size)
        squares *= np.float32(-0.5 / mean if mean else 0)
        distance = float(np.linalg.norm(offset * spacing))
        monitor.check()
        nats = np.exp(squares, out=squares)
        nats *= strength / distance
        nats += floor / distance
        monitor.check()
        weights = np.zeros(shape, np.int32)
        weights[here] = quantise(nats)
        return weights

    offsets = default_offsets(len(shape))
    threads = None if pixels[0].size >= MIN_PARALLEL_VOXELS else 1
    return dict(zip(offsets, in_parallel(weigh, offsets, threads), strict=True))
