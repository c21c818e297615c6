"""From the trace marks under way to a tree, and from that to an accepted object."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ....errors import InputError
from ....grid import Array
from ....monitor import Monitor
from ....tracing.growth import DOUBTFUL as DOUBTFUL
from ....tracing.growth import SLIP, ClickKind, TreeClicks, distance_to, sample_voxels
from ....tracing.tree import Tree
from ..case import Case
from ..project import Project
from ..records.image import Frame
from ..records.models import StoredModel, digest_of_model, unpacked
from ..records.objects import Candidate, TracedTree
from ..tree_space import TreeSpace
from .marks import ENCLOSING, Mark
from .prompt_kinds import ARBOR_CLICKS, MEND_CLICKS, PRUNE_CLICKS, PRUNE_DOUBTFUL_CLICKS

if TYPE_CHECKING:
    from ....tracing.tracer import Trace
    from ....tracing.tree_result import TreeTrace
    from ....tracing.tree_tracer import TreeTracer

_KINDS = {
    MEND_CLICKS.name: ClickKind.MEND,
    ARBOR_CLICKS.name: ClickKind.ARBOR,
    PRUNE_CLICKS.name: ClickKind.PRUNE,
    PRUNE_DOUBTFUL_CLICKS.name: ClickKind.PRUNE_DOUBTFUL,
}


def clicks_of(mark: Mark, shape: Sequence[int]) -> Iterator[tuple[Array, ClickKind]]:
    """Raises `InputError` if the mark says nothing about a filament."""
    if mark.kind in ENCLOSING:
        raise InputError(f"A {mark.kind} cannot be traced. Draw a path or a line along the filament.")
    voxels = np.rint(mark.points).astype(int)
    if ((voxels < 0) | (voxels >= shape)).any():
        raise InputError(f"That {mark.kind} lies outside the image. Put it on a filament.")
    for index, voxel in enumerate(voxels):
        yield voxel, _KINDS.get(mark.use, ClickKind.ONWARD if index else ClickKind.FREE)


@dataclass(frozen=True, eq=False)
class TreeAnswer:
    """The tree that some marks make.

    Attributes:
        base: the project's tree that it continues, and its object if any.
        tree: in voxels of the full image.
        result: None until something has been traced.
        is_anchored: whether the last click was on the tree, so that the next branch starts there.
    """

    marks: tuple[Mark, ...]
    frame: Frame
    base: tuple[int | None, Tree] | None
    clicks: TreeClicks
    tree: Tree | None
    result: "TreeTrace | None"
    is_anchored: bool
    seconds: float
    model: str = ""

    @property
    def voxels(self) -> Array:
        """The mask, (m, ndim), in the level's voxels."""
        return self.clicks.voxels[:0] if self.result is None else self.result.voxels

    @property
    def doubts(self) -> Array:
        """For each node of `tree`."""
        return np.zeros(len(self.tree.points) if self.tree else 0) if self.result is None else self.result.doubts

    @property
    def traces(self) -> tuple["Trace", ...]:
        """One a branch, in the level's voxels. The one nearest to the latest click is last."""
        branches, click = self.result.branches if self.result else [], self.clicks.voxels[-1]
        return tuple(sorted(branches, key=lambda branch: -np.linalg.norm(branch.path - click, axis=1).min()))

    def accept(self, project: Project, label_class: int = 0, label_set: int = 0) -> int:
        """Returns the id. A tree that was continued keeps its own."""
        if self.result is None or self.tree is None:
            raise InputError("There is nothing to accept yet. Click farther along the filament.")
        step = TracedTree.of(project.case.scene(self.frame), self.clicks, self.result, self.model)
        id, former = self.base or (None, None)

        def others(trees: Sequence[Tree]) -> list[Tree]:
            return [tree for tree in trees if former is None or not _is_same(tree, former)]

        with project.transaction():
            kept = others(project.record(id).trees) if id is not None and id in project else []
            candidate = Candidate((step,), id=id, trees=(*kept, self.tree))
            (accepted,) = project.accept([candidate], self.frame, label_class, label_set)
            if id is None and former is not None:
                project.set_loose_trees(others(project.loose_trees()))
        return accepted


class TreeSolver:
    """Grows trees in one frame, on one thread."""

    def __init__(self, case: Case, frame: Frame, model: StoredModel | None = None) -> None:
        self.case, self.frame, self.model = case, frame, model
        self._pixels, self._shape = case.pixels(frame), case.level.spatial_shape
        spacing = np.array(self._pixels.spacing or (1.0,) * len(self._shape))
        self._spacing: Array = spacing / spacing.min()
        self._voxels = TreeSpace(self._shape, np.ones(len(spacing)), np.divide(case.image.spatial_shape, self._shape))

    def answer(self, marks: tuple[Mark, ...], trees: Sequence[tuple[int | None, Tree]], monitor: Monitor) -> TreeAnswer:
        """The first click is the root. If it is on one of the project's `trees`, that is continued."""
        began = time.perf_counter()
        voxels, kinds = zip(*(click for mark in marks for click in clicks_of(mark, self._shape)), strict=True)
        clicks, base = TreeClicks(np.array(voxels), tuple(kind.value for kind in kinds)), None
        if known := [own for own in trees if own[1].frame == self.frame]:
            placed = [self._voxels.placed(tree) for _, tree in known]
            distances = [distance_to(tree.scaled(self._spacing), voxels[0] * self._spacing)[0] for tree in placed]
            nearest = int(np.argmin(distances))
            if distances[nearest] <= SLIP:
                clicks, base = replace(clicks, base=placed[nearest]), known[nearest]
            else:
                clicks = replace(clicks, hints=tuple(map(tuple, sample_voxels(placed[nearest], self._shape).tolist())))
        result = self._tracer.grow(clicks, monitor)
        tree = (base and base[1]) if result is None else replace(self._voxels.stored(result.tree), frame=self.frame)
        seconds = time.perf_counter() - began
        return TreeAnswer(
            marks,
            self.frame,
            base,
            clicks,
            tree,
            result,
            self._tracer.is_anchored,
            seconds,
            digest_of_model(self.model),
        )

    def route_to(self, voxel: ArrayLike, monitor: Monitor) -> Array | None:
        """What a click on this voxel of the level would add to the last answer, in voxels of the full image.

        There may be no points. It does little work, and returns None if that was not enough: call it again.
        """
        points = self._tracer.route_to(np.rint(voxel).astype(int), monitor)
        return None if points is None else (points + 0.5) * self._voxels.coarseness - 0.5

    @cached_property
    def _tracer(self) -> "TreeTracer":
        from ....tracing.tree_tracer import TreeTracer  # Loads numba, so not on the window's thread.

        return TreeTracer(*self._pixels, unpacked(self.model))


def _is_same(tree: Tree, other: Tree) -> bool:
    return tree.frame == other.frame and np.array_equal(tree.points, other.points)
