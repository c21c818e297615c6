"""A result's uncertainty as a layer, and a tour of its least certain places."""

import numpy as np

from ...grid import Array, Region, corners, enclosing, extent, region_around, within
from ...io.project import Frame
from ...result import Doubt
from ..layers.axes import Role
from ..layers.navigation import show_voxel
from ..layers.own_layers import RING, Use
from ..workspace import Workspace

RING_SHARE, LEAST_RING = 0.08, 4  # The ring's radius: a share of the solved region's size, and finest voxels.


class Tour:
    """Shows `doubt`, which covers `region` of `frame`, in percent."""

    def __init__(self, workspace: Workspace, doubt: Doubt, frame: Frame, region: Region) -> None:
        self._workspace, self._doubt, self._frame, self._region = workspace, doubt, frame, region
        self._source = workspace.source()
        self._shown = workspace.preview(Use.UNCERTAINTY)
        self._turn = -1

    def advance(self) -> str:
        """Go to the next place, and say which it is."""
        source, places = self._source, self._doubt.places
        self._turn = (self._turn + 1) % len(places)
        place = places[self._turn]
        show_voxel(self._workspace.viewer, source, self._frame, place)
        around, ring = self._ring(place)
        region = enclosing([self._region, around])
        percent = np.zeros(extent(region), np.uint8)
        percent[within(self._region, region)] = np.rint(100 * self._doubt.uncertainty)
        percent[within(around, region)][ring] = RING
        self._shown.show(source.key(self._frame, region), source.spread(percent))
        self._shown.layer.visible = True
        return f"Doubtful place {self._turn + 1} of {len(places)} is in the white ring."

    def _ring(self, place: Array) -> tuple[Region, Array]:
        """A circle around `place`, in the plane on show."""
        source, viewer = self._source, self._workspace.viewer
        shown = np.add(viewer.dims.displayed[-2:], source.image.ndim - viewer.dims.ndim)
        in_plane, spacing = np.isin(source.axes(Role.SPACE), shown), np.array(source.spacing)
        size = np.prod(extent(self._region) * spacing) ** (1 / len(spacing))
        radii = np.maximum(max(RING_SHARE * size, LEAST_RING * spacing.min()) / spacing, 2)
        around = region_around(place, place + 1, (radii + 1) * in_plane, source.spatial_shape)
        offsets = np.moveaxis(np.indices(extent(around)), 0, -1) + corners(around)[0] - place
        return around, np.abs(np.linalg.norm(offsets / radii, axis=-1) - 1) < 0.5 / radii.min()
