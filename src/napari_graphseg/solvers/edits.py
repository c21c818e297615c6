"""Voxels that were set by hand, laid over a result so that nothing else changes."""

import math
from dataclasses import replace

import numpy as np

from ..energy import BACKGROUND, FREE, OBJECT
from ..grid import Array, Region, enclosing, extent, within
from ..monitor import Monitor
from ..prompts import Edit, Seeds
from ..result import Doubt, Result
from ..terms.marks import Marks, local
from ..terms.slices import fix_slices
from .job import LIMIT_MEGAVOXELS, refuse_above

SCOPE = "apart from the voxels that were set by hand"


def with_edits(marks: Marks, result: Result) -> Result:
    """`result` is of the other prompts. Known slices are laid over it too, for solvers that could not hold them."""
    if not (marks.edits or marks.slices):
        return result
    added = [roi.region for edit, roi in marks.edits.items() if edit.label]
    region = enclosing([result.region, *added, *(known.region for known in marks.slices if known.region)])
    refuse_above(LIMIT_MEGAVOXELS, region, "edit nearer to the object")
    fixed = _fixed(marks, region)
    if not marks.edits and region == result.region and _obeys(result.region_labels, fixed):
        return result
    return _laid_over(result, region, fixed)


def _fixed(marks: Marks, region: Region) -> Array:
    fixed = np.zeros(extent(region), np.int8)
    for prompt in marks.prompts:
        if isinstance(prompt, Edit):
            own, mask = marks.edits[prompt]
            assert mask is not None
            fixed[within(own, region)][mask[within(region, own)]] = OBJECT if prompt.label else BACKGROUND
        elif isinstance(prompt, Seeds) and prompt.points.size:
            fixed[tuple(local(prompt.points, region).T)] = FREE
    fix_slices(fixed, marks.slices, region)
    fixed[(fixed == OBJECT) & marks.occupied(region)] = BACKGROUND
    return fixed


def _obeys(labels: Array, fixed: Array) -> bool:
    return not np.where(labels != 0, fixed == BACKGROUND, fixed == OBJECT).any()


def _laid_over(result: Result, region: Region, fixed: Array) -> Result:
    """The energy reads the fixed voxels as `result` had them. So its minimum, and any bound on that, stay the same."""
    solved, is_free, judge = within(result.region, region), fixed == FREE, result.judge

    def widened(values: Array, elsewhere: Array | int) -> Array:
        wide = np.zeros(fixed.shape, values.dtype)
        wide[solved] = values
        return np.where(is_free, wide, elsewhere).astype(values.dtype)

    def score(labels: Array) -> float:
        free = labels * is_free
        if not _obeys(labels, fixed) or np.count_nonzero(free) != np.count_nonzero(free[solved]):
            return math.inf
        return result.score(np.where(is_free[solved], labels[solved], result.region_labels))

    def doubt(monitor: Monitor | None) -> Doubt:
        uncertainty, places = result.doubt(monitor)
        return Doubt(widened(uncertainty, 0), places[is_free[tuple(local(places, region).T)]])

    return replace(
        result,
        region=region,
        draw=lambda: widened(result.region_labels, fixed == OBJECT),
        scope=f"{result.scope}, {SCOPE}",
        score=score,
        seeds=lambda: widened(result.seeds(), fixed == OBJECT),
        prover=result.prover
        and (lambda _, seconds, monitor: _laid_over(result.tighten(seconds, monitor), region, fixed)),
        judge=judge and (lambda labels: judge(labels[solved])),
        doubter=result.doubter and doubt,
        better=result.better and _laid_over(result.better, region, fixed),
    )
