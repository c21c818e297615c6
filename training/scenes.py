"""Generated images with an object, its true mask and a prompt, as the network is shown them.

Run this file to draw a sheet of examples: python training/scenes.py 2 sheet.png
"""

import sys
from typing import NamedTuple

import numpy as np
from canvas import Canvas
from painter import Painter
from scipy import ndimage as ndi
from shapes import block, log_uniform, random_shape
from styles import STYLES

from napari_graphseg.grid import bounding_region, corners, region_around
from napari_graphseg.learned.features import GRID, MARGIN, Picture, describe
from napari_graphseg.learned.resample import resample

PROMPT_ODDS = {
    2: {"box": 0.75, "short box": 0.02, "whole image": 0.03, "outline": 0.03, "click": 0.17},
    3: {"box": 0.72, "short box": 0.03, "whole image": 0.02, "outline": 0.01, "click": 0.12, "flat box": 0.1},
}
PROBE = {2: 48, 3: 20}  # samples across a shape, to find its extent
REACH = 1.7  # no shape extends further from the origin


class Scene(NamedTuple):
    picture: Picture
    box: np.ndarray
    truth: np.ndarray
    prompt: str


def slack(rng, ndim):
    """The gap below and above the object on each axis, as a share of its size."""
    low, high = [(0, 0), (0, 0.16), (0, 0.28), (0.1, 0.45)][rng.choice(4, p=[0.06, 0.68, 0.17, 0.09])]
    return rng.uniform(low, high, (2, ndim))


def extent_of(rng, shape, low, high):
    """The corners of the part of `shape` between `low` and `high`, if there is one."""
    probe = Canvas(rng, low, high, np.full(len(low), PROBE[len(low)]))
    inside = probe.depth(shape) > 0
    return low + np.array(corners(bounding_region(inside))) * probe.spacing if inside.sum() >= 8 else None


def frame(rng, shape, ndim, prompt):
    """The corners of the view and the gaps of the box. On some sides the image ends at the object."""
    if (whole := extent_of(rng, shape, np.full(ndim, -REACH), np.full(ndim, REACH))) is None:
        return None
    low, high = whole
    is_cut = rng.random((2, ndim)) < rng.choice([0, 0.15, 0.5], p=[0.67, 0.27, 0.06])
    if ndim == 3 and rng.random() < 0.25:
        is_cut[:, 0] = rng.random(2) < 0.7
    cuts = is_cut * rng.uniform(-0.15, 0.35, (2, ndim)) * (high - low)
    ends = np.where(is_cut, [low + cuts[0], high - cuts[1]], [[-np.inf], [np.inf]])
    if (seen := extent_of(rng, shape, np.maximum(low - 0.15, ends[0]), np.minimum(high + 0.15, ends[1]))) is None:
        return None
    low, high = seen
    gaps, size = slack(rng, ndim), high - low
    if prompt == "click":
        centre, half = (low + high) / 2 + rng.normal(0, 0.1, ndim) * size, size.max() * log_uniform(rng, 0.4, 1.9)
        view = np.array([centre - half, centre + half])
    elif prompt == "whole image":
        view = np.array([low, high]) + [[-1], [1]] * size * rng.uniform(0.1, 1, (2, ndim)) * log_uniform(rng, 0.3, 1.5)
    else:
        margins = (gaps + 0.02 + MARGIN[ndim] * (1.04 + gaps.sum(0))) * size
        view = np.array([low - margins[0], high + margins[1]])
        if prompt == "flat box":
            middle, half = (
                (low[0] + high[0]) / 2 + rng.normal(0, 0.12) * size[0],
                size.max() * log_uniform(rng, 0.55, 1.6),
            )
            view[:, 0] = middle - half, middle + half
    return np.maximum(view[0], ends[0]), np.minimum(view[1], ends[1]), gaps


def voxel_counts(rng, size, fewest):
    """How finely the view is sampled. Views that are larger than the grid look the same on it."""
    most = GRID[len(size)][0]
    counts = size / size.mean() * log_uniform(rng, min(fewest, most), most * 1.6)
    if len(size) == 2 and rng.random() < 0.08:  # slivers
        counts[rng.integers(2)] /= log_uniform(rng, 1.5, 4)
    if len(size) == 3 and rng.random() < 0.45:
        counts[0 if rng.random() < 0.9 else rng.integers(3)] /= log_uniform(rng, 1.3, 6)
    return np.rint(counts).clip(4, most).astype(int)


def box_map(rng, truth, gaps, prompt):
    box = np.zeros(truth.shape, np.float32)
    if prompt == "click":
        return box
    if prompt == "whole image":
        return box + 1
    if prompt == "outline":
        wobble = ndi.gaussian_filter(rng.normal(size=truth.shape), len(truth) / 8)
        reach = 1 + len(truth) * rng.uniform(0.02, 0.1) * np.exp(0.5 * wobble / wobble.std())
        return np.where(ndi.distance_transform_edt(~truth) <= reach, 1, -1).astype(np.float32)
    if prompt == "flat box":
        areas = truth.sum(axis=(1, 2)) ** 3.0 * np.exp(-(np.linspace(-4, 4, len(truth)) ** 2))
        drawn = rng.choice(len(truth), p=areas / areas.sum())
        rectangle = box_map(rng, truth[drawn], gaps[:, 1:], "box")
        box[:] = np.minimum(rectangle, 0) / 2
        box[drawn] = rectangle
        return box
    start, stop = corners(bounding_region(truth))
    below, above = (np.ceil if rng.random() < 0.8 else np.rint)(gaps * (stop - start))
    if prompt == "short box":
        axis = rng.integers(truth.ndim) * (rng.random() < 0.6)
        below[axis], above[axis] = -np.floor(rng.uniform(-0.05, 0.3, 2) * (stop - start)[axis])
    box[region_around(start - below, stop + above, 0, truth.shape)] = 2
    return box - 1


def generate(rng, ndim) -> Scene:
    odds = np.array([style.odds[ndim] for style in STYLES], float)
    style = STYLES[rng.choice(len(STYLES), p=odds / odds.sum())]
    prompt = str(rng.choice(list(PROMPT_ODDS[ndim]), p=list(PROMPT_ODDS[ndim].values())))
    while True:
        is_block = rng.random() < style.blocks
        shape = block(rng, ndim) if is_block else random_shape(rng, ndim, style.shapes, style.roughness)
        if (framed := frame(rng, shape, ndim, prompt)) is None:
            continue
        low, high, gaps = framed
        canvas = Canvas(rng, low, high, voxel_counts(rng, high - low, style.fewest_voxels))
        if ndim == 3 and canvas.shape[0] < 20 and rng.random() < 0.3:
            canvas.misalign(rng.uniform(0, 0.04))
        depth = canvas.depth(shape)
        truth = depth > 0
        if rng.random() < 0.3:  # people draw a little beside the edge
            truth = depth + style.sloppiness * (rng.normal(0, 0.7) + canvas.noise(rng.uniform(0.25, 0.7))) > 0
        if truth.sum() >= 20 and truth.mean() > 0.004:
            break
    channels = rng.choice([2, 3], p=[0.15, 0.85] if ndim == 2 else [0.6, 0.4]) if rng.random() < style.coloured else 1
    painter = Painter(canvas, depth, channels)
    image = style.paint(painter).astype(np.float32)
    if rng.random() < 0.3:
        image = ((image - image.min()) / (np.ptp(image) + 1e-9)) ** float(log_uniform(rng, 0.6, 1.7))
    if rng.random() < 0.04:
        image = -image
    grid = GRID[ndim]
    box = box_map(rng, truth, gaps, prompt)
    if rng.random() < 0.07:
        box[painter.others & ~truth] = -1  # they were accepted earlier
    if prompt == "short box":
        start, stop = corners(bounding_region(box > 0))
        seen = region_around(start, stop, MARGIN[ndim] * (stop - start), box.shape)
        image, box, truth = image[:, *seen], box[seen], (truth & (box > 0))[seen]
    return Scene(describe(resample(image, grid)), resample(box, grid), resample(truth, grid), prompt)


def draw_sheet(ndim, path, rows=8, columns=14):
    from skimage.io import imsave
    from skimage.segmentation import find_boundaries

    rng, tiles = np.random.default_rng(0), []
    for _ in range(rows * columns):
        scene = generate(rng, ndim)
        middle = (..., GRID[3][0] // 2, slice(None)) if ndim == 3 else ...
        _, grey, first, second = scene.picture.looks[middle]
        tile = np.stack([grey + 0.4 * first, grey + 0.4 * second, grey - 0.4 * first], axis=-1)
        tile = ((tile - tile.min()) / (np.ptp(tile) + 1e-9)).repeat(ndim * 2 - 2, 0).repeat(ndim * 2 - 2, 1)
        for mask, colour in ((scene.truth > 0.5, (1, 0, 0)), (scene.box > 0.5, (0, 1, 0))):
            edge = find_boundaries(mask[middle].repeat(ndim * 2 - 2, 0).repeat(ndim * 2 - 2, 1), mode="inner")
            tile[edge] = 0.6 * tile[edge] + 0.4 * np.array(colour)
        tiles.append(tile)
    imsave(path, np.uint8(255 * np.vstack([np.hstack(tiles[row::rows]) for row in range(rows)])))


if __name__ == "__main__":
    draw_sheet(int(sys.argv[1]), sys.argv[2])
