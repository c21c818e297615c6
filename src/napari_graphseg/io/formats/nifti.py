"""NIfTI-1's header. SimpleITK cannot write a volume in parts, nor keep a file's two transforms as they are."""

import gzip
import math
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from ...errors import InputError
from ...grid import Array
from ..blocks import planes
from ..image import SPACE, Image
from ..units import MICROMETRE, conversion

HEADER_BYTES, DATA_OFFSET, LONGEST_AXIS = 348, 352, 2**15 - 1
LABEL_INTENT = 1002
_FIELDS = {
    "sizeof_hdr": ("i4", 0),
    "dim": ("8i2", 40),
    "intent_code": ("i2", 68),
    "datatype": ("i2", 70),
    "bitpix": ("i2", 72),
    "pixdim": ("8f4", 76),
    "vox_offset": ("f4", 108),
    "xyzt_units": ("u1", 123),
    "toffset": ("f4", 136),
    "qform_code": ("i2", 252),
    "sform_code": ("i2", 254),
    "quatern": ("3f4", 256),
    "qoffset": ("3f4", 268),
    "srow": ("(3,4)f4", 280),
    "magic": ("S4", 344),
}
_HEADER = np.dtype(_FIELDS).newbyteorder("<")  # type: ignore[call-overload]
_GEOMETRY = ("pixdim", "xyzt_units", "toffset", "qform_code", "sform_code", "quatern", "qoffset", "srow")
_DATATYPES = {"uint16": 512, "uint32": 768, "uint64": 1280}
_UNIT_CODES: dict[str | None, int] = {None: 0, "m": 1, "mm": 2, MICROMETRE: 3}
_SECONDS_CODE = 8
_TO_RAS = np.array([[-1], [-1], [1]])


def read_header(path: Path) -> Any:
    """The header of a file that is whole. SimpleITK would fill in missing voxels without a word."""
    with path.open("rb") as file:
        stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
        start, length = stream.read(HEADER_BYTES), stream.seek(0, os.SEEK_END)
    if len(start) < HEADER_BYTES:
        raise EOFError("its header is not whole")
    if start[4:7] == b"n+2":
        raise InputError(f"{path} is NIfTI-2. Convert it to NIfTI-1 or NRRD.")
    header = np.frombuffer(start, _HEADER)[0]
    if header["sizeof_hdr"] != HEADER_BYTES:
        header = np.frombuffer(start, _HEADER.newbyteorder())[0]
    voxels = math.prod(header["dim"][1 : header["dim"][0] + 1].tolist())
    if length < int(header["vox_offset"]) + voxels * int(header["bitpix"]) // 8:
        raise EOFError("its last voxels are missing")
    return header


def with_header(image: Image, header: Any) -> Image:
    """In the file's own unit, where SimpleITK gives millimetres."""
    unit = next((unit for unit, code in _UNIT_CODES.items() if code == header["xyzt_units"] & 7), None)
    factor = conversion("mm", unit)
    spacing = {letter: step * factor if letter in SPACE else step for letter, step in image.spacing.items()}
    origin = {letter: place * factor for letter, place in image.origin.items()}
    image = replace(image, spacing=spacing, origin=origin, unit=unit)
    return replace(image, header={"nifti": header, "nifti_affine": image.affine})


def write(path: Path, labels: Image, dtype: np.dtype[Any]) -> None:
    sizes = [labels.sizes.get(letter, 1) for letter in "XYZT"]
    if max(sizes) > LONGEST_AXIS:
        raise InputError(f"NIfTI holds up to {LONGEST_AXIS:,} voxels along an axis. Save as NRRD or OME-Zarr.")
    header = np.zeros((), _HEADER)
    header["sizeof_hdr"], header["vox_offset"], header["magic"] = HEADER_BYTES, DATA_OFFSET, b"n+1"
    header["dim"] = [4 if "T" in labels.axes else len(labels.axes), *sizes, 1, 1, 1]
    header["datatype"], header["bitpix"] = _DATATYPES[dtype.name], 8 * dtype.itemsize
    header["intent_code"] = LABEL_INTENT
    if np.array_equal(labels.header.get("nifti_affine", ()), labels.affine):
        for name in _GEOMETRY:
            header[name] = labels.header["nifti"][name]
    else:
        _place(header, labels)
    with gzip.open(path, "wb", compresslevel=3) if path.suffix.lower() == ".gz" else path.open("wb") as stream:
        stream.write(header.tobytes().ljust(DATA_OFFSET, b"\0"))
        stream.writelines(plane.tobytes() for plane in planes(labels.data, dtype.newbyteorder("<")))


def _place(header: Array, labels: Image) -> None:
    unit = labels.unit if labels.unit in _UNIT_CODES else MICROMETRE
    rows = labels.affine[2::-1, [2, 1, 0, 3]] * _TO_RAS * conversion(labels.unit, unit)
    steps = np.linalg.norm(rows[:, :3], axis=0)
    handedness = np.sign(np.linalg.det(rows[:, :3]))
    rotation = Rotation.from_matrix(rows[:, :3] / steps * [1, 1, handedness])
    header["pixdim"] = [handedness, *steps, labels.step("T"), 1, 1, 1]
    header["xyzt_units"] = _UNIT_CODES[unit] + _SECONDS_CODE * ("T" in labels.spacing)
    header["qform_code"] = header["sform_code"] = 1
    header["quatern"], header["qoffset"], header["srow"] = rotation.as_quat(canonical=True)[:3], rows[:, 3], rows
