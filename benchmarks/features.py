"""Every feature through the API and the command line, on a generated input of the usual size and on ten times it.

A call is timed with its kernels loaded and a new segmenter. A command is timed from start to exit, and so includes
reading and writing its files; its peak of memory, without that of any workers, stands beside it. "growth" is the
larger input's time over the smaller's, through the API. "start" times the start of each command.

    python benchmarks/features.py [FEATURE ...] [--ndim 2 3] [--size usual] [--through api] [--cpu]

Without --ndim, every feature is timed in 2D, and those that are used most in 3D too. It needs Linux.
"""

import argparse
import contextlib
import os
import resource
import shlex
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import tifffile
from numba.core import event
from workloads import SIZES, crowd, workload

import napari_graphseg as gs
from napari_graphseg.cli.options import COMMANDS

PATIENCE = 60  # seconds for a command
QUICK = 0.3  # seconds, below which a call is timed again, as loading its kernels may have mattered
FRAMES, EXAMPLES, SLIDE_TIMES = 3, 9, 4
# The peak that getrusage gives is inherited from the parent.
LAUNCH = """
import atexit, sys, napari_graphseg.cli
atexit.register(lambda: print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]))
sys.exit(napari_graphseg.cli.launch())
"""


class Inputs:
    """Arrays for the API, and the same as files in the current folder. `words` fill the gaps in the commands."""

    def __init__(self, ndim, times):
        self.w = w = workload(ndim, times)
        self.image, self.box, self.frames = w.image, gs.Box(w.start, w.stop), w.frames(2)
        self.crowd, self.cells = crowd(ndim, times)
        self.examples = self.cells * (self.cells <= EXAMPLES)
        self.movie = np.stack([np.roll(self.crowd, frame, -1) for frame in range(FRAMES)])
        self.slide = crowd(ndim, SLIDE_TIMES * times)[0]
        points = {name: getattr(w, name) for name in ("start", "stop", "inside", "near_edge", "outside")}
        points |= {"root": w.ends[0], "tip": w.ends[1]}
        self.words = {name: ",".join(map(str, point)) for name, point in points.items()}
        arrays = {name: getattr(self, name) for name in ("image", "frames", "crowd", "cells", "movie", "slide")}
        arrays |= {"labels": w.labels, "shape": np.uint8(w.labels == 2), **dict(enumerate(w.pair()))}
        arrays |= {"taught": self.crowd, "taught_labels": self.examples}
        for name, array in arrays.items():
            axes = "T" * (array.ndim - ndim) + "ZYX"[-ndim:]
            tifffile.imwrite(f"{name}.tif", array, imagej=True, metadata={"axes": axes})
        with gs.Project.create("cells.graphseg", gs.read_image("crowd.tif")) as project:
            project.import_labels("cells.tif")
        with gs.Project.create("box.graphseg", gs.read_image("image.tif")) as project:
            project.segment([self.box])


def solving(*more, **settings):
    return lambda x: lambda: gs.segment(x.image, [x.box, *(prompt(x.w) for prompt in more)], **settings).region_labels


def correcting(x):
    segmenter = gs.Segmenter(x.image)
    segmenter.solve([x.box])
    return lambda: segmenter.solve([x.box, gs.Seeds([x.w.near_edge], 0)]).region_labels


def importing(x):
    Path("crowd.tif.graphseg").unlink(missing_ok=True)
    return lambda: gs.Project.create(None, gs.read_image("crowd.tif")).import_labels("cells.tif")


def exporting(method, name):
    def export():
        with gs.Project("cells.graphseg") as project:
            getattr(project, method)(name, overwrite=True)

    return lambda _: export


def cosegmenting(method):
    return lambda x: partial(gs.cosegment, x.w.pair(), method=method), f"cosegment 0.tif 1.tif -o out --method {method}"


BOX, CLICK = "segment image.tif --box {start}:{stop}", "segment image.tif --click {inside}"
TRACE = "trace image.tif --click {root}"
# By name: what makes the timed call from the inputs, and the command.
FEATURES = {
    "box": (solving(), BOX),
    "click": (lambda x: partial(gs.segment, x.image, [gs.Seeds([x.w.inside])]), CLICK),
    "correction": (correcting, BOX + " --background {near_edge}"),
    **{m: (solving(method=m), f"{BOX} --method {m}") for m in ("graphcut", "grabcut", "onecut", "joint", "guided")},
    "connect": (solving(lambda w: gs.Connect(w.outside)), BOX + " --connect {outside}"),
    "one-piece": (solving(one_piece=True), BOX + " --one-piece"),
    "tight-box": (solving(tight_box=True), BOX + " --tight-box"),
    "star": (solving(lambda w: gs.Star([w.inside])), None),
    "prior": (solving(lambda w: gs.Prior(w.labels)), BOX + " --prior labels.tif"),
    "template": (solving(lambda w: gs.Template(w.labels == 2)), BOX + " --template shape.tif"),
    "candidate": (
        lambda x: partial(gs.segment, x.image, [gs.Seeds([x.w.inside]), gs.Reading(1)]),
        CLICK + " --reading 1",
    ),
    "uncertainty": (lambda x: gs.segment(x.image, [x.box]).doubt, None),
    "find-more": (
        lambda x: partial(gs.Segmenter(x.image).find_similar, gs.Outline(x.w.labels == 1)),
        BOX + " --find-more",
    ),
    "propose": (lambda x: partial(gs.propose, x.image), "propose image.tif -o out"),
    "trace": (lambda x: partial(gs.trace, x.image, x.w.ends), TRACE + " --click {tip}"),
    "tree": (lambda x: partial(gs.trace_tree, x.image, x.w.ends[0], x.w.ends[1:]), TRACE + " --click {tip} --tree"),
    "arbor": (lambda x: partial(gs.trace_tree, x.image, x.w.ends[0]), TRACE + " --tree"),
    "learn": (lambda x: partial(gs.learn, [gs.Example(x.crowd, x.examples)]), "learn taught.tif -o model.npz"),
    "segment-all": (lambda x: partial(gs.segment_all, x.crowd), "batch crowd.tif -o all --all"),
    "tiles": (lambda x: partial(gs.segment_all, x.slide), "batch slide.tif -o tiles --all"),
    "proofread": (lambda x: partial(gs.proofread, x.crowd, x.cells), "proofread crowd.tif cells.tif"),
    "track": (lambda x: partial(gs.track, x.movie, x.cells), "track movie.tif --labels cells.tif -o out"),
    "propagate": (lambda x: partial(gs.propagate, x.frames, x.w.labels), "propagate frames.tif labels.tif"),
    "cosegment": cosegmenting("auto"),
    **{f"cosegment-{method}": cosegmenting(method) for method in ("d", "a", "c")},
    "read": (lambda _: lambda: np.asarray(gs.read_image("image.tif").data), None),
    "import": (importing, "import crowd.tif cells.tif"),
    "export": (exporting("export_labels", "saved.ome.tif"), "export cells.graphseg -o saved.ome.tif"),
    "table": (exporting("export_table", "saved.csv"), "export cells.graphseg --table saved.csv"),
    "replay": (None, "replay box.graphseg"),
}
USED_MOST = ("box", "click", "correction", "trace", "segment-all", "proofread", "import", "export", "table")


def cpu_time():
    """Of this process and of the children that have ended."""
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def time_call(prepare, inputs, clock):
    for _ in range(2):
        call = prepare(inputs)
        with event.install_recorder("numba:compile") as compiled:
            began = clock()
            call()
            seconds = clock() - began
        if seconds > QUICK and not compiled.buffer:
            break
    return seconds


def time_command(command, clock, **environment):
    """A cell of the table."""
    arguments, began = [sys.executable, "-c", LAUNCH, *shlex.split(command)], clock()
    try:
        done = subprocess.run(arguments, env=os.environ | environment, capture_output=True, text=True, timeout=PATIENCE)
    except subprocess.TimeoutExpired:
        return f"over {PATIENCE} s"
    if done.returncode:
        return done.stderr.strip().splitlines()[-1]
    return f"{clock() - began:6.2f} s {int(done.stdout.split()[-1]) / 1e3:5.0f} MB"


def time_starts(clock):
    for command in ("--help", *(f"{name} --help" for name in COMMANDS)):
        print(f"{command:24}{time_command(command, clock)}", flush=True)
    command = BOX.format(**Inputs(2, 1).words) + " --overwrite"
    print(f"{'a box':24}{time_command(command, clock)}")
    print(f"{'  with nothing compiled':24}{time_command(command, clock, NUMBA_CACHE_DIR='empty')}", flush=True)


def time_features(names, ndim, options, clock):
    inputs = {}
    for size in options.size:
        Path(folder := f"{ndim}D-{size}").mkdir()
        with contextlib.chdir(folder):
            inputs[folder] = Inputs(ndim, SIZES[size])
    sizes = "; ".join(f"{x.image.shape} or {x.cells.max()} cells" for x in inputs.values())
    print(f"\n{ndim}D: {sizes}\n{'':14}" + "".join(f"{f'API, {size}':>12}{'command':>20}" for size in options.size))
    for name in names:
        (prepare, command), cells, times = FEATURES[name], [], []
        for folder, x in inputs.items():
            called = commanded = ""
            with contextlib.chdir(folder):
                if prepare and "api" in options.through:
                    times.append(time_call(prepare, x, clock))
                    called = f"{times[-1]:.3f} s"
                if command and "command" in options.through:
                    commanded = time_command(command.format(**x.words) + " --overwrite -q", clock)
            cells.append(f"{called:>12}{commanded:>20}")
        growth = f"   growth {times[1] / times[0]:4.1f}" if len(times) == 2 else ""
        print(f"{name:14}{''.join(cells)}{growth}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("features", nargs="*", default=["start", *FEATURES], help=", ".join(["start", *FEATURES]))
    parser.add_argument("--size", choices=SIZES, nargs="+", default=list(SIZES))
    parser.add_argument("--ndim", choices=(2, 3), type=int, nargs="+")
    parser.add_argument("--through", choices=("api", "command"), nargs="+", default=("api", "command"))
    parser.add_argument("--cpu", action="store_true", help="processor time, for a busy machine")
    options = parser.parse_args()
    if unknown := set(options.features) - {"start", *FEATURES}:
        parser.error(f"there is no feature {', '.join(sorted(unknown))}")
    clock = cpu_time if options.cpu else time.perf_counter
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        if "start" in options.features:
            time_starts(clock)
        for ndim in options.ndim or (2, 3):
            offered = FEATURES if options.ndim or ndim == 2 else USED_MOST
            if names := [name for name in offered if name in options.features]:
                time_features(names, ndim, options, clock)


if __name__ == "__main__":
    main()
