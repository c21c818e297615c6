"""Train the network of the default method on generated scenes, and write its weights as plain arrays.

A scene is shown several times: first with its box or first click, then with the network's last answer and,
mostly, one more click where that answer was wrong.
"""

import argparse
import copy
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from scenes import Scene, generate
from torch import nn
from torch.nn import functional

from napari_graphseg.learned.features import FEATURES, inputs
from napari_graphseg.learned.resample import spread

# Channels, and residual layers before and after the visit to the next level, from the finest level to the coarsest.
LEVELS = {2: [(24, 1, 1), (32, 2, 2), (48, 2, 2), (64, 3, 0)], 3: [(16, 1, 1), (32, 1, 2), (48, 3, 0)]}
BATCH = {2: 16, 3: 6}
LIVE_SCENES = {2: 1500, 3: 400}
RESTART = 0.3  # the chance that a scene's prompts are dropped after a showing
REPLACE = 0.55  # the chance that a new scene then takes its place


class Layer(nn.Sequential):
    def __init__(self, ndim, inputs, outputs, size, stride=1):
        convolution, norm = (nn.Conv2d, nn.BatchNorm2d) if ndim == 2 else (nn.Conv3d, nn.BatchNorm3d)
        super().__init__(convolution(inputs, outputs, size, stride, (size - 1) // 2, bias=False), norm(outputs))

    def folded(self):
        convolution, norm = self
        gain = norm.weight / (norm.running_var + norm.eps).sqrt()
        weight = convolution.weight * gain.reshape(-1, *[1] * (convolution.weight.ndim - 1))
        return weight, norm.bias - gain * norm.running_mean


class Level(nn.Module):
    """Halve the grid, work there and on the coarser levels, and answer on the grid that came in."""

    def __init__(self, ndim, inputs, outputs, levels):
        super().__init__()
        (width, before, after), *coarser = levels
        self.down = Layer(ndim, inputs, width, 2, 2)
        self.before = nn.ModuleList(Layer(ndim, width, width, 3) for _ in range(before))
        self.inner = Level(ndim, width, width, coarser) if coarser else None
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


def export(network, path):
    arrays = {}
    for name, module in network.named_modules():
        if isinstance(module, Layer):
            arrays[f"{name}.weight"], arrays[f"{name}.bias"] = module.folded()
        elif name.endswith("up"):
            arrays[f"{name}.weight"], arrays[f"{name}.bias"] = module.weight, module.bias
    np.savez_compressed(
        path, **{name: array.detach().contiguous().numpy().astype(np.float16) for name, array in arrays.items()}
    )


class Muon(torch.optim.Optimizer):
    """Momentum whose steps are orthogonalised by Newton-Schulz iteration, for kernels of any rank."""

    def __init__(self, parameters):
        super().__init__(parameters, {"lr": 0.0})

    @torch.no_grad()
    def step(self):
        (group,) = self.param_groups
        for parameter in group["params"]:
            momentum = self.state[parameter].setdefault("momentum", torch.zeros_like(parameter))
            momentum.lerp_(parameter.grad, 0.07)
            x = parameter.grad.lerp(momentum, 0.93).reshape(len(parameter), -1)
            x = x / (x.norm() + 1e-9)
            for _ in range(4):
                gram = x @ x.T
                x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
            parameter.mul_(1 - 0.03 * group["lr"]).sub_(x.reshape(parameter.shape), alpha=group["lr"])


@dataclass
class Episode:
    """A scene, the clicks on it so far and the network's last answer."""

    scene: Scene
    seeds: np.ndarray
    previous: np.ndarray | None = None
    showings: int = 0

    @classmethod
    def begin(cls, rng, scene):
        episode = cls(scene, np.zeros((2, *scene.truth.shape), bool))
        if scene.prompt == "click":
            episode.click(rng, [np.zeros_like(scene.truth), scene.truth > 0.5], carelessness=0.5)
        return episode

    def click(self, rng, errors, carelessness=0.25):
        """Mark the deepest point of the errors, a fairly deep one, or a stroke through it."""
        radius = len(self.scene.truth) / 28
        depth = np.stack(
            [
                error * spread(error, radius) * (1 + 0.05 * spread(error, 3 * radius) / radius**error.ndim)
                for error in errors
            ]
        )
        if depth.max() <= 0:
            return
        if rng.random() < carelessness:
            depth *= rng.random(depth.shape, np.float32) ** 3 if rng.random() < 0.5 else spread_noise(rng, depth.shape)
        label, *point = np.unravel_index(depth.argmax(), depth.shape)
        self.seeds[label][tuple(point)] = True
        if rng.random() < 0.08:
            self.stroke(rng, label, np.array(point))

    def stroke(self, rng, label, point):
        size, way = len(self.scene.truth), rng.normal(size=len(point))
        way[: len(point) - 2] = 0
        path = point + np.outer(np.arange(-size, size) * rng.uniform(0.05, 0.4), way / np.linalg.norm(way))
        brush = rng.uniform(-1, 1, (20, 1, len(point))) * (way != 0) * rng.choice([0, 0.02, 0.05]) * size
        cells = tuple(np.rint(path + brush).reshape(-1, len(point)).astype(int).clip(0, size - 1).T)
        self.seeds[label][cells] |= (self.scene.truth[cells] > 0.5) == label

    def advance(self, rng, probability):
        self.previous, self.showings = probability, self.showings + 1
        if self.scene.prompt == "flat box" or rng.random() < {1: 0.6, 2: 0.3}.get(self.showings, 0.05):
            return
        found, truth = probability > 0.5, self.scene.truth
        if rng.random() < 0.06:  # the full-resolution mask may be wrong where the network is right
            found = np.roll(found, rng.integers(-2, 3, truth.ndim), range(truth.ndim)) & (self.scene.box > -0.5)
        self.click(rng, [found & (truth < 0.4), ~found & (truth > 0.6)])


def spread_noise(rng, shape):
    """Coarse blocks of random weight, to pick an error other than the largest."""
    blocks = rng.random((shape[0], *[4] * (len(shape) - 1)), np.float32) ** 2
    for axis in range(1, len(shape)):
        blocks = blocks.repeat(shape[axis] // 4, axis)
    return blocks


def losses(logits, truth, allowed):
    """Cross-entropy a unit of object, plus soft Dice, for each sample."""
    axes = tuple(range(1, truth.ndim))
    area = truth.sum(axes)
    entropy = (functional.binary_cross_entropy_with_logits(logits, truth, reduction="none") * allowed).sum(axes)
    probability = logits.sigmoid() * allowed
    dice = 2 * (probability * truth).sum(axes) / (probability.sum(axes) + area + 1)
    return 0.5 * entropy / (area + 0.08 * truth[0].numel()) + 1 - dice, dice, probability


def train(options):
    ndim, rng = options.ndim, np.random.default_rng(options.seed)
    torch.manual_seed(options.seed)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    layout = torch.channels_last if ndim == 2 else torch.channels_last_3d
    network = Level(ndim, FEATURES, 1, LEVELS[ndim]).to(memory_format=layout)
    if options.start:
        network.load_state_dict(torch.load(options.start))
    average = copy.deepcopy(network)
    kernels = [module[0].weight for module in network.modules() if isinstance(module, Layer)]
    rest = [p for p in network.parameters() if all(p is not kernel for kernel in kernels)]
    optimisers = {Muon(kernels): 0.012, torch.optim.AdamW(rest, betas=(0.9, 0.98), fused=True): 0.004}
    episodes, scores, began = [], [], time.process_time()
    for step in range(1, options.steps + 1):
        while len(episodes) < min(LIVE_SCENES[ndim], BATCH[ndim] * (8 + step // 3)):
            episodes.append(Episode.begin(rng, generate(rng, ndim)))
        chosen = rng.choice(len(episodes), BATCH[ndim], replace=False)
        batch = [episodes[index] for index in chosen]
        flips = [axis for axis in range(-ndim, 0) if rng.random() < 0.5]
        last = -1 - rng.integers(2)
        x = torch.from_numpy(np.stack([inputs(e.scene.picture, e.scene.box, e.seeds, e.previous) for e in batch]))
        x[:, 2:4] *= torch.from_numpy(rng.choice(np.float32([-1, 1]), (len(batch), 2, *[1] * ndim)))
        logits = network(x.flip(flips).transpose(-1, last).contiguous(memory_format=layout))
        truth = torch.from_numpy(np.stack([e.scene.truth for e in batch]))
        allowed = torch.from_numpy(np.stack([e.scene.box > -0.9 for e in batch]))
        loss, dice, probability = losses(logits[:, 0].transpose(-1, last).flip(flips), truth, allowed)
        network.zero_grad()
        loss.mean().backward()
        nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        rate = min(step / 60, 1) * np.interp(step, [0, options.steps], options.rates)
        for optimiser, peak in optimisers.items():
            optimiser.param_groups[0]["lr"] = float(peak * rate)
            optimiser.step()
        if step % 5 == 0:
            for mean, value in zip(average.state_dict().values(), network.state_dict().values(), strict=True):
                if mean.is_floating_point():
                    mean.lerp_(value, max(0.025, 25 / (step + 20)))
        for index, episode, answer, score in zip(
            chosen, batch, probability.detach().numpy(), dice.tolist(), strict=True
        ):
            scores.append((min(episode.showings, 3), score))
            if rng.random() < RESTART:
                episodes[index] = Episode.begin(rng, generate(rng, ndim) if rng.random() < REPLACE else episode.scene)
            else:
                episode.advance(rng, answer.copy())
        if step % 250 == 0 or step == options.steps:
            showings, values = np.transpose(scores)
            means = " ".join(f"{values[showings == n].mean():.3f}" for n in np.unique(showings))
            print(f"step {step}, {time.process_time() - began:.0f} s, soft Dice by showing: {means}", flush=True)
            scores = []
            torch.save(average.state_dict(), options.output.with_suffix(".pt"))
            export(average, options.output)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ndim", type=int, choices=(2, 3))
    parser.add_argument("output", type=Path, help="the .npz file to write; a .pt checkpoint goes beside it")
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--rates", type=float, nargs=2, default=(1, 0.02), help="first and last share of the peak rate")
    parser.add_argument("--start", type=Path, help="a checkpoint to go on from")
    parser.add_argument("--seed", type=int, default=0)
    train(parser.parse_args())
