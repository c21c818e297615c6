"""Moving the view to a voxel."""

from napari.components import ViewerModel

from ..grid import Array
from .axes import Role
from .geometry import look_at
from .source import Frame, Source


def places_of(source: Source, frame: Frame, voxels: Array) -> Array:
    """(n, ndim) voxels of the level's space in the image's data coordinates, on the first channel."""
    places: Array = (source.embed(frame, voxels)[: len(voxels)] + 0.5) * source.coarseness - 0.5
    return places


def show_voxel(viewer: ViewerModel, source: Source, frame: Frame, voxel: Array) -> None:
    """The channel on show stays."""
    look_at(places_of(source, frame, voxel[None])[0], viewer, source.image, keep=source.axes(Role.CHANNEL))
