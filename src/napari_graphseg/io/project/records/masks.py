"""Sets of voxels that stay small however far apart the voxels lie."""

import hashlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from ....grid import Array, Region, bounding_region, corners, extent, within

Origin = tuple[int, ...]

BLOCK = {2: (128, 128), 3: (16, 64, 64)}  # Part of the file format.


def block_at(origin: Origin) -> Region:
    return tuple(slice(first, first + side) for first, side in zip(origin, BLOCK[len(origin)], strict=True))


def blocks_over(region: Region) -> Iterator[Origin]:
    sides = BLOCK[len(region)]
    return itertools.product(*(range(s.start // n * n, s.stop, n) for s, n in zip(region, sides, strict=True)))


def by_block(voxels: Array) -> Iterator[tuple[Origin, Array]]:
    """Each block that holds any of the (n, ndim) voxels, with their rows. There must be one."""
    sides = BLOCK[voxels.shape[1]]
    origins = voxels // sides * sides
    order = np.lexsort(origins.T)
    for rows in np.split(order, np.flatnonzero(np.diff(origins[order], axis=0).any(axis=1)) + 1):
        yield tuple(origins[rows[0]].tolist()), rows


def ids_in(labels: Array) -> set[int]:
    """Those other than 0. Only the first of each run is sorted."""
    flat = labels.ravel()
    return {*flat[:1].tolist(), *np.unique(flat[1:][flat[1:] != flat[:-1]]).tolist()} - {0}


@dataclass(frozen=True, eq=False)
class Mask:
    """`blocks` holds, under its first voxel, each block of a fixed grid that has a voxel of the set."""

    blocks: dict[Origin, Array] = field(default_factory=dict, repr=False)

    @classmethod
    def of_crop(cls, region: Region, values: Array) -> "Mask":
        """The voxels of `region` where `values` is not zero."""
        blocks = {}
        for origin in blocks_over(region):
            span = block_at(origin)
            if (part := values[within(span, region)]).any():
                blocks[origin] = np.zeros(extent(span), bool)
                blocks[origin][within(region, span)] = part
        return cls(blocks)

    @classmethod
    def of_voxels(cls, voxels: ArrayLike) -> "Mask":
        """`voxels` is (n, ndim)."""
        points = np.asarray(voxels, np.int64)
        if not points.size:
            return cls()
        blocks = {}
        for origin, rows in by_block(points):
            block = blocks[origin] = np.zeros(BLOCK[len(origin)], bool)
            block[tuple((points[rows] - origin).T)] = True
        return cls(blocks)

    @property
    def count(self) -> int:
        return sum(int(np.count_nonzero(block)) for block in self.blocks.values())

    @property
    def region(self) -> Region:
        """The smallest region that holds the voxels, of which there must be one."""
        ends = np.concatenate([np.add(corners(bounding_region(b)), origin) for origin, b in self.blocks.items()])
        return tuple(map(slice, ends.min(axis=0).tolist(), ends.max(axis=0).tolist()))

    def voxels(self) -> Array:
        """(n, ndim). There must be one."""
        return np.concatenate([np.argwhere(block) + origin for origin, block in sorted(self.blocks.items())])

    def crop(self, region: Region) -> Array:
        values = np.zeros(extent(region), bool)
        for origin, block in self.blocks.items():
            values[within(block_at(origin), region)] = block[within(region, block_at(origin))]
        return values

    def digest(self) -> str:
        """Equal for equal masks."""
        digest = hashlib.sha256()
        for origin, block in sorted(self.blocks.items()):
            digest.update(np.array(origin, "<i8").tobytes() + np.packbits(block).tobytes())
        return digest.hexdigest()[:16]

    def __bool__(self) -> bool:
        return bool(self.blocks)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Mask) and not (self - other or other - self)

    def __or__(self, other: "Mask") -> "Mask":
        shared = {origin: self.blocks[origin] | other.blocks[origin] for origin in self.blocks.keys() & other.blocks}
        return Mask(self.blocks | other.blocks | shared)

    def __sub__(self, other: "Mask") -> "Mask":
        left = ((at, block & ~other.blocks[at] if at in other.blocks else block) for at, block in self.blocks.items())
        return Mask({origin: block for origin, block in left if block.any()})

    def __and__(self, other: "Mask") -> "Mask":
        return self - (self - other)
