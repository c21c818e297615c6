"""How far the cells of this movie move and change between frames, and how the whole view drifts."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ..grid import Array
from .cells import BRIGHTNESS, SHAPE, SIZE, Cells

MEMORY = 600  # moves
# The usual step, in radii, and change of size, brightness and shape: as assumed, worth so many moves, and at the least.
ASSUMED, ASSUMED_MOVES, LEAST = (0.4, 0.1, 0.1, 0.1), 3, (0.15, 0.05, 0.04, 0.05)
DRIFT_NEIGHBOURS, DRIFT_CELLS, DRIFT_RADII, DRIFT_DOUBT = 12, 200, 0.6, 10


class Habits(NamedTuple):
    """Median lengths of the changes in one move.

    Attributes:
        persistence: the share of its last step that a cell repeats.
        swerve: what is left of a step once that is taken off.
    """

    step: float
    size: float
    brightness: float
    shape: float
    persistence: float
    swerve: float

    @classmethod
    def of(cls, moves: Array, ndim: int) -> "Habits":
        """From the rows of `changes`."""
        steps, lasts, looks = np.split(moves, [ndim, 2 * ndim], axis=1)
        lengths = np.transpose(
            [np.linalg.norm(part, axis=1) for part in (steps, looks[:, SIZE], looks[:, BRIGHTNESS], looks[:, SHAPE])]
        )
        usual = np.maximum(np.median(np.vstack([lengths, *[ASSUMED] * ASSUMED_MOVES]), axis=0), LEAST).tolist()
        # Leaps would outweigh all other steps, and NaN is no last step.
        is_plain = np.maximum(lengths[:, 0], np.linalg.norm(lasts, axis=1)) < 3 * usual[0]
        steps, lasts = steps[is_plain], lasts[is_plain]
        persistence = np.clip((steps * lasts).sum() / ((lasts**2).sum() + ASSUMED_MOVES * usual[0] ** 2), 0, 1)
        swerve = max(usual[0] * np.sqrt(1 - persistence**2), LEAST[0])
        return cls(usual[0], usual[1], usual[2], usual[3], float(persistence), float(swerve))


def changes(sources: Cells, targets: Cells) -> Array:
    """For each move, its step, the step before it, and the change of looks."""
    return np.hstack([targets.places - sources.places, sources.velocities, targets.looks - sources.looks])


def nearest_changes(sources: Cells, targets: Cells) -> Array:
    """`changes` to the nearest cell, for a first guess."""
    if not len(targets.ids):
        return changes(targets, targets)
    return changes(sources, targets.take(np.asarray(KDTree(targets.places).query(sources.places)[1])))


def drift(before: Array, after: Array) -> Array:
    """The shift that these places share. A large one needs clearly more votes than staying still has."""
    still = np.zeros(before.shape[1])
    if min(len(before), len(after)) < 3:
        return still
    before = before[:: 1 + len(before) // DRIFT_CELLS]
    near = KDTree(after).query(before, min(DRIFT_NEIGHBOURS, len(after)))[1]
    shifts = (after[near] - before[:, None]).reshape(-1, len(still))
    tree = KDTree(shifts)
    votes = tree.query_ball_point(shifts, DRIFT_RADII, return_length=True)
    unmoved = len(tree.query_ball_point(still, DRIFT_RADII))
    is_jolt = votes.max() >= max(len(before) / 3, unmoved + 1.5 * np.sqrt(len(before)))
    rough = shifts[votes.argmax()] if is_jolt else still
    rest = after[KDTree(after).query(before + rough)[1]] - before - rough
    # What a few cells have in common may be chance.
    shift: Array = rough + np.median(rest, axis=0) * (1 if is_jolt else len(before) / (len(before) + DRIFT_DOUBT))
    return shift
