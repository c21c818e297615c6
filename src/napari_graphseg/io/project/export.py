"""A project's objects in the forms that the writers take."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ...errors import InputError
from ...grid import Array, extent, region_around
from ..formats import suffix_of
from ..image import Image
from ..labels.exchange import export_format
from ..labels.segmentation import Segment, Segmentation, empty_layer
from ..reading import stem_of
from ..swc import Swc, swc_in
from .reader import ProjectReader
from .records.image import Frame
from .records.masks import Mask, clipped, ids_in

if TYPE_CHECKING:
    from ..table import ObjectMask, Row

LARGEST_DENSE = 2**27  # voxels
OVERLAY_SIDE = 2048  # pixels


def segmentation_of(project: ProjectReader, sets: Sequence[int], by_class: bool, is_layered: bool) -> Segmentation:
    """Only the parts that hold objects take memory or time. Unless it `is_layered`, a higher set covers a lower."""
    image, names, values = project.case.image, project.names(), project.class_values()
    classes = {own.value: own for own in project.classes}
    lookup = _class_lookup(project, sets) if by_class else None
    groups = [[number] for number in sets if project.places(number)] if is_layered else []
    layers, segments = [], []
    for number, group in enumerate(groups := groups or [list(sets)]):
        layer, labels = empty_layer(image, project.image.level), set()
        order = [image.spatial_axes.index(letter) for letter in layer.spatial_axes]
        for frame, region, block in (chunk for label_set in group for chunk in project.chunks(label_set)):
            own = block if lookup is None else lookup[1][np.searchsorted(lookup[0], block)]
            time = project.image.time_of(frame)
            key = (slice(time, time + 1), *(region[axis] for axis in order))[-len(layer.axes) :]
            layer.data.paint(key, own.transpose(order).reshape(extent(key)))
            labels |= ids_in(own)
        for label in sorted(labels):
            segment = Segment(label, number, "" if by_class else names.get(label, ""))
            if known := classes.get(label if by_class else values.get(label, 0)):
                segment = replace(segment, colour=known.colour, class_name=known.name, class_value=known.value)
            segments.append(segment)
        layers.append(layer)
    return Segmentation(tuple(layers), tuple(segments), tuple(project.label_sets[group[0]] for group in groups))


def files_for(project: ProjectReader, path: Path, sets: Sequence[int]) -> dict[Path, list[int]]:
    """The sets that go to each file, by id. Unless the format holds them all, each further one is named after it."""
    if export_format(path).holds_layers:
        return {path: list(sets)}
    files = {path: [sets[0]]}
    for number in filter(project.places, sets[1:]):
        word = re.sub(r"\W+", "_", project.label_sets[number]).strip("_")
        file = path.with_name(f"{stem_of(path)}_{word}{suffix_of(path)}")
        files[file if word and file not in files else file.with_name(f"{number + 1}_{file.name}")] = [number]
    return files


def rows_of(project: ProjectReader, ids: Iterable[int], shape: bool = True) -> Iterator["Row"]:
    """Each object's row for each frame that it lies in. Without `shape`, those columns are left out."""
    from ..table import Row, object_rows  # Slow to import.

    image, before = project.case.image, None
    entries, ahead = itertools.tee(_entries(project, ids, shape))  # Objects are measured many at a time.
    measured = object_rows(project.case.level, (own.mask for own in ahead if not isinstance(own.mask, Row)), shape)
    for mask, fields, ancestors in entries:
        row = replace(mask if isinstance(mask, Row) else next(measured), **fields)
        if image.time_points > 1:
            before = before if before and before.id == row.id else None
            row = before = row.in_track(ancestors, before, image.spacing.get("T"))
        yield row


def facts_of(project: ProjectReader, row: "Row") -> dict[str, Any]:
    """The row's cells, and the certificates of its frame."""
    frame = project.image.frame_at(row.time or 0)
    account = project.account(project.record(row.id), frame)
    certificates = [] if account.is_stale else [certificate.facts() for certificate in account.certificates]
    return row.cells() | {"edited": account.is_edited, "certificates": certificates}


def swc_of(project: ProjectReader) -> Swc:
    image = project.case.image.measurable()
    return swc_in([tree for _, tree in project.trees()], image.voxel_size, image.unit)


def fullest_plane(project: ProjectReader) -> tuple[Array, Array]:
    """The mean of the channels, and the labels, on the plane with the most labels; of a large plane, a part."""
    counts: Counter[tuple[Frame, tuple[int, ...]]] = Counter()
    spots = {}
    sets = range(len(project.label_sets))
    for frame, region, values in (chunk for label_set in sets for chunk in project.chunks(label_set)):
        for offset, plane in enumerate(values.reshape(-1, *values.shape[-2:])):
            if count := int(np.count_nonzero(plane)):
                place = frame, tuple(span.start + offset for span in region[:-2])
                counts[place] += count
                spots[place] = region[-2].start, region[-1].start
    if not counts:
        raise InputError(f"{project.name} holds no objects, so there is nothing to show.")
    frame, depth = place = counts.most_common(1)[0][0]
    sides = project.image.shape[-2:]
    start = np.minimum(np.subtract(spots[place], OVERLAY_SIDE // 2), np.subtract(sides, OVERLAY_SIDE)).clip(0)
    key = (*depth, *region_around(start, start + OVERLAY_SIDE, 0, sides))
    labels = project.labels(frame)[key]
    for label_set in sets[1:]:
        labels = np.where((above := project.labels(frame, label_set)[key]) != 0, above, labels)
    pixels = project.case.level.frame(project.image.time_of(frame)).pixels
    return np.atleast_3d(np.asarray(pixels[key])).mean(axis=2), labels


def _class_lookup(project: ProjectReader, sets: Sequence[int]) -> tuple[Array, Array]:
    """The ids in rising order after 0, and the value of each one's class."""
    values = project.class_values()
    if bare := [id for id, value in values.items() if not value and project.set_of(id) in sets]:
        listed = ", ".join(map(str, bare[:5])) + (f" and {len(bare) - 5:,} more" if len(bare) > 5 else "")
        raise InputError(
            f"Some objects have no class, and would be left out: {listed}. Classify them, or export by id."
        )
    return np.array([0, *values], np.uint64), np.array([0, *values.values()], np.uint16)


class _Entry(NamedTuple):
    """An object in one frame: what to measure, and what the project knows for its row."""

    mask: "ObjectMask | Row"
    fields: dict[str, Any]
    ancestors: tuple[int, ...]


def _entries(project: ProjectReader, ids: Iterable[int], shape: bool) -> Iterator[_Entry]:
    case, classes, label_sets = project.case, {own.value: own.name for own in project.classes}, project.label_sets
    size = case.image.measurable().voxel_size or 1
    for id in ids:
        record, ancestors = project.record(id), list[int]()
        while case.image.time_points > 1 and (mother := project.mother_of(ancestors[-1] if ancestors else id)):
            ancestors.append(mother)
        for frame in project.frames_of(id):
            account, trees = project.account(record, frame), [tree for tree in record.trees if tree.frame == frame]
            fields = {
                "name": record.name,
                "length": sum(tree.scaled(size).length for tree in trees) if trees else None,
                "tips": sum(len(tree.tips) for tree in trees) if trees else None,
                "forks": sum(len(tree.forks) for tree in trees) if trees else None,
                "method": " + ".join(account.methods),
                "gap": account.gap,
                "expected_dice": account.expected_dice,
                "is_reviewed": project.is_reviewed(id, frame),
                "label_class": classes.get(record.label_class, ""),
                "class_value": record.label_class or None,
                "label_set": label_sets[record.label_set],
                "container": project.container(id, frame) if record.label_set else None,
            }
            mask = _to_measure(case.level, id, project.image.time_of(frame), account.mask, shape)
            yield _Entry(mask, fields, tuple(ancestors))


def _to_measure(image: Image, id: int, time: int, mask: Mask, shape: bool) -> "ObjectMask | Row":
    """The mask in its bounding box or, if that is too large to load, its row."""
    from ..table import ObjectMask, measure_blocks  # Slow to import.

    region = mask.region
    if math.prod(extent(region)) <= LARGEST_DENSE:
        return ObjectMask(id, time, region, mask.crop(region))
    # A filament may cross a whole volume, and fill next to none of its box.
    parts = ((clipped(origin, image.spatial_shape), block) for origin, block in mask.blocks.items())
    blocks = ((part, block[inside]) for (part, inside), block in parts)
    return measure_blocks(image, blocks, id=id, time=time, shape=shape)
