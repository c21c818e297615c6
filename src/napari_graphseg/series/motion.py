"""Where the objects of one frame are expected in the next."""

import numpy as np
from scipy import ndimage as ndi

from ..grid import Array, Region, corners, extent, region_around
from ..learned.resample import resample
from ..native import in_parallel
from ..solvers.scene import size_of
from .correlation import Correlator

# As shares of an object's size: the surroundings that are matched with it, how far it may move, and the blur.
SURROUNDINGS, REACH, BLUR = 0.15, 0.5, 0.04
# What a move of the object's whole size costs, in correlation. Without it a look-alike neighbour would often win.
INERTIA = 1.5
FAINT_SHARE = 0.01  # of the object's contrast
# An object's brightness tells it from the background if they differ by this many times the background's spread.
CLEAR_CONTRAST = 6.0
GROWTH_REACH, GROWTH_SAMPLES = 1.5, 32  # in sizes of the object, on each side; and along an axis of the object
MOST_KNOWN = 0.25  # the share of new matter that may have lain there before, outside all objects


def carried(numbers: Array, homes: list[Region], before: Array, after: Array, spacing: Array) -> Array:
    """The objects 1, 2, ... in these regions, each shifted to where its picture in one frame best matches the next."""
    moved = np.zeros_like(numbers)
    shifts = in_parallel(lambda home: _shift(home, before, after, spacing), homes)
    for number, (home, shift) in enumerate(zip(homes, shifts, strict=True), 1):
        voxels = np.argwhere(numbers[home] == number) + corners(home)[0] + shift
        moved[tuple(voxels[((voxels >= 0) & (voxels < moved.shape)).all(axis=1)].T)] = number
    return moved


def grown(expected: Array, numbers: Array, before: Array, after: Array) -> Array:
    """The `expected` objects, each with the matter as bright as itself that has newly appeared against it.

    A shift cannot foresee a lobe that comes into view, and the network would take it for a neighbour. A true
    neighbour was there before, where `numbers` marks nothing, and is left alone.
    """
    places = [(number, place) for number, place in enumerate(ndi.find_objects(expected), 1) if place is not None]
    growths = in_parallel(lambda item: _growth(*item, expected, numbers, before, after), places)
    larger = expected.copy()
    for (number, _), growth in zip(places, growths, strict=True):
        if growth is not None:
            region, mask = growth
            larger[region][mask & (larger[region] == 0)] = number
    return larger


def _growth(
    number: int, place: Region, expected: Array, numbers: Array, before: Array, after: Array
) -> tuple[Region, Array] | None:
    size = np.array(extent(place))
    region = region_around(*corners(place), GROWTH_REACH * size.max(), expected.shape)
    steps = (1 + size // GROWTH_SAMPLES).tolist()
    kept = tuple(slice(span.start, span.stop, step) for span, step in zip(region, steps, strict=True))
    now, then = expected[kept], numbers[kept]
    is_like, was_like = _as_bright(after[kept], now, number), _as_bright(before[kept], then, number)
    if is_like is None or was_like is None:
        return None
    # The opening drops the slivers that a slightly wrong shift leaves.
    pieces, count = ndi.label(ndi.binary_opening(is_like & (now == 0), np.ones(np.minimum(now.shape, 3))))

    def shares(mask: Array) -> Array:
        """Of each piece, how much lies in the mask."""
        covered: Array = np.bincount(pieces[mask], minlength=count + 1) / np.bincount(pieces.ravel()).clip(1)
        return covered

    is_new = shares(was_like & (then == 0)) < MOST_KNOWN
    is_own = (shares(ndi.maximum_filter(now == number, 3)) > 0) & (
        shares(ndi.maximum_filter((now != 0) & (now != number), 3)) == 0
    )
    mask = (is_new & is_own)[pieces] & (pieces != 0)
    return (region, resample(mask, extent(region)) > 0.5) if mask.any() else None


def _as_bright(pixels: Array, numbers: Array, number: int) -> Array | None:
    """The voxels that are nearer to the object's brightness than to the background's, if those differ clearly."""
    own, background = pixels[numbers == number], pixels[numbers == 0]
    if not (own.size and background.size):
        return None
    level = np.median(background)
    contrast = np.median(own) - level
    if abs(contrast) <= CLEAR_CONTRAST * np.median(np.abs(background - level)):
        return None
    is_like: Array = (pixels - level) / contrast > 0.5
    return is_like


def _shift(home: Region, before: Array, after: Array, spacing: Array) -> Array:
    size = size_of(home, spacing) / spacing
    picture = region_around(*corners(home), SURROUNDINGS * size, before.shape)
    window = region_around(*corners(picture), REACH * size, before.shape)
    steps = np.maximum(BLUR * size, 1).astype(int)
    new, old = (_downsampled(crop, BLUR * size, steps)[None] for crop in (after[window], before[picture]))
    correlation = Correlator(new, FAINT_SHARE)(old, np.ones(old.shape[1:], bool))
    shifts = np.argwhere(np.ones(correlation.shape, bool)) * steps + corners(window)[0] - corners(picture)[0]
    best: Array = shifts[(correlation.ravel() - INERTIA * np.square(shifts / size).sum(axis=1)).argmax()]
    return best


def _downsampled(crop: Array, blur: Array, steps: Array) -> Array:
    for axis, (sigma, step) in enumerate(zip(blur, steps, strict=True)):
        crop = ndi.gaussian_filter1d(crop, sigma, axis)[*[slice(None)] * axis, ::step]
    return crop
