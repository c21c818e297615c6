"""Each image's best proposals, in the light of the other images.

Images lend each other their best objects: what looks like one is proposed too, which finds objects that are too small
or too plain to be proposed for their own sake.
"""

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ...grid import Array
from ...native import in_parallel
from ...solvers.proposals.proposal import Proposal
from ...solvers.proposals.sources import Candidate, boxed
from ..group import Group
from .appearance import Histograms, WindowAppearance, overlap
from .features import Traits, pool_of, single_features, traits_of
from .matching import APART, Descriptors, describe
from .scorer import Scorer, default_scorer

SHORTLIST = 40
BATCH = 12  # images whose pools are held at once
MATCHED = 6  # other images in which each one's proposals are matched
LENT, BORROWED = 3, {2: 6, 3: 4}  # objects that an image lends, and that it takes up, by the number of axes
# For each round of lending: the share of the greatest log odds of an object's look, above which a cell is taken for it.
PEAK_SHARES = 0.25, 0.45
RANKER_SHARE = 0.2  # of a score under the shipped scorer. It favours what is prominent, where matches tell little.
KNOWN = 0.8  # the overlap above which a borrowed object is one that was borrowed before


class Shortlist(NamedTuple):
    """The best proposals first."""

    candidates: list[Candidate]
    traits: Traits
    scores: Array


def shortlists(group: Group, scorer: Scorer, on_image: Callable[[], None]) -> list[Shortlist]:
    """One an image. Proposals are matched in the prompted images if there are any, and else in the next few."""
    found: dict[int, Shortlist] = {}
    prompted, others = (np.flatnonzero(np.equal(group.is_prompted, wanted)).tolist() for wanted in (True, False))
    teaching, teachers = prompted[:: math.ceil(len(prompted) / MATCHED) or 1], []

    def propose(index: int) -> _Proposals:
        proposals = _Proposals(group, index, scorer)
        on_image()
        return proposals

    for indices in _batches(prompted):
        for index, image in zip(indices, in_parallel(propose, indices), strict=True):
            found[index] = image.shortlist()
            if index in teaching:
                teachers.append(image)
    for indices in _batches(others):
        images = in_parallel(propose, indices)
        if scorer.matched is not None and len(group) > 1:
            _compare(images, teachers)
        found.update(zip(indices, in_parallel(_Proposals.shortlist, images), strict=True))
        del images  # before the next are proposed
    return [found[index] for index in range(len(group))]


def shortlisted(scores: Array) -> Array:
    return np.argsort(-scores, kind="stable")[:SHORTLIST]


def following(count: int, index: int) -> list[int]:
    """The images of a batch in which this one's proposals are matched."""
    return [(index + step) % count for step in range(1, min(count, MATCHED + 1))]


def _batches(indices: list[int]) -> Iterator[list[int]]:
    """Of about equal size, so that no image is left alone."""
    count = math.ceil(len(indices) / BATCH)
    return (indices[n * len(indices) // count : (n + 1) * len(indices) // count] for n in range(count))


def _compare(images: list["_Proposals"], teachers: list["_Proposals"]) -> None:
    """Score the images' proposals by their matches, and let the images borrow objects."""
    partners = {own: teachers or [images[n] for n in following(len(images), i)] for i, own in enumerate(images)}

    def rescore() -> None:
        """Match twice: the second time, a match counts by how well it was itself matched."""
        first = {own: own.alone for own in (*teachers, *images)}
        second = first | {own: own.matched(partners[own], first) for own in images}
        for own in images:
            own.revise((second[own] + own.matched(partners[own], second)) / 2)

    rescore()
    for peak_share in PEAK_SHARES:
        lent = {own: own.best_objects() for own in (teachers or images)}
        offers = [(own, [entry for other in partners[own] for entry in lent[other]], peak_share) for own in images]
        in_parallel(lambda offer: _Proposals.borrow(*offer), offers)
        rescore()


class _Proposals:
    """One image's pool.

    Attributes:
        alone: the scores with no regard to other images.
        scores: the same until they are matched.
    """

    def __init__(self, group: Group, index: int, scorer: Scorer) -> None:
        self._group, self._index, self._scorer, self._pool = group, index, scorer, pool_of(group, index)
        self._appearance = functools.cache(lambda window: WindowAppearance(window, group.colours[index]))
        self._described: dict[Proposal, tuple[Array, ...]] = {}
        is_shipped = scorer is default_scorer()
        self._ranker_share = RANKER_SHARE if is_shipped else 0
        # A scorer has only seen images without prompts, and the shipped one does worse than the ranker on a lone image.
        self._is_ranked = group.is_prompted[index] or (is_shipped and len(group) == 1)
        self._borrowed: list[Candidate] = []
        self._rate()

    def matched(self, partners: Sequence["_Proposals"], scores: Mapping["_Proposals", Array]) -> Array:
        """New scores, given those of this image and of its partners."""
        self._group.monitor.check()
        others = [(other.descriptors, scores[other]) for other in partners]
        return self._scorer.of_matches(self._features, self.descriptors, scores[self], self._pool.overlaps, others)

    def revise(self, matched: Array) -> None:
        self.scores = matched + self._ranker_share * (self._pool.scores - matched)

    def best_objects(self) -> list[tuple[float, Histograms]]:
        """The scores and the looks of a few that lie apart."""
        scores, objects = self.scores.copy(), list[tuple[float, Histograms]]()
        while len(objects) < LENT and scores.max() > 0:
            best = int(scores.argmax())
            candidate = self._pool.candidates[best]
            objects.append((float(scores[best]), self._appearance(candidate.window).histograms(candidate.cells)))
            scores[self._pool.overlaps[best] > APART] = 0
        return objects

    def borrow(self, objects: list[tuple[float, Histograms]], peak_share: float) -> None:
        """Propose what looks most like each of the best of these objects, as it is and as the network outlines it."""
        window = self._pool.candidates[0].window
        appearance, pieces = self._appearance(window), list[Candidate]()
        whole = appearance.histograms(np.ones(window.grid, bool))
        for _, wanted in sorted(objects, key=lambda entry: -entry[0]):
            odds = appearance.log_odds(wanted, whole)
            piece = next(appearance.pieces(odds - peak_share * odds.max()), None)
            if piece and all(overlap(piece.cells, other.cells) < KNOWN for other in (*self._borrowed, *pieces)):
                pieces.append(piece)
            if len(pieces) == BORROWED[len(window.grid)]:
                break
        self._borrowed += pieces
        self._pool.add([*pieces, *(outlined for piece in pieces for outlined in boxed(piece))])
        self._rate()

    def shortlist(self) -> Shortlist:
        best = shortlisted(self.scores)
        candidates = [self._pool.candidates[number] for number in best]
        traits = traits_of(candidates, self._group.bins[self._index])
        return Shortlist(list(map(_compact, candidates)), traits, self.scores[best])

    def _rate(self) -> None:
        pool, known = self._pool, self._described
        new = [number for number, candidate in enumerate(pool.candidates) if candidate.proposal not in known]
        for window in dict.fromkeys(pool.candidates[number].window for number in new):
            numbers = [number for number in new if pool.candidates[number].window is window]
            candidates = [pool.candidates[number] for number in numbers]
            rows = zip(*describe(candidates, pool.features[numbers], self._appearance(window)), strict=True)
            known.update(zip((candidate.proposal for candidate in candidates), rows, strict=True))
        self.descriptors = Descriptors(*map(np.array, zip(*(known[c.proposal] for c in pool.candidates), strict=True)))
        self._features = single_features(pool)
        self.scores = self.alone = pool.scores if self._is_ranked else self._scorer.single(self._features)


def _compact(candidate: Candidate) -> Candidate:
    """In half the memory, as all images' shortlists are held at once."""
    region, logits = candidate.proposal.region, candidate.proposal.logits
    return candidate._replace(proposal=Proposal(region, logits.astype(np.float16)))
