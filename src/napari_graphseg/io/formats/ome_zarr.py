"""OME-Zarr (NGFF) up to 0.5."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from ...errors import InputError
from ...grid import Array, Region
from ..blocks import block_shape, blocks
from ..image import SPACE, UNKNOWN, Image, stated
from ..units import LONG_NAMES, conversion, length_unit, seconds
from . import is_zarr

CHUNK_VOXELS = 2**20
OWN_KEY = "graphseg"  # Holds the direction, for which the format has no field.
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
    if "multiscales" not in attributes:
        raise InputError(f"{path} is a group, such as a plate, and not an image. Give the folder of one image in it.")
    pyramid = attributes["multiscales"][0]
    if "coordinateSystems" in pyramid:
        raise InputError(f"{path} is OME-Zarr {attributes.get('version')}. Convert it to version 0.5 or 0.4.")
    direction = np.array(group.attrs.get(OWN_KEY, {}).get("direction", np.eye(3)))
    finest, *coarser = (_level(group[level["path"]], pyramid, level, direction) for level in pyramid["datasets"])
    header = {"zarr_format": group.metadata.zarr_format}
    # Not the whole folder, since the format keeps an image's labels inside it.
    files = (*_metadata_files(path), *(path / level["path"] for level in pyramid["datasets"]))
    image = replace(finest, coarser=tuple(coarser), is_labels="image-label" in attributes, header=header, files=files)
    channels = (attributes.get("omero") or {}).get("channels") or ()
    return image.with_channel_names([str(channel.get("label") or "") for channel in channels])


def write(path: Path, labels: Image, dtype: np.dtype[Any]) -> None:
    """With the levels of the image. As version 0.4, which more programs read, unless the image is in 0.5."""
    zarr_format = labels.header.get("zarr_format", 2)
    levels = (labels, *labels.coarser)
    pyramid = {
        "name": "labels",
        "axes": [_axis(letter, labels) for letter in labels.axes],
        "datasets": [{"path": str(n), "coordinateTransformations": _transforms(at)} for n, at in enumerate(levels)],
    }
    attributes: dict[str, Any]
    if zarr_format == 2:
        attributes = {"multiscales": [{**pyramid, "version": "0.4"}], "image-label": {"version": "0.4"}}
        layout = {"chunk_key_encoding": {"name": "v2", "separator": "/"}}
    else:
        attributes = {"ome": {"version": "0.5", "multiscales": [pyramid], "image-label": {}}}
        layout = {"dimension_names": list(labels.axes.lower())}  # type: ignore[dict-item]
    if not np.array_equal(labels.direction, np.eye(3)):
        attributes[OWN_KEY] = {"direction": labels.direction.tolist()}
    group = zarr.create_group(path, zarr_format=zarr_format, attributes=attributes)
    arrays = [
        group.create_array(str(n), shape=level.data.shape, dtype=dtype, chunks=_chunks(level), fill_value=0, **layout)
        for n, level in enumerate(levels)
    ]
    for region, values in blocks(labels.data):
        if values.any():
            for array in arrays:
                _write_nearest(array, region, values.astype(dtype, copy=False), labels.data.shape)


def _metadata_files(folder: Path) -> list[Path]:
    return [folder / name for name in _METADATA if (folder / name).is_file()]


def _level(data: Any, pyramid: dict[str, Any], level: dict[str, Any], direction: Array) -> Image:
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
    return Image(data, letters, stated(steps, letters) if transforms else {}, unit, origin, direction)


def _letters(axes: list[dict[str, Any]]) -> str:
    names = [axis["name"].upper() for axis in axes]
    space = [n for n, axis in enumerate(axes) if axis.get("type") == "space"]
    if any(names[n] not in tuple(SPACE) for n in space):
        for n, letter in zip(reversed(space), reversed(SPACE), strict=False):
            names[n] = letter
    letters = [_LETTERS.get(axis.get("type", ""), name) for axis, name in zip(axes, names, strict=True)]
    return "".join(letter if letter in tuple("TCZYX") else UNKNOWN for letter in letters)


def _axis(letter: str, labels: Image) -> dict[str, str]:
    kind, unit = ("time", "s" if "T" in labels.spacing else None) if letter == "T" else ("space", labels.unit)
    return {"name": letter.lower(), "type": kind} | ({"unit": LONG_NAMES[unit]} if unit else {})


def _transforms(level: Image) -> list[dict[str, Any]]:
    shift = [level.origin.get(letter, 0.0) for letter in level.axes]
    scale = {"type": "scale", "scale": [level.step(letter) for letter in level.axes]}
    return [scale, {"type": "translation", "translation": shift}] if any(shift) else [scale]


def _chunks(level: Image) -> tuple[int, ...]:
    if isinstance(level.data, zarr.Array):  # So that each is written once.
        return tuple(level.data.shards or level.data.chunks)
    return (1,) * level.axes.count("T") + block_shape(level.spatial_shape, CHUNK_VOXELS)


def _write_nearest(array: Any, region: Region, values: Array, shape: tuple[int, ...]) -> None:
    """Set those voxels of a level whose centres lie in `region` of the finest level, which has `shape`."""
    spans = []
    for axis, (span, fine, coarse) in enumerate(zip(region, shape, array.shape, strict=True)):
        first, stop = (-((fine - 2 * end * coarse) // (2 * fine)) for end in (span.start, span.stop))
        spans.append(slice(first, stop))
        if coarse != fine:
            values = values.take((2 * np.arange(first, stop) + 1) * fine // (2 * coarse) - span.start, axis)
    if values.any():
        array[tuple(spans)] = values
