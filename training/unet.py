"""The network in PyTorch. napari_graphseg.learned.network runs what `export` writes."""

import copy

import numpy as np
import torch
from torch import nn

# Channels, and residual layers before and after the visit to the next level, from the finest level to the coarsest.
LEVELS = {2: [(32, 1, 1), (48, 2, 2), (64, 2, 2), (96, 4, 0)], 3: [(24, 1, 1), (48, 2, 2), (64, 4, 0)]}


class Layer(nn.Sequential):
    def __init__(self, ndim, inputs, outputs, size, stride=1):
        convolution, norm = (nn.Conv2d, nn.BatchNorm2d) if ndim == 2 else (nn.Conv3d, nn.BatchNorm3d)
        super().__init__(convolution(inputs, outputs, size, stride, (size - 1) // 2, bias=False), norm(outputs))

    def folded(self):
        convolution, norm = self
        gain = norm.weight / (norm.running_var + norm.eps).sqrt()
        weight = convolution.weight * gain.reshape(-1, *[1] * (convolution.weight.ndim - 1))
        return weight, norm.bias - gain * norm.running_mean


class UNet(nn.Module):
    """Halve the grid, work there and on the coarser levels, and answer on the grid that came in."""

    def __init__(self, ndim, inputs, outputs, levels):
        super().__init__()
        (width, before, after), *coarser = levels
        self.down = Layer(ndim, inputs, width, 2, 2)
        self.before = nn.ModuleList(Layer(ndim, width, width, 3) for _ in range(before))
        self.inner = UNet(ndim, width, width, coarser) if coarser else None
        self.after = nn.ModuleList(Layer(ndim, width, width, 3) for _ in range(after))
        self.up = (nn.ConvTranspose2d if ndim == 2 else nn.ConvTranspose3d)(width, outputs, 2, 2)
        for layer in [*self.before, *self.after]:
            nn.init.constant_(layer[1].weight, 0.5)

    def forward(self, x):
        x = self.down(x).relu_()
        for layer in self.before:
            x = (x + layer(x)).relu_()
        if self.inner is not None:
            x = x + self.inner(x)
        for layer in self.after:
            x = (x + layer(x)).relu_()
        return self.up(x)


def fold(network):
    """Put in each Layer's place the plain convolution that it amounts to. The parameters then have `export`'s names."""
    for parent in list(network.modules()):
        for name, layer in list(parent.named_children()):
            if isinstance(layer, Layer):
                layer[0].weight, layer[0].bias = (nn.Parameter(part.detach()) for part in layer.folded())
                setattr(parent, name, layer[0])
    return network


def load(network, path):
    """Give a folded network the weights that `export` wrote."""
    with np.load(path) as arrays:
        network.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})


def grow(network, path):
    """As `load`, for weights that may be narrower or shallower. What is new has no say in the answer at first."""
    with np.load(path) as arrays, torch.no_grad():
        for name, parameter in network.named_parameters():
            if name not in arrays:
                parameter.zero_()
                continue
            old = torch.from_numpy(arrays[name])
            outputs = int(name.endswith("up.weight"))  # a transposed convolution has them on its second axis
            parameter.narrow(outputs, 0, old.shape[outputs]).zero_()
            parameter[tuple(map(slice, old.shape))] = old


def export(network, path):
    arrays = fold(copy.deepcopy(network)).state_dict()
    np.savez_compressed(
        path, **{name: array.detach().contiguous().numpy().astype(np.float16) for name, array in arrays.items()}
    )
