"""All that the dock does, with no window: one workspace, its tools and its controllers."""

from napari.components import ViewerModel
from psygnal import Signal

from ..errors import InputError
from ..io.project.interactive.prompt_kinds import TRACE
from .controllers.assessment import AssessmentController
from .controllers.base import Controller
from .controllers.cases import CasesController
from .controllers.contrast import ContrastController
from .controllers.cosegment import CosegmentController
from .controllers.files import FilesController
from .controllers.learning import LearningController
from .controllers.lineage import LineageController
from .controllers.masks import MasksController
from .controllers.objects import ObjectsController
from .controllers.planes import PlanesController
from .controllers.proofreading import ProofreadingController
from .controllers.proposals import ProposalsController
from .controllers.segment import SegmentController
from .controllers.trace import TraceController
from .controllers.tracking import TrackingController
from .controllers.trees import TreesController
from .layers.figures import Figure
from .layers.orientation import medical_file
from .status import Status
from .tools import Tools
from .worker import Post
from .workspace import Workspace


class Session:
    """`post` hands calls to the main thread. `message` is the latest that any controller has for the annotator."""

    said = Signal()  # When `message` is another, but not when its progress has only advanced.

    def __init__(self, viewer: ViewerModel, post: Post) -> None:
        self.workspace = workspace = Workspace(viewer, post)
        self.tools = Tools(workspace)
        self.segment, self.trace = SegmentController(workspace, self.tools), TraceController(workspace, self.tools)
        self.proofreading = ProofreadingController(workspace)
        self.objects = ObjectsController(workspace, self.tools, self.proofreading)
        self.files = FilesController(workspace)
        self.assessment = AssessmentController(workspace, self.segment, self.objects)
        self.trees = TreesController(workspace, self.tools, self.trace)
        self.tracking, self.cosegment = TrackingController(workspace), CosegmentController(workspace)
        self.lineage = LineageController(workspace, self.objects, self.tracking)
        self.objects.review_first = self.lineage.review_next
        self.planes, self.contrast = PlanesController(workspace, self.tools), ContrastController(workspace, self.tools)
        self.objects.visited.connect(self.planes.return_to_sliders)
        self.masks = MasksController(workspace, lambda: self.loop.status)
        self.masks.taken_in.connect(self.proofreading.start)
        self.proofreading.visited.connect(self.planes.return_to_sliders)
        self.cases = CasesController(workspace, self.files, self.masks)
        self.learning = LearningController(workspace, lambda: self.is_busy)
        self.proposals = ProposalsController(workspace, self.tools, self.segment, self.learning)
        self._working = (
            self.proposals,
            self.segment,
            self.trace,
            self.trees,
            self.tracking,
            self.lineage,
            self.cosegment,
            self.files,
            self.masks,
            self.proofreading,
            self.cases,
        )
        self._controllers: list[Controller] = [
            *self._working,
            self.objects,
            self.assessment,
            self.planes,
            self.contrast,
            self.learning,
        ]
        self.message = Status()
        for controller in self._controllers:
            controller.changed.connect(self._on_status)
        workspace.refused.connect(self._on_refused)
        workspace.edited.connect(self._drop_refusal)
        workspace.choose_image(self.masks.likely_image())

    def close(self) -> None:
        for controller in self._controllers:
            controller.close()
        self.tools.close()
        self.workspace.close()

    @property
    def loop(self) -> SegmentController | TraceController:
        """The controller whose prompts the preview answers."""
        return self.trace if self.workspace.task == TRACE else self.segment

    @property
    def shows_patient(self) -> bool:
        """Whether volumes are better given in millilitres."""
        source = self.planes.source
        return self.contrast.is_ct or (source is not None and medical_file(source) is not None)

    @property
    def is_busy(self) -> bool:
        readers = self.cases.lister, self.trees.lister, self.lineage.reader, self.trace.live.worker
        measuring = self.assessment.worker, self.objects.measurements.worker, self.objects.outliner
        workers = *readers, *measuring, *(controller.worker for controller in self._working)
        return self.workspace.long_actions.is_busy or any(worker.busy for worker in workers)

    def accept(self) -> None:
        """The mend that the review shows, or else the preview."""
        if self.proofreading.shown is not None:
            self.proofreading.mend()
        elif self.proposals.shown is not None and not self.loop.marks:
            self.proposals.accept()
        else:
            self.loop.accept()

    def clear(self) -> None:
        if self.proofreading.shown is not None:
            self.proofreading.put_away()
        elif self.proposals.shown is not None and not self.loop.marks:
            self.proposals.drop()
        else:
            self.loop.clear()

    def figures(self) -> list[Figure]:
        """What is drawn over the canvas. It is hidden with the centrelines' layer."""
        shown = self.workspace.shown
        if shown is None or (shown.centrelines is not None and not shown.centrelines.visible):
            return self.proofreading.figures()
        return [*shown.figures, *self.proofreading.figures(), *self.trace.figures(), *self.trees.figures()]

    def _on_status(self, status: Status) -> None:
        before, self.message = self.message, status
        if not status.only_advances(before):
            self.said.emit()

    def _on_refused(self, error: InputError) -> None:
        self.loop.complain(error)

    def _drop_refusal(self, _: object) -> None:
        if self.message.is_problem and not self.loop.marks and self.workspace.shown is not None:
            self.loop.solve()
