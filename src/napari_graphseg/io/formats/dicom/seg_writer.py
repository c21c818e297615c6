"""Writing DICOM-SEG: a binary frame for each segment in each plane of the source image that it touches.

highdicom makes the header. The frames are added here, since it would need the masks of all overlapping segments in
memory at once, and takes neither time points nor movies without positions.
"""

import json
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import highdicom as hd
import numpy as np
from highdicom.color import CIELabColor
from pydicom import Dataset
from pydicom.config import disable_value_validation
from pydicom.datadict import tag_for_keyword
from pydicom.sr.coding import Code
from pydicom.uid import SecondaryCaptureImageStorage, generate_uid
from pydicom.valuerep import format_number_as_ds

from ....errors import InputError
from ....grid import Array
from ...image import Image
from ...labels.segmentation import Segment, Segmentation
from .detection import refusal
from .planes import DicomPlane
from .seg_reader import CREATOR, OWN_FACTS, OWN_GROUP, TISSUE
from .series import Stack, source_of

MOST_SEGMENTS = 2**16 - 1
MOST_BYTES = 2**32 - 2
LONGEST_LABEL = 64  # Bytes.
SERIES_NUMBER = 300  # After a scanner's own series, in a list of the study.
CLASS_SCHEME = "99GRAPHSEG"  # Private coding schemes begin with 99.

_PATIENT_AND_STUDY = ("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID")
_REQUIRED = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID")
_ALGORITHM_FAMILY = Code("123104", "DCM", "Morphological Operations")
_SEGMENTATION = hd.sr.CodedConcept("113076", "DCM", "Segmentation")
_SOURCE = hd.sr.CodedConcept("121322", "DCM", "Source image for image processing operation")


@disable_value_validation()
def write(path: Path, segmentation: Segmentation, like: Image) -> None:
    if (stack := source_of(like)) is None:
        raise InputError(refusal(like))
    sources = stack.planes[:, :, 0]
    for plane in sources.flat:
        if missing := [keyword for keyword in _REQUIRED if not plane.get(keyword)]:
            raise InputError(f"{plane.file.path} has no {missing[0]}, so a DICOM-SEG cannot refer to it.")
    shape = like.sizes["Y"], like.sizes["X"]
    found = [(segment, _by_plane(runs, like)) for segment, runs in segmentation.runs()]
    _check_size(len(found), sum(len(planes) for _, planes in found), shape)

    descriptions = [_description(number, segment, segmentation) for number, (segment, _) in enumerate(found, 1)]
    seg = _header(stack, descriptions)
    seg.SegmentsOverlap = "NO" if len({segment.layer for segment, _ in found}) == 1 else "UNDEFINED"
    groups = {index: _plane_groups(sources.flat[index]) for index in {index for _, own in found for index in own}}
    seg.PerFrameFunctionalGroupsSequence = [
        _frame_groups(number, index, stack, groups[index]) for number, (_, own) in enumerate(found, 1) for index in own
    ]
    seg.NumberOfFrames = len(seg.PerFrameFunctionalGroupsSequence)
    seg.PixelData = b"".join(_packed([runs for _, own in found for runs in own.values()], shape))
    seg.save_as(path, enforce_file_format=True)


def _by_plane(runs: Array, like: Image) -> dict[int, Array]:
    """The rows, starts and stops of the runs in each plane, by its number through time and depth."""
    indices, firsts = np.unique(runs[:, 0] * like.sizes.get("Z", 1) + runs[:, 1], return_index=True)
    return dict(zip(indices.tolist(), np.split(runs[:, 2:], firsts[1:]), strict=True))


def _check_size(segments: int, frames: int, shape: tuple[int, int]) -> None:
    if not segments:
        raise InputError("A DICOM-SEG needs at least one object, and there is none.")
    if segments > MOST_SEGMENTS or frames * shape[0] * shape[1] / 8 > MOST_BYTES:
        raise InputError(
            f"{segments} objects in {frames} frames are more than a DICOM-SEG holds: {MOST_SEGMENTS} segments, and "
            "4 GiB. Export by class, or as .seg.nrrd."
        )


def _packed(frames: Sequence[Array], shape: tuple[int, int]) -> Iterator[bytes]:
    """One frame's bits follow the last one's without padding, so eight frames always end on a byte."""
    for first in range(0, len(frames), 8):
        batch = frames[first : first + 8]
        ends = [(number * shape[0] + runs[:, :1]) * shape[1] + runs[:, 1:] for number, runs in enumerate(batch)]
        lengths = np.diff(np.concatenate(ends).ravel(), prepend=0, append=len(batch) * shape[0] * shape[1])
        yield np.packbits(np.repeat(np.arange(len(lengths)) % 2 == 1, lengths), bitorder="little").tobytes()


def _description(number: int, segment: Segment, segmentation: Segmentation) -> hd.seg.SegmentDescription:
    """Other programs read the label, colour and type. What DICOM has no place for is in a private attribute."""
    kind = Code(str(segment.class_value), CLASS_SCHEME, _label(segment.class_name)) if segment.class_name else TISSUE
    description = hd.seg.SegmentDescription(
        number,
        _label(segment.title),
        TISSUE,
        kind,
        "SEMIAUTOMATIC",
        hd.AlgorithmIdentificationSequence(CREATOR, _ALGORITHM_FAMILY, version(CREATOR)),
        display_color=CIELabColor.from_rgb(*segment.rgb),
    )
    layer_name = segmentation.layer_names[segment.layer] if segmentation.layer_names else ""
    facts = json.dumps(vars(segment) | {"layer_name": layer_name})
    description.private_block(OWN_GROUP, CREATOR, create=True).add_new(OWN_FACTS, "UT", facts)
    return description


def _label(text: str) -> str:
    """A backslash would part it into two values."""
    return " ".join(text.replace("\\", "/").split()).encode()[:LONGEST_LABEL].decode(errors="ignore") or "-"


def _header(stack: Stack, descriptions: Sequence[hd.seg.SegmentDescription]) -> Dataset:
    """All but the frames. highdicom is shown one pixel, with each attribute that it needs and real files may lack."""
    first, header = stack.first, stack.first.file.header
    source = _item(
        SOPClassUID=SecondaryCaptureImageStorage,
        Rows=1,
        Columns=1,
        **{keyword: header.get(keyword) for keyword in _REQUIRED},
        **dict.fromkeys((*_PATIENT_AND_STUDY, "StudyDate", "StudyTime")),
    )
    seg: Dataset = hd.seg.Segmentation(
        [source],
        np.ones((1, 1), np.uint8),
        "BINARY",
        descriptions[:1],
        series_instance_uid=generate_uid(),
        series_number=SERIES_NUMBER,
        sop_instance_uid=generate_uid(),
        instance_number=1,
        manufacturer=CREATOR,
        manufacturer_model_name=CREATOR,
        software_versions=version(CREATOR),
        device_serial_number="0",
        content_label="SEGMENTATION",
        series_description="Segmentation",
        specific_character_set="ISO_IR 192",
    )
    header.decode()  # Its text is written in another character set.
    source.update(
        {element.tag: element for element in header.group_dataset(0x0008) if element.keyword != "SOPClassUID"}
    )
    for group in (0x0010, 0x0012, 0x0020, 0x0032, 0x0038):
        source.update(header.group_dataset(group))
    seg.copy_patient_and_study_information(source)
    seg.LossyImageCompression = header.get("LossyImageCompression") or "00"
    seg.Rows, seg.Columns, seg.SegmentSequence = header.Rows, header.Columns, list(descriptions)

    files = dict.fromkeys(plane.file for plane in stack.planes.flat)
    references = [_reference(file.planes[0]) for file in files]
    seg.ReferencedSeriesSequence = [_item(SeriesInstanceUID=first.file.series, ReferencedInstanceSequence=references)]
    del seg.SourceImageSequence  # Each frame names its own.
    if first.position is not None:
        seg.FrameOfReferenceUID = header.get("FrameOfReferenceUID") or generate_uid(entropy_srcs=[first.file.series])
        seg.PositionReferenceIndicator = header.get("PositionReferenceIndicator")
    seg.SharedFunctionalGroupsSequence = [_shared_groups(stack)]
    organisation = seg.DimensionOrganizationSequence[0].DimensionOrganizationUID
    seg.DimensionIndexSequence = [
        _item(
            DimensionOrganizationUID=organisation,
            DimensionIndexPointer=tag_for_keyword(keyword),
            FunctionalGroupPointer=tag_for_keyword(group),
        )
        for keyword, group in _dimensions(stack).items()
    ]
    return seg


def _dimensions(stack: Stack) -> dict[str, str]:
    """The attributes that tell the frames apart, with their functional groups."""
    dimensions = {"ReferencedSegmentNumber": "SegmentIdentificationSequence"}
    if len(stack.planes) > 1:
        dimensions["TemporalPositionIndex"] = "FrameContentSequence"
    if stack.first.position is not None:
        dimensions["ImagePositionPatient"] = "PlanePositionSequence"
    elif stack.planes.shape[1] > 1:
        dimensions["InStackPositionNumber"] = "FrameContentSequence"
    return dimensions


def _shared_groups(stack: Stack) -> Dataset:
    first, groups = stack.first, Dataset()
    if first.position is not None:
        groups.PlaneOrientationSequence = [_item(ImageOrientationPatient=first.get("ImageOrientationPatient"))]
    if size := first.calibration.size:
        measures = _item(PixelSpacing=_decimals(size))
        if stack.step is not None and first.orientation is not None:
            measures.SpacingBetweenSlices = _decimals([abs(stack.step @ first.orientation[:, 0])])
        thickness = first.number("SliceThickness") or measures.get("SpacingBetweenSlices")
        measures.SliceThickness = _decimals([thickness]) if thickness else None
        groups.PixelMeasuresSequence = [measures]
    return groups


def _plane_groups(plane: DicomPlane) -> Dataset:
    """What the frames of all segments in this plane have in common."""
    reference = _reference(plane)
    if len(plane.file.planes) > 1:
        reference.ReferencedFrameNumber = plane.index + 1
    reference.SpatialLocationsPreserved = "YES"
    reference.PurposeOfReferenceCodeSequence = [_SOURCE]
    derivation = _item(DerivationCodeSequence=[_SEGMENTATION], SourceImageSequence=[reference])
    groups = _item(DerivationImageSequence=[derivation])
    if plane.position is not None:
        groups.PlanePositionSequence = [_item(ImagePositionPatient=_decimals(plane.position[::-1]))]
    return groups


def _frame_groups(number: int, index: int, stack: Stack, of_plane: Dataset) -> Dataset:
    time, depth = (place + 1 for place in divmod(index, stack.planes.shape[1]))
    places = {"ReferencedSegmentNumber": number, "TemporalPositionIndex": time}
    dimensions = _dimensions(stack)
    content = _item(DimensionIndexValues=[places.get(keyword, depth) for keyword in dimensions])
    if "TemporalPositionIndex" in dimensions:
        content.TemporalPositionIndex = time
    if "InStackPositionNumber" in dimensions:
        content.StackID, content.InStackPositionNumber = "1", depth
    groups = _item(
        FrameContentSequence=[content], SegmentIdentificationSequence=[_item(ReferencedSegmentNumber=number)]
    )
    groups.update(of_plane)
    return groups


def _reference(plane: DicomPlane) -> Dataset:
    return _item(ReferencedSOPClassUID=plane.file.kind, ReferencedSOPInstanceUID=plane.get("SOPInstanceUID"))


def _decimals(numbers: Any) -> list[str]:
    return [format_number_as_ds(float(number)) for number in numbers]


def _item(**attributes: Any) -> Dataset:
    item = Dataset()
    for keyword, value in attributes.items():
        setattr(item, keyword, value)
    return item
