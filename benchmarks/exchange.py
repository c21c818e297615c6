"""The CPU time, memory and file size of each export, and the CPU time of importing it again.

The cases are five organs in a CT of 512 by 512 by 600 voxels, and 3,000 nuclei in a lazy slide of 30,000² pixels with
five levels. Each export runs in a new process, so its time includes loading the format's library. The memory is the
peak of that process. Name suffixes on the command line to run only those.
"""

import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from napari_graphseg import InputError, Project
from napari_graphseg.io.image import Image

SUFFIXES = (
    ".seg.nrrd",
    ".nii.gz",
    ".nrrd",
    ".ome.tif",
    ".ome.zarr",
    ".zip",
    ".geojson",
    ".png",
    ".stl",
    ".ply",
    ".obj",
)
# The centre and the radii, in voxels.
ORGANS = {
    "liver": ((380, 240, 170), (80, 90, 100)),
    "spleen": ((390, 310, 380), (45, 45, 40)),
    "left kidney": ((270, 330, 350), (50, 35, 35)),
    "right kidney": ((240, 330, 170), (50, 35, 35)),
    "aorta": ((330, 350, 280), (200, 14, 14)),
}


def zeros(shape):
    return np.broadcast_to(np.uint8(0), shape)


def image_of(case):
    if case == "CT":
        return Image(zeros((600, 512, 512)), "ZYX", {"Z": 1.0, "Y": 0.8, "X": 0.8}, "mm", is_medical=True)
    slide = Image(zeros((30_000, 30_000)), "YX", {"Y": 0.25, "X": 0.25}, "µm")
    return replace(slide, coarser=tuple(slide.level_of(zeros((30_000 >> n,) * 2)) for n in range(1, 5)))


def annotate(case, path):
    places = np.random.default_rng(0).integers(20, 29_980, (3000, 2))
    objects = ORGANS.items() if case == "CT" else [("nucleus", (place, (12, 15))) for place in places]
    with Project.create(path, image_of(case)) as project, project.transaction("annotate"):
        for id, (name, (centre, radii)) in enumerate(objects, 1):
            region = tuple(slice(at - radius, at + radius) for at, radius in zip(centre, radii, strict=True))
            inside = sum(((x - at) / r) ** 2 for x, at, r in zip(np.ogrid[region], centre, radii, strict=True)) < 1
            project.paint((), region, inside * np.uint16(id), where=inside, label_class=project.add_class(name).value)


def timed(work):
    start = time.process_time()
    try:
        work()
    except InputError:
        return f"refused in {time.process_time() - start:.1f} s"
    return f"{time.process_time() - start:.1f} s"


def measure(case, source, path):
    with Project(source) as project, Project.create(None, image_of(case)) as other:
        project.attach(image_of(case))
        export = timed(lambda: project.export_labels(path))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
        if not path.exists():
            return f"{export} | | |"
        size = sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file()) / 2**20
        return f"{export} | {peak:.0f} MB | {size:.1f} MB | {timed(lambda: other.import_labels(path))}"


def main():
    print("| Case | Format | Export | Peak memory | File | Import |\n|---|---|---|---|---|---|")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool,
    ):
        for case in ("CT", "slide"):
            pool.submit(annotate, case, source := Path(folder, f"{case}.graphseg")).result()
            for suffix in sys.argv[1:] or SUFFIXES:
                cells = pool.submit(measure, case, source, Path(folder, case + suffix)).result()
                print(f"| {case} | `{suffix}` | {cells} |", flush=True)


if __name__ == "__main__":
    main()
