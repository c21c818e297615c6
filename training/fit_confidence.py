"""Fit the weights behind a trace's expected Dice, by tracing generated scenes whose truth is known."""

import numpy as np
from filament_scenes import generate, photograph
from scipy import ndimage as ndi
from scipy.spatial import KDTree
from skimage.graph import MCP_Geometric
from skimage.morphology import skeletonize

import napari_graphseg as gs
from napari_graphseg.tracing.features import CENTRE, MASK

SHAPE = {2: (144, 144), 3: (18, 72, 72)}
LENGTHS = 30, 200  # voxels between the clicks
TRACES_A_SCENE = 4
LOUDER = 1, 2.5  # than the noise that the network was trained in, since real images are unfamiliar to it


def true_routes(rng, skeleton):
    """Paths along the true centrelines."""
    points, search = np.argwhere(skeleton), MCP_Geometric(np.where(skeleton, 1, np.inf))
    for start in rng.permutation(points)[:TRACES_A_SCENE]:
        lengths = search.find_costs([start])[0][skeleton]
        if len(ends := points[(lengths > LENGTHS[0]) & (lengths < LENGTHS[1])]):
            yield np.array(search.traceback(rng.choice(ends)))


def outlined(rng, mask):
    """People draw the same filament a little wider, narrower or to one side."""
    shift = np.append(0, rng.normal(0, 0.5, 2))[-mask.ndim :]
    return ndi.shift(mask, shift, order=1, mode="nearest") > rng.uniform(0.15, 0.9)


def examples(rng, ndim):
    """Endless traces, each with its Dice and whether it stayed on filaments."""
    while True:
        scene = generate(rng, ndim, SHAPE[ndim])
        centre, mask = scene.truth[0, [CENTRE, MASK]].astype(float)
        skeleton = skeletonize(centre > 0.6)
        for route in true_routes(rng, skeleton):
            image = photograph(rng, scene.light, scene.loudest * rng.uniform(*LOUDER), scene.backdrop)
            trace = gs.trace(image, route[[0, -1]], scene.spacing)
            filaments = np.argwhere(outlined(rng, mask) | skeleton)
            # A voxel is wanted if the centreline nearest to it is the route's.
            wanted = filaments[KDTree(route).query(filaments)[0] <= KDTree(np.argwhere(skeleton)).query(filaments)[0]]
            dice = 2 * trace.mask[tuple(wanted.T)].sum() / (len(wanted) + len(trace.voxels))
            yield trace, dice, np.mean(KDTree(filaments).query(trace.path)[0] <= 2) >= 0.95
