"""The table of objects: a row of measurements for each, and its CSV file."""

import csv
import re
from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..grid import Array, Region, corners, extent
from .atomic import atomic
from .image import SPACE, Image

Cell: TypeAlias = int | float | str | None

_MONTHS = (
    "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?|(nov|dec)(ember)?"
)
# What a spreadsheet would take for a formula, a number, a truth value or a date, as it does the gene SEPT2.
_NOT_TEXT = re.compile(rf"[\W\d]|(true|false)\s*$|({_MONTHS})[\W\d]*\d\s*$", re.IGNORECASE)
# Where the list separator is a semicolon, a spreadsheet begins a new cell inside the quotes.
_INNER_FORMULA = re.compile(r'(?<=[;\t\r\n])(?=[\s"]*[-+=@])')


@dataclass(frozen=True)
class Row:
    """One object on one time point.

    Attributes:
        time: None if the image has no time axis.
        size: an area or a volume, in `unit`.
        centre: the centroid as voxel indices, in array order.
        centroid: the centroid in the world, by axis letter, in `unit`.
        means: the mean intensity on each channel, over the voxels that have a finite one.
        length: of a filament, in `unit`.
        unit: "px" if the image has no spacing, and "units" if its spacing has no unit.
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

    def cells(self) -> dict[str, Cell]:
        """The values by column, with None for an empty cell."""
        return {
            "id": self.id,
            "name": self.name,
            **({} if self.time is None else {"time": self.time}),
            "voxels": self.voxels,
            "volume" if len(self.centre) == 3 else "area": self.size,
            **{f"centroid_{letter.lower()}": place for letter, place in self.centroid.items()},
            "length": self.length,
            "unit": self.unit,
            **{f"mean_{channel}": mean for channel, mean in enumerate(self.means, 1)},
            "method": self.method,
            "gap": self.gap,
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
) -> Row:
    """Measure the object that is `mask` inside `region` of the spatial axes. Only that region is read."""
    inside, frame, space = np.asarray(mask, bool), image.frame(time), image.spatial_axes
    pixels = np.asarray(frame.pixels[region])
    if inside.shape != extent(region) or inside.shape != pixels.shape[: len(space)]:
        raise InputError(f"The mask has shape {inside.shape}, but its region of the image has {extent(region)}.")
    if not (count := int(np.count_nonzero(inside))):
        raise InputError(f"Object {id} has no voxels, so it cannot be measured.")
    profiles = [inside.sum(axis=tuple(set(range(inside.ndim)) - {axis})) for axis in range(inside.ndim)]
    centre = corners(region)[0] + [profile @ np.arange(len(profile)) / count for profile in profiles]
    world = image.affine[:3] @ [*(centre[space.index(a)] if a in space else 0 for a in SPACE), 1]
    edges = image.affine[:3, [SPACE.index(letter) for letter in space]]
    return Row(
        id=int(id),
        name=name,
        time=(time or 0) if "T" in image.axes else None,
        voxels=count,
        size=count * float(np.sqrt(np.linalg.det(edges.T @ edges))),
        centre=tuple(centre.tolist()),
        centroid={letter: place for letter, place in zip(SPACE, world.tolist(), strict=True) if letter in space},
        means=tuple(map(_mean, pixels[inside].reshape(count, -1).T)),
        length=length,
        unit=image.unit or ("px" if set(frame.spacing or [1]) == {1} else "units"),
        method=method,
        gap=gap,
    )


def write_table(path: str | PathLike[str], rows: Iterable[Row], overwrite: bool = False) -> None:
    """Write the whole CSV file or nothing. It has a byte-order mark, without which Excel garbles “µm”."""
    table = [row.cells() for row in rows]
    columns = dict.fromkeys(column for cells in table for column in cells) or ("id", "name")
    with atomic(path, overwrite) as draft, draft.open("w", encoding="utf-8-sig", newline="") as stream:
        writer = csv.DictWriter(stream, list(columns))
        writer.writeheader()
        writer.writerows({column: _written(cell) for column, cell in cells.items()} for cells in table)


def _mean(values: Array) -> float | None:
    finite = values[np.isfinite(values)]
    return float(finite.mean(dtype=float)) if finite.size else None


def _written(cell: Cell) -> Cell:
    if isinstance(cell, str):
        return "'" * bool(_NOT_TEXT.match(cell)) + _INNER_FORMULA.sub("'", cell)
    return f"{cell:.12g}" if isinstance(cell, float) else cell
