"""How time and memory grow, beyond the sizes of features.py.

"trace" follows ever longer filaments in a lazy volume of 2,000³, "box" solves ever larger balls, and "accept" adds
100 objects to ever fuller projects. Each figure is from a process of its own.

    python benchmarks/scaling.py [trace] [box] [accept]
"""

import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import napari_graphseg as gs
from napari_graphseg.io.project import Candidate, Certificate, Cut, Mask

PITCH, SIDE, TIMED = 24, 16, 100  # pixels between the accepted squares and along each; acceptances


class Generated:
    """A noisy volume that is computed when it is read, and is bright wherever `is_object(z, y, x)`."""

    dtype = np.dtype(np.uint8)

    def __init__(self, size, is_object):
        self.shape, self._is_object = (size,) * 3, is_object
        self._noise = np.random.default_rng(0).integers(0, 90, (61, 67, 71), np.uint8)

    def __getitem__(self, key):
        axes = np.ogrid[key]
        noise = self._noise[tuple(axis % size for axis, size in zip(axes, self._noise.shape, strict=True))]
        return noise + np.uint8(90) * self._is_object(*(axis.astype(np.float32) for axis in axes))


def trace(steps):
    volume = Generated(2000, lambda z, y, x: (z - y) ** 2 + (y - x) ** 2 + (x - z) ** 2 <= 20)
    return f"length {gs.trace(volume, [(100,) * 3, (100 + steps,) * 3]).length:.0f}"


def box(size):
    middle = size / 2 + 20
    volume = Generated(size + 40, lambda *axes: sum((axis - middle) ** 2 for axis in axes) <= (0.45 * size) ** 2)
    result = gs.segment(volume, [gs.Box((20,) * 3, (20 + size,) * 3)])
    share = np.count_nonzero(result.region_labels) / (4 / 3 * np.pi * (0.45 * size) ** 3)
    return f"{share:.3f} of the ball, {result.verdict}"


def accept_squares(project, count):
    """On a grid, each with a prompt and a certificate as a solver would leave them."""
    for _ in range(count):
        y, x = (PITCH * index for index in divmod(project.next_id - 1, project.image.shape[1] // PITCH))
        mask = Mask.of_crop(np.s_[y : y + SIDE, x : x + SIDE], np.ones((SIDE, SIDE)))
        prompts, certificate = (gs.Box((y, x), (y + SIDE, x + SIDE)),), Certificate(0, 0, 0, "", "", "")
        project.accept([Candidate((Cut(project.image.scene, prompts, {"method": "graphcut"}, 1, mask, certificate),))])


def accept(objects):
    side = PITCH * (int((objects + TIMED) ** 0.5) + 1)
    image = np.random.default_rng(0).integers(255, size=(side, side), dtype=np.uint8)
    with (
        tempfile.TemporaryDirectory() as folder,
        gs.Project.create(Path(folder, "squares.graphseg"), image, autosave=True) as project,
    ):
        with project.transaction():
            accept_squares(project, objects)
        began = time.process_time()
        accept_squares(project, TIMED)
        return f"{1000 * (time.process_time() - began) / TIMED:.1f} ms of CPU for each further object"


SIZES = {trace: (100, 400, 1600), box: (128, 256, 384, 512), accept: (1000, 5000, 20_000)}


def measure(job, size):
    job(40)  # Loads the kernels.
    began = time.perf_counter()
    outcome = job(size)
    seconds, peak = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return f"{job.__name__:6} {size:5} {seconds:7.2f} s {peak:6.2f} GB   {outcome}"


def main():
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for job, sizes in SIZES.items():
            if job.__name__ in sys.argv[1:] or not sys.argv[1:]:
                for size in sizes:
                    print(pool.submit(measure, job, size).result(), flush=True)


if __name__ == "__main__":
    main()
