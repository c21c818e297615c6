"""`trace_tree`: a root, and tips or none → one search from the root → a tree → a mask a branch.

A tree is a function of its image and its `TreeClicks`. What is kept between calls changes only the time.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..grid import Array
from ..learned.network import Tuned, UNet, checked_model
from ..monitor import Monitor
from ..terms.volume import Volume
from .arbor import propose_arbor, refined_for_twigs
from .centreline import rasterise, smoothed, voxel_path
from .corridor import radii_along
from .evidence import Evidence
from .flood import Flood
from .growth import DOUBTFUL, SLIP, ClickKind, Growth, TreeClicks, distance_to, sample_voxels
from .profile import CLEAR, examine, snap
from .route import RouteSearch
from .soma import Soma, find_soma
from .tracer import follow, trace_along
from .tree import Tree
from .tree_result import Leg, TreeTrace

T = TypeVar("T")

# The flood serves a tip whose route costs up to this many bins of sure centreline, and this many times its distance.
# A dearer one would have it fill the background round the whole tree, so that searches for the tree by itself.
FLOOD_COST, FLOOD_TOLL = 2000.0, 6.0
TRIAL_COST = 100.0  # the same unit: how far each polarity is followed from a lone root
STRETCHES_TRIED = 3  # for one mend
NEARNESS_SHARE = 0.25  # how much a stretch's distance from a mend counts, beside the length that the mend adds
LIVE_TURNS = 6  # of the flood's work, in one call of `route_to`
KEPT_FLOODS, KEPT_EVIDENCE, KEPT_ROUTES = 2, 2, 2000
CUT_SHORT = "The arbor is larger than one proposal covers. Click the tips that are missing."


def trace_tree(
    image: Any,
    root: ArrayLike,
    tips: ArrayLike | None = None,
    spacing: ArrayLike | None = None,
    channel_axis: int | None = None,
    *,
    model: Tuned | None = None,
    monitor: Monitor | None = None,
) -> TreeTrace:
    """Trace a branching filament, such as a neuron.

    Args:
        image, spacing, channel_axis, model: as for `Segmenter`.
        root: (ndim,), the voxel where it begins.
        tips: (n, ndim) in any order. Each joins by its best route to the root. With None, all branches are proposed.
        monitor: hears of the progress, and can cancel.

    Returns:
        The mask and certificate, with `nodes`, `parents`, `radii` and `doubts`.

    Example:
        >>> neuron = gs.trace_tree(image, root=(70, 5), tips=[(70, 90), (90, 50)])
    """
    return TreeTracer(image, spacing, channel_axis, model).trace(TreeClicks.of(root, tips), monitor)


class _Line(NamedTuple):
    """A route as smooth points with their radii, in finest voxels, and their doubts."""

    points: Array
    radii: Array
    doubts: Array


@dataclass(frozen=True, eq=False)
class _Progress:
    """The tree after some clicks.

    Attributes:
        waiting: the latest tips' routes. They are grafted together, so that their order cannot matter.
        end: the bin of the last click.
        is_anchored: whether the next route starts there.
    """

    growth: Growth
    end: Array
    waiting: tuple[_Line, ...] = ()
    is_anchored: bool = False
    caveat: str = ""


class TreeTracer:
    """Traces trees in one image, and keeps its searches, routes and masks for the next call."""

    def __init__(
        self, image: Any, spacing: ArrayLike | None = None, channel_axis: int | None = None, model: Tuned | None = None
    ) -> None:
        self._volume, self._model = Volume(image, spacing, channel_axis), checked_model(model)
        self._somas: dict[Hashable, Soma | None] = {}
        self._choices: dict[Hashable, _Grower] = {}
        self._growers: dict[Hashable, _Grower] = {}
        self._last: tuple[_Grower, _Progress] | None = None

    @property
    def is_anchored(self) -> bool:
        """Whether the last click was on the tree, and said where the next branch starts."""
        return self._last is not None and self._last[1].is_anchored

    def trace(self, clicks: TreeClicks, monitor: Monitor | None = None) -> TreeTrace:
        result = self.grow(clicks, monitor or Monitor())
        if result is None:
            raise InputError("No filament leads away from the root. Put it on one, or give a tip farther along.")
        return result

    def grow(self, clicks: TreeClicks, monitor: Monitor) -> TreeTrace | None:
        """None if the clicks add nothing to the root or to the tree that they continue."""
        self._check(clicks.voxels)
        self._last = None
        monitor.report("Finding the routes", 0)
        soma = self._soma_of(clicks)
        grower = self._grower_for(clicks, soma, monitor)
        progress = grower.grow(clicks, soma, monitor)
        self._last = grower, progress
        legs = grower.cut(progress.growth, monitor)
        return TreeTrace.of(progress.growth, legs, soma, progress.caveat) if legs else None

    def route_to(self, voxel: Array, monitor: Monitor) -> Array | None:
        """What a click there would add to the last tree, as voxels (n, ndim), of which there may be none.

        It does a small, fixed amount of work, and returns None if that was not enough. Another call goes on.
        """
        if self._last is None or ((voxel < 0) | (voxel >= self._volume.shape)).any():
            return np.empty((0, len(voxel)))
        grower, progress = self._last
        points = grower.preview(progress, voxel, monitor)
        return None if points is None else points / self._volume.spacing

    def _check(self, voxels: Array) -> None:
        shape = self._volume.shape
        if voxels.shape[1] != len(shape):
            raise InputError(
                f"The root needs {len(shape)} coordinates, not {voxels.shape[1]}. "
                "If an axis of the image holds channels, give channel_axis."
            )
        outside = np.flatnonzero(((voxels < 0) | (voxels >= shape)).any(axis=1))
        if len(outside):
            name, point = f"Tip {outside[0]}" if outside[0] else "The root", tuple(voxels[outside[0]].tolist())
            raise InputError(f"{name}, at {point}, lies outside the image, of shape {shape}. Move it inside.")

    def _soma_of(self, clicks: TreeClicks) -> Soma | None:
        root = clicks.voxels[0] if clicks.base is None else clicks.base.points[clicks.base.root]
        voxel = np.rint(root).astype(int).clip(0, np.subtract(self._volume.shape, 1))
        return _kept(self._somas, voxel.tobytes(), lambda: find_soma(self._volume, voxel), KEPT_EVIDENCE)

    def _grower_for(self, clicks: TreeClicks, soma: Soma | None, monitor: Monitor) -> "_Grower":
        """Polarity and width are settled by the first stretch, or by all tips if those were given at once."""
        first, kinds = clicks.voxels[:1], np.array(clicks.kinds[1:], str)
        tips = np.unique(clicks.voxels[1:][kinds == ClickKind.TIP], axis=0)
        if not len(tips) and len(kinds) and kinds[0] in (ClickKind.FREE, ClickKind.ONWARD):
            tips = clicks.voxels[1:2]
        tips = tips[np.argsort(np.linalg.norm((tips - first) * self._volume.spacing, axis=1), kind="stable")]
        if soma is not None:
            first = np.array(soma.exits[: 1 if len(tips) else None])
        own = np.vstack([first, tips])
        is_lone = not len(tips) and clicks.base is None
        is_proposed = is_lone and ClickKind.ARBOR in clicks.kinds
        if clicks.base is not None:
            own = np.vstack([first, sample_voxels(clicks.base, self._volume.shape)])

        def choose() -> _Grower:
            network = self._model.network("traces", self._volume, own[0])
            evidence = self._choose_evidence(own, is_lone, clicks.hints, network, monitor)
            if is_proposed:
                evidence = refined_for_twigs(evidence, clicks.voxels[0], soma, monitor)
            evidence = Evidence(evidence.image, evidence.weights / np.abs(evidence.weights).max())
            key = evidence.image.binning, evidence.weights.tobytes(), network
            return _kept(self._growers, key, lambda: _Grower(evidence), KEPT_EVIDENCE)

        key = own.tobytes(), clicks.voxels[0].tobytes(), is_lone, is_proposed, clicks.hints
        return _kept(self._choices, key, choose, KEPT_EVIDENCE)

    def _choose_evidence(
        self, own: Array, is_lone: bool, hints: Sequence[Sequence[int]], network: UNet | None, monitor: Monitor
    ) -> Evidence:
        candidates = examine(self._volume, own, network)
        if hints and (len(candidates) > 1 or snap(candidates[0], own[0]).chance < CLEAR):
            candidates = examine(self._volume, np.vstack([own, hints]), network)
        if len(candidates) == 1:
            return candidates[0]
        if not is_lone:
            return follow(candidates, own[[0, len(own) // 2]], monitor)[0]

        def promise(evidence: Evidence) -> float:
            start = snap(evidence, own[0])
            flood = Flood(evidence, start.bin)
            flood.advance(None, TRIAL_COST * evidence.image.binning, monitor)
            return start.chance * float(np.linalg.norm(flood.reached().bins - start.bin, axis=1).max())

        return max(candidates, key=promise)


class _Grower:
    """Grows trees in one `Evidence`."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence, self._image, self._spacing = evidence, evidence.image, evidence.image.volume.spacing
        self._root = np.zeros(evidence.image.ndim, int)
        self._soma: Soma | None = None
        self._floods: dict[Hashable, Flood] = {}
        self._lines: dict[Hashable, _Line] = {}
        self._legs: dict[Hashable, Leg] = {}
        self._origin: Hashable = None
        self._done: list[tuple[Hashable, _Progress]] = []

    def grow(self, clicks: TreeClicks, soma: Soma | None, monitor: Monitor) -> _Progress:
        """Only the clicks from the first that has changed are worked through."""
        base, first, self._soma = clicks.base, clicks.voxels[0], soma
        if base is None:
            found = snap(self._evidence, first)
            self._root = found.bin if soma is None or found.chance >= CLEAR else first // self._image.factors
            line = self._line(self._root[None])
            start = Growth.of(Tree(line.points, line.radii, np.array([-1]), np.array([0])))
        else:
            start = Growth.of(base.scaled(self._spacing), 1.5 * math.hypot(*self._spacing))
            self._root = self._bin_of(start.points[start.tree.root])
        origin = soma, *(values.tobytes() for values in (start.points, start.radii, start.parents, start.types))
        if origin != self._origin:
            self._origin, self._done = origin, []
        progress = _Progress(start, self._root)
        for index, (voxel, kind) in enumerate(zip(clicks.voxels, clicks.kinds, strict=True)):
            key = voxel.tobytes(), kind
            if index >= len(self._done) or self._done[index][0] != key:
                monitor.report("Finding the routes", index / len(clicks.kinds))
                is_root = index == 0 and base is None and kind != ClickKind.ARBOR
                self._done[index:] = [(key, progress if is_root else self._click(progress, voxel, kind, monitor))]
            progress = self._done[index][1]
        return replace(progress, growth=self._grown(progress), waiting=())

    def cut(self, growth: Growth, monitor: Monitor) -> list[Leg]:
        runs, legs, last = growth.runs(), list[Leg](), np.subtract(self._image.volume.shape, 1)
        for run in runs:
            monitor.report("Cutting", len(legs) / len(runs))
            legs.append(self._leg(rasterise((growth.points[run] / self._spacing).clip(0, last))[0], monitor.silent()))
        return legs

    def preview(self, progress: _Progress, voxel: Array, monitor: Monitor) -> Array | None:
        nothing = np.empty((0, len(voxel)))
        if self._is_on_tree(progress, voxel):
            return nothing
        start, goal = progress.end if progress.is_anchored else self._root, snap(self._evidence, voxel).bin
        flood, ceiling = self._flood(start), self._ceiling(start, goal)
        if not flood.advance(goal, ceiling, monitor, LIVE_TURNS):
            return None
        if flood.cost_of(goal) > ceiling:
            return nothing
        grown, _ = progress.growth.grafted(*self._line(flood.path_to(goal)), self._spacing)
        added = np.arange(len(progress.growth.points), len(grown.points))
        points: Array = grown.points[np.append(grown.parents[added[:1]], added)]
        return points

    def _click(self, progress: _Progress, voxel: Array, kind: str, monitor: Monitor) -> _Progress:
        point, step = voxel * self._spacing, replace(progress, waiting=(), is_anchored=False)
        if kind == ClickKind.ARBOR:
            growth, arbor = self._grown(progress), propose_arbor(self._evidence, self._root, self._soma, monitor)
            for branch in arbor.branches:
                monitor.check()
                growth = growth.grafted(*self._line(branch.path, branch.doubts), self._spacing)[0]
            return replace(step, growth=growth, caveat="" if arbor.is_whole else CUT_SHORT)
        if kind == ClickKind.PRUNE:
            return replace(step, growth=self._grown(progress).pruned_at(point))
        if kind == ClickKind.PRUNE_DOUBTFUL:
            growth = self._grown(progress)
            return replace(step, growth=growth.part(growth.doubts < DOUBTFUL))
        if kind == ClickKind.FREE and self._is_on_tree(progress, voxel):
            growth = self._grown(progress)
            node = distance_to(growth.tree, point)[1]
            return replace(step, growth=growth.confirmed(node), end=self._bin_of(growth.points[node]), is_anchored=True)
        goal = snap(self._evidence, voxel).bin
        if kind == ClickKind.MEND and (growth := self._grown(progress)).is_new.any():
            return replace(step, growth=self._mended(growth, goal, monitor))
        if kind == ClickKind.ONWARD or progress.is_anchored:
            line = self._searched(progress.end, goal, monitor) if kind == ClickKind.ONWARD else None
            line = line or self._flooded(progress.end, goal, monitor) or self._searched(progress.end, goal, monitor)
            growth = self._grown(progress)
            grown, last = growth.grafted(*line, self._spacing)
            return replace(step, growth=grown.confirmed(last).pinned(len(growth.points), last), end=goal)
        return replace(step, end=goal, waiting=(*progress.waiting, self._to_root(progress.growth, goal, monitor)))

    def _grown(self, progress: _Progress) -> Growth:
        """With the waiting routes, the longest first."""
        growth = progress.growth
        for line in sorted(progress.waiting, key=lambda line: (-len(line.points), line.points[-1].tolist())):
            growth, last = growth.grafted(*line, self._spacing)
            growth = growth.confirmed(last)
        return growth

    def _is_on_tree(self, progress: _Progress, voxel: Array) -> bool:
        point = voxel * self._spacing
        distances = [(np.linalg.norm(own.points - point, axis=1) - own.radii).min() for own in progress.waiting]
        return bool(min([distance_to(progress.growth.tree, point)[0], *distances]) <= SLIP)

    def _mended(self, growth: Growth, via: Array, monitor: Monitor) -> Growth:
        """Lead a stretch through the bin `via`. What hangs on its far end stays there.

        Of the nearest stretches, it is the one that this lengthens least: any other would run there and back.
        """
        distances = np.linalg.norm(growth.points - self._image.to_voxels(via) * self._spacing, axis=1)
        trials = []
        for stretch in sorted(growth.stretches(), key=lambda own: distances[own[1:]].min())[:STRETCHES_TRIED]:
            upper, lower = stretch[0], stretch[-1]
            rest = growth.part(~growth.tree.beyond(stretch[1]))
            if growth.is_pinned[upper]:
                there = self._searched(self._bin_of(growth.points[upper]), via, monitor)
            else:
                there = self._to_root(rest, via, monitor)
            onward = self._searched(via, self._bin_of(growth.points[lower]), monitor)
            mended, middle = rest.grafted(*there, self._spacing)
            mended, last = mended.confirmed(middle).pinned(middle).grafted(*onward, self._spacing)
            is_below = growth.tree.beyond(lower)
            is_below[lower] = False
            mended = (mended.pinned(last) if growth.is_pinned[lower] else mended).confirmed(last)
            mended = mended.with_subtree(growth.part(is_below), last)
            added = max(mended.tree.length - growth.tree.length, 0)
            trials.append((added + NEARNESS_SHARE * distances[stretch[1:]].min(), mended))
        return min(trials, key=lambda trial: trial[0])[1]

    def _to_root(self, growth: Growth, goal: Array, monitor: Monitor) -> _Line:
        if line := self._flooded(self._root, goal, monitor):
            return line
        nearest = distance_to(growth.tree, self._image.to_voxels(goal) * self._spacing)[1]
        return self._searched(self._bin_of(growth.points[nearest]), goal, monitor)

    def _flooded(self, start: Array, goal: Array, monitor: Monitor) -> _Line | None:
        flood, ceiling = self._flood(start), self._ceiling(start, goal)
        flood.advance(goal, ceiling, monitor)
        return self._line(flood.path_to(goal)) if flood.cost_of(goal) <= ceiling else None

    def _searched(self, start: Array, goal: Array, monitor: Monitor) -> _Line:
        """By a search of its own from the goal, which is the likelier end to be faint."""

        def search() -> _Line:
            route = RouteSearch(self._evidence, goal, monitor).route_to(start)
            assert route is not None
            return self._line(route.path[::-1])

        return _kept(self._lines, (start.tobytes(), goal.tobytes()), search, KEPT_ROUTES)

    def _flood(self, start: Array) -> Flood:
        key = start.tobytes(), self._soma
        return _kept(self._floods, key, lambda: Flood(self._evidence, start, self._soma), KEPT_FLOODS)

    def _ceiling(self, start: Array, goal: Array) -> float:
        return FLOOD_COST * self._image.binning + FLOOD_TOLL * math.hypot(*(goal - start) * self._image.spacing)

    def _leg(self, path: Array, monitor: Monitor) -> Leg:
        ends = np.array([0, len(path) - 1])
        return _kept(
            self._legs, path.tobytes(), lambda: Leg(trace_along(self._evidence, path, ends, monitor)), KEPT_ROUTES
        )

    def _line(self, bins: Array, doubts: Array | None = None) -> _Line:
        path, places = voxel_path(self._evidence, bins)
        along = np.zeros(len(path)) if doubts is None else doubts[np.searchsorted(places, np.arange(len(path)))]
        return _Line(smoothed(path * self._spacing), radii_along(self._evidence, path), along)

    def _bin_of(self, point: Array) -> Array:
        bins: Array = (np.rint(point / self._spacing).astype(int) // self._image.factors).clip(0, self._image.shape - 1)
        return bins


def _kept(cache: dict[Hashable, T], key: Hashable, make: Callable[[], T], limit: int) -> T:
    """The cache holds the `limit` values that were used last."""
    value = cache[key] = cache.pop(key) if key in cache else make()
    if len(cache) > limit:
        del cache[next(iter(cache))]
    return value
