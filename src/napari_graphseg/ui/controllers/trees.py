"""Editing the project's trees by clicks, and measuring their branches."""

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from psygnal import Signal

from ...errors import InputError
from ...grid import Array
from ...io.project import Change, Frame
from ...io.project.commands.trees import Spot
from ...io.project.interactive.prompt_kinds import PRUNE_CLICKS, Tool
from ...io.project.tree_space import TreeSpace
from ...monitor import Monitor
from ...tracing.editing import branch_nodes
from ...tracing.morphometry import Profile, Sholl, sholl
from ...tracing.tree import Tree
from .. import precompile, warmup
from ..layers.figures import CHOSEN, NEARBY_SLICES, PENDING, Figure, part_figure
from ..layers.navigation import axes_on_show, show_voxel
from ..status import ACCEPT_KEY, Status, count
from ..tools import CHOOSE_BRANCH, CUT_TREE, JOIN, NEURITES, PRUNE, REROOT, REROUTE, SHORTEN, TREE_TOOLS, Tools
from ..worker import Worker
from ..workspace import Workspace
from .base import Background
from .trace import TraceController

if TYPE_CHECKING:
    from ...io.project.branches import BranchRow

REACH_PIXELS, LEAST_REACH = 15, 4  # How far from a tree a click may be: on the screen, and in finest voxels.
SLICE_PENALTY = 0.3  # Finest voxels. Of two centrelines that lie over each other, the nearer slice's is meant.
SAME_LINE = 0.1  # Finest voxels. A tree under way holds the one that it continues.
MISSED = "That click is not on a tree. Click a centreline."


class Chosen(NamedTuple):
    """A branch, with its tree's Sholl counts. `key` is the id, tree and branch of its row."""

    key: tuple[int | None, int, int]
    figure: Figure
    sholl: Sholl
    profile: Profile


class TreesController(Background):
    """Attributes:
    rows: every branch of the project's trees, while `is_listing`.
    chosen: the branch that is plotted.
    """

    sketched = Signal()  # When `figures`, `rows` or `chosen` may differ.

    def __init__(self, workspace: Workspace, tools: Tools, trace: TraceController) -> None:
        super().__init__(workspace)
        self._tools, self._trace, self._tool = tools, trace, tools.current
        self.lister = Worker(workspace.post, lambda _: None, self._report)
        self.rows: list[BranchRow] = []
        self.chosen: Chosen | None = None
        self.is_listing = False
        self._pending: list[tuple[Frame, Array]] = []  # The first clicks of an edit that takes several.
        self._connections.add(tools.pointed, self._on_pointed)
        self._connections.add(tools.changed, self._on_tool)
        self._connections.add(workspace.edited, self._on_edited)
        self._connections.add(workspace.leaving, self._forget)

    def close(self) -> None:
        super().close()
        self.lister.close()

    def figures(self) -> list[Figure]:
        figures = [
            Figure(PENDING, frame, self.workspace.source().in_full(at)[None, None]) for frame, at in self._pending
        ]
        return figures if self.chosen is None else [*figures, self.chosen.figure]

    @property
    def chosen_row(self) -> int | None:
        key = self.chosen and self.chosen.key
        return key and next((at for at, row in enumerate(self.rows) if (row.id, row.tree, row.branch) == key), None)

    def edit(self, tool: Tool, place: Array) -> None:
        """What a click with one of `TREE_TOOLS` does, at a place in the image's data coordinates."""
        project, source = self.workspace.project, self.workspace.source()
        frame, place = tuple(source.frames_of(place).tolist()), source.in_space(place)
        if tool is REROUTE and len(self._pending) == 2:
            self._reroute(frame, place)
            return
        place, spot = self._aim(frame, place)
        if spot is None:
            if tool is not PRUNE:
                raise InputError(f"Accept this tree first, with {ACCEPT_KEY}. Until then, mend or prune it.")
            self._trace.mark(PRUNE_CLICKS, frame, place, "prune a branch")
        elif tool is CHOOSE_BRANCH:
            self._choose(spot.id, spot.number, spot.tree, spot.node)
        elif tool is REROUTE or (tool is JOIN and not self._pending):
            self._pending = [*((own, at) for own, at in self._pending if own == frame), (frame, place)]
            later = "the true path" if len(self._pending) == 2 else "the stretch's other end"
            self.tell(f"Now click {'the tree to hang on this point' if tool is JOIN else later}.")
            self.sketched.emit()
        elif tool is JOIN:
            project.join_trees(self._take_pending(frame)[0], place, frame)
            self._done("Joined the trees.", tool)
        elif tool in (PRUNE, SHORTEN):
            project.prune_tree(place, frame, whole_branch=tool is PRUNE)
            self._done("Pruned.", tool)
        elif tool is CUT_TREE:
            id = project.cut_tree(place, frame)
            self._done(f"What lay beyond is now {'another tree' if id is None else project.title(id)}.", tool)
        elif tool is REROOT:
            project.reroot_tree(place, frame)
            self._done("Moved the root.", tool)
        else:
            project.set_neurite(place, NEURITES[tool], frame)
            self._done(f"Marked as {NEURITES[tool]}.", tool)

    def make_trees(self) -> None:
        """Give each selected object the centrelines of its mask."""
        if not (ids := self.workspace.selection):
            raise InputError("Select an object first: click it, or its row.")
        self.workspace.project.skeletonise(ids)
        trees = [tree for id, tree in self.workspace.project_layers().trees if id in ids]
        self._set(Status(f"Made {count(len(trees), 'tree')}. Under Trace, Edit moves a root, or prunes."))

    def choose_row(self, number: int) -> None:
        """Plot that branch, and go to its middle."""
        row, project = self.rows[number], self.workspace.project
        tree = (project.loose_trees() if row.id is None else project.trees_of(row.id))[row.tree - 1]
        nodes = branch_nodes(tree, node := int(tree.branch_starts[row.branch - 1]))
        self._choose(row.id, row.tree - 1, tree, node)
        space = TreeSpace.of(project)
        middle = space.placed(tree).points[nodes[[(len(nodes) - 1) // 2, len(nodes) // 2]]].mean(axis=0) / space.spacing
        show_voxel(self.workspace.viewer, self.workspace.source(), tree.frame, middle)

    def list_branches(self, is_on: bool = True) -> None:
        """Measuring reads the image, so it is done only for a table that is on show."""
        self.is_listing, shown = is_on, self.workspace.shown
        self.lister.cancel()
        if not is_on or shown is None or not shown.trees:
            self._on_rows([])
            return
        snapshot = shown.project.snapshot()

        def work(_: Monitor) -> "list[BranchRow]":
            with snapshot:
                return snapshot.branches()

        self.lister.submit(work, self._on_rows)

    def _aim(self, frame: Frame, place: Array) -> tuple[Array, Spot | None]:
        """The place on a nearby slice that is nearest a tree, and that tree unless it is the one under way."""
        workspace, project, source = self.workspace, self.workspace.project, self.workspace.source()
        hidden = ~np.isin(np.arange(len(place)), axes_on_show(workspace.viewer, source))
        slices = range(-NEARBY_SLICES, NEARBY_SLICES + 1) if hidden.any() else (0,)
        space, shown = TreeSpace.of(project), workspace.project_layers().shown_trees()
        reach = max(LEAST_REACH, REACH_PIXELS / workspace.viewer.scene.camera.zoom / min(source.spacing))
        finest, found = space.spacing.min(), []
        for tree in (tree for tree in shown if tree.frame == frame):
            placed = space.placed(tree)
            for step in slices:
                distance, node, _ = placed.nearest((place + step * hidden) * space.spacing)
                if distance - placed.radii[node] <= reach * finest:
                    found.append((distance / finest + SLICE_PENALTY * abs(step), distance / finest, step))
        if not found:
            raise InputError(MISSED)
        _, distance, step = min(found)
        spot = project.tree_at(place := place + step * hidden, frame)
        return place, spot if spot is not None and spot.distance <= distance + SAME_LINE else None

    def _choose(self, id: int | None, number: int, tree: Tree, node: int) -> None:
        from ...io.project.branches import in_unit, profile_of  # Slow to import.

        project, branches = self.workspace.project, tree.branch_of
        self.chosen = Chosen(
            (id, number + 1, int(branches[node]) + 1),
            part_figure(CHOSEN, tree, branches == branches[node]),
            sholl(in_unit(project, tree)),
            profile_of(project, tree, node),
        )
        self.sketched.emit()

    def _reroute(self, frame: Frame, place: Array) -> None:
        project, (first, last) = self.workspace.project, self._take_pending(frame)

        def reroute(_: None) -> None:
            project.reroute_tree(place, frame, between=(first, last))
            self._done("Rerouted.", REROUTE)

        self._run("Tracing…", partial(warmup.wait_for, warmup.stage(precompile.trace, len(place))), reroute)

    def _take_pending(self, frame: Frame) -> list[Array]:
        pending, self._pending = self._pending, []
        self.sketched.emit()
        if pending[0][0] != frame:
            raise InputError("Those clicks are in different frames. Begin again.")
        return [place for _, place in pending]

    def _done(self, words: str, tool: Tool) -> None:
        self._set(Status(f"{words} {tool.tooltip}"))

    def _on_pointed(self, tool: Tool, place: Array) -> None:
        self.workspace.do(partial(self.edit, tool, place))

    def _on_tool(self) -> None:
        """Space puts no tool down here, as these tools are in the mode that it switches to."""
        before, self._tool = self._tool, self._tools.current
        if self._tool is not before:
            self._pending = []
            self.sketched.emit()
            if self._tool is not None and self._tool in TREE_TOOLS:
                self._set(Status(self._tool.tooltip))
            elif before in TREE_TOOLS:
                self._trace.tell(self._trace.status.message)

    def _on_edited(self, change: Change | None) -> None:
        if change is None or change.ids or change.touches("trees"):
            self._forget()
            self.list_branches(self.is_listing)

    def _on_rows(self, rows: "list[BranchRow]") -> None:
        self.rows = rows
        self.sketched.emit()

    def _forget(self) -> None:
        self.worker.cancel()
        self.lister.cancel()
        self._pending, self.chosen = [], None
        self._on_rows([])
