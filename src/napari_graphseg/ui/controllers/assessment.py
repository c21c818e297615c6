"""The preview's size and estimate, which are worked out once it is on show."""

from psygnal import Signal

from ...io.project.interactive.assessment import MOST_EXAMPLES, Assessment, assess, unusual_size
from ...result import LIKELY_GOOD
from ..layers.navigation import axes_on_show
from ..status import count, short_number
from ..worker import Worker
from ..workspace import Workspace
from .base import Controller
from .objects import ObjectsController
from .segment import SegmentController


class AssessmentController(Controller):
    """It has a worker of its own, so that no click waits for it. `assessment` is None until that is done."""

    assessed = Signal()

    def __init__(self, workspace: Workspace, segment: SegmentController, objects: ObjectsController) -> None:
        super().__init__(workspace)
        self._segment, self._objects = segment, objects
        self.assessment: Assessment | None = None
        self.worker = Worker(workspace.post, lambda _: None, self._report)
        self._subject: object = None
        self._connections.add(segment.changed, self._renew)
        self._connections.add(workspace.viewer.dims.events.order, self._renew)

    def close(self) -> None:
        super().close()
        self.worker.close()

    def measurements(self, in_millilitres: bool = False) -> str:
        """Such as “1,204 µm³, 2 pieces, slices 3 to 20”. Only a volume in mm or cm can be given in millilitres."""
        from ...io.table import MILLILITRES, unit_of, voxel_measure  # Slow to import.

        if (found := self.assessment) is None or self.workspace.shown is None:
            return ""
        image = self.workspace.project.case.level.measurable()
        size, unit, is_volume = sum(found.sizes) * voxel_measure(image), unit_of(image), len(image.spatial_shape) == 3
        if in_millilitres and is_volume and unit in MILLILITRES:
            parts = [f"{short_number(size * MILLILITRES[unit])} mL"]
        else:
            parts = [f"{short_number(size)} {unit}{'³' if is_volume else '²'}"]
        parts.append(count(len(found.sizes), "object") if found.pieces is None else count(found.pieces, "piece"))
        if is_volume:
            first, last = found.slices
            parts.append(f"slice {first}" if first == last else f"slices {first} to {last}")
        return ", ".join(parts)

    def estimate(self) -> tuple[str, bool]:
        """In words, and whether it asks for a check."""
        if (found := self.assessment) is None or self.workspace.shown is None:
            return "", False
        if (ratio := unusual_size(found.sizes, self._example_sizes())) is not None:
            times = f"{float(f'{max(ratio, 1 / ratio):.2g}'):,.0f}"
            share = f"{times} times" if ratio > 1 else f"1/{times} of"
            return f"Check this: {share} your usual size", True
        if (dice := found.expected_dice) is None:
            return "No estimate for a preview that was painted on", False
        figure = f"{'Dice' if len(found.sizes) == 1 else 'lowest Dice'} about {dice:.2f}"
        return f"Estimate: {'check this' if dice < LIKELY_GOOD else 'likely good'} ({figure})", dice < LIKELY_GOOD

    def _example_sizes(self) -> list[int]:
        """Of the latest objects of the class and the set that the preview will have."""
        workspace, answer = self.workspace, self._segment.answer
        project, reopened = workspace.project, answer and answer.request.reopened
        own = reopened.id if reopened else None
        value = workspace.label_class if own is None else project.class_of(own)
        ids = project.latest_alike(value, answer.request.label_set if answer else workspace.label_set, MOST_EXAMPLES)
        return [row.voxels for id in ids if id != own and (row := self._objects.measurements.row(id)) is not None]

    def _renew(self, _: object = None) -> None:
        answer, axis = self._segment.answer, 0
        if answer is not None and len(answer.result.shape) == 3:
            shown = axes_on_show(self.workspace.viewer, self.workspace.source())
            axis = min({0, 1, 2} - set(shown), default=0)
        subject = None if answer is None else (answer.request, answer.result.draw, axis)
        if subject != self._subject:
            self._subject = subject
            self.worker.cancel()
            self._take(None)
            if answer is not None:
                self.worker.submit(lambda _: assess(answer, axis), self._take)

    def _take(self, assessment: Assessment | None) -> None:
        self.assessment = assessment
        self.assessed.emit()
