"""What the annotator says about an image. Coordinates are voxel indices in its spatial axes, in array order."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .errors import InputError
from .grid import Array, Sliceable, bounding_region

MAX_COORDINATE = 2**40
MAX_LABEL = 2**31 - 1
MAX_WIDTH = 31  # voxels
MAX_SCALE = 4


def as_voxels(coordinates: ArrayLike, what: str, ndim: int) -> Array:
    """`coordinates` as a read-only integer array with `ndim` axes, rounded to the nearest voxel."""
    try:
        values = np.array(coordinates, dtype=float, ndmin=ndim)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be numbers, one for each axis of the image: {error}") from error
    if values.ndim != ndim:
        form = "one point" if ndim == 1 else "a list of points"
        raise InputError(f"{what} must be {form}, not an array of shape {values.shape}.")
    if not np.isfinite(values).all():
        raise InputError(f"{what} must be finite. Remove the NaN or infinite coordinate.")
    voxels: Array = np.rint(values.clip(-MAX_COORDINATE, MAX_COORDINATE)).astype(np.int64)
    voxels.flags.writeable = False
    return voxels


def _as_point(coordinates: ArrayLike, what: str) -> tuple[int, ...]:
    return tuple(as_voxels(coordinates, what, 1).tolist())


def _as_mask(mask: ArrayLike) -> Array:
    inside = np.array(mask, dtype=bool)
    inside.flags.writeable = False
    return inside


def _as_label(label: int, lowest: int) -> int:
    if not isinstance(label, Integral | np.bool_) or not lowest <= int(label) <= MAX_LABEL:
        raise InputError(f"The label must be a whole number from {lowest} to {MAX_LABEL:,}, not {label!r}.")
    return int(label)


def _freeze(prompt: object, **fields: object) -> None:
    for name, value in fields.items():
        object.__setattr__(prompt, name, value)


@dataclass(frozen=True, init=False)
class Box:
    """The object lies in the half-open box from `start` to `stop`, whose corners may come in any order.

    With several objects, `label` says whose box it is. A box without one holds all objects that have none of their own.
    """

    start: tuple[int, ...]
    stop: tuple[int, ...]
    label: int | None

    def __init__(self, start: ArrayLike, stop: ArrayLike, label: int | None = None) -> None:
        _freeze(self, label=None if label is None else _as_label(label, 1))
        first, second = _as_point(start, "A box's start"), _as_point(stop, "A box's stop")
        if len(first) != len(second):
            raise InputError(f"A box's corners {first} and {second} must have the same number of coordinates.")
        _freeze(self, start=tuple(map(min, first, second)), stop=tuple(map(max, first, second)))


@dataclass(frozen=True, init=False, eq=False)
class Outline:
    """The object lies where `mask` is true. The mask has the image's shape, or is a crop that begins at `origin`.

    `label` is as for `Box`.
    """

    mask: Array
    origin: tuple[int, ...] | None
    label: int | None

    def __init__(self, mask: ArrayLike, origin: ArrayLike | None = None, label: int | None = None) -> None:
        _freeze(self, label=None if label is None else _as_label(label, 1))
        _freeze(self, mask=_as_mask(mask), origin=None if origin is None else _as_point(origin, "An outline's origin"))


@dataclass(frozen=True, init=False, eq=False)
class Seeds:
    """The voxels `points`, of shape (n, ndim), have this label: 0 is background, 1 the object, 2 and up others."""

    points: Array
    label: int

    def __init__(self, points: ArrayLike, label: int = 1) -> None:
        _freeze(self, points=as_voxels(points, "Seeds", 2), label=_as_label(label, 0))


@dataclass(frozen=True, init=False, eq=False)
class Edit:
    """Add the true voxels of `mask` to the object or, with the label 0, take them away. No other voxel changes.

    The mask has the image's shape, or is a crop that begins at `origin`.
    """

    mask: Array
    origin: tuple[int, ...] | None
    label: int

    def __init__(self, mask: ArrayLike, origin: ArrayLike | None = None, label: int = 1) -> None:
        if _as_label(label, 0) > 1:
            raise InputError(f"An edit's label must be 1, to add, or 0, to take away, not {label!r}.")
        start = None if origin is None else _as_point(origin, "An edit's origin")
        _freeze(self, mask=_as_mask(mask), origin=start, label=int(label))


@dataclass(frozen=True, init=False, eq=False)
class KnownSlice:
    """On the slice `index` across `axis` of a volume, the object is exactly `mask`, whatever is said later.

    The flat mask has the slice's shape, or is a crop that begins at `origin`. It may be empty. Between parallel known
    slices, their interpolated shape is evidence.
    """

    mask: Array
    axis: int
    index: int
    origin: tuple[int, ...] | None

    def __init__(self, mask: ArrayLike, axis: int, index: int, origin: ArrayLike | None = None) -> None:
        if not (isinstance(axis, Integral) and isinstance(index, Integral) and axis in range(3)):
            raise InputError(f"A known slice needs the axis 0, 1 or 2 and a whole index, not {axis!r} and {index!r}.")
        start = None if origin is None else _as_point(origin, "A known slice's origin")
        _freeze(self, mask=_as_mask(mask), axis=int(axis), index=int(index), origin=start)
        if self.mask.ndim != 2 or len(start or (0, 0)) != 2:
            raise InputError("A known slice's mask and origin must have two axes: those of the volume, less its axis.")


@dataclass(frozen=True, eq=False)
class Occupied:
    """Voxels where `labels` is not zero belong to other objects, and stay background whatever else is said.

    `labels` has the image's spatial shape and may be lazy: only the region that is solved is read.
    """

    labels: Sliceable


@dataclass(frozen=True, init=False)
class Connect:
    """The object holds a path from `a` to `b` or, without `b`, to its largest piece.

    The path is at least `width` voxels wide, counted along the finest axis. None estimates that from the image.
    """

    a: tuple[int, ...]
    b: tuple[int, ...] | None
    width: float | None

    def __init__(self, a: ArrayLike, b: ArrayLike | None = None, width: float | None = None) -> None:
        if width is not None and not (isinstance(width, Real) and 1 <= width <= MAX_WIDTH):
            raise InputError(f"A connection's width must be from 1 to {MAX_WIDTH} voxels, or None, not {width!r}.")
        what = "A connection's end"
        _freeze(self, a=_as_point(a, what), b=None if b is None else _as_point(b, what), width=width)


@dataclass(frozen=True, eq=False)
class Prior:
    """Another tool's answer, as evidence. It has the image's spatial shape and may be lazy.

    Floats are probabilities, with NaN for unknown. Booleans and integers are a mask or labels: the labels that the
    object seeds hit are the object or, without seeds, the commonest in the box, or else all of them.

    With `drawn_axis`, only some slices across that axis were drawn, and the empty ones between them are filled in.
    """

    probability: Sliceable
    drawn_axis: int | None = None


@dataclass(frozen=True, init=False, eq=False)
class Star:
    """With each of its voxels, the object holds the ray from there to the nearest of `centres`, (n, ndim).

    Rays are straight or, if `geodesic`, bend to avoid changes of intensity. The centres are object.
    """

    centres: Array
    geodesic: bool

    def __init__(self, centres: ArrayLike, geodesic: bool = False) -> None:
        _freeze(self, centres=as_voxels(centres, "A star's centres", 2), geodesic=bool(geodesic))
        if not self.centres.size:
            raise InputError("A star needs at least one centre.")


@dataclass(frozen=True, init=False, eq=False)
class Template:
    """The object is shaped like `mask`, a crop of any size whose voxels have the image's spacing.

    It is sought in the box or around the seeds, turned by up to `turn` degrees either way, and up to `scale` times
    larger or smaller.
    """

    mask: Array
    turn: float
    scale: float

    def __init__(self, mask: ArrayLike, turn: float = 180, scale: float = 1.5) -> None:
        shape = np.asarray(mask, dtype=bool)
        if not shape.ndim or not shape.any():
            raise InputError("A template's mask is empty. Give the mask of one object.")
        for name, value, low, high in (("turn", turn, 0, 180), ("scale", scale, 1, MAX_SCALE)):
            if not (isinstance(value, Real) and low <= value <= high):
                raise InputError(f"A template's {name} must be a number from {low} to {high}, not {value!r}.")
        shape = shape[bounding_region(shape)].copy()
        shape.flags.writeable = False
        _freeze(self, mask=shape, turn=float(turn), scale=float(scale))


@dataclass(frozen=True)
class Reading:
    """Take another reading of the prompts before this one: 1 is the best other, 2 the next, and 0 the usual one."""

    rank: int

    def __post_init__(self) -> None:
        if not isinstance(self.rank, Integral) or self.rank < 0:
            raise InputError(f"A reading's rank must be a whole number from 0 up, not {self.rank!r}.")


Prompt: TypeAlias = Box | Outline | Seeds | Edit | KnownSlice | Occupied | Connect | Prior | Star | Template | Reading
