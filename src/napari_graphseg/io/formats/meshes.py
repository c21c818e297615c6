"""Closed surfaces in the image's world coordinates, as STL, PLY and OBJ."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...errors import InputError
from ...grid import Array, corners
from ..image import Image
from ..labels.runs import mask_of
from ..labels.segmentation import Segment, Segmentation
from ..units import LONG_NAMES

SLAB = 32  # Slices that are meshed at once.
LEVEL = 0.51  # Just inside the voxels' faces, so that objects that touch share no vertex, and no saddle is a tie.
GRAIN = 1024  # Two slabs' vertices are one if they agree to this part of a voxel.


class Surface(NamedTuple):
    """`vertices` are (n, 3) as x, y, z. `faces` are (m, 3), anticlockwise when seen from outside."""

    segment: Segment
    vertices: Array
    faces: Array


def refusal(like: Image) -> str:
    if like.sizes.get("Z", 1) == 1:
        return f"{like.name} is flat, so its objects have no surfaces. Export outlines as .geojson or .zip."
    return f"a mesh has no time axis, and {like.name} has. Export as .ome.tif." if like.time_points > 1 else ""


def write_stl(path: Path, segmentation: Segmentation, like: Image) -> None:
    layout, count = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")]), 0
    with path.open("wb") as stream:
        stream.write(_remark(like).encode().ljust(84))
        for surface in _surfaces(segmentation):
            triangles = surface.vertices[surface.faces]
            normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
            records = np.zeros(len(triangles), layout)
            records["corners"], records["normal"] = triangles, normals / np.linalg.norm(normals, axis=1)[:, None]
            stream.write(records.tobytes())
            count += len(records)
        stream.seek(80)
        stream.write(count.to_bytes(4, "little"))


def write_ply(path: Path, segmentation: Segmentation, like: Image) -> None:
    vertices, faces, count = [], [], 0
    for surface in _surfaces(segmentation):
        points = np.zeros(len(surface.vertices), [("place", "<f4", 3), ("colour", "u1", 3)])
        points["place"], points["colour"] = surface.vertices, surface.segment.rgb
        triangles = np.zeros(len(surface.faces), [("sides", "u1"), ("corners", "<i4", 3)])
        triangles["sides"], triangles["corners"] = 3, surface.faces + count
        vertices.append(points)
        faces.append(triangles)
        count += len(points)
    header = [
        *("ply", "format binary_little_endian 1.0", f"comment {_remark(like)}", f"element vertex {count}"),
        *(f"property float {axis}" for axis in "xyz"),
        *(f"property uchar {colour}" for colour in ("red", "green", "blue")),
        *(f"element face {sum(map(len, faces))}", "property list uchar int vertex_indices", "end_header\n"),
    ]
    with path.open("wb") as stream:
        stream.write("\n".join(header).encode())
        stream.writelines(part.tobytes() for part in (*vertices, *faces))


def write_obj(path: Path, segmentation: Segmentation, like: Image) -> None:
    with path.open("w", encoding="utf-8", newline="\n") as stream:
        stream.write(f"# {_remark(like)}\n")
        first = 1
        for segment, vertices, faces in _surfaces(segmentation):
            # A space would end the name, and a backslash join it to the next line.
            name = segment.title.translate(str.maketrans(" #\\", "___"))
            colour = " ".join(f"{part / 255:.3f}" for part in segment.rgb)
            stream.write(f"o {name}_{segment.label}\n")
            stream.writelines(f"v {x:.9g} {y:.9g} {z:.9g} {colour}\n" for x, y, z in vertices.tolist())
            stream.writelines(f"f {a} {b} {c}\n" for a, b, c in (faces + first).tolist())
            first += len(vertices)


def _remark(like: Image) -> str:
    """3D Slicer reads the space from it."""
    return f"napari-graphseg SPACE=LPS UNIT={LONG_NAMES.get(like.measurable().unit or '', 'none')}"


def _surfaces(segmentation: Segmentation) -> Iterator[Surface]:
    """In voxels if the distance between slices is unknown, as in the table."""
    if not segmentation.segments:
        raise InputError("There are no objects, so there is no surface to write.")
    for segment, runs in segmentation.runs():
        voxels, faces = _marched(runs)
        affine = segmentation.layers[segment.layer].measurable().affine
        vertices = (voxels @ affine[:3, :3].T + affine[:3, 3])[:, ::-1]
        a, b, c = (vertices - vertices[0])[faces.T]
        is_inside_out = (np.cross(a, b) * c).sum() < 0  # By the sign of its volume, which a mirrored axis turns.
        yield Surface(segment, vertices, faces[:, ::-1] if is_inside_out else faces)


def _marched(runs: Array) -> tuple[Array, Array]:
    """Vertices as z, y, x in voxels, and faces. Each slab shares a slice with the next, and zeros close the ends."""
    from skimage.measure import marching_cubes  # Slow to import.

    depths, vertices, faces, count = runs[:, 1], [], [], 0
    for first in range(depths[0] - 1, depths[-1] + 1, SLAB):
        if len(own := runs[np.searchsorted(depths, first) : np.searchsorted(depths, first + SLAB + 1)]):
            region, mask = mask_of(own)
            start, stop = (end[1:] for end in corners(region))
            margins = np.array([(start[0] > first, stop[0] <= first + SLAB), (1, 1), (1, 1)], int)
            points, triangles, _, _ = marching_cubes(np.pad(mask[0], margins), LEVEL)
            vertices.append(np.rint((points + (start - margins[:, 0])) * GRAIN).astype(np.int64))
            faces.append(triangles + count)
            count += len(points)
    distinct, numbers = np.unique(np.concatenate(vertices), axis=0, return_inverse=True)
    return distinct / GRAIN, numbers.ravel()[np.concatenate(faces)]
