"""A simulated annotator, who prompts for one object and then clicks where the network was wrong."""

from typing import Any

import numpy as np
from numpy.random import Generator

from ..grid import Array, Region, bounding_region, corners, extent, region_around, whole_region
from ..learned.features import GRID, MARGIN
from ..learned.resample import resample, spread
from ..learned.view import NetworkInput
from ..prompts import Seeds
from ..terms.marks import local
from ..terms.volume import Patch


def log_uniform(rng: Generator, low: float, high: float, size: int | None = None) -> Any:
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def smooth_noise(rng: Generator, shape: tuple[int, ...], knots: int) -> Array:
    return resample(rng.standard_normal((knots,) * len(shape), np.float32), shape)


def slack(rng: Generator, ndim: int) -> Array:
    """The gap below and above the object on each axis, as a share of its size."""
    low, high = [(0, 0), (0, 0.16), (0, 0.28), (0.1, 0.45)][rng.choice(4, p=[0.06, 0.79, 0.1, 0.05])]
    return rng.uniform(low, high, (2, ndim))


def loose_box(rng: Generator, truth: Array, is_short: bool = False) -> Array:
    """1 in a box round the object, and -1 outside it. A short box cuts the object off along one axis."""
    start, stop = corners(bounding_region(truth))
    below, above = (np.ceil if rng.random() < 0.8 else np.rint)(slack(rng, truth.ndim) * (stop - start))
    if is_short:
        axis = rng.integers(truth.ndim) * (rng.random() < 0.6)
        below[axis], above[axis] = -np.floor(rng.uniform(-0.05, 0.3, 2) * (stop - start)[axis])
    box = np.full(truth.shape, -1, np.float32)
    box[region_around(start - below, stop + above, 0, truth.shape)] = 1
    return box


def box_view(box: Array) -> Region:
    """The region that is looked at, for a map like that of `loose_box`."""
    start, stop = corners(bounding_region(box > 0))
    return region_around(start, stop, MARGIN[box.ndim] * (stop - start), box.shape)


def click_view(rng: Generator, truth: Array, spacing: Array, point: Array) -> Region:
    """One of the regions that are looked at in the search from a lone click at `point`."""
    start, stop = corners(bounding_region(truth))
    centre = point + 0.5 if rng.random() < 0.6 else (start + stop) / 2
    reach = ((stop - start) * spacing).max() * log_uniform(rng, 0.35, 1.9) / spacing + 1
    return region_around(np.minimum(centre - reach, point), np.maximum(centre + reach, point + 1), 0, truth.shape)


def deep_point(rng: Generator, signed: Array, carelessness: float) -> Array:
    """The deepest voxel where `signed` is not 0, or a fairly deep one."""
    bounds = region_around(*corners(bounding_region(signed != 0)), 1, signed.shape)
    part = signed[bounds].astype(np.float32)
    depth = spread(part, log_uniform(rng, 1, 1 + max(part.shape) / 20)) * part
    if rng.random() < carelessness:
        depth *= np.exp(0.5 * smooth_noise(rng, part.shape, 6)) * rng.uniform(0.6, 1, part.shape)
    point: Array = np.unravel_index(np.where(part != 0, depth, -np.inf).argmax(), part.shape) + corners(bounds)[0]
    return point


def with_gamma(rng: Generator, pixels: Array) -> Array:
    curved: Array = ((pixels - pixels.min()) / (np.ptp(pixels) + 1e-9)) ** float(log_uniform(rng, 0.6, 1.7))
    return curved


class Episode:
    """The work on one object. `show` gives the network's next input, and `advance` takes its answer.

    Attributes:
        pixels, truth, box: of the region that is looked at. `box` is as for `features.inputs`.
        strokes: the prompts so far.
        plan: the showings to come. "first" and "again" show the whole region, "closer" shows a part of it, and
            "click" shows a new click, mostly in a crop round it.
    """

    def __init__(self, pixels: Array, truth: Array, box: Array, strokes: list[Seeds], plan: list[str]) -> None:
        self.pixels, self.truth, self.box, self.strokes, self.plan = pixels, truth, box, strokes, plan
        self._crop = whole_region(truth.shape)
        self._whole = self._view(box)
        self._logits: Array = np.zeros(0, np.float32)
        self._last: Array | None = None

    def show(self, rng: Generator) -> tuple[Array, Array, Array]:
        """The features, the truth, and where the object may lie, on the grid."""
        shape, kind, (network_input, truth) = np.array(self.truth.shape), self.plan[0], self._whole
        self._crop, previous = whole_region(self.truth.shape), self._last
        if kind in ("closer", "click"):
            if rng.random() < (0.6 if kind == "closer" else 0.15 if len(self.strokes) > 2 else 0.4):
                self._spoil(rng)
            if kind == "closer":
                centre, share = rng.uniform(0.25, 0.75, len(shape)) * shape, rng.uniform(0.5, 0.85)
            else:
                centre, share = self._click(rng), log_uniform(rng, 0.3, 1.3)
            if share < 1:
                half = (
                    np.maximum(share * log_uniform(rng, 0.85, 1.2, len(shape)) * shape, 2 * network_input.grid[0] / 7)
                    / 2
                )
                centre = np.clip(centre, np.minimum(half, shape - half), np.maximum(half, shape - half))
                self._crop = region_around(centre, centre, half, self.truth.shape)
                network_input, truth = self._view(np.minimum(self.box[self._crop], 0))
            previous = resample(self._logits[self._crop], network_input.grid)
        strokes = [Seeds(points, s.label) for s in self.strokes if len(points := local(s.points, self._crop))]
        return (
            network_input.features(network_input.seed_maps(strokes, extent(self._crop)), previous),
            truth,
            network_input.is_allowed,
        )

    def advance(self, logits: Array) -> None:
        kind, self._last = self.plan.pop(0), logits
        if not self.plan or self.plan[0] == "again":
            return
        if kind in ("first", "again"):
            self._logits = resample(logits, self.truth.shape).copy()
            return
        change = resample(logits, extent(self._crop)) - self._logits[self._crop]
        if kind == "click":
            change = (np.maximum if self.strokes[-1].label else np.minimum)(change, 0)
        self._logits[self._crop] += change

    def on_grid(self, values: Array) -> Array:
        """The part of an array like `truth` that was shown last."""
        return resample(values[self._crop], GRID[values.ndim])

    def _view(self, box: Array) -> tuple[NetworkInput, Array]:
        return NetworkInput(Patch(self.pixels[:, *self._crop], None), box, GRID[box.ndim]), self.on_grid(self.truth)

    def _spoil(self, rng: Generator) -> None:
        """Blur and shift the answer, as that for a larger or stranger object would be."""
        shape = self.truth.shape
        coarse = np.minimum(shape, np.ceil(GRID[len(shape)][0] * rng.uniform(0.3, 0.8))).astype(int).tolist()
        logits = resample(np.where(self.box > -1, self._logits, -6).clip(-6, 6), coarse)
        noise = smooth_noise(rng, coarse, int(rng.integers(3, 8))) + rng.normal(0, 0.5)
        logits += rng.uniform(0, 4) * noise * (resample(resample(logits, [5] * len(shape)), coarse) > -5.5)
        self._logits = rng.uniform(0.8, 1.6) * resample(logits, shape)

    def _click(self, rng: Generator) -> Array:
        """Mark an error with a click or a stroke, and return its place."""
        errors = self.truth.astype(np.float32) - ((self._logits > 0) & (self.box > -1))
        point = deep_point(rng, errors if errors.any() else self.truth, 0.3)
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
