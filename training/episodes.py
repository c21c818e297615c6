"""A simulated annotator, who clicks where the network was wrong."""

from dataclasses import dataclass

import numpy as np
from scenes import Scene

from napari_graphseg.learned.resample import spread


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
