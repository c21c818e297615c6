"""Curves that wind, fork and run side by side, and the voxels around them. Lengths are in finest voxels."""

from typing import NamedTuple

import numba
import numpy as np
from shapes import directions, log_uniform

THINNEST, WIDEST = 0.4, {2: 10.0, 3: 7.0}  # radii; wider filaments are traced in a binned image


class Curve(NamedTuple):
    points: np.ndarray
    radii: np.ndarray
    contrast: float


def wave(rng, places, period):
    """Smooth noise along a curve, with a variance near 1."""
    knots = rng.standard_normal(int(places[-1] / period) + 3)
    index, share = np.divmod(places / period + rng.random(), 1)
    index, share = index.astype(int), share * share * (3 - 2 * share)
    return 1.15 * (knots[index] * (1 - share) + knots[index + 1] * share)


@numba.njit(cache=True)
def _walk(start, heading, kicks, memory, stride):
    points, turn = np.empty_like(kicks), np.zeros_like(heading)
    points[0] = start
    for index in range(1, len(kicks)):
        turn = memory * turn + np.sqrt(1 - memory**2) * kicks[index]
        heading = heading + turn
        heading /= np.sqrt((heading**2).sum())
        points[index] = points[index - 1] + stride * heading
    return points


class Grower:
    """Draws the curves of one scene, which share a habit of growth."""

    def __init__(self, rng, extent):
        self.rng, self.extent, self.ndim = rng, extent, len(extent)
        self.radius = log_uniform(rng, 0.5, 2.5) if rng.random() < 0.52 else log_uniform(rng, 1.8, WIDEST[self.ndim])
        self.bend = log_uniform(rng, 0.008, 0.13)
        self.kinks = rng.choice([0, 0.03, 0.15], p=[0.55, 0.3, 0.15])
        self.wiggle = log_uniform(rng, 0.3, 1.8) * (rng.random() < 0.4)
        self.forks = rng.choice(
            [0, 0.7, 2.0, 6.0], p=[0.25, 0.25, 0.3, 0.2] if self.ndim == 2 else [0.1, 0.2, 0.3, 0.4]
        )
        self.variety = rng.uniform(0.05, 0.6)
        self.fading = rng.uniform(0, 1)  # how much fainter thin filaments are
        self.flatness = rng.choice([1, 0.5, 0.2]) if self.ndim == 3 else 1

    def line(self, start, heading, length, radius):
        rng, stride = self.rng, max(1.5, 0.6 * radius)
        count = int(length / stride) + 2
        kicks = rng.normal(0, self.bend * stride / max(1, radius / 2) ** 0.7, (count, self.ndim))
        kicks[:, 0] *= self.flatness
        points = _walk(start, heading.astype(float), kicks, rng.uniform(0.5, 0.95), stride)
        corners = rng.random(count) < self.kinks
        if corners.any():
            veer = rng.normal(0, 0.5, (count, self.ndim))[np.cumsum(corners) - corners[0]]
            steps = np.diff(points, axis=0) / stride + veer[1:]
            points[1:] = start + np.cumsum(stride * steps / np.linalg.norm(steps, axis=1, keepdims=True), axis=0)
        if self.wiggle:
            period = rng.uniform(3, 9) * max(1, radius / 1.5)
            sway = np.transpose([wave(rng, stride * np.arange(count), period) for _ in range(self.ndim)])
            points += min(self.wiggle * max(1, radius / 3), period / 4) * (sway - sway[0])
        return points

    def curve(self, points, radius, contrast):
        taper = np.linspace(1, self.rng.uniform(0.5, 1) if self.rng.random() < 0.3 else 1, len(points))
        return Curve(points, (radius * taper).clip(THINNEST, WIDEST[self.ndim]), contrast)

    def tree(self):
        rng, reach = self.rng, 0.9 * self.extent.max()
        radius = np.clip(self.radius * np.exp(rng.normal(0, self.variety)), THINNEST, WIDEST[self.ndim])
        if rng.random() < 0.15:
            radius = log_uniform(rng, 0.5, 3)
        contrast = np.exp(rng.normal(0, self.variety)) * min(1, radius / self.radius) ** self.fading
        start, heading = rng.uniform(0.15, 0.85, self.ndim) * self.extent, directions(rng, 1, self.ndim)[0]
        heading[0] *= self.flatness
        heading /= np.linalg.norm(heading)
        ahead = self.line(start, heading, reach * (1 if rng.random() < 0.7 else rng.uniform(0.1, 0.6)), radius)
        curves = [self.curve(np.vstack([self.line(start, -heading, reach, radius)[:0:-1], ahead]), radius, contrast)]
        for _ in range(rng.poisson(self.forks)):
            parent = curves[rng.integers(len(curves))]
            inside = np.flatnonzero(((parent.points > 0) & (parent.points < self.extent)).all(axis=1)[1:])
            if inside.size:
                curves.append(self.branch(parent, rng.choice(inside)))
        if rng.random() < 0.12:
            curves.append(self.companion(curves[0], radius))
        elif rng.random() < 0.08 and radius < 2.5:
            curves += [self.strand(curves[0], radius) for _ in range(rng.integers(1, 4))]
        return curves

    def star(self):
        """Curves that leave one point in different directions, as processes leave a cell body."""
        rng, centre, curves = self.rng, self.rng.uniform(0.2, 0.8, self.ndim) * self.extent, []
        for heading in directions(rng, rng.integers(2, 6), self.ndim):
            if all(heading @ (curve.points[1] - centre) < 1 for curve in curves):
                radius = min(self.radius, 3) * log_uniform(rng, 0.6, 1.4)
                points = self.line(centre, heading, self.extent.max() * rng.uniform(0.4, 1), radius)
                curves.append(self.curve(points, radius, np.exp(rng.normal(0, self.variety))))
        return curves

    def strand(self, other, radius):
        """A curve in a bundle with another, which it crosses, joins and leaves."""
        rng, places = self.rng, np.arange(len(other.points))
        sway = np.transpose([wave(rng, places, log_uniform(rng, 10, 35)) for _ in range(self.ndim)])
        points = other.points + radius * log_uniform(rng, 1, 4) * sway
        return self.curve(points, radius * log_uniform(rng, 0.6, 1.2), other.contrast * log_uniform(rng, 0.4, 1.2))

    def spines(self, parent):
        """Stubs along a curve, each with a head."""
        rng, count = self.rng, min(len(parent.points) // 4, 30)
        for place, heading in zip(
            rng.integers(len(parent.points), size=count), directions(rng, count, self.ndim), strict=True
        ):
            reach = np.linspace(0, parent.radii[place] + rng.uniform(2, 8), 5)[:, None]
            radii = np.array([0.6, 0.6, 0.6, 0.8, 1.4]) * log_uniform(rng, 0.7, 1.6)
            yield Curve(parent.points[place] + reach * heading, radii, parent.contrast * log_uniform(rng, 0.3, 1))

    def branch(self, parent, place):
        rng, share = self.rng, log_uniform(self.rng, 0.25, 1.1)
        along = parent.points[place + 1] - parent.points[place]
        heading = along / np.linalg.norm(along) * rng.uniform(0, 1.5) + directions(rng, 1, self.ndim)[0]
        radius = max(parent.radii[place] * share, THINNEST)
        length = 3 * parent.radii[place] + log_uniform(rng, 8, 100 if self.forks < 5 else 50)
        points = self.line(parent.points[place], heading / np.linalg.norm(heading), length, radius)
        return self.curve(points, radius, parent.contrast * share**self.fading * log_uniform(rng, 0.5, 1.2))

    def companion(self, other, radius):
        """A curve that runs beside another, now nearer and now farther."""
        rng = self.rng
        own = radius * log_uniform(rng, 0.5, 1.2)
        apart = (radius + own + log_uniform(rng, 2.5, 10)) * (1 + 0.35 * wave(rng, np.arange(len(other.points)), 15))
        chord, side = other.points[-1] - other.points[0], directions(rng, 1, self.ndim)[0]
        side = side - chord * (side @ chord) / (chord @ chord)
        points = other.points + apart[:, None] * side / np.linalg.norm(side)
        return self.curve(points, own, other.contrast * log_uniform(rng, 0.4, 1.3))


@numba.njit(cache=True, fastmath=True)
def surroundings(points, radii, shape, spacing, slab):
    """The voxels near a curve in three axes: flat index, place along it, distance, and offset from it in voxels.

    A slice holds what lies within `slab` of its plane.
    """
    depth = np.full(shape[0] * shape[1] * shape[2], np.inf, np.float32)
    found, margin = np.empty((depth.size, 5), np.float32), np.array([1.5, 0.7, 0.7])
    for index in range(len(points) - 1):
        a, b, reach = points[index], points[index + 1], 1.7 * radii[index] + 2.6
        low = np.maximum(np.ceil((np.minimum(a, b) - reach) / spacing - margin), 0)
        high = np.minimum(np.floor((np.maximum(a, b) + reach) / spacing + margin) + 1, shape)
        sz, sy, sx = b[0] - a[0], b[1] - a[1], b[2] - a[2]
        inverse = 1 / (sz * sz + sy * sy + sx * sx + 1e-9)
        for z in range(int(low[0]), int(high[0])):
            for y in range(int(low[1]), int(high[1])):
                for x in range(int(low[2]), int(high[2])):
                    dz, dy, dx = z * spacing[0] - a[0], y * spacing[1] - a[1], x * spacing[2] - a[2]
                    share = min(max((dz * sz + dy * sy + dx * sx) * inverse, 0), 1)
                    dz, dy, dx = dz - share * sz, dy - share * sy, dx - share * sx
                    distance = np.sqrt(max(abs(dz) - slab, 0) ** 2 + dy * dy + dx * dx)
                    voxel = (z * shape[1] + y) * shape[2] + x
                    if distance - radii[index] < depth[voxel]:
                        depth[voxel] = distance - radii[index]
                        found[voxel, 0], found[voxel, 1] = index + share, distance
                        found[voxel, 2], found[voxel, 3] = dz / spacing[0], dy / spacing[1]
                        found[voxel, 4] = dx / spacing[2]
    voxels = np.flatnonzero(depth < 1e9)
    near = found[voxels]
    return voxels, near[:, 0], near[:, 1], near[:, 2:]
