"""The images of one cosegmentation, checked against each other."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..grid import Array, corners, whole_region
from ..monitor import Monitor
from ..prompts import Box, Connect, Edit, KnownSlice, Prior, Prompt, Reading, Star, Template
from ..settings import Settings
from ..solvers.job import Job, Memo, refuse_above
from ..solvers.proposals.readings import marks_object
from ..terms.bins import Bins, colour_axes, grid_bins
from ..terms.marks import Marks
from ..terms.volume import Volume, normalise

MAX_IMAGES, MAX_MEGAVOXELS = 2000, 256  # of all images together


class Group:
    """The arguments of `cosegment`.

    Attributes:
        jobs: one an image. Where no prompt marks the object, the job has a box around the whole image.
        is_prompted: whether a box, an outline or an object seed marks each image's object.
        names: what to call each image in a message.
    """

    def __init__(
        self,
        images: Sequence[Any],
        channel_axis: int | None = None,
        prompts: Mapping[int, Iterable[Prompt]] | None = None,
        spacing: ArrayLike | Mapping[int, ArrayLike | None] | None = None,
        names: Sequence[str] | None = None,
        monitor: Monitor | None = None,
    ) -> None:
        self.monitor, given = monitor or Monitor(), {index: list(own) for index, own in (prompts or {}).items()}
        if not 0 < len(images) <= MAX_IMAGES:
            raise InputError(f"Give at least one image, and at most {MAX_IMAGES:,}.")
        self.names = [f"Image {index}" for index in range(len(images))] if names is None else list(names)
        if len(self.names) != len(images):
            raise InputError(f"There are {len(self.names)} names for {len(images)} images. Give one an image.")
        if strays := [index for index in given if index not in range(len(images))]:
            raise InputError(f"There are prompts for image {strays[0]}, but only {len(images)} images, counted from 0.")
        self.is_prompted = [any(map(marks_object, given.get(index, ()))) for index in range(len(images))]
        self.jobs = []
        for index, image in enumerate(images):
            with self.blaming(index):
                volume = Volume(image, spacing.get(index) if isinstance(spacing, Mapping) else spacing, channel_axis)
                self.jobs.append(self._job(volume, given.get(index, []), self.is_prompted[index]))
        self._check_alike()

    def __len__(self) -> int:
        return len(self.jobs)

    @contextmanager
    def blaming(self, index: int) -> Iterator[None]:
        """An `InputError` inside names this image."""
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.names[index]}: {error}") from error

    @cached_property
    def pixels(self) -> list[Array]:
        """Each whole image, (channels, *shape), on one scale for all, so that a colour means the same in each."""
        stored = [job.volume.read(whole_region(job.volume.shape)) for job in self.jobs]
        return self._parted(normalise(_joined(stored)).pixels)

    @cached_property
    def colours(self) -> list[Array]:
        """`pixels`, along at most three axes of colour."""
        if self.jobs[0].volume.channels == 1:
            return self.pixels
        return self._parted(colour_axes(_joined(self.pixels)))

    @cached_property
    def bins(self) -> list[Bins]:
        """Bins that mean the same colours in every image."""
        bins = grid_bins(_joined(self.pixels))
        return [bins._replace(of_voxel=part) for part in self._parted(bins.of_voxel)]

    def _parted(self, values: Array) -> list[Array]:
        shapes = [job.volume.shape for job in self.jobs]
        parts = np.split(values, np.cumsum([math.prod(shape) for shape in shapes])[:-1], axis=-1)
        return [part.reshape(*values.shape[:-1], *shape) for part, shape in zip(parts, shapes, strict=True)]

    def _job(self, volume: Volume, prompts: list[Prompt], is_prompted: bool) -> Job:
        whole = whole_region(volume.shape)
        refuse_above(Settings.max_megavoxels, whole, "crop it, or use a coarser level")
        for prompt in prompts:
            if isinstance(prompt, Connect | Edit | KnownSlice | Prior | Reading | Star | Template):
                raise InputError(f"Cosegmentation takes boxes, outlines and seeds, not a {type(prompt).__name__}.")
            if (getattr(prompt, "label", None) or 0) > 1:
                raise InputError("Cosegmentation finds one kind of object. Use the labels 0 and 1 only.")
        marks = Marks(prompts if is_prompted else [Box(*corners(whole)), *prompts], volume.shape)
        return Job(volume, marks, Settings(), self.monitor.silent(), Memo())

    def _check_alike(self) -> None:
        first = self.jobs[0].volume
        for name, job in zip(self.names, self.jobs, strict=True):
            for what, own, usual in (
                ("channels", job.volume.channels, first.channels),
                ("axes", job.volume.ndim, first.ndim),
            ):
                if own != usual:
                    raise InputError(f"{name} has {own} {what}, but {self.names[0]} has {usual}. Give all the same.")
        if sum(math.prod(job.volume.shape) for job in self.jobs) > MAX_MEGAVOXELS * 1e6:
            raise InputError(f"The images hold more than {MAX_MEGAVOXELS} megavoxels in all. Give fewer, or crop them.")


def _joined(images: list[Array]) -> Array:
    """All their voxels in a row, (channels, voxels)."""
    return np.concatenate([image.reshape(len(image), -1) for image in images], axis=1)
