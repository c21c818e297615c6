"""The network's first answer about one region of an image."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import ndimage as ndi
from scipy.special import expit

from ..grid import Array, Region
from ..native import in_parallel
from ..prompts import Seeds
from ..terms.marks import Marks, local
from ..terms.pieces import pieces_holding
from ..terms.volume import Patch
from .features import GRID, describe, inputs
from .network import GRID_STEP, UNet, trained
from .resample import resample

FIRST_PASSES = 4
# A region with more voxels than one of these grids along its second longest axis gets one more pass on it.
FINE_GRID = {2: (128, 128), 3: (48, 48, 48)}
FINEST_GRID = {2: (224, 224), 3: (64, 64, 64)}
FINE_SHARE = 0.7  # of a finer pass's change
MOST_CONSISTENCY_LOST = 0.1  # soft Dice, between the answers to two mirror images
LEAST_PEAK = 2.0  # nats
BOX_FILL = 0.82  # an object spans about this share of each side of its box
LEAST_FILL = 0.72  # a mask that stays below this lies in a careless box, whose sides say nothing of its size
FILL_NATS, MOST_FILL_NATS = 25.0, 2.0  # what spanning the whole box is worth, and the most that is paid towards it


class NetworkInput:
    """A patch on one grid. `box` is as for `features.inputs`, at any resolution. No `network` means the shipped."""

    def __init__(self, patch: Patch, box: Array, grid: tuple[int, ...], network: UNet | None = None) -> None:
        self.grid, self._network = grid, network or trained(len(grid))
        self._picture = describe(_on_grid(patch, grid))
        self._box = resample(box, grid)
        self.is_allowed = self._box > -0.9

    def features(self, seeds: Array, logits: Array | None) -> Array:
        return inputs(self._picture, self._box, seeds, None if logits is None else expit(logits) * self.is_allowed)

    def ask(self, seeds: Array, logits: Array | None, turn: int) -> Array:
        """One pass. Each turn sees another mirror image, so that the network's chance errors do not add up."""
        mirrored = mirrored_axes(len(self.grid), turn)
        features = np.flip(self.features(seeds, logits), mirrored)
        answer: Array = np.flip(self._network(features)[0], mirrored)
        return answer

    def first_answer(self, seeds: Array, passes: int, may_miss: bool = False) -> Array:
        logits = self.ask(seeds, None, 0)
        for turn in range(1, passes):
            logits = (logits + self.ask(seeds, self._filling(logits), turn)) / 2
        logits = self._filling(logits)
        if may_miss:
            return logits
        # The annotator says that there is an object, so the likeliest place is taken even if it is unlikely.
        return logits + max(0.0, LEAST_PEAK - float(logits[self.is_allowed].max(initial=-20)))

    def _filling(self, logits: Array) -> Array:
        """Raised, if doubtful parts would bring the mask much nearer to the box's sides. A clear edge stays put."""
        inside = self._box > 0.5
        if not inside.any():
            return logits
        boxed, axes = np.where(inside, logits, -np.inf), set(range(logits.ndim))
        peaks = [boxed.max(axis=tuple(axes - {axis})) for axis in axes]
        rises = np.linspace(0, MOST_FILL_NATS, 9)
        fills = (np.concatenate([peak[peak > -np.inf] for peak in peaks]) > -rises[:, None]).mean(axis=1)
        return logits + float(rises[np.argmax(FILL_NATS * fills.clip(LEAST_FILL, BOX_FILL) - rises)])

    def seed_maps(self, strokes: Sequence[Seeds], size: Sequence[int]) -> Array:
        """The cells with background seeds and those with object seeds. In a cell that has both, the later wins."""
        labels = np.full(self.grid, -1, np.int8)
        for stroke in strokes:
            labels[tuple(cells_of(stroke.points, size, self.grid).T)] = stroke.label
        return np.stack([labels == 0, labels == 1])


def mirrored_axes(ndim: int, turn: int) -> tuple[int, ...]:
    axes = range(-ndim, 0)
    return [(), tuple(axes), (-1,), tuple(axes[:-1])][turn % 4]


def first_logits(patch: Patch, box: Array, strokes: Sequence[Seeds], network: UNet | None = None) -> Array:
    """The log odds of object at each voxel of a patch, from the opening prompts.

    `box` is as for `features.inputs`, and the strokes are in the patch's coordinates.
    """
    size, grid = box.shape, GRID[box.ndim]
    network_input = NetworkInput(patch, box, grid, network)
    logits = network_input.first_answer(network_input.seed_maps(strokes, size), FIRST_PASSES)
    for turn, finer in enumerate((FINE_GRID[box.ndim], FINEST_GRID[box.ndim])):
        if sorted(size)[-2] > finer[0]:
            sides = np.clip(np.add(size, np.negative(size) % GRID_STEP), grid, finer)
            network_input = NetworkInput(patch, np.minimum(box, 0), tuple(sides.tolist()), network)
            logits = resample(logits, network_input.grid)
            logits = logits + FINE_SHARE * (
                network_input.ask(network_input.seed_maps(strokes, size), logits, turn) - logits
            )
    return resample(logits, size)


def trusted(network: UNet | None, patch: Patch, box: Array, strokes: Sequence[Seeds]) -> UNet | None:
    """A tuned network, or None if this object confuses it much more than it does the shipped one.

    Unlike images can share a texture. A network that is out of its depth gives other answers to mirror images.
    """

    def consistency(own: UNet | None) -> float:
        shown = NetworkInput(patch, box, GRID[box.ndim], own)
        seeds = shown.seed_maps(strokes, box.shape)
        first, second = (expit(shown.ask(seeds, None, turn)) * shown.is_allowed for turn in range(2))
        return float(2 * (first * second).sum() / (first.sum() + second.sum() + 1e-6))

    if network is None:
        return None
    tuned, shipped = in_parallel(consistency, [network, None])
    return network if tuned > shipped - MOST_CONSISTENCY_LOST else None


def grown_from(mask: Array, anchors: Array | tuple[Any, ...]) -> Array:
    """The cells that the index `anchors` picks, and the parts of `mask` that are joined to them."""
    mask = mask.copy()
    mask[anchors] = True
    return pieces_holding(mask, anchors)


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


def _on_grid(patch: Patch, grid: tuple[int, ...]) -> Array:
    """Cell averages of the voxels that are there. A cell that has none copies the nearest that has."""
    if patch.missing is None or patch.missing.all():
        return resample(patch.pixels, grid)
    share = resample(~patch.missing, grid)
    nearest = ndi.distance_transform_edt(share == 0, return_distances=False, return_indices=True)
    filled: Array = resample(patch.pixels * ~patch.missing, grid)[:, *nearest] / share[*nearest]
    return filled
