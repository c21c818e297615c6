"""A frame → the cells that it may hold, each measured without being drawn."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi
from scipy import sparse

from ..grid import Array, whole_region
from ..instances import choice
from ..instances.candidates import OBJECT
from ..instances.features import BALL, Contrast, labels_on
from ..instances.finder import found_in
from ..instances.kind import Kind, contrast_of
from ..instances.search import RatedForest, search
from ..monitor import Monitor
from ..terms.volume import Volume

# Added to both sides of a candidate's odds. It keeps cells in reach that look unlike the examples, as dividing ones do.
DOUBT = 0.04
FAINT = 0.03  # of the image's range; brightness is compared by its ratio above this, and by its difference below
BRIGHTEST = 3.0  # times the first frame's range, beyond which it is the exposure that has changed
RIM = 0.12  # of the usual radius, round what is given or rejected, in which nothing else is sought
THINNEST = 6  # radii; along a shorter axis every cell is near the border, which then tells nothing
SIZE, BRIGHTNESS, SHAPE = slice(0, 1), slice(1, 2), slice(2, None)  # the columns of `Cells.looks`


class Cells(NamedTuple):
    """A table with a row for each cell in a frame. Lengths are in usual radii.

    Attributes:
        places: (n, ndim), less the drift of the whole view.
        looks: the logarithms of size and brightness, and the second moments of the shape.
        margins: from the centre to the border of the view.
        costs: minus the log odds that it is a cell.
        ids: of a cell that is given or finished, else 0.
        formers: its id in an earlier run, or 0.
        velocities: (n, ndim), of a finished cell's last move, else NaN.
        births: the frame of the division that made a finished cell, else NaN.
    """

    frames: Array
    places: Array
    looks: Array
    margins: Array
    costs: Array
    ids: Array
    formers: Array
    velocities: Array
    births: Array

    def take(self, rows: Array) -> "Cells":
        return Cells(*(column[rows] for column in self))

    @staticmethod
    def join(tables: Sequence["Cells"]) -> "Cells":
        return Cells(*map(np.concatenate, zip(*tables, strict=True)))


class Candidates(NamedTuple):
    """One frame's cells: first those of the `nodes` of its forest, then those given.

    Attributes:
        overlaps: (basins, cells), 1 where a cell holds a basin.
        likely: the rows that this frame alone would choose.
        taken: the voxels that are given or rejected.
    """

    cells: Cells
    overlaps: sparse.csr_array
    likely: Array
    nodes: Array
    found: RatedForest
    volume: Volume
    given: Array
    taken: Array

    def draw(self, rows: Array) -> Array:
        """An image with 1 + the row of each of these cells that is not given."""
        drawn = np.zeros(self.given.shape, np.int32)
        for row in rows[rows < len(self.nodes)]:
            if own := found_in(self.found, self.nodes[row], self.taken):
                drawn[own.region][own.mask] = row + 1
        return drawn


class Detector:
    """Finds cells of a kind, and measures their brightness in the units of the frame `first`."""

    def __init__(self, kind: Kind, first: Volume, monitor: Monitor) -> None:
        self._kind, self._monitor, self._contrast = kind, monitor, contrast_of(first)
        radius = (kind.volume / BALL[first.ndim]) ** (1 / first.ndim)
        self._voxel = first.spacing / radius
        self._view = self._voxel * first.shape

    def __call__(self, frame: int, volume: Volume, given: Array, rejected: Array, former: Array | None) -> Candidates:
        whole, contrast, taken = whole_region(volume.shape), contrast_of(volume), (given != 0) | (rejected != 0)
        rim = ndi.maximum_filter(taken, 2 * np.rint(RIM / self._voxel).astype(int) + 1) if taken.any() else None
        # One bright cell in mitosis would widen the frame's range and hide the dim ones. Bleaching still counts.
        steady = contrast._replace(unit=self._contrast.unit.clip(contrast.unit / BRIGHTEST, contrast.unit))
        found = search(volume, whole, steady, self._kind, self._monitor, rim)
        forest, nodes = found.forest, found.forest.candidates
        members = [forest.basins_of(node) for node in nodes]
        count = int(forest.basins.max()) + 1
        basins = np.array([basin for own in members for basin in own], int)
        owners = np.repeat(np.arange(len(nodes)), np.array([len(own) for own in members], int))
        ids = np.unique(given[given != 0]).astype(np.int64)
        overlaps = sparse.csr_array((np.ones(len(basins)), (basins, owners)), (count, len(nodes) + len(ids)))

        # As `MergeForest.draw` does, count only where the object's probability is over half of its peak.
        peaks = np.zeros(count + 1, np.float32)
        np.maximum.at(peaks, forest.basins, forest.inside)
        cores = np.where(forest.inside > 0.5 * peaks[forest.basins], forest.basins, -1)
        values, units = volume.read(whole), self._contrast._replace(median=contrast.median)
        sums = overlaps.T @ self._sums(cores, count, values, units)
        if len(ids):
            numbers = np.where(given != 0, np.searchsorted(ids, given), -1)
            sums[len(nodes) :] = self._sums(numbers, len(ids), values, units)
        sure = np.append(self._probabilities(found), np.ones(len(ids)))
        cells = self._describe(frame, sums, sure, np.append(np.zeros(len(nodes), np.int64), ids), former)
        likely = np.flatnonzero(np.append(np.isin(nodes, found.cheapest()[0]), np.ones(len(ids), bool)))
        return Candidates(cells, overlaps, likely, nodes, found, volume, given, taken)

    def _probabilities(self, found: RatedForest) -> Array:
        """Newborn and entering cells are small, so half the say goes to a rating that takes each size for usual."""
        forest = found.forest
        usual = choice.describe_candidates(forest, forest.sums[forest.candidates, OBJECT], self._kind.spread)
        rated, any_size = found.probabilities[forest.candidates], choice.rate(usual, forest.basins.ndim)[0]
        # A piece of a larger thing gains nothing by it.
        mixed: Array = rated + 0.5 * forest.walls[forest.candidates, 1] * (any_size - rated).clip(0)
        return mixed

    def _sums(self, numbers: Array, count: int, values: Array, contrast: Contrast) -> Array:
        """Integrals of 1, the brightness, the coordinates and their products, over pieces on a grid of any size."""
        is_inside, cell = numbers >= 0, self._view / numbers.shape
        places, own = (np.argwhere(is_inside) + 0.5).T * cell[:, None], numbers[is_inside]
        picked = np.stack([labels_on(channel, numbers.shape)[is_inside] for channel in values])
        scaled = np.nan_to_num((picked.T - contrast.median) / contrast.unit, posinf=0, neginf=0).clip(-9, 9)
        weights = [None, scaled @ contrast.axes[:, 0], *places, *(a * b for a in places for b in places)]
        sums: Array = np.transpose([np.bincount(own, weight, count) for weight in weights]) * math.prod(cell)
        return sums

    def _describe(self, frame: int, sums: Array, sure: Array, ids: Array, former: Array | None) -> Cells:
        ndim, count, means = len(self._view), len(sums), sums / sums[:, :1]
        places = means[:, 2 : 2 + ndim]
        moments = means[:, 2 + ndim :].reshape(count, ndim, ndim) - places[:, None] * places[..., None]
        moments += np.diag(self._voxel**2 / 12)
        shapes = moments / np.trace(moments, axis1=1, axis2=2)[:, None, None]
        looks = np.column_stack([np.log(sums[:, 0]), np.arcsinh(means[:, 1] / FAINT), shapes.reshape(count, ndim**2)])
        is_open = self._view >= min(THINNEST, self._view.max())
        return Cells(
            frames=np.full(count, frame),
            places=places,
            looks=looks,
            margins=np.minimum(places, self._view - places)[:, is_open].min(axis=1),
            costs=np.log((1 - sure + DOUBT) / (sure + DOUBT)),
            ids=ids,
            formers=np.zeros_like(ids) if former is None else former[*(places / self._voxel).astype(int).T].astype(int),
            velocities=np.full_like(places, np.nan),
            births=np.full(count, np.nan),
        )
