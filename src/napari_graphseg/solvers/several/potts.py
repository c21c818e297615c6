"""Objects that compete for voxels: the sum of their own energies, over masks that do not overlap.

That is a Potts energy in which a boundary costs what the objects on its two sides make of it. Expansion moves (Boykov
et al., 2001) lower it. A price on each contested voxel, in place of the rule against overlap, bounds it from below.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from ...energy import BACKGROUND, OBJECT, Energy
from ...errors import Cancelled
from ...grid import Array, Region, corners, edge_ends, region_around, within
from ...monitor import Monitor
from ..cut import Cutter, Minimum

MAX_SWEEPS = 5
PATIENCE, LEAST_RATE = 8, 1e-3  # the ascent halves its rate after this many steps in vain, and ends below this one


@dataclass(eq=False)
class Claim:
    """One object. `alone` is its minimum if it had no rivals, and `mask` what it holds now."""

    label: int
    region: Region
    energy: Energy
    alone: Minimum
    mask: Array
    rivals: list["Claim"] = field(default_factory=list)

    def shared(self) -> Iterator[tuple["Claim", Region, Region]]:
        """Each rival, with the voxels that both might hold, as slices of this region and of the rival's."""
        for rival in self.rivals:
            yield rival, within(rival.region, self.region), within(self.region, rival.region)


def settle(claims: list[Claim], monitor: Monitor) -> list[Claim]:
    """Make the masks disjoint at a low energy. Returns the claims that were contested."""
    starts, stops = np.stack([corners(claim.region) for claim in claims], axis=1)
    for claim, start, stop in zip(claims, starts, stops, strict=True):
        near = np.flatnonzero(((starts < stop) & (stops > start)).all(axis=1))
        claim.rivals = [claims[index] for index in near if claims[index] is not claim]
    contested = [c for c in claims if any((c.mask[here] & r.mask[there]).any() for r, here, there in c.shared())]
    for claim in contested:
        for rival, here, there in claim.shared():
            is_lost = rival.mask[there] & (rival.energy.unary[there] <= claim.energy.unary[here])
            is_kept = claim.mask[here] & ~(is_lost & (claim.energy.hard[here] != OBJECT))
            claim.mask[here], rival.mask[there] = is_kept, rival.mask[there] & ~is_kept
    stale = set(contested)
    for claim in contested * MAX_SWEEPS:
        if claim in stale:
            for changed in _expand(claim, monitor):
                stale.update([changed, *changed.rivals])
            stale.remove(claim)
    return contested


def _expand(claim: Claim, monitor: Monitor) -> list[Claim]:
    """The best move in which this object takes any voxels and lets any of its own go. Returns the claims it changed."""
    unary, hard = claim.energy.unary.copy(), claim.energy.hard.copy()
    weights = {offset: array.copy() for offset, array in claim.energy.weights.items()}
    for rival, here, there in claim.shared():
        if not rival.mask[there].any():
            continue
        hard[here][rival.energy.hard[there] == OBJECT] = BACKGROUND
        near = region_around(*corners(there), 1, rival.mask.shape)
        held, saving, there = rival.mask[near], rival.energy.unary[near].copy(), within(there, near)
        is_takeable = np.zeros_like(held)
        is_takeable[there] = held[there]
        # Taking a voxel ends the rival's boundary beside it, and starts one beside what the rival must keep.
        ended = (~held).astype(np.int8) - (held & ~is_takeable)
        for offset, whole in rival.energy.weights.items():
            (tail, head), array = edge_ends(offset, held.shape), whole[near]
            inner = np.zeros_like(array)
            inner[tail] = array[tail] * (is_takeable[tail] & is_takeable[head])
            weights[offset][here] += inner[there]
            for end, other in ((tail, head), (head, tail)):
                saving[end] += array[tail] * ended[other]
        unary[here] -= (saving * is_takeable)[there]
    mask = Cutter().minimise(replace(claim.energy, unary=unary, weights=weights, hard=hard), monitor).mask
    moved = {} if np.array_equal(mask, claim.mask) else {claim: mask}
    for rival, here, there in claim.shared():
        if (rival.mask[there] & mask[here]).any():
            moved[rival] = rival.mask.copy()
            moved[rival][there] &= ~mask[here]
    # The move does not see the rivals' groups, so its gain is checked.
    if sum(c.energy.evaluate(new) - c.energy.evaluate(c.mask) for c, new in moved.items()) >= 0:
        return []
    for changed, new in moved.items():
        changed.mask = new
    return list(moved)


def ascend(claims: list[Claim], contested: list[Claim], monitor: Monitor) -> Iterator[float]:
    """Ever better bounds, by subgradient steps on the prices of the voxels that contested claims share.

    A cancel breaks into a cut, which goes on at the next call.
    """
    upper = sum(claim.energy.evaluate(claim.mask) for claim in claims)
    cutters, prices = {c: Cutter() for c in contested}, {c: np.zeros(c.mask.shape, np.float32) for c in contested}
    constant = sum(claim.alone.lower_bound for claim in claims if claim not in cutters)
    # A voxel's price is held by every claim that has it, and counted by the first.
    counts = {claim: np.ones(claim.mask.shape, bool) for claim in contested}
    for claim in contested:
        for rival, here, _ in claim.shared():
            if rival in counts and rival.label < claim.label:
                counts[claim][here] = False
    rate, stalled, best = 1.0, 0, -math.inf
    while contested and rate > LEAST_RATE and best < upper:
        value, masks, slopes = constant, {}, {}
        for claim in contested:
            price = np.rint(prices[claim]).astype(np.int32)
            energy = replace(claim.energy, unary=claim.energy.unary + price)
            while claim not in masks:
                try:
                    masks[claim], least = cutters[claim].minimise(energy, monitor)
                except Cancelled:
                    yield best
            value += least - int(price[counts[claim]].sum(dtype=np.int64))
        for claim in contested:
            excess = masks[claim] - np.float32(1)
            for rival, here, there in claim.shared():
                excess[here] += masks[rival][there] if rival in masks else 0
            slopes[claim] = np.where((excess > 0) | (prices[claim] > 0), excess, 0)
        stalled = 0 if value > best else stalled + 1
        best, rate, stalled = max(best, value), rate / (1 + stalled // PATIENCE), stalled % PATIENCE
        yield best
        norm = sum(float(np.square(slopes[claim][counts[claim]]).sum()) for claim in contested)
        if not norm:
            return
        for claim in contested:
            prices[claim] = np.maximum(prices[claim] + np.float32(rate * (upper - value) / norm) * slopes[claim], 0)
