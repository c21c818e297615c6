"""Model D of Vicente (2011, §5.3): one histogram for the object and one for each background, fitted in turns."""

from dataclasses import replace

import numpy as np

from ..energy import Energy, quantise
from ..grid import Array, whole_region
from ..native import in_parallel
from ..result import Result
from ..solvers import auto
from ..solvers.certify import exact_result
from ..solvers.cut import Cutter
from ..solvers.job import Fit, Job, Memo
from ..solvers.scene import EDGE_FLOOR, EDGE_STRENGTH, smoothness_share
from ..terms.appearance import bin_probabilities
from ..terms.contrast import contrast_weights
from .group import Group

MAX_TURNS = 8
SETTLED_SHARE = 0.001  # of all voxels, that may still change in the last turn
RIM_SHARE = 0.06  # of each side of an image, taken for background at first
SCOPE = "for the fitted appearances, of which the object's is shared"


def solve(group: Group) -> list[Result]:
    masks = in_parallel(_first_guess, zip(group.jobs, group.is_prompted, strict=True))
    colours = np.array([bin_probabilities(bins, mask) for bins, mask in zip(group.bins, masks, strict=True)])
    # At first, the colours that all the guesses have, or those of the prompted images.
    shared = colours[group.is_prompted].mean(axis=0) if any(group.is_prompted) else np.exp(np.log(colours).mean(axis=0))
    for turn in range(MAX_TURNS):
        group.monitor.report("Fitting the colours", turn / MAX_TURNS)
        model = shared / shared.sum()
        results = in_parallel(lambda item: _cut(group, *item), [(i, mask, model) for i, mask in enumerate(masks)])
        last, masks = masks, [result.region_labels != 0 for result in results]
        changed = sum(np.count_nonzero(old != new) for old, new in zip(last, masks, strict=True))
        if changed <= SETTLED_SHARE * sum(mask.size for mask in masks) or not any(mask.any() for mask in masks):
            break
        shared = sum(bin_probabilities(bins, m) * m.sum() for bins, m in zip(group.bins, masks, strict=True))
    return results


def _first_guess(item: tuple[Job, bool]) -> Array:
    job, is_prompted = item
    shape = job.volume.shape
    guess = np.zeros(shape, bool)
    if is_prompted:
        job = replace(job, memo=Memo())
        region, energy, _ = auto.fit(job)
        guess[region] = job.minimise(energy).mask
    else:
        guess[tuple(slice(round(RIM_SHARE * size), size - round(RIM_SHARE * size)) for size in shape)] = True
    return guess


def _cut(group: Group, index: int, mask: Array, model: Array) -> Result:
    job, bins = group.jobs[index], group.bins[index]
    whole, spacing = whole_region(mask.shape), job.volume.spacing
    share = smoothness_share(whole, spacing)
    weights = job.memo(
        "whole weights",
        None,
        lambda: contrast_weights(group.pixels[index], spacing, share * EDGE_FLOOR, share * EDGE_STRENGTH, job.monitor),
    )
    unary = quantise(np.log(bin_probabilities(bins, ~mask) / model))[bins.of_voxel]
    energy = Energy(unary, weights, job.marks.hard(whole))
    return replace(exact_result(job, Fit(whole, energy), Cutter().minimise(energy, job.monitor)), scope=SCOPE)
