"""GrabCut (Rother et al., 2004): fit the appearance to the mask and cut, in turns."""

import math
from collections.abc import Callable

import numpy as np

from ..energy import BACKGROUND, OBJECT, Energy
from ..grid import Array
from .certify import exact_result
from .cut import Minimum
from .downsampling import downsampled, restored
from .job import Fit, Job
from .scene import ObjectScene, fit_around_marks

MAX_TURNS = 10
# The turns end once fewer than this share of the object's voxels change.
SETTLED = 0.005
ROUGH_VOXELS = 25_000


def fit(job: Job) -> Fit:
    return fit_around_marks(job, fit_in)


def fit_in(scene: ObjectScene) -> Fit:
    best, least = None, (True, math.inf)

    def report(energy: Energy, minimum: Minimum) -> None:
        nonlocal best, least
        # On grey images the least energy often has no object, or only the box's corners.
        rank = not scene.is_filled_by(minimum.mask), minimum.lower_bound
        if rank < least:
            best, least = Fit(scene.region, energy), rank
            if scene.is_answered_by(minimum.mask):
                early = exact_result(scene.job, best._replace(scope=scene.scoped(best.scope)), minimum)
                scene.job.monitor.report("Refitting the appearance", best=early)

    for samples in _rough_start(scene) or first_guesses(scene):
        _alternate(scene, samples, report)
    assert best is not None
    return best


def _rough_start(scene: ObjectScene) -> list[tuple[Array, Array]]:
    """In a large box, the turns that go far are taken on a downsampled copy, whose mask is then the only start."""
    job = scene.job
    if not job.marks.rois or scene.known.size < 2 * ROUGH_VOXELS:
        return []
    rough, strides = downsampled(job, scene.context, max(ROUGH_VOXELS, scene.known.size / 4**scene.hard.ndim))
    small = ObjectScene.of_rois(rough, 1)
    # A downsampled voxel stands for a volume, and its edge only for a face.
    small.smoothness_share = scene.smoothness_share * small.size / scene.size
    mask = restored(small.in_context(rough.minimise(fit_in(small).energy).mask), scene.known.shape, strides)
    mask &= scene.in_context(scene.hard != BACKGROUND)
    return [(mask, ~mask)] if mask.any() else []


def first_guesses(scene: ObjectScene) -> list[tuple[Array, Array]]:
    """The two starts of Vicente (2011, §4.5): the whole box, and the third of it that looks least like background."""
    is_object, is_background = scene.first_guess()
    if not (scene.job.marks.rois and is_object.any()):
        return [(is_object, is_background)]
    surprise = scene.surprise(is_background)
    low, high = np.quantile(surprise[is_object][:: 1 + surprise.size // 50_000], [1 / 3, 2 / 3])
    unlike = is_object & ((surprise >= high) | scene.in_context(scene.hard == OBJECT))
    return [(is_object, is_background), (unlike, is_background | (is_object & ~unlike & (surprise <= low)))]


def _alternate(scene: ObjectScene, samples: tuple[Array, Array], on_cut: Callable[[Energy, Minimum], None]) -> None:
    """Cut and refit while the energy falls. `on_cut` hears of each cut."""
    energy, last = scene.fitted_energy(*samples), None
    for _ in range(MAX_TURNS):
        minimum = scene.job.minimise(energy)
        on_cut(energy, minimum)
        mask = minimum.mask
        if not scene.is_filled_by(mask) or (
            last is not None and np.count_nonzero(mask != last) <= SETTLED * np.count_nonzero(mask)
        ):
            return
        is_object, last = scene.in_context(mask), mask
        energy = scene.fitted_energy(is_object, ~is_object)
        # A smoothed histogram or a mixture is not quite the best fit, so a turn might not pay.
        if energy.evaluate(mask) >= minimum.lower_bound:
            return
