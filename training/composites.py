"""Whole generated images: one object with a prompt, or a group in which one object is pasted on several grounds.

Run this file to draw a sheet of groups: python training/composites.py sheet.png
"""

import sys

import numpy as np
from canvas import Canvas
from painter import Painter
from scipy import ndimage as ndi
from shapes import log_uniform, random_shape
from styles import STYLES, collage

import napari_graphseg as gs
from napari_graphseg.grid import bounding_region, corners
from napari_graphseg.learning.episodes import slack

SIDES = {2: (70, 170), 3: (28, 46)}  # voxels
SAME_CLASS = 0.35  # the share of groups whose objects are only painted in the same style


def pick_style(rng, ndim, collages=0.0):
    """A style and a number of channels. `collages` is an extra share of those that look like photographs."""
    odds = np.array([style.odds[ndim] for style in STYLES], float)
    odds = (1 - collages) * odds / odds.sum() + collages * np.array([style.paint is collage for style in STYLES])
    style = STYLES[rng.choice(len(STYLES), p=odds)]
    return style, 3 if rng.random() < style.coloured else 1


def painting(rng, style, channels, ndim, reach, wander, counts=None):
    """An image, (channels, *shape), from 0 to 1, and its object, which has a radius of about 1.

    The sides lie about `reach` from the middle, and the middle about `wander` from the object.
    """
    while True:
        half = reach * log_uniform(rng, 0.8, 1.25, ndim) if counts is None else reach * counts / counts.mean()
        size = np.rint(half / half.mean() * log_uniform(rng, *SIDES[ndim])).astype(int) if counts is None else counts
        middle = rng.normal(0, wander, ndim)
        canvas = Canvas(rng, middle - half, middle + half, size)
        depth = canvas.depth(random_shape(rng, ndim, style.shapes, style.roughness))
        if np.count_nonzero(depth > 0) >= 40:
            image = style.paint(Painter(canvas, depth, channels)).astype(np.float32)
            low, high = np.quantile(image, [0.002, 0.998])
            return (image - low) / (high - low + 1e-6), depth > 0


def prompted_image(rng, ndim, cue):
    """An image, its object, and the prompts for a cue of "box", "click" or "nothing"."""
    reach = log_uniform(rng, *{"box": (1.1, 1.9), "click": (1.1, 6 - ndim), "nothing": (0.85, 5.2 - ndim)}[cue])
    image, truth = painting(rng, *pick_style(rng, ndim, 0.2 * (cue == "nothing")), ndim, reach, 0.2 * reach - 0.1)
    if cue == "box":
        start, stop = corners(bounding_region(truth))
        below, above = np.ceil(slack(rng, ndim) * (stop - start))
        return image, truth, [gs.Box(start - below, stop + above)]
    depth = ndi.distance_transform_edt(truth) * rng.uniform(rng.choice([0.3, 0.9]), 1, truth.shape)
    return image, truth, [gs.Seeds([np.unravel_index(depth.argmax(), depth.shape)])] if cue == "click" else []


def pasted(rng, ground, cutout, size, wander):
    """Put a turned, stretched and tinted copy of an (image, mask) on the ground, and return where it lies."""
    (image, mask), shape, ndim = cutout, np.array(ground.shape[1:]), ground.ndim - 1
    turn = np.linalg.qr(np.eye(ndim) + rng.normal(0, rng.choice([0.15, 1]), (ndim, ndim)))[0]
    scale = max(mask[bounding_region(mask)].shape) / (size * shape.mean())
    matrix = turn * scale * log_uniform(rng, 0.8, 1.25, ndim)
    middle = shape * (0.5 + rng.normal(0, wander, ndim).clip(-0.38, 0.38))
    offset = np.argwhere(mask).mean(axis=0) - matrix @ middle

    def moved(values):
        return ndi.affine_transform(np.float32(values), matrix, offset, tuple(shape), order=1)

    # A rim comes along, since a wall or a halo may be all that shows an object.
    alpha = moved(ndi.gaussian_filter(np.float32(ndi.binary_dilation(mask)), 0.6))
    change = rng.choice([0.03, 0.1, 0.25])
    gains = np.exp(rng.normal(0, change) + rng.normal(0, change / 3, len(image)))
    ground += alpha * (np.stack([gain * moved(channel) for gain, channel in zip(gains, image, strict=True)]) - ground)
    return moved(mask) > 0.5


def group(rng, ndim, count, is_upstaged=False):
    """(image, mask) pairs, with the channels first. The grounds may be alike, and hold other objects.

    If `is_upstaged`, most images have another object that is larger and nearer the middle than the common one.
    """
    style, channels = pick_style(rng, ndim, 0.4 if ndim == 2 else 0.15)
    if rng.random() < SAME_CLASS and not is_upstaged:
        reaches = log_uniform(rng, 0.85, 4.8 - ndim, count)
        return [painting(rng, style, channels, ndim, reach, 0.2 * reach - 0.1) for reach in reaches]

    def cutout():
        return painting(rng, style, channels, ndim, 1.35, 0)

    def new_ground():
        """A corner of a painting, clear of most of its object."""
        counts = np.rint(log_uniform(rng, 0.85, 1.2, ndim) * log_uniform(rng, *SIDES[ndim])).astype(int)
        image = painting(rng, style, channels, ndim, log_uniform(rng, 2, 4), 0, 2 * counts)[0]
        return image, counts

    common, is_alike, clutter, members = cutout(), rng.random() < 0.5, rng.choice([0, 1, 2]), []
    whole, counts = new_ground()
    while len(members) < count:
        if members and not (is_alike and rng.random() < 0.8):
            whole, counts = new_ground()
        ground = np.flip(whole, tuple(1 + np.flatnonzero(rng.random(ndim) < 0.5)))[:, *map(slice, counts)].copy()
        if is_upstaged and rng.random() < 0.75:
            pasted(rng, ground, cutout(), log_uniform(rng, 0.45, 0.8), 0.12)
            truth = pasted(rng, ground, common, log_uniform(rng, 0.25, 0.5), 0.4)
        else:
            for _ in range(rng.integers(clutter + 1)):
                pasted(rng, ground, cutout(), log_uniform(rng, 0.25, 0.65), 0.3)
            truth = pasted(rng, ground, common, log_uniform(rng, 0.3, 0.95), rng.choice([0.08, 0.25]))
        if np.count_nonzero(truth) >= 40:
            members.append((ground + rng.normal(0, 0.008, ground.shape).astype(np.float32), truth))
    return members


def draw_sheet(path, rows=6, groups=3, count=3):
    from skimage.io import imsave
    from skimage.segmentation import mark_boundaries
    from skimage.transform import resize

    rng, tiles = np.random.default_rng(0), []
    for image, truth in (member for _ in range(rows * groups) for member in group(rng, 2, count)):
        picture = resize(np.moveaxis(image, 0, -1).clip(0, 1), (128, 128, 3))
        tiles.append(mark_boundaries(picture, resize(truth, (128, 128)), mode="inner"))
    imsave(path, np.uint8(255 * np.vstack([np.hstack(row) for row in np.split(np.array(tiles), rows)])))


if __name__ == "__main__":
    draw_sheet(sys.argv[1])
