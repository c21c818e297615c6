"""Every feature through the API and the command line, in 2D and 3D, at the usual size and ten times it.

Each figure is from a process of its own, with numba's cache filled. An API time is the second run, on a new segmenter.
A command's time is from start to exit. Memory is the process's peak. window.py does the same for the widgets.

    python benchmarks/features.py [FEATURE ...] [--size usual] [--ndim 2] [--through api]
"""

import argparse
import itertools
import os
import pickle
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import tifffile
from workloads import SIZES, workload

import napari_graphseg as gs

HERE = Path(__file__).absolute().parent
PATIENCE = 40  # seconds
# In kB, on Linux. The peak that getrusage gives is inherited from the parent.
PRINT_PEAK = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"


def box(w):
    return gs.Box(w.start, w.stop)


def solving(*more, **settings):
    return lambda w: lambda: gs.segment(w.image, [box(w), *(prompt(w) for prompt in more)], **settings).region_labels


def correcting(w):
    segmenter = gs.Segmenter(w.image)
    segmenter.solve([box(w)])
    return lambda: segmenter.solve([box(w), gs.Seeds([w.near_edge], 0)]).region_labels


def saving(w):
    return lambda: gs.write_labels("saved.ome.tif", w.labels, overwrite=True)


def point(coordinates):
    return ",".join(map(str, coordinates))


def segment(*more):
    return lambda w: [
        "segment",
        "image.tif",
        "--box",
        f"{point(w.start)}:{point(w.stop)}",
        *(m(w) if callable(m) else m for m in more),
    ]


def cosegment(method):
    return (
        lambda w: lambda: gs.cosegment(w.pair(), method=method),
        lambda w: ["cosegment", "0.tif", "1.tif", "-o", "out", "--method", method],
    )


# Name -> what prepares the timed call, and what gives the command.
FEATURES = {
    "box": (solving(), segment()),
    "click": (
        lambda w: lambda: gs.segment(w.image, [gs.Seeds([w.inside])]),
        lambda w: ["segment", "image.tif", "--click", point(w.inside)],
    ),
    "correction": (correcting, segment("--background", lambda w: point(w.near_edge))),
    **{m: (solving(method=m), segment("--method", m)) for m in ("graphcut", "grabcut", "onecut", "joint", "guided")},
    "connect": (solving(lambda w: gs.Connect(w.outside)), segment("--connect", lambda w: point(w.outside))),
    "one piece": (solving(one_piece=True), segment("--one-piece")),
    "tight box": (solving(tight_box=True), segment("--tight-box")),
    "star": (solving(lambda w: gs.Star([w.inside])), None),
    "prior": (solving(lambda w: gs.Prior(w.labels)), segment("--prior", "labels.tif")),
    "template": (solving(lambda w: gs.Template(w.labels == 2)), segment("--template", "shape.tif")),
    "reading": (
        lambda w: lambda: gs.segment(w.image, [gs.Seeds([w.inside]), gs.Reading(1)]),
        lambda w: ["segment", "image.tif", "--click", point(w.inside), "--reading", "1"],
    ),
    "doubt": (lambda w: gs.segment(w.image, [box(w)]).doubt, None),
    "find more": (
        lambda w: lambda: gs.Segmenter(w.image).find_similar(gs.Outline(w.labels == 1)),
        segment("--find-more"),
    ),
    "propose": (lambda w: lambda: gs.propose(w.image), lambda w: ["propose", "image.tif", "-o", "out"]),
    "trace": (
        lambda w: lambda: gs.trace(w.image, w.ends),
        lambda w: ["trace", "image.tif", "--click", point(w.ends[0]), "--click", point(w.ends[1])],
    ),
    "propagate": (
        lambda w: partial(gs.propagate, w.frames(2), w.labels),
        lambda w: ["propagate", "frames.tif", "labels.tif"],
    ),
    **{f"cosegment {method}": cosegment(method) for method in ("auto", "d", "a", "c")},
    "read": (lambda w: lambda: np.asarray(gs.read_image("image.tif").data), None),
    "save": (saving, segment("--project", "saved.graphseg", "--table", "saved.csv")),
    "replay": (None, lambda w: ["replay", "saved.graphseg"]),
}


def write_files(w, folder):
    axes = "ZYX"[-w.image.ndim :]
    arrays = {"image": w.image, "labels": w.labels, "shape": np.uint8(w.labels == 2), **dict(enumerate(w.pair()))}
    for name, array in arrays.items():
        tifffile.imwrite(folder / f"{name}.tif", array, imagej=True, metadata={"axes": axes})
    tifffile.imwrite(folder / "frames.tif", w.frames(2), imagej=True, metadata={"axes": f"T{axes}"})
    (folder / "workload.pickle").write_bytes(pickle.dumps(w))


def time_call(name):
    w = pickle.loads(Path("workload.pickle").read_bytes())
    for _ in range(2):
        call = FEATURES[name][0](w)
        began = time.perf_counter()
        call()
        seconds = time.perf_counter() - began
        if seconds > PATIENCE / 10:
            break  # Loading the kernels no longer matters.
    print(seconds)


def measure(code, folder, is_self_timed=False, **environment):
    """A cell of the table."""
    began, environment = time.perf_counter(), os.environ | {"PYTHONPATH": str(HERE), **environment}
    try:
        command = [sys.executable, "-c", f"{code}\n{PRINT_PEAK}"]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=PATIENCE)
    except subprocess.TimeoutExpired:
        return f"over {PATIENCE} s"
    if done.stderr:
        return done.stderr.strip().splitlines()[-1]
    seconds = float(done.stdout.split()[0]) if is_self_timed else time.perf_counter() - began
    return f"{seconds:7.3f} s {int(done.stdout.split()[-1]) / 1e3:5.0f} MB"


def starting(w, folder):
    first = f"import napari_graphseg as gs, tifffile; gs.segment(tifffile.imread('image.tif'), [gs.{box(w)}])"
    print(f"{'import':18}", measure("import napari_graphseg", folder))
    print(f"{'first result':18}", measure(first, folder))
    print(f"{'  with no cache':18}", measure(first, folder, NUMBA_CACHE_DIR=str(folder / "cache")), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("features", nargs="*", default=["start", *FEATURES])
    parser.add_argument("--size", choices=SIZES, nargs="+", default=SIZES)
    parser.add_argument("--ndim", choices=(2, 3), type=int, nargs="+", default=(2, 3))
    parser.add_argument("--through", choices=("api", "command"), nargs="+", default=("api", "command"))
    options = parser.parse_args()
    for ndim, size in itertools.product(options.ndim, options.size):
        w = workload(ndim, SIZES[size])
        print(f"\n{w.image.shape}, box {tuple(np.subtract(w.stop, w.start).tolist())}: {', '.join(options.through)}")
        with tempfile.TemporaryDirectory() as scratch:
            write_files(w, folder := Path(scratch))
            if "start" in options.features and size == "usual":
                starting(w, folder)
            for name in filter(options.features.__contains__, FEATURES):
                (call, command), cells = FEATURES[name], ["", ""]
                if call and "api" in options.through:
                    cells[0] = measure(f"import features; features.time_call({name!r})", folder, is_self_timed=True)
                if command and "command" in options.through:
                    arguments = [*command(w), "--overwrite", "-q"]
                    cells[1] = measure(
                        f"import sys, napari_graphseg.cli as c; sys.argv[1:] = {arguments}; c.launch()", folder
                    )
                print(f"{name:18} {cells[0]:18}  {cells[1]}", flush=True)


if __name__ == "__main__":
    main()
