"""Fit the default scorer of object cosegmentation, on generated composites: python training/train_scorer.py scorer.npz

It builds on the ranker's scores, so train that first.
"""

import sys

import numpy as np
from composites import group

import napari_graphseg as gs

GROUPS, MEMBERS = {2: 130, 3: 36}, 3


def groups():
    for ndim, count in GROUPS.items():
        for number in range(count):
            yield group(np.random.default_rng([1, ndim, number]), ndim, MEMBERS)


if __name__ == "__main__":
    gs.train_scorer(groups(), channel_axis=0).save(sys.argv[1], overwrite=True)
