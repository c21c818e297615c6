"""Shortlist each image's proposals, choose one of each together, look for more like them, and cut at voxel level."""

import itertools
import math
from dataclasses import replace

import numpy as np

from ...grid import Array
from ...native import in_parallel
from ...result import Result
from ..group import Group
from .appearance import WindowAppearance
from .choice import Choice, Pairs, choose
from .features import likeness
from .instances import Exemplar, further_instances
from .outline import Vote, colour_shares, cut
from .scorer import Scorer, default_scorer
from .shortlist import following, shortlists

STEPS = 1000  # of a pair's score, for an overlap of one
PARTNERS, TEACHERS = 12, 12  # each image is compared with this many after it, and with this many prompted ones
TEACHERS_WEIGHT = 3  # of all prompted images together, against all others
UNLIKE = 0.25  # the likeness of colours below which two objects have little in common


def solve(group: Group, scorer: Scorer | None = None) -> list[Result]:
    """A result for each image. Its bound is on its own cut, and its scope tells of the joint choice."""
    judge, monitor, bins, colours = scorer or default_scorer(), group.monitor, group.bins, group.colours
    indices, steps = range(len(group)), itertools.count(1)

    def report(stage: str) -> None:
        monitor.report(stage, next(steps) / (2 * len(group)))

    def pair_scores(edge: tuple[int, int]) -> Array:
        monitor.check()
        first, second = (lists[index] for index in edge)
        scores = judge.of_pairs(first.traits, second.traits, first.scores, second.scores)
        return np.asarray(np.rint(STEPS * weights[edge] * scores), np.int32)

    def appearance(index: int) -> WindowAppearance:
        """Made anew at each call, as those of all images would fill the memory."""
        return WindowAppearance(chosen[index].window, colours[index])

    def exemplar(index: int) -> Exemplar:
        monitor.check()
        return Exemplar.of(chosen[index], appearance(index))

    def result(index: int) -> Result:
        objects = [votes[index]]
        others = [exemplars[other] for other in following(len(group), index)]
        if others and not group.is_prompted[index]:
            further = further_instances(chosen[index], appearance(index), exemplars[index], others)
            objects += [Vote([candidate], np.ones(1)) for candidate in further]
        # Half of the colours are the image's own, so that one unlike the rest keeps its object.
        shares = (shared_colours + own_colours[index]) / 2
        with group.blaming(index):
            own = cut(group.jobs[index], group.is_prompted[index], objects, bins[index], shares)
        report("Cutting the chosen objects")
        added = f"; objects added for their likeness, after that choice: {len(objects) - 1}" if len(objects) > 1 else ""
        remarks = f"{_verdict(choice, len(group))}{added}{_warning(chosen_colours, index)}"
        return replace(own, scope=f"{own.scope}; {remarks}")

    monitor.report("Proposing objects", 0)
    lists, weights = shortlists(group, judge, lambda: report("Proposing objects")), _edge_weights(group.is_prompted)
    monitor.report("Choosing among the proposals", 0.5)
    pairs = dict(zip(weights, in_parallel(pair_scores, weights), strict=True))
    counts = [len(own.scores) for own in lists]
    choice = choose(counts, pairs, monitor)
    votes = list(map(Vote.around, lists, choice.labels, _joint_scores(counts, pairs, weights, choice.labels)))
    chosen = [vote.winner() for vote in votes]
    chosen_colours = np.array([own.traits.colours[label] for own, label in zip(lists, choice.labels, strict=True)])
    own_colours = list(map(colour_shares, chosen, bins))
    shared_colours = np.mean(own_colours, axis=0)
    exemplars = in_parallel(exemplar, indices)
    return in_parallel(result, indices)


def _joint_scores(
    counts: list[int], pairs: Pairs, weights: dict[tuple[int, int], float], labels: list[int]
) -> list[Array]:
    """For each image, its proposals' mean pair scores with those chosen in the others, in overlaps."""
    sums, totals = [np.zeros(count) for count in counts], np.zeros(len(counts))
    for (i, j), scores in pairs.items():
        sums[i] += scores[:, labels[j]]
        sums[j] += scores[labels[i]]
        totals[[i, j]] += weights[i, j]
    return [own / (STEPS * max(total, 1)) for own, total in zip(sums, totals, strict=True)]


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
