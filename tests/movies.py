"""Generated movies of cells that move, divide, enter and leave, with their true lineage."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi


class Movie(NamedTuple):
    frames: np.ndarray
    labels: np.ndarray
    parents: dict


def dividing_cells(
    seed, shape=(128, 128), length=12, count=8, radius=8.0, speed=0.3, persistence=0.5, drift=0.0, cycle=25, look="glow"
):
    """`speed` and `drift` are in radii a frame. The look is "glow", as of stained nuclei, or "phase"."""
    rng, ndim = np.random.default_rng(seed), len(shape)
    places = rng.uniform(-radius, np.add(shape, radius), (count, ndim))
    velocities, ages = rng.normal(0, speed * radius, (count, ndim)), rng.integers(2, cycle - 1, count)
    gains, axes, ids = rng.uniform(0.4, 1, count), rng.normal(0, 1, (count, ndim)), np.arange(1, count + 1)
    grid, parents, frames, labels = np.moveaxis(np.indices(shape), 0, -1), {}, [], []
    for _ in range(length):
        axes /= np.linalg.norm(axes, axis=1, keepdims=True)
        for mother in np.flatnonzero(ages >= cycle):
            places, velocities, ages, gains, axes = (
                np.concatenate([a, a[[mother]]]) for a in (places, velocities, ages, gains, axes)
            )
            first = ids.max() + 1
            parents[first] = parents[first + 1] = ids[mother]
            ids = np.append(ids, first + 1)
            ids[mother], ages[[mother, -1]] = first, 0
            places[[mother, -1]] += np.outer([1, -1], axes[mother]) * radius * rng.uniform(0.8, 1.6)
        is_mitotic = (ages == 0) | (ages == cycle - 1)
        radii = radius * (0.65 + 0.6 * ages / cycle) ** (1 / ndim) * np.where(is_mitotic, 0.8, 1)
        for _ in range(10):
            apart = places[:, None] - places
            distances = np.linalg.norm(apart, axis=2) + 1e-9
            places += (
                apart * (0.4 * (1.05 * (radii[:, None] + radii) - distances).clip(0) / distances)[..., None]
            ).sum(1)
        depth, numbers = np.ones(shape), np.zeros(shape, int)
        for number, (place, axis, own) in enumerate(zip(places, axes, radii, strict=True), 1):
            near = tuple(slice(max(int(x - 2 * own), 0), max(int(x + 2 * own), 0)) for x in place)
            offsets = (grid[near] - place) / own
            reach = 1.2 * np.square(offsets).sum(axis=-1) - 0.4 * (offsets @ axis) ** 2
            numbers[near][reach < depth[near]] = number
            depth[near] = np.minimum(depth[near], reach)
        light = np.append(0, gains * np.where(is_mitotic, 1.7, 1))[numbers]
        if look == "glow":
            image = light * (1 - 0.5 * depth**2)
        else:
            body = ndi.gaussian_filter(1.0 * (numbers > 0), radius / 4)
            image = (
                0.6 * body
                - light * 0.5 * (1 - depth**3) * np.append(0, np.where(is_mitotic, -0.3, 1.3))[numbers]
                - 0.3 * (numbers > 0)
            )
        frames.append(ndi.gaussian_filter(image, 0.8) + rng.normal(0, 0.04, shape))
        labels.append(np.append(0, ids)[numbers])
        noise = rng.normal(0, speed * radius, places.shape)
        velocities = persistence * velocities + np.sqrt(1 - persistence**2) * noise
        places += velocities + rng.normal(0, drift * radius, ndim)
        ages, axes = ages + 1, axes + rng.normal(0, 0.15, axes.shape)
    seen = set(np.unique(labels).tolist())
    parents = {int(cell): int(mother) for cell, mother in parents.items() if {cell, mother} <= seen}
    return Movie(np.array(frames, np.float32), np.array(labels, np.int32), parents)
