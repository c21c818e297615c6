"""TIFF: plain, ImageJ's and OME's."""

import json
import math
import struct
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile
from imagecodecs import zlib_encode

from ...errors import InputError
from ...grid import Array, Region
from ..arrays.blocks import LARGEST_LOADED, band_rows, planes
from ..arrays.views import LazyArray, mapped
from ..image import SPACE, UNKNOWN, Image, stated, window_of
from ..units import MICROMETRE, conversion, length_unit, seconds

LARGEST_CLASSIC = 2**32 - 2**25  # Bytes. Beyond this, offsets may need BigTIFF.
STRIP_ROWS = 16
FINEST_PRINT = 100  # Dots a millimetre. A plain TIFF with no more gives the size of a print, not of a specimen.
DIRECTION = "graphseg_direction"  # No kind of TIFF has a field for it.
DESCRIPTION_TAG = 270
STRAIGHT_LINE = 0  # Among ImageJ's functions of calibration.
_RESOLUTION_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: MICROMETRE}
_COLOURS = (tifffile.PHOTOMETRIC.RGB, tifffile.PHOTOMETRIC.YCBCR)


def read(path: Path) -> Image:
    with _opened(path) as (file, master):
        index = _first_in(file, path)
        series = file.series[index]
        _check_whole(file, series)
        image = Image(_pixels(series), _axes(file, series))
        if series.kind == "ome":
            image = _with_ome_geometry(image, file.ome_metadata, index)
        elif file.is_imagej:
            image = _with_imagej_geometry(image, file.imagej_metadata, series.keyframe)
            image = _calibrated(image, file.imagej_metadata)
        elif file.is_lsm:
            steps = {letter: 1e6 * file.lsm_metadata[f"VoxelSize{letter}"] for letter in SPACE}
            image = replace(image, spacing=stated(steps, image.axes), unit=MICROMETRE)
        else:
            image = _with_resolution(image, series.keyframe)
        if image.is_labels and series.nbytes > LARGEST_LOADED:
            image = replace(image, data=_LazyLabels(path))
        image = replace(image, is_inverted=series.keyframe.photometric == tifffile.PHOTOMETRIC.MINISWHITE)
        coarser = tuple(image.level_of(_pixels(level)) for level in series.levels[1:])
        # A microscope's palette is only its way of showing intensities.
        is_picture = not (file.is_imagej or file.is_ome or file.is_lsm or file.is_stk)
        if is_picture and series.keyframe.photometric == tifffile.PHOTOMETRIC.PALETTE and "S" not in image.axes:
            image, *levels = (_with_palette(level, series.keyframe.colormap) for level in (image, *coarser))
            coarser = tuple(levels)
        if _decodes_as_ycbcr(series):
            image, coarser = _as_rgb(image), tuple(map(_as_rgb, coarser))
        files = (path, master, *_parts(file))
        image = replace(image, remarks=_remarks(file, index, path), coarser=coarser, files=files)
        return image.with_channel_names(_channel_names(file, index, image))


def write(path: Path, labels: Image, dtype: np.dtype[Any]) -> None:
    """With ImageJ's description, which unlike tifffile's ImageJ mode also serves for 32-bit integers."""
    fields: dict[str, Any] = {"content": "labels"}
    if labels.voxel_size:
        fields["unit"] = {MICROMETRE: "micron", "Å": "angstrom", None: "pixel"}.get(labels.unit, labels.unit)
    steps = _known_steps(labels)
    fields |= {key: steps[a] for a, key in (("Z", "spacing"), ("T", "finterval")) if a in steps}
    fields |= {f"{a.lower()}origin": -place / labels.step(a) for a, place in labels.origin.items() if place}
    if not np.array_equal(labels.direction, np.eye(3)):
        fields[DIRECTION] = json.dumps(labels.direction.tolist())
    description = tifffile.imagej_description(labels.data.shape, labels.axes, **fields)
    resolution = (1 / labels.step("X"), 1 / labels.step("Y"))
    _write(path, labels, dtype, description=description, metadata=None, resolution=resolution, resolutionunit="none")


def write_ome(path: Path, labels: Image, dtype: np.dtype[Any]) -> None:
    if dtype.itemsize > 4:
        raise InputError("OME-TIFF holds ids up to 4,294,967,295. Save larger ones as OME-Zarr.")
    unit = {"inch": "in", None: "pixel"}.get(labels.unit, labels.unit)
    metadata: dict[str, Any] = {"axes": labels.axes, "Name": "labels"}
    for letter in _known_steps(labels).keys() & set(SPACE):
        metadata |= {f"PhysicalSize{letter}": labels.spacing[letter], f"PhysicalSize{letter}Unit": unit}
    if "T" in labels.spacing:
        metadata["TimeIncrement"] = labels.spacing["T"]
    if labels.origin:
        depths = np.indices((labels.time_points, labels.sizes.get("Z", 1)))[1].ravel()
        places = labels.affine[:3, 3:] + labels.affine[:3, :1] * depths
        metadata["Plane"] = {f"Position{a}": row.tolist() for a, row in zip(SPACE, places, strict=True)}
        metadata["Plane"] |= {f"Position{a}Unit": [unit] * len(depths) for a in SPACE}
    if not np.array_equal(labels.direction, np.eye(3)):
        metadata["Description"] = f"{DIRECTION}={json.dumps(labels.direction.tolist())}"
    _write(path, labels, dtype, ome=True, metadata=metadata)


def _known_steps(labels: Image) -> dict[str, float]:
    return {letter: step for letter, step in labels.spacing.items() if letter != "Z" or not labels.step_is_assumed}


def _write(path: Path, labels: Image, dtype: np.dtype[Any], ome: bool = False, **options: Any) -> None:
    shape = labels.data.shape
    with tifffile.TiffWriter(path, bigtiff=math.prod(shape) * dtype.itemsize > LARGEST_CLASSIC, ome=ome) as writer:
        pages: Iterator[Any] = planes(labels.data, dtype)
        if (rows := band_rows(shape)) < shape[-2]:  # tifffile takes parts of a plane only as compressed strips.
            options["rowsperstrip"] = rows = min(rows, STRIP_ROWS)
            pages = (zlib_encode(band[y : y + rows], level=1) for band in pages for y in range(0, len(band), rows))
        writer.write(pages, shape=shape, dtype=dtype, photometric="minisblack", compression="zlib", **options)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Path]]:
    """The file or, of a set of OME files, the one that describes them all; and the path of that description."""
    with tifffile.TiffFile(path) as file:
        pointer = ElementTree.fromstring(file.ome_metadata).find("{*}BinaryOnly") if file.ome_metadata else None
        if pointer is None:
            _prefer_ome(file)
            yield file, path
            return
    master = path.with_name(Path(pointer.attrib["MetadataFile"]).name)
    if not master.exists():
        raise InputError(f"{path.name} is part of an image that {master.name} describes. Put that in the same folder.")
    is_xml = master.suffix.lower() in (".ome", ".xml")
    with tifffile.TiffFile(path, omexml=master.read_text("utf-8")) if is_xml else tifffile.TiffFile(master) as file:
        _prefer_ome(file)
        yield file, master


def _prefer_ome(file: Any) -> None:
    """tifffile would follow Micro-Manager's own index, which has no geometry."""
    if file.ome_metadata:
        file.is_mmstack = False


def _first_in(file: Any, path: Path) -> int:
    """The number of the first image that has a page in the file that was asked for."""
    for index, series in enumerate(file.series):
        if any(page is not None and page.parent.filename == path.name for page in series):
            return index
    return 0


def _remarks(file: Any, index: int, path: Path) -> tuple[str, ...]:
    if (count := len(file.series)) == 1:
        return ()
    remark = f"{path.name} holds {count} images, of which number {index + 1} is read."
    if file.is_shaped and all(series.shape == file.pages.first.shape for series in file.series):
        remark += " If they are planes that a script appended, open the file in Fiji and save it again."
    return (remark,)


def _parts(file: Any) -> list[Path]:
    """The files of a set, with those that hold its other images."""
    pages = (page for series in file.series for page in (series if series.is_multifile else [series.keyframe]))
    return [Path(name) for name in dict.fromkeys(page.parent.filehandle.path for page in pages if page is not None)]


def _channel_names(file: Any, index: int, image: Image) -> list[str]:
    if file.series[index].kind == "ome":
        element = ElementTree.fromstring(file.ome_metadata).findall("{*}Image")[index]
        return [channel.get("Name") or channel.get("Fluor", "") for channel in element.iterfind("{*}Pixels/{*}Channel")]
    if not file.is_imagej or "C" not in image.axes:
        return []
    # ImageJ labels each plane, with the channel changing fastest. A label names a channel if all its planes share it.
    labels, count = [label.partition("\n")[0] for label in file.imagej_metadata.get("Labels", ())], image.sizes["C"]
    return [labels[channel] if len(set(labels[channel::count])) == 1 else "" for channel in range(count)]


def _check_whole(file: Any, series: Any) -> None:
    """tifffile only logs these faults, and returns fewer planes, planes of zeros, or no spacing."""
    handle, layout = file.filehandle, file.tiff
    handle.seek(file.pages.next_page_offset)
    if struct.unpack(layout.offsetformat, handle.read(layout.offsetsize))[0] >= handle.size:
        raise EOFError("its last pages are missing")
    handle.seek(file.pages.first.offset)
    count = struct.unpack(layout.tagnoformat, handle.read(layout.tagnosize))[0]
    codes = [struct.unpack(layout.tagformat1, handle.read(layout.tagsize)[:4])[0] for _ in range(count)]
    if DESCRIPTION_TAG in codes and DESCRIPTION_TAG not in file.pages.first.tags:
        raise EOFError("its description is missing")
    if file.is_imagej and series.kind != "ome":
        expected = file.imagej_metadata.get("images", 1)
        if series.size < expected * series.keyframe.imagelength * series.keyframe.imagewidth:
            raise EOFError(f"it has fewer than its {expected} planes")
    if series.dataoffset is not None:
        ends = [(series.dataoffset + series.nbytes, series.keyframe.parent)]
    elif any(page is None for page in series):
        raise InputError(
            f"{file.filename} describes planes that cannot be found. If the image has several files, "
            "keep them in one folder under their original names; otherwise copy it again."
        )
    else:
        ends = [(max(np.add(page.dataoffsets, page.databytecounts)), page.parent) for page in series]
    for end, part in ends:
        if end > part.filehandle.size:
            raise EOFError(f"the last pixels of {part.filename} are missing")


def _pixels(series: Any) -> Any:
    if series.nbytes <= LARGEST_LOADED:
        return series.asarray()
    home = series.keyframe.parent
    if series.dataoffset is not None and np.dtype(home.byteorder + series.dtype.char).isnative:
        return np.memmap(home.filehandle.path, series.dtype, "r", series.dataoffset, series.shape)
    store, pixels = _as_zarr(series)
    weakref.finalize(pixels, store.close)
    return pixels


def _as_zarr(series: Any) -> tuple[Any, Any]:
    """The store, which must be closed, and its array."""
    import zarr  # Slow to import, and only large files need it.
    from tifffile.zarr import ZarrTiffStore

    store = ZarrTiffStore(series, level=0, multiscales=False)
    return store, zarr.open_array(store, mode="r")


class _LazyLabels:
    """Labels that are read where they are sliced, and may be saved over their own file.

    Windows replaces no file that is open, so it is closed after each read. Once it is replaced, the new one is read.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.Lock()
        self._open()
        self.shape, self.dtype, self.chunks = self._pixels.shape, self._pixels.dtype, self._pixels.chunks
        self.ndim, self.size = len(self.shape), math.prod(self.shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[...], dtype)

    def __getitem__(self, key: Any) -> Array:
        with self._lock:
            if self._version != self._version_on_disk():
                self._open()
            if self._pixels.shape != self.shape or not np.can_cast(self._pixels.dtype, self.dtype):
                raise InputError(f"{self._path} has been replaced by other labels. Open it again.")
            try:
                return np.asarray(self._pixels[key], self.dtype)
            finally:
                self._store.close()

    def _open(self) -> None:
        version = self._version_on_disk()
        with _opened(self._path) as (file, _):
            series = file.series[_first_in(file, self._path)]
            self._store, self._pixels = _as_zarr(series)
            self._version = version

    def _version_on_disk(self) -> tuple[int, ...]:
        status = self._path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns


def _axes(file: Any, series: Any) -> str:
    axes: str = series.axes
    if series.kind == "shaped" and "axes" not in file.shaped_metadata[0] and not axes.endswith("S"):
        axes = axes.replace("S", UNKNOWN)  # tifffile saves any stack of three or four planes as colours.
    if series.keyframe.photometric not in _COLOURS and "C" not in axes:
        axes = axes.replace("S", "C")
    return "".join(letter if letter in "TCZYXS" and axes.count(letter) == 1 else UNKNOWN for letter in axes)


def _with_ome_geometry(image: Image, xml: str, index: int) -> Image:
    element = ElementTree.fromstring(xml).findall("{*}Image")[index]
    pixels = element.findall("{*}Pixels")[0]
    units = {letter: length_unit(pixels.get(f"PhysicalSize{letter}Unit", MICROMETRE)) for letter in SPACE}
    unit = units["X"]
    steps = stated({letter: pixels.get(f"PhysicalSize{letter}") for letter in SPACE}, image.axes)
    spacing = {letter: step * conversion(units[letter], unit) for letter, step in steps.items()}
    interval = seconds(pixels.get("TimeIncrement"), pixels.get("TimeIncrementUnit", "s"))
    first = next((plane.attrib for plane in pixels.findall("{*}Plane") if plane.get("TheZ") == "0"), {})
    # A position with no unit is in the stage's "reference frame", which has no known size.
    origin = {
        letter: float(first[f"Position{letter}"]) * conversion(length_unit(first[f"Position{letter}Unit"]), unit)
        for letter in SPACE
        if spacing and f"Position{letter}" in first
        if first.get(f"Position{letter}Unit", "reference frame") != "reference frame"
    }
    key, _, direction = element.findtext("{*}Description", "").partition("=")
    return replace(
        image,
        spacing=stated({"T": interval} | spacing, image.axes),
        unit=unit if spacing else None,
        origin=origin,
        is_labels=element.get("Name") == "labels",
        direction=np.array(json.loads(direction)) if key == DIRECTION else image.direction,
    )


def _with_imagej_geometry(image: Image, fields: dict[str, Any], page: Any) -> Image:
    unit = length_unit(fields.get("unit"))
    steps: dict[str, Any] = {"Z": abs(fields.get("spacing", 0))}
    if "unit" not in fields and "ResolutionUnit" in page.tags and page.resolutionunit in _RESOLUTION_UNITS:
        plain = _with_resolution(image, page)
        steps, unit = dict(plain.spacing), plain.unit
    elif unit or page.resolution != (1, 1) or steps["Z"]:
        # Micro-Manager and others count dots a centimetre, whatever unit they name. ImageJ allows for that with "um".
        is_fine = min(page.resolution) * conversion("mm", "cm") > FINEST_PRINT
        in_cm = _RESOLUTION_UNITS.get(page.resolutionunit) == "cm" and (fields.get("unit") == "um" or is_fine)
        length = conversion("cm", unit) if in_cm else 1
        steps |= {letter: length / dots for letter, dots in zip("XY", page.resolution, strict=True) if dots}
    steps = {a: step * conversion(length_unit(fields.get(f"{a.lower()}unit")), unit) for a, step in steps.items()}
    steps["T"] = seconds(fields.get("finterval"), fields.get("tunit", "s"))
    image = replace(image, spacing=stated(steps, image.axes), unit=unit)
    # ImageJ's origin is the pixel at which the world is zero. A single slice counts its Z in steps too.
    sizes = {letter: image.step(letter) for letter in SPACE} | stated(steps, SPACE)
    origin = {a: -fields[key] * sizes[a] for a in SPACE if (key := f"{a.lower()}origin") in fields}
    direction = np.array(json.loads(fields[DIRECTION])) if DIRECTION in fields else image.direction
    return replace(image, origin=origin, direction=direction, is_labels=fields.get("content") == "labels")


def _with_resolution(image: Image, page: Any) -> Image:
    unit = _RESOLUTION_UNITS.get(page.resolutionunit)
    if unit is None or min(page.resolution) * conversion("mm", unit) <= FINEST_PRINT:
        return image
    steps = {letter: conversion(unit, MICROMETRE) / dots for letter, dots in zip("XY", page.resolution, strict=True)}
    return replace(image, spacing=stated(steps, image.axes), unit=MICROMETRE)


def _calibrated(image: Image, fields: dict[str, Any]) -> Image:
    """ImageJ stores signed values as unsigned ones, with the straight line that takes them back."""
    is_line = fields.get("cf") == STRAIGHT_LINE and "S" not in image.axes
    offset, slope = (float(fields.get("c0", 0)), float(fields.get("c1", 1))) if is_line else (0, 1)
    if {"min", "max"} <= fields.keys() and image.sizes.get("C", 1) == 1 and "S" not in image.axes:
        image = replace(image, window=window_of(*sorted(offset + slope * fields[end] for end in ("min", "max"))))
    if (offset, slope) == (0, 1):
        return image
    image = replace(image, header={"former_values": image.data})
    if (offset, slope) == (-(2**15), 1) and image.data.dtype == np.uint16:
        return replace(image, data=mapped(image.data, np.int16, lambda stored: (stored ^ 2**15).view(np.int16)))
    return replace(image, data=mapped(image.data, np.float32, lambda stored: np.float32(slope) * stored + offset))


def _with_palette(image: Image, palette: Array) -> Image:
    """Colours, unless the palette is a ramp, which only tints intensities."""
    if (np.diff(palette.astype(int)) >= 0).all():
        return image
    colours, indices = (palette.T >> 8 if palette.max() > 255 else palette.T).astype(np.uint8), image.data
    data = LazyArray(
        (*indices.shape, 3), np.uint8, lambda region: colours.take(indices[region[:-1]], 0)[..., region[-1]]
    )
    return replace(
        image, data=data[...] if type(indices) is np.ndarray else data, axes=f"{image.axes}S", indices=indices
    )


def _decodes_as_ycbcr(series: Any) -> bool:
    """JPEG's decoder gives RGB. General codecs give the samples as they are stored."""
    page = series.keyframe
    is_raw = page.photometric == tifffile.PHOTOMETRIC.YCBCR and page.compression not in tifffile.TIFF.IMAGE_COMPRESSIONS
    return bool(is_raw and series.dtype == np.uint8 and series.axes.endswith("S") and series.shape[-1] == 3)


def _as_rgb(image: Image) -> Image:
    import PIL.Image  # Slow to import, and few files need it.

    stored = image.data

    def converted(region: Region) -> Array:
        samples = np.asarray(stored[region[:-1]])
        width = samples.shape[-2]
        picture = PIL.Image.frombytes("YCbCr", (width, samples.size // (3 * width)), samples.tobytes())
        return np.asarray(picture.convert("RGB")).reshape(samples.shape)[..., region[-1]]

    data = LazyArray(stored.shape, np.uint8, converted)
    return replace(image, data=data[...] if type(stored) is np.ndarray else data, header={"former_values": stored})
