"""Surfaces that every path of a link must cross, and the ways of crossing them.

Give each place of the brush a height, which rises from the sources to the targets. A path then passes each level by a
step upwards, unless it starts above that level or ends below it. That holds for any heights. They are taken from the
searches' costs, so that no step gains much height for little.

The functions here take long, so they are generators, which yield a bound of 0 where they can pause.
"""

import math
from collections.abc import Generator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...grid import Array
from .pricing import UNREACHED, BrushLattice, BrushSearch

MAX_SEARCHED = 300_000  # places, from either end; there are no levels beyond them
# Round a piece that may be dropped, levels reach this many times its gain, so that a loose bound can still match that.
RING_REACH = 3


class Crossings(NamedTuple):
    """Stretches of path, (n, length), each of which passes the heights from `low` to `high`. An end may repeat."""

    stretches: Array
    low: Array
    high: Array

    def select(self, rows: Array) -> "Crossings":
        return Crossings(self.stretches[rows], self.low[rows], self.high[rows])


@dataclass(frozen=True, eq=False)
class Separators:
    """At each height, the shortest path inside a mask that holds the link contains one of the crossings.

    Attributes:
        rungs: the heights along the cheapest path found, from 0 to 1. Levels are spaced like them.
        ends: where a path stops that goes on from a crossing's last place, and from its first. It may also stop at any
            covered place.
        forfeit: what a mask pays if it does without the link.
    """

    lattice: BrushLattice
    crossings: Crossings
    rungs: Array
    ends: tuple[Array, Array]
    forfeit: float = math.inf

    def levels(self, spacing: int) -> Array:
        """One for every `spacing` steps."""
        count = math.ceil((len(self.rungs) - 1) / spacing)
        return np.interp((np.arange(count) + 0.5) / count, np.linspace(0, 1, len(self.rungs)), self.rungs)

    def spans(self, spacing: int) -> tuple[Array, Array]:
        """For each crossing, the first of those levels that it passes, and how many."""
        first, stop = np.searchsorted(self.levels(spacing), (self.crossings.low, self.crossings.high), "right")
        return first, stop - first

    def lengthened(self, is_chosen: Array) -> "Separators":
        """With each chosen crossing split by its next step. All are then reversed, so that the two ends take turns."""
        lattice, stretches = self.lattice, self.crossings.stretches
        last = stretches[:, -1]
        is_split = is_chosen & ~lattice.covered[last] & ~np.isin(last, self.ends[0])
        rows, onward = [np.flatnonzero(~is_split)], [last[~is_split]]
        for face in lattice.faces:
            split = np.flatnonzero(is_split & lattice.passable[last + face] & ~np.isin(last + face, self.ends[1]))
            own, ahead = stretches[split], last[split] + face
            # A shortest path never comes back to a place, nor beside one.
            is_back = np.isin(own - ahead[:, None], [0, *lattice.faces]) & (own != own[:, -1:])
            rows.append(split[~is_back.any(axis=1)])
            onward.append(ahead[~is_back.any(axis=1)])
        crossings = self.crossings.select(np.concatenate(rows))
        longer = np.column_stack([crossings.stretches, np.concatenate(onward)])
        return replace(self, crossings=crossings._replace(stretches=longer[:, ::-1]), ends=self.ends[::-1])


def between(
    lattice: BrushLattice, sources: Array, targets: Array, lean: float
) -> Generator[int, None, tuple[Separators, Array]]:
    """The separators of a link between two sets of places, and its cheapest path found, if any.

    Height comes from the cost from the sources, by the share `lean`, and else from that to the targets. So only steps
    along a cheap path cost as little as they gain, and far from both ends the ground is flat. An end that n links
    share should weigh one in n, since they all have levels round it.
    """
    out, back = BrushSearch(lattice, sources, targets), BrushSearch(lattice, targets, sources)
    yield from out.run(max_places=MAX_SEARCHED)
    yield from back.run(max_places=MAX_SEARCHED)
    heights = lean * _progress(out) + (1 - lean) * (1 - _progress(back))
    explored = np.flatnonzero(np.minimum(out.cost, back.cost) < UNREACHED)
    crossings = _crossings(lattice, heights, explored, (sources, targets), (out.starts, back.starts))
    complete = [search.path() for search in (out, back) if search.arrived]
    path = min(complete, key=lambda places: lattice.prices(places[None]).sum(), default=sources[:0])
    rungs = heights[path if complete else np.concatenate([out.path(), back.path()])]
    return Separators(lattice, crossings, np.union1d(rungs, [0, 1]), (targets, sources)), path


def around(
    lattice: BrushLattice, piece: Array, targets: Array, gain: float, notable: float, lean: float
) -> Generator[int, None, Separators]:
    """Rings round a covered piece, which is either dropped at the loss of `gain`, or joined to a covered target.

    Rings are quick to find, but bound loosely. A piece with a way that costs a `notable` amount is treated as a link.
    """
    out, nowhere = BrushSearch(lattice, piece, targets), piece[:0]
    yield from out.run(RING_REACH * gain, MAX_SEARCHED)
    if out.arrived and min(out.radius, gain) >= notable:
        separators, _ = yield from between(lattice, piece, targets, lean)
        return replace(separators, forfeit=gain)
    heights, explored = _progress(out), np.flatnonzero(out.cost < UNREACHED)
    crossings = _crossings(lattice, heights, explored, (piece, nowhere), (nowhere, nowhere))
    rungs = np.union1d(heights[out.path()], [0, 1]) if out.radius else np.zeros(1)
    return Separators(lattice, crossings, rungs, (nowhere, nowhere), gain)


def _progress(search: BrushSearch) -> Array:
    """From 0 to 1. It is 1 wherever the search has not gone on from, so all rises lie among the explored places."""
    progress: Array = np.minimum(search.cost / search.radius, 1) if search.radius else np.ones(len(search.cost))
    return progress


def _crossings(
    lattice: BrushLattice, heights: Array, explored: Array, terminals: tuple[Array, Array], rims: tuple[Array, Array]
) -> Crossings:
    """Each step upwards, and each start and stop. A shortest path enters no source, and leaves no target."""
    may_enter, may_leave = lattice.passable.copy(), lattice.passable.copy()
    may_enter[terminals[0]], may_leave[terminals[1]] = False, False
    first, last = rims
    parts = [(first, first, np.zeros(len(first)), heights[first]), (last, last, heights[last], np.ones(len(last)))]
    tails = explored[may_leave[explored]]
    for face in lattice.faces:
        rising = tails[may_enter[tails + face] & (heights[tails + face] > heights[tails])]
        parts.append((rising, rising + face, heights[rising], heights[rising + face]))
    tails, heads, low, high = map(np.concatenate, zip(*parts, strict=True))
    return Crossings(np.column_stack([tails, heads]), low, high).select(low < high)
