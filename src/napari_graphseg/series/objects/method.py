"""Shortlist each image's proposals, choose one of each together, and cut those at voxel level."""

import itertools
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...energy import quantise
from ...grid import Array, corners, extent, region_around
from ...native import in_parallel
from ...prompts import Box
from ...result import Result
from ...solvers import auto
from ...solvers.certify import certified_cut
from ...solvers.job import Fit, Job, Memo
from ...solvers.proposals.proposal import Proposal
from ...terms.marks import Marks
from ..group import Group
from .choice import Choice, choose
from .features import Traits, likeness, pool_of, single_features, traits_of
from .scorer import Scorer, default_scorer

SHORTLIST = 40
STEPS = 1000  # of a pair's score, for an overlap of one
PARTNERS, TEACHERS = 12, 12  # each image is compared with this many after it, and with this many prompted ones
TEACHERS_WEIGHT = 3  # of all prompted images together, against all others
UNLIKE = 0.25  # the likeness of colours below which two objects have little in common
SLACK = 0.08  # of the box around a chosen proposal, on each side
PROPOSAL_SHARE = 0.35  # of the final unary; the rest is the default method's


class _Shortlist(NamedTuple):
    proposals: list[Proposal]
    traits: Traits
    scores: Array


def solve(group: Group, scorer: Scorer | None = None) -> list[Result]:
    """A result for each image. Its bound is on its own cut, and its scope tells of the joint choice."""
    judge, monitor, bins, steps = scorer or default_scorer(), group.monitor, group.bins, itertools.count(1)

    def report(stage: str) -> None:
        monitor.report(stage, next(steps) / (2 * len(group)))

    def shortlist(index: int) -> _Shortlist:
        pool = pool_of(group, index)
        # A scorer has only seen images without prompts.
        scores = pool.scores if group.is_prompted[index] else judge.single(single_features(pool))
        candidates = [pool.candidates[number] for number in shortlisted(scores)]
        proposals = [Proposal(c.proposal.region, c.proposal.logits.astype(np.float16)) for c in candidates]
        report("Proposing objects")
        return _Shortlist(proposals, traits_of(candidates, bins[index]), scores[shortlisted(scores)])

    def pair_scores(edge: tuple[int, int]) -> Array:
        monitor.check()
        first, second = (lists[index] for index in edge)
        scores = judge.of_pairs(first.traits, second.traits, first.scores, second.scores)
        return np.asarray(np.rint(STEPS * weights[edge] * scores), np.int32)

    def result(index: int) -> Result:
        with group.blaming(index):
            cut = _cut(group.jobs[index], group.is_prompted[index], lists[index].proposals[choice.labels[index]])
        report("Cutting the chosen objects")
        return replace(cut, scope=f"{cut.scope}; {_verdict(choice, len(group))}{_warning(colours, index)}")

    monitor.report("Proposing objects", 0)
    lists, weights = in_parallel(shortlist, range(len(group))), _edge_weights(group.is_prompted)
    monitor.report("Choosing among the proposals", 0.5)
    pairs = dict(zip(weights, in_parallel(pair_scores, weights), strict=True))
    choice = choose([len(own.scores) for own in lists], pairs, monitor)
    colours = np.array([own.traits.colours[label] for own, label in zip(lists, choice.labels, strict=True)])
    return in_parallel(result, range(len(group)))


def shortlisted(scores: Array) -> Array:
    return np.argsort(-scores, kind="stable")[:SHORTLIST]


def _edge_weights(is_prompted: list[bool]) -> dict[tuple[int, int], float]:
    """The pairs of images that are compared: all of a small group, and a ring's near neighbours in a large one."""
    count, prompted = len(is_prompted), np.flatnonzero(is_prompted).tolist()
    ring = ((index, (index + step) % count) for index in range(count) for step in range(1, min(count, PARTNERS + 1)))
    weights = {(min(edge), max(edge)): 1.0 for edge in ring}
    teachers = prompted[:: math.ceil(len(prompted) / TEACHERS) or 1]
    for edge in itertools.product(teachers, range(count)):
        if not is_prompted[edge[1]]:
            others = min(count - len(prompted) - 1, 2 * PARTNERS)
            weights[min(edge), max(edge)] = max(1, TEACHERS_WEIGHT * others / len(teachers))
    return weights


def _cut(job: Job, is_prompted: bool, proposal: Proposal) -> Result:
    """The default method in a box around the proposal, with the proposal as further evidence."""
    prompts, shape = job.marks.prompts[0 if is_prompted else 1 :], job.volume.shape
    if not (is_prompted and job.marks.rois):
        bounds = proposal.bounds()
        prompts = [
            Box(*corners(region_around(*corners(bounds), SLACK * np.array(extent(bounds)) + 1, shape))),
            *prompts,
        ]
    job = replace(job, marks=Marks(prompts, shape), memo=Memo())
    region, energy, _ = auto.fit(job)
    unary = np.rint((1 - PROPOSAL_SHARE) * energy.unary).astype(np.int32)
    unary -= quantise(PROPOSAL_SHARE * proposal.on(region, extent(region)))
    return certified_cut(job, Fit(region, replace(energy, unary=unary), "for the chosen proposal and its appearance"))


def _verdict(choice: Choice, images: int) -> str:
    if images == 1:
        return "with no other image, the proposal that scores best alone was chosen"
    if choice.bound == choice.score:
        return "no joint choice among the shortlisted proposals scores higher"
    gap = math.ceil(1e4 * (choice.bound - choice.score) / choice.bound) / 100
    return f"the joint choice among the shortlisted proposals scores within {gap:g}% of the best"


def _warning(colours: Array, index: int) -> str:
    others = np.delete(likeness(colours[index, None], colours), index)
    return "; this object's colours are unlike those of all the others" if len(others) and others.max() < UNLIKE else ""
