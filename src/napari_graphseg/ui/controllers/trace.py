"""Tracing trees of filaments, and their way to and from SWC files."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from pathlib import Path

import numpy as np

from ...io.project import Mark, Project
from ...io.project.marks import latest_frame
from ...io.project.prompt_kinds import TRACE
from ...io.project.tracing import TreeAnswer, TreeSolver, clicks_of
from ...io.swc import read_swc
from ...io.swc_placing import Coordinates, trees_over
from ...monitor import Monitor
from ...tracing.tree import Tree
from .. import precompile, warmup
from ..layers.navigation import frame_on_show
from ..status import ACCEPT_KEY, Status, count
from ..tools import Tools
from ..workspace import Workspace
from .loop import Loop

BEGIN = "Click where a filament begins."
STARTED = "Now click farther along the filament, or at its end."
ANCHORED = "The next click is traced from this point of the tree."
GO_ON = f"Click to go on or to add a branch. After a wrong turn, right-click the true path. {ACCEPT_KEY}\xa0accepts."


class TraceController(Loop[TreeAnswer]):
    task, working = TRACE, "Tracing…"

    def __init__(self, workspace: Workspace, tools: Tools) -> None:
        super().__init__(workspace, tools)
        self.growing: Tree | None = None  # The tree on show that is not accepted yet.
        self._solver: TreeSolver | None = None

    @property
    def trees(self) -> list[Tree]:
        """What the centrelines layer shows, in voxels of the full image."""
        return [] if self.workspace.shown is None else self.workspace.shown.shown_trees()

    def solve(self) -> None:
        if self.workspace.task != self.task:
            self._show_growing(None, None)
        super().solve()

    def measurements(self) -> str:
        trees = self.trees
        lines = [] if self.growing is None or not trees else [f"This tree:\n{self._describe(trees[-1:])}"]
        if len(trees) > len(lines):
            heading = "1 tree" if len(trees) == 1 else f"All {len(trees):,} trees"
            lines.append(f"{heading}:\n{self._describe(trees)}")
        return "\n".join(lines)

    def save(self, path: Path, overwrite: bool = False) -> None:
        """Write every tree, accepted or not."""
        self.workspace.project.export_swc(path, overwrite, self.trees)
        self.tell(f"Saved {count(len(self.trees), 'tree')} as {path.name}. {GO_ON if self.marks else BEGIN}")

    def load(self, path: Path, coordinates: Coordinates = Coordinates.AUTOMATIC) -> None:
        """Add a file's trees to the project."""
        project, frame = self.workspace.project, frame_on_show(self.workspace.viewer, self.workspace.source())
        trees, coordinates = trees_over(project.case.image, read_swc(path), project.image.frames, frame, coordinates)
        loaded = f"{count(len(trees), 'tree')} from {path.name}"
        project.set_loose_trees([*project.loose_trees(), *trees], f"load {loaded}")
        self.tell(f"Loaded {loaded}, read in {coordinates}. Click a tree to continue it.")

    def _check(self, mark: Mark, shape: Sequence[int]) -> object:
        return list(clicks_of(mark, shape))

    def _needed(self, project: Project) -> Future[None]:
        return warmup.stage(precompile.trace, len(project.image.shape))

    def _work(self, project: Project) -> Callable[[Monitor], TreeAnswer]:
        marks = latest_frame(self.marks)
        if self._solver is None or (self._solver.case, self._solver.frame) != (project.case, marks[-1].frame):
            self._solver = TreeSolver(project.case, marks[-1].frame)
        return partial(self._solver.answer, marks, self.workspace.project_layers().trees)

    def _show(self, answer: TreeAnswer) -> Status:
        growth = answer.growth
        if growth.legs:
            self.workspace.preview().show_voxels(self.workspace.source().indices(answer.frame, growth.voxels))
        else:
            self.workspace.clear_preview()
        self._show_growing(answer.tree, answer.base and answer.base[1])
        return Status(STARTED if growth.tree is None else ANCHORED if growth.is_anchored else GO_ON)

    def _keep(self, answer: TreeAnswer, project: Project) -> str:
        with project.transaction():
            id = answer.accept(project, self.workspace.label_class, self.workspace.label_set)
            self.retire(answer.marks)
        return f"Accepted as {project.title(id)}: {self._describe([answer.tree] if answer.tree else [])}."

    def _describe(self, trees: Sequence[Tree]) -> str:
        assert self.workspace.shown is not None
        image = self.workspace.shown.project.case.image
        spacing = image.voxel_size or 1
        unit = image.unit or ("px" if np.allclose(spacing, 1) else "units")
        lengths, radii = np.transpose([(own.length, own.mean_radius) for own in (t.scaled(spacing) for t in trees)])
        radius = np.average(radii, weights=lengths if lengths.any() else None)
        return f"length {_figure(lengths.sum())} {unit}, mean radius {_figure(radius)} {unit}"

    def _show_growing(self, tree: Tree | None, base: Tree | None) -> None:
        self.growing = tree
        if self.workspace.shown is not None:
            self.workspace.shown.show_growing(tree, base)

    def _forget_image(self) -> None:
        super()._forget_image()
        self._show_growing(None, None)
        self._solver = None

    def _clear_preview(self) -> None:
        super()._clear_preview()
        self._show_growing(None, None)

    def _first_step(self) -> str:
        return BEGIN


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}" if value >= 100 else f"{value:.3g}"
