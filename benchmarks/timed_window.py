"""A napari window that is worked with Qt's events and timed, first with the dock and then without it."""

import time
from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial
from statistics import median
from typing import NamedTuple

import napari
from qtpy.QtCore import QEventLoop, QPoint, Qt, QTimer
from qtpy.QtTest import QTest

LEFT, PLAIN, SHIFT = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier, Qt.KeyboardModifier.ShiftModifier
PATIENCE, AFTERMATH = 240, 0.25  # Seconds: for a result, and for what follows it, such as the lists and side views.
MOST_ADDED, LONGEST_STALL = 0.05, 0.1  # Seconds, beyond napari's own.
LOOKS = ("visible", "contour", "contrast_limits")
HEADER = f"{'ms':30}{'whole':>7}{'solve':>7}{'napari':>7}{'adds':>7}  |{'stall':>7}{'napari':>7}{'beyond':>7}"


@dataclass
class Timing:
    """From the gesture to the frame that shows its result, and the event loop's longest turn until all is quiet."""

    whole: float
    stall: float


class Arrangement(NamedTuple):
    """The viewer's layers in order, each with its `LOOKS`, and the sliders."""

    layers: dict
    order: tuple
    point: tuple

    @classmethod
    def of(cls, viewer):
        looks = {
            layer: {name: getattr(layer, name) for name in LOOKS if hasattr(layer, name)} for layer in viewer.layers
        }
        return cls(looks, viewer.dims.order, viewer.dims.point)

    def restore(self, viewer):
        if gone := [layer for layer in viewer.layers if layer not in self.layers]:
            with viewer.layers.batched_update():
                for layer in gone:
                    viewer.layers.remove(layer)
        for index, (layer, looks) in enumerate(self.layers.items()):
            for name, value in looks.items():
                if getattr(layer, name) != value:
                    setattr(layer, name, value)
            if layer not in viewer.layers:
                viewer.layers.insert(index, layer)
        viewer.dims.order, viewer.dims.point = self.order, self.point


@dataclass
class Gesture:
    """What one gesture took, and what it did to the viewer. `drag` has the places of the mouse, if that was used."""

    before: Arrangement
    view: tuple
    active: object
    mode: str
    drag: list
    timing: Timing = None
    solve: float = None
    after: Arrangement = None
    redrawn: set = field(default_factory=set)


class Window:
    """`clock` is `time.perf_counter`, or `time.thread_time` for the work of the window's thread alone."""

    clock = staticmethod(time.perf_counter)

    def __init__(self, *images, **options):
        self.viewer = viewer = napari.Viewer()
        viewer.window.resize(1366, 740)
        self.canvas, self.session = viewer.window._qt_viewer.canvas, None
        self.gestures = defaultdict(list)
        self._loop, self._drag, self._redrawn = QEventLoop(), [], set()
        viewer.layers.events.connect(self._note_redraw)
        for image in images:
            viewer.add_image(image, **options)
        self.rest(0.3)

    workspace = property(lambda self: self.session.workspace)
    project = property(lambda self: self.workspace.project)
    controller = property(lambda self: self.session.loop)

    def open(self, entry):
        self.frame, self.dock = self.viewer.window.add_plugin_dock_widget("napari-graphseg", entry)
        self.session = self.dock.session

    def is_usable(self):
        return self.workspace.is_prepared and self.session.tools.current is not None

    def is_idle(self):
        return not self.session.is_busy

    def start(self, entry, side=None):
        """Open the dock, and show the image or, given its `side`, a square in its first corner."""
        self.open(entry)
        self.time(lambda: None, lambda: self.is_usable() and self.is_idle())
        self.viewer.reset_view()
        if side is not None:
            camera = self.viewer.scene.camera
            camera.center, camera.zoom = (side / 2, side / 2), 0.95 * min(self.viewer.canvas.size) / side
        self.rest(0.5)

    # The hand

    def pixel(self, place):
        for axis, index in enumerate(place[:-2], self.viewer.dims.ndim - len(place)):
            self.viewer.dims.set_point(axis, index)
        x, y, _, w = self.canvas.view.scene.node_transform(self.canvas._scene_canvas.scene).map(place[:-3:-1])
        return QPoint(round(x / w), round(y / w))

    def drag(self, *places):
        """All but the release of the button, which is returned. With one place, it is a click."""
        first, *others = pixels = [self.pixel(place) for place in places]
        QTest.mousePress(self.canvas.native, LEFT, pos=first)
        for pixel in others:
            self.rest(0.03)
            QTest.mouseMove(self.canvas.native, pixel)
        self.rest(0.05)
        self._drag = list(places)
        return partial(QTest.mouseRelease, self.canvas.native, LEFT, pos=pixels[-1])

    def hover(self, place):
        return partial(QTest.mouseMove, self.canvas.native, self.pixel(place))

    def key(self, letter, modifier=PLAIN):
        return partial(QTest.keyClick, self.canvas.native, letter, modifier)

    def press(self, letter, modifier=PLAIN):
        self.time(self.key(letter, modifier), self.is_idle, 0.1)

    def button(self, control):
        return partial(QTest.mouseClick, control.native, LEFT)

    def command(self, action, *arguments):
        """As a menu runs it."""
        return partial(self.workspace.do, partial(action, *arguments))

    # The clock

    def rest(self, seconds):
        self.time(lambda: None, aftermath=seconds)

    def time(self, action, is_done=lambda: True, aftermath=AFTERMATH):
        """Run `action`, and then the event loop until `aftermath` seconds after `is_done` holds."""
        began = turned = self.clock()
        deadline, stall, done, shown = time.monotonic() + PATIENCE, 0.0, None, None

        def turn(is_frame=False):
            nonlocal turned, stall, done, shown, deadline
            now = self.clock()
            if not is_frame:
                stall, turned = max(stall, now - turned), now
            if done is None and is_done():
                done, deadline = now, time.monotonic() + aftermath
            elif not is_frame and time.monotonic() > deadline:
                self._loop.quit()
            if is_frame and done is not None and shown is None:
                shown = now

        timer, on_frame = QTimer(interval=4), partial(turn, True)
        timer.timeout.connect(turn)
        action()
        self.canvas.native.frameSwapped.connect(on_frame)
        timer.start()
        self._loop.exec()
        timer.stop()
        self.canvas.native.frameSwapped.disconnect(on_frame)
        assert done is not None, self.session.message.message
        return Timing((shown or done) - began, stall)

    def measure(self, name, action, is_done=lambda: True, solve=None):
        """Time a gesture. `solve` does the same work with no window, and is timed afterwards."""
        viewer, active, camera = self.viewer, self.viewer.layers.selection.active, self.viewer.scene.camera
        view, mode = (camera.center, camera.zoom), active and active.mode
        gesture = Gesture(Arrangement.of(viewer), view, active, mode, self._drag)
        self._drag, self._redrawn = [], gesture.redrawn
        gesture.timing = self.time(action, lambda: self.session.message.is_problem or is_done())
        gesture.after, self._redrawn = Arrangement.of(viewer), set()
        assert not self.session.message.is_problem, f"{name}: {self.session.message.message}"
        if solve is not None:
            self.controller.cancel()  # A bound would be tightened for seconds.
        if solve is not None and self.clock is time.perf_counter:
            began = self.clock()
            solve()
            gesture.solve = self.clock() - began
        if name:
            self.gestures[name].append(gesture)

    def report(self):
        """Close the dock, repeat each change of the layers without it, and print the medians."""
        size = self.canvas.native.size()
        self.viewer.window.remove_dock_widget(self.frame)
        self.canvas.native.setFixedSize(size)
        print(HEADER)
        for name, gestures in self.gestures.items():
            own = self._without_dock(gestures[-1])
            whole, stall = (median(getattr(one.timing, part) for one in gestures) for part in ("whole", "stall"))
            solve = None if gestures[0].solve is None else median(one.solve for one in gestures)
            adds = None if solve is None else median(one.timing.whole - one.solve for one in gestures) - own.whole
            left, right = (whole, solve, own.whole, adds), (stall, own.stall, stall - own.stall)
            is_over = (adds or 0) > MOST_ADDED or stall - own.stall > LONGEST_STALL
            print(f"{name:30}{_columns(left)}  |{_columns(right)}{'  over' if is_over else ''}", flush=True)

    def _note_redraw(self, event):
        if event.type in ("set_data", "labels_update"):
            self._redrawn.add(event.sources[0])

    def _without_dock(self, gesture):
        """The same mouse events, and the same change of the arrangement, with one `refresh` of each layer at most."""
        viewer, camera, before, after = self.viewer, self.viewer.scene.camera, gesture.before, gesture.after
        before.restore(viewer)
        camera.center, camera.zoom = gesture.view
        if gesture.drag:
            viewer.layers.selection.active, gesture.active.mode = gesture.active, gesture.mode
        self.rest(0.05)
        release = self.drag(*gesture.drag) if gesture.drag else lambda: None

        def change():
            release()
            self._redrawn = set()
            after.restore(viewer)
            for layer in (gesture.redrawn & before.layers.keys() & after.layers.keys()) - self._redrawn:
                if not (gesture.drag and layer is gesture.active):
                    layer.refresh(extent=False)

        return self.time(change, aftermath=0.1)


def _columns(values):
    return "".join(f"{'-':>7}" if value is None else f"{value * 1000:7.0f}" for value in values)
