"""The planar subproblem of Vicente (2011, §3.3.2): what the outline of a linked mask must pay, in a plane.

The outline of the piece that holds a link goes round both of its ends, so it crosses a ray that leads away from each.
It then holds a path from the one ray to the other, and a path back. They run between the voxels' corners, with the
object always on the same side, so a step cuts one arc from a voxel to its neighbour across a face.
"""

import numpy as np
from scipy import ndimage as ndi
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from ...grid import Array
from ...terms.pieces import pieces_holding
from .link import Link


def sure_ends(link: Link, mask: Array) -> list[Array] | None:
    """For each end, voxels that surely lie in the link's piece of any mask that holds `mask`, if there are such."""
    ends = []
    for own in (link.sources, link.targets):
        piece = pieces_holding(mask, tuple(own.T))
        if len(own) > 1 and not (piece[tuple(own.T)].all() and ndi.label(piece)[1] == 1):
            return None
        ends.append(np.vstack([own, np.argwhere(piece)]))
    return ends


class Contour:
    """The cheapest two paths between the rays.

    Args:
        shape: the plane's.
        voxels, normals: (n, 2) each. The arcs that may be cut, as a voxel and the step to its neighbour.
        ends: as `sure_ends` gives them.
    """

    def __init__(self, shape: tuple[int, ...], voxels: Array, normals: Array, ends: list[Array]) -> None:
        corners = np.arange((shape[0] + 1) * (shape[1] + 1)).reshape(np.add(shape, 1))
        along = normals[:, ::-1] * (-1, 1)
        tails, heads = (corners[tuple((voxels + (1 + normals + sign * along) // 2).T)] for sign in (-1, 1))
        self._arcs = csr_array((np.arange(len(voxels)), (tails, heads)), (corners.size, corners.size))
        apart = ends[1].mean(axis=0) - ends[0].mean(axis=0)
        axis = np.abs(apart).argmax()
        near, far = ends if apart[axis] > 0 else ends[::-1]
        first, last = near[near[:, axis].argmin()], far[far[:, axis].argmax()]
        lines = np.moveaxis(corners, axis, 0)
        self._rays = lines[: first[axis] + 1, first[1 - axis]], lines[last[axis] + 1 :, last[1 - axis]]

    def cheapest(self, costs: Array) -> tuple[int, Array]:
        """Their cost, given that of each arc, and how often they cut each."""
        arcs, total, cuts = self._arcs, 0, np.zeros(len(costs), np.float32)
        graph = csr_array((costs[arcs.data].astype(float), arcs.indices, arcs.indptr), arcs.shape)
        for start, stop in (self._rays, self._rays[::-1]):
            reach, previous, _ = dijkstra(graph, indices=start, min_only=True, return_predecessors=True)
            backwards = [stop[reach[stop].argmin()]]
            while previous[backwards[-1]] >= 0:
                backwards.append(previous[backwards[-1]])
            if len(backwards) > 1:
                cut = arcs[backwards[1:], backwards[:-1]]
                cuts[cut] += 1
                total += int(costs[cut].sum())
        return total, cuts
