"""One frame of a DICOM file, and what the header says about it.

Classic files state all at the top of the header, and enhanced ones in functional groups. `DicomPlane` hides which.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pydicom
from pydicom.datadict import keyword_dict
from pydicom.multival import MultiValue
from pydicom.pixels.utils import iter_pixels
from pydicom.uid import UID, ExplicitVRBigEndian, ExplicitVRLittleEndian, ImplicitVRLittleEndian

from ....errors import InputError
from ....grid import Array
from .codecs import plugin_for

DEFERRED_BYTES = 4096  # Longer values, such as the pixels, are read when they are asked for.
SEGMENTATIONS = ("1.2.840.10008.5.1.4.1.1.66.4", "1.2.840.10008.5.1.4.1.1.66.7")  # Binary or fractional; label map.
PIXELS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
CENTIMETRES = 3  # As an ultrasound region's unit.

# The functional groups in which an enhanced file has each attribute.
_GROUPS = {
    "ImagePositionPatient": "PlanePositionSequence",
    "ImageOrientationPatient": "PlaneOrientationSequence",
    "PixelSpacing": "PixelMeasuresSequence",
    "SliceThickness": "PixelMeasuresSequence",
    "SpacingBetweenSlices": "PixelMeasuresSequence",
    "ImagerPixelSpacing": "FramePixelDataPropertiesSequence",
    "RescaleSlope": "PixelValueTransformationSequence",
    "RescaleIntercept": "PixelValueTransformationSequence",
    "WindowCenter": "FrameVOILUTSequence",
    "WindowWidth": "FrameVOILUTSequence",
    "TemporalPositionIndex": "FrameContentSequence",
    "FrameAcquisitionDateTime": "FrameContentSequence",
    "TemporalPositionTimeOffset": "TemporalPositionSequence",
    "NominalCardiacTriggerDelayTime": "CardiacSynchronizationSequence",
    "EffectiveEchoTime": "MREchoSequence",
    "DiffusionBValue": "MRDiffusionSequence",
    "ComplexImageComponent": "MRImageFrameTypeSequence",
    "ReferencedSegmentNumber": "SegmentIdentificationSequence",
    "SourceImageSequence": "DerivationImageSequence",
}


class Calibration(NamedTuple):
    """A pixel's height and width in mm, if they are known, and what a user should know about that."""

    size: tuple[float, float] | None
    remark: str = ""


@dataclass(eq=False)
class DicomFile:
    """A file's header. That of a damaged file has whatever could be read."""

    path: Path
    header: pydicom.Dataset

    @classmethod
    def read(cls, path: Path) -> "DicomFile":
        try:
            header = pydicom.dcmread(path, defer_size=DEFERRED_BYTES, force=True)
        except (FileNotFoundError, PermissionError):
            raise
        except Exception:  # The parser has no one exception for a file that is cut short.
            return cls(path, pydicom.Dataset())
        if "TransferSyntaxUID" not in header.file_meta:  # Old files are a bare data set.
            is_implicit, is_little = header.original_encoding
            explicit = ExplicitVRLittleEndian if is_little else ExplicitVRBigEndian
            header.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian if is_implicit else explicit
        return cls(path, header)

    @cached_property
    def kind(self) -> UID:
        """Its SOP class, such as CT image or report."""
        meta = getattr(self.header, "file_meta", {})
        return UID(meta.get("MediaStorageSOPClassUID") or self.header.get("SOPClassUID") or "")

    @cached_property
    def series(self) -> str:
        return str(self.header.get("SeriesInstanceUID") or "")

    @cached_property
    def has_pixels(self) -> bool:
        return any(keyword in self.header for keyword in PIXELS)

    @property
    def is_damaged(self) -> bool:
        """Whether it should have pixels, and has none."""
        is_unknown = not (self.kind.keyword or self.series)
        return not self.has_pixels and (is_unknown or "Image Storage" in self.kind.name)

    @cached_property
    def planes(self) -> list["DicomPlane"]:
        header = self.header
        shared = list(header.get("SharedFunctionalGroupsSequence") or ())
        own = header.get("PerFrameFunctionalGroupsSequence") or ()
        count = _numbers(header, "NumberOfFrames")
        frames = range(max(int(count[0]), 1) if count else 1)
        return [DicomPlane(self, index, [own[index], *shared] if index < len(own) else shared) for index in frames]

    def frames(self) -> Iterator[Array]:
        """The stored values of each plane, with colours as RGB. They can be gone through once."""
        header, count = self.header, 0
        try:
            syntax = header.file_meta.TransferSyntaxUID
            is_packed = header.BitsAllocated == 1 and not syntax.is_compressed
            decoded = self._bit_planes() if is_packed else iter_pixels(header, decoding_plugin=plugin_for(syntax))
            for frame in islice(decoded, len(self.planes)):
                count += 1
                yield frame
        except MemoryError:
            raise
        except Exception as error:  # Each decoder has its own exceptions.
            reason = " ".join(str(error).split()).rstrip(".")
            raise InputError(f"Cannot decode {self.path}, which may be cut short or damaged: {reason}.") from error
        for keyword in PIXELS:
            header.pop(keyword, None)  # Those of a whole series would double the memory.
        if count < len(self.planes):
            raise InputError(f"{self.path} is cut short: it has {count} of its {len(self.planes)} frames.")

    def _bit_planes(self) -> Iterator[Array]:
        """pydicom misreads those that begin within a byte."""
        packed, shape = np.frombuffer(self.header.PixelData, np.uint8), (self.header.Rows, self.header.Columns)
        size = math.prod(shape)
        for start in range(0, 8 * len(packed) - size + 1, size):
            bits = np.unpackbits(packed[start // 8 : (start + size) // 8 + 1], bitorder="little")
            yield bits[start % 8 :][:size].reshape(shape)


@dataclass(eq=False)
class DicomPlane:
    """`index` counts the file's frames from 0. `groups` are its own functional groups, then the shared ones."""

    file: DicomFile
    index: int
    groups: list[pydicom.Dataset]
    _known: dict[str, tuple[float, ...]] = field(default_factory=dict)

    def get(self, keyword: str) -> Any:
        return self._holder(keyword).get(keyword)

    def numbers(self, keyword: str) -> tuple[float, ...]:
        """Empty if the attribute is absent, empty or malformed."""
        if keyword not in self._known:  # pydicom's look-ups are a good part of the time that a series takes to open.
            self._known[keyword] = _numbers(self._holder(keyword), keyword)
        return self._known[keyword]

    def number(self, *keywords: str) -> float | None:
        """The first that is stated."""
        return next((values[0] for values in map(self.numbers, keywords) if values), None)

    @cached_property
    def orientation(self) -> Array | None:
        """(3, 3): its columns are the normal and the ways down and across the picture, each as (z, y, x)."""
        cosines = self.numbers("ImageOrientationPatient")
        if len(cosines) != 6:
            return None
        (a, b, c), (d, e, f) = cosines[:3], cosines[3:]
        axes = np.array([(a * e - b * d, c * d - a * f, b * f - c * e), (f, e, d), (c, b, a)]).T
        lengths = np.linalg.norm(axes, axis=0)
        return axes / lengths if lengths.all() else None

    @cached_property
    def position(self) -> Array | None:
        """The centre of the first pixel as (z, y, x), if it has a place of its own in the patient."""
        corner = self.numbers("ImagePositionPatient")[::-1]
        if len(corner) != 3 or self.orientation is None:
            return None
        if len(self.file.planes) == 1 or (self.groups and "PlanePositionSequence" in self.groups[0]):
            return np.array(corner)
        # Dose grids and nuclear medicine state the first frame's position, and the others' distances from it.
        offsets, step = self.numbers("GridFrameOffsetVector"), self.number("SpacingBetweenSlices")
        if len(offsets) == len(self.file.planes):
            offset = offsets[self.index] - offsets[0]
        elif slices := self.numbers("SliceVector"):
            offset = (slices[self.index] - 1) * (step or 0)
        else:
            offset = 0 if self.is_cine else self.index * (step or 0)
        return np.asarray(corner + offset * self.orientation[:, 0])

    @property
    def is_cine(self) -> bool:
        return self.number("FrameTime", "FrameTimeVector", "CineRate", "RecommendedDisplayFrameRate") is not None

    @cached_property
    def calibration(self) -> Calibration:
        for keyword in ("PixelSpacing", "ImagerPixelSpacing", "ImagePlanePixelSpacing", "NominalScannedPixelSpacing"):
            size = self.numbers(keyword)
            if size and min(size) > 0:
                remark = "" if keyword == "PixelSpacing" else "Sizes are those on the detector, which are magnified."
                return Calibration((size[0], size[-1]), remark)
        return _ultrasound_calibration(self.file.header)

    @cached_property
    def rescaling(self) -> tuple[float, float]:
        """The slope and intercept that take stored values to the modality's."""
        return self.number("RescaleSlope") or 1.0, self.number("RescaleIntercept") or 0.0

    def _holder(self, keyword: str) -> pydicom.Dataset:
        tag = keyword_dict[keyword]
        return next((holder for holder in self._holders(keyword) if tag in holder.keys()), self.file.header)  # noqa: SIM118

    def _holders(self, keyword: str) -> Iterator[pydicom.Dataset]:
        for group in self.groups if keyword in _GROUPS else ():
            yield from group.get(_GROUPS[keyword]) or ()
        yield self.file.header
        if keyword in ("ImagePositionPatient", "ImageOrientationPatient"):
            yield from self.file.header.get("DetectorInformationSequence") or ()


def _numbers(holder: pydicom.Dataset, keyword: str) -> tuple[float, ...]:
    tag = keyword_dict[keyword]
    try:
        value = holder[tag].value if tag in holder.keys() else ()  # noqa: SIM118
        numbers = tuple(map(float, value if isinstance(value, MultiValue | list | tuple) else [value]))
    except (TypeError, ValueError):
        return ()
    return numbers if all(map(math.isfinite, numbers)) else ()


def _ultrasound_calibration(header: pydicom.Dataset) -> Calibration:
    """Regions with an axis of time or speed, such as a Doppler trace, say nothing about the anatomy."""
    regions = [
        region
        for region in header.get("SequenceOfUltrasoundRegions") or ()
        if region.get("PhysicalUnitsXDirection") == region.get("PhysicalUnitsYDirection") == CENTIMETRES
        and region.get("PhysicalDeltaX")
        and region.get("PhysicalDeltaY")
    ]
    if not regions:
        return Calibration(None)
    sizes = 10 * np.abs([(region.PhysicalDeltaY, region.PhysicalDeltaX) for region in regions])
    if not np.allclose(sizes, sizes[0], rtol=1e-3):
        return Calibration(None, "Its ultrasound regions differ in scale, so sizes are in pixels.")
    if any((region.get("RegionLocationMaxX1") or 0) > header.Columns for region in regions):
        return Calibration(None, "It is narrower than its ultrasound regions, as if resized, so sizes are in pixels.")
    return Calibration((float(sizes[0, 0]), float(sizes[0, 1])))
