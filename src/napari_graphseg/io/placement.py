"""Putting a second file on the grid of an image, by where both lie in the world."""

import itertools
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..errors import InputError
from ..grid import Array, Region
from .arrays.blocks import LARGEST_LOADED
from .arrays.views import LazyArray, view
from .image import SPACE, UNKNOWN, Image
from .units import conversion

TOLERANCE = 0.05  # Voxels. Headers round their numbers, so grids this close are the same.
LEAST_OVERLAP = 0.01  # Of the smaller image. Two that only touch, as mirror images about their origin do, are apart.
PROBES = 32  # Along each axis, to measure an overlap.


def placed_like(other: Image, like: Image, is_labels: bool) -> Image:
    """`other` on the spatial grid of `like`, with its own time points and channels.

    Flips, transposes and crops are exact. Otherwise labels take the nearest voxel and intensities are interpolated,
    with a remark. Voxels that `other` does not cover are 0. Large or lazy data is read only where it is sliced.
    If either file states no position, equal shapes are the same grid.

    Args:
        other: the second file, as from `read_image`.
        like: the image whose grid it is to take.
        is_labels: whether `other` holds ids, which are never interpolated.

    Raises:
        InputError: if they do not overlap, or their shapes differ and one has no geometry.

    Example:
        >>> mask = placed_like(gs.read_image("mask.nii.gz"), gs.read_image("scan.nrrd"), is_labels=True).data
    """
    like.check_axes()
    other = _with_roles_of(other.as_labels() if is_labels else other, like)
    matrix = _voxel_map(other, like)
    last = max(map(other.axes.index, other.spatial_axes))
    before = "".join(letter for letter in other.axes[:last] if letter not in SPACE)
    axes = before + like.spatial_axes + other.axes[last + 1 :]
    if _shape(other) == _shape(like) and np.array_equal(matrix, np.eye(4)):
        pairs = zip(other.coarser, like.coarser, strict=False)
        shared = itertools.takewhile(lambda pair: _shape(pair[0]) == _shape(pair[1]), pairs)
        coarser = tuple(_on_grid(own, level, _arranged(own.data, own.axes, axes), axes) for own, level in shared)
        return replace(_on_grid(other, like, _arranged(other.data, other.axes, axes), axes), coarser=coarser)
    inside, covered = _share(np.linalg.inv(matrix), other, like), _share(matrix, like, other)
    if covered < LEAST_OVERLAP and inside < LEAST_OVERLAP:
        raise InputError(
            f"{other.name} does not overlap {like.name}: it lies at {_extent(other)}, and the image at "
            f"{_extent(like)}. Check that it belongs to this image, and was saved with its origin, direction and unit."
        )
    rest = "".join(letter for letter in axes if letter not in SPACE)
    source = view(other.data, other.axes, rest + SPACE, {})
    data = _arranged(_moved(source, matrix, _shape(like), is_labels), rest + SPACE, axes)
    remarks = list(other.remarks)
    if not _is_exact(matrix):
        remarks.append(f"{other.name} lies on another grid than {like.name}, and is resampled.")
    if inside < 1 - LEAST_OVERLAP:
        remarks.append(f"About {1 - inside:.0%} of {other.name} lies outside {like.name}, and is left out.")
    return replace(_on_grid(other, like, data, axes), remarks=tuple(remarks))


def lies_within(other: Image, like: Image) -> bool:
    """Whether `placed_like` leaves nothing out. It raises the same errors for files that have no geometry."""
    other = _with_roles_of(other, like)
    return _share(np.linalg.inv(_voxel_map(other, like)), other, like) >= 1 - LEAST_OVERLAP


def _with_roles_of(other: Image, like: Image) -> Image:
    """Axes that a file does not name are those of the image."""
    if UNKNOWN not in other.axes and not other.depth_is_assumed:
        return other
    colours = "S" if other.axes.endswith("S") else ""
    for left_out in ("CS", "TCS", "S", ""):
        axes = "".join(letter for letter in like.axes if letter not in left_out)
        if tuple(like.sizes[letter] for letter in axes) == tuple(other.data.shape[: len(other.axes) - len(colours)]):
            return other.with_axes(axes + colours)
    if len(other.axes) == len(like.spatial_axes):
        return other.with_axes(like.spatial_axes)
    other.check_axes()
    return other


def _voxel_map(other: Image, like: Image) -> Array:
    """(4, 4): takes a voxel (z, y, x, 1) of `like` to its place among those of `other`."""
    is_alike = _shape(other) == _shape(like)
    if not (_has_geometry(other) and _has_geometry(like)):
        if is_alike:
            return np.eye(4)
        raise _unplaced(other, like, like if _has_geometry(other) else other)
    theirs, ours = _affine(other, like), _affine(like, other)
    if is_alike and np.allclose(theirs, ours):  # Many programs copy the numbers, and drop the unit.
        return np.eye(4)
    theirs[:3] *= conversion(other.unit, like.unit)
    matrix = np.linalg.solve(theirs, ours)
    if _shape(other)[0] == 1 and not (other.is_medical and like.is_medical):
        if _shape(like)[0] > 1:
            raise _unplaced(other, like, other)
        matrix[0] = matrix[:, 0] = np.eye(4)[0]  # Two pictures, whatever their focus.
    corners = _corners([0, 0, 0], np.subtract(_shape(like), 1))
    if np.abs((matrix - matrix.round()) @ corners).max() < TOLERANCE and _is_exact(matrix.round()):
        matrix = matrix.round()
    if other.origin and like.origin:
        return matrix
    return _without_origin(matrix, other, like)


def _without_origin(matrix: Array, other: Image, like: Image) -> Array:
    """The map of voxels when one file states a spacing but no position, so that `matrix` rests on a made-up zero."""
    if _is_exact(matrix) and _share(matrix, like, other) == 1 and sorted(_shape(other)) == sorted(_shape(like)):
        return matrix
    if _shape(other) == _shape(like):
        return np.eye(4)
    ratios = np.divide(_shape(other), _shape(like))
    is_cropped = (np.isclose(np.diag(matrix)[:3], 1) & (ratios != 1)).any()
    if not is_cropped and np.allclose(matrix[:3, :3] * _shape(like), np.diag(_shape(other)), atol=max(1, *ratios)):
        matrix[:3] = np.column_stack([np.diag(ratios), (ratios - 1) / 2])  # The same field at another resolution.
    elif not other.origin:
        raise _unplaced(other, like, other)
    return matrix


def _has_geometry(image: Image) -> bool:
    is_default = image.unit is None and not image.is_medical and np.array_equal(image.affine, np.eye(4))
    return image.voxel_size is not None and not is_default


def _affine(image: Image, partner: Image) -> Array:
    """An image that states no distance between slices has that of its partner."""
    if ("Z" in image.spacing and not image.step_is_assumed) or "Z" not in partner.spacing or partner.step_is_assumed:
        return image.affine
    return replace(
        image, spacing={**image.spacing, "Z": partner.step("Z") * conversion(partner.unit, image.unit)}
    ).affine


def _unplaced(other: Image, like: Image, lacking: Image) -> InputError:
    return InputError(
        f"{other.name} has shape {other.spatial_shape}, and {like.name} has {like.spatial_shape}. {lacking.name} does "
        "not state where it lies, so one cannot be placed on the other. Give a file of the image's shape."
    )


def _shape(image: Image) -> tuple[int, ...]:
    return tuple(image.sizes.get(letter, 1) for letter in SPACE)


def _corners(low: Any, high: Any) -> Array:
    return np.array([(*corner, 1) for corner in itertools.product(*zip(low, high, strict=True))], float).T


def _extent(image: Image) -> str:
    places = image.affine @ _corners([0, 0, 0], np.subtract(_shape(image), 1))
    spans = [f"{a.lower()} {row.min():.4g} to {row.max():.4g}" for a, row in zip(SPACE, places[:3], strict=True)]
    return f"{', '.join(spans)} {image.unit or ''}".strip()


def _share(matrix: Array, image: Image, target: Image) -> float:
    """How much of `image` the matrix takes into `target`."""
    lines = [np.linspace(0, size - 1, min(size, PROBES)) for size in _shape(image)]
    places = np.reshape(np.meshgrid(*lines), (3, -1)).T @ matrix[:3, :3].T + matrix[:3, 3]
    return float(((places >= -0.5) & (places < np.subtract(_shape(target), 0.5))).all(axis=1).mean())


def _is_exact(matrix: Array) -> bool:
    """Whether it only flips, transposes and shifts by whole voxels."""
    return np.array_equal(matrix, matrix.round()) and np.array_equal(matrix[:3, :3] @ matrix[:3, :3].T, np.eye(3))


def _on_grid(other: Image, like: Image, data: Any, axes: str) -> Image:
    spacing = {a: step for a, step in like.spacing.items() if a in SPACE}
    spacing |= {a: step for a, step in other.spacing.items() if a not in SPACE}
    names = ("unit", "origin", "direction", "header", "is_medical", "step_is_assumed")
    place: dict[str, Any] = {name: getattr(like, name) for name in names} | {"single_axes": {}, "indices": None}
    return replace(other, data=data, axes=axes, spacing=spacing, coarser=(), depth_is_assumed=False, **place)


def _arranged(data: Any, axes: str, wanted: str) -> Any:
    return view(data, axes, wanted, {letter: 0 for letter in axes if letter not in wanted})


def _moved(source: Any, matrix: Array, shape: tuple[int, ...], is_labels: bool) -> Any:
    """`source`, whose last axes are Z, Y and X, on a grid of `shape`."""
    is_exact, lead = _is_exact(matrix), len(source.shape) - 3
    if is_exact and isinstance(source, np.ndarray):
        order = np.abs(matrix[:3, :3]).argmax(axis=0)
        ends = matrix[:3] @ _corners([0, 0, 0], np.subtract(shape, 1))
        if ends.min() >= 0 and (ends.max(axis=1) < source.shape[-3:]).all():
            z, y, x = (slice(int(row.min()), int(row.max()) + 1) for row in ends)
            crop = source[..., z, y, x]
            flipped = np.flip(crop, tuple(lead + np.flatnonzero(matrix[:3, :3].sum(axis=1) < 0)))
            return flipped.transpose(*range(lead), *(lead + order))
    read = partial(_resampled, source, matrix, is_labels or is_exact)
    lazy = LazyArray((*source.shape[:-3], *shape), source.dtype, read)
    return lazy[...] if type(source) is np.ndarray and lazy.size * lazy.dtype.itemsize <= LARGEST_LOADED else lazy


def _resampled(source: Any, matrix: Array, is_nearest: bool, region: Region) -> Array:
    from scipy import ndimage  # Slow to load.

    start, shape = [span.start for span in region[-3:]], [span.stop - span.start for span in region]
    result = np.zeros(shape, source.dtype)
    ends = matrix[:3] @ _corners(start, [span.stop - 1 for span in region[-3:]])
    low = np.maximum(np.floor(ends.min(axis=1)).astype(int), 0)
    high = np.minimum(np.ceil(ends.max(axis=1)).astype(int) + 1, source.shape[-3:])
    if (low >= high).any():
        return result
    crop = np.asarray(source[(*region[:-3], *map(slice, low.tolist(), high.tolist()))])
    linear, offset = matrix[:3, :3], matrix[:3] @ [*start, 1] - low
    order = np.abs(linear).argmax(axis=0)
    if is_nearest and np.count_nonzero(linear) == len(set(order)) == 3:  # Axis by axis is many times quicker.
        lines = [np.floor(offset[a] + linear[a, n] * np.arange(shape[n - 3]) + 0.5) for n, a in enumerate(order)]
        kept = [np.flatnonzero((line >= 0) & (line < (high - low)[a])) for line, a in zip(lines, order, strict=True)]
        if all(map(len, kept)):
            for line, own, axis in zip(lines, kept, order, strict=True):
                crop = crop.take(line[own].astype(int), axis - 3)
            z, y, x = (slice(own[0], own[-1] + 1) for own in kept)
            result[..., z, y, x] = np.moveaxis(crop, order - 3, (-3, -2, -1))
        return result
    for index in np.ndindex(*shape[:-3]):
        transform = partial(ndimage.affine_transform, matrix=linear, offset=offset, output_shape=shape[-3:])
        if is_nearest:
            result[index] = transform(crop[index], order=0, mode="grid-constant")
        else:  # A voxel at the edge keeps its value out to its face.
            is_covered = transform(np.ones(high - low, np.uint8), order=0, mode="grid-constant")
            values = crop[index].astype(np.promote_types(crop.dtype, np.float32))
            values = transform(values, order=1, mode="nearest") * is_covered
            result[index] = values if result.dtype.kind == "f" else values.round()
    return result
