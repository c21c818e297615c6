"""The table of image formats, with a module for each family.

A reader takes a path and returns an `Image`. A writer takes a path, labels as an `Image` whose axes are in the order
T, Z, Y, X, and their type, and never loads all of them. Each module is imported when it is first used, because the
formats' libraries are slow to load.
"""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..image import Image

if TYPE_CHECKING:
    from ..labels.segmentation import Segmentation

LABELS_GROUP = "labels"


@dataclass(frozen=True)
class Format:
    """One file format.

    Attributes:
        suffixes: in lower case, the usual one first.
        read: its reader of images; None if it only holds segments.
        write: its writer of labels, if it has one.
        read_segments: takes a path and the annotated image. Its layers may lie on any grid, and are then placed.
        write_segments: takes a draft's path, the segmentation and the annotated image.
        has_one_layer: whether `write_segments` takes only one layer, so that each label set needs a file.
        has_label_file: whether the names and colours of its labels go to a list beside it.
        refusal: why it cannot hold the labels of an image, or "" if it can.
        read_only_suffixes: further ones, of files that are taken for segments only when they are named outright.
        labels: the name of the format that an image's labels are saved in, if not its own.
        extra: the package's extra that installs what the reader needs.
        recognises: tells the format by content, where names often have no suffix.
        is_offered_to_napari: false where napari's own reader loses nothing.
    """

    name: str
    suffixes: tuple[str, ...]
    read: Callable[[Path], Image] | None = None
    write: Callable[[Path, Image, np.dtype[Any]], None] | None = None
    labels: str = ""
    extra: str = ""
    recognises: Callable[[Path], bool] | None = None
    is_offered_to_napari: bool = True
    read_segments: Callable[[Path, Image], "Segmentation"] | None = None
    write_segments: Callable[[Path, "Segmentation", Image], None] | None = None
    has_one_layer: bool = False
    has_label_file: bool = False
    refusal: Callable[[Image], str] | None = None
    read_only_suffixes: tuple[str, ...] = ()

    @property
    def holds_layers(self) -> bool:
        """Whether one file takes objects that overlap."""
        return self.write_segments is not None and not self.has_one_layer


def is_own_label_path(path: Path) -> bool:
    """Whether it names a place in the group where an OME-Zarr image keeps its labels."""
    return path.absolute().parent.name == LABELS_GROUP and is_zarr(path.absolute().parent.parent)


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


def written_axes(labels: Image) -> str:
    """Of a medical format, the fastest first. A slice has a third axis, which holds its place in the patient."""
    return "XYZT" if "T" in labels.axes else "XYZ" if "Z" in labels.axes or "Z" in labels.spacing else "XY"


def _lazy(module: str, function: str) -> Callable[..., Any]:
    return lambda *arguments: getattr(import_module(f"{__name__}.{module}"), function)(*arguments)


FORMATS = (
    Format("OME-TIFF", (".ome.tif", ".ome.tiff"), _lazy("tiff", "read"), _lazy("tiff", "write_ome")),
    Format("TIFF", (".tif", ".tiff"), _lazy("tiff", "read"), _lazy("tiff", "write")),
    Format("BigTIFF, LSM", (".btf", ".lsm"), _lazy("tiff", "read"), labels="OME-TIFF"),
    Format("NIfTI", (".nii.gz", ".nii"), _lazy("nifti", "read"), _lazy("nifti", "write"), has_label_file=True),
    Format(
        "NRRD",
        (".nrrd",),
        _lazy("nrrd", "read"),
        _lazy("nrrd", "write"),
        read_segments=_lazy("slicer", "read_segments"),
    ),
    Format("Detached NRRD", (".nhdr",), _lazy("nrrd", "read"), labels="NRRD"),
    Format("MetaImage", (".mha", ".mhd"), _lazy("metaimage", "read"), labels="NRRD", extra="medical"),
    Format("MRC", (".mrc", ".mrcs", ".rec", ".st", ".ali", ".map"), _lazy("mrc", "read"), labels="OME-TIFF"),
    Format(
        "CZI, ND2, LIF, DeltaVision",
        (".czi", ".nd2", ".lif", ".dv", ".r3d"),
        _lazy("vendors", "read"),
        labels="OME-TIFF",
    ),
    Format(
        "OME-Zarr",
        (".ome.zarr", ".zarr"),
        _lazy("ome_zarr", "read"),
        _lazy("ome_zarr", "write"),
        recognises=is_zarr,
        read_segments=_lazy("ome_labels", "read_segments"),
        write_segments=_lazy("ome_labels", "write_segments"),
        has_one_layer=True,
    ),
    Format(
        "DICOM",
        (".dcm", ".ima"),
        _lazy("dicom.reader", "read"),
        labels="NRRD",
        recognises=_lazy("dicom.detection", "recognises"),
        read_segments=_lazy("dicom.seg_reader", "read_segments"),
        write_segments=_lazy("dicom.seg_writer", "write"),
        refusal=_lazy("dicom.detection", "refusal"),
    ),
    Format(
        "DICOM-SEG",
        (".seg.dcm",),
        read_segments=_lazy("dicom.seg_reader", "read_segments"),
        write_segments=_lazy("dicom.seg_writer", "write"),
        refusal=_lazy("dicom.detection", "refusal"),
    ),
    Format(
        "PNG",
        (".png",),
        _lazy("pictures", "read"),
        labels="TIFF",
        is_offered_to_napari=False,
        write_segments=_lazy("pictures", "write_segments"),
        has_one_layer=True,
        refusal=_lazy("pictures", "refusal"),
    ),
    Format(
        "JPEG, BMP", (".jpg", ".jpeg", ".bmp"), _lazy("pictures", "read"), labels="TIFF", is_offered_to_napari=False
    ),
    Format(
        "3D Slicer segmentation",
        (".seg.nrrd",),
        read_segments=_lazy("slicer", "read_segments"),
        write_segments=_lazy("slicer", "write_segments"),
        refusal=_lazy("slicer", "refusal"),
    ),
    Format(
        "Fiji ROI set",
        (".zip",),
        read_segments=_lazy("imagej_rois", "read_segments"),
        write_segments=_lazy("imagej_rois", "write_segments"),
        read_only_suffixes=(".roi",),
    ),
    Format(
        "GeoJSON for QuPath",
        (".geojson",),
        read_segments=_lazy("geojson", "read_segments"),
        write_segments=_lazy("geojson", "write_segments"),
        read_only_suffixes=(".json",),
    ),
    Format("STL mesh", (".stl",), write_segments=_lazy("meshes", "write_stl"), refusal=_lazy("meshes", "refusal")),
    Format("PLY mesh", (".ply",), write_segments=_lazy("meshes", "write_ply"), refusal=_lazy("meshes", "refusal")),
    Format("OBJ mesh", (".obj",), write_segments=_lazy("meshes", "write_obj"), refusal=_lazy("meshes", "refusal")),
)
BY_SUFFIX = {suffix: format for format in FORMATS if format.read for suffix in format.suffixes}
SUFFIXES = tuple(BY_SUFFIX)


def suffix_of(path: Path) -> str:
    """The longest of `SUFFIXES` that the name ends with in any letter case, or an empty string."""
    return max((suffix for suffix in SUFFIXES if path.name.lower().endswith(suffix)), key=len, default="")


def format_of(path: Path) -> Format | None:
    """By its suffix or, failing that, its content. A Zarr folder may keep the name of the file that it came from."""
    if not is_zarr(path) and (suffix := suffix_of(path)):
        return BY_SUFFIX[suffix]
    return next((format for format in FORMATS if format.recognises and format.recognises(path)), None)
