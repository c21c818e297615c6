"""Sets of voxels that stay small however far apart the voxels lie, and the grid of blocks that they are kept in."""

import hashlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from ....grid import Array, Region, bounding_region, enclosing, extent, placed, whole_region
from .packing import PackedArrays

Origin = tuple[int, ...]  # The first voxel of a block.

BLOCK = {2: (128, 128), 3: (16, 64, 64)}  # Part of the file format.


@dataclass(frozen=True, eq=False)
class Mask:
    """A set of voxels of one frame, which `|`, `&` and `-` combine.

    Attributes:
        blocks: by its first voxel, each block of a fixed grid that has a voxel of the set. None is empty.

    Example:
        square = Mask.of_crop(np.s_[10:14, 20:24], np.ones((4, 4)))
        (square - Mask.of_voxels([(10, 20)])).count  # 15
    """

    blocks: Mapping[Origin, Array] = field(default_factory=dict, repr=False)

    @classmethod
    def of_crop(cls, region: Region, values: Array) -> "Mask":
        """The voxels of `region` where `values`, of the same shape, is not zero."""
        blocks = {}
        for origin in blocks_over(region):
            in_block, in_region = overlap(origin, region)
            if (part := values[in_region]).any():
                blocks[origin] = np.zeros(BLOCK[len(origin)], bool)
                blocks[origin][in_block] = part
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

    @classmethod
    def of_indices(cls, indices: Array, shape: Sequence[int]) -> "Mask":
        """The voxels at these flat indices into a frame of this shape."""
        return cls.of_voxels(np.transpose(np.unravel_index(indices, shape)))

    @property
    def count(self) -> int:
        """How many voxels it has."""
        return sum(int(np.count_nonzero(block)) for block in self.blocks.values())

    @property
    def region(self) -> Region:
        """The smallest region that holds the voxels, of which there must be one."""
        ends = [(min(starts), max(starts)) for starts in zip(*self.blocks, strict=True)]
        outermost = (at for at in self.blocks if any(start in own for start, own in zip(at, ends, strict=True)))
        return enclosing(placed(bounding_region(self.blocks[at]), block_at(at)) for at in outermost)

    def voxels(self) -> Array:
        """(n, ndim). There must be one."""
        return np.concatenate([np.argwhere(block) + origin for origin, block in sorted(self.blocks.items())])

    def indices(self, shape: Sequence[int]) -> Array:
        """The voxels as rising flat indices into a frame of this shape."""
        return np.sort(np.ravel_multi_index(tuple(self.voxels().T), shape)) if self else np.zeros(0, np.int64)

    def crop(self, region: Region) -> Array:
        """Whether each voxel of the region is in the set."""
        values = np.zeros(extent(region), bool)
        for origin, block in self.blocks.items():
            in_block, in_region = overlap(origin, region)
            values[in_region] = block[in_block]
        return values

    def holds(self, voxels: Array) -> Array:
        """Whether each of the (n, ndim) voxels is in the set."""
        is_held = np.zeros(len(voxels), bool)
        for origin, rows in by_block(voxels) if len(voxels) else ():
            if origin in self.blocks:
                is_held[rows] = self.blocks[origin][tuple((voxels[rows] - origin).T)]
        return is_held

    def packed(self) -> "Mask":
        """The same, and ready to be stored."""
        return Mask(PackedArrays.of(self.blocks))

    def digest(self) -> str:
        """Equal for equal masks."""
        digest = hashlib.sha256()
        for origin, block in sorted(self.blocks.items()):
            digest.update(np.array(origin, "<i8").tobytes() + np.packbits(block).tobytes())
        return digest.hexdigest()[:16]

    def __bool__(self) -> bool:
        return bool(self.blocks)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Mask) or self.blocks.keys() != other.blocks.keys():
            return False
        return all(np.array_equal(block, other.blocks[origin]) for origin, block in self.blocks.items())

    def __or__(self, other: "Mask") -> "Mask":
        if not (self and other):
            return self or other
        shared = {
            origin: block | self.blocks[origin] for origin, block in other.blocks.items() if origin in self.blocks
        }
        return Mask({**self.blocks, **other.blocks, **shared})

    def __sub__(self, other: "Mask") -> "Mask":
        blocks = dict(self.blocks)
        for origin in blocks.keys() & other.blocks.keys():
            blocks[origin] = blocks[origin] & ~other.blocks[origin]
            if not blocks[origin].any():
                del blocks[origin]
        return Mask(blocks)

    def __and__(self, other: "Mask") -> "Mask":
        shared = ((at, self.blocks[at] & other.blocks[at]) for at in self.blocks if at in other.blocks)
        return Mask({origin: block for origin, block in shared if block.any()})


# The grid of blocks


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


def overlap(origin: Origin, region: Region) -> tuple[Region, Region]:
    """What a block and a region share, which may be nothing: as slices of the block, and of a crop to the region."""
    in_block, in_region = [], []
    for first, side, span in zip(origin, BLOCK[len(origin)], region, strict=True):
        start = max(first, span.start)
        stop = max(start, min(first + side, span.stop))
        in_block.append(slice(start - first, stop - first))
        in_region.append(slice(start - span.start, stop - span.start))
    return tuple(in_block), tuple(in_region)


def clipped(origin: Origin, shape: Sequence[int]) -> tuple[Region, Region]:
    """The part of a block that lies in the image: as slices of the image, and of the block."""
    in_block, in_image = overlap(origin, whole_region(shape))
    return in_image, in_block


# Arrays of labels


def ids_in(labels: Array) -> set[int]:
    """Those other than 0. It is quick because labels come in runs, and many blocks have just one."""
    if labels.dtype.kind == "u" and labels.size and (highest := labels.max()) and (labels - 1).min() == highest - 1:
        return {int(highest)}  # Below 0, an unsigned number wraps round to the top.
    firsts = _run_starts(labels.ravel())
    return set(_run_starts(firsts[firsts != 0]).tolist())


def masks_in(region: Region, labels: Array) -> dict[int, Mask]:
    """The mask of each label other than 0 in a crop, by rising label."""
    found: dict[int, dict[Origin, Array]] = {}
    for origin in blocks_over(region):
        in_block, in_region = overlap(origin, region)
        for label in ids_in(part := labels[in_region]):
            block = found.setdefault(int(label), {})[origin] = np.zeros(BLOCK[len(origin)], bool)
            block[in_block] = part == label
    return {label: Mask(found[label]) for label in sorted(found)}


def grouped(keys: Array, items: Array) -> dict[int, Array]:
    """The items of each key, in their order."""
    if not len(keys):
        return {}
    order = np.argsort(keys, kind="stable")
    keys, items = keys[order], items[order]
    ends = [0, *(np.flatnonzero(keys[1:] != keys[:-1]) + 1).tolist(), len(keys)]
    return {int(keys[start]): items[start:stop] for start, stop in itertools.pairwise(ends)}


def _run_starts(values: Array) -> Array:
    return np.concatenate([values[:1], values[1:][values[1:] != values[:-1]]])
