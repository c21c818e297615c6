"""A small time-lapse with a known lineage: cell 1 divides into 4 and 5, cell 3 leaves, and cell 6 enters."""

import numpy as np
from scenes import ball

from napari_graphseg.io.image import Image
from napari_graphseg.io.project import Project

SHAPE, FRAMES = (72, 140), 6
PARENTS = {4: 1, 5: 1}
WHOLE = tuple(slice(0, side) for side in SHAPE)


def centres(time):
    cells = {2: (20, 80 + 3 * time)}
    cells |= {1: (30, 30 + time)} if time < 3 else {4: (24 - time, 33), 5: (36 + time, 33)}
    cells |= {3: (52, 80)} if time < 4 else {}
    return cells | ({6: (54, 126)} if time > 1 else {})


TRUTH = np.array(
    [sum(id * ball(SHAPE, at, 6 if id in PARENTS else 8) for id, at in centres(time).items()) for time in range(FRAMES)]
)
MOVIE = np.random.default_rng(0).normal(60 + 120 * (TRUTH != 0), 8).astype(np.float32)


def painted(labels=TRUTH, parents=PARENTS, **geometry):
    """A project in memory with these labels and divisions, and nothing to undo."""
    project = Project.create(None, Image(MOVIE, "TYX", **geometry))
    for time, own in enumerate(labels):
        project.paint((time,), WHOLE, own)
    for daughter, mother in parents.items():
        project.set_mother(daughter, mother)
    project.begin_lineage()
    project.history.forget()
    return project


def relabelled(ids, first=0):
    """The truth with other ids from a frame on."""
    labels = TRUTH.copy()
    for old, new in ids.items():
        labels[first:][TRUTH[first:] == old] = new
    return labels


def found(project, cell, time):
    """The id at the middle of a true cell."""
    return int(project.labels((time,))[centres(time)[cell]])
