"""Cosegmentation on generated images: python benchmarks/cosegmentation.py [groups | pairs]

groups: the default method beside each image's best proposal alone, on groups of four from training/composites.py,
with seeds that neither trained nor tuned it. With distractors, most images have a larger object nearer the middle.

pairs: all methods on pairs of 150 pixels, one object pasted on two backgrounds, which are crops of scikit-image's
samples. "Energy over bound" is that of table 5.1 in Vicente (2011).
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
from scipy import ndimage as ndi
from skimage import data, transform

import napari_graphseg as gs

sys.path.append(str(Path(__file__).parents[1] / "training"))
import composites

# The number of axes, whether there are distractors, and how many groups.
GROUPS = {"2D": (2, False, 24), "2D, distractors": (2, True, 24), "3D": (3, False, 24), "3D, distractors": (3, True, 8)}
MEMBERS = 4
SHAPE, PAIRS = (112, 150), 20
PHOTOGRAPHS = [data.astronaut(), data.coffee(), data.cat(), data.rocket(), data.immunohistochemistry()]
PHOTOGRAPHS.append(data.stereo_motorcycle()[0])


def crop(random, photograph):
    size = (random.uniform(0.4, 1) * min(np.divide(photograph.shape[:2], SHAPE)) * np.array(SHAPE)).astype(int)
    top, left = random.integers(photograph.shape[:2] - size + 1)
    return transform.resize(photograph[top : top + size[0], left : left + size[1]], SHAPE, preserve_range=True)


def composite_pair(random):
    texture, *backgrounds = (crop(random, PHOTOGRAPHS[i]) for i in random.permutation(len(PHOTOGRAPHS))[:3])
    radius = np.hypot(*np.meshgrid(*(np.linspace(-1, 1, size) for size in SHAPE), indexing="ij"))
    wobble = ndi.gaussian_filter(random.normal(size=SHAPE), 9)
    shape = radius * (1 + 0.2 * wobble / wobble.std()) < random.uniform(0.4, 0.6)
    images, masks = [], []
    for background in backgrounds:
        shift = random.integers(-12, 13, 2)
        masks.append(np.roll(shape, shift, (0, 1)))
        images.append(np.where(masks[-1][..., None], np.roll(texture, shift, (0, 1)), background).astype(np.uint8))
    return images, masks


def dice(found, wanted):
    return 2 * np.count_nonzero(found & wanted) / (np.count_nonzero(found) + np.count_nonzero(wanted))


def measure_groups():
    print("groups            Dice  ± its error  alone  CPU seconds an image")
    for name, (ndim, has_distractors, count) in GROUPS.items():
        rows = []
        for number in range(count):
            random = np.random.default_rng([100 + has_distractors, ndim, number])
            images, masks = zip(*composites.group(random, ndim, MEMBERS, has_distractors), strict=True)
            began = time.process_time()
            together = gs.cosegment(images, channel_axis=0)
            seconds = (time.process_time() - began) / MEMBERS
            alone = [gs.propose(image, channel_axis=0, count=1)[0] for image in images]
            scores = [np.mean([dice(r.mask, m) for r, m in zip(own, masks, strict=True)]) for own in (together, alone)]
            rows.append((*scores, seconds))
        (joint, single, seconds), error = np.mean(rows, axis=0), np.std(rows, axis=0, ddof=1)[0] / np.sqrt(count)
        print(f"{name:16} {joint:5.3f} {error:12.3f} {single:6.3f} {seconds:21.2f}", flush=True)


def measure_pairs():
    random = np.random.default_rng(0)
    pairs = [composite_pair(random) for _ in range(PAIRS)]
    print("method   energy over bound  optimal  error  seconds a pair")
    for method in ("a", "b", "c", "d", "auto"):
        rows = []
        for images, masks in pairs:
            began = time.perf_counter()
            first, _ = results = gs.cosegment(images, -1, method)
            error = np.mean([result.mask != mask for result, mask in zip(results, masks, strict=True)])
            ratio = 1 if first.is_optimal else first.energy / first.lower_bound
            rows.append((ratio, first.is_optimal, error, time.perf_counter() - began))
        ratio, optimal, error, _ = np.mean(rows, axis=0)
        print(f"{method:8} {ratio:17.2%} {optimal:8.0%} {error:6.1%} {np.median(rows, axis=0)[3]:15.2f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("only", nargs="?", choices=["groups", "pairs"])
    only = parser.parse_args().only
    if only != "pairs":
        measure_groups()
    if only != "groups":
        measure_pairs()
