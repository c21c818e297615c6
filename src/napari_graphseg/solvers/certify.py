"""From a fitted energy to a mask with its certificate."""

from dataclasses import replace

import numpy as np

from ..energy import BACKGROUND, OBJECT
from ..errors import InputError
from ..grid import corners
from ..result import Result
from ..terms.marks import local
from ..terms.star import shadowed, star_parents
from ..terms.superpixels import superpixel_groups
from .connectivity.constraints import is_constrained, meet_constraints
from .connectivity.proof import advances
from .cut import Minimum
from .estimate import DiceEstimator, is_learned
from .job import Fit, Job
from .prover import Prover
from .uncertainty import doubt


def certified_cut(job: Job, fit: Fit) -> Result:
    """The minimum of the fit's energy or, under connectivity constraints, a good mask that meets them."""
    judge, fit = DiceEstimator.of(job, fit, is_learned(job, fit)), with_shape_terms(job, fit)
    if not is_constrained(job):
        return replace(exact_result(job, fit, job.minimise(fit.energy)), judge=judge)
    mask, constrained, floor, caveat = meet_constraints(job, fit.region, fit.energy)
    result = exact_result(job, fit._replace(energy=constrained.energy), Minimum(mask, floor))
    energy, spacing = constrained.evaluate(mask), job.volume.spacing
    prover = Prover(lambda _: advances(constrained, spacing, energy))
    return replace(
        result,
        score=constrained.evaluate,
        energy=energy,
        unconstrained_energy=floor,
        prover=prover,
        judge=judge,
        caveat=caveat,
    )


def exact_result(job: Job, fit: Fit, minimum: Minimum) -> Result:
    region, energy, scope = fit
    return Result(
        shape=job.volume.shape,
        region=region,
        draw=lambda: minimum.mask.view(np.uint8),
        lower_bound=minimum.lower_bound,
        scope=scope if job.marks.rois else f"{scope}, within the region searched",
        score=energy.evaluate,
        energy=energy.evaluate(minimum.mask),
        seeds=lambda: energy.hard == OBJECT,
        doubter=lambda monitor: doubt([(region, energy)], region, job.volume.spacing, monitor),
        judge=DiceEstimator.of(job, fit),
    )


def with_shape_terms(job: Job, fit: Fit) -> Fit:
    """Add the terms that go with any method."""
    fit = _with_superpixels(job, fit) if job.settings.superpixels else fit
    return _with_star(job, fit) if job.marks.stars else fit


def _with_star(job: Job, fit: Fit) -> Fit:
    region, energy, scope = fit
    centres = local(np.concatenate([star.centres for star in job.marks.stars]), region)
    is_open = energy.hard != BACKGROUND
    if not is_open[tuple(centres.T)].all():
        raise InputError("A star's centre lies on a later background seed or an accepted object. Move one of them.")
    is_geodesic = any(star.geodesic for star in job.marks.stars)
    parents = job.memo(
        "star",
        (region, centres.tobytes(), is_geodesic and np.packbits(is_open).tobytes()),
        lambda: star_parents(
            centres, job.volume.spacing, is_open, job.volume.patch(region).pixels if is_geodesic else None
        ),
    )
    hidden = shadowed(parents, ~is_open)
    hidden_seeds = np.argwhere(hidden & (energy.hard == OBJECT))
    if len(hidden_seeds):
        voxel = hidden_seeds[0] + corners(region)[0]
        raise InputError(
            f"The object seed at {tuple(voxel.tolist())} cannot see the star's centre past background seeds, accepted "
            "objects or the edge of the box. Add a centre near it, or make the star geodesic."
        )
    hard = np.where(hidden, np.int8(BACKGROUND), energy.hard)
    return Fit(region, replace(energy, hard=hard, parents=parents), f"{scope}, among star shapes")


def _with_superpixels(job: Job, fit: Fit) -> Fit:
    spacing, nats = job.volume.spacing, job.settings.superpixels
    groups = job.memo(
        "superpixels",
        fit.region,
        lambda: job.monitor.wait_for(lambda: superpixel_groups(job.volume.patch(fit.region).pixels, spacing, nats)),
    )
    return fit._replace(energy=replace(fit.energy, groups=(*fit.energy.groups, groups)))
