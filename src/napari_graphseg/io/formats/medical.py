"""Reading NRRD and MetaImage through SimpleITK."""

from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from ..image import SPACE, UNKNOWN, Image, stated
from . import nrrd


def simple_itk(path: Path) -> Any:
    try:
        return import_module("SimpleITK")
    except ModuleNotFoundError as error:
        raise InputError(f"Reading {path.name} needs SimpleITK. Install it with: pip install SimpleITK") from error


def read(path: Path) -> Image:
    itk, name = simple_itk(path), path.name.lower()
    if name.endswith((".nrrd", ".nhdr")):
        return nrrd.with_header(from_itk(itk, itk.ReadImage(path, imageIO="NrrdImageIO")), path)
    return from_itk(itk, itk.ReadImage(path, imageIO="MetaImageIO"))


def from_itk(itk: Any, volume: Any) -> Image:
    count, components = volume.GetDimension(), volume.GetNumberOfComponentsPerPixel()
    letters = "XYZT".ljust(count, UNKNOWN)[:count]
    data = itk.GetArrayFromImage(volume)
    is_colour = components in (3, 4) and data.dtype == np.uint8
    axes = letters[::-1] + ("" if data.ndim == count else "S" if is_colour else "C")
    space = min(count, 3)
    direction = np.eye(3)
    direction[:space, :space] = np.reshape(volume.GetDirection(), (count, count))[:space, :space]
    steps = dict(zip(letters, volume.GetSpacing(), strict=True)) | {UNKNOWN: None}
    origin = {letter: volume.GetOrigin()[letters.index(letter)] for letter in SPACE if letter in letters}
    return Image(data, axes, stated(steps, axes), None, origin, direction[::-1, ::-1])
