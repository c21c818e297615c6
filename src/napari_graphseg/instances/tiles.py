"""A large image as tiles that are searched apart, and the rule that makes one labelling of what they find.

Each tile sees a halo round its core, and offers the objects that reach its core. Neighbours see an object on their
seam slightly differently, so both offer it. The offers have one order, and an offer is kept unless it conflicts with
an earlier one that is kept. That depends only on the offers nearby, so tiles can be settled apart and in any order.
An object too long for any tile to see whole is joined from the pieces that agree.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from ..grid import Array, Region, corners, extent, region_around, within
from ..terms.volume import Volume
from .features import Contrast, zoom_for
from .kind import contrast_of

if TYPE_CHECKING:
    from .finder import Instance

Tile: TypeAlias = tuple[int, ...]  # its place along each axis
Key: TypeAlias = tuple[int, ...]  # an offer's tile, and then its number there

SCOPE = "among the objects that the tiles propose, for their estimated probabilities"
CORE_CELLS, HALO_CELLS = {2: 1280, 3: 144}, {2: 64, 3: 24}  # of the network's grid; a halo is 5 or 3.4 radii
CORE_VOXELS = {2: 4096, 3: 256}  # along a side at most, since large objects have many voxels a cell
PART_SIDE, PARTS_TRIED = {2: 2048, 3: 256}, 12
CONFLICT_SHARE = 0.3  # of the smaller of two offers. A lesser overlap is a difference about their common border.


@dataclass(frozen=True)
class Tiling:
    """Cores with these `sides` cover `shape`, and each is seen with this `halo`. All are in voxels."""

    shape: tuple[int, ...]
    sides: tuple[int, ...]
    halo: tuple[int, ...]

    @classmethod
    def of(cls, volume: Volume, radius: float) -> "Tiling":
        """For objects of this radius. An axis that fits one tile's view is not divided."""
        zoom, shape = zoom_for(radius, volume.spacing), np.array(volume.shape)
        halo = np.ceil(HALO_CELLS[volume.ndim] / zoom)
        longest = np.maximum(np.minimum(CORE_CELLS[volume.ndim] / zoom, CORE_VOXELS[volume.ndim]), 2 * halo)
        sides = np.ceil(shape / np.where(shape <= longest + 2 * halo, 1, np.ceil(shape / longest)))
        return cls(volume.shape, tuple(sides.astype(int).tolist()), tuple(halo.astype(int).tolist()))

    def __len__(self) -> int:
        return math.prod(self._counts)

    def __iter__(self) -> Iterator[Tile]:
        return itertools.product(*map(range, self._counts))

    def core(self, tile: Tile) -> Region:
        start = np.multiply(tile, self.sides)
        return region_around(start, start + self.sides, 0, self.shape)

    def view(self, tile: Tile) -> Region:
        return region_around(*corners(self.core(tile)), self.halo, self.shape)

    def seeing(self, region: Region) -> Iterator[Tile]:
        """The tiles whose view holds any of the region."""
        axes = zip(region, self.sides, self.halo, self._counts, strict=True)
        spans = (
            range(max(0, (span.start - halo) // side), min(count, (span.stop - 1 + halo) // side + 1))
            for span, side, halo, count in axes
        )
        return itertools.product(*spans)

    @cached_property
    def _counts(self) -> list[int]:
        return [math.ceil(size / side) for size, side in zip(self.shape, self.sides, strict=True)]


@dataclass(frozen=True, eq=False)
class Offer:
    """An object as one tile sees it.

    Attributes:
        is_cut: whether it may go on beyond the tile's view.
        is_spare: whether it lies wholly in the halo, and is offered only in case the next tile's offer is dropped.
    """

    key: Key
    found: "Instance"
    cost: int
    is_cut: bool = False
    is_spare: bool = False

    @cached_property
    def voxels(self) -> int:
        return int(np.count_nonzero(self.found.mask))

    @property
    def rank(self) -> tuple[bool, bool, int, Key]:
        """Whole objects by their cost, then cut ones by their size, then spares."""
        return self.is_spare, self.is_cut, -self.voxels if self.is_cut else self.cost, self.key

    def voxels_in(self, region: Region) -> int:
        return int(np.count_nonzero(self.found.mask[within(region, self.found.region)]))


class Settled(NamedTuple):
    """What is kept of one tile's offers.

    Attributes:
        pieces: they overlap no other piece of any tile.
        links: pairs of offers that are one object.
        bound: its sum over all tiles is a lower bound on the cost of any offers that do not conflict.
    """

    pieces: list[Offer]
    links: list[tuple[Key, Key]]
    bound: int


def busiest_part(volume: Volume) -> Volume:
    """Of a few parts that are not blank, that which varies most. A fixed sample may miss a slide's tissue."""
    tiling = Tiling(volume.shape, (PART_SIDE[volume.ndim],) * volume.ndim, (0,) * volume.ndim)
    parts = (volume.read(tiling.core(tile)) for tile in np.random.default_rng(0).permutation([*tiling]).tolist())
    varied = itertools.islice((values for values in parts if not is_blank(values)), PARTS_TRIED)

    def variety(values: Array) -> float:
        rows = np.nan_to_num(values.reshape(len(values), -1)[:, ::61].astype(float), posinf=0, neginf=0)
        return float(rows.std(axis=1).sum() * math.sqrt(values.size))

    best = max(varied, key=variety, default=None)
    return volume if best is None else Volume(best, volume.spacing * volume.finest, 0)


def contrast_for(volume: Volume) -> Contrast:
    """That of the whole image or, if all that was sampled of it is blank, of its busiest part."""
    contrast = contrast_of(volume)
    return contrast_of(busiest_part(volume)) if (contrast.unit == 1).all() else contrast


def is_blank(values: Array) -> bool:
    """Whether each channel of (channels, ...) has one value, as where a slide was never scanned."""
    return all(channel.min() == channel.max() for channel in values)


def offers_from(tiling: Tiling, tile: Tile, objects: Iterable[tuple["Instance", int]]) -> list[Offer]:
    """Those of the objects in a tile's view, each with its cost, that the tile answers for. The likeliest are first."""
    core, view = tiling.core(tile), tiling.view(tile)
    (low, high), rim = corners(view), np.ceil(np.divide(tiling.halo, 16))
    low, high = np.where(low > 0, low + rim, 0), np.where(high < tiling.shape, high - rim, high)
    offers, is_owned = [], np.zeros(extent(view), bool)
    for number, (found, cost) in enumerate(sorted(objects, key=lambda pair: -pair[0].probability)):
        start, stop = corners(found.region)
        is_cut, is_spare = bool((start < low).any() or (stop > high).any()), True
        if found.mask[within(core, found.region)].any():
            is_owned[within(found.region, view)] |= found.mask
            is_spare = False
        offers.append(Offer((*tile, number), found, cost, is_cut, is_spare))

    def is_needed(spare: Offer) -> bool:
        """The next tile may have merged it with an object of this core, and lose that offer."""
        near = region_around(*corners(spare.found.region), 1, tiling.shape)
        return not spare.is_cut and bool(is_owned[within(near, view)].any())

    return [offer for offer in offers if not offer.is_spare or is_needed(offer)]


class Seams:
    """Settles tiles. `offers_of` is asked once for each tile that matters, which is seldom more than the neighbours."""

    def __init__(self, tiling: Tiling, offers_of: Callable[[Tile], Sequence[Offer]]) -> None:
        self._tiling, self._offers_of = tiling, functools.cache(offers_of)
        self._boxes: dict[Tile, Array] = {}
        self._overlaps: dict[Key, dict[Offer, int]] = {}
        self._winners: dict[Key, Offer | None] = {}

    def settle(self, tile: Tile) -> Settled:
        pieces, links, bound = [], [], 0
        for offer in filter(self._is_kept, self._offers_of(tile)):
            region, mask, rivals = offer.found.region, offer.found.mask.copy(), self._rivals(offer)
            for other in (other for other in rivals if other.rank < offer.rank and self._is_kept(other)):
                mask[within(other.found.region, region)] &= ~other.found.mask[within(region, other.found.region)]
                if self._are_joined(offer, other):
                    links.append((other.key, offer.key))
            if mask.any():
                pieces.append(replace(offer, found=offer.found._replace(mask=mask)))
            # Each dropped offer has one winner, and could only be taken in its place.
            bound += min(offer.cost, self._least_cost([other for other in rivals if self._winner(other) is offer]))
        return Settled(pieces, links, bound)

    def are_compatible(self, offers: Iterable[Offer]) -> bool:
        """Whether none conflicts with another."""
        given = {offer.key for offer in offers}
        whole = (offer for tile in {key[:-1] for key in given} for offer in self._offers_of(tile) if offer.key in given)
        return not any(
            other.key in given and self._conflict(one, other) for one in whole for other in self._rivals(one)
        )

    def _is_kept(self, offer: Offer) -> bool:
        return self._winner(offer) is None

    def _winner(self, offer: Offer) -> Offer | None:
        """The first offer that is kept and conflicts with this one, if it comes earlier."""
        if offer.key not in self._winners:
            earlier = (other for other in self._rivals(offer) if other.rank < offer.rank)
            winners = (other for other in earlier if self._conflict(offer, other) and self._is_kept(other))
            self._winners[offer.key] = next(winners, None)
        return self._winners[offer.key]

    def _conflict(self, one: Offer, other: Offer) -> bool:
        overlap, later = self._rivals(one).get(other, 0), max(one, other, key=lambda offer: offer.rank)
        if later.is_cut:  # Most of it may lie where the other's tile cannot see.
            return 2 * overlap > later.voxels and not self._are_joined(one, other)
        return overlap > CONFLICT_SHARE * min(one.voxels, other.voxels)

    def _are_joined(self, one: Offer, other: Offer) -> bool:
        """Both are cut, and their IoU is above a half where both tiles see them."""
        if not (one.is_cut and other.is_cut):
            return False
        seen = one.voxels_in(self._tiling.view(other.key[:-1])) + other.voxels_in(self._tiling.view(one.key[:-1]))
        return 3 * self._rivals(one)[other] > seen

    def _least_cost(self, offers: Sequence[Offer]) -> int:
        """A lower bound: of offers that all conflict with each other, only one can be taken."""
        cliques: list[list[Offer]] = []
        for offer in sorted(offers, key=lambda offer: offer.cost):
            home = next((own for own in cliques if all(self._conflict(offer, other) for other in own)), None)
            if home is None:
                cliques.append([offer])
            else:
                home.append(offer)
        return sum(min(0, clique[0].cost) for clique in cliques)

    def _rivals(self, offer: Offer) -> dict[Offer, int]:
        """Other tiles' offers that share voxels with it, by rank, and how many each shares."""
        if offer.key not in self._overlaps:
            region, shared = offer.found.region, {}
            others = (tile for tile in self._tiling.seeing(region) if tile != offer.key[:-1])
            for other in (other for tile in others for other in self._meeting(tile, region)):
                theirs = other.found.mask[within(region, other.found.region)]
                if count := int(np.count_nonzero(offer.found.mask[within(other.found.region, region)] & theirs)):
                    shared[other] = count
            self._overlaps[offer.key] = dict(sorted(shared.items(), key=lambda item: item[0].rank))
        return self._overlaps[offer.key]

    def _meeting(self, tile: Tile, region: Region) -> list[Offer]:
        offers, (start, stop) = self._offers_of(tile), corners(region)
        if tile not in self._boxes:
            self._boxes[tile] = np.reshape([corners(offer.found.region) for offer in offers], (-1, 2, len(tile)))
        boxes = self._boxes[tile]
        meets = ((boxes[:, 0] < stop) & (boxes[:, 1] > start)).all(axis=1)
        return [offers[place] for place in np.flatnonzero(meets).tolist()]


class Numbering:
    """Gives the pieces their object's id, counting up from `first` in the order in which it is asked.

    Attributes:
        joined: by id, the pieces so far of each object that has links.
    """

    def __init__(self, links: Iterable[tuple[Key, Key]], first: int = 1) -> None:
        self.next_id, self.joined = first, dict[int, list[Key]]()
        self._objects, self._ids = DisjointSet(), dict[Key, int]()
        for one, other in links:
            self._objects.add(one)
            self._objects.add(other)
            self._objects.merge(one, other)

    def id_of(self, key: Key) -> int:
        """Ask once for each piece."""
        id = self.next_id
        if key in self._objects:
            id = self._ids.setdefault(self._objects[key], id)
            self.joined.setdefault(id, []).append(key)
        self.next_id = max(self.next_id, id + 1)
        return id
