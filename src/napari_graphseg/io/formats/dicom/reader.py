"""Reading DICOM images."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydicom.config import disable_value_validation
from pydicom.pixels.processing import apply_color_lut, apply_modality_lut

from ....grid import Array
from ...image import SPACE, Image, stated
from .planes import SEGMENTATIONS, DicomFile, DicomPlane
from .series import Stack, files_of, stack_of

_INTEGERS = [np.iinfo(name) for name in ("uint8", "int8", "uint16", "int16", "uint32", "int32")]


@disable_value_validation()
def read(path: Path) -> Image:
    """The one image in a folder, or the image that a file is part of."""
    files = files_of(path)
    if files[0].kind in SEGMENTATIONS:
        from .seg_reader import read_labels  # It loads highdicom, which images do not need.

        return read_labels(files[0])
    stack = stack_of(files, path)
    first, data = stack.first, _voxels(stack)
    # A single picture keeps its Z, which `read_image` drops, so that a project with those axes can ask for it.
    sizes = {a: size for a, size in zip("TZC", data.shape, strict=False) if size > 1} or {"Z": 1}
    axes = "".join(sizes) + ("YXS" if data.ndim == 6 else "YX")
    data = data.reshape(*sizes.values(), *data.shape[3:])

    size, remark = first.calibration
    steps: dict[str, Any] = {"T": stack.interval} | dict(zip("YX", size or (), strict=False))
    position, is_inverted = first.position, first.get("PhotometricInterpretation") == "MONOCHROME1"
    direction = np.eye(3) if first.orientation is None else first.orientation.copy()
    if stack.step is not None:
        direction[:, 0] = stack.step / np.linalg.norm(stack.step)
    if size and stack.step is not None:
        steps["Z"] = np.linalg.norm(stack.step)
    elif size:
        steps["Z"] = abs(first.number("SpacingBetweenSlices", "SliceThickness") or 0)
    image = Image(
        data,
        axes,
        stated(steps, axes if position is None else f"{axes}Z"),
        "mm" if size else None,
        dict(zip(SPACE, position.tolist(), strict=True)) if size and position is not None else {},
        direction,
        depth_is_assumed=stack.planes.shape[1] > 1 and stack.step is None and not steps.get("Z"),
        remarks=(*stack.remarks, *([f"{path.name}: {remark}"] if remark else [])),
        files=tuple(file.path for file in files),
        is_medical=first.orientation is not None,
        modality=str(first.get("Modality") or ""),
        window=None if "S" in axes else _window(stack.planes[0, stack.planes.shape[1] // 2, 0]),
        is_inverted=is_inverted,
        header={"inversion": _inversion(first)} if is_inverted else {},
    )
    return image.with_channel_names(stack.channel_names)


def _voxels(stack: Stack) -> Array:
    """By time, depth, channel, row, column and perhaps colour."""
    places = {plane: place for place, plane in np.ndenumerate(stack.planes)}
    data = None
    for file in dict.fromkeys(plane.file for plane in places):
        for frame, plane in zip(_mapped(file), file.planes, strict=False):
            if data is None:
                data = np.empty(stack.planes.shape + frame.shape, _value_type(list(places), frame))
            if plane in places:
                values = data[places[plane]]
                values[...] = frame
                slope, intercept = (1, 0) if _has_table(file) or frame.ndim > 2 else plane.rescaling
                if slope != 1:
                    values *= np.array(slope).astype(data.dtype)
                if intercept:
                    values += np.array(intercept).astype(data.dtype)
    assert data is not None
    return data


def _mapped(file: DicomFile) -> Iterator[Array]:
    """The frames, through the file's palette or table of values if it has one."""
    for frame in file.frames():
        if file.header.PhotometricInterpretation == "PALETTE COLOR":
            colours = apply_color_lut(frame, file.header)
            yield (colours >> 8 * (colours.itemsize - 1)).astype(np.uint8)  # Palettes pad their 8 bits to 16.
        else:
            yield apply_modality_lut(frame, file.header) if _has_table(file) else frame


def _has_table(file: DicomFile) -> bool:
    return bool(file.header.get("ModalityLUTSequence"))


def _value_type(planes: Sequence[DicomPlane], frame: Array) -> np.dtype[Any]:
    """The narrowest that holds whatever the planes could store. In PET, each has a scale of its own."""
    kinds = {(*plane.rescaling, plane.number("BitsStored"), plane.number("PixelRepresentation")) for plane in planes}
    is_unscaled = len(kinds) == 1 and planes[0].rescaling == (1, 0)
    if is_unscaled or frame.ndim > 2 or _has_table(planes[0].file):
        return frame.dtype.newbyteorder("=")
    ends = []
    for slope, intercept, bits, is_signed in kinds:
        if not (bits and slope.is_integer() and intercept.is_integer()):
            return np.dtype(float)
        ends += [slope * end + intercept for end in _storable(bits, is_signed)]
    return np.dtype(next((kind.dtype for kind in _INTEGERS if kind.min <= min(ends) <= max(ends) <= kind.max), float))


def _storable(bits: float, is_signed: float | None) -> tuple[float, float]:
    lowest = -(2 ** (bits - 1)) if is_signed else 0
    return lowest, lowest + 2**bits - 1


def _inversion(plane: DicomPlane) -> float:
    """The sum of the lowest and highest value that can be stored. Version 0.1.0 subtracted each value from it."""
    slope, intercept = plane.rescaling
    ends = _storable(plane.number("BitsStored") or 1, plane.number("PixelRepresentation"))
    return slope * sum(ends) + 2 * intercept


def _window(plane: DicomPlane) -> tuple[float, float] | None:
    centre, width = plane.number("WindowCenter"), plane.number("WindowWidth")
    return None if centre is None or width is None or width <= 0 else (centre - width / 2, centre + width / 2)
