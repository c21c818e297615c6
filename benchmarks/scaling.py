"""How time and memory grow: traces with their length in a lazy volume of 2,000³, and boxes with their size."""

import resource
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import napari_graphseg as gs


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


def measure(job, size):
    job(40)  # Loads the kernels.
    began = time.perf_counter()
    outcome = job(size)
    seconds, peak = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return f"{job.__name__:6} {size:5} {seconds:7.2f} s {peak:6.2f} GB   {outcome}"


def main():
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for job, sizes in ((trace, (100, 400, 1600)), (box, (128, 256, 384, 512))):
            for size in sizes:
                print(pool.submit(measure, job, size).result(), flush=True)


if __name__ == "__main__":
    main()
