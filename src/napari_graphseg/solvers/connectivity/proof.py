"""Tightening the bound of a mask that was made to meet constraints."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import ndimage as ndi

from ...energy import BACKGROUND, OBJECT
from ...grid import Array, face_connected
from ...monitor import Monitor
from ..cut import Cutter
from ..prover import Advance
from .joiner import Joiner
from .lines import LineBound
from .link import Constrained, Link, make_brush, room_for
from .pricing import BrushLattice, BrushSearch
from .separators import Separators, around, between
from .sharing import shared_bounds

# Only the most valuable stray pieces are counted, and fewer in a large region, as each takes a pass over it.
STRAYS, STRAYS_TIMES_VOXELS = (8, 512), 100_000_000
NOTABLE = 0.05  # of the gap


def advances(constrained: Constrained, spacing: Array, energy: float) -> Iterator[Advance]:
    """Ever better bounds under the constraints, which a mask of this energy meets, and masks that might beat it."""
    proof = _Proof(constrained, spacing, energy)
    best = 0
    for bound in proof.bounds():
        best = max(best, bound)
        yield Advance(proof.floor + best, proof.offer)
        if best >= proof.ceiling:
            return


class _Proof:
    """Its bounds and its `ceiling`, which the mask reaches, are counted from the unconstrained minimum, `floor`."""

    def __init__(self, constrained: Constrained, spacing: Array, energy: float) -> None:
        self._constrained, self._spacing = constrained, spacing
        cutter = Cutter()  # its own, since the segmenter's may be solving the next prompts by now
        self._mask, self.floor = cutter.minimise(constrained.energy, Monitor())
        self._graph, self._is_open = cutter.graph, constrained.energy.hard != BACKGROUND
        # By brush, which the links of a tight box share.
        self._covers: dict[bytes, Array] = {}
        self._lattices: dict[bytes, BrushLattice] = {}
        self._links = [link for link in constrained.links if not link.runs_through(self._covered(link.brush))]
        self.ceiling = round(energy - self.floor)
        self.offer: Array | None = None

    def bounds(self) -> Iterator[int]:
        """Lines go first where they are nearly always exact, and last for a wide link, whose width they cannot see."""
        thin = itertools.chain(*(self._by_lines(link) for link in self._links if len(link.brush) == 1))
        has_diagonals = len(self._graph.layout.offsets) > self._mask.ndim
        if len(self._links) == 1 and not has_diagonals and not self._constrained.one_piece:
            yield from thin
        for bounds in itertools.zip_longest(thin, self._by_separators(), fillvalue=0):
            yield max(bounds)
        for link in self._links:
            yield from self._by_ends(link)
        for link in self._links:
            if len(link.brush) > 1:
                yield from self._by_lines(link)

    def _by_lines(self, link: Link) -> Iterator[int]:
        bound = LineBound(self._graph, self._mask, self._is_open, link)
        yield from bound.ascend(self.ceiling)
        if len(self._links) == len(link.brush) == 1 and 0 < bound.best < self.ceiling:
            self._offer_along([face_connected(bound.path)[0]])
            yield bound.best

    def _by_ends(self, link: Link) -> Iterator[int]:
        """A mask holds the brush somewhere at each end. Cuts tell exactly what that costs, where prices fall short."""
        lattice = self._lattice(link.brush)
        for end, other in itertools.permutations(map(lattice.places, (link.sources, link.targets))):
            if lattice.covered[end].any():
                continue
            search = BrushSearch(lattice, end, other)
            yield from search.run(max_places=0)
            least = self.ceiling
            for place in search.starts[np.argsort(search.cost[search.starts], kind="stable")]:
                yield min(least, int(search.cost[place]))
                if search.cost[place] >= least:
                    break
                pinned = self._joiner.pin(self._joiner.unconstrained, lattice.voxels(place[None]), link.brush)
                least = min(least, round(pinned.value - self.floor))
            yield least

    def _by_separators(self) -> Iterator[int]:
        links, paths, price, ends = [], [], 0, []
        for link in self._links:
            ends.append([self._lattice(link.brush).places(end) for end in link.ends_within(self._covered(link.brush))])
            yield 0
        sharing = Counter(hash(end.tobytes()) for pair in ends for end in pair)
        for link, (sources, targets) in zip(self._links, ends, strict=True):
            lattice = self._lattice(link.brush)
            at_source, at_target = sharing[hash(sources.tobytes())], sharing[hash(targets.tobytes())]
            separators, path = yield from between(lattice, sources, targets, at_target / (at_source + at_target))
            links.append(separators)
            paths.append(lattice.voxels(path))
            price += lattice.prices(path[None]).sum()
        if paths and all(map(len, paths)) and price < self.ceiling:
            self._offer_along(paths)
        if self._constrained.one_piece:
            yield from self._as_one_piece(links)
        else:
            yield from shared_bounds(links, self.ceiling)

    def _as_one_piece(self, links: list[Separators]) -> Iterator[int]:
        """A mask loses the gain of each piece of the minimum that it misses, and joins all those that it meets.

        If it meets the main piece, it joins the others to that. If not, it joins each to some other, unless it meets
        only one.
        """
        pieces, count = ndi.label(self._mask)
        lattice = self._lattice(make_brush(1, self._spacing))
        excess = self._graph.network.excess[self._graph.layout.voxels].reshape(pieces.shape)
        gains = np.zeros(count + 2)  # with spare ones of no gain, in case there are fewer than two
        gains[1:-1] = ndi.sum_labels(excess, pieces, np.arange(1, count + 1))
        gains[pieces[self._constrained.energy.hard == OBJECT]] = math.inf
        main, *strays = np.argsort(-gains, kind="stable")[: 1 + np.clip(STRAYS_TIMES_VOXELS // pieces.size, *STRAYS)]
        pieces = np.pad(pieces, 1).ravel()
        places = ndi.value_indices(pieces, ignore_value=0)
        notable = NOTABLE * self.ceiling
        lean = 1 - 1 / (1 + max(1, int(np.count_nonzero(gains[strays] >= notable))))

        def bounds(to_any: bool, ceiling: int) -> Iterator[int]:
            rings = []
            for stray in filter(places.__contains__, strays):
                targets = np.flatnonzero((pieces > 0) & (pieces != stray)) if to_any else places[main][0]
                rings.append((yield from around(lattice, places[stray][0], targets, gains[stray], notable, lean)))
            yield from shared_bounds(links + rings, ceiling)

        if gains[main] >= self.ceiling:
            yield from bounds(False, self.ceiling)
            return
        lost, spared, with_main, without = int(gains[main]), int(gains[strays[0]]), 0, 0
        cases = bounds(False, self.ceiling), bounds(True, self.ceiling - lost + spared)
        for first, second in itertools.zip_longest(*cases, fillvalue=0):
            with_main, without = max(with_main, first), max(without, second - spared)
            yield min(with_main, lost + without)

    def _covered(self, brush: Array) -> Array:
        key = brush.tobytes()
        if key not in self._covers:
            self._covers[key] = room_for(brush, self._mask)
        return self._covers[key]

    def _lattice(self, brush: Array) -> BrushLattice:
        key = brush.tobytes()
        if key not in self._lattices:
            self._lattices[key] = BrushLattice(self._graph, brush, room_for(brush, self._is_open), self._covered(brush))
        return self._lattices[key]

    @cached_property
    def _joiner(self) -> Joiner:
        """With a graph of its own, since prices rest on the flow in the first."""
        return Joiner(self._constrained.energy, self._spacing, Cutter(), Monitor(), 0)

    def _offer_along(self, paths: list[Array]) -> None:
        """The best mask that holds a path for each link."""
        state = self._joiner.unconstrained
        for link, path in zip(self._links, paths, strict=True):
            lattice = self._lattice(link.brush)
            if not lattice.passable[lattice.places(path)].all():
                return
            state = self._joiner.pin(state, path, link.brush)
        self.offer = state.mask
