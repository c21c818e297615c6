"""The frames of a time-lapse, or the slices of a volume, as one sequence."""

from dataclasses import dataclass
from typing import Any

from ....errors import InputError
from ...arrays.views import view
from ...image import SPACE
from ..case import Case
from ..records.image import Frame
from ..records.inferred import FrameIndex


@dataclass(frozen=True)
class Series:
    """The frames, or the slices of one frame, that `start` is one of. `index` is its place among them."""

    start: FrameIndex
    index: int
    length: int
    time_axis: int = 0

    @classmethod
    def of_frames(cls, frames: tuple[int, ...], frame: Frame) -> "Series":
        """Along the first of the time axes, of the lengths `frames`, that has several."""
        if (axis := next((axis for axis, length in enumerate(frames) if length > 1), None)) is None:
            raise InputError("The image has only one time point. Track through its slices, or correct its axes.")
        return cls(FrameIndex(frame), frame[axis], frames[axis], axis)

    @classmethod
    def of_slices(cls, shape: tuple[int, ...], frame: Frame, axis: int, index: int) -> "Series":
        if len(shape) != 3 or axis not in range(3):
            raise InputError(f"An image of shape {shape} has no slices across axis {axis}.")
        return cls(FrameIndex(frame, axis, index), index, shape[axis])

    @property
    def noun(self) -> str:
        return "frame" if self.start.axis is None else "slice"

    def frame_index(self, index: int) -> FrameIndex:
        """The frame or slice at this place in the series."""
        return FrameIndex(self.frame(index)) if self.start.axis is None else self.start._replace(slice=index)

    def frame(self, index: int) -> Frame:
        """The frame at this place, or the one that the slices are of."""
        if self.start.axis is not None:
            return self.start.frame
        return tuple(index if axis == self.time_axis else at for axis, at in enumerate(self.start.frame))


class SeriesPixels:
    """The pixels of each frame or slice, read only when they are reached. `geometry` is (spacing, channel_axis)."""

    def __init__(self, case: Case, series: Series) -> None:
        self._case, self._series, across = case, series, series.start.axis
        _, spacing, channel_axis = case.pixels(series.start.frame)
        if across is not None:
            spacing, channel_axis = spacing and spacing[:across] + spacing[across + 1 :], channel_axis and 2
        self.geometry = spacing, channel_axis

    def __len__(self) -> int:
        return self._series.length

    def __getitem__(self, index: int) -> Any:
        frame, across, at = self._series.frame_index(index)
        pixels, _, channel_axis = self._case.pixels(frame)
        if across is None:
            return pixels
        axes = SPACE if channel_axis is None else f"{SPACE}C"
        return view(pixels, axes, axes.replace(SPACE[across], ""), {SPACE[across]: at})
