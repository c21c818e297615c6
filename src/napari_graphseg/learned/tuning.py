"""Fine-tuning a network by Adam (Kingma and Ba, 2015). The number of threads does not change the result."""

import functools
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from ..grid import Array
from ..monitor import Monitor
from ..native import in_parallel, kernel
from .network import UNet

MOMENTUM, SQUARES_MOMENTUM = 0.85, 0.99
WARM_UP_SHARE, COOLING_SHARE = 0.08, 0.6  # of the steps, over which the rate rises from nothing and falls to it


class TrainingSample(NamedTuple):
    """An input, (features, *shape), and the function from the network's answer to the loss's gradient there."""

    features: Array
    gradient_of_loss: Callable[[Array], Array]


def fine_tune(
    arrays: Mapping[str, Array],
    lesson: Callable[[int, int], TrainingSample],
    steps: int,
    batch: int,
    rate: float,
    monitor: Monitor,
) -> dict[str, Array]:
    """The weights of a `UNet` after some steps down the sum of `batch` losses each.

    Args:
        lesson: called with the step and the place in the batch. The places of one step run on several threads, so
            each needs its own random generator and state.
        rate: the greatest change of a weight in one step, roughly.
    """
    ends = np.cumsum([array.size for array in arrays.values()])

    def named(flat: Array) -> dict[str, Array]:
        # The second axis is stored last, as in the gradients that `Convolution` gives.
        pieces = zip(arrays.items(), np.split(flat, ends[:-1]), strict=True)
        return {
            name: np.moveaxis(piece.reshape(len(like), *like.shape[2:], -1), -1, 1) if like.ndim > 1 else piece
            for (name, like), piece in pieces
        }

    state, slopes = np.zeros((3, ends[-1]), np.float32), np.empty((batch, ends[-1]), np.float32)
    weights, gradients = named(state[0]), [named(row) for row in slopes]
    for name, array in arrays.items():
        weights[name][...] = array

    def study(network: UNet, step: int, place: int) -> None:
        (features, gradient_of_loss), tape, found = lesson(step, place), list[Array](), dict[str, Array]()
        network.backward(gradient_of_loss(network(features, tape)).astype(np.float32), tape, found)
        for name, gradient in found.items():
            gradients[place][name][...] = gradient

    for step in range(steps):
        monitor.report("Learning", step / steps)
        in_parallel(functools.partial(study, UNet(weights), step), range(batch))
        share = min((step + 1) / (WARM_UP_SHARE * steps), 1, (1 - step / steps) / COOLING_SHARE)
        unbiased = (1 - SQUARES_MOMENTUM ** (step + 1)) ** 0.5 / (1 - MOMENTUM ** (step + 1))
        _adam(state[0], state[1], state[2], slopes, np.float32(rate * share * unbiased))
    return {name: array.copy() for name, array in weights.items()}


@kernel
def _adam(weights: Array, means: Array, squares: Array, slopes: Array, rate: np.float32) -> None:
    """The first row of `slopes` becomes their sum."""
    total = slopes[0]
    for place in range(1, len(slopes)):
        slope = slopes[place]
        for i in range(len(total)):
            total[i] += slope[i]
    for i in range(len(total)):
        # The small terms keep the averages of a dead unit from becoming denormal, which is slow.
        means[i] += np.float32(1 - MOMENTUM) * (total[i] - means[i]) + np.float32(1e-20)
        squares[i] += np.float32(1 - SQUARES_MOMENTUM) * (total[i] * total[i] - squares[i]) + np.float32(1e-16)
        weights[i] -= rate * means[i] / np.sqrt(squares[i])
