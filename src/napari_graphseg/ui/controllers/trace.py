"""Tracing trees of filaments, and their way to and from SWC files."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from scipy.spatial import KDTree

from ...errors import InputError
from ...grid import Array
from ...io.project import Frame, Mark, Project
from ...io.project.interactive.marks import latest_frame
from ...io.project.interactive.prompt_kinds import ARBOR_CLICKS, MEND_CLICKS, PRUNE_DOUBTFUL_CLICKS, TRACE, PromptKind
from ...io.project.interactive.tracing import DOUBTFUL, TreeAnswer, TreeSolver, clicks_of
from ...io.swc import Coordinates
from ...monitor import Monitor
from ...result import Result
from ...tracing.centreline import smoothed
from ...tracing.tree import Tree
from .. import precompile, warmup
from ..layers import figures
from ..layers.figures import Figure, part_figure, path_figure
from ..layers.navigation import frame_on_show, show_voxel
from ..status import ACCEPT_KEY, ARBOR_KEY, CANDIDATE_KEY, PRUNE_DOUBTFUL_KEY, UNCERTAINTY_KEY, Status, count
from ..tools import Tools
from ..workspace import Workspace
from .live_route import LiveRoute
from .loop import Loop

if TYPE_CHECKING:
    from ...tracing.alternative import Alternative
    from ...tracing.tracer import Trace
    from ...tracing.tree_result import TreeTrace

T = TypeVar("T")
LEAST_TRUSTED = 0.5  # The least estimated Dice of a branch that is not flagged.

BEGIN = "Click where a filament begins."
STARTED = f"Now click farther along the filament, or at its end. {ARBOR_KEY}\xa0proposes the whole tree."
ANCHORED = "The next click is traced from this point of the tree."
GO_ON = f"Click to go on or to add a branch. After a wrong turn, right-click the true path. {ACCEPT_KEY}\xa0accepts."
DOUBTS = (
    f"Orange branches are doubtful: {PRUNE_DOUBTFUL_KEY}\xa0prunes them. Click missing tips. {ACCEPT_KEY}\xa0accepts."
)


class TraceController(Loop[TreeAnswer]):
    task, working = TRACE, "Tracing…"

    def __init__(self, workspace: Workspace, tools: Tools) -> None:
        super().__init__(workspace, tools)
        self.growing: Tree | None = None  # The tree on show that is not accepted yet.
        self.live = LiveRoute(workspace, tools)
        self.weakest: list[Trace] = []  # The branches of the answer, the least trusted first.
        self.other: Alternative | None = None  # The best other route for the branch that was clicked or visited last.
        self._detour: Figure | None = None  # Where that leaves the tree.
        self._is_compared = False  # Whether that has been looked for.
        self._turn = -1  # Which of `weakest` was visited last.
        self._taken = ""  # The uid of the mend that chose another route.
        self._solver: TreeSolver | None = None
        self._solver_turn = Lock()  # The live route uses the solver too, in small steps.

    def close(self) -> None:
        super().close()
        self.live.close()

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
        if self.growing is not None and trees:
            return f"This tree: {self._describe(trees[-1:])}"
        return f"{count(len(trees), 'tree')}: {self._describe(trees)}" if trees else ""

    @property
    def needs_check(self) -> bool:
        return bool(self.weakest) and _trust(self.weakest[0]) < LEAST_TRUSTED

    def estimate(self) -> str:
        """How far the answer can be trusted, which the bound does not tell."""
        if self.answer is None or self.answer.result is None or (dice := self.answer.result.expected_dice) is None:
            return ""
        lines = [f"Estimate, not proof: {'check this' if self.needs_check else 'likely good'} (Dice about {dice:.2f})"]
        if self.other is not None:
            excess = f"{self.other.margin:.1%}" if self.other.margin > 0 else "no"
            lines.append(f"Another route (blue) costs {excess} more")
        elif self._is_compared:
            lines.append("No other route of a like cost was found")
        return "\n".join(lines)

    def figures(self) -> list[Figure]:
        if (answer := self.answer) is None:
            return []
        drawn = [] if answer.tree is None else [part_figure(figures.DOUBTFUL, answer.tree, answer.doubts >= DOUBTFUL)]
        if self._detour is not None:
            drawn.append(self._detour)
        if self.weakest:
            drawn.append(
                path_figure(figures.WEAKEST, answer.frame, self.workspace.source().in_full(self._weak_stretch()))
            )
        return [*drawn, *filter(None, [self.live.figure])]

    def mark(self, kind: PromptKind, frame: Frame, voxel: Array, name: str) -> Mark:
        """Add a click that was made by other means than the trace tool, as an undo step with this name."""
        mark = Mark(kind.name, "click", frame, np.array([voxel], float))
        self.workspace.project.set_marks(self.task, [*self.marks, mark], name)
        return mark

    def propose(self) -> None:
        """Grow the whole arbor from the first click."""
        if not self.marks:
            raise InputError(f"Click the tree's root first. {ARBOR_KEY} then proposes the rest.")
        root = latest_frame(self.marks)[0]
        self.mark(ARBOR_CLICKS, root.frame, root.points[0], "propose the whole tree")

    @property
    def has_doubts(self) -> bool:
        return self.answer is not None and bool((self.answer.doubts >= DOUBTFUL).any())

    def prune_doubtful(self) -> None:
        if self.answer is None and self.marks:
            self.when_solved(self.prune_doubtful)
        elif not self.has_doubts:
            raise InputError(f"No branch is marked as doubtful. Those that {ARBOR_KEY} proposes can be.")
        else:
            root = latest_frame(self.marks)[0]
            self.mark(PRUNE_DOUBTFUL_CLICKS, root.frame, root.points[0], "prune the doubtful branches")

    def next_route(self) -> None:
        """Take the best other route or, straight after that, go back to the first."""
        if self.marks and self.marks[-1].uid == self._taken:
            self.workspace.project.set_marks(self.task, self.marks[:-1], "go back to the first route")
        elif (answer := self.answer) is None and self.marks:
            self.when_solved(self.next_route)
        elif answer is None or answer.result is None:
            raise InputError(f"Trace a branch first. {CANDIDATE_KEY} then takes its best other route.")
        elif not self._is_compared:
            self.run("Looking for another route…", self._comparison(answer.result), self._on_wanted_route)
        elif self.other is None:
            raise InputError("No other route of a like cost was found. Right-click the true path.")
        else:
            self._taken = self.mark(MEND_CLICKS, answer.frame, np.array(self.other.via), "take the other route").uid

    def show_uncertainty(self) -> None:
        """Go to the weakest stretch of the next least trusted branch."""
        if self.answer is None and self.marks:
            self.when_solved(self.show_uncertainty)
        elif self.answer is None or not self.weakest:
            raise InputError(f"Trace a branch first. {UNCERTAINTY_KEY} then goes to its weakest stretch.")
        else:
            self._turn = (self._turn + 1) % len(self.weakest)
            stretch = self._weak_stretch()
            show_voxel(self.workspace.viewer, self.workspace.source(), self.answer.frame, stretch[len(stretch) // 2])
            self.other, self._detour, self._is_compared = None, None, False
            self._follow_up(self.answer)
            place = f"Weak stretch {self._turn + 1} of {len(self.weakest)} is red."
            self.tell(f"{place} If it is wrong, right-click the true path. {UNCERTAINTY_KEY}\xa0goes on.")

    def save(self, path: Path, overwrite: bool = False) -> None:
        """Write every tree, accepted or not."""
        self.workspace.project.export_swc(path, overwrite, self.trees)
        self.tell(f"Saved {count(len(self.trees), 'tree')} as {path.name}. {GO_ON if self.marks else BEGIN}")

    def load(self, path: Path, coordinates: Coordinates = Coordinates.AUTOMATIC) -> None:
        """Add a file's trees to the project, with their masks."""
        project, frame = self.workspace.project, frame_on_show(self.workspace.viewer, self.workspace.source())
        label_class, label_set = self.workspace.label_class, self.workspace.label_set
        ids, coordinates = project.load_swc(path, frame, coordinates, label_class, label_set)
        loaded = f"{count(len(ids), 'tree')} from {path.name}"
        self.tell(f"Loaded {loaded}, read in {coordinates}. Click a tree to continue it, or choose an edit.")

    def _weak_stretch(self) -> Array:
        """Of the branch that was visited last, or else of the least trusted."""
        assert self.answer is not None and self.answer.result is not None
        return self.answer.result.weakest_of(self.weakest[max(self._turn, 0)])

    def _check(self, mark: Mark, shape: Sequence[int]) -> object:
        return list(clicks_of(mark, shape))

    def _needed(self, project: Project, *extras: str) -> Future[None]:
        arbor = ["arbor"] if any(mark.use == ARBOR_CLICKS.name for mark in self.marks) else []
        return warmup.stage(precompile.trace, len(project.image.shape), *arbor, *extras)

    def _work(self, project: Project) -> Callable[[Monitor], TreeAnswer]:
        marks = latest_frame(self.marks)
        wanted = project.case, marks[-1].frame, project.model_for("traces", self.workspace.label_class)
        if self._solver is None or (self._solver.case, self._solver.frame, self._solver.model) != wanted:
            self._solver = TreeSolver(*wanted)
        solver, trees = self._solver, self.workspace.project_layers().trees

        def work(monitor: Monitor) -> TreeAnswer:
            answer = solver.answer(marks, trees, monitor)
            if answer.result is not None:
                _trust(answer.result)  # It is kept, with that of each branch, so the window need not compute it.
            return answer

        return partial(self._in_turn, work)

    def _in_turn(self, work: Callable[..., T], *arguments: object) -> T:
        with self._solver_turn:
            return work(*arguments)

    def _comparison(self, result: "TreeTrace") -> "Callable[[Monitor], Alternative | None]":
        """Of the branch that was visited, or else of the one nearest the last click."""
        last = self.marks[-1].points[-1]
        nearest = min(
            result.branches, key=lambda branch: np.linalg.norm(branch.path[1:] - last, axis=1).min(initial=np.inf)
        )
        return partial(self._in_turn, (nearest if self._turn < 0 else self.weakest[self._turn]).alternative)

    def _follow_up(self, answer: TreeAnswer) -> None:
        tighten = super()._follow_up

        def on_compared(other: "Alternative | None") -> None:
            self._on_compared(other)
            tighten(answer)

        if answer.result is not None:
            self._set(replace(self.status, progress=None))
            self.worker.submit(self._comparison(answer.result), on_compared)

    def _on_compared(self, other: "Alternative | None") -> None:
        self.other, self._is_compared = other, True
        if other is not None and self.growing is not None:
            path = self.workspace.source().in_full(smoothed(other.path))
            route = path_figure(figures.OTHER_ROUTE, self.growing.frame, path)
            distances, nodes = KDTree(self.growing.points).query(route.points[:, 0])
            self._detour = route._replace(points=route.points[distances > self.growing.radii[nodes] + 1])
        self._set(replace(self.status, progress=None))

    def _on_wanted_route(self, other: "Alternative | None") -> None:
        self._on_compared(other)
        self.workspace.do(self.next_route)

    def _drop_answer(self) -> None:
        super()._drop_answer()
        self.live.follow(None)
        self.weakest, self._turn = [], -1
        self.other, self._detour, self._is_compared = None, None, False

    def _show(self, answer: TreeAnswer) -> Status:
        if len(answer.voxels):
            self.workspace.preview().show_voxels(self.workspace.source().indices(answer.frame, answer.voxels))
        else:
            self.workspace.clear_preview()
        self._show_growing(answer.tree, answer.base and answer.base[1])
        assert self._solver is not None
        self.live.follow((answer.frame, partial(self._in_turn, self._solver.route_to)))
        self.weakest = [] if answer.result is None else sorted(answer.result.branches, key=_trust)
        if self.has_doubts:
            return Status(DOUBTS)
        return Status(STARTED if answer.tree is None else ANCHORED if answer.is_anchored else GO_ON)

    def keep(self, answer: TreeAnswer, project: Project) -> list[int]:
        with project.transaction():
            id = answer.accept(project, self.workspace.label_class, self.workspace.label_set)
            self.workspace.prompts.retire(project, self.task, answer.marks)
        return [id]

    def acknowledge(self, answer: TreeAnswer, ids: list[int]) -> str:
        title = self.workspace.project.title(ids[0])
        return f"Accepted as {title}: {self._describe([answer.tree] if answer.tree else [])}."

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


def _trust(result: Result) -> float:
    return result.expected_dice or 0.0


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}" if value >= 100 else f"{value:.3g}"
