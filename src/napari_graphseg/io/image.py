"""An image with the meaning of its axes and its place in the world."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from ..grid import Array
from .arrays.views import reshaped, view

SPACE = "ZYX"
ORDER = "TZYX"  # Of the axes of labels, as they are written.
UNKNOWN = "Q"
COLOURS = ("red", "green", "blue")
MOST_CHANNELS = 8  # An unnamed axis up to this long is as likely to hold channels as slices.
# ImageJ leaves out a slice step of exactly one unit. Beside pixels outside this range, such a step is not credible.
# The guess only shapes the view and the solver's weights: nothing is measured with it.
PIXELS_FOR_UNIT_STEP = (0.01, 10)


class Frame(NamedTuple):
    """One time point, as the first arguments of `Segmenter`. `spacing` is None if the file states none."""

    pixels: Any
    spacing: tuple[float, ...] | None
    channel_axis: int | None


@dataclass(frozen=True, eq=False)
class Image:
    """Voxel (z, y, x) has its centre at `origin + direction @ (spacing * (z, y, x))`.

    Attributes:
        data: a NumPy array, or a zarr array that is read only where it is sliced.
        axes: a letter for each axis: T, C, Z, Y, X, S for the colours of RGB, and Q where the role is unknown.
        spacing: the step along each axis for which the file states one, in `unit`; along T, in seconds.
        unit: "µm", "mm", "nm" and so on; None if the file states none.
        origin: the centre of the first voxel, by letter, where the file states it.
        direction: (3, 3), with rows and columns in the order Z, Y, X. Each column is an axis of the array in the
            world, which for a medical image is DICOM's: x runs to the patient's left, y to the back, z to the head.
        coarser: the further levels of a pyramid.
        depth_is_assumed: whether Z is only the unnamed first axis of a plain stack.
        is_labels: whether the file says that it holds ids of objects.
        remarks: what else a user should know of how the file was read.
        header: facts of its format: what labels must repeat to overlay it exactly, and how to get the values that
            a project of version 0.1.0 was made on.
        channel_names: in the order of the last axis of `frame()`, with "" for one that has none. Empty if none has.
        files: every file or folder that the image is read from, which nothing may be written over.
        is_medical: whether `direction` is the patient's.
        modality: DICOM's code, such as "CT" or "MR"; "" if the file does not tell.
        window: the lowest and highest value that the file asks to be shown.
        is_inverted: whether low values are to be shown bright.
        step_is_assumed: whether the Z of `spacing` only stands in for one that is not known.
        single_axes: the file's axes of length one that `data` leaves out, by their place in the file.
        indices: of a picture with a palette, the index behind each colour.
    """

    data: Any = field(repr=False)
    axes: str
    spacing: Mapping[str, float] = field(default_factory=dict)
    unit: str | None = None
    origin: Mapping[str, float] = field(default_factory=dict)
    direction: Array = field(default_factory=lambda: np.eye(3), repr=False)
    path: Path | None = None
    coarser: tuple["Image", ...] = field(default=(), repr=False)
    depth_is_assumed: bool = False
    is_labels: bool = False
    remarks: tuple[str, ...] = ()
    header: Mapping[str, Any] = field(default_factory=dict, repr=False)
    channel_names: tuple[str, ...] = ()
    files: tuple[Path, ...] = field(default=(), repr=False)
    is_medical: bool = False
    modality: str = ""
    window: tuple[float, float] | None = None
    is_inverted: bool = False
    step_is_assumed: bool = False
    single_axes: Mapping[int, str] = field(default_factory=dict, repr=False)
    indices: Any = field(default=None, repr=False)

    @property
    def name(self) -> str:
        return self.path.name if self.path else "The image"

    @property
    def levels(self) -> list[Any]:
        """The arrays of the pyramid, finest first."""
        return [self.data, *(level.data for level in self.coarser)]

    @property
    def sizes(self) -> dict[str, int]:
        return dict(zip(self.axes, self.data.shape, strict=True))

    @cached_property
    def spatial_axes(self) -> str:
        return "".join(letter for letter in self.axes if letter in SPACE)

    @cached_property
    def spatial_shape(self) -> tuple[int, ...]:
        return tuple(self.sizes[letter] for letter in self.spatial_axes)

    @property
    def time_points(self) -> int:
        return self.sizes.get("T", 1)

    @property
    def voxel_size(self) -> tuple[float, ...] | None:
        """`step` along each spatial axis, in array order; None if the file states no spacing."""
        return tuple(map(self.step, self.spatial_axes)) if self.spacing.keys() & set(SPACE) else None

    @property
    def lacks_slice_step(self) -> bool:
        """Whether this is a volume whose pixels have a size, and whose slices are an unknown distance apart."""
        is_volume = self.voxel_size is not None and self.sizes.get("Z", 1) > 1
        return is_volume and (self.step_is_assumed or "Z" not in self.spacing)

    @property
    def affine(self) -> Array:
        """(4, 4): takes (z, y, x, 1) to the world. A flat image has z = 0."""
        matrix = np.eye(4)
        matrix[:3, :3] = self.direction * [self.step(letter) for letter in SPACE]
        matrix[:3, 3] = [self.origin.get(letter, 0.0) for letter in SPACE]
        return matrix

    @property
    def notes(self) -> list[str]:
        """What was assumed or left out, in sentences."""
        notes = list(self.remarks)
        if self.depth_is_assumed:
            notes.append(f"{self.name} does not name its first axis, which is taken for depth.")
        if self.lacks_slice_step:
            notes.append(
                f"{self.name} states no distance between slices, so objects are measured in pixels. "
                "Give it under Axes, or with --spacing."
            )
        return notes

    def step(self, letter: str) -> float:
        """The stated spacing along an axis, or else the one that it is shown and solved with."""
        if letter in self.spacing or letter not in SPACE:
            return self.spacing.get(letter, 1.0)
        pixel = self.spacing.get("X", self.spacing.get("Y", 1.0))
        return 1.0 if letter == "Z" and PIXELS_FOR_UNIT_STEP[0] <= pixel <= PIXELS_FOR_UNIT_STEP[1] else pixel

    def with_axes(self, axes: str) -> "Image":
        """This image with other roles for its axes. A letter for each axis of the file brings back `single_axes`."""
        axes, shape = axes.strip().upper(), tuple(self.data.shape)
        if self.single_axes and len(axes) == len(shape) + len(self.single_axes):
            return self.unsqueezed().with_axes(axes)
        if not (len(axes) == len(set(axes)) == len(shape) and set("YX") <= set(axes) <= set("TCZYXS")):
            raise InputError(
                f"The axes {axes!r} do not fit {self.name}, of shape {shape}. "
                "Give each axis its own letter of T, C, Z, Y, X and S, with Y and X among them."
            )
        image = replace(self, axes=axes, depth_is_assumed=False, coarser=tuple(c.with_axes(axes) for c in self.coarser))
        has_same_channels = all(axes.find(letter) == self.axes.find(letter) for letter in "CS")
        return image if has_same_channels else image.with_channel_names(())

    def squeezed(self) -> "Image":
        """Without the axes of depth, time or unknown role that have length one. A slice keeps its place."""
        pairs = list(zip(self.axes, self.data.shape, strict=True))
        single = {place: a for place, (a, size) in enumerate(pairs) if size == 1 and a in f"TZ{UNKNOWN}"}
        if not single:
            return self

        def squeeze(level: Image) -> Image:
            kept = [place for place in range(len(pairs)) if place not in single]
            data = reshaped(level.data, [level.data.shape[place] for place in kept])
            return replace(level, data=data, axes="".join(self.axes[place] for place in kept), single_axes=single)

        return replace(squeeze(self), coarser=tuple(map(squeeze, self.coarser)))

    def unsqueezed(self) -> "Image":
        """With every axis that its file has."""
        if not self.single_axes:
            return self
        axes, shape = list(self.axes), list(self.data.shape)
        for place, letter in sorted(self.single_axes.items()):
            axes.insert(place, letter)
            shape.insert(place, 1)
        coarser = tuple(level.unsqueezed() for level in self.coarser)
        return replace(self, data=reshaped(self.data, shape), axes="".join(axes), single_axes={}, coarser=coarser)

    def as_labels(self) -> "Image":
        """With the indices of its palette in place of their colours, if it has one."""
        if self.indices is None:
            return self
        data, axes = reshaped(self.indices, self.data.shape[:-1]), self.axes[:-1]
        return replace(self, data=data, axes=axes, indices=None, coarser=(), channel_names=())

    def with_spacing(self, steps: Mapping[str, float], unit: str | None) -> "Image":
        """With these steps at its finest level. Unless Z is among them, an unknown slice step stays unknown."""
        is_assumed = "Z" not in steps and "Z" in self.axes and (self.step_is_assumed or "Z" not in self.spacing)
        steps = {letter: steps.get(letter, self.step(letter)) for letter in self.spatial_axes}

        def respace(level: Image) -> Image:
            spacing = {**level.spacing, **{a: level.step(a) / self.step(a) * step for a, step in steps.items()}}
            origin = level.origin
            if level is not self and origin:  # Its first voxel stays over the same voxel of the finest level.
                voxel = np.linalg.solve(self.affine, level.affine[:, 3])
                place = replace(self, spacing={**self.spacing, **steps}).affine @ voxel
                origin = dict(zip(SPACE, place[:3].tolist(), strict=True))
            return replace(level, spacing=spacing, origin=origin, unit=unit, step_is_assumed=is_assumed, header={})

        return replace(respace(self), coarser=tuple(map(respace, self.coarser)))

    def measurable(self) -> "Image":
        """This image, in pixels if the distance between its slices is unknown."""
        if not self.lacks_slice_step:
            return self
        return replace(self, spacing=stated(self.spacing, "T"), unit=None, origin={}, direction=np.eye(3))

    def level_of(self, data: Any) -> "Image":
        """A coarser array with the same axes, which covers the same field."""
        factors = {a: self.sizes[a] / size for a, size in zip(self.axes, data.shape, strict=True) if a in SPACE}
        origin = self.affine[:3] @ [*((factors.get(letter, 1) - 1) / 2 for letter in SPACE), 1]
        return replace(
            self,
            data=data,
            spacing={**self.spacing, **{letter: self.step(letter) * factor for letter, factor in factors.items()}},
            origin=dict(zip(SPACE, origin.tolist(), strict=True)),
            step_is_assumed=self.lacks_slice_step,
            coarser=(),
        )

    def with_channel_names(self, names: Sequence[str]) -> "Image":
        """This image with a name for each place along C, unless their number is wrong. Colours name themselves."""
        count = self.sizes.get("C", 1)
        names = [name.strip() for name in names] if len(names) == count else [""] * count
        if self.sizes.get("S") in (3, 4):
            names = [f"{name} {colour}".strip() for name in names for colour in COLOURS]
        else:
            names = [name for name in names for _ in range(self.sizes.get("S", 1))]
        named = tuple(names) if any(names) else ()
        return replace(self, channel_names=named, coarser=tuple(replace(c, channel_names=named) for c in self.coarser))

    def blank(self, axes: str) -> "Image":
        """Zeros in the same place with some of the axes, which take no memory."""
        zeros = np.broadcast_to(0, [self.sizes[letter] for letter in axes])
        return replace(self, data=zeros, axes=axes, coarser=tuple(level.blank(axes) for level in self.coarser))

    def check_axes(self) -> None:
        """Raise `InputError` if the role of an axis is unknown."""
        if UNKNOWN in self.axes:
            spare = iter(letter for letter in "ZCT" if letter not in self.axes)
            example = "".join(next(spare, UNKNOWN) if letter == UNKNOWN else letter for letter in self.axes)
            raise InputError(
                f"{self.name} has shape {tuple(self.data.shape)}, and does not say whether the axis of length "
                f"{self.data.shape[self.axes.index(UNKNOWN)]} is depth (Z), time (T) or channels (C). "
                f"State the axes, such as {example}."
            )

    def frame(self, time: int | None = None) -> Frame:
        """One time point, with all channels and colours, but no alpha, on a last axis. It reads no lazy data.

        Args:
            time: from 0. It may be left out unless the image is a time-lapse.

        Example:
            >>> segmenter = gs.Segmenter(*gs.read_image("movie.tif").frame(3))
        """
        self.check_axes()
        if (time is None and self.time_points > 1) or (time or 0) not in range(self.time_points):
            raise InputError(
                f"{self.name} has {self.time_points} time point(s). Choose one from 0 to {self.time_points - 1}."
            )
        picks = {"T": time or 0} if "T" in self.axes else {}
        if self.sizes.get("S") == 4:
            picks["S"] = 3
        space = list(self.spatial_axes)
        if math.prod(self.sizes.get(letter, 1) for letter in "CS") > 1:
            return Frame(view(self.data, self.axes, [*space, "CS"], picks), self.voxel_size, len(space))
        picks |= {letter: 0 for letter in "CS" if letter in self.axes}
        return Frame(view(self.data, self.axes, space, picks), self.voxel_size, None)


def alike_frames(frames: Sequence[Frame]) -> list[Frame]:
    """The frames with one `channel_axis`: if any has channels, a grey one gets an axis of one."""
    if all(frame.channel_axis is None for frame in frames):
        return list(frames)
    space = [SPACE[-len(frame.pixels.shape) :] if frame.channel_axis is None else None for frame in frames]
    return [
        Frame(view(pixels, axes, [*axes, "C"], {}) if axes else pixels, spacing, -1)
        for (pixels, spacing, _), axes in zip(frames, space, strict=True)
    ]


def window_of(low: Any, high: Any) -> tuple[float, float] | None:
    """A file's display range, if it states one that can be true."""
    if low is None or high is None or not -math.inf < float(low) < float(high) < math.inf:
        return None
    return float(low), float(high)


def stated(steps: Mapping[str, Any], axes: str) -> dict[str, float]:
    """Those of a file's steps that belong to `axes` and can be true."""
    return {a: float(steps[a]) for a in axes if steps.get(a) is not None and 0 < float(steps[a]) < math.inf}
