"""The dock in a real napari window, worked with Qt's mouse and key events, at the usual size and ten times it.

Each part runs in a process of its own. A gesture is timed from its last event to the frame that shows its result.
Beside it stand the same solve with the window idle and, in the part "napari", the same gesture with no plugin.
"held" is the longest time for which the event loop did not turn. It needs a display, such as xvfb-run's.

    python benchmarks/window.py [PART ...] [--size usual] [--ndim 2]
"""

import argparse
import gc
import itertools
import os
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

import napari
import numpy as np
import psutil
from qtpy.QtCore import QEventLoop, QPoint, Qt, QTimer
from qtpy.QtTest import QTest
from scipy import ndimage as ndi
from workloads import SIZES, workload

import napari_graphseg as gs

LEFT, PLAIN, SHIFT = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier, Qt.KeyboardModifier.ShiftModifier
PATIENCE = 45  # seconds
OBJECTS, FRAMES, REPEATS = 500, 4, 5
now = time.perf_counter


class Window:
    def __init__(self, *images, **options):
        self.viewer = viewer = napari.Viewer()
        viewer.window.resize(1366, 740)
        self.canvas, self.held, self._loop = viewer.window._qt_viewer.canvas, 0.0, QEventLoop()
        for image in images:
            viewer.add_image(image, **options)
        self.rest(0.5)

    def until(self, is_done, painted=False):
        """Run the event loop until `is_done` holds or, if `painted`, until a frame shows that. Returns the time."""
        began = turned = now()
        ends = []

        def turn(may_end):
            nonlocal turned
            self.held, turned = max(self.held, now() - turned), now()
            if (may_end and is_done()) or turned - began > PATIENCE:
                ends.append(turned)
                self._loop.quit()

        timer, on_frame = QTimer(interval=5), partial(turn, True)
        timer.timeout.connect(partial(turn, not painted))
        self.canvas.native.frameSwapped.connect(on_frame)
        timer.start()
        self._loop.exec()
        timer.stop()
        self.canvas.native.frameSwapped.disconnect(on_frame)
        assert is_done(), self.session.message.message
        return ends[0]

    def rest(self, seconds=0.15):
        end = now() + seconds
        self.until(lambda: now() > end)

    def time(self, action, is_done=lambda: True, painted=True):
        began = now()
        action()
        self.held = now() - began
        return self.until(is_done, painted) - began

    def open(self, name):
        self.widget = self.viewer.window.add_plugin_dock_widget("napari-graphseg", name)[1]
        self.session, self.workspace = self.widget.session, self.widget.workspace
        self.controller = self.session.loop

    @property
    def objects(self):
        return self.workspace.project_layers().layer(0)

    def is_usable(self):
        return self.workspace.is_prepared and self.session.tools.current is not None

    def start(self, name):
        self.open(name)
        self.until(lambda: self.is_usable() and not self.session.is_busy)
        self.viewer.reset_view()
        self.rest(1)

    def pixel(self, place):
        for axis, index in enumerate(place[:-2], self.viewer.dims.ndim - len(place)):
            self.viewer.dims.set_point(axis, index)
        x, y, _, w = self.canvas.view.scene.node_transform(self.canvas._scene_canvas.scene).map(place[:-3:-1])
        return QPoint(round(x / w), round(y / w))

    def drag(self, *places, pause=0.06):
        """All but the release of the button, which is returned. With one place, it is a click."""
        first, *others = pixels = [self.pixel(place) for place in places]
        QTest.mousePress(self.canvas.native, LEFT, pos=first)
        for pixel in others:
            self.rest(pause)
            QTest.mouseMove(self.canvas.native, pixel)
        self.rest(pause)
        return partial(QTest.mouseRelease, self.canvas.native, LEFT, pos=pixels[-1])

    def key(self, letter, modifier=PLAIN):
        return partial(QTest.keyClick, self.canvas.native, letter, modifier)

    def answer(self, gesture):
        before = self.controller.answer

        def is_new():
            answer, has_none = self.controller.answer, "no other candidate" in self.controller.status.message
            return answer and (not before or answer.seconds != before.seconds or has_none)

        seconds = self.time(gesture, is_new)
        self.controller.cancel()  # The bound would be tightened for seconds.
        self.rest()
        return seconds

    def press(self, letter):
        seconds = self.time(self.key(letter))
        self.rest()
        return seconds


def alone(call, *arguments, **options):
    began = now()
    call(*arguments, **options)
    return now() - began


def say(name, seconds, note=""):
    print(f"{name:28}{seconds * 1000:8.0f} ms  {note}", flush=True)


def compare(name, pairs):
    """Of the whole time and the solve's. The first pair warms up."""
    whole, solve = np.transpose(pairs[1:])
    say(name, median(whole), f"solve {median(solve) * 1000:.0f}, beyond it {median(whole - solve) * 1000:.0f}")


def corners(w):
    """Of a rectangle on the cell's middle slice."""
    return [(*w.inside[:-2], *corner[-2:]) for corner in (w.start, w.stop)]


def opening(name, w):
    window, began = Window(w.image), now()
    say(f"open {name}", window.time(partial(window.open, name), painted=False))
    say("  usable", window.until(window.is_usable) - began, f"held {window.held * 1000:.0f}")
    if name in ("Segment", "Trace"):
        window.viewer.reset_view()
        for places in [corners(w)] if name == "Segment" else [w.ends[:1], w.ends[1:]]:
            window.drag(*places, pause=0.02)()
        shown = window.until(lambda: window.controller.answer and window.controller.answer.result, painted=True)
        say("  first result", shown - began, f"held {window.held * 1000:.0f}")


def plain_napari(w):
    """The same layers and gestures. A known mask is put into the preview at once."""
    window = Window(w.image)
    viewer, mask, times = window.viewer, w.labels == 1, {"box": [], "click": []}
    began = now()
    viewer.add_labels(np.zeros_like(w.labels))
    preview, boxes = viewer.add_labels(np.zeros(mask.shape, np.uint8)), viewer.add_shapes(ndim=mask.ndim)
    boxes.mode = "add_rectangle"
    window.time(preview.refresh)
    say("napari adds the layers", now() - began)
    window.time(window.drag(*corners(w), pause=0.02))
    say("  and draws a first box", now() - began)
    boxes.data = []
    points = viewer.add_points(ndim=mask.ndim)
    gestures = ("box", boxes, "add_rectangle", corners(w)), ("click", points, "add", [w.inside])
    for _, (name, layer, mode, places) in itertools.product(range(REPEATS), gestures):
        viewer.layers.selection.active, layer.mode, preview.data[...] = layer, mode, mask
        window.rest()
        release = window.drag(*places)
        times[name].append(window.time(lambda release=release: (release(), preview.refresh())))
        layer.data = []
    for name, seconds in times.items():
        say(f"napari's {name}", median(seconds))
    say("napari's repaint", median(window.time(preview.refresh) for _ in range(REPEATS)))


def segmenting(w):
    from napari_graphseg.io.project.interactive.segmenting import Solver

    window, times, kept = Window(w.image), {}, []
    window.start("Segment")
    controller, twin = window.controller, Solver()

    def note(name, gesture, before=lambda: None):
        whole, first = window.answer(gesture), alone(before)
        times.setdefault(name, []).append((whole, first + alone(twin.answer, controller.answer.request, gs.Monitor())))

    for _ in range(1 + REPEATS):
        note("click", window.drag(w.inside))
        window.press("k")
        note("box", window.drag(*corners(w)))
        note("correction", window.drag(w.near_edge))
        kept.append((window.press("g"), window.time(window.key("u"), lambda: controller.answer)))
        window.press("k")
    for shift in range(3):  # Readings are remembered, so the box differs.
        note("", window.drag(*np.add(corners(w), [0] * (w.image.ndim - 1) + [shift]).tolist()))
        counting = partial(twin.count_readings, controller.answer.request, gs.Monitor())
        note("reading", window.key("q", SHIFT), counting)
        window.press("k")
    for name in filter(None, times):
        compare(name, times[name])
    say("accept", median(seconds for seconds, _ in kept))
    say("undo, with its solve", median(seconds for _, seconds in kept))


def finding_all(w):
    window, pairs = Window(w.image), []
    window.start("Segment")
    window.answer(window.drag(*corners(w)))
    window.press("g")
    labels = window.objects.data

    def find():
        gs.segment_all(w.image, labels)

    def has_proposals():
        return "proposals." in window.session.message.message and not window.session.is_busy

    for _ in range(3):
        pairs.append((window.time(window.key("m", SHIFT), has_proposals), alone(find)))
        window.press("k")
        window.workspace.choose_roles(window.workspace.source().roles)  # Empties the caches.
        window.rest()
    compare("find all", pairs)


def tracing(w):
    window, pairs = Window(w.image), []
    window.start("Trace")
    for _ in range(1 + REPEATS):
        window.time(window.drag(w.ends[0]))
        window.rest()
        whole = window.answer(window.drag(w.ends[1]))
        pairs.append((whole, alone(gs.trace, w.image, w.ends)))
        window.press("k")
        window.workspace.choose_roles(window.workspace.source().roles)  # Empties the caches.
        window.rest()
    compare("trace", pairs)


def following(w):
    frames, labels = w.frames(FRAMES), w.labels * (w.labels < 3)
    window = Window(frames, axis_labels=("t", *"zyx"[-w.image.ndim :]))
    window.start("Series")
    window.viewer.dims.set_point(0, 0)
    series, layer = window.session.tracking, window.objects
    layer.data_setitem(np.nonzero(labels[None]), labels[labels != 0])
    gs.track(frames[:2], labels)
    window.rest(0.5)
    run = partial(window.time, window.key("t", SHIFT), lambda: not series.worker.busy, painted=False)
    run()  # The first waits for its kernels.
    window.press("u")
    whole = run()
    held, solve = window.held, alone(gs.track, frames, labels)
    say("track, a frame", whole / (FRAMES - 1), f"solve {solve / (FRAMES - 1) * 1000:.0f}, held {held * 1000:.0f}")
    window.rest(0.5)
    say("  undo", window.press("u"), f"held {window.held * 1000:.0f}")


def common_object(w):
    images = w.pair()
    window = Window(*images)
    window.start("Series")
    series, panel = window.session.cosegment, window.widget.panels["cosegment"]
    window.widget.choose_mode("cosegment")
    window.rest()
    solve = min(alone(gs.cosegment, images) for _ in range(2))
    for name in ("cosegment", "  again"):
        whole = window.time(
            partial(QTest.mouseClick, panel.find.native, LEFT), lambda: "Searched" in series.status.message
        )
        say(name, whole, f"solve {solve * 1000:.0f}, held {window.held * 1000:.0f}")
        window.rest(0.5)
    say("  accept", window.time(partial(QTest.mouseClick, panel.accept.native, LEFT)))


def files(w):
    """One object fills the image but for a rim, so that at ten times the size it has millions of voxels."""
    window = Window(w.image)
    window.start("Segment")
    segment, filled = window.controller, np.pad(np.ones(np.subtract(w.image.shape, 8), np.uint8), 4)
    filled[..., filled.shape[-1] // 4 :] = 0
    from napari_graphseg.io.project.interactive.prompt_kinds import BOX
    from napari_graphseg.ui.layers.own_layers import Use

    segment.workspace.assign(window.viewer.add_labels(filled), Use.PRIOR)
    window.rest()
    segment.tools.choose(BOX)
    window.answer(window.drag(w.inside))
    count = np.count_nonzero(segment.workspace.find(Use.PREVIEW).data)
    say(f"accept {count:,} voxels", window.press("g"), f"held {window.held * 1000:.0f}")
    say("  undo", window.press("u"), f"held {window.held * 1000:.0f}")
    window.until(lambda: segment.answer)
    window.press("g")
    objects, saved, other = window.session.files, Path("saved.graphseg"), Path("other.graphseg")
    for name, action, path in (
        ("save the project", objects.save_project, saved),
        ("export the labels", objects.export_labels, Path("labels.ome.tif")),
        ("export the table", objects.export_table, Path("objects.csv")),
        ("", objects.save_project, other),
        ("load the project", objects.open_project, saved),
    ):
        seconds = window.time(partial(action, path), lambda: not objects.worker.busy, action == objects.open_project)
        assert not objects.status.is_problem, objects.status.message
        if name:
            say(name, seconds)
        window.rest()


def many_objects(w):
    """Small cells in rows, on an image of the workload's shape. Each is boxed and accepted."""
    side = int(np.ceil(OBJECTS**0.5))
    pitch, spots = max(w.image.shape[-1] // side, 16), np.zeros(w.image.shape[:-2], bool)
    spots = np.zeros((*spots.shape, side * pitch, side * pitch), np.float32)
    middle = tuple(size // 2 for size in spots.shape[:-2])
    spots[middle][pitch // 2 :: pitch, pitch // 2 :: pitch] = 1
    cells = ndi.gaussian_filter(spots, pitch / 8)
    window = Window(np.float32(cells > cells.max() / 4) + np.random.default_rng(0).normal(0, 0.1, cells.shape))
    window.start("Segment")
    controller, began = window.controller, now()
    for count, cell in enumerate(itertools.islice(np.ndindex(side, side), OBJECTS), 1):
        ends = [(*middle, *(np.add(cell, share) * pitch).tolist()) for share in (0.08, 0.92)]
        window.time(window.drag(*ends, pause=0.02), lambda: controller.answer, painted=False)
        window.time(window.key("g"), painted=False)
        if count % (OBJECTS // 5) == 0:
            gc.collect()
            held = f"{psutil.Process().memory_info().rss / 1e6:.1f} MB, {len(gc.get_objects()):,} Python objects"
            say(
                f"each, up to object {window.workspace.project.next_id - 1}",
                (now() - began) / (OBJECTS // 5),
                held,
            )
            began = now()


PARTS = {
    **{name.lower(): partial(opening, name) for name in ("Segment", "Trace", "Series", "Objects")},
    **{f"cold-{name.lower()}": partial(opening, name) for name in ("Segment", "Trace")},
    "napari": plain_napari,
    "gestures": segmenting,
    "all": finding_all,
    "tracing": tracing,
    "follow": following,
    "common": common_object,
    "files": files,
    "many": many_objects,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=PARTS, help=", ".join(PARTS))
    parser.add_argument("--size", choices=SIZES, nargs="+", default=list(SIZES))
    parser.add_argument("--ndim", choices=(2, 3), type=int, nargs="+", default=(2, 3))
    parser.add_argument(
        "--here", action="store_true", help="run one part in this process and folder, as for a profiler"
    )
    options = parser.parse_args()
    if options.here:
        PARTS[options.parts[0]](workload(options.ndim[0], SIZES[options.size[0]]))
        print(f"{'  peak':28}{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:8.0f} MB")
        return
    for ndim, size, part in itertools.product(options.ndim, options.size, options.parts):
        print(f"-- {part}, {ndim}D, {size}", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            own = {"XDG_DATA_HOME": scratch} | ({"NUMBA_CACHE_DIR": scratch} if part.startswith("cold") else {})
            command = [sys.executable, Path(__file__).absolute(), part, "--here", "--ndim", str(ndim), "--size", size]
            subprocess.run(command, cwd=scratch, env=os.environ | own, check=False)


if __name__ == "__main__":
    main()
