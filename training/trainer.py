"""How every network here takes a step, and keeps a checkpoint."""

import argparse
import copy
from pathlib import Path

import torch
from torch import nn
from unet import export

LEAST_FILTER = 0.7  # the size that steps are scaled to, for a filter that begins as nothing


class Muon(torch.optim.Optimizer):
    """Momentum whose steps are orthogonalised by Newton-Schulz iteration, for the kernels of convolutions.

    Steps are scaled to each filter's first size, and taken about the layer's mean input, so that they leave its mean
    output alone. That does the work of batch normalisation, at less cost.
    """

    def __init__(self, layers):
        super().__init__([layer.weight for layer in layers], {"lr": 0.0})
        self.layers = layers
        for layer in layers:
            layer.register_forward_pre_hook(self.watch)

    @torch.no_grad()
    def watch(self, layer, arguments):
        weight, state = layer.weight, self.state[layer.weight]
        mean = arguments[0].movedim(1, -1).flatten(0, -2)[::7].float().mean(0).repeat_interleave(weight[0, 0].numel())
        if not state:
            sizes = weight.flatten(1).norm(dim=1, keepdim=True).clamp(min=LEAST_FILTER)
            state.update(momentum=torch.zeros(weight.flatten(1).shape), sizes=(sizes + sizes.mean()) / 2, mean=mean)
        state["mean"].lerp_(mean, 0.05)

    @torch.no_grad()
    def step(self):
        for layer in self.layers:
            state = self.state[layer.weight]
            gradient = layer.weight.grad.flatten(1) - torch.outer(layer.bias.grad, state["mean"])
            x = gradient.lerp(state["momentum"].lerp_(gradient, 0.07), 0.93) * state["sizes"]
            x = (x / (x.norm() + 1e-9)).bfloat16()
            for _ in range(4):
                gram = x @ x.T
                x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
            x = x * (self.param_groups[0]["lr"] * state["sizes"])
            layer.weight -= x.reshape(layer.weight.shape)
            layer.bias += x @ state["mean"]


def option_parser(description, takes_real=True):
    """The options that the training scripts share."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("ndim", type=int, choices=(2, 3))
    parser.add_argument("output", type=Path, help="the .npz file to write; the .pt checkpoint goes beside it")
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--start", type=Path, help="the .npz weights to begin with, instead of random ones")
    parser.add_argument("--rate", type=float, default=1, help="a factor on the learning rates")
    parser.add_argument("--seed", type=int, default=0)
    if takes_real:
        parser.add_argument("--real", type=Path, help="a folder of real images to mix in, as real.py describes")
    return parser


def layout(ndim):
    return torch.channels_last if ndim == 2 else torch.channels_last_3d


class Trainer:
    """A folded network's optimisers, and the running mean of its weights, which is what is written to `output`."""

    def __init__(self, network, muon_rate, adam_rate, output):
        torch.set_num_threads(1)
        torch.set_flush_denormal(True)
        self.network, self.average, self.output = network, copy.deepcopy(network), output
        layers = [module for module in network.modules() if isinstance(module, nn.Conv2d | nn.Conv3d)]
        rest = [p for p in network.parameters() if all(p is not layer.weight for layer in layers)]
        self.peaks = {Muon(layers): muon_rate, torch.optim.AdamW(rest, betas=(0.9, 0.98), fused=True): adam_rate}
        self.parts, self.checkpoint = [network, self.average, *self.peaks], output.with_suffix(".pt")

    def descend(self, loss, step, share):
        """One step, at this share of the peak rates."""
        self.network.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.network.parameters(), 2.0)
        for optimiser, peak in self.peaks.items():
            optimiser.param_groups[0]["lr"] = float(peak * share)
            optimiser.step()
        if step % 5 == 0:
            for mean, value in zip(self.average.parameters(), self.network.parameters(), strict=True):
                mean.data.lerp_(value.data, max(0.025, 25 / (step + 20)))

    def save(self, *progress):
        torch.save(([part.state_dict() for part in self.parts], *progress), draft := self.output.with_suffix(".part"))
        draft.replace(self.checkpoint)
        export(self.average, self.output)

    def resume(self, *start):
        """The progress of the last `save`, or else `start`."""
        if not self.checkpoint.exists():
            return start
        states, *progress = torch.load(self.checkpoint, weights_only=False)
        for part, state in zip(self.parts, states, strict=True):
            part.load_state_dict(state)
        return progress
