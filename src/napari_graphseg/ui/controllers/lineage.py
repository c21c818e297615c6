"""Showing a lineage, reviewing its doubtful links, and correcting it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from napari.layers import Labels, Tracks
from psygnal import Signal

from ...errors import InputError
from ...grid import Array
from ...io.project import Change, Frame, Project
from ...io.project.commands.lineage import DoubtfulLink
from ...io.project.staging import Staged
from ...io.project.tracking.centres import Centres
from ...io.tracks.lineage import Lineage
from ...monitor import Monitor
from ..layers.navigation import frame_on_show
from ..layers.own_layers import Use, add_layer, made_for
from ..layers.source import Source
from ..layers.tracks import build_tracks, can_show_tracks, colour_tracks, draw_tracks, empty_tracks, track_points
from ..status import REVIEW_KEY, TRACK_KEY, UNDO_KEY, Status, count
from ..worker import Worker
from ..workspace import Workspace
from .base import Background
from .objects import ObjectsController
from .tracking import TrackingController

NO_LINEAGE = Lineage({}, {})


class LineageSummary(NamedTuple):
    """The lineage of the chosen label set. `gap` is None if it was imported, or corrected since it was tracked."""

    lineage: Lineage = NO_LINEAGE
    links: tuple[DoubtfulLink, ...] = ()
    gap: float | None = None
    points: Array | None = None


class LineageController(Background):
    """A correction works on the selected cells and, with `points`, on the one under the cursor if those are too few.

    `picture` is read beside the window, and so lags a moment behind the project.
    """

    drawn = Signal()

    def __init__(self, workspace: Workspace, objects: ObjectsController, tracking: TrackingController) -> None:
        super().__init__(workspace)
        self._objects, self._tracking = objects, tracking
        self.picture = LineageSummary()
        self.reader = Worker(workspace.post, lambda _: None, self._on_unread)
        self._centres = Centres()
        self._under_review: DoubtfulLink | None = None
        self._is_behind = False  # Whether the project has changed since it was last read.
        self._laid: object = None  # Where the image lay when the Tracks layer was made.
        self._connections.add(workspace.edited, self._on_edited)
        self._connections.add(workspace.changed, self._read)
        self._connections.add(tracking.ended, self._read)
        self._connections.add(workspace.viewer.layers.events, self._on_layer_event)

    def close(self) -> None:
        super().close()
        self.reader.close()

    # Corrections

    def divide(self, points: bool = False) -> None:
        """A selected cell that is not in this frame, or the first of three, is the mother."""
        project, frame = self._begin()
        cells = self._cells(points and sum(bool(project.mask(id, frame)) for id in self.workspace.selection) < 2)
        daughters = [id for id in cells if project.mask(id, frame)][-2:]
        if len(daughters) < 2 or len(cells) > 3:
            raise InputError("Go to the daughters' first frame, and select both: click one, and Shift-click the other.")
        mother = next((id for id in cells if id not in daughters), None)

        def divide(own: Project) -> str:
            born = own.divide(daughters, frame, mother)
            return f"Cell {own.mother_of(born[0])} divides into {born[0]} and {born[1]}."

        self._objects.edit("set the division of", cells, divide, self._done)

    def join(self, points: bool = False) -> None:
        """The cell that was chosen last is in this frame, and the other before or after it."""
        project, frame = self._begin()
        there, here = self._pair(points, "Select the cell in one frame, and Shift-click it where it has another id.")
        if not project.mask(here, frame):
            there, here = here, there
        if (first := project.frames_of(there)[0]) >= frame:
            there, here, frame = here, there, first
        done = f"Cell {here} is cell {there} from frame {project.image.time_of(frame)} on."
        self._correct("join", [there, here], lambda own: own.join_tracks(there, here, frame), done)

    def swap(self, points: bool = False) -> None:
        _, frame = self._begin()
        first, second = self._pair(points, "Go to the first frame that has them the wrong way round, and select both.")
        done = f"Swapped cells {first} and {second} from here on."
        self._correct("swap", [first, second], lambda own: own.swap_tracks(first, second, frame), done)

    def end(self, points: bool = False) -> None:
        _, frame = self._begin()
        if len(cells := self._cells(points and not self.workspace.selection)) != 1:
            raise InputError("Go to the cell's last frame, and select it alone.")

        def end(own: Project) -> str:
            heir = own.end_track(cells[0], frame)
            return f"Cell {cells[0]} ends here." + (f" What followed is now cell {heir}." if heir else "")

        self._objects.edit("end", cells, end, self._done)

    def delete(self, onwards: bool) -> None:
        _, frame = self._begin()
        if not (cells := self.workspace.selection):
            raise InputError("Select a cell first: click it.")
        done = f"Deleted {count(len(cells), 'cell')} {'from here on' if onwards else 'in this frame'}."
        self._correct("delete", cells, lambda own: own.delete_from(cells, frame, onwards), done)

    # Review

    def review_next(self) -> bool:
        """Confirm the link that this last went to, unless it was corrected, and go to the least likely one, if any."""
        workspace, project, seen = self.workspace, self.workspace.project, self._under_review
        self._under_review = None
        if not project.has_lineage:
            return False
        if self._tracking.worker.busy:
            raise InputError("Tracking is still under way. Wait for it, or stop it.")
        links = project.doubtful_links(workspace.label_set)
        if seen is not None and seen in links and seen.id in workspace.selection:
            project.confirm_link(seen)
            links = project.doubtful_links(workspace.label_set)
        if not links:
            return False
        self._review(links[0], len(links))
        return True

    def skip_to_next(self) -> None:
        """Go to the next of the links in doubt, and confirm none."""
        if links := self.workspace.project.doubtful_links(self.workspace.label_set):
            turn = links.index(self._under_review) + 1 if self._under_review in links else 0
            self._review(links[turn % len(links)], len(links))

    def visit(self, id: int, time: int) -> None:
        """Select a cell, and show it in its nearest frame."""
        self._under_review = None
        self._objects.go_to(id, self.workspace.project.image.frame_at(time))
        self.workspace.select([id])

    def describe(self, link: DoubtfulLink) -> str:
        assert self.workspace.shown is not None
        project = self.workspace.shown.project
        events = {"move": "moves into", "start": "begins in", "end": "ends in"}
        event = events.get(link.event) or f"is born of cell {project.mother_of(link.id)} in"
        return f"Cell {link.id} {event} frame {project.image.time_of(link.frame)}: {link.probability:.0%} likely"

    def summary(self) -> str:
        lineage, links, gap, _ = self.picture
        if not lineage.times:
            return ""
        proof = "no gap until it is tracked again" if gap is None else f"gap {gap:.2g}"
        counts = count(len(lineage.times), "track"), count(len(lineage.daughters), "division")
        return f"Lineage: {', '.join(counts)}, {len(links):,} in doubt; {proof}"

    # Files

    def import_tracks(self, path: Path) -> None:
        if self.worker.busy or self._unfinished is not None:
            raise InputError("Tracks are still being read. Try again when that is done.")
        staged = Staged(self.workspace.project, f"import {path.name}", lambda copy: copy.import_tracks(path))
        self._run(f"Taking in {path.name}…", lambda _: staged.run(), lambda ids: self._in_turns(self._add(staged, ids)))

    def _add(self, staged: Staged[list[int]], ids: list[int]) -> Iterator[object]:
        yield from staged.apply()
        self.workspace.choose_label_set(self.workspace.project.set_of(ids[0]) or 0)
        self._set(Status(f"Took in {count(len(ids), 'track')}."))

    # The steps of the above

    def _review(self, link: DoubtfulLink, total: int) -> None:
        self.visit(link.id, self.workspace.project.image.time_of(link.frame))
        self._under_review = link
        advice = f"Correct it, or {REVIEW_KEY} confirms it and goes on."
        self.workspace.announce(f"{self.describe(link)}; {total - 1:,} more in doubt. {advice}")

    def _begin(self) -> tuple[Project, Frame]:
        if self._tracking.worker.busy:  # It would go on under the old ids.
            raise InputError("Tracking is still under way. Wait for it, or stop it.")
        if self.workspace.project.case.image.time_points < 2:
            raise InputError("Only the cells of a time-lapse have a lineage. If this is one, correct its axes.")
        return self.workspace.project, frame_on_show(self.workspace.viewer, self.workspace.source())

    def _cells(self, points: bool) -> list[int]:
        cells = list(self.workspace.selection)
        with suppress(InputError):
            cells += [self._objects.under_cursor()] if points else []
        return list(dict.fromkeys(cells))

    def _pair(self, points: bool, advice: str) -> list[int]:
        if len(cells := self._cells(points and len(self.workspace.selection) < 2)) != 2:
            raise InputError(advice)
        return cells

    def _correct(self, verb: str, cells: Sequence[int], command: Callable[[Project], object], done: str) -> None:
        self._objects.edit(verb, cells, command, lambda _: self._done(done))

    def _done(self, words: str) -> None:
        self._under_review = None
        self.workspace.select(())
        self.workspace.announce(f"{words} {UNDO_KEY} undoes that.")
        self.tell(f"{TRACK_KEY} tracks again around your corrections. {REVIEW_KEY} goes to the least certain link.")

    # Showing

    def _on_edited(self, change: Change | None) -> None:
        if change is None:
            self._under_review, self._centres, self.picture = None, Centres(), LineageSummary()
            if self.worker.busy:
                self.cancel()
        shown = self.workspace.shown
        self._is_behind |= change is None or bool(change.blocks) or change.touches("lineage/")
        if self._is_behind and not (self._tracking.worker.busy or (shown and shown.project.history.is_in_parts)):
            self._read()

    def _read(self) -> None:
        shown, self._is_behind = self.workspace.shown, False
        if shown is not None and shown.project.has_lineage:
            read = partial(_picture, shown.project, self.workspace.label_set, shown.source, self._centres)
            self.reader.submit(read, self._show)
        elif self.picture.lineage.times or self._layer() is not None:
            self.reader.submit(lambda _: LineageSummary(), self._show)  # A layer is not removed inside napari's events.
        else:
            self.reader.cancel()

    def _on_unread(self, error: Exception) -> None:
        if self.workspace.shown is not None:  # Or the project was closed meanwhile.
            self._report(error)

    def _show(self, picture: LineageSummary) -> None:
        self.picture, shown, viewer, layer = picture, self.workspace.shown, self.workspace.viewer, self._layer()
        points = None if shown is None else picture.points
        laid = shown and (shown.source.image.unique_id, shown.source.spacing, *shown.source.image.translate)
        if layer is not None and laid != self._laid:
            viewer.layers.remove(layer)
            layer = None
        if shown is not None and points is not None:
            self._laid = laid
            draw_tracks(layer or add_layer(build_tracks(shown.source, points), viewer), points, picture.lineage)
            self._colour()
        elif layer is not None:
            empty_tracks(layer)  # Removing it would hold up an undo for as long again as napari takes to tidy up.
        self.drawn.emit()

    def _on_layer_event(self, event: Any) -> None:
        if event.type == "colormap" and isinstance(event.sources[0], Labels):
            self._colour()

    def _colour(self) -> None:
        shown, label_set = self.workspace.shown, self.workspace.label_set
        if shown is not None and label_set in shown.syncs and (layer := self._layer()) is not None:
            colour_tracks(layer, shown.syncs[label_set].layer)

    def _layer(self) -> Tracks | None:
        return next((layer for layer in self.workspace.viewer.layers if made_for(layer) is Use.TRACKS), None)


def _picture(project: Project, label_set: int, source: Source, centres: Centres, monitor: Monitor) -> LineageSummary:
    found = centres.of(project, label_set, monitor) if can_show_tracks(source) else {}
    links, points = tuple(project.doubtful_links(label_set)), track_points(source, found) if found else None
    return LineageSummary(project.lineage(label_set), links, project.lineage_gap(label_set), points)
