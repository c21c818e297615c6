"""How far an object reaches when no box says so: the network is shown ever wider views, until two agree."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi

from ..grid import Array, Region, bounding_region, corners, extent, region_around, within
from ..monitor import Monitor
from ..prompts import Seeds
from ..terms.marks import Marks, local
from ..terms.volume import Volume
from .features import GRID, MARGIN
from .view import View

FIRST_REACH, GROWTH = 10.0, 1.6  # finest voxels from the centre to the side of the first view; from view to view
MAX_VIEWS = 10
ENOUGH = 0.8  # a score at which the search ends
ROOM = 0.85  # from the centre to the side of the region that is solved, in sizes of the object
SLACK = 0.1
DEPTH_REACH = 0.8


class Sighting(NamedTuple):
    """What the network made of one view. `cells` marks the object on its grid."""

    region: Region
    cells: Array
    confidence: float

    def bounds(self) -> Array:
        ends: Array = (
            corners(self.region)[0]
            + np.array(corners(bounding_region(self.cells))) * extent(self.region) / self.cells.shape
        )
        return ends

    def agreement(self, wider: "Sighting") -> float:
        """The Dice overlap with the object of a view that holds this one."""
        (start, stop), origin = corners(self.region), corners(wider.region)[0]
        places = [
            ((a + (np.arange(n) + 0.5) * (b - a) / n - o) * n / size).astype(int)
            for a, b, o, n, size in zip(start, stop, origin, self.cells.shape, extent(wider.region), strict=True)
        ]
        ratio = math.prod(extent(wider.region)) / math.prod(extent(self.region))
        shared = np.count_nonzero(self.cells & wider.cells[np.ix_(*places)])
        return 2 * shared / (np.count_nonzero(self.cells) + ratio * np.count_nonzero(wider.cells))


def search_region(
    volume: Volume, marks: Marks, monitor: Monitor, fits: Callable[[Region], bool], known: dict[bytes, Region]
) -> Region:
    """A region that holds the seeded object with room to spare. It stays put until an object seed nears its side.

    `known` keeps the searches of the last call, to save repeating them.
    """
    earlier, region, key = known.copy(), None, b""
    known.clear()
    for count, stroke in enumerate(marks.strokes, 1):
        key += bytes([stroke.label]) + stroke.points.tobytes()
        if stroke.label and (
            region is None or len(local(stroke.points, _core(region, volume.shape))) < len(stroke.points)
        ):
            region = known[key] = earlier.get(key) or _search(volume, marks.strokes[:count], monitor, fits)
    assert region is not None
    return region


def _core(region: Region, shape: Sequence[int]) -> Region:
    (start, stop), rim = corners(region), np.ceil(0.08 * np.array(extent(region)))
    return region_around(start + rim * (start > 0), stop - rim * (stop < shape), 0, shape)


def _search(volume: Volume, strokes: list[Seeds], monitor: Monitor, fits: Callable[[Region], bool]) -> Region:
    points = np.concatenate([stroke.points for stroke in strokes if stroke.label])
    seeded = np.array([points.min(axis=0), points.max(axis=0) + 1])
    best = _most_stable(_sightings(volume, strokes, seeded, fits), monitor).bounds()
    return _around(np.array([np.minimum(best[0], seeded[0]), np.maximum(best[1], seeded[1])]), volume)


def _around(ends: Array, volume: Volume) -> Region:
    reach = max(FIRST_REACH, ROOM * ((ends[1] - ends[0]) * volume.spacing).max())
    centre = ends.mean(axis=0)
    return region_around(
        centre, centre, np.maximum(reach / volume.spacing, (ends[1] - ends[0]) * 0.6 + 2), volume.shape
    )


def _sightings(
    volume: Volume, strokes: list[Seeds], seeded: Array, fits: Callable[[Region], bool]
) -> Iterator[Sighting]:
    first = max(FIRST_REACH, 0.6 * ((seeded[1] - seeded[0]) * volume.spacing).max())
    centre, last = seeded.mean(axis=0), None
    for reach in first * GROWTH ** np.arange(MAX_VIEWS):
        region = region_around(centre, centre, reach / volume.spacing + 1, volume.shape)
        if region == last or (last and not fits(region)):
            return
        shown = [Seeds(local(s.points, region), s.label) for s in strokes if len(local(s.points, region))]
        anchor = np.concatenate([s.points for s in shown if s.label])
        yield _sight(volume, region, np.zeros(GRID[volume.ndim]), shown, anchor)
        last = region


def _sight(volume: Volume, region: Region, box: Array, strokes: Sequence[Seeds], anchor: Array) -> Sighting:
    size, grid = extent(region), GRID[volume.ndim]
    steps = np.maximum(np.array(size) // (2 * np.array(grid)), 1)
    thinned = tuple(slice(s.start + n // 2, s.stop, n) for s, n in zip(region, steps.tolist(), strict=True))
    logits = View(*volume.patch(thinned), box).logits(strokes, size, passes=2)
    held = tuple(((2 * anchor + 1) * grid // (2 * np.array(size))).T)
    cells = logits > 0
    cells[held] = True
    pieces = ndi.label(cells)[0]
    cells = np.isin(pieces, pieces[held])
    return Sighting(region, cells, np.count_nonzero(cells & (logits > 1.5)) / max(1, np.count_nonzero(logits > -1.5)))


def _most_stable(sightings: Iterator[Sighting], monitor: Monitor) -> Sighting:
    best = last = next(sightings)
    record = 0.0
    for sighting in sightings:
        monitor.check()
        score = last.agreement(sighting) * math.sqrt(last.confidence * sighting.confidence)
        if score > record:
            best, record = sighting, score
        if score >= ENOUGH:
            break
        last = sighting
    return best


def search_depth(volume: Volume, flat: Region, axis: int, monitor: Monitor) -> Region:
    """`flat`, a box on one slice across `axis`, extended through the object that it frames."""
    across = np.arange(3) == axis
    size = np.array(extent(flat))
    width = float((size * volume.spacing)[~across].max())
    (start, stop), last = corners(flat), None
    for reach in DEPTH_REACH * width / volume.spacing[axis] * 2.0 ** np.arange(4):
        region = region_around(start, stop, np.where(across, reach + 1, MARGIN[3] * size), volume.shape)
        if region == last:
            break
        monitor.check()
        drawn = within(flat, region)
        box = np.full(extent(region), -0.5, np.float32)
        box[(*drawn[:axis], slice(None), *drawn[axis + 1 :])] = 0
        box[(slice(None),) * axis + (drawn[axis],)] = -1
        box[drawn] = 1
        found = _sight(volume, region, box, [], np.array([(start + stop) // 2 - corners(region)[0]]))
        first, end = found.bounds()[:, axis]
        last = region
        if (first > region[axis].start or first == 0) and (end < region[axis].stop or end == volume.shape[axis]):
            break
    start[axis], stop[axis] = min(start[axis], round(first)), max(stop[axis], round(end))
    return region_around(start, stop, across * SLACK * (end - first), volume.shape)
