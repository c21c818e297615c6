"""Between segments and polygons in a plane.

A point is (x, y) in pixels of the finest level, from the corner of the first pixel, as in ImageJ and QuPath. Outlines
follow the pixels' edges, and a polygon holds the pixels whose centres it encloses, so the two are exact inverses.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
import shapely

from ...errors import InputError
from ...grid import Array, Region
from ..image import ORDER, Image
from .runs import counted_from, grouped, mask_of
from .segmentation import Segment, Segmentation, empty_layer

Polygon: TypeAlias = Sequence[Array]  # Rings of shape (n, 2). Inside is what an odd number of them enclose.

MOST_LAYERS = 64
_BAND = (1, 16, 128)  # Frames, slices and rows that are painted at once.


class PlaneOutline(NamedTuple):
    """A segment in one plane. When read, outlines with equal segments make one object, unless their label is 0."""

    segment: Segment
    time: int
    depth: int
    polygons: Sequence[Polygon]
    layer_name: str = ""


def outlines_of(segmentation: Segmentation, like: Image) -> Iterator[PlaneOutline]:
    """Valid polygons, each with its shell first and its holes after. The rings are closed."""
    layers = tuple(
        replace(layer, data=layer.data.resized([like.sizes[a] if a == "Z" else n for a, n in layer.sizes.items()]))
        if layer.sizes.get("Z") != like.sizes.get("Z")
        else layer
        for layer in segmentation.layers
    )
    scale = [like.sizes[letter] / layers[0].sizes[letter] for letter in "XY"]
    for segment, runs in replace(segmentation, layers=layers).runs():
        for plane in grouped(runs, runs[:, :2]):
            _, _, y, left, right = plane.T
            area = shapely.simplify(shapely.union_all(shapely.box(left, y, right, y + 1)), 0)
            pieces = shapely.get_parts(shapely.orient_polygons(area))
            polygons = [[shapely.get_coordinates(ring) * scale for ring in shapely.get_rings(p)] for p in pieces]
            yield PlaneOutline(segment, int(plane[0, 0]), int(plane[0, 1]), polygons)


def segmentation_from(outlines: Iterable[PlaneOutline], like: Image, path: Path) -> Segmentation:
    """An object that overlaps a larger one goes to a higher layer. One with no polygons is left out, with a remark."""
    objects: dict[tuple[Segment, int], list[Array]] = defaultdict(list)
    names, left_out = dict[int, str](), 0
    for number, outline in enumerate(outlines, 1):
        if len(runs := _runs(outline, like, f"Shape {number} of {path.name}")):
            objects[outline.segment, 0 if outline.segment.label else number].append(runs)
            names[outline.segment.layer] = names.get(outline.segment.layer) or outline.layer_name
        else:
            left_out += 1
    if left_out and not objects:
        raise InputError(f"{path.name} holds only points, lines or shapes that enclose no pixel. Draw areas.")
    kept = sorted(names)
    layers, segments = [empty_layer(like) for _ in kept or [0]], []
    numbered = zip(_numbered([segment for segment, _ in objects]), map(np.concatenate, objects.values()), strict=True)
    for segment, runs in sorted(numbered, key=lambda own: (own[0].layer, -_area(own[1]))):
        for number in itertools.count(kept.index(segment.layer)):
            if number == len(layers):
                if number >= len(kept) + MOST_LAYERS:
                    raise InputError(f"More than {MOST_LAYERS} shapes of {path.name} lie on top of each other.")
                layers.append(empty_layer(like))
            if not any(layers[number].data[region][mask].any() for region, mask in _crops(runs, layers[0].axes)):
                break
        for region, mask in _crops(runs, layers[0].axes):
            layers[number].data.paint(region, mask * np.min_scalar_type(segment.label).type(segment.label))
        segments.append(replace(segment, layer=number))
    if left_out:
        remark = f"{left_out:,} shape(s) of {path.name} are points or lines, or enclose no pixel, and are left out."
        layers[0] = replace(layers[0], remarks=(remark,))
    layer_names = (*(names[number] for number in kept), *[""] * (len(layers) - len(kept)))
    return Segmentation(tuple(layers), tuple(sorted(segments, key=lambda own: own.label)), layer_names)


def _area(runs: Array) -> int:
    return int((runs[:, 4] - runs[:, 3]).sum())


def _numbered(segments: Sequence[Segment]) -> Iterator[Segment]:
    """Each with a label of its own: the one that it has, if it is the first with that."""
    fresh, used = itertools.count(1 + max((segment.label for segment in segments), default=0)), {0}
    for segment in segments:
        yield replace(segment, label=next(fresh)) if segment.label in used else segment
        used.add(segment.label)


def _crops(runs: Array, axes: str) -> Iterator[tuple[Region, Array]]:
    for band in grouped(runs, runs[:, :3] // _BAND):
        region, mask = mask_of(band)
        kept = [ORDER.index(letter) for letter in axes]
        yield tuple(region[axis] for axis in kept), mask.reshape([mask.shape[axis] for axis in kept])


def _runs(outline: PlaneOutline, like: Image, where: str) -> Array:
    """Those of the pixels that it encloses. `where` names it in messages."""
    height, width = like.sizes["Y"], like.sizes["X"]
    polygons = [[ring for ring in polygon if len(ring)] for polygon in outline.polygons]
    if not (polygons := list(filter(None, polygons))):
        return np.zeros((0, 5), np.int64)
    for word, place, letter in (("frame", outline.time, "T"), ("slice", outline.depth, "Z")):
        if place not in range(count := like.sizes.get(letter, 1)):
            raise InputError(f"{where} lies in {word} {place + 1}, but {like.name} has {count}.")
    points = np.concatenate([ring for polygon in polygons for ring in polygon])
    if not np.isfinite(points).all():
        raise InputError(f"{where} has a coordinate that is not a number.")
    if (points.max(axis=0) < 0).any() or (points.min(axis=0) > (width, height)).any():
        raise InputError(
            f"{where} lies at x {points[0, 0]:g}, y {points[0, 1]:g}, outside {like.name}, which is "
            f"{width} by {height} pixels. Check that the file belongs to this image, and is in pixels."
        )
    rows = np.concatenate([_scanned(polygon, height, width) for polygon in polygons])
    return np.column_stack([np.full((len(rows), 2), (outline.time, outline.depth)), rows])


def _scanned(polygon: Polygon, height: int, width: int) -> Array:
    """Rows of y, the first x and the x after the last, from where the edges cross the middle of each row of pixels."""
    starts, ends = np.concatenate(polygon), np.concatenate([np.roll(ring, -1, axis=0) for ring in polygon])
    low, high = np.sort(np.floor([starts[:, 1] + 0.5, ends[:, 1] + 0.5]), axis=0).clip(0, height).astype(np.int64)
    y = counted_from(low, high - low)
    (x0, y0), (x1, y1) = (np.repeat(points, high - low, axis=0).T for points in (starts, ends))
    x = np.floor(x0 + (y + 0.5 - y0) * (x1 - x0) / (y1 - y0) + 0.5).clip(0, width).astype(np.int64)
    order = np.lexsort((x, y))
    rows = np.column_stack([y[order[::2]], x[order].reshape(-1, 2)])
    return np.asarray(rows[rows[:, 1] < rows[:, 2]])
