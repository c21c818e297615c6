"""Every gesture in a real napari window, on small and large inputs. It needs a display, such as xvfb-run's.

    python benchmarks/window.py [PART ...] [--input 512 4096 volume ...] [--cpu]

Each part runs in a process of its own, and prints a line for each gesture:

    whole    from the gesture's last event to the frame that shows its result
    solve    the same work with no window
    napari   the same change of the layers with the dock closed
    adds     whole - solve - napari: the widget's own share, which should be under 50 ms
    stall    the longest turn of the event loop, then napari's with the dock closed, then the difference,
             which should be under 100 ms
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tifffile
from qtpy.QtCore import Qt
from timed_window import SHIFT, Window
from workloads import workload

import napari_graphseg as gs

# Each is one small workload, repeated to fill its shape, so that the solves stay the same as the image grows.
SHAPES = {"512": (512, 512), "4096": (4096, 4096), "stack": (48, 128, 128), "volume": (300, 512, 512)}
REPEATS = 3
FOUND_SIDE = 768  # Pixels. Find all searches no more than this square, so that it takes seconds.


class Input(NamedTuple):
    """`cells` is the workload in the image's first corner."""

    cells: object
    shape: tuple[int, ...]

    @property
    def side(self):
        return self.cells.image.shape[-1]

    @property
    def corners(self):
        """Of a rectangle on the first cell's middle slice."""
        return [(*self.cells.inside[:-2], *corner[-2:]) for corner in (self.cells.start, self.cells.stop)]

    def image(self, step=1):
        """With a `step`, the cells are that many times smaller, and so more."""
        return self._repeated(self.cells.image[..., ::step, ::step])

    def labels(self, step=1):
        labels = self.cells.labels[..., ::step, ::step]
        places = np.indices(self.shape, np.uint16, sparse=True)
        tile = np.uint16(0)
        for place, size, whole in zip(places, labels.shape, self.shape, strict=True):
            tile = tile * -(-whole // size) + place // size
        repeated = self._repeated(labels)
        return (repeated + tile * labels.max()) * (repeated > 0)

    def _repeated(self, values):
        return np.pad(values, [(0, whole - size) for whole, size in zip(self.shape, values.shape, strict=True)], "wrap")


def answered(window):
    """A test for whether the preview has been solved anew since now."""
    controller, before = window.controller, window.controller.answer

    def is_new():
        answer, has_none = controller.answer, "no other candidate" in controller.status.message
        return answer is not None and (before is None or answer.seconds != before.seconds or has_none)

    return is_new


def opening(entry, given):
    window = Window(given.image())
    began, stalls = window.clock(), []

    def say(name, timing):
        stalls.append(timing.stall)
        print(f"{name:30}{(window.clock() - began) * 1000:7.0f} ms, stall {max(stalls) * 1000:.0f}", flush=True)

    say(f"open {entry}", window.time(partial(window.open, entry), aftermath=0))
    stalls.clear()
    say("usable", window.time(lambda: None, window.is_usable, aftermath=0))
    camera, ends = window.viewer.scene.camera, given.cells.ends
    camera.center, camera.zoom = (given.side / 2,) * 2, 0.95 * min(window.viewer.canvas.size) / given.side
    for places in [given.corners] if entry == "Segment" else [ends[:1], ends[1:]]:
        window.drag(*places)()
    controller = window.controller
    say("first result", window.time(lambda: None, lambda: controller.answer and controller.answer.result, aftermath=0))


def segmenting(given):
    from napari_graphseg.io.project.interactive.segmenting import Solver

    window, twin, cells = Window(given.image()), Solver(), given.cells
    window.start("Segment", given.side)
    segment, (top, bottom) = window.controller, np.array(given.corners)

    def solve():
        twin.answer(segment.answer.request, gs.Monitor())

    def prompt(name, gesture, solve=solve):
        window.measure(name, gesture, answered(window), solve)

    def count_and_solve():
        twin.count_readings(segment.answer.request, gs.Monitor())
        solve()

    def show_uncertainty(name):
        def is_shown():
            return "doubt" in segment.status.message.lower() and segment.status.progress is None

        view = window.viewer.scene.camera.center
        window.measure(name, window.key("w", SHIFT), is_shown, lambda: segment.answer.result.doubt(gs.Monitor()))
        window.viewer.scene.camera.center = view

    across = np.arange(len(top)) == len(top) - 1
    for turn in range(REPEATS):  # The first turn loads the kernels and makes the layers.
        named = str if turn else lambda name: f"{name}, the first" if name in ("click", "accept") else ""
        shift = turn * across  # Results are remembered, so the prompts differ.
        prompt(named("click"), window.drag(cells.inside + shift))
        window.measure(named("clear"), window.key("k"))
        prompt(named("box"), window.drag(top + shift, bottom + shift))
        prompt(named("next candidate"), window.key("q", SHIFT), count_and_solve)
        window.press("k")
        prompt("", window.drag(top - shift, bottom - shift))
        show_uncertainty(named("uncertainty"))
        prompt(named("correcting click"), window.drag(cells.near_edge))
        window.press("h")
        prompt(named("stroke"), window.drag(cells.inside, cells.inside + 5 * across))
        window.measure(named("accept"), window.key("g"))
        window.measure(named("undo"), window.key("u"), answered(window))
        window.measure(named("redo"), window.key("u", SHIFT))
        for key in "ukj":
            window.press(key)
        around = top, np.where(across, bottom, top), bottom, np.where(across, top, bottom)
        prompt(named("lasso"), window.drag(*(around + shift)))
        for key in "kq":
            window.press(key)
    window.report()


def refining(given):
    """Another program's mask fills a quarter of the image. It is taken over, accepted, saved and exported."""
    from napari_graphseg.ui.layers.own_layers import Use

    window, mask = Window(given.image()), np.zeros(given.shape, np.uint8)
    mask[(*[slice(4, -4)] * (mask.ndim - 2), slice(4, mask.shape[-2] // 2), slice(4, mask.shape[-1] // 2))] = 1
    window.start("Segment")
    layer = window.viewer.add_labels(mask)
    window.measure("choose a mask", window.command(window.workspace.assign, layer, Use.PRIOR), window.is_idle)
    window.press("q")
    middle = [size // 2 for size in mask.shape[:-2]]
    box = (*middle, 0, 0), (*middle, *(size // 2 + 8 for size in mask.shape[-2:]))
    window.measure("refine", window.drag(*box), lambda: window.controller.answer)
    window.controller.cancel()
    voxels = np.count_nonzero(window.workspace.find(Use.PREVIEW).data)
    window.measure(f"accept {voxels:,} voxels", window.key("g"), window.is_idle)
    window.measure("undo", window.key("u"), lambda: window.controller.answer)
    window.measure("redo", window.key("u", SHIFT), window.is_idle)
    window.measure("select it", window.command(window.workspace.select, [1]), window.is_idle)
    window.report()


def finding_all(given):
    from napari_graphseg.io.project.learning.finding import find_all
    from napari_graphseg.ui.controllers.proposals import ProposalsController

    region = tuple(slice(0, min(size, FOUND_SIDE if len(given.shape) == 2 else given.side)) for size in given.shape)
    ProposalsController._region = lambda *_: region
    window = Window(given.image())
    window.start("Segment", given.side)
    proposals, middle = window.session.proposals, np.argwhere(given.cells.labels == 5).mean(axis=0)

    def solve():
        find_all(window.project.snapshot(), (), region, 0, 0, gs.Monitor())

    for name in ("find all, the first", "find all"):
        window.press("k")
        window.measure(name, window.key("m", SHIFT), lambda: proposals.shown, solve if name == "find all" else None)
    window.measure("click one away", window.drag(middle))
    window.measure(f"accept {proposals.standing.sum()} proposals", window.key("g"), window.is_idle)
    window.measure("undo", window.key("u"), window.is_idle)
    window.report()


def tracing(given):
    from napari_graphseg.io.project.interactive.tracing import TreeSolver

    window, (first, last) = Window(given.image()), given.cells.ends
    window.start("Trace", given.side)
    trace, twin = window.controller, TreeSolver(window.project.case, (), None)

    def prompt(name, gesture):
        window.measure(name, gesture, answered(window), lambda: twin.answer(trace.marks, [], gs.Monitor()))

    for turn in range(REPEATS):
        named, shift = str if turn else lambda _: "", turn * (np.arange(len(first)) == len(first) - 1)
        prompt(named("first click"), window.drag(first + shift))
        window.measure(named("live route"), window.hover(last - shift), lambda: trace.live.figure)
        prompt("trace" if turn else "trace, the first", window.drag(last - shift))
        window.press("k")
    prompt("", window.drag(first))
    prompt("whole tree", window.key("e", SHIFT))
    window.measure("accept", window.key("g"), window.is_idle)
    window.measure("list the branches", window.button(window.dock.folds["Branches"]), lambda: window.session.trees.rows)
    window.measure("choose a branch", window.command(window.session.trees.choose_row, 0), window.is_idle)
    window.measure("undo", window.key("u"), lambda: trace.answer)
    window.report()


def many_objects(given):
    """Thousands of objects in a large image: taken in, proofread, edited, saved and exported."""
    step = 3 if len(given.shape) == 2 else 1
    window, labels = Window(given.image(step)), given.labels(step)
    labels[labels == 2] = 1  # An error for proofreading to find.
    tifffile.imwrite(masks := Path("masks.tif"), labels)
    window.start("Segment", given.side)
    session, workspace, proofreading = window.session, window.workspace, window.session.proofreading
    objects, files = session.objects, session.files

    def run(name, action, *arguments):
        window.measure(name, window.command(action, *arguments), window.is_idle)

    taking_in = window.command(session.masks.import_labels, masks)
    window.measure(f"take in {labels.max():,} objects", taking_in, lambda: proofreading.is_running)
    end = time.monotonic() + 3
    window.measure("while proofreading", lambda: None, lambda: not proofreading.is_running or time.monotonic() > end)
    if proofreading.is_running:
        proofreading.start_or_stop()
    for _ in range(2):
        window.measure("review the next", window.key("j", SHIFT), window.is_idle)
    if proofreading.shown is not None:
        window.measure("mend", window.key("g"), window.is_idle)
    proofreading.put_away()
    run("select one", workspace.select, [5])
    window.measure("delete", window.key(Qt.Key.Key_Delete), window.is_idle)
    window.measure("undo", window.key("u"), window.is_idle)
    run("sort by estimate", objects.sort, True)
    run("select all", workspace.select, objects.ids)
    run("give all a class", lambda: objects.choose_class(window.project.add_class("cell").value))
    workspace.select([5, 6])
    run("merge", objects.merge)
    for style in ("outline", "hide", "fill"):
        window.measure(f"{style} the masks", window.key("h", SHIFT), window.is_idle)
    run("save the project", files.save_project, Path("saved.graphseg"))
    run("export the labels", files.export_labels, Path("labels.ome.tif"))
    end = time.monotonic() + 3
    exporting = window.command(files.export_table, Path("objects.csv"))
    window.measure("while exporting the table", exporting, lambda: window.is_idle() or time.monotonic() > end)
    files.cancel()
    files.save_project(Path("other.graphseg"))
    run("open the project", files.open_project, Path("saved.graphseg"))
    window.report()


def learning(given):
    """Boxes are solved while the class learns from eight objects."""
    window, cells = Window(given.image()), given.cells
    window.start("Segment", given.side)
    learner = window.session.learning

    def box(name):
        window.measure(name, window.drag(*given.corners), lambda: window.controller.answer)
        window.press("k")

    box("")
    box("box before")
    window.project.paint((), tuple(slice(0, size) for size in cells.labels.shape), cells.labels * (cells.labels > 1))
    window.project.mark_reviewed(range(2, 10))
    window.measure("learning begins", lambda: None, lambda: learner.is_learning)
    box("box meanwhile")
    end = time.monotonic() + 8
    window.measure("learning goes on", lambda: None, lambda: not learner.is_learning or time.monotonic() > end)
    window.report()


def tracking(length, given):
    """The workload's cells, at half their size, drift through so many frames."""
    cells = given.cells
    image, labels = (values[..., ::2, ::2] for values in (cells.image, cells.labels))
    frames = np.stack([np.roll(image, abs(frame % 8 - 4) - 4, -1) for frame in range(length)])
    window = Window(frames, axis_labels=("t", *"zyx"[-image.ndim :]))
    window.start("Tracking")
    window.viewer.dims.set_point(0, 0)
    window.project.paint((0,), tuple(slice(0, size) for size in labels.shape), labels)
    gs.track(frames[:3], labels)
    window.rest(0.3)
    workspace, lineage = window.workspace, window.session.lineage
    solve = partial(gs.track, frames, labels) if length < 10 else None
    window.measure(f"track {length} frames", window.key("t", SHIFT), window.is_idle, solve)
    window.measure("undo", window.key("u"), window.is_idle)
    window.measure("redo", window.key("u", SHIFT), window.is_idle)
    window.measure("show the lineage", window.button(window.dock.folds["Lineage"]))
    for frame in (1, 2):
        window.measure("next frame", partial(window.viewer.dims.set_point, 0, frame))
    for name, key, ids in (("swap two cells", "s", [1, 2]), ("end a cell", "e", [3])):
        window.measure("select cells", window.command(workspace.select, ids), window.is_idle)
        window.measure(name, window.key(key, SHIFT), window.is_idle)
    window.measure(
        "export the tracks", window.command(window.session.files.export_tracks, Path("t.geff")), window.is_idle
    )
    assert lineage.summary()
    window.report()


def cosegmenting(given):
    images = given.cells.pair() * 2
    window = Window(*images)
    window.start("Tracking")
    window.dock.choose_mode("cosegment")
    controller, panel = window.session.cosegment, window.dock.panels["cosegment"]
    gs.cosegment(images[:2])
    for name in (f"cosegment {len(images)} images", "again"):
        is_done, solve = lambda: "Searched" in controller.status.message, partial(gs.cosegment, images)
        window.measure(name, window.button(panel.find), is_done, solve)
    window.measure("accept", window.button(panel.accept))
    window.measure("show another", window.command(controller.show, controller.pictures()[0]), window.is_usable)
    window.report()


def stepping(given):
    for name in "abc":
        tifffile.imwrite(f"{name}.tif", given.image(), imagej=True, metadata={"axes": "ZYX"[-len(given.shape) :]})
    window = Window()
    window.viewer.open("a.tif", plugin="napari-graphseg")
    window.start("Segment", given.side)
    workspace = window.workspace
    window.measure("", window.drag(*given.corners), lambda: window.controller.answer)
    window.press("g")
    for name, by in (("next case", 1), ("back to one with objects", -1)):
        is_there = lambda old=workspace.image: workspace.image not in (old, None) and window.is_usable()  # noqa: E731
        window.measure(name, window.command(window.session.cases.step, by), is_there)
    window.report()


def side_views(given):
    window, cells = Window(given.image()), given.cells
    window.start("Segment", given.side)
    planes, sides = window.session.planes, window.dock.sides
    window.measure("", window.drag(*given.corners), lambda: window.controller.answer)
    window.press("g")

    def is_drawn():
        return not sides.is_busy

    for turn in range(1, 1 + REPEATS):
        window.measure("move the crosshair", partial(planes.move, np.add(cells.inside, turn)), is_drawn)
        window.measure("next slice of a side view", partial(planes.step, planes.sides[0], 1), is_drawn)
        window.measure("drag the contrast", partial(window.session.contrast.drag, 10, 10), is_drawn)
    window.measure("make it the main view", partial(planes.make_main, planes.sides[0]), is_drawn)
    window.report()


ALL, SMALL = tuple(SHAPES), ("512", "stack")
PARTS = {  # Each with the inputs that it takes, and those on which it runs unless others are given.
    "segment": (segmenting, ALL, ("512", "4096", "volume")),
    "refine": (refining, ALL, ("volume",)),
    "all": (finding_all, ALL, ("4096",)),
    "trace": (tracing, ALL, ("4096",)),
    "objects": (many_objects, ALL, ("4096",)),
    "learn": (learning, ALL, ("512",)),
    "track": (partial(tracking, 4), SMALL, ("512",)),
    "movie": (partial(tracking, 60), SMALL, ("512",)),
    "cosegment": (cosegmenting, SMALL, ("512",)),
    "cases": (stepping, ALL, ("4096",)),
    "sides": (side_views, ("stack", "volume"), ("volume",)),
    **{f"open-{entry.lower()}": (partial(opening, entry), ALL, ("512",)) for entry in ("Segment", "Trace")},
    **{f"cold-{entry.lower()}": (partial(opening, entry), SMALL, ("512",)) for entry in ("Segment", "Trace")},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    usual = [part for part in PARTS if not part.startswith(("open", "cold"))]
    parser.add_argument("parts", nargs="*", default=usual, help=f"{', '.join(PARTS)}. The cold ones compile afresh.")
    parser.add_argument("--input", choices=SHAPES, nargs="+")
    parser.add_argument("--cpu", action="store_true", help="count the window's thread alone, as on a busy machine")
    parser.add_argument("--here", action="store_true", help="run in this process and folder, as for a profiler")
    options = parser.parse_args()
    if options.here:
        shape = SHAPES[(options.input or PARTS[options.parts[0]][2])[0]]
        Window.clock = staticmethod(time.thread_time if options.cpu else time.perf_counter)
        PARTS[options.parts[0]][0](Input(workload(len(shape)), shape))
        return
    for part in options.parts:
        _, possible, default = PARTS[part]
        for name in (name for name in options.input or default if name in possible):
            print(f"-- {part}, {name}", flush=True)
            with tempfile.TemporaryDirectory() as scratch:
                own = {"XDG_DATA_HOME": scratch} | ({"NUMBA_CACHE_DIR": scratch} if part.startswith("cold") else {})
                command = [sys.executable, Path(__file__).absolute(), part, "--here", "--input", name]
                subprocess.run([*command, *(["--cpu"] if options.cpu else [])], cwd=scratch, env=os.environ | own)


if __name__ == "__main__":
    main()
