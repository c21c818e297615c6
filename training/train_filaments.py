"""Train the tracer's network on generated scenes, and write its weights as plain arrays."""

import time

import numpy as np
import torch
from filament_scenes import generate, photograph
from torch import nn
from torch.nn import functional
from trainer import Trainer, layout, option_parser
from unet import UNet, fold, load

from napari_graphseg.tracing.features import CENTRE, FEATURES, MASK, ORIENTATION, OUTPUTS, RADIUS, features
from napari_graphseg.tracing.profile import SURVEY_WINDOW

LEVELS = {2: [(24, 1, 1), (32, 1, 2), (48, 3, 0)], 3: [(16, 1, 1), (32, 1, 1), (32, 1, 0)]}
WINDOW = {2: (64, 64), 3: (16, 40, 40)}
BATCH = {2: 12, 3: 4}
LIVE_SCENES = {2: 2000, 3: 800}
NEW_SCENES = {2: 2, 3: 1}  # at each step; a scene costs more to make than to learn from, so it is shown several times
SURVEY_STEPS = 6  # one step in so many shows the small windows in which clicks are examined
MUON_RATE, ADAM_RATE = 0.002, 0.0005
WARM_UP, LAST_RATE = 60, 0.02  # steps, and the share of the peak rate that is left at the end
INVERTED = 0.15  # these teach that a reflex, or the gap between two dark filaments, is no bright filament


def show(rng, scene, window):
    """A window of a scene, turned, photographed and perhaps inverted: the network's input and its truth."""
    ndim = scene.light.ndim
    corner = rng.integers(np.subtract(scene.light.shape, window) + 1)
    crop = tuple(slice(start, start + size) for start, size in zip(corner, window, strict=True))
    is_inverted = rng.random() < INVERTED
    light, truth, order = scene.light[crop], scene.truth[int(is_inverted), :, *crop], np.arange(OUTPUTS[ndim])
    for axis in range(-ndim, 0):
        if rng.random() < 0.5:
            light, truth = np.flip(light, axis), np.flip(truth, axis)
            if ndim == 2:
                order[ORIENTATION] = order[ORIENTATION][[0, 3, 2, 1]]
    if rng.random() < 0.5:
        light, truth = light.swapaxes(-1, -2), truth.swapaxes(-1, -2)
        if ndim == 2:
            order[ORIENTATION] = order[ORIENTATION][[2, 1, 0, 3]]
    image = photograph(rng, light, scene.loudest, scene.backdrop)
    return features(-image if is_inverted else image), truth[order]


def losses(answer, truth):
    """Centreline, mask, radius and, in a plane, orientation."""
    entropy = functional.binary_cross_entropy_with_logits
    centre, mask = truth[:, CENTRE], truth[:, MASK]
    axes = tuple(range(1, centre.ndim))
    # Each scene counts about equally, however few or thin its filaments.
    floor = 0.02 * centre[0].numel()
    near = centre[:, None]
    radius = (answer[:, RADIUS, None] - truth[:, RADIUS, None]).abs()
    parts = [
        (entropy(answer[:, CENTRE], centre, reduction="none").sum(axes) / (centre.sum(axes) + floor)).mean(),
        0.5 * (entropy(answer[:, MASK], mask, reduction="none").sum(axes) / (mask.sum(axes) + floor)).mean(),
        0.3 * (radius * near).sum() / (near.sum() + 1),
    ]
    if truth.ndim == 4:
        turned = entropy(answer[:, ORIENTATION], truth[:, ORIENTATION], reduction="none")
        parts.append(0.1 * (turned * near).sum() / (near.sum() + 1))
    return torch.stack(parts)


def train(options):
    ndim, rng = options.ndim, np.random.default_rng(options.seed)
    torch.manual_seed(options.seed)
    network = fold(UNet(ndim, FEATURES, OUTPUTS[ndim], LEVELS[ndim])).to(memory_format=layout(ndim))
    nn.init.constant_(network.up.bias[: MASK + 1], -3)
    if options.start:
        load(network, options.start)
    trainer = Trainer(network, MUON_RATE, ADAM_RATE, options.output)
    scenes, history, began = [generate(rng, ndim) for _ in range(25 * BATCH[ndim])], [], time.process_time()
    for step in range(1, options.steps + 1):
        scenes = scenes[-LIVE_SCENES[ndim] :] + [generate(rng, ndim) for _ in range(NEW_SCENES[ndim])]
        window, count = (WINDOW[ndim], BATCH[ndim]) if step % SURVEY_STEPS else (SURVEY_WINDOW[ndim], 2 * BATCH[ndim])
        batch = [show(rng, scenes[index], window) for index in rng.integers(len(scenes), size=count)]
        x, truth = (torch.from_numpy(np.stack(part)).float() for part in zip(*batch, strict=True))
        parts = losses(network(x.contiguous(memory_format=layout(ndim))).contiguous(), truth)
        share = min(step / WARM_UP, 1) * np.interp(step, [0, options.steps], (1, LAST_RATE))
        trainer.descend(parts.sum(), step, options.rate * share)
        history.append(parts.tolist())
        if step % 250 == 0 or step == options.steps:
            means = np.mean(history[-250:], axis=0).round(3)
            print(f"step {step}, {time.process_time() - began:.0f} s, losses {means}", flush=True)
            trainer.save()


if __name__ == "__main__":
    train(option_parser(__doc__, takes_real=False).parse_args())
