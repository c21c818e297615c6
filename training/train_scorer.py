"""Fit the default scorer of object cosegmentation, on generated composites: python training/train_scorer.py scorer.npz

It builds on the ranker's scores, so train that first.
"""

import sys

import numpy as np
from composites import group

import napari_graphseg as gs

MEMBERS = 3
# The number of axes, whether the common object is upstaged, and how many groups.
GROUPS = (2, False, 60), (3, False, 48), (2, True, 66), (3, True, 6)


def groups():
    for ndim, is_upstaged, count in GROUPS:
        for number in range(count):
            yield group(np.random.default_rng([1 + is_upstaged, ndim, number]), ndim, MEMBERS, is_upstaged)


if __name__ == "__main__":
    gs.train_scorer(groups(), channel_axis=0).save(sys.argv[1], overwrite=True)
