"""Train the network that finds all objects of a kind, and write its weights as plain arrays.

The same command goes on from its last checkpoint.
"""

import functools
import time

import numpy as np
import torch
from crowds import Crowd, crowd
from real import read_sets
from scipy import ndimage as ndi
from shapes import log_uniform
from skimage.measure import label
from torch.nn import functional
from trainer import Trainer, layout, option_parser
from unet import UNet, fold, load

from napari_graphseg.grid import corners, region_around
from napari_graphseg.instances import features

LEVELS = {2: [(32, 1, 1), (48, 2, 2), (64, 2, 2), (80, 3, 0)], 3: [(24, 1, 1), (40, 1, 2), (56, 3, 0)]}
# Sides in cells, each with its batch. Trained on small windows alone, the network leans on their padding.
WINDOWS = {2: ((64, 12), (128, 4), (208, 2)), 3: ((32, 4), (48, 2), (64, 1))}
GRID_SIDES = {2: (76, 240), 3: (26, 80)}  # the least and the most, of a scene
LIVE_SCENES = {2: 1000, 3: 300}
STEPS_A_SCENE = {2: 1.2, 3: 4}  # a scene costs more to make than to learn from, so it is shown several times
REAL_SHARE, PLAIN_SHARE = 0.2, 0.3  # of the scenes; and of the showings of plain objects, those with no example
FEWEST_OBJECTS = 20  # a real image with fewer is not a crowd
MUON_RATE, ADAM_RATE = 0.01, 0.002
WARM_UP, COOLING_SHARE, CHECKPOINT_STEPS = 100, 0.75, 500


def crowded_sets(folder, ndim):
    sets = read_sets(folder, ndim) if folder else []
    return [objects for objects in sets if len(objects) >= FEWEST_OBJECTS * len({id(own[0]) for own in objects})]


def real_crowd(rng, sets) -> Crowd:
    """The surroundings of an object of a random set."""
    objects = sets[rng.choice(len(sets), p=(odds := np.array([len(s) for s in sets]) ** 0.2) / odds.sum())]
    image, labels, spacing, number, bounds = objects[rng.integers(len(objects))]
    centre = np.mean(corners(bounds), axis=0)
    reach = max(7 * features.radius_of(labels[bounds] == number, spacing), 50)
    region = region_around(centre, centre, reach, labels.shape)
    image, is_stained = np.float32(image[:, *region]), len(image) > 1
    if is_stained and rng.random() < 0.4:  # one channel, perhaps as fluorescence
        image = image[rng.integers(len(image))][None] * rng.choice([-1, 1])
    image += image.std() * log_uniform(rng, 0.01, 0.3) * rng.standard_normal(image.shape, np.float32)
    return Crowd(image, label(labels[region]), spacing, is_stained)


def pick_examples(rng, labels):
    """A few labels, as a person would pick them: seldom the crumbs."""
    sizes = np.bincount(labels.ravel())[1:]
    odds = np.minimum(sizes / np.quantile(sizes[sizes > 0], 0.7), 1) ** 2
    count = min(rng.choice([1, 2, 3, 5, 5, 8]), np.count_nonzero(odds))
    return 1 + rng.choice(len(sizes), count, replace=False, p=odds / odds.sum())


def prepare(rng, scene: Crowd):
    """A scene as the network sees it after a few examples: its input, targets and weights, and whether it is plain."""
    examples, regions = pick_examples(rng, scene.labels), ndi.find_objects(scene.labels)
    radius = np.median([features.radius_of(scene.labels[regions[n - 1]] == n, scene.spacing) for n in examples])
    zoom = features.zoom_for(radius * np.exp(rng.normal(0, 0.22)), scene.spacing)
    grid = np.clip(features.grid_for(scene.labels.shape, zoom), *GRID_SIDES[len(zoom)]).tolist()
    image = scene.image - scene.image.min()
    image = (image / (image.max() + 1e-9)) ** float(np.exp(rng.normal(0, 0.25)))
    contrast = features.Contrast.fit(image)
    # A scene is a small part of an image, whose contrast other parts may set.
    unit = contrast.unit * np.exp(rng.normal(0.1, 0.25))
    contrast = contrast._replace(median=contrast.median + rng.normal(0, 0.03) * unit, unit=unit)
    picture, labels = features.describe(contrast.components(image, grid)), features.labels_on(scene.labels, grid)
    shown = labels * np.isin(labels, examples)
    appearance = features.appearance_of([(picture, shown)]) if shown.any() else None
    usual = (1.6 * features.RADIUS[len(grid)]) ** len(grid)
    weights = (usual / np.bincount(labels.ravel()).clip(1)).clip(0.3, 8) ** 0.5
    weights[0] = 0.7
    planes = np.concatenate([features.inputs(picture, appearance), features.targets(labels), weights[labels][None]])
    return planes.astype(np.float16), scene.is_plain


def show(rng, side, planes, is_plain):
    """A window of a prepared scene, mirrored and turned."""
    ndim = planes.ndim - 1
    planes = np.pad(planes, [(0, 0), *((0, max(side - size, 0)) for size in planes.shape[1:])], "reflect")
    window = planes[:, *(slice(start, start + side) for start in rng.integers(np.subtract(planes.shape[1:], side - 1)))]
    window = np.flip(window, [axis for axis in range(-ndim, 0) if rng.random() < 0.5])
    window = torch.from_numpy(window.swapaxes(-1 - rng.integers(2), -1).copy()).float()
    window[2:4] *= torch.from_numpy(rng.choice(np.float32([-1, 1]), (2, *[1] * ndim)))
    if is_plain and rng.random() < PLAIN_SHARE:
        window[4 : features.FEATURES] = 0
    return window


def train(options):
    ndim, rng = options.ndim, np.random.default_rng(options.seed)
    torch.manual_seed(options.seed)
    sets = crowded_sets(options.real, ndim)

    @functools.lru_cache(2 * LIVE_SCENES[ndim])
    def scene(number):
        rng = np.random.default_rng([options.seed, number])
        return prepare(rng, real_crowd(rng, sets) if sets and rng.random() < REAL_SHARE else crowd(rng, ndim))

    network = fold(UNet(ndim, features.FEATURES, 3, LEVELS[ndim])).to(memory_format=layout(ndim))
    if options.start:
        load(network, options.start)
    trainer = Trainer(network, MUON_RATE, ADAM_RATE, options.output)
    (rng, done), history = trainer.resume(rng, 0), []
    for step in range(done + 1, options.steps + 1):
        newest = 100 + int(step / STEPS_A_SCENE[ndim])
        side, count = WINDOWS[ndim][step % len(WINDOWS[ndim])]
        numbers = rng.integers(max(newest - LIVE_SCENES[ndim], 0), newest, count)
        batch = torch.stack([show(rng, side, *scene(int(number))) for number in numbers])
        x, truth, weights = batch.split([features.FEATURES, 3, 1], dim=1)
        with torch.autocast("cpu", torch.bfloat16):
            logits = network(x.contiguous(memory_format=layout(ndim)))
        entropy = functional.binary_cross_entropy_with_logits(logits.float().contiguous(), truth, reduction="none")
        losses = (entropy * weights).transpose(0, 1).flatten(1).mean(1)
        share = min(step / WARM_UP, 1, (1 - step / options.steps) / COOLING_SHARE)
        trainer.descend(losses @ torch.tensor([1.0, 2.0, 2.0]), step, options.rate * share)
        history.append(losses.tolist())
        if step % CHECKPOINT_STEPS == 0 or step == options.steps:
            means = np.mean(history[-CHECKPOINT_STEPS:], axis=0).round(4)
            print(f"step {step}, {time.process_time():.0f} s, losses of object, edge and depth {means}", flush=True)
            trainer.save(rng, step)


if __name__ == "__main__":
    train(option_parser(__doc__).parse_args())
