"""The table of objects: a row of measurements for each, and its CSV file."""

import csv
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from os import PathLike
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..grid import Array, Region, enclosing, extent
from . import measure
from .atomic import atomic
from .image import SPACE, Image
from .spreadsheets import escaped

Cell: TypeAlias = int | float | str | None

BATCH_OBJECTS, BATCH_VOXELS = 2**12, 2**23  # The most that are measured at once.
SIDE_STEP = 8  # Voxels. Masks are padded to a multiple of it, so that many have one shape.
READ_SIDES = {2: 1024, 3: 128}  # Voxels. The objects that begin in one such tile of a lazy image are read at once.
MILLILITRES = {"mm": 1e-3, "cm": 1.0}  # In the cube of each unit that medical volumes have.
_AXIS_COLUMNS = {2: ("axis_major", "axis_minor"), 3: ("axis_major", "axis_intermediate", "axis_minor")}


class Tabular(Protocol):
    def cells(self) -> dict[str, Cell]: ...


class ObjectMask(NamedTuple):
    """One object on one time point: the true voxels of `mask`, which covers `region` of the spatial axes."""

    id: int
    time: int | None
    region: Region
    mask: Array


@dataclass(frozen=True)
class Row:
    """One object on one time point.

    Attributes:
        time: None if the image has no time axis.
        size: an area or a volume, in `unit`.
        centre: the centroid as voxel indices, in array order.
        centroid: the centroid in the world, by axis letter, in `unit`. A tilted plane has Z too.
        means, sds, minima, maxima, sums: on each channel, over the voxels that have a finite intensity.
        length: of a filament, in `unit`.
        unit: "px" if the image has no spacing, and "units" if its spacing has no unit.
        channel_names: one for each channel, with "" for one that has none.
        boundary: the perimeter or the surface area.
        axis_lengths: of the ellipse or ellipsoid with the same second moments, longest first.
        solidity: the share of its convex hull that the object fills.
        label_class, class_value: the name and the value of the object's class.
        container: the id of the object that this one lies in.
        tips, forks: of its trees.
        case: its name, in the table of a folder.
        expected_dice: an estimate, unlike `gap`. Both are None once the voxels differ from those that were solved.
        is_reviewed: whether a person has looked at these voxels.
        ancestors: its mother, her mother and so on. None unless the image is a time-lapse.
        speed: of its centroid since the last time point that holds it, in `speed_unit`.
    """

    id: int
    name: str
    time: int | None
    voxels: int
    size: float
    centre: tuple[float, ...]
    centroid: dict[str, float]
    means: tuple[float | None, ...]
    length: float | None
    unit: str
    method: str
    gap: float | None
    channel_names: tuple[str, ...] = ()
    sds: tuple[float | None, ...] = ()
    minima: tuple[float | None, ...] = ()
    maxima: tuple[float | None, ...] = ()
    sums: tuple[float | None, ...] = ()
    touches_border: bool | None = None
    boundary: float | None = None
    axis_lengths: tuple[float, ...] = ()
    solidity: float | None = None
    label_class: str = ""
    class_value: int | None = None
    label_set: str = ""
    container: int | None = None
    tips: int | None = None
    forks: int | None = None
    case: str | None = None
    expected_dice: float | None = None
    is_reviewed: bool = False
    ancestors: tuple[int, ...] | None = None
    speed: float | None = None
    speed_unit: str = ""

    @property
    def volume_ml(self) -> float | None:
        """None unless this is a volume in mm or cm."""
        return self.size * MILLILITRES[self.unit] if len(self.centre) == 3 and self.unit in MILLILITRES else None

    def cells(self) -> dict[str, Cell]:
        """The values by column, with None for an empty cell."""
        is_volume = len(self.centre) == 3
        channels = zip_longest(self.channel_names, self.means, self.sds, self.minima, self.maxima, self.sums)
        return {
            **({} if self.case is None else {"case": self.case}),
            "id": self.id,
            "name": self.name,
            "class": self.label_class,
            "class_value": self.class_value,
            "label_set": self.label_set,
            "container": self.container,
            **({} if self.time is None else {"time": self.time}),
            "voxels": self.voxels,
            "volume" if is_volume else "area": self.size,
            **({} if self.volume_ml is None else {"volume_ml": self.volume_ml}),
            **{f"centroid_{letter.lower()}": place for letter, place in self.centroid.items()},
            "length": self.length,
            **({} if self.tips is None else {"tips": self.tips, "forks": self.forks}),
            "surface" if is_volume else "perimeter": self.boundary,
            **dict(zip_longest(_AXIS_COLUMNS[len(self.centre)], self.axis_lengths)),
            "solidity": self.solidity,
            "touches_border": self.touches_border,
            "unit": self.unit,
            **{
                f"{column}_{number}": cell
                for number, cells in enumerate(channels, 1)
                for column, cell in zip(("channel", "mean", "sd", "min", "max", "sum"), cells, strict=True)
            },
            "method": self.method,
            "gap": self.gap,
            "expected_dice": None if self.expected_dice is None else round(self.expected_dice, 3),
            "reviewed": self.is_reviewed,
            **self._track_cells(),
        }

    def in_track(self, ancestors: tuple[int, ...], before: "Row | None", seconds: float | None) -> "Row":
        """With its descent and speed. `before` is its previous row, and `seconds` the step of time if that is known."""
        speed = None
        if before is not None:
            frames = (self.time or 0) - (before.time or 0)
            speed = math.dist(self.centroid.values(), before.centroid.values()) / (frames * (seconds or 1))
        return replace(self, ancestors=ancestors, speed=speed, speed_unit=f"{self.unit}/{'s' if seconds else 'frame'}")

    def _track_cells(self) -> dict[str, Cell]:
        if self.ancestors is None:
            return {}
        return {
            "track": self.id,
            "parent": self.ancestors[0] if self.ancestors else None,
            "founder": (self.id, *self.ancestors)[-1],
            "generation": len(self.ancestors),
            "speed": self.speed,
            "speed_unit": self.speed_unit,
        }


def object_row(
    image: Image,
    region: Region,
    mask: ArrayLike,
    *,
    id: int,
    name: str = "",
    time: int | None = None,
    length: float | None = None,
    method: str = "",
    gap: float | None = None,
    shape: bool = True,
) -> Row:
    """Measure one object. Only its region of the image is read.

    Args:
        image: as from `read_image`.
        region: a slice along each spatial axis, such as a result's `region`.
        mask: the object's voxels in that region, such as a result's `region_labels`.
        id, name, length, method, gap: go into the row as they are.
        time: the time point of a time-lapse, from 0.
        shape: whether to measure the perimeter or surface, the axes and the solidity, which take the most time.

    Example:
        >>> write_table("objects.csv", [object_row(image, result.region, result.region_labels, id=1)])
    """
    (row,) = object_rows(image, [ObjectMask(id, time, region, np.asarray(mask, bool))], shape)
    return replace(row, name=name, length=length, method=method, gap=gap)


def object_rows(image: Image, objects: Iterable[ObjectMask], shape: bool = True) -> Iterator[Row]:
    """The `object_row` of each, in order. They are measured in batches, which is several times quicker."""
    image, batch, voxels = image.measurable(), list[ObjectMask](), 0
    for own in objects:
        _check_fit(own.mask, own.region, image)
        if not own.mask.any():
            raise InputError(f"Object {own.id} has no voxels, so it cannot be measured.")
        batch.append(own)
        voxels += own.mask.size
        if len(batch) == BATCH_OBJECTS or voxels >= BATCH_VOXELS:
            yield from _batch_rows(image, batch, shape)
            batch, voxels = [], 0
    yield from _batch_rows(image, batch, shape)


def measure_blocks(
    image: Image, blocks: Iterable[tuple[Region, ArrayLike]], *, id: int, time: int | None = None, shape: bool = True
) -> Row:
    """Measure an object whose bounding box is too large to load, from masks in regions that do not overlap.

    One block is read at a time. The row is that of `object_row`, but has no perimeter or surface and no solidity.
    """
    image = image.measurable()
    pixels, parts, channels, touches_border = image.frame(time).pixels, [], [], False
    for region, mask in blocks:
        _check_fit(inside := np.asarray(mask, bool), region, image)
        if inside.any():
            parts.append(measure.moments_of(inside[None], np.array([span.start for span in region])))
            channels.append(_intensities(np.asarray(pixels[region]), inside))
            touches_border = touches_border or _touches_border(inside, region, image.spatial_shape)
    if not parts:
        raise InputError(f"Object {id} has no voxels, so it cannot be measured.")
    (geometry,) = _geometry(image, measure.pooled_moments(parts), shape)
    intensities = [measure.pooled_intensity(channel) for channel in zip(*channels, strict=True)]
    return _row(image, id, time, intensities, touches_border=touches_border, **geometry)


def voxel_measure(image: Image) -> float:
    """The area or the volume of a measurable image's voxel."""
    return measure.voxel_measure(_edges(image))


def unit_of(image: Image) -> str:
    """That of a measurable image's lengths, as in `Row`."""
    return image.unit or ("px" if set(image.voxel_size or [1]) == {1} else "units")


def write_table(path: str | PathLike[str], rows: Iterable[Tabular], overwrite: bool = False) -> None:
    """Write the whole CSV file or nothing. It has a byte-order mark, without which Excel garbles “µm”."""
    table = [row.cells() for row in rows]
    columns = dict.fromkeys(column for cells in table for column in cells) or ("id", "name")
    with atomic(path, overwrite) as draft, draft.open("w", encoding="utf-8-sig", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(columns)
        writer.writerows([_written(cells.get(column)) for column in columns] for cells in table)


def _check_fit(mask: Array, region: Region, image: Image) -> None:
    fitting = tuple(len(range(size)[span]) for span, size in zip(region, image.spatial_shape, strict=False))
    if mask.ndim != len(image.spatial_axes) or not mask.shape == fitting == extent(region):
        raise InputError(f"The mask has shape {mask.shape}, but its region of the image has {fitting}.")


def _batch_rows(image: Image, batch: Sequence[ObjectMask], shape: bool) -> list[Row]:
    by_sides, rows = defaultdict(list), {}
    for place, own in enumerate(batch):
        by_sides[tuple(side + -side % SIDE_STEP for side in own.mask.shape)].append(place)
    intensities, edges, sizes = _batch_intensities(image, batch), _edges(image), image.spatial_shape
    for sides, places in by_sides.items():
        masks = np.zeros((len(places), *sides), bool)
        for padded, place in zip(masks, places, strict=True):
            padded[tuple(map(slice, batch[place].mask.shape))] = batch[place].mask
        starts = np.array([[span.start for span in batch[place].region] for place in places])
        geometry = _geometry(image, measure.moments_of(masks, starts), shape)
        if shape:
            boundaries, solidities = measure.boundary_measures(masks, edges), measure.solidities(masks)
            for fields, boundary, solidity in zip(geometry, boundaries.tolist(), solidities.tolist(), strict=True):
                fields.update(boundary=boundary, solidity=solidity)
        for place, fields in zip(places, geometry, strict=True):
            id, time, region, mask = batch[place]
            touches = _touches_border(mask, region, sizes)
            rows[place] = _row(image, id, time, intensities[place], touches_border=touches, **fields)
    return [rows[place] for place in range(len(batch))]


def _batch_intensities(image: Image, batch: Sequence[ObjectMask]) -> dict[int, list[measure.Intensity | None]]:
    """By place in the batch. Neighbours are read together, so that a chunk of a lazy image is not decoded for each."""
    side, tiles, found = READ_SIDES[len(image.spatial_axes)], defaultdict(list), {}
    for place, own in enumerate(batch):
        is_small = max(own.mask.shape) <= side
        tiles[own.time, tuple(span.start // side for span in own.region) if is_small else place].append(place)
    for (time, _), places in tiles.items():
        tile = enclosing(batch[place].region for place in places)
        pixels = np.asarray(image.frame(time).pixels[tile])
        for place in places:
            spans = zip(batch[place].region, tile, strict=True)
            crop = pixels[tuple(slice(span.start - outer.start, span.stop - outer.start) for span, outer in spans)]
            found[place] = _intensities(crop, batch[place].mask)
    return found


def _intensities(pixels: Array, mask: Array) -> list[measure.Intensity | None]:
    """Of each channel."""
    values = pixels[mask]
    return [measure.intensity_of(channel) for channel in values.reshape(len(values), -1).T]


def _geometry(image: Image, moments: measure.Moments, shape: bool) -> list[dict[str, Any]]:
    """For each object, the fields of `Row` that follow from its moments."""
    edges, voxel, unit = _edges(image), voxel_measure(image), unit_of(image)
    letters = SPACE if "Z" in image.axes or edges[0].any() else "YX"
    centroids = (moments.means @ edges.T + image.affine[:3, 3])[:, -len(letters) :].tolist()
    lengths = measure.axis_lengths(moments, edges).tolist() if shape else [()] * len(centroids)
    return [
        {
            "voxels": count,
            "size": count * voxel,
            "unit": unit,
            "centre": tuple(centre),
            "centroid": dict(zip(letters, centroid, strict=True)),
            "axis_lengths": tuple(axes),
        }
        for count, centre, centroid, axes in zip(
            moments.counts.tolist(), moments.means.tolist(), centroids, lengths, strict=True
        )
    ]


def _row(image: Image, id: int, time: int | None, channels: Sequence[measure.Intensity | None], **fields: Any) -> Row:
    statistics = ((own.mean, own.sd, own.low, own.high, own.total) if own else (None,) * 5 for own in channels)
    means, sds, minima, maxima, sums = zip(*statistics, strict=True)
    return Row(
        id=int(id),
        name="",
        time=(time or 0) if "T" in image.axes else None,
        length=None,
        method="",
        gap=None,
        channel_names=image.channel_names if len(image.channel_names) == len(channels) else ("",) * len(channels),
        means=means,
        sds=sds,
        minima=minima,
        maxima=maxima,
        sums=sums,
        **fields,
    )


def _edges(image: Image) -> Array:
    return image.affine[:3, [SPACE.index(letter) for letter in image.spatial_axes]]


def _touches_border(mask: Array, region: Region, shape: tuple[int, ...]) -> bool:
    """Along an axis of length one, every object would."""
    return any(
        mask.swapaxes(0, axis)[end - span.start].any()
        for axis, (span, size) in enumerate(zip(region, shape, strict=True))
        for end in (0, size - 1)
        if size > 1 and span.start <= end < span.stop
    )


def _written(cell: Cell) -> Cell:
    if isinstance(cell, str):
        return escaped(cell)
    return f"{cell:.12g}" if isinstance(cell, float) else cell
