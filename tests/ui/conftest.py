import queue

import numpy as np
import pytest
from napari.components import ViewerModel

from napari_graphseg.ui import loop, warmup
from napari_graphseg.ui.controller import SegmentController
from napari_graphseg.ui.own_layers import Use
from napari_graphseg.ui.trace_controller import TraceController

COMPILE_SECONDS = 600


class Desk:
    """A viewer with no window, and a widget's controller on it. Two desks may share one viewer."""

    def __init__(self, controller_type=SegmentController, beside=None):
        self.viewer = ViewerModel() if beside is None else beside.viewer
        self.calls = queue.SimpleQueue() if beside is None else beside.calls
        self.controller = controller_type(self.viewer, self.calls.put)
        self.workspace = self.controller.workspace

    def settle(self):
        while self.controller.worker.busy or not self.calls.empty():
            self.calls.get(timeout=COMPILE_SECONDS)()

    def open(self, data, **options):
        image = self.viewer.add_image(data, **options)
        self.settle()
        return image

    def box(self, first, second, layer=None, settle=True):
        """Draw the rectangle with these opposite corners, which differ on two axes."""
        first, second = np.array(first, float), np.array(second, float)
        across = np.arange(len(first)) == np.flatnonzero(first != second)[-1]
        corners = np.array([first, np.where(across, second, first), second, np.where(across, first, second)])
        (self.workspace.layer(Use.BOXES) if layer is None else layer).add([corners], shape_type="rectangle")
        if settle:
            self.settle()

    def click(self, point, label=1):
        self.workspace.layer(Use.OBJECT_CLICKS if label else Use.BACKGROUND_CLICKS).add(point)
        self.settle()

    def add(self, use, *points):
        for point in points:
            self.workspace.layer(use).add(point)
            self.settle()

    def do(self, action, *arguments, **options):
        getattr(self.controller, action)(*arguments, **options)
        self.settle()

    @property
    def preview(self):
        return self.workspace.find(self.controller.preview_use).data

    @property
    def objects(self):
        return self.workspace.objects.layer.data

    @property
    def problem(self):
        status = self.controller.status
        return status.message if status.is_problem else None


@pytest.fixture(autouse=True)
def brief_tightening(monkeypatch):
    monkeypatch.setattr(loop, "TIGHTEN_SECONDS", 0.05)


def open_desk(controller_type):
    warmup.start()
    warmup.solving.result(COMPILE_SECONDS)
    desk = Desk(controller_type)
    yield desk
    desk.controller.close()


@pytest.fixture
def desk():
    yield from open_desk(SegmentController)


@pytest.fixture
def tracer():
    yield from open_desk(TraceController)
