"""From a fitted energy to a mask with its certificate."""

from dataclasses import replace

import numpy as np

from ..energy import OBJECT
from ..result import Result
from ..terms.superpixels import superpixel_groups
from .connectivity.constraints import is_constrained, meet_constraints
from .cut import Minimum
from .job import Fit, Job
from .prover import Prover


def certified_cut(job: Job, fit: Fit) -> Result:
    """The minimum of the fit's energy or, under connectivity constraints, a good mask that meets them."""
    if job.settings.superpixels:
        fit = _with_superpixels(job, fit)
    if not is_constrained(job):
        return exact_result(job, fit, job.minimise(fit.energy))
    mask, constrained, joined = meet_constraints(job, fit.region, fit.energy)
    floor = joined.unconstrained.value
    result = exact_result(job, fit, Minimum(mask, floor))
    prover = Prover(lambda _: joined.advances())
    return replace(
        result, score=constrained.evaluate, energy=constrained.evaluate(mask), unconstrained_energy=floor, prover=prover
    )


def exact_result(job: Job, fit: Fit, minimum: Minimum) -> Result:
    region, energy, scope = fit
    return Result(
        shape=job.volume.shape,
        region=region,
        draw=lambda: minimum.mask.view(np.uint8),
        lower_bound=minimum.lower_bound,
        scope=scope if job.marks.fences else f"{scope}, within the region searched",
        score=energy.evaluate,
        energy=energy.evaluate(minimum.mask),
        seeds=lambda: energy.hard == OBJECT,
    )


def _with_superpixels(job: Job, fit: Fit) -> Fit:
    spacing, nats = job.volume.spacing, job.settings.superpixels
    groups = job.memo(
        "superpixels", fit.region, lambda: superpixel_groups(job.volume.patch(fit.region).pixels, spacing, nats)
    )
    return fit._replace(energy=replace(fit.energy, groups=(*fit.energy.groups, groups)))
