"""Telling DICOM files by their content, without the libraries, which are slow to load."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from ...image import Image
from .. import suffix_of

SUFFIXES = (".dcm", ".ima")


def recognises(path: Path) -> bool:
    """Whether this is a DICOM file, or the folder of a series and not one of separate images."""
    if not path.is_dir():
        return is_dicom(path)
    others = sum(suffix_of(file) not in ("", *SUFFIXES) for file in path.iterdir())
    if not any(islice(files_in(path), others, None)):
        return False
    from .series import has_series

    return has_series(path)


def holds_dicom(path: Path) -> bool:
    return any(files_in(path)) if path.is_dir() else is_dicom(path)


def refusal(image: Image) -> str:
    """Why no DICOM-SEG can be made for this image, or an empty string."""
    if image.path is not None and holds_dicom(image.path):
        return ""
    return (
        f"DICOM-SEG refers to the DICOM files that were annotated, and {image.name} was not read from any. "
        "Export as .seg.nrrd or NIfTI instead."
    )


def one_file_each(paths: list[Path]) -> list[Path]:
    """The images of one folder, with one file for each DICOM series, and no reports or segmentations."""
    others = [path for path in paths if suffix_of(path) not in ("", *SUFFIXES) or not is_dicom(path)]
    if len(others) == len(paths):
        return paths
    from .series import first_files

    return list(dict.fromkeys([*others, *first_files(paths[0].parent)]))


def files_in(folder: Path) -> Iterator[Path]:
    return (path for path in folder.iterdir() if not path.name.startswith(".") and is_dicom(path))


def is_dicom(path: Path) -> bool:
    """Slices often have no suffix, or a number for one."""
    if not path.is_file() or path.name.upper() == "DICOMDIR":
        return False
    if path.suffix.lower() in SUFFIXES:
        return True
    with path.open("rb") as stream:
        return stream.read(132)[128:] == b"DICM"
