"""Between the view and the voxels."""

import numpy as np
from napari.components import ViewerModel

from ...grid import Array, Region, region_around
from ...io.project import Frame, FrameIndex
from .axes import Role
from .geometry import look_at, slide_to, viewer_to_image
from .source import Source


def places_of(source: Source, frame: Frame, voxels: Array) -> Array:
    """(n, ndim) voxels of the level's space in the image's data coordinates, on the first channel."""
    places: Array = (source.embed(frame, voxels)[: len(voxels)] + 0.5) * source.coarseness - 0.5
    return places


def place_on_show(viewer: ViewerModel, source: Source) -> Array:
    """The voxel of the level that the sliders stand on or nearest, on all axes."""
    place = np.rint(source.on_level(viewer_to_image(viewer.dims.point, viewer, source.image)))
    nearest: Array = place.astype(int).clip(0, np.subtract(source.shape, 1))
    return nearest


def frame_on_show(viewer: ViewerModel, source: Source) -> Frame:
    return tuple(place_on_show(viewer, source)[source.axes(Role.TIME)].tolist())


def place_of_cursor(viewer: ViewerModel) -> Array | None:
    """In the world; None in the 3D view."""
    if viewer.dims.ndisplay == 3 or len(viewer.cursor.position) != viewer.dims.ndim:
        return None
    position, shown = np.array(viewer.dims.point), list(viewer.dims.displayed)
    position[shown] = np.array(viewer.cursor.position)[shown]  # The cursor keeps its old slice until the mouse moves.
    return position


def axes_on_show(viewer: ViewerModel, source: Source) -> list[int]:
    """Which of the spatial axes are in view."""
    shown = np.add(viewer.dims.displayed, source.image.ndim - viewer.dims.ndim)
    return [at for at, axis in enumerate(source.axes(Role.SPACE)) if axis in shown]


def show_middle(viewer: ViewerModel, source: Source, frame: Frame, voxels: Array) -> None:
    """Go to the one of the (n, ndim) voxels that is nearest their centroid."""
    show_voxel(viewer, source, frame, voxels[np.square(voxels - voxels.mean(axis=0)).sum(axis=1).argmin()])


def region_on_show(viewer: ViewerModel, source: Source) -> tuple[Region, Array]:
    """The voxels in view, through all slices, and the middle of the view on the slice on show."""
    space, shape = source.axes(Role.SPACE), source.spatial_shape
    start, stop, middle = np.zeros(len(shape)), np.array(shape, float), place_on_show(viewer, source)[space]
    shown, image = axes_on_show(viewer, source), source.image
    if viewer.dims.ndisplay == 2:
        scale = np.asarray(image.downsample_factors[image.data_level][: image.ndim]) / source.coarseness
        first, last = ((image.corner_pixels + np.array([[0], [1]])) * scale)[:, space]
        start[shown], stop[shown] = first[shown], last[shown]
    middle[shown] = ((start + stop) // 2)[shown]
    return region_around(start, stop, 0, shape), middle


def show_frame(viewer: ViewerModel, source: Source, frame_index: FrameIndex) -> None:
    """Move the sliders to a frame or slice, and leave the view as it is."""
    space = source.axes(Role.SPACE)
    keep = [*source.axes(Role.CHANNEL), *(axis for at, axis in enumerate(space) if at != frame_index.axis)]
    slide_to(
        places_of(source, frame_index.frame, np.full((1, len(space)), frame_index.slice))[0], viewer, source.image, keep
    )


def show_voxel(viewer: ViewerModel, source: Source, frame: Frame, voxel: Array) -> None:
    """The channel on show stays."""
    look_at(places_of(source, frame, voxel[None])[0], viewer, source.image, keep=source.axes(Role.CHANNEL))
