"""What the scorer is told of each proposal, and of each pair from two images."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi

from ...errors import InputError
from ...grid import Array, bounding_region, whole_region
from ...learned.resample import resample
from ...solvers.proposals.features import boundary_of
from ...solvers.proposals.pool import FEATURES as POOL_FEATURES
from ...solvers.proposals.pool import Pool
from ...solvers.proposals.sources import Candidate
from ...terms.appearance import HISTOGRAM_BLUR
from ...terms.bins import Bins
from ..group import Group

SINGLE_FEATURES, PAIR_FEATURES = POOL_FEATURES + 1, 13
# Vectors are whole numbers of this length, so that their products are exact in any order of summation.
UNIT = 1024
SHADES, BENDS, SHAPE_SIDE = 10, 6, {2: 16, 3: 8}
BEND_RADII = 0.08, 0.2  # of the side of the proposal's box


class Traits(NamedTuple):
    """One row a proposal. All but `size` are unit vectors: the roots of histograms, or of the mask in its own box."""

    colours: Array
    other_colours: Array  # of the rest of its window
    shades: Array  # of brightness on the image's own scale, which a change of exposure leaves alone
    textures: Array
    sharp_bends: Array
    wide_bends: Array
    directions: Array
    shape: Array
    size: Array  # the log of its side, in the unit of the spacing


def pool_of(group: Group, index: int) -> Pool:
    with group.blaming(index):
        pool = Pool(group.jobs[index], group.is_prompted[index])
        if not pool.candidates:
            raise InputError("It is too small, or too much of it is barred, to hold an object. Leave it out.")
    return pool


def single_features(pool: Pool) -> Array:
    return np.column_stack([pool.features, pool.scores])


def traits_of(candidates: list[Candidate], bins: Bins) -> Traits:
    """`bins` cover the whole image, and mean the same colours in every image."""
    whole = whole_region(bins.of_voxel.shape)
    sampled = {window: window.sample(bins.of_voxel, whole) for window in {c.window for c in candidates}}
    rows = [_traits(candidate, bins._replace(of_voxel=sampled[candidate.window])) for candidate in candidates]
    return Traits(*map(np.array, zip(*rows, strict=True)))


def likeness(first: Array, second: Array) -> Array:
    """Of each vector to each other, from 0 to 1. For histograms it is the Bhattacharyya coefficient."""
    products: Array = first.astype(np.float32) @ second.astype(np.float32).T / UNIT**2
    return products


def pair_features(first: Traits, second: Traits, first_scores: Array, second_scores: Array) -> Array:
    """(first's proposals, second's, features). Swapping the images changes none of them."""
    colours, *others = (likeness(first[part], second[part]) for part in (0, *range(2, len(Traits._fields) - 1)))
    crossed = likeness(first.colours, second.other_colours), likeness(first.other_colours, second.colours)
    scores = first_scores[:, None], second_scores[None]
    sizes = np.abs(first.size[:, None] - second.size)
    features = np.maximum(*scores), np.minimum(*scores), np.add(*scores), colours, *others, sizes
    return np.stack([*features, colours - np.maximum(*crossed), colours - np.minimum(*crossed)], axis=-1)


def _traits(candidate: Candidate, bins: Bins) -> Traits:
    window, cells = candidate.window, candidate.cells
    shades = (window.pixels.mean(axis=0)[cells] * SHADES).astype(int).clip(0, SHADES - 1)
    crop = cells[bounding_region(cells)]
    margin = 1 + round(BEND_RADII[-1] * max(crop.shape))
    mask = np.pad(crop, margin)
    inner = boundary_of(mask)[0]
    widths = (
        2 * np.rint(np.outer(np.array(BEND_RADII), (window.spacing * crop.shape).max() / window.spacing)).clip(1) + 1
    )
    sharp, wide = (ndi.uniform_filter(mask.astype(np.float32), width.astype(int), mode="constant") for width in widths)
    normals = np.array([slope[inner] for slope in np.gradient(sharp, *window.spacing)])
    # Along each axis a normal points back, across or on.
    ways = np.rint(normals / np.abs(normals).max(axis=0).clip(1e-6)).astype(int) + 1
    volume = window.job.volume
    content = np.count_nonzero(cells) * window.cell_voxels * (volume.spacing * volume.finest).prod()
    return Traits(
        unit_vector(_colours(bins, cells)),
        unit_vector(_colours(bins, ~cells)),
        unit_vector(ndi.gaussian_filter(np.bincount(shades, minlength=SHADES).astype(float), HISTOGRAM_BLUR)),
        unit_vector(window.textures.histogram(cells)),
        unit_vector(np.histogram(sharp[inner], BENDS, (0, 1))[0]),
        unit_vector(np.histogram(wide[inner], BENDS, (0, 1))[0]),
        unit_vector(np.bincount(np.ravel_multi_index(tuple(ways), (3,) * cells.ndim), minlength=3**cells.ndim)),
        unit_vector(resample(crop, (SHAPE_SIDE[cells.ndim],) * cells.ndim)),
        np.log(content) / cells.ndim,
    )


def _colours(bins: Bins, where: Array) -> Array:
    """Smoothed, and with half as many bins along each axis."""
    counts = bins.histogram(where).reshape(bins.shape).astype(np.float32)
    return resample(counts, [levels // 2 for levels in bins.shape])


def unit_vector(counts: Array) -> Array:
    """The roots of a histogram's shares, for `likeness`."""
    vector: Array = np.rint(UNIT * np.sqrt(counts.ravel().clip(0) / max(float(counts.sum()), 1e-9))).astype(np.int16)
    return vector
