"""The network's answers about one region of an image, as the prompts arrive one by one."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage as ndi
from scipy.special import expit

from ..grid import Array, Region, extent
from ..prompts import Seeds
from ..terms.marks import Marks, local
from .features import GRID, describe, inputs
from .network import trained
from .resample import resample

FIRST_PASSES = {2: 3, 3: 4}
# How far a seed changes the answer fully, and at all, as shares of the view's side.
NEAR, FAR = 0.2, 0.45
# Of a long list of strokes, at least this many of the last are shown one at a time, and the others at once.
REPLAYED = 16
LEAST_PEAK = 2.0  # nats


class View:
    """A region on the network's grid.

    Args:
        pixels, missing: as in a `Patch`.
        box: as for `features.inputs`, at any resolution.
    """

    def __init__(self, pixels: Array, missing: Array | None, box: Array) -> None:
        self._grid = GRID[box.ndim]
        self._picture = describe(_on_grid(pixels, missing, self._grid))
        self._box = resample(box, self._grid)
        self._answers: list[tuple[bytes, Array]] = []

    def logits(self, strokes: Sequence[Seeds], size: Sequence[int], passes: int | None = None) -> Array:
        """The log odds of object in each cell, for strokes inside a region of `size` voxels."""
        seeds = np.zeros((2, *self._grid), bool)
        opening = max(0, len(strokes) // REPLAYED - 1) * REPLAYED
        if self._box.max() <= 0:
            opening = max(opening, next((n + 1 for n, stroke in enumerate(strokes) if stroke.label), 0))
        for stroke in strokes[:opening]:
            self._mark(seeds, stroke, size)
        if not self._knows(0, key := seeds.tobytes()):
            self._answers.append((key, self._first_answer(seeds, passes or FIRST_PASSES[len(size)])))
        logits = self._answers[0][1]
        for turn, stroke in enumerate(strokes[opening:], 1):
            cells = self._mark(seeds, stroke, size)
            if not self._knows(turn, key := bytes([stroke.label]) + cells.tobytes()):
                self._answers.append((key, self._corrected(logits, seeds, cells, turn)))
            logits = self._answers[turn][1]
        return logits

    def _knows(self, turn: int, key: bytes) -> bool:
        """Whether this turn was answered before. If not, the answers from here on are dropped."""
        if turn < len(self._answers) and self._answers[turn][0] == key:
            return True
        del self._answers[turn:]
        return False

    def _mark(self, seeds: Array, stroke: Seeds, size: Sequence[int]) -> Array:
        cells: Array = (2 * stroke.points + 1) * self._grid // (2 * np.array(size))
        seeds[stroke.label][tuple(cells.T)], seeds[1 - stroke.label][tuple(cells.T)] = True, False
        return cells

    def _ask(self, seeds: Array, logits: Array | None, turn: int) -> Array:
        """One pass. Each turn sees another mirror image, so that the network's chance errors do not add up."""
        axes = range(-self._box.ndim, 0)
        mirrored = [(), tuple(axes), (-1,), tuple(axes[:-1])][turn % 4]
        previous = None if logits is None else expit(logits) * (self._box > -0.9)
        features = np.flip(inputs(self._picture, self._box, seeds, previous), mirrored)
        answer: Array = np.flip(trained(self._box.ndim)(features)[0], mirrored)
        return answer

    def _first_answer(self, seeds: Array, passes: int) -> Array:
        logits = self._ask(seeds, None, 0)
        for turn in range(1, passes):
            logits = (logits + self._ask(seeds, logits, turn)) / 2
        # The annotator says that there is an object, so the likeliest place is taken even if it is unlikely.
        return logits + max(0.0, LEAST_PEAK - float(logits[self._box > -0.9].max(initial=-20)))

    def _corrected(self, logits: Array, seeds: Array, cells: Array, turn: int) -> Array:
        change = self._ask(seeds, logits, turn) - logits
        nearness = ((FAR - _distance(cells, self._grid) / self._grid[0]) / (FAR - NEAR)).clip(0, 1)
        corrected: Array = logits + nearness.astype(np.float32) * change
        return corrected


def _distance(cells: Array, grid: tuple[int, ...]) -> Array:
    distance: Array
    if len(cells) == 1:
        distance = np.sqrt(
            sum((axis - at) ** 2 for axis, at in zip(np.indices(grid, sparse=True), cells[0], strict=True))
        )
    else:
        unmarked = np.ones(grid, bool)
        unmarked[tuple(cells.T)] = False
        distance = ndi.distance_transform_edt(unmarked)
    return distance


def _on_grid(pixels: Array, missing: Array | None, grid: tuple[int, ...]) -> Array:
    """Cell averages of the voxels that are there. A cell that has none copies the nearest that has."""
    if missing is None or missing.all():
        return resample(pixels, grid)
    share = resample(~missing, grid)
    nearest = ndi.distance_transform_edt(share == 0, return_distances=False, return_indices=True)
    filled: Array = resample(pixels * ~missing, grid)[:, *nearest] / share[*nearest]
    return filled


def strokes_in(marks: Marks, region: Region) -> list[Seeds]:
    """The strokes in order, in the coordinates of `region`, less the seeds that were overruled or lie outside it."""
    holds = np.full(extent(region), -1, np.int8)
    for label, seeds in enumerate((marks.background_seeds, marks.object_seeds)):
        holds[tuple(local(seeds, region).T)] = label
    strokes = []
    for stroke in marks.strokes:
        points = local(stroke.points, region)
        if len(points := points[holds[tuple(points.T)] == stroke.label]):
            strokes.append(Seeds(points, stroke.label))
    return strokes
