"""The method "joint": alternation for a first mask, the dual for a bound, then branching and semi-global steps."""

import heapq
import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...energy import OBJECT, Energy, quantise
from ...grid import Array
from ...monitor import Monitor
from ...result import Result
from .. import grabcut
from ..certify import certified_cut, exact_result
from ..connectivity.constraints import is_constrained
from ..cut import Cutter, Minimum
from ..job import FITTED, Fit, Job
from ..prover import Advance, Prover
from ..scene import EDGE_FLOOR, EDGE_STRENGTH, Scene
from ..uncertainty import doubt
from .dual import QUARTERS, Cuts, Dual, Subproblem
from .model import JointEnergy

CONTEXT_SHARE = 1.0
SCOPE = "over mask and appearance"
MAX_TURNS = 30
# A solve ends after cuts with this many voxels and links in all, or this many for each voxel of a small region.
# `tighten` goes on from there.
WORK, WORK_A_VOXEL, LEAST_WORK = 5 * 10**6, 200, 10**5
BRANCHING_SHARE = 0.8
SAMPLES_INHERITED = 20


class _Search:
    """`mask` is the best so far, with energy `least`. `bound` is proven."""

    def __init__(self, energy: JointEnergy) -> None:
        self.energy, self.cuts, self.least, self.bound = energy, Cuts(energy), math.inf, -math.inf
        self.budget = min(WORK, LEAST_WORK + WORK_A_VOXEL * energy.base.hard.size)
        self._cutter = Cutter()
        self.offer(energy.base.hard == OBJECT)

    def offer(self, mask: Array) -> float:
        value = self.energy.evaluate(mask)
        if value < self.least:
            self.mask, self.least = mask, value
        return value

    def alternate(self, fitted: Energy, monitor: Monitor) -> Iterator[None]:
        last = math.inf
        for _ in range(MAX_TURNS):
            mask = self._cutter.minimise(fitted, monitor).mask
            value = self.offer(mask)
            yield
            if value >= last:
                return
            fitted, last = self.energy.fitted_to(mask), value

    def advances(self, monitor: Monitor) -> Iterator[Advance]:
        whole = Subproblem(0 * self.energy.sizes, self.energy.sizes)
        root = Dual(self.cuts, whole, [])
        root.meet(self.energy.base.hard == OBJECT)
        root.meet(self.mask)
        for _ in self._ascend(root, monitor):
            self.bound = root.bound
            yield Advance(self.bound, self.mask)
        branching = self._branch(root, monitor)
        # Branching mostly closes the gap, and finds the best mask on its way. Only then are other masks sought.
        yield from itertools.takewhile(lambda _: self.cuts.work < BRANCHING_SHARE * self.budget, branching)
        for share in range(QUARTERS - 1, 0, -1):
            if self.bound < self.least:
                # Semi-global steps (§4.4.2). Their bounds are not bounds on the joint energy.
                blend = Dual(self.cuts, whole._replace(share=share, fixed=self.energy.fitted_to(self.mask)), [])
                blend.meet(self.mask)
                for _ in self._ascend(blend, monitor):
                    yield Advance(self.bound, self.mask)
        yield from branching

    def _ascend(self, dual: Dual, monitor: Monitor) -> Iterator[None]:
        for mask in dual.ascend(self.least if dual.problem.fixed is None else math.inf, monitor):
            if mask is not None:
                self.offer(mask)
            yield

    def _branch(self, root: Dual, monitor: Monitor) -> Iterator[Advance]:
        """Best first, split the counts of the bin on which a subproblem's two rival masks differ most."""
        order = itertools.count()
        problems = [(root.bound, next(order), root)]
        while problems and problems[0][0] < self.least:
            floor, _, dual = heapq.heappop(problems)
            rivals, (low, high, *_) = dual.rivals(), dual.problem
            first, second = (rival.counts.clip(low, high) for rival in rivals)
            spread = np.abs(first - second) * (high - low > 2)
            if not spread.any():
                return
            chosen = np.arange(len(spread)) == spread.argmax()
            middle = ((first + second) // 2).clip(low + 1, high - 1)
            for problem in (
                Subproblem(low, np.where(chosen, middle, high)),
                Subproblem(np.where(chosen, middle, low), high),
            ):
                child = Dual(self.cuts, problem, [*rivals, *dual.samples[-SAMPLES_INHERITED:]], floor)
                child.meet(self.mask)
                for _ in self._ascend(child, monitor):
                    yield Advance(self.bound, self.mask)
                heapq.heappush(problems, (child.bound, next(order), child))
            self.bound = min(problems[0][0], self.least)
            yield Advance(self.bound, self.mask)


def solve(job: Job) -> Result:
    if not job.marks.rois:
        region = grabcut.fit(job).region
        return _solve_in(Scene(job, region, region))[0]
    # On grey images the paper's energy is often least with no object at all.
    for scene in Scene.attempts(job, CONTEXT_SHARE):
        result, mask = _solve_in(scene)
        if scene.is_answered_by(mask):
            break
    return result


def _solve_in(scene: Scene) -> tuple[Result, Array]:
    """The result, and the search's best mask. The search ends early if that is no answer to the box."""
    job, search, bins = scene.job, _Search(_joint_energy(scene)), scene.bins()
    energy = search.energy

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
            job.monitor.report("Cutting", best=so_far() if scene.is_answered_by(search.mask) else None)
    if is_constrained(job) or job.settings.superpixels or job.marks.stars:
        return certified_cut(job, Fit(scene.region, energy.fitted_to(search.mask), scene.scoped(FITTED))), search.mask

    def advances(monitor: Monitor) -> Iterator[Advance]:
        for advance in search.advances(monitor):
            yield advance if scene.is_answered_by(search.mask) else Advance(advance.lower_bound)

    prover = Prover(advances)
    while search.cuts.work < search.budget and search.bound < search.least:
        if not (scene.is_last_attempt or scene.is_answered_by(search.mask)):
            break
        job.monitor.report("Proving", search.cuts.work / search.budget, so_far())
        if not prover.step(job.monitor):
            break
    return replace(so_far(), prover=prover), search.mask


def _joint_energy(scene: Scene) -> JointEnergy:
    bins = scene.bins()
    beyond = ~scene.in_context(np.ones_like(scene.hard, bool))
    outside = bins.histogram(beyond & scene.known) + scene.stand_in_background(bins)
    of_voxel = np.where(scene.known, bins.of_voxel, -1)[scene.crop]
    share = scene.smoothness_share if scene.centring else 1
    weights = scene.weights(share * EDGE_FLOOR, share * EDGE_STRENGTH)
    return JointEnergy(Energy(quantise(scene.seed_bias), weights, scene.hard), of_voxel, outside)
