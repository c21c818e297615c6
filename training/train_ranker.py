"""Fit the forest that ranks proposals, on generated images: python training/train_ranker.py ranker.npz"""

import sys

import numpy as np
from composites import prompted_image

from napari_graphseg import Box, Monitor, Settings
from napari_graphseg.grid import corners, whole_region
from napari_graphseg.solvers.job import Job, Memo
from napari_graphseg.solvers.proposals.forest import fit_forest
from napari_graphseg.solvers.proposals.pool import Pool
from napari_graphseg.terms.marks import Marks
from napari_graphseg.terms.volume import Volume

IMAGES = {2: 720, 3: 240}
CUES = "box", "click", "nothing"


def example(ndim, number):
    """The features of an image's proposals, and their overlaps with its object."""
    image, truth, prompts = prompted_image(np.random.default_rng([ndim, number]), ndim, CUES[number % len(CUES)])
    whole = whole_region(truth.shape)
    marks = Marks(prompts or [Box(*corners(whole))], truth.shape)
    pool = Pool(Job(Volume(image, None, 0), marks, Settings(), Monitor(), Memo()), bool(prompts))
    return pool.features, pool.overlaps_with(truth, whole)


def fit(examples):
    # Squared, so that a fair chance of being right beats the certainty of being half right.
    features, overlaps = map(np.concatenate, zip(*examples, strict=True))
    return fit_forest(features, overlaps**2, Monitor())


if __name__ == "__main__":
    examples = [example(ndim, number) for ndim, count in IMAGES.items() for number in range(count)]
    np.savez_compressed(sys.argv[1], **fit(examples).arrays())
