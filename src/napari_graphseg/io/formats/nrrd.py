"""NRRD. pynrrd reads the header; the voxels are streamed here, as it would hold them in memory three times over."""

import bz2
import gzip
import io
import math
import os
import re
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import IO, Any

import nrrd
import numpy as np

from ...errors import InputError
from ...grid import Array
from ..arrays.blocks import BLOCK_VOXELS, LARGEST_LOADED, planes
from ..arrays.views import mapped, view
from ..image import SPACE, UNKNOWN, Image, stated
from ..units import PATIENT_UNITS, conversion, in_ascii, length_unit, seconds
from . import written_axes
from .metaimage import data_files

# What takes x and y of each patient's space to DICOM's.
_SIGNS = {
    **dict.fromkeys(("left-posterior-superior", "lps"), (1, 1, 1)),
    **dict.fromkeys(("right-anterior-superior", "ras"), (-1, -1, 1)),
    **dict.fromkeys(("left-anterior-superior", "las"), (1, -1, 1)),
}
_SPATIAL_KINDS = ("domain", "space", "none", "???")
_PACKED: dict[str, Any] = {"gz": gzip.open, "gzip": gzip.open, "bz2": bz2.open, "bzip2": bz2.open, "raw": nullcontext}
_MODALITY_KEYS = ("modality", "Modality", "0008|0060", "DICOM_0008_0060_Modality")


def read(path: Path) -> Image:
    header, start = _header(path)
    parts = [path.parent / name for name in data_files(path)]
    is_labels = header.get("content") == "labels" or "Segment0_ID" in header
    data = _voxels(header, parts or [path], 0 if parts else start, may_map=not is_labels)
    letters = _letters(header, path, data.dtype)
    axes = "".join(letter for letter in f"T{UNKNOWN}ZYXCS" if letter in letters)
    if len(axes) < len(letters):
        raise InputError(f"{path.name} has {len(letters)} axes, and too few of them say what they are.")
    space = [letters.index(letter) for letter in "XYZ" if letter in letters]
    signs = _SIGNS.get(header.get("space", "").lower().removesuffix("-time").removesuffix("t"))
    vectors, origin = _frame(header, space, signs or (1, 1, 1))
    sizes = np.linalg.norm(vectors, axis=0)
    named = [*header.get("space units", ())] or [_of_axis(header, "units", axis) for axis in space]
    is_default = np.array_equal(vectors, np.eye(3)) and not origin.any()
    # 3D Slicer and ITK state no unit, and mean mm. They give these numbers to an image that has no geometry.
    unit = length_unit(named[0]) if any(named) else "mm" if signs and not is_default else None
    steps = dict(zip("XYZ", sizes.tolist(), strict=True)) | {"T": _interval(header, letters.find("T"))}
    return Image(
        view(data, letters[::-1], axes, {}),
        axes,
        stated(steps, axes),
        unit,
        dict(zip(SPACE, origin[::-1].tolist(), strict=True)) if "space origin" in header else {},
        np.where(sizes > 0, vectors / np.where(sizes > 0, sizes, 1), np.eye(3))[::-1, ::-1],
        is_labels=is_labels,
        header={"nrrd": header},
        files=(path, *parts),
        is_medical=bool(signs) and (unit in PATIENT_UNITS or not any(named)),
        modality=next((header[key] for key in _MODALITY_KEYS if key in header), ""),
        step_is_assumed=bool(unit) and any(named) and len(named) > 2 and not length_unit(named[2]),
    )


def write(path: Path, labels: Image, dtype: np.dtype[Any]) -> None:
    letters = written_axes(labels)
    if letters == "XY" and labels.direction[0, 1:].any():  # A tilted plane needs a space of three dimensions.
        letters = "XYZ"
    write_file(path, fields_of(labels, dtype, letters), planes(labels.data, dtype.newbyteorder("<")), {})


def fields_of(labels: Image, dtype: np.dtype[Any], letters: str) -> dict[str, Any]:
    """The header of labels with these axes, the fastest first."""
    count = len(letters)
    # ITK converts by NIfTI's unit, and ignores NRRD's. So labels of a NIfTI image are in mm.
    unit = "mm" if labels.header.get("nifti_has_unit") else labels.unit
    factor = conversion(labels.unit, unit)
    steps = np.diag([0.0, 0.0, 0.0, labels.step("T")])
    steps[:3, :3] = labels.affine[2::-1, 2::-1] * factor
    units = {"T": "s" if "T" in labels.spacing else "", "Z": "" if labels.lacks_slice_step else in_ascii(unit)}
    return {
        "content": "labels",
        "type": dtype.name,
        "dimension": count,
        **({"space": "left-posterior-superior"} if count == 3 else {"space dimension": count}),
        "sizes": " ".join(str(labels.sizes.get(letter, 1)) for letter in letters),
        "space directions": " ".join(map(_vector, steps.T[:count, :count])),
        "space origin": _vector(labels.origin.get(letter, 0) * factor for letter in letters),
        "space units": " ".join(f'"{units.get(letter, in_ascii(unit))}"' for letter in letters),
        "kinds": " ".join("time" if letter == "T" else "domain" for letter in letters),
        "endian": "little",
        "encoding": "gzip",
    }


def write_file(path: Path, fields: dict[str, Any], parts: Iterable[Array], keys: dict[str, str]) -> None:
    """`fields` are the format's own, and `keys` any others."""
    lines = [*(f"{name}: {value}" for name, value in fields.items()), *(f"{key}:={text}" for key, text in keys.items())]
    with path.open("wb") as file:
        file.write("\n".join(["NRRD0004", *lines, "\n"]).encode())
        with gzip.GzipFile("", "wb", compresslevel=3, fileobj=file) as stream:
            stream.writelines(part.tobytes() for part in parts)


def _vector(values: Iterable[float]) -> str:
    return f"({','.join(repr(float(value)) for value in values)})"


def _header(path: Path) -> tuple[dict[str, Any], int]:
    """The fields, and the byte after them."""
    lines = []
    with path.open("rb") as stream:
        for raw in iter(stream.readline, b""):
            line = raw.decode("utf-8", "replace").strip()
            if not line or re.match("data ?file: *LIST", line):
                break
            # pynrrd takes a space within a vector for its end.
            lines.append(re.sub(r"(?<=[(,]) +| +(?=[,)])", "", line) if line.startswith("space") else line)
        return dict(nrrd.read_header(lines or [""])), stream.tell()


def _voxels(header: dict[str, Any], files: list[Path], start: int, may_map: bool) -> Any:
    """With the slowest axis first."""
    sample = {"dimension": 1, "sizes": np.array([1]), "encoding": "raw", "type": header["type"].lower()}
    dtype = nrrd.read_data(sample | {"endian": header.get("endian", "little").lower()}, io.BytesIO(bytes(8))).dtype
    shape, encoding = tuple(header["sizes"][::-1].tolist()), header["encoding"].lower()
    lines, skip = (header.get(f"{what} skip", header.get(f"{what}skip", 0)) for what in ("line", "byte"))
    size = math.prod(shape) * dtype.itemsize
    is_mapped = may_map and encoding == "raw" and len(files) == 1 and size > LARGEST_LOADED
    data = np.empty(0 if is_mapped else shape, dtype)
    for file, part in zip(files, data.reshape(len(files), -1), strict=True):
        with file.open("rb") as stream:
            stream.seek(start)
            for _ in range(lines):
                stream.readline()
            if skip < 0:  # The voxels end the file.
                stream.seek(-size // len(files), os.SEEK_END)
            if is_mapped:
                data = np.memmap(file, dtype, "r", stream.tell() + max(skip, 0), shape)
            else:
                _fill(part, stream, encoding, max(skip, 0))
    return data if dtype.isnative else mapped(data, dtype.newbyteorder("="))


def _fill(part: Array, stream: IO[bytes], encoding: str, skip: int) -> None:
    if encoding == "hex":
        part[:] = np.frombuffer(bytes.fromhex(stream.read()[skip:].decode()), part.dtype, len(part))
    elif encoding in ("ascii", "text", "txt"):
        part[:] = np.array(stream.read()[skip:].replace(b",", b" ").split()).reshape(part.shape)
    else:
        with _PACKED[encoding](stream) as unpacked:
            unpacked.read(skip)
            for first in range(0, len(part), BLOCK_VOXELS):
                piece = part[first : first + BLOCK_VOXELS].view(np.uint8)
                if unpacked.readinto(piece) < len(piece):
                    raise EOFError("its last voxels are missing")
            unpacked.read(1)  # The checksum is compared at the end.


def _of_axis(header: dict[str, Any], field: str, axis: int) -> str:
    values = header.get(field, ())
    return str(values[axis]).lower() if 0 <= axis < len(values) else ""


def _letters(header: dict[str, Any], path: Path, dtype: np.dtype[Any]) -> str:
    """The role of each axis, the fastest first."""
    letters, space = "", iter("XYZT")
    for axis, size in enumerate(header["sizes"]):
        kind = _of_axis(header, "kinds", axis) or "domain"
        is_sequence = f"axis {axis} index type" in header or path.name.lower().endswith((".seq.nrrd", ".seq.nhdr"))
        has_direction = "space directions" not in header or _direction(header, axis).any()
        if kind == "time" or _of_axis(header, "labels", axis) in ("time", "t") or (kind == "list" and is_sequence):
            letters += "T"
        elif kind in _SPATIAL_KINDS and has_direction:
            letters += next(space, UNKNOWN)
        else:
            is_colour = kind in ("rgb-color", "rgba-color") or (dtype == np.uint8 and kind != "list")
            letters += "S" if is_colour and size in (3, 4) else "C"
    return letters


def _direction(header: dict[str, Any], axis: int) -> Array:
    vector = header["space directions"][axis]
    return np.array(np.nan_to_num([0] if vector is None else vector), float)


def _frame(header: dict[str, Any], space: list[int], signs: tuple[int, ...]) -> tuple[Array, Array]:
    """A voxel's edges as columns, and the origin, in the order x, y, z. An edge that is not stated is zero."""
    vectors, origin = np.zeros((3, 3)), np.zeros(3)
    for column, axis in enumerate(space):
        if "space directions" in header:
            vector = _direction(header, axis)[:3]
            vectors[: len(vector), column] = vector
        elif "spacings" in header:
            vectors[column, column] = np.nan_to_num(header["spacings"][axis])
    if len(space) == 2 and vectors[2].any():  # A slice that is tilted in a space of three dimensions.
        vectors[:, 2] = np.cross(vectors[:, 0], vectors[:, 1])
    stated_origin = np.nan_to_num(header.get("space origin", origin)[:3])
    origin[: len(stated_origin)] = stated_origin
    return vectors * np.reshape(signs, (3, 1)), origin * signs


def _interval(header: dict[str, Any], axis: int) -> float | None:
    """The seconds between time points, if they are even and have a unit."""
    if axis < 0:
        return None
    unit = (
        _of_axis(header, "units", axis) or header.get(f"axis {axis} index unit") or _of_axis(header, "space units", 3)
    )
    if header.get(f"axis {axis} index type") == "numeric":
        gaps = np.diff(np.array(header.get(f"axis {axis} index values", "").split(), float))
        return seconds(gaps.mean(), unit) if len(gaps) and np.allclose(gaps, gaps[0], rtol=0.01) else None
    if "space directions" in header and _direction(header, axis).any():
        return seconds(np.linalg.norm(_direction(header, axis)), unit)
    return seconds(_of_axis(header, "spacings", axis) or None, unit)
