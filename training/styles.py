"""Ways of painting an object and its surroundings. Each returns an image of shape (channels, *canvas.shape)."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from canvas import step
from painter import Painter
from shapes import directions, ellipsoid

# How often each of shapes.KINDS is drawn.
ROUND = (12, 2, 2, 1.5, 1, 0.7, 0.2, 0.5, 0.1)
ORGANELLES = (5, 3, 1, 1, 0.5, 2, 0.3, 4, 0.3, 0.5, 0.5, 0, 0, 2)
CELLS = (3, 1.5, 6, 2, 1, 1.5, 1, 1.5, 0.3)
ORGANS = (2, 1, 2.5, 2, 6, 2, 1, 4, 0.2, 0, 0.5, 0.3, 2, 1.5)
THINGS = (1.5, 0.7, 2.5, 2, 1, 1, 4, 1.5, 5, 1, 0.3, 0.2, 0.7, 0.2, 0.5)
INTRICATE = (0, 0, 0, 0, 0.5, 0, 1, 1, 1, 4, 2, 2, 3, 3, 2, 1)
SPREAD = (1.5, 1, 2, 0.5, 1, 0.7, 1, 0.7, 0, 0.5, 0, 0, 1, 0.5, 0, 10)
ELONGATED = (1, 2, 1, 1, 2, 3, 0.3, 5, 0, 0, 1.5, 0, 1, 1.5)


def plain(p: Painter):
    """Masks, phantoms and drawings: even bodies on an even ground, from spotless to very noisy."""
    contrast = p.sign(0.7) * p.tint(0.7)
    for depth in [*p.neighbours(p.rng.choice([0, 0, 0, 1, 3]), ROUND), p.target]:
        level = 1 if depth is p.target else p.between(0.5, 2)
        p.paint(depth > 0, level * contrast)
    return p.finish(p.rng.uniform(0, 1.2), p.between(0.01, 0.7) * p.chance(0.8))


def glowing(p: Painter):
    """Fluorescence: bright bodies on a dark ground, often outlined more generously than they shine."""
    canvas, rng = p.canvas, p.rng
    p.image += p.between(0.01, 0.25) * np.abs(1 + 0.5 * canvas.noise(p.between(0.2, 1.5))) * p.tint()
    hue, softness = np.abs(p.tint(0.5)), p.between(0.01, 0.22)
    inset = rng.uniform(-0.4, 0.8) * softness + rng.uniform(-0.6, 0.9) * min(canvas.voxel, softness)
    if canvas.ndim == 3:  # a volume's objects are few voxels across, and their dim outer layer is usually included
        inset += rng.uniform(0, 1) * min(canvas.voxel, 1.5 * softness)
    dome, rim = rng.uniform(0, 1) * p.chance(0.6), rng.uniform(0.2, 1.5) * p.chance(0.15)
    pattern = np.exp(p.grain(0.04, 0.45, 0.05, 0.35).clip(-1.5, 1.5))
    if p.chance(0.3):
        pattern *= 1 + rng.choice([-0.7, 1, 2.5]).item() * p.spots(p.between(0.1, 0.3), 1.3)
    others = [(depth, p.between(0.45, 2.2)) for depth in p.neighbours(rng.choice([0, 0, 1, 1, 2, 3, 5]), ROUND)]
    glow, adds = np.zeros(canvas.shape, np.float32), p.chance(0.4)
    for depth, level in [*others, (p.target, 1.0)]:
        body = level * (1 - dome + dome * (depth / max(depth.max(), 0.3)).clip(0, 1) ** 0.6) * pattern
        body = body * (1 + rim * p.band(depth - inset - 0.05, 0.08)) if rim else body
        alpha = p.cover(depth - inset, softness)
        glow = glow + alpha * body if adds else np.maximum(glow, alpha * body)
    haze = canvas.blur(glow, p.between(0.1, 0.4) / canvas.spacing)
    p.image += hue * (glow + rng.uniform(0, 0.5) * haze)
    if p.channels > 1 and p.chance(0.5):
        p.image[rng.integers(p.channels)] = np.abs(p.grain(0.2, 1, 0.1, 0.6)) * (1 - rng.random() * p.cover(p.target))
    image = p.finish(rng.uniform(0.2, 1.1), p.between(0.01, 0.25) * np.sqrt(np.abs(p.image) + rng.uniform(0.02, 0.5)))
    if p.chance(0.2):  # few photons
        photons = p.between(5, 50)
        image = rng.poisson(image.clip(0) * photons) / photons
    return np.minimum(image, rng.uniform(0.6, 1.2)) if p.chance(0.12) else image


def stained(p: Painter):
    """Histology and bright field: dark, mottled bodies in a mottled tissue."""
    rng = p.rng
    first, second = np.abs(p.tint(0.35)), np.abs(p.tint(0.5))
    tissue = (rng.uniform(0.2, 0.8) + p.grain(0.05, 0.3, 0.06, 0.5)).clip(0)
    if p.chance(0.6):
        tissue *= 1 - p.cover(p.patches(), 0.1) * rng.uniform(0.4, 1)
    if p.chance(0.3):
        tissue *= 1 - p.band(p.target + 0.12, p.between(0.05, 0.2), 0.6)
    dye = (rng.uniform(0, 0.3) + p.grain(0.03, 0.2, 0.08, 0.4)).clip(0)
    pattern, level, rim = p.grain(0.05, 0.35, 0.05, 0.25), p.between(0.35, 1.6), rng.uniform(0, 0.7) * p.chance(0.5)
    softness, inset = p.between(0.02, 0.18), rng.uniform(-0.06, 0.06)
    for depth in [*p.neighbours(rng.choice([0, 1, 2, 3, 5]), ROUND), p.target]:
        alpha = p.cover(depth - inset, softness)
        body = level * rng.uniform(0.7, 1.3) * (1 + pattern) + rim * p.band(depth - inset - 0.06, 0.09, 0.4)
        dye += alpha * (body - dye)
        tissue += 0.6 * alpha * (0.4 - tissue)
    p.image = np.exp(-first * dye - second * tissue)
    return p.finish(rng.uniform(0.3, 1.3), p.between(0.003, 0.04))


def walled(p: Painter, is_organelle=False):
    """Electron microscopy and membrane stains: compartments that look alike, parted by walls, with organelles."""
    canvas, rng = p.canvas, p.rng
    width = p.between(0.015, 0.17)
    index, walls = canvas.cells(p.between(0.8, 2.5))
    cytoplasm, dark = p.grain(0.03, 0.17, 0.02, 0.12), rng.uniform(0, 0.25) + p.grain(0.02, 0.12)
    p.image += np.float32(0.75 + p.between(0.02, 0.14) * rng.normal(size=36))[index] + cytoplasm
    if is_organelle:
        width = p.between(0.012, 0.06)
    p.paint(p.band(walls, width * rng.uniform(0.7, 1.8), rng.uniform(0, 0.5)), dark)
    shade, cristae = rng.uniform(0.2, 0.58), p.grain(0.05, 0.2, 0.025, 0.12)

    def organelle(depth):
        p.paint(p.cover(depth), shade + rng.uniform(-0.06, 0.06) + cristae)
        if p.chance(0.3):
            p.image += 0.2 * p.band(depth - 3 * width, width, 0.5)
        p.paint(rng.uniform(0.3, 1) * p.band(depth - rng.uniform(0, 1.2) * width, width, rng.uniform(0, 0.7)), dark)

    def vesicles():
        field = canvas.noise(p.between(0.05, 0.2)) - rng.uniform(0.8, 1.8)
        marks = np.exp(-((field / 0.4) ** 2).clip(0, 20)) if p.chance(0.5) else step(2 * field)
        p.paint(marks * rng.uniform(0.3, 0.9) * step(canvas.noise(0.6) + 0.5), dark)

    if is_organelle:
        if p.chance(0.6):
            vesicles()
        if p.chance(0.5):
            host = p.target + rng.uniform(0.05, 0.3) + 0.25 * np.abs(canvas.noise(0.7))
            p.paint(p.cover(host), rng.uniform(0.6, 0.85) + cytoplasm)
            p.paint(p.band(host, width * rng.uniform(1, 2), 0.2), dark)
        for depth in [*p.neighbours(rng.choice([0, 0, 1, 2]), ORGANELLES), p.target]:
            organelle(depth)
    else:
        p.paint(p.cover(p.target), rng.uniform(0.62, 0.9) + cytoplasm)
        if p.chance(0.65):
            vesicles()
        for _ in range(rng.choice([0, 0, 1, 2])):
            depth = p.stray(ROUND, 0.15, 0.55)
            inner = p.target.ravel()[depth.argmax()] > 0
            organelle(np.minimum(depth, p.target - 0.04 if inner else -p.target - 0.04))
        wall = p.band(p.target + width * rng.uniform(0.2, 1.9), width, rng.uniform(0, 0.65))
        p.paint(wall * rng.uniform(0.6, 1), dark)
    p.image *= p.sign(0.8) * p.tint()
    if canvas.ndim == 3 and p.chance(0.5):
        p.image += np.float32(rng.normal(0, 0.03, (canvas.shape[0], 1, 1)))
    return p.finish(rng.uniform(0.2, 0.9), p.between(0.015, 0.12))


def relief(p: Painter):
    """Interference and phase contrast: cells of the ground's grey, seen by their texture, shading and halo."""
    canvas, rng = p.canvas, p.rng
    height, marks = np.zeros((2, *canvas.shape), np.float32)
    pattern = p.grain(0.5, 1, 0.02, 0.07) * np.exp(rng.uniform(0.1, 0.6) * canvas.noise(0.35))
    pattern += p.sign() * rng.uniform(0, 4) * p.spots(p.between(0.03, 0.08), 1.9)
    edge, width, fade = p.between(0.4, 4) * p.sign(), p.between(0.015, 0.06), p.between(0.02, 0.4)
    for depth in [*p.neighbours(rng.choice([0, 1, 2, 4, 6]), CELLS), p.target]:
        ragged = depth + p.between(0.005, 0.03) * canvas.noise(0.07)
        alpha = p.cover(ragged)
        height += alpha * (np.sqrt(depth.clip(0, 0.4)) - height)
        marks += alpha * (pattern * (0.3 + 0.7 * (depth / fade).clip(0, 1)) * rng.uniform(0.7, 1.3) - marks)
        gaps = rng.uniform(0.2, 0.9)
        marks += edge * (
            p.band(ragged - width, width, gaps) - rng.uniform(0.3, 1) * p.band(ragged + width, width, gaps)
        )
    if p.chance(0.5):
        marks += edge * 0.5 * p.canvas.lines(0.25, 0.02) * step(canvas.noise(0.4) - 0.5)
    light = directions(rng, 1, 2)[0]

    def lit(field):
        slope = light[0] * np.gradient(field, axis=-1) + light[1] * np.gradient(field, axis=-2)
        return slope / (slope.std() + 1e-6)

    p.image += lit(marks) if p.chance(0.5) else marks / (marks.std() + 1e-6)
    if p.chance(0.4):  # phase contrast: dark where a cell is thin, in a bright halo
        p.image += p.between(2, 12) * (canvas.blur(height, p.between(0.05, 0.25) / canvas.spacing) - height)
    p.image += p.between(0.05, 1.5) * lit(height) + rng.normal(0, 1.2) * height + p.grain(0.03, 0.3, 0.03, 0.8)
    return p.finish(rng.uniform(0.2, 0.8), p.between(0.04, 0.4))


def phase(p: Painter):
    """Phase contrast: a cell is dark where it is thicker than its surroundings, and has a halo where it is steep."""
    canvas, rng = p.canvas, p.rng
    height, marks = np.zeros((2, *canvas.shape), np.float32)
    granules = p.spots(p.between(0.025, 0.06), rng.uniform(1.2, 2.2)) * step(canvas.noise(0.4)) * rng.uniform(0, 1)
    pattern, inset = p.grain(0.03, 0.15, 0.025, 0.1) - granules, rng.uniform(0, 1.5) * canvas.voxel
    rise = p.between(0.03, 0.25) * np.exp(rng.uniform(0.4, 1.2) * canvas.noise(0.5))
    for depth in [*p.neighbours(rng.choice([0, 1, 2, 3, 4]), SPREAD), p.target]:
        alpha, inside = p.cover(depth - inset), (depth - inset).clip(0)
        body = p.between(0.05, 0.4) + (1 - np.exp(-inside / rise)) * np.exp(0.35 * canvas.noise(0.4))
        height += alpha * body * p.between(0.6, 1.6)
        marks += alpha * (pattern * (0.3 + body) - marks)
        if p.chance(0.7):
            nucleus = p.cover(canvas.blur(inside, 0.12 / canvas.spacing) - rng.uniform(0.5, 0.75) * inside.max(), 0.02)
            marks += alpha * nucleus * (rng.uniform(0, 0.4) - 0.8 * p.spots(0.06, 1.5) - 0.7 * marks)
    relative = height - rng.uniform(0.8, 1) * canvas.blur(height, p.between(0.04, 0.25) / canvas.spacing)
    relative /= relative.std() + 1e-6
    p.image += p.between(0.25, 1.2) * (-relative).clip(0) - 0.7 * np.tanh(p.between(0.4, 1.5) * relative.clip(0))
    p.image += marks + p.grain(0.01, 0.07, 0.04, 0.8)
    return np.minimum(p.finish(rng.uniform(0.4, 1.2), p.between(0.01, 0.08)), rng.uniform(1, 3))


def folded(p: Painter):
    """Folds and layers of three tissues. The object is of one of them, and merges with its like on some sides."""
    canvas, rng = p.canvas, p.rng
    above = p.sign() * p.between(0.4, 1.2) * p.tint()
    below = above * p.sign(0.2) * p.between(0.5, 1.8) * p.tint()
    wrapping = np.sin(p.target * rng.uniform(5, 14) + 1.5 * canvas.noise(0.9)) * np.exp(p.target.clip(None, 0) / 0.5)
    field = canvas.noise(p.between(0.25, 0.7)) + rng.uniform(0, 1.5) * wrapping
    p.image += above * step(3 * (field - rng.uniform(-0.4, 0.6))) + below * step(3 * (-field - rng.uniform(0.6, 1.5)))
    for level in (above, below):
        thickness = p.between(0.05, 0.25) * (rng.uniform(0, 1) + canvas.noise(p.between(0.5, 1)) + canvas.ramp())
        p.paint(p.cover(p.target + thickness.clip(None, 0.3)) * step(thickness / 0.03), level)
    seam = canvas.lines(0.6, 0.04) * step(canvas.noise(0.5)) * rng.uniform(0, 0.6) * (above if p.chance(0.5) else below)
    p.paint(p.cover(p.target, p.between(0.005, 0.06)), rng.normal(0, 0.08) + seam)
    p.image += p.grain(0.02, 0.12, 0.08, 0.5) + p.between(0.01, 0.15) * canvas.noise(1.2)
    return p.finish(rng.uniform(0.4, 1), p.between(0.03, 0.2))


def tissue(p: Painter):
    """CT and MR: organs of nearly even greys, some a hair apart, beside fat, air and bone."""
    canvas, rng = p.canvas, p.rng
    own = p.column(rng.normal(0, 0.5, p.channels) + rng.choice([0, 0.8]))
    fat = own + p.sign(0.25) * p.between(0.4, 1.5) * p.tint(0.6)

    def other():
        return own + p.sign(0.35) * p.between(0.12, 1.3) * p.tint(0.7)

    uneven = p.grain(0.015, 0.2, 0.06, 0.5)
    p.image += fat + p.grain(0.02, 0.3, 0.05, 0.3)
    if p.chance(0.6):
        index, walls = canvas.cells(p.between(0.5, 1.5))
        levels = np.stack([other().ravel() for _ in range(36)], axis=1)
        p.paint(p.cover(walls - p.between(0.005, 0.12) * (1 + canvas.noise(0.5))), levels[:, index] + uneven)
    elif p.chance(0.6):
        folds = canvas.noise(p.between(0.2, 0.5))
        p.paint(step(4 * (0.7 - np.abs(folds))), (own if p.chance(0.5) else other()) + uneven)
        p.paint(step(4 * (folds - 0.9)), other())
    for depth in p.neighbours(rng.integers(0, 4), ORGANS):
        p.paint(p.cover(depth), (other() if p.chance(0.8) else own) + uneven)
    if p.chance(0.35):
        p.paint(p.cover(np.minimum(p.patches(), -p.target - rng.uniform(0, 0.25))), own - p.between(2, 9))
    if p.chance(0.35):
        p.paint(p.spots(p.between(0.1, 0.3), 1.6), own + p.between(0.7, 5))
    if p.chance(0.35):
        wall = p.target + rng.uniform(0.12, 0.4) * (1 + 0.6 * canvas.noise(0.8))
        p.paint(p.cover(np.minimum(wall, p.patches() + 0.4)), other() + uneven)
    if p.chance(0.6):
        thickness = p.between(0.03, 0.3) * (1 + rng.uniform(0.2, 1.2) * canvas.noise(p.between(0.4, 1)))
        p.paint(p.cover(p.target + thickness), (fat if p.chance(0.7) else other()) + uneven)
    rough = p.target + rng.uniform(0, 0.03) * canvas.noise(0.12)
    body = own + (uneven if p.chance(0.6) else p.grain(0.03, 0.25, 0.05, 0.4))
    if p.chance(0.3):
        core = p.target - rng.uniform(0.08, 0.35) + rng.uniform(0.02, 0.15) * canvas.noise(0.3)
        body = body + p.cover(core, 0.03) * p.tint(0.7) * rng.normal(0, 0.5)
    if p.chance(0.45):
        body = body + p.spots(p.between(0.06, 0.25), rng.uniform(1.3, 2.2)) * rng.normal(0, 0.7)
    if p.chance(0.15):  # bone, or a lesion whose rim takes up contrast
        body = body + p.between(0.4, 3) * p.band(rough - 0.03, p.between(0.03, 0.1), rng.uniform(0, 0.6))
    p.paint(p.cover(rough, p.between(0.003, 0.1)), body)
    p.image += p.between(0.01, 0.25) * canvas.noise(1.2)
    return p.finish(rng.uniform(0.2, 0.9), p.between(0.015, 0.25))


def crowded(p: Painter):
    """A large organ, packed with smaller ones against the wall of a body. Averaging leaves little noise."""
    canvas, rng = p.canvas, p.rng
    fat = p.sign(0.15)

    def grey():
        return float(rng.choice([-0.6, 1, 1], p=[0.3, 0.35, 0.35])) * fat * p.between(0.06, 0.8) * p.tint()

    p.image += fat + p.grain(0.03, 0.25, 0.05, 0.2)
    for _ in range(rng.integers(2, 5)):
        field = canvas.noise(p.between(0.08, 0.4))
        p.paint(step(3 * (field - rng.uniform(0.3, 1.3))), grey() + p.between(0.02, 0.3) * field)
    for depth in p.neighbours(rng.integers(1, 4), ORGANS):
        depth = depth - rng.uniform(0, 0.15)
        p.paint(rng.random() * p.cover(depth + 0.07), fat)
        core = p.cover(depth - rng.uniform(0.08, 0.2)) * rng.normal(0, 0.4) * p.chance(0.6)
        p.paint(p.cover(depth), grey() + core + p.grain(0.02, 0.25, 0.06, 0.25))
    if p.chance(0.7):
        centre = directions(rng, 1, canvas.ndim)[0] * rng.uniform(0.2, 1)
        beyond = -canvas.depth(ellipsoid(rng, canvas.ndim, thinnest=0.75), centre, 1.5)
        beyond -= np.quantile(beyond[p.target > 0], 0.99)
        p.paint(p.cover(beyond), fat * rng.uniform(0.1, 0.6) + p.grain(0.05, 0.3, 0.06, 0.2))
        p.paint(p.band(beyond - 0.08, 0.05) * p.spots(0.12, 0.5), -fat * p.between(0.7, 3))
        p.paint(p.cover(beyond - rng.uniform(0.1, 0.25)), fat)
        if p.chance(0.6):
            p.paint(p.cover(beyond - rng.uniform(0.2, 0.45)), -p.between(3, 8))
    if p.chance(0.5):
        p.paint(p.spots(p.between(0.12, 0.4), 1.5), p.sign(0.4) * p.between(1.5, 7))
    p.paint(p.band(p.target + 0.03, p.between(0.02, 0.08), rng.uniform(0.4, 1)) * rng.random(), fat)
    vessels = p.spots(p.between(0.04, 0.15), rng.uniform(1.5, 2.5)) * rng.normal(0, 0.3)
    p.paint(p.cover(p.target), vessels + p.grain(0.01, 0.07, 0.05, 0.6))
    return p.finish(rng.uniform(0.1, 0.6), p.between(0.01, 0.12))


def echo(p: Painter):
    """Ultrasound: speckle, with surfaces that shine where they face the probe."""
    canvas, rng = p.canvas, p.rng
    ground = p.between(0.1, 0.5) * np.exp(p.grain(0.2, 0.6, 0.1, 0.5))
    p.image += ground + rng.uniform(0, 0.8) * canvas.lines(0.7, 0.06) * step(canvas.noise(0.5))
    p.paint(p.cover(p.target, 0.04), p.between(0.04, 0.5) * np.exp(p.grain(0.1, 0.6, 0.06, 0.3)))
    p.image += rng.uniform(0, 0.5) * canvas.lines(0.6, 0.025) * step(canvas.noise(0.4) - 0.4)
    slopes = np.gradient(p.target, *canvas.spacing)
    facing = slopes[rng.integers(canvas.ndim)] ** 2 / (sum(slope**2 for slope in slopes) + 1e-6)
    width, floor = p.between(0.02, 0.08), rng.uniform(0, 0.7)
    p.image += (
        p.between(0.3, 1.5)
        * p.band(p.target - width * rng.uniform(0, 1.3), width, 0.4)
        * (floor + (1 - floor) * facing)
    )
    p.image *= np.exp(rng.uniform(0.1, 0.4) * canvas.noise(p.between(0.015, 0.06)) + 0.3 * canvas.noise(1))
    if p.chance(0.5):
        p.image *= 1 - p.cover(np.minimum(p.patches(), -p.target - rng.uniform(-0.05, 0.2)), 0.03)
    p.image = np.tanh(p.image)
    return p.finish(rng.uniform(0.2, 0.8), 0.01)


def collage(p: Painter):
    """Photographs, and anything else: a thing of several materials before a cluttered ground."""
    canvas, rng = p.canvas, p.rng

    def material(colour=None):
        colour = p.colour() if colour is None else colour
        shading = np.exp(p.between(0.03, 0.35) * canvas.noise(p.between(0.2, 1)))
        return colour * shading + p.grain(0.008, 0.16, 0.015, 0.2) * p.tint(0.3)

    ground = [material() for _ in range(rng.integers(1, 5))]
    if p.chance(0.15):
        ground = [p.colour() * np.exp(0.1 * canvas.noise(1.5))]
    p.image += ground[0]
    for layer in ground[1:]:
        p.paint(p.cover(p.patches(), p.between(0.002, 0.1)), layer)
    if p.chance(0.3):
        index, walls = canvas.cells(p.between(0.25, 1))
        palette = np.stack([p.colour().ravel() for _ in range(rng.integers(2, 8))], axis=1)
        tiles = palette[:, index % palette.shape[1]] * (0.6 + 0.4 * (walls / 0.1).clip(0, 1))
        p.paint(p.cover(p.patches() + 0.5) * rng.uniform(0.4, 1), tiles)
    for _ in range(rng.choice([0, 1, 2, 4])):
        p.paint(p.cover(p.stray(THINGS, 0.15, 0.8)), material() if p.chance(0.6) else ground[-1])
    if p.chance(0.3):
        p.paint(canvas.lines(p.between(0.3, 2), p.between(0.01, 0.06)), p.colour())
    if p.chance(0.3):
        p.image = canvas.blur(p.image, rng.uniform(0.5, 2))
    if p.chance(0.35):
        offset = np.roll(p.target, [int(rng.normal(0, 0.05) * n) for n in canvas.shape], range(canvas.ndim))
        p.image *= 1 - rng.uniform(0.2, 0.7) * p.cover(offset, 0.1)
    base = p.colour()
    body = material(base)
    if p.chance(0.15):
        for depth in p.neighbours(rng.integers(1, 3), THINGS):
            p.paint(p.cover(depth), material(base * rng.uniform(0.7, 1.3)))
    for _ in range(rng.choice([0, 0, 1, 2, 3, 4])):
        part = (
            p.patches()
            if p.chance(0.6)
            else canvas.depth(ellipsoid(rng, canvas.ndim), canvas.anywhere() * 0.6, p.between(0.15, 0.7))
        )
        body = body + p.cover(part, p.between(0.002, 0.06)) * (material() - body)
    if p.chance(0.3):
        limbs = p.cover(p.between(0.1, 0.25) - canvas.blur(p.target, 0.15 / canvas.spacing) * 2 - 0.1)
        body = body + limbs * (material() - body)
    if p.chance(0.3):
        body = body + p.spots(p.between(0.04, 0.2), rng.uniform(0.6, 1.8)) * (p.colour() - body)
    if p.chance(0.5):
        slope = np.gradient(np.sqrt(p.target.clip(0, 0.3) + 0.02), axis=rng.integers(canvas.ndim))
        body = (
            body
            * (1 + rng.normal(0, 0.12) * slope / (slope.std() + 1e-6))
            * (1 - rng.uniform(-0.2, 0.5) * np.exp(-p.target.clip(0) / 0.1))
        )
    p.paint(p.cover(p.target), body)
    p.image = p.image.clip(0, 1.1)
    return p.finish(rng.uniform(0.1, 0.6), p.between(0.003, 0.04))


class Style(NamedTuple):
    paint: Callable[[Painter], np.ndarray]
    shapes: tuple[float, ...]
    roughness: float
    coloured: float  # the share of scenes with several channels
    fewest_voxels: int  # across the view
    odds: dict[int, float]  # by the number of dimensions
    sloppiness: float = 0.02  # how far a drawn outline strays
    blocks: float = 0.01  # the share of objects that are square to the axes


STYLES = (
    Style(plain, CELLS, 0.2, 0.25, 16, {2: 5, 3: 11}, 0.0, 0.25),
    Style(glowing, ROUND, 0.2, 0.12, 13, {2: 15, 3: 28}, 0.06),
    Style(stained, ROUND, 0.25, 0.75, 20, {2: 10, 3: 2}, 0.07),
    Style(walled, CELLS, 0.3, 0.0, 20, {2: 14, 3: 6}, 0.03),
    Style(partial(walled, is_organelle=True), ORGANELLES, 0.25, 0.0, 30, {2: 8, 3: 15}),
    Style(relief, CELLS, 0.3, 0.0, 60, {2: 10, 3: 1}),
    Style(tissue, ORGANS, 0.35, 0.15, 24, {2: 7, 3: 28}),
    Style(crowded, ORGANS, 0.35, 0.05, 36, {2: 3, 3: 18}),
    Style(echo, ROUND, 0.12, 0.0, 60, {2: 4, 3: 2}),
    Style(plain, INTRICATE, 0.2, 0.25, 32, {2: 2, 3: 2}, 0.0),
    Style(glowing, INTRICATE, 0.25, 0.12, 36, {2: 5, 3: 8}),
    Style(stained, INTRICATE, 0.25, 0.75, 40, {2: 3, 3: 1}),
    Style(walled, INTRICATE, 0.25, 0.0, 40, {2: 3, 3: 3}),
    Style(relief, INTRICATE, 0.3, 0.0, 70, {2: 5, 3: 0}),
    Style(tissue, INTRICATE, 0.25, 0.15, 36, {2: 3, 3: 16}),
    Style(crowded, INTRICATE, 0.25, 0.05, 36, {2: 1, 3: 6}),
    Style(phase, SPREAD, 0.25, 0.0, 36, {2: 15, 3: 0}, 0.03),
    Style(folded, ELONGATED, 0.3, 0.05, 28, {2: 4, 3: 20}),
    Style(collage, THINGS, 0.35, 0.85, 70, {2: 31, 3: 3}),
    Style(plain, ROUND, 0.15, 0.1, 13, {2: 0, 3: 18}, 0.0),
)
