"""Whatever the order of gestures, nothing raises and no accepted voxel is lost."""

import gc
import queue
import threading

import pytest
from napari.components import ViewerModel
from walk import SCENES, Walk

from napari_graphseg.ui import rehearsals, warmup
from napari_graphseg.ui.keeping.controller import ObjectsController
from napari_graphseg.ui.layers.own_layers import Task
from napari_graphseg.ui.segment.controller import SegmentController
from napari_graphseg.ui.series.controller import SeriesController
from napari_graphseg.ui.trace.controller import TraceController

CONTROLLERS = dict(zip(Task, (SegmentController, TraceController, SeriesController, ObjectsController), strict=True))
COMPILE_SECONDS = 600


class Room:
    """A viewer with no window, in which controllers come and go."""

    def __init__(self):
        warmup.stage(rehearsals.draw).result(COMPILE_SECONDS)
        self.viewer, self.calls, self.controllers = ViewerModel(), queue.SimpleQueue(), []

    def open(self, task):
        self.controllers.append(CONTROLLERS[task](self.viewer, self.calls.put))
        return self.controllers[-1]

    def close(self, controller):
        self.controllers.remove(controller)
        controller.close()

    def tick(self):
        if not self.calls.empty():
            self.calls.get()()

    def settle(self):
        while not self.calls.empty() or any(c.worker.busy for c in self.controllers if hasattr(c, "worker")):
            self.calls.get(timeout=COMPILE_SECONDS)()


@pytest.fixture
def room():
    room = Room()
    yield room
    for controller in list(room.controllers):
        room.close(controller)


@pytest.mark.parametrize(("scene", "seed"), list(zip(SCENES, (3, 4, 2), strict=True)))
def test_random_walk(room, scene, seed):
    walk = Walk(room, scene, seed)
    walk.go(60)
    assert walk.most_objects > 1


@pytest.mark.parametrize("was_on", [True, False])
def test_the_garbage_collector_comes_back_as_it_was(monkeypatch, was_on):
    def await_timers():
        for thread in threading.enumerate():
            if thread.name == warmup.PAUSE:
                thread.join()

    await_timers()  # That of the first widget may still run.
    monkeypatch.setattr(warmup, "OPENING_SECONDS", 0.01)
    try:
        (gc.enable if was_on else gc.disable)()
        warmup.pause_collection()
        warmup.pause_collection()
        await_timers()
        assert gc.isenabled() == was_on
    finally:
        gc.enable()
