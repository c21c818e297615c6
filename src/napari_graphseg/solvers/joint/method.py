"""The method "joint": alternation for a first mask, the dual for a bound, then branching and semi-global steps."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...energy import Energy, quantise
from ...errors import Cancelled
from ...grid import Array
from ...monitor import Monitor
from ...result import Result
from .. import grabcut
from ..certify import certified_cut, exact_result
from ..connectivity.constraints import is_constrained
from ..cut import Minimum
from ..job import FITTED, Fit, Job
from ..prover import Advance, Prover
from ..scene import EDGE_FLOOR, EDGE_STRENGTH, ObjectScene
from ..uncertainty import doubt
from .model import JointEnergy
from .search import WORK_WITHIN_REACH, BranchAndBound

CONTEXT_SHARE = 1.0
SCOPE = "over mask and appearance"
# A solve ends after cuts with this many voxels and links in all, or this many for each voxel of a small region.
# `tighten` goes on from there.
WORK, WORK_A_VOXEL, LEAST_WORK = 5 * 10**6, 200, 10**5
PROOF_FACTOR = 8  # times that, while branching may close the gap
SEMI_GLOBAL_SHARES = 0.75, 0.5, 0.25


class _Proof:
    """The steps of a search, in the order in which they pay."""

    def __init__(self, search: BranchAndBound) -> None:
        self._search, self._other_work = search, 0

    def progress(self) -> float:
        """The share of a solve's work that is done."""
        search = self._search
        budget = min(WORK, LEAST_WORK + WORK_A_VOXEL * search.mask.size)
        if search.has_split and search.is_within_reach:
            budget = min(WORK_WITHIN_REACH, PROOF_FACTOR * budget)
        return (search.work + self._other_work) / budget

    def steps(self, monitor: Monitor) -> Iterator[Array | None]:
        search = self._search
        while search.is_within_reach and not search.is_finished:
            yield _step(search, monitor)
        for share in SEMI_GLOBAL_SHARES:
            if not search.is_finished:
                yield from self._semi_global(share, monitor)
        while not search.is_finished:
            yield _step(search, monitor)

    def _semi_global(self, share: float, monitor: Monitor) -> Iterator[None]:
        """Seek a better mask where the dual finds none (§4.4.2). A blend's bounds are no bounds on the joint energy."""
        search, work = self._search, self._other_work
        blend = BranchAndBound(search.energy.blended(search.mask, share))
        blend.pool.add(search.mask)
        while not (blend.is_finished or blend.has_split):
            if (mask := _step(blend, monitor)) is not None:
                search.pool.add(mask)
            self._other_work = work + blend.work
            yield


def _step(search: BranchAndBound, monitor: Monitor) -> Array | None:
    """A `Prover` breaks into a step by cancelling it, and expects the search to go on afterwards."""
    try:
        return search.step(monitor)
    except Cancelled:
        return None


def solve(job: Job) -> Result:
    if not job.marks.rois:
        region = grabcut.fit(job).region
        return _solve_in(ObjectScene(job, region, region))[0]
    # On grey images the paper's energy is often least with no object at all.
    for scene in ObjectScene.attempts(job, CONTEXT_SHARE):
        result, mask = _solve_in(scene)
        if scene.is_answered_by(mask):
            break
    return result


def _solve_in(scene: ObjectScene) -> tuple[Result, Array]:
    """The result, and the search's best mask. The search ends early if that is no answer to the box."""
    job, search, bins = scene.job, BranchAndBound(_joint_energy(scene)), scene.bins()
    energy = search.energy

    def is_answered() -> bool:
        return scene.is_answered_by(search.mask)

    def so_far() -> Result:
        mask, region = search.mask, scene.region
        return replace(
            exact_result(job, Fit(region, energy.base, scene.scoped(SCOPE)), Minimum(mask, search.bound)),
            score=energy.evaluate,
            energy=search.least,
            lower_bound=search.bound if search.bound > -math.inf else None,
            doubter=lambda monitor: doubt([(region, energy.fitted_to(mask))], region, job.volume.spacing, monitor),
        )

    for samples in grabcut.first_guesses(scene):
        for _ in search.alternate(energy.under(*(bins.histogram(s & scene.known) for s in samples)), job.monitor):
            job.monitor.report("Cutting", best=so_far() if is_answered() else None)
    if is_constrained(job) or job.settings.superpixels or job.marks.stars:
        return certified_cut(job, Fit(scene.region, energy.fitted_to(search.mask), scene.scoped(FITTED))), search.mask

    proof = _Proof(search)

    def advances(monitor: Monitor) -> Iterator[Advance]:
        for _ in proof.steps(monitor):
            yield Advance(search.bound, search.mask if is_answered() else None)

    prover = Prover(advances)
    while proof.progress() < 1 and not search.is_finished and (scene.is_last_attempt or is_answered()):
        if search.has_split and not job.wants_bound:
            break
        job.monitor.report("Proving", proof.progress(), so_far())
        prover.step(job.monitor)
    job.monitor.check()  # A cancelled step looks like any other.
    return replace(so_far(), prover=prover), search.mask


def _joint_energy(scene: ObjectScene) -> JointEnergy:
    bins = scene.bins()
    beyond = ~scene.in_context(np.ones_like(scene.hard, bool))
    outside = bins.histogram(beyond & scene.known) + scene.stand_in_background(bins)
    of_voxel = np.where(scene.known, bins.of_voxel, -1)[scene.crop]
    share = scene.smoothness_share if scene.centring else 1
    weights = scene.weights(share * EDGE_FLOOR, share * EDGE_STRENGTH)
    return JointEnergy(Energy(quantise(scene.seed_bias), weights, scene.hard), of_voxel, outside)
