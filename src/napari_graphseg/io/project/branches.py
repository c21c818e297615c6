"""A project's trees measured on its image, in the image's unit."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...grid import Array, corners, region_holding
from ...tracing.morphometry import Profile, branch_path, branches_of
from ...tracing.tree import TYPES, Tree
from ...tracing.tubes import densified
from ..table import Cell, unit_of
from .reader import ProjectReader
from .records.masks import BLOCK, grouped
from .tree_space import TreeSpace

_KINDS = {code: name for name, code in TYPES.items()}


@dataclass(frozen=True)
class BranchRow:
    """One branch, with the fields of `Branches`. Trees and branches count from 1.

    Attributes:
        id, name: its object's. A tree without an object has the id None.
        tree: among that object's trees.
        tips, forks: of the whole tree.
    """

    id: int | None
    name: str
    time: int | None
    tree: int
    branch: int
    parent: int | None
    order: int
    type: str
    children: int
    length: float
    radius: float
    tortuosity: float | None
    path_distance: float
    tips: int
    forks: int
    unit: str
    channel_names: tuple[str, ...]
    means: tuple[float | None, ...]

    def cells(self) -> dict[str, Cell]:
        """The values by column, with None for an empty cell."""
        cells = {key: cell for key, cell in vars(self).items() if not isinstance(cell, tuple)}
        if self.time is None:
            del cells["time"]
        for number, (name, mean) in enumerate(zip(self.channel_names, self.means, strict=True), 1):
            cells |= {f"channel_{number}": name, f"mean_{number}": mean}
        return cells


def branch_rows(project: ProjectReader, id: int | None) -> Iterator[BranchRow]:
    """Those of an object's trees or, for None, of the trees without one."""
    record, image = None if id is None else project.record(id), project.case.image.measurable()
    for number, stored in enumerate(project.loose_trees() if record is None else record.trees, 1):
        tree, values = _sampled(project, stored)
        names = image.channel_names if len(image.channel_names) == values.shape[1] else ("",) * values.shape[1]
        common: dict[str, Any] = {
            "id": id,
            "name": record.name if record else "",
            "time": project.image.time_of(tree.frame) if "T" in image.axes else None,
            "tree": number,
            "tips": len(tree.tips),
            "forks": len(tree.forks),
            "unit": unit_of(image),
            "channel_names": names,
        }
        columns = (column.tolist() for column in branches_of(tree, values))
        for branch, entries in enumerate(zip(*columns, strict=True), 1):
            parent, order, code, children, length, radius, tortuosity, path_distance, means = entries
            yield BranchRow(
                branch=branch,
                parent=parent + 1 or None,
                order=order,
                type=_KINDS.get(code, f"type {code}"),
                children=children,
                length=length,
                radius=radius,
                tortuosity=_known(tortuosity),
                path_distance=path_distance,
                means=tuple(map(_known, means)),
                **common,
            )


def profile_of(project: ProjectReader, stored: Tree, node: int) -> Profile:
    """Along the node's branch, with an entry for about every voxel."""
    path, values = _sampled(project, branch_path(stored, node))
    return Profile(path.steps.cumsum(), path.radii, values)


def in_unit(project: ProjectReader, stored: Tree) -> Tree:
    return stored.scaled(project.case.image.measurable().voxel_size or 1)


def _sampled(project: ProjectReader, stored: Tree) -> tuple[Tree, Array]:
    """The tree with a node in every voxel, and (n, channels) values there: NaN outside the image."""
    space = TreeSpace.of(project)
    dense = densified(space.placed(stored), space.spacing, space.shape)[0]
    pixels, _, channel_axis = project.case.level.frame(project.image.time_of(stored.frame))
    values = np.full((len(dense.points), 1 if channel_axis is None else pixels.shape[-1]), np.nan)
    places = np.floor(dense.points / space.spacing + 0.5)
    inside = np.flatnonzero(((places >= 0) & (places < space.shape)).all(axis=1))
    blocks = np.ravel_multi_index(tuple((places[inside].astype(int) // BLOCK[len(space.shape)]).T), space.shape)
    for nodes in grouped(blocks, inside).values():  # A lazy image is read only where the tree runs.
        region = region_holding(voxels := places[nodes].astype(int), 0, space.shape)
        values[nodes] = np.asarray(pixels[region])[tuple((voxels - corners(region)[0]).T)].reshape(len(nodes), -1)
    return in_unit(project, space.stored(dense)), values


def _known(value: float) -> float | None:
    return None if math.isnan(value) else value
