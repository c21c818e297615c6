"""The best bound that Vicente's three subproblems (2011, §3.3.2) can give, by the linear program of their dual."""

import numpy as np
from oracles import edges
from scipy.optimize import linprog
from scipy.sparse import block_array, coo_array, eye_array

from napari_graphseg.energy import BACKGROUND
from napari_graphseg.terms.pieces import pieces_holding


def incidence(nodes, count):
    """A column for each of the nodes, with a one in its row."""
    return coo_array((np.ones(len(nodes)), (nodes, np.arange(len(nodes)))), (count, len(nodes)))


def planar_bound(energy, link, unconstrained):
    """For a plane with four neighbours and a border of background, and a link of width one from left to right.

    The variables are the mask, its cut edges, a flow of one along the path, and a flow of two along the outline.
    """
    shape, size = energy.hard.shape, energy.hard.size
    left, right = (pieces_holding(unconstrained, tuple(ends.T)) for ends in (link.sources, link.targets))
    here, there, weights = map(np.array, zip(*edges(energy.weights, shape), strict=True))
    number = np.arange(size).reshape(shape)
    tails, heads = (incidence(number[*ends.T], size) for ends in (here, there))
    # A corner has the number of the voxel above and left of it. Those of the border's own edges are never cut.
    first, second = (incidence(number[*ends.T], size) for ends in (here - (there - here)[:, ::-1], here))
    # The outline passes the rays that lead from the two pieces to the border.
    (row, start), (other_row, stop) = (
        min(np.argwhere(left), key=lambda v: v[1]),
        max(np.argwhere(right), key=lambda v: v[1]),
    )
    enter, leave = incidence(number[row - 1, :start], size), incidence(number[other_row, stop:-1], size)
    one, step, turn = eye_array(len(weights)), heads - tails, second - first
    at_most_zero = [
        [step.T, -one, None, None, None, None, None, None],
        [-step.T, -one, None, None, None, None, None, None],
        [-eye_array(size), None, heads, tails, None, None, None, None],
        [None, -one, None, None, one, one, 0 * (first.T @ enter), 0 * (first.T @ leave)],
    ]
    balanced = [
        [0 * eye_array(size), 0 * step, step, -step, None, None, None, None],
        [None, None, None, None, turn, -turn, enter, -leave],
        [None, None, None, None, None, None, np.ones((1, enter.shape[1])), None],
    ]
    supply = np.zeros(2 * size + 1)
    supply[[number[*link.sources[0]], number[*link.targets[0]], -1]] = -1, 1, 2
    upper, equal = block_array(at_most_zero), block_array(balanced)
    limits = np.tile([0.0, 1.0], (upper.shape[1], 1))
    limits[:size] = np.column_stack([(left | right).ravel(), energy.hard.ravel() != BACKGROUND])
    is_inside = (left | right)[*here.T] & (left | right)[*there.T]
    is_border = (energy.hard[*here.T] == BACKGROUND) & (energy.hard[*there.T] == BACKGROUND)
    limits[size : size + len(weights), 1] = ~(is_inside | is_border)
    limits[size + 5 * len(weights) :, 1] = 2
    costs = np.pad(np.append(energy.unary, weights), (0, upper.shape[1] - size - len(weights)))
    return linprog(costs, upper, np.zeros(upper.shape[0]), equal, supply, limits).fun
