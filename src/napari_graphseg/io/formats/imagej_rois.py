"""The ROI sets of ImageJ and Fiji, through roifile: an ROI for each object and plane."""

import math
import re
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely
from roifile import ROI_OPTIONS, ROI_SUBTYPE, ROI_TYPE, ImagejRoi

from ...errors import InputError
from ...grid import Array
from ..image import Image
from ..labels.outlines import PlaneOutline, Polygon, outlines_of, segmentation_from
from ..labels.segmentation import NOTE_KEY, Segmentation, read_note

LARGEST_COORDINATE = 2**15 - 1  # Of a plain polygon. A composite ROI has floats.
CURVE_POINTS = 64  # For each piece of a curve.
OVAL_POINTS = 2048
MOVE, LINE, QUADRATIC, CUBIC, CLOSE = range(5)  # The steps of a composite ROI's path.
_AUTOMATIC_NAME = re.compile(r"(?:(\d{4,6})-)?\d{4,6}-\d{4,6}(?:-\d+)?")  # The slice, y and x, and a count.


def read_segments(path: Path, like: Image) -> Segmentation:
    return segmentation_from((_outline(roi, like, path) for roi in _rois(path)), like, path)


def write_segments(path: Path, segmentation: Segmentation, like: Image) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for outline in outlines_of(segmentation, like):
            segment, roi = outline.segment, _roi([ring for polygon in outline.polygons for ring in polygon])
            roi.name, roi.stroke_color = _storable(segment.title), bytes((255, *segment.rgb))
            roi.properties = {NOTE_KEY: segmentation.note(segment)}
            lengths = [like.sizes.get(letter, 1) for letter in "CZT"]
            if sum(length > 1 for length in lengths) > 1:  # ImageJ counts the planes of a hyperstack by axis.
                roi.z_position, roi.t_position = outline.depth + 1, outline.time + 1
            elif max(lengths[1:]) > 1:
                roi.position = outline.depth + outline.time + 1
            # The ROI Manager lists these, and takes three numbers at the start for a slice and a place.
            word = re.sub(r"\W+", "_", segment.title)[:60]
            place = f"{segment.layer + 1}.{segment.label}_z{outline.depth + 1}_t{outline.time + 1}"
            archive.writestr(f"{word}_{place}.roi", roi.tobytes())


def _storable(name: str) -> str:
    """roifile miscounts characters that take two units of UTF-16."""
    return re.sub("[\U00010000-\U0010ffff]", "\ufffd", name)


def _roi(rings: list[Array]) -> ImagejRoi:
    points = np.concatenate(rings)
    if len(rings) == 1 and max(points.max(), len(points)) <= LARGEST_COORDINATE and not (points % 1).any():
        roi = ImagejRoi.frompoints(points[:-1].astype(np.int32), name="")
        roi.roitype, roi.options = ROI_TYPE.TRACED, ROI_OPTIONS.NONE
    else:
        steps = [[MOVE, *ring[0], *np.insert(ring[1:-1], 0, LINE, axis=1).ravel(), CLOSE] for ring in rings]
        path = np.concatenate(steps, dtype=np.float32)
        roi = ImagejRoi(roitype=ROI_TYPE.RECT, multi_coordinates=path, shape_roi_size=len(path))
    roi.left, roi.top = map(math.floor, points.min(axis=0))
    roi.right, roi.bottom = map(math.ceil, points.max(axis=0))
    return roi


def _rois(path: Path) -> Iterator[ImagejRoi]:
    if path.suffix.lower() == ".roi":
        yield ImagejRoi.frombytes(path.read_bytes())
        return
    with zipfile.ZipFile(path) as archive:
        # macOS adds a hidden twin of each file.
        entries = [entry for entry in archive.infolist() if re.search(r"(?i)(^|/)(?!\._)[^/]*\.roi$", entry.filename)]
        if archive.infolist() and not entries:
            raise InputError(f"{path.name} holds no .roi files. In Fiji's ROI Manager, use More > Save.")
        for entry in entries:
            roi = ImagejRoi.frombytes(archive.read(entry))
            roi.name = roi.name or Path(entry.filename).stem
            yield roi


def _outline(roi: ImagejRoi, like: Image, path: Path) -> PlaneOutline:
    segment, layer_name = read_note(roi.properties.get(NOTE_KEY))
    if not segment.label or roi.name != _storable(segment.title):
        segment = replace(segment, name="" if _AUTOMATIC_NAME.fullmatch(roi.name) else roi.name)
    rings = _rings(roi)
    time, depth = _plane(roi, like, path) if rings else (0, 0)
    return PlaneOutline(segment, time, depth, [rings], layer_name)


def _plane(roi: ImagejRoi, like: Image, path: Path) -> tuple[int, int]:
    """Its time point and slice, from 0."""
    channels, slices, frames = (like.sizes.get(letter, 1) for letter in "CZT")
    time, depth = roi.t_position, roi.z_position  # From 1; 0 if it is not set.
    named = _AUTOMATIC_NAME.fullmatch(roi.name)
    position = roi.position or (int(named[1]) if named and named[1] else 0)  # Among all planes of a stack.
    if position and not (time or depth):
        plane = (position - 1) // channels
        return divmod(plane, slices) if frames > 1 else (0, plane)
    if min(slices, frames) == 1 and min(time, depth) <= 1:  # ImageJ takes any plain stack for slices.
        time, depth = (max(time, depth), 1) if frames > 1 else (1, max(time, depth))
    if (not depth and slices > 1) or (not time and frames > 1):
        raise InputError(
            f"The ROI {roi.name!r} of {path.name} does not say which plane of {like.name} it lies in. "
            "Give it a position with Properties in Fiji's ROI Manager."
        )
    return max(time - 1, 0), max(depth - 1, 0)


def _rings(roi: ImagejRoi) -> Polygon:
    """Empty for points, lines and text."""
    if roi.multi_coordinates is not None:
        return _path_rings(roi.multi_coordinates.astype(float))
    if roi.subtype in (ROI_SUBTYPE.TEXT, ROI_SUBTYPE.IMAGE):
        return []
    if roi.roitype in (ROI_TYPE.POLYGON, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED):
        points = np.asarray(roi.coordinates(), float)
        return [_spline(points) if roi.options & ROI_OPTIONS.SPLINE_FIT else points]
    low, high = np.array([roi.left, roi.top], float), np.array([roi.right, roi.bottom], float)
    if roi.subpixelrect:
        low, high = np.array([roi.xd, roi.yd]), np.array([roi.xd + roi.widthd, roi.yd + roi.heightd])
    if roi.roitype == ROI_TYPE.RECT and not roi.rounded_rect_arc_size:
        return [shapely.get_coordinates(shapely.box(*low, *high))]
    if roi.roitype not in (ROI_TYPE.RECT, ROI_TYPE.OVAL):
        return []
    half = (high - low) / 2
    radii = half if roi.roitype == ROI_TYPE.OVAL else np.minimum(half, roi.rounded_rect_arc_size / 2)
    angles = (np.arange(OVAL_POINTS) + 0.5) * 2 * np.pi / OVAL_POINTS
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    return [low + half + np.sign(circle) * (half - radii) + circle * radii]


def _path_rings(path: Array) -> Polygon:
    """roifile's own reading refuses curves, which a union with an oval has."""
    rings: list[list[Array]] = []
    at, along = 0, np.linspace(0, 1, CURVE_POINTS)[1:, None]
    while at < len(path):
        step = int(path[at])
        count = {MOVE: 1, LINE: 1, QUADRATIC: 2, CUBIC: 3, CLOSE: 0}[step]
        points, at = path[at + 1 : at + 1 + 2 * count].reshape(count, 2), at + 1 + 2 * count
        if step == MOVE:
            rings.append([])
        elif step in (QUADRATIC, CUBIC):
            controls = enumerate([rings[-1][-1], *points])
            points = np.sum([math.comb(count, n) * along**n * (1 - along) ** (count - n) * p for n, p in controls], 0)
        rings[-1].extend(points)
    return [np.array(ring) for ring in rings]


def _spline(points: Array) -> Array:
    """The file keeps only the handles of a fitted spline, whose knots ImageJ spaces by the root of their distance."""
    from scipy.interpolate import CubicSpline  # Slow to import.

    closed = np.vstack([points, points[0]])
    knots = np.append(0, np.sqrt(np.linalg.norm(np.diff(closed, axis=0), axis=1)).clip(1e-3).cumsum())
    curve = CubicSpline(knots, closed, bc_type="periodic")
    return np.asarray(curve(np.linspace(0, knots[-1], CURVE_POINTS * len(points))))
