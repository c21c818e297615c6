"""The U-Net that training/train.py fits: its answer, and the gradient of its weights."""

import functools
import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Protocol, runtime_checkable

import numpy as np

from ..errors import InputError
from ..grid import Array
from ..terms.volume import Volume
from .convolution import Convolution

GRID_STEP = 16  # every network takes grids whose sides are multiples of this


class UNet:
    """Halves the grid, works there and in the `UNet` of the coarser levels, and answers on the grid that came in."""

    def __init__(self, arrays: Mapping[str, Array], prefix: str = "") -> None:
        def residual_layers(group: str) -> dict[str, Convolution]:
            names = (f"{prefix}{group}.{number}" for number in itertools.count())
            present = itertools.takewhile(lambda name: f"{name}.bias" in arrays, names)
            return {name: Convolution(arrays[f"{name}.weight"], arrays[f"{name}.bias"]) for name in present}

        self.arrays, self._prefix = arrays, prefix
        down, up = arrays[f"{prefix}down.weight"], arrays[f"{prefix}up.weight"]
        self._down = Convolution(down.reshape(len(down), -1, 1), arrays[f"{prefix}down.bias"])
        self._before, self._after = residual_layers("before"), residual_layers("after")
        self._inner = UNet(arrays, f"{prefix}inner.") if f"{prefix}inner.up.bias" in arrays else None
        self._up = Convolution(up.reshape(len(up), -1).T[..., None], arrays[f"{prefix}up.bias"].repeat(up[0, 0].size))

    def __call__(self, x: Array, tape: list[Array] | None = None) -> Array:
        """(inputs, *shape) -> (outputs, *shape), where every level can halve `shape`. `backward` needs the `tape`."""

        def kept(values: Array) -> Array:
            if tape is not None:
                tape.append(values)
            return values

        x = kept(np.maximum(self._down(kept(_to_channels(x))), 0))
        for layer in self._before.values():
            x = kept(np.maximum(x + layer(x), 0))
        x = kept(x if self._inner is None else x + self._inner(x, tape))
        for layer in self._after.values():
            x = kept(np.maximum(x + layer(x), 0))
        return _to_space(self._up(x))

    def backward(self, slope: Array, tape: list[Array], gradients: dict[str, Array]) -> Array | None:
        """Fill in the gradient of each array from `slope`, that of the answer. An inner level returns its input's."""

        def through(layers: dict[str, Convolution], slope: Array) -> Array:
            for name, layer in reversed(layers.items()):
                slope = slope * (tape.pop() > 0)
                gradients[f"{name}.weight"], gradients[f"{name}.bias"] = layer.gradients(tape[-1], slope)
                slope += layer.transposed(slope)
            return slope

        up, down, slope = f"{self._prefix}up", f"{self._prefix}down", _to_channels(slope)
        weight, bias = self._up.gradients(tape[-1], slope)
        gradients[f"{up}.weight"] = weight[..., 0].T.reshape(self.arrays[f"{up}.weight"].shape)
        gradients[f"{up}.bias"] = bias.reshape(len(self.arrays[f"{up}.bias"]), -1).sum(axis=1)
        slope = through(self._after, self._up.transposed(slope))
        tape.pop()
        if self._inner is not None:
            slope = slope + self._inner.backward(slope, tape, gradients)
        slope = through(self._before, slope) * (tape.pop() > 0)
        weight, gradients[f"{down}.bias"] = self._down.gradients(tape.pop(), slope)
        gradients[f"{down}.weight"] = weight.reshape(self.arrays[f"{down}.weight"].shape)
        return _to_space(self._down.transposed(slope)) if self._prefix else None


def _to_channels(x: Array) -> Array:
    """Split each axis into (half, 2), and move the twos among the channels."""
    half = [size // 2 for size in x.shape[1:]]
    blocks = x.reshape(len(x), *itertools.chain(*((size, 2) for size in half)))
    return blocks.transpose(0, *range(2, 2 * x.ndim, 2), *range(1, 2 * x.ndim - 1, 2)).reshape(-1, *half)


def _to_space(x: Array) -> Array:
    """The inverse of `_to_channels`."""
    half, ndim = x.shape[1:], x.ndim - 1
    order = itertools.chain(*((ndim + axis, axis) for axis in range(1, x.ndim)))
    return x.reshape(-1, *[2] * ndim, *half).transpose(0, *order).reshape(-1, *(2 * size for size in half))


def read_weights(path: Path) -> dict[str, Array]:
    with np.load(path) as arrays:
        return dict(arrays)


@functools.cache
def trained(ndim: int) -> UNet:
    return UNet(read_weights(Path(__file__).with_name(f"weights_{ndim}d.npz")))


@runtime_checkable
class Tuned(Protocol):
    """What solvers and tracers need of a `Model`."""

    def network(self, task: str, volume: Volume, voxel: Array) -> UNet | None:
        """The network for "masks" or "traces" around a voxel, or None for the shipped one."""


class _Shipped:
    def network(self, task: str, volume: Volume, voxel: Array) -> None:
        return None


def checked_model(model: object) -> Tuned:
    if model is None:
        return _Shipped()
    if not isinstance(model, Tuned):
        raise InputError(f"model must come from gs.learn or gs.load_model, and is a {type(model).__name__}.")
    return model
