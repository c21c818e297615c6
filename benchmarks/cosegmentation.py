"""The cosegmentation methods on generated pairs of 150 pixels: one object pasted on two backgrounds.

"Energy over bound" is that of table 5.1 in Vicente (2011). Objects and backgrounds are crops of scikit-image's samples.
"""

import time

import numpy as np
from scipy import ndimage as ndi
from skimage import data, transform

import napari_graphseg as gs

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


def main():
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
    main()
