"""Everything that the Trace widget does, with no window."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from napari.components import ViewerModel

from ...errors import InputError
from ...io import project
from ...io.swc import Tree, read_swc, write_swc
from ...monitor import Monitor
from .. import rehearsals, warmup
from ..keeping import centrelines
from ..keeping.centrelines import Coordinates, Tracing
from ..keeping.ledger import Ledger
from ..layers.axes import Role
from ..layers.geometry import viewer_to_image
from ..layers.objects import Move
from ..layers.own_layers import TRACINGS, Task, Use
from ..layers.preview import Preview
from ..layers.source import Frame, Source
from ..loop import Loop, Solved
from ..marking.marks import ENCLOSING, MEND, Mark
from ..marking.tools import Tool
from ..segment.request import frame_of, latest_frame
from ..status import ACCEPT_KEY, Status
from ..words import count
from ..worker import Post
from .growth import SLIP, Click, Grower, Growth, Kind, certificate, distance_to

BEGIN = "Click where a filament begins."
STARTED = "Now click farther along the filament, or at its end."
ANCHORED = "The next click is traced from this point of the tree."
GO_ON = f"Click to go on or to add a branch. After a wrong turn, right-click the true path. {ACCEPT_KEY}\xa0accepts."


@dataclass(frozen=True)
class Traced(Solved):
    """`base` is the accepted tree that the clicks continue, if they began on one."""

    marks: tuple[Mark, ...]
    frame: Frame
    base: Tracing | None
    growth: Growth


def clicks_of(mark: Mark, source: Source) -> Iterator[Click]:
    """Raises `InputError` if the mark says nothing about a filament."""
    if mark.kind in ENCLOSING:
        raise InputError(f"A {mark.kind} cannot be traced. Draw a path or a line along the filament.")
    if (source.frames_of(mark.places) != frame_of(mark, source)).any():
        raise InputError("That path runs along the time axis. Draw it within one frame.")
    voxels = np.rint(source.in_space(mark.places)).astype(int)
    if ((voxels < 0) | (voxels >= source.spatial_shape)).any():
        raise InputError(f"That {mark.kind} lies outside the image. Put it on a filament.")
    for index, voxel in enumerate(voxels.tolist()):
        yield Click(tuple(voxel), Kind.MEND if mark.label == MEND else Kind.ONWARD if index else Kind.FREE)


class TraceController(Loop[Traced]):
    task, first_tool, preview_use = Task.TRACE, Tool.TRACE, Use.TRACE_PREVIEW
    prepared = (Use.OBJECTS, Use.TRACE_PREVIEW, Use.CENTRELINES, Use.TRACE_CLICKS)
    postponed = (Use.MEND_CLICKS,)
    working = "Tracing…"

    def __init__(self, viewer: ViewerModel, post: Post) -> None:
        self.growing: Tracing | None = None  # The tree on show that is not accepted yet.
        self._base: Tracing | None = None
        self._scene: object = None
        self._grower: Grower | None = None
        super().__init__(viewer, post)
        self._connections.add(self.workspace.leaving, self._forget_image)

    @property
    def accepted(self) -> tuple[Tracing, ...]:
        return centrelines.tracings_in(self.workspace.find(Use.CENTRELINES))

    @property
    def trees(self) -> list[Tree]:
        """What the centrelines layer shows, in voxels of the full image."""
        shown = [*(tracing for tracing in self.accepted if tracing is not self._base), self.growing]
        source = self.workspace.unchecked_source()
        return [t.tree for t in shown if t is not None and source is not None and centrelines.fits(t.tree, source)]

    def measurements(self) -> str:
        try:
            source, trees = self.workspace.source(), self.trees
        except InputError:
            return ""
        lines = [] if self.growing is None or not trees else [f"This tree:\n{centrelines.describe(trees[-1:], source)}"]
        if len(trees) > len(lines):
            heading = "1 tree" if len(trees) == 1 else f"All {len(trees):,} trees"
            lines.append(f"{heading}:\n{centrelines.describe(trees, source)}")
        return "\n".join(lines)

    def save(self, path: Path, overwrite: bool = False) -> None:
        """Write every tree on show, accepted or not."""
        try:
            write_swc(path, centrelines.to_swc(self.trees, self.workspace.source()), overwrite)
        except InputError as error:
            self.complain(error)
        else:
            self.tell(f"Saved {count(len(self.trees), 'tree')} as {path.name}. {GO_ON if self.log.marks else BEGIN}")

    def load(self, path: Path, coordinates: Coordinates = Coordinates.AUTOMATIC) -> None:
        """Add a file's trees to the accepted ones, as one undo step."""
        viewer = self.workspace.viewer
        try:
            source = self.workspace.source()
            frame = tuple(source.frames_of(viewer_to_image(viewer.dims.point, viewer, source.image)).tolist())
            trees, coordinates = centrelines.from_swc(read_swc(path), source, frame, coordinates)
        except InputError as error:
            self.complain(error)
            return
        self.log.retire((), on_undo=self._exchange([], [Tracing(tree) for tree in trees]))
        self.tell(
            f"Loaded {count(len(trees), 'tree')} from {path.name}, read in {coordinates}. Click a tree to continue it."
        )

    def _check(self, mark: Mark, source: Source) -> object:
        return list(clicks_of(mark, source))

    def _needed(self, source: Source) -> Future[None]:
        return warmup.stage(rehearsals.trace, len(source.spatial_shape))

    def _work(self, source: Source) -> Callable[[Monitor], Traced]:
        frame, marks = latest_frame(self.log.marks, source)
        clicks = [click for mark in marks for click in clicks_of(mark, source)]
        if (scene := (self.workspace.revision, frame)) != self._scene or self._grower is None:
            self._scene, self._grower = scene, Grower(source.pixels(frame), source.spacing)
        base, tree = self._tree_under(clicks[0], frame, source)
        grower = self._grower

        def work(monitor: Monitor) -> Traced:
            began = time.perf_counter()
            growth = grower.grow(clicks, tree, base, monitor)
            result = certificate(growth) if growth.legs else None
            return Traced(marks, frame, base, growth, result=result, seconds=time.perf_counter() - began)

        return work

    def _tree_under(self, click: Click, frame: Frame, source: Source) -> tuple[Tracing | None, Tree | None]:
        """The accepted tree that a first click lands on, and the same in the grower's coordinates."""
        point, reach = np.multiply(click.voxel, source.spacing), SLIP * min(source.spacing)
        found: tuple[Tracing | None, Tree | None] = None, None
        for tracing in self.accepted:
            if tracing.tree.frame == frame and centrelines.fits(tracing.tree, source):
                tree = centrelines.to_level(tracing.tree, source)
                if (distance := distance_to(tree, point)[0]) <= reach:
                    found, reach = (tracing, tree), distance
        return found

    def _show(self, answer: Traced, source: Source, preview: Preview) -> Status:
        growth, base = answer.growth, answer.base
        if growth.legs:
            preview.show_voxels(source.indices(answer.frame, growth.voxels))
        else:
            preview.clear()
        self._base, self.growing = base, None
        if growth.tree is not None:
            self.growing = Tracing(centrelines.from_level(growth.tree, source, answer.frame))
        self.workspace.layer(Use.CENTRELINES)
        self._redraw()
        return Status(STARTED if growth.tree is None else ANCHORED if growth.is_anchored else GO_ON)

    def _keep(self, answer: Traced, source: Source, ledger: Ledger) -> str:
        if not answer.growth.legs or self.growing is None:
            raise InputError("There is nothing to accept yet. Click farther along the filament.")
        tree, base = self.growing.tree, answer.base
        indices = source.indices(answer.frame, answer.growth.voxels)
        known = None
        if base is not None and base.label is not None:
            # The id is reused only while it still marks that tree: the layer may have been edited or exchanged.
            nodes = centrelines.to_level(base.tree, source).points / source.spacing
            known = base.label if ledger.objects.holds(source.indices(answer.frame, nodes), base.label) else None
        if known is None and not ledger.objects.holds(indices, 0):
            raise InputError("There is nothing to accept: all of the preview lies in accepted objects.")
        label, scene = known or ledger.fresh_id(), ledger.scene(answer.frame)
        record = (ledger.record(label) or project.Record(label)).in_frame(answer.frame)
        steps = (*record.steps, *(project.Traced.of(scene, leg.through, leg.trace) for leg in answer.growth.legs))
        trees = (*(other.tree for other in self.accepted if other.label == label and other is not base), tree)
        take_back = ledger.change([Move(indices, 0, label)], {label: replace(record, steps=steps, trees=trees)})
        exchange_back = self._exchange([] if base is None else [base], [Tracing(tree, label)])

        def undo() -> None:
            take_back()
            exchange_back()

        self.log.retire(answer.marks, on_undo=undo)
        if self.tools.current is Tool.MEND:
            self.tools.choose(Tool.TRACE)
        return f"Accepted as object {label}: {centrelines.describe([tree], source)}."

    def _exchange(self, old: Sequence[Tracing], new: Sequence[Tracing]) -> Callable[[], object]:
        """Change the accepted trees, and return what changes them back. The next solve draws them."""
        kept = [tracing for tracing in self.accepted if tracing not in old]
        self.workspace.layer(Use.CENTRELINES).metadata[TRACINGS] = (*kept, *new)
        return partial(self._exchange, new, old)

    def _forget_image(self) -> None:
        self._clear_preview()
        self._grower = None

    def _clear_preview(self) -> None:
        super()._clear_preview()
        self._base = self.growing = None
        self._redraw()

    def _redraw(self) -> None:
        layer, source = self.workspace.find(Use.CENTRELINES), self.workspace.unchecked_source()
        if layer is not None and source is not None and Role.UNKNOWN not in source.roles:
            centrelines.draw(layer, source, self.trees, is_growing=self.growing is not None)

    def _first_step(self) -> str:
        return BEGIN
