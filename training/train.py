"""Train the network of the default method, and write its weights as plain arrays.

The same command goes on from its last checkpoint. A run is fixed by its options, whether or not it is interrupted.
"""

import collections
import functools
import time

import numpy as np
import torch
from episodes import begin_episode
from mosaics import mosaic
from real import cutout, read_sets
from scenes import single
from torch.nn import functional
from trainer import Trainer, layout, option_parser
from unet import LEVELS, UNet, fold, grow

from napari_graphseg.learned.features import FEATURES

BATCH = {2: 16, 3: 6}
LIVE_EPISODES = 30  # batches
# For each source of scenes: its share of the episodes, and how many episodes a scene serves.
SOURCES = {
    2: {"single": (0.66, 4), "mosaic": (0.2, 16), "real": (0.14, 1)},
    3: {"single": (0.6, 6), "mosaic": (0.38, 30), "real": (0.02, 1)},
}
LIVE_SCENES = 400  # of each source
MUON_RATE, ADAM_RATE = 0.002, 0.0005
WARM_UP, COOLING_SHARE = 50, 0.7  # steps, and the share of the run over which the rates fall to nothing
CHECKPOINT_STEPS = 500


def losses(logits, truth, allowed):
    """Cross-entropy a unit of object, plus soft Dice, for each sample."""
    axes = tuple(range(1, truth.ndim))
    area = truth.sum(axes)
    entropy = (functional.binary_cross_entropy_with_logits(logits, truth, reduction="none") * allowed).sum(axes)
    probability = logits.sigmoid() * allowed
    dice = (2 * (probability * truth).sum(axes) + 1) / (probability.sum(axes) + area + 1)
    return 0.5 * entropy / (area + 0.08 * truth[0].numel()) + 1 - dice, dice


def episode_maker(ndim, seed, real):
    """A function that begins the nth episode. Scenes are dear, so each serves several episodes."""
    makers = {"single": functools.partial(single, ndim=ndim), "mosaic": functools.partial(mosaic, ndim=ndim)}
    if real:
        makers["real"] = functools.partial(cutout, sets=read_sets(real, ndim))
    names, odds = list(makers), np.array([SOURCES[ndim][name][0] for name in makers])

    @functools.lru_cache(5 * LIVE_SCENES)
    def scene(source, number):
        return makers[names[source]](np.random.default_rng([seed, source, number]))

    def begin(rng, count):
        source = rng.choice(len(names), p=odds / odds.sum())
        share, uses = SOURCES[ndim][names[source]]
        newest = 20 + int(count * share / uses)
        return names[source], begin_episode(rng, scene(source, rng.integers(max(newest - LIVE_SCENES, 0), newest)))

    return begin


def answers(rng, network, features):
    """The network's logits for a batch, which it sees mirrored, turned and with other hues."""
    ndim, last = features.ndim - 2, -1 - rng.integers(2)
    flips = [axis for axis in range(-ndim, 0) if rng.random() < 0.5]
    features[:, 2:4] *= torch.from_numpy(rng.choice(np.float32([-1, 1]), (len(features), 2, *[1] * ndim)))
    x = features.flip(flips).transpose(-1, last).contiguous(memory_format=layout(ndim))
    with torch.autocast("cpu", torch.bfloat16):
        return network(x)[:, 0].float().transpose(-1, last).flip(flips)


def train(options):
    ndim, begin = options.ndim, episode_maker(options.ndim, options.seed, options.real)
    torch.manual_seed(options.seed)
    network = fold(UNet(ndim, FEATURES, 1, LEVELS[ndim])).to(memory_format=layout(ndim))
    if options.start:
        grow(network, options.start)
    trainer = Trainer(network, MUON_RATE, ADAM_RATE, options.output)
    rng, done, begun, episodes = trainer.resume(np.random.default_rng(options.seed), 0, 0, [])
    scores = collections.defaultdict(list)
    for step in range(done + 1, options.steps + 1):
        while len(episodes) < LIVE_EPISODES * BATCH[ndim]:
            episodes.append(begin(rng, begun))
            begun += 1
        batch = [episodes[index] for index in rng.choice(len(episodes), BATCH[ndim], replace=False)]
        shown = zip(*(episode.show(rng) for _, episode in batch), strict=True)
        features, truth, allowed = (torch.from_numpy(np.stack(arrays)) for arrays in shown)
        logits = answers(rng, network, features)
        loss, dice = losses(logits, truth, allowed)
        share = min(step / WARM_UP, 1, (1 - step / options.steps) / COOLING_SHARE)
        trainer.descend(loss.mean(), step, options.rate * share)
        for (source, episode), answer, score in zip(batch, logits.detach().numpy(), dice.tolist(), strict=True):
            scores[source if episode.plan[0] == "first" else episode.plan[0]].append(score)
            episode.advance(answer.copy())
        episodes = [(source, episode) for source, episode in episodes if episode.plan]
        if step % CHECKPOINT_STEPS == 0 or step == options.steps:
            means = ", ".join(f"{name} {np.mean(values):.3f}" for name, values in sorted(scores.items()))
            print(f"step {step}, {time.process_time():.0f} s, soft Dice: {means}", flush=True)
            scores.clear()
            trainer.save(rng, step, begun, episodes)


if __name__ == "__main__":
    train(option_parser(__doc__).parse_args())
