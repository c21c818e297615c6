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
    """The object lies in a box.

    Args:
        start, stop: (ndim,) voxels, the corners of a half-open box, in any order.
        label: with several objects, whose box it is. A box without one holds all objects that have none of their own.

    Example:
        >>> gs.segment(image, [gs.Box((10, 10), (50, 50))])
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
    """The object lies within a lasso, or any other mask.

    Args:
        mask: true where the object may be. It has the image's spatial shape, or is a crop.
        origin: (ndim,), the voxel at which a crop begins.
        label: as for `Box`.

    Example:
        >>> gs.segment(image, [gs.Outline(skimage.morphology.disk(20), origin=(10, 10))])
    """

    mask: Array
    origin: tuple[int, ...] | None
    label: int | None

    def __init__(self, mask: ArrayLike, origin: ArrayLike | None = None, label: int | None = None) -> None:
        _freeze(self, label=None if label is None else _as_label(label, 1))
        _freeze(self, mask=_as_mask(mask), origin=None if origin is None else _as_point(origin, "An outline's origin"))


@dataclass(frozen=True, init=False, eq=False)
class Seeds:
    """Clicks or scribbles: voxels whose label is known. The later of two seeds on a voxel wins.

    Args:
        points: (n, ndim) voxels.
        label: 0 is background, 1 the object, 2 and up others.

    Example:
        >>> gs.segment(image, [gs.Seeds([(30, 30)]), gs.Seeds([(30, 48), (31, 48)], label=0)])
    """

    points: Array
    label: int

    def __init__(self, points: ArrayLike, label: int = 1) -> None:
        _freeze(self, points=as_voxels(points, "Seeds", 2), label=_as_label(label, 0))


@dataclass(frozen=True, init=False, eq=False)
class Edit:
    """Add voxels to the object, or take them away. No other voxel changes.

    Args:
        mask: true on those voxels. It has the image's spatial shape, or is a crop.
        origin: (ndim,), the voxel at which a crop begins.
        label: 1 adds them, and 0 takes them away.

    Example:
        >>> gs.segment(image, [box, gs.Edit(np.ones((3, 3), bool), origin=(29, 29), label=0)])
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
    """On one slice of a volume the object is exactly this mask, whatever is said later.

    Between parallel known slices, their interpolated shape is evidence.

    Args:
        mask: flat, in the slice's shape or a crop of it. It may be empty.
        axis, index: the slice is number `index` across `axis`.
        origin: (2,), where in the slice a crop begins.

    Example:
        >>> gs.segment(volume, [gs.KnownSlice(labels == 1, axis=0, index=z) for z in (0, 2)])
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
    """Voxels that belong to other objects, and stay background whatever else is said.

    Args:
        labels: not zero on those voxels. It has the image's spatial shape and may be lazy: only the region that is
            solved is read.

    Example:
        >>> gs.segment(image, [box, gs.Occupied(labels == 2)])
    """

    labels: Sliceable


@dataclass(frozen=True, init=False)
class Connect:
    """The object holds a path between two voxels.

    Args:
        a, b: (ndim,) voxels, the path's ends. Without `b`, it leads to the object's largest piece.
        width: the path's least width, in voxels of the finest axis. None estimates it from the image.

    Example:
        >>> gs.segment(image, [box, gs.Connect((30, 48), width=2)])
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
    """Another tool's answer, as evidence.

    Args:
        probability: in the image's spatial shape, and perhaps lazy. Floats are probabilities, with NaN for unknown.
            Booleans and integers are a mask or labels: the labels that the object seeds hit are the object or, without
            seeds, the commonest in the box, or else all of them.
        drawn_axis: only some slices across this axis were drawn, and the empty ones between them are filled in.

    Example:
        >>> gs.segment(image, [gs.Prior(labels), gs.Seeds([(30, 30)])])
    """

    probability: Sliceable
    drawn_axis: int | None = None


@dataclass(frozen=True, init=False, eq=False)
class Star:
    """With each of its voxels, the object holds the ray from there to the nearest centre.

    Args:
        centres: (n, ndim) voxels, which are object.
        geodesic: whether rays bend to avoid changes of intensity. Otherwise they are straight.

    Example:
        >>> gs.segment(image, [box, gs.Star([(30, 30)])])
    """

    centres: Array
    geodesic: bool

    def __init__(self, centres: ArrayLike, geodesic: bool = False) -> None:
        _freeze(self, centres=as_voxels(centres, "A star's centres", 2), geodesic=bool(geodesic))
        if not self.centres.size:
            raise InputError("A star needs at least one centre.")


@dataclass(frozen=True, init=False, eq=False)
class Template:
    """The object has a known shape, which is sought in the box or around the seeds.

    Args:
        mask: the shape, as a crop of any size whose voxels have the image's spacing.
        turn: by how many degrees it may be turned either way, up to 180.
        scale: how many times larger or smaller it may be.

    Example:
        >>> gs.segment(image, [box, gs.Template(labels == 1, turn=30)])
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
    """Take another reading of the prompts before this one. Seeds after it correct that reading.

    Args:
        rank: 1 is the best other, 2 the next, and 0 the usual one. See `Segmenter.count_readings`.

    Example:
        >>> segmenter, click = gs.Segmenter(image), gs.Seeds([(30, 30)])
        >>> if segmenter.count_readings([click]):
        ...     other = segmenter.solve([click, gs.Reading(1)])
    """

    rank: int

    def __post_init__(self) -> None:
        if not isinstance(self.rank, Integral) or self.rank < 0:
            raise InputError(f"A reading's rank must be a whole number from 0 up, not {self.rank!r}.")


Prompt: TypeAlias = Box | Outline | Seeds | Edit | KnownSlice | Occupied | Connect | Prior | Star | Template | Reading
