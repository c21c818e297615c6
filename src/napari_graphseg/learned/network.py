"""The U-Net that training/train.py fits, for inference alone."""

import functools
import itertools
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ..grid import Array
from .convolution import Convolution


class Level:
    """Halves the grid, works there and on the coarser levels, and answers on the grid that came in."""

    def __init__(self, arrays: Mapping[str, Array], prefix: str = "") -> None:
        def residual_layers(group: str) -> list[Convolution]:
            names = (f"{prefix}{group}.{number}" for number in itertools.count())
            present = itertools.takewhile(lambda name: f"{name}.bias" in arrays, names)
            return [Convolution(arrays[f"{name}.weight"], arrays[f"{name}.bias"]) for name in present]

        down, up = arrays[f"{prefix}down.weight"], arrays[f"{prefix}up.weight"]
        self._down = Convolution(down.reshape(len(down), -1, 1), arrays[f"{prefix}down.bias"])
        self._before, self._after = residual_layers("before"), residual_layers("after")
        self._inner = Level(arrays, f"{prefix}inner.") if f"{prefix}inner.up.bias" in arrays else None
        self._up = Convolution(up.reshape(len(up), -1).T[..., None], arrays[f"{prefix}up.bias"].repeat(up[0, 0].size))

    def __call__(self, x: Array) -> Array:
        """(inputs, *shape) -> (outputs, *shape), where every level can halve `shape`."""
        shape, half = x.shape[1:], [size // 2 for size in x.shape[1:]]
        # Split each axis into (half, 2), and move the twos among the channels.
        order = [0, *range(2, 2 * x.ndim, 2), *range(1, 2 * x.ndim - 1, 2)]
        blocks = x.reshape(len(x), *itertools.chain(*((size, 2) for size in half))).transpose(order)
        x = np.maximum(self._down(blocks.reshape(-1, *half)), 0)
        for layer in self._before:
            x = np.maximum(x + layer(x), 0)
        if self._inner is not None:
            x += self._inner(x)
        for layer in self._after:
            x = np.maximum(x + layer(x), 0)
        return self._up(x).reshape(-1, *blocks.shape[1:]).transpose(np.argsort(order)).reshape(-1, *shape)


@functools.cache
def trained(ndim: int) -> Level:
    with np.load(Path(__file__).with_name(f"weights_{ndim}d.npz")) as arrays:
        return Level(dict(arrays))
