"""Generated scenes of filaments among things that are not filaments, and the cameras that photograph them."""

import math
from typing import NamedTuple

import numpy as np
from canvas import Canvas, step
from filament_curves import Grower, surroundings, wave
from scipy import ndimage as ndi
from shapes import log_uniform

from napari_graphseg.tracing.features import CENTRE, MASK, ORIENTATION, OUTPUTS, RADIUS

SCENE = {2: (88, 88), 3: (18, 44, 44)}
ANGLES = np.arange(4)[:, None] * np.pi / 4


class Scene(NamedTuple):
    """`light` has no noise yet, and its filaments a contrast of about 1. `truth` is (polarity, channels, ...)."""

    light: np.ndarray
    truth: np.ndarray
    loudest: float  # the noise in which its filaments can just be seen
    backdrop: np.ndarray  # the darkest and the brightest background behind them
    spacing: np.ndarray


def sometimes(rng, chance, low, high):
    return float(log_uniform(rng, low, high)) if rng.random() < chance else 0.0


class Painter:
    """Paints the filaments of one scene, which share a look, and keeps their truth."""

    def __init__(self, rng, canvas, spacing, blur):
        self.rng, self.blur, self.ndim = rng, np.append(0, blur)[-3:], canvas.ndim
        self.spacing, self.shape = np.append(1.0, spacing)[-3:], np.append(1, canvas.shape)[-3:]
        self.slab = (self.spacing[0] - 1) / 2 * rng.uniform(0.6, 1.1)
        self.light = np.zeros((2, math.prod(canvas.shape)), np.float32)
        self.truth = np.zeros((2, OUTPUTS[self.ndim], self.light.shape[1]), np.float32)
        self.roundness, self.overlap = rng.choice([0, 0.5, 1]), rng.choice([0, 0.4, 1])
        self.flicker, self.swelling = sometimes(rng, 0.75, 0.1, 0.7), sometimes(rng, 0.6, 0.05, 0.3)
        self.beads, self.gaps = sometimes(rng, 0.35, 0.01, 0.12), sometimes(rng, 0.3, 0.005, 0.04)
        self.reflex, self.halo = (
            sometimes(rng, 0.45 if self.ndim == 2 else 0.3, 0.3, 1.15),
            sometimes(rng, 0.12, 0.1, 0.5),
        )
        self.is_hollow = rng.random() < 0.12  # its reflex is as wide as the inside of a hypha or a stained wall
        self.glitter = np.exp(sometimes(rng, 0.6, 0.1, 0.5) * canvas.noise(rng.uniform(1, 4)).ravel())
        self.shadow = sometimes(rng, 0.1, 0.15, 0.7) * rng.normal(0, 0.7, 3)
        self.ragged = sometimes(rng, 0.35, 0.08, 0.35) * canvas.noise(rng.uniform(1, 3)).ravel()
        self.grain = np.exp(sometimes(rng, 0.35, 0.1, 0.5) * canvas.noise(rng.uniform(0.7, 2.5)).ravel())

    def along(self, curve):
        """The radius and the contrast at each point of a curve."""
        rng, size = self.rng, max(1, curve.radii.mean() / 1.5)
        places = np.append(0, np.linalg.norm(np.diff(curve.points, axis=0), axis=1).cumsum()) / size
        radii = curve.radii * np.exp(self.swelling * wave(rng, places, log_uniform(rng, 3, 15)))
        flicker = 0.7 * wave(rng, places, log_uniform(rng, 2, 8)) + 0.7 * wave(rng, places, 25)
        contrast = curve.contrast * np.exp(self.flicker * flicker)
        for place in rng.uniform(0, places[-1], rng.poisson(self.beads * places[-1])):
            bead = np.exp(-(((places - place) / rng.uniform(1.2, 4)) ** 2))
            radii, contrast = radii + bead * rng.uniform(0, 2.5), contrast + bead * curve.contrast * rng.uniform(0, 2.5)
        for place in rng.uniform(0, places[-1], rng.poisson(self.gaps * places[-1])):
            contrast *= 1 - rng.uniform(0.6, 1) * np.exp(-(((places - place) / rng.uniform(1.5, 5)) ** 2))
        return radii, contrast

    def paint(self, curve, polarity, certainty=1.0):
        rng, (radii, contrast) = self.rng, self.along(curve)
        points = np.zeros((len(radii), 3))
        points[:, -self.ndim :] = curve.points
        voxels, place, distance, offset = surroundings(points, radii, self.shape, self.spacing, self.slab)
        radius, contrast = (np.interp(place, np.arange(len(radii)), values) for values in (radii, contrast))
        edge = radius * (1 + self.ragged[voxels]).clip(0.3, 1.6)
        relative = distance / np.maximum(edge, 0.7)
        flat = step((edge - distance) / 0.8) / step(edge / 0.8)
        profile = flat + self.roundness * (np.exp(-0.69 * relative**2.5) - flat)
        if self.reflex and rng.random() < 0.75:
            aside = np.linalg.norm(
                offset * self.spacing / edge[:, None] - rng.normal(0, 0.08, 3) * (self.shape > 1), axis=1
            )
            stripe = (
                step((0.6 - relative) / 0.25) if self.is_hollow else np.exp(-((aside / rng.uniform(0.2, 0.55)) ** 2))
            )
            strength = np.exp(0.25 * wave(rng, np.arange(len(radii)), 8))[place.astype(int)] * self.glitter[voxels]
            profile *= 1 - (self.reflex * rng.uniform(0.6, 1) * strength).clip(0, 1.2) * step(radius - 2.4) * stripe
        flank = np.exp(-(((distance - 1.25 * edge - 1) / (0.25 * edge + 0.8)) ** 2))
        profile -= flank * (self.halo + offset @ self.shadow / (distance + 0.5))
        new, old = contrast * profile * self.grain[voxels], self.light[polarity, voxels]
        self.light[polarity, voxels] = old + new - (1 - self.overlap) * np.minimum(old, new).clip(0)

        # People outline what they see, which is the filament and its blur, down to about a third of its height.
        visible = np.hypot(edge[:, None] + 0.3 * self.blur, 1.2 * self.blur) + (self.spacing - 1) / 2
        outside = np.linalg.norm(offset * self.spacing / visible, axis=1) - 1
        widths = np.maximum(0.55, 0.25 * np.hypot(radius, self.blur[-1])[:, None] / self.spacing)
        spread = (np.linalg.norm(offset / widths, axis=1) - 0.55).clip(0) ** 2
        centre, near = certainty * np.exp(-0.5 * spread), np.exp(-0.125 * spread)
        truth = self.truth[polarity][:, voxels]
        truth[RADIUS] = np.where(centre > truth[CENTRE], np.log(np.hypot(radius, 0.9 * self.blur[-1])), truth[RADIUS])
        truth[CENTRE] = np.maximum(truth[CENTRE], centre)
        truth[MASK] = np.maximum(truth[MASK], step(-outside * visible[:, -1] / 0.5))
        if self.ndim == 2:
            dy, dx = np.gradient(curve.points, axis=0).T
            aligned = (np.cos(np.arctan2(dy, dx) - ANGLES) ** 2)[:, np.rint(place).astype(int)]
            truth[ORIENTATION] = np.maximum(truth[ORIENTATION], step((aligned - 0.7) / 0.2) * step(4 * near - 1.6))
        self.truth[polarity][:, voxels] = truth

    def cell(self, canvas, curves):
        """A body that tapers into curves from one point. Their centrelines run on through it, and not round its rim."""
        rng, size = self.rng, log_uniform(self.rng, 4, 15 if self.ndim == 2 else 9)
        depth = np.full(self.light.shape[1], -9.0)
        for curve in curves:
            self.paint(curve, 0)
            points = np.pad(curve.points, [(0, 0), (3 - self.ndim, 0)])
            radii = size * np.exp(-np.linalg.norm(points - points[0], axis=1) / (size * log_uniform(rng, 0.6, 2.2)))
            count = np.count_nonzero(radii > 0.7) + 1
            voxels, place, distance, _ = surroundings(points[:count], radii, self.shape, self.spacing, self.slab)
            depth[voxels] = np.maximum(depth[voxels], np.interp(place, np.arange(len(radii)), radii) - distance)
        inside, core = step(depth / log_uniform(rng, 1, 3)), step((depth - 2.5) / 2)
        body = log_uniform(rng, 0.35, 2.5) * cytoplasm(rng, canvas, depth.reshape(canvas.shape) / size).ravel()
        self.light[0] += inside * (body - rng.uniform(0.7, 1) * self.light[0])
        truth = self.truth[0]
        truth[MASK] = np.maximum(truth[MASK], 0.8 * core)
        truth[RADIUS] = np.maximum(truth[RADIUS], np.where(core > 0, np.log(depth.clip(1, 6)), -9))


def cytoplasm(rng, canvas, depth):
    """The uneven light of a cell, near 1, with a nucleus or a bright rim. `depth` is 1 at its middle."""
    nucleus = step((depth + 0.12 * canvas.noise(6) - rng.uniform(0.2, 0.6)) / rng.uniform(0.1, 0.4))
    texture = rng.uniform(0, 0.2) * canvas.noise(log_uniform(rng, 1.5, 8))
    return np.exp(texture) * (1 + rng.uniform(-0.55, 0.4) * nucleus)


def blobs(rng, canvas, count, radius):
    """Spots or cell bodies, from 0 to about 1."""
    light = np.zeros(canvas.shape, np.float32)
    for centre in canvas.anywhere(count):
        size = radius * log_uniform(rng, 0.6, 1.6)
        box = tuple(
            slice(*np.searchsorted(a, [c - 3 * size, c + 3 * size])) for a, c in zip(canvas.axes, centre, strict=True)
        )
        offsets = canvas.points.reshape(-1, *canvas.shape)[:, *box] - centre.reshape(-1, *[1] * canvas.ndim)
        warp = (np.eye(canvas.ndim) + rng.normal(0, 0.22, (canvas.ndim,) * 2)) / size
        distance = np.linalg.norm(np.tensordot(warp, offsets, 1), axis=0)
        light[box] += log_uniform(rng, 0.4, 1.3) * step((1 - distance) / rng.uniform(0.1, 0.9))
    return light


def border(rng, canvas):
    """The signed distance from a straight or winding line across the scene."""
    ramp = canvas.ramp()
    winding = rng.choice([0, 2, 8]) * canvas.noise(log_uniform(rng, 10, 40))
    return ramp - rng.uniform(ramp.min(), ramp.max()) + winding


def background(rng, canvas, radius):
    light = np.zeros(canvas.shape, np.float32)
    for chance, grain, strongest in [(0.6, (12, 40), 1.5), (0.45, (4, 12), 0.45), (0.45, (1, 4), 0.35)]:
        if strength := sometimes(rng, chance, 0.03, strongest):
            light += strength * canvas.noise(log_uniform(rng, *grain))
    if strength := sometimes(rng, 0.15, 0.15, 1.2):
        mottle = step(2 * (canvas.noise(log_uniform(rng, 1, 5)) - rng.uniform(1.2, 2.4)))
        light += rng.choice([-1, 1]) * strength * mottle
    for chance, count, size in [(0.4, 25, (0.8, 3.5)), (0.2, 25, (0.8, 3.5)), (0.35, 4, (3 + radius, 16 + radius))]:
        if strength := sometimes(rng, chance, 0.3, 3.5):
            spots = blobs(rng, canvas, int(log_uniform(rng, 1, count)), log_uniform(rng, *size))
            light += rng.choice([-1, 1], p=[0.35, 0.65]) * strength * spots
    if strength := sometimes(rng, 0.15, 0.3, 2.5):
        # Flat cells of any outline, whose rims are no filaments.
        depth = canvas.noise(log_uniform(rng, 10, 28)) - rng.uniform(0.4, 1.2)
        light += strength * step(depth / rng.uniform(0.08, 0.4)) * cytoplasm(rng, canvas, depth)
    if strength := sometimes(rng, 0.3, 0.3, 4):
        light += strength * step(border(rng, canvas) / log_uniform(rng, 0.7, 6))
    return light


def generate(rng, ndim, shape=None):
    shape, spacing = np.array(shape or SCENE[ndim]), np.ones(ndim)
    if rng.random() < (0.1 if ndim == 2 else 0.75):
        spacing[0] = rng.uniform(1, 2 if ndim == 2 else 6)
    canvas, grower = Canvas(rng, -spacing / 2, (shape - 0.5) * spacing, shape), Grower(rng, shape * spacing)
    # Wide filaments are often thin ones under a higher magnification, which enlarges the blur too.
    blur = log_uniform(rng, 0.35, 1.3) * (np.clip(grower.radius / 1.8, 1, 2.5) if rng.random() < 0.45 else 1)
    sigmas = blur / spacing
    if ndim == 3:
        sigmas[0] = max(min(sigmas[0] * rng.uniform(1, 3.5), 2), rng.uniform(0.2, 0.8))
    painter = Painter(rng, canvas, spacing, sigmas * spacing)
    trees = int(log_uniform(rng, 1, 2 + 9 / max(1, grower.radius) / (1 + grower.forks / 2))) * (rng.random() > 0.03)
    if grower.radius < 2 and grower.forks < 5 and rng.random() < 0.12:
        trees += rng.integers(4, 12)  # a mesh
    if trees and grower.radius < 4 and rng.random() < (0.25 if ndim == 2 else 0.12):
        painter.cell(canvas, grower.star())
        trees //= 2
    curves = [curve for _ in range(trees) for curve in grower.tree()]
    for curve in curves:
        painter.paint(curve, 0)
    if curves and rng.random() < 0.04:
        for spine in grower.spines(curves[0]):
            painter.paint(spine, 0, 0.5)
    if rng.random() < 0.15:
        for curve in Grower(rng, shape * spacing).tree():
            painter.paint(curve, 1)
    if trees and rng.random() < (0.3 if ndim == 2 else 0.1):
        # Filaments much fainter than the rest count for less, so that a route takes them only when it must.
        faint = Grower(rng, shape * spacing)
        faint.radius, faint.forks = min(faint.radius, 1.5), 0
        for curve in (curve for _ in range(rng.integers(1, 5)) for curve in faint.tree()):
            painter.paint(curve._replace(contrast=log_uniform(rng, 0.08, 0.3)), 0, 0.5)
    light, truth = (painter.light[0] - painter.light[1]).reshape(shape), painter.truth.reshape(2, -1, *shape)
    light = canvas.blur(light * np.exp(sometimes(rng, 0.4, 0.1, 0.5) * canvas.noise(30)), sigmas)
    # Blur dims a thin filament; the other strengths are relative to what is left of it.
    if (inside := truth[0, MASK] > 0.5).any():
        light /= max(np.quantile(light[inside], 0.8), 0.05)
    if haze := sometimes(rng, 0.25, 0.3, 1.5):
        light += haze * canvas.blur(light, rng.uniform(3, 9) / spacing * np.append(2, np.ones(2))[-ndim:])
    behind = np.zeros(canvas.shape, np.float32)
    if rng.random() < (0.85 if ndim == 2 else 0.55):
        behind = background(rng, canvas, grower.radius)
    if rng.random() < (0.12 if ndim == 2 else 0.05):
        # The rim of the field of view, which may glow.
        depth = border(rng, canvas)
        field = step(depth / rng.uniform(0.7, 3))
        behind += rng.normal(0, 1.5) * np.exp(-depth.clip(0) / rng.uniform(3, 15))
        behind += (1 - field) * (rng.choice([-1, 1]) * log_uniform(rng, 2, 30) - behind)
        light, inside = light * field, inside & (field > 0.99)
        truth[:, [CENTRE, MASK]] *= field
    light += canvas.blur(behind, sigmas)
    if ndim == 3:
        light *= np.exp(rng.normal(0, sometimes(rng, 0.2, 0.03, 0.2), (shape[0], 1, 1)))
    loudest = 0.36 * min(math.hypot(grower.radius, blur), 4) ** 0.5
    backdrop = np.quantile(behind[inside] if inside.any() else behind, [0.1, 0.9])
    return Scene(light.astype(np.float32), truth.astype(np.float16), loudest, backdrop, spacing)


def photograph(rng, light, loudest, backdrop):
    """Add what a camera adds: noise, a tone curve, clipping and rounding."""
    level = loudest * (rng.uniform(0.1, 1) if rng.random() < 0.55 else log_uniform(rng, 0.01, 0.3))
    noise = rng.standard_normal(light.shape, np.float32)
    if rng.random() < 0.35:
        noise = ndi.gaussian_filter(noise, log_uniform(rng, 0.4, 1.6), axes=(-2, -1), truncate=2)
        noise *= 0.5 / noise.std()
    light, spread = light - np.float32(backdrop[0]), float(np.ptp(backdrop))
    if rng.random() < 0.4:
        base = log_uniform(rng, 0.02, 1)
        noise *= np.sqrt((light.clip(0) + base) / (0.7 + base + spread))
    image = light + level * noise
    if rng.random() < 0.05:
        # A scanning probe or beam gives each line its own offset.
        lines = rng.normal(0, rng.uniform(0.03, 0.2), image.shape[-1])
        image += lines if rng.random() < 0.5 else lines[:, None]
    if rng.random() < 0.1:
        image += rng.uniform(0.5, 2) * (image - ndi.uniform_filter(image, 5, axes=(-2, -1)))
    if rng.random() < 0.2:
        image = image.clip(rng.uniform(-0.1, 0.2))
    if rng.random() < 0.25:
        image = image.clip(None, spread + log_uniform(rng, 0.35, 2))
    if rng.random() < 0.2:
        image = (image - image.min() + 0.05) ** rng.uniform(0.6, 1.4)
    if rng.random() < 0.15:
        image = np.rint(image * log_uniform(rng, 5, 40))
    if rng.random() < 0.06:
        image.flat[rng.integers(image.size, size=rng.integers(1, 40))] = image.max() * rng.uniform(1, 4)
    return image.astype(np.float32)
