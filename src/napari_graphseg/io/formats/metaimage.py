"""MetaImage, through SimpleITK; and the files that its header, or NRRD's, names."""

import itertools
import os
import re
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from ..image import SPACE, UNKNOWN, Image, stated

_MODALITIES = {f"MET_MOD_{code}": code for code in ("CT", "MR", "NM", "US")}
# Says where the voxels are, in MetaImage or NRRD.
_DATA_FIELD = re.compile(rb"(?:data ?file:|ElementDataFile\s*[=:])(.*)", re.IGNORECASE | re.DOTALL)


def read(path: Path) -> Image:
    itk = import_module("SimpleITK")  # It is an extra, which `data_files` does not need.
    volume = itk.ReadImage(path, imageIO="MetaImageIO")
    image = _from_itk(itk, volume)
    modality = volume.GetMetaData("Modality") if volume.HasMetaDataKey("Modality") else ""
    is_medical = "Z" in image.axes
    return replace(
        image,
        # The format has no unit. ITK means mm, and gives the identity to an image that has no geometry.
        unit="mm" if is_medical and not np.array_equal(image.affine, np.eye(4)) else None,
        is_medical=is_medical,
        modality=_MODALITIES.get(modality, ""),
        files=(path, *(path.parent / name for name in data_files(path))),
    )


def _from_itk(itk: Any, volume: Any) -> Image:
    count, components = volume.GetDimension(), volume.GetNumberOfComponentsPerPixel()
    letters = "XYZT".ljust(count, UNKNOWN)[:count]
    data = itk.GetArrayFromImage(volume)
    is_colour = components in (3, 4) and data.dtype == np.uint8
    axes = letters[::-1] + ("" if data.ndim == count else "S" if is_colour else "C")
    space = min(count, 3)
    direction = np.eye(3)
    direction[:space, :space] = np.reshape(volume.GetDirection(), (count, count))[:space, :space]
    steps = dict(zip("XYZ", volume.GetSpacing(), strict=False))  # A step in time would have no unit.
    origin = {letter: volume.GetOrigin()[letters.index(letter)] for letter in SPACE if letter in letters}
    return Image(data, axes, stated(steps, axes), None, origin, direction[::-1, ::-1])


def data_files(path: Path) -> list[str]:
    """What a detached header names: one file, a list of them, or a pattern with its first, last and step."""
    with path.open("rb") as stream:
        is_nrrd = stream.read(4) == b"NRRD"
        stream.seek(0)
        header = itertools.takewhile(bytes.strip, stream) if is_nrrd else stream
        field = next(filter(None, (_DATA_FIELD.match(line.strip()) for line in header)), None)
        value = os.fsdecode(field[1].strip()) if field else "LOCAL"
        if value.upper() == "LOCAL":
            return []
        if re.fullmatch(r"LIST(\s+\dD?)?", value):
            return [os.fsdecode(line.strip()) for line in stream if line.strip()]
    if numbered := re.fullmatch(r"(.*%\d*d.*?)\s+(-?\d+)\s+(-?\d+)\s+(-?\d+)(\s+\d)?", value):
        first, last, step = map(int, numbered.group(2, 3, 4))
        return [numbered[1] % number for number in range(first, last + (1 if step > 0 else -1), step)]
    return [value]
