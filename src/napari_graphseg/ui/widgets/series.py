"""The Series widget."""

from functools import partial

from napari import Viewer
from qtpy.QtCore import Qt

from .. import status as keys
from ..layers.own_layers import Task
from ..series.controller import SeriesController
from ..status import Status
from .banner import Banner
from .dock import OBJECTS_HELP
from .image_panel import ImagePanel
from .pane import Pane
from .parts import button, row, text
from .readout import CERTIFICATE_HELP, Message, Readout
from .series_panels import FindPanel, FollowPanel


class SeriesWidget(Pane):
    """Follow objects through frames or slices, or find what several images have in common."""

    title = "Series"

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer)
        self.controller = controller = SeriesController(self._viewer, self._main_thread.post)
        self.banner, self.message = Banner(controller), Message()
        self.image_panel = panel = ImagePanel(controller.workspace)
        self.following, self.finding = FollowPanel(controller), FindPanel(controller)
        jobs = (
            (controller.follower, "Follow objects", "Through time, or through the slices of a stack"),
            (controller.finder, "Common object", "Find what several images or frames have in common"),
        )
        self.jobs = {job: button(title, tooltip, partial(controller.choose, job)) for job, title, tooltip in jobs}
        for control in self.jobs.values():
            control.native.setCheckable(True)
        self.segment = button("Segment…", "Mark or correct objects with boxes and clicks", self._on_segment)
        self.undo = button(f"Undo ({keys.UNDO_KEY})", "Take back the last run or acceptance", controller.undo)
        self.objects = button("Objects…", OBJECTS_HELP, lambda: self._summon("Objects"))
        self.readout, self.certificate = Readout(controller.stop, lambda: None), text()
        self.certificate.tooltip = CERTIFICATE_HELP
        self.certificate.native.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self._fill(
            self.banner.view,
            panel.picker,
            panel.summary,
            row(*self.jobs.values()),
            self.message.view,
            self.following.view,
            self.finding.view,
            row(self.segment, self.undo, self.objects),
            self.readout.view,
            self.following.doubts.view,
            self.certificate,
            panel.axes.view,
            panel.layers.view,
            keys={
                keys.FOLLOW_KEY: self._on_follow,
                keys.DOUBT_KEY: controller.next_doubt,
                keys.UNDO_KEY: controller.undo,
            },
        )
        self._body.native.layout().addStretch()
        self._connections.add(controller.changed, self._show)
        self._connections.add(controller.rearranged, self._rebuild)
        self._connections.add(controller.keeper.changed, self.banner.show)
        self._connections.add(self._viewer.dims.events.point, self._on_slider)
        self._connections.add(self._viewer.dims.events.order, self._on_slider)
        self._rebuild()

    @property
    def _is_in_hand(self) -> bool:
        return self.controller.workspace.task is Task.SERIES

    def _close_controller(self) -> None:
        self.controller.close()

    def _on_follow(self) -> None:
        self._come_forward()
        self.controller.follow()

    def _on_segment(self) -> None:
        segment = self._summon("Segment").controller
        segment.tools.choose(segment.first_tool)

    def _on_slider(self, _: object) -> None:
        self._main_thread.post(self._show_place)  # napari also moves the sliders halfway through removing a layer.

    def _rebuild(self) -> None:
        job = self.controller.job
        for own, control in self.jobs.items():
            control.native.setChecked(own is job)
        self.image_panel.rebuild()
        self.following.rebuild(job is self.controller.follower)
        self.finding.rebuild(job is self.controller.finder)
        self._show(self.controller.status)

    def _show(self, status: Status) -> None:
        self.message.show(status)
        self.readout.show(status)
        self.undo.enabled = self.controller.can_undo
        self._show_place()

    def _show_place(self) -> None:
        if self._keys:
            self.following.show()
            self.certificate.value = self.controller.certificate()
            self.certificate.native.setVisible(bool(self.certificate.value))
