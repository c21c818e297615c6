"""Growing a tree of filaments click by click. A tree is a function of its clicks; caches change only the time."""

import itertools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property, partial
from operator import methodcaller
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ..grid import Array, Sliceable, enclosing, extent, within
from ..monitor import Monitor
from ..result import Result
from .centreline import smoothed
from .tree import Tree

if TYPE_CHECKING:
    from .tracer import Trace

Voxel = tuple[int, ...]

SLIP = 1.5  # Finest voxels beyond a filament's radius that still count as on it.
LATEST_FAVOUR = 1.3  # The latest end is continued, unless it is this many times farther than the nearest point.
LEGS_TRIED = 3  # For one mend.
NEARNESS_SHARE = 0.25  # How much a leg's distance from a mend counts, beside the length that the mend adds.
LONGEST_DETOUR = 6  # Steps. A route that is back on the tree this soon has not left it.
TURN_SECONDS = 0.1
KEPT_TRACES = 1000


class Kind(Enum):
    FREE = auto()  # Joined to the nearest point of the tree. On the tree, it says where the next click starts.
    ONWARD = auto()  # Joined to the click before.
    MEND = auto()  # A leg nearby must pass here.


class Click(NamedTuple):
    voxel: Voxel
    kind: Kind = Kind.FREE


class Stop(NamedTuple):
    """Where a leg ends, and what it must pass on the way."""

    click: Click
    vias: tuple[Voxel, ...] = ()


@dataclass(eq=False)
class Leg:
    """`trace`, which was led `through` some voxels, is replaced as its bound tightens."""

    trace: "Trace"
    through: tuple[Voxel, ...]


@dataclass(frozen=True, eq=False)
class Growth:
    """The tree, in the unit of the spacing, after the steps of `history` and then `stop`, which lies at `end`."""

    tree: Tree | None
    end: Array | None = None
    is_anchored: bool = False
    stop: Stop | None = None
    leg: Leg | None = None
    history: tuple["Growth", ...] = ()

    @property
    def steps(self) -> tuple["Growth", ...]:
        """From the start, which has no stop, to this."""
        return (*self.history, self)

    @property
    def length(self) -> float:
        return 0.0 if self.tree is None else self.tree.length

    @property
    def legs(self) -> list[Leg]:
        return list(dict.fromkeys(step.leg for step in self.steps if step.leg is not None))

    @cached_property
    def voxels(self) -> Array:
        """The mask, in which a voxel may come twice."""
        return np.concatenate([leg.trace.voxels for leg in self.legs])


def distance_to(tree: Tree, point: Array) -> tuple[float, int]:
    """How far `point` lies outside the tree's filaments, and the node that is nearest. Nodes may be far apart."""
    if len(tree.points) == 1:
        return float(np.linalg.norm(point - tree.points[0]) - tree.radii[0]), 0
    starts, ends = np.moveaxis(tree.points[tree.edges], 1, 0)
    along = ends - starts
    shares = (((point - starts) * along).sum(axis=1) / np.maximum(np.square(along).sum(axis=1), 1e-30)).clip(0, 1)
    distances = np.linalg.norm(starts + shares[:, None] * along - point, axis=1)
    edge = distances.argmin()
    node = int(tree.edges[edge, round(shares[edge])])
    return float(distances[edge] - tree.radii[node]), node


class Grower:
    """Grows trees in one frame of one image, tracing each leg once."""

    def __init__(self, pixels: Sliceable, spacing: Sequence[float], channel_axis: int | None = None) -> None:
        """A channel axis must be the last."""
        self._pixels, self._spacing, self._channel_axis = pixels, np.array(spacing), channel_axis
        self._slip = SLIP * min(spacing)
        self._legs: dict[tuple[Voxel, ...], Leg] = {}
        self._start: tuple[object, Growth] = None, Growth(None)
        self._done: list[tuple[Click, Growth]] = []

    def grow(self, clicks: Sequence[Click], base: Tree | None, base_key: object, monitor: Monitor) -> Growth:
        """The tree that `clicks` make, on their own or added to `base`, which is the same for the same `base_key`."""
        if base_key is not self._start[0]:
            self._start, self._done = (base_key, Growth(base)), []
        growth = self._start[1]
        for index, click in enumerate(clicks):
            if index >= len(self._done) or self._done[index][0] != click:
                is_mend = click.kind is Kind.MEND and growth.legs
                grown = self._mend(growth, click.voxel, monitor) if is_mend else self._add(growth, Stop(click), monitor)
                self._done[index:] = [(click, grown)]
            growth = self._done[index][1]
        return growth

    def _add(self, growth: Growth, stop: Stop, monitor: Monitor) -> Growth:
        goal, tree, start = self._spacing * stop.click.voxel, growth.tree, growth.end
        step = partial(Growth, stop=stop, history=growth.steps)
        if tree is not None and not stop.vias and (start is None or stop.click.kind is not Kind.ONWARD):
            distance, node = distance_to(tree, goal)
            if distance <= self._slip or start is None:
                return step(tree, tree.points[node], is_anchored=True)
        if start is None:
            return step(None, goal, is_anchored=True)
        if tree is not None and not growth.is_anchored and stop.click.kind is not Kind.ONWARD:
            first = self._spacing * stop.vias[0] if stop.vias else goal
            nearest = tree.points[distance_to(tree, first)[1]]
            if np.linalg.norm(start - first) > LATEST_FAVOUR * np.linalg.norm(nearest - first):
                start = nearest
        last = np.subtract(self._pixels.shape[: len(goal)], 1)
        origin = tuple(np.rint(start / self._spacing).clip(0, last).astype(int).tolist())
        leg = self._leg((origin, *stop.vias, stop.click.voxel), monitor)
        tree = self._graft(tree, leg.trace)
        return step(tree, leg.trace.path[-1] * self._spacing, leg=leg)

    def _mend(self, growth: Growth, via: Voxel, monitor: Monitor) -> Growth:
        """Lead a leg through `via`, and attach the later legs anew.

        Of the nearest legs, it is the one that this lengthens least: any other would run there and back.
        """
        steps, trials = growth.steps, []
        for stray, index, stop in sorted(self._ways_through(steps, via))[:LEGS_TRIED]:
            mended = self._add(steps[index - 1], stop, monitor)
            trials.append((max(mended.length - steps[index].length, 0) + NEARNESS_SHARE * stray, index, mended))
        _, index, growth = min(trials, key=lambda trial: trial[0])
        for step in steps[index + 1 :]:
            assert step.stop is not None
            growth = self._add(growth, step.stop, monitor)
        return growth

    def _ways_through(self, steps: Sequence[Growth], via: Voxel) -> Iterator[tuple[float, int, Stop]]:
        """For each leg: how far it must stray to reach `via`, its step, and its stop with `via` in the best turn."""
        for index, step in enumerate(steps):
            if step.leg is not None and step.stop is not None:
                path = step.leg.trace.path * self._spacing
                distances = np.linalg.norm(path - self._spacing * via, axis=1)
                strays = [
                    distances[a] + distances[b] - np.linalg.norm(path[a] - path[b]) + distances[a : b + 1].min()
                    for a, b in itertools.pairwise(step.leg.trace.clicks)
                ]
                turn, vias = int(np.argmin(strays)), step.stop.vias
                yield strays[turn], index, step.stop._replace(vias=(*vias[:turn], via, *vias[turn:]))

    def _leg(self, through: tuple[Voxel, ...], monitor: Monitor) -> Leg:
        from .tracer import trace  # Loads numba, so not on the window's thread.

        leg = self._legs.pop(through, None) or Leg(
            trace(self._pixels, through, self._spacing, self._channel_axis, monitor=monitor), through
        )
        self._legs[through] = leg
        if len(self._legs) > KEPT_TRACES:
            del self._legs[next(iter(self._legs))]
        return leg

    def _graft(self, tree: Tree | None, trace: "Trace") -> Tree:
        """Add a route from where it leaves the tree, so that no stretch counts twice."""
        points, radii = smoothed(trace.path * self._spacing), trace.radii
        if tree is None:
            return Tree(points, radii, np.arange(len(points)) - 1, np.zeros(len(points), int))
        distances, nodes = KDTree(tree.points).query(points)
        on_tree = np.append(0, np.flatnonzero(distances <= tree.radii[nodes] + self._slip))
        leaves = on_tree[np.append(np.diff(on_tree) > LONGEST_DETOUR, True).argmax()]
        while leaves and distances[leaves - 1] < distances[leaves] > self._spacing.min():
            leaves -= 1  # Back from the filament's rim to its middle.
        parent, count = nodes[leaves], len(points) - leaves - 1
        return Tree(
            np.concatenate([tree.points, points[leaves + 1 :]]),
            np.concatenate([tree.radii, radii[leaves + 1 :]]),
            np.concatenate([tree.parents, np.append(parent, len(tree.points) + np.arange(count))[:count]]),
            np.concatenate([tree.types, np.full(count, tree.types[parent] * (tree.types[parent] != 1))]),
        )


def certificate(growth: Growth) -> Result:
    """The legs' masks as one. Each leg has its own energy; these add up, and so do their bounds.

    Legs overlap, so no other mask can be shared out among them and scored.
    """
    traces = [leg.trace for leg in growth.legs]
    region = enclosing(trace.region for trace in traces)

    def join(part: Callable[["Trace"], Array]) -> Array:
        labels = np.zeros(extent(region), np.uint8)
        for trace in traces:
            labels[within(trace.region, region)] |= part(trace)
        return labels

    draw = partial(join, methodcaller("draw"))

    def prove(_: Result, seconds: float, monitor: Monitor | None) -> Result:
        return _tighten(growth, seconds, monitor or Monitor())

    return Result(
        shape=traces[0].shape,
        region=region,
        draw=draw,
        lower_bound=sum(-math.inf if trace.lower_bound is None else trace.lower_bound for trace in traces),
        scope=traces[0].scope + ", leg by leg" * (len(traces) > 1),
        score=lambda labels: sum(t.energy for t in traces) if np.array_equal(labels != 0, draw()) else math.inf,
        energy=sum(trace.energy for trace in traces),
        seeds=partial(join, methodcaller("seeds")),
        unconstrained_energy=sum(trace.unconstrained_energy or 0 for trace in traces),
        prover=prove if _open_legs(growth) else None,
    )


def _open_legs(growth: Growth) -> list[Leg]:
    return [leg for leg in reversed(growth.legs) if leg.trace.prover is not None and not leg.trace.is_optimal]


def _tighten(growth: Growth, seconds: float, monitor: Monitor) -> Result:
    """The legs take turns, the latest first."""
    began, silent = time.perf_counter(), monitor.silent()
    waiting: list[Leg] = []
    while (share := (time.perf_counter() - began) / seconds) < 1 and (waiting := waiting or _open_legs(growth)):
        monitor.report("Tightening the bound", share, certificate(growth))
        leg = waiting.pop(0)
        tighter = leg.trace.tighten(TURN_SECONDS, silent)
        leg.trace = replace(leg.trace, lower_bound=tighter.lower_bound, prover=tighter.prover)
    return certificate(growth)
