"""How proposals are drawn: as outlines, unlike accepted objects, so that the image in them can be judged."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from ...grid import Array, Region, placed
from ...io.project.records.proposals import Proposals
from .own_layers import OUTLINE
from .slices import rims_of


class ProposalOutlines:
    """All of some proposals, ready for their layer. It can be made on any thread.

    A plane is outlined here, once: napari would go over all of it again at every change. It outlines a volume's slices.
    """

    def __init__(self, proposals: Proposals) -> None:
        self.proposals, numbers = proposals, proposals.labels
        colours = np.arange(proposals.count + 1) % (OUTLINE - 1) + 1
        colours[0] = 0
        self.colours: Array = colours.astype(np.uint8)[numbers]
        if numbers.ndim == 2:
            self.colours *= rims_of(numbers)
        self._boxes = ndimage.find_objects(numbers, proposals.count)

    def are_of(self, proposals: Proposals) -> bool:
        """Undo brings back equal proposals, but not the same."""
        own = self.proposals
        return own is proposals or (own.origin == proposals.origin and np.array_equal(own.labels, proposals.labels))

    def changes(self, before: Array, standing: Array) -> Iterator[tuple[Region, Array, Array]]:
        """For each proposal that has come or gone: its box in the image, the colours there, and its voxels."""
        for number in np.flatnonzero(before[1:] != standing[1:]) + 1:
            if (box := self._boxes[number - 1]) is not None:
                colours = self.colours[box] * standing[number]
                yield placed(box, self.proposals.region), colours, self.proposals.labels[box] == number
