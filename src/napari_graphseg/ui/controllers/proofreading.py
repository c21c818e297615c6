"""Proofreading in the background, and showing and applying the mends that it proposes."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np
from psygnal import Signal

from ...errors import InputError
from ...grid import Array, corners, enclosing, extent
from ...io.project import Frame, Mask, Project
from ...io.project.commands.proofreading import Findings, Suspected
from .. import precompile, warmup
from ..layers.axes import Role
from ..layers.figures import Figure, Style, path_figure
from ..layers.navigation import axes_on_show, frame_on_show, place_on_show, show_voxel
from ..status import ACCEPT_KEY, REVIEW_KEY, UNDO_KEY, count
from ..workspace import Workspace
from .base import Background

PART_STYLES = tuple(Style(colour, 2.5, is_everywhere=True) for colour in ("#ffe600", "#00e5ff", "#ff2fd0"))
REMOVAL_STYLE = Style("#ff2020", 2.5, "dashes", True)
SEEN_SHARES, USUAL_SHARE = (0.08, 0.8), 0.2  # Of the view's side. A mend that spans less or more is zoomed to.
LEAST_SPAN = 12  # Voxels. A speck is not enlarged more than a thing of this size.
OUTLINED_SLICES = 8  # In the 3D view.


class ProofreadingController(Background):
    """It works without a word beside the annotator's loop. `shown` is the suspicion that the review has come to."""

    visited = Signal()  # When the sliders have been put on a mend.

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.shown: Suspected | None = None
        self._outlined: tuple[Mask, ...] = ()
        self._run_of: object = None  # Stands for the proofreading that is under way.
        self._connections.add(workspace.edited, self._check)
        self._connections.add(workspace.leaving, self._leave)

    @property
    def is_running(self) -> bool:
        return self._run_of is not None

    def close(self) -> None:
        self._leave()
        super().close()

    def start(self) -> None:
        """Proofread all objects as they are now, a frame at a time from the one on show."""
        project, here = self.workspace.project, frame_on_show(self.workspace.viewer, self.workspace.source())
        if not (frames := sorted(project.labelled_frames(), key=lambda own: own[0] < here)):
            raise InputError("There are no objects to proofread.")
        self._finish_turns()
        self._run_of = copy = project.snapshot()
        self._advance(project, copy, iter(frames), 0)

    def start_or_stop(self) -> None:
        if self.is_running:
            self._stop()
            self.workspace.announce("Stopped proofreading. What it has found is kept.")
        else:
            self.start()
            self.workspace.announce("Proofreading. You can go on meanwhile.")

    def show_next(self, done: str = "") -> bool:
        """Go to the likeliest error, if one is suspected. `done` says what came before."""
        workspace, project = self.workspace, self.workspace.project
        self._show(found := next(project.suspicions(), None))
        if found is None:
            return False
        workspace.select(found.ids)
        self._look_at(found.frame, self._outlined)
        self.visited.emit()
        workspace.announce(f"{done}{_question(project, found)} {REVIEW_KEY} says no, and goes on.")
        return True

    def mend(self) -> None:
        """Apply the mend on show, whose objects count as reviewed, and go to the next."""
        workspace, project, found = self.workspace, self.workspace.project, self.shown
        if found is None:
            raise InputError(f"No mend is on show. {REVIEW_KEY} goes to the next.")
        with project.transaction():
            project.mark_reviewed(project.mend(found), found.frame)
        workspace.select(())
        if not self.show_next(done := f"Mended ({UNDO_KEY} undoes that). "):
            workspace.announce(f"{done}No more errors are suspected. {REVIEW_KEY} goes on to the other objects.")

    def put_away(self) -> None:
        """Stop showing the mend, and leave it open."""
        self._show(None)
        self.workspace.announce("")

    def decline(self) -> None:
        if self.shown is not None:
            self.workspace.project.decline(self.shown)

    def figures(self) -> list[Figure]:
        """The outlines of the mend in the slice on show."""
        from skimage.measure import find_contours  # Slow to import.

        if self.shown is None:
            return []
        viewer, source, figures = self.workspace.viewer, self.workspace.source(), []
        space, plane = source.axes(Role.SPACE), axes_on_show(viewer, source)
        across = [axis for axis in range(len(space)) if axis not in plane[-2:]][: len(space) - 2]
        for number, mask in enumerate(self._outlined):
            style = PART_STYLES[number % len(PART_STYLES)] if self.shown.parts else REMOVAL_STYLE
            start, stop = corners(region := mask.region)
            slices = place_on_show(viewer, source)[space][across]
            if across and len(plane) == 3:
                slices = np.unique(np.linspace(start[across], stop[across] - 1, OUTLINED_SLICES, dtype=int))
            for index in slices if across else [0]:
                cut = tuple(slice(index, index + 1) if axis in across else span for axis, span in enumerate(region))
                for line in find_contours(np.pad(mask.crop(cut).squeeze(tuple(across)), 1), 0.5):
                    voxels = np.insert(line - 1, across, 0, axis=1) + corners(cut)[0]
                    figures.append(path_figure(style, self.shown.frame, source.in_full(voxels)))
        return figures

    def _advance(self, project: Project, copy: Project, frames: Iterator[tuple[Frame, int]], suspected: int) -> None:
        if (place := next(frames, None)) is None:
            self._stop()
            if suspected and self.shown is None:
                words = f"Proofreading suspects {count(suspected, 'error')}. {REVIEW_KEY} leads to them."
                self.workspace.announce(words)
            elif self.shown is None and not self.workspace.selection:
                self.workspace.announce(f"Proofreading suspects no error. {REVIEW_KEY} leads to the least certain.")
            return

        def keep(found: Findings) -> Iterator[None]:
            yield from project.keep_findings(found)
            if self._run_of is copy:
                self._advance(project, copy, frames, suspected + sum(map(project.is_open, found.suspicions)))

        ready = warmup.stage(precompile.proofread, len(project.image.shape))
        self.worker.submit(warmup.after(ready, partial(copy.findings, *place)), lambda own: self._in_turns(keep(own)))

    def _look_at(self, frame: Frame, masks: tuple[Mask, ...]) -> None:
        """On the slice that shows most of each part, and near enough to judge them."""
        viewer, source = self.workspace.viewer, self.workspace.source()
        region, plane = enclosing(mask.region for mask in masks), axes_on_show(viewer, source)
        voxel: Array = np.add(*corners(region)) // 2
        for axis in set(range(len(region))) - set(plane):
            areas = [np.bincount(mask.voxels()[:, axis], minlength=region[axis].stop) for mask in masks]
            voxel[axis] = np.log1p(areas).sum(axis=0).argmax()
        show_voxel(viewer, source, frame, voxel)
        steps = (np.abs(source.image.scale) * source.coarseness)[source.axes(Role.SPACE)]
        share = (
            (np.maximum(extent(region), LEAST_SPAN) * steps)[plane].max(initial=0)
            * viewer.scene.camera.zoom
            / min(viewer.canvas.size)
        )
        if share and not SEEN_SHARES[0] <= share <= SEEN_SHARES[1]:
            viewer.scene.camera.zoom *= USUAL_SHARE / share

    def _show(self, found: Suspected | None) -> None:
        self.shown = found
        self._outlined = (
            () if found is None else found.parts or (self.workspace.project.mask(found.ids[0], found.frame),)
        )

    def _check(self, change: object) -> None:
        """A mend is withdrawn when its place changes, or the annotator begins an object."""
        if self.shown is not None:
            shown, is_drawing = self.workspace.shown, any(self.workspace.prompts.marks.values())
            if change is None or shown is None or is_drawing or not shown.project.is_open(self.shown):
                self._show(None)
        if change is None:
            self._stop()

    def _stop(self) -> None:
        self._run_of = None
        self.worker.cancel()

    def _leave(self) -> None:
        self._stop()
        with suppress(InputError):
            self._finish_turns()
        self._show(None)

    def _on_progress(self, _: object) -> None:
        pass

    def _on_error(self, error: Exception) -> None:
        self._stop()
        self._report(error)


def _question(project: Project, found: Suspected) -> str:
    if not found.ids:
        return f"A miss? {ACCEPT_KEY} adds the outlined object."
    if not found.parts:
        return f"Spurious? {ACCEPT_KEY} removes {project.title(found.ids[0])}."
    if len(found.parts) > 1:
        spans = [part.region[0] for part in found.parts]
        slices = "slices " + " and ".join(f"{span.start} to {span.stop - 1}" for span in spans)
        where = slices if len(found.shape) == 3 else "as outlined"
        return f"A merge? {ACCEPT_KEY} parts {project.title(found.ids[0])} in {len(spans)}, {where}."
    *first, last = sorted(found.ids)
    return f"A split? {ACCEPT_KEY} joins objects {', '.join(map(str, first))} and {last}."
