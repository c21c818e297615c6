"""A mask's expected Dice. It is an estimate, and proves nothing.

Two signs tell the most: how well the mask agrees with the network's answer to the prompts, and with its answer to a
fresh box around the mask. training/fit_estimate.py fits the logistic regression from the signs to the Dice.
"""

import functools
import hashlib
import json
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage as ndi
from scipy.special import expit

from ..energy import BACKGROUND, FREE, NAT, OBJECT
from ..grid import Array, Region, bounding_region, corners, extent, region_around
from ..learned.features import GRID, MARGIN
from ..learned.network import UNet
from ..learned.resample import resample
from ..learned.view import NetworkInput, strokes_in, strokes_key
from ..native import in_parallel
from ..terms.marks import Marks
from ..terms.volume import Volume
from .job import FITTED, Fit, Job

CALIBRATION = Path(__file__).with_name("estimate.json")
SAMPLES = {2: 240, 3: 72}  # Along an axis. Of a larger region only every n-th voxel is read.
TIGHT_SLACK, LOOSE_SLACK = 0.08, 0.2  # Of the mask's size, between it and the sides of the boxes that are tried.
TURN = 2  # Which mirror image the network sees: not the first, which has made the mask.
USUAL_SPAN = 0.75  # Of a drawn box's side. A mask that spans less may have missed a part.
LEAST_LOSS = 0.01  # Losses of Dice below this are not told apart.


def is_learned(job: Job, fit: Fit) -> bool:
    """Whether the fit's costs are the network's answer to the prompts, and no prior's or template's."""
    return job.settings.method == "auto" and fit.scope == FITTED


@dataclass(frozen=True, eq=False)
class DiceEstimator:
    """Estimates the Dice of masks in `region`, on any thread and at any time after the solve.

    Attributes:
        hard: the solve's constraints. The other objects are taken from these, since they may change afterwards.
        costs: the solve's, if they are the network's. Otherwise the network is shown the prompts anew.
        has_box: whether a person has said how far the object reaches.
        known: what the network said, by the digest of all that it was shown other than the image.
    """

    volume: Volume
    marks: Marks
    region: Region
    hard: Array
    costs: Array | None
    has_box: bool
    known: dict[bytes, float]
    network: UNet | None

    @classmethod
    def of(cls, job: Job, fit: Fit, is_learned: bool = False) -> "DiceEstimator":
        costs, known = fit.energy.unary if is_learned else None, job.memo("estimates", None, dict[bytes, float])
        return cls(job.volume, job.marks, fit.region, fit.energy.hard, costs, bool(job.marks.rois), known, job.network)

    def __call__(self, labels: Array) -> dict[int, float]:
        """The expected Dice of each label of the region."""
        if labels.max(initial=0) <= 1:
            return {1: self.expected_dice(labels, 1)} if labels.any() else {}
        ids = np.unique(labels[labels > 0])
        boxes = ndi.find_objects(np.where(labels > 0, np.searchsorted(ids, labels) + 1, 0))
        estimates = in_parallel(lambda own: self.expected_dice(labels, *own), zip(ids, boxes, strict=True))
        return dict(zip(ids.tolist(), estimates, strict=True))

    def expected_dice(self, labels: Array, label: int, bounds: Region | None = None) -> float:
        """Of one of the region's labels, which must be there. `bounds` spares the search for it."""
        weights = _calibration()
        return float(expit(sum(weights[name] * sign for name, sign in self.signs(labels, label, bounds).items())))

    def signs(self, labels: Array, label: int, bounds: Region | None = None) -> dict[str, float]:
        """What the calibration weighs. Any change here needs a new fit."""
        start, stop = corners(bounds or bounding_region(labels == label)) + corners(self.region)[0]
        tight, loose = (
            region_around(start, stop, slack * (stop - start), self.volume.shape)
            for slack in (TIGHT_SLACK, LOOSE_SLACK)
        )
        fitted = _View(self, labels, label, tight)
        if self.costs is None:
            prompted = _View(self, labels, label, self.marks.bounds if self.has_box else loose).loss()
        else:
            some = tuple(slice(None, None, step) for step in _steps(self.region))
            hard = self.hard[some]
            chances = np.where(hard == FREE, expit(self.costs[some] / -NAT), hard == OBJECT)
            prompted = _log_loss(chances, labels[some] == label)
        spans = (stop - start) / extent(self.marks.bounds) if self.has_box else np.ones(1)
        return {
            "constant": 1.0,
            "is a volume": labels.ndim - 2.0,
            "has a box": float(self.has_box),
            "strokes": math.log1p(len(fitted.strokes)),
            "loss to the prompts' answer": prompted,
            "loss to a fresh box's answer": fitted.loss(),
            "shortfall in the box": float(np.maximum(USUAL_SPAN - spans, 0).mean()),
        }

    @functools.cached_property
    def taken(self) -> Array:
        """Where in the region other objects and background seeds lie."""
        taken: Array = self.marks.inside(self.region) & (self.hard == BACKGROUND)
        return taken


class _View:
    """One label and the strokes, in a box with the margin that the network knows."""

    def __init__(self, judge: DiceEstimator, labels: Array, label: int, box: Region) -> None:
        self._judge, (start, stop) = judge, corners(box)
        self._crop = region_around(start, stop, MARGIN[labels.ndim] * (stop - start), judge.volume.shape)
        self._read = tuple(slice(s.start, s.stop, step) for s, step in zip(self._crop, _steps(self._crop), strict=True))
        found, inside = self._sampled(labels, judge.region), self._sampled(np.broadcast_to(True, extent(box)), box)
        self._mask = found == label
        self._is_open = inside & ~self._sampled(judge.taken, judge.region) & (self._mask | (found == 0))
        self.strokes = strokes_in(judge.marks, self._crop)

    def loss(self) -> float:
        """The `_log_loss` of the mask against the network's answer, for which it is not shown the mask."""
        shown = repr(self._read).encode() + np.packbits([self._mask, self._is_open]).tobytes()
        known, key = self._judge.known, hashlib.sha256(shown + strokes_key(self.strokes)).digest()
        if key not in known:
            box = np.where(self._is_open, np.int8(1), np.int8(-1))
            network_input = NetworkInput(self._judge.volume.patch(self._read), box, GRID[box.ndim], self._judge.network)
            seeds = network_input.seed_maps(self.strokes, extent(self._crop))
            chances = expit(network_input.ask(seeds, None, TURN)) * network_input.is_allowed
            known[key] = _log_loss(chances, resample(self._mask, network_input.grid))
        return known[key]

    def _sampled(self, values: Array, region: Region) -> Array:
        """`values` lie on `region`. These are they at the voxels that are read, and 0 beyond the region."""
        shape, source, target = [], [], []
        for read, span in zip(self._read, region, strict=True):
            places = range(read.start, read.stop, read.step)
            first, last = (len(range(read.start, min(end, read.stop), read.step)) for end in (span.start, span.stop))
            shared = places[first:last]
            shape.append(len(places))
            target.append(slice(first, last))
            source.append(slice(shared[0] - span.start, shared[-1] - span.start + 1, read.step) if shared else slice(0))
        sampled = np.zeros(shape, values.dtype)
        sampled[tuple(target)] = values[tuple(source)]
        return sampled


def _steps(region: Region) -> list[int]:
    return [math.ceil(size / SAMPLES[len(region)]) for size in extent(region)]


def _log_loss(chances: Array, mask: Array) -> float:
    """The logarithm of one less the soft Dice."""
    total = float(chances.sum()) + float(mask.sum())
    return math.log(LEAST_LOSS + 1 - 2 * float(np.minimum(chances, mask).sum()) / max(total, 1e-6))


@functools.cache
def _calibration() -> dict[str, float]:
    weights: dict[str, float] = json.loads(CALIBRATION.read_text(encoding="utf-8"))
    return weights
