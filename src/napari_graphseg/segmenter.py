"""Prompts → region → energy → cut → result."""

from collections.abc import Callable, Iterable
from dataclasses import fields, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .energy import FREE
from .errors import InputError
from .grid import corners, whole_region
from .instances.matches import Match, find_matches
from .learned.network import Tuned, UNet, checked_model
from .monitor import Monitor
from .prompts import Box, Occupied, Outline, Prompt, Seeds
from .result import Result
from .settings import Settings
from .solvers import auto, coarse_to_fine, grabcut, graphcut, guided, onecut, refine, several, slices, template
from .solvers.certify import certified_cut
from .solvers.connectivity.constraints import is_constrained
from .solvers.downsampling import offer_rough_answer
from .solvers.edits import with_edits
from .solvers.job import Fit, Job, Memo
from .solvers.joint import method as joint
from .solvers.proposals import readings
from .solvers.scene import roi_region
from .terms.marks import Marks
from .terms.shape import deepest_voxel
from .terms.volume import Volume
from .tracing.bridge import find_bridge

_FITS: dict[str, Callable[[Job], Fit]] = {
    "auto": auto.fit,
    "graphcut": graphcut.fit,
    "grabcut": grabcut.fit,
    "onecut": onecut.fit,
    "guided": guided.fit,
    "joint": grabcut.fit,  # for several objects, which need a fitted appearance
}

# The methods whose first cut of a large volume can take many seconds.
_SLOW = "graphcut", "onecut", "joint", "guided"


def _fit(job: Job) -> Fit:
    fit = refine.fit(job, _fit_without_prior) if job.marks.priors else _fit_without_prior(job)
    return slices.with_known_slices(job, fit) if job.marks.slices else fit


def _fit_without_prior(job: Job) -> Fit:
    job.check_size(job.marks.bounds)  # before any search for the object's extent reads it
    return template.fit(job, job.marks.template) if job.marks.template else _FITS[job.settings.method](job)


def _solve(job: Job) -> Result:
    is_joint = job.settings.method == "joint" and not (job.marks.priors or job.marks.template or job.marks.slices)
    result = joint.solve(job) if is_joint else certified_cut(job, _fit(job))
    if result.region_labels.any() or job.marks.priors or job.marks.slices:
        return result
    # A box says that there is an object, even where none stands out.
    is_free = job.marks.hard(result.region) == FREE
    if not is_free.any():
        return result
    middle = Seeds([deepest_voxel(is_free) + corners(result.region)[0]])
    result = _solve(replace(job, marks=Marks([*job.marks.prompts, middle], job.volume.shape)))
    return replace(result, scope=f"{result.scope}, with the middle of the box taken as object")


def _usual(job: Job) -> Result:
    if several.is_needed(job.marks):
        if job.marks.edits or job.marks.slices:
            raise InputError("Edits and known slices are for one object at a time. Use one label.")
        return several.solve(job, _fit)
    if is_constrained(job) or job.marks.stars or job.marks.edits or job.marks.slices:
        # Those are met last, so an early mask would break them.
        job = replace(job, monitor=job.monitor.without_results())
    elif job.settings.method in _SLOW and job.marks.rois and not (job.marks.priors or job.marks.template):
        offer_rough_answer(job, roi_region(job), lambda small: certified_cut(small, _fit(small)))
    return coarse_to_fine.solve(job, _solve) if coarse_to_fine.is_needed(job) else _solve(job)


def _listed(prompts: Iterable[Prompt]) -> list[Prompt]:
    if not isinstance(prompts, Iterable):
        raise InputError("Give the prompts as a list, such as [gs.Box(start, stop)].")
    return list(prompts)


class Segmenter:
    """Segments objects in one image, reusing what it can from one solve to the next.

    Args:
        image: two or three spatial axes, and perhaps one of channels. A lazy array is read only where needed.
            Its values must not change while the segmenter is in use.
        spacing: the size of a voxel along each spatial axis, in any one unit.
        channel_axis: the axis that holds channels, if there is one.
        method, settings: see `Settings`.
        model: from `learn` or `load_model`. It serves the default method, where the image is like its examples.

    Example:
        >>> segmenter = gs.Segmenter(image, spacing=(0.5, 0.5))
        >>> first = segmenter.solve([box])
        >>> corrected = segmenter.solve([box, gs.Seeds([(30, 42)], label=0)])
    """

    def __init__(
        self,
        image: Any,
        spacing: ArrayLike | None = None,
        channel_axis: int | None = None,
        method: str = "auto",
        *,
        model: Tuned | None = None,
        **settings: Any,
    ) -> None:
        known = [setting.name for setting in fields(Settings)]
        unknown = [name for name in settings if name not in known]
        if unknown:
            raise InputError(f"There is no setting {unknown[0]!r}. The settings are {', '.join(known)}.")
        self._volume = Volume(image, spacing, channel_axis)
        self._settings = Settings(method=method, **settings)
        self._model, self._memo = checked_model(model), Memo()

    def solve(self, prompts: Iterable[Prompt], monitor: Monitor | None = None) -> Result:
        """The object that the whole list of prompts marks. Earlier calls change the time, never the result.

        Args:
            prompts: all of them each time, in the order in which they were made.
            monitor: hears of the progress, and can cancel.

        Returns:
            The `mask`, or the `labels` of several objects, with the certificate.
        """
        job = self._job(prompts, monitor)
        result = readings.solve(job, _usual) if readings.is_needed(job.marks) else refine.with_ids(job, _usual(job))
        return with_edits(job.marks, result)

    def count_readings(self, prompts: Iterable[Prompt], monitor: Monitor | None = None) -> int:
        """How many other readings `Reading` can choose from, of the prompts before the last one or else of all."""
        return readings.count(self._job(prompts, monitor), _usual)

    def find_similar(
        self, example: Outline, occupied: Occupied | None = None, monitor: Monitor | None = None
    ) -> list[Match]:
        """Objects like the one that fills `example`, the likest first. `occupied` holds those already found."""
        if not isinstance(example, Outline):
            raise InputError("Give the example as gs.Outline(mask), with the mask of one object.")
        others = [occupied] if occupied else []
        marks = Marks([example, *others], self._volume.shape)
        return find_matches(self._volume, marks, lambda own: self.solve([*own, *others]), monitor or Monitor())

    def propose(self, prompts: Iterable[Prompt] = (), count: int = 10, monitor: Monitor | None = None) -> list[Result]:
        """Up to `count` distinct objects, the most plausible first: anywhere, or those that the prompts might mean.

        If a box, an outline or a click marks the object, the first is the answer of `solve`.
        """
        given = _listed(prompts)
        is_prompted = any(map(readings.marks_object, given))
        everywhere = [] if is_prompted else [Box(*corners(whole_region(self._volume.shape)))]
        job = self._job([*given, *everywhere], monitor)
        return [with_edits(job.marks, result) for result in readings.propose(job, _usual, count, is_prompted)]

    def deepen(self, box: Box, axis: int, monitor: Monitor | None = None) -> Box:
        """Estimate how far along `axis` the object reaches whose box was drawn on one slice of a volume."""
        if self._volume.ndim != 3 or axis not in range(3):
            raise InputError(f"A box can be deepened along axis 0, 1 or 2 of a volume, not axis {axis} of this image.")
        return Box(*corners(auto.deepen(self._job([box], monitor), axis)))

    def _job(self, prompts: Iterable[Prompt], monitor: Monitor | None) -> Job:
        marks = Marks(_listed(prompts), self._volume.shape)
        network = self._network_for(marks)
        memo = self._memo("solves", network, Memo)
        return Job(self._volume, marks, self._settings, monitor or Monitor(), memo, find_bridge, network)

    def _network_for(self, marks: Marks) -> UNet | None:
        """It is chosen at the box or else the first click, so that corrections do not change it."""
        if not (marks.rois or len(marks.object_seeds)):
            return None
        clicks = [stroke.points for stroke in marks.strokes if stroke.label and not marks.rois]
        voxel = clicks[0][0] if clicks else np.add(*corners(marks.bounds)) // 2
        return self._memo("network", voxel.tolist(), lambda: self._model.network("masks", self._volume, voxel))


def segment(
    image: Any,
    prompts: Iterable[Prompt],
    spacing: ArrayLike | None = None,
    channel_axis: int | None = None,
    method: str = "auto",
    *,
    model: Tuned | None = None,
    **settings: Any,
) -> Result:
    """`Segmenter(image, ...).solve(prompts)` in one call.

    Args:
        image: two or three spatial axes, and perhaps one of channels. It may be lazy.
        prompts: such as `Box` and `Seeds`, in the order in which they were made.
        spacing, channel_axis, method, model, settings: as for `Segmenter`.

    Returns:
        A result with the `mask`, in the image's spatial shape, and its certificate.

    Example:
        >>> mask = gs.segment(image, [gs.Box((10, 10), (50, 50))]).mask
    """
    return Segmenter(image, spacing, channel_axis, method, model=model, **settings).solve(prompts)


def propose(
    image: Any,
    prompts: Iterable[Prompt] = (),
    spacing: ArrayLike | None = None,
    channel_axis: int | None = None,
    *,
    count: int = 10,
    monitor: Monitor | None = None,
) -> list[Result]:
    """`Segmenter(image, ...).propose(prompts)` in one call.

    Args:
        image, spacing, channel_axis: as for `Segmenter`.
        prompts: with none, objects are sought anywhere.
        count: the most objects to return.
        monitor: hears of the progress, and can cancel.

    Returns:
        A result for each distinct object, the most plausible first.

    Example:
        >>> masks = [result.mask for result in gs.propose(image, count=3)]
    """
    return Segmenter(image, spacing, channel_axis).propose(prompts, count, monitor)
