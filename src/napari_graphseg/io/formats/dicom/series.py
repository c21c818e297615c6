"""Which DICOM files make one image, and where each of their planes belongs in depth, time and channels."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC
from pathlib import Path

import numpy as np
from pydicom.config import disable_value_validation
from pydicom.valuerep import DT

from ....errors import InputError
from ....grid import Array
from ...image import Image
from .detection import files_in, holds_dicom
from .planes import SEGMENTATIONS, DicomFile, DicomPlane

UNEVENNESS = 0.1  # The share of a step by which a slice or time point may lie off an even series.
SAME_PLACE = 1e-3  # mm. Headers round their numbers.
SAME_DIRECTION = 1e-3  # Of a cosine.
PROBED = 32  # Files. If no two of so many belong together, a folder holds separate pictures.
LISTED = 6  # Images that a message names.
RADIOGRAPHS = ("CR", "DX", "IO", "MG", "PX", "RG")  # Each is a picture of its own, whatever series it is in.
MOVIES = ("ES", "IVUS", "RF", "US", "XA")  # Modalities whose frames follow each other in time.

# What orders time points, the most telling first, with its unit in seconds if it has one.
_CLOCKS = {
    "TemporalPositionIndex": None,
    "TemporalPositionIdentifier": None,
    "TemporalPositionTimeOffset": 1.0,
    "NominalCardiacTriggerDelayTime": 1e-3,
    "TriggerTime": 1e-3,
    "FrameReferenceTime": 1e-3,
}
# What tells the channels of one slice apart, with the form of their names.
_CONTRASTS = {"EchoTime": "TE {:g} ms", "EffectiveEchoTime": "TE {:g} ms", "DiffusionBValue": "b {:g}"}
_SERIES_OF: dict[tuple[Path, int, int, int], str] = {}  # Of the files read so far, by path, size and times of change.


@dataclass(frozen=True)
class Stack:
    """The planes of one image.

    Attributes:
        planes: an array of `DicomPlane`, by time, depth and channel.
        step: from one slice to the next, as (z, y, x) in mm. None if there is one, or they have no positions.
        interval: between time points, in seconds, if it is stated and even.
    """

    planes: Array
    step: Array | None = None
    interval: float | None = None
    channel_names: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()

    @property
    def first(self) -> DicomPlane:
        plane: DicomPlane = self.planes.flat[0]
        return plane


@disable_value_validation()
def first_files(folder: Path) -> list[Path]:
    """One file of each image in a folder."""
    return [files[0].path for files in _images_in(folder)]


@disable_value_validation()
def has_series(folder: Path) -> bool:
    """Whether its files are slices or one lone image, rather than separate pictures. Only a few are read."""
    keys: list[Hashable] = []
    for file in map(DicomFile.read, files_in(folder)):
        if file.kind not in SEGMENTATIONS and (file.has_pixels or file.is_damaged):
            key = _series_key(file) or file.path
            if key in keys or len(keys) == PROBED:
                return key in keys
            keys.append(key)
    return len(keys) == 1


def source_of(image: Image) -> Stack | None:
    """The planes that an image was read from; None if it is not DICOM."""
    if image.path is None or not holds_dicom(image.path):
        return None
    stack = stack_of(files_of(image.path), image.path)
    shape = math.prod(stack.planes.shape[:2]), stack.first.get("Rows"), stack.first.get("Columns")
    if shape != (image.time_points * image.sizes.get("Z", 1), image.sizes["Y"], image.sizes["X"]):
        raise InputError(f"The DICOM files of {image.name} no longer have the slices that were annotated.")
    return stack


def files_of(path: Path) -> list[DicomFile]:
    """Those of the one image in a folder, or of the image that a file is part of."""
    if not path.is_dir():
        file = DicomFile.read(path)
        if not (file.has_pixels or file.is_damaged):
            raise InputError(f"{path} is a DICOM file without an image: {file.kind.name}.")
        images = _images_in(path.parent, file.series) if _series_key(file) else []
        return next((files for files in images if any(other.path == path for other in files)), [file])
    images = _images_in(path)
    if not images:
        raise InputError(f"{path} holds DICOM files, but no image: only reports, segmentations or the like.")
    if len(images) > 1:
        names = ", ".join(map(_described, images[:LISTED])) + (" and more" if len(images) > LISTED else "")
        raise InputError(f"{path} holds {len(images)} DICOM series or separate images. Give one file of one: {names}.")
    return images[0]


def stack_of(files: Sequence[DicomFile], path: Path) -> Stack:
    """Sort the planes of one image's files. `path` names it in messages."""
    if damaged := [file.path.name for file in files if not file.has_pixels]:
        raise InputError(f"Cannot read {path}: {damaged[0]} is cut short or damaged, or is not a DICOM file.")
    planes = [plane for file in files for plane in file.planes]
    first = planes[0]
    if "TotalPixelMatrixRows" in first.file.header and len(planes) > 1:
        raise InputError(f"{path} is a tiled DICOM slide, which is not read. Convert it to OME-TIFF or OME-Zarr.")
    if not all(is_parallel(plane, first) for plane in planes):
        raise InputError(f"The frames of {path} differ in orientation or pixel size, so they are not one stack.")
    is_placed = all(plane.position is not None for plane in planes)
    slices = _slices(planes) if is_placed else [planes]
    is_movie = first.is_cine or first.get("Modality") in MOVIES or first.number(*_CLOCKS) is not None
    if len(files) == len(slices) == 1 and not is_movie and len(set(map(_contrast, planes))) == 1:
        return Stack(np.array(planes).reshape(1, -1, 1))
    step = _step(slices, path) if len(slices) > 1 else None
    slices = [_in_order(own) for own in slices]
    counts = sorted({len(own) for own in slices})
    if len(counts) > 1:
        raise InputError(
            f"The slices of {path} have {counts[0]} to {counts[-1]} images each, so they are not one stack in time. "
            "Add any that are missing, or put each time point or echo in a folder of its own."
        )
    names = _channel_names(slices)
    if names:
        slices = [sorted(own, key=lambda plane: names.index(_contrast(plane))) for own in slices]
    grid = np.array(slices).reshape(len(slices), len(names) or 1, -1).transpose(2, 0, 1)
    in_time = list(grid[:, 0, 0])
    remarks = []
    if "MOSAIC" in (first.get("ImageType") or ()):
        remarks.append(f"{path.name} is a mosaic of slices, and is read as one plane. Convert it with dcm2niix.")
    if len(in_time) > 1 and not first.is_cine and _clock(in_time[0]) == _clock(in_time[-1]):
        remarks.append(
            f"{path.name} has {len(in_time)} images at one place and does not say why. They are taken for time."
        )
    return Stack(grid, step, _interval(in_time), names, tuple(remarks))


def _headers_in(folder: Path, wanted: str) -> Iterator[DicomFile]:
    """With a `wanted` series, files that are known to be of another are skipped: a folder may hold thousands."""
    for path in sorted(files_in(folder)):
        status = path.stat()
        version = path, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        if not wanted or _SERIES_OF.get(version, wanted) == wanted:
            yield (file := DicomFile.read(path))
            if file.has_pixels:
                _SERIES_OF[version] = file.series


def _images_in(folder: Path, wanted: str = "") -> list[list[DicomFile]]:
    """The files of each image, or at least of those in the `wanted` series."""
    files = [file for file in _headers_in(folder, wanted) if file.kind not in SEGMENTATIONS]
    series: dict[Hashable, list[list[DicomFile]]] = defaultdict(list)
    for file in files:
        if file.has_pixels:
            known = series[_series_key(file) or file.path]
            if same := next((own for own in known if is_parallel(file.planes[0], own[0].planes[0])), None):
                same.append(file)
            else:
                known.append([file])
    images = [own for known in series.values() for own in known]
    stacks = [own for own in images if _series_key(own[0])]
    for file in files:
        if file.is_damaged:  # Nothing else would reveal that a stack lacks its first or last slice.
            owners = [own for own in stacks if _may_belong(file, own[0])]
            for own in owners:
                own.append(file)
            if not owners:
                images.append([file])
    return sorted(images, key=lambda own: own[0].path)


def _may_belong(damaged: DicomFile, member: DicomFile) -> bool:
    return member.kind.startswith(damaged.kind) and member.series.startswith(damaged.series)


def _series_key(file: DicomFile) -> Hashable:
    """What the files of one image share; None for a file that is an image of its own."""
    header = file.header
    if not (file.has_pixels and file.series) or header.get("Modality") in RADIOGRAPHS:
        return None
    if whole := header.get("ConcatenationUID"):
        return str(whole)
    plane = file.planes[0]
    if len(file.planes) > 1 or (plane.position is None and plane.number(*_CLOCKS) is None):
        return None
    return file.series, file.kind, *map(header.get, ("Rows", "Columns", "SamplesPerPixel"))


def is_parallel(plane: DicomPlane, other: DicomPlane) -> bool:
    """Whether they have the same orientation and pixel size."""
    for keyword in ("ImageOrientationPatient", "PixelSpacing"):
        ours, theirs = plane.numbers(keyword), other.numbers(keyword)
        if ours != theirs and not (len(ours) == len(theirs) and np.allclose(ours, theirs, atol=SAME_DIRECTION)):
            return False
    return True


def _described(files: Sequence[DicomFile]) -> str:
    facts = [files[0].header.get("SeriesDescription"), f"{len(files)} files" if len(files) > 1 else ""]
    return f"{files[0].path.name} ({', '.join(map(str, filter(None, facts)))})".removesuffix(" ()")


def _slices(planes: Sequence[DicomPlane]) -> list[list[DicomPlane]]:
    """The planes at each place along the normal. The frames of one file keep their direction."""
    assert planes[0].orientation is not None
    depths = np.array([plane.position for plane in planes]) @ planes[0].orientation[:, 0]
    order = np.argsort(depths, kind="stable")
    parts = np.split(order, np.flatnonzero(np.diff(depths[order]) > SAME_PLACE) + 1)
    if planes[0].file is planes[-1].file and parts[0].min() > parts[-1].min():
        parts.reverse()
    return [[planes[index] for index in sorted(part)] for part in parts]


def _step(slices: Sequence[Sequence[DicomPlane]], path: Path) -> Array:
    """With a tilted gantry, it is not along the slices' normal."""
    positions = np.array([own[0].position for own in slices])
    step: Array = (positions[-1] - positions[0]) / (len(positions) - 1)
    offsets = [plane.position - positions[0] - number * step for number, own in enumerate(slices) for plane in own]
    if np.linalg.norm(offsets, axis=1).max() >= UNEVENNESS * np.linalg.norm(step):
        gaps = np.linalg.norm(np.diff(positions, axis=0), axis=1)
        raise InputError(
            f"The slices of {path} are {gaps.min():.3g} to {gaps.max():.3g} mm apart, so they are not one even stack. "
            "Add any that are missing, or put each even part in a folder of its own."
        )
    return step


def _in_order(planes: list[DicomPlane]) -> list[DicomPlane]:
    """The planes of one slice by time, without second copies of a file."""
    if len(planes) == 1:
        return planes
    keyed = {}
    for plane in planes:
        numbers = plane.number("ConcatenationFrameOffsetNumber", "InstanceNumber") or 0, plane.index
        keyed[_clock(plane), numbers, _contrast(plane), str(plane.get("SOPInstanceUID") or plane.file.path)] = plane
    return [keyed[key] for key in sorted(keyed)]


def _clock(plane: DicomPlane) -> tuple[float, ...]:
    return (
        *(plane.number(keyword) or 0 for keyword in _CLOCKS),
        _acquired(plane),
        plane.number("AcquisitionNumber") or 0,
    )


def _acquired(plane: DicomPlane) -> float:
    """When, in seconds; 0 if that is not stated."""
    moment = plane.get("FrameAcquisitionDateTime") or plane.get("AcquisitionDateTime")
    if not moment and plane.get("AcquisitionTime"):
        moment = f"{plane.get('AcquisitionDate') or '20000101'}{plane.get('AcquisitionTime')}"
    with suppress(ValueError):
        if moment:
            return DT(str(moment)).replace(tzinfo=UTC).timestamp()
    return 0.0


def _contrast(plane: DicomPlane) -> str:
    """What a plane shows, such as "TE 4.6 ms"."""
    words = [form.format(value) for key, form in _CONTRASTS.items() if (value := plane.number(key)) is not None]
    kind = plane.get("ImageType") or ()
    part = plane.get("ComplexImageComponent") or ("" if isinstance(kind, str) else " ".join(kind[2:4]))
    return " ".join([*words, part.lower()]).strip()


def _channel_names(slices: Sequence[Sequence[DicomPlane]]) -> tuple[str, ...]:
    """The contrasts, if there are several and every slice has each equally often."""
    if len(slices[0]) == 1:
        return ()
    counts = [Counter(map(_contrast, own)) for own in slices]
    is_regular = len(set(counts[0].values())) == 1 and all(count == counts[0] for count in counts)
    return tuple(counts[0]) if is_regular and len(counts[0]) > 1 else ()


def _interval(in_time: Sequence[DicomPlane]) -> float | None:
    first = in_time[0]
    if len(in_time) == 1:
        return None
    if milliseconds := first.number("FrameTime"):
        return milliseconds / 1000
    clocks = [np.cumsum(first.numbers("FrameTimeVector")) / 1000]
    clocks += [np.array([plane.number(key) or 0 for plane in in_time]) * unit for key, unit in _CLOCKS.items() if unit]
    clocks.append(np.array([_acquired(plane) for plane in in_time]))
    for times in clocks:
        if len(times) > 1 and times[-1] > times[0]:
            gaps = np.diff(times)
            return float(gaps.mean()) if np.abs(gaps - gaps.mean()).max() <= UNEVENNESS * gaps.mean() else None
    rate = first.number("CineRate")
    return 1 / rate if rate else None
