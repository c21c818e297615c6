"""Small synthetic images with their true labels and prompts. The same on every call."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from .grid import Array, bounding_region, corners
from .prompts import Box, Seeds


@dataclass(frozen=True, eq=False)
class Sample:
    """`spacing` is in micrometres. `prompts` holds, for each object of `truth` in turn, what finds it."""

    name: str
    image: Array
    spacing: tuple[float, ...]
    truth: Array
    prompts: tuple[tuple[Box | Seeds, ...], ...]


def touching_nuclei() -> Sample:
    """Seven mottled nuclei, some pressed together, in a volume whose slices are three pixels apart."""
    shape, spacing = (24, 128, 128), (1.2, 0.4, 0.4)
    centres = [(14, 13, 13), (14, 15, 24), (13, 25, 17), (15, 38, 37), (14, 39, 26.5), (10, 13, 40), (19, 26, 41)]
    random = np.random.default_rng(0)
    places = np.moveaxis(np.indices(shape), 0, -1) * spacing
    radii = random.uniform(5.2, 6.6, (len(centres), 3))
    reach = np.linalg.norm((places[..., None, :] - centres) / radii, axis=-1)
    nearest, second = np.moveaxis(np.sort(reach)[..., :2], -1, 0)
    truth = np.where(nearest < 1, reach.argmin(axis=-1) + 1, 0).astype(np.uint8)
    brightness = np.append(0, random.uniform(110, 200, len(centres)))[truth]
    seam = np.where(second < 1.1, np.clip(0.45 + 4 * (second - nearest), 0, 1), 1)
    mottle = ndimage.gaussian_filter(random.normal(size=shape), (0.7, 2, 2))
    image = _photograph(brightness * seam * (1 + 0.12 * mottle / mottle.std()), (0.5, 1, 1), random)
    boxes = [corners(bounding_region(truth == label)) for label in range(1, len(centres) + 1)]
    prompts = tuple((Box(start - (1, 2, 2), stop + np.array((1, 2, 2))),) for start, stop in boxes)
    return Sample("touching nuclei", image, spacing, truth, prompts)


def branching_neurite() -> Sample:
    """A bright cell body and a faint neurite that forks twice, fading on the way."""
    shape, soma = (256, 256), (205, 45)
    forks, tips = [(150, 110), (95, 150)], [(175, 235), (20, 140), (60, 235)]
    branches = [(soma, forks[0]), (forks[0], forks[1]), (forks[0], tips[0]), (forks[1], tips[1]), (forks[1], tips[2])]
    random = np.random.default_rng(1)
    off_centre = np.ones(shape, bool)
    along = np.linspace(0, 1, 400)[:, None]
    for start, end in branches:
        bends = np.sin(np.pi * along * [1, 2, 3]) @ random.normal(0, 3.5, (3, 2))
        off_centre[tuple(np.rint(start + along * np.subtract(end, start) + bends).astype(int).T)] = False
    from_soma = np.linalg.norm(np.moveaxis(np.indices(shape), 0, -1) - soma, axis=-1)
    truth = ((ndimage.distance_transform_edt(off_centre) < 1.8) | (from_soma < 15)).astype(np.uint8)
    image = _photograph(truth * (18 + 110 * np.exp(-from_soma / 40)), (1, 1), random)
    return Sample("branching neurite", image, (0.3, 0.3), truth, ((Seeds([soma, *forks, *tips]),),))


def moving_cells() -> Sample:
    """Sixteen frames of five cells that drift, turn and fade, one out of the picture. Prompts are for the first."""
    frames, shape = 16, (192, 256)
    starts = np.array([(45, 50), (60, 135), (140, 60), (130, 150), (95, 215)])
    speeds = np.array([(1.5, 1.8), (-1.0, 2.2), (0.6, 2.4), (1.8, 1.2), (0.5, 4.6)])
    random = np.random.default_rng(2)
    radii, angles = random.uniform((17, 12), (22, 15), (len(starts), 2)), random.uniform(0, np.pi, len(starts))
    brightness = np.append(0, random.uniform(90, 170, len(starts)))
    places, truth = np.moveaxis(np.indices(shape), 0, -1), np.zeros((frames, *shape), np.uint8)
    for frame, cell in np.ndindex(frames, len(starts)):
        angle = angles[cell] + 0.06 * frame * (-1) ** cell
        axes = np.array([(np.cos(angle), -np.sin(angle)), (np.sin(angle), np.cos(angle))])
        offsets = (places - starts[cell] - frame * speeds[cell] - random.normal(0, 0.7, 2)) @ axes
        truth[frame][np.linalg.norm(offsets / radii[cell], axis=-1) < 1] = cell + 1
    mottle = ndimage.gaussian_filter(random.normal(size=truth.shape), (1, 2, 2))
    fading = np.linspace(1, 0.7, frames)[:, None, None]
    image = _photograph(brightness[truth] * fading * (1 + 0.12 * mottle / mottle.std()), (0, 1, 1), random)
    boxes = [corners(bounding_region(truth[0] == label)) for label in range(1, len(starts) + 1)]
    return Sample("moving cells", image, (0.5, 0.5), truth, tuple((Box(start - 4, stop + 4),) for start, stop in boxes))


def _photograph(light: Array, blur: tuple[float, ...], random: np.random.Generator) -> Array:
    """What a microscope makes of `light`: blur, a glow, shot noise and the camera's offset."""
    image: Array = (random.poisson(ndimage.gaussian_filter(light, blur) + 20) + 100).astype(np.uint16)
    return image
