"""Prompts, checked against the image and reconciled with each other."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..energy import BACKGROUND, OBJECT
from ..errors import InputError
from ..grid import Array, Region, bounding_region, corners, enclosing, extent, region_around, region_holding, within
from ..prompts import Box, Connect, Edit, KnownSlice, Occupied, Outline, Prior, Prompt, Reading, Seeds, Star, Template
from .slices import Section

# Room that a box gains around an object seed outside it, as a share of its size.
SEED_ROOM = 0.1
SEED_BLOCK = 128  # voxels a side; what lies under the seeds is read by such blocks, as they may be far apart


class Roi(NamedTuple):
    """A region of interest, from a box or an outline: the voxels of `region` in `mask`, or all of them."""

    region: Region
    mask: Array | None = None


class Marks:
    """What the prompts say about one object or, with several, about all of them as one.

    Attributes:
        rois: the ROIs of boxes and outlines, clipped to the image and grown to hold the object seeds.
        strokes: the seed prompts in their order. Stars' centres and connections' ends count as object seeds.
        edits, slices: what was set by hand. `hard` leaves these out, as the methods fit without them.
        connects: the connections, each with its name for messages.
        object_seeds, background_seeds: (n, ndim). Of two seeds on one voxel, only the later is kept.
    """

    def __init__(self, prompts: Iterable[Prompt], shape: tuple[int, ...]) -> None:
        self.shape, self.prompts = shape, list(prompts)
        self.rois: list[Roi] = []
        self._occupied: list[Occupied] = []
        self.strokes: list[Seeds] = []
        self.connects: list[tuple[str, Connect]] = []
        self.edits: dict[Edit, Roi] = {}
        self.slices: list[Section] = []
        self.priors: list[Prior] = []
        self.stars: list[Star] = []
        self.template: Template | None = None
        for number, prompt in enumerate(self.prompts, 1):
            name = f"Prompt {number} ({type(prompt).__name__})"
            if isinstance(prompt, Box):
                self.rois.append(Roi(self._clip(prompt.start, prompt.stop, name)))
            elif isinstance(prompt, Outline):
                self.rois.append(self._outline(prompt, name))
            elif isinstance(prompt, Seeds):
                self.strokes += [self._check_seeds(prompt, name)] if prompt.points.size else []
            elif isinstance(prompt, Edit):
                self.edits[prompt] = self._outline(prompt, name)
            elif isinstance(prompt, KnownSlice):
                self.slices.append(self._section(prompt, name))
            elif isinstance(prompt, Occupied):
                self._check_shape(getattr(prompt.labels, "shape", ()), name)
                self._occupied.append(prompt)
            elif isinstance(prompt, Connect):
                self.connects.append((name, prompt))
                self.strokes += [self._check_seeds(Seeds([end]), name) for end in (prompt.a, prompt.b) if end]
            elif isinstance(prompt, Star):
                self.stars.append(prompt)
                self.strokes.append(self._check_seeds(Seeds(prompt.centres), name))
            elif isinstance(prompt, Prior):
                self._check_shape(getattr(prompt.probability, "shape", ()), name)
                self.priors.append(prompt)
            elif isinstance(prompt, Template):
                self._check_ndim(prompt.mask.ndim, name)
                self.template = prompt
            elif not isinstance(prompt, Reading):
                raise InputError(f"{name} is not a prompt. Use gs.Box, gs.Outline or gs.Seeds.")
        points, labels = latest_seeds(self.strokes, shape)
        self.object_seeds, self.background_seeds = points[labels != 0], points[labels == 0]
        self._drop_occupied_seeds()
        if not (self.rois or self.priors or len(self.object_seeds)):
            if not any(section.region for section in self.slices):
                raise InputError("Nothing marks the object. Draw a box around it, or click inside it.")
            self.rois.append(Roi(self._around_slices()))
        self._hold_object_seeds()
        for name, connect in self.connects:
            self._hold_ends(connect, name)

    @property
    def bounds(self) -> Region:
        """The smallest region that holds the ROIs or, without any, the object seeds."""
        if self.rois:
            return enclosing(roi.region for roi in self.rois)
        return region_holding(self.object_seeds, 0, self.shape)

    @property
    def clicks(self) -> Array:
        """The object seeds, less the ends of connections."""
        ends = {end for _, connect in self.connects for end in (connect.a, connect.b)}
        clicks: Array = self.object_seeds[[tuple(seed) not in ends for seed in self.object_seeds.tolist()]]
        return clicks

    def _around_slices(self) -> Region:
        """A box with room for the object's voxels on the known slices, of which there must be one."""
        bounds = enclosing(section.region for section in self.slices if section.region)
        return region_around(*corners(bounds), np.maximum(SEED_ROOM * np.array(extent(bounds)), 2), self.shape)

    def inside(self, region: Region) -> Array:
        """Where in `region` the object may lie. Without ROIs that is all but its rim, unless the image ends there."""
        inside = np.zeros(extent(region), bool)
        start, stop = corners(region)
        interior = Roi(region_around(start + (start > 0), stop - (stop < self.shape), 0, self.shape))
        for roi in self.rois or [interior]:
            if roi.mask is None:
                inside[within(roi.region, region)] = True
            else:
                inside[within(roi.region, region)] |= roi.mask[within(region, roi.region)]
        return inside

    def occupied(self, region: Region) -> Array:
        """Where in `region` other objects lie. They are background, but say nothing of how background looks."""
        occupied = np.zeros(extent(region), bool)
        for prompt in self._occupied:
            occupied |= np.asarray(prompt.labels[region]) != 0
        return occupied

    def seeded(self, region: Region) -> Array:
        """Where in `region` the object seeds lie."""
        seeded = np.zeros(extent(region), bool)
        seeded[tuple(local(self.object_seeds, region).T)] = True
        return seeded

    def hard(self, region: Region, occupied: Array | None = None) -> Array:
        """The hard constraints in `region`. A given `occupied` is used instead of reading the other objects again."""
        occupied = self.occupied(region) if occupied is None else occupied
        hard = (~self.inside(region) | occupied) * np.int8(BACKGROUND)
        hard[tuple(local(self.background_seeds, region).T)] = BACKGROUND
        hard[tuple(local(self.object_seeds, region).T)] = OBJECT
        return hard

    def _check_shape(self, shape: tuple[int, ...], name: str) -> None:
        if tuple(shape) != self.shape:
            raise InputError(f"{name} has shape {tuple(shape)}; give it the image's spatial shape, {self.shape}.")

    def _check_ndim(self, ndim: int, name: str) -> None:
        if ndim != len(self.shape):
            raise InputError(
                f"{name} has {ndim} coordinates, but the image has {len(self.shape)} spatial axes, of shape "
                f"{self.shape}. Give one coordinate an axis or, if an axis holds channels, give channel_axis."
            )

    def _clip(self, start: tuple[int, ...], stop: tuple[int, ...], name: str) -> Region:
        self._check_ndim(len(start), name)
        region = region_around(start, stop, 0, self.shape)
        if 0 in extent(region):
            raise InputError(
                f"{name}, from {start} to {stop}, is empty or lies outside the image, of shape {self.shape}. "
                "Draw it around the object."
            )
        return region

    def _section(self, known: KnownSlice, name: str) -> Section:
        axis, index = known.axis, known.index
        if len(self.shape) != 3 or index not in range(self.shape[axis]):
            raise InputError(f"{name}: an image of shape {self.shape} has no slice {index} across axis {axis}.")
        if known.origin is None and known.mask.shape != (flat := self.shape[:axis] + self.shape[axis + 1 :]):
            raise InputError(f"{name} has shape {known.mask.shape}; give it the slice's shape, {flat}, or an origin.")
        if not known.mask.any():
            return Section(axis, index)
        origin = np.insert(known.origin or (0, 0), axis, index)
        region, voxels = self._outline(Outline(np.expand_dims(known.mask, axis), origin), name)
        return Section(axis, index, region, np.asarray(voxels))

    def _outline(self, outline: Outline | Edit, name: str) -> Roi:
        if outline.origin is None:
            self._check_shape(outline.mask.shape, name)
        origin = outline.origin or (0,) * len(self.shape)
        self._check_ndim(outline.mask.ndim, name)
        self._check_ndim(len(origin), name)
        whole = tuple(slice(first, first + size) for first, size in zip(origin, outline.mask.shape, strict=True))
        region = self._clip(origin, tuple(s.stop for s in whole), name)
        mask = outline.mask[within(region, whole)]
        if not mask.any():
            raise InputError(f"{name} encloses no voxel of the image. Draw it around the object.")
        tight = bounding_region(mask)
        start, stop = corners(tight) + corners(region)[0]
        return Roi(region_around(start, stop, 0, self.shape), mask[tight])

    def _check_seeds(self, seeds: Seeds, name: str) -> Seeds:
        self._check_ndim(seeds.points.shape[1], name)
        outside = ((seeds.points < 0) | (seeds.points >= self.shape)).any(axis=1)
        if outside.any():
            point = tuple(seeds.points[outside][0].tolist())
            raise InputError(f"{name} has the point {point} outside the image, of shape {self.shape}. Move it inside.")
        return seeds

    def _drop_occupied_seeds(self) -> None:
        if self._occupied and len(seeds := self.object_seeds):
            blocks = np.ravel_multi_index(tuple(seeds.T // SEED_BLOCK), self.shape)
            is_free = np.ones(len(seeds), bool)
            for block in np.unique(blocks):
                near = seeds[blocks == block]
                region = region_holding(near, 0, self.shape)
                is_free[blocks == block] = ~self.occupied(region)[tuple(local(near, region).T)]
            self.object_seeds = seeds[is_free]
            if not self.rois and not len(self.object_seeds):
                raise InputError("The click lies on an object that is already accepted. Click on a new object.")

    def _hold_ends(self, connect: Connect, name: str) -> None:
        for end in filter(None, (connect.a, connect.b)):
            if not (self.object_seeds == end).all(axis=1).any():
                raise InputError(f"{name} ends at {end}, on a later background seed or an accepted object. Move one.")
            if self.rois and connect.width:
                self.rois.append(Roi(region_around(end, np.add(end, 1), connect.width // 2, self.shape)))

    def _hold_object_seeds(self) -> None:
        """Grow the nearest ROI to the object seeds that lie outside all of them."""
        stray = self.object_seeds
        for roi in self.rois:
            start, stop = corners(roi.region)
            held: Array = np.all((stray >= start) & (stray < stop), axis=1)
            if roi.mask is not None:
                held[held] = roi.mask[tuple((stray[held] - start).T)]
            stray = stray[~held]
        if not self.rois or not len(stray):
            return
        nearest = np.argmin([np.abs(stray - _clamp(stray, roi.region)).sum(axis=1) for roi in self.rois], axis=0)
        for index in np.unique(nearest):
            roi, seeds = self.rois[index], stray[nearest == index]
            room = np.maximum(SEED_ROOM * np.array(extent(roi.region)), 2)
            around = region_holding(seeds, room, self.shape)
            if roi.mask is None:
                self.rois[index] = Roi(enclosing([around, roi.region]))
            else:
                voxels = np.argwhere(roi.mask) + corners(roi.region)[0]
                closest = voxels[np.abs(voxels - seeds.mean(axis=0)).sum(axis=1).argmin()]
                self.rois.append(Roi(enclosing([around, region_around(closest, closest, room, self.shape)])))


def latest_seeds(strokes: list[Seeds], shape: tuple[int, ...]) -> tuple[Array, Array]:
    """Each seeded voxel once, (n, ndim), and the label that it was given last."""
    points = np.concatenate([np.empty((0, len(shape)), np.int64), *(s.points for s in strokes)])[::-1]
    labels = np.repeat([s.label for s in strokes], [len(s.points) for s in strokes])[::-1]
    kept = np.unique(np.ravel_multi_index(tuple(points.T), shape), return_index=True)[1]
    return points[kept], labels[kept]


def local(points: Array, region: Region) -> Array:
    """The points that lie in `region`, in its coordinates."""
    start, stop = corners(region)
    shifted: Array = points[((points >= start) & (points < stop)).all(axis=1)] - start
    return shifted


def _clamp(points: Array, region: Region) -> Array:
    start, stop = corners(region)
    clamped: Array = np.clip(points, start, stop - 1)
    return clamped
