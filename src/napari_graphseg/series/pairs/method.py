"""From two images to their masks under model A, B or C."""

import math
from dataclasses import replace

import numpy as np

from ...energy import BACKGROUND, NAT, OBJECT, Energy
from ...errors import InputError
from ...grid import Array, whole_region
from ...result import Result
from ...solvers.cut import Minimum
from ...solvers.job import refuse_above
from ...solvers.scene import EDGE_FLOOR, EDGE_STRENGTH
from ...terms.contrast import contrast_weights
from ..group import Group
from . import reward
from .distance import Distance, Search
from .model import Pair, between, joined
from .products import product_count, roof_dual, written_out

MODELS = "a", "b", "qpbo", "c"
MAX_MEGAVOXELS = 2  # an image
MAX_PRODUCTS = 300_000  # for QPBO, which may take seconds on that many and cannot be cancelled
# The thesis' weights: each model's distance, and the force that inflates the objects.
_DISTANCES = {"a": (Distance(5 * NAT, 1), 2 * NAT), "b": (Distance(2 * NAT, 2), 10 * NAT)}
# Under model C, a colour is worth taking once it covers about twice this share of both images.
COMMON_SHARE, COMMON_NATS = 0.002, 2
SCOPE = "over both masks, under model {}"


def solve(group: Group, model: str) -> list[Result]:
    if len(group) != 2:
        raise InputError(f'The method "{model}" is for two images, not {len(group)}. Choose "auto" or "d".')
    for index, job in enumerate(group.jobs):
        with group.blaming(index):
            refuse_above(MAX_MEGAVOXELS, whole_region(job.volume.shape), 'crop it, or choose the method "auto"')
    if model == "c":
        voxels = math.sqrt(math.prod(math.prod(job.volume.shape) for job in group.jobs))
        # In these steps the product of two voxels weighs one.
        force = max(1, round(COMMON_SHARE * voxels))
        pair = Pair(_parts(group, force, force / (COMMON_NATS * NAT)), _bins(group), reward.reward)
        return _results(pair, reward.minimise(pair, group.monitor), SCOPE.format("C"))
    distance, ballooning = _DISTANCES["a" if model == "a" else "b"]
    pair = narrowed = Pair(_parts(group, -ballooning, 1), _bins(group), distance)
    scope, floor = SCOPE.format("A" if model == "a" else "B"), -math.inf
    if model == "qpbo":
        hard, floor = _roof_dual(pair)
        parts = [replace(part, hard=own) for part, own in zip(pair.parts, pair.split(hard), strict=True)]
        narrowed = Pair(parts, _bins(group), distance)
        scope += f", of which QPBO decided {np.count_nonzero(hard) / hard.size:.0%}"
    search = Search(narrowed, distance, ballooning)
    search.bound = floor
    for done, _ in enumerate(search.steps(group.monitor)):
        group.monitor.report("Matching the histograms", done / search.most_steps)
    return _results(pair, Minimum(search.mask, search.bound), scope)


def _parts(group: Group, force: int, scale: float) -> list[Energy]:
    """With a constant that makes each term's minimum zero, so that energy over bound is as in table 5.1."""
    parts = []
    for job, pixels in zip(group.jobs, group.pixels, strict=True):
        hard = job.marks.hard(whole_region(job.volume.shape))
        weights = contrast_weights(pixels, job.volume.spacing, scale * EDGE_FLOOR, scale * EDGE_STRENGTH, job.monitor)
        constant = max(0, -force) * int(np.count_nonzero(hard != BACKGROUND))
        parts.append(Energy(np.full(hard.shape, force, np.int32), weights, hard, constant=constant))
    return parts


def _bins(group: Group) -> list[Array]:
    return [bins.of_voxel for bins in group.bins]


def _roof_dual(pair: Pair) -> tuple[Array, float]:
    """The hard constraints with what QPBO decides, and its bound."""
    if (count := product_count(pair, pair.hard)) > MAX_PRODUCTS:
        raise InputError(
            f"QPBO would need {count:,} edges for these images, and the limit is {MAX_PRODUCTS:,}. "
            'Choose the method "b", or use smaller images or boxes.'
        )
    least, most = pair.hard == OBJECT, pair.hard != BACKGROUND
    is_free, bound = most & ~least, pair.evaluate(least)
    if is_free.any():
        least[is_free], is_background, gain = roof_dual(written_out(pair, pair.hard))
        most[is_free], bound = ~is_background, bound + math.ceil(gain)
    return between(least, most), bound


def _results(pair: Pair, minimum: Minimum, scope: str) -> list[Result]:
    """Each has the energy of both masks together, and scores a mask beside the other image's."""
    masks, energy, trivial = pair.split(minimum.mask), pair.evaluate(minimum.mask), pair.evaluate(pair.hard == OBJECT)

    def result(index: int) -> Result:
        mask = masks[index]
        return Result(
            shape=mask.shape,
            region=whole_region(mask.shape),
            draw=lambda: mask.view(np.uint8),
            lower_bound=minimum.lower_bound,
            scope=scope,
            score=lambda own: pair.evaluate(joined([own != 0 if i == index else masks[i] for i in (0, 1)])),
            energy=energy,
            seeds=lambda: pair.parts[index].hard == OBJECT,
            trivial_energy=trivial,
        )

    return [result(0), result(1)]
