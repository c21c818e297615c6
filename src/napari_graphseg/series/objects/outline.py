"""From chosen proposals to one energy on an image's voxels, and its cut."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from ...energy import BACKGROUND, Energy, quantise
from ...grid import Array, corners, enclosing, extent, region_around, whole_region, within
from ...prompts import Box, Prompt
from ...result import Result
from ...solvers import auto
from ...solvers.certify import certified_cut
from ...solvers.job import Fit, Job, Memo
from ...solvers.proposals.sources import Candidate, cut_candidate
from ...terms.appearance import bin_probabilities
from ...terms.bins import Bins
from ...terms.marks import Marks
from .appearance import overlap
from .shortlist import Shortlist

VOTERS = 10  # proposals
TEMPERATURE = 0.1  # the loss of joint score, in overlap for each other image, that divides a vote by e
LEAST_OVERLAP = 0.25  # of a voter with the chosen proposal
QUORUM = 0.2  # of the votes. It is low, as the network sooner trims a wide box than fills out a narrow one.
SLACK = {2: 0.12, 3: 0.08}  # of the box around an object, on each side, by the number of axes
PROPOSAL_SHARE = 0.35  # of the final unary; the rest is the default method's
COLOUR_WEIGHT, MAX_COLOUR_NATS = 0.5, 4.0
SCOPE = "for the chosen proposals and their appearance"


class Vote(NamedTuple):
    """Proposals of one object on one window, with weights that sum to 1."""

    voters: list[Candidate]
    weights: Array

    @classmethod
    def around(cls, shortlist: Shortlist, label: int, joint_scores: Array) -> "Vote":
        """Of the chosen proposal and those like it that score nearly as well. Their errors partly cancel."""
        chosen, scores = shortlist.candidates[label], shortlist.scores + 1e-6
        is_like = [
            c.window is chosen.window and overlap(c.cells, chosen.cells) > LEAST_OVERLAP for c in shortlist.candidates
        ]
        weights = np.exp((joint_scores - joint_scores.max()) / TEMPERATURE) * np.square(scores) * is_like
        best = np.argsort(-weights, kind="stable")[: min(VOTERS, sum(is_like))]
        return cls([shortlist.candidates[number] for number in best], weights[best] / weights[best].sum())

    def winner(self) -> Candidate:
        shares = np.average([voter.cells for voter in self.voters], axis=0, weights=self.weights)
        return cut_candidate(self.voters[0].window, shares >= min(QUORUM, shares.max()))


def colour_shares(candidate: Candidate, bins: Bins) -> Array:
    """(2, bins): the histograms of an object and of the rest of its window. `bins` cover the whole image."""
    sampled = bins._replace(of_voxel=candidate.window.sample(bins.of_voxel, whole_region(bins.of_voxel.shape)))
    return np.array([bin_probabilities(sampled, cells) for cells in (candidate.cells, ~candidate.cells)])


def cut(job: Job, is_prompted: bool, votes: Sequence[Vote], bins: Bins, colours: Array) -> Result:
    """The default method in a box around each object, with its proposals and `colour_shares` as further evidence."""
    prompts, shape = job.marks.prompts[0 if is_prompted else 1 :], job.volume.shape
    boxes = [[] if is_prompted and job.marks.rois else [_box_around(vote.winner(), shape)] for vote in votes]
    odds = np.log(colours[0] / colours[1]).clip(-MAX_COLOUR_NATS, MAX_COLOUR_NATS).astype(np.float32)

    def marked(rois: list[Prompt]) -> Job:
        return replace(job, marks=Marks([*rois, *prompts], shape), memo=Memo())

    fits = []
    for vote, box in zip(votes, boxes, strict=True):
        region, energy, _ = auto.fit(marked(box))
        shares = np.zeros(extent(region), np.float32)
        for voter, weight in zip(vote.voters, vote.weights.tolist(), strict=True):
            shares += weight * expit(voter.proposal.on(region, extent(region)))
        evidence = PROPOSAL_SHARE * logit(shares) + COLOUR_WEIGHT * odds[bins.of_voxel[region]]
        unary = np.rint((1 - PROPOSAL_SHARE) * energy.unary).astype(np.int32) - quantise(evidence)
        fits.append(Fit(region, replace(energy, unary=unary), SCOPE))
    return certified_cut(marked([roi for box in boxes for roi in box]), fits[0] if len(fits) == 1 else _joined(fits))


def _box_around(candidate: Candidate, shape: tuple[int, ...]) -> Prompt:
    bounds = candidate.proposal.bounds()
    return Box(*corners(region_around(*corners(bounds), SLACK[len(shape)] * np.array(extent(bounds)) + 1, shape)))


def _joined(fits: Sequence[Fit]) -> Fit:
    """One energy, in which a voxel costs the least that it does as part of any of the objects."""
    region = enclosing(fit.region for fit in fits)
    unary, hard = np.zeros(extent(region), np.int32), np.full(extent(region), BACKGROUND, np.int8)
    weights = {offset: np.zeros_like(unary) for offset in fits[0].energy.weights}
    for own, energy, _ in fits:
        crop = within(own, region)
        is_cheaper = (energy.hard != BACKGROUND) & ((hard[crop] == BACKGROUND) | (energy.unary < unary[crop]))
        unary[crop][is_cheaper], hard[crop][is_cheaper] = energy.unary[is_cheaper], energy.hard[is_cheaper]
        for offset, values in energy.weights.items():
            np.maximum(weights[offset][crop], values, out=weights[offset][crop])
    return Fit(region, Energy(unary, weights, hard), SCOPE)
