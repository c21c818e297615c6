"""A box too large to cut whole: solve a downsampled copy, then cut a band around that answer a tile at a time."""

import itertools
import math
import zlib
from collections.abc import Callable

import numpy as np
from scipy import ndimage as ndi

from ..energy import FREE, OBJECT, Energy, quantise
from ..grid import Array, Region, corners, extent, region_around, within
from ..monitor import Monitor
from ..native import in_parallel
from ..result import Result
from ..settings import Settings
from ..terms.appearance import histogram_costs
from ..terms.bins import grid_bins
from ..terms.contrast import contrast_weights
from .connectivity.constraints import is_constrained
from .cut import Cutter
from .downsampling import downsampled
from .job import LIMIT_MEGAVOXELS, Job, refuse_above
from .scene import CONTEXT_SHARE

COARSE_MEGAVOXELS = 4.0
# For the methods that would take too long in a volume well within the memory budget: the megavoxels of the largest box
# that each cuts whole, and those of its downsampled copy. Raising the budget raises the first in proportion.
SLOW_MEGAVOXELS = {"grabcut": (4.0, 0.5), "onecut": (0.5, 0.1), "joint": (0.5, 0.1)}
TILE = {2: 512, 3: 64}  # voxels a side
# The coarse mask is blurred by this many of its voxels. The band is where that is between these two levels.
BLUR, BAND = 1.0, (0.03, 0.97)
COARSE_NATS, MAX_APPEARANCE_NATS = 8.0, 3.0
EDGE_FLOOR, EDGE_STRENGTH = 0.1, 1.0  # nats
SCOPE = "as the region is {}: exact only inside a band around a coarse solution"


def is_needed(job: Job) -> bool:
    marks = job.marks
    is_plain = not (is_constrained(job) or marks.priors or marks.stars or marks.template)
    return bool(marks.rois) and is_plain and (_is_slow(job) or not job.fits(_context(job)))


def _is_slow(job: Job) -> bool:
    largest, _ = SLOW_MEGAVOXELS.get(job.settings.method, (math.inf, 0))
    largest *= max(1, job.settings.max_megavoxels / Settings.max_megavoxels)
    return job.volume.ndim == 3 and not job.marks.slices and math.prod(extent(job.marks.bounds)) > 1e6 * largest


def _context(job: Job) -> Region:
    bounds = job.marks.bounds
    return region_around(*corners(bounds), CONTEXT_SHARE * np.array(extent(bounds)), job.volume.shape)


def solve(job: Job, solve_whole: Callable[[Job], Result]) -> Result:
    region, context = job.marks.bounds, _context(job)
    refuse_above(LIMIT_MEGAVOXELS, region, "mark a smaller region, or use a coarser level")
    megavoxels = SLOW_MEGAVOXELS[job.settings.method][1] if _is_slow(job) else COARSE_MEGAVOXELS
    coarse, strides = downsampled(job, context, 1e6 * min(megavoxels, job.settings.max_megavoxels))
    rough = solve_whole(coarse)
    blurred = job.cancellable(context, lambda: ndi.gaussian_filter(rough.mask.astype(np.float32), BLUR, mode="nearest"))
    band = _Band(job, blurred, corners(context)[0], strides)
    side = TILE[len(region)]
    starts = itertools.product(*(range(s.start, s.stop, side) for s in region))
    tiles = [
        region_around(start, np.minimum(np.add(start, side), corners(region)[1]), 0, job.volume.shape)
        for start in starts
    ]
    labels, energies = np.zeros(extent(region), np.uint8), []

    def cut(tile: Region) -> None:
        energy = band.energy(tile, job.monitor)
        mask = Cutter().minimise(energy, job.monitor).mask if energy.weights else energy.hard == OBJECT
        labels[within(tile, region)] = mask
        energies.append(energy.evaluate(mask))
        job.monitor.report("Refining the boundary", len(energies) / len(tiles))

    in_parallel(cut, tiles)
    return Result(
        shape=job.volume.shape,
        region=region,
        draw=lambda: labels,
        lower_bound=None,
        scope=SCOPE.format("too large for this method" if job.fits(context) else "above the memory budget"),
        score=lambda other: sum(band.energy(tile, Monitor()).evaluate(other[within(tile, region)]) for tile in tiles),
        energy=sum(energies),
        seeds=lambda: job.marks.seeded(region),
        estimator=lambda: rough.expected_dice or 0.0,  # The band moves the boundary by less than the network can see.
    )


class _Band:
    """The energies of tiles. `share` is the blurred coarse mask, whose first voxel lies at `origin`."""

    def __init__(self, job: Job, share: Array, origin: Array, strides: Array) -> None:
        self._job, self._share, self._origin, self._strides = job, share, origin, strides
        self._occupied: dict[tuple[int, ...], bytes] = {}

    def energy(self, tile: Region, monitor: Monitor) -> Energy:
        """A tile that the band misses has no weights, and is not read."""
        job, share = self._job, self._upsampled(tile)
        hard = job.marks.hard(tile, self._occupied_at_first(tile))
        decided = (share > BAND[1]).astype(np.int8) - (share < BAND[0])
        hard = np.where(hard == FREE, decided, hard)
        if hard.all():
            return Energy(np.zeros(hard.shape, np.int32), {}, hard)
        pixels, missing = job.volume.patch(tile)
        is_object, is_background, appearance = share > 0.5, share < 0.5, np.zeros(share.shape, np.float32)
        if is_object.any() and is_background.any():
            appearance = histogram_costs(grid_bins(pixels), is_object, is_background)
            appearance = appearance.clip(-MAX_APPEARANCE_NATS, MAX_APPEARANCE_NATS)
        if missing is not None:
            appearance[missing] = 0
        scale = job.settings.smoothness
        weights = contrast_weights(pixels, job.volume.spacing, scale * EDGE_FLOOR, scale * EDGE_STRENGTH, monitor)
        return Energy(quantise(COARSE_NATS * (0.5 - share) + appearance), weights, hard)

    def _occupied_at_first(self, tile: Region) -> Array:
        """Other objects as they were during the solve: this one may since have been written among them."""
        start = tuple(span.start for span in tile)
        if start not in self._occupied:
            self._occupied[start] = zlib.compress(np.packbits(self._job.marks.occupied(tile)).tobytes(), 1)
        bits = np.frombuffer(zlib.decompress(self._occupied[start]), np.uint8)
        return np.unpackbits(bits, count=math.prod(extent(tile))).view(bool).reshape(extent(tile))

    def _upsampled(self, tile: Region) -> Array:
        start, stop = (corners(tile) - self._origin) / self._strides
        near = region_around(start, stop + 1, 0, self._share.shape)
        share = self._share[near]
        if share.min() > BAND[1] or share.max() < BAND[0]:
            return np.broadcast_to(share.flat[0], extent(tile))
        for axis, size in enumerate(extent(tile)):
            below, part = np.divmod(start[axis] - near[axis].start + np.arange(size) / self._strides[axis], 1)
            low, high = (share.take(below.astype(int) + step, axis, mode="clip") for step in (0, 1))
            share = low + (high - low) * part.astype(np.float32).reshape(-1, *(1,) * (share.ndim - 1 - axis))
        return share
