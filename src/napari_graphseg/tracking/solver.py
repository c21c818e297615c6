"""The cheapest consistent choice of cells and events, by integer programming, with a lower bound."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, linprog, milp
from scipy.sparse.csgraph import connected_components
from scipy.special import expit

from ..grid import Array
from .events import Events

NODE_LIMIT = 200  # of branch and bound, for each part that the relaxation leaves fractional
REACH = 5.0  # nats of reduced cost, beyond which an event is left out of that search
ROUNDS = 20  # of belief propagation
TOLERANCE = 1e-6


class Problem(NamedTuple):
    """Each chosen cell either starts or comes from one event, and either ends or goes into one.

    Attributes:
        costs, starts, ends: for each cell, of choosing, starting and ending it.
        is_forced: cells that must be chosen. They overlap no other.
        overlaps: (any, cells). One cell at most is chosen of each row.
    """

    costs: Array
    starts: Array
    ends: Array
    is_forced: Array
    overlaps: sparse.csr_array
    events: Events


class Solution(NamedTuple):
    """The chosen cells and events, and the estimated probabilities of starts, ends and events among those cells."""

    cells: Array
    events: Array
    energy: float
    lower_bound: float
    start_chances: Array
    end_chances: Array
    event_chances: Array


def solve(problem: Problem) -> Solution:
    """The linear relaxation is nearly always whole. Only the parts in which it is not are searched."""
    count, rows = len(problem.costs), problem.events.rows
    # The columns are the cells, their starts, their ends, and the events. An event that costs more than to end and
    # start its cells is in no optimum.
    apart = problem.ends[rows[:, 0]] + np.append(problem.starts, 0)[rows[:, 1:]].sum(axis=1)
    useful = np.flatnonzero(problem.events.costs < apart)
    costs = np.concatenate([problem.costs, problem.starts, problem.ends, problem.events.costs[useful]])
    chosen, chances, bound = np.zeros(0, bool), np.zeros(0), 0.0
    if count:
        balance, shared = _balance(count, rows[useful]), problem.overlaps[problem.overlaps.sum(axis=1) > 1]
        shared.resize(shared.shape[0], len(costs))
        least = np.append(problem.is_forced, np.zeros(len(costs) - count))
        chosen, bound = _minimise(costs, balance, shared, least, 3 * count)
        chances = _marginals(costs, balance, chosen[:count])
    is_event, event_chances = np.zeros(len(rows), bool), np.zeros(len(rows))
    is_event[useful], event_chances[useful] = chosen[3 * count :], chances[3 * count :]
    energy = float(costs[chosen].sum())
    bound = energy if bound > energy - TOLERANCE * (1 + count) else bound
    starts, ends = chances[count : 3 * count].reshape(2, count)
    return Solution(chosen[:count], is_event, energy, bound, starts, ends, event_chances)


def _balance(count: int, events: Array) -> sparse.csr_array:
    """A row for each cell's past, then one for each cell's future. All must come to 0."""
    own = sparse.eye_array(count)
    event, role = np.nonzero(events >= 0)
    sides = sparse.coo_array(
        (np.ones(len(event)), (events[event, role] + count * (role == 0), event)), (2 * count, len(events))
    )
    return sparse.csr_array(sparse.hstack([-sparse.vstack([own, own]), sparse.eye_array(2 * count), sides]))


def _minimise(
    costs: Array, balance: sparse.csr_array, shared: sparse.csr_array, least: Array, first_event: int
) -> tuple[Array, float]:
    ones, zeros = np.ones(shared.shape[0]), np.zeros(balance.shape[0])
    relaxed = linprog(costs, shared, ones, balance, zeros, np.column_stack([least, np.ones(len(costs))]))
    chosen, is_split = relaxed.x > 0.5, np.abs(relaxed.x - relaxed.x.round()) > TOLERANCE
    if not is_split.any():
        return chosen, float(relaxed.fun)
    # Any choice with an event beyond reach costs at least that much more than the relaxation.
    is_kept = (relaxed.lower.marginals <= REACH) | (np.arange(len(costs)) < first_event)
    kept, matrix = np.flatnonzero(is_kept), sparse.vstack([balance, shared], format="csc")
    low, high = np.append(zeros, 0 * ones), np.append(zeros, ones)
    parts = connected_components(abs(matrix[:, kept]).T @ abs(matrix[:, kept]), directed=False)[1]
    excess = 0.0
    for part in np.unique(parts[is_split[kept]]):
        own = kept[parts == part]
        used = np.unique(matrix[:, own].indices)
        best = milp(
            costs[own],
            integrality=1,
            bounds=Bounds(least[own], 1),
            constraints=LinearConstraint(matrix[:, own][used], low[used], high[used]),
            options={"node_limit": NODE_LIMIT, "mip_rel_gap": 0},
        )
        if best.x is None:  # Nothing was found within the limit, but the forced cells can always start and end.
            chosen[own] = np.append(np.tile(least[: first_event // 3], 3), least[first_event:])[own] > 0
        else:
            chosen[own] = best.x > 0.5
            excess += max(best.mip_dual_bound - costs[own] @ relaxed.x[own], 0)
    return chosen, float(relaxed.fun + min(excess, relaxed.lower.marginals[~is_kept].min(initial=np.inf)))


def _marginals(costs: Array, balance: sparse.csr_array, is_cell: Array) -> Array:
    """Of each start, end and event, if just these cells are real, by belief propagation."""
    is_possible = abs(balance).T @ np.tile(~is_cell, 2) == 0
    is_possible[: len(is_cell)] = False
    sides, columns = balance[:, is_possible].nonzero()
    odds, messages = -costs[is_possible], np.zeros(len(sides))
    for _ in range(ROUNDS):
        offers = np.exp(((odds + np.bincount(columns, messages, len(odds)))[columns] - messages).clip(-30, 30))
        messages = (messages - np.log((np.bincount(sides, offers)[sides] - offers).clip(1e-13))) / 2
    chances = np.zeros(len(costs))
    chances[is_possible] = expit(odds + np.bincount(columns, messages, len(odds)))
    return chances
