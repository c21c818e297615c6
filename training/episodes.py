"""A simulated annotator, who prompts for one object of a scene and then clicks where the network was wrong."""

import numpy as np
from scipy import ndimage as ndi
from shapes import log_uniform

from napari_graphseg.grid import bounding_region, corners, extent, region_around, whole_region
from napari_graphseg.learned.features import GRID, MARGIN
from napari_graphseg.learned.resample import resample, spread
from napari_graphseg.learned.view import Lens
from napari_graphseg.prompts import Seeds
from napari_graphseg.terms.marks import local
from napari_graphseg.terms.volume import Patch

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


def slack(rng, ndim):
    """The gap below and above the object on each axis, as a share of its size."""
    low, high = [(0, 0), (0, 0.16), (0, 0.28), (0.1, 0.45)][rng.choice(4, p=[0.06, 0.79, 0.1, 0.05])]
    return rng.uniform(low, high, (2, ndim))


def smooth_noise(rng, shape, knots):
    return resample(rng.standard_normal((knots,) * len(shape), np.float32), shape)


def field_of_view(rng, truth):
    """A region to take for the whole image. On some sides it ends at the object, or cuts through it."""
    start, stop = corners(bounding_region(truth))
    is_cut = rng.random((2, truth.ndim)) < rng.choice([0, 0.15, 0.5], p=[0.72, 0.23, 0.05])
    if truth.ndim == 3 and rng.random() < 0.25:
        is_cut[:, 0] = rng.random(2) < 0.7
    cuts = np.where(is_cut, rng.uniform(-0.15, 0.35, is_cut.shape) * (stop - start), -max(truth.shape))
    region = region_around(start + cuts[0], stop - cuts[1], 0, truth.shape)
    return region if truth[region].sum() >= 20 else whole_region(truth.shape)


def loose_box(rng, truth, is_short=False):
    start, stop = corners(bounding_region(truth))
    below, above = (np.ceil if rng.random() < 0.8 else np.rint)(slack(rng, truth.ndim) * (stop - start))
    if is_short:
        axis = rng.integers(truth.ndim) * (rng.random() < 0.6)
        below[axis], above[axis] = -np.floor(rng.uniform(-0.05, 0.3, 2) * (stop - start)[axis])
    box = np.full(truth.shape, -1, np.float32)
    box[region_around(start - below, stop + above, 0, truth.shape)] = 1
    return box


def fenced(rng, truth, prompt):
    """The region that is looked at, and the map of the box over the whole image."""
    if prompt == "whole image":
        box = np.ones(truth.shape, np.float32)
    elif prompt == "outline":
        size = np.mean(extent(bounding_region(truth)))
        reach = 1 + size * rng.uniform(0.02, 0.12) * np.exp(0.5 * smooth_noise(rng, truth.shape, 5))
        box = np.where(ndi.distance_transform_edt(~truth) <= reach, 1, -1).astype(np.float32)
    else:
        box = loose_box(rng, truth, prompt == "short box")
    start, stop = corners(bounding_region(box > 0))
    return region_around(start, stop, MARGIN[truth.ndim] * (stop - start), truth.shape), box


def flat_box(rng, truth, spacing):
    """As `fenced`, for a rectangle on one slice. Its map is on the grid along the first axis."""
    areas = truth.sum(axis=(1, 2)) ** 3.0
    drawn = rng.choice(len(truth), p=areas / areas.sum())
    (rows, columns), rectangle = fenced(rng, truth[drawn], "box")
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


def deep_point(rng, signed, carelessness):
    """The deepest voxel where `signed` is not 0, or a fairly deep one."""
    bounds = region_around(*corners(bounding_region(signed != 0)), 1, signed.shape)
    part = signed[bounds]
    depth = spread(part, log_uniform(rng, 1, 1 + max(part.shape) / 20)) * part
    if rng.random() < carelessness:
        depth *= np.exp(0.5 * smooth_noise(rng, part.shape, 6)) * rng.uniform(0.6, 1, part.shape)
    return np.unravel_index(np.where(part != 0, depth, -np.inf).argmax(), part.shape) + corners(bounds)[0]


class Episode:
    """The work on one object. `show` gives the network's next input, and `advance` takes its answer.

    Attributes:
        plan: the showings to come. "first" and "again" show the whole region, "closer" shows a part of it, and
            "click" shows a new click, mostly in a crop round it.
    """

    def __init__(self, rng, scene):
        number, ndim = rng.choice(len(scene.odds), p=scene.odds / scene.odds.sum()), scene.labels.ndim
        order = rng.permutation(ndim) if rng.random() < 0.12 else np.arange(ndim)
        image, labels, spacing = (
            scene.image.transpose(0, *order + 1),
            scene.labels.transpose(order),
            scene.spacing[order],
        )
        seen = field_of_view(rng, labels == number)
        image, labels = image[:, *seen], labels[seen]
        truth, self.prompt, self.strokes = labels == number, rng.choice(PROMPTS, p=PROMPT_ODDS[ndim, scene.is_wide]), []
        may_miss = self.prompt == "click" and scene.is_ground_empty and rng.random() < MISS_SHARE
        misses = np.argwhere(~ndi.maximum_filter(labels > 0, 3)) if may_miss else []
        if self.prompt == "click":
            point, (start, stop) = deep_point(rng, np.float32(truth), 0.8), corners(bounding_region(truth))
            if len(misses):
                point, truth = rng.choice(misses), np.zeros_like(truth)
            centre = point + 0.5 if rng.random() < 0.6 else (start + stop) / 2
            reach = ((stop - start) * spacing).max() * log_uniform(rng, 0.35, 1.9) / spacing + 1
            region = region_around(
                np.minimum(centre - reach, point), np.maximum(centre + reach, point + 1), 0, truth.shape
            )
            self.box, self.strokes = np.zeros(extent(region), np.float32), [Seeds(local(point[None], region), 1)]
        elif self.prompt == "flat box":
            region, self.box = flat_box(rng, truth, spacing)
        else:
            region, box = fenced(rng, truth, self.prompt)
            self.box, truth = box[region].copy(), truth & (box > 0)
        self.pixels, self.truth, labels = image[:, *region].copy(), truth[region].copy(), labels[region]
        if self.prompt != "flat box" and rng.random() < (0.25 if self.prompt == "click" else 0.08):
            is_accepted = rng.random(labels.max() + 1) < rng.uniform(0.3, 1.5)
            self.box[is_accepted[labels] & (labels > 0) & (labels != number)] = -1
        if self.prompt == "box" and rng.random() < 0.08:  # a part of a clump was accepted as an object of its own
            part = beyond_a_plane(rng, self.truth)
            self.box[part & (self.truth | (rng.random() < 0.5))] = -1
            self.truth &= ~part
        if rng.random() < 0.35:
            self.pixels = ((self.pixels - self.pixels.min()) / (np.ptp(self.pixels) + 1e-9)) ** float(
                log_uniform(rng, 0.6, 1.7)
            )
        if rng.random() < 0.05:
            self.pixels = -self.pixels
        self.plan = ["first"] + ["again"] * rng.choice(3, p=[0.4, 0.45, 0.15])
        if self.prompt != "flat box" and not len(misses):
            self.plan += ["closer"] * (rng.random() < 0.35) + ["click"] * rng.choice(
                list(CLICK_COUNTS), p=list(CLICK_COUNTS.values())
            )
        self.whole = self.view(whole_region(self.truth.shape), self.box)
        self.crop, self.logits, self.last = None, None, None

    def view(self, crop, box):
        grid = GRID[self.truth.ndim]
        return Lens(Patch(self.pixels[:, *crop], None), box, grid), resample(self.truth[crop], grid)

    def show(self, rng):
        """The features, the truth, and where the object may lie, on the grid."""
        shape, kind, self.crop = self.truth.shape, self.plan[0], None
        if kind in ("closer", "click"):
            if rng.random() < (0.6 if kind == "closer" else 0.15 if len(self.strokes) > 2 else 0.4):
                self.spoil(rng)
            if kind == "closer":
                centre, share = rng.uniform(0.25, 0.75, len(shape)) * shape, rng.uniform(0.5, 0.85)
            else:
                centre, share = self.click(rng), log_uniform(rng, 0.3, 1.3)
            if share < 1:
                half = (
                    np.maximum(share * log_uniform(rng, 0.85, 1.2, len(shape)) * shape, 2 * GRID[len(shape)][0] / 7) / 2
                )
                centre = np.clip(centre, np.minimum(half, shape - half), np.maximum(half, shape - half))
                self.crop = region_around(centre, centre, half, shape)
        crop = self.crop or whole_region(shape)
        lens, truth = self.view(crop, np.minimum(self.box[crop], 0)) if self.crop else self.whole
        strokes = [Seeds(points, s.label) for s in self.strokes if len(points := local(s.points, crop))]
        previous = self.last if kind in ("first", "again") else resample(self.logits[crop], lens.grid)
        return lens.features(lens.seed_maps(strokes, extent(crop)), previous), truth, lens.is_allowed

    def advance(self, logits):
        kind, self.last = self.plan.pop(0), logits
        if not self.plan or self.plan[0] == "again":
            return
        if kind in ("first", "again"):
            self.logits = resample(logits, self.truth.shape).copy()
            return
        crop = self.crop or whole_region(self.truth.shape)
        change = resample(logits, extent(crop)) - self.logits[crop]
        if kind == "click":
            change = (np.maximum if self.strokes[-1].label else np.minimum)(change, 0)
        self.logits[crop] += change

    def spoil(self, rng):
        """Blur and shift the answer, as that for a larger or stranger object would be."""
        shape = self.truth.shape
        coarse = np.minimum(shape, np.ceil(GRID[len(shape)][0] * rng.uniform(0.3, 0.8))).astype(int).tolist()
        logits = resample(np.where(self.box > -1, self.logits, -6).clip(-6, 6), coarse)
        noise = smooth_noise(rng, coarse, rng.integers(3, 8)) + rng.normal(0, 0.5)
        logits += rng.uniform(0, 4) * noise * (resample(resample(logits, [5] * len(shape)), coarse) > -5.5)
        self.logits = rng.uniform(0.8, 1.6) * resample(logits, shape)

    def click(self, rng):
        """Mark an error with a click or a stroke, and return its place."""
        errors = np.float32(self.truth) - ((self.logits > 0) & (self.box > -1))
        point = deep_point(rng, errors if errors.any() else np.float32(self.truth), 0.3)
        points, label = point[None], self.truth[tuple(point)]
        if rng.random() < 0.08:
            size, way = max(errors.shape), rng.normal(size=len(point))
            way[: len(point) - 2] = 0
            path = point + np.outer(np.arange(-size, size) * rng.uniform(0.05, 0.4), way / np.linalg.norm(way))
            brush = rng.uniform(-1, 1, (20, 1, len(point))) * (way != 0) * rng.choice([0, 0.02, 0.05]) * size
            points = local(np.rint(path + brush).reshape(-1, len(point)).astype(int), whole_region(errors.shape))
            points = np.vstack([point, points[self.truth[tuple(points.T)] == label]])
        self.strokes.append(Seeds(points, int(label)))
        return point + 0.5
