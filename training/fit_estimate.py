"""Fit the calibration behind a mask's expected Dice, by segmenting scenes whose truth is known.

Run it whenever the network's weights or the default method change. It needs no PyTorch.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from episodes import field_of_view
from mosaics import mosaic
from real import cutout, read_sets
from scenes import single
from scipy import ndimage as ndi
from scipy.optimize import least_squares
from scipy.special import expit

import napari_graphseg as gs
from napari_graphseg.grid import bounding_region, corners
from napari_graphseg.learning.episodes import deep_point, loose_box
from napari_graphseg.solvers.estimate import CALIBRATION

# By the number of dimensions, for each source: how many scenes, and how many objects of each.
SCENES = {
    2: {"single": (220, 1), "mosaic": (30, 4), "real": (330, 1)},
    3: {"single": (80, 1), "mosaic": (14, 6), "real": (30, 1)},
}
CLICK_SHARE, OUTLINE_SHARE = 0.5, 0.05  # Of the wide scenes, and of the rest.
CLASSIC_SHARE, CLASSIC = 0.06, ("grabcut", "onecut")
CORRECTED_SHARE, CORRECTIONS = 0.25, (1, 2, 4, 8)
RIDGE = 0.3
SMALL_ERROR = 0.1  # Larger errors of Dice count less than their square.


def opening(rng, truth, is_wide):
    """A click, an outline or a box."""
    if is_wide and rng.random() < CLICK_SHARE:
        return gs.Seeds([deep_point(rng, np.float32(truth), 0.8)])
    if rng.random() < OUTLINE_SHARE:
        return gs.Outline(ndi.binary_dilation(truth, iterations=rng.integers(2, 6)))
    return gs.Box(*corners(bounding_region(loose_box(rng, truth) > 0)))


def results(rng, scene):
    """The first result for an object of the scene, and perhaps a corrected one, each with its Dice."""
    truth = scene.labels == rng.choice(len(scene.odds), p=scene.odds / scene.odds.sum())
    seen = field_of_view(rng, truth)
    truth, prompts = truth[seen], [opening(rng, truth[seen], scene.is_wide)]
    is_classic = isinstance(prompts[0], gs.Box) and rng.random() < CLASSIC_SHARE
    segmenter = gs.Segmenter(scene.image[:, *seen], scene.spacing, 0, rng.choice(CLASSIC) if is_classic else "auto")
    clicks = rng.choice(CORRECTIONS[: 4 if truth.ndim == 2 else 3]) if rng.random() < CORRECTED_SHARE else 0
    for count in range(clicks + 1):
        result = segmenter.solve(prompts)
        if count in (0, clicks) and result.mask.any():
            yield result, 2 * (result.mask & truth).sum() / (result.mask.sum() + truth.sum())
        if count == clicks or not (errors := np.float32(truth) - result.mask).any():
            return
        point = deep_point(rng, errors, 0.3)
        prompts.append(gs.Seeds([point], int(truth[tuple(point)])))


def examples(rng, real, scale=1.0):
    """The name of a source, a result and its Dice."""
    for ndim, sources in SCENES.items():
        sets = read_sets(real, ndim) if real else []
        for source, (scenes, objects) in sources.items():
            for _ in range(round(scale * scenes) if source != "real" or sets else 0):
                scene = (
                    cutout(rng, sets) if source == "real" else {"single": single, "mosaic": mosaic}[source](rng, ndim)
                )
                for _ in range(objects):
                    for result, dice in results(rng, scene):
                        yield f"{source} {ndim}D", result, dice


def fit(table, dice):
    """The weight of each column, of which the first is constant. The penalty is on weights of standardised columns."""
    penalty = RIDGE * table.std(axis=0)

    def residuals(weights):
        errors = expit(table @ weights) - dice
        return np.append(errors / (1 + (errors / SMALL_ERROR) ** 2) ** 0.25, penalty * weights)

    return least_squares(residuals, np.zeros(table.shape[1])).x


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--real", type=Path, help="a folder of real images, as for train.py")
    parser.add_argument("--scale", type=float, default=1.0, help="times the usual number of scenes")
    parser.add_argument("--out", type=Path, default=CALIBRATION)
    options = parser.parse_args()
    rows = [
        (source, result.judge.signs(result.region_labels, 1), dice)
        for source, result, dice in examples(np.random.default_rng(0), options.real, options.scale)
    ]
    sources, found, dice = (np.array(column) for column in zip(*rows, strict=True))
    table = np.array([list(own.values()) for own in found])
    weights = fit(table, dice)
    calibration = dict(zip(found[0], weights.round(4).tolist(), strict=True))
    options.out.write_text(json.dumps(calibration, indent=2) + "\n", encoding="utf-8")
    errors = expit(table @ weights) - dice
    for source in dict.fromkeys(sources):
        own = errors[sources == source]
        print(f"{source}: {len(own)} masks, bias {own.mean():+.3f}, error {np.abs(own).mean():.3f}")


if __name__ == "__main__":
    main()
