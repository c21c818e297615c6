"""Finding what several images share, after model D of Vicente (2011, chapter 5).

The images have one appearance for the object, and one each for the background. Each image starts from its prompts or
from its most prominent object, and changes to another object if that is much more like those of the other images.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage as ndi

from ..energy import quantise
from ..errors import InputError
from ..grid import Array, bounding_region, corners, extent, region_around, whole_region
from ..monitor import Monitor
from ..native import in_parallel
from ..prompts import Box, Prompt
from ..result import Result
from ..settings import Settings
from ..solvers import auto
from ..solvers.certify import certified_cut
from ..solvers.job import Fit, Job, Memo, refuse_above
from ..terms.appearance import bin_probabilities
from ..terms.bins import Bins, grid_bins
from ..terms.marks import Marks
from ..terms.volume import Volume, normalise

ROUNDS = 2
SLACK = 0.12  # of the box around a rival object
# A rival takes over if its likeness to the other images' objects, from 0 to 1, is higher by this much.
BETTER_BY = 0.3
SHARED_WEIGHT, MAX_SHARED_NATS = 0.3, 3.0
MAX_MEGAVOXELS = 256  # of all images together
SCOPE = "for the fitted appearances, of which the object's is shared"


@dataclass(eq=False)
class _Member:
    job: Job
    bins: Bins
    is_prompted: bool
    mask: Array

    @property
    def colours(self) -> Array:
        return bin_probabilities(self.bins, self.mask)


def cosegment(
    images: Sequence[Any],
    channel_axis: int | None = None,
    method: str = "auto",
    *,
    prompts: Mapping[int, Iterable[Prompt]] | None = None,
    spacing: ArrayLike | None = None,
    monitor: Monitor | None = None,
) -> list[Result]:
    """A result for each image, of the object that they have in common. `prompts` may mark it, by image index."""
    if method != "auto":
        raise InputError(f'The only cosegmentation method is "auto", not {method!r}.')
    monitor, prompts = monitor or Monitor(), prompts or {}
    for index in prompts.keys() - range(len(images)):
        raise InputError(f"There are prompts for image {index}, but only {len(images)} images, counted from 0.")
    jobs = [
        _job(index, image, spacing, channel_axis, prompts.get(index), monitor) for index, image in enumerate(images)
    ]
    all_bins = _common_bins([job.volume for job in jobs])
    monitor.report("Finding each image's object", 0)
    masks = in_parallel(_mask, jobs)
    members = [_Member(jobs[i], all_bins[i], i in prompts, masks[i]) for i in range(len(jobs))]
    for turn in range(ROUNDS):
        monitor.report("Comparing the images", (turn + 1) / (ROUNDS + 1))
        members = in_parallel(_reconsidered, zip(members, _models(members), strict=True))
    return in_parallel(_result, zip(members, _models(members), strict=True))


def _job(
    index: int,
    image: Any,
    spacing: ArrayLike | None,
    axis: int | None,
    given: Iterable[Prompt] | None,
    monitor: Monitor,
) -> Job:
    try:
        volume = Volume(image, spacing, axis)
        refuse_above(Settings.max_megavoxels, whole_region(volume.shape), "crop it, or use a coarser level")
        marks = Marks([Box(*corners(whole_region(volume.shape)))] if given is None else given, volume.shape)
    except InputError as error:
        raise InputError(f"Image {index}: {error}") from error
    return Job(volume, marks, Settings(), monitor.silent(), Memo())


def _common_bins(volumes: list[Volume]) -> list[Bins]:
    """Bins that mean the same colours in every image."""
    sizes = [math.prod(volume.shape) for volume in volumes]
    if not volumes or sum(sizes) > MAX_MEGAVOXELS * 1e6:
        raise InputError(f"Give at least one image, and at most {MAX_MEGAVOXELS} megavoxels in all.")
    for index, volume in enumerate(volumes):
        if volume.channels != volumes[0].channels:
            raise InputError(f"Image {index} has {volume.channels} channels, unlike image 0. Give all the same.")
    colours = np.concatenate([v.read(whole_region(v.shape)).reshape(v.channels, -1) for v in volumes], axis=1)
    bins = grid_bins(normalise(colours).pixels)
    parts = np.split(bins.of_voxel, np.cumsum(sizes)[:-1])
    return [bins._replace(of_voxel=part.reshape(volume.shape)) for part, volume in zip(parts, volumes, strict=True)]


def _mask(job: Job) -> Array:
    # A memo of its own, so that no image's graph is kept while the others are solved.
    job = replace(job, memo=Memo())
    return certified_cut(job, auto.fit(job)).mask


def _models(members: list[_Member]) -> list[Array]:
    """For each image, the object's colours in the others. Where some were prompted, only those count."""
    teachers = [member for member in members if member.is_prompted] or members
    total = np.sum([teacher.colours for teacher in teachers], axis=0)
    is_left_out = [member in teachers and len(teachers) > 1 for member in members]
    return [(total - m.colours * out) / (len(teachers) - out) for m, out in zip(members, is_left_out, strict=True)]


def _costs(member: _Member, model: Array, background: Array) -> Array:
    costs: Array = np.log(bin_probabilities(member.bins, background) / model).astype(np.float32)[member.bins.of_voxel]
    return costs.clip(-MAX_SHARED_NATS, MAX_SHARED_NATS)


def _reconsidered(item: tuple[_Member, Array]) -> _Member:
    """The image with the object that looks most like the model, if that is clearly not the one it has."""
    member, model = item
    costs = ndi.gaussian_filter(_costs(member, model, np.ones_like(member.mask)), 2 / member.job.volume.spacing)
    pieces, count = ndi.label(costs < 0)
    if member.is_prompted or not count:
        return member
    place = bounding_region(pieces == 1 + np.bincount(pieces.ravel(), costs.ravel())[1:].argmin())
    box = Box(*corners(region_around(*corners(place), SLACK * np.array(extent(place)), costs.shape)))
    job = replace(member.job, marks=Marks([box], costs.shape))
    rival = replace(member, job=job, mask=_mask(job))
    gain = np.sqrt(rival.colours * model).sum() - np.sqrt(member.colours * model).sum()
    return rival if gain > BETTER_BY else member


def _result(item: tuple[_Member, Array]) -> Result:
    member, model = item
    job = replace(member.job, memo=Memo())
    region, energy, _ = auto.fit(job)
    shared = _costs(member, (model + member.colours) / 2, ~member.mask)[region]
    return certified_cut(
        job, Fit(region, replace(energy, unary=energy.unary + quantise(SHARED_WEIGHT * shared)), SCOPE)
    )
