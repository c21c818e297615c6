import queue

import numpy as np
import pytest
from napari.components import ViewerModel

from napari_graphseg.io.project import places
from napari_graphseg.io.project.interactive.prompt_kinds import KINDS
from napari_graphseg.ui import precompile, warmup
from napari_graphseg.ui.controllers import learning, loop
from napari_graphseg.ui.layers.own_layers import Use
from napari_graphseg.ui.menus import reader
from napari_graphseg.ui.session import Session

COMPILE_SECONDS = 600


class Desk:
    """A viewer with no window, and the dock's session on it."""

    def __init__(self, viewer=None):
        self.viewer, self.calls = viewer or ViewerModel(), queue.SimpleQueue()
        self.session = None
        self.open_dock()

    workspace = property(lambda self: self.session.workspace)
    project = property(lambda self: self.workspace.project)
    controller = property(lambda self: self.session.loop)
    preview = property(lambda self: self.workspace.find(Use.PREVIEW).data)
    objects = property(lambda self: self.workspace.layer(Use.OBJECTS).data)

    @property
    def problem(self):
        status = self.session.message
        return status.message if status.is_problem else None

    def open_dock(self):
        self.session = Session(self.viewer, self.calls.put)
        self.settle()

    def close(self):
        if self.session is not None:
            self.session.close()
            self.session = None

    def settle(self):
        while (self.session is not None and self.session.is_busy) or not self.calls.empty():
            self.calls.get(timeout=COMPILE_SECONDS)()

    def open(self, data, **options):
        image = self.viewer.add_image(data, **options)
        self.settle()
        return image

    def open_file(self, path):
        for data, options, _ in reader.read(str(path)):
            self.viewer.add_image(data, **options)
        self.settle()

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

    def click(self, point, label=1, settle=True):
        self.add("object clicks" if label else "background clicks", point, settle=settle)

    def add(self, kind, *points, settle=True):
        for point in points:
            self.session.tools.click(point, KINDS[kind])
            if settle:
                self.settle()

    def edit(self, action, *ids):
        """Select objects, and press one of the list's buttons."""
        self.do("select", ids)
        self.do(getattr(self.session.objects, action))

    def do(self, action, *arguments, settle=True, **options):
        """As a button does. A name is that of a method of the task's controller, or else of the workspace."""
        if isinstance(action, str):
            action = getattr(self.controller if hasattr(self.controller, action) else self.workspace, action)
        self.workspace.do(lambda: action(*arguments, **options))
        if settle:
            self.settle()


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
def no_learning_unasked(monkeypatch):
    """A model would arrive at a time that depends on the clock."""
    monkeypatch.setattr(learning, "PATIENCE_SECONDS", float("inf"))


@pytest.fixture(autouse=True)
def no_compiling_ahead(monkeypatch):
    monkeypatch.setattr(warmup, "compile_ahead", lambda ndim: None)


@pytest.fixture(autouse=True)
def own_autosaves(monkeypatch, tmp_path):
    monkeypatch.setattr(places, "autosave_folder", lambda: tmp_path / "autosaves")


@pytest.fixture
def new_desk():
    warmup.stage(precompile.draw).result(COMPILE_SECONDS)
    desks = []

    def new_desk(*arguments, **options):
        desks.append(Desk(*arguments, **options))
        return desks[-1]

    yield new_desk
    for desk in desks:
        desk.close()


@pytest.fixture
def desk(new_desk):
    return new_desk()


@pytest.fixture
def tracer(desk):
    desk.workspace.choose_task("trace")
    return desk
