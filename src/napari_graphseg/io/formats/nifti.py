"""NIfTI, through nibabel. SimpleITK refuses a sheared volume, and takes the voxels of a.nii.gz from a.nii beside it."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from nibabel.openers import Opener

from ...grid import Array
from ..blocks import LARGEST_EDITABLE, LARGEST_LOADED, planes
from ..image import SPACE, UNKNOWN, Image, stated
from ..units import MICROMETRE, conversion, length_unit, seconds

LONGEST_AXIS = 2**15 - 1  # Of NIfTI-1.
SCANNER = 1  # The code of a transform to the scanner's coordinates.
_GEOMETRY = (
    *("pixdim", "xyzt_units", "toffset", "qform_code", "sform_code", "srow_x", "srow_y", "srow_z"),
    *("quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
)
_UNITS: dict[str | None, str] = {None: "unknown", "m": "meter", "mm": "mm", MICROMETRE: "micron"}
# Between (z, y, x) in DICOM's world and (x, y, z) in NIfTI's, where x runs to the right and y to the front.
_REVERSED = np.ix_((2, 1, 0, 3), (2, 1, 0, 3))
_TO_RAS = np.diag([-1, -1, 1, 1])


def read(path: Path) -> Image:
    file = nibabel.load(path, mmap="r" if path.stat().st_size > LARGEST_LOADED else False)
    header, (data, axes) = file.header, _voxels(file)
    is_labels = header.get_intent()[0] == "label"
    if is_labels and isinstance(data, np.memmap) and data.size <= LARGEST_EDITABLE:
        data = np.array(data)  # Windows would not let them be saved over a file that is mapped.
    affine = (_TO_RAS @ _affine(header))[_REVERSED]
    sizes = np.linalg.norm(affine[:3, :3], axis=0)
    unit, time_unit = header.get_xyzt_units()
    steps = dict(zip(SPACE, sizes, strict=True)) | {"T": seconds(header["pixdim"][4], time_unit)}
    origin = dict(zip(SPACE, affine[:3, 3].tolist(), strict=True))
    image = Image(data, axes, stated(steps, axes), length_unit(unit), origin, affine[:3, :3] / sizes)
    return replace(image, is_labels=is_labels, header={"nifti": header, "nifti_affine": image.affine})


def write(path: Path, labels: Image, dtype: np.dtype[Any], intent: str = "label") -> None:
    shape = [labels.sizes.get(letter, 1) for letter in "XYZT"][: 4 if "T" in labels.axes else len(labels.axes)]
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
    with Opener(path, "wb") as stream:
        header.write_to(stream)
        for plane in planes(labels.data, dtype):
            stream.write(plane.tobytes())


def _voxels(file: Any) -> tuple[Array, str]:
    proxy = file.dataobj
    data = np.asanyarray(proxy) if (proxy.slope, proxy.inter) == (1, 0) else np.asarray(proxy, np.float32)
    sizes = list(zip("XYZTC".ljust(data.ndim, UNKNOWN), data.shape, strict=False))
    axes, shape = zip(*((a, size) for a, size in reversed(sizes) if a in SPACE or size > 1), strict=True)
    data = data.T.reshape(shape)
    if data.dtype.names:
        return data.view(np.uint8).reshape(*shape, -1), "".join(axes) + "S"
    return data.astype(data.dtype.newbyteorder("="), copy=False), "".join(axes)


def _affine(header: Any) -> Array:
    """The transform that ITK follows, so that labels in its other formats overlay the image there."""
    if header["qform_code"] and header["sform_code"] != SCANNER:
        return np.asarray(header.get_qform())
    if header["sform_code"]:
        return np.asarray(header.get_sform())
    return np.asarray(_TO_RAS * [*(step if 0 < step < math.inf else 1 for step in header["pixdim"][1:4]), 1])


def _place(header: Any, labels: Image) -> None:
    unit = labels.unit if labels.unit in _UNITS else MICROMETRE
    affine = _TO_RAS @ labels.affine[_REVERSED]
    affine[:3] *= conversion(labels.unit, unit)
    header.set_qform(affine, SCANNER)
    header.set_sform(affine, SCANNER)
    header["pixdim"][4] = labels.step("T")
    header.set_xyzt_units(_UNITS[unit], "sec" if "T" in labels.spacing else "unknown")
