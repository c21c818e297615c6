"""Generated images in which every object of one kind is labelled, among clutter of other kinds. Radii are about 1."""

from typing import NamedTuple

import mosaics
import numpy as np
from canvas import Canvas, step
from mosaics import each
from painter import Painter
from scipy import ndimage as ndi
from shapes import capsule, directions, ellipsoid, log_uniform, random_shape, union, warped
from skimage.measure import label
from styles import CELLS, ROUND

from napari_graphseg.grid import region_around

RADII = {2: (4.5, 19), 3: (4, 9)}  # voxels
SIDES = {2: (11, 15), 3: (6.5, 8)}  # radii
REACH = 2.4  # no body extends further from its centre


class Crowd(NamedTuple):
    image: np.ndarray  # (channels, *shape)
    labels: np.ndarray
    spacing: np.ndarray
    is_plain: bool  # whether anyone would know which objects are meant, with no example


def oval(rng, ndim, _):
    return ellipsoid(rng, ndim, thinnest=0.5 if ndim == 2 else 0.6)


def rounded(rng, ndim, _):
    return random_shape(rng, ndim, ROUND, 0.15) if rng.random() < 0.5 else oval(rng, ndim, _)


def spread_cell(rng, ndim, _):
    return random_shape(rng, ndim, CELLS, 0.3)


def bacillus(rng, ndim, way):
    half, girth = way * rng.uniform(0.5, 1.7), rng.uniform(0.45, 0.52)
    return warped(rng, ndim, capsule(-half, half, girth, girth), 0.03)


def spindle(rng, ndim, way):
    """A cell with tapering processes, or one that has rounded up."""
    if rng.random() < 0.1:
        return ellipsoid(rng, ndim, radius=0.6, thinnest=0.8)
    girth, centre = rng.uniform(0.25, 0.7), np.zeros(ndim)
    ways = [way, 0.3 * directions(rng, 1, ndim)[0] - way, *directions(rng, rng.choice([0, 0, 1, 2]), ndim)]
    arms = [capsule(centre, arm * rng.uniform(1, 2.2), girth, rng.uniform(0.03, 0.2)) for arm in ways]
    return warped(rng, ndim, union(arms, rng.uniform(0.03, 0.15)), 0.1)


def scattered(canvas, body, fill, size=1.0):
    """Bodies that lie apart, touch or press on each other, in clumps or evenly."""
    rng, ndim = canvas.rng, canvas.ndim
    labels, best = np.zeros(canvas.shape, np.int16), np.zeros(canvas.shape, np.float32)
    variety, clumping, pressing = log_uniform(rng, 0.05, 0.55), rng.uniform(0, 0.9), rng.uniform(0.02, 0.4)
    points, placed, room = canvas.points.reshape(ndim, *canvas.shape), [], fill * labels.size
    order = rng.uniform(0, 4)
    for _ in range(220):
        radius, centre, way = size * np.exp(rng.normal(0, variety)), canvas.anywhere()[0], directions(rng, 1, ndim)[0]
        if placed and rng.random() < clumping:
            other, other_radius, other_way = placed[rng.integers(len(placed))]
            centre = other + directions(rng, 1, ndim)[0] * (radius + other_radius) * rng.uniform(0.5, 1.05)
            way = way + order * other_way
        at, way = centre / canvas.spacing, way / np.linalg.norm(way)
        window = region_around(at, at, REACH * radius / canvas.spacing, canvas.shape)
        if not labels[window].size or labels[tuple(at.astype(int).clip(0, np.subtract(canvas.shape, 1)))]:
            continue
        offsets = (points[:, *window].reshape(ndim, -1) - np.float32(centre)[:, None]) / np.float32(radius)
        depth = body(rng, ndim, way)(offsets).reshape(labels[window].shape)
        if (depth > 0).any() and (labels[window][depth > 0] > 0).mean() <= pressing:
            placed.append((centre, radius, way))
            wins = depth > best[window]
            labels[window][wins], best[window][wins] = len(placed), depth[wins]
            if (room := room - wins.sum()) < 0:
                break
    return labels


def packed(canvas, neurites):
    """A tissue, which may end within the view."""
    rng = canvas.rng
    if rng.random() >= neurites:
        cores = mosaics.cell_cores(canvas, log_uniform(rng, 1.5, 5))
    elif canvas.ndim == 3:
        cores = mosaics.neurite_cores(canvas)
    else:
        large, small = scattered(canvas, spread_cell, rng.uniform(0.1, 0.5), 2.0), scattered(canvas, rounded, 0.4, 0.6)
        cores = np.where(large > 0, large, (small + large.max()) * (small > 0) * ~ndi.binary_dilation(large > 0))
    if rng.random() < 0.45:
        is_inside = canvas.noise(rng.uniform(3, 7)) > rng.uniform(-1, 0.3)
        share = np.bincount(cores.ravel(), is_inside.ravel()) / np.bincount(cores.ravel()).clip(1)
        if (kept := cores * (share > 0.5)[cores]).any():
            return mosaics.grown(canvas, kept, rng.uniform(0.45, 0.9))
    return mosaics.grown(canvas, cores, np.inf)


def debris(p: Painter, rarity=(2, 3.2)):
    return p.spots(p.between(0.06, 0.22), p.rng.uniform(*rarity))


def fluorescent(p: Painter, labels):
    """Stained nuclei, cells or spots, from dim to saturated. Often nothing but their shape parts those that touch."""
    canvas, rng, depth, inside = p.canvas, p.rng, p.target, labels > 0
    level = np.exp(each(p, labels, rng.uniform(0.08, 0.7)) + 1.0 * (each(p, labels, 1) > 1.7))
    seam = 1 - p.chance(0.75) * rng.uniform(0.05, 0.9) * np.exp(-depth / p.between(0.06, 0.5))
    glow = level * seam * np.exp(p.grain(0.04, 0.4, 0.07, 0.35) * np.exp(each(p, labels, 0.4)).clip(0, 1.5))
    if p.chance(0.4):
        glow *= 1 + rng.choice([-0.7, 1, 2.5]) * p.spots(p.between(0.1, 0.3), 1.4)
    if p.chance(0.25):
        glow *= 1 + rng.uniform(-0.85, 1.5) * p.cover(depth - rng.uniform(0.15, 0.45), 0.12)
    inset = rng.uniform(0, 0.2) * p.chance(0.4)  # people outline more than shines
    glow = glow * inside * p.cover(depth - inset, inset)
    glow += p.chance(0.3) * p.between(0.3, 2) * debris(p)
    glow += rng.uniform(0, 0.6) * canvas.blur(glow, p.between(0.15, 0.9) / canvas.spacing)
    ground = p.between(0.01, 0.3) * np.exp(p.grain(0.05, 0.5, 0.2, 2))
    p.image += np.abs(p.tint(0.4)) * glow + np.abs(p.tint(0.6)) * ground
    if p.channels > 1 and p.chance(0.6):
        around = canvas.blur(np.float32(inside), 0.6 / canvas.spacing)
        p.image[rng.integers(p.channels)] = around * np.exp(p.grain(0.2, 0.6, 0.1, 0.6)) * (1 - rng.random() * inside)
    if canvas.ndim == 3:
        p.image = canvas.blur(p.image, [rng.uniform(0, 2) * canvas.voxel / canvas.spacing[0], 0, 0])
    p.image *= np.exp(p.chance(0.5) * rng.uniform(0, 0.45) * canvas.noise(6))
    image = p.finish(rng.uniform(0.3, 1.4), p.between(0.01, 0.3) * np.sqrt(p.image + 0.05))
    return np.minimum(image, np.quantile(image, rng.uniform(0.9, 1))) if p.chance(0.15) else image, 0


def histology(p: Painter, labels):
    """Nuclei, dense or vesicular, in fibrous and mottled tissue with clear spaces."""
    canvas, rng, depth = p.canvas, p.rng, p.target
    first, second = np.abs(p.tint(0.35)), np.abs(p.tint(0.5))
    tissue = (rng.uniform(0.15, 0.8) + p.grain(0.05, 0.3, 0.1, 0.8) + p.grain(0.02, 0.15, 1, 3)).clip(0)
    tissue *= 1 - p.chance(0.6) * rng.uniform(0.4, 1) * step(
        4 * (canvas.noise(p.between(0.4, 3)) - rng.uniform(0, 1.3))
    )
    tissue += p.chance(0.5) * rng.uniform(0.1, 0.5) * canvas.lines(p.between(0.5, 2), p.between(0.06, 0.3))
    if p.channels > 1 and p.chance(0.25):  # red cells
        tissue += rng.uniform(0.3, 1) * (scattered(canvas, oval, 0.05, 0.7) > 0)
    dye = (rng.uniform(0, 0.4) * tissue + p.grain(0.02, 0.15, 0.1, 0.6)).clip(0) + p.chance(0.4) * 0.6 * debris(p)
    density = p.between(0.35, 1.5) * np.exp(each(p, labels, rng.uniform(0.1, 0.45)))
    pallor = step(each(p, labels, 1) + rng.normal(-0.7, 1)) * rng.uniform(0.3, 0.85)
    body = density * (1 + p.grain(0.06, 0.35, 0.07, 0.25)) * (1 - pallor * p.cover(depth - 0.18, 0.12))
    body += p.chance(0.5) * density * p.spots(0.15, 1.5)
    body *= 1 - p.chance(0.5) * rng.uniform(0, 0.6) * np.exp(-depth / 0.12)
    alpha = canvas.blur(np.float32(labels > 0), p.between(0.02, 0.14) / canvas.spacing)
    p.image = np.exp(-first * (dye + alpha * (body - dye)) - second * (tissue + 0.6 * alpha * (0.3 - tissue)))
    return p.finish(rng.uniform(0.3, 1.2), p.between(0.003, 0.04)), 0


def unstained(p: Painter, labels):
    """Phase contrast, interference contrast and defocused bright field: filters of the cells' optical thickness."""
    canvas, rng, depth, inside = p.canvas, p.rng, p.target, labels > 0
    height = np.exp(each(p, labels, rng.uniform(0.1, 0.5)))
    thickness = height * (1 - np.exp(-depth / p.between(0.04, 0.6))) * inside
    is_spread = p.chance(0.65)  # such cells thin out in places until their edge hardly shows
    thickness *= np.exp(is_spread * (rng.uniform(0.2, 0.8) * canvas.noise(p.between(0.4, 1)) - 0.5))
    thickness += is_spread * rng.uniform(0, 1) * p.band(depth - 0.05, 0.07, rng.uniform(0.5, 1)) * inside
    thickness += is_spread * p.between(0.02, 0.3) * canvas.lines(0.4, 0.04) * step(canvas.noise(0.6)) * inside
    grains = p.grain(0.01, 0.2, 0.04, 0.2) + p.chance(0.6) * p.between(0.1, 0.7) * p.spots(p.between(0.04, 0.12), 1.4)
    nucleus = p.cover(depth - rng.uniform(0.3, 0.55), 0.06)
    thickness += (grains * (1 - 0.7 * nucleus) * step(depth / 0.2) + rng.normal(0, 0.15) * nucleus) * inside
    thickness += p.chance(0.6) * p.between(0.2, 1) * debris(p, (2.3, 3.3)) + p.grain(0.002, 0.03, 0.1, 0.6)
    thickness = np.float32(thickness)

    def blur(values, radius):
        return canvas.blur(np.float32(values), radius / canvas.spacing)

    kind = rng.random()
    if kind < 0.55:
        is_thick = step(each(p, labels, 2) + rng.normal(-2, 2)) * inside  # these turn bright
        wrapped = thickness * (1 - rng.uniform(1.3, 2.6) * is_thick * step((depth - 0.2) / 0.2))
        image = rng.uniform(0.5, 1) * blur(thickness * (1 + 1.5 * is_thick), p.between(0.1, 0.8)) - wrapped
        image += p.chance(0.5) * rng.uniform(0, 0.8) * p.band(depth, p.between(0.04, 0.15), 0.6) * blur(inside, 0.1)
    elif kind < 0.8:
        way = directions(rng, 1, 2)[0]
        slopes = np.gradient(blur(thickness, 0.03), axis=(-2, -1))
        image = way[0] * slopes[0] + way[1] * slopes[1]
        image += rng.normal(0, 0.5) * (thickness - blur(thickness, 0.1))
    else:
        radius = p.between(0.04, 0.15)
        image = p.sign() * (blur(thickness, radius) - blur(thickness, 2 * radius)) - rng.uniform(0, 0.15) * thickness
    p.image += image / (image.std() + 1e-6) * p.tint(0.1) + p.between(0.05, 1.2) * canvas.noise(6)
    return p.finish(rng.uniform(0.3, 1), p.between(0.03, 0.7)), 0


def sheathed(p: Painter, labels):
    """Rings round what is wanted: myelin, cell walls, or the halo of yeast."""
    canvas, rng, depth = p.canvas, p.rng, p.target
    inset = p.between(0.1, 0.35) * np.exp(each(p, labels, 0.2) + 0.15 * canvas.noise(0.5))
    p.image += rng.uniform(0.4, 0.9) + p.grain(0.04, 0.2, 0.06, 0.5)
    p.paint(p.chance(0.6) * rng.uniform(0.2, 0.7) * canvas.lines(p.between(0.2, 0.7), 0.05), 0.2)
    p.paint(labels > 0, rng.uniform(0.6, 1) + each(p, labels, 0.06) + p.grain(0.02, 0.12, 0.04, 0.2))
    p.paint(p.chance(0.6) * 0.7 * p.spots(p.between(0.08, 0.2), 1.6), 0.25)
    p.paint(p.cover(inset - depth) * (labels > 0), rng.uniform(0, 0.3) + p.grain(0.02, 0.15, 0.05, 0.3))
    return p.finish(rng.uniform(0.3, 1), p.between(0.01, 0.1)) * p.sign(0.7), inset * p.chance(0.85)


def inclusions(p: Painter, labels):
    """Bodies of one shade and texture among compartments or other bodies, which only examples tell apart."""
    canvas, rng = p.canvas, p.rng
    if p.chance(0.6):
        others = packed(canvas, 0.8)
        p.image += np.abs(mosaics.sections(Painter(canvas, mosaics.wall_distance(canvas, others), 1), others)[0])
        colour, rim = rng.uniform(0.15, 0.55), rng.uniform(0.2, 0.9)
    else:
        ground, other, colour, rim = p.colour(), p.colour(), p.colour(), rng.uniform(0, 0.8) * p.chance(0.3)
        while min(np.abs(colour - ground).max(), np.abs(colour - other).max()) < 0.2:
            ground, other, colour = p.colour(), p.colour(), p.colour()
        p.image += ground + p.grain(0.01, 0.08, 0.05, 1)
        for_others = scattered(canvas, rounded, p.between(0.05, 0.3), p.between(0.5, 2))
        p.paint(for_others > 0, other + each(p, for_others, 0.02) + p.grain(0.01, 0.08))
    p.paint(labels > 0, colour + each(p, labels, 0.03) + p.grain(0.01, 0.13, 0.05, 0.2))
    p.paint(rim * p.band(p.target, p.between(0.04, 0.1), 0.4), 0.1)
    return p.finish(rng.uniform(0.2, 0.8), p.between(0.005, 0.06)), 0


def walled(p: Painter, labels):
    """As `mosaics.membranes`, with walls that may be dark, and a ground that is not stained."""
    image, inset = mosaics.membranes(p, labels)
    return image + p.chance(0.4) * image.std() * p.between(0.2, 1.2) * p.canvas.noise(5), inset


# With each style go its odds in 2D and 3D, the odds of each of LAYOUTS, the share of scenes with several channels,
# and whether the objects are plain.
LAYOUTS = (oval, rounded, spread_cell, spindle, bacillus, "cells", "neurites")
STYLES = (
    (fluorescent, (20, 42), (8, 8, 2, 1, 1.5, 1, 0), 0.2, True),
    (histology, (12, 2), (5, 5, 0, 0.5, 0.3, 0, 0), 0.85, True),
    (unstained, (28, 2), (1, 2, 3, 4, 3, 3, 0), 0.03, True),
    (sheathed, (7, 3), (2, 4, 1, 0, 0.3, 1, 1), 0.05, False),
    (inclusions, (7, 7), (2, 4, 1, 0.3, 2, 0, 0), 0.3, False),
    (walled, (10, 27), (1, 1, 0.5, 0, 0.5, 10, 1), 0.2, True),
    (mosaics.sections, (11, 10), (0, 0.3, 0.3, 0, 0, 1, 8), 0, True),
    (mosaics.bodies, (2, 5), (1, 1, 1, 0, 1, 3, 0), 0.25, True),
    (mosaics.grains, (3, 2), (1, 1, 1, 0, 1, 4, 2), 0.3, False),
)


def pick(rng, odds):
    return rng.choice(len(odds), p=np.divide(odds, sum(odds)))


def crowd(rng, ndim) -> Crowd:
    paint, _, layouts, coloured, is_plain = STYLES[pick(rng, [style[1][ndim - 2] for style in STYLES])]
    layout = LAYOUTS[pick(rng, layouts)]
    low, high = RADII[ndim]
    radius = log_uniform(rng, low if paint in (fluorescent, histology) else 1.5 * low, high)
    radius *= 1.5 if layout in (spindle, bacillus) and ndim == 2 else 1
    spacing, side = np.full(ndim, 1 / radius), rng.uniform(*SIDES[ndim]) * np.ones(ndim)
    if ndim == 3 and rng.random() < 0.6:
        spacing[0] *= log_uniform(rng, 1.2, 0.75 * radius)
    canvas = Canvas(rng, np.zeros(ndim), side, np.ceil(side / spacing))
    if isinstance(layout, str):
        labels = packed(canvas, layout == "neurites")
    else:
        labels = scattered(canvas, layout, log_uniform(rng, 0.07, 0.9 if paint is not inclusions else 0.3))
    depth = mosaics.wall_distance(canvas, labels)
    channels = rng.choice([2, 3], p=[0.2, 0.8]) if rng.random() < coloured else 1
    image, inset = paint(Painter(canvas, depth, channels), labels)
    labels = label(labels * (depth > inset), connectivity=ndim)
    labels = labels * (np.bincount(labels.ravel()) >= 6)[labels]
    if len(np.unique(labels)) < 3:
        return crowd(rng, ndim)
    return Crowd(np.float32(image), labels.astype(np.int16), canvas.spacing / canvas.spacing.min(), is_plain)
