"""One plausible object, on a coarse grid, and the prompts under which it is cut at voxel level."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from ...grid import Array, Region, bounding_region, corners, extent, region_around
from ...prompts import Box, Prior, Prompt
from ...terms.marks import Marks
from ..job import Job

SURE_NATS = 6.0
ROOM = 0.15  # around a proposal that no box holds, as a share of its size


@dataclass(frozen=True, eq=False)
class Proposal:
    """The log odds of object on a grid laid over `region`. Some are positive, and all else is background."""

    region: Region
    logits: Array

    def bounds(self) -> Region:
        shares = np.divide(corners(bounding_region(self.logits > 0)), self.logits.shape)
        start, stop = corners(self.region)[0] + shares * extent(self.region)
        return region_around(np.maximum(start, corners(self.region)[0]), stop, 0, [s.stop for s in self.region])

    def room(self, shape: Sequence[int]) -> Region:
        """Where it is cut if no box holds it."""
        bounds = self.bounds()
        return region_around(*corners(bounds), ROOM * np.array(extent(bounds)) + 2, shape)

    def on(self, region: Region, grid: Sequence[int]) -> Array:
        """The log odds on another grid over another region, interpolated linearly."""
        logits = self.logits
        for axis, (own, other, count) in enumerate(zip(self.region, region, grid, strict=True)):
            centres = other.start + (np.arange(count) + 0.5) * (other.stop - other.start) / count
            places = (centres - own.start) * logits.shape[axis] / (own.stop - own.start) - 0.5
            below, part = np.divmod(places, 1)
            low, high = (logits.take(below.astype(int) + step, axis, mode="clip") for step in (0, 1))
            logits = low + (high - low) * part.astype(np.float32).reshape(-1, *(1,) * (logits.ndim - 1 - axis))
            np.moveaxis(logits, axis, 0)[(centres < own.start) | (centres >= own.stop)] = -SURE_NATS
        return logits

    def as_prior(self, job: Job, prompts: Sequence[Prompt]) -> Job:
        """The job of correcting this proposal by the prompts, which then cut it like any other tool's answer."""
        shape = job.volume.shape
        prior = Prior(_Probability(self, shape))
        marks = Marks([*prompts, prior], shape)
        if not marks.rois:
            room = self.room(shape)
            marks = Marks([Box(*corners(room if job.fits(room) else self.bounds())), *prompts, prior], shape)
        return replace(job, marks=marks)


@dataclass(frozen=True)
class _Probability:
    """A proposal as a lazy array of the image's shape."""

    proposal: Proposal
    shape: tuple[int, ...]

    def __getitem__(self, region: Region) -> Array:
        probability: Array = expit(self.proposal.on(region, extent(region)))
        return probability
