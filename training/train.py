"""Train the network of the default method on generated scenes, and write its weights as plain arrays.

A scene is shown several times: first with its box or first click, then with the network's last answer and,
mostly, one more click where that answer was wrong.
"""

import argparse
import copy
import time
from pathlib import Path

import numpy as np
import torch
from episodes import Episode
from scenes import generate
from torch import nn
from torch.nn import functional
from unet import LEVELS, Layer, Level, export

from napari_graphseg.learned.features import FEATURES, inputs

BATCH = {2: 16, 3: 6}
LIVE_SCENES = {2: 1500, 3: 400}
RESTART = 0.3  # the chance that a scene's prompts are dropped after a showing
REPLACE = 0.55  # the chance that a new scene then takes its place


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
