"""What a project says about its image and about each object."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from functools import reduce
from importlib.metadata import version
from operator import or_
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ...grid import Array, Region
from ...prompts import Prompt, as_voxels
from ...result import Result
from ...settings import Settings
from ...tracing.growth import TreeClicks
from ...tracing.tree import Tree
from .excerpts import detach
from .fingerprint import fingerprint
from .masks import Mask

if TYPE_CHECKING:
    from ...tracing.tracer import Trace
    from ...tracing.tree_result import TreeTrace
    from ..image import Image

VERSION = version("napari-graphseg")

Frame: TypeAlias = tuple[int, ...]  # An index on each time axis.


@dataclass(frozen=True)
class Scene:
    """What a solver was shown of one frame: the voxel's size, and the fingerprint of each channel, in their order.

    Where those only sample a large frame, `under` has the fingerprints of the values under the mask that was found.
    """

    spacing: tuple[float, ...]
    channels: tuple[str, ...]
    under: tuple[str, ...] = ()

    @classmethod
    def of(cls, pixels: Any, spacing: ArrayLike | None = None, channel_axis: int | None = None) -> "Scene":
        """Takes a `Segmenter`'s arguments. It reads up to 16 megavoxels, so keep it as long as the segmenter."""
        sizes = np.asarray(1 if spacing is None else spacing, float)
        ndim = len(pixels.shape) - (channel_axis is not None)
        return cls(tuple(np.broadcast_to(sizes, ndim).tolist()), fingerprint(pixels, channel_axis))


@dataclass(frozen=True)
class ImageInfo:
    """The image that a project annotates.

    Attributes:
        path: its file or folder; None if it has none.
        shape: of the spatial axes, at `level`.
        scene: its first frame, with all channels.
        frames: the length of each time axis.
        level: the level of its pyramid that is annotated.
        axes: a letter for each axis of the file, such as "TZYX". None leaves that to the file.
        unit, origin, direction: as in `Image`.
        more_files: files whose channels follow the image's own, as paths from the image's folder.
        ignored: the channels, counted from 0, that are measured but not segmented on.
        has_slice_step: whether the file or the annotator has stated the distance between slices.
    """

    path: Path | None
    shape: tuple[int, ...]
    scene: Scene
    frames: tuple[int, ...] = ()
    level: int = 0
    axes: str | None = None
    unit: str | None = None
    origin: dict[str, float] = field(default_factory=dict)
    direction: Array | None = field(default=None, compare=False)
    more_files: tuple[str, ...] = ()
    ignored: tuple[int, ...] = ()
    has_slice_step: bool = False

    def time_of(self, frame: Frame) -> int:
        """The frame's number, counted through all the time axes."""
        return int(np.ravel_multi_index(frame, self.frames, mode="clip")) if frame and self.frames else 0

    def frame_at(self, time: int) -> Frame:
        """The way back from `time_of`."""
        return tuple(map(int, np.unravel_index(time, self.frames)))

    @classmethod
    def of(cls, image: "Image", level: int = 0) -> "ImageInfo":
        seen = (image, *image.coarser)[level]
        frames = (image.time_points,) if "T" in image.axes else ()
        geometry = image.unit, dict(seen.origin), image.direction
        info = cls(image.path, seen.spatial_shape, Scene.of(*seen.frame(0)), frames, level, image.axes, *geometry)
        return replace(info, has_slice_step="Z" in image.axes and not image.lacks_slice_step)


@dataclass(frozen=True)
class Certificate:
    """The numbers and words of a `Result`, and the version of this package that found it.

    `expected_dice` is kept with them, but is an estimate and no part of the proof.
    """

    energy: float
    lower_bound: float | None
    relative_gap: float | None
    scope: str
    verdict: str
    version: str
    expected_dice: float | None = None

    @classmethod
    def of(cls, result: Result, label: int | None = None) -> "Certificate":
        """The proof is always that of the whole result. With `label`, the estimate is that one object's."""
        proof = result.energy, result.lower_bound, result.relative_gap, result.scope, result.verdict
        return cls(*proof, VERSION, result.expected_dice if label is None else result.estimates.get(label))

    @property
    def gap(self) -> float | None:
        return None if self.lower_bound is None else self.energy - self.lower_bound

    def facts(self) -> dict[str, Any]:
        return vars(self) | {"gap": self.gap}


@dataclass(frozen=True, eq=False)
class Cut:
    """One solve. `mask` is where its result had `label`, before any correction by hand.

    `model` is, in every kind of step, the digest of the model that it was solved with, or "" for the shipped one.
    """

    scene: Scene
    prompts: tuple[Prompt, ...]
    settings: dict[str, Any]
    label: int
    mask: Mask
    certificate: Certificate
    model: str = ""

    @classmethod
    def of(
        cls,
        scene: Scene,
        prompts: Iterable[Prompt],
        settings: Settings,
        result: Result,
        label: int = 1,
        model: str = "",
    ) -> "Cut":
        """`prompts` came from `watch`, and were solved since."""
        mask = Mask.of_crop(result.region, result.region_labels == label)
        return cls(
            scene, tuple(map(detach, prompts)), asdict(settings), label, mask, Certificate.of(result, label), model
        )

    @property
    def method(self) -> str:
        return str(self.settings["method"])


@dataclass(frozen=True, eq=False)
class Traced:
    """One call of `trace`. `clicks` are the points that it was given; the rest is as in `Trace`."""

    scene: Scene
    clicks: Array
    path: Array
    radii: Array
    length: float
    mask: Mask
    certificate: Certificate
    model: str = ""

    @classmethod
    def of(cls, scene: Scene, clicks: ArrayLike, trace: "Trace", model: str = "") -> "Traced":
        points, mask = as_voxels(clicks, "The clicks", 2), Mask.of_voxels(trace.voxels)
        return cls(scene, points, trace.path, trace.radii, trace.length, mask, Certificate.of(trace), model)

    @property
    def method(self) -> str:
        return "trace"

    def tree(self, frame: Frame, coarseness: ArrayLike = 1) -> Tree:
        """The path in voxels of the full image, of which one of the traced level spans `coarseness`."""
        from ...tracing.centreline import smoothed  # Slow to import.

        count, radii = len(self.path), self.radii / self.scene.spacing[-1]
        tree = Tree(smoothed(self.path), radii, np.arange(count) - 1, np.zeros(count, int), frame).scaled(coarseness)
        return replace(tree, points=tree.points + (np.asarray(coarseness) - 1) / 2)


@dataclass(frozen=True, eq=False)
class TracedTree:
    """One tree, or what `clicks` added to one. Its centrelines are among the object's trees."""

    scene: Scene
    clicks: TreeClicks
    mask: Mask
    certificate: Certificate
    model: str = ""

    @classmethod
    def of(cls, scene: Scene, clicks: TreeClicks, result: "TreeTrace", model: str = "") -> "TracedTree":
        return cls(scene, clicks, Mask.of_voxels(result.voxels), Certificate.of(result.latest()), model)

    @property
    def method(self) -> str:
        return "trace"


Step: TypeAlias = Cut | Traced | TracedTree


@dataclass(frozen=True, eq=False)
class Record:
    """How an object came about. Its voxels are in the project's labels.

    Attributes:
        steps: one for each solve or trace that added to it or to its merged parts, and none if painted.
        trees: its centrelines, in voxels of the full image.
        notes: for the program that made it: numbers, text, arrays, and tuples and dicts of those.
        elsewhere: the steps and notes of each further frame in which it was solved from prompts.
        label_class: the value of its class; 0 for none.
        label_set: the number of the set that it lies in.
    """

    id: int
    name: str = ""
    frame: Frame = ()
    steps: tuple[Step, ...] = ()
    trees: tuple[Tree, ...] = ()
    notes: dict[str, Any] = field(default_factory=dict)
    elsewhere: dict[Frame, tuple[tuple[Step, ...], dict[str, Any]]] = field(default_factory=dict)
    label_class: int = 0
    label_set: int = 0

    def in_frame(self, frame: Frame) -> "Record":
        """The same record, with the steps and notes of `frame` in front."""
        if frame == self.frame:
            return self
        others = self.elsewhere | ({self.frame: (self.steps, self.notes)} if self.steps else {})
        steps, notes = others.pop(frame, ((), {}))
        return replace(self, frame=frame, steps=steps, notes=notes, elsewhere=others)

    @property
    def by_frame(self) -> list["Record"]:
        """`in_frame` for each frame that has steps."""
        return [own for frame in (self.frame, *self.elsewhere) if (own := self.in_frame(frame)).steps]

    @property
    def solved(self) -> Mask:
        """The voxels that the certificates are about."""
        return reduce(or_, (step.mask for step in self.steps), Mask())


@dataclass(frozen=True, eq=False)
class Candidate:
    """An object that is ready for `Project.accept`.

    Attributes:
        mask: its voxels, if they are not those of its steps, as after a correction by hand.
        id: None for a fresh one. If an object has this id, the candidate is added to it.
        replaces: whether it takes the place of that object's voxels and steps in its frame instead.
        trees: its centrelines. With `id`, None leaves those of the object as they are.
    """

    steps: tuple[Step, ...] = ()
    mask: Mask | None = None
    id: int | None = None
    replaces: bool = False
    name: str = ""
    trees: tuple[Tree, ...] | None = None
    notes: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def each(
        cls, scene: Scene, prompts: Iterable[Prompt], settings: Settings, result: Result, model: str = ""
    ) -> dict[int, "Candidate"]:
        """One for each label of a result. `prompts` came from `watch`, and were solved since."""
        given = tuple(map(detach, prompts))
        return {
            label: cls((Cut(scene, given, asdict(settings), label, mask, Certificate.of(result, label), model),))
            for label, mask in masks_in(result.region, result.region_labels).items()
        }


def masks_in(region: Region, labels: Array) -> dict[int, Mask]:
    """The mask of each label other than 0 in a crop. The labels are small numbers."""
    from scipy.ndimage import find_objects  # Slow to import.

    labels = labels.astype(np.promote_types(labels.dtype, np.uint8), copy=False)
    masks = {}
    for label, crop in enumerate(find_objects(labels), 1):
        if crop is not None:
            spans = zip(crop, region, strict=True)
            place = tuple(slice(own.start + span.start, own.stop + span.start) for own, span in spans)
            masks[label] = Mask.of_crop(place, labels[crop] == label)
    return masks
