"""The centroid of every object in every frame, kept up to date at the cost of what changes."""

from collections import defaultdict

import numpy as np

from ....grid import Array
from ....monitor import Monitor
from ...tracks.lineage import sums_by_id
from ..reader import ProjectReader
from ..storage.change import Place


class Centres:
    """A block of labels is measured again only if it differs from when it was last measured."""

    def __init__(self) -> None:
        self._blocks: dict[Place, tuple[int, Array, Array]] = {}  # The hash of each, its ids and their sums.

    def of(self, project: ProjectReader, label_set: int, monitor: Monitor) -> dict[tuple[int, int], Array]:
        """By id and time point, in voxels. It only reads, so it may run on another thread."""
        totals = defaultdict[tuple[int, int], Array](lambda: np.zeros(1 + len(project.image.shape)))
        for place in project.places(label_set):
            monitor.check()
            blob, time = project._tables.blob(place), project.image.time_of(place.frame)
            if place not in self._blocks or self._blocks[place][0] != hash(blob):
                ids, sums = sums_by_id(place.block(blob))
                self._blocks[place] = hash(blob), ids, sums + sums[:, :1] * (0, *place.origin)
            _, ids, sums = self._blocks[place]
            for id, own in zip(ids.tolist(), sums, strict=True):
                totals[id, time] += own
        return {key: own[1:] / own[0] for key, own in totals.items()}
