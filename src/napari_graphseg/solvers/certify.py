"""From a fitted energy to a mask with its certificate."""

import numpy as np

from ..energy import OBJECT
from ..result import Result
from .connectivity.constraints import is_constrained, meet_constraints
from .job import Fit, Job
from .prover import Prover


def certified_cut(job: Job, fit: Fit) -> Result:
    """The minimum of the fit's energy or, under connectivity constraints, a good mask that meets them."""
    region, energy, scope = fit
    score, unconstrained, prover = energy.evaluate, None, None
    if is_constrained(job):
        mask, constrained, joined = meet_constraints(job, region, energy)
        lower_bound = unconstrained = joined.unconstrained.value
        score, prover = constrained.evaluate, Prover(joined.advances())
    else:
        mask, lower_bound = job.minimise(energy)
    return Result(
        shape=job.volume.shape,
        region=region,
        draw=lambda: mask.view(np.uint8),
        lower_bound=lower_bound,
        scope=scope if job.marks.fences else f"{scope}, within the region searched",
        score=score,
        energy=score(mask),
        trivial_energy=energy.evaluate(energy.hard == OBJECT),
        unconstrained_energy=unconstrained,
        prover=prover,
    )
