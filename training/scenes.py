"""Generated images of one object in its surroundings."""

from typing import NamedTuple

import numpy as np
from canvas import Canvas
from painter import Painter
from shapes import block, log_uniform, random_shape
from styles import STYLES, glowing, plain

from napari_graphseg.grid import bounding_region, corners

PROBE = {2: 48, 3: 20}  # samples across a shape, to find its extent
REACH = 1.7  # no shape extends further from the origin
MOST_VOXELS = {2: 190, 3: 54}  # across a scene
WIDE_SHARE = 0.25


class Scene(NamedTuple):
    """An image, (channels, *shape), and its objects."""

    image: np.ndarray
    labels: np.ndarray
    odds: np.ndarray  # how often each label, from 0 up, is asked for
    spacing: np.ndarray
    is_wide: bool  # whether it shows enough round its objects for prompts that do not tell their size
    is_ground_empty: bool = False  # whether nothing that is unlabelled could be taken for an object


def extent_of(rng, shape, ndim):
    """The corners of `shape`, unless it is next to nothing."""
    probe = Canvas(rng, np.full(ndim, -REACH), np.full(ndim, REACH), np.full(ndim, PROBE[ndim]))
    inside = probe.depth(shape) > 0
    return np.array(corners(bounding_region(inside))) * probe.spacing - REACH if inside.sum() >= 8 else None


def voxel_counts(rng, size, fewest):
    most = MOST_VOXELS[len(size)]
    counts = size / size.mean() * min(log_uniform(rng, min(1.2 * fewest, most), 1.15 * most), most)
    if len(size) == 2 and rng.random() < 0.05:  # slivers
        counts[rng.integers(2)] /= log_uniform(rng, 1.5, 4)
    if len(size) == 3 and rng.random() < 0.45:
        counts[0] /= log_uniform(rng, 1.3, 8)
    return np.rint(counts).clip(4, 1.3 * most).astype(int)


def single(rng, ndim) -> Scene:
    odds = np.array([style.odds[ndim] for style in STYLES], float)
    style, is_wide = STYLES[rng.choice(len(STYLES), p=odds / odds.sum())], rng.random() < WIDE_SHARE
    while True:
        is_block = rng.random() < style.blocks
        shape = block(rng, ndim) if is_block else random_shape(rng, ndim, style.shapes, style.roughness)
        if (ends := extent_of(rng, shape, ndim)) is None:
            continue
        size = ends[1] - ends[0]
        margin = size.max() * rng.uniform(0.5, 1.2) if is_wide else size * (0.36 if ndim == 2 else 0.26)
        counts = voxel_counts(rng, size + 2 * margin, style.fewest_voxels * (2 if is_wide else 1))
        canvas = Canvas(rng, ends[0] - margin, ends[1] + margin, counts)
        if ndim == 3 and canvas.shape[0] < 24 and rng.random() < 0.3:
            canvas.misalign(rng.uniform(0, 0.04))
        depth = canvas.depth(shape)
        truth = depth > 0
        if rng.random() < 3 * style.sloppiness:  # people draw well round an edge that fades
            truth = depth > -rng.uniform(0.05, 0.22)
        elif rng.random() < 0.4:  # or a little beside it
            truth = depth + style.sloppiness * (rng.normal(0, 0.7) + canvas.noise(rng.uniform(0.25, 0.7))) > 0
        if truth.sum() >= 30:
            break
    channels = rng.choice([2, 3], p=[0.15, 0.85] if ndim == 2 else [0.6, 0.4]) if rng.random() < style.coloured else 1
    painter = Painter(canvas, depth, channels)
    image = style.paint(painter).astype(np.float32)
    labels = np.where(truth, 1, 2 * painter.others).astype(np.int16)
    return Scene(image, labels, np.array([0, 1.0]), canvas.spacing, is_wide, style.paint in (glowing, plain))
