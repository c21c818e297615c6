"""A template as a shape prior (Tang et al., 2013), on top of the default method.

The energy adds the distance to the posed template, and the term that keeps each colour on one side. Many poses are
screened by the costs that they cover. The best few get an exact cut each, and the lowest energy wins. A template
that no pose makes resemble the object gives way.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..energy import BACKGROUND, NAT, OBJECT, Energy, Groups, quantise
from ..grid import Array, corners, region_around
from ..prompts import Template
from ..terms.bins import grid_bins
from ..terms.pose import Pose, Poser
from . import auto
from .job import Fit, Job

# Leaving the template costs up to this many nats a voxel, from this share of its radius away.
SHAPE_NATS, SHAPE_DEPTH = 2.0, 0.25
SEPARATION_NATS = 0.2
POSE_NATS = 2.0  # no voxel's cost counts for more in the screening
REACH = 1.9  # of the template's radius, around the seeds
CUTS, SAME_POSE = 3, 0.9  # poses that overlap by this much get one cut
LEAST_LIKENESS = 0.5  # Dice overlap of the best pose with the voxels that look like object
UNFITTING = "for the fitted appearance, without the template, which does not fit this object"
SCOPE = "for the fitted appearance and colour separation, with the template as it was placed"


def fit(job: Job, template: Template) -> Fit:
    poser: Poser = job.memo("poser", template, lambda: Poser(template, job.volume.spacing))
    if job.marks.rois:
        region, energy, _ = auto.fit(job)
    else:
        reach = REACH * poser.radius / job.volume.spacing + 1
        region = region_around(*corners(job.marks.bounds), reach, job.volume.shape)
        if not job.fits(region):
            return auto.fit(job)._replace(scope=UNFITTING)
        energy = auto.fit_in(job, region).energy
    if not (poses := _best_poses(job, poser, energy)):
        return auto.fit(job)._replace(scope=UNFITTING)
    groups = job.memo("colour bins", region, lambda: _colour_groups(job.patch(region).pixels))
    energies = [replace(posed, groups=(groups,)) for posed in _posed(job, poser, poses, energy)]
    best = energies[0] if len(energies) == 1 else min(energies, key=lambda posed: job.minimise(posed).lower_bound)
    return Fit(region, best, SCOPE)


def _colour_groups(pixels: Array) -> Groups:
    used, of_voxel = np.unique(grid_bins(pixels).of_voxel, return_inverse=True)
    return Groups(of_voxel, np.zeros(len(used), int), round(NAT * SEPARATION_NATS))


def _best_poses(job: Job, poser: Poser, energy: Energy) -> list[Pose]:
    """The best first. There are none if even the best is unlike the object."""
    job.monitor.report("Placing the template")
    costs = np.where(energy.hard == BACKGROUND, POSE_NATS, (energy.unary / NAT).clip(-POSE_NATS, POSE_NATS))
    is_likely = (costs < 0) | (energy.hard == OBJECT)
    middle = np.argwhere(is_likely if is_likely.any() else costs == costs.min()).mean(axis=0)
    poses = poser.best(costs.astype(np.float32), middle)[: 2 * CUTS]
    shared = np.count_nonzero(is_likely & (poser.distance(poses[0], costs.shape) < 0))
    likeness = 2 * shared / (np.count_nonzero(is_likely) + poser.size(poses[0]))
    return poses if likeness >= LEAST_LIKENESS else []


def _posed(job: Job, poser: Poser, poses: list[Pose], energy: Energy) -> Iterator[Energy]:
    """The energy under each of the first distinct poses. The constant makes the shape term a distance."""
    tried: list[Array] = []
    for pose in poses:
        job.monitor.check()
        shape = quantise(SHAPE_NATS * (poser.distance(pose, energy.hard.shape) / SHAPE_DEPTH).clip(-1, 1))
        inside = shape < 0
        if all((inside & other).sum() < SAME_POSE * (inside | other).sum() for other in tried):
            tried.append(inside)
            yield replace(energy, unary=energy.unary + shape, constant=-int(shape[inside].sum(dtype=np.int64)))
        if len(tried) == CUTS:
            return
