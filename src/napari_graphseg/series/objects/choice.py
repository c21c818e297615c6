"""One label a node with the greatest sum of pair scores, and a proven bound on that sum.

Dual ascent (MPLP) moves the scores about without changing any labelling's sum, which gives a bound and good labels.
If a gap is left and the graph is small, A* closes it. All sums are of integers, and so exact.
"""

import heapq
from typing import NamedTuple

import numpy as np

from ...grid import Array
from ...monitor import Monitor

SWEEPS = 30
MAX_SEARCHED, EXPANSIONS = 32, 20_000  # nodes; and the partial labellings that A* may extend
NEVER = -(2**40)  # the score of a label that a node does not have

Pairs = dict[tuple[int, int], Array]


class Choice(NamedTuple):
    """No labelling scores more than `bound`."""

    labels: list[int]
    score: int
    bound: int


def choose(counts: list[int], pairs: Pairs, monitor: Monitor, expansions: int = EXPANSIONS) -> Choice:
    """Node i has `counts[i]` labels, and `pairs[i, j]`, for i < j, is integers of shape (counts[i], counts[j])."""
    own = [np.zeros(count, np.int64) for count in counts]
    moved = {edge: scores.astype(np.int64) for edge, scores in pairs.items()}
    neighbours: list[dict[int, Array]] = [{} for _ in counts]
    for (i, j), scores in pairs.items():
        neighbours[i][j], neighbours[j][i] = scores, scores.T
    labels = _improved([0] * len(counts), neighbours)
    score = total(labels, pairs)
    for _ in range(SWEEPS):
        monitor.check()
        _ascend(own, moved)
        rounded = _improved([int(scores.argmax()) for scores in own], neighbours)
        if (value := total(rounded, pairs)) > score:
            labels, score = rounded, value
        bound = sum(int(scores.max()) for scores in (*own, *moved.values()))
        if bound == score:
            break
    choice = Choice(labels, score, bound)
    return _a_star(own, moved, choice, expansions, monitor) if bound > score and len(counts) <= MAX_SEARCHED else choice


def total(labels: list[int], pairs: Pairs) -> int:
    return sum(int(scores[labels[i], labels[j]]) for (i, j), scores in pairs.items())


def _ascend(own: list[Array], moved: Pairs) -> None:
    for (i, j), scores in moved.items():
        scores += own[i][:, None] + own[j]
        own[i], own[j] = scores.max(axis=1) // 2, scores.max(axis=0) // 2
        scores -= own[i][:, None] + own[j]


def _improved(labels: list[int], neighbours: list[dict[int, Array]]) -> list[int]:
    """Change one label at a time while that pays."""
    is_changed = True
    while is_changed:
        is_changed = False
        for node, others in enumerate(neighbours):
            gains = np.ravel(np.sum([scores[:, labels[other]] for other, scores in others.items()], axis=0))
            if gains.max() > gains[labels[node]]:
                labels[node], is_changed = int(gains.argmax()), True
    return labels


def _a_star(own: list[Array], moved: Pairs, best: Choice, expansions: int, monitor: Monitor) -> Choice:
    """Label the nodes in order. Each later node is hoped to take its best label, with its best partners further on."""
    nodes, most = len(own), max(map(len, own))
    unary, pair = np.full((nodes, most), NEVER), np.zeros((nodes, most, nodes, most), np.int64)
    for node, scores in enumerate(own):
        unary[node, : len(scores)] = scores
    onward = np.zeros_like(unary)
    for (i, j), scores in moved.items():
        pair[i, : scores.shape[0], j, : scores.shape[1]] = scores
        onward[i, : len(scores)] += scores.max(axis=1)
    # Each entry: its hope, negated; its labels; and their score among themselves.
    queue: list[tuple[int, tuple[int, ...], int]] = [(-best.bound, (), 0)]
    for _ in range(expansions):
        if not queue or -queue[0][0] <= best.score:
            break
        monitor.check()
        bound, labels, reached = heapq.heappop(queue)
        depth = len(labels)
        known = unary[depth:] + pair[np.arange(depth), np.array(labels, int), depth:].sum(axis=0)
        scores = reached + known[0]
        hopes = scores + (known[1:] + onward[depth + 1 :] + pair[depth, :, depth + 1 :]).max(axis=2).sum(axis=1)
        for label in np.flatnonzero(hopes > best.score).tolist():
            if depth + 1 < nodes:
                heapq.heappush(queue, (max(bound, -int(hopes[label])), (*labels, label), int(scores[label])))
            elif scores[label] > best.score:
                best = Choice([*labels, label], int(scores[label]), best.bound)
    return best._replace(bound=max(best.score, -queue[0][0]) if queue else best.score)
