"""NIfTI, through nibabel. SimpleITK refuses a sheared volume, and takes the voxels of a.nii.gz from a.nii beside it."""

import json
import math
import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from nibabel.nifti1 import unit_codes
from nibabel.openers import Opener
from nibabel.volumeutils import apply_read_scaling

from ...grid import Array
from ..arrays.blocks import LARGEST_EDITABLE, LARGEST_LOADED, planes
from ..arrays.views import mapped
from ..image import SPACE, UNKNOWN, Image, stated, window_of
from ..units import MICROMETRE, PATIENT_UNITS, conversion, in_ascii, length_unit, seconds
from . import suffix_of, written_axes

LONGEST_AXIS = 2**15 - 1  # Of NIfTI-1.
SCANNER = 1  # The code of a transform to the scanner's coordinates.
NO_STEP = "slice step unknown"  # In the description, as is a unit that the flag does not give.
_GEOMETRY = (
    *("pixdim", "xyzt_units", "toffset", "qform_code", "sform_code", "srow_x", "srow_y", "srow_z"),
    *("quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
)
_UNITS: dict[str | None, str] = {"m": "meter", "mm": "mm", MICROMETRE: "micron"}
# Between (z, y, x) in DICOM's world and (x, y, z) in NIfTI's, where x runs to the right and y to the front.
_REVERSED = np.ix_((2, 1, 0, 3), (2, 1, 0, 3))
_TO_RAS = np.diag([-1, -1, 1, 1])


def read(path: Path) -> Image:
    file = nibabel.load(path, mmap="r" if path.stat().st_size > LARGEST_LOADED else False)
    header, (data, axes) = file.header, _voxels(file)
    is_labels = header.get_intent()[0] == "label"
    if is_labels and isinstance(data, np.memmap) and data.size <= LARGEST_EDITABLE:
        data = np.array(data)  # Windows would not let them be saved over a file that is mapped.
    in_ras, is_placed = _affine(header)
    affine = (_TO_RAS @ in_ras)[_REVERSED]
    sizes = np.linalg.norm(affine[:3, :3], axis=0)
    unit, time_unit = _units_of(header)
    steps = dict(zip(SPACE, sizes, strict=True)) | {"T": seconds(header["pixdim"][4], time_unit)}
    origin = dict(zip(SPACE, affine[:3, 3].tolist(), strict=True))
    description = header["descrip"].item().decode("ascii", "replace")
    has_unit = unit != "unknown"
    if not has_unit:  # ITK and 3D Slicer take that for mm.
        unit = named[1] if (named := re.match(r"graphseg unit=(\w+)", description)) else "mm"
    image = Image(
        data,
        axes,
        stated(steps, axes),
        length_unit(unit),
        origin if is_placed else {},
        affine[:3, :3] / sizes,
        is_labels=is_labels,
        is_medical=is_placed and length_unit(unit) in PATIENT_UNITS,
        modality=_modality(path),
        window=window_of(header["cal_min"], header["cal_max"]),
        step_is_assumed=description.endswith(NO_STEP),
    )
    return replace(image, header={"nifti": header, "nifti_affine": image.affine, "nifti_has_unit": has_unit})


def write(path: Path, labels: Image, dtype: np.dtype[Any], intent: str = "label") -> None:
    """An image itself is written with the intent "none"."""
    shape = [labels.sizes.get(letter, 1) for letter in "XYZT"][: len(written_axes(labels))]
    source = labels.header["nifti"] if np.array_equal(labels.header.get("nifti_affine", ()), labels.affine) else None
    is_wide = max(shape) > LONGEST_AXIS or isinstance(source, nibabel.Nifti2Header)
    header = nibabel.Nifti2Header() if is_wide else nibabel.Nifti1Header()
    header.set_data_shape(shape)
    header.set_data_dtype(dtype)
    header.set_intent(intent)
    if source is None:
        _place(header, labels)
    else:  # A file has two transforms, and programs differ in which they follow.
        for name in _GEOMETRY:
            header[name] = source[name]
        if source["descrip"].item().startswith(b"graphseg"):
            header["descrip"] = source["descrip"]
    with Opener(path, "wb") as stream:
        header.write_to(stream)
        for plane in planes(labels.data, dtype):
            stream.write(plane.tobytes())


def _units_of(header: Any) -> tuple[str, str]:
    """Of space and time. nibabel's own reading fails on the stray bits that some programs leave."""
    code = int(header["xyzt_units"])
    return unit_codes.label.get(code & 0x07, "unknown"), unit_codes.label.get(code & 0x38, "unknown")


def _modality(path: Path) -> str:
    """From the JSON file that dcm2niix and BIDS put beside a volume."""
    try:
        return str(json.loads(path.with_name(f"{path.name[: -len(suffix_of(path))]}.json").read_bytes())["Modality"])
    except (OSError, ValueError, LookupError, TypeError):
        return ""


def _voxels(file: Any) -> tuple[Any, str]:
    proxy = file.dataobj
    data, slope, offset = proxy.get_unscaled(), proxy.slope, proxy.inter
    sizes = list(zip("XYZTC".ljust(data.ndim, UNKNOWN), data.shape, strict=False))
    axes, shape = zip(*((a, size) for a, size in reversed(sizes) if a in SPACE or size > 1), strict=True)
    data = data.T.reshape(shape)
    if data.dtype.names:
        return data.view(np.uint8).reshape(*shape, -1), "".join(axes) + "S"
    if (slope, offset) != (1, 0):
        scale = partial(apply_read_scaling, slope=np.float64(slope), inter=np.float64(offset))
        return mapped(data, np.float32, scale), "".join(axes)
    return data if data.dtype.isnative else mapped(data, data.dtype.newbyteorder("=")), "".join(axes)


def _affine(header: Any) -> tuple[Array, bool]:
    """The transform that ITK follows, so that labels overlay the image there, and whether the file states one."""
    sform = np.array(header.get_sform())
    if not sform[:3, 2].any():  # Of a flat image, some programs leave the third axis out.
        normal = np.cross(sform[:3, 0], sform[:3, 1])
        sform[:3, 2] = normal / (np.linalg.norm(normal) or 1)
    has_sform = header["sform_code"] and np.isfinite(sform).all() and np.linalg.matrix_rank(sform[:3, :3]) == 3
    if header["qform_code"] and not (has_sform and header["sform_code"] == SCANNER):
        return np.asarray(header.get_qform()), True
    if has_sform:
        return sform, True
    return _TO_RAS * [*(step if 0 < step < math.inf else 1 for step in header["pixdim"][1:4]), 1], False


def _place(header: Any, labels: Image) -> None:
    # ITK converts by NIfTI's unit, and ignores NRRD's. So labels of a NRRD image keep its numbers, with no flag.
    is_flagged = labels.unit == "mm" or not (labels.unit is None or "nrrd" in labels.header)
    is_flagged = is_flagged and not labels.lacks_slice_step
    unit = labels.unit if labels.unit in _UNITS or not is_flagged else MICROMETRE
    if not is_flagged:
        header["descrip"] = f"graphseg unit={in_ascii(unit)}" + (f", {NO_STEP}" if labels.lacks_slice_step else "")
    affine = _TO_RAS @ labels.affine[_REVERSED]
    affine[:3] *= conversion(labels.unit, unit)
    header.set_qform(affine, SCANNER)
    header.set_sform(affine, SCANNER)
    header["pixdim"][4] = labels.step("T")
    header.set_xyzt_units(_UNITS[unit] if is_flagged else "unknown", "sec" if "T" in labels.spacing else "unknown")
