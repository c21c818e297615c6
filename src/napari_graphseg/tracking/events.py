"""What may happen to the cells of a window, and what each event costs, in nats.

Changes are scored by heavy-tailed likelihoods at the movie's own scales, relative to a usual move. So a long track is
worth no more than its cells are, and debris gains nothing by lying still.
"""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ..grid import Array
from .cells import BRIGHTNESS, SHAPE, SIZE, Cells
from .habits import Habits

LONGEST_GAP, NEIGHBOURS = 2, 6  # frames without the cell; candidates that a cell is compared with in each later frame
START, END, AT_BORDER, MISSED, DIVISION = 6.0, 7.0, 3.0, 4.0, 1.5
USUAL_MOVE, USUAL_PER_AXIS = 3.4, 0.8  # together, a little more than the mean surprise of a move
LOOKS = 0.6  # their weight, for size, brightness and shape seldom change apart
ABRUPT = 3.5  # for a leap or a sudden change of looks, as in mitosis, which is then measured on the wider scales
LEAP_RADII, ABRUPT_SIZE, ABRUPT_BRIGHTNESS, ABRUPT_SHAPE = 0.5, 0.35, 0.4, 0.35
SISTERS_APART, APART_SPREAD, OFF_CENTRE = 2.3, 0.35, 0.6  # radii; of its logarithm; radii
SISTERS_SIZE, SISTERS_BRIGHTNESS = 0.2, 0.15
NEWBORN, NEWBORN_FRAMES = 5.0, 6  # for dividing again so soon
CHANGE_OF_MIND = 1.5  # for a link that an earlier run did not make
TAILS = 3  # degrees of freedom


class Events(NamedTuple):
    """Moves and divisions. `rows` is (n, 3): a cell, its later self or daughter, and the other daughter or -1."""

    rows: Array
    costs: Array

    def take(self, which: Array) -> "Events":
        return Events(self.rows[which], self.costs[which])


def border_costs(cells: Cells, habits: Habits, inside: float) -> Array:
    """Of starting or ending, which costs `inside` far from the border."""
    costs: Array = np.minimum(AT_BORDER + 2 * (cells.margins / (1 + 1.5 * habits.step)) ** 4, inside)
    return costs


def events_among(cells: Cells, is_finished: Array, overlaps: sparse.csr_array, habits: Habits) -> Events:
    """Those between near cells, of which one at most is finished, unless both are daughters."""
    found, pairs = [np.empty((0, 3), int)], list(itertools.combinations(range(NEIGHBOURS), 2))
    expected = cells.places + habits.persistence * np.nan_to_num(cells.velocities)
    for frame in np.unique(cells.frames):
        later = np.flatnonzero(cells.frames == frame)
        is_near = (frame - cells.frames <= LONGEST_GAP + 1) | is_finished | is_finished[later[0]]
        earlier = np.flatnonzero((cells.frames < frame) & is_near & ~(is_finished & is_finished[later[0]]))
        nearest = KDTree(cells.places[later]).query(expected[earlier], NEIGHBOURS)[1]
        near = np.append(later, -1)[nearest]
        moves = np.stack(np.broadcast_arrays(earlier[:, None], near, -1), axis=-1).reshape(-1, 3)
        splits = np.column_stack([earlier.repeat(len(pairs)), near[:, pairs].reshape(-1, 2)])
        found += [moves[moves[:, 1] >= 0], splits[splits[:, 2] >= 0]]
    rows = np.concatenate(found)
    moves, splits = rows[rows[:, 2] < 0], rows[rows[:, 2] >= 0]
    if len(splits):
        splits = splits[(overlaps.T @ overlaps).tocsr()[splits[:, 1], splits[:, 2]] == 0]
    earlier_cells, later_cells, mothers, firsts, seconds = map(cells.take, (*moves.T[:2], *splits.T))
    costs = _move_costs(earlier_cells, later_cells, habits), _division_costs(mothers, firsts, seconds, habits)
    return Events(np.concatenate([moves, splits]), np.concatenate(costs))


def _move_costs(earlier: Cells, later: Cells, habits: Habits) -> Array:
    frames, change = later.frames - earlier.frames, later.looks - earlier.looks
    # Tracking backwards, it is the later cell whose velocity is known.
    velocities = np.where(np.isnan(earlier.velocities), later.velocities, earlier.velocities)
    steps = later.places - earlier.places - habits.persistence * frames[:, None] * np.nan_to_num(velocities)
    usual = np.where(np.isnan(velocities[:, 0]), habits.step, habits.swerve) * np.sqrt(frames)
    motion = _either(step_costs(steps, usual), step_costs(steps, 1.5 * usual + LEAP_RADII))
    gradual, abrupt = (
        _surprise(change[:, SIZE], size, 1)
        + _surprise(change[:, BRIGHTNESS], brightness, 1)
        + _surprise(change[:, SHAPE], shape, 2)
        for size, brightness, shape in (
            (habits.size, habits.brightness, habits.shape),
            (habits.size + ABRUPT_SIZE, habits.brightness + ABRUPT_BRIGHTNESS, habits.shape + ABRUPT_SHAPE),
        )
    )
    is_new = (earlier.formers != later.formers) & (earlier.formers * later.formers != 0)
    costs: Array = (
        motion + LOOKS * _either(gradual, abrupt) - _usual(earlier) + _gap_costs(frames) + CHANGE_OF_MIND * is_new
    )
    return costs


def step_costs(steps: Array, usual: Array | float) -> Array:
    return _surprise(steps, usual, steps.shape[1])


def _division_costs(mother: Cells, first: Cells, second: Cells, habits: Habits) -> Array:
    frames, unlike = first.frames - mother.frames, first.looks - second.looks
    apart = np.linalg.norm(first.places - second.places, axis=1, keepdims=True) + 1e-3
    growth = np.logaddexp(first.looks[:, SIZE], second.looks[:, SIZE]) - mother.looks[:, SIZE]
    dimming = (first.looks + second.looks)[:, BRIGHTNESS] / 2 - mother.looks[:, BRIGHTNESS]
    costs: Array = (
        DIVISION
        - _usual(mother)
        + step_costs((first.places + second.places) / 2 - mother.places, np.hypot(OFF_CENTRE, habits.step * frames))
        + _surprise(np.log(apart / np.hypot(SISTERS_APART, habits.step)), APART_SPREAD, 1)
        + _surprise(growth, np.hypot(ABRUPT_SIZE, habits.size), 1)
        + _surprise(dimming, np.hypot(ABRUPT_BRIGHTNESS, habits.brightness), 1)
        + _surprise(unlike[:, SIZE], np.hypot(SISTERS_SIZE, habits.size), 1)
        + _surprise(unlike[:, BRIGHTNESS], np.hypot(SISTERS_BRIGHTNESS, habits.brightness), 1)
        + _gap_costs(frames)
        + NEWBORN * (np.abs(np.fmin(mother.births - first.frames, first.births - mother.frames)) < NEWBORN_FRAMES)
        + CHANGE_OF_MIND
        * ((mother.formers != 0) & ((mother.formers == first.formers) | (mother.formers == second.formers)))
    )
    return costs


def _usual(cells: Cells) -> float:
    return USUAL_MOVE + USUAL_PER_AXIS * int(cells.places.shape[1])


def _gap_costs(frames: Array) -> Array:
    costs: Array = MISSED * np.sqrt(np.minimum(frames - 1, LONGEST_GAP))
    return costs


def _surprise(changes: Array, usual: Array | float, freedom: int) -> Array:
    """Minus the log of Student's density, relative to no change, for vectors whose median length is about `usual`."""
    squares = np.square(changes).sum(axis=1) / np.square(usual) * (freedom - 0.35)
    costs: Array = (TAILS + freedom) / 2 * np.log1p(squares / TAILS)
    return costs


def _either(gradual: Array, abrupt: Array) -> Array:
    costs: Array = np.minimum(gradual, abrupt + ABRUPT)
    return costs
