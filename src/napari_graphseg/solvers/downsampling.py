"""A job on every n-th voxel of a region, for a quick first answer."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..grid import Array, Region, corners, extent, region_around
from ..prompts import Occupied, Outline, Seeds
from ..result import Result
from ..terms.marks import Marks, local
from ..terms.volume import Volume
from .job import Job, Memo

SLOW_VOXELS, ROUGH_VOXELS = 10**6, 50_000


def downsampled(job: Job, context: Region, voxels: float) -> tuple[Job, Array]:
    """The job's ROIs and seeds on a copy of `context` with at most this many voxels, and the step along each axis."""
    strides = _strides_for(extent(context), job.volume.spacing, voxels)
    job.monitor.report("Reading the image")

    def read() -> tuple[Volume, Memo]:
        return job.cancellable(context, lambda: _downsampled(job.volume, context, strides)), Memo()

    volume, memo = job.memo("downsampled", (context, voxels), read)
    marks = _downsampled_marks(job, context, strides)
    small = replace(job, volume=volume, marks=marks, monitor=job.monitor.silent(), memo=memo, wants_bound=False)
    return small, strides


def restored(mask: Array, shape: tuple[int, ...], strides: Array) -> Array:
    """A mask of the downsampled copy at the context's own shape."""
    for axis, (size, step) in enumerate(zip(shape, strides, strict=True)):
        mask = mask.take(np.rint(np.arange(size) / step).astype(int), axis, mode="clip")
    return mask


def offer_rough_answer(job: Job, context: Region, solve: Callable[[Job], Result]) -> None:
    """Report the result on a downsampled copy, if the region is large enough for the real one to take a while."""
    if math.prod(extent(context)) < SLOW_VOXELS or not job.fits(context):
        return
    small, strides = downsampled(job, context, ROUGH_VOXELS)
    rough = solve(small)
    result = Result(
        shape=job.volume.shape,
        region=context,
        draw=lambda: restored(rough.mask, extent(context), strides).view(np.uint8),
        lower_bound=None,
        scope="yet: this is a first answer from a downsampled copy",
        score=lambda labels: rough.evaluate(labels[tuple(slice(None, None, step) for step in strides)]),
        energy=rough.energy,
        seeds=lambda: job.marks.seeded(context),
    )
    job.monitor.report("Cutting", best=result)


def _strides_for(size: tuple[int, ...], spacing: Array, voxels: float) -> Array:
    """Steps along each axis that leave few enough voxels, and those as nearly cubes as can be."""
    steps = np.ones(len(size), int)
    while math.prod(-(-np.array(size) // steps)) > voxels:
        steps[np.where(steps < size, steps * spacing, np.inf).argmin()] += 1
    return steps


def _stepped(context: Region, strides: Array) -> Region:
    return tuple(slice(s.start, s.stop, int(step)) for s, step in zip(context, strides, strict=True))


def _downsampled(volume: Volume, context: Region, strides: Array) -> Volume:
    return Volume(np.ascontiguousarray(volume.read(_stepped(context, strides))), volume.spacing * strides, 0)


def _downsampled_marks(job: Job, context: Region, strides: Array) -> Marks:
    marks, (start, stop) = job.marks, corners(context)
    inside = np.zeros(-(-(stop - start) // strides), bool)
    for roi in marks.rois:
        first, last = corners(roi.region)
        cells = region_around((first - start) / strides, (last - start) / strides, 0, inside.shape)
        samples = [
            (np.arange(c.start, c.stop) * n + a - b).clip(0, size - 1)
            for c, n, a, b, size in zip(cells, strides, start, first, last - first, strict=True)
        ]
        inside[cells] |= True if roi.mask is None else roi.mask[np.ix_(*samples)]
    last_cell = np.subtract(inside.shape, 1)
    strokes = [
        Seeds(np.minimum(np.rint(local(s.points, context) / strides), last_cell), s.label) for s in marks.strokes
    ]
    occupied = [
        Occupied(np.asarray(p.labels[_stepped(context, strides)])) for p in marks.prompts if isinstance(p, Occupied)
    ]
    return Marks([*occupied, Outline(inside), *strokes], inside.shape)
