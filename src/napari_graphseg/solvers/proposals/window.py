"""A region of the image on a grid that is small enough to cut hundreds of times."""

import itertools
import math
from functools import cached_property

import numpy as np
from scipy import ndimage as ndi

from ...energy import BACKGROUND, OBJECT
from ...grid import Array, Region, corners, extent, within
from ...learned.features import GRID
from ...learned.resample import resample
from ...learned.view import NetworkInput, cells_of, strokes_in
from ...terms.bins import Bins, colour_axes, grid_bins
from ...terms.marks import local
from ..job import Job

SIDE, LEAST_SIDE = {2: 80, 3: 26}, 8  # cells along the longest axis, and along any that has the voxels
COLOUR_LEVELS = {1: 24, 2: 12, 3: 8}
TEXTURE_STEPS = (0.004, 0.008, 0.016, 0.032, 0.064, 0.128)  # of the range of intensities


class Window:
    """What the image and the marks look like in `region`. Only every n-th voxel of a large one is read.

    Attributes:
        grid: the shape of the cells, which are about as long as they are wide.
        spacing: a cell's sides, relative to its shortest.
        cell_voxels: how many voxels a cell stands for.
    """

    def __init__(self, job: Job, region: Region) -> None:
        job.monitor.check()
        self.job, self.region, size = job, region, np.array(extent(region))
        steps = np.maximum(size // (2 * GRID[len(size)][0]), 1).tolist()
        self._kept = tuple(slice(step // 2, None, step) for step in steps)
        self._patch = job.volume.patch(
            tuple(slice(s.start + kept.start, s.stop, kept.step) for s, kept in zip(region, self._kept, strict=True))
        )
        self._is_barred = job.marks.occupied(region)[self._kept]
        if job.marks.rois:
            self._is_barred = self._is_barred | ~job.marks.inside(region)[self._kept]
        lengths = size * job.volume.spacing
        counts = np.rint(SIDE[len(size)] * lengths / lengths.max()).clip(LEAST_SIDE, None).clip(1, size)
        self.grid = tuple(counts.astype(int).tolist())
        self.spacing: Array = lengths / counts / (lengths / counts).min()
        self.cell_voxels = math.prod(extent(region)) / math.prod(self.grid)

    def network_input(self, box: Region | None) -> tuple[NetworkInput, Array]:
        """The network's view of the window, with or without a box, and the maps of the seeds for it."""
        known = np.zeros(extent(self.region), np.int8) if box is None else np.full(extent(self.region), -1, np.int8)
        if box is not None:
            known[within(box, self.region)] = 1
        network_input = NetworkInput(
            self._patch, np.where(self._is_barred, -1, known[self._kept]), GRID[len(self.grid)], self.job.network
        )
        return network_input, network_input.seed_maps(strokes_in(self.job.marks, self.region), extent(self.region))

    def thinned(self, pixels: Array) -> Array:
        """Of an array that covers the image, (channels, *shape), the voxels that the window reads."""
        return pixels[:, *self.region][:, *self._kept]

    def sample(self, values: Array, region: Region, fill: int = 0) -> Array:
        """At the middle of each cell, the value of an array of voxels that covers `region`, or else `fill`."""
        ends = zip(self.region, corners(region)[0], extent(self.region), self.grid, strict=True)
        axes = [s.start - origin + (2 * np.arange(count) + 1) * size // (2 * count) for s, origin, size, count in ends]
        for axis, places in enumerate(axes):
            is_outside = (places < 0) | (places >= values.shape[axis])
            values = values.take(places, axis, mode="clip")
            np.moveaxis(values, axis, 0)[is_outside] = fill
        return values

    def lattice(self, side: int) -> list[Region]:
        """Tiles of about equal sides that cover the open cells' bounds, `side` of them along the longest axis."""
        places = np.argwhere(self.hard != BACKGROUND)
        if not len(places):
            return []
        start, size = places.min(axis=0), np.ptp(places, axis=0) + 1
        counts = np.rint(side * size * self.spacing / (size * self.spacing).max()).clip(1, size).astype(int)
        edges = [a + np.arange(count + 1) * n // count for a, n, count in zip(start, size, counts, strict=True)]
        return list(itertools.product(*([slice(*ends) for ends in itertools.pairwise(e.tolist())] for e in edges)))

    @cached_property
    def pixels(self) -> Array:
        """At most three axes of colour, on the grid."""
        return colour_axes(resample(self._patch.pixels, self.grid))

    @cached_property
    def hard(self) -> Array:
        hard = np.negative(resample(self._is_barred, self.grid) > 0.5, dtype=np.int8)
        marks = self.job.marks
        if not marks.rois:
            hard[self.rim(*(np.not_equal(corners(self.region), [[0], [1]] * np.array(marks.shape))))] = BACKGROUND
        for seeds, side in ((marks.background_seeds, BACKGROUND), (marks.object_seeds, OBJECT)):
            hard[tuple(cells_of(local(seeds, self.region), extent(self.region), self.grid).T)] = side
        return hard

    def rim(self, first: Array, last: Array) -> Array:
        """The first and the last cells along the axes for which these are true."""
        rim = np.ones(self.grid, bool)
        rim[tuple(slice(int(a), count - int(b)) for a, b, count in zip(first, last, self.grid, strict=True))] = False
        return rim

    @cached_property
    def surroundings(self) -> Array:
        """The cells that are most likely background: the barred ones, and the rim, except across a thin stack."""
        is_long = np.greater_equal(self.grid, min(LEAST_SIDE + 1, max(self.grid)))
        surroundings: Array = self.rim(is_long, is_long) | (self.hard == BACKGROUND)
        return surroundings

    @cached_property
    def colours(self) -> Bins:
        return grid_bins(self.pixels, COLOUR_LEVELS)

    @cached_property
    def slope(self) -> Array:
        """How fast the colour changes at each cell."""
        sigma = (0, *(0.7 / self.spacing))
        smooth = ndi.gaussian_filter(self.pixels, sigma, truncate=2, mode="nearest")
        squares = np.zeros(self.grid, np.float32)
        for axis in np.flatnonzero(np.greater(self.grid, 1)):
            squares += np.square(np.gradient(smooth, self.spacing[axis], axis=1 + axis)).mean(axis=0)
        slope: Array = np.sqrt(squares)
        return slope

    @cached_property
    def textures(self) -> Bins:
        """Bins of the slope, and of the grain that is too fine for the grid."""
        grey = self._patch.pixels.mean(axis=0)
        grain = resample(np.abs(grey - ndi.uniform_filter(grey, 3)), self.grid)
        levels = len(TEXTURE_STEPS) + 1
        return Bins(np.digitize(self.slope, TEXTURE_STEPS) * levels + np.digitize(grain, TEXTURE_STEPS), (levels,) * 2)
