"""Where given labels and the network's candidates disagree, and what would mend that."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage as ndi
from scipy import sparse

from ..grid import Array, Region, corners, edge_ends, enclosing, extent, neighbour_offsets, region_around, within
from . import features
from .candidates import MergeForest
from .finder import found_in
from .kind import Kind
from .necks import parts_of
from .search import RatedForest

MERGE, SPLIT, MISS, SPURIOUS = ERRORS = "merge", "split", "miss", "spurious"
LEAST_SCORE = 0.1
SOLID = 0.4  # the probability of object from which a cell counts as part of a candidate
MOSTLY = 0.65  # the share of one thing that lies in another, if it is a part of that
LEAST_PART = 0.1  # of the whole
LEAST_CHANCE = 0.08  # what the network's doubt leaves of any mend, so that shape and size can speak for it
NECK, NECK_WEIGHT = 0.85, 3.0  # the `_breadth` that speaks neither for one object nor for two; log odds for each unit
UNSEEN_DICE, BEST_DICE = 0.4, 0.95  # of an object where the network sees none; and no two people agree better


class Suspicion(NamedTuple):
    """A likely error in a label image, and its mend: the objects `ids` make way for the objects of `parts`.

    Attributes:
        error: "merge" (several objects have one label), "split" (one has several), "miss" or "spurious".
        score: from 0 to 1, and higher the likelier the error is. It orders suspicions, and is no probability.
        ids: the labels at fault, the largest object first. A miss has none.
        parts: over `region`, the mended objects numbered from 1, the largest first. All 0 for a spurious object.
    """

    error: str
    score: float
    ids: tuple[int, ...]
    region: Region
    parts: Array


class Comparison:
    """Labels against the candidates of one search. Regions are relative to the search's, and labels are 1, 2, 3...

    Args:
        labels: over the search's region. Negative ones are objects of another kind.
    """

    def __init__(self, found: RatedForest, labels: Array, kind: Kind, spacing: Array) -> None:
        forest, self._nodes = found.forest, found.forest.candidates
        self._found = RatedForest(within(found.region, found.region), forest, found.probabilities, found.dice)
        self._labels, self._kind, self._spacing = labels, kind, spacing
        self._boxes: list[Region] = ndi.find_objects(labels.clip(0))
        self._chances, count = found.probabilities[self._nodes], len(self._boxes) + 1
        self._voxels = np.bincount(labels[labels > 0], minlength=count)
        cells = features.labels_on(labels, forest.basins.shape)
        cells = np.where(cells < 0, count, cells)
        self._cells = cells
        self._sizes = np.bincount(cells.ravel(), minlength=count + 1).clip(1)
        self._inside = np.bincount(cells.ravel(), forest.inside.ravel(), count + 1) / self._sizes
        self._basins = _basins_of_nodes(forest)[self._nodes]
        is_solid = (forest.inside >= SOLID) & (forest.basins >= 0)
        pairs = np.ones(np.count_nonzero(is_solid)), (forest.basins[is_solid], cells[is_solid])
        self._by_node = self._basins @ sparse.csr_array(pairs, (self._basins.shape[1], count + 1))
        self._by_label, self._node_sizes = self._by_node.T.tocsr(), self._by_node.sum(axis=1).clip(1)

    def agreement(self, label: int) -> float:
        """The object's Dice with the candidate that is most like it."""
        return float(self._matches(label)[2].max(initial=0))

    def outline_dice(self, label: int) -> float:
        """The object's expected Dice if it is one whole object. The network is excused the errors that it expects."""
        rows, _, dice = self._matches(label)
        if not len(rows):
            return UNSEEN_DICE
        doubt = 1 - self._found.dice[self._nodes[rows[dice.argmax()]]]
        return float(np.clip(dice.max() + (BEST_DICE - dice.max()) * min(1.5 * doubt, 0.6), UNSEEN_DICE, BEST_DICE))

    def suspicions(self) -> Iterator[Suspicion]:
        """They may concern the same objects."""
        for label in range(1, len(self._boxes) + 1):
            yield from self._merge(label)
            yield from self._necked(label)
            yield from self._spurious(label)
        for row in np.flatnonzero(self._chances >= LEAST_SCORE / 2).tolist():
            yield from self._split(row)
            yield from self._miss(row)
        for ids, unwalled in self._contacts():
            yield self._joined(ids, 0.5 * unwalled)

    def _merge(self, label: int) -> Iterator[Suspicion]:
        """Candidates that share out the object, and are likelier than any that holds them both."""
        rows, shared, _ = self._matches(label)
        shares = shared / shared.max(initial=1).clip(self._sizes[label] * self._inside[label])
        is_part = (shared >= MOSTLY * self._node_sizes[rows]) & (shares >= LEAST_PART) & (shares <= 1 - LEAST_PART)
        if np.count_nonzero(is_part) < 2:
            return
        chosen, used = [], set[int]()
        for row in sorted(rows[is_part], key=lambda row: -self._chances[row]):
            if used.isdisjoint(own := _row(self._basins, row)[0].tolist()):
                chosen.append(row)
                used.update(own)
        if len(chosen) < 2:
            return
        two = {int(_row(self._basins, row)[0][0]) for row in chosen[:2]}
        whole = max((self._chances[row] for row in rows if two <= set(_row(self._basins, row)[0].tolist())), default=0)
        chance = math.sqrt(self._chances[chosen[0]] * self._chances[chosen[1]]) * (1 - whole)
        chosen = [row for row in chosen if self._chances[row] >= self._chances[chosen[1]] / 2]
        region = self._boxes[label - 1]
        mask, cores = self._labels[region] == label, np.zeros(extent(region), np.int32)
        for number, row in enumerate(chosen, 1):
            place, drawn = self._found.draw(self._nodes[row])
            cores[within(place, region)][drawn[within(region, place)]] = number
        if (parts := self._shared_out(mask, cores * mask)).max() > 1:
            yield Suspicion(MERGE, _weighed(chance, -self._oneness(parts)), (label,), region, parts)

    def _necked(self, label: int) -> Iterator[Suspicion]:
        """A large object with a neck, or in pieces, where the network may see no wall."""
        if self._voxels[label] * self._spacing.prod() > self._kind.volume:
            region = self._boxes[label - 1]
            cores = parts_of(mask := self._labels[region] == label, self._spacing.tolist())
            is_large = np.bincount(cores.ravel()) >= LEAST_PART * self._voxels[label]
            if (parts := self._shared_out(mask, cores * is_large[cores])).max() > 1:
                yield Suspicion(MERGE, _weighed(0, -self._oneness(parts)), (label,), region, parts)

    def _split(self, row: int) -> Iterator[Suspicion]:
        """A candidate that several objects share out, and that is likelier than any which is just one of them."""
        labels, shared = _row(self._by_node, row)
        is_piece = (labels > 0) & (labels <= len(self._boxes)) & (shared >= LEAST_PART / 2 * self._node_sizes[row])
        is_piece &= shared >= MOSTLY * self._sizes[labels] * np.maximum(self._inside[labels], 0.5)
        if np.count_nonzero(is_piece) < 2 or shared[is_piece].sum() < MOSTLY * self._node_sizes[row]:
            return
        ids = sorted(labels[is_piece].tolist(), key=lambda label: -self._voxels[label])
        yield self._joined(ids, self._chances[row])

    def _contacts(self) -> Iterator[tuple[list[int], float]]:
        """Each two objects that touch, and the share of their border that runs through a basin and so along no wall."""
        cells, basins, keys, unwalled = self._cells, self._found.forest.basins, [], []
        for offset in neighbour_offsets(cells.ndim, 1):
            here, there = edge_ends(offset, cells.shape)
            low, high = np.minimum(cells[here], cells[there]), np.maximum(cells[here], cells[there])
            is_border = (low > 0) & (low < high) & (high <= len(self._boxes))
            keys.append(low[is_border].astype(np.int64) * len(self._sizes) + high[is_border])
            unwalled.append(((basins[here] == basins[there]) & (basins[here] >= 0))[is_border])
        pairs, numbers, faces = np.unique(np.concatenate(keys), return_inverse=True, return_counts=True)
        for pair, share in zip(pairs.tolist(), np.bincount(numbers, np.concatenate(unwalled)) / faces, strict=True):
            if share > 0:
                yield sorted(divmod(pair, len(self._sizes)), key=lambda label: -self._voxels[label]), share

    def _joined(self, ids: list[int], chance: float) -> Suspicion:
        region = region_around(*corners(enclosing(self._boxes[id - 1] for id in ids)), 1, self._labels.shape)
        near, cube = self._labels[region], np.ones((3,) * len(region))
        # Many programs leave a line of background between the pieces.
        seam = sum(ndi.binary_dilation(near == id, cube).astype(int) for id in ids) > 1
        mask = np.isin(near, ids)
        mask |= seam & (near == 0) & ndi.binary_closing(mask, cube)
        parts = self._shared_out(mask, np.select([near == id for id in ids], range(1, len(ids) + 1)))
        score = _weighed(chance * (1 - self._support_alone(*ids[:2])), self._oneness(parts))
        return Suspicion(SPLIT, score, tuple(ids), region, mask.astype(np.int32))

    def _miss(self, row: int) -> Iterator[Suspicion]:
        labels, shared = _row(self._by_node, row)
        free = shared[labels == 0].sum() / self._node_sizes[row]
        if free >= MOSTLY and (own := found_in(self._found, self._nodes[row], self._labels)):
            score = _weighed(float(own.probability * free), self._usual(np.count_nonzero(own.mask)))
            yield Suspicion(MISS, score, (), own.region, own.mask.astype(np.int32))

    def _spurious(self, label: int) -> Iterator[Suspicion]:
        if self._inside[label] < SOLID / 2 and self._sizes[label] > 1:
            region, score = self._boxes[label - 1], (1 - 2 * self._inside[label] / SOLID) ** 2
            yield Suspicion(SPURIOUS, 0.7 * float(score), (label,), region, np.zeros(extent(region), np.int32))

    def _matches(self, label: int) -> tuple[Array, Array, Array]:
        """The candidates that touch the object, the cells that each shares with it, and their Dice."""
        rows, shared = _row(self._by_label, label)
        return rows, shared, 2 * shared / (self._sizes[label] + self._node_sizes[rows])

    def _support_alone(self, *labels: int) -> float:
        """The mean probability of the likeliest candidate that is each object, and holds little of the others."""
        best = []
        for label in labels:
            rows, shared, dice = self._matches(label)
            best.append(self._chances[rows[(dice >= MOSTLY) & (shared >= 0.8 * self._node_sizes[rows])]].max(initial=0))
        return float(np.mean(best))

    def _shared_out(self, mask: Array, cores: Array) -> Array:
        """Each voxel of the mask goes to the nearest of the cores, which lie in it. The largest part is 1."""
        if not (cores[mask].all() or not cores.any()):
            cores = cores[tuple(ndi.distance_transform_edt(cores == 0, self._spacing, False, True))] * mask
        order = np.argsort(-np.bincount(cores.ravel())[1:], kind="stable")
        parts: Array = np.append(0, np.argsort(order) + 1).astype(np.int32)[cores]
        return parts

    def _oneness(self, parts: Array) -> float:
        """The log odds, by size and shape alone, that the parts are one object."""
        sizes = np.bincount(parts.ravel())[1:]
        neck = NECK_WEIGHT * (min(_breadth(parts, self._spacing), 1.4) - NECK)
        return neck + self._usual(sizes.sum()) - self._usual(sizes)

    def _usual(self, voxels: ArrayLike) -> float:
        """How usual objects of these sizes are on average: 0 at best. The tails are heavy, as sizes' are."""
        deviations = np.log(np.multiply(voxels, self._spacing.prod()) / self._kind.volume) / self._kind.spread
        return float(-2 * np.log1p(deviations**2 / 3).mean())


def _weighed(score: float, log_odds: float) -> float:
    score = max(score, LEAST_CHANCE)
    odds = score * math.exp(log_odds)
    return float(odds / (odds + 1 - score))


def _row(matrix: sparse.csr_array, row: int) -> tuple[Array, Array]:
    """The columns that are not empty, and their values."""
    own = slice(matrix.indptr[row], matrix.indptr[row + 1])
    return matrix.indices[own], matrix.data[own]


def _basins_of_nodes(forest: MergeForest) -> sparse.csr_array:
    """(nodes, basins), with 1 where the node holds the basin."""
    own: list[list[int]] = []
    for node, (first, second) in enumerate(forest.children.tolist()):
        own.append([node] if first < 0 else own[first] + own[second])
    columns, starts = np.fromiter(itertools.chain(*own), int), np.cumsum([0, *map(len, own)])
    return sparse.csr_array((np.ones(len(columns)), columns, starts), (len(own), len(own)))


def _breadth(parts: Array, spacing: Array) -> float:
    """The border of part 2 with the others, over the section of a ball of its size. Half a disc has 1.4."""
    areas, ndim = [], parts.ndim
    for offset in neighbour_offsets(ndim, 1):
        here, there = (parts[ends] for ends in edge_ends(offset, parts.shape))
        faces = np.count_nonzero(((here == 2) != (there == 2)) & (here > 0) & (there > 0))
        areas.append(faces * spacing.prod() / np.dot(offset, spacing))
    radius = (np.count_nonzero(parts == 2) * spacing.prod() / features.BALL[ndim]) ** (1 / ndim)
    return float(np.linalg.norm(areas) / (2 * radius if ndim == 2 else np.pi * radius**2))
