"""Fit the small network that rates candidates, on the instance network's answers. Run it after training."""

import argparse
from pathlib import Path

import numpy as np
import torch
from crowds import crowd
from torch.nn import functional
from train_instances import REAL_SHARE, crowded_sets, pick_examples, real_crowd

from napari_graphseg.grid import whole_region
from napari_graphseg.instances import features
from napari_graphseg.instances.kind import contrast_of, kind_of
from napari_graphseg.instances.search import describe
from napari_graphseg.monitor import Monitor
from napari_graphseg.terms.volume import Volume

HIDDEN, STEPS = 24, 1500
WRONG_DICE, RIGHT_DICE = 2 / 3, 0.85  # half an object has the first
PLAIN_SHARE, TAKEN_SHARE = (
    0.2,
    0.6,
)  # of the scenes: searched without the examples' appearance, and without their voxels
FEWEST_VOXELS = 20  # a smaller object is not one that anybody wants


def best_dice(forest, truth):
    """Of each candidate, with any true object."""
    sizes, is_shown = np.bincount(truth.ravel()), (forest.basins >= 0) & (forest.inside > 0.5)
    shared = np.zeros((len(forest.children), len(sizes)))
    np.add.at(shared, (forest.basins[is_shown], truth[is_shown]), 1)
    for node in np.flatnonzero(forest.children[:, 0] >= 0):
        shared[node] = shared[forest.children[node]].sum(axis=0)
    shared = shared[forest.candidates]
    return (2 * shared / (shared.sum(axis=1, keepdims=True) + sizes + 1e-9))[:, 1:].max(axis=1, initial=0)


def rows(rng, scene):
    """The descriptions of a scene's candidates, and their Dice."""
    volume, examples = Volume(scene.image, scene.spacing, 0), pick_examples(rng, scene.labels)
    is_example = np.isin(scene.labels, examples)
    kind, _ = kind_of([(volume, scene.labels * is_example)])
    if scene.is_plain and rng.random() < PLAIN_SHARE:
        kind = kind._replace(appearance=None)
    truth = scene.labels * (np.bincount(scene.labels.ravel()) >= FEWEST_VOXELS)[scene.labels]
    taken = is_example & (rng.random() < TAKEN_SHARE)
    forest, descriptions = describe(volume, whole_region(volume.shape), contrast_of(volume), kind, Monitor(), taken)
    return descriptions, best_dice(forest, features.labels_on(truth * ~taken, forest.basins.shape))


def fit(options):
    rng, sets = np.random.default_rng(12345), crowded_sets(options.real, options.ndim)
    torch.manual_seed(0)
    torch.set_num_threads(1)
    scenes = (
        real_crowd(rng, sets) if sets and rng.random() < REAL_SHARE else crowd(rng, options.ndim)
        for _ in range(options.scenes)
    )
    found = [rows(rng, scene) for scene in scenes]
    x, dice = (torch.from_numpy(np.concatenate(part)).float() for part in zip(*found, strict=True))
    # Each scene counts about equally, however crowded.
    weights = torch.cat([torch.full((len(own),), 1 / (len(own) + 30)) for _, own in found])
    truth = torch.stack([((dice - WRONG_DICE) / (RIGHT_DICE - WRONG_DICE)).clip(0, 1), dice], dim=1)
    network = torch.nn.Sequential(torch.nn.Linear(x.shape[1], HIDDEN), torch.nn.ReLU(), torch.nn.Linear(HIDDEN, 2))
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.03)
    for step in range(STEPS):
        batch = torch.multinomial(weights, 1024, replacement=True)
        loss = functional.binary_cross_entropy_with_logits(network(x[batch]), truth[batch])
        optimiser.zero_grad()
        loss.backward()
        optimiser.param_groups[0]["lr"] = 0.03 * (1 - step / STEPS)
        optimiser.step()
    print(f"{len(x)} candidates, {truth[:, 0].mean():.0%} of them right; loss {loss.item():.3f}")
    names = "hidden", "hidden_bias", "output", "output_bias"
    np.savez(options.output, **{n: p.detach().numpy() for n, p in zip(names, network.parameters(), strict=True)})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ndim", type=int, choices=(2, 3))
    parser.add_argument("output", type=Path)
    parser.add_argument("--scenes", type=int, default=500)
    parser.add_argument("--real", type=Path, help="a folder of real images to mix in, as real.py describes")
    fit(parser.parse_args())
