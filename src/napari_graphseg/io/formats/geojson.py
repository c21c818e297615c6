"""GeoJSON as QuPath writes it: a feature for each object and plane, in pixels."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from ..image import Image
from ..labels.outlines import PlaneOutline, Polygon, outlines_of, segmentation_from
from ..labels.segmentation import NOTE_KEY, Segment, Segmentation, hex_colour, one_line, read_note

_WITHOUT_AREA = ("Point", "MultiPoint", "LineString", "MultiLineString")


def read_segments(path: Path, like: Image) -> Segmentation:
    return segmentation_from(_outlines(json.loads(path.read_bytes()), path), like, path)


def write_segments(path: Path, segmentation: Segmentation, like: Image) -> None:
    with path.open("w", encoding="ascii") as stream:
        stream.write('{"type": "FeatureCollection", "features": [')
        for number, outline in enumerate(outlines_of(segmentation, like)):
            feature = _feature(outline, segmentation.note(outline.segment))
            stream.write((",\n" if number else "\n") + json.dumps(feature, separators=(",", ":")))
        stream.write("\n]}\n")


def _feature(outline: PlaneOutline, note: str) -> dict[str, Any]:
    segment = outline.segment
    polygons = [[ring.tolist() for ring in polygon] for polygon in outline.polygons]
    kind, coordinates = ("Polygon", polygons[0]) if len(polygons) == 1 else ("MultiPolygon", polygons)
    geometry = {"type": kind, "coordinates": coordinates, "plane": {"c": -1, "z": outline.depth, "t": outline.time}}
    properties = {"objectType": "annotation", "measurements": {"id": segment.label}, "metadata": {NOTE_KEY: note}}
    if segment.name:
        properties["name"] = segment.name
    if segment.class_name:
        properties["classification"] = {"name": segment.class_name, "color": segment.rgb}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def _outlines(item: Any, path: Path) -> Iterator[PlaneOutline]:
    """Of a collection, a list, a feature with its nucleus and its children, or a bare geometry."""
    if isinstance(item, list):
        for part in item:
            yield from _outlines(part, path)
    elif not isinstance(item, dict) or "type" not in item:
        raise InputError(f"{path.name} is not GeoJSON. In QuPath, use File > Export objects as GeoJSON.")
    elif item["type"] == "FeatureCollection":
        yield from _outlines(item["features"], path)
    elif item["type"] != "Feature":
        yield _outline(item, Segment(0))
    else:
        properties = item.get("properties") or {}
        segment, layer_name = _segment(properties)
        if item.get("geometry"):
            yield _outline(item["geometry"], segment, layer_name)
        if item.get("nucleusGeometry"):
            yield _outline(item["nucleusGeometry"], Segment(0, layer=1), "nuclei")
        yield from _outlines(properties.get("childObjects") or [], path)


def _segment(properties: dict[str, Any]) -> tuple[Segment, str]:
    noted, layer_name = read_note((properties.get("metadata") or {}).get(NOTE_KEY))
    kind = properties.get("classification") or {}
    kind = kind if isinstance(kind, dict) else {"name": kind}
    class_name = one_line(str(kind.get("name") or ": ".join(kind.get("names", ()))))
    colour = kind.get("color", kind.get("colorRGB"))
    if isinstance(colour, int):  # Before QuPath 0.4, packed as a signed ARGB number.
        colour = list((colour & 0xFFFFFF).to_bytes(3))
    return replace(
        noted,
        name=str(properties.get("name") or ""),
        colour=hex_colour(colour) if class_name and isinstance(colour, list) else "",
        class_name=class_name,
        class_value=noted.class_value if class_name == one_line(noted.class_name) else 0,
    ), layer_name


def _outline(geometry: dict[str, Any], segment: Segment, layer_name: str = "") -> PlaneOutline:
    plane = geometry.get("plane") or {}
    return PlaneOutline(segment, int(plane.get("t", 0)), int(plane.get("z", 0)), _polygons(geometry), layer_name)


def _polygons(geometry: dict[str, Any]) -> list[Polygon]:
    kind = geometry["type"]
    if kind in _WITHOUT_AREA:
        return []
    if kind == "GeometryCollection":
        return [polygon for part in geometry["geometries"] for polygon in _polygons(part)]
    if kind not in ("Polygon", "MultiPolygon"):
        raise ValueError(f"{kind!r} is no kind of geometry")
    polygons = [geometry["coordinates"]] if kind == "Polygon" else geometry["coordinates"]
    return [[np.array([(x, y) for x, y, *_ in ring], float) for ring in polygon] for polygon in polygons]
