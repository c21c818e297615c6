"""Between a project's trees, which are in voxels of the full image, and the voxels of the level that it annotates."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from ...grid import Array
from ...tracing.tree import Tree
from .reader import ProjectReader
from .records.masks import Mask


@dataclass(frozen=True)
class TreeSpace:
    """The annotated level in the unit of its `spacing`. One of its voxels spans `coarseness` of the full image's."""

    shape: tuple[int, ...]
    spacing: Array
    coarseness: Array

    @classmethod
    def of(cls, project: ProjectReader) -> "TreeSpace":
        """Only a coarser level needs the image."""
        info = project.image
        full = project.case.image.spatial_shape if info.level else info.shape
        return cls(info.shape, np.array(info.scene.spacing), np.divide(full, info.shape))

    def placed(self, tree: Tree) -> Tree:
        """From voxels of the full image to the unit of the spacing, measured from the level's first voxel."""
        return replace(tree, points=tree.points - (self.coarseness - 1) / 2).scaled(self.spacing / self.coarseness)

    def stored(self, tree: Tree) -> Tree:
        """The way back from `placed`."""
        tree = tree.scaled(self.coarseness / self.spacing)
        return replace(tree, points=tree.points + (self.coarseness - 1) / 2)

    def tube(self, placed: Tree) -> Mask:
        from ...tracing.tubes import tube  # Slow to import.

        return Mask.of_voxels(tube(placed, self.spacing, self.shape))


def shared_out(
    project: ProjectReader, trees: Iterable[Tree], frame: tuple[int, ...], first: Mask, second: Mask
) -> tuple[tuple[Tree, ...], tuple[Tree, ...]]:
    """What lies of an object's trees in each of two parts of its mask. Those of other frames go with the first."""
    shares: tuple[list[Tree], list[Tree]] = [], []
    for tree in trees:
        if tree.frame != frame:
            shares[0].append(tree)
            continue
        from ...tracing.tubes import divided  # Slow to import.

        space = TreeSpace.of(project)
        sides = divided(space.placed(tree), first.voxels(), second.voxels(), space.spacing, space.shape)
        for share, parts in zip(shares, sides, strict=True):
            share += map(space.stored, parts)
    return tuple(shares[0]), tuple(shares[1])
