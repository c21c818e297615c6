"""The other objects that the same prompts might mean, each cut at voxel level."""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from numbers import Integral

import numpy as np

from ...errors import InputError
from ...grid import Region, enclosing, extent, within
from ...prompts import Box, Connect, KnownSlice, Occupied, Outline, Prior, Prompt, Reading, Seeds, Star, Template
from ...result import Result
from ...terms.marks import Marks
from .. import several
from ..connectivity.constraints import is_constrained
from ..job import Job, Memo
from .pool import Pool, windows_for
from .proposal import Proposal

MAX_READINGS, MAX_PROPOSALS = 5, 100
MOST_OVERLAP = 0.8  # between two readings
TRIES = 3  # proposals that may be cut for each reading, since some turn out like an earlier one
SLOW_VOXELS = 500_000
SCOPE = "for this proposal's shape and appearance"

Solve = Callable[[Job], Result]


class Readings:
    """Distinct objects for a job's prompts, the best first. Each is cut when it is first needed.

    Attributes:
        proposals: of each reading so far. With prompts, the first is the usual answer, which has none.
        region: all that they depend on.
    """

    def __init__(self, job: Job, solve: Solve, most: int, is_prompted: bool = True) -> None:
        self._solve, self._most, self._memo = solve, most, Memo()
        self.proposals: list[Proposal | None] = []
        self._checked: dict[Proposal | None, Result] = {}
        self._trusted: dict[Proposal, Result] = {}
        pool, taken = Pool(job, is_prompted), None
        if is_prompted:
            usual = self._checked[None] = solve(replace(job, monitor=job.monitor.without_results()))
            self.proposals.append(None)
            taken = pool.overlaps_with(usual.region_labels != 0, usual.region)
        self._waiting = [pool.candidates[index].proposal for index in pool.ranked(MOST_OVERLAP, taken)][: TRIES * most]
        rooms = [proposal.room(job.volume.shape) for proposal in self._waiting]
        self.region = enclosing([*windows_for(job), *rooms, *(result.region for result in self._checked.values())])

    def reach(self, count: int, job: Job) -> int:
        """Try proposals until there are this many readings, if there can be. Returns how many there are."""
        while len(self.proposals) < min(count, self._most) and self._waiting:
            job.monitor.report("Cutting the proposals", len(self.proposals) / self._most)
            if _is_trusted(self._waiting[0], job) or self._check(self._waiting[0], job):
                self.proposals.append(self._waiting[0])
            del self._waiting[0]
        return len(self.proposals)

    def result(self, rank: int, job: Job) -> Result:
        proposal = self.proposals[rank]
        if proposal is None or proposal in self._checked:
            return self._checked[proposal]
        if proposal not in self._trusted:
            self._trusted[proposal] = self.cut(proposal, job)
        return self._trusted[proposal]

    def _check(self, proposal: Proposal, job: Job) -> bool:
        """Whether it is still an object, and still differs from the others, once it is cut."""
        try:
            result = self.cut(proposal, replace(job, monitor=job.monitor.silent()))
        except InputError:
            return False  # at odds with a connection or a star
        if not result.region_labels.any() or any(overlap(result, r) > MOST_OVERLAP for r in self._checked.values()):
            return False
        self._checked[proposal] = result
        return True

    def cut(self, proposal: Proposal, job: Job, later: Sequence[Prompt] = ()) -> Result:
        """The proposal takes the place of the job's own evidence of shape."""
        prompts = [*(prompt for prompt in job.marks.prompts if not isinstance(prompt, Prior | Template)), *later]
        result = self._solve(proposal.as_prior(replace(job, memo=self._memo), prompts))
        searched = "" if job.marks.rois else ", within the region searched"
        return replace(result, scope=SCOPE + "".join(result.scope.partition(",")[1:]) + searched)


def _is_trusted(proposal: Proposal, job: Job) -> bool:
    """A slow cut is put off until it is asked for, unless a constraint might change the proposal much."""
    region = job.marks.bounds if job.marks.rois else proposal.room(job.volume.shape)
    return math.prod(extent(region)) > SLOW_VOXELS and not (is_constrained(job) or job.marks.stars)


def overlap(first: Result, second: Result) -> float:
    """The intersection over the union, of which there must be some."""
    own, other = first.region_labels, second.region_labels
    shared = np.logical_and(own[within(second.region, first.region)], other[within(first.region, second.region)]).sum()
    return float(shared / (np.count_nonzero(own) + np.count_nonzero(other) - shared))


def propose(job: Job, solve_usual: Solve, count: int, is_prompted: bool) -> list[Result]:
    if not isinstance(count, Integral) or not 1 <= count <= MAX_PROPOSALS:
        raise InputError(f"count must be a whole number from 1 to {MAX_PROPOSALS}, not {count!r}.")
    if several.is_needed(job.marks) or any(isinstance(prompt, Reading) for prompt in job.marks.prompts):
        raise InputError("Proposals are for one object, and hold all its readings. Use one label, and no Reading.")
    readings = Readings(job, solve_usual, count, is_prompted)
    return [readings.result(rank, job) for rank in range(readings.reach(count, job))]


def marks_object(prompt: Prompt) -> bool:
    if isinstance(prompt, Seeds):
        return bool(prompt.label and prompt.points.size)
    if isinstance(prompt, KnownSlice):
        return bool(prompt.mask.any())
    return isinstance(prompt, Box | Outline | Connect | Star)


def is_needed(marks: Marks) -> bool:
    return _split(marks)[1] > 0


def solve(job: Job, solve_usual: Solve) -> Result:
    """The reading that the last `Reading` names, corrected by the prompts after it."""
    opening, rank, later = _split(job.marks)
    if several.is_needed(job.marks):
        raise InputError("Other candidates are for one object at a time. Use one label, or the usual reading.")
    job = replace(job, marks=Marks(opening, job.volume.shape))
    readings = _readings(job, solve_usual)
    others = readings.reach(rank + 1, job) - 1 if readings else 0
    if readings is None or rank > others:
        raise InputError(f"There is no reading {rank}: these prompts have {others} besides the usual one.")
    proposal = readings.proposals[rank]
    return readings.cut(proposal, job, later) if later and proposal else readings.result(rank, job)


def count(job: Job, solve_usual: Solve) -> int:
    """How many other readings there are of the prompts before the last `Reading`, or of all if there is none."""
    if several.is_needed(job.marks):
        return 0
    job = replace(job, marks=Marks(_split(job.marks)[0], job.volume.shape))
    readings = _readings(job, solve_usual)
    return readings.reach(MAX_READINGS + 1, job) - 1 if readings else 0


def _split(marks: Marks) -> tuple[list[Prompt], int, list[Prompt]]:
    """The prompts before the last `Reading`, its rank, and the prompts after it."""
    for place, prompt in reversed(list(enumerate(marks.prompts))):
        if isinstance(prompt, Reading):
            opening: list[Prompt] = [earlier for earlier in marks.prompts[:place] if not isinstance(earlier, Reading)]
            return opening, prompt.rank, marks.prompts[place + 1 :]
    return marks.prompts, 0, []


def _readings(job: Job, solve_usual: Solve) -> Readings | None:
    if not job.marks.rois and not len(job.marks.object_seeds):
        return None
    kept: dict[bytes, Readings] = job.memo("readings", None, dict)
    for digest, readings in kept.items():
        if digest == _digest(job.marks, readings.region):
            return readings
    kept.clear()
    readings = Readings(job, solve_usual, MAX_READINGS + 1)
    kept[_digest(job.marks, readings.region)] = readings
    return readings


def _digest(marks: Marks, region: Region) -> bytes:
    """Of the prompts' content, as the same array of labels may since have changed."""
    digest = hashlib.sha256(np.packbits(marks.occupied(region)).tobytes())
    for prompt in marks.prompts:
        for field in () if isinstance(prompt, Occupied) else fields(prompt):
            value = getattr(prompt, field.name)
            if field.name == "probability":
                value = np.asarray(value[region])
            is_array = isinstance(value, np.ndarray)
            digest.update(repr((type(prompt), (value.shape, value.dtype) if is_array else value)).encode())
            digest.update(value.tobytes() if is_array else b"")
    return digest.digest()
