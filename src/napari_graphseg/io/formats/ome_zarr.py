"""OME-Zarr (NGFF) up to 0.5."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from ...errors import InputError
from ..arrays.blocks import block_shape, blocks
from ..arrays.sparse import SparseLabels
from ..image import SPACE, UNKNOWN, Image, stated, window_of
from ..units import LONG_NAMES, conversion, length_unit, seconds
from . import is_zarr

CHUNK_VOXELS = 2**20
OWN_KEY = "graphseg"  # Holds what the format has no field for: the direction, and the Z of a tilted plane.
_METADATA = ("zarr.json", ".zgroup", ".zarray", ".zattrs")
_LETTERS = {"time": "T", "channel": "C"}


def read(path: Path) -> Image:
    if not is_zarr(path):
        raise InputError(f"{path} holds no zarr.json, .zgroup or .zarray. Copy it again, with its hidden files.")
    group = zarr.open(path, mode="r")
    if isinstance(group, zarr.Array):
        return Image(group, "YX".rjust(group.ndim, UNKNOWN)[-group.ndim :])
    attributes = group.attrs.get("ome", group.attrs)
    if "bioformats2raw.layout" in attributes and "plate" not in attributes:
        others = (f"{path.name} holds several images, of which the first is read.",) if "1" in group else ()
        first = read(path / "0")
        return replace(first, remarks=others, files=(*_metadata_files(path), *first.files))
    for kind, parts, noun in (("plate", "wells", "wells"), ("well", "images", "fields")):
        if names := [part["path"] for part in attributes.get(kind, {}).get(parts, ())]:
            first = read(path / names[0])
            remark = f"The {kind} {path.name} has {len(names)} {noun}, of which {names[0]} is read."
            remarks = (f"{remark} For another, open its folder, such as {path / names[-1]}.",) if names[1:] else ()
            return replace(first, remarks=(*remarks, *first.remarks), files=(*_metadata_files(path), *first.files))
    if "multiscales" not in attributes:
        raise InputError(f"{path} is a group, such as a plate's row. Give the folder of one well or one image in it.")
    pyramid = attributes["multiscales"][0]
    if "coordinateSystems" in pyramid:
        raise InputError(f"{path} is OME-Zarr {attributes.get('version')}. Convert it to version 0.5 or 0.4.")
    own_fields = group.attrs.get(OWN_KEY, {})
    finest, *coarser = (_level(group[level["path"]], pyramid, level, own_fields) for level in pyramid["datasets"])
    # Before 0.4, levels had no transforms.
    coarser = [finest.level_of(own.data) if own.spacing == finest.spacing else own for own in coarser]
    header = {**finest.header, "zarr_format": group.metadata.zarr_format}
    # Not the whole folder, since the format keeps an image's labels inside it.
    files = (*_metadata_files(path), *(path / level["path"] for level in pyramid["datasets"]))
    image = replace(finest, coarser=tuple(coarser), is_labels="image-label" in attributes, header=header, files=files)
    channels = (attributes.get("omero") or {}).get("channels") or ()
    if len(channels) == 1 and (shown := next(iter(channels)).get("window")):
        image = replace(image, window=window_of(shown.get("start"), shown.get("end")))
    return image.with_channel_names([str(channel.get("label") or "") for channel in channels])


def write(path: Path, labels: Image, dtype: np.dtype[Any]) -> None:
    """With the levels of the image."""
    sparse = SparseLabels(labels.data.shape, labels.axes)
    for region, values in blocks(labels.data):
        sparse.paint(region, values)
    for level, array in zip((labels, *labels.coarser), create(path, labels, dtype), strict=True):
        for region, values in sparse.resized(level.data.shape).blocks(_chunks(level)):
            array[_padded(labels, region, 0)] = values.astype(dtype, copy=False)


def create(path: Path, labels: Image, dtype: np.dtype[Any]) -> list[Any]:
    """Empty arrays for each level. As version 0.4, which more programs read, unless the image is in 0.5."""
    zarr_format = labels.header.get("zarr_format", 2)
    axes, levels = _stored_axes(labels), (labels, *labels.coarser)
    transforms = [_transforms(level, axes, _time(labels)) for level in levels]
    pyramid = {
        "name": "labels",
        "axes": [_axis(letter, labels) for letter in axes],
        "datasets": [{"path": str(n), "coordinateTransformations": own} for n, own in enumerate(transforms)],
    }
    attributes: dict[str, Any]
    if zarr_format == 2:
        attributes = {"multiscales": [{**pyramid, "version": "0.4"}], "image-label": {"version": "0.4"}}
        layout = {"chunk_key_encoding": {"name": "v2", "separator": "/"}}
    else:
        attributes = {"ome": {"version": "0.5", "multiscales": [pyramid], "image-label": {}}}
        layout = {"dimension_names": list(axes.lower())}  # type: ignore[dict-item]
    if not np.array_equal(labels.direction, np.eye(3)):
        attributes[OWN_KEY] = {"direction": labels.direction.tolist()}
        if "Z" not in axes and "Z" in labels.origin:
            attributes[OWN_KEY]["origin"] = {"Z": labels.origin["Z"]}
    group = zarr.create_group(path, zarr_format=zarr_format, attributes=attributes)
    sizes = ((_padded(labels, level.data.shape, 1), _padded(labels, _chunks(level), 1)) for level in levels)
    return [
        group.create_array(str(n), shape=shape, dtype=dtype, chunks=chunks, fill_value=0, **layout)
        for n, (shape, chunks) in enumerate(sizes)
    ]


def _stored_axes(labels: Image) -> str:
    """The format wants labels to have the axes of their image, also those of length one."""
    return "".join(letter for letter in "TZYX" if letter in (*labels.axes, *labels.single_axes.values()))


def _padded(labels: Image, parts: Sequence[Any], missing: Any) -> tuple[Any, ...]:
    return tuple(parts[labels.axes.index(a)] if a in labels.axes else missing for a in _stored_axes(labels))


def _metadata_files(folder: Path) -> list[Path]:
    return [folder / name for name in _METADATA if (folder / name).is_file()]


def _level(data: Any, pyramid: dict[str, Any], level: dict[str, Any], own_fields: dict[str, Any]) -> Image:
    # Before 0.3 the axes were always these five, and in 0.3 they were only names.
    axes = [{"name": axis} if isinstance(axis, str) else axis for axis in pyramid.get("axes", "tczyx")]
    letters = _letters(axes)
    scale, shift = np.ones(len(axes)), np.zeros(len(axes))
    transforms = [*level.get("coordinateTransformations", ()), *pyramid.get("coordinateTransformations", ())]
    for transform in transforms:
        factors = transform.get("scale", 1)
        scale, shift = scale * factors, shift * factors + transform.get("translation", 0)
    units = {letter: axis.get("unit") for letter, axis in zip(letters, axes, strict=True)}
    unit = length_unit(units.get("X"))
    factors = [conversion(length_unit(units[letter]), unit) for letter in letters]
    steps = dict(zip(letters, (scale * factors).tolist(), strict=True))
    steps |= {"T": seconds(steps.get("T"), units.get("T")), "C": None, UNKNOWN: None}
    origin = {a: place for a, place in zip(letters, (shift * factors).tolist(), strict=True) if a in SPACE}
    origin = {**own_fields.get("origin", {}), **origin} if transforms else {}
    direction = np.array(own_fields.get("direction", np.eye(3)))
    image = Image(data, letters, stated(steps, letters) if transforms else {}, unit, origin, direction)
    time = letters.find("T")
    header = {"ngff_time": (units["T"], float(scale[time]), float(shift[time]))} if time >= 0 else {}
    # The format demands a scale, so one with no unit stands for a step that is not known.
    return replace(image, header=header, step_is_assumed=bool(unit) and "Z" in units and not length_unit(units["Z"]))


def _letters(axes: list[dict[str, Any]]) -> str:
    names = [axis["name"].upper() for axis in axes]
    space = [n for n, axis in enumerate(axes) if axis.get("type") == "space"]
    if any(names[n] not in tuple(SPACE) for n in space):
        for n, letter in zip(reversed(space), reversed(SPACE), strict=False):
            names[n] = letter
    letters = [_LETTERS.get(axis.get("type", ""), name) for axis, name in zip(axes, names, strict=True)]
    return "".join(letter if letter in tuple("TCZYX") else UNKNOWN for letter in letters)


def _axis(letter: str, labels: Image) -> dict[str, str]:
    if letter == "T":
        kind, unit = "time", _time(labels)[0]
    else:
        is_known = letter != "Z" or ("Z" in labels.spacing and not labels.step_is_assumed)
        kind, unit = "space", LONG_NAMES.get(labels.unit or "") if is_known else None
    return {"name": letter.lower(), "type": kind} | ({"unit": unit} if unit else {})


def _time(labels: Image) -> tuple[str | None, float, float]:
    """The unit, scale and translation of time: those of an OME-Zarr image, as it states them."""
    in_seconds = "second" if "T" in labels.spacing else None, labels.step("T"), 0.0
    unit, scale, shift = labels.header.get("ngff_time", in_seconds)
    return unit, scale, shift


def _transforms(level: Image, axes: str, time: tuple[str | None, float, float]) -> list[dict[str, Any]]:
    shift = [time[2] if letter == "T" else level.origin.get(letter, 0.0) for letter in axes]
    scale = {"type": "scale", "scale": [time[1] if letter == "T" else level.step(letter) for letter in axes]}
    return [scale, {"type": "translation", "translation": shift}] if any(shift) else [scale]


def _chunks(level: Image) -> tuple[int, ...]:
    return (1,) * level.axes.count("T") + block_shape(level.spatial_shape, CHUNK_VOXELS)
