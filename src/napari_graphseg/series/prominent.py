"""Model D of Vicente (2011, chapter 5) on top of the default method, which knows what an object looks like.

The images have one appearance for the object, and one each for the background. Each image starts from its prompts or
from its most prominent object, and changes to another object if that is much more like those of the other images.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage as ndi

from ..energy import quantise
from ..grid import Array, bounding_region, corners, extent, region_around
from ..native import in_parallel
from ..prompts import Box
from ..result import Result
from ..solvers import auto
from ..solvers.certify import certified_cut
from ..solvers.job import Fit, Job, Memo
from ..terms.appearance import bin_probabilities
from ..terms.bins import Bins
from ..terms.marks import Marks
from .group import Group
from .shared_colours import SCOPE

ROUNDS = 2
SLACK = 0.12  # of the box around a rival object
# A rival takes over if its likeness to the other images' objects, from 0 to 1, is higher by this much.
BETTER_BY = 0.3
SHARED_WEIGHT, MAX_SHARED_NATS = 0.3, 3.0


@dataclass(eq=False)
class _Member:
    job: Job
    bins: Bins
    is_prompted: bool
    mask: Array

    @property
    def colours(self) -> Array:
        return bin_probabilities(self.bins, self.mask)


def solve(group: Group) -> list[Result]:
    group.monitor.report("Finding each image's object", 0)
    masks = in_parallel(_mask, group.jobs)
    members = list(map(_Member, group.jobs, group.bins, group.is_prompted, masks))
    for turn in range(ROUNDS):
        group.monitor.report("Comparing the images", (turn + 1) / (ROUNDS + 1))
        members = in_parallel(_reconsidered, zip(members, _models(members), strict=True))
    return in_parallel(_result, zip(members, _models(members), strict=True))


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
    job = replace(member.job, marks=Marks([box, *member.job.marks.prompts[1:]], costs.shape))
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
