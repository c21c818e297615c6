"""How the simulated annotator of napari_graphseg.learning.episodes begins on a scene, with every kind of prompt."""

import numpy as np
from scipy import ndimage as ndi

from napari_graphseg.grid import bounding_region, corners, extent, region_around, whole_region
from napari_graphseg.learned.features import GRID
from napari_graphseg.learned.resample import resample
from napari_graphseg.learning.episodes import (
    Episode,
    box_view,
    click_view,
    deep_point,
    log_uniform,
    loose_box,
    smooth_noise,
    with_gamma,
)
from napari_graphseg.prompts import Seeds
from napari_graphseg.terms.marks import local

PROMPTS = ("box", "short box", "outline", "whole image", "click", "flat box")
# By the number of dimensions, and by whether the scene is wide.
PROMPT_ODDS = {
    (2, False): (0.9, 0.02, 0.03, 0.01, 0.04, 0),
    (2, True): (0.42, 0.01, 0.01, 0.03, 0.53, 0),
    (3, False): (0.89, 0.03, 0.01, 0.01, 0.04, 0.02),
    (3, True): (0.47, 0.01, 0, 0.01, 0.39, 0.12),
}
CLICK_COUNTS = {0: 0.62, 1: 0.15, 2: 0.12, 4: 0.075, 12: 0.025, 30: 0.01}
MISS_SHARE = 0.2  # of first clicks, where the ground is empty: they hit nothing, and the answer is nothing


def field_of_view(rng, truth):
    """A region to take for the whole image. On some sides it ends at the object, or cuts through it."""
    start, stop = corners(bounding_region(truth))
    is_cut = rng.random((2, truth.ndim)) < rng.choice([0, 0.15, 0.5], p=[0.72, 0.23, 0.05])
    if truth.ndim == 3 and rng.random() < 0.25:
        is_cut[:, 0] = rng.random(2) < 0.7
    cuts = np.where(is_cut, rng.uniform(-0.15, 0.35, is_cut.shape) * (stop - start), -max(truth.shape))
    region = region_around(start + cuts[0], stop - cuts[1], 0, truth.shape)
    return region if truth[region].sum() >= 20 else whole_region(truth.shape)


def enclose(rng, truth, prompt):
    """The region that is looked at, and the map of the box over the whole image."""
    if prompt == "whole image":
        box = np.ones(truth.shape, np.float32)
    elif prompt == "outline":
        size = np.mean(extent(bounding_region(truth)))
        reach = 1 + size * rng.uniform(0.02, 0.12) * np.exp(0.5 * smooth_noise(rng, truth.shape, 5))
        box = np.where(ndi.distance_transform_edt(~truth) <= reach, 1, -1).astype(np.float32)
    else:
        box = loose_box(rng, truth, prompt == "short box")
    return box_view(box), box


def flat_box(rng, truth, spacing):
    """As `enclose`, for a rectangle on one slice. Its map is on the grid along the first axis."""
    areas = truth.sum(axis=(1, 2)) ** 3.0
    drawn = rng.choice(len(truth), p=areas / areas.sum())
    (rows, columns), rectangle = enclose(rng, truth[drawn], "box")
    width = (extent(bounding_region(rectangle > 0)) * spacing[1:]).max()
    (depth,) = region_around(drawn, drawn + 1, width * log_uniform(rng, 0.7, 2) / spacing[:1] + 1, truth.shape[:1])
    share = resample(np.arange(depth.start, depth.stop) == drawn, GRID[3][:1]).reshape(-1, 1, 1)
    share, rectangle = share / share.max(), rectangle[rows, columns]
    return (depth, rows, columns), share * rectangle + (1 - share) * (rectangle - 1) / 4


def beyond_a_plane(rng, truth):
    """A half of space that holds up to two thirds of the object."""
    normal = rng.normal(size=truth.ndim) + rng.choice([0, -20, 20]) * np.eye(truth.ndim)[rng.integers(truth.ndim)]
    height = np.tensordot(normal, np.indices(truth.shape), 1)
    return height > np.quantile(height[truth], rng.uniform(0.33, 0.85))


def begin_episode(rng, scene):
    """Choose an object of the scene, its first prompt, and what follows."""
    number, ndim = rng.choice(len(scene.odds), p=scene.odds / scene.odds.sum()), scene.labels.ndim
    order = rng.permutation(ndim) if rng.random() < 0.12 else np.arange(ndim)
    image, labels, spacing = (
        scene.image.transpose(0, *order + 1),
        scene.labels.transpose(order),
        scene.spacing[order],
    )
    seen = field_of_view(rng, labels == number)
    image, labels = image[:, *seen], labels[seen]
    truth, prompt, strokes = labels == number, rng.choice(PROMPTS, p=PROMPT_ODDS[ndim, scene.is_wide]), []
    may_miss = prompt == "click" and scene.is_ground_empty and rng.random() < MISS_SHARE
    misses = np.argwhere(~ndi.maximum_filter(labels > 0, 3)) if may_miss else []
    if prompt == "click":
        point = rng.choice(misses) if len(misses) else deep_point(rng, truth, 0.8)
        region = click_view(rng, truth, spacing, point)
        if len(misses):
            truth = np.zeros_like(truth)
        box, strokes = np.zeros(extent(region), np.float32), [Seeds(local(point[None], region), 1)]
    elif prompt == "flat box":
        region, box = flat_box(rng, truth, spacing)
    else:
        region, box = enclose(rng, truth, prompt)
        box, truth = box[region].copy(), truth & (box > 0)
    pixels, truth, labels = image[:, *region].copy(), truth[region].copy(), labels[region]
    if prompt != "flat box" and rng.random() < (0.25 if prompt == "click" else 0.08):
        is_accepted = rng.random(labels.max() + 1) < rng.uniform(0.3, 1.5)
        box[is_accepted[labels] & (labels > 0) & (labels != number)] = -1
    if prompt == "box" and rng.random() < 0.08:  # a part of a clump was accepted as an object of its own
        part = beyond_a_plane(rng, truth)
        box[part & (truth | (rng.random() < 0.5))] = -1
        truth &= ~part
    if rng.random() < 0.35:
        pixels = with_gamma(rng, pixels)
    if rng.random() < 0.05:
        pixels = -pixels
    plan = ["first"] + ["again"] * rng.choice(3, p=[0.4, 0.45, 0.15])
    if prompt != "flat box" and not len(misses):
        plan += ["closer"] * (rng.random() < 0.35) + ["click"] * rng.choice(
            list(CLICK_COUNTS), p=list(CLICK_COUNTS.values())
        )
    return Episode(pixels, truth, box, strokes, plan)
