"""What the classic methods share: where to cut, where to sample background, and the terms that never change."""

import functools
import math
from collections.abc import Callable, Iterator

import numpy as np
from scipy import ndimage as ndi

from ..energy import BACKGROUND, OBJECT, Energy, quantise
from ..grid import Array, Region, Weights, corners, extent, region_around, whole_region, within
from ..terms.appearance import bin_probabilities, histogram_surprise, mixture_surprise
from ..terms.bins import GRID_LEVELS, Bins, grid_bins, mixture_bins
from ..terms.contrast import contrast_weights, flat_face_weight
from ..terms.shape import middle_half
from .job import Fit, Job, Value

# The rim around a box from which background is sampled, as a share of the box's size, and at least in voxels.
CONTEXT_SHARE, MIN_CONTEXT = 0.25, 3
# How far from the seeds the first window reaches when there is no box, in finest voxels.
FIRST_REACH = 32
EDGE_FLOOR, EDGE_STRENGTH = 1.0, 10.0  # nats; the thesis' λ1 and λ2 for histograms
BIAS_NATS = 6.0
BIAS_SHARE = 0.25  # of the region's size
# A box's middle is likelier object than its corners, by twice this many nats. They break even at this share of
# the way from the middle to a side.
CENTRE_NATS, NEUTRAL_RADIUS = 1.0, 0.9
# The boundary of an object smaller than this many finest voxels weighs less, or it would shrink to nothing.
FULL_SIZE = 150
LEAST_FILL = 0.1  # of the middle half of a box
# Of a flat and of a deep box. Once its middle has to be favoured, a mask may fill no more than an ellipsoid does.
MOST_FILL, ELLIPSOID_FILL = {2: 0.85, 3: 0.7}, {2: math.pi / 4, 3: math.pi / 6}
# A mask's colours are its own if fewer than this share of its voxels have a match around the box.
MOST_MATCHED = 0.25
# Where a method finds no object in a box, or the whole box, the middle is favoured by each of these in turn.
CENTRING_NATS = 1.0, 2.0, 4.0, 8.0
THIN_AXIS = 4  # voxels; an object may well fill a stack this thin


class ObjectScene:
    """One object's surroundings.

    Attributes:
        region: what is cut. `hard` and `seed_bias` have its shape.
        context: what is read, which holds `region` at `crop`. `pixels` and `known` have its shape.
        known: the voxels that tell of appearance: neither missing nor in accepted objects.
        seed_bias: the seeds' sway on their surroundings, in nats, and that of the box's middle.
        centring: how many nats the box's middle is favoured by, beyond what the method itself does.
    """

    def __init__(self, job: Job, region: Region, context: Region, centring: float = 0) -> None:
        self.job, self.region, self.context, self.crop = job, region, context, within(region, context)
        self.pixels, missing = job.patch(context)
        self._missing = np.zeros(extent(context), bool) if missing is None else missing
        self.hard = job.marks.hard(region)
        self.known = ~(job.marks.occupied(context) | self._missing)
        self.size = size_of(region, job.volume.spacing)
        self.smoothness_share = smoothness_share(region, job.volume.spacing)
        self.seed_bias = np.zeros(self.hard.shape, np.float32)
        job.bias(self.seed_bias, self.pixels[:, *self.crop], region, BIAS_SHARE * self.size, BIAS_NATS, heeded=np.inf)
        self.centring = centring
        if centring:
            self.seed_bias += job.cancellable(region, lambda: centring * self._off_centre())

    @classmethod
    def of_rois(cls, job: Job, context_share: float = CONTEXT_SHARE, centring: float = 0) -> "ObjectScene":
        region = region_around(*corners(job.marks.bounds), 1, job.volume.shape)
        return cls(job, region, roi_region(job, context_share), centring)

    @classmethod
    def attempts(cls, job: Job, context_share: float) -> Iterator["ObjectScene"]:
        """The scene of the ROIs, then the same with its middle favoured more and more."""
        return (cls.of_rois(job, context_share, centring) for centring in (0, *CENTRING_NATS))

    @property
    def is_last_attempt(self) -> bool:
        return self.centring == CENTRING_NATS[-1]

    def scoped(self, scope: str) -> str:
        return f"{scope}, with the middle of the box favoured" if self.centring else scope

    def weights(self, floor: float = EDGE_FLOOR, strength: float = EDGE_STRENGTH) -> Weights:
        return edge_weights(self.job, self.region, floor, strength, self.context)

    def bins(self, levels: dict[int, int] = GRID_LEVELS) -> Bins:
        """Of the context."""
        if self.job.settings.appearance == "mixture":
            return self.job.memo("mixture bins", self.context, lambda: mixture_bins(self.pixels, self.job.monitor))
        key = self.context, levels
        return self.job.memo("bins", key, lambda: self.cancellable(lambda: grid_bins(self.pixels, levels)))

    def cancellable(self, compute: Callable[[], Value]) -> Value:
        return self.job.cancellable(self.context, compute)

    def in_context(self, mask: Array) -> Array:
        wide = np.zeros(self.known.shape, bool)
        wide[self.crop] = mask
        return wide

    def is_filled_by(self, mask: Array) -> bool:
        """Whether a mask holds enough of the box's middle to be what it was drawn for. Without a box, any does."""
        if not self.job.marks.rois:
            return bool(mask.any())
        middle = middle_half(whole_region(mask.shape))
        return bool(np.count_nonzero(mask[middle]) > LEAST_FILL * np.count_nonzero(self.hard[middle] != BACKGROUND))

    def is_answered_by(self, mask: Array) -> bool:
        """Whether a mask is neither next to nothing nor the whole box, or else has colours of its own."""
        marks, sides = self.job.marks, extent(self.job.marks.bounds)
        axes = len(sides) if min(sides) > THIN_AXIS else 2
        most = (ELLIPSOID_FILL if self.centring else MOST_FILL)[axes] * math.prod(sides)
        if not marks.rois or (self.is_filled_by(mask) and np.count_nonzero(mask) <= most):
            return True
        return self.cancellable(lambda: self._has_own_colours(mask))

    def _has_own_colours(self, mask: Array) -> bool:
        bins = self.bins()
        own = bins.histogram(self.in_context(mask) & self.known)
        return bool(np.minimum(own, self.around(bins, as_large_as_box=True)).sum() < MOST_MATCHED * own.sum())

    def around(self, bins: Bins, as_large_as_box: bool) -> Array:
        """Counts of the background around the ROIs. Where the image ends near them, that little can stand for more."""
        marks = self.job.marks
        counts: Array = bins.histogram(~marks.inside(self.context) & self.known) + self.stand_in_background(bins)
        return counts * max(1, math.prod(extent(marks.bounds)) // max(1, counts.sum())) if as_large_as_box else counts

    def first_guess(self) -> tuple[Array, Array]:
        """Samples of the object and of background in the context, from the marks alone."""
        is_object = (self.hard == OBJECT) | (self.seed_bias < -BIAS_NATS / 2)
        may_be_object = (self.hard != BACKGROUND) & (self.seed_bias <= BIAS_NATS / 2)
        inside = self.in_context(may_be_object if self.job.marks.rois else is_object)
        return inside & ~self._stand_in | self.in_context(is_object), ~self.in_context(may_be_object) | self._stand_in

    def stand_in_background(self, bins: Bins) -> Array:
        """Counts of a background as large as the image, if the marks leave none, and else zeros."""
        rim = self._stand_in & self.known
        counts: Array = bins.histogram(rim) * (rim.size // max(1, int(rim.sum())))
        return counts

    @functools.cached_property
    def _stand_in(self) -> Array:
        """Where a box or window covers the whole image, the rim of what was measured stands in for the background."""
        if not self.job.marks.inside(self.context).all():
            return np.zeros_like(self.known)
        sides = [3 if size > THIN_AXIS else 1 for size in self.known.shape]
        beyond = ~ndi.binary_fill_holes(~self._missing) if self._missing.any() else self._missing
        rim: Array = ndi.maximum_filter(beyond, sides, mode="constant", cval=True)
        return rim

    def surprise(self, samples: Array) -> Array:
        """-log P(colour) over the context, under a model of the samples."""
        if self.job.settings.appearance == "mixture":
            surprise = mixture_surprise(self.pixels, samples & self.known, self.job.monitor)
        else:
            surprise = histogram_surprise(self.bins(), samples & self.known)
        surprise *= self.known
        return surprise

    def fitted_energy(self, is_object: Array, is_background: Array) -> Energy:
        """The energy under appearance models of these samples."""
        share = self.smoothness_share
        weights = self.weights(share * EDGE_FLOOR, share * EDGE_STRENGTH)

        def fit() -> Energy:
            inside, outside = self.surprise(is_object), self.surprise(is_background)
            unary = inside[self.crop] - outside[self.crop] + self._placement
            return Energy(unary, weights, self.hard, constant=int(outside.sum(dtype=np.int64)))

        return self.cancellable(fit)

    @functools.cached_property
    def _placement(self) -> Array:
        if not self.job.marks.rois:
            return quantise(self.seed_bias)
        off_centre = CENTRE_NATS * self._off_centre()
        return quantise(self.seed_bias + off_centre + self.border_costs(EDGE_FLOOR + EDGE_STRENGTH))

    def _off_centre(self) -> Array:
        """Over the region: negative in its middle, and zero at `NEUTRAL_RADIUS`."""
        axes = np.ix_(*(np.linspace(-1, 1, size + 2, dtype=np.float32)[1:-1] for size in self.hard.shape))
        costs: Array = np.minimum(sum(axis**2 for axis in axes), 2) - NEUTRAL_RADIUS**2
        return costs

    def border_costs(self, flat_nats: float) -> Array:
        """What a boundary along the image's border costs, as far as the voxels there look like background.

        Were it free, a box that reaches the border would be cheapest to take whole. `flat_nats` is the full weight of
        an edge with no contrast.
        """
        job, faces = self.job, np.zeros(self.hard.shape, np.float32)
        for axis, (span, size) in enumerate(zip(job.marks.bounds, job.volume.shape, strict=True)):
            if job.marks.rois and size > THIN_AXIS:
                ends = [end for end, is_reached in ((0, span.start == 0), (-1, span.stop == size)) if is_reached]
                np.moveaxis(faces, axis, 0)[ends] += flat_face_weight(axis, job.volume.spacing)
        if faces.any():
            bins = self.bins()
            in_box, around = (bin_probabilities(bins, samples & self.known) for samples in self.first_guess())
            likeness = np.where(self.known, np.minimum(around / in_box, 1)[bins.of_voxel], 1)[self.crop]
            faces *= job.settings.smoothness * self.smoothness_share * flat_nats * likeness
        return faces


def fit_around_marks(job: Job, fit_in: Callable[[ObjectScene], Fit], context_share: float = CONTEXT_SHARE) -> Fit:
    """Fit within the ROIs or, without any, in a window that grows until the object no longer presses on it."""
    if job.marks.rois:
        for scene in ObjectScene.attempts(job, context_share):
            fitted = fit_in(scene)
            if scene.is_answered_by(job.minimise(fitted.energy).mask):
                break
        return fitted._replace(scope=scene.scoped(fitted.scope))
    seeds, spacing = job.marks.bounds, job.volume.spacing
    reach = FIRST_REACH + 0.25 * size_of(seeds, spacing)
    region = region_around(*corners(seeds), reach / spacing + 1, job.volume.shape)
    while True:
        fitted, reach = fit_in(ObjectScene(job, region, region)), 2 * reach
        wider = region_around(*corners(seeds), reach / spacing + 1, job.volume.shape)
        rim = ndi.binary_dilation(~job.marks.inside(region))
        if wider == region or not job.fits(wider) or not job.minimise(fitted.energy).mask[rim].any():
            return fitted
        region = wider


def roi_region(job: Job, share: float = CONTEXT_SHARE) -> Region:
    """The ROIs with a rim of background around them, which is thinner if the limit of size calls for that."""
    bounds, least = job.marks.bounds, np.ceil(MIN_CONTEXT / job.volume.spacing)
    region = region_around(*corners(bounds), np.maximum(share * np.array(extent(bounds)), least), job.volume.shape)
    return region if job.fits(region) else region_around(*corners(bounds), least, job.volume.shape)


def size_of(region: Region, spacing: Array) -> float:
    """The geometric mean of a region's sides, in finest voxels."""
    return float(np.exp(np.log(extent(region) * spacing).mean()))


def smoothness_share(region: Region, spacing: Array) -> float:
    """How much of its full weight the boundary of an object in this region has."""
    return min(1, size_of(region, spacing) / FULL_SIZE)


def edge_weights(job: Job, region: Region, floor: float, strength: float, context: Region | None = None) -> Weights:
    """Contrast-sensitive weights, times the smoothness setting. The same arguments give the same dictionary."""
    scale, read = job.settings.smoothness, context or region

    def weigh() -> Weights:
        pixels = job.patch(read).pixels[:, *within(region, read)]
        arguments = pixels, job.volume.spacing, scale * floor, scale * strength, job.monitor
        return job.cancellable(region, lambda: contrast_weights(*arguments))

    return job.memo("weights", (region, read, floor, strength), weigh)
