"""From the trace marks under way to a tree, and from that to an accepted object."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...errors import InputError
from ...grid import Array
from ...monitor import Monitor
from ...result import Result
from ...tracing.growth import SLIP, Click, Grower, Growth, Kind, certificate, distance_to
from ...tracing.tree import Tree
from .case import Case
from .marks import ENCLOSING, Mark
from .project import Project
from .prompt_kinds import MEND_CLICKS
from .records import Candidate, Frame, Traced


def clicks_of(mark: Mark, shape: Sequence[int]) -> Iterator[Click]:
    """Raises `InputError` if the mark says nothing about a filament."""
    if mark.kind in ENCLOSING:
        raise InputError(f"A {mark.kind} cannot be traced. Draw a path or a line along the filament.")
    voxels = np.rint(mark.points).astype(int)
    if ((voxels < 0) | (voxels >= shape)).any():
        raise InputError(f"That {mark.kind} lies outside the image. Put it on a filament.")
    for index, voxel in enumerate(voxels.tolist()):
        yield Click(tuple(voxel), Kind.MEND if mark.use == MEND_CLICKS.name else Kind.ONWARD if index else Kind.FREE)


@dataclass(frozen=True)
class TreeAnswer:
    """`tree` is in voxels of the full image. `base` is the project's tree that it continues, and its object if any."""

    marks: tuple[Mark, ...]
    frame: Frame
    base: tuple[int | None, Tree] | None
    growth: Growth
    tree: Tree | None
    result: Result | None
    seconds: float

    def accept(self, project: Project, label_class: int = 0, label_set: int = 0) -> int:
        """Returns the id. A tree that was continued keeps its own."""
        if not self.growth.legs or self.tree is None:
            raise InputError("There is nothing to accept yet. Click farther along the filament.")
        scene = project.case.scene(self.frame)
        steps = tuple(Traced.of(scene, leg.through, leg.trace) for leg in self.growth.legs)
        id, former = self.base or (None, None)

        def others(trees: Sequence[Tree]) -> list[Tree]:
            return [tree for tree in trees if former is None or not _is_same(tree, former)]

        with project.transaction():
            kept = others(project.record(id).trees) if id is not None and id in project else []
            candidate = Candidate(steps, id=id, trees=(*kept, self.tree))
            (accepted,) = project.accept([candidate], self.frame, label_class, label_set)
            if id is None and former is not None:
                project.set_loose_trees(others(project.loose_trees()))
        return accepted


class TreeSolver:
    """Grows trees in one frame, on one thread."""

    def __init__(self, case: Case, frame: Frame) -> None:
        self.case, self.frame = case, frame
        pixels, spacing, channel_axis = case.pixels(frame)
        self._shape = case.level.spatial_shape
        self._spacing = np.array(spacing or (1.0,) * len(self._shape))
        self._coarseness: Array = np.divide(case.image.spatial_shape, self._shape)
        self._grower = Grower(pixels, self._spacing.tolist(), channel_axis)

    def answer(self, marks: tuple[Mark, ...], trees: Sequence[tuple[int | None, Tree]], monitor: Monitor) -> TreeAnswer:
        """If the first click is on one of the project's `trees`, that is continued."""
        began = time.perf_counter()
        clicks = [click for mark in marks for click in clicks_of(mark, self._shape)]
        point, reach = self._spacing * clicks[0].voxel, SLIP * self._spacing.min()
        base = None
        for known in trees:
            if known[1].frame == self.frame and (distance := distance_to(self._to_level(known[1]), point)[0]) <= reach:
                base, reach = known, distance
        growth = self._grower.grow(clicks, base and self._to_level(base[1]), base and base[1], monitor)
        tree = growth.tree and self._from_level(growth.tree)
        result = certificate(growth) if growth.legs else None
        return TreeAnswer(marks, self.frame, base, growth, tree, result, time.perf_counter() - began)

    def _to_level(self, tree: Tree) -> Tree:
        """From voxels of the full image to the unit of the spacing, measured from the level's first voxel."""
        return replace(tree, points=tree.points - (self._coarseness - 1) / 2).scaled(self._spacing / self._coarseness)

    def _from_level(self, tree: Tree) -> Tree:
        tree = tree.scaled(self._coarseness / self._spacing)
        return replace(tree, points=tree.points + (self._coarseness - 1) / 2, frame=self.frame)


def _is_same(tree: Tree, other: Tree) -> bool:
    return tree.frame == other.frame and np.array_equal(tree.points, other.points)
