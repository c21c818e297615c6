"""Fit the weights behind a trace's expected Dice, by tracing generated scenes whose truth is known."""

import itertools

import numpy as np
from filament_scenes import generate, photograph
from scipy import ndimage as ndi
from scipy.optimize import minimize
from scipy.spatial import KDTree
from skimage.graph import MCP_Geometric
from skimage.morphology import skeletonize

import napari_graphseg as gs
from napari_graphseg.tracing.confidence import cues
from napari_graphseg.tracing.features import CENTRE, MASK

SHAPE = {2: (144, 144), 3: (18, 72, 72)}
LENGTHS = 30, 200  # voxels between the clicks
TRACES, TRACES_A_SCENE = {2: 900, 3: 100}, 4
STRAYED = 0.25  # the share of its Dice that a trace counts for if it leaves the true route, which its user must mend
LOUDER = 0.3, 1.8  # than the noise that the network was trained in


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
    """Endless traces, each with its Dice and whether it kept to the true route."""
    while True:
        scene = generate(rng, ndim, SHAPE[ndim])
        centre, mask = scene.truth[0, [CENTRE, MASK]].astype(float)
        # People draw filaments that touch as one.
        skeleton = skeletonize((centre > 0.6) | (mask > 0.5))
        for route in true_routes(rng, skeleton):
            image = photograph(rng, scene.light, scene.loudest * rng.uniform(*LOUDER), scene.backdrop)
            trace = gs.trace(image, route[[0, -1]], scene.spacing)
            filaments = np.argwhere(outlined(rng, mask) | skeleton)
            # A voxel is wanted if the centreline nearest to it is the route's.
            wanted = filaments[KDTree(route).query(filaments)[0] <= KDTree(np.argwhere(skeleton)).query(filaments)[0]]
            dice = 2 * trace.mask[tuple(wanted.T)].sum() / (len(wanted) + len(trace.voxels))
            yield trace, dice, np.mean(KDTree(route).query(trace.path)[0] <= 2 + 0.3 * trace.radii) >= 0.9


def fit(inputs, targets):
    """Logistic regression on targets from 0 to 1, with a slight ridge."""

    def loss(weights):
        logits = inputs @ weights
        return np.sum(np.logaddexp(0, logits) - targets * logits) + 0.1 * weights @ weights

    return minimize(loss, np.zeros(inputs.shape[1])).x


def measure():
    """The cues, the Dice and whether it kept to the route, for each of many traces."""
    rows = [
        (cues(trace.evidence, trace.path), dice, has_kept)
        for ndim, count in TRACES.items()
        for trace, dice, has_kept in itertools.islice(examples(np.random.default_rng(ndim), ndim), count)
    ]
    return map(np.array, zip(*rows, strict=True))


if __name__ == "__main__":
    inputs, dice, has_kept = measure()
    weights = fit(inputs, dice * np.where(has_kept, 1, STRAYED))
    print("WEIGHTS =", tuple(weights.round(2).tolist()))
