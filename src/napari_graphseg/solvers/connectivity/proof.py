"""Tightening the bound of a mask whose links were joined."""

import itertools
from collections.abc import Iterator

import numpy as np
from scipy import ndimage as ndi

from ...energy import BACKGROUND, Energy
from ...grid import Array, face_connected
from ...monitor import Monitor
from ..cut import Cutter
from ..prover import Advance
from .bound import LinkBound
from .joiner import Joiner, State
from .link import Link, room_for

STEPS_BETWEEN_OFFERS = 50


class Joined:
    """The links that were joined under one energy, with what each of them added to the mask and to the energy."""

    def __init__(self, energy: Energy, spacing: Array, unconstrained: State) -> None:
        self._energy, self._spacing, self.unconstrained = energy, spacing, unconstrained
        self.links: list[Link] = []
        self._costs: list[float] = []
        self._added_by = np.zeros(energy.hard.shape, np.int16)

    def add(self, joiner: Joiner, link: Link) -> None:
        before = joiner.state
        joiner.join(link)
        self.links.append(link)
        self._costs.append(joiner.state.value - before.value)
        self._added_by[joiner.state.mask & ~before.mask] = len(self.links)

    def advances(self) -> Iterator[Advance]:
        """Ever better bounds on the energy under all the links, and masks that might beat the one found."""
        costly = [index for index, cost in enumerate(self._costs) if cost > 0]
        if not costly:
            return
        cutter = Cutter()  # its own, since the segmenter's may be solving the next prompts by now
        joiner = Joiner(self._energy, self._spacing, cutter, Monitor(), 0)
        is_open, mask, floor = self._energy.hard != BACKGROUND, joiner.state.mask, joiner.state.value
        dearest = max(costly, key=self._costs.__getitem__)
        alone = LinkBound(cutter.graph, mask, is_open, self.links[dearest])
        ascents, parts = [alone.ascend(self._costs[dearest])], []
        if len(costly) > 1:
            nearest = ndi.distance_transform_cdt(self._added_by == 0, return_distances=False, return_indices=True)
            owner = self._added_by[tuple(nearest)]
            parts = [LinkBound(cutter.graph, mask, is_open, self.links[i], owner == i + 1) for i in costly]
            ascents += [part.ascend(self._costs[index]) for part, index in zip(parts, costly, strict=True)]
        for turn, _ in enumerate(itertools.zip_longest(*ascents), 1):
            offer = self._along(joiner, alone, dearest) if turn % STEPS_BETWEEN_OFFERS == 0 else None
            yield Advance(floor + max(alone.best, sum(part.best for part in parts)), offer)
        yield Advance(floor, self._along(joiner, alone, dearest))

    def _along(self, joiner: Joiner, bound: LinkBound, index: int) -> Array | None:
        """The best mask that holds the bound's own path."""
        voxels, brush = face_connected(bound.path)[0], self.links[index].brush
        if not room_for(brush, self._energy.hard != BACKGROUND)[tuple(voxels.T)].all():
            return None
        return joiner.pin(joiner.unconstrained, voxels, brush).mask
