"""A region of an image, and a kind of object → rated candidates."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from ..grid import Array, Region, corners, extent, placed, region_around, whole_region, within
from ..learned.network import GRID_STEP, UNet
from ..learned.resample import resample
from ..monitor import Monitor
from ..native import in_parallel
from ..terms.volume import Volume
from . import choice, features
from .candidates import OBJECT, MergeForest, grow_forest
from .features import Contrast
from .kind import Kind, picture_of, shipped_network

TILE, HALO = {2: 512, 3: 96}, {2: 64, 3: 16}  # cells
FAR_ZOOM, FAR_SHARE = {2: 0.6, 3: 0.75}, 0.5  # of the second look, and its say in the answer
PLAIN_RADII = {2: (5, 10, 20, 40, 80), 3: (3.5, 7, 14, 28)}  # voxels
PROBE_CELLS = {2: 320, 3: 64}  # along each side of the view in which a size is tried


@dataclass(frozen=True, eq=False)
class RatedForest:
    """The candidates in a region. Candidates are known by their node in `forest`.

    Attributes:
        probabilities: for each node, that it is a whole object; 0 for a node that is no candidate.
        dice: for each node, its expected Dice.
    """

    region: Region
    forest: MergeForest
    probabilities: Array
    dice: Array

    @cached_property
    def costs(self) -> Array:
        return choice.costs_of(self.probabilities)

    def cheapest(self) -> tuple[list[int], int]:
        """The candidates that do not overlap and cost least, and their cost."""
        return choice.cheapest(self.forest.children, self.costs)

    def draw(self, node: int) -> tuple[Region, Array]:
        """A candidate's voxels, as a region of the image and a mask."""
        inner, mask = self.forest.draw(node, extent(self.region))
        return placed(inner, self.region), mask


def search(
    volume: Volume, region: Region, contrast: Contrast, kind: Kind, monitor: Monitor, taken: Array | None = None
) -> RatedForest:
    """`taken` marks, over the region, voxels that belong to other objects."""
    forest, descriptions = describe(volume, region, contrast, kind, monitor, taken)
    ratings = np.zeros((2, len(forest.children)))
    ratings[:, forest.candidates] = choice.rate(descriptions, volume.ndim)
    return RatedForest(region, forest, *ratings)


def describe(
    volume: Volume, region: Region, contrast: Contrast, kind: Kind, monitor: Monitor, taken: Array | None = None
) -> tuple[MergeForest, Array]:
    """As `search`, but gives what the candidates are rated by."""
    monitor.report("Reading the image")
    picture = picture_of(volume, region, contrast, kind.radius)
    maps = predict(kind.network or shipped_network(volume.ndim), features.inputs(picture, kind.appearance), monitor)
    if taken is not None:
        maps[0] *= ~features.labels_on(taken, maps.shape[1:])
    monitor.report("Comparing candidates")
    forest, cell = grow_forest(maps), volume.spacing.prod() * math.prod(extent(region)) / maps[0].size
    return forest, choice.describe_candidates(forest, kind.volume / cell, kind.spread)


def predict(network: UNet, inputs: Array, monitor: Monitor) -> Array:
    """The network's three maps, from 0 to 1.

    It looks twice: at the grid, and at a smaller mirror image, which shows large objects whole and evens out chance
    errors. Tiles keep its memory small, and give each core work.
    """
    grid, ndim = inputs.shape[1:], inputs.ndim - 1
    mirror = tuple(range(1, inputs.ndim))
    views = inputs, np.flip(resample(inputs, features.grid_for(grid, np.full(ndim, FAR_ZOOM[ndim]))), mirror)
    logits = [np.empty((3, *view.shape[1:]), np.float32) for view in views]
    jobs, done = [(turn, tile) for turn, view in enumerate(views) for tile in _tiles(view.shape[1:])], itertools.count()

    def answer(job: tuple[int, Region]) -> None:
        monitor.report("Looking for objects", next(done) / len(jobs))
        turn, tile = job
        seen = region_around(*corners(tile), HALO[ndim], views[turn].shape[1:])
        padding = [(0, 0), *((0, -size % GRID_STEP) for size in extent(seen))]
        logits[turn][:, *tile] = network(np.pad(views[turn][:, *seen], padding, "reflect"))[:, *within(tile, seen)]

    in_parallel(answer, jobs)
    maps: Array = expit((1 - FAR_SHARE) * logits[0] + FAR_SHARE * resample(np.flip(logits[1], mirror), grid))
    return maps


def _tiles(grid: tuple[int, ...]) -> list[Region]:
    cuts = [np.linspace(0, size, math.ceil(size / TILE[len(grid)]) + 1).astype(int).tolist() for size in grid]
    return list(itertools.product(*([slice(*ends) for ends in itertools.pairwise(axis)] for axis in cuts)))


def plain_kind(volume: Volume, contrast: Contrast, monitor: Monitor) -> Kind:
    """With no example: the size at which the network is surest of objects that have that size."""
    ndim, trials = volume.ndim, []
    for radius in PLAIN_RADII[ndim]:
        monitor.report("Finding the size of the objects")
        zoom = features.zoom_for(radius, volume.spacing)
        view = _busiest(volume, contrast, PROBE_CELLS[ndim] / zoom)
        kind = Kind.plain(radius, ndim)
        found = search(volume, view, contrast, kind, monitor.silent())
        if nodes := found.cheapest()[0]:
            shares, sure = found.forest.sums[nodes, OBJECT] / found.forest.basins.size, found.probabilities[nodes]
            ratios = np.log(shares * math.prod(extent(view)) * volume.spacing.prod() / kind.volume) / ndim
            support = (shares * sure**4 * np.exp(-2 * ratios**2)).sum() * (1 - 0.5 ** (sure.sum() / 2))
            trials.append((support, radius * math.exp(np.average(ratios, weights=sure**2 * shares**0.5))))
    return Kind.plain(max(trials)[1] if trials else features.RADIUS[ndim], ndim)


def _busiest(volume: Volume, contrast: Contrast, size: Array) -> Region:
    """Of a few views of this size, that whose brightness varies most."""
    if (size >= volume.shape).all():
        return whole_region(volume.shape)
    room = np.maximum(volume.shape - size, 0)
    starts = {tuple(room * share) for share in itertools.product((0.5, 0.15, 0.85), repeat=volume.ndim)}
    views = [region_around(start, start + size, 0, volume.shape) for start in sorted(starts)]
    strides = np.ceil(size / 32).astype(int).tolist()

    def variety(view: Region) -> float:
        values = volume.read(tuple(slice(s.start, s.stop, n) for s, n in zip(view, strides, strict=True)))
        return float(np.abs(np.tanh(4 * contrast.components(values, values.shape[1:])[0])).mean())

    return max(views, key=variety)
