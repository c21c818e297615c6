"""The network's answers about one region of an image, as the prompts arrive one by one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi
from scipy.special import expit

from ..grid import Array, Region
from ..prompts import Seeds
from ..terms.marks import Marks, local
from ..terms.volume import Patch
from .features import GRID, describe, inputs
from .network import trained
from .resample import resample

FIRST_PASSES = 4
# A region with more voxels than this grid along its second longest axis gets one more pass on it.
FINE_GRID = {2: (128, 128), 3: (48, 48, 48)}
FINE_SHARE = 0.7
# How far a stroke changes the answer, in sides of the region: further if it is long, or lies deep in an error.
LEAST_REACH, REACH_PER_DEPTH, MOST_REACH = 0.16, 6.0, 0.7
FADING_SHARE = 0.6  # of the reach
# Of a long list of strokes, at least this many of the last are shown one at a time, and the others at once.
REPLAYED = 16
LEAST_PEAK = 2.0  # nats
SETTLED_NATS, LEAST_CHANGE = 3.0, 0.3


class Lens:
    """A patch on one grid. `box` is as for `features.inputs`, at any resolution."""

    def __init__(self, patch: Patch, box: Array, grid: tuple[int, ...]) -> None:
        self.grid = grid
        self._picture = describe(_on_grid(patch, grid))
        self._box = resample(box, grid)
        self.is_allowed = self._box > -0.9

    def features(self, seeds: Array, logits: Array | None) -> Array:
        return inputs(self._picture, self._box, seeds, None if logits is None else expit(logits) * self.is_allowed)

    def ask(self, seeds: Array, logits: Array | None, turn: int) -> Array:
        """One pass. Each turn sees another mirror image, so that the network's chance errors do not add up."""
        axes = range(-len(self.grid), 0)
        mirrored = [(), tuple(axes), (-1,), tuple(axes[:-1])][turn % 4]
        features = np.flip(self.features(seeds, logits), mirrored)
        answer: Array = np.flip(trained(len(self.grid))(features)[0], mirrored)
        return answer

    def first_answer(self, seeds: Array, passes: int) -> Array:
        logits = self.ask(seeds, None, 0)
        for turn in range(1, passes):
            logits = (logits + self.ask(seeds, logits, turn)) / 2
        # The annotator says that there is an object, so the likeliest place is taken even if it is unlikely.
        return logits + max(0.0, LEAST_PEAK - float(logits[self.is_allowed].max(initial=-20)))

    def seed_maps(self, strokes: Sequence[Seeds], size: Sequence[int]) -> Array:
        """The cells with background seeds and those with object seeds. In a cell that has both, the later wins."""
        labels = np.full(self.grid, -1, np.int8)
        for stroke in strokes:
            labels[tuple(cells_of(stroke.points, size, self.grid).T)] = stroke.label
        return np.stack([labels == 0, labels == 1])


class _Answer(NamedTuple):
    key: bytes
    coarse: Array
    fine: Array


class View:
    """Gives the log odds of object on a grid over a patch, and remembers them after each stroke.

    `box` is as for `features.inputs`, and strokes are in the patch's coordinates.
    """

    def __init__(self, patch: Patch, box: Array) -> None:
        self._size, ndim = box.shape, box.ndim
        self._is_fenced = box.max() > 0
        self._coarse = Lens(patch, box, GRID[ndim])
        self._fine = Lens(patch, box, FINE_GRID[ndim]) if sorted(box.shape)[-2] > FINE_GRID[ndim][0] else None
        self._answers: list[_Answer] = []

    def logits(self, strokes: Sequence[Seeds]) -> list[Array]:
        """The answer to the opening prompts, and that after each later stroke."""
        opening = max(0, len(strokes) // REPLAYED - 1) * REPLAYED
        if not self._is_fenced:
            opening = max(opening, next((n for n, stroke in enumerate(strokes, 1) if stroke.label), 0))
        keys = [strokes_key(strokes[:opening]), *(strokes_key([stroke]) for stroke in strokes[opening:])]
        for turn, key in enumerate(keys):
            if turn == len(self._answers) or self._answers[turn].key != key:
                del self._answers[turn:]
                self._answers.append(_Answer(key, *self._answer(strokes[: opening + turn], turn)))
        return [answer.fine for answer in self._answers[: len(keys)]]

    def _answer(self, strokes: Sequence[Seeds], turn: int) -> tuple[Array, Array]:
        seeds = self._coarse.seed_maps(strokes, self._size)
        if not turn:
            coarse = self._coarse.first_answer(seeds, FIRST_PASSES)
            return coarse, self._sharpened(coarse, strokes, turn)
        last = self._answers[-1]
        coarse = self._near(strokes[-1], last.coarse, self._coarse.ask(seeds, last.coarse, turn))
        if self._fine is None:
            return coarse, coarse
        fine = self._near(strokes[-1], last.fine, self._sharpened(coarse, strokes, turn))
        # Changes that cannot move the boundary are left out: the fewer there are, the sooner the flow is mended.
        is_settled = np.minimum(np.abs(fine), np.abs(last.fine)) * (fine * last.fine > 0) > SETTLED_NATS
        return coarse, np.where(is_settled | (np.abs(fine - last.fine) < LEAST_CHANGE), last.fine, fine)

    def _sharpened(self, coarse: Array, strokes: Sequence[Seeds], turn: int) -> Array:
        if self._fine is None:
            return coarse
        logits = resample(coarse, self._fine.grid)
        logits += FINE_SHARE * (self._fine.ask(self._fine.seed_maps(strokes, self._size), logits, turn) - logits)
        return logits

    def _near(self, stroke: Seeds, old: Array, new: Array) -> Array:
        """`old`, moved to `new` around the stroke and only in its favour, so that a correction spoils nothing else."""
        cells = cells_of(stroke.points, self._size, old.shape)
        distance = _distance(cells, old.shape) / len(old)
        depth = distance[(old > 0) == stroke.label].min(initial=1)
        reach = min(LEAST_REACH + REACH_PER_DEPTH * depth + np.ptp(cells, axis=0).max() / len(old), MOST_REACH)
        change = (np.maximum if stroke.label else np.minimum)(new - old, 0)
        blend: Array = old + ((1 - distance / reach) / FADING_SHARE).clip(0, 1).astype(np.float32) * change
        return blend


def cells_of(points: Array, size: Sequence[int], grid: tuple[int, ...]) -> Array:
    """The cells that hold these voxels, when `grid` is laid over a region of `size`."""
    cells: Array = (2 * points + 1) * grid // (2 * np.array(size))
    return cells


def strokes_key(strokes: Sequence[Seeds]) -> bytes:
    return b"".join(np.append((s.label, len(s.points)), s.points).tobytes() for s in strokes)


def strokes_in(marks: Marks, region: Region) -> list[Seeds]:
    """The strokes in order, in the coordinates of `region`, less the seeds that were overruled or lie outside it."""
    held = [set(_flat(seeds, marks.shape).tolist()) for seeds in (marks.background_seeds, marks.object_seeds)]
    strokes = []
    for stroke in marks.strokes:
        is_held = [voxel in held[stroke.label] for voxel in _flat(stroke.points, marks.shape).tolist()]
        if len(points := local(stroke.points[is_held], region)):
            strokes.append(Seeds(points, stroke.label))
    return strokes


def _flat(points: Array, shape: tuple[int, ...]) -> Array:
    return np.asarray(np.ravel_multi_index(tuple(points.T), shape))


def _distance(cells: Array, grid: tuple[int, ...]) -> Array:
    distance: Array
    if len(cells) == 1:
        offsets = zip(np.indices(grid, sparse=True), cells[0], strict=True)
        distance = np.sqrt(sum((axis - at) ** 2 for axis, at in offsets))
    else:
        unmarked = np.ones(grid, bool)
        unmarked[tuple(cells.T)] = False
        distance = ndi.distance_transform_edt(unmarked)
    return distance


def _on_grid(patch: Patch, grid: tuple[int, ...]) -> Array:
    """Cell averages of the voxels that are there. A cell that has none copies the nearest that has."""
    if patch.missing is None or patch.missing.all():
        return resample(patch.pixels, grid)
    share = resample(~patch.missing, grid)
    nearest = ndi.distance_transform_edt(share == 0, return_distances=False, return_indices=True)
    filled: Array = resample(patch.pixels * ~patch.missing, grid)[:, *nearest] / share[*nearest]
    return filled
