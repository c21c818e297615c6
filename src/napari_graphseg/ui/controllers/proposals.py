"""Finding all the objects of a class, clicking the wrong ones away, and accepting the rest."""

import math
from functools import partial

import numpy as np

from ...errors import InputError
from ...grid import Array, Region, whole_region
from ...io.project import Change, Project
from ...io.project.interactive.gestures import surely_begins_another
from ...io.project.interactive.prompt_kinds import BOX, SEGMENT
from ...io.project.learning.finding import MOST_VOXELS, find_all, fitted
from ...io.project.learning.survey import Survey
from ...io.project.records.models import Learned
from ...io.project.records.proposals import Proposals
from ...monitor import Monitor
from .. import precompile, warmup
from ..layers.navigation import frame_on_show, region_on_show
from ..layers.own_layers import Use
from ..layers.proposals import ProposalOutlines
from ..layers.source import Source, level_data
from ..long_actions import MOST_OBJECTS_AT_ONCE, MOST_VOXELS_AT_ONCE
from ..status import ACCEPT_KEY, CLEAR_KEY, REVIEW_KEY, UNDO_KEY, Status, count
from ..tools import Tools
from ..workspace import Workspace
from .base import Background
from .learning import LearningController
from .segment import SegmentController

NOTHING_FOUND = "No more objects were found. Box or click a few, to show what is sought."


class ProposalsController(Background):
    """Missed objects are made by the segment controller, as ever, while the proposals stay on show.

    Attributes:
        shown: the proposals, of which those that are true in `standing` are drawn.
    """

    def __init__(
        self, workspace: Workspace, tools: Tools, segment: SegmentController, learning: LearningController
    ) -> None:
        super().__init__(workspace)
        self._tools, self._segment, self._learning = tools, segment, learning
        self.shown: Proposals | None = None
        self.standing: Array = np.zeros(1, bool)
        self._outlines: ProposalOutlines | None = None
        tools.takes_click = self._takes_click
        self._connections.add(workspace.edited, self._on_edited)
        self._connections.add(workspace.prepared, self._draw)
        self._connections.add(workspace.changed, self._draw)
        self._connections.add(workspace.leaving, self._on_leaving)
        self._connections.add(segment.changed, self._on_segmenting)

    def find_all(self) -> None:
        """Of the chosen class, in the frame on show. Of a huge or lazy image, in the view."""
        self._segment.check_nothing_under_way()
        workspace, project = self.workspace, self.workspace.project
        value, label_set = workspace.label_class, workspace.label_set
        frame, region = frame_on_show(workspace.viewer, workspace.source()), self._region(project)
        snapshot, carried = project.snapshot(), self._learning.carried(project, value)

        def work(monitor: Monitor) -> tuple[Learned, ProposalOutlines]:
            with snapshot, Survey(snapshot, value, monitor, carried) as survey:
                if survey.is_needed_to_find():
                    survey.learn()
                snapshot.set_learned(survey.learned, value, is_saved=False)
                return survey.learned, ProposalOutlines(find_all(snapshot, frame, region, value, label_set, monitor))

        ready = warmup.stage(precompile.find_all, len(region))
        self._run("Finding all…", warmup.after(ready, work), lambda done: workspace.do(partial(self._take, *done)))

    def find_like_selected(self) -> None:
        """Of the class and the label set of the object that was selected last."""
        workspace = self.workspace
        for id in workspace.selection[-1:]:
            workspace.choose_class(workspace.project.class_of(id))
            workspace.choose_label_set(workspace.project.set_of(id) or 0)
        self.find_all()

    def accept(self) -> None:
        """With the preview, if there is one. It is one undo step."""
        project, segment = self.workspace.project, self._segment
        if (proposals := project.proposals) is None:
            raise InputError("There are no proposals to accept. Find all first.")
        if segment.marks and segment.answer is None:
            segment.when_solved(self.accept)
            return
        answer, marks = segment.answer, segment.marks

        def command(project: Project) -> list[int]:
            with project.transaction("accept all"):
                if answer is not None and answer.edited().labels.any():
                    segment.keep(answer, project)
                else:
                    self.workspace.prompts.retire(project, SEGMENT, marks)
                return project.accept_proposals()

        is_long = proposals.count > MOST_OBJECTS_AT_ONCE or proposals.labels.size > MOST_VOXELS_AT_ONCE
        self.workspace.command("accept all", command, self._on_accepted, is_long)

    def _on_accepted(self, ids: list[int]) -> None:
        self.workspace.announce(
            f"Accepted {count(len(ids), 'proposal')}. {REVIEW_KEY} reviews the least certain first, "
            f"and {UNDO_KEY}\xa0takes them back."
        )

    def drop(self) -> None:
        self.workspace.project.set_proposals(None)

    def _region(self, project: Project) -> Region:
        workspace, source, shape = self.workspace, self.workspace.source(), project.image.shape
        is_lazy = not all(isinstance(level_data(layer, source.level), np.ndarray) for layer in source.used)
        if not is_lazy and math.prod(shape) <= MOST_VOXELS:
            return whole_region(shape)
        view, middle = region_on_show(workspace.viewer, source)
        return fitted(view, source.spacing, middle)

    def _take(self, learned: Learned, outlines: ProposalOutlines) -> None:
        workspace, project, proposals = self.workspace, self.workspace.project, outlines.proposals
        self._outlines = outlines
        self._set(Status())
        self._learning.offer(proposals.label_class, learned)
        project.set_proposals(proposals if proposals.count else None)
        workspace.choose_task(SEGMENT)
        workspace.select(())
        self._tools.choose(BOX)
        self._segment.solve()
        if not proposals.count:
            self._segment.tell(NOTHING_FOUND)
        if proposals.labels.shape != project.image.shape:
            size = " by ".join(f"{side:,}" for side in proposals.labels.shape)
            workspace.announce(f"Searched {size} voxels in the view. Move on and find all again for the rest.")

    def _takes_click(self, place: Array) -> bool:
        source, proposals = self.workspace.source(), self.shown
        if proposals is None or tuple(source.frames_of(place).tolist()) != proposals.frame:
            return False
        if not self.standing[number := proposals.number_at(source.in_space(place))]:
            return False
        self.workspace.do(lambda: self.workspace.project.reject_proposals([number]))
        return True

    def _on_segmenting(self, _: Status) -> None:
        if self.shown is not None and self._segment.finished is not None:
            self.workspace.post(partial(self.workspace.do, self._begin_next))

    def _begin_next(self) -> None:
        """Among proposals, a far box or click is the next missed object, with no need to ask."""
        segment = self._segment
        if segment.finished is not None and surely_begins_another(segment.marks, segment.finished):
            segment.begin_next()

    def _on_leaving(self) -> None:
        self.cancel()
        self.shown, self.standing, self._segment.standing_advice = None, np.zeros(1, bool), ""
        self._outlines = None

    def _on_edited(self, change: Change | None) -> None:
        if change is None or change.touches("proposals/") or (self.shown is not None and change.blocks):
            self._draw()

    def _draw(self) -> None:
        workspace, segment = self.workspace, self._segment
        if workspace.shown is None or not workspace.is_prepared:
            return
        proposals, standing = workspace.shown.project.proposals, workspace.shown.project.standing()
        is_drawn = proposals is None or workspace.find(Use.PROPOSALS) is not None  # The layer may have been deleted.
        if is_drawn and proposals is self.shown and np.array_equal(standing, self.standing):
            return
        drawn = self.standing if is_drawn and proposals is self.shown else None
        self.shown, self.standing, segment.standing_advice = proposals, standing, ""
        if proposals is None:
            workspace.clear_preview(Use.PROPOSALS)
        else:
            self._draw_standing(proposals, workspace.shown.source, drawn)
            segment.standing_advice = (
                f"{count(int(standing.sum()), 'proposal')}. Click the wrong ones away, and click or box the missed "
                f"ones. {ACCEPT_KEY}\xa0accepts them all, and {CLEAR_KEY}\xa0drops them."
            )
        if not segment.marks:
            segment.solve()

    def _draw_standing(self, proposals: Proposals, source: Source, drawn: Array | None) -> None:
        """`drawn` tells which of them the layer shows already, if any."""
        if self._outlines is None or not self._outlines.are_of(proposals):
            self._outlines = ProposalOutlines(proposals)
        preview, key = self.workspace.preview(Use.PROPOSALS), partial(source.key, proposals.frame)
        if drawn is None:
            preview.show(key(proposals.region), source.spread(self._outlines.colours))
            drawn = np.ones_like(self.standing)
        if changes := list(self._outlines.changes(drawn, self.standing)):
            preview.amend((key(box), source.spread(colours), source.spread(own)) for box, colours, own in changes)
