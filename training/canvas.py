"""A grid of voxels to draw on, with the textures and filters that scenes are made of."""

import math

import numpy as np
from shapes import directions, log_uniform


def along(values, matrices):
    """Multiply each of the last axes by its matrix."""
    for axis, matrix in enumerate(matrices[:-1], values.ndim - len(matrices)):
        before, (size, *after) = values.shape[:axis], values.shape[axis:]
        values = (matrix @ values.reshape(math.prod(before), size, -1)).reshape(*before, -1, *after)
    return (values.reshape(-1, values.shape[-1]) @ matrices[-1].T).reshape(*values.shape[:-1], -1)


def step(x):
    """0 below -1, 1 above 1, and smooth between."""
    t = np.clip(0.5 + 0.5 * x, 0, 1)
    return t * t * (3 - 2 * t)


class Canvas:
    """Lengths are in the units of shapes.py, so that an object's radius is about 1."""

    def __init__(self, rng, low, high, shape):
        self.rng, self.shape, self.ndim = rng, tuple(int(n) for n in shape), len(shape)
        self.low, self.high = low, high
        self.spacing = (high - low) / shape
        self.voxel = float(np.median(self.spacing))
        self.axes = [np.float32(a + (np.arange(n) + 0.5) * d) for a, n, d in zip(low, shape, self.spacing, strict=True)]
        self.points = np.stack(np.meshgrid(*self.axes, indexing="ij")).reshape(self.ndim, -1)

    def misalign(self, shift):
        """Move each slice sideways, as serial sections and breath-holds do."""
        sideways = self.points.reshape(3, self.shape[0], -1)[1:]
        sideways += self.rng.normal(0, shift, (2, self.shape[0], 1))

    def anywhere(self, count=1):
        return self.rng.uniform(self.low, self.high, (count, self.ndim)).astype(np.float32)

    def depth(self, shape, centre=0.0, size=1.0):
        """The distance below the surface of `shape`, moved and scaled."""
        points = (self.points - np.float32(centre).reshape(-1, 1)) / float(size)
        return (shape(points) * float(size)).reshape(self.shape).astype(np.float32)

    def noise(self, scale):
        """Smooth noise of unit variance, with grains of about `scale`."""
        matrices = []
        for axis, spacing in zip(self.axes, self.spacing, strict=True):
            grain = max(scale * self.rng.uniform(0.8, 1.25), 0.6 * spacing)
            knots = np.arange(axis[0] - grain * self.rng.uniform(1, 2), axis[-1] + 2 * grain, grain)
            bell = np.exp(-(((axis[:, None] - knots) / grain) ** 2).clip(0, 20))
            matrices.append(np.float32(bell / np.linalg.norm(bell, axis=1, keepdims=True)))
        return along(self.rng.standard_normal([m.shape[1] for m in matrices], np.float32), matrices)

    def blur(self, values, voxels):
        matrices = []
        for size, sigma in zip(self.shape, np.broadcast_to(voxels, self.ndim), strict=True):
            bell = np.exp(-0.5 * (((np.arange(size) - np.arange(size)[:, None]) / max(sigma, 0.05)) ** 2).clip(0, 40))
            matrices.append(np.float32(bell / bell.sum(1, keepdims=True)))
        return along(values, matrices)

    def ramp(self):
        return (directions(self.rng, 1, self.ndim) @ self.points).reshape(self.shape)

    def lines(self, scale, width):
        """Winding curves, or sheets in a volume, from 0 to 1."""
        return np.exp(-((self.noise(scale) * float(scale / max(width, 0.5 * self.voxel))) ** 2).clip(0, 20))

    def texture(self, scale):
        """One of several kinds of pattern, with a variance near 1."""
        rng, kind = self.rng, self.rng.random()
        if kind < 0.45:
            return 0.7 * self.noise(scale) + 0.6 * self.noise(2.5 * scale) + 0.4 * self.noise(0.4 * scale)
        if kind < 0.6:
            return self.noise(scale)
        if kind < 0.75:
            return float(rng.choice([-3, 3])) * step(2 * (self.noise(scale) - rng.uniform(0.8, 2))) + 0.5 * self.noise(
                scale
            )
        if kind < 0.85:
            return float(rng.choice([-1.6, 1.6])) * (np.abs(self.noise(1.5 * scale)) - 0.8)
        if kind < 0.92:
            return np.tanh(3 * self.noise(1.5 * scale))
        period = max(scale * 3, 3 * self.voxel)
        wave = np.sin(
            self.ramp() * float(2 * np.pi / period)
            + rng.uniform(0.5, 3) * self.noise(float(log_uniform(rng, 0.2, 0.8)))
        )
        return wave * (0.8 + 0.4 * self.noise(0.3)) + 0.4 * self.noise(scale)

    def cells(self, size):
        """A mosaic: the index of each voxel's cell, and its distance to the cell's wall."""
        count = int(np.clip(np.prod((self.high - self.low) / size + 0.5), 3, 36))
        sites = self.anywhere(count) * 1.2
        bend = np.stack([self.noise(0.5 * size).ravel() for _ in range(self.ndim)]) * float(
            size * self.rng.uniform(0.02, 0.13)
        )
        distances = (sites**2).sum(1)[:, None] - 2 * sites @ (self.points + bend)
        nearest, voxels = distances.argmin(0), np.arange(distances.shape[1])
        least = distances[nearest, voxels]
        apart = 2 * np.linalg.norm(sites[:, None] - sites, axis=-1) + 1e-6
        walls = (distances - least) / apart[:, nearest]
        walls[nearest, voxels] = np.inf
        return nearest.reshape(self.shape), walls.min(0).reshape(self.shape)
