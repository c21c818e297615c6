"""Any method's energy, held to the slices that are known and guided between them."""

from dataclasses import replace

import numpy as np

from ..energy import BACKGROUND, FREE, NAT, quantise
from ..grid import Region, corners, enclosing, region_around, within
from ..terms.marks import local
from ..terms.slices import MOST_NATS, fix_slices, interpolated_costs
from .job import Fit, Job
from .scene import size_of

BIAS_SHARE = 0.05  # of the region's size: how far a seed sways the costs, if the interpolation goes against it


def with_known_slices(job: Job, unaided: Fit) -> Fit:
    """`unaided` was fitted with no regard to the slices, so that marking one changes nothing far from it."""
    marks, spacing = job.marks, job.volume.spacing
    held = [own.region for own in marks.slices if own.region]
    rimmed = [region_around(*corners(own), 1, marks.shape) for own in held]
    job.check_size(region := enclosing([unaided.region, *rimmed]))
    energy = _widened(unaided, region).energy
    costs, hard = energy.unary / np.float32(NAT), energy.hard.copy()
    between = interpolated_costs(marks.slices, (costs < 0) & (hard != BACKGROUND), region, spacing)
    if held:  # Between the slices the object may leave its box, and there only they speak.
        span = within(enclosing(held), region)
        is_opened = (hard[span] == BACKGROUND) & (between[span] < 0)
        hard[span][is_opened], costs[span][is_opened] = FREE, 0
        hard[tuple(local(marks.background_seeds, region).T)] = BACKGROUND
    costs += between
    biased, pixels = costs.copy(), job.patch(region).pixels
    job.bias(biased, pixels, region, BIAS_SHARE * size_of(region, spacing), MOST_NATS, heeded=0)
    fix_slices(hard, marks.slices, region)
    hard[marks.occupied(region)] = BACKGROUND
    unary = quantise(np.where(between != 0, biased, costs))
    return Fit(region, replace(energy, unary=unary, hard=hard), f"{unaided.scope} and the known slices")


def _widened(fit: Fit, region: Region) -> Fit:
    """The same energy on a region that holds the fit's own, with hard background in the rest."""
    if region == fit.region:
        return fit
    energy, widths = fit.energy, np.abs(np.subtract(corners(region), corners(fit.region))).T
    wide = replace(
        energy,
        unary=np.pad(energy.unary, widths),
        weights={offset: np.pad(weight, widths) for offset, weight in energy.weights.items()},
        hard=np.pad(energy.hard, widths, constant_values=BACKGROUND),
        groups=tuple(own._replace(of_voxel=np.pad(own.of_voxel, widths, constant_values=-1)) for own in energy.groups),
    )
    return Fit(region, wide, fit.scope)
