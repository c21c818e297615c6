"""An image as a row of stations: its frames, or the slices of one frame."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from napari.components import ViewerModel

from ...errors import InputError
from ...grid import Array, corners, extent
from ...io.project import Station
from ...io.project.inferred import grouped
from ..layers.axes import Role
from ..layers.geometry import slide_to
from ..layers.navigation import place_on_show, places_of
from ..layers.objects import Move
from ..layers.source import Source

NO_SERIES = (
    "This image has no time axis and no slices. Correct that under Axes, or open a time-lapse or a stack: "
    "File ▸ Open Sample ▸ GraphSeg has Moving cells."
)


def ways_through(source: Source) -> list[Role]:
    """Time, if there are several frames, and space, if there are slices."""
    has_frames = any(source.shape[axis] > 1 for axis in source.axes(Role.TIME))
    return [Role.TIME] * has_frames + [Role.SPACE] * (len(source.axes(Role.SPACE)) == 3)


def name_of(station: Station) -> str:
    frame = ", ".join(map(str, station.frame))
    if station.axis is None:
        return f"Frame {frame}"
    return f"Slice {station.slice}" + f" of frame {frame}" * any(station.frame)


def show_station(viewer: ViewerModel, source: Source, station: Station) -> None:
    """Move the sliders there, and leave the view as it is."""
    space = source.axes(Role.SPACE)
    keep = [*source.axes(Role.CHANNEL), *(axis for at, axis in enumerate(space) if at != station.axis)]
    slide_to(places_of(source, station.frame, np.full((1, len(space)), station.slice))[0], viewer, source.image, keep)


@dataclass(frozen=True)
class Course:
    """The stations along the image's `axis` that pass through the voxel `place`."""

    source: Source
    axis: int
    place: tuple[int, ...]
    length: int
    shape: tuple[int, ...]  # Of a whole frame.

    @classmethod
    def on_show(cls, viewer: ViewerModel, source: Source, through: Role | None) -> "Course":
        """Through time, unless there is none or `through` says space. Slices are those across the plane on show."""
        if not (ways := ways_through(source)):
            raise InputError(NO_SERIES)
        if (through if through in ways else ways[0]) is Role.TIME:
            axis = next(axis for axis in source.axes(Role.TIME) if source.shape[axis] > 1)
        else:
            shown = np.add(viewer.dims.displayed[-2:], source.image.ndim - viewer.dims.ndim)
            axis = next(axis for axis in source.axes(Role.SPACE) if axis not in shown)
        return cls(
            source, axis, tuple(place_on_show(viewer, source).tolist()), source.shape[axis], source.spatial_shape
        )

    @property
    def start(self) -> int:
        return self.place[self.axis]

    @property
    def noun(self) -> str:
        return "frame" if self.across is None else "slice"

    @cached_property
    def across(self) -> int | None:
        """Which of the spatial axes it runs along."""
        space = self.source.axes(Role.SPACE)
        return space.index(self.axis) if self.axis in space else None

    def station(self, index: int) -> Station:
        frame = tuple(index if axis == self.axis else self.place[axis] for axis in self.source.axes(Role.TIME))
        return Station(frame) if self.across is None else Station(frame, self.across, index)


def places_in(labels: Array, station: Station, shape: tuple[int, ...]) -> dict[int, Array]:
    """The voxels of each id in a station's labels, as rising flat indices into its frame, of `shape`."""
    region, own = station.region(shape), np.flatnonzero(labels != 0)
    places = own
    if station.axis is not None:
        voxels = np.transpose(np.unravel_index(own, extent(region))) + corners(region)[0]
        places = np.ravel_multi_index(tuple(voxels.T), shape)
    return grouped(labels.ravel()[own], places)


def moves_between(before: Array, after: Array, station: Station, source: Source, shape: tuple[int, ...]) -> list[Move]:
    """What turns a station's labels `before` into `after`: all that goes, and then all that comes."""
    differs = before != after
    gone, come = (places_in(labels * differs, station, shape) for labels in (before, after))

    def indices(places: Array) -> tuple[Array, ...]:
        return tuple(source.embed(station.frame, np.transpose(np.unravel_index(places, shape))).T)

    return [
        *(Move(indices(at), id, 0) for id, at in gone.items()),
        *(Move(indices(at), 0, id) for id, at in come.items()),
    ]
