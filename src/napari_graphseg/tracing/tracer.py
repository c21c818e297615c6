"""`trace`: clicks → the network's evidence → route → energy around it → connected mask with a certificate."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..grid import Array, Region, corners, enclosing, extent, face_connected, within
from ..learned.network import Tuned, UNet, checked_model
from ..monitor import Monitor
from ..prompts import as_voxels
from ..result import Result
from ..settings import Settings
from ..solvers.connectivity.joiner import Joiner
from ..solvers.connectivity.link import Constrained, Link, make_brush
from ..solvers.connectivity.proof import advances
from ..solvers.cut import Cutter
from ..solvers.prover import Advance, Prover
from ..terms.marks import local
from ..terms.volume import Volume
from .alternative import Alternative, second_route
from .centreline import path_length, voxel_path
from .confidence import expected_dice, weakest_stretch
from .corridor import Corridor, corridor_radius, fit_corridor, radii_along
from .evidence import BinnedImage, Evidence
from .features import RADIUS
from .profile import NARROW, Snap, examine, snap
from .route import Route, RouteSearch

# A route is cut into pieces with boxes of about this many voxels, so that time grows with its length alone.
PIECE_VOXELS = 250_000
CLICK_WEIGHT = 20.0  # bins of route that a nat of evidence at a click is worth, in choosing the polarity
DOUBTFUL_TOLL = 3.0  # a route that costs so many times its length does not lie on a clear filament
COARSER_ALLOWANCE = 1.15  # a wide filament's course may cost this much more at twice the binning, and still be taken
MAX_CLICKS = 10_000


@dataclass(frozen=True, eq=False, kw_only=True)
class Trace(Result):
    """A filament's mask and certificate, with its centreline.

    Attributes:
        path: (n, ndim) voxels from the first click to the last, each a neighbour of the one before.
        radii: (n,) in the unit of `spacing`.
        clicks: for each click, the index in `path` that it snapped to.
        voxels: (m, ndim), the mask as a list, which stays small however far a filament runs.
        length: in the unit of `spacing`.
        evidence: the network's answer that it was traced in.

    Example:
        >>> filament = gs.trace(image, [(70, 5), (70, 90)])
        >>> print(filament.length, filament.radii.mean(), filament.verdict)
    """

    path: Array = field(repr=False)
    radii: Array = field(repr=False)
    clicks: tuple[int, ...]
    voxels: Array = field(repr=False)
    length: float
    evidence: Evidence = field(repr=False)

    @property
    def weakest(self) -> slice:
        """The part of `path` where a filament shows least."""
        return weakest_stretch(self.evidence, self.path)

    def alternative(self, monitor: Monitor | None = None) -> Alternative | None:
        """The really different route through the same clicks that is nearest in cost, if one is near at all."""
        found = []
        for start, stop in itertools.pairwise(self.clicks):
            if other := second_route(self.evidence, self.path[start : stop + 1], monitor):
                found.append(other._replace(path=np.vstack([self.path[:start], other.path, self.path[stop + 1 :]])))
        return min(found, key=lambda other: other.margin, default=None)

    def rerouted(self, alternative: Alternative, monitor: Monitor | None = None) -> "Trace":
        """The trace along this one's `alternative`, with its own mask and certificate."""
        path, stops = alternative.path, [0]
        for click in self.path[list(self.clicks[1:-1])]:
            stops.append(stops[-1] + (path[stops[-1] :] == click).all(axis=1).argmax())
        return trace_along(self.evidence, path, np.array([*stops, len(path) - 1]), monitor or Monitor())

    def with_labels(self, region_labels: Array, energy: float) -> "Trace":
        voxels = np.argwhere(region_labels) + corners(self.region)[0]
        return replace(self, draw=lambda: region_labels, voxels=voxels, energy=energy, better=None)


class Course(NamedTuple):
    """The routes from each click to the next. `cost` is theirs, and more for clicks that show little."""

    evidence: Evidence
    legs: list[Route]
    cost: float

    def bins(self) -> Array:
        return np.concatenate([self.legs[0].path[:1], *(leg.path[1:] for leg in self.legs)])

    def radius(self) -> float:
        """The median, in bins."""
        return math.exp(np.median(self.evidence.at(self.bins())[RADIUS]))


class _Piece(NamedTuple):
    corridor: Corridor
    constrained: Constrained
    mask: Array
    energy: float
    floor: float


def trace(
    image: Any,
    points: ArrayLike,
    spacing: ArrayLike | None = None,
    channel_axis: int | None = None,
    *,
    model: Tuned | None = None,
    monitor: Monitor | None = None,
) -> Trace:
    """Follow one filament, such as a neurite or a vessel, through its clicks.

    Args:
        image, spacing, channel_axis, model: as for `Segmenter`.
        points: (n, ndim), two or more voxels in their order along the filament.
        monitor: hears of the progress, and can cancel.

    Returns:
        The mask and certificate, with the centreline as `path`, (m, ndim), its `radii` and its `length`.

    Example:
        >>> path = gs.trace(image, [(70, 5), (70, 90)], spacing=(0.5, 0.5)).path
    """
    volume, monitor = Volume(image, spacing, channel_axis), monitor or Monitor()
    clicks = _check_clicks(points, volume.shape)
    return trace_with(checked_model(model).network("traces", volume, clicks[0]), volume, clicks, monitor)


def trace_with(network: UNet | None, volume: Volume, clicks: Array, monitor: Monitor) -> Trace:
    monitor.report("Finding the route", 0)
    course = _from_afar(follow(examine(volume, clicks, network), clicks, monitor), clicks, monitor)
    path, places = voxel_path(course.evidence, course.bins())
    stops = places[np.cumsum([0, *(len(leg.path) - 1 for leg in course.legs)])]
    return trace_along(course.evidence, path, stops, monitor)


def trace_along(evidence: Evidence, path: Array, stops: Array, monitor: Monitor) -> Trace:
    """The mask around a path of neighbouring voxels. `stops` are the indices of its clicks, with its first and last."""
    volume = evidence.image.volume
    stairs, on_stairs = face_connected(path)
    radii, pieces = radii_along(evidence, stairs), []
    for own in _divide(stairs, on_stairs[stops], corridor_radius(evidence, radii) / volume.spacing):
        monitor.report("Cutting", own.start / len(stairs))
        corridor = fit_corridor(evidence, stairs, radii, own)
        pieces.append(_solve(corridor, stairs[own], volume.spacing, monitor))
    region = enclosing(piece.corridor.region for piece in pieces)
    voxels = np.unique(np.concatenate([np.argwhere(p.mask) + corners(p.corridor.region)[0] for p in pieces]), axis=0)
    unconstrained = sum(piece.floor for piece in pieces)
    return Trace(
        shape=volume.shape,
        region=region,
        draw=lambda: _paint(voxels, region),
        lower_bound=unconstrained,
        scope="for the fitted filament, in a corridor around the route found",
        score=lambda labels: _score(pieces, region, labels),
        energy=sum(p.constrained.evaluate(p.corridor.territory & _paint(voxels, p.corridor.region)) for p in pieces),
        seeds=lambda: _paint(path[stops], region),
        unconstrained_energy=unconstrained,
        prover=Prover(lambda _: _advances(pieces, volume.spacing)),
        estimator=lambda: expected_dice(evidence, path),
        evidence=evidence,
        path=path,
        radii=volume.finest * radii[on_stairs],
        clicks=tuple(stops.tolist()),
        voxels=voxels,
        length=path_length(path * volume.spacing * volume.finest),
    )


def follow(candidates: list[Evidence], clicks: Array, monitor: Monitor) -> Course:
    """The cheapest course through the clicks in any candidate, or else a far cheaper one of opposite polarity."""
    best = _course(candidates[0], clicks, math.inf, monitor)
    assert best is not None
    for evidence in candidates[1:]:
        best = _course(evidence, clicks, best.cost, monitor) or best
    # Clicks on a reflex, or between two filaments, can all tell the wrong polarity.
    length = path_length(best.bins() * best.evidence.image.spacing)
    if len(candidates) == 1 and sum(leg.cost for leg in best.legs) > DOUBTFUL_TOLL * length:
        inverted = Evidence(best.evidence.image, -best.evidence.weights)
        best = _course(inverted, clicks, best.cost / DOUBTFUL_TOLL, monitor) or best
    return best


def _from_afar(course: Course, clicks: Array, monitor: Monitor) -> Course:
    """The course at twice the binning, if as clear and wider there: a wide filament may pass for two thin ones."""
    image = course.evidence.image
    if image.ndim == 3 or course.radius() < NARROW:
        return course
    coarser = Evidence(BinnedImage(image.volume, 2 * image.binning, image.network), course.evidence.weights)
    # From afar, a click on a thin branch may snap to its trunk.
    if any(math.dist(snap(coarser, click).bin, coarser.image.to_bins(click)) > NARROW for click in clicks):
        return course
    other = _course(coarser, clicks, COARSER_ALLOWANCE * course.cost, monitor)
    return other if other is not None and 2 * other.radius() > course.radius() else course


def _course(evidence: Evidence, clicks: Array, ceiling: float, monitor: Monitor) -> Course | None:
    snaps, legs = [snap(evidence, click) for click in clicks], list[Route]()
    cost = -CLICK_WEIGHT * evidence.image.binning * sum(math.log(s.chance) for s in snaps)
    for start, goal in itertools.pairwise(snaps):
        monitor.report("Finding the route", len(legs) / (len(clicks) - 1))
        leg = _join(evidence, start, goal, ceiling - cost, monitor)
        if leg is None:
            return None
        legs.append(leg)
        cost += leg.cost
    return Course(evidence, legs, cost)


def _join(evidence: Evidence, start: Snap, goal: Snap, ceiling: float, monitor: Monitor) -> Route | None:
    # From the clearer end, the search would visit every clear filament around before it paid for the faint stretch.
    if start.chance <= goal.chance:
        return RouteSearch(evidence, start.bin, monitor).route_to(goal.bin, ceiling)
    route = RouteSearch(evidence, goal.bin, monitor).route_to(start.bin, ceiling)
    return None if route is None else route._replace(path=route.path[::-1])


def _check_clicks(points: ArrayLike, shape: tuple[int, ...]) -> Array:
    clicks = as_voxels(points, "The clicks", 2)
    if not 2 <= len(clicks) <= MAX_CLICKS or clicks.shape[1] != len(shape):
        raise InputError(
            f"A trace needs 2 to {MAX_CLICKS:,} clicks of {len(shape)} coordinates each, not an array of shape "
            f"{clicks.shape}. If an axis of the image holds channels, give channel_axis."
        )
    outside = np.flatnonzero(((clicks < 0) | (clicks >= shape)).any(axis=1))
    if len(outside):
        number, point = outside[0] + 1, tuple(clicks[outside[0]].tolist())
        raise InputError(f"Click {number}, at {point}, lies outside the image, of shape {shape}. Move it inside.")
    return clicks


def _divide(path: Array, stops: Array, margin: Array) -> Iterator[slice]:
    """Pieces of a path, each of which ends at a click or once its box is large."""
    start = 0
    for stop in np.unique(stops[1:]) + 1:
        while start < stop:
            ahead = path[start : min(stop, start + PIECE_VOXELS // 100)]
            sizes = np.maximum.accumulate(ahead) - np.minimum.accumulate(ahead) + 1
            volumes = np.prod(sizes + 2 * margin, axis=1)
            count = int(np.searchsorted(volumes, max(PIECE_VOXELS, 4 * volumes[0])))
            yield slice(start, start + count)
            start += count


def _solve(corridor: Corridor, path: Array, spacing: Array, monitor: Monitor) -> _Piece:
    ends = path[[0, -1]] - corners(corridor.region)[0]
    joiner = Joiner(corridor.energy, spacing, Cutter(), monitor, Settings.search_steps)
    link = Link(ends[:1], ends[1:], make_brush(1, spacing))
    joiner.join(link)
    _, mask, energy = joiner.state
    return _Piece(corridor, Constrained(corridor.energy, [link]), mask, energy, joiner.unconstrained.value)


def _paint(voxels: Array, region: Region) -> Array:
    labels = np.zeros(extent(region), np.uint8)
    labels[tuple(local(voxels, region).T)] = 1
    return labels


def _score(pieces: list[_Piece], region: Region, labels: Array) -> float:
    unclaimed, total = labels.astype(bool), 0.0
    for corridor, constrained, *_ in pieces:
        crop = within(corridor.region, region)
        total += constrained.evaluate((labels[crop] != 0) & corridor.territory)
        unclaimed[crop] &= ~corridor.territory
    return math.inf if unclaimed.any() else total


def _advances(pieces: list[_Piece], spacing: Array) -> Iterator[Advance]:
    """The pieces' energies add up, and so do their bounds."""
    bounds = [piece.floor for piece in pieces]
    proofs = [advances(p.constrained, spacing, p.energy) if p.energy > p.floor else iter(()) for p in pieces]
    for latest in itertools.zip_longest(*proofs):
        bounds = [old if new is None else new.lower_bound for old, new in zip(bounds, latest, strict=True)]
        yield Advance(sum(bounds), latest[0].offer if len(pieces) == 1 else None)
