"""The brushes that every style paints with."""

import numpy as np
from canvas import Canvas, step
from shapes import log_uniform, random_shape


class Painter:
    """An image under construction. `target` is the depth below the surface of the object to find."""

    def __init__(self, canvas: Canvas, target: np.ndarray, channels: int):
        self.canvas, self.rng, self.target, self.channels = canvas, canvas.rng, target, channels
        self.image = np.zeros((channels, *canvas.shape), np.float32)
        self.others = np.zeros(canvas.shape, bool)  # where the neighbours lie
        self.saturation = self.rng.uniform(0.15, 1)

    def chance(self, probability):
        return self.rng.random() < probability

    def between(self, low, high):
        return float(log_uniform(self.rng, low, high))

    def sign(self, positive=0.5):
        return 1.0 if self.chance(positive) else -1.0

    def column(self, values):
        return np.float32(values).reshape(-1, *[1] * self.canvas.ndim)

    def colour(self):
        grey, hue = self.rng.random(), self.rng.random(self.channels)
        return self.column(grey + self.saturation * (hue - grey))

    def tint(self, spread=0.3):
        return self.column(1 + spread * self.rng.normal(size=self.channels))

    def grain(self, low, high, finest=0.025, coarsest=0.25):
        return self.between(low, high) * self.canvas.texture(self.between(finest, coarsest))

    def cover(self, depth, softness=0.0):
        return step(depth / (0.7 * self.canvas.voxel + softness))

    def paint(self, alpha, value):
        self.image += alpha * (value - self.image)

    def band(self, depth, width, gaps=0.0):
        """A line along a surface, which fades over a share of its length that grows with `gaps`."""
        width = max(width, 0.5 * self.canvas.voxel) * np.exp(0.25 * self.canvas.noise(0.3))
        line = np.exp(-((depth / width) ** 2).clip(0, 20))
        return line * step(0.8 * self.canvas.noise(self.between(0.15, 0.6)) + 2.2 - 2.5 * gaps) if gaps else line

    def stray(self, odds, smallest, largest):
        shape = random_shape(self.rng, self.canvas.ndim, odds, 0.3)
        return self.canvas.depth(shape, self.canvas.anywhere(), self.between(smallest, largest))

    def neighbours(self, count, odds):
        """Depths of objects of the target's size that touch it or lie near it."""
        outside = (
            self.canvas.points[:, np.abs(self.target.ravel() + 0.05).argsort()[: self.target.size // 12]]
            if count
            else None
        )
        for _ in range(count):
            contact, size = outside[:, self.rng.integers(outside.shape[1])], self.rng.uniform(0.55, 1.25)
            centre = contact * (1 + size * self.rng.uniform(0.4, 1.1) / (np.linalg.norm(contact) + 0.05))
            depth = self.canvas.depth(random_shape(self.rng, self.canvas.ndim, odds, 0.2), centre, size)
            self.others |= (depth > 0) & (self.target < 0)
            yield np.minimum(depth, -self.target - self.rng.uniform(-0.06, 0.04)) if self.chance(0.7) else depth

    def spots(self, size, rarity):
        return step(3 * (self.canvas.noise(size) - rarity))

    def patches(self):
        """A random part of the canvas, with a straight or winding edge."""
        if self.chance(0.5):
            return self.canvas.ramp() + self.rng.uniform(-0.9, 0.6) + self.between(0.005, 0.15) * self.canvas.noise(0.3)
        scale = self.between(0.25, 1)
        return scale * (self.canvas.noise(scale) + 0.15 * self.canvas.noise(scale / 3) - self.rng.uniform(0, 1))

    def finish(self, blur, noise):
        """Optics and the sensor."""
        canvas = self.canvas
        self.image = canvas.blur(self.image, blur * canvas.voxel / np.maximum(canvas.spacing, canvas.voxel))
        grains = self.rng.standard_normal(self.image.shape if self.chance(0.5) else canvas.shape, np.float32)
        if self.chance(0.4):
            grains = 2 * canvas.blur(grains, self.rng.uniform(0.5, 0.9))
        return self.image + noise * grains
