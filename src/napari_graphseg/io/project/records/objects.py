"""How an object came about: its solves and traces, with their prompts and certificates."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from functools import reduce
from importlib.metadata import version
from operator import or_
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ....grid import Array
from ....prompts import Prompt, as_voxels
from ....result import Result
from ....settings import Settings
from ....tracing.growth import TreeClicks
from ....tracing.tree import Tree
from .excerpts import detach
from .image import Frame, Scene
from .masks import Mask, masks_in

if TYPE_CHECKING:
    from ....tracing.tracer import Trace
    from ....tracing.tree_result import TreeTrace

VERSION = version("napari-graphseg")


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
        from ....tracing.centreline import smoothed  # Slow to import.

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
