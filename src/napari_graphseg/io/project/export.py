"""A project's objects in the forms that the writers take."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import zarr

from ...errors import InputError
from ...grid import Array, extent, region_around
from ..image import Image
from ..swc import VOXEL, Swc
from ..table import Row, object_row
from ..views import view
from .masks import BLOCK, Mask
from .records import Frame, Record, Traced
from .store import Project

LARGEST_DENSE = 2**27  # voxels
OVERLAY_SIDE = 2048  # pixels


def labels_of(project: Project, image: Image) -> Any:
    """For `write_labels`. Of a large image, only the parts that hold objects take memory or time."""
    stored, order = project.labels(), image.axes.replace("C", "").replace("S", "")
    shape = (image.time_points,) * ("T" in order) + project.image.shape
    if math.prod(shape) <= LARGEST_DENSE:
        labels = np.asarray(stored).reshape(shape)
    else:
        chunks = (1, *BLOCK[len(project.image.shape)])[-len(shape) :]
        labels = zarr.zeros(shape, chunks=chunks, dtype=stored.dtype)
        for frame, region, values in project.chunks():
            labels[(_time(frame), *region)[-len(shape) :]] = values
    return view(labels, "T" * ("T" in order) + image.spatial_axes, order, {})


def rows_of(project: Project, image: Image, id: int) -> Iterator[Row]:
    """An object's row for each frame that it lies in. Where it was edited, no gap is about it, and it has none."""
    record, level = project.record(id), (image, *image.coarser)[project.image.level]
    for frame in project.frames_of(id):
        account = project.account(record, frame)
        row, method = _measure(level, id, frame, account.mask), " + ".join(account.methods)
        length = _length(record, image) if frame in (record.frame, *record.elsewhere) else None
        yield replace(row, name=record.name, length=length, method=method, gap=account.gap)


def facts_of(project: Project, row: Row) -> dict[str, Any]:
    """The row's cells, and the certificates of its frame."""
    account = project.account(project.record(row.id), ((row.time or 0),) * len(project.image.frames))
    certificates = [certificate.facts() for certificate in account.certificates]
    return row.cells() | {"edited": account.is_edited, "certificates": certificates}


def swc_of(project: Project, image: Image) -> Swc:
    size = image.voxel_size if image.unit else None
    trees = [tree.scaled(size or 1) for id in project.names() for tree in project.record(id).trees]
    return Swc(trees, image.unit if size else VOXEL, size and (1, *size)[-3:])


def fullest_plane(project: Project, image: Image) -> tuple[Array, Array]:
    """The mean of the channels, and the labels, on the plane with the most labels; of a large plane, a part."""
    counts: Counter[tuple[Frame, tuple[int, ...]]] = Counter()
    spots = {}
    for frame, region, values in project.chunks():
        for offset, plane in enumerate(values.reshape(-1, *values.shape[-2:])):
            if count := int(np.count_nonzero(plane)):
                place = frame, tuple(span.start + offset for span in region[:-2])
                counts[place] += count
                spots[place] = region[-2].start, region[-1].start
    if not counts:
        raise InputError(f"{project.path.name} holds no objects, so there is nothing to show.")
    frame, depth = place = counts.most_common(1)[0][0]
    sides = project.image.shape[-2:]
    start = np.minimum(np.subtract(spots[place], OVERLAY_SIDE // 2), np.subtract(sides, OVERLAY_SIDE)).clip(0)
    key = (*depth, *region_around(start, start + OVERLAY_SIDE, 0, sides))
    pixels = np.asarray((image, *image.coarser)[project.image.level].frame(_time(frame)).pixels[key])
    return np.atleast_3d(pixels).mean(axis=2), project.labels(frame)[key]


def _time(frame: Frame) -> int:
    return frame[0] if frame else 0


def _length(record: Record, image: Image) -> float | None:
    size = image.voxel_size or 1
    match record.steps, record.trees:
        case [Traced() as step], [_] if np.allclose(step.scene.spacing, size):
            return step.length
    return sum(tree.scaled(size).length for tree in record.trees) if record.trees else None


def _measure(image: Image, id: int, frame: Frame, mask: Mask) -> Row:
    region = mask.region
    if len(mask.blocks) == 1 or math.prod(extent(region)) <= LARGEST_DENSE:
        return object_row(image, region, mask.crop(region), id=id, time=_time(frame))
    # A filament may cross a whole volume, and fill next to none of its box.
    rows = [_measure(image, id, frame, Mask({origin: block})) for origin, block in mask.blocks.items()]

    def mean(values: Any) -> Any:
        known = [(value, row.voxels) for value, row in zip(values, rows, strict=True) if value is not None]
        return sum(value * count for value, count in known) / sum(count for _, count in known) if known else None

    return replace(
        rows[0],
        voxels=mask.count,
        size=sum(row.size for row in rows),
        centre=tuple(map(mean, zip(*(row.centre for row in rows), strict=True))),
        centroid={letter: mean([row.centroid[letter] for row in rows]) for letter in rows[0].centroid},
        means=tuple(map(mean, zip(*(row.means for row in rows), strict=True))),
    )
