"""All the proposals for one job, pruned, scored and ranked."""

import itertools
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

import numpy as np

from ...grid import Array, Region, corners, extent, region_around
from ...learned.features import MARGIN
from ..job import Job, refuse_above
from .features import Looks, looks_of
from .forest import Forest
from .proposal import Proposal
from .sources import Candidate, Cue, ProposalSource, boxed, candidates_in
from .window import Window

FIRST_REACH, GROWTH, MAX_WINDOWS = 12.0, 2.0, 8  # around a click, in finest voxels from the middle to a side
DUPLICATE = 0.9  # overlap, which is always the intersection over the union
BOXED = {Cue.BOX: {2: 5, 3: 3}, Cue.CLICK: {2: 12, 3: 6}, Cue.NOTHING: {2: 24, 3: 10}}  # how many, by the axes
SAME_BOX = 0.7  # overlap
FEATURES = len(Looks._fields) + 8
REDUNDANCY = 0.25  # how much of its overlap with a better proposal is taken off a score


class Pool:
    """A job without prompts has a box around the whole image, and `is_prompted` false.

    Attributes:
        candidates: none is tiny, and no two are nearly the same.
        overlaps: (n, n) between them.
        copies: how often each was found.
        features: (n, features): its `Looks`, how far the others agree with it, the cue and the number of axes.
        scores: the square of the overlap that each is expected to have with the object.
    """

    def __init__(self, job: Job, is_prompted: bool = True) -> None:
        self._cue = cue = Cue.NOTHING if not is_prompted else Cue.BOX if job.marks.rois else Cue.CLICK
        self._ndim = job.volume.ndim
        regions = windows_for(job)
        found: list[Candidate] = []
        self._looks: dict[Proposal, Looks] = {}
        for number, region in enumerate(regions):
            job.monitor.report("Proposing objects", 0.7 * number / len(regions))
            found += candidates_in(Window(job, region), cue)
        job.monitor.report("Proposing objects", 0.7)
        pruned = [found[index] for index in _pruned(found, _overlaps(found))[0]]
        self._found = found
        self.add(itertools.chain(*map(boxed, self._worth_boxing(pruned, cue, BOXED[cue][self._ndim]))))

    def add(self, candidates: Iterable[Candidate]) -> None:
        """Take in more candidates, on the same windows, and prune and score all afresh."""
        found = self._found = [*self._found, *candidates]
        overlaps = _overlaps(found)
        kept, self.copies = _pruned(found, overlaps)
        self.candidates = [found[index] for index in kept]
        self.overlaps = overlaps[np.ix_(kept, kept)]
        np.fill_diagonal(overlaps, 0)
        sources = np.array([candidate.source for candidate in found])
        agreement = [
            overlaps[kept][:, chosen]
            for chosen in (
                sources == ProposalSource.CUT,
                sources == ProposalSource.BOXED,
                np.isin(sources, [ProposalSource.NETWORK, ProposalSource.SWAYED]),
            )
        ]
        self.features = np.column_stack(
            [
                np.reshape([self._looks_of(candidate) for candidate in self.candidates], (-1, len(Looks._fields))),
                *(among.max(axis=1, initial=0) for among in agreement),
                *((among**4).sum(axis=1) / max(1, among.shape[1]) for among in agreement),
                np.tile([self._cue, self._ndim], (len(kept), 1)),
            ]
        ).astype(np.float32)
        self.scores = _ranker()(self.features)

    def ranked(self, most_overlap: float, taken: Array | None = None) -> Iterator[int]:
        """The best first, but later for overlapping an earlier one, and never for doing so by more than the most.

        `taken` is each candidate's overlap with what comes before them all.
        """
        nearest = np.zeros(len(self.candidates)) if taken is None else taken
        while (nearest <= most_overlap).any():
            best = int(np.where(nearest <= most_overlap, self.scores - REDUNDANCY * nearest, -np.inf).argmax())
            yield best
            nearest = np.maximum(nearest, self.overlaps[best])

    def overlaps_with(self, mask: Array, region: Region) -> Array:
        """Of each candidate with a mask of the voxels in `region`."""
        sampled = {window: window.sample(mask, region) for window in {c.window for c in self.candidates}}
        shared = np.array(
            [np.count_nonzero(c.cells & sampled[c.window]) * c.window.cell_voxels for c in self.candidates]
        )
        overlaps: Array = shared / (_voxels(self.candidates) + np.count_nonzero(mask) - shared)
        return overlaps

    def _looks_of(self, candidate: Candidate) -> Looks:
        if candidate.proposal not in self._looks:
            candidate.window.job.monitor.check()
            self._looks[candidate.proposal] = looks_of(candidate)
        return self._looks[candidate.proposal]

    def _worth_boxing(self, candidates: list[Candidate], cue: Cue, count: int) -> list[Candidate]:
        """The most promising of those whose boxes differ."""
        chosen: list[Candidate] = []
        boxes: list[Array] = []
        for candidate in sorted(candidates, key=lambda candidate: -_promise(self._looks_of(candidate), cue)):
            box = np.array(corners(candidate.proposal.bounds()))
            if all(_box_overlap(box, other) < SAME_BOX for other in boxes):
                chosen.append(candidate)
                boxes.append(box)
            if len(chosen) == count:
                break
        return chosen


def windows_for(job: Job) -> list[Region]:
    """The box with a margin or, around clicks, cubes of space that double in size. Each holds the one before."""
    bounds, volume = job.marks.bounds, job.volume
    (start, stop), size = corners(bounds), np.array(extent(bounds))
    if job.marks.rois:
        regions = [region_around(start, stop, MARGIN[volume.ndim] * size, volume.shape)]
    else:
        reaches = max(FIRST_REACH, 0.6 * (size * volume.spacing).max()) * GROWTH ** np.arange(MAX_WINDOWS)
        middle = (start + stop) / 2
        regions = [region_around(middle, middle, reach / volume.spacing + 1, volume.shape) for reach in reaches]
    refuse_above(job.settings.max_megavoxels, regions[0], "mark a smaller region, as proposals need all of it at once")
    return [region for region, _ in itertools.groupby(regions) if job.fits(region)]


@cache
def _ranker() -> Forest:
    """The forest that training/train_ranker.py fits on generated images."""
    with np.load(Path(__file__).with_name("ranker.npz")) as arrays:
        return Forest.checked(arrays, FEATURES)


def _promise(looks: Looks, cue: Cue) -> float:
    """A rough score, for before the others' agreement is known."""
    stands_out = looks.colour_near + 0.5 * looks.colour_far + 0.3 * min(looks.edge, 3)
    fills = 5 * looks.size + (looks.source == ProposalSource.NETWORK) if cue == Cue.BOX else 0
    return stands_out + fills + 0.5 * (looks.confidence + looks.ellipse_fill) - 2 * looks.walled - looks.rim_share


def _box_overlap(first: Array, second: Array) -> float:
    shared = (np.minimum(first[1], second[1]) - np.maximum(first[0], second[0])).clip(0).prod()
    return float(shared / (np.diff(first, axis=0).prod() + np.diff(second, axis=0).prod() - shared))


def _voxels(candidates: list[Candidate]) -> Array:
    return np.array([np.count_nonzero(c.cells) * c.window.cell_voxels for c in candidates])


def _overlaps(candidates: list[Candidate]) -> Array:
    """Each pair is compared on the finer of its two windows, which lies within the other."""
    shared = np.zeros((len(candidates),) * 2)
    members: dict[Window, list[int]] = {}
    for index, candidate in enumerate(candidates):
        members.setdefault(candidate.window, []).append(index)
    for fine, coarse in itertools.combinations_with_replacement(members, 2):
        own, others = (np.array([candidates[i].cells.ravel() for i in members[w]], np.float32) for w in (fine, coarse))
        # Sums of zeros and ones are exact in any order.
        block = own @ others[:, _nearest(coarse, fine)].T * fine.cell_voxels
        shared[np.ix_(members[fine], members[coarse])], shared[np.ix_(members[coarse], members[fine])] = block, block.T
    voxels = _voxels(candidates)
    overlaps: Array = np.minimum(shared / (voxels[:, None] + voxels - shared), 1)
    return overlaps


def _nearest(coarse: Window, fine: Window) -> Array:
    """For each cell of the fine window, the flat index of the coarse cell that holds its middle."""
    ends = zip(fine.region, fine.grid, coarse.region, coarse.grid, strict=True)
    axes = [
        ((f.start - c.start + (np.arange(n) + 0.5) * (f.stop - f.start) / n) * m / (c.stop - c.start)).astype(int)
        for f, n, c, m in ends
    ]
    return np.ravel(np.ravel_multi_index(np.ix_(*axes), coarse.grid))


def _pruned(candidates: list[Candidate], overlaps: Array) -> tuple[list[int], Array]:
    """One of each set of duplicates, from the source with the finest boundary; and how many each stands for."""
    preference = ProposalSource.NETWORK, ProposalSource.BOXED, ProposalSource.SWAYED, ProposalSource.CUT
    is_left, kept, copies = np.ones(len(candidates), bool), [], []
    for index in sorted(range(len(candidates)), key=lambda index: preference.index(candidates[index].source)):
        if is_left[index]:
            is_copy = is_left & (overlaps[index] > DUPLICATE)
            kept.append(index)
            copies.append(np.count_nonzero(is_copy))
            is_left &= ~is_copy
    return kept, np.array(copies)
