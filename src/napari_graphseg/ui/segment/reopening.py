"""An accepted object's marks, as its record keeps them and as they come back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from napari.layers import Labels
from scipy.spatial import KDTree

from ...grid import Array, Region, corners, extent, region_around
from ...io.project import Cut, Mask, Record
from ...prompts import Occupied, Prior, Prompt, Seeds
from ...result import Result
from ..layers.navigation import places_of
from ..layers.own_layers import Use
from ..layers.source import Frame, FrameView, Source
from ..marking.marks import BACKGROUND, OBJECT, Mark, Reopened
from ..marking.shelf import Shelved
from ..workspace import Workspace

BOX_ROOM, LEAST_ROOM = 0.25, 4  # Around an object that has no marks: a share of its size, and voxels.


@dataclass(frozen=True)
class Sifted:
    """Where `labels` has the object `id` or, with `others`, any other."""

    labels: FrameView
    id: int
    others: bool

    @property
    def shape(self) -> tuple[int, ...]:
        return self.labels.shape

    def __getitem__(self, region: Region) -> Array:
        found = self.labels[region]
        return np.asarray((found != self.id) & (found != 0) if self.others else found == self.id)


@dataclass(frozen=True)
class Details:
    """The (n, ndim) voxels that any solve would smooth away from a reopened object, or into it."""

    spurs: Array
    holes: Array

    @classmethod
    def lost_in(cls, plain: Result, voxels: Prior) -> "Details":
        """`plain` was solved from `voxels` with no seeds."""
        had, has = np.asarray(voxels.probability[plain.region]), plain.region_labels != 0
        return cls(*(np.argwhere(part) + corners(plain.region)[0] for part in (had & ~has, has & ~had)))

    def as_edits(self, result: Result, prompts: Sequence[Prompt]) -> tuple[Seeds, ...]:
        """Wherever no seed says otherwise. Of several objects, a spur goes to the nearest."""
        seeded = [prompt.points for prompt in prompts if isinstance(prompt, Seeds)]
        taken = np.ravel_multi_index(tuple(np.concatenate([self.spurs[:0], *seeded]).T), result.shape)
        spurs, holes = (
            voxels[~np.isin(np.ravel_multi_index(tuple(voxels.T), result.shape), taken)]
            for voxels in (self.spurs, self.holes)
        )
        labels, owners = result.region_labels, np.ones(len(spurs), int)
        if len(spurs) and labels.max() > 1:
            owners = labels[labels != 0][KDTree(np.argwhere(labels) + corners(result.region)[0]).query(spurs)[1]]
        edits = [Seeds(holes, 0), *(Seeds(spurs[owners == label], label) for label in np.unique(owners))]
        return tuple(edit for edit in edits if len(edit.points))


def written_down(marks: Sequence[Mark], workspace: Workspace) -> tuple[dict[str, Any], ...]:
    """The marks in the image's data coordinates, whichever layers they are in."""
    uses = {layer.unique_id: use for layer, use in workspace.uses.items()}
    return tuple(
        {
            "use": uses[mark.layer_id].value,
            "kind": mark.kind,
            "label": mark.label,
            "places": mark.places,
            "value": min(mark.value, 1) if uses[mark.layer_id] is Use.PREVIEW else mark.value,
            "depth": mark.depth,
            "reading": mark.reading,
            "stands_for": mark.stands_for,
        }
        for mark in marks
    )


def marks_of(record: Record, mask: Mask, source: Source, layer: Labels) -> tuple[Reopened, list[Shelved]]:
    """What gives the object that is now `mask` in `layer` again.

    If its marks alone do not, as after a correction by hand, it starts from its voxels, in a box that holds them all,
    with those of its clicks and strokes that still agree.
    """
    frame, room, neighbours = record.frame, None, None
    marks = [_read(note) for note in record.notes.get("marks", ())]
    if not marks or record.notes["from_voxels"] or mask != record.solved:
        margin = np.maximum(BOX_ROOM * np.array(extent(mask.region)), LEAST_ROOM)
        room = region_around(*corners(mask.region), margin, source.spatial_shape)
        agreeing = (Shelved(use, replace(mark, reading=None)) for use, mark in marks if _agrees(mark, mask, source))
        marks = [box_around(room, frame, source), *agreeing]
    elif isinstance(cut := record.steps[0], Cut):
        neighbours = next((prompt for prompt in cut.prompts if isinstance(prompt, Occupied)), None)
    tag = Reopened(layer.unique_id, record.id, frame, room, neighbours)
    return tag, [Shelved(use, replace(mark, reopens=tag)) for use, mark in marks]


def box_around(region: Region, frame: Frame, source: Source) -> Shelved:
    """The rectangle that makes the box `region`. In a volume it lies on the middle slice, and has a depth."""
    start, stop = corners(region)
    vertices = np.tile((start + stop) // 2, (4, 1))
    vertices[:, -2:] = np.where([(0, 0), (0, 1), (1, 1), (1, 0)], stop[-2:] - 1, start[-2:])
    depth = (int(start[0]), int(stop[0])) if len(region) == 3 else None
    places = places_of(source, frame, vertices)
    return Shelved(Use.BOXES, Mark(None, None, "rectangle", OBJECT, places, places, depth=depth))


def _read(note: dict[str, Any]) -> Shelved:
    own = {name: value for name, value in note.items() if name != "use"}
    return Shelved(Use(note["use"]), Mark(None, None, data=note["places"], **own))


def _agrees(mark: Mark, mask: Mask, source: Source) -> bool:
    if mark.kind not in ("click", "stroke") or mark.label not in (OBJECT, BACKGROUND):
        return False
    seeds = Mask.of_voxels(np.rint(source.in_space(mark.places)))
    return not (seeds - mask if mark.label == OBJECT else seeds & mask)
