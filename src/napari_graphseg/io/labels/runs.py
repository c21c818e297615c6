"""An object's voxels as runs along X: sorted rows of t, z, y, the first x and the x after the last."""

from collections import defaultdict

import numpy as np

from ...grid import Array, Region, corners, extent
from ..arrays.blocks import blocks
from ..image import ORDER, Image


def runs_in(labels: Image) -> dict[int, Array]:
    """The runs of each label, in rising order. The axes of `labels` are in `ORDER`."""
    found = defaultdict(list)
    columns = [ORDER.index(letter) for letter in labels.axes]
    for region, values in blocks(labels.data):
        changes = np.ones((*values.shape[:-1], values.shape[-1] + 1), bool)
        changes[..., 1:-1] = values[..., 1:] != values[..., :-1]
        filled = values != 0
        firsts, lasts = (np.flatnonzero(ends & filled) for ends in (changes[..., :-1], changes[..., 1:]))
        runs = np.zeros((len(firsts), 5), np.int64)
        runs[:, columns] = np.column_stack(np.unravel_index(firsts, values.shape)) + corners(region)[0]
        runs[:, 4] = runs[:, 3] + lasts - firsts + 1
        if len(owners := values.ravel()[firsts]):
            for label, own in zip(np.unique(owners).tolist(), grouped(runs, owners[:, None]), strict=True):
                found[label].append(own)
    return {label: _joined(np.concatenate(found[label])) for label in sorted(found)}


def grouped(runs: Array, keys: Array) -> list[Array]:
    """The runs of each distinct row of `keys`, in rising order of those. There must be one."""
    order = np.lexsort(keys.T[::-1])
    return np.split(runs[order], np.flatnonzero(np.diff(keys[order], axis=0).any(axis=1)) + 1)


def region_of(runs: Array) -> Region:
    """The smallest region that holds them, along T, Z, Y and X."""
    stops = [*(runs[:, :3].max(axis=0) + 1).tolist(), int(runs[:, 4].max())]
    return tuple(map(slice, runs[:, :4].min(axis=0).tolist(), stops))


def mask_of(runs: Array) -> tuple[Region, Array]:
    """Their region, and their voxels in it. They may overlap."""
    region = region_of(runs)
    mask = np.zeros(extent(region), bool)
    firsts = np.ravel_multi_index(tuple((runs[:, :4] - corners(region)[0]).T), mask.shape)
    mask.ravel()[counted_from(firsts, runs[:, 4] - runs[:, 3])] = True
    return region, mask


def counted_from(firsts: Array, counts: Array) -> Array:
    """All of `range(first, first + count)`, one after the other."""
    return np.asarray(np.repeat(firsts - counts.cumsum() + counts, counts) + np.arange(counts.sum()))


def _joined(runs: Array) -> Array:
    """Sorted, with those that the border of a block cut made one again."""
    runs = runs[np.lexsort(runs.T[::-1])]
    goes_on = (runs[1:, :3] == runs[:-1, :3]).all(axis=1) & (runs[1:, 3] == runs[:-1, 4])
    return np.column_stack([runs[np.append(True, ~goes_on), :4], runs[np.append(~goes_on, True), 4]])
