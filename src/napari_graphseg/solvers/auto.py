"""The default method."""

from ..grid import Region, corners, extent, region_around
from . import graphcut
from .job import Fit, Job


def fit(job: Job) -> Fit:
    return graphcut.fit(job)


def deepen(job: Job, axis: int) -> Region:
    """The box of an object whose outline on one slice across `axis` is the job's only fence."""
    bounds, spacing = job.marks.bounds, job.volume.spacing
    width = max(size * spacing[other] for other, size in enumerate(extent(bounds)) if other != axis)
    margin = [width / 2 / spacing[axis] * (other == axis) for other in range(len(bounds))]
    return region_around(*corners(bounds), margin, job.volume.shape)
