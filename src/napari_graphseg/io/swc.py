"""SWC files of centreline trees, and laying their trees over an image."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from os import PathLike
from pathlib import Path

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ..errors import InputError
from ..grid import Array
from ..tracing.tree import Tree
from .atomic import atomic
from .image import Image
from .units import IN_MICROMETRES, MICROMETRE, conversion, length_unit

VOXEL = "voxel"
COLUMNS = "id type x y z radius parent"

# The format has no field for any of these. The wording of the first two is SNT's.
_UNIT = re.compile(r"(?:positions and radii in|\bunits?\s*[:=])\s*(\w+)", re.IGNORECASE)
_VOXEL_SIZE = re.compile(r"voxel separation \(x,\s*y,\s*z\):(.*)", re.IGNORECASE)
_FRAME = re.compile(r"frame((?: \d{1,9})+)")
_VOXEL_WORDS = ("voxel", "voxels", "pixel", "pixels", "px")

LEAST_INSIDE = 0.5  # The share of a file's nodes that must lie in the image.
NEARLY_ALL = 0.98  # With no stated unit, a file is physical if that puts nearly as many nodes in the image.


@dataclass(frozen=True)
class Swc:
    """A file's trees. `unit` is "voxel" or such as "µm", and `voxel_size` is z, y, x in it; None if not stated."""

    trees: Sequence[Tree]
    unit: str | None = None
    voxel_size: tuple[float, ...] | None = None


def swc_in(trees: Sequence[Tree], voxel_size: Sequence[float] | None, unit: str | None) -> Swc:
    """Trees in voxels as a file holds them: in micrometres if the image has a unit of length."""
    size = np.array(voxel_size or [1.0]) * conversion(unit, MICROMETRE)
    if unit is None and (size == 1).all():
        return Swc(trees, VOXEL)
    return Swc([tree.scaled(size) for tree in trees], MICROMETRE if unit else None, (1.0, *size.tolist())[-3:])


def read_swc(path: str | PathLike[str]) -> Swc:
    """Read an SWC file. Nodes may come in any order and under any ids. Columns after the seventh are ignored.

    Returns:
        An `Swc`. Each of `trees` has `points`, (n, 3) as z, y, x in the file's unit, `radii`, `parents` and `types`.

    Example:
        >>> lengths = [tree.length for tree in read_swc("neuron.swc").trees]
    """
    path = Path(path).expanduser()
    try:
        lines = path.read_text("utf-8-sig", errors="replace").split("\n")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    rows, frames, numbers, comments = [], [], [], []
    frame: tuple[int, ...] = ()
    for number, line in enumerate(lines, 1):
        content, _, comment = line.partition("#")
        comments.append(comment := " ".join(comment.split()))
        if stated := _FRAME.fullmatch(comment):
            frame = tuple(map(int, stated[1].split()))
        if content.strip():
            rows.append(_parse(content, f"Line {number} of {path.name}"))
            frames.append(frame)
            numbers.append(number)
    if not rows:
        raise InputError(f"{path.name} holds no nodes. An SWC file has a line of “{COLUMNS}” for each.")
    table = np.array(rows)
    trees = [
        Tree(table[nodes, 4:1:-1], table[nodes, 5], parents, table[nodes, 1].astype(int), frames[nodes[0]])
        for nodes, parents in _split(_parents(table, numbers, path.name), numbers, path.name)
    ]
    return Swc(trees, *_calibration("\n".join(comments)))


def write_swc(path: str | PathLike[str], swc: Swc, overwrite: bool = False) -> None:
    """Write the whole file or nothing. A file that exists is replaced only with `overwrite`."""
    if not swc.trees:
        raise InputError("There is nothing to save. Trace a filament first.")
    with atomic(path, overwrite) as draft:
        draft.write_text("".join(f"{line}\n" for line in _lines(swc)), "utf-8")


def _parse(content: str, where: str) -> list[float]:
    fields = content.split()
    fields = (fields if len(fields) >= 7 else content.split(","))[:7]
    try:
        values = [float(field.rstrip(",")) for field in fields]
    except ValueError:
        values = []
    if len(values) < 7 or not all(abs(value) < 2**53 for value in values):
        raise InputError(
            f"{where} is {content.strip()[:60]!r}. It must be seven numbers with decimal points, “{COLUMNS}”, "
            "or begin with #. The file must be plain UTF-8 text."
        )
    if not all(values[column].is_integer() for column in (0, 1, 6)):
        raise InputError(f"{where} must have whole numbers for id, type and parent. The order is “{COLUMNS}”.")
    return values


def _parents(table: Array, numbers: list[int], name: str) -> Array:
    rows: dict[int, int] = {}
    for row, node in enumerate(table[:, 0].astype(int).tolist()):
        if rows.setdefault(node, row) != row:
            raise InputError(f"Line {numbers[row]} of {name} uses the id {node} again. Give each node its own.")
    parents = table[:, 6].astype(int).tolist()
    for number, parent in zip(numbers, parents, strict=True):
        if parent > 0 and parent not in rows:
            raise InputError(f"Line {number} of {name} names the parent {parent}, which is missing. A root has -1.")
    return np.array([rows.get(parent, -1) for parent in parents])


def _split(parents: Array, numbers: list[int], name: str) -> Iterator[tuple[Array, Array]]:
    """Each tree's rows, with parents before their children, and its parents as indices into those."""
    count, children = len(parents), np.flatnonzero(parents >= 0)
    links = coo_array((np.ones(len(children)), (children, parents[children])), shape=(count, count))
    pieces = connected_components(links, directed=False)[1]
    # Pointer jumping: each round doubles how far up a node has looked.
    above, depth, latest = np.where(parents < 0, np.arange(count), parents), (parents >= 0) * 1, np.arange(count)
    for _ in range(count.bit_length()):
        above, depth, latest = above[above], depth + depth[above], np.maximum(latest, latest[above])
    if len(rootless := np.flatnonzero(parents[above] >= 0)):
        line = numbers[rootless[0]]
        raise InputError(f"The parents of line {line} of {name} form a loop. Give one of them the parent -1.")
    order = np.lexsort((depth, latest, pieces))
    index = np.empty(count, int)
    for nodes in np.split(order, np.flatnonzero(np.diff(pieces[order])) + 1):
        index[nodes] = np.arange(len(nodes))
        yield nodes, np.where(parents[nodes] < 0, -1, index[parents[nodes]])


def _calibration(comments: str) -> tuple[str | None, tuple[float, ...] | None]:
    """The unit and the voxel size that the comments state."""
    units = (VOXEL if word.lower() in _VOXEL_WORDS else length_unit(word) for word in _UNIT.findall(comments))
    size = _VOXEL_SIZE.search(comments)
    sides = tuple(map(float, re.findall(r"\d+\.?\d*(?:[eE][-+]?\d+)?", size[1]))) if size else ()
    return next(filter(None, units), None), sides[::-1] if len(sides) == 3 and min(sides) > 0 else None


def _lines(swc: Swc) -> Iterator[str]:
    yield "# Written by napari-graphseg"
    if swc.unit is not None:
        yield f"# All positions and radii in {'microns' if swc.unit == MICROMETRE else swc.unit}"
    if swc.voxel_size is not None:
        yield f"# Voxel separation (x,y,z): {', '.join(f'{side:.9g}' for side in (*swc.voxel_size[::-1], 1)[:3])}"
    yield f"# {COLUMNS}"
    first = 1
    for tree in swc.trees:
        if tree.frame:
            yield f"# frame {' '.join(map(str, tree.frame))}"
        for node, (point, radius, parent) in enumerate(zip(tree.points, tree.radii, tree.parents, strict=True)):
            numbers = " ".join(f"{value:.9g}" for value in (*(*point[::-1], 0)[:3], radius))
            yield f"{first + node} {tree.types[node]} {numbers} {first + parent if parent >= 0 else -1}"
        first += len(tree.points)


class Coordinates(StrEnum):
    """How to read a file's positions. The format has no field for their unit."""

    AUTOMATIC = "automatic"
    PHYSICAL = "physical units"
    VOXELS = "voxels"


def trees_over(
    image: Image, swc: Swc, frames: tuple[int, ...], frame: tuple[int, ...], coordinates: Coordinates
) -> tuple[list[Tree], Coordinates]:
    """The trees in voxels, and how the file was read.

    `frames` is the length of each time axis. Trees that name no frame go to `frame`.
    """
    shape = image.spatial_shape
    trees = [replace(tree, points=tree.points[:, -len(shape) :], frame=tree.frame or frame) for tree in swc.trees]
    for tree in trees:
        if len(tree.frame) != len(frames) or np.greater_equal(tree.frame, frames).any():
            raise InputError(f"The file has a tree in frame {', '.join(map(str, tree.frame))}, which this image lacks.")
    points = np.concatenate([tree.points for tree in trees])

    def inside(reading: Coordinates) -> float:
        voxels = points / _voxel_size(swc, image, reading)
        return float(((voxels >= -1) & (voxels <= shape)).all(axis=1).mean())

    if coordinates is Coordinates.AUTOMATIC:
        is_physical = swc.unit != VOXEL
        if swc.unit is None and swc.voxel_size is None:
            fits_as_well = inside(Coordinates.PHYSICAL) >= NEARLY_ALL * inside(Coordinates.VOXELS)
            is_physical = _has_spacing(image) and fits_as_well
        coordinates = Coordinates.PHYSICAL if is_physical else Coordinates.VOXELS
    if inside(coordinates) < LEAST_INSIDE:
        raise InputError(
            f"Read in {coordinates}, most of that file lies outside this image. Check the spacing under Axes, "
            "or open it with File ▸ Open to see it on its own."
        )
    return [tree.scaled(1 / _voxel_size(swc, image, coordinates)) for tree in trees], coordinates


def _has_spacing(image: Image) -> bool:
    return image.unit is not None or not np.allclose(image.voxel_size or 1, 1)


def _voxel_size(swc: Swc, image: Image, coordinates: Coordinates) -> Array:
    """A voxel of the image in the file's unit."""
    ndim = len(image.spatial_shape)
    spacing = np.array(image.voxel_size or (1.0,) * ndim)
    if coordinates is Coordinates.VOXELS:
        return np.ones(ndim)
    if image.unit and swc.unit in IN_MICROMETRES:
        return np.asarray(spacing * conversion(image.unit, swc.unit))
    if swc.voxel_size is not None:
        return np.array(swc.voxel_size[-ndim:])
    if swc.unit in IN_MICROMETRES and not _has_spacing(image):
        raise InputError(f"That file is in {swc.unit}, but the image has no spacing. Enter it under Axes.")
    return np.asarray(spacing * conversion(image.unit, MICROMETRE))
