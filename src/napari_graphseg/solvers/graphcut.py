"""The seeded model of Boykov and Jolly (2001): appearance from the marks, contrast-sensitive edges, one exact cut."""

from .job import Fit, Job
from .scene import ObjectScene, fit_around_marks


def fit(job: Job) -> Fit:
    return fit_around_marks(job, _fit_in)


def _fit_in(scene: ObjectScene) -> Fit:
    return Fit(scene.region, scene.fitted_energy(*scene.cancellable(scene.first_guess)))
