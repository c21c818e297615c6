"""Frames and the labels that are given for some of them, checked and read one at a time."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..grid import Array
from ..terms.volume import Volume
from .methods import DIRECTIONS


class Movie:
    """The arguments of `follow` and `track`. An index gives a frame.

    Attributes:
        given: for each frame with labels, in order, the ids in it.
    """

    def __init__(
        self,
        frames: Any,
        labels: ArrayLike | Mapping[int, ArrayLike],
        spacing: ArrayLike | None,
        channel_axis: int | None,
    ) -> None:
        self._frames, self._spacing, self._channel_axis = frames, spacing, channel_axis
        self._labels = labels if isinstance(labels, Mapping) else {0: labels}
        for frame in self._labels:
            if frame not in range(len(frames)):
                raise InputError(
                    f"Labels are given for frame {frame}, but there are {len(frames)} frames, counted from 0."
                )
        self._first = min(self._labels, default=0)
        if self._labels:
            first = Volume(frames[self._first], spacing, channel_axis)
            self.shape, self._channels = first.shape, first.channels
        self.given = {int(frame): _ids_in(self.labels(frame)) for frame in sorted(self._labels)}
        if not any(self.given.values()):
            raise InputError(f"The labels of frame {self._first} are empty. Mark an object to follow.")

    def __len__(self) -> int:
        return len(self._frames)

    def __getitem__(self, frame: int) -> Volume:
        volume = Volume(self._frames[frame], self._spacing, self._channel_axis)
        if (volume.shape, volume.channels) != (self.shape, self._channels):
            raise InputError(
                f"Frame {frame} differs from frame {self._first} in shape or channels. They must all be alike."
            )
        return volume

    def labels(self, frame: int) -> Array:
        """Those given, or else zeros."""
        if frame not in self._labels:
            return np.zeros(self.shape, np.uint8)
        return self.checked(self._labels[frame], f"The labels of frame {frame}")

    def checked(self, labels: ArrayLike, name: str) -> Array:
        given = np.asarray(labels)
        if given.shape != self.shape or given.dtype.kind not in "biu" or given.min() < 0:
            raise InputError(
                f"{name} are {given.dtype} of shape {given.shape}. "
                f"Give integers from 0 up, of the frame's shape, {self.shape}."
            )
        return given

    def runs(self, direction: str) -> list[range]:
        """The frames to go through: forwards, backwards or both, each from the same given frame."""
        if direction not in DIRECTIONS:
            raise InputError(f"direction must be one of {', '.join(DIRECTIONS)}, not {direction!r}.")
        start = max(self.given) if direction == "backwards" else min(self.given)
        forwards, backwards = range(start, len(self)), range(start, -1, -1)
        return {"both": [forwards, backwards], "forwards": [forwards], "backwards": [backwards]}[direction]


def _ids_in(labels: Array) -> list[int]:
    return [int(label) for label in np.unique(labels[labels != 0])]
