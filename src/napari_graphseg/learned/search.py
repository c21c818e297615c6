"""How far an object reaches when no box says so: the network is shown ever wider views, until two agree."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..grid import Array, Region, bounding_region, corners, extent, region_around, whole_region, within
from ..monitor import Monitor
from ..prompts import Occupied, Seeds
from ..terms.marks import Marks, local
from ..terms.volume import Volume, normalise
from .features import GRID, MARGIN
from .network import UNet
from .resample import resample
from .view import NetworkInput, cells_of, grown_from, strokes_in, strokes_key

FIRST_REACH = 10.0  # finest voxels from the centre of the first view to its side
GROWTH, MAX_VIEWS = 1.6, 10
SURE_NATS = 1.5
ENOUGH = 0.65  # the stability at which the search ends
# If no view is this stable, the click is taken to have missed, and the first view stands. Volumes leave more doubt.
LEAST_STABILITY = {2: 0.03, 3: 0.01}
WIDER_SHARE = 0.95  # of its stability, that a view keeps for each narrower one before it
CUT_OFF_SHARE = 0.5  # of its stability, that an object loses if the view ends at its widest
FEWEST_PEERS = 3  # accepted objects in sight, before their size counts
SIZE_RATIO = 2.0  # being this many times wider than the largest of them halves the stability
ROOM = 0.85  # from the centre of the region that is solved to its side, in sizes of the object
RIM = 0.08  # the share of the region, on each side, in which an object seed starts a new search
DEPTH_REACH = 1.0  # from a flat box to the end of the first view, in widths of the box
WAIST_SHARE = 0.5  # of the largest section on both sides of it, below which a section parts two objects
DEPTH_SLACK = 0.1  # of the object's depth, on each side


class Detection(NamedTuple):
    """What the network made of one view: the object's `cells`, and the share of it that is beyond doubt."""

    region: Region
    cells: Array
    confidence: float

    def bounds(self) -> Array:
        """The start and the stop of the object, in voxels of the image."""
        shares = np.divide(corners(bounding_region(self.cells)), self.cells.shape)
        ends: Array = corners(self.region)[0] + shares * extent(self.region)
        return ends

    def stability(self, wider: "Detection") -> float:
        """The Dice overlap with the object of a view that holds this one, times the confidence in both."""
        (start, stop), side = corners(within(self.region, wider.region)), len(self.cells)
        centres = start + np.outer(np.arange(side) + 0.5, stop - start) / side
        places = (centres * side / extent(wider.region)).astype(int)
        shared = np.count_nonzero(self.cells & wider.cells[np.ix_(*places.T)])
        ratio = math.prod(extent(wider.region)) / math.prod(extent(self.region))
        overlap = 2 * shared / (np.count_nonzero(self.cells) + ratio * np.count_nonzero(wider.cells))
        return float(overlap * self.confidence * wider.confidence)

    def cut_off(self, shape: Sequence[int]) -> float:
        """The object's largest section on a side of the view where the image goes on, as a share of its widest."""
        shares = [0.0]
        for axis, (span, size) in enumerate(zip(self.region, shape, strict=True)):
            areas = np.moveaxis(self.cells, axis, 0).reshape(self.cells.shape[axis], -1).sum(axis=1)
            shares += (areas[[0, -1]][[span.start > 0, span.stop < size]] / areas.max()).tolist()
        return max(shares)


def search_region(
    volume: Volume,
    marks: Marks,
    monitor: Monitor,
    fits: Callable[[Region], bool],
    known: dict[object, Detection],
    network: UNet | None,
) -> Region:
    """A region that holds the seeded object with room to spare. It stays put until an object seed nears its side.

    `known` keeps the views of the last call, to save repeating them.
    """
    earlier, region = known.copy(), whole_region(volume.shape)
    known.clear()

    def look(view: Region, strokes: list[Seeds]) -> tuple[Detection, float]:
        monitor.check()
        layers = [np.asarray(p.labels[_thinned(view)]) for p in marks.prompts if isinstance(p, Occupied)]
        barred = np.any(layers, axis=0) if layers else None
        key = repr(view), strokes_key(strokes), barred is None or np.packbits(barred).tobytes()
        seen = known[key] = earlier.get(key) or _detect_seeded(volume, view, strokes, barred, network)
        return seen, _plausibility(seen, layers, volume.shape)

    strokes, core = strokes_in(marks, region), region_around(0, 0, 0, volume.shape)
    for count, stroke in enumerate(strokes, 1):
        if stroke.label and len(local(stroke.points, core)) < len(stroke.points):
            points = np.concatenate([given.points for given in strokes[:count] if given.label])
            low, high = points.min(axis=0), points.max(axis=0) + 1
            views = _widening(volume, low, high, fits)
            start, stop = _most_stable(look(view, strokes[:count]) for view in views).bounds()
            region = _around(volume, np.minimum(start, low), np.maximum(stop, high), ROOM)
            (start, stop), rim = corners(region), np.ceil(RIM * np.array(extent(region)))
            core = region_around(start + rim * (start > 0), stop - rim * (stop < volume.shape), 0, volume.shape)
    return region


def search_depth(volume: Volume, flat: Region, axis: int, monitor: Monitor, network: UNet | None) -> Region:
    """`flat`, a box on one slice across `axis`, extended through the object that it frames."""
    across, size, (start, stop) = np.arange(3) == axis, np.array(extent(flat)), corners(flat)
    width = float((size * volume.spacing)[~across].max())
    for reach in DEPTH_REACH * width / volume.spacing[axis] * GROWTH ** np.arange(4):
        monitor.check()
        region = region_around(start, stop, np.where(across, reach + 1, MARGIN[3] * size), volume.shape)
        first, end = _detect_through(volume, region, flat, axis, network).bounds()[:, axis]
        if (first > region[axis].start or first == 0) and (end < region[axis].stop or end == volume.shape[axis]):
            break
    start[axis], stop[axis] = min(start[axis], round(first)), max(stop[axis], round(end))
    return region_around(start, stop, across * max(1, round(DEPTH_SLACK * (end - first))), volume.shape)


def _plausibility(seen: Detection, layers: list[Array], shape: Sequence[int]) -> float:
    """From 0 to 1: less for an object that the view cuts off, or that dwarfs the accepted ones in `layers`."""
    plausibility = 1 - CUT_OFF_SHARE * seen.cut_off(shape)
    shares = [count / layer.size for layer in layers for count in np.unique(layer[layer != 0], return_counts=True)[1]]
    if len(shares) >= FEWEST_PEERS:
        excess = math.log(seen.cells.mean() / max(shares), SIZE_RATIO) / len(shape)
        plausibility *= 0.5 ** (max(excess, 0) ** 2)
    return plausibility


def _around(volume: Volume, start: Array, stop: Array, room: float, growth: float = 1) -> Region:
    """A cube of space, as far as the image has one, centred on the box from `start` to `stop`."""
    reach = growth * max(FIRST_REACH, room * ((stop - start) * volume.spacing).max())
    centre = (start + stop) / 2
    return region_around(centre, centre, reach / volume.spacing + 1, volume.shape)


def _widening(volume: Volume, start: Array, stop: Array, fits: Callable[[Region], bool]) -> Iterator[Region]:
    last = None
    for view in range(MAX_VIEWS):
        region = _around(volume, start, stop, 0.6, GROWTH**view)
        if region == last or (last and not fits(region)):
            return
        yield (last := region)


def _most_stable(detections: Iterator[tuple[Detection, float]]) -> Detection:
    """Of ever wider views, each with its plausibility. Too small an answer is sooner mended than a flood."""
    best = last = next(detections)[0]
    record = LEAST_STABILITY[best.cells.ndim]
    for count, (detection, plausibility) in enumerate(detections):
        stability = last.stability(detection) * plausibility
        if (score := stability * WIDER_SHARE**count) > record:
            best, record = detection, score
        if stability >= ENOUGH or record >= WIDER_SHARE ** (count + 1):
            break
        last = detection
    return best


def _thinned(region: Region) -> Region:
    """Every nth voxel, so that a wide view reads little more than the grid can show."""
    steps = [max(1, size // (2 * GRID[len(region)][0])) for size in extent(region)]
    return tuple(slice(s.start + step // 2, s.stop, step) for s, step in zip(region, steps, strict=True))


def _detect_seeded(
    volume: Volume, region: Region, strokes: Sequence[Seeds], barred: Array | None = None, network: UNet | None = None
) -> Detection:
    """`barred` is where other objects lie in the region, at any resolution."""
    box = np.zeros(GRID[volume.ndim]) if barred is None else np.negative(barred, dtype=np.int8)
    network_input = NetworkInput(volume.patch(_thinned(region)), box, GRID[volume.ndim], network)
    seeds = network_input.seed_maps([Seeds(local(s.points, region), s.label) for s in strokes], extent(region))
    logits = np.where(network_input.is_allowed, network_input.first_answer(seeds, passes=2, may_miss=True), -np.inf)
    points = np.concatenate([local(stroke.points, region) for stroke in strokes if stroke.label])
    return _piece(region, logits, tuple(cells_of(points, extent(region), network_input.grid).T))


def _detect_through(volume: Volume, region: Region, flat: Region, axis: int, network: UNet | None) -> Detection:
    """The network knows flat boxes across its first axis only, so it is shown the volume with `axis` first."""
    # Each axis' share of each cell that the flat box covers.
    depth, rows, columns = (
        resample(np.isin(np.arange(region[a].start, region[a].stop), np.r_[flat[a]]), GRID[3][:1])
        for a in (axis, *(other for other in range(3) if other != axis))
    )
    depth = np.reshape(depth / np.max(depth), (-1, 1, 1))
    rectangle = 2 * np.outer(rows, columns) - 1
    box = depth * rectangle + (1 - depth) * (rectangle - 1) / 4
    network_input = NetworkInput(
        normalise(np.moveaxis(volume.read(_thinned(region)), 1 + axis, 1)), box, GRID[3], network
    )
    logits = network_input.first_answer(network_input.seed_maps([], GRID[3]), passes=3)
    likeliest = np.unravel_index(np.where(box >= 0.8 * box.max(), logits, -np.inf).argmax(), GRID[3])
    found = _piece(region, np.where(box > -0.9, logits, -np.inf), likeliest)
    areas, drawn = found.cells.sum(axis=(1, 2)), int(likeliest[0])
    found.cells[drawn + _before_waist(areas[drawn:]) :] = False
    found.cells[: drawn + 1 - _before_waist(areas[drawn::-1])] = False
    return found._replace(cells=np.moveaxis(found.cells, 0, axis))


def _before_waist(areas: Array) -> int:
    """How many of these sections come before the first waist, where one object touches the next."""
    around = np.minimum(np.maximum.accumulate(areas), np.maximum.accumulate(areas[::-1])[::-1])
    is_waist = (areas < WAIST_SHARE * around) & (areas <= np.append(areas[1:], 0))
    return int(is_waist.argmax()) if is_waist.any() else len(areas)


def _piece(region: Region, logits: Array, anchors: tuple[Any, ...]) -> Detection:
    """The parts of the network's mask that hold the cells `anchors`."""
    cells = grown_from(logits > 0, anchors)
    sure, possible = np.count_nonzero(cells & (logits > SURE_NATS)), np.count_nonzero(logits > -SURE_NATS)
    return Detection(region, cells, int(sure) / max(1, int(possible)))
