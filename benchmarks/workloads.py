"""Generated inputs that no constant was tuned on, each at the usual size and with ten times the voxels."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi

USUAL = {2: (512, 512), 3: (48, 128, 128)}
SIZES = {"usual": 1, "10x": 10}
CROWD_COUNTS, CROWD_PITCH = {2: (9, 9), 3: (2, 4, 4)}, {2: 28, 3: 18}  # cells along each axis; voxels between them


class Workload(NamedTuple):
    """Nine lumpy cells and a filament. The prompts are about the first cell, and `ends` are the filament's."""

    image: np.ndarray
    labels: np.ndarray
    start: tuple[int, ...]
    stop: tuple[int, ...]
    inside: tuple[int, ...]
    near_edge: tuple[int, ...]
    outside: tuple[int, ...]
    ends: tuple[tuple[int, ...], ...]

    def frames(self, count=3):
        """The cells drift by a twentieth of their size a frame."""
        step = (self.stop[-1] - self.start[-1]) // 20
        return np.stack([np.roll(self.image, time * step, -1) for time in range(count)])

    def pair(self):
        """Two crops that each hold one cell."""
        half = self.image.shape[-1] // 3
        return self.image[..., :half, :half], self.image[..., :half, half : 2 * half]


def workload(ndim, times=1):
    random, zoom = np.random.default_rng(2027), times ** (1 / ndim)
    shape = tuple(round(size * zoom) for size in USUAL[ndim])
    side, places = shape[-1], np.indices(shape, np.float32, sparse=True)
    lumps = ndi.zoom(random.normal(size=(12,) * ndim).astype(np.float32), np.divide(shape, 12), order=1)
    labels, middle = np.zeros(shape, np.uint16), [size // 2 for size in shape[:-2]]
    for label, cell in enumerate(np.ndindex(3, 3), 1):
        centre = [*middle, *((np.array(cell) * 0.29 + 0.17) * side)]
        distance = np.sqrt(sum((axis - at) ** 2 for axis, at in zip(places, centre, strict=True)))
        labels[distance < 0.11 * side * (1 + 0.08 * lumps)] = label

    def course(x):
        return side * (0.94 + 0.02 * np.sin(12 * x / side))

    off_course = (places[-2] - course(places[-1])) ** 2 + sum((places[0] - at) ** 2 for at in middle)
    clean = ndi.gaussian_filter((labels > 0) * (1 + 0.1 * lumps) + np.exp(-off_course / 4), 1)
    image = (400 + 600 * clean + random.normal(0, 70, shape)).clip(0).astype(np.uint16)
    voxels = np.argwhere(labels == 1)
    low, high, inside = voxels.min(axis=0), voxels.max(axis=0) + 1, voxels.mean(axis=0).astype(int)
    points = low - (high - low) // 10, high + (high - low) // 10, inside, [*inside[:-1], high[-1] - 4], low
    ends = tuple((*middle, round(course(x)), x) for x in (side // 10, side * 9 // 10))
    return Workload(image, labels, *(tuple(map(int, point)) for point in points), ends)


def crowd(ndim, times=1):
    """An image of many small cells, and their labels. With `times`, their number grows, and not their size."""
    random, pitch = np.random.default_rng(2027), CROWD_PITCH[ndim]
    counts = [round(count * times ** (1 / ndim)) for count in CROWD_COUNTS[ndim]]
    labels = np.zeros([count * pitch for count in counts], np.uint16)
    offsets = np.moveaxis(np.indices((pitch,) * ndim), 0, -1) - pitch / 2
    for label, cell in enumerate(np.ndindex(*counts), 1):
        shift, radii = random.uniform(-0.08, 0.08, ndim) * pitch, random.uniform(0.25, 0.38, ndim) * pitch
        is_inside = np.linalg.norm((offsets - shift) / radii, axis=-1) < 1
        labels[tuple(slice(at * pitch, (at + 1) * pitch) for at in cell)][is_inside] = label
    clean = ndi.gaussian_filter(np.float32(labels > 0), 1)
    return (400 + 600 * clean + random.normal(0, 70, labels.shape)).clip(0).astype(np.uint16), labels
