import queue

import numpy as np
import pytest
from napari.components import ViewerModel

from napari_graphseg.ui import loop, rehearsals, warmup
from napari_graphseg.ui.keeping import autosaves
from napari_graphseg.ui.keeping.controller import ObjectsController
from napari_graphseg.ui.layers.own_layers import Use
from napari_graphseg.ui.menus import reader
from napari_graphseg.ui.segment.controller import SegmentController
from napari_graphseg.ui.trace.controller import TraceController

COMPILE_SECONDS = 600


class Desk:
    """A viewer with no window, and a widget's controller on it. Two desks may share one viewer."""

    def __init__(self, controller_type=SegmentController, beside=None):
        self.viewer = ViewerModel() if beside is None else beside.viewer
        self.calls = queue.SimpleQueue() if beside is None else beside.calls
        self.controller = controller_type(self.viewer, self.calls.put)
        self.workspace, self._open = self.controller.workspace, [self.controller]
        self._workers = [self.controller.worker] if hasattr(self.controller, "worker") else []

    def close(self):
        while self._open:
            self._open.pop().close()

    def listing(self):
        """A desk for the Objects widget, on this viewer."""
        return self.join(ObjectsController)

    def join(self, controller_type):
        desk = Desk(controller_type, beside=self)
        self._open.append(desk)
        self._workers += desk._workers
        desk.settle = self.settle
        self.settle()
        return desk

    def settle(self):
        while any(worker.busy for worker in self._workers) or not self.calls.empty():
            self.calls.get(timeout=COMPILE_SECONDS)()

    def open(self, data, **options):
        image = self.viewer.add_image(data, **options)
        self.settle()
        return image

    def open_file(self, path):
        for data, options, _ in reader.read(str(path)):
            self.open(data, **options)

    def box(self, first, second, layer=None, settle=True):
        """Draw the rectangle with these opposite corners, which differ on two axes."""
        first, second = np.array(first, float), np.array(second, float)
        across = np.arange(len(first)) == np.flatnonzero(first != second)[-1]
        corners = np.array([first, np.where(across, second, first), second, np.where(across, first, second)])
        (self.workspace.layer(Use.BOXES) if layer is None else layer).add([corners], shape_type="rectangle")
        if settle:
            self.settle()

    def accept_boxes(self, *boxes):
        for box in boxes:
            self.box(*box)
            self.do("accept")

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


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Windows share the screen and the keyboard, so one process has them all."""
    for item in items:
        if "qtbot" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("windows"))


@pytest.fixture(autouse=True)
def brief_tightening(monkeypatch):
    monkeypatch.setattr(loop, "TIGHTEN_SECONDS", 0.05)


@pytest.fixture(autouse=True)
def own_autosaves(monkeypatch, tmp_path):
    monkeypatch.setattr(autosaves, "folder", lambda: tmp_path / "autosaves")


@pytest.fixture
def new_desk():
    warmup.stage(rehearsals.draw).result(COMPILE_SECONDS)
    desks = []

    def new_desk(*arguments, **options):
        desks.append(Desk(*arguments, **options))
        return desks[-1]

    yield new_desk
    for desk in desks:
        desk.close()


@pytest.fixture
def desk(new_desk):
    return new_desk(SegmentController)


@pytest.fixture
def tracer(new_desk):
    return new_desk(TraceController)
