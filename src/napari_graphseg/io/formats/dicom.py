"""Reading DICOM series through SimpleITK."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from ..image import Image
from .medical import from_itk, simple_itk

UNEVENNESS = 0.1  # The share of a step by which a slice may lie off an even stack.
FILE_META_BYTES = 256  # A file names its kind, such as CT image or report, within these.
_KIND, _SERIES, _POSITION, _FRAME_TIME = "0008|0016", "0020|000e", "0020|0032", "0018|1063"
_SERIES_TAG = b"\x20\x00\x0e\x00"


def recognises(path: Path) -> bool:
    """Slices often have no suffix, or a number for one."""
    return any(map(_is_slice, path.iterdir() if path.is_dir() else [path]))


def read(path: Path) -> Image:
    """The one series in a folder, or the series that a file is part of."""
    itk = simple_itk()
    folder = path if path.is_dir() else path.parent
    if path.is_dir():
        found = itk.ImageSeriesReader.GetGDCMSeriesIDs(str(folder))
        if len(found) > 1:
            raise InputError(f"{path} holds {len(found)} DICOM series. Give one file of the series that you want.")
        files = itk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder))
    else:
        tags = _tags(itk, path)
        series = tags.GetMetaData(_SERIES).strip("\0 ") if _is_in_stack(tags) else None
        files = itk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder), series) if series else [str(path)]
    _check_skipped(itk, folder, files)
    paths = tuple(map(Path, files))
    if len(files) == 1:
        volume = itk.ReadImage(files[0], imageIO="GDCMImageIO")
        image = replace(from_itk(itk, volume), unit="mm", files=paths)
        return image.with_axes(image.axes.replace("Z", "T")) if volume.HasMetaDataKey(_FRAME_TIME) else image
    slices = [_tags(itk, file) for file in files]
    step = _step(np.array([tags.GetOrigin() for tags in slices])[:, ::-1], path)
    # The slices of a PET series each have their own scale, so the first one's type need not hold the others.
    is_mixed = len({tags.GetPixelID() for tags in slices}) > 1
    image = from_itk(itk, itk.ReadImage(files, itk.sitkFloat64 if is_mixed else itk.sitkUnknown, "GDCMImageIO"))
    direction, distance = image.direction.copy(), float(np.linalg.norm(step))
    direction[:, 0] = step / distance  # With a tilted gantry, this is not the slices' normal.
    return replace(image, unit="mm", spacing={**image.spacing, "Z": distance}, direction=direction, files=paths)


def _is_slice(path: Path) -> bool:
    if not path.is_file() or path.name.upper() == "DICOMDIR":
        return False
    with path.open("rb") as stream:
        return stream.read(132)[128:] == b"DICM"


def _is_in_stack(tags: Any) -> bool:
    return tags.GetSize()[2] == 1 and all(map(tags.HasMetaDataKey, (_KIND, _SERIES, _POSITION)))


def _tags(itk: Any, path: Path | str) -> Any:
    reader = itk.ImageFileReader()
    reader.SetImageIO("GDCMImageIO")
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    return reader


def _check_skipped(itk: Any, folder: Path, files: list[str]) -> None:
    """SimpleITK leaves out a slice that it cannot parse, which nothing else reveals if it is the first or last."""
    if not files:
        raise EOFError("none of its DICOM files holds a whole image")
    tags = _tags(itk, files[0])
    if not _is_in_stack(tags):
        return
    series, kind = (tags.GetMetaData(tag).strip("\0 ").encode() for tag in (_SERIES, _KIND))
    names = {Path(file).name for file in files}
    for other in filter(_is_slice, (file for file in folder.iterdir() if file.name not in names)):
        with other.open("rb") as stream:
            start = stream.read(2**16)
        if kind in start[:FILE_META_BYTES] and (series in start or _SERIES_TAG not in start):
            try:
                _tags(itk, other)
            except RuntimeError as error:
                raise EOFError(f"the slice {other.name} is not whole") from error


def _step(positions: Any, path: Path) -> Any:
    step = (positions[-1] - positions[0]) / (len(positions) - 1)
    offsets = np.linalg.norm(positions - positions[0] - np.arange(len(positions))[:, None] * step, axis=1)
    if offsets.max() >= UNEVENNESS * np.linalg.norm(step):
        gaps = np.linalg.norm(np.diff(positions, axis=0), axis=1)
        raise InputError(
            f"The slices of {path} are {gaps.min():.3g} to {gaps.max():.3g} mm apart, so they are not one even stack. "
            "Add any that are missing, or put each time point or echo in a folder of its own."
        )
    return step
